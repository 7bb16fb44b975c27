"""What workers share through Redis: who has just written, and users' histories as lately read from SQL.

No call here fails. When Redis does, each answers "I do not know", and the caller asks SQL.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable
from typing import Any

import hiredis
import orjson
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from engine.errors import NextbuyError
from engine.events import now
from store.reading import History
from store.values import user_digest

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 0.5
HISTORY_SECONDS = 300
MARKS_SECONDS = 60
MAX_HISTORY_ROWS = 20_000
MAX_MARKS_AT_ONCE = 64

# One sorted set maps each recent writer to the position of their last write. It is complete only after
# the score of this member; being in the same key, that promise is lost whenever the marks are.
_COMPLETE_AFTER = "*"

Command = Any  # a tuple of words, which hiredis's stubs mistype


class RedisCache:
    def __init__(self, url: str, installation: str) -> None:
        self._pool = connection_pool(url)
        self._idle: list[AbstractConnection] = []
        self._prefix = f"nextbuy:{installation}:"
        self._marks = self._prefix + "writes"
        self.is_up = True
        self.failed_at = 0.0

    async def mark(self, user_ids: Collection[str], position: int) -> None:
        """Say that these users have written, before they are told so; of a crowd, that anyone may have."""
        members = map(user_digest, user_ids) if len(user_ids) <= MAX_MARKS_AT_ONCE else [_COMPLETE_AFTER]
        await self._send(
            ("ZADD", self._marks, "GT", *(part for member in members for part in (position, member)))
        )

    async def is_current(self, digests: Iterable[str], position: int) -> bool:
        """Whether none of these users has written after `position`."""
        replies = await self._send(("ZMSCORE", self._marks, _COMPLETE_AFTER, *digests))
        if replies is None or replies[0][0] is None:
            return False
        return all(score is None or float(score) <= position for score in replies[0])

    async def trim_marks(self, head: int) -> None:
        """Drop the marks up to the log's end as just read. This is also how a Redis is found to be back."""
        promise = ("ZADD", self._marks, "GT", head, _COMPLETE_AFTER)
        trim = ("ZREMRANGEBYSCORE", self._marks, "-inf", f"({head}")
        if await self._attempt(promise, trim, ("EXPIRE", self._marks, MARKS_SECONDS)) is None:
            await self._attempt(
                ("DEL", self._marks)
            )  # a full Redis takes no marks, but would still answer reads
        elif not self.is_up:
            self.is_up = True
            log.warning("Redis is answering again")

    async def histories(self, digests: list[str], saved_after: int) -> list[History | None]:
        replies = await self._send(("MGET", *(self._prefix + digest for digest in digests)))
        return [_decode(blob, saved_after) for blob in (replies[0] if replies else [None] * len(digests))]

    async def save(self, histories: Iterable[tuple[str, History]]) -> None:
        commands = [
            ("SET", self._prefix + digest, orjson.dumps((now(), *history)), "EX", HISTORY_SECONDS)
            for digest, history in histories
            if 0 < len(history.rows) <= MAX_HISTORY_ROWS
        ]
        if commands:
            await self._send(*commands)

    async def forget(self, digests: Iterable[str]) -> None:
        await self._send(("DEL", *(self._prefix + digest for digest in digests)))

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)

    async def _send(self, *commands: Command) -> list[Any] | None:
        return await self._attempt(*commands) if self.is_up else None

    async def _attempt(self, *commands: Command) -> list[Any] | None:
        # On a bare connection: the client's retries, hooks and pool checks cost more than the round trip.
        connection = (
            self._idle.pop() if self._idle else self._pool.connection_class(**self._pool.connection_kwargs)
        )
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
                replies = [await connection.read_response() for _ in commands]
        except (RedisError, OSError) as error:
            if self.is_up:
                self.failed_at = time.monotonic()
                log.warning("Redis failed, so state comes from SQL", extra={"cause": type(error).__name__})
            self.is_up = False
            self._idle.append(connection)
            await self.close()
            return None
        self._idle.append(connection)
        return replies


def connection_pool(url: str) -> ConnectionPool:
    try:
        return ConnectionPool.from_url(url, socket_timeout=None)
    except ValueError:
        raise NextbuyError("NEXTBUY_REDIS_URL must look like redis://host:6379/0.") from None


def _decode(blob: bytes | None, saved_after: int) -> History | None:
    try:
        saved_at, *history = orjson.loads(blob or b"[]")
        return History(*history) if saved_at > saved_after else None
    except (ValueError, TypeError):
        return None
