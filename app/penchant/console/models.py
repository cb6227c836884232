"""Models: the kept versions, how they compare, and the buttons that train and roll back."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Form, Response
from sqlalchemy import Connection

from penchant.console import activity, verdict
from penchant.console.charts import Series
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see
from penchant.http.routing import Call, needs
from penchant.schemas.fields import Serial
from penchant.schemas.training import TrainRequest, Version
from penchant.store import jobs, state, versions
from penchant.training import rollback

router = pages()


@router.get("/console/models", openapi_extra=needs("admin"))
def models(call: Call, version: Serial | None = None) -> Response:
    kept, doing, stats = call.db.read(lambda conn: (versions.every(conn), activity.read(conn), state.stats(conn)))
    # A version that has been pruned gives way to the live one, so that an open page outlasts it.
    chosen = max(kept, key=lambda one: (one.version == version, one.active), default=None)
    return render(
        call,
        "models",
        kept=kept,
        chosen=chosen,
        activity=doing,
        has_data=stats.ratings or stats.events,
        has_ratings=stats.ratings,
        findings={one.version: verdict.on_lists(one) for one in kept},
        reasons=_reasons(kept),
        curves=chosen and _learning_curves(chosen),
        errors=_over_time(kept, "rmse", "baseline"),
        gains=_over_time(kept, "ndcg", "popularity"),
    )


@router.post("/console/train", openapi_extra=needs("admin"))
def train(call: Call, request: Annotated[TrainRequest, Form()] = TrainRequest()) -> Response:  # noqa: B008
    call.db.write(_submit_once, request)
    return see(url("models"))


@router.post("/console/cancel", openapi_extra=needs("admin"))
def cancel(call: Call, job: Serial) -> Response:
    call.db.write(jobs.cancel, job)
    return see(url("models"))


@router.post("/console/activate", openapi_extra=needs("admin"))
def activate(call: Call, version: Serial) -> Response:
    rollback.activate(call.db, call.service.artifacts, version)
    return see(url("models"))


@router.post("/console/unpin", openapi_extra=needs("admin"))
def unpin(call: Call) -> Response:
    call.db.write(versions.unpin)
    return see(url("models"))


def _submit_once(conn: Connection, request: TrainRequest) -> None:
    """A second click finds the first one's job."""
    state.lock(conn)
    if not any(
        job.request.model_dump() == request.model_dump() and not job.automatic for job in activity.read(conn).open
    ):
        jobs.submit(conn, request)


def _reasons(kept: Sequence[Version]) -> dict[int, str]:
    """The gate's, without word of a pin that has gone since."""
    is_pinned = any(one.pinned for one in kept)
    return {
        one.version: one.decision.reason.removesuffix(
            "" if is_pinned and not one.active else f"; {versions.PINNED_NOTE}"
        )
        for one in kept
    }


def _learning_curves(version: Version) -> Series:
    return {
        entry.algorithm: [(point.step, point.rmse) for point in entry.learning_curve]
        for entry in version.leaderboard
        if entry.learning_curve and entry.algorithm != "baseline"
    }


def _over_time(kept: Sequence[Version], metric: str, rival: str) -> Series:
    """One figure by version, for the model that each serves and for its rival."""
    series: dict[str, list[tuple[float, float]]] = {}
    for version in reversed(kept):
        names = {version.algorithm: "served", rival: rival}
        for entry in version.leaderboard:
            if entry.algorithm in names and (value := getattr(entry.metrics, metric, None)) is not None:
                series.setdefault(names[entry.algorithm], []).append((version.version, value))
    return series
