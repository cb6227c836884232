"""What a team would write without Penchant: FastAPI around `implicit` and SQLAlchemy.

It reads Penchant's own ratings table. Each SQL route comes twice, on the event loop and in FastAPI's threads, and the
benchmark counts the faster. The routes under /nothing do no work, and show what FastAPI itself costs.
"""

import gc
import os
from typing import Any

import numpy as np
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares
from pydantic import BaseModel
from scipy.sparse import csr_matrix, load_npz
from sqlalchemy import create_engine, event, text
from threadpoolctl import threadpool_limits

HISTORY = text("SELECT item_key FROM ratings JOIN users ON users.key = user_key WHERE users.id = :user")
UPSERT = text(
    "INSERT INTO peer_ratings VALUES (:user, :item, :rating)"
    " ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating"
)


class Entry(BaseModel):
    item: str
    score: float


class Answer(BaseModel):
    user: str
    items: list[Entry]


class Rating(BaseModel):
    user: str
    item: str
    rating: float


def create() -> FastAPI:
    threadpool_limits(1)
    model, rated = AlternatingLeastSquares.load("implicit.npz"), load_npz("rated.npz")
    engine = create_engine(os.environ["PEER_DATABASE_URL"], pool_size=32)
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = FULL"))
    with engine.begin() as conn:
        columns = "user_id text, item_id text, rating real, PRIMARY KEY (user_id, item_id)"
        conn.exec_driver_sql(f"CREATE TABLE IF NOT EXISTS peer_ratings ({columns})")
    app = FastAPI()

    def answer(user: str, items: Any, scores: Any) -> Any:
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return {"user": user, "items": [{"item": str(item), "score": score} for item, score in pairs]}

    @app.get("/memory/{user}", response_model=Answer)
    async def from_memory(user: int, n: int = 10) -> Any:
        return answer(str(user), *model.recommend(user, rated[user], N=n))

    @app.get("/threads/{user}", response_model=Answer)
    def from_sql(user: str, n: int = 10) -> Any:
        with engine.connect() as conn:
            items = np.array(conn.scalars(HISTORY, {"user": user}).all(), np.int32) - 1
        history = csr_matrix((np.ones(len(items), np.float32), items, [0, len(items)]), (1, rated.shape[1]))
        return answer(user, *model.recommend(0, history, N=n, recalculate_user=True))

    @app.get("/loop/{user}", response_model=Answer)
    async def from_sql_on_the_loop(user: str, n: int = 10) -> Any:
        return from_sql(user, n)

    @app.post("/threads")
    def rate(rating: Rating) -> dict[str, int]:
        with engine.begin() as conn:
            return {"stored": conn.execute(UPSERT, rating.model_dump()).rowcount}

    @app.post("/loop")
    async def rate_on_the_loop(rating: Rating) -> dict[str, int]:
        return rate(rating)

    @app.get("/nothing/{user}")
    async def no_list(user: str) -> dict[str, str]:
        return {"user": user}

    @app.post("/nothing")
    async def no_commit(rating: Rating) -> dict[str, int]:
        return {"stored": 0}

    gc.freeze()
    return app
