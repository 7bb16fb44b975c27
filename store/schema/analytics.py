"""Served lists, experiments, and the sums that are kept from the log so that no report has to scan it."""

import sqlalchemy as sa

from store.schema.base import Id, metadata


def _credit_columns() -> list[sa.Column[int] | sa.Column[float]]:
    counts = [
        sa.Column(name, sa.BigInteger, nullable=False) for name in ("clicked", "converted", "purchases")
    ]
    return [*counts, sa.Column("revenue", sa.Double, nullable=False)]


# A series is the lists of one shelf, model version and day. Lists are counted, not stored:
# a recommendation id starts with its series.
served_lists = sa.Table(
    "served_lists",
    metadata,
    sa.Column("series", Id, primary_key=True),
    sa.Column("day", sa.Integer, nullable=False, index=True),  # since the epoch, in UTC
    sa.Column("shelf", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text),
    sa.Column("lists", sa.BigInteger, nullable=False),
    sa.Column("fallbacks", sa.BigInteger, nullable=False),
)

user_credits = sa.Table(
    "user_credits",
    metadata,
    sa.Column("user_id", Id, primary_key=True),
    sa.Column("series", Id, primary_key=True),
    *_credit_columns(),
)

series_credits = sa.Table(
    "series_credits", metadata, sa.Column("series", Id, primary_key=True), *_credit_columns()
)

# A block is a run of event ids, short enough to count again whenever any of its rows changes.
block_counts = sa.Table(
    "block_counts",
    metadata,
    sa.Column("block", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("counts", sa.JSON, nullable=False),  # its part of `event_counts`, as [day, event, events]
)

event_counts = sa.Table(
    "event_counts",
    metadata,
    sa.Column("day", sa.Integer, primary_key=True),  # 0 for undated events
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("events", sa.BigInteger, nullable=False),
)

# What must be counted again. `mark` changes with each request, so one made during a count is not lost.
stale_blocks = sa.Table(
    "stale_blocks",
    metadata,
    sa.Column("block", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("mark", sa.BigInteger, nullable=False),
)
stale_users = sa.Table(
    "stale_users",
    metadata,
    sa.Column("user_id", Id, primary_key=True),
    sa.Column("mark", sa.BigInteger, nullable=False),
)

experiments = sa.Table(
    "experiments",
    metadata,
    sa.Column("name", Id, primary_key=True),
    sa.Column("variants", sa.JSON, nullable=False),
    sa.Column("share", sa.Double, nullable=False),  # of users, in the second variant
    sa.Column("started_at", sa.BigInteger, nullable=False),
    sa.Column("stopped_at", sa.BigInteger),
)

# The users whom an experiment has served, and what they bought from then until it stopped.
exposures = sa.Table(
    "exposures",
    metadata,
    sa.Column("user_id", Id, primary_key=True),
    sa.Column("experiment", Id, primary_key=True, index=True),
    sa.Column("variant", sa.Integer, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("purchases", sa.Integer, nullable=False),
    sa.Column("revenue", sa.Double, nullable=False),
)
