"""Descriptions and embeddings, and a catalogue that changes while it is served."""

import random
import threading

import pytest

from penchant import metrics
from penchant.serving import catalogue, served_model
from penchant.store import jobs, state
from tests.support import world
from tests.support.server import wait_for

NEW = [{"item": f"{genre}-new", "title": f"The new {genre}"} for genre in world.GENRES]


def similar(server, item, **query):
    return [entry["item"] for entry in server.get(f"/similar/{item}", **query)["items"]]


def misses():
    return metrics.CACHE["miss"]._value.get()


def test_a_description_and_an_embedding_are_kept_exactly_until_they_are_nulled(server):
    item = {"item": "i", "title": None, "features": {}, "hidden": False}
    described = item | {"description": "<p>Né &amp; 'x'</p>" * 5000, "embedding": [0.1, -2, 1e-300]}
    server.post("/items", described)
    assert server.post("/items", described)["unchanged"] == server.post("/items", item)["unchanged"] == 1
    assert server.get("/items/i") == server.get("/items")["items"][0] == described
    assert server.call("PATCH", "/items/i", {"description": None, "embedding": None}) == server.get("/items/i") == item


@pytest.mark.parametrize(
    ("embedding", "cause"),
    [
        ("[1, 2, 3]", "item 'bad' has 3 numbers, but the stored ones have 2"),
        ("[1, NaN]", "finite"),
        ("[1, 1e999]", "finite"),
        ('[1, "2"]', "number"),
        ("[0, 0]", "all zeros"),
        ("[]", "at least 1"),
        (str([1] * 5000), "at most 4096"),
    ],
)
def test_a_bad_embedding_is_refused_with_its_whole_batch(server, embedding, cause):
    server.post("/items", {"item": "first", "embedding": [1, 0]})
    body = f'[{{"item": "good", "embedding": [0, 1]}}, {{"item": "bad", "embedding": {embedding}}}]'
    detail = server.refused(422, "POST", "/items", content=body, headers={"Content-Type": "application/json"})
    assert cause in detail
    assert server.get("/stats")["items"] == 1


def test_embeddings_may_change_their_length_all_at_once(trained):
    def post(*vectors):
        trained.post("/items", [{"item": name, "embedding": own} for name, own in zip("abc", vectors, strict=True)])

    post([1, 0], [0, 1], [1, 0.1])
    assert similar(trained, "a", n=1) == ["c"]
    post([1, 0, 0], [1, 0, 0.1], [0, 1, 0])
    assert similar(trained, "a", n=1) == ["b"]


def test_similar_goes_by_content_before_any_action_and_follows_edits(server):
    texts = {"kettle": "It boils water.", "boots": "Leather, for long walks.", "urn": "Boils ten litres of water."}
    server.post("/items", [{"item": item, "description": text} for item, text in texts.items()])
    [first, _] = server.get("/similar/kettle")["items"]
    assert (first["item"], first["source"]) == ("urn", "features")
    server.call("PATCH", "/items/kettle", {"description": "A leather bag for walks."})
    assert similar(server, "kettle") == ["boots", "urn"]
    assert server.listed(events=[{"item": "boots", "type": "view"}], n=1) == ["kettle"]
    assert (
        server.post("/recommend", {"events": [{"item": "boots", "type": "view"}]})["items"][0]["source"] == "features"
    )


def test_a_posted_item_counts_at_once(trained):
    assert "horror-new" not in trained.top("horror-fan-0")
    trained.post("/items", [entry | {"features": {"genre": entry["item"].split("-")[:1]}} for entry in NEW])
    listed = {entry["item"]: entry for entry in trained.get("/recommend/horror-fan-0", explain=True)["items"]}
    assert [item for item in listed if item.endswith("new")] == ["horror-new"]
    assert {reason["content"] for reason in listed["horror-new"]["because"]} == {True}
    assert list(listed) == trained.top("horror-fan-0")
    assert set(world.genres(similar(trained, "comedy-new"))) == {"comedy"}
    trained.rate("ada", "drama-new", 5)
    assert set(world.genres(trained.top("ada", n=5))) == {"drama"}


def test_exploring_is_steady_for_one_user_and_differs_between_users(trained):
    trained.post("/items", [{"item": f"horror-new-{n}", "title": "A horror"} for n in range(20)])
    whole = trained.get("/recommend/horror-fan-0", explore=0.2, n=20)["items"]
    pages = [trained.top("horror-fan-0", explore=0.2, n=5, offset=offset) for offset in range(0, 20, 5)]
    assert [item for page in pages for item in page] == [entry["item"] for entry in whole]
    assert sum(entry["source"] == "explore" for entry in whole) == 4
    shown = {item for fan in range(0, 90, 3) for item in trained.top(f"horror-fan-{fan}", explore=1, n=3)}
    assert len(shown) >= 18
    assert len({tuple(trained.top(f"stranger-{n}", explore=1, n=3)) for n in range(5)}) > 1


