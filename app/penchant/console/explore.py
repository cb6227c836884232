"""Explore: a search for users and items."""

from fastapi import Response

from penchant.console.lists import PageNumber, TemplateRow, described
from penchant.console.rendering import render
from penchant.console.routing import pages
from penchant.http.routing import Call, needs
from penchant.schemas.fields import Text
from penchant.schemas.serving import ModelChoice, RankingOptions
from penchant.serving import answers
from penchant.store import browsing, items

router = pages()

FOUND = 12


@router.get("/console/explore", openapi_extra=needs("admin"))
def explore(call: Call, q: Text = "", hidden: bool = False, page: PageNumber = 1) -> Response:
    found: list[TemplateRow]
    window = FOUND + 1, (page - 1) * FOUND  # one more shows whether there is another page
    if q or hidden:
        found = [item.model_dump() for item in call.db.peek(items.closest, q, *window, hidden or None)]
    else:
        popular = answers.recommend(call.service.context((), ModelChoice()), None, RankingOptions(n=FOUND))
        found = described(call.db, popular["items"])
    users = [] if hidden else call.db.peek(browsing.find_users, q, *window)
    more = bool(q or hidden) and max(len(found), len(users)) > FOUND
    return render(call, "explore", q=q, hidden=hidden, page=page, more=more, items=found[:FOUND], users=users[:FOUND])
