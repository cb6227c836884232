"""Templates, and how they spell values. Everything is escaped: no template or helper marks text as safe."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from penchant import limits
from penchant.console import charts
from penchant.schemas.files import Dates
from penchant_models.config import Choice

COOKIE = "penchant_sign_in"
STATIC = Path(__file__).with_name("static")
_UNITS = ("day", 86400), ("hour", 3600), ("minute", 60)


def render(request: Request, page: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{page}.html").render(request=request, **values), status)


def url(page: str, /, **query: object) -> str:
    """Ids travel in the query, because browsers rewrite `..` in a path, and line breaks in a form's field."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"/console/{page}?{given}".removesuffix("?")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _ago(instant: datetime) -> str:
    seconds = int((datetime.now(UTC) - instant).total_seconds())
    return next((f"{_counted(seconds // size, unit)} ago" for unit, size in _UNITS if seconds >= size), "just now")


def _figure(value: float | None, form: str = ".4f") -> str:
    return "–" if value is None else format(value, form)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(counted=_counted, ago=_ago, figure=_figure)
_TEMPLATES.globals.update(
    url=url,
    limits=limits,
    cookie=COOKIE,
    charts=charts,
    date_forms=get_args(Dates),
    algorithms=[name for name in get_args(Choice) if name != "auto"],
    static_digest=hashlib.sha256(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))).hexdigest()[:12],
)
