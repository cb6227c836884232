"""Reads each rating's context, from a column of JSON objects and from the columns that --context names."""

from functools import lru_cache
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from penchant.files.inference.features import unpack
from penchant.files.staging import StagedFile
from penchant.files.table import FAULT
from penchant.schemas.fields import Context, context_text, name_causes

_CONTEXT: TypeAdapter[dict[str, Any]] = TypeAdapter(Context)


def with_context(rows: StagedFile, chunk: pl.DataFrame) -> pl.DataFrame:
    """Adds the column `context`. A row whose context cannot be stored gets a fault."""
    packed = rows.layout.roles.get("context")
    if packed is None and not rows.extras:
        return chunk.with_columns(context=pl.lit(""))
    cells = chunk.select(rows.table.text(packed)).to_series() if packed is not None else [None] * chunk.height
    if rows.extras:
        flat = zip(*(feature.values(chunk) for feature in rows.extras.values()), strict=True)
        spelled = [to_json(dict(zip(rows.extras, values, strict=True))) for values in flat]
    else:
        spelled = [b"{}"] * chunk.height
    contexts, faults = zip(*map(_context, cells, spelled), strict=True)
    fault = pl.col(FAULT).fill_null(pl.Series(faults, dtype=pl.String))
    return chunk.with_columns(fault, context=pl.Series(contexts, dtype=pl.String))


@lru_cache(1024)
def _context(packed: str | None, flat: bytes) -> tuple[str | None, str | None]:
    """Its stored spelling, or else what is wrong with it."""
    try:
        return context_text(_CONTEXT.validate_python(unpack(packed, from_json(flat), "context"))), None
    except ValidationError as error:
        name, cause = name_causes(error.errors())[0]
        return None, f"{name or 'context'}: {cause}"
    except ValueError as error:
        return None, str(error)
