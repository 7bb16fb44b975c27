"""Text encodings, kept by text so that a training encodes only what is new."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from store.database import Database
from store.schema.catalogue import encodings

BATCH = 1000


def read_encodings(database: Database, digests: Collection[str]) -> dict[str, bytes]:
    wanted, found = list(digests), dict[str, bytes]()
    with database.read() as connection:
        for start in range(0, len(wanted), BATCH):
            query = encodings.select().where(encodings.c.digest.in_(wanted[start : start + BATCH]))
            found.update(connection.execute(query).all())
    return found


def save_encodings(database: Database, vectors: Mapping[str, bytes]) -> None:
    rows = [{"digest": digest, "vector": vector} for digest, vector in vectors.items()]
    with database.write() as connection:
        connection.execute(database.insert(encodings).on_conflict_do_nothing(), rows)


def keep_only_encodings(database: Database, digests: Collection[str]) -> None:
    """Drop the encodings of texts that no item has any more."""
    with database.read() as connection:
        stale = [
            digest for digest in connection.scalars(sa.select(encodings.c.digest)) if digest not in digests
        ]
    for start in range(0, len(stale), BATCH):
        with database.write() as connection:
            connection.execute(encodings.delete().where(encodings.c.digest.in_(stale[start : start + BATCH])))
