"""/stats, /settings and the health checks"""

from typing import Literal

from pydantic import BaseModel

from penchant.http.routing import Call, needs, resource
from penchant.schemas.service import SettingsChange, StoredSettings
from penchant.schemas.serving import ModelChoice
from penchant.schemas.training import Stats
from penchant.store import state

router = resource("operations")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz", openapi_extra=needs("nothing"))
async def alive() -> Health:
    """The process is running."""
    return Health()


@router.get("/readyz", openapi_extra=needs("nothing"))
async def ready(call: Call) -> Health:
    """The process can answer, with or without a model."""
    return await call.service.answer((), ModelChoice(), lambda _: Health())


@router.get("/stats", openapi_extra=needs("admin"))
def get_stats(call: Call) -> Stats:
    """Counts, and the live version."""
    return call.db.read(state.stats)


@router.get("/settings", openapi_extra=needs("admin"))
def get_settings(call: Call) -> StoredSettings:
    """The rating scale and the goal."""
    return call.db.read(state.settings)


@router.patch("/settings", openapi_extra=needs("admin"))
def change_settings(call: Call, change: SettingsChange) -> StoredSettings:
    """Sets the rating scale or the goal. Once ratings are stored the scale can only be widened.

    Lists follow a new goal from the next version on.
    """
    call.service.artifacts.remove(call.db.write_alone(state.change_settings, change))
    return get_settings(call)
