"""Training jobs and the versions that they publish."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from penchant import clock
from penchant.schemas.fields import Input
from penchant_models.config import Effort, TrainConfig
from penchant_models.report import Decision, Report

Instant = Annotated[datetime, BeforeValidator(lambda v: clock.to_datetime(v) if isinstance(v, int) else v)]
Activation = Literal["auto", "always", "never"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class TrainRequest(TrainConfig):
    effort: Effort | None = Field(None, description="Default: PENCHANT_TRAIN_EFFORT.")  # type: ignore[assignment]
    activate: Activation = Field(
        "auto", description="`auto` activates a version that passes the gate, unless another is pinned."
    )


class Job(BaseModel):
    id: int
    status: Status
    request: TrainRequest
    automatic: bool
    progress: float
    stage: str | None
    attempts: int
    model_version: int | None
    error: str | None
    created_at: Instant
    started_at: Instant | None
    finished_at: Instant | None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class JobsQuery(Input):
    limit: int = Field(100, ge=1, le=1000)


class Jobs(BaseModel):
    jobs: list[Job]


class Version(Report):
    version: int
    active: bool
    pinned: bool
    decision: Decision
    ratings: int = Field(description="How many ratings it was trained on.")
    events: int = Field(description="How many events it was trained on.")
    created_at: Instant
    activated_at: Instant | None


class Versions(BaseModel):
    models: list[Version]


class Counts(BaseModel):
    ratings: int
    events: int
    users: int
    items: int
    rating_min: float
    rating_max: float
    model_version: int | None
    changes_since_training: int


class ServiceHealth(BaseModel):
    status: Literal["ok", "warning"]
    reasons: list[str]


class Stats(Counts):
    health: ServiceHealth
