"""scenarios, experiments and stats"""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import TypeAdapter

from penchant import settings
from penchant.cli.common import AsJson, database, database_with_versions, parsed, printable, show
from penchant.schemas.experiments import (
    Experiment,
    Experiments,
    Metric,
    NewExperiment,
    ScenarioOptions,
    Scenarios,
    StatsQuery,
)
from penchant.schemas.fields import Name

if TYPE_CHECKING:
    from penchant.serving.service import Service
    from penchant.store.database import Database

scenarios = typer.Typer(help="Save list options under a name, and see how they do.", no_args_is_help=True)
experiments = typer.Typer(help="Compare options on a scenario's users.", no_args_is_help=True)
_FIGURES = ("lists", "clicks", "goals", "value")


def stats(as_json: AsJson = False) -> None:
    """Print the counts, and whether anything is amiss. The exit code is 1 if so."""
    from penchant import health

    found = database().read(health.stats)
    rows = [*((name, value) for name, value in found if name != "health"), ("health", found.health.status)]
    show(found, as_json, ["what", "now"], [*rows, *(("", reason) for reason in found.health.reasons)])
    sys.exit(int(bool(found.health.reasons)))


@scenarios.command()
def put(
    name: str, options: Annotated[str, typer.Argument(help="""JSON, such as '{"n": 6, "diversity": 0.3}'.""")]
) -> None:
    """Save a scenario, or replace its options."""
    from penchant.serving import scenario_changes

    TypeAdapter(dict[str, Name]).validate_python({"name": name})
    scenario_changes.save(_service(), name, ScenarioOptions.model_validate(parsed("options", options)))
    print(f"The scenario {name} is saved.")


@scenarios.command("list")
def list_scenarios(as_json: AsJson = False) -> None:
    """List the scenarios."""
    from penchant.store import scenarios as stored

    found = database().peek(stored.every)
    rows = ((one.name, json.dumps(one.options, ensure_ascii=False), one.experiment) for one in found)
    show(Scenarios(scenarios=found), as_json, ["name", "options", "experiment"], rows)


@scenarios.command("stats")
def scenario_stats(
    name: str, days: Annotated[int, typer.Option(help="Up to today.")] = 30, as_json: AsJson = False
) -> None:
    """Print a scenario's lists, clicks, goal events and their value, by day."""
    from penchant.store import scenario_days

    found = database().read(scenario_days.stats, name, StatsQuery(days=days).days)
    show(
        found, as_json, ["day", *_FIGURES], ([day.day, *(getattr(day, own) for own in _FIGURES)] for day in found.days)
    )


@scenarios.command("delete")
def delete_scenario(name: str) -> None:
    """Delete a scenario and its figures."""
    from penchant.store import scenarios as stored

    database().write_alone(stored.remove, name)
    print(f"The scenario {printable(name)} is deleted.")


@experiments.command()
def start(
    name: str,
    scenario: str,
    arms: Annotated[str, typer.Argument(help="""JSON, the control first: '{"old": {}, "new": {"diversity": 0.3}}'.""")],
    weight: Annotated[list[float] | None, typer.Option(help="An arm's share of the users. Once for each arm.")] = None,
    metric: Annotated[Metric, typer.Option(help="What is compared, for each user.")] = "goals",
) -> None:
    """Split a scenario's users between arms."""
    from penchant.serving import scenario_changes

    given = {"name": name, "scenario": scenario, "arms": parsed("arms", arms), "weights": weight, "metric": metric}
    scenario_changes.start(_service(), NewExperiment.model_validate(given))
    print(f"The experiment {name} is running.")


@experiments.command("list")
def list_experiments(as_json: AsJson = False) -> None:
    """List the experiments with their verdicts, the newest first."""
    from penchant.experiments import reports

    found = _counted().read(reports.every)
    heads = ["name", "scenario", "status", "verdict"]
    show(Experiments(experiments=found), as_json, heads, ([getattr(one, head) for head in heads] for one in found))


@experiments.command("show")
def show_experiment(name: str, as_json: AsJson = False) -> None:
    """Print each arm's figures and lift, and the verdict."""
    from penchant.experiments import reports

    _show(_counted().read(reports.report, name), as_json)


@experiments.command()
def stop(
    name: str,
    adopt: Annotated[str | None, typer.Option(help="The arm whose options become the scenario's.")] = None,
    as_json: AsJson = False,
) -> None:
    """End an experiment."""
    from penchant.serving import scenario_changes

    _show(scenario_changes.stop(_service(), name, adopt), as_json)


@experiments.command("delete")
def delete_experiment(name: str) -> None:
    """Delete a stopped experiment and its results."""
    from penchant.store import experiments as stored

    database().write(stored.remove, name)
    print(f"The experiment {printable(name)} is deleted.")


def _show(experiment: Experiment, as_json: bool) -> None:
    heads = ["users", *_FIGURES, "lift", "low", "high"]
    show(
        experiment,
        as_json,
        ["arm", *heads],
        ([name, *(getattr(arm, head) for head in heads)] for name, arm in experiment.arms.items()),
    )
    if not as_json:
        print(printable(experiment.verdict))


def _service() -> Service:
    from penchant.serving.service import Service

    return Service(settings.load(), database_with_versions())


def _counted() -> Database:
    from penchant.experiments.recorder import Recorder

    Recorder(db := database()).catch_up()
    return db
