"""The manual's script for a browser, on a real page of another origin."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import Error, expect

KEY, USER = "the-admin-key", "horror-fan-0"
SCRIPT = re.search(r"```html\n(.+?)```", (Path(__file__).parents[2] / "docs/browsers.md").read_text(), re.DOTALL)[1]
FETCH = "([url, token]) => fetch(url, {headers: {Authorization: `Bearer ${token}`}}).then(answer => answer.status)"


@contextmanager
def origin(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{pages.server_port}"
        pages.shutdown()


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
def test_only_a_named_origin_may_call_and_only_for_its_user(trained_site, page, tmp_path, key):
    with origin(tmp_path) as shop, origin(tmp_path) as stranger:
        server = trained_site.serve_inline(worker=False, admin_key=key, cors_origins=shop)
        token, (first, second) = server.post("/tokens", {"user": USER})["token"], server.top(USER, n=2)
        server.call("PATCH", f"/items/{second}", {"title": "<b>Bold</b>"})
        filled = (
            SCRIPT.replace("http://127.0.0.1:8000", server.url).replace("TOKEN", token).replace('"ada"', f'"{USER}"')
        )
        (tmp_path / "index.html").write_text(filled)

        page.goto(shop)
        expect(page.get_by_role("button", name="<b>Bold</b>")).to_be_visible()
        clicked = page.get_by_role("button", name=server.get(f"/items/{first}")["title"], exact=True)
        clicked.click()
        expect(clicked).to_have_count(0)
        assert [event["item"] for event in server.get("/events", user=USER)["events"]] == [first]
        assert page.evaluate(FETCH, [f"{server.url}/recommend/ada", token]) == 403
        assert page.evaluate(FETCH, [f"{server.url}/stats", ""]) == (401 if key else 403)
        flood = f"given => Promise.all(Array.from({{length: 400}}, () => ({FETCH})(given)))"
        assert set(page.evaluate(flood, [f"{server.url}/recommend/{USER}", token])) == {200, 429}

        page.goto(f"{stranger}/no-such-page")
        with pytest.raises(Error, match="Failed to fetch"):
            page.evaluate(FETCH, [f"{server.url}/recommend/{USER}", token])
