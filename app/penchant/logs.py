"""The log, on standard error: one JSON object a line, or text for people. `extra={"fields": {...}}` adds fields."""

import json
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Literal

Format = Literal["auto", "json", "text"]

log = logging.getLogger("penchant")
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {"request_id": request_id.get(), **getattr(record, "fields", {})}
    return {name: value for name, value in fields.items() if value is not None}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={json.dumps(value)}" for name, value in _fields(record).items())
        return f"{self.formatTime(record)} {record.levelname} {record.message}{fields}"


def configure(form: Format) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Text() if form == "text" or (form == "auto" and sys.stderr.isatty()) else _Json())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


def in_full(error: BaseException) -> str:
    """With its notes, which are for the operator alone."""
    return ": ".join([str(error), *getattr(error, "__notes__", ())])


@contextmanager
def compiling(what: str = "numeric") -> Iterator[None]:
    """Explains the wait when kernels take longer than they do from Numba's cache."""
    notice = threading.Timer(3, log.info, [f"compiling the {what} kernels; only the first start takes this long"])
    notice.start()
    try:
        yield
    finally:
        notice.cancel()
