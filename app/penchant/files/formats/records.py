"""Reads JSON and JSON Lines."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import polars as pl
from pydantic_core import from_json, to_json

from penchant import limits
from penchant.errors import Invalid, TooLarge
from penchant.files.formats import text
from penchant.files.table import FAULT, LINE, STRING, Spool, Table

CHUNK_RECORDS = 10_000  # parsed at a time: more is quicker, and takes more memory
_GAP = re.compile(r"[\s,]*")
_WRAPPER = re.compile(r'\s*\{\s*"(ratings|events|items|users|data|results|records|rows|reviews)"\s*:\s*\[(?=\s*[{\]])')


def is_json(head: str) -> bool:
    """True also below a comment or a code fence, so that the error names that line rather than a missing column."""
    return bool(re.match(r"\s*((//|```).*\n\s*)*(\{\s*[\"'}]|\[\s*[\[{\]])", head))


def read_json(file: TextIO, head: str, chunks: Spool) -> Table:
    """One object a line, or a document: an array of objects, or objects that span lines."""
    whole_objects = any(re.fullmatch(r"\{.*\}[\s,]*", line) for line in head.splitlines()[:3])
    by_line = whole_objects and not (head.lstrip().startswith("[") or _WRAPPER.match(head))
    records = _by_line(file) if by_line else _in_document(file)
    table = Table("JSON Lines" if by_line else "JSON", chunks, typed=True)
    while batch := list(itertools.islice(records, CHUNK_RECORDS)):
        chunks.append(_frame(batch, table))
    if not table.columns:
        causes = (f"line {chunk[LINE][0]}: {chunk[FAULT][0] or 'is empty'}" for chunk in table)
        raise Invalid(next(causes, "the file has no rows"))
    return table


def _by_line(file: TextIO) -> Iterator[tuple[int, str]]:
    every = itertools.chain.from_iterable(iter(lambda: text.lines(file), []))
    return ((number, line.rstrip().removesuffix(",")) for number, line in enumerate(every, 1) if not line.isspace())


def _in_document(file: TextIO) -> Iterator[tuple[int, str]]:
    """Each object's line and text. Only a sliding window of the document is in memory."""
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
                limit = f"{limits.LINE_BYTES // 2**20} MiB"
                raise TooLarge(f"line {line}: an object is over the limit of {limit}") from None
            line += window.count("\n", at, error.pos)
            raise Invalid(f"line {line}: not valid JSON: {error.msg}") from None
        except RecursionError, ValueError:
            raise Invalid(f"line {line}: the JSON is nested too deeply, or holds too long a number") from None
        yield line, window[at:end]
        at = end


def _parse(record: str) -> tuple[dict[str, Any], str | None]:
    """The object, and its fault if it has one."""
    try:
        value = from_json(record)
    except ValueError as error:
        return {}, f"not valid JSON: {str(error).replace('line 1 ', '')}"
    return (value, None) if isinstance(value, dict) else ({}, "is not a JSON object")


def _frame(records: list[tuple[int, str]], table: Table) -> pl.DataFrame:
    """Also adds a column to the table for each new key."""
    objects, faults = zip(*(_parse(record) for _, record in records), strict=True)
    found = dict.fromkeys(itertools.chain.from_iterable(objects))
    known = {column.name for column in table.columns}
    table.add_columns(name for name in found if name not in known)
    frame = {LINE: pl.Series([line for line, _ in records]), FAULT: pl.Series(faults, dtype=pl.String)}
    for key, name in ((column.key, column.name) for column in table.columns if column.name in found):
        values = (entry.get(name) for entry in objects)
        cells = [STRING + v if type(v) is str else None if v is None else to_json(v).decode() for v in values]
        frame[key] = pl.Series(cells, dtype=pl.String)
    return pl.DataFrame(frame)
