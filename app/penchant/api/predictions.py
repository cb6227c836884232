"""/predict"""

from typing import Annotated

from fastapi import Body, Query

from penchant.http.queries import QueryOf
from penchant.http.routing import Call, needs, resource
from penchant.schemas.fields import Batch
from penchant.schemas.serving import ModelChoice, OnePrediction, PairInContext, Predictions, PredictQuery
from penchant.serving import answers

router = resource("predictions")
predict_query = QueryOf(PredictQuery)

QUICK_PAIRS = 100  # a larger request runs in a thread, which costs it a little and spares the others a wait
QUICK_USERS = 5


@router.get("/predict", openapi_extra=needs("read") | predict_query.openapi)
async def predict_one(call: Call) -> OnePrediction:
    """The rating that a user would give an item."""
    query = predict_query(call)
    answer = await _predict(call, [PairInContext(user=query.user, item=query.item)], query)
    return OnePrediction(model_version=answer.model_version, **dict(answer.predictions[0]))


@router.post("/predict", openapi_extra=needs("read"))
async def predict_many(
    call: Call, asked: Annotated[Batch[PairInContext], Body()], choice: Annotated[ModelChoice, Query()]
) -> Predictions:
    """Predictions for many pairs, in the request's order."""
    return await _predict(call, asked, choice)


async def _predict(call: Call, asked: list[PairInContext], choice: ModelChoice) -> Predictions:
    users = {row.user for row in asked}
    slow = len(asked) > QUICK_PAIRS or len(users) > QUICK_USERS
    echo = call.key_scope != "read"  # the echo of a user's rating of the same item would give that rating away
    return await call.service.answer(users, choice, lambda ctx: answers.predict(ctx, asked, echo), slow=slow)
