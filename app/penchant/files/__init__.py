"""Reading and writing users' files."""

import gc


def collect_seldom() -> None:
    """For a process that does nothing but import. Rows are tuples without cycles, which a collection only walks."""
    gc.set_threshold(500_000)
