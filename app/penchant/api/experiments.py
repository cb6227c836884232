"""/scenarios and /experiments"""

from typing import Annotated

from fastapi import Query

from penchant.experiments import reports
from penchant.http.routing import Call, needs, resource
from penchant.schemas.experiments import (
    Experiment,
    Experiments,
    NewExperiment,
    Scenario,
    ScenarioOptions,
    Scenarios,
    ScenarioStats,
    StatsQuery,
    Stop,
)
from penchant.schemas.fields import Deleted, Name
from penchant.serving import scenario_changes
from penchant.store import experiments, scenario_days, scenarios

router = resource("experiments")


@router.put("/scenarios/{name}", openapi_extra=needs("admin"))
def put_scenario(call: Call, name: Name, options: ScenarioOptions) -> Scenario:
    """Saves list options under a name. Every process uses them from its next request on."""
    return scenario_changes.save(call.service, name, options)


@router.get("/scenarios", openapi_extra=needs("admin"))
def list_scenarios(call: Call) -> Scenarios:
    """The scenarios, by name."""
    return Scenarios(scenarios=call.db.peek(scenarios.every))


@router.get("/scenarios/{name}", openapi_extra=needs("admin"))
def get_scenario(call: Call, name: Name) -> Scenario:
    """One scenario."""
    return call.db.peek(scenarios.get, name)


@router.delete("/scenarios/{name}", openapi_extra=needs("admin"))
def delete_scenario(call: Call, name: Name) -> Deleted:
    """Deletes a scenario and its figures."""
    call.db.write_alone(scenarios.remove, name)
    return Deleted(deleted=1)


@router.get("/scenarios/{name}/stats", openapi_extra=needs("admin"))
def get_scenario_stats(call: Call, name: Name, query: Annotated[StatsQuery, Query()]) -> ScenarioStats:
    """A scenario's lists, clicks, goal events and their value, by day."""
    call.service.recorder.flush()
    return call.db.read(scenario_days.stats, name, query.days)


@router.post("/experiments", openapi_extra=needs("admin"))
def start_experiment(call: Call, new: NewExperiment) -> Experiment:
    """Splits a scenario's users between arms."""
    return scenario_changes.start(call.service, new)


@router.get("/experiments", openapi_extra=needs("admin"))
def list_experiments(call: Call) -> Experiments:
    """The experiments with their results, the newest first."""
    call.service.recorder.catch_up()
    return Experiments(experiments=call.db.read(reports.every))


@router.get("/experiments/{name}", openapi_extra=needs("admin"))
def get_experiment(call: Call, name: Name) -> Experiment:
    """Each arm's figures and lift, and the verdict. It is safe to look as often as you like."""
    call.service.recorder.catch_up()
    return call.db.read(reports.report, name)


@router.post("/experiments/{name}/stop", openapi_extra=needs("admin"))
def stop_experiment(call: Call, name: Name, stop: Stop = Stop()) -> Experiment:  # noqa: B008
    """Ends an experiment, and optionally makes one arm's options the scenario's."""
    return scenario_changes.stop(call.service, name, stop.adopt)


@router.delete("/experiments/{name}", openapi_extra=needs("admin"))
def delete_experiment(call: Call, name: Name) -> Deleted:
    """Deletes a stopped experiment and its results."""
    call.db.write(experiments.remove, name)
    return Deleted(deleted=1)
