"""A fence hands an id's past to an account, or to nobody. It also decides for events that arrive late."""

from collections.abc import Iterable
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from store.journal import Change, announce
from store.schema.log import fences, head
from store.values import user_digest

_FENCE_COLUMNS = "SELECT user_digest, at, account_id FROM fences WHERE user_digest IN"
_FENCES_OF = {
    "sqlite": f"{_FENCE_COLUMNS} (SELECT value FROM json_each(?)) ORDER BY at",
    "postgresql": f"{_FENCE_COLUMNS} (SELECT json_array_elements_text(%s::json)) ORDER BY at",
}


class Fence(NamedTuple):
    at: int
    account_id: str | None


def fences_of(connection: sa.Connection, digests: Iterable[str]) -> dict[str, list[Fence]]:
    """The fences of those ids that have any, oldest first."""
    found: dict[str, list[Fence]] = {}
    wanted = orjson.dumps(list(digests)).decode()
    for digest, at, account_id in connection.exec_driver_sql(_FENCES_OF[connection.dialect.name], (wanted,)):
        found.setdefault(digest, []).append(Fence(at, account_id))
    return found


def last_fence(connection: sa.Connection, user_id: str) -> Fence | None:
    digest = user_digest(user_id)
    found = fences_of(connection, [digest])
    return found[digest][-1] if found else None


def owner_of(user_id: str, at: int, its_fences: list[Fence]) -> str | None:
    """Whose event this is: the first fence at or after it decides."""
    return next((fence.account_id for fence in its_fences if at <= fence.at), user_id)


def put_fence(connection: sa.Connection, user_id: str, fence: Fence) -> int:
    """Add a fence after the id's others, tell the workers, and return its position."""
    digest = user_digest(user_id)
    previous = last_fence(connection, user_id)
    # A repeated merge replaces its fence. A deletion's stays: erasing embeddings is timed from it.
    if previous and fence.account_id and previous.account_id == fence.account_id:
        connection.execute(fences.delete().where(fences.c.user_digest == digest, fences.c.at == previous.at))
    connection.execute(
        fences.insert().values(
            user_digest=digest,
            at=max(fence.at, previous.at + 1) if previous else fence.at,
            account_id=fence.account_id,
            guest_id=user_id if fence.account_id else None,
        )
    )
    position = announce(connection, Change.USER, digest)
    connection.execute(head.update().values(last_fence=position))
    return position


def guests_of(connection: sa.Connection, account_id: str) -> list[str]:
    """The ids that were merged into an account."""
    merged = sa.select(fences.c.guest_id).where(fences.c.account_id == account_id).distinct()
    return sorted(connection.execute(merged).scalars())
