"""Which ratings are the same rating, and which of those counts. Imports no NumPy, so that commands start quickly.

A rating is keyed by its user, its item and its context. The library, the store and file imports share these rules.
"""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any


def context_key(context: Mapping[str, Any]) -> str:
    """The one spelling of a context, which is also how the database stores it. The empty context is ""."""
    if not context:
        return ""
    whole = {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in context.items()}
    return json.dumps(whole, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def parse_context(key: str) -> dict[str, Any]:
    return json.loads(key) if key else {}


def newest[Key: Hashable](
    keys: Sequence[Key], times: Sequence[float], stored: Mapping[Key, float] | None = None
) -> dict[Key, int]:
    """The position of the row that counts for each key: the newest, and on a tie the later one.

    `stored` has the times of ratings that came before all these rows. A key whose stored rating wins is left out.
    """
    latest, winners = dict(stored or {}), {}
    for row, (key, time) in enumerate(zip(keys, times, strict=True)):
        if time >= latest.get(key, time):
            latest[key], winners[key] = time, row
    return winners
