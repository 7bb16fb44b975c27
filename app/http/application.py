"""One worker's ASGI application: its routes, and the tasks that run beside them."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache
from multiprocessing import parent_process

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from app import measuring, memory
from app.console import site
from app.http import (
    browser,
    events,
    experiments,
    health,
    items,
    models,
    monitoring,
    reference,
    reports,
    segment,
    shelves,
    training_runs,
    users,
)
from app.http.errors import unavailable
from app.http.gateway import Gateway
from app.http.openapi import openapi_document
from app.http.routing import Router
from app.service import Service
from app.settings import Settings
from engine.errors import NextbuyError
from store.live.threads import UnavailableError

log = logging.getLogger(__name__)

ROUTES = [
    *events.routes,
    *shelves.routes,
    *items.routes,
    *users.routes,
    *browser.routes,
    *segment.routes,
    *reports.routes,
    *experiments.routes,
    *models.routes,
    *training_runs.routes,
    *monitoring.routes,
    *health.routes,
]
PAGES: list[APIRouter] = [site.router, reference.router]
BACKGROUND: list[Callable[[Service], Awaitable[None]]] = [
    lambda service: service.follower.follow(),
    lambda service: service.recorder.tend_marks(),
    lambda service: service.shopkeeper.keep_checkpoint(),
    Service.keep_pruning,
    lambda _: memory.keep_releasing(),
    measuring.keep_saving,
    measuring.keep_tallying,
    measuring.keep_experimenting,
]

RESTART_SECONDS = 1
SHUTDOWN_SECONDS = 5
FAILED_START = 3  # uvicorn's code: its supervisor stops instead of trying for ever


def create_application(settings: Settings) -> ASGIApp:
    service = Service(settings)
    gateway = Gateway(service, Router(ROUTES), _pages(service))
    if not settings.origins:
        return gateway
    return CORSMiddleware(
        gateway,
        allow_origins=settings.origins,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", "Content-Type"],
        expose_headers=["Retry-After", "X-Request-ID"],
        max_age=7200,
    )


def _pages(service: Service) -> FastAPI:
    pages = FastAPI(
        title="Nextbuy", lifespan=_lifespan, docs_url=None, redoc_url=None, redirect_slashes=False
    )
    pages.state.service = service
    pages.openapi = cache(lambda: openapi_document(ROUTES))  # type: ignore[method-assign]
    for router in PAGES:
        pages.include_router(router)

    @pages.exception_handler(UnavailableError)
    async def refuse(request: Request, error: UnavailableError) -> Response:
        return await http_exception_handler(request, unavailable(str(error)))

    return pages


@asynccontextmanager
async def _lifespan(pages: FastAPI) -> AsyncIterator[None]:
    """Start in the background, so that /healthz answers meanwhile."""
    service: Service = pages.state.service
    tasks = [asyncio.create_task(_run(service)), asyncio.create_task(_leave_with_parent())]
    yield
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks, timeout=SHUTDOWN_SECONDS)
    await service.close()


async def _run(service: Service) -> None:
    try:
        await service.start()
    except NextbuyError as error:
        log.error("The worker could not start. %s", error)
        os._exit(FAILED_START)
    except Exception:
        log.exception("The worker could not start. `nextbuy doctor` may say why")
        os._exit(FAILED_START)
    log.info("Ready")
    async with asyncio.TaskGroup() as tasks:
        for task in BACKGROUND:
            tasks.create_task(_keep_running(task, service))


async def _keep_running(task: Callable[[Service], Awaitable[None]], service: Service) -> None:
    while True:
        try:
            return await task(service)
        except Exception:
            log.exception("A background task failed, and starts again")
            await asyncio.sleep(RESTART_SECONDS)


async def _leave_with_parent() -> None:
    """A worker whose supervisor was killed would hold on to the port that the next one needs."""
    if parent := parent_process():
        gone = asyncio.Event()
        asyncio.get_running_loop().add_reader(parent.sentinel, gone.set)
        await gone.wait()
        asyncio.get_running_loop().remove_reader(parent.sentinel)
        signal.raise_signal(signal.SIGTERM)
