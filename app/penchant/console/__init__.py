"""The web console: server-rendered pages over the same functions as the API."""

from fastapi import APIRouter

from penchant.console import assets, explore, models, not_found, overview, sign_in, try_it, upload

_PARTS = overview, models, explore, try_it, upload, sign_in, assets, not_found  # the last takes what is left
router = APIRouter(routes=[route for part in _PARTS for route in part.router.routes])
