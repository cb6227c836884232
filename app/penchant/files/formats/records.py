"""Reads the formats whose values have types: JSON, JSON Lines and Parquet."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import polars as pl
from pydantic_core import from_json, to_json

from penchant import limits
from penchant.errors import Invalid, TooLarge
from penchant.files.formats import text
from penchant.files.formats.packing import check_size
from penchant.files.spool import Spool
from penchant.files.table import CHUNK_CELLS, FAULT, LINE, STRING, Table, check_width, key

CHUNK_RECORDS = 10_000
_GAP = re.compile(r"[\s,]*")
_WRAPPER = re.compile(r'\s*\{\s*"(ratings|items|users|data|results|records|rows|reviews)"\s*:\s*\[(?=\s*[{\]])')


def is_json(head: str) -> bool:
    """Also below a comment or a code fence, so that the error is about those."""
    return bool(re.match(r"\s*((//|```).*\n\s*)*(\{\s*[\"'}]|\[\s*[\[{\]])", head))


def read_json(file: TextIO, head: str, chunks: Spool) -> Table:
    """One object a line, or a document: an array of objects, or objects that span lines."""
    whole_objects = any(re.fullmatch(r"\{.*\}[\s,]*", line) for line in head.splitlines()[:3])
    by_line = whole_objects and not (head.lstrip().startswith("[") or _WRAPPER.match(head))
    spelled = _by_line(file) if by_line else _in_document(file)
    positions: dict[str, int] = {}
    while records := list(itertools.islice(spelled, CHUNK_RECORDS)):
        chunks.append(_frame(records, positions))
    if not positions:
        first = next(iter(chunks), None)
        raise Invalid(
            "the file has no rows" if first is None else f"line {first[LINE][0]}: {first[FAULT][0] or 'is empty'}"
        )
    return Table("JSON Lines" if by_line else "JSON", list(positions), chunks, typed=True)


def _by_line(file: TextIO) -> Iterator[tuple[int, str]]:
    every = itertools.chain.from_iterable(iter(lambda: text.lines(file), []))
    return ((number, line.rstrip().removesuffix(",")) for number, line in enumerate(every, 1) if not line.isspace())


def _in_document(file: TextIO) -> Iterator[tuple[int, str]]:
    """Each object's line and text, read through a window."""
    decoder, window, line = json.JSONDecoder(), file.read(2 * limits.LINE_BYTES), 1
    opening = _WRAPPER.match(window) or re.match(r"\s*\[", window)
    counted, at = 0, opening.end() if opening else 0
    while True:
        at = _GAP.match(window, at).end()  # type: ignore[union-attr]
        line, counted = line + window.count("\n", counted, at), at
        if at > limits.LINE_BYTES:
            window, at, counted = window[at:] + file.read(at), 0, 0
            continue
        if opening and window.startswith("]", at):
            if opening.re is not _WRAPPER and window[at + 1 :].strip():
                raise Invalid(f"line {line}: there is more after the end of the JSON array")
            return
        if at == len(window):
            if opening:
                raise Invalid(f"line {line}: the JSON array is not closed, so the file may have been cut short")
            return
        try:
            end = decoder.raw_decode(window, at)[1]
        except json.JSONDecodeError as error:
            if (error.pos > at + limits.LINE_BYTES // 2 or "Unterminated" in error.msg) and file.read(1):
                raise TooLarge(
                    f"line {line}: an object is over the limit of {limits.LINE_BYTES // 2**20} MiB"
                ) from None
            line += window.count("\n", at, error.pos)
            raise Invalid(f"line {line}: not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise Invalid(f"line {line}: the JSON is nested too deeply, or holds too long a number") from None
        yield line, window[at:end]
        at = end


def _frame(records: list[tuple[int, str]], positions: dict[str, int]) -> pl.DataFrame:
    faults: list[str | None] = []
    objects: list[dict[str, Any]] = []
    for _, spelled in records:
        try:
            value = from_json(spelled)
            fault = None if isinstance(value, dict) else "is not a JSON object"
        except ValueError as error:
            fault = f"not valid JSON: {str(error).replace('line 1 ', '')}"
        faults.append(fault)
        objects.append({} if fault else value)
    columns = {LINE: pl.Series([line for line, _ in records]), FAULT: pl.Series(faults, dtype=pl.String)}
    for name in dict.fromkeys(itertools.chain.from_iterable(objects)):
        position = positions.setdefault(name, len(positions))
        check_width(len(positions))
        columns[key(position)] = pl.Series(_cells(entry.get(name) for entry in objects), dtype=pl.String)
    return pl.DataFrame(columns)


def _cells(values: Iterable[Any]) -> list[str | None]:
    return [STRING + v if type(v) is str else None if v is None else to_json(v).decode() for v in values]


def read_parquet(path: Path, chunks: Spool, most_bytes: int) -> Table:
    file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = file.collect_schema()
    check_width(len(schema))
    cells = [_as_cell(pl.nth(at), kind).alias(key(at)) for at, kind in enumerate(schema.dtypes())]
    check_size(file.select(pl.len()).collect().item() * len(schema), most_bytes)
    size, batches = 0, file.collect_batches(chunk_size=CHUNK_CELLS // max(len(schema), 10))
    for batch in itertools.chain([schema.to_frame()], batches):
        texts = batch.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum())  # repeats share their memory
        check_size(size := size + int(batch.estimated_size()) + sum(map(sum, texts.rows())), most_bytes)
        rows = batch.select(*cells, pl.lit(None, pl.String).alias(FAULT))
        chunks.append(rows.with_row_index(LINE, chunks.rows + 1))
    return Table("Parquet", schema.names(), chunks, "row", typed=True)


def _as_cell(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind.is_nested():
        return pl.struct(v=column).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    if isinstance(kind, pl.Datetime):
        return STRING + column.dt.convert_time_zone("UTC").dt.to_string("%FT%T%.fZ")
    if kind.is_temporal():
        return STRING + column.dt.to_string()
    return column.cast(pl.String) if kind.is_numeric() or kind == pl.Boolean else STRING + column.cast(pl.String)
