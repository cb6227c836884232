import csv
import io
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.errors import Conflict
from penchant.files import exporting
from penchant.files.formats import formulas
from penchant.schemas.ratings import NewRating
from penchant.store import bulk, ratings
from tests.support import world

IDS = [
    *("007", "7", "7.0", "1.5E+10", "NA", "null", "user", "Total", "-", "é", "e\u0301", "a,b", 'a"b', 'a\\"b', "a|b"),
    *(
        "=1+1",
        "+1",
        "@a",
        "'=1",
        "'",
        "'a",
        '="7"',
        " a",
        "a ",
        "a '",
        " ",
        "\t",
        "a\nb",
        "a\r",
        "a\u2028b",
        "{}",
        "17:",
    ),
]
VALUES = {"code": "007", "seven": 7, "whole": 7.0, "true": True, "word": "true", "empty": "", "na": "NA", "=x": "=a|b"}
FEATURES = VALUES | {"one": ["a"], "none": [], "piped": ["a|b"], "big": 10**20, "third": 1 / 3}


def fill(server):
    titles = [None, "", *IDS]
    server.post("/items", [{"item": i, "title": titles[n], "hidden": n % 2 == 0} for n, i in enumerate(IDS)])
    server.post("/items", {"item": "unrated", "features": FEATURES})
    server.post("/users", [{"user": "idle", "features": FEATURES}, {"user": "blank"}])
    server.post("/ratings", [{"user": name, "item": name, "rating": 4 / 3} for name in IDS])
    for moment, context in (("1969-07-20T20:17:40.000001Z", VALUES), (0, {"n": 7}), ("2020-01-01", {"n": "7"})):
        server.rate("7", "7", 5, timestamp=moment, context=context)


def spelled(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_export_then_import_reproduces_everything(server, importer, form):
    fill(server)
    for kind in ("ratings", "items", "users"):
        importer.load(server.http.get(f"/export/{kind}", params={"format": form}).content, kind)
    assert spelled(row.model_dump(mode="json") for row in importer.ratings()) == spelled(
        server.get("/ratings")["ratings"]
    )
    assert spelled(row.model_dump() for row in importer.items().values()) == spelled(server.get("/items")["items"])
    assert spelled([importer.users()]) == spelled(
        [{row["user"]: row["features"] for row in server.get("/users")["users"]}]
    )


def test_no_cell_of_a_csv_is_a_formula(server):
    fill(server)
    for kind in ("ratings", "items", "users", "recommendations"):
        cells = [cell for row in csv.reader(io.StringIO(server.http.get(f"/export/{kind}").text, "")) for cell in row]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))]


@given(st.lists(st.text("'= \n-a1.0\"", max_size=6), min_size=1))
def test_guarding_is_undone_exactly(texts):
    guarded = pl.DataFrame({"text": texts}).select(formulas.guard(pl.col("text"))).to_series()
    assert formulas.unguard(guarded.str.strip_chars()).to_list() == texts


def test_pages_neither_repeat_nor_skip(each_importer, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE", 5)
    monkeypatch.setattr(exporting, "PAGE_ROWS", 7)
    assert (
        b"".join(exporting.export(each_importer.db, "ratings", "csv").parts) == b"user,item,rating,timestamp,context\n"
    )
    each_importer.load("".join(f"u{n % 10},i{n},3\n" for n in range(33)))
    for kind, count in (("ratings", 33), ("items", 33), ("users", 10)):
        parts = list(exporting.export(each_importer.db, kind, "csv").parts)
        lines = b"".join(parts).splitlines()
        assert len(parts) > 1
        assert len(lines) == len(set(lines)) == count + 1


@pytest.mark.parametrize("query", [{"n": 3}, {"n": 4, "where": "genre:drama", "order": "rating"}])
def test_exported_recommendations_are_those_of_the_route(trained, query):
    trained.post("/users", {"user": "newcomer"})
    lines = trained.http.get("/export/recommendations", params=query | {"format": "jsonl"}).text.splitlines()
    rows = [json.loads(line) for line in lines]
    assert len(rows) == query["n"] * trained.get("/stats")["users"]
    for user in ("newcomer", "horror-fan-0", "drama-fan-239"):
        answer = trained.get(f"/recommend/{user}", **query)
        stamp = {"user": user, "model_version": answer["model_version"]}
        expected = [entry | stamp | {"rank": rank} for rank, entry in enumerate(answer["items"], 1)]
        assert [row for row in rows if row["user"] == user] == expected


def test_an_export_is_one_snapshot_and_pages_through_a_large_user(each_importer, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE", 2)
    monkeypatch.setattr(exporting, "PAGE_ROWS", 3)
    each_importer.load("a,x,1\nb,x,1\nc,x,1\n" + "".join(f"z,i{n},1\n" for n in range(30)))
    parts = exporting.export(each_importer.db, "ratings", "jsonl").parts
    first = next(parts)
    batch = [NewRating(user=user, item="y", rating=5) for user in "az"]
    each_importer.db.write(ratings.write, [ratings.Batch.of(batch)])
    pages = [part.splitlines() for part in (first, *parts)]
    assert [json.loads(line)["rating"] for page in pages for line in page] == [1] * 33
    assert max(map(len, pages)) <= 6


def test_the_scale_travels_with_the_export(server, importer):
    server.call("PATCH", "/settings", {"rating_min": 0, "rating_max": 10})
    server.rate("a", "x", 4)
    assert server.http.get("/export/ratings").headers["x-rating-scale"] == "0,10"
    file = server.http.get("/export/ratings?format=parquet").content
    assert importer.load(file).scale == [0, 10]
    importer.db.write(world.empty)
    importer.load("b,x,3\n")
    assert "not 0 to 10 as the file says" in importer.refusal(Conflict, file)
    assert importer.load(file, scale="1,5").created == 1
