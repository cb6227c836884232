"""An item beside its neighbours."""

import numpy as np
from fastapi import Response
from sqlalchemy import Connection

from penchant.console.lists import described
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see
from penchant.http.routing import Call, needs
from penchant.schemas.catalogue import ItemChange
from penchant.schemas.fields import Id
from penchant.schemas.serving import ListOptions, ModelChoice
from penchant.serving import answers
from penchant.store import browsing, events, items, state

router = pages()


@router.get("/console/item", openapi_extra=needs("admin"))
def show_item(call: Call, id: Id) -> Response:
    def read(conn: Connection) -> dict[str, object]:
        (ratings, values), (done, kinds) = browsing.item_rating_counts(conn, id), browsing.item_event_counts(conn, id)
        return {
            "item": items.get(conn, id),
            "totals": state.read_totals(conn),
            "ratings": ratings,
            "counts": values,
            "mean": np.average(list(values), weights=list(values.values())) if ratings else None,
            "events": done,
            "types": {name: kinds[key] for name, key in events.types(conn).items() if kinds[key]},
        }

    stored, ctx = call.db.read(read), call.service.context((), ModelChoice())
    neighbours = described(call.db, answers.similar(ctx, id, ListOptions())["items"])
    return render(call, "item", scale=ctx.state, shown=ctx.served.version, neighbours=neighbours, **stored)


@router.post("/console/item", openapi_extra=needs("admin"))
def hide_item(call: Call, id: Id, hidden: bool) -> Response:
    call.db.write(items.patch, id, ItemChange(hidden=hidden))
    return see(url("item", id=id))
