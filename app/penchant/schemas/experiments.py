"""Scenarios, which are saved list options, and experiments between them."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from penchant import limits
from penchant.schemas.fields import Id, Input, Name
from penchant.schemas.serving import BodyOptions
from penchant.schemas.training import Instant

Metric = Literal["goals", "clicks", "value"]
Options = dict[str, Any]  # those fields of `ScenarioOptions` that were given, as JSON
Weight = Annotated[float, Field(ge=1e-3, le=1e6)]


class ScenarioOptions(BodyOptions):
    exclude_shown_days: float | None = Field(
        None, gt=0, le=limits.SHOWN_DAYS, description="Leaves out what this scenario has shown the user in that time."
    )

    @model_validator(mode="after")
    def _for_any_request(self) -> Self:
        if self.cursor or self.scenario:
            raise ValueError("`cursor` and `scenario` belong to a request, and cannot be saved")
        return self

    def given(self) -> Options:
        return self.model_dump(mode="json", exclude_unset=True)


class Scenario(BaseModel):
    name: str
    options: Options
    experiment: str | None = Field(description="The one that is running on it.")


class Scenarios(BaseModel):
    scenarios: list[Scenario]


class StatsQuery(Input):
    days: int = Field(30, ge=1, le=limits.STATS_DAYS, description="Today, in UTC, and the days before it.")


class Figures(BaseModel):
    lists: int = 0
    clicks: int = 0
    goals: int = 0
    value: float = 0


class Day(Figures):
    day: date


class ScenarioStats(Figures):
    scenario: str
    days: list[Day]


class NewExperiment(Input):
    name: Name = Field(examples=["against-trending"])
    scenario: Name = Field(examples=["home"])
    arms: dict[Id, ScenarioOptions] = Field(
        min_length=2,
        max_length=limits.ARMS,
        description="Options on top of the scenario's. The first arm is the control.",
        examples=[{"trending": {"order": "trending"}, "penchant": {}}],
    )
    weights: dict[Id, Weight] | list[Weight] | None = Field(None, description="The arms' shares of the users.")
    metric: Metric = "goals"

    @model_validator(mode="after")
    def _a_weight_for_each_arm(self) -> Self:
        named = self.weights.keys() if isinstance(self.weights, dict) else self.arms.keys()
        if self.weights is not None and (len(self.weights) != len(self.arms) or named != self.arms.keys()):
            raise ValueError(f"`weights` must have one for each arm: {', '.join(self.arms)}")
        return self

    def shares(self) -> list[float]:
        given = [self.weights[arm] for arm in self.arms] if isinstance(self.weights, dict) else self.weights
        weights = given or [1.0] * len(self.arms)
        return [weight / sum(weights) for weight in weights]


class Arm(Figures):
    options: Options
    weight: float
    users: int
    lift: float | None = Field(None, description="Of the metric for each user, over the control's: 0.05 is 5% more.")
    low: float | None = Field(None, description="With `high`, a 95% interval that holds however often it is read.")
    high: float | None = None


class Experiment(BaseModel):
    name: str
    scenario: str
    metric: Metric
    status: Literal["running", "stopped"]
    winner: str | None
    verdict: str
    adopted: str | None
    started_at: Instant
    stopped_at: Instant | None
    arms: dict[str, Arm]


class Experiments(BaseModel):
    experiments: list[Experiment]


class Stop(Input):
    adopt: Id | None = Field(None, description="The arm whose options become the scenario's.")
