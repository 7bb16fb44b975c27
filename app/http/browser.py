"""What a browser needs: a token, and the script that uses it."""

import secrets
import time
from importlib.resources import files

from pydantic import BaseModel, Field
from starlette.responses import Response

from app.http.access import Need
from app.http.errors import unavailable
from app.http.fields import Id, Strict
from app.http.routing import Call, Routes
from app.http.tokens import DEFAULT_TOKEN_SECONDS, MAX_TOKEN_SECONDS, Claims
from store.users import GUEST_PREFIX

SCRIPT = files("app.http").joinpath("static/nextbuy.js").read_bytes()

routes = Routes("Browsers")


class TokenRequest(Strict):
    user_id: Id = Field(examples=["u1"])
    expires_in: int = Field(DEFAULT_TOKEN_SECONDS, ge=1, le=MAX_TOKEN_SECONDS, description="Seconds.")


class Grant(BaseModel):
    token: str = Field(description="Send it as `Authorization: Bearer TOKEN`.")
    user_id: str
    expires_in: int = Field(description="Seconds.")


@routes.post("/tokens", need=Need.READ_WRITE, reply=Grant)
async def mint_token(call: Call, body: TokenRequest) -> Grant:
    """From your backend: a token with which a browser reads and writes one user alone."""
    shopper, degraded = await call.service.shopper(body.user_id)
    if degraded:
        raise unavailable("The database is down, so it cannot say whether this user was deleted. Try again.")
    return _grant(call, body.user_id, body.expires_in, shopper.cleared_at, call.caller.key_id)


@routes.post("/tokens/guest", need=None, reply=Grant)
async def mint_guest_token(call: Call, body: Strict) -> Grant:
    """A token for a new random guest id. A page on a listed origin needs no key; anyone else does."""
    access = call.service.access
    if call.headers.get(b"origin", b"").decode("latin-1") in call.service.settings.origins:
        address, _port = call.scope["client"] or ("", 0)
        access.throttle(f"\n{address}")  # no user id has a line break
    else:
        await access.authorize(call.headers.get(b"authorization"), Need.READ_WRITE)
    return _grant(call, GUEST_PREFIX + secrets.token_hex(16))


@routes.post("/tokens/renew", need=None, reply=Grant)
async def renew_guest_token(call: Call, body: Strict) -> Grant:
    """Exchange a guest's token, up to 180 days after it expired, for a new one with the same id."""
    return _grant(call, await call.service.access.returning_guest(call.headers.get(b"authorization")))


@routes.get("/nextbuy.js", need=None, documented=False, ignores_query=True)
async def script() -> Response:
    return Response(SCRIPT, media_type="text/javascript", headers={"Cache-Control": "public, max-age=3600"})


def _grant(
    call: Call,
    user_id: str,
    seconds: int = DEFAULT_TOKEN_SECONDS,
    cleared_at: int = 0,
    key_id: str | None = None,
) -> Grant:
    claims = Claims(user_id, time.time() + seconds, cleared_at, key_id)
    call.reply_headers.append((b"cache-control", b"no-store"))
    return Grant(token=call.service.access.tokens.sign(claims), user_id=user_id, expires_in=seconds)
