"""Timing, and printing results as Markdown tables."""

import statistics
import time
from collections.abc import Callable


def table(title: str, *heads: str) -> None:
    print(f"\n### {title}\n")
    row(*heads)
    row(*["---"] * len(heads))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def timed[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def median_seconds(work: Callable[[int], object], times: int) -> float:
    """`work` is given the number of the round."""
    return statistics.median(timed(lambda: work(number))[0] for number in range(times))  # noqa: B023


def duration(seconds: float) -> str:
    size, unit = next(((size, unit) for size, unit in ((1, "s"), (1e-3, "ms")) if seconds >= size), (1e-6, "µs"))
    return f"{seconds / size:.3g} {unit}"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"
