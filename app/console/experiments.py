"""Experiments: start one, watch it, stop it."""

from typing import Literal

from pydantic import Field
from starlette.responses import Response

from app.console.pages import Form, Pages, Visit
from app.http import experiments as api
from app.http.fields import Id, Strict
from app.http.shelf_options import NAME_PATTERN
from engine.rules import Model
from store.experiments import list_experiments

pages = Pages()


class Choice(Strict):
    name: Id | None = None


class Named(Form):
    name: str = Field(pattern=NAME_PATTERN)


class Planned(Named):
    a_model: Model
    a_version: Id | Literal[""]
    b_model: Model
    b_version: Id | Literal[""]
    percent: int = Field(ge=1, le=99)


@pages.page("GET", "/experiments")
async def experiments(visit: Visit, asked: Choice) -> Response:
    service = visit.service
    listed = await service.run(list_experiments, service.database)
    shown = next((one for one in listed if one.name == asked.name), next(iter(listed), None))
    return visit.render(
        "experiments.html",
        listed=listed,
        shown=shown,
        report=await api.show_experiment(visit.call, shown.name) if shown else None,
        can_start=all(one.stopped_at for one in listed),
        versions=[record.version for record in await service.run(service.registry.kept)],
    )


@pages.page("POST", "/experiments/start")
async def start(visit: Visit, asked: Planned) -> Response:
    a = api.VariantFields(model=asked.a_model, version=asked.a_version or None)
    b = api.VariantFields(model=asked.b_model, version=asked.b_version or None)
    await api.start_experiment(visit.call, api.Plan(name=asked.name, a=a, b=b, share=asked.percent / 100))
    return visit.redirect("/experiments")


@pages.page("POST", "/experiments/stop")
async def stop(visit: Visit, asked: Named) -> Response:
    await api.stop_experiment(visit.call, asked.name)
    return visit.redirect("/experiments")
