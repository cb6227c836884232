"""Signing in through a real proxy, over HTTPS."""

import os
import shutil
import socket
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from tests.console.tools import button
from tests.support.server import free_port, start, wait_for

CADDYFILE = """{{
    admin off
    auto_https disable_redirects
    skip_install_trust
    default_bind 127.0.0.1
}}
https://127.0.0.1:{port} {{
    tls internal
    reverse_proxy {upstream}
}}
"""


@pytest.fixture
def proxied(sqlite_site, tmp_path):
    if not shutil.which("caddy"):
        pytest.skip("Caddy is not on PATH")
    server, port = sqlite_site.serve_inline(worker=False, admin_key="open sesame"), free_port()
    (tmp_path / "Caddyfile").write_text(CADDYFILE.format(port=port, upstream=server.url))
    own = {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    proxy = start(["caddy", "run"], tmp_path, os.environ | own)

    def answers():
        assert proxy.popen.poll() is None, proxy.log
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return "certificate obtained" in proxy.log

    try:
        wait_for(answers)
        yield server, f"https://127.0.0.1:{port}"
    finally:
        proxy.kill()


@pytest.mark.parametrize(("path", "heading"), [("/console", "Add your first"), ("/console/explore?q=alien", "Explore")])
def test_signing_in_leads_back_to_the_page_that_was_asked_for(proxied, page, path, heading):
    server, url = proxied
    page.goto(url + path)
    for key in "wrong", "open sesame":
        page.get_by_label("Admin key").fill(key)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("Sign in" if key == "wrong" else heading)
    [cookie] = page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    assert page.evaluate("fetch('/stats').then(answer => answer.status)") == 401

    page.goto(f"{url}/console/scenario")
    page.get_by_label("Name").fill("home")
    button(page, "Save").click()
    expect(page.locator("#call")).to_contain_text(f"curl '{url}/recommend/")
    assert server.get("/scenarios/home")["options"] == {}
    button(page, "Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.context.cookies() == []
