"""API keys. Only their hashes are kept, so a key is shown once, when it is made."""

import os
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import now
from store.database import Database
from store.facts import read_fact
from store.journal import Change, announce
from store.schema.access import api_keys
from store.schema.log import facts

KEY_PREFIX = "nb_"
FIRST_KEY_ID = "first"
FIRST_KEY_FILE = "api-key"
SECRET_FACT = "signing_secret"


class Scope(StrEnum):
    """What a key may do. `admin` includes the other two."""

    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class KeyRecord:
    """What is known about a key."""

    key_id: str
    digest: bytes
    name: str
    scopes: list[str]
    created_at: int
    revoked_at: int | None


def key_digest(key: bytes) -> bytes:
    return sha256(key).digest()


def create_key(database: Database, name: str, scopes: Collection[Scope]) -> tuple[str, str]:
    """Make a key, and return its id and the key itself."""
    key_id, key = secrets.token_hex(6), _new_key()
    with database.write() as connection:
        announce(connection, Change.KEYS)
        connection.execute(api_keys.insert().values(_row(key_id, key, name, scopes)))
    return key_id, key


def create_first_key(database: Database, folder: Path) -> Path | None:
    """Make a database's first admin key and say where it is saved, unless another start already has."""
    key, path = _new_key(), folder / FIRST_KEY_FILE
    insert = database.insert(api_keys).values(
        _row(FIRST_KEY_ID, key, "Generated at first start", [Scope.ADMIN])
    )
    with database.write() as connection:
        if not connection.execute(insert.on_conflict_do_nothing().returning(api_keys.c.key_id)).all():
            return None
        announce(connection, Change.KEYS)
        _save_privately(path, key)  # before the commit, so there is never a first key that nobody has
    return path


def list_keys(database: Database) -> list[KeyRecord]:
    """Every key, revoked ones too, oldest first."""
    with database.read() as connection:
        return [KeyRecord(*row) for row in connection.execute(sa.select(api_keys).order_by("created_at"))]


def revoke_key(database: Database, key_id: str) -> None:
    """End a key on every worker."""
    revoked_at = sa.func.coalesce(api_keys.c.revoked_at, now())
    with database.write() as connection:
        announce(connection, Change.KEYS)
        revoke = api_keys.update().where(api_keys.c.key_id == key_id).values(revoked_at=revoked_at)
        if not connection.execute(revoke).rowcount:
            raise NextbuyError("No key has that id. `nextbuy keys list` shows the ids.")


def signing_secret(database: Database) -> str:
    """The secret that every replica signs with, made on first use."""
    with database.read() as connection:
        if secret := read_fact(connection, SECRET_FACT):
            return secret
    with database.write() as connection:
        new = database.insert(facts).values(name=SECRET_FACT, value=secrets.token_urlsafe(32))
        connection.execute(new.on_conflict_do_nothing())
        return str(read_fact(connection, SECRET_FACT))


def _new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def _row(key_id: str, key: str, name: str, scopes: Collection[Scope]) -> dict[str, object]:
    return {
        "key_id": key_id,
        "digest": key_digest(key.encode()),
        "name": name,
        "scopes": [scope.value for scope in Scope if scope in scopes],
        "created_at": now(),
    }


def _save_privately(path: Path, key: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # an old file would keep its mode
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(key + "\n")
        file.flush()
        os.fsync(file.fileno())
