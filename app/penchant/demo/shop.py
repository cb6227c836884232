"""The shop's scenarios, and an experiment whose made-up viewers have clicked on real lists for two weeks."""

from contextlib import closing

import numpy as np
from scipy.special import expit
from sqlalchemy import update

from penchant import clock
from penchant.demo.films import Appeals
from penchant.schemas.events import NewEvent
from penchant.schemas.experiments import NewExperiment, ScenarioOptions
from penchant.schemas.serving import ModelChoice
from penchant.serving import answers, scenario_changes
from penchant.serving.listings import spelled_keys
from penchant.serving.service import Service
from penchant.settings import Settings
from penchant.store import events, scenario_days, shown, tables
from penchant.store.database import Database
from penchant_models.data.actions import DAY

PICKS = "shop-picks"
SCENARIOS = {PICKS: {}, "shop-similar": {}, "shop-trending": {"order": "trending"}}
ARMS = {"newest": {"order": "newest"}, "personal": {}}
DAYS, RELUCTANCE, BUYERS = 14, 2.5, 0.25


def open_shop(settings: Settings, db: Database, appeals: Appeals) -> None:
    with closing(Service(settings, db)) as service:
        for name, options in SCENARIOS.items():
            saved = {"n": 6, "fields": ["genre", "year", "price"]} | options
            scenario_changes.save(service, name, ScenarioOptions.model_validate(saved))
        experiment = {"name": "personal-picks", "scenario": PICKS, "arms": ARMS, "metric": "clicks"}
        scenario_changes.start(service, NewExperiment.model_validate(experiment))
        began = clock.now() - DAYS * DAY
        db.write(lambda conn: conn.execute(update(tables.experiments).values(started_at=began)))
        lists, clicks = _visits(service, appeals, began)
        db.write(shown.add, lists)
        db.write(events.write, [events.Batch.of(clicks)])
        service.recorder.catch_up()


def _visits(service: Service, appeals: Appeals, began: int) -> tuple[list[shown.Shown], list[NewEvent]]:
    """Each viewer gets their arm's list once. The more a film appeals to them, the likelier they are to click."""
    random, lists, clicks = np.random.default_rng(7), [], []
    ctx = service.context(list(appeals), ModelChoice())
    for user, appeal in appeals.items():
        variant, time = service.scenarios.variant(PICKS, user), began + int(random.uniform(0, DAYS) * DAY)
        answer, items = answers.listing(ctx, user, ctx.people([user]), variant.options)
        number, key = time * scenario_days.NUMBERS_A_TICK, variant.scenario_key
        lists.append(shown.Shown(user, number, key, spelled_keys(ctx, items), variant.experiment_key, variant.arm))
        own = {"user": user, "list_id": scenario_days.list_id(key, number), "timestamp": clock.to_datetime(time)}
        for entry in answer["items"]:
            if random.random() < expit(appeal.get(entry["item"], 0) - RELUCTANCE):
                sale = {"type": "purchase", "value": entry["features"]["price"]}
                done = sale if random.random() < BUYERS else {"type": "view"}
                clicks.append(NewEvent.model_validate(own | done | {"item": entry["item"]}))
    return lists, clicks
