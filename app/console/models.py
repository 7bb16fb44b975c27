"""Models: how accurate each version is, and the buttons that train, promote and roll back."""

from typing import Any, Literal

from starlette.responses import Response

from app.console.pages import Form, Pages, Visit
from app.http import models as api
from app.http.fields import Id, Strict
from app.http.training_runs import queue_training
from app.status import read_status
from store.runs import recent_runs

LISTED = 15
OWN_MODELS = ("auto", "dbmr", "dnclr")

pages = Pages()


class Choice(Strict):
    version: Id | None = None
    done: Literal["train", "promote", "rollback", "release"] | None = None


class Version(Form):
    version: Id


@pages.page("GET", "/models")
async def models(visit: Visit, asked: Choice) -> Response:
    service = visit.service
    status = await service.run(read_status, service.settings, service.registry)
    records = await service.run(service.registry.recent, LISTED)
    wanted = asked.version or (status.live_model and status.live_model.version)
    reports = {record.version: record.report for record in records}
    return visit.render(
        "models.html",
        status=status,
        records=records,
        reports=reports,
        shown=next((record for record in records if record.version == wanted), next(iter(records), None)),
        runs=await service.run(recent_runs, service.database, LISTED),
        best_baseline=_best_baseline,
        own_models=OWN_MODELS,
        done=asked.done,
    )


@pages.page("POST", "/models/train")
async def train(visit: Visit, asked: Form) -> Response:
    await queue_training(visit.call)
    return visit.redirect("/models?done=train")


@pages.page("POST", "/models/promote")
async def promote(visit: Visit, asked: Version) -> Response:
    await api.promote_model(visit.call, asked.version)
    return visit.redirect("/models?done=promote")


@pages.page("POST", "/models/rollback")
async def roll_back(visit: Visit, asked: Version) -> Response:
    await api.roll_back_model(visit.call, api.RollbackTarget(version=asked.version))
    return visit.redirect("/models?done=rollback")


@pages.page("POST", "/models/release")
async def release(visit: Visit, asked: Form) -> Response:
    await api.release_pin(visit.call)
    return visit.redirect("/models?done=release")


def _best_baseline(accuracy: dict[str, dict[str, Any]]) -> float | None:
    return max((scores["ndcg"] for name, scores in accuracy.items() if name not in OWN_MODELS), default=None)
