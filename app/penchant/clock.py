"""Instants as the database holds them: microseconds of Unix time."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def to_micros(instant: datetime) -> int:
    return (instant - _EPOCH) // _TICK


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _TICK
