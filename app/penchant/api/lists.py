"""/recommend, /similar and /onboard"""

from fastapi import Response

from penchant.http.access import require
from penchant.http.queries import QueryOf
from penchant.http.routing import Call, PathId, needs, resource
from penchant.schemas.serving import (
    ListOptions,
    ListQuery,
    Neighbours,
    OnboardRequest,
    RankingOptions,
    Recommendations,
    RecommendQuery,
    RecommendRequest,
    WhatIf,
)
from penchant.serving import answers
from penchant.serving.answers import ListJson
from penchant.serving.service import ListRequest

router = resource("lists")
recommend_query, list_query = QueryOf(RecommendQuery), QueryOf(ListQuery)

QUICK_LENGTH = 200  # a larger request runs in a thread, which costs it a little and spares the others a wait
QUICK_BODY_BYTES = 16_384
QUICK_GROUP = 5


@router.get(
    "/recommend/{user:id}", response_model=Recommendations, openapi_extra=needs("read") | recommend_query.openapi
)
async def recommend(call: Call, user: PathId) -> Response:
    """The items that a user is most likely to pick and enjoy. `explain` needs the `write` scope."""
    query = recommend_query(call)
    _guard_ratings(call, user, query)
    body = await call.service.recommend(ListRequest(user, query, call.scope["query_string"]), slow=_slow(query))
    return Response(body, media_type="application/json")


@router.post("/recommend", response_model=Recommendations, openapi_extra=needs("read"))
async def recommend_for(call: Call, request: RecommendRequest) -> ListJson:
    """A list for a stored user, a visitor or a group, with every option. Nothing is stored.

    For a stored user, `explain`, `ratings`, `events` and `features` need the `write` scope.
    """
    _guard_ratings(call, request.user, request)
    users = request.users or ([request.user] if request.user else [])
    slow = _slow(request) or len(users) > (1 if request.order == "rating" else QUICK_GROUP)
    slow = slow or call.held > QUICK_BODY_BYTES or len(request.candidates or ()) > QUICK_LENGTH
    return await call.service.answer(users, request, lambda ctx: answers.recommend_for(ctx, request), slow=slow)


@router.get("/similar/{item:id}", openapi_extra=needs("read") | list_query.openapi)
async def similar(call: Call, item: PathId) -> Neighbours:
    """The items most like this one."""
    query = list_query(call)
    return await call.service.answer((), query, lambda ctx: answers.similar(ctx, item, query), slow=_slow(query))


@router.get("/onboard/{user:id}", response_model=Recommendations, openapi_extra=needs("read") | list_query.openapi)
async def onboard(call: Call, user: PathId) -> ListJson:
    """What to ask a user to rate next. They probably know these items, whose ratings say most about them."""
    query = list_query(call)
    return await call.service.answer(
        (user,), query, lambda ctx: answers.onboard(ctx, WhatIf(user=user), query), slow=True
    )


@router.post("/onboard", response_model=Recommendations, openapi_extra=needs("read"))
async def onboard_visitor(call: Call, request: OnboardRequest) -> ListJson:
    """What to ask next, given the answers and events so far. Nothing is stored.

    For a stored user, `ratings`, `events` and `features` need the `write` scope.
    """
    _guard_ratings(call, request.user, request)
    users = [request.user] if request.user else []
    return await call.service.answer(users, request, lambda ctx: answers.onboard(ctx, request, request), slow=True)


def _guard_ratings(call: Call, user: str | None, options: ListOptions) -> None:
    """Explanations show a stored user's ratings. So does what-if input: the right guess leaves the answer unchanged."""
    what_if = isinstance(options, WhatIf) and options.adds_anything
    if user and (what_if or (isinstance(options, RankingOptions) and options.explain)):
        require(call.key_scope, "write")


def _slow(options: ListOptions) -> bool:
    costly = isinstance(options, RankingOptions) and (
        options.explain
        or options.diversity
        or options.explore
        or options.min_rating is not None
        or options.order == "newest"
    )
    return bool(costly) or options.n + options.offset > QUICK_LENGTH
