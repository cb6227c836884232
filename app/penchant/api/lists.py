"""/recommend, /page, /similar and /onboard"""

from collections.abc import Callable, Sequence
from typing import Any

from fastapi import Response
from pydantic_core import to_json

from penchant.api import for_tokens
from penchant.errors import Invalid
from penchant.experiments.scenarios import shown_days
from penchant.http.access import require
from penchant.http.queries import QueryOf
from penchant.http.routing import Call, PathId, needs, resource
from penchant.schemas.events import USUAL_TYPES
from penchant.schemas.serving import (
    ListOptions,
    ListQuery,
    ModelChoice,
    Neighbours,
    OnboardRequest,
    PageAnswer,
    PageRequest,
    RankingOptions,
    Recommendations,
    RecommendQuery,
    RecommendRequest,
    Row,
    SimilarQuery,
    SimilarRequest,
    WhatIf,
)
from penchant.serving import answers, pages
from penchant.serving.request_context import RequestContext
from penchant.serving.service import ListRequest, is_slow
from penchant_models.config import CONTENT

router = resource("lists")
recommend_query, similar_query, list_query = QueryOf(RecommendQuery), QueryOf(SimilarQuery), QueryOf(ListQuery)

QUICK_BODY_BYTES = 16_384  # a larger request runs in a thread, which costs it a little and spares the others a wait
QUICK_CART = 20
QUICK_GROUP = 5  # users, or rows of a page
_READING = needs("read", or_token=True)
Work = Callable[..., object]  # of a context, and the options of each list with its scenario applied
_JSON = "application/json"


@router.get("/recommend/{user:id}", response_model=Recommendations, openapi_extra=_READING | recommend_query.openapi)
async def recommend(call: Call, user: PathId) -> Response:
    """The items that a user is most likely to pick and enjoy. `explain` needs the `write` scope."""
    query = recommend_query(call)
    _guard(call, [user], query, [query])
    if not is_slow(query) and (
        body := await call.service.recommend(ListRequest(user, query, call.scope["query_string"]))
    ):
        return Response(body, media_type=_JSON)

    def work(ctx: RequestContext, options: Any) -> object:
        if ctx.for_token or shown_days(options):  # a token's reasons differ from a key's, so they are not cached
            return answers.recommend(ctx, user, options)
        return answers.recommend_json(ctx, [user], options, call.scope["query_string"])[0]

    return await _work_out(call, [user], query, work, slow=True)


@router.post("/recommend", response_model=Recommendations, openapi_extra=_READING)
async def recommend_for(call: Call, request: RecommendRequest) -> Response:
    """A list for a stored user, a visitor or a group, with every option. Nothing is stored.

    For a stored user, `explain`, `ratings`, `events` and `features` need the `write` scope.
    """
    users = request.users or _named(request)
    slow = len(users) > (1 if request.order == "rating" else QUICK_GROUP)
    return await _answer(call, users, request, lambda ctx, own: answers.recommend_for(ctx, request, own), slow)


@router.post("/page", response_model=PageAnswer, openapi_extra=_READING)
async def page(call: Call, request: PageRequest) -> Response:
    """Several rows for a user or visitor, with no item twice. A stored user's `because` needs the `write` scope."""
    slow = len(request.rows) > QUICK_GROUP
    return await _answer(call, _named(request), request, lambda ctx, *own: pages.page(ctx, request, own), slow)


@router.get("/similar/{item:id}", response_model=Neighbours, openapi_extra=_READING | similar_query.openapi)
async def similar(call: Call, item: PathId) -> Response:
    """The items most like this one, or with `by` those that go with it."""
    query = similar_query(call)
    return await _answer(call, [], query, lambda ctx, own: answers.similar(ctx, item, own, query.by))


@router.post("/similar", response_model=Recommendations, openapi_extra=_READING)
async def similar_for(call: Call, request: SimilarRequest) -> Response:
    """What goes with a cart, optionally in the order of a user's or a visitor's taste."""
    slow = len(request.items) > QUICK_CART
    return await _answer(call, _named(request), request, lambda ctx, own: answers.similar_for(ctx, request, own), slow)


@router.get("/onboard/{user:id}", response_model=Recommendations, openapi_extra=_READING | list_query.openapi)
async def onboard(call: Call, user: PathId) -> Response:
    """What to ask a user to rate next. They probably know these items, whose ratings say most about them."""
    query = list_query(call)
    return await _answer(call, [user], query, lambda ctx, own: answers.onboard(ctx, WhatIf(user=user), own), slow=True)


@router.post("/onboard", response_model=Recommendations, openapi_extra=_READING)
async def onboard_visitor(call: Call, request: OnboardRequest) -> Response:
    """What to ask next, given the answers and events so far. Nothing is stored.

    For a stored user, `ratings`, `events` and `features` need the `write` scope.
    """
    return await _answer(call, _named(request), request, lambda ctx, own: answers.onboard(ctx, request, own), slow=True)


async def _answer(
    call: Call, users: Sequence[str], request: ListOptions | PageRequest, work: Work, slow: bool = False
) -> Response:
    lists = request.rows if isinstance(request, PageRequest) else [request]
    _guard(call, users, request, lists)
    named = {one.by for one in lists if isinstance(one, Row | SimilarQuery | SimilarRequest) and one.by} - {CONTENT}
    if unknown := await call.service.unknown_types(named - USUAL_TYPES):
        raise Invalid(f"by: it is `{CONTENT}` or a type of event, and no event has had the type {min(unknown)!r}")
    return await _work_out(call, users, request, work, slow)


async def _work_out(
    call: Call, users: Sequence[str], request: ListOptions | PageRequest, work: Work, slow: bool
) -> Response:
    service, shared = call.service, None
    lists: Sequence[ListOptions] = request.rows if isinstance(request, PageRequest) else [request]
    if any(one.scenario for one in lists):
        shared, is_group = await service.shared_context(users), isinstance(request, RecommendRequest) and request.users
        lists = [service.scenarios.applied(one, None if is_group else next(iter(users), None)) for one in lists]
        if users and not call.token and any(map(_gives_reasons, lists)):
            require(call.key_scope, "write")

    def rendered(ctx: RequestContext) -> bytes:
        answer = work(ctx._replace(for_token=True) if call.token else ctx, *lists)
        return answer if isinstance(answer, bytes) else to_json(answer)

    slow = slow or call.held > QUICK_BODY_BYTES or any(map(is_slow, lists))
    choice, rows = (request, lists) if isinstance(request, PageRequest) else (lists[0], ())
    return Response(
        await service.answer(users, choice, rendered, slow=slow, rows=rows, shared=shared), media_type=_JSON
    )


def _named(who: WhatIf) -> list[str]:
    return [who.user] if who.user else []


def _guard(call: Call, users: Sequence[str], request: ModelChoice, lists: Sequence[ListOptions]) -> None:
    """Reasons show a stored user's ratings. So does what-if input: the right guess leaves the answer unchanged."""
    if call.token:
        for_tokens.check_lists(call, call.token, users, request, lists)
    elif users and ((isinstance(request, WhatIf) and request.adds_anything) or any(map(_gives_reasons, lists))):
        require(call.key_scope, "write")


def _gives_reasons(options: ListOptions) -> bool:
    return isinstance(options, RankingOptions) and (options.explain or (isinstance(options, Row) and options.because))
