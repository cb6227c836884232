"""Input past each limit, sent to a server whose memory is capped, by a client that waits only so long."""

import contextlib
import http.client
import json
import resource
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from penchant import limits
from penchant.serving import answers
from tests.operations.tools import ROOT
from tests.support import world
from tests.support.inline import InlineSite
from tests.support.server import http_client, wait_for

HEADROOM = 2**30
PATIENCE = 120
ROW = {"user": "ada", "item": "alien", "rating": 3}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    site = InlineSite(tmp_path_factory.mktemp("capped"))
    server = site.serve("--no-worker")
    world.fill(server)
    site.run_inline("train", "--algorithm", "pmf")
    api = psutil.Process(server.process.popen.pid)
    api.rlimit(resource.RLIMIT_DATA, (api.memory_info().data + HEADROOM,) * 2)
    server.http.timeout = PATIENCE
    yield server
    site.close()


@pytest.fixture
def server(capped):
    """Nothing that it refuses may be stored, or stop it from answering."""
    before = capped.get("/stats")
    yield capped
    assert capped.get("/stats") == before
    assert len(capped.top("horror-fan-0")) == 10


def numbered(count, value=1):
    return dict.fromkeys(map(str, range(count)), value)


def start_post(server, length, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.http.base_url.port), PATIENCE)
    head = b"POST /ratings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(head + b"Content-Length: %d\r\n\r\n" % length + sent)
    return connection


def test_the_page_on_limits_names_every_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    assert [name for name in vars(limits) if name.isupper() and f"`{name}`" not in page] == []


