"""Who is calling, and whether they may. Keys are held in memory, so a check runs no SQL."""

import logging
import time
from base64 import b64decode
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from enum import Enum

from starlette.exceptions import HTTPException

from app.http.tokens import GUEST_RENEWAL_SECONDS, Claims, RateLimit, Tokens
from app.settings import Settings
from store.database import Database
from store.keys import FIRST_KEY_ID, Scope, create_first_key, key_digest, list_keys, signing_secret

log = logging.getLogger(__name__)


class Need(Enum):
    """What a route asks of its caller: a key with these scopes or, where `tokens` is set, a browser token."""

    READ = (Scope.READ,), False
    WRITE = (Scope.WRITE,), False
    READ_WRITE = (Scope.READ, Scope.WRITE), False
    ADMIN = (Scope.ADMIN,), False
    READ_OWN = (Scope.READ,), True
    WRITE_OWN = (Scope.WRITE,), True

    def __init__(self, scopes: tuple[Scope, ...], tokens: bool) -> None:
        self.scopes = frozenset(scopes)
        self.tokens = tokens


@dataclass(frozen=True, slots=True)
class Caller:
    """A key, or the browser of the shopper `user_id`."""

    key_id: str | None = None
    scopes: frozenset[Scope] = frozenset()
    user_id: str | None = None

    def require_user(self, user_id: str) -> None:
        """Refuse a browser that names someone else."""
        if self.user_id is not None and self.user_id != user_id:
            raise HTTPException(403, "This token is for another user.")


class Access:
    """The keys and token signer of one worker. `cleared_at` tells when an id was last merged or deleted."""

    tokens: Tokens

    def __init__(
        self, database: Database, settings: Settings, cleared_at: Callable[[str], Awaitable[int]]
    ) -> None:
        self._database = database
        self._settings = settings
        self._cleared_at = cleared_at
        self._keys: dict[bytes, Caller] = {}
        self._scopes_of: dict[str | None, frozenset[Scope]] = {}
        self._rate_limit = RateLimit(settings.token_requests_per_minute)
        self.secret = ""

    def load(self) -> None:
        """Read the keys, making the first if this is a database's first start. Blocks."""
        configured = self._settings.api_key
        records = list_keys(self._database)
        if configured is None and all(record.key_id != FIRST_KEY_ID for record in records):
            if path := create_first_key(self._database, self._settings.data_dir.resolve()):
                log.warning("Generated an admin API key and saved it in %s", path)
            records = list_keys(self._database)
        keys = {key.digest: _key_caller(key.key_id, key.scopes) for key in records if key.revoked_at is None}
        secret = signing_secret(self._database)
        if configured is not None:
            key = configured.get_secret_value().encode()
            keys[key_digest(key)] = _key_caller(configured_key_id(secret, key), [Scope.ADMIN])
        self.tokens, self.secret = Tokens(secret), secret
        self._keys, self._scopes_of = keys, {caller.key_id: caller.scopes for caller in keys.values()}

    async def authorize(self, authorization: bytes | None, need: Need) -> Caller:
        """The caller behind an Authorization header, or a 401, 403 or 429."""
        credential = _credential(authorization)
        if (caller := self.key(credential)) is not None:
            if need.scopes <= caller.scopes:
                return caller
            raise HTTPException(403, f"This key lacks a scope. It needs: {', '.join(sorted(need.scopes))}.")
        claims = await self._claims(credential)
        if not need.tokens:
            raise HTTPException(403, "A browser token cannot do this. Call it from your backend, with a key.")
        return Caller(user_id=claims.user_id)

    def key(self, key: bytes) -> Caller | None:
        """The caller with this key, if it is in force."""
        return self._keys.get(key_digest(key))

    def is_admin(self, key_id: str) -> bool:
        """Whether this is the id of an admin key that is in force."""
        return Scope.ADMIN in self._scopes_of.get(key_id, ())

    async def returning_guest(self, authorization: bytes | None) -> str:
        """The guest id in a token that may have expired, but has not been ended."""
        claims = await self._claims(_credential(authorization), grace_seconds=GUEST_RENEWAL_SECONDS)
        if claims.key_id is not None:
            raise HTTPException(403, "Only a guest's token can be renewed. Ask your backend for a new one.")
        return claims.user_id

    def throttle(self, name: str) -> None:
        """Count a browser's request, and refuse it if there have been too many."""
        if seconds := self._rate_limit.wait(name):
            message = f"Over {self._rate_limit.per_minute} requests a minute. Try again in {seconds} s."
            raise HTTPException(429, message, {"Retry-After": str(seconds)})

    async def _claims(self, token: bytes, grace_seconds: int = 0) -> Claims:
        claims = self.tokens.read(token) if self.secret else None
        if claims is None:
            raise _unauthorized("That key or token is not valid.")
        if claims.expires_at + grace_seconds < time.time():
            raise _unauthorized("This token has expired.")
        if claims.key_id is not None and claims.key_id not in self._scopes_of:
            raise _unauthorized("This token has ended: the key that minted it was revoked.")
        self.throttle(claims.user_id)
        if await self._cleared_at(claims.user_id) > claims.cleared_at:
            raise _unauthorized("This token has ended: its user was merged into an account, or deleted.")
        return claims


def configured_key_id(secret: str, key: bytes) -> str:
    """The id of NEXTBUY_API_KEY follows its value, so that what a replaced key minted ends with it."""
    return key_digest(secret.encode() + key)[:6].hex()


def _key_caller(key_id: str, scopes: Collection[str]) -> Caller:
    return Caller(key_id, frozenset(Scope if Scope.ADMIN in scopes else map(Scope, scopes)))


def _credential(authorization: bytes | None) -> bytes:
    scheme, _, credential = (authorization or b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return credential.strip()
    if scheme.lower() == b"basic":  # all that some webhook senders offer: the key is the user name
        try:
            return b64decode(credential).partition(b":")[0]
        except ValueError:
            pass
    raise _unauthorized("Send the header `Authorization: Bearer KEY`.")


def _unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
