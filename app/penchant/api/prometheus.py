"""/metrics"""

from collections.abc import Iterator, Mapping

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy import Connection

from penchant import clock, health, metrics
from penchant.errors import Unavailable
from penchant.http.routing import Call, needs, resource
from penchant.schemas.serving import ModelChoice
from penchant.serving.service import Service
from penchant.store import jobs, state, versions

router = resource("operations")
_EXAMPLE = {"content": {"text/plain": {"example": "penchant_ratings 20000.0\n"}}}


@router.get("/metrics", response_class=PlainTextResponse, responses={200: _EXAMPLE}, openapi_extra=needs("admin"))
def get_metrics(call: Call) -> Response:
    """Metrics in Prometheus's text format. Any process answers for the whole server."""
    return Response(generate_latest(_Scrape(call.service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Scrape:
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        yield from metrics.counted()
        try:
            served = self._service.context((), ModelChoice()).served.version
            stored = self._service.db.read(lambda conn: list(_stored(conn, served)))
        except Unavailable:
            stored = []
        yield _gauge("database_up", "Whether the database answered", bool(stored))
        yield from stored


def _stored(conn: Connection, served: int | None) -> Iterator[Metric]:
    stats, last = state.stats(conn), jobs.last_run(conn)
    yield _gauge("ratings", "Stored ratings", stats.ratings)
    yield _gauge("events", "Stored events", stats.events)
    yield _gauge("users", "Stored users", stats.users)
    yield _gauge("items", "Stored items", stats.items)
    yield _gauge("changes_since_training", "Changes that the live version has not seen", stats.changes_since_training)
    failing = {name: bool(reason) for name, reason in health.checks(conn).items()}
    yield _gauge("healthy", "Whether every check of health passes", not any(failing.values()))
    yield _gauges("health_warning", "Whether that check fails", "check", failing)
    yield _gauges("jobs", f"The last {jobs.KEPT} training jobs", "status", jobs.by_status(conn))
    if last:
        yield _gauge("last_job_succeeded", "Whether the last job that ran succeeded", last.succeeded)
        yield _gauge("last_job_seconds", "How long it took", last.seconds_taken)
    yield _gauge("model_version", "The version that answers; 0 for none", served or 0)
    yield _gauge("model_refused", "Whether the live version's artifact is unusable", served != stats.model_version)
    if served:
        version = versions.get(conn, served)
        age = (clock.now() - clock.to_micros(version.created_at)) / clock.SECOND
        yield _gauge("model_age_seconds", "The time since that version was trained", age)
        if version.metrics:
            figures = version.metrics.model_dump(exclude={"rmse_by_history"}, exclude_none=True)
            yield _gauges("model_quality", "That version's figures on held-out ratings", "metric", figures)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"penchant_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"penchant_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
