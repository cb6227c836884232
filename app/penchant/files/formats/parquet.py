"""Reads Parquet files."""

import io
import itertools
from contextlib import suppress
from typing import IO, Any
from uuid import UUID

import polars as pl
from pydantic_core import to_json

from penchant.files.table import CHUNK_CELLS, FAULT, LINE, SCALE_KEY, STRING, Spool, Table, check_size
from penchant.schemas.files import ImportOptions

LONGEST_HEX = 64  # bytes; a longer value that is not text is a picture or the like, and neither an id nor a label


def read(buffered: IO[bytes], chunks: Spool, most_bytes: int) -> Table:
    """Polars moves the file's offset, which Python's buffer would not notice. So the offset is put back afterwards."""
    with io.FileIO(buffered.fileno(), closefd=False) as raw:
        offset = raw.tell()
        try:
            return _read(raw, chunks, most_bytes)
        finally:
            raw.seek(offset)


def _read(raw: IO[bytes], chunks: Spool, most_bytes: int) -> Table:
    raw.seek(0)
    table = Table("Parquet", chunks, "row", typed=True)
    with suppress(KeyError, ValueError):
        table.scale = ImportOptions.model_validate({"scale": pl.read_parquet_metadata(raw)[SCALE_KEY]}).scale
    raw.seek(0)
    file = pl.scan_parquet(raw, hive_partitioning=False)
    schema = file.collect_schema()
    table.add_columns(schema)
    check_size(file.select(pl.len()).collect().item() * len(schema), most_bytes)
    size, batches = 0, file.collect_batches(chunk_size=CHUNK_CELLS // max(len(schema), 10))
    for batch in itertools.chain([schema.to_frame()], batches):
        # Repeated strings share their memory, so the batch's estimated size leaves them out.
        texts = batch.select(pl.col(pl.String, pl.Binary).cast(pl.Binary).bin.size().cast(pl.Int64).sum())
        check_size(size := size + int(batch.estimated_size()) + sum(map(sum, texts.rows())), most_bytes)
        cells = pl.DataFrame({column.key: _cells(batch[:, column.position]) for column in table.columns})
        chunks.append(cells.with_columns(pl.lit(None, pl.String).alias(FAULT)).with_row_index(LINE, chunks.rows + 1))
    return table


def _cells(values: pl.Series) -> pl.Series:
    """As a typed table holds them."""
    if isinstance(values.dtype, pl.BaseExtension):
        values = values.ext.storage()
    dtype = values.dtype
    if dtype.is_nested():
        spelled = (None if v is None else to_json(_decoded(v), inf_nan_mode="null").decode() for v in values.to_list())
        return pl.Series(spelled, dtype=pl.String)
    if dtype == pl.Binary:
        return STRING + pl.Series(map(_decoded, values.to_list()), dtype=pl.String)
    if isinstance(dtype, pl.Datetime):
        return STRING + values.dt.convert_time_zone("UTC").dt.to_string("%FT%T%.fZ")
    if dtype.is_temporal():
        return STRING + values.dt.to_string()
    if isinstance(dtype, pl.Decimal):  # 196.0000000000 is the id 196
        return values.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0*$", "${1}")
    return values.cast(pl.String) if dtype.is_numeric() or dtype == pl.Boolean else STRING + values.cast(pl.String)


def _decoded(value: Any) -> Any:
    """Bytes are text if they can be, and otherwise a UUID or hexadecimal digits."""
    if isinstance(value, list):
        return list(map(_decoded, value))
    if isinstance(value, dict):
        return {name: _decoded(member) for name, member in value.items()}
    if not isinstance(value, bytes):
        return value
    with suppress(UnicodeError):
        if "".join((text := value.decode()).split()).isprintable():
            return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex() if len(value) <= LONGEST_HEX else None
