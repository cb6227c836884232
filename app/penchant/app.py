"""Builds the application. uvicorn calls `create` in each API process."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from threadpoolctl import threadpool_limits

from penchant import console, logs, settings
from penchant.api import files, items, keys, lists, operations, predictions, ratings, scrape, training, users
from penchant.api.access import Access
from penchant.api.observer import Observer
from penchant.api.openapi import completed
from penchant.serving.service import Service
from penchant.store.database import Database
from penchant_models import selection

YOUNG_OBJECTS = 20_000  # between collections. At Python's 700, the requests in flight alone would set them off.

# Routes are matched in this order, so the busiest come first.
ROUTERS = [
    part.router
    for part in (lists, ratings, predictions, items, users, training, files, keys, operations, scrape, console)
]


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    configured = settings.load()
    db = Database(configured)
    with logs.compiling():
        selection.warm_up(training=False)
    threadpool_limits(1)
    gc.freeze()  # or every full collection walks all of Numba's objects, and stalls requests
    gc.set_threshold(YOUNG_OBJECTS)
    yield {"service": Service(configured, db), "access": Access(configured, db)}
    db.close()


def create() -> FastAPI:
    configured = settings.load()
    logs.configure(configured.log_format)
    app = FastAPI(
        title="Penchant",
        summary="Post ratings; get predictions and top-N lists.",
        version=version("penchant"),
        lifespan=_lifespan,
        routes=[route for router in ROUTERS for route in router.routes],
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    # In place of FastAPI's layers for errors, telemetry and body limits, whose work Observer and the routes do.
    app.middleware_stack = Observer(AsyncExitStackMiddleware(app.router), log_all=configured.log_requests)
    plain = app.openapi
    app.openapi = cache(lambda: completed(plain()))  # type: ignore[method-assign]
    return app
