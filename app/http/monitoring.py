"""Status for people, and metrics for Prometheus."""

import asyncio
import time
from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from pydantic import Field
from starlette.responses import Response

from app import metrics
from app.http.access import Need
from app.http.routing import Call, Routes
from app.status import Status, read_status
from store.live.threads import UnavailableError
from store.runs import UNFINISHED, RunStatus

routes = Routes("Monitoring")


class ServerStatus(Status):
    serving_version: str | None = Field(description="The model that the answering process has loaded.")


@routes.get("/status", need=Need.READ, reply=ServerStatus)
async def show_status(call: Call) -> ServerStatus:
    """The live model and its pin, the last training run, and whether anything will retrain."""
    service = call.service
    status = await service.run(read_status, service.settings, service.registry)
    return ServerStatus(**dict(status), serving_version=service.engine.version)


@routes.get("/metrics", need=Need.READ)
async def show_metrics(call: Call) -> Response:
    """Prometheus metrics, summed over this server's workers. It answers without the database too."""
    try:
        status = await show_status(call)
    except UnavailableError:
        status = None
    return Response(await asyncio.to_thread(generate_latest, Scrape(status)), media_type=CONTENT_TYPE_LATEST)


class Scrape:
    """The workers' counts, and gauges of the status, which is None if the database did not answer."""

    def __init__(self, status: ServerStatus | None) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield from metrics.collect()
        yield _gauge("database_up", "Whether the database answered this scrape.", self._status is not None)
        if self._status is not None:
            yield from _model_gauges(self._status)
            yield from _training_gauges(self._status)


def _model_gauges(status: ServerStatus) -> Iterator[Metric]:
    live = status.live_model
    is_loaded = live is not None and live.version == status.serving_version
    yield _gauge("model_loaded", "Whether there is a live model and this process serves it.", is_loaded)
    yield _gauge("model_pinned", "Whether a rollback holds the live model.", live is not None and live.pinned)
    if live is not None:
        yield _gauge("model_age_seconds", "Age of the live model.", time.time() - live.created_at.timestamp())


def _training_gauges(status: ServerStatus) -> Iterator[Metric]:
    yield _gauge("worker_up", "Whether something that retrains was seen lately.", status.worker_alive)
    last = status.last_run
    results = GaugeMetricFamily("nextbuy_last_training", "1 for how the last run ended.", labels=["result"])
    for result in RunStatus:
        if result not in UNFINISHED:
            results.add_metric([result], last is not None and last.status == result)
    yield results
    if last is not None and last.finished_at is not None:
        yield _gauge("last_training_timestamp_seconds", "When it ended.", last.finished_at.timestamp())
        yield _gauge("last_training_duration_seconds", "How long it took.", last.seconds or 0)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"nextbuy_{name}", meaning, value)
