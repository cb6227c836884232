"""Builds the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from penchant import console, settings
from penchant.api import (
    events,
    experiments,
    files,
    items,
    keys,
    lists,
    operations,
    predictions,
    prometheus,
    ratings,
    reference,
    training,
    users,
)
from penchant.http import problems
from penchant.http.access import Access
from penchant.http.fast_path import FastPath
from penchant.http.middleware import RequestMiddleware
from penchant.http.openapi import completed
from penchant.serving.service import Service
from penchant.settings import Settings
from penchant.store.database import Database

# Routes are matched in this order, so the busiest come first.
ROUTERS = [
    part.router
    for part in (
        lists,
        ratings,
        events,
        predictions,
        items,
        users,
        training,
        experiments,
        files,
        keys,
        operations,
        prometheus,
        reference,
        console,
    )
]


def create(configured: Settings | None = None) -> FastAPI:
    """The settings default to those of the environment. The database must be migrated before the application starts."""
    configured = configured or settings.load()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        db = Database(configured)
        service = Service(configured, db)
        yield {"service": service, "access": Access(configured, db)}
        service.close()
        db.close()

    app = FastAPI(
        title="Penchant",
        summary="Post ratings; get predictions and top-N lists.",
        version=version("penchant"),
        lifespan=lifespan,
        routes=[route for router in ROUTERS for route in router.routes],
        exception_handlers={HTTPException: problems.respond, RequestValidationError: problems.respond},
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(FastPath, routes=app.routes)
    app.add_middleware(RequestMiddleware, log_all=configured.log_requests)
    if configured.cors_origins:  # outermost, so that a page can read errors too
        app.add_middleware(
            CORSMiddleware,
            allow_origins=configured.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type"],
            expose_headers=["Retry-After", "X-Request-Id"],
            max_age=7200,
        )
    plain = app.openapi
    app.openapi = cache(lambda: completed(plain()))  # type: ignore[method-assign]
    return app
