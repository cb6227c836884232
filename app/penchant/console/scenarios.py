"""Scenarios: building one beside a preview, its call, and its clicks."""

import hashlib
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Query, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from penchant import limits
from penchant.console import scenario_form
from penchant.console.lists import described
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see, typed_fields, validated
from penchant.errors import Conflict, Invalid, NotFound
from penchant.http.routing import Call, needs
from penchant.schemas.experiments import Scenario
from penchant.schemas.fields import Id, Name, Text
from penchant.serving import answers, scenario_changes
from penchant.store import browsing, items, scenario_days, scenarios

router = pages()

WEEK = 7


class _Names(BaseModel):
    new_name: Name | None = None
    user: Id | None = None


_LABELS = {"new_name": "Name", "user": "Preview for the user"}


@router.get("/console/scenarios", openapi_extra=needs("admin"))
def list_scenarios(call: Call) -> Response:
    def read(conn: Connection) -> list[tuple[object, ...]]:
        return [
            (one, scenario_form.typed_for(one.options), scenario_days.stats(conn, one.name, WEEK))
            for one in scenarios.every(conn)
        ]

    return render(call, "scenarios", labels=scenario_form.LABELS, scenarios=call.db.read(read))


@router.get("/console/scenario", openapi_extra=needs("admin"))
def show_scenario(
    call: Call,
    name: Name | None = None,
    user: Text | None = None,
    days: Annotated[int, Query(ge=2, le=limits.STATS_DAYS)] = 30,
) -> Response:
    """Without `name` it is a new one. The form sends its draft in the query, always with the field `more`."""
    saved = call.db.peek(scenarios.get, name) if name else None
    typed: Mapping[str, str] = call.query_params
    if "more" not in typed:
        typed = scenario_form.typed_for(saved.options if saved else {})
    if user is None:
        user = next((one.user for one in call.db.peek(browsing.find_users, "", 1)), "")
    try:
        options = scenario_form.options_of(typed)
        who = validated(_Names, {"user": user or None}, _LABELS).user
        ctx = call.service.context([who] if who else [], options)
        entries = answers.recommend(ctx, who, options.model_copy(update={"explain": options.order == "score"}))["items"]
        preview = {"entries": described(call.db, entries), "scale": ctx.state, "is_known": bool(ctx.histories)}
        is_changed = not saved or options.given() != saved.options
    except (Invalid, NotFound, Conflict) as error:
        preview, is_changed = {"error": error}, True
    return render(
        call,
        "scenario",
        saved=saved,
        based_on=(based_on := typed.get("based_on", _digest(saved))),
        is_outdated=saved and based_on != _digest(saved),
        typed=typed,
        user=user,
        labels=scenario_form.LABELS | _LABELS,
        features=sorted(call.db.peek(items.known_names)),
        preview=preview,
        is_changed=is_changed,
        path=f"/recommend/{quote(user or 'USER', safe='')}?scenario={name}",
        stats=name and call.db.read(scenario_days.stats, name, days),
    )


@router.post("/console/scenario", openapi_extra=needs("admin"))
def save_scenario(call: Call, typed: Annotated[dict[str, str], Depends(typed_fields)]) -> Response:
    name = validated(_Names, {"new_name": typed.get("name", typed.get("new_name", "")).strip()}, _LABELS).new_name or ""
    options = scenario_form.options_of(typed)
    saved = next((one for one in call.db.peek(scenarios.every) if one.name == name), None)
    if saved and "name" not in typed:
        raise Conflict(f"there is a scenario named {name!r} already; choose another name")
    if saved and saved.options != options.given() and typed.get("based_on") != _digest(saved):
        raise Conflict(f"{name} has been changed elsewhere since you opened it, so nothing was saved; open it afresh")
    scenario_changes.save(call.service, name, options)
    return see(url("scenario", name=name, user=typed.get("user")))


@router.post("/console/delete-scenario", openapi_extra=needs("admin"))
def delete_scenario(call: Call, name: Name) -> Response:
    call.db.write_alone(scenarios.remove, name)
    return see(url("scenarios"))


def _digest(saved: Scenario | None) -> str:
    """A draft carries that of the options that it started from, so that it cannot undo someone else's change."""
    return hashlib.blake2s(repr(saved and saved.options).encode(), digest_size=6).hexdigest()
