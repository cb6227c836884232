"""A process's copy of the scenarios: which arm a user is in, and which options their list gets."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from penchant.errors import NotFound
from penchant.schemas.experiments import ScenarioOptions
from penchant.schemas.filters import Where
from penchant.schemas.serving import ListOptions
from penchant.store.experiments import on_top
from penchant.store.scenarios import StoredScenario


class Variant(NamedTuple):
    """A scenario as one arm's users get it, or as everyone does where no experiment is running."""

    scenario_key: int
    options: ScenarioOptions
    experiment_key: int | None = None
    arm: int = 0
    arm_name: str | None = None


class ScenarioRequest(ScenarioOptions):
    """A request's own options on top of a variant's."""

    variant: Any

    @property
    def wheres(self) -> list[Where]:
        return [where for where in (self.variant.options.where, self.where) if where]


class _Scenario:
    def __init__(self, stored: StoredScenario) -> None:
        self._seed, self._ends = str(stored.seed).encode(), list(accumulate(arm.weight for arm in stored.arms))[:-1]
        options = [ScenarioOptions.model_validate(on_top(stored.options, arm.options)) for arm in stored.arms]
        self.arms = [
            Variant(stored.key, options[at], stored.experiment_key, at, arm.name) for at, arm in enumerate(stored.arms)
        ]
        self._plain = Variant(stored.key, options[0] if options else ScenarioOptions.model_validate(stored.options))

    def variant(self, user: str | None) -> Variant:
        """The arm follows from a hash, so all processes agree on it. Without a user, the options are the control's."""
        if not (user and self.arms):
            return self._plain
        draw = int.from_bytes(hashlib.blake2s(user.encode(), digest_size=7, key=self._seed).digest()) / 2**56
        return self.arms[bisect_right(self._ends, draw)]


class Scenarios:
    def __init__(self, stored: Iterable[StoredScenario] = (), versions: Mapping[int, str] | None = None) -> None:
        self._by_name = {one.name: _Scenario(one) for one in stored}
        self.versions = versions or {}  # the artifacts of those that they name

    def variant(self, name: str, user: str | None) -> Variant:
        if name not in self._by_name:
            raise NotFound(f"there is no scenario {name!r}")
        return self._by_name[name].variant(user)

    def arms(self, name: str | None) -> list[Variant]:
        return self._by_name[name].arms if name else []

    def applied[Options: ListOptions](self, request: Options, user: str | None) -> Options | ScenarioRequest:
        return merged(self.variant(request.scenario, user), request) if request.scenario else request


def merged(variant: Variant, request: ListOptions) -> ScenarioRequest:
    """What the request gives replaces the variant's, but its filters, caps and boosts add to them."""
    saved = variant.options
    given = {name: getattr(request, name) for name in request.model_fields_set & ScenarioOptions.model_fields.keys()}
    given = {name: value for name, value in given.items() if value is not None} | {"where": request.where}
    for name in given.keys() & {"exclude", "boost"}:
        given[name] = getattr(saved, name) + given[name]
    if "max_per" in given:
        given["max_per"] = saved.max_per | {
            name: min(most, saved.max_per.get(name, most)) for name, most in request.max_per.items()
        }
    if "min_rating" in given and saved.min_rating is not None:
        given["min_rating"] = max(given["min_rating"], saved.min_rating)
    if "candidates" in given and saved.candidates is not None:
        given["candidates"] = list(set(saved.candidates).intersection(given["candidates"]))
    if request.cursor:
        given["offset"] = 0
    return ScenarioRequest.model_construct(**vars(saved) | given, variant=variant)


def shown_days(options: object) -> float | None:
    """Lists with these days read the records, and are stored before they are answered."""
    return options.exclude_shown_days if isinstance(options, ScenarioRequest) else None
