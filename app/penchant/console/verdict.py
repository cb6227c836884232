"""How good a version is, in plain words."""

from typing import NamedTuple

from penchant import health
from penchant.schemas.training import Counts, ServiceHealth, Version


class Finding(NamedTuple):
    tone: str
    headline: str
    detail: str


def on_lists(version: Version) -> Finding:
    sign, figures = health.against_popular(version), health.figures(version)
    if sign is None or not version.metrics:
        return Finding("", "Not measured yet", "There was too little data to try the lists on.")
    own, popular = version.metrics.ndcg or 0, figures["popularity"].ndcg or 0
    if sign < 0:
        return Finding("bad", "Worse than popular items", "A list of bestsellers finds more of what people pick next.")
    if sign == 0:
        return Finding("warn", "No better than popular items", "Any difference could be chance. More data may help.")
    times = own / popular if popular else 100
    gain = "Far better than" if times >= 20 else f"{times:.1f} times as good as" if times >= 2 else None
    detail = "This is how well the top ten find what people picked next, on data that the model had not seen."
    return Finding("good", f"{gain or f'{times - 1:.0%} better than'} popular items", detail)


def on_ratings(version: Version, scale: Counts) -> Finding | None:
    sign, own = health.against_averages(version), version.metrics
    if sign is None or not own:
        return None
    gain = 1 - (own.rmse or 0) / (health.figures(version)["baseline"].rmse or 1)
    compared = {1: f"{gain:.0%} closer than", 0: "no closer than", -1: "further off than"}[sign]
    span = f"On a scale of {scale.rating_min:g} to {scale.rating_max:g}."
    detail = f"{span} That is {compared} a guess from the user’s and the item’s averages."
    return Finding({1: "good", 0: "warn", -1: "bad"}[sign], f"Off by {own.mae:.2g} on average", detail)


def on_health(service: ServiceHealth) -> Finding:
    if service.reasons:
        return Finding("bad", "Needs attention", " ".join(service.reasons))
    return Finding("good", "All is well", "A worker is running, and nothing is amiss in the data or the training.")
