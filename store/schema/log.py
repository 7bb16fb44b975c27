"""The ordered log: events, and the other changes that workers follow."""

import sqlalchemy as sa

from store.schema.base import Id, Serial, metadata

# One row. Writers take their positions from it and hold its lock until they commit,
# so positions become visible in order and a follower never skips one.
head = sa.Table(
    "log_head",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("last_fence", sa.BigInteger, nullable=False, server_default="0"),  # the newest one's position
)

# A live event's id is its position. Imported events have negative ids, a range for each import,
# so that an import needs no lock and followers do not read it row by row.
events = sa.Table(
    "events",
    metadata,
    sa.Column("id", Serial, primary_key=True, autoincrement=False),
    sa.Column("at", sa.BigInteger, nullable=False),  # 0 where the log had no times
    sa.Column("identity", sa.BigInteger),  # null: never a duplicate
    sa.Column("user_id", Id, nullable=False),  # the owner: the account, once a guest is merged
    sa.Column("item_id", Id, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("trusted", sa.Boolean, nullable=False, server_default=sa.true()),
    sa.Column("guest_id", Id),  # the id it was submitted under, if that is known to be a guest's
    sa.Column("event_id", sa.Text),
    sa.Column("quantity", sa.Integer),
    sa.Column("value", sa.Double),
    sa.Column("order_id", sa.Text),
    sa.Column("recommendation_id", sa.Text),
    sa.Index(None, "user_id", "identity", unique=True),
)

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("position", Serial, primary_key=True, autoincrement=False),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text),
)

# An id's events dated up to `at` belong to `account_id`, or to nobody if that is null.
fences = sa.Table(
    "fences",
    metadata,
    sa.Column("user_digest", Id, primary_key=True),  # SHA-256 in hex, so a deleted id is not kept
    sa.Column("at", sa.BigInteger, primary_key=True),
    sa.Column("account_id", Id, index=True),
    sa.Column("guest_id", Id),  # the id itself, for as long as it belongs to an account
)

# The trends of every imported event, and of live events up to `position`.
trend_checkpoint = sa.Table(
    "trend_checkpoint",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),  # the position of the last import or rebuild in it
    sa.Column("trends", sa.LargeBinary, nullable=False),
)

# Values that every process of one installation must agree on.
facts = sa.Table(
    "facts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)
