"""What writing an item and writing a user have in common."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from penchant import limits
from penchant.errors import Invalid
from penchant.schemas.fields import Written

Fields = dict[str, Any]


def apply(
    edits: Iterable[tuple[str, Fields]], stored: Mapping[str, Fields], blank: Fields
) -> tuple[dict[str, Fields], Written]:
    """The rows that the edits create or alter, by id. An edit keeps the fields that it leaves out."""
    altered: dict[str, Fields] = {}
    written = Written()
    for name, given in edits:
        before = altered.get(name) or stored.get(name)
        after = (before or blank) | given
        if before is None:
            written.created += 1
        elif after == before and _spelling(after) == _spelling(before):
            written.unchanged += 1
            continue
        else:
            written.updated += 1
        altered[name] = after
    return altered, written


def merge_features(stored: Fields, changes: Fields) -> Fields:
    merged = {name: value for name, value in (stored | changes).items() if value is not None}
    if len(merged) > limits.FEATURES:
        raise Invalid(f"features: that makes {len(merged)}; the limit is {limits.FEATURES}")
    return merged


def _spelling(fields: Fields) -> str:
    """Tells `true` from 1, which Python does not."""
    return json.dumps(fields["features"], sort_keys=True)
