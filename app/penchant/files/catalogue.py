"""Checks a file of items or users, and keeps the last row of each."""

from typing import Any

import polars as pl
from pydantic_core import from_json, to_json

from penchant.errors import Invalid
from penchant.files import names
from penchant.files.inference import vectors
from penchant.files.inference.features import BOOLEANS
from penchant.files.staging import StagedFile
from penchant.files.table import FAULT, LINE, Spool
from penchant.schemas.catalogue import NewItem, NewUser
from penchant.store import bulk
from penchant.store.database import Database

# A file is taken for one of another kind if it has this many different rows for each id, or would change this share of
# the stored titles. Lower values catch more mistakes, and stop more sound files. A few rows prove nothing.
REPEATS, CHANGED_SHARE, FEW_ROWS = 1.8, 0.8, 3
_FLAGS = BOOLEANS | {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False, "1": True, "0": False}
_TOTALS = r"(?i)^(grand )?(totals?|sum):?$"


def check(staged: StagedFile, embedding_length: int | None) -> Spool:
    """Frames of two columns: the id, and the row as the JSON of a `NewItem` or `NewUser`.

    `embedding_length` is that of the stored ones.
    """
    table, [id_field] = staged.table, names.REQUIRED[staged.kind]
    id_column, (ids, checks) = staged.fields[id_field], staged.ids(id_field)
    values = {id_field: ids}
    for field in "title", "description":
        if text := staged.fields.get(field):
            values[field] = staged.verbatim(text).fill_null(pl.when(text.cell.str.contains(r"^-?\d")).then(text.cell))
    if (text := staged.fields.get("description")) and table.typed:  # Amazon's is a list of paragraphs
        is_nested = text.cell.str.contains(r"^[\[{]")
        values["description"] = (
            pl.when(is_nested).then(text.cell.map_elements(_paragraphs, pl.String)).otherwise(values["description"])
        )
        checks.append((is_nested & pl.col("description").is_null(), text, "is neither text nor a list of texts"))
    if embedding := staged.fields.get("embedding"):
        values["embedding"], faults = vectors.read(embedding, embedding_length)
        checks += [(bad, embedding, why) for bad, why in faults]
    if hidden := staged.fields.get("hidden"):
        values["hidden"] = hidden.text.str.to_lowercase().replace_strict(_FLAGS, default=None)
        checks.append((hidden.text.is_not_null() & pl.col("hidden").is_null(), hidden, "is not true or false"))
    if not table.typed and "features" not in staged.fields:  # an export has features, and any id in it is real
        is_last = pl.col(LINE) == table.last_line()
        checks.append((pl.col(id_field).str.contains(_TOTALS) & is_last, id_column, "starts a row of totals"))
        checks.append((id_column.cell.str.contains(r"^[-–—:+]+$"), id_column, "is a placeholder, not an id"))

    passed = ~pl.any_horizontal(bad.fill_null(False) for bad, _, _ in checks)  # or else that check gives the message
    for chunk in staged.chunks():
        frame = staged.validate(chunk.with_columns(**values), _encode, *values)
        staged.keep(
            frame.with_columns(pl.coalesce(FAULT, pl.when(passed).then("invalid"))), checks, id_field, "encoded"
        )

    kept, summary, different = Spool(staged.scratch), staged.summary, 0
    for bucket in staged.buckets(id_field):
        different += bucket.n_unique()
        kept.append(bucket.unique(id_field, keep="last", maintain_order=True))
    if different >= max(REPEATS * kept.rows, kept.rows + FEW_ROWS) and not staged.options.overwrite:
        raise Invalid(
            f"{different:,} different rows share {kept.rows:,} ids in {id_column.name}, so the file does not look like"
            f" a list of {staged.kind}, and nothing was stored. Check --kind and --columns; or, to keep the last row of"
            " each id, pass --overwrite"
        )
    summary.replaced = summary.rows - summary.skipped - kept.rows
    setattr(summary, staged.kind, kept.rows)
    return kept


def refuse_mass_change(db: Database, staged: StagedFile, checked: Spool) -> None:
    """Protects the stored titles, or users' features, from a file whose header does not say what it lists."""
    kind, [id_field] = staged.kind, names.REQUIRED[staged.kind]
    has_header, field = staged.table.has_header, "title" if kind == "items" else "features"
    is_labelled = has_header and (
        kind == "users" or names.meaning(staged.fields[id_field].name, "ratings")[0] == "item"
    )
    if is_labelled or staged.options.overwrite:
        return
    compared = changed = 0
    for frame in checked:
        stored = db.peek(bulk.stored, kind, field, frame[id_field].to_list())
        for name, text in frame.iter_rows():
            if (old := stored.get(name)) and (new := from_json(text).get(field)):
                pairs = [(old, new)] if kind == "items" else [(old[key], new[key]) for key in old.keys() & new.keys()]
                compared += bool(pairs)
                changed += bool(pairs) and all(before != after for before, after in pairs)
    if changed >= max(CHANGED_SHARE * compared, FEW_ROWS):
        raise Invalid(
            f"the file would change the {field} of {changed:,} of the {compared:,} stored {kind} that it names, so it"
            f" may not be a list of {kind}, and nothing was stored. Check --kind, or else pass --overwrite"
        )


def count_bare(db: Database, staged: StagedFile, checked: Spool) -> int:
    """How many of the file's items or users are stored with nothing but their id."""
    return sum(db.peek(bulk.bare, staged.kind, frame.to_series().to_list()) for frame in checked)


def _paragraphs(cell: str) -> str | None:
    parts: list[Any] = from_json(cell) if cell.startswith("[") else [None]
    return "\n".join(parts) if all(isinstance(part, str) for part in parts) else None


def _encode(posted: dict[str, Any]) -> str:
    (NewUser if "user" in posted else NewItem).model_validate(posted)
    return to_json(posted).decode()
