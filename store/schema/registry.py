"""Model versions and training runs."""

import sqlalchemy as sa

from store.schema.base import Id, Serial, metadata

models = sa.Table(
    "models",
    metadata,
    sa.Column("version", Id, primary_key=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("snapshot_at", sa.BigInteger, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("pinned", sa.Boolean, nullable=False),
    sa.Column("users_erased", sa.Boolean, nullable=False),
    sa.Column("predecessor", Id),  # the version it replaced, where a rollback leads
    sa.Column("refusal", sa.Text),
    sa.Column("manifest_json", sa.Text, nullable=False),
)

training_runs = sa.Table(
    "training_runs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("queued_at", sa.BigInteger, nullable=False),
    sa.Column("started_at", sa.BigInteger),
    sa.Column("finished_at", sa.BigInteger),
    sa.Column("position", sa.BigInteger),  # of the log when it started
    sa.Column("version", Id),
    sa.Column("detail", sa.Text),
)
