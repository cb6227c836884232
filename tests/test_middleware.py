"""The application takes ordinary ASGI middleware."""

import pytest
from fastapi.middleware.cors import CORSMiddleware
from fastapi.testclient import TestClient

from penchant.app import create
from penchant.settings import Settings
from penchant.store.schema import migrate


@pytest.mark.parametrize(("path", "status"), [("/healthz", 200), ("/stats", 200), ("/users/u", 404), ("/jobs/x", 422)])
def test_added_middleware_sees_answers_and_errors(tmp_path, path, status):
    settings = Settings(_env_file=None, data_dir=tmp_path, admin_key="key")
    migrate(settings).close()
    app = create(settings)
    app.add_middleware(CORSMiddleware, allow_origins=["https://shop.example"])
    with TestClient(app) as client:
        answer = client.get(path, headers={"Origin": "https://shop.example", "Authorization": "Bearer key"})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, "https://shop.example")
