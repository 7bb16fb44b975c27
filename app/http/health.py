"""Probes. They need no key and ask nothing of the database."""

from app.http.errors import unavailable
from app.http.routing import Call, Routes

routes = Routes("Health")


@routes.get("/healthz", need=None, reply=dict[str, str], ignores_query=True)
async def alive() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@routes.get("/readyz", need=None, reply=dict[str, str | None], ignores_query=True)
async def ready(call: Call) -> dict[str, str | None]:
    """200 once the database has answered and the model is loaded. It stays 200 while the database is out."""
    service = call.service
    if not service.is_started:
        raise unavailable("The server is starting.")
    if not service.model.is_loaded:
        raise unavailable("The live model does not load. `nextbuy doctor` says why.")
    return {"status": "degraded" if service.outage.ongoing else "ok", "model_version": service.engine.version}
