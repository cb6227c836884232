"""train, goal and models"""

import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Annotated

import typer

from penchant import settings
from penchant.cli.common import AsJson, Serial, database, database_with_versions, printable, progress_bar, show
from penchant.errors import Conflict, Invalid, PenchantError
from penchant.schemas.service import SettingsChange
from penchant.schemas.training import Activation, TrainRequest, Versions
from penchant_models.config import Choice, Effort
from penchant_models.report import Report

POLL_SECONDS = 0.1
models = typer.Typer(help="List versions, roll back, and unpin.", no_args_is_help=True)


def train(
    algorithm: Annotated[Choice, typer.Option(help="auto serves the best.")] = "auto",
    effort: Annotated[Effort | None, typer.Option(help="Default: PENCHANT_TRAIN_EFFORT.")] = None,
    activate: Annotated[Activation, typer.Option(help="auto asks the gate.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Train now and print the leaderboard. No server or worker has to be running."""
    from penchant.store import jobs, versions
    from penchant.worker import run_next

    db, configured = database_with_versions(), settings.load()
    job = db.write(jobs.submit, TrainRequest(algorithm=algorithm, effort=effort, activate=activate))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress_bar() as progress:

        def follow() -> None:
            while not (now := db.peek(jobs.get, job.id)).ended:
                progress(now.progress, now.stage or now.status)
                time.sleep(POLL_SECONDS)

        threading.Thread(target=follow, daemon=True).start()
        try:
            while not (job := db.peek(jobs.get, job.id)).ended:
                if not run_next(configured, db):
                    time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            with suppress(Conflict):
                db.write(jobs.cancel, job.id)
            raise
    if job.model_version is None:
        raise PenchantError(f"the job {job.status}" + (f": {job.error}" if job.error else ""))
    version = db.read(versions.get, job.model_version)
    show_leaderboard(version, as_json)
    status = "is live" if version.active else "is not live"
    print(f"Version {version.version} ({version.algorithm}) {status}: {version.decision.reason}", file=sys.stderr)


def goal(
    types: Annotated[list[str] | None, typer.Argument(help="Such as purchase. Without any, the goal is shown.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to every type and good ratings.")] = False,
) -> None:
    """Show or set the types of event that lists should lead to, from the next version on."""
    from penchant.store import state

    if types and reset:
        raise Invalid("give either types or --reset")
    db = database()
    if types or reset:
        db.write_alone(state.change_settings, SettingsChange(goal=types or []))
    print(printable(f"The goal is {', '.join(db.read(state.goal)) or 'every type of event, and good ratings'}."))


def show_leaderboard(report: Report, as_json: bool) -> None:
    columns = {
        "RMSE": "rmse",
        "MAE": "mae",
        "NDCG@10": "ndcg",
        "recall@10": "recall",
        "catalogue": "catalogue_coverage",
        "intervals": "interval_coverage",
    }
    rows = (
        [entry.algorithm, *(getattr(entry.metrics, name, None) for name in columns.values())]
        for entry in report.leaderboard
    )
    show(report, as_json, ["algorithm", *columns], rows)


@models.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the kept versions, the newest first."""
    from penchant.store import versions

    kept = database().read(versions.every)
    rows = (
        [
            one.version,
            "pinned" if one.pinned else "live" if one.active else "",
            one.algorithm,
            one.metrics and one.metrics.rmse,
            one.metrics and one.metrics.ndcg,
            one.ratings,
            one.events,
            f"{one.created_at:%Y-%m-%d %H:%M}",
            one.decision.reason,
        ]
        for one in kept
    )
    heads = "version", "state", "algorithm", "RMSE", "NDCG@10", "ratings", "events", "trained (UTC)", "gate"
    show(Versions(models=kept), as_json, heads, rows)


@models.command()
def activate(version: Serial) -> None:
    """Serve a kept version, and pin it so that a retrain does not replace it."""
    from penchant.artifacts import open_artifacts
    from penchant.training import rollback

    rollback.activate(database_with_versions(), open_artifacts(settings.load()), version)
    print(f"Version {version} is live and pinned.")


@models.command()
def unpin() -> None:
    """Let the next retrain replace the live version."""
    from penchant.store import versions

    database().write(versions.unpin)
    print("No version is pinned.")
