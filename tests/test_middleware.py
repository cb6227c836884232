"""The application takes ordinary ASGI middleware."""

import pytest
from fastapi.middleware.cors import CORSMiddleware

from penchant.app import create
from penchant.store.schema import migrate
from tests.support.inline import listening
from tests.support.server import http_client


@pytest.mark.parametrize(("path", "status"), [("/healthz", 200), ("/stats", 200), ("/users/u", 404), ("/jobs/x", 422)])
def test_added_middleware_sees_answers_and_errors(sqlite_site, path, status):
    settings = sqlite_site.configured(admin_key="key")
    migrate(settings).close()
    app = create(settings)
    app.add_middleware(CORSMiddleware, allow_origins=["https://shop.example"])
    with listening(app) as url, http_client(url) as client:
        answer = client.get(path, headers={"Origin": "https://shop.example", "Authorization": "Bearer key"})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, "https://shop.example")
