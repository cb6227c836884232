"""What a training run can be asked for. Imports neither NumPy nor Numba, so that commands start quickly."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Algorithm = Literal["pmf", "cpmf", "fm", "baseline"]
Choice = Literal["auto", "pmf", "cpmf", "fm"]
CONTENT = "content"  # what similar items may go by, in place of a type of event
Order = Literal["score", "rating", "trending", "newest"]
Window = Literal["hour", "day", "week"]
Effort = Literal["quick", "normal", "thorough"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Params(Frozen):
    """Hyperparameters. One that is left out is chosen by the training run."""

    rank: int | None = Field(None, ge=1, le=256, description="The number of factors")
    sweeps: int | None = Field(None, ge=1, le=10_000, description="fm: passes of the sampler")
    epochs: int | None = Field(None, ge=1, le=10_000, description="pmf, cpmf: passes of SGD")
    learning_rate: float = Field(0.1, gt=0, le=100, description="pmf, cpmf: the first step size")
    regularization: float | None = Field(None, ge=0, le=100, description="pmf, cpmf: the penalty for each rating")
    biases: bool = Field(True, description="pmf, cpmf: whether users and items have biases")
    seed: int = Field(0, ge=0, lt=2**31)


class TrainConfig(Frozen):
    algorithm: Choice = "auto"
    params: Params = Params()
    effort: Effort = "normal"
