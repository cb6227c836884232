"""What the API processes count for Prometheus. Labels come from fixed sets, never from users' text."""

import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.multiprocess import MultiProcessCollector

_own = CollectorRegistry()


def _counters(name: str, meaning: str, label: str, *values: str) -> dict[str, Counter]:
    family = Counter(name, meaning, [label], registry=_own)
    return {value: family.labels(value) for value in values}


REQUESTS = Histogram(
    "penchant_request_seconds",
    "The time from a request's arrival to the end of its answer",
    ["method", "route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
    registry=_own,
)
_OUTCOMES = "outcome", "created", "updated", "unchanged", "still_deleted"
RATINGS = _counters("penchant_ratings_written", "Ratings posted", *_OUTCOMES)
EVENTS = _counters("penchant_events_written", "Events posted", *_OUTCOMES)
CACHE = _counters("penchant_cache_lookups", "Look-ups of a folded-in user", "result", "hit", "miss")
ANSWERS = _counters(
    "penchant_answers",
    "Lists and predictions, by what they rest on",
    "source",
    "personal",
    "features",
    "popular",
    "explore",
    "pinned",
)


def counted() -> Iterable[Metric]:
    """Summed over the server's processes, including those that have died, so that no count falls."""
    source = MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else _own  # type: ignore[no-untyped-call]
    return source.collect()
