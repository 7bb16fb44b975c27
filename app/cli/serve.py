"""`nextbuy serve`."""

import gc
import os
import socket
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.context import console, open_database
from app.memory import economize
from app.settings import Settings, load_settings
from engine.errors import NextbuyError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

commands = typer.Typer()

GRACE_SECONDS = 15
# Longer than a load balancer's usual 60 s, so that it never sends a request down a closing connection.
KEEP_ALIVE_SECONDS = 75
WORKER_SILENCE_SECONDS = 60
MATH_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes. Use one for each core.")] = 1,
) -> None:
    """Serve the API. It works with no model and no data."""
    run_server(load_settings(), host, port, workers)


def run_server(settings: Settings, host: str, port: int, workers: int) -> None:
    import uvicorn

    from app.companions import companions
    from app.logs import configure_logging

    _require_free_port(host, port)
    if settings.redis_url:
        from store.live.redis_cache import connection_pool

        connection_pool(settings.redis_url)  # refuses a malformed address here, not in every worker
    database = open_database(settings)
    configure_logging(settings)
    os.environ.update(settings.environment(), PYTHONSAFEPATH="1")
    console.print(f"Serving on http://{host}:{port}, with the API's reference at /docs")
    with companions(settings, database, workers):
        uvicorn.run(
            f"{__name__}:create_worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http="app.http.protocol:Protocol",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=WORKER_SILENCE_SECONDS,
        )


def create_worker() -> "ASGIApp":
    """Set up one worker process."""
    # Thread pools read these as they load. A training that this process starts must not inherit them.
    unset = [name for name in MATH_THREAD_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "1"))
    economize()
    gc.disable()  # loading makes no garbage, only work for the collector
    from app.http.application import create_application
    from app.logs import configure_logging

    for name in unset:
        del os.environ[name]
    settings = load_settings()
    configure_logging(settings)
    application = create_application(settings)
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    gc.enable()
    # A thread back from SQL waits this long for a busy loop to hand over the GIL.
    sys.setswitchinterval(0.0005)
    return application


def _require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise NextbuyError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from None
