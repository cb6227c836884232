"""What the console's tests share."""

import html
import re
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect

on_sqlite = pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
everywhere = pytest.mark.parametrize(
    ("new_site", "browser"), [("sqlite", "chromium"), ("postgresql", "chromium"), ("sqlite", "firefox")], indirect=True
)


def words(answer, status=200):
    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8"), answer.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", answer.text)).split())


def text(server, path, status=200, **query):
    return words(server.http.get(path, params=query or None), status)


def visit(page, server, path=""):
    """Waits until the page's script is running."""
    page.goto(f"{server.url}/console/{path}" if path else server.url)
    expect(page.locator("body")).to_have_attribute("data-touch", "live")


def listed(scope):
    return scope.locator("[data-item]").evaluate_all("rows => rows.map(row => row.dataset.item)")


def card(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading, exact=True))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("q=[^&]"))


class Line(socketserver.ThreadingTCPServer):
    """A proxy in front of the server, which can hold back what the browser sends."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self._upstream = f"http://127.0.0.1:{self.server_address[1]}", server.http.base_url.port
        self._is_free, self.posts = threading.Event(), 0
        self._is_free.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def slow(self):
        """Counts the posts from here on."""
        self._is_free.clear()
        self.posts = 0
        yield
        self._is_free.set()

    def finish_request(self, request, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._upstream)) as upstream:
            while sender := select.select([request, upstream], [], [])[0][0]:
                if not (data := sender.recv(2**16)):
                    return
                self.posts += data.startswith(b"POST ")
                self._is_free.wait()
                (upstream if sender is request else request).sendall(data)
