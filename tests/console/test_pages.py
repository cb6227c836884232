"""What the pages say, on both databases."""

import html
import json
import re

import pytest

from penchant.console.routing import FORM_BYTES
from penchant.store import browsing

PAGES = ["/", "/console/models", "/console/explore", "/console/explore?q=a", "/console/try", "/console/import"]


def text(server, path, status=200, **query):
    answer = server.http.get(path, params=query or None)
    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8"), answer.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", answer.text)).split())


def test_every_page_opens_with_no_data_with_one_rating_and_with_its_model(server):
    assert "Add your first ratings" in "".join(text(server, path) for path in PAGES)
    server.rate("ada", "alien", 5)
    server.post("/items", {"item": "dune"})
    paths = [*PAGES, "/console/user?id=ada", "/console/item?id=alien", "/console/item?id=dune"]
    assert "No model is live yet" in "".join(text(server, path) for path in paths)
    server.train()
    assert "too little data" in "".join(text(server, path) for path in paths)


def test_models_shows_the_leaderboard_and_the_gate(trained):
    [version] = trained.get("/models")["models"]
    shown = text(trained, "/console/models")
    assert version["decision"]["reason"] in shown
    assert all(f"{entry['metrics']['ndcg']:.4f}" in shown for entry in version["leaderboard"])


def test_a_failed_job_is_shown_with_its_cause(server):
    assert server.http.post("/console/train").status_code == 303
    job = server.finish(server.get("/jobs")["jobs"][0])
    assert all(job["error"] in text(server, path) for path in ("/", "/console/models"))


def test_a_users_ratings_are_sorted_as_asked(server):
    for day, (item, stars) in enumerate({"middle": 3, "worst": 1, "best": 5, "newest": 2}.items(), 1):
        server.rate("ada", f"<{item}>", stars, timestamp=f"2020-01-0{day}T00:00:00Z")
    for sort in "best", "worst", "newest":
        assert re.search("<(.+?)>", text(server, "/console/user", id="ada", sort=sort))[1] == sort


def test_an_exact_id_comes_before_other_matches(server):
    others = [f"{number}-7" for number in range(20)]
    server.post("/items", [*({"item": name, "title": name} for name in others), {"item": "7", "title": "Seven"}])
    server.post("/users", [{"user": name} for name in (*others, "7")])
    assert re.search("Users 7 0 ratings 0-7 .* Items Seven 7-7 0-7", text(server, "/console/explore", q="7"))
    assert "No user matches" in text(server, "/console/explore", q="%")


@pytest.mark.parametrize("path", ["/console/explore", "/console/try"])
def test_a_short_title_is_found_among_the_many_that_contain_it(server, path):
    titles = [*(f"Super {number}" for number in range(20)), "Cup", "Seven Up", "Up in the Air (2009)", "Úp (2009)"]
    server.post("/items", [{"item": number, "title": title} for number, title in enumerate(titles)])
    assert re.search(r"Úp \(2009\) .*Up in the Air .*Seven Up .*Cup .*Super 0", text(server, path, q="UP"))


def test_the_stars_span_any_scale(server):
    server.call("PATCH", "/settings", {"rating_min": -10, "rating_max": 10})
    server.rate("ada", "alien", 0)
    stars = re.findall(r'class="star" [^>]* aria-label="(.+?)"', server.http.get("/console/try").text)
    assert stars == ["-10", "-5", "0", "5", "10"]
    assert "Your ratings alien 0" in text(server, "/console/try", given='{"alien": 0}')


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("nowhere", {}, 404, "no page /console/nowhere"),
        ("user", {"id": "nobody"}, 404, "no user 'nobody'"),
        ("user", {"id": "ada", "against": 99}, 404, "no version 99"),
        ("user", {"id": "ada", "page": 0}, 422, "page:"),
        ("item", {"id": "a\0b"}, 422, "NUL"),
        ("try", {"given": "{"}, 422, "JSON"),
        ("try", {"given": '{"alien": NaN}'}, 422, "alien"),
        ("try", {"given": '{"alien": 9}'}, 422, "outside the scale"),
        ("try", {"given": json.dumps(dict.fromkeys(range(101)))}, 422, "at most 100"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(server, path, query, status, cause):
    server.rate("ada", "alien", 5)
    assert cause in text(server, f"/console/{path}", status, **query)


def test_the_consoles_own_folder_leads_to_the_overview(server):
    assert server.http.get("/console").headers["location"] == "/"


def test_an_upload_takes_the_options_of_an_import(server):
    def upload(status, **fields):
        file = {"file": ("<b>.csv", "alien,ada,5\nheat,ada,never\n")}
        answer = server.http.post("/console/import", files=file, data={"kind": "ratings", **fields})
        assert answer.status_code == status, answer.text
        return answer.text

    assert "must be two numbers" in upload(422, scale="5")
    assert "line 2" in upload(422, columns="item,user,rating")
    assert "&lt;b&gt;.csv" in upload(200, columns="item,user,rating", header="no", skip_invalid="on", sheet="")
    assert [(row["user"], row["item"]) for row in server.get("/ratings")["ratings"]] == [("ada", "alien")]


def test_an_upload_may_be_larger_than_a_form(server):
    file = {"file": ("ratings.csv", "ada,alien,5\n" * (FORM_BYTES // 10))}
    assert "1 created" in server.http.post("/console/import", files=file, data={"kind": "ratings"}).text


def test_the_console_is_not_in_the_openapi_document(server):
    assert not [path for path in server.get("/openapi.json")["paths"] if path == "/" or "console" in path]


def test_a_large_histogram_comes_from_a_sample_of_all_the_users(shared, server, monkeypatch):
    rows = [
        {"user": f"{user:03}", "item": item, "rating": 1 + user // 100} for user in range(200) for item in range(10)
    ]
    server.post("/ratings", rows)
    db = shared[0].database()
    assert db.read(browsing.rating_counts) == {1: 1000, 2: 1000}
    monkeypatch.setattr(browsing, "SAMPLE", 200)
    assert db.read(browsing.rating_counts) == {1: 100, 2: 100}
    db.close()
