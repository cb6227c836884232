"""/stats, /settings and the health checks"""

from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection

from penchant import health
from penchant.errors import Conflict
from penchant.http.routing import Call, needs, resource
from penchant.schemas.service import SettingsChange, StoredSettings
from penchant.schemas.serving import ModelChoice
from penchant.schemas.training import Stats
from penchant.store import scenarios, state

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
    """Counts, the live version, and whether anything is amiss."""
    return call.db.read(health.stats)


@router.get("/settings", openapi_extra=needs("admin"))
def get_settings(call: Call) -> StoredSettings:
    """The rating scale and the goal."""
    return call.db.read(state.settings)


@router.patch("/settings", openapi_extra=needs("admin"))
def change_settings(call: Call, change: SettingsChange) -> StoredSettings:
    """Sets the rating scale or the goal. Once ratings are stored the scale can only be widened.

    Lists follow a new goal from the next version on.
    """
    call.service.artifacts.remove(call.db.write_alone(_change_settings, change))
    return get_settings(call)


def _change_settings(conn: Connection, change: SettingsChange) -> list[str]:
    named, discarded = scenarios.named_versions(conn), state.change_settings(conn, change)
    if needed := [version for version, artifact in named.items() if artifact in discarded]:
        raise Conflict(f"that scale would discard version {needed[0]}, which a scenario or an experiment names")
    return discarded
