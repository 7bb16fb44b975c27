"""Model versions: see them, and choose which one serves."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.housekeeping import prune_models
from app.http.access import Need
from app.http.errors import unavailable
from app.http.fields import Id, Strict
from app.http.routing import Call, Routes
from app.status import ModelDetails, ModelSummary
from engine.errors import NextbuyError
from store.bundle_files import StorageError
from store.journal import Change
from store.live.threads import UnavailableError
from store.registry import ModelRecord, UnknownModelError

routes = Routes("Models")
Result = TypeVar("Result")


class Newest(Strict):
    limit: int = Field(20, ge=1, le=200)


class RollbackTarget(Strict):
    version: Id | None = Field(None, description="By default, the model that the live one replaced.")


class Keep(Strict):
    keep: int | None = Field(None, ge=0, le=10_000, description="By default, NEXTBUY_KEEP_MODELS.")


class ModelList(BaseModel):
    models: list[ModelSummary]


class LiveModel(BaseModel):
    live_model: ModelSummary | None


class Pruned(BaseModel):
    removed: list[str]


@routes.get("/models", need=Need.ADMIN, reply=ModelList)
async def list_models(call: Call, query: Newest) -> ModelList:
    """Every stored model and the newest of the others, newest first."""
    records = await _run(call, call.service.registry.recent, query.limit)
    return ModelList(models=[ModelSummary.of(record) for record in records])


@routes.get("/models/{version}", need=Need.ADMIN, reply=ModelDetails)
async def show_model(call: Call, version: Id) -> ModelDetails:
    """One model, with its training report."""
    return ModelDetails.of(await _run(call, call.service.registry.get, version))


@routes.post("/models/{version}/promote", need=Need.ADMIN, reply=LiveModel)
async def promote_model(call: Call, version: Id) -> LiveModel:
    """Make a stored model live, and release any pin. 409 if its files are gone or damaged."""
    return await _now_live(call, await _run(call, call.service.registry.promote, version))


@routes.post("/models/rollback", need=Need.ADMIN, reply=LiveModel)
async def roll_back_model(call: Call, query: RollbackTarget) -> LiveModel:
    """Go back to an earlier model, and pin it so that no training replaces it."""
    return await _now_live(call, await _run(call, call.service.registry.rollback, query.version))


@routes.post("/models/release", need=Need.ADMIN, reply=LiveModel)
async def release_pin(call: Call) -> LiveModel:
    """End the pin. The next model that passes the gate goes live."""
    return await _now_live(call, await _run(call, call.service.registry.release))


@routes.post("/models/prune", need=Need.ADMIN, reply=Pruned)
async def prune(call: Call, query: Keep) -> Pruned:
    """Remove all but the newest bundles. The live model and its predecessor always stay."""
    keep = call.service.settings.keep_models if query.keep is None else query.keep
    return Pruned(removed=await _run(call, prune_models, call.service.registry, keep))


async def _now_live(call: Call, record: ModelRecord | None) -> LiveModel:
    await call.service.refresh(Change.MODEL)
    return LiveModel(live_model=ModelSummary.of(record) if record else None)


async def _run(call: Call, action: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return await call.service.run(action, *arguments)
    except (StorageError, UnavailableError) as error:
        raise unavailable(str(error)) from None
    except UnknownModelError as error:
        raise HTTPException(404, str(error)) from None
    except NextbuyError as error:
        raise HTTPException(409, str(error)) from None
