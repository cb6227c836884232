import pytest

from tests.support import world


def predict(server, user, item, **query):
    return server.get("/predict", user=user, item=item, **query)


def test_an_empty_service_answers(server):
    found = predict(server, "u", "i")
    assert (found["model_version"], found["source"]) == (None, "popular")
    assert 1 <= found["low"] <= found["rating"] <= found["high"] <= 5
    assert server.post("/predict", []) == {"model_version": None, "predictions": []}
    assert server.top("u") == server.get("/similar/i")["items"] == server.get("/onboard/u")["items"] == []


def test_every_model_of_a_version_knows_the_tastes(trained):
    ratings = set()
    for algorithm in "pmf", "cpmf", "fm":
        loved, hated = (
            predict(trained, "horror-fan-0", item, algorithm=algorithm) for item in ("horror-20", "drama-20")
        )
        assert 5 > loved["rating"] > 3.5 > 2.8 > hated["rating"] > 1
        ratings.add(loved["rating"])
    assert len(ratings) == 3


def test_a_batch_keeps_its_order_and_equals_single_calls(trained):
    pairs = [
        {"user": u, "item": i}
        for i in ("drama-3", "unknown", "horror-9")
        for u in ("drama-fan-2", "nobody", "horror-fan-0")
    ]
    for pair, found in zip(pairs, trained.post("/predict", pairs)["predictions"], strict=True):
        single = predict(trained, **pair)
        del single["model_version"]
        assert found == pytest.approx(single, abs=1e-4)


def test_a_rating_shapes_the_next_prediction_and_deleting_it_undoes_that(trained):
    before = predict(trained, "new", "horror-5")
    trained.rate("new", "horror-1", 5)
    liked = predict(trained, "new", "horror-5")
    trained.rate("new", "horror-1", 1)
    assert liked["rating"] > before["rating"] > predict(trained, "new", "horror-5")["rating"]
    assert (before["source"], liked["source"]) == ("popular", "personal")
    trained.call("DELETE", "/ratings", user="new", item="horror-1")
    assert predict(trained, "new", "horror-5") == before


def test_the_interval_is_wider_for_a_stranger(trained):
    known, stranger = predict(trained, "horror-fan-0", "horror-20"), predict(trained, "stranger", "horror-20")
    assert stranger["high"] - stranger["low"] > known["high"] - known["low"]


def test_items_and_users_added_after_training_are_judged_by_their_features(server):
    world.fill(server)
    server.post(
        "/users", [{"user": f"{world.GENRES[n % 3]}-fan-{n}", "features": {"club": n % 3 == 0}} for n in range(240)]
    )
    server.train(algorithm="fm")
    server.post("/items", [{"item": f"new-{genre}", "features": {"genre": [genre]}} for genre in world.GENRES])
    assert (
        predict(server, "horror-fan-0", "new-horror")["rating"]
        > predict(server, "horror-fan-0", "new-drama")["rating"] + 1
    )
    server.post("/users", {"user": "member", "features": {"club": True, "unseen": 1e9}})
    assert predict(server, "member", "horror-1")["rating"] > predict(server, "member", "drama-1")["rating"] + 1
    assert predict(server, "member", "horror-1")["source"] == "features"


def test_context_shifts_predictions(server):
    rows = [
        {"user": u, "item": i, "rating": 2 + (u + i) % 2 + 2 * (day == "sun"), "context": {"day": day}}
        for u in range(40)
        for i in range(10)
        for day in ("mon", "sun")
    ]
    server.post("/ratings", rows)
    server.train()
    asked = [{"user": 1, "item": 1, "context": {"day": day}} for day in ("mon", "sun", "never-seen")]
    monday, sunday, unseen = (found["rating"] for found in server.post("/predict", asked)["predictions"])
    assert monday + 1.5 < sunday
    assert monday <= unseen <= sunday
