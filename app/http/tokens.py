"""Browser tokens: signed, short-lived, and good for one user id."""

import time
from hashlib import sha256
from typing import NamedTuple

from itsdangerous import BadData, URLSafeSerializer

TOKEN_PREFIX = "nbt_"
DEFAULT_TOKEN_SECONDS = 3600
MAX_TOKEN_SECONDS = 24 * 3600
GUEST_RENEWAL_SECONDS = 180 * 24 * 3600


class Claims(NamedTuple):
    """What a token says. It ends once its user is merged away or deleted, which moves `cleared_at`."""

    user_id: str
    expires_at: float  # Unix seconds
    cleared_at: int
    key_id: str | None  # the key that minted it; None for a guest's


class Tokens:
    """Signs and reads claims."""

    def __init__(self, secret: str) -> None:
        self._serializer = URLSafeSerializer(secret, "browser token", signer_kwargs={"digest_method": sha256})

    def sign(self, claims: Claims) -> str:
        return TOKEN_PREFIX + self._serializer.dumps(claims)

    def read(self, token: bytes) -> Claims | None:
        """The claims, expired or not; None unless this installation signed them."""
        try:
            return Claims(*self._serializer.loads(token.removeprefix(TOKEN_PREFIX.encode())))
        except BadData:
            return None


class RateLimit:
    """Counts requests a minute for each name. All counts restart together, so memory stays bounded."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._counts: dict[str, int] = {}
        self._restarts_at = 0.0

    def wait(self, name: str) -> int:
        """Count a request, and return the seconds it should wait: 0 while it is within the limit."""
        moment = time.monotonic()
        if moment >= self._restarts_at:
            self._counts, self._restarts_at = {}, moment + 60
        self._counts[name] = count = self._counts.get(name, 0) + 1
        return 0 if count <= self.per_minute else int(self._restarts_at - moment) + 1
