import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import ValidationError

from penchant import client as client_module
from penchant import limits
from penchant.client import Client
from penchant.errors import Conflict, Invalid, NotFound, Unavailable
from tests.support import world


@pytest.fixture
def client(server):
    with Client(server.url, batch_size=1000) as made:
        yield made


@pytest.fixture
def lossy(server, monkeypatch):
    """A client behind a proxy that loses the first answer, and then calls `meanwhile`."""
    monkeypatch.setattr(client_module, "FIRST_PAUSE_SECONDS", 0.01)

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            answer = server.http.post(self.path, content=body, headers={"content-type": "application/json"})
            made.sent += 1
            if made.sent == 1:
                made.meanwhile()
                return
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy, Client(f"http://127.0.0.1:{proxy.server_port}") as made:
        made.sent, made.meanwhile = 0, lambda: None
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield made
        proxy.shutdown()


def test_from_ratings_to_lists(client):
    rows = world.ratings()
    assert client.add_items(world.items()).created == 90
    assert client.add_ratings(iter(rows)).created == len(rows) == client.stats().ratings
    assert len(list(client.ratings())) == len(rows)
    version = client.train().model_version
    assert client.activate(version).pinned
    assert [kept.version for kept in client.models()] == [version]

    listed = client.recommend("horror-fan-0", n=3, where={"genre": "drama"})
    assert (listed.model_version, world.genres(entry.item for entry in listed.items)) == (version, ["drama"] * 3)
    assert len(client.similar("horror-0", n=2).items) == len(client.onboard("new", n=2).items) == 2
    predicted = client.predict_many({"user": row["user"], "item": row["item"]} for row in rows).predictions
    assert [one.item for one in predicted] == [row["item"] for row in rows]
    assert client.predict(rows[-1]["user"], rows[-1]["item"]).rating == pytest.approx(predicted[-1].rating, abs=1e-4)


@pytest.mark.parametrize("name", ["a/b", "..", "50%", "a?b#c", "é", 7])
def test_any_id_can_be_read_and_deleted(client, name):
    client.add_users([{"user": name, "features": {"age": 7}}])
    client.rate(name, name, 4, context={"day": "Mon"})
    assert client.change_item(name, hidden=True).hidden
    client.add_items([{"item": name, "title": "T"}])
    assert (client.item(name).hidden, client.user(name).features) == (True, {"age": 7})
    with pytest.raises(Conflict):
        client.delete_item(name)
    assert client.delete_rating(name, name).deleted == client.delete_item(name).deleted == 1
    client.delete_user(name)
    with pytest.raises(NotFound):
        client.user(name)


def test_refusals_name_their_cause(client):
    with pytest.raises(Invalid, match="outside the scale"):
        client.rate("a", "x", 9)
    with pytest.raises(ValidationError, match="rating"):
        client.rate("a", "x", float("nan"))


def test_batches_stay_under_the_body_limit(client):
    features = {f"text{n}": "x" * 4000 for n in range(50)}
    count = limits.BODY_BYTES // 200_000 + 2
    assert client.add_users({"user": n, "features": features} for n in range(count)).created == count


def test_a_retry_cannot_overwrite_a_newer_rating(server, lossy):
    lossy.meanwhile = lambda: server.rate("ada", "alien", 5)
    assert lossy.rate("ada", "alien", 1).unchanged == 1
    assert (lossy.sent, server.get("/ratings")["ratings"][0]["rating"]) == (2, 5)


def test_training_is_not_asked_for_twice(server, lossy):
    server.rate("ada", "alien", 5)
    with pytest.raises(Unavailable):
        lossy.train()
    (job,) = server.get("/jobs")["jobs"]
    assert (lossy.sent, server.finish(job)["status"]) == (1, "succeeded")
