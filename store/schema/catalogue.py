"""The catalogue, and the encodings of its text."""

import sqlalchemy as sa

from store.schema.base import Id, metadata

items = sa.Table(
    "items",
    metadata,
    sa.Column("item_id", Id, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),  # the log position of its last change
    sa.Column("listed_at", sa.BigInteger, nullable=False),
    sa.Column("deleted", sa.Boolean, nullable=False),  # the row stays, so a late event cannot revive it
    sa.Column("available", sa.Boolean, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("description", sa.Text),
    sa.Column("brand", sa.Text),
    sa.Column("categories", sa.JSON, nullable=False),
    sa.Column("price", sa.Double),
    sa.Column("url", sa.Text),
    sa.Column("image_url", sa.Text),
    sa.Column("group_id", Id),
    sa.Column("attributes", sa.JSON, nullable=False),
    sa.Index(None, "revision", "item_id"),
)

encodings = sa.Table(
    "encodings",
    metadata,
    sa.Column("digest", Id, primary_key=True),  # of the encoder's name and the text
    sa.Column("vector", sa.LargeBinary, nullable=False),
)
