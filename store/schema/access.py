"""API keys."""

import sqlalchemy as sa

from store.schema.base import Id, metadata

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("key_id", Id, primary_key=True),
    sa.Column("digest", sa.LargeBinary, nullable=False),  # SHA-256; a random 256-bit key needs no slow hash
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("scopes", sa.JSON, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("revoked_at", sa.BigInteger),
)
