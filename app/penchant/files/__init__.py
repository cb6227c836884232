"""Reading and writing users' files."""

import gc


def collect_seldom() -> None:
    """Makes garbage collection rare, in a process that only imports: rows have no cycles for it to free."""
    gc.set_threshold(500_000)
