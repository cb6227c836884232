from tests.support import world


def test_posting_an_item_keeps_the_fields_left_out(server):
    features = {"genre": ["a", "b"], "year": 1979, "price": 2.5, "kids": False}
    server.post("/items", {"item": "i", "title": "Alien", "features": features, "hidden": True})
    assert server.post("/items", {"item": "i", "title": "Aliens"}) == {"created": 0, "updated": 1, "unchanged": 0}
    assert server.post("/items", {"item": "i", "features": features})["unchanged"] == 1
    assert server.get("/items/i") == {"item": "i", "title": "Aliens", "features": features, "hidden": True}


def test_a_patch_merges_features_and_null_removes_one(server):
    for path, field in ("/items", "item"), ("/users", "user"):
        server.post(path, {field: "x", "features": {"a": 1, "b": 2, "c": 3}})
        changed = server.call("PATCH", f"{path}/x", {"features": {"a": True, "b": None}})
        assert repr(changed["features"]) == repr({"a": True, "c": 3})
        assert "'y'" in server.refused(404, "PATCH", f"{path}/y", json={})


def test_nested_features_are_refused_by_name(server):
    assert "features.size" in server.refused(422, "POST", "/items", json={"item": "i", "features": {"size": {"w": 1}}})


def test_title_search_ignores_case_accents_and_word_order(server):
    titles = ["Amélie of Montmartre", "100% Wolf", "1000 Wolves", "ÉCOLE"]
    server.post("/items", [{"item": n, "title": title} for n, title in enumerate(titles)])

    def found(words):
        return [item["title"] for item in server.get("/items", q=words)["items"]]

    assert found("montmartre AMELIE") == titles[:1]
    assert found("100%") == titles[1:2]
    assert found("école") == titles[3:]


def test_items_and_users_are_paged(server):
    server.post("/ratings", [{"user": n, "item": n, "rating": 3} for n in range(5)])
    for kind in "items", "users":
        first = server.get(f"/{kind}", limit=3)
        rest = server.get(f"/{kind}", limit=3, cursor=first["next_cursor"])
        assert (first[kind] + rest[kind], rest["next_cursor"]) == (server.get(f"/{kind}")[kind], None)
        assert len(rest[kind]) == 2


def test_deleting_a_rated_item_needs_purge(server):
    server.post("/ratings", [{"user": "u", "item": item, "rating": 3} for item in "ij"])
    assert "hidden" in server.refused(409, "DELETE", "/items/i")
    server.call("DELETE", "/items/i", purge=True)
    assert server.get("/users/u")["ratings"] == server.get("/stats")["ratings"] == 1
    assert server.top("stranger") == ["j"]


def test_a_deleted_user_is_gone_at_once_and_starts_afresh(trained):
    before = trained.get("/stats")["ratings"]
    assert set(world.genres(trained.top("horror-fan-0"))) == {"horror"}
    trained.call("DELETE", "/users/horror-fan-0")
    assert trained.get("/stats")["ratings"] == before - 18
    assert trained.get("/ratings", user="horror-fan-0")["ratings"] == []
    assert trained.get("/recommend/horror-fan-0")["items"] == trained.get("/recommend/stranger")["items"]
    for user in "horror-fan-0", "stranger":
        trained.rate(user, "comedy-1", 5)
    assert trained.top("horror-fan-0") == trained.top("stranger")
