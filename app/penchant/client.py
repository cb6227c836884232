"""A typed client for the HTTP API, over the server's own schemas. It needs only httpx and pydantic."""

import random
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import BaseModel
from pydantic_core import to_json

from penchant import limits
from penchant.errors import PenchantError, Unavailable
from penchant.schemas.catalogue import Item, NewItem, NewUser, User
from penchant.schemas.events import Event, Events, Moved, NewEvent, PersonalData
from penchant.schemas.experiments import Experiment, Experiments, Scenario, Scenarios, ScenarioStats
from penchant.schemas.fields import Deleted, Written, check_id
from penchant.schemas.keys import NewToken
from penchant.schemas.ratings import NewRating, Rating, Ratings
from penchant.schemas.service import StoredSettings
from penchant.schemas.serving import (
    Neighbours,
    PageAnswer,
    PairInContext,
    Prediction,
    Predictions,
    Recommendations,
    RowAnswer,
)
from penchant.schemas.training import Job, Stats, Version, Versions

Id = str | int
Fields = Mapping[str, Any]

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10
POLL_SECONDS = 0.25
_ERRORS = {error.status: error for error in PenchantError.__subclasses__() if error.status != PenchantError.status}
_PASSING = (408, 429, 502, 503, 504)


class Client:
    """Safe to share between threads. A refusal raises the `penchant.errors` class of its status."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float = 60,
        retries: int = 5,
        batch_size: int = 5000,
    ) -> None:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self.http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        self._retries, self._batch_size = retries, min(batch_size, limits.BATCH)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

    def rate(self, user: Id, item: Id, rating: float, **more: Any) -> Written:
        """`more` is `timestamp` and `context`."""
        return self.add_ratings([{"user": user, "item": item, "rating": rating, **more}])

    def add_ratings(self, ratings: Iterable[NewRating | Fields], *, restore: bool = False) -> Written:
        """Ratings without a time get this call's, so that a late retry cannot overwrite a newer rating."""
        now = datetime.now(UTC)
        rows = map(NewRating.model_validate, ratings)
        dated = (row.model_copy(update={"timestamp": row.timestamp or now}) for row in rows)
        return self._write("/ratings", dated, restore=restore or None)

    def event(self, user: Id, item: Id, type: str, **more: Any) -> Written:
        """`more` is `timestamp`, `value` and `list_id`."""
        return self.add_events([{"user": user, "item": item, "type": type, **more}])

    def add_events(self, events: Iterable[NewEvent | Fields], *, restore: bool = False) -> Written:
        """Events without a time get one here, each a little later than the last, so that a retry counts only once."""

        def dated() -> Iterator[NewEvent]:
            last = datetime.min.replace(tzinfo=UTC)
            for row in map(NewEvent.model_validate, events):
                last = max(datetime.now(UTC), last + timedelta(microseconds=1))
                yield row if row.timestamp else row.model_copy(update={"timestamp": last})

        return self._write("/events", dated(), restore=restore or None)

    def add_items(self, items: Iterable[NewItem | Fields]) -> Written:
        return self._write("/items", map(NewItem.model_validate, items))

    def add_users(self, users: Iterable[NewUser | Fields]) -> Written:
        return self._write("/users", map(NewUser.model_validate, users))

    def ratings(self, user: Id | None = None, item: Id | None = None) -> Iterator[Rating]:
        """Fetches pages as they are needed."""
        return (row for page in self._pages(Ratings, "/ratings", user=user, item=item) for row in page.ratings)

    def events(self, user: Id | None = None, item: Id | None = None, type: str | None = None) -> Iterator[Event]:
        """Fetches pages as they are needed."""
        return (row for page in self._pages(Events, "/events", user=user, item=item, type=type) for row in page.events)

    def merge_users(self, visitor: Id, into: Id) -> Moved:
        return self._call(Moved, "POST", "/users/merge", to_json({"from": visitor, "into": into}))

    def export_user(self, user: Id) -> PersonalData:
        return self._call(PersonalData, "GET", "/export/user", user=user)

    def item(self, item: Id) -> Item:
        return self._call(Item, "GET", f"/items/{_in_path(item)}")

    def user(self, user: Id) -> User:
        return self._call(User, "GET", f"/users/{_in_path(user)}")

    def change_item(self, item: Id, **change: Any) -> Item:
        """`change` is `title`, `description`, `embedding`, `hidden`, and single `features`."""
        return self._call(Item, "PATCH", f"/items/{_in_path(item)}", to_json(change))

    def delete_rating(self, user: Id, item: Id) -> Deleted:
        return self._call(Deleted, "DELETE", "/ratings", repeatable=False, user=user, item=item)

    def delete_events(self, user: Id, item: Id | None = None, type: str | None = None) -> Deleted:
        return self._call(Deleted, "DELETE", "/events", repeatable=False, user=user, item=item, type=type)

    def delete_item(self, item: Id, *, purge: bool = False) -> Deleted:
        return self._call(Deleted, "DELETE", f"/items/{_in_path(item)}", repeatable=False, purge=purge)

    def delete_user(self, user: Id) -> Deleted:
        return self._call(Deleted, "DELETE", f"/users/{_in_path(user)}", repeatable=False)

    def predict(self, user: Id, item: Id, context: Fields | None = None) -> Prediction:
        return self.predict_many([{"user": user, "item": item, "context": context}]).predictions[0]

    def predict_many(self, pairs: Iterable[PairInContext | Fields], version: int | None = None) -> Predictions:
        """In the order given, and all from the version that answered the first batch."""
        predictions: list[Prediction] = []
        for body in self._batches(map(PairInContext.model_validate, pairs)):
            answer = self._call(Predictions, "POST", "/predict", body, version=version)
            predictions += answer.predictions
            version = answer.model_version
        return Predictions(model_version=version, predictions=predictions)

    def recommend(self, user: Id | None = None, n: int | None = None, **options: Any) -> Recommendations:
        """`options` are those of `POST /recommend`, such as `where`, `events` and `users`."""
        return self._call(Recommendations, "POST", "/recommend", to_json({"user": user, **_length(n), **options}))

    def similar(self, item: Id, n: int | None = None, **query: Any) -> Neighbours:
        return self._call(Neighbours, "GET", f"/similar/{_in_path(item)}", n=n, **_spelled(query))

    def similar_to(self, items: Id | Iterable[Id], n: int | None = None, **options: Any) -> Recommendations:
        """What goes with a cart. `options` are those of `POST /similar`, such as `user` and `by`."""
        cart = [items] if isinstance(items, str | int) else list(items)
        return self._call(Recommendations, "POST", "/similar", to_json({"items": cart, **_length(n), **options}))

    def page(self, user: Id | None, rows: Iterable[Fields], **options: Any) -> list[RowAnswer]:
        """`options` are those of `POST /page`, such as a visitor's `events`."""
        return self._call(PageAnswer, "POST", "/page", to_json({"user": user, "rows": list(rows), **options})).rows

    def token(self, user: Id, seconds: int = 3600) -> NewToken:
        return self._call(NewToken, "POST", "/tokens", to_json({"user": user, "seconds": seconds}))

    def onboard(self, user: Id, n: int | None = None, **query: Any) -> Recommendations:
        return self._call(Recommendations, "GET", f"/onboard/{_in_path(user)}", n=n, **_spelled(query))

    def onboard_visitor(self, n: int | None = None, **options: Any) -> Recommendations:
        """`options` are those of `POST /onboard`, such as `ratings` and `events`."""
        return self._call(Recommendations, "POST", "/onboard", to_json({**_length(n), **options}))

    def settings(self) -> StoredSettings:
        return self._call(StoredSettings, "GET", "/settings")

    def change_settings(self, **change: Any) -> StoredSettings:
        """`change` is `goal`, `rating_min` and `rating_max`."""
        return self._call(StoredSettings, "PATCH", "/settings", to_json(change))

    def train(self, *, wait: bool = True, **request: Any) -> Job:
        """`request` is that of `POST /train`. A job that is waited for and does not succeed raises."""
        job = self._call(Job, "POST", "/train", to_json(request), repeatable=False)
        while wait and not job.ended:
            time.sleep(POLL_SECONDS)
            job = self.job(job.id)
        if wait and job.status != "succeeded":
            raise PenchantError(f"job {job.id} {job.status}" + (f": {job.error}" if job.error else ""))
        return job

    def job(self, number: int) -> Job:
        return self._call(Job, "GET", f"/jobs/{number}")

    def models(self) -> list[Version]:
        return self._call(Versions, "GET", "/models").models

    def activate(self, version: int) -> Version:
        return self._call(Version, "POST", f"/models/{version}/activate")

    def stats(self) -> Stats:
        return self._call(Stats, "GET", "/stats")

    def save_scenario(self, name: str, **options: Any) -> Scenario:
        return self._call(Scenario, "PUT", f"/scenarios/{_in_path(name)}", to_json(options))

    def scenarios(self) -> list[Scenario]:
        return self._call(Scenarios, "GET", "/scenarios").scenarios

    def scenario(self, name: str) -> Scenario:
        return self._call(Scenario, "GET", f"/scenarios/{_in_path(name)}")

    def scenario_stats(self, name: str, days: int = 30) -> ScenarioStats:
        return self._call(ScenarioStats, "GET", f"/scenarios/{_in_path(name)}/stats", days=days)

    def delete_scenario(self, name: str) -> Deleted:
        return self._call(Deleted, "DELETE", f"/scenarios/{_in_path(name)}", repeatable=False)

    def start_experiment(self, name: str, scenario: str, arms: Mapping[str, Fields], **more: Any) -> Experiment:
        """The first arm is the control. `more` is `weights` and `metric`."""
        body = to_json({"name": name, "scenario": scenario, "arms": arms, **more})
        return self._call(Experiment, "POST", "/experiments", body, repeatable=False)

    def experiments(self) -> list[Experiment]:
        return self._call(Experiments, "GET", "/experiments").experiments

    def experiment(self, name: str) -> Experiment:
        return self._call(Experiment, "GET", f"/experiments/{_in_path(name)}")

    def stop_experiment(self, name: str, adopt: str | None = None) -> Experiment:
        return self._call(Experiment, "POST", f"/experiments/{_in_path(name)}/stop", to_json({"adopt": adopt}))

    def delete_experiment(self, name: str) -> Deleted:
        return self._call(Deleted, "DELETE", f"/experiments/{_in_path(name)}", repeatable=False)

    def _pages[Paged: (Ratings, Events)](self, kind: type[Paged], path: str, **query: Any) -> Iterator[Paged]:
        cursor = None
        while True:
            yield (page := self._call(kind, "GET", path, limit=self._batch_size, cursor=cursor, **query))
            if not (cursor := page.next_cursor):
                return

    def _write(self, path: str, rows: Iterable[BaseModel], **query: Any) -> Written:
        answers = [self._call(Written, "POST", path, body, **query) for body in self._batches(rows)]
        return Written(**{name: sum(getattr(answer, name) for answer in answers) for name in Written.model_fields})

    def _batches(self, rows: Iterable[BaseModel]) -> Iterator[bytes]:
        """JSON arrays within the server's limits on length and size."""
        batch: list[bytes] = []
        size = 1
        for row in rows:
            spelled = row.model_dump_json(exclude_unset=True).encode()
            if batch and (len(batch) == self._batch_size or size + len(spelled) >= limits.BODY_BYTES):
                yield b"[%b]" % b",".join(batch)
                batch, size = [], 1
            batch.append(spelled)
            size += len(spelled) + 1
        if batch:
            yield b"[%b]" % b",".join(batch)

    def _call[Answer: BaseModel](
        self, kind: type[Answer], method: str, path: str, body: bytes = b"", *, repeatable: bool = True, **query: Any
    ) -> Answer:
        """A call that is not `repeatable` is tried again only if the server cannot have acted on it."""
        params = {name: value for name, value in query.items() if value is not None}
        attempt = 0
        while True:
            pause = FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
            try:
                response = self.http.request(method, path, content=body, params=params)
            except httpx.TransportError as error:
                unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
                if attempt >= self._retries or not (repeatable or unsent):
                    raise Unavailable(f"{method} {path} got no answer: {error!r}") from error
            else:
                if response.is_success:
                    return kind.model_validate_json(response.content)
                if attempt >= self._retries or response.status_code not in (_PASSING if repeatable else (408, 429)):
                    raise _refusal(response)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    pause = max(pause, int(asked))
            time.sleep(min(pause, LONGEST_PAUSE_SECONDS))
            attempt += 1


def _in_path(name: Id) -> str:
    return quote(check_id(name), safe="").replace(".", "%2E")  # or the id `..` would be taken for the folder above


def _length(n: int | None) -> dict[str, int]:
    """Left out unless it is given, so that a scenario's counts."""
    return {} if n is None else {"n": n}


def _spelled(options: Fields) -> dict[str, Any]:
    """`pin` and `max_per` as a query takes them, if they are given as in a body."""
    query = dict(options)
    if isinstance(caps := options.get("max_per"), Mapping):
        query["max_per"] = [f"{name}:{most}" for name, most in caps.items()]
    if isinstance(pins := options.get("pin"), list):
        query["pin"] = [f"{pin['item']}:{pin['position']}" if isinstance(pin, Mapping) else pin for pin in pins]
    return query


def _refusal(response: httpx.Response) -> PenchantError:
    is_problem = response.headers.get("content-type") == "application/problem+json"
    detail = response.json()["detail"] if is_problem else f"{response.status_code} {response.reason_phrase}"
    return _ERRORS.get(response.status_code, Unavailable if response.status_code in _PASSING else PenchantError)(detail)
