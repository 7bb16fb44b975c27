"""Console sign-ins. A session is a signed cookie that names an admin key, and ends when that key does."""

import secrets
from hashlib import sha256
from typing import NamedTuple

from itsdangerous import BadData, URLSafeTimedSerializer

from app.http.access import Access, configured_key_id
from store.database import Database
from store.keys import key_digest, list_keys, signing_secret

COOKIE = "nextbuy_console"
SESSION_SECONDS = 12 * 3600


class Session(NamedTuple):
    """Every form must send `csrf` back, which a page on another site cannot know."""

    key_id: str
    csrf: str


def new_cookie(access: Access, key_id: str) -> str:
    return _signer(access.secret, "console session").dumps(Session(key_id, secrets.token_urlsafe(16)))


def read_cookie(access: Access, cookie: str) -> Session | None:
    return _read(access, "console session", cookie)


def entry_link(base_url: str, database: Database, api_key: str) -> str:
    """A link that opens the playground, signed in with an admin key that the link itself does not hold."""
    secret, key = signing_secret(database), api_key.encode()
    stored = (known for known in list_keys(database) if known.digest == key_digest(key))
    key_id = next((known.key_id for known in stored), configured_key_id(secret, key))
    ticket = _signer(secret, "console entry").dumps(Session(key_id, ""))
    return f"{base_url}/console/enter?ticket={ticket}"


def read_ticket(access: Access, ticket: str) -> Session | None:
    return _read(access, "console entry", ticket)


def _read(access: Access, purpose: str, signed: str) -> Session | None:
    try:
        session = Session(*_signer(access.secret, purpose).loads(signed, max_age=SESSION_SECONDS))
    except BadData:
        return None
    return session if access.is_admin(session.key_id) else None


def _signer(secret: str, purpose: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(secret, purpose, signer_kwargs={"digest_method": sha256})
