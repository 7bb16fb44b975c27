"""Lets concurrent requests share one round trip."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Batcher(Generic[Question, Answer]):
    """Runs `work` on one group at a time; what arrives meanwhile forms the next group.

    A question is only ever answered by work that began after it was asked.
    """

    def __init__(self, work: Callable[[list[Question]], Awaitable[list[Answer]]]) -> None:
        self._work = work
        self._questions: list[Question] = []
        self._futures: list[asyncio.Future[Answer]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, question: Question) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._questions.append(question)
        self._futures.append(future)
        if self._task is None:
            # An empty context, so that shared work is not logged under one request's id.
            self._task = loop.create_task(self._drain(), context=Context())
        return future

    async def _drain(self) -> None:
        try:
            while self._questions:
                questions, futures = self._questions, self._futures
                self._questions, self._futures = [], []
                try:
                    for future, answer in zip(futures, await self._work(questions), strict=True):
                        if not future.done():
                            future.set_result(answer)
                except Exception as error:
                    for future in futures:
                        if not future.done():
                            future.set_exception(error)
        finally:
            self._task = None
