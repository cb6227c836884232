"""What a training run can be asked for. Imports neither NumPy nor Numba, so that commands start quickly."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Algorithm = Literal["pmf", "cpmf", "fm", "baseline"]
Effort = Literal["quick", "normal", "thorough"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Params(Frozen):
    """Hyperparameters. One that is left out is chosen on validation."""

    rank: int | None = Field(None, ge=1, le=256)
    learning_rate: float | None = Field(None, gt=0, le=100)
    seed: int = Field(0, ge=0, lt=2**31)


class TrainConfig(Frozen):
    algorithm: Literal["auto", "pmf", "cpmf", "fm"] = "auto"
    params: Params = Params()
    effort: Effort = "normal"
