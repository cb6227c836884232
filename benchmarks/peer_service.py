"""What a team would write without Penchant: FastAPI around `implicit` and SQLAlchemy.

It copies Penchant's rows into a table of its own. Each SQL route comes twice, on the event loop and in FastAPI's
threads, and the benchmark counts the faster. The route under /nothing shows what FastAPI itself costs.
"""

import gc
import os
import time
from typing import Any

import numpy as np
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares
from pydantic import BaseModel
from scipy.sparse import csr_matrix
from sqlalchemy import create_engine, event, text
from threadpoolctl import threadpool_limits

KIND = os.environ["PEER_KIND"]
HISTORY = text("SELECT item FROM peer WHERE person = :user")
if KIND == "ratings":
    COLUMNS, COPIED = "rating real, PRIMARY KEY (person, item)", "value"
    WRITE = text(
        "INSERT INTO peer VALUES (:user, :item, :rating) ON CONFLICT (person, item) DO UPDATE SET rating = :rating"
    )
else:
    COLUMNS, COPIED = "moment bigint, kind text, PRIMARY KEY (person, item, moment)", "occurred_at, 'view'"
    WRITE = text("INSERT INTO peer VALUES (:user, :item, :now, :type)")


class Entry(BaseModel):
    item: str
    score: float


class Answer(BaseModel):
    user: str
    items: list[Entry]


class Rating(BaseModel):
    user: str
    item: int
    rating: float


class Event(BaseModel):
    user: str
    item: int
    type: str


Posted = Rating if KIND == "ratings" else Event


def create() -> FastAPI:
    threadpool_limits(1)
    model = AlternatingLeastSquares.load("implicit.npz")
    engine = create_engine(os.environ["PEER_DATABASE_URL"], pool_size=32)
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = FULL"))
    with engine.begin() as conn:
        conn.exec_driver_sql(f"CREATE TABLE peer (person text, item integer, {COLUMNS})")
        conn.exec_driver_sql(
            f"INSERT INTO peer SELECT users.id, CAST(items.id AS integer), {COPIED} FROM {KIND}"
            " JOIN users ON users.key = user_key JOIN items ON items.key = item_key ORDER BY 1, 2"
        )
    if engine.name == "postgresql":
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as conn:
            conn.exec_driver_sql("VACUUM ANALYZE")
    app = FastAPI()

    @app.get("/threads/{user}", response_model=Answer)
    def recommend(user: str, n: int = 10) -> Any:
        with engine.connect() as conn:
            items = np.array(conn.scalars(HISTORY, {"user": user}).all(), np.int32)
        history = csr_matrix((np.ones(len(items), np.float32), items, [0, len(items)]), (1, len(model.item_factors)))
        best, scores = model.recommend(0, history, N=n, recalculate_user=True)
        pairs = zip(best.tolist(), scores.tolist(), strict=True)
        return {"user": user, "items": [{"item": str(item), "score": score} for item, score in pairs]}

    @app.get("/loop/{user}", response_model=Answer)
    async def recommend_on_the_loop(user: str, n: int = 10) -> Any:
        return recommend(user, n)

    @app.post(f"/threads/{KIND}")
    def write(posted: Posted) -> dict[str, int]:
        with engine.begin() as conn:
            return {"stored": conn.execute(WRITE, {**posted.model_dump(), "now": time.time_ns()}).rowcount}

    @app.post(f"/loop/{KIND}")
    async def write_on_the_loop(posted: Posted) -> dict[str, int]:
        return write(posted)

    @app.post(f"/nothing/{KIND}")
    async def no_commit(posted: Posted) -> dict[str, int]:
        return {"stored": 0}

    gc.freeze()
    return app
