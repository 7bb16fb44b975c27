"""Experiments: split `GET /recommend` between two variants, and compare what their users buy."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.http.access import Need
from app.http.fields import Id, Strict
from app.http.routing import Call, Routes
from app.http.shelf_options import NAME_PATTERN
from app.measuring import catch_up
from engine.errors import NextbuyError
from engine.rules import Model
from store import experiments
from store.experiments import Experiment, UnknownExperimentError, Variant
from store.journal import Change
from store.live.threads import UnavailableError
from store.measuring.comparison import Results, read_results
from store.values import format_moment

routes = Routes("Experiments")
Result = TypeVar("Result")


class VariantFields(Strict):
    model: Model = "auto"
    version: Id | None = Field(None, description="A stored model version; by default, whichever is live.")


class Plan(Strict):
    name: str = Field(pattern=NAME_PATTERN, examples=["ranker-against-trending"])
    a: VariantFields = Field(description="The control.", examples=[{"model": "trending"}])
    b: VariantFields = Field(examples=[{"model": "auto"}])
    share: float = Field(0.5, ge=0.01, le=0.99, description="The part of all users that gets `b`.")


class ExperimentSummary(Plan):
    started_at: str
    stopped_at: str | None


class ExperimentReport(ExperimentSummary):
    results: Results
    up_to_date: bool = Field(description="False while recent changes to the log are still being counted.")


class ExperimentList(BaseModel):
    experiments: list[ExperimentSummary]


@routes.post("/experiments", need=Need.ADMIN, status=201, reply=ExperimentSummary)
async def start_experiment(call: Call, body: Plan) -> dict[str, Any]:
    """Start an experiment. 409 if another is running, or a version cannot be loaded."""
    variants = (Variant(**dict(body.a)), Variant(**dict(body.b)))
    for variant in variants:
        if variant.version:
            await _run(call, call.service.registry.load, variant.version)
    return _summary(await _change(call, experiments.start_experiment, body.name, variants, body.share))


@routes.get("/experiments", need=Need.ADMIN, reply=ExperimentList)
async def list_experiments(call: Call) -> dict[str, Any]:
    """Every experiment, newest first."""
    listed = await _run(call, experiments.list_experiments, call.service.database)
    return {"experiments": [_summary(experiment) for experiment in listed]}


@routes.get("/experiments/{name}", need=Need.ADMIN, reply=ExperimentReport)
async def show_experiment(call: Call, name: Id) -> dict[str, Any]:
    """Purchases and revenue per user in each variant, with 95% intervals that hold however often you look."""
    experiment = await _run(call, experiments.get_experiment, call.service.database, name)
    up_to_date = await catch_up(call.service)
    results = await _run(call, read_results, call.service.database, name)
    return _summary(experiment) | {"results": asdict(results), "up_to_date": up_to_date}


@routes.post("/experiments/{name}/stop", need=Need.ADMIN, reply=ExperimentSummary)
async def stop_experiment(call: Call, name: Id) -> dict[str, Any]:
    """Give everyone the live model again, and keep the results."""
    return _summary(await _change(call, experiments.stop_experiment, name))


@routes.delete("/experiments/{name}", need=Need.ADMIN, status=204)
async def delete_experiment(call: Call, name: Id) -> None:
    """Remove an experiment and its results, stopping it if it runs."""
    await _change(call, experiments.delete_experiment, name)


async def _change(call: Call, action: Callable[..., Result], *arguments: Any) -> Result:
    result = await _run(call, action, call.service.database, *arguments)
    await call.service.refresh(Change.EXPERIMENT)
    return result


async def _run(call: Call, action: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return await call.service.run(action, *arguments)
    except UnavailableError:
        raise
    except NextbuyError as error:
        raise HTTPException(404 if isinstance(error, UnknownExperimentError) else 409, str(error)) from None


def _summary(experiment: Experiment) -> dict[str, Any]:
    a, b = experiment.variants
    return {
        "name": experiment.name,
        "a": asdict(a),
        "b": asdict(b),
        "share": experiment.share,
        "started_at": format_moment(experiment.started_at),
        "stopped_at": format_moment(experiment.stopped_at or 0),
    }
