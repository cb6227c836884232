"""/stats, /settings and the health checks"""

from typing import Literal

from pydantic import BaseModel

from penchant.http.routing import Call, needs, resource
from penchant.schemas.ratings import RatingScale, ScaleChange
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
def get_settings(call: Call) -> RatingScale:
    """The rating scale."""
    return RatingScale(**call.db.peek(state.read)._asdict())


@router.patch("/settings", openapi_extra=needs("admin"))
def change_settings(call: Call, change: ScaleChange) -> RatingScale:
    """Sets the rating scale. Once ratings are stored it can only be widened, and they keep their values."""
    discarded = call.db.write_alone(state.set_scale, change.rating_min, change.rating_max, on_purpose=True)
    call.service.artifacts.remove(discarded)
    return get_settings(call)
