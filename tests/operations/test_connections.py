"""HTTP as other clients speak it, over raw sockets."""

import gzip
import http.client
import json
import socket
import time
from contextlib import ExitStack

import pytest

from penchant import limits
from penchant.client import Client
from penchant.errors import PenchantError
from penchant.store import state
from tests.support.server import wait_for

ROW = json.dumps({"user": "ada", "item": "alien", "rating": 5}).encode()
JSON = {"Content-Type": "application/json"}
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"


@pytest.fixture
def server(sqlite_site):
    return sqlite_site.serve_inline(worker=False)


def connect(server):
    return socket.create_connection(("127.0.0.1", server.http.base_url.port), 10)


def head(path, more):
    return b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n%b\r\n" % (path, more)


def answer(connection):
    found = http.client.HTTPResponse(connection)
    found.begin()
    return found.status, json.load(found)


@pytest.mark.parametrize("offer", [H2C, b"Connection: upgrade\r\nUpgrade: websocket\r\n"])
@pytest.mark.parametrize("form", ["whole", "apart", "chunked", "continue"])
def test_an_offer_to_upgrade_is_ignored_and_the_body_is_read(server, offer, form):
    with connect(server) as connection:
        for path, body in (b"/ratings", ROW), (b"/train", b'{"activate": "never"}'):
            length = b"Content-Length: %d\r\n" % len(body)
            if form == "chunked":
                length, body = b"Transfer-Encoding: chunked\r\n", b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
            connection.sendall(
                head(path, offer + length + b"Expect: 100-continue\r\n" * (form == "continue"))
                + body * (form in ("whole", "chunked"))
            )
            if form == "continue":
                assert connection.recv(100).startswith(b"HTTP/1.1 100")
            elif form == "apart":
                server.get("/healthz")  # by now the server has read the head alone
            connection.sendall(body * (form in ("apart", "continue")))
            status, said = answer(connection)
            assert status in (200, 202), said
    assert (said["request"]["activate"], server.get("/stats")["ratings"]) == ("never", 1)


def test_an_option_in_the_url_of_a_route_that_takes_a_body_is_not_ignored(server):
    assert "JSON body" in server.refused(422, "POST", "/train?activate=never")
    assert server.get("/jobs")["jobs"] == []


@pytest.mark.parametrize(
    "sent",
    [
        b"POST /ratings HT",
        head(b"/ratings", b"Content-Length: 99\r\n") + b"{",
        head(b"/import/ratings", b"Content-Length: 99\r\n"),
    ],
)
def test_a_stalled_request_times_out(server, monkeypatch, sent):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.3, raising=False)
    with connect(server) as connection:
        connection.sendall(sent)
        assert answer(connection)[0] == 408


def test_a_client_that_sends_nothing_or_only_drips_is_dropped(server, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.3, raising=False)
    with connect(server) as silent, connect(server) as dripping:
        dripping.sendall(head(b"/ratings", b"Content-Length: 999\r\n"))
        with pytest.raises(ConnectionError):
            wait_for(lambda: time.sleep(0.05) or dripping.sendall(b" "), 10)
        assert silent.recv(1) == b""


def test_a_client_that_stops_reading_is_dropped(server, monkeypatch):
    for batch in range(4):
        server.post("/items", [{"item": f"{batch}-{n}", "title": "x" * 4000} for n in range(1500)])
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.3, raising=False)
    with connect(server) as connection:
        connection.sendall(b"GET /export/items HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
        with pytest.raises(ConnectionError):
            wait_for(lambda: connection.sendall(b"\r\n"), 10)


def test_exports_are_bounded_and_one_that_is_abandoned_gives_its_place_back(server):
    for batch in range(4):
        server.post("/items", [{"item": f"{batch}-{n}", "title": "x" * 4000} for n in range(1500)])
    with ExitStack() as held:
        for _ in range(limits.EXPORTS):
            held.enter_context(connection := connect(server)).sendall(
                b"GET /export/items HTTP/1.1\r\nHost: localhost\r\n\r\n"
            )
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert "8 exports" in server.refused(429, "GET", "/export/users")
    wait_for(lambda: server.http.get("/export/users").is_success, 20)


def test_a_gzipped_body_is_read_within_the_limit(server):
    packed = JSON | {"Content-Encoding": "gzip"}
    assert server.http.post("/ratings", content=gzip.compress(ROW), headers=packed).json()["created"] == 1
    bomb = gzip.compress(b" " * (limits.BODY_BYTES + 1))
    assert "16 MiB" in server.refused(413, "POST", "/ratings", content=bomb, headers=packed)
    assert "gzip" in server.refused(422, "POST", "/ratings", content=gzip.compress(ROW)[:-9], headers=packed)
    assert "Content-Encoding" in server.refused(422, "POST", "/ratings", content=gzip.compress(ROW), headers=JSON)
    assert "gzip" in server.refused(415, "POST", "/ratings", content=ROW, headers=JSON | {"Content-Encoding": "br"})


@pytest.mark.parametrize(("path", "methods"), [("/ratings", "DELETE, GET, POST"), ("/items/a", "DELETE, GET, PATCH")])
def test_a_405_names_every_method(server, path, methods):
    assert server.http.put(path).headers["allow"] == methods


def test_the_client_raises_a_plain_error_for_a_500(server, monkeypatch):
    monkeypatch.setattr(state, "stats", lambda _: 1 / 0)
    with Client(server.url) as client, pytest.raises(PenchantError, match="unexpected") as raised:
        client.stats()
    assert type(raised.value) is PenchantError
