"""Checks a file of items or users, and leaves the last row of each."""

from typing import Any

import polars as pl
from pydantic import ValidationError
from pydantic_core import to_json

from penchant.files import names
from penchant.files.inference.features import BOOLEANS, unpack
from penchant.files.spool import Spool
from penchant.files.staging import Check, StagedFile
from penchant.files.table import FAULT, LINE, key
from penchant.schemas.catalogue import NewItem, NewUser
from penchant.schemas.fields import name_causes

_FLAGS = BOOLEANS | {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False, "1": True, "0": False}
_TOTALS = r"(?i)^(grand )?(totals?|sum):?$"


def check(rows: StagedFile) -> Spool:
    """Frames whose column `posted` holds each row as the JSON of a `NewItem` or `NewUser`."""
    table, roles, role = rows.table, rows.layout.roles, names.REQUIRED[rows.kind][0]
    rows.summary.features = {name: str(feature.kind) for name, feature in rows.extras.items()}
    fields = {role: rows.ids(role)}
    checks: list[Check] = rows.id_checks(role)
    if "title" in roles:
        number = pl.col(key(roles["title"]))
        fields["title"] = rows.exact(roles["title"]).fill_null(pl.when(number.str.contains(r"^-?\d")).then(number))
    if "hidden" in roles:
        flag = table.text(roles["hidden"]).str.to_lowercase()
        fields["hidden"] = flag.replace_strict(_FLAGS, default=None)
        checks.append((flag.is_not_null() & pl.col("hidden").is_null(), roles["hidden"], "is not true or false"))
    if "features" in roles:
        fields["features"] = table.text(roles["features"])
    elif not table.typed:
        totals = pl.col(role).str.contains(_TOTALS) & (pl.col(LINE) == table.survey(pl.col(LINE).max().fill_null(0))[0])
        checks.append((totals, roles[role], "starts a row of totals"))
        checks.append(
            (pl.col(key(roles[role])).str.contains(r"^[-–—:+]+$"), roles[role], "is a placeholder, not an id")
        )

    for chunk in rows.chunks():
        frame = chunk.with_columns(**fields)
        extras = {name: feature.values(chunk) for name, feature in rows.extras.items()}
        outcomes = (
            _posted(row, {name: values[at] for name, values in extras.items()})
            for at, row in enumerate(frame.select(*fields).iter_rows(named=True))
        )
        posted, faults = (pl.Series(column, dtype=pl.String) for column in zip(*outcomes, strict=True))
        passed = ~pl.any_horizontal(bad.fill_null(False) for bad, _, _ in checks)
        frame = frame.with_columns(pl.col(FAULT).fill_null(pl.when(passed).then(faults)), posted=posted)
        rows.keep(rows.sift(frame, checks).select(role, "posted"), role)
    rows.insist_on_good_rows()

    kept = Spool(rows.scratch)
    for bucket in rows.buckets():
        kept.append(bucket.unique(role, keep="last", maintain_order=True))
    rows.summary.replaced = rows.summary.rows - rows.summary.skipped - kept.rows
    setattr(rows.summary, rows.kind, kept.rows)
    return kept


def _posted(row: dict[str, Any], flat: dict[str, Any]) -> tuple[str | None, str | None]:
    """The row's JSON, or else what is wrong with it. An empty cell is a field that is left out."""
    given = {name: value for name, value in row.items() if value is not None}
    try:
        if flat or "features" in given:
            given["features"] = unpack(row.get("features"), flat, "features")
        (NewItem if "item" in row else NewUser).model_validate(given)
    except ValidationError as error:
        field, cause = name_causes(error.errors())[0]
        name = field.removeprefix("features.")
        return None, f"{name}: {cause}" + f" (--columns skip={name} leaves the column out)" * (name in flat)
    except ValueError as error:
        return None, str(error)
    return to_json(given).decode(), None
