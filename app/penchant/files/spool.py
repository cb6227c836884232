"""Keeps rows on disk between the steps of an import or export, so that memory does not grow with the file."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl


class Spool:
    """Frames in the order of their arrival. It lasts as long as the folder that it is made in."""

    def __init__(self, scratch: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._parts: list[Path] = []
        self.rows = 0

    def append(self, frame: pl.DataFrame) -> None:
        self._parts.append(self._folder / str(len(self._parts)))
        frame.write_ipc(self._parts[-1], compression="lz4")
        self.rows += frame.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(part.read_bytes()) for part in self._parts)

    def lazy(self) -> pl.LazyFrame:
        """All the rows. A column that a frame lacks is null there."""
        return pl.concat([pl.scan_ipc(part, glob=False) for part in self._parts], how="diagonal")
