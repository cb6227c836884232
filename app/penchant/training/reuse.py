"""Decides whether an automatic retrain may build on the live version's search."""

from sqlalchemy import Connection

from penchant.store import deletions, jobs, versions
from penchant.store.versions import Origin, Published
from penchant.training.snapshot import CLOCK_MARGIN

ENOUGH_CHANGE = 0.05  # the share of the data whose change calls for a full retrain: less keeps the worker busier


def reusable_search(conn: Connection, live: Published, origin: Origin) -> int | None:
    """The version that made it, if that is still kept, little has changed since, and nothing has been deleted."""
    kept = {one.version: one for one in versions.every(conn)}
    if (
        live.version != max(kept, default=None)
        or (searched := kept[live.version].searched_in or live.version) not in kept
    ):
        return None
    then = versions.locate(conn, searched)
    is_small = 0 <= origin.changes - then.changes < ENOUGH_CHANGE * (origin.ratings + origin.events)
    is_sound = kept[searched].decision.accepted and jobs.made_with_defaults(conn, searched)
    return (
        searched if is_small and is_sound and not deletions.any_since(conn, then.snapshot_at - CLOCK_MARGIN) else None
    )
