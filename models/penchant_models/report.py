"""What a training run found. Imports neither NumPy nor Numba."""

from pydantic import Field, JsonValue

from penchant_models.config import Frozen

RANKER = "ranker"  # the `algorithm` of a version that has no rating model
LIST_BASELINES = ("popularity", "trending", "own history")


class Metrics(Frozen):
    """Figures on held-out data. One that does not apply to a model is None."""

    rmse: float | None = None
    mae: float | None = None
    ndcg: float | None = Field(None, description="NDCG@10 over the whole catalogue")
    ndcg_error: float | None = Field(None, description="Its standard error")
    recall: float | None = Field(None, description="Recall@10")
    catalogue_coverage: float | None = Field(None, description="The share of items in anyone's top 10")
    interval_coverage: float | None = Field(None, description="The share of ratings inside their 80% interval")
    rmse_by_history: dict[str, float] = Field({}, description="RMSE by how many ratings the user had given")


class Point(Frozen):
    """The validation RMSE after `step` sweeps or epochs."""

    step: int
    rmse: float


class Entry(Frozen):
    """One row of the leaderboard."""

    algorithm: str
    params: dict[str, JsonValue] = {}
    metrics: Metrics | None = None
    learning_curve: list[Point] = []


class Recent(Frozen):
    """What the newest twentieth of the actions were like."""

    actions: int
    rare_share: float = Field(description="The share that were on items with fewer than three users")
    mean_rating: float | None = Field(description="As a share of the way up the scale")
    types: dict[str, float] = Field(description="The share of each type of action")


class Report(Frozen):
    """The served model, and all that it was compared with. `metrics` is None with too little data to validate."""

    algorithm: str
    params: dict[str, JsonValue] = {}
    metrics: Metrics | None = None
    leaderboard: list[Entry] = []
    recent: Recent | None = None
    searched_in: int | None = Field(None, description="After a quick retrain: the version whose figures these are")


class Decision(Frozen):
    """The gate's verdict on a candidate."""

    accepted: bool
    reason: str
