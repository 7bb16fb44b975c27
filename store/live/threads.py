"""Blocking SQL, off the event loop, without a request ever hanging on a database that is gone."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, ParamSpec, TypeVar

import sqlalchemy as sa

from engine.errors import NextbuyError

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# InternalError is what a write gets from a Postgres that a failover has left read-only.
PASSING_FAULTS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


class UnavailableError(NextbuyError):
    """The database cannot take this now. The same request may work in a moment."""

    def __init__(self, message: str = "The database is not answering. Try again shortly.") -> None:
        super().__init__(message)


class Outage:
    """Whether the database is answering. The follower decides, since it asks four times a second.

    Work is given up when the database is gone, not when it is slow, so there is no deadline to tune.
    """

    def __init__(self) -> None:
        self.ongoing = False
        self.at_stake: set[asyncio.Future[Any]] = set()

    def begin(self, cause: BaseException) -> None:
        if not self.ongoing:
            log.error(
                "The database is not answering: writes are refused and reads are degraded", extra=why(cause)
            )
        self.ongoing = True
        for future in self.at_stake:
            _fail(future, UnavailableError())

    def end(self) -> None:
        if self.ongoing:
            log.warning("The database is answering again")
        self.ongoing = False


class Lane:
    """A few threads for one kind of work, so that a slow report never delays a commit.

    They are daemons, unlike an executor's: one that is stuck on a dead connection cannot hold up an exit.
    """

    def __init__(self, name: str, size: int, outage: Outage | None = None) -> None:
        self._outage = outage or Outage()
        self._jobs: SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any]]] = SimpleQueue()
        for _ in range(size):
            Thread(target=self._work, name=name, daemon=True).start()

    async def run(
        self, job: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        if self._outage.ongoing:
            raise UnavailableError
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._outage.at_stake.add(future)
        self._jobs.put((future, partial(job, *args, **kwargs)))
        try:
            return await future
        except PASSING_FAULTS as error:
            raise UnavailableError from error
        finally:
            self._outage.at_stake.discard(future)

    def _work(self) -> None:
        while True:
            _perform(*self._jobs.get())


def why(error: BaseException) -> dict[str, str]:
    """A log field with the driver's own first line, which names the fault and holds no row."""
    cause = error.__cause__ or error
    return {"cause": str(getattr(cause, "orig", cause)).partition("\n")[0]}


def _perform(future: asyncio.Future[Any], job: Callable[[], Any]) -> None:
    if future.done():  # given up while it was queued
        return
    try:
        settle = partial(_succeed, future, job())
    except Exception as error:
        settle = partial(_fail, future, error)
    with suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(settle)


def _succeed(future: asyncio.Future[Any], result: Any) -> None:
    if not future.done():
        future.set_result(result)


def _fail(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.done():
        future.set_exception(error)
