"""Templates, and how they spell values. Everything is escaped: no template or helper marks text as safe."""

import hashlib
import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from pydantic_core import to_json

from penchant import limits
from penchant.console import advice, charts
from penchant.schemas.files import Dates, counted
from penchant_models.config import Choice

COOKIE = "penchant_sign_in"
STATIC = Path(__file__).with_name("static")
_UNITS = ("day", 86400), ("hour", 3600), ("minute", 60)


def render(request: Request, page: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(TEMPLATES.get_template(f"{page}.html").render(request=request, **values), status)


def url(page: str, /, **query: object) -> str:
    """Ids travel in the query, because browsers rewrite `..` in a path, and line breaks in a form's field."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"/console/{page}?{given}".removesuffix("?")


def _ago(instant: datetime) -> str:
    seconds = int((datetime.now(UTC) - instant).total_seconds())
    return next((f"{counted(seconds // size, unit)} ago" for unit, size in _UNITS if seconds >= size), "just now")


def _figure(value: float | None, form: str = ".4f") -> str:
    return "–" if value is None else format(value, form)


def _short(count: float) -> str:
    return next((f"{count / size:g}{unit}" for unit, size in (("M", 1e6), ("k", 1e3)) if count >= size), f"{count:g}")


def _visible(text: str) -> str:
    """An id of spaces alone would make a link that nobody can see."""
    return text if text.strip() else ascii(text)


def _json(value: object) -> str:
    return to_json(value).decode()


def _curl(request: Request, path: str) -> str:
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    key = ' -H "Authorization: Bearer $KEY"' if COOKIE in request.cookies else ""
    return f"curl {shlex.quote(f'{scheme}://{request.url.netloc}{path}')}{key}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(counted=counted, ago=_ago, figure=_figure, short=_short, visible=_visible, json=_json)
TEMPLATES.globals.update(
    url=url,
    curl=_curl,
    limits=limits,
    cookie=COOKIE,
    charts=charts,
    advice=advice,
    date_forms=get_args(Dates),
    algorithms=[name for name in get_args(Choice) if name != "auto"],
    static_digest=hashlib.sha256(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))).hexdigest()[:12],
)
