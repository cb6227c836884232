"""Works out which arriving ratings create a row, which update one, and which change nothing."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from penchant.schemas.fields import Written
from penchant_models.rating_keys import newest

Key = tuple[int, int, str]  # user, item, context
Value = tuple[float, int]  # rating, time


class Arrivals(NamedTuple):
    """The rows of some batches, one batch after another. The first five are columns of the table."""

    users: list[int]
    items: list[int]
    contexts: list[str]
    values: list[float]
    times: list[int]
    given_times: list[int | None]
    sizes: list[int]  # of the batches


class Merged(NamedTuple):
    created: Sequence[Sequence[Any]]  # as the table's first five columns
    updated: dict[Key, Value]
    written: list[Written]  # for each batch


def merge(rows: Arrivals, stored: Mapping[Key, Value]) -> Merged:
    """`stored` holds every rating in the table that has the key of one of the rows."""
    keys = list(zip(rows.users, rows.items, rows.contexts, strict=True))
    if not stored and len(set(keys)) == len(keys):  # every key is new
        return Merged(rows[:5], {}, [Written(created=size) for size in rows.sizes])
    current, written = dict(stored), []
    for start, stop in pairwise(accumulate(rows.sizes, initial=0)):
        written.append(_apply(rows, keys[start:stop], start, current))
    fresh = [key + value for key, value in current.items() if key not in stored]
    updated = {key: current[key] for key, old in stored.items() if current[key] != old}
    return Merged(list(zip(*fresh, strict=True)) or [()] * 5, updated, written)


def _apply(rows: Arrivals, keys: Sequence[Key], start: int, current: dict[Key, Value]) -> Written:
    """Puts the winning rows of one batch, which has these `keys` and begins at row `start`, into `current`."""
    created = updated = 0
    stored_times = {key: current[key][1] for key in keys if key in current}
    for key, at in newest(keys, rows.times[start : start + len(keys)], stored_times).items():
        new, old = (rows.values[start + at], rows.times[start + at]), current.get(key)
        if old is None:
            created += 1
        elif new == old or (new[0] == old[0] and rows.given_times[start + at] is None):
            continue
        else:
            updated += 1
        current[key] = new
    return Written(created=created, updated=updated, unchanged=len(keys) - created - updated)
