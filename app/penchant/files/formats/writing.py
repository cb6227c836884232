"""Writes frames as a stream of bytes, in CSV, JSON Lines or Parquet."""

import tempfile
from collections.abc import Iterable, Iterator

import polars as pl
from polars.io.plugins import register_io_source

from penchant.files.formats import formulas
from penchant.files.table import Spool
from penchant.schemas.files import Format

_INSTANT = "%Y-%m-%dT%H:%M:%S%.fZ"
_OBJECTS = ("context", "features")  # JSON text in CSV and Parquet, which keeps the values' types


def encoded(frames: Iterable[pl.DataFrame], form: Format, metadata: dict[str, str] | None = None) -> Iterator[bytes]:
    """There must be at least one frame. Only Parquet has a place for `metadata`."""
    if form == "parquet":
        return _as_parquet(frames, metadata or {})
    return _as_csv(frames) if form == "csv" else _as_json_lines(frames)


def _as_csv(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    for at, frame in enumerate(frames):
        guarded = frame.with_columns(formulas.guard(pl.col(pl.String)))
        if "embedding" in frame:
            guarded = guarded.with_columns(
                embedding="[" + pl.col("embedding").cast(pl.List(pl.String)).list.join(",") + "]"
            )
        yield guarded.write_csv(include_header=not at, datetime_format=_INSTANT).encode()


def _as_json_lines(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Each line is a valid body for posting that rating, item or user."""
    for frame in frames:
        plain = frame.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.to_string(_INSTANT))
        line = pl.struct(pl.exclude(_OBJECTS)).struct.json_encode()
        for name in set(_OBJECTS).intersection(frame.columns):
            line = line.str.strip_suffix("}") + f',"{name}":' + pl.col(name).fill_null("{}") + "}"
        yield "".join(plain.select(line + "\n").to_series()).encode()


def _as_parquet(frames: Iterable[pl.DataFrame], metadata: dict[str, str]) -> Iterator[bytes]:
    """Goes through a temporary file, as Polars writes a Parquet file in one call."""
    with tempfile.TemporaryFile() as scratch, tempfile.TemporaryFile() as file:
        spool = Spool(scratch)
        for frame in frames:
            spool.append(frame)
        register_io_source(lambda *_: iter(spool), schema=frame.schema).sink_parquet(file, metadata=metadata)
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