PAST_A_LIMIT = [
    ("/ratings", [ROW] * (limits.BATCH + 1), "10000"),
    ("/predict", [{"user": 1, "item": 1}] * (limits.BATCH + 1), "10000"),
    ("/ratings", ROW | {"user": "é" * (limits.ID_BYTES // 2 + 1)}, "256"),
    ("/ratings", ROW | {"context": {"note": "x" * limits.CONTEXT_BYTES}}, "1024"),
    ("/items", {"item": "a", "title": "x" * (limits.TEXT_BYTES + 1)}, "4096"),
    ("/items", {"item": "a", "features": numbered(limits.FEATURES + 1)}, "500"),
    ("/users", {"user": "a", "features": {"tags": ["x"] * (limits.LIST_VALUES + 1)}}, "1000"),
    ("/recommend", {"n": limits.LIST_LENGTH + 1}, "1000"),
    ("/recommend", {"offset": limits.LIST_OFFSET + 1}, "10000"),
    ("/recommend", {"candidates": [1] * (limits.BATCH + 1)}, "10000"),
    ("/recommend", {"exclude": [1] * (limits.BATCH + 1)}, "10000"),
    ("/recommend", {"users": [1] * (limits.GROUP + 1)}, "100"),
    ("/recommend", {"where": numbered(limits.CONDITIONS + 1)}, "50"),
    ("/recommend", {"boost": [{"where": {}, "factor": 2}] * (limits.BOOSTS + 1)}, "20"),
    ("/train", {"params": {"rank": 257}}, "256"),
    ("/train", {"params": {"sweeps": 10_001}}, "10000"),
]


def test_input_past_a_limit_is_told_the_limit(server):
    for path, body, limit in PAST_A_LIMIT:
        assert limit in server.refused(422, "POST", path, json=body)


MILLION = 10**6
MOUNTAINS = {
    "empty rows": ("/ratings", lambda: [{}] * 4 * MILLION),
    "unknown fields": ("/ratings", lambda: ROW | numbered(MILLION)),
    "unknown fields in every row": ("/ratings", lambda: [ROW | numbered(150)] * limits.BATCH),
    "bad features in every row": ("/items", lambda: [{"item": 1, "features": numbered(150, {})}] * limits.BATCH),
    "bad features": ("/items", lambda: {"item": 1, "features": numbered(MILLION, {})}),
    "bad filter values": ("/recommend", lambda: {"where": numbered(300, [{}] * limits.BATCH)}),
    "unknown conditions": ("/recommend", lambda: {"boost": [{"where": numbered(50, numbered(1000))}] * 20}),
    "unknown fields in a visitor's ratings": ("/recommend", lambda: {"ratings": [numbered(150)] * limits.BATCH}),
    "unknown parameters": ("/train", lambda: {"params": numbered(MILLION)}),
}


@pytest.mark.parametrize("kind", MOUNTAINS)
def test_a_body_full_of_mistakes_gets_a_short_refusal(server, kind):
    path, body = MOUNTAINS[kind]
    answer = server.http.post(path, content=json.dumps(body(), separators=(",", ":")), headers=JSON)
    assert (answer.status_code, len(answer.content) < 10_000) == (422, True), answer.text[:500]


def test_deep_nesting_is_refused(server):
    assert "nested" in server.refused(422, "POST", "/ratings", content="[" * MILLION, headers=JSON)
    nested = '{"where": {"genre": ' + "[" * 500 + "]" * 500 + "}}"
    assert "where.genre" in server.refused(422, "POST", "/recommend", content=nested, headers=JSON)


def test_a_large_body_is_refused_by_its_stated_length_or_as_it_arrives(server):
    with start_post(server, limits.BODY_BYTES + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    pieces = (b" " * 2**20 for _ in range(limits.BODY_BYTES // 2**20 + 1))
    assert "16 MiB" in server.refused(413, "POST", "/ratings", content=pieces, headers=JSON)


@pytest.mark.parametrize(
    ("start", "filler", "end", "status"),
    [
        (b"GET /healthz HTTP/1.1\r\nPadding: ", limits.HEADER_BYTES - 30, b"", 431),
        (b"GET /", limits.URL_BYTES, b" HTTP/1.1\r\n\r\n", 414),
        (b"?", 0, b"\r\n\r\n", 400),
    ],
)
def test_a_request_that_cannot_be_parsed_gets_a_problem_too(server, start, filler, end, status):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), PATIENCE) as connection:
        connection.sendall(start + b"x" * filler + end)
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        assert answer.status == json.load(answer)["status"] == status


def test_the_queue_of_jobs_is_bounded(server):
    queued = [server.post("/train") for _ in range(limits.QUEUED_JOBS)]
    assert "20 jobs" in server.refused(429, "POST", "/train")
    server.call("DELETE", f"/jobs/{queued[0]['id']}")
    assert server.post("/train")["status"] == "queued"


def test_stalled_clients_take_nobodys_place(server):
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, 2 * limits.WAITING_REQUESTS), most))
    with contextlib.ExitStack() as held:
        for _ in range(limits.WAITING_REQUESTS + 100):
            held.enter_context(start_post(server, 100, b"{"))
        with http_client(server.url) as latecomer:  # the server accepts it after all the others
            assert [latecomer.get("/recommend/u").status_code for _ in range(20)] == [200] * 20


def test_waiting_requests_are_bounded_and_the_health_checks_still_answer(sqlite_site, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_REQUESTS", 20)
    server, row = sqlite_site.serve_inline(worker=False), json.dumps(ROW).encode()
    with contextlib.closing(sqlite_site.database()) as db, db.sole_writer(), contextlib.ExitStack() as held:

        def full():
            held.enter_context(start_post(server, len(row), row))
            return server.http.get("/recommend/u").headers.get("retry-after") == "1"

        wait_for(full, PATIENCE)
        assert "20 requests" in server.refused(429, "GET", "/recommend/u")
        assert server.get("/readyz") == {"status": "ok"}
    wait_for(lambda: server.http.get("/recommend/u").is_success)


def test_waiting_bodies_are_bounded_and_small_ones_still_pass(server):
    with contextlib.ExitStack() as held:
        refusals = select.poll()
        connections = {}
        for _ in range(limits.WAITING_BYTES // limits.BODY_BYTES + 1):
            connection = held.enter_context(start_post(server, limits.BODY_BYTES, b" " * (limits.BODY_BYTES - 1)))
            connections[connection.fileno()] = connection
            refusals.register(connection, select.POLLIN)
        assert connections[refusals.poll(PATIENCE * 1000)[0][0]].recv(12) == b"HTTP/1.1 429"
        assert len(server.listed(user="horror-fan-0")) == 10


def test_a_user_with_100_000_ratings_is_answered_and_does_not_stall_the_others(site, monkeypatch):
    server = site.serve_inline()
    world.fill(server)
    for start in range(0, 100_000, limits.BATCH):
        numbers = range(start, start + limits.BATCH)
        server.post("/ratings", [{"user": "crawler", "item": f"page-{n}", "rating": 1 + n % 5} for n in numbers])
    server.train(algorithm="pmf", activate="always")
    begun, others_served, recommend = threading.Event(), threading.Event(), answers.recommend_json

    def held_for_the_crawler(context, users, *more):
        """However quick the machine, the crawler's list takes until the others have been served."""
        if "crawler" in users:
            begun.set()
            others_served.wait()
        return recommend(context, users, *more)

    monkeypatch.setattr(answers, "recommend_json", held_for_the_crawler)
    server.http.timeout = PATIENCE
    with ThreadPoolExecutor(1) as pool:
        crawlers_list = pool.submit(server.top, "crawler")
        try:
            assert begun.wait(PATIENCE)
            for n in range(3):
                server.rate("horror-fan-0", f"horror-{n}", 1)  # so that no answer comes from the cache
                assert len(server.top("horror-fan-0")) == 10
        finally:
            others_served.set()
        assert len(crawlers_list.result()) == 10
    server.rate("crawler", best := crawlers_list.result()[0], 5)
    assert best not in server.top("crawler")
