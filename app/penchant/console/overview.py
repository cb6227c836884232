"""Overview: what is stored, and how good the live version is."""

from fastapi import Response
from sqlalchemy import Connection

from penchant import health
from penchant.console import activity, events, verdict
from penchant.console.rendering import render
from penchant.console.routing import pages
from penchant.http.routing import Call, needs
from penchant.store import browsing, versions

router = pages()


@router.get("/", openapi_extra=needs("admin"))
def overview(call: Call) -> Response:
    def read(conn: Connection) -> dict[str, object]:
        stats = health.stats(conn)
        live = versions.get(conn, stats.model_version) if stats.model_version else None
        findings = {
            "Lists": live and verdict.on_lists(live),
            "Predicted ratings": live and verdict.on_ratings(live, stats),
            "Health": verdict.on_health(stats.health),
        }
        counts, volume = browsing.rating_counts(conn), events.volume(conn)
        return {"stats": stats, "live": live, "findings": findings, "counts": counts, "volume": volume}

    auto_train, doing = call.service.settings.auto_train, call.db.read(activity.read)
    return render(call, "overview", auto_train=auto_train, activity=doing, **call.db.read(read))
