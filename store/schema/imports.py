"""Imports, and what it takes to undo them."""

import sqlalchemy as sa

from store.schema.base import Id, Serial, metadata

imports = sa.Table(
    "imports",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("files", sa.JSON, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("started_at", sa.BigInteger, nullable=False),
    sa.Column("written", sa.BigInteger, nullable=False),  # events added, or items changed
    sa.Column("first_id", sa.BigInteger),  # the range of event ids that it took
    sa.Column("last_id", sa.BigInteger),
)

replaced_items = sa.Table(
    "replaced_items",
    metadata,
    sa.Column("import_id", sa.BigInteger, primary_key=True),
    sa.Column("item_id", Id, primary_key=True),
    sa.Column("before", sa.Text, nullable=False),  # JSON: the item, or why there was none
    sa.Column("after", sa.BigInteger, nullable=False),  # a hash of the item as the import left it
)

# Items that a full feed left out, so that a later one may bring them back without saying "available".
absent_items = sa.Table(
    "absent_items",
    metadata,
    sa.Column("item_id", Id, primary_key=True),
    sa.Column("left_in", sa.BigInteger, nullable=False),
    sa.Column("returned_in", sa.BigInteger),
)
