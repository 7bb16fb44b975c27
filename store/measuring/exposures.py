"""Who is in an experiment. A person counts in the variant that they met first."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from store.database import Database
from store.fences import fences_of, owner_of
from store.measuring.stale import mark_stale, tallying
from store.schema.analytics import experiments, exposures, stale_users
from store.values import user_digest


class Exposure(NamedTuple):
    """The first list that an experiment served to a user."""

    user_id: str
    experiment: str
    variant: int
    at: int


def save_exposures(database: Database, waiting: Sequence[Exposure]) -> None:
    """Store exposures that waited in memory, while their users may have been merged or deleted."""
    digests = {exposure.user_id: user_digest(exposure.user_id) for exposure in waiting}
    with tallying(database) as connection:
        existing = set(connection.scalars(sa.select(experiments.c.name)))
        fences = fences_of(connection, digests.values())
        owned = []
        for exposure in waiting:
            owner = owner_of(exposure.user_id, exposure.at, fences.get(digests[exposure.user_id], []))
            if owner and exposure.experiment in existing:
                owned.append(exposure._replace(user_id=owner))
        add_exposures(database, connection, owned)


def add_exposures(database: Database, connection: sa.Connection, added: Iterable[Exposure]) -> None:
    """Keep each user's earliest. Only for a transaction that holds the tally lock."""
    earliest = {exposure[:2]: exposure for exposure in sorted(added, key=lambda exposure: -exposure.at)}
    insert = database.insert(exposures).values(purchases=0, revenue=0)
    upsert = insert.on_conflict_do_update(
        index_elements=["user_id", "experiment"],
        set_={"variant": insert.excluded.variant, "at": insert.excluded.at},
        where=insert.excluded.at < exposures.c.at,
    )
    if earliest:
        rows = [exposure._asdict() for exposure in earliest.values()]
        changed = connection.scalars(upsert.returning(exposures.c.user_id), rows).all()
        mark_stale(database, connection, stale_users, changed)
