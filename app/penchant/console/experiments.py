"""Experiments: starting one, reading it, and adopting an arm."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from penchant.console import scenario_form
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see, typed_fields, validated
from penchant.errors import Invalid
from penchant.experiments import inference, reports
from penchant.http.routing import Call, needs
from penchant.schemas.experiments import NewExperiment, Options, ScenarioOptions
from penchant.schemas.fields import Id, Name
from penchant.serving import scenario_changes
from penchant.store import experiments, scenarios, state, versions

router = pages()

ARMS = "control", "challenger", "third"
LABELS = {
    "name": "Name",
    "scenario": "Scenario",
    "metric": "Judge by",
    "control": "Control",
    "challenger": "Challenger",
    "third": "Second challenger",
    "share": "The control’s share of the users, in %",
}


class Choice(NamedTuple):
    label: str
    options: Options
    is_whole: bool = False  # whether the scenario's other options are set aside


class _Split(BaseModel):
    share: float | None = Field(None, ge=1, le=99)


@router.get("/console/experiments", openapi_extra=needs("admin"))
def list_experiments(call: Call, scenario: Name | None = None) -> Response:
    def read(conn: Connection) -> dict[str, object]:
        return {
            "experiments": reports.every(conn),
            "free": [one.name for one in scenarios.every(conn) if not one.experiment],
            "choices": [(name, choice.label) for name, choice in _choices(conn).items()],
            "goal": state.goal(conn),
        }

    call.service.recorder.catch_up()
    typed = {"scenario": scenario, "control": "trending", "challenger": "current"}
    return render(call, "experiments", labels=LABELS, typed=typed, **call.db.read(read))


@router.post("/console/experiments", openapi_extra=needs("admin"))
def start(call: Call, typed: Annotated[dict[str, str], Depends(typed_fields)]) -> Response:
    choices, names = call.db.read(_choices), [typed[arm] for arm in ARMS if typed.get(arm)]
    if len(set(names)) < max(len(names), 2):
        raise Invalid("the control and the challengers must all differ")
    if gone := set(names) - choices.keys():
        raise Invalid(f"{min(gone)} is no longer there to be tried")
    share, rivals = validated(_Split, {"share": typed.get("share") or None}, LABELS).share, len(names) - 1
    given = {name: typed.get(name, "").strip() for name in ("name", "scenario", "metric")}
    weights = share and [share, *[(100 - share) / rivals] * rivals]
    new = validated(NewExperiment, given | {"arms": {name: {} for name in names}, "weights": weights}, LABELS)
    saved, served = call.db.peek(scenarios.get, new.scenario).options, dict[str, ScenarioOptions]()
    for name in names:
        _, options, is_whole = choices[name]
        new.arms[name] = ScenarioOptions.model_validate(experiments.replacing(saved, options) if is_whole else options)
        own = validated(ScenarioOptions, experiments.on_top(saved, new.arms[name].given()), scenario_form.LABELS)
        if twin := next((other for other in served if served[other].model_dump() == own.model_dump()), None):
            raise Invalid(f"“{choices[twin].label}” and “{choices[name].label}” give the same lists on {new.scenario}")
        served[name] = own
    scenario_changes.start(call.service, new)
    return see(url("experiment", name=new.name))


@router.get("/console/experiment", openapi_extra=needs("admin"))
def show_experiment(call: Call, name: Name) -> Response:
    call.service.recorder.catch_up()
    report = call.db.read(reports.report, name)
    typed = {name: scenario_form.typed_for(experiments.on_top({}, arm.options)) for name, arm in report.arms.items()}
    return render(call, "experiment", it=report, typed=typed, labels=scenario_form.LABELS, least=inference.LEAST_USERS)


@router.post("/console/stop", openapi_extra=needs("admin"))
def stop(call: Call, name: Name, adopt: Id | None = None) -> Response:
    scenario_changes.stop(call.service, name, adopt)
    return see(url("experiment", name=name))


@router.post("/console/delete-experiment", openapi_extra=needs("admin"))
def delete_experiment(call: Call, name: Name) -> Response:
    call.db.write(experiments.remove, name)
    return see(url("experiments"))


def _choices(conn: Connection) -> dict[str, Choice]:
    """What an arm can be, by the name that it gets."""
    choices = {
        "current": Choice("The scenario as it is", {}),
        "trending": Choice("Trending items, the same for everyone", {"order": "trending"}),
        "personal": Choice("Personal picks", {"order": "score"}),
        "newest": Choice("The newest items", {"order": "newest"}),
        "variety": Choice("More variety", {"diversity": 0.3}),
        "new-items": Choice("A fifth of the places for new items", {"explore": 0.2}),
    }
    for one in versions.every(conn):
        if not one.active:
            choices[f"version-{one.version}"] = Choice(f"Version {one.version} of the model", {"version": one.version})
    for other in scenarios.every(conn):
        choices[f"like-{other.name}"] = Choice(f"With the options of {other.name}", other.options, is_whole=True)
    return choices
