"""Overview: what is stored, and how good the live version is."""

from fastapi import Response
from sqlalchemy import Connection

from penchant.console import activity
from penchant.console.rendering import render
from penchant.console.routing import pages
from penchant.http.routing import Call, needs
from penchant.store import browsing, state, versions

router = pages()


@router.get("/", openapi_extra=needs("admin"))
def overview(call: Call) -> Response:
    def read(conn: Connection) -> dict[str, object]:
        stats = state.stats(conn)
        return {
            "stats": stats,
            "counts": browsing.rating_counts(conn),
            "live": stats.model_version and versions.get(conn, stats.model_version),
            "activity": activity.read(conn),
        }

    return render(call, "overview", auto_train=call.service.settings.auto_train, **call.db.read(read))


@router.get("/console/activity", openapi_extra=needs("admin"))
def current_activity(call: Call) -> Response:
    return render(call, "activity", activity=call.db.read(activity.read))
