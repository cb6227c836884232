"""Saves scenarios, and starts and stops experiments. Options are tried first, so that a mistake breaks no live list."""

from pydantic import ValidationError

from penchant.errors import Invalid, NotFound
from penchant.experiments import reports
from penchant.schemas.experiments import Experiment, NewExperiment, Options, Scenario, ScenarioOptions
from penchant.schemas.fields import name_causes
from penchant.serving.answers import listing
from penchant.serving.service import Service
from penchant.store import experiments, scenarios


def save(service: Service, name: str, options: ScenarioOptions) -> Scenario:
    _try_out(service, options)
    for arm in (arm for one in service.db.read(scenarios.in_force) if one.name == name for arm in one.arms):
        _try_out(service, _of_arm(options.given(), arm.options))
    return service.db.write(scenarios.put, name, options.given())


def start(service: Service, new: NewExperiment) -> Experiment:
    saved = service.db.peek(scenarios.get, new.scenario).options
    for name, arm in new.arms.items():
        try:
            _try_out(service, _of_arm(saved, arm.given()))
        except (Invalid, NotFound) as error:
            raise type(error)(f"arms.{name}: {error}") from None
    service.db.write(experiments.start, new)
    return service.db.read(reports.report, new.name)


def stop(service: Service, name: str, adopt: str | None) -> Experiment:
    service.recorder.catch_up()
    service.db.write(experiments.stop, name, adopt)
    return service.db.read(reports.report, name)


def _of_arm(saved: Options, arm: Options) -> ScenarioOptions:
    try:
        return ScenarioOptions.model_validate(experiments.on_top(saved, arm))
    except ValidationError as error:
        raise Invalid(": ".join(name_causes(error.errors())[0])) from None


def _try_out(service: Service, options: ScenarioOptions) -> None:
    ctx = service.context((), options)
    listing(ctx, None, ctx.people([None]), options)
