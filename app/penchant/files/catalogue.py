"""Checks a file of items or users, and keeps the last row of each."""

from typing import Any

import polars as pl
from pydantic_core import to_json

from penchant.files import names
from penchant.files.inference.features import BOOLEANS
from penchant.files.staging import StagedFile
from penchant.files.table import FAULT, LINE, Spool
from penchant.schemas.catalogue import NewItem, NewUser

_FLAGS = BOOLEANS | {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False, "1": True, "0": False}
_TOTALS = r"(?i)^(grand )?(totals?|sum):?$"


def check(staged: StagedFile) -> Spool:
    """Frames of two columns: the id, and the row as the JSON of a `NewItem` or `NewUser`."""
    table, [id_field] = staged.table, names.REQUIRED[staged.kind]
    id_column, (ids, checks) = staged.fields[id_field], staged.ids(id_field)
    values = {id_field: ids}
    if title := staged.fields.get("title"):
        values["title"] = staged.verbatim(title).fill_null(pl.when(title.cell.str.contains(r"^-?\d")).then(title.cell))
    if hidden := staged.fields.get("hidden"):
        values["hidden"] = hidden.text.str.to_lowercase().replace_strict(_FLAGS, default=None)
        checks.append((hidden.text.is_not_null() & pl.col("hidden").is_null(), hidden, "is not true or false"))
    if not table.typed and "features" not in staged.fields:  # an export has features, and any id in it is real
        is_last = pl.col(LINE) == table.aggregate(pl.col(LINE).max().fill_null(0))[0]
        checks.append((pl.col(id_field).str.contains(_TOTALS) & is_last, id_column, "starts a row of totals"))
        checks.append((id_column.cell.str.contains(r"^[-–—:+]+$"), id_column, "is a placeholder, not an id"))

    passed = ~pl.any_horizontal(bad.fill_null(False) for bad, _, _ in checks)  # or else that check gives the message
    for chunk in staged.chunks():
        frame = staged.validate(chunk.with_columns(**values), _encode, *values)
        staged.keep(
            frame.with_columns(pl.coalesce(FAULT, pl.when(passed).then("invalid"))), checks, id_field, "encoded"
        )

    kept, summary = Spool(staged.scratch), staged.summary
    for bucket in staged.buckets():
        kept.append(bucket.unique(id_field, keep="last", maintain_order=True))
    summary.replaced = summary.rows - summary.skipped - kept.rows
    setattr(summary, staged.kind, kept.rows)
    return kept


def _encode(posted: dict[str, Any]) -> str:
    (NewUser if "user" in posted else NewItem).model_validate(posted)
    return to_json(posted).decode()