def test_an_edit_refolds_only_the_users_who_have_the_item(trained):
    trained.post("/items", NEW)
    trained.rate("ada", "drama-new", 5)
    trained.top("ada"), trained.top("horror-fan-0")
    before = misses()
    trained.call("PATCH", "/items/drama-new", {"title": "A comedy after all"})
    trained.call("PATCH", "/items/comedy-3", {"hidden": True})
    trained.post("/items", {"item": "another", "title": "Another"})
    trained.top("horror-fan-0")
    assert misses() == before
    assert set(world.genres(trained.top("ada", n=3))) == {"comedy"}
    assert misses() == before + 1


@pytest.mark.parametrize("large", [False, True])
def test_after_any_edits_a_process_answers_as_a_new_one_does(trained_site, monkeypatch, large):
    """With so little room, the model is rebuilt several times on the way."""
    monkeypatch.setattr(served_model, "LEAST_SPARE", 4)
    monkeypatch.setattr(catalogue, "LARGE", 0 if large else 10_000)
    server, draw = trained_site.serve_inline(worker=False), random.Random(0)
    items = [entry["item"] for entry in world.items()[::6]] + [f"new-{n}" for n in range(25)]
    queries = [{}, {"offset": 3}, {"where": "genre:comedy"}, {"where": "year>=2010"}, {"order": "newest"}]

    def answers(of):
        lists = [of.get(f"/recommend/{user}", **query) for user in ("ada", "horror-fan-0") for query in queries]
        return [
            [(entry["item"], entry["title"]) for entry in one["items"]] for one in (*lists, of.get("/similar/new-0"))
        ]

    server.post("/items", {"item": "new-0", "title": "Drama"})
    server.rate("ada", "new-0", 5)
    for turn in range(1, 81):
        genre, item = draw.choice(world.GENRES), draw.choice(items)
        features = {"genre": [genre], "year": draw.randrange(1990, 2020)}
        change = draw.choice([{"title": f"{genre} {turn}"}, {"features": features}, {"hidden": draw.random() < 0.5}])
        server.post("/items", {"item": item, **change})
        seen = answers(server)
        if turn % 20 == 0:
            assert seen == answers(trained_site.serve_inline(worker=False))


def test_a_process_that_fell_behind_the_log_reads_the_items_again(trained, monkeypatch):
    monkeypatch.setattr(state, "LOGGED_CHANGES", 4)
    [first] = trained.top("horror-fan-0", n=1)
    trained.call("PATCH", f"/items/{first}", {"hidden": True})
    for entry in NEW * 2:
        trained.post("/items", entry | {"description": str(random.random())})
    assert first not in trained.top("horror-fan-0")
    assert "drama-new" in trained.top("ada", order="newest")


def test_a_retrain_learns_descriptions_and_an_edit_of_one_makes_it_due(trained):
    trained.post("/items", [{"item": f"drama-{n}", "description": "A lighthouse keeper"} for n in range(10)])
    assert trained.get("/stats")["changes_since_training"] == 10
    trained.train()
    trained.post("/items", {"item": "new", "description": "The lighthouse"})
    assert set(world.genres(trained.listed(ratings=[{"item": "new", "rating": 5}], n=5))) == {"drama"}


def test_a_large_catalogue_is_served_while_an_automatic_retrain_is_joined_with_it(trained_site, monkeypatch):
    server, release, build = trained_site.serve_inline(), threading.Event(), served_model.ServedModel.__init__
    [first] = server.top("horror-fan-0", n=1)
    monkeypatch.setattr(catalogue, "LARGE", 0)
    monkeypatch.setattr(served_model.ServedModel, "__init__", lambda *given: (release.wait(60), build(*given))[1])
    trained_site.database().write(jobs.submit_if_idle)
    wait_for(lambda: server.get("/stats")["model_version"] == 2)
    assert server.get("/recommend/horror-fan-0")["model_version"] == 1
    server.call("PATCH", f"/items/{first}", {"hidden": True})
    assert first not in server.top("horror-fan-0")
    release.set()
    wait_for(lambda: server.get("/recommend/horror-fan-0")["model_version"] == 2)
    assert first not in server.top("horror-fan-0", n=100)
    assert server.train() == server.get("/recommend/horror-fan-0")["model_version"]
