"""How often equal arms get a winner, how many users a true lift needs, and what recording and reports cost."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.data import numbered, store
from benchmarks.load import Traffic, in_turn, serving
from benchmarks.report import duration, median_seconds, row, table
from penchant import clock
from penchant.experiments import inference
from penchant.experiments.inference import Sample
from penchant.store import participants, scenarios, shown
from penchant.store.scenario_days import NUMBERS_A_TICK
from penchant_models.data import Dataset
from tests.support.server import Site

DAYS, DAILY_GOALS = 30, 0.05  # of the median user
LISTS_EACH, PART = 10, 20_000


def named_winners(runs: int, users: int, weights: Sequence[float], lift: float, metric: str) -> Iterator[set[int]]:
    """For each simulated experiment, the arms that any daily look named. All arms but the first have the lift.

    Users arrive evenly through the days. Their rates of goals, and the goals' values, are log-normal with σ = 1.2.
    """
    random = np.random.default_rng(0)
    for _ in range(runs):
        arms, arrivals = random.choice(len(weights), users, p=weights), random.integers(DAYS, size=users)
        rates = DAILY_GOALS * random.lognormal(0, 1.2, users) * (1 + lift * (arms > 0))
        buyers = np.arange(users).repeat(random.poisson(rates * (DAYS - arrivals)))
        days = random.integers(arrivals[buyers], DAYS)
        amounts = random.lognormal(3, 1.2, len(buyers)) if metric == "value" else np.ones(len(buyers))
        outcomes, named = np.zeros(users), set()
        joined = (
            np.bincount(arrivals * len(weights) + arms, minlength=DAYS * len(weights)).reshape(DAYS, -1).cumsum(axis=0)
        )
        for day in range(DAYS):
            outcomes += np.bincount(buyers[days == day], amounts[days == day], users)
            sums = (np.bincount(arms, values, len(weights)).tolist() for values in (outcomes, outcomes**2))
            samples = list(map(Sample, joined[day].tolist(), *sums, strict=True))
            named.add(inference.winner(samples, inference.comparisons(samples)))
        yield named - {None}


def run_verdicts() -> None:
    table("Winners among equal arms, in 1,000 experiments", "users", "weights", "by goals", "by value")
    for users, weights in (2000, (0.5, 0.5)), (20_000, (0.5, 0.5)), (2000, (0.9, 0.1)), (20_000, (0.25,) * 4):
        shares = (
            np.mean([bool(found) for found in named_winners(1000, users, weights, 0, one)])
            for one in ("goals", "value")
        )
        row(f"{users:,}", " : ".join(map(str, weights)), *(f"{share:.1%}" for share in shares))
    table("Users in all for a true lift to win four times in five", "lift in goals", "users", "wins, of 200")
    for lift, first in (0.1, 40_000), (0.05, 160_000):
        for users in itertools.count(first, first // 4):
            if (wins := sum(1 in found for found in named_winners(200, users, (0.5, 0.5), lift, "goals"))) >= 160:
                row(f"{lift:.0%}", f"{users:,}", wins)
                break


def run_costs(data: Dataset, site: Site, name: str) -> None:
    store(numbered(data), site)
    for activate in "always", "never":
        site.run("train", "--activate", activate)
    table(f"Recording on {name}", "lists", "plain", "a scenario keeps", "an experiment between versions keeps")
    for lists, cached in ("nothing cached", False), ("cached", True):
        with serving(site, cached) as server:
            for scenario in "alone", "tested":
                server.call("PUT", f"/scenarios/{scenario}", {})
            if not server.get("/experiments")["experiments"]:
                server.post("/experiments", {"name": "a", "scenario": "tested", "arms": {"a": {}, "b": {"version": 2}}})
            paths = "/recommend", "/recommend?scenario=alone", "/recommend?scenario=tested"
            traffics = [Traffic(server.url, data.ratings.n_users, path) for path in paths]
            if cached:
                in_turn(*traffics)
            plain, *recorded = in_turn(*traffics)
        row(lists, plain, *(f"{one.rate / plain.rate:.0%}" for one in recorded))


def run_reports(site: Site) -> None:
    server, db, stored = site.serve("--no-worker"), site.database(), 0
    server.call("PUT", "/scenarios/home", {})
    server.post("/experiments", {"name": "test", "scenario": "home", "arms": {"a": {}, "b": {}}})
    [scenario], began = db.read(scenarios.in_force), clock.now() - DAYS * 86_400 * clock.SECOND

    def report_seconds(path: str) -> float:
        return median_seconds(lambda _: server.get(path), 51)

    table("Reports", "lists", "the experiment", "the scenario's 30 days")
    for size in 10_000, 10_000_000:
        for start in range(stored, size, PART):
            numbers = (
                (n // LISTS_EACH, (began + n * 250_000) * NUMBERS_A_TICK) for n in range(start, min(start + PART, size))
            )
            own = scenario.key, "1,2,3,4,5,6,7,8,9,10", scenario.experiment_key
            db.write(shown.add, [shown.Shown(f"{user:07}", number, *own, user % 2) for user, number in numbers])
            db.write(participants.recount)
        stored = sum(arm["lists"] for arm in server.get("/experiments/test")["arms"].values())
        assert stored == size
        times = map(report_seconds, ("/experiments/test", "/scenarios/home/stats"))
        row(f"{size:,}", *map(duration, times))
