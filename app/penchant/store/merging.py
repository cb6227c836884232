"""Which arriving ratings are stored. The newest time wins, and on a tie the later arrival."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from penchant.schemas.fields import Written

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
    """`stored` holds every rating in the table that the rows could meet."""
    keys = list(zip(rows.users, rows.items, rows.contexts, strict=True))
    if not stored and len(set(keys)) == len(keys):  # no row meets another
        return Merged(rows[:5], {}, [Written(created=size) for size in rows.sizes])
    current, written = dict(stored), []
    for start, stop in pairwise(accumulate(rows.sizes, initial=0)):
        written.append(_apply(rows, _newest(keys, rows.times, range(start, stop)), stop - start, current))
    fresh = [key + value for key, value in current.items() if key not in stored]
    updated = {key: current[key] for key, old in stored.items() if current[key] != old}
    return Merged(list(zip(*fresh, strict=True)) or [()] * 5, updated, written)


def _newest(keys: Sequence[Key], times: Sequence[int], batch: range) -> dict[Key, int]:
    """The row that speaks for each key of a batch."""
    winners: dict[Key, int] = {}
    for row in batch:
        if times[row] >= times[winners.setdefault(keys[row], row)]:
            winners[keys[row]] = row
    return winners


def _apply(rows: Arrivals, winners: Mapping[Key, int], size: int, current: dict[Key, Value]) -> Written:
    created = updated = 0
    for key, row in winners.items():
        new, old = (rows.values[row], rows.times[row]), current.get(key)
        if old is None:
            created += 1
        elif new[1] < old[1] or new == old or (new[0] == old[0] and rows.given_times[row] is None):
            continue
        else:
            updated += 1
        current[key] = new
    return Written(created=created, updated=updated, unchanged=size - created - updated)
