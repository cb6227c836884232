"""The web console: server-rendered pages over the same functions as the API."""

from fastapi import APIRouter

from penchant.console import (
    assets,
    events,
    experiments,
    explore,
    item,
    models,
    not_found,
    overview,
    scenarios,
    shop,
    sign_in,
    try_it,
    upload,
    user,
)

_PAGES = overview, events, scenarios, experiments, models, explore, user, item, try_it, upload, shop, sign_in
router = APIRouter(routes=[route for part in (*_PAGES, assets, not_found) for route in part.router.routes])
