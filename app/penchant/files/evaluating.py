"""Reads a file of ratings or events as the models take it, with no database."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any

import polars as pl
from numpy.typing import NDArray

from penchant import clock
from penchant.errors import Invalid
from penchant.files import events, ratings
from penchant.files.staging import Progress, StagedFile
from penchant.schemas.events import DISMISS
from penchant.schemas.files import ImportOptions, ImportSummary
from penchant_models.data import Actions, Dataset, IdMap, Ratings, Scale
from penchant_models.rating_keys import parse_context


def rating_dataset(
    file: IO[bytes], options: ImportOptions, progress: Progress = lambda *_: None
) -> tuple[Dataset, ImportSummary]:
    """The scale is the ratings' own range, unless the options or the file give one."""
    with tempfile.TemporaryFile() as scratch:
        rows, arrived = StagedFile(file, "ratings", options, scratch, progress), clock.now()
        low, high = (scale := options.scale or rows.table.scale) or ratings.ANY_RATING[:2]
        bounds = ratings.Bounds(low, high, "If that is their scale, pass --scale {}." if scale else "")
        if not (checked := ratings.check(rows, bounds, arrived)).rows:
            raise Invalid("the file has no ratings")
        frame = pl.concat(list(checked))
    values = frame["rating"].to_numpy()
    if not scale:
        low, high = float(values.min()), float(values.max())
    if low == high:
        raise Invalid(f"every rating is {low:g}, which leaves nothing to compare the models on")
    ids = {name: frame[name].unique().sort() for name in ("user", "item")}
    ids["context"] = pl.concat([pl.Series([""]), frame["context"]]).unique().sort()
    users, items, contexts = _numbered(frame, ids)
    times = frame["time"].fill_null(arrived).to_numpy()
    table = [parse_context(text) for text in ids["context"]]
    data = Ratings.from_columns(users, items, values, times, [{}] * len(ids["user"]), contexts, table)
    return Dataset(data, IdMap(ids["item"]), [{}] * len(ids["item"]), Scale(low, high)), rows.summary


def event_dataset(
    file: IO[bytes], options: ImportOptions, goal: Sequence[str], progress: Progress = lambda *_: None
) -> tuple[Dataset, ImportSummary]:
    with tempfile.TemporaryFile() as scratch:
        rows, now = StagedFile(file, "events", options, scratch, progress), clock.now()
        frames = [frame.filter(pl.col("type") != DISMISS) for frame in events.check(rows, (), now, now)]
    if not any(map(len, frames)):
        raise Invalid("the file has no events")
    frame = pl.concat(frames)
    ids = {name: frame[name].unique().sort() for name in ("user", "item", "type")}
    if missing := set(goal).difference(ids["type"]):
        raise Invalid(f"--goal: the file has no {min(missing)} events, only {', '.join(ids['type'])}")
    (users, items, types), count = _numbered(frame, ids), len(ids["user"])
    actions = Actions.of_events(users, items, types + 1, frame["time"].to_numpy(), count)
    none, catalogue = Ratings.from_columns([], [], [], [], [{}] * count), IdMap(ids["item"])
    return Dataset(none, catalogue, [{}] * len(catalogue), Scale(0, 1), actions, list(ids["type"]), goal), rows.summary


def _numbered(frame: pl.DataFrame, ids: Mapping[str, pl.Series]) -> list[NDArray[Any]]:
    return [frame[name].cast(pl.Enum(ids[name])).to_physical().to_numpy() for name in ids]
