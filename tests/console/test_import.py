"""The import form: it checks first, speaks of its own fields, and offers the cure."""

import html
import json
import re

import pytest

from penchant.console import advice
from penchant.console.routing import FORM_BYTES
from tests.console.tools import on_sqlite, words


def send(server, content, **fields):
    return server.http.post("/console/import", files={"file": ("<b>.csv", content)}, data=fields)


def pressed(answer, name):
    """The values of the buttons with that name."""
    return list(map(html.unescape, re.findall(f'<button[^>]* name="{name}" value="(.*?)"', answer.text)))


def store(server, content, **fields):
    [digest] = pressed(send(server, content, **fields), "checked")
    return words(send(server, content, checked=digest, **fields))


def test_it_shows_what_it_read_and_would_change_and_stores_only_that(server):
    server.post("/items", [{"item": number, "title": "Old"} for number in (1, 2)])
    stats, file = server.get("/stats"), "item,title\n1,<i>New\n2,Old\n3,Third\n"
    checked = send(server, file, kind="items")
    assert re.search("This would add 1 item and overwrite 1 stored item .* 1 unchanged .* 1 <i>New", words(checked))
    [digest] = pressed(checked, "checked")
    for content, kind in (file.replace("Third", "Other"), "items"), (file.replace("item,", "user,"), "users"):
        assert "Nothing has been stored" in words(send(server, content, kind=kind, checked=digest))
    assert (server.get("/stats"), server.get("/items/1")["title"]) == (stats, "Old")
    assert "Imported <b>.csv" in words(send(server, file, kind="items", checked=digest))
    assert server.get("/items/1")["title"] == "<i>New"


@on_sqlite
@pytest.mark.parametrize(
    ("content", "fields", "cure"),
    [
        ("ada,alien,9\nben,alien,1\n", {}, {"scale": "1 to 9"}),
        ("ada,alien,5\nben,alien,4\nben,heat,never\n", {}, {"skip_invalid": "on"}),
        ("user,item,event\nada,alien,view\n", {}, {"kind": "events"}),
        ("movieId,title\n1,Alien\n", {}, {"kind": "items"}),
        ("user,item,rating,date\nada,alien,5,01/02/2020\n", {}, {"dates": "day-first"}),
        ("item,title\n1,Amélie\n".encode("cp1252"), {"kind": "items"}, {"encoding": "cp1252"}),
        ("user,item\nada,alien\n", {"kind": "events", "scale": "1,5"}, {"type": "view"}),
    ],
)
def test_a_refusal_offers_a_button_that_cures_it(server, content, fields, cure):
    refused = send(server, content, **fields)
    assert "--" not in words(refused, 422)
    assert json.loads(first := pressed(refused, "cure")[0]) == cure
    assert "This would add" in words(send(server, content, cure=first, **fields))


@pytest.mark.parametrize(
    ("message", "cures"),
    [
        ("pass --columns timestamp=Sent on or --columns timestamp=b", ["timestamp=Sent on", "timestamp=b"]),
        ("pass --columns type=what if it is the event's, or else --columns skip=what", ["type=what", "skip=what"]),
        ("line 2: x: is long (--columns skip=x leaves the column out)", ["skip=x"]),
        ("pass --columns user=COLUMN,item=COLUMN; name them, as in --columns user,item, with - for none", []),
        ("--columns names 3 columns; name them with --columns.", []),
    ],
)
def test_columns_are_offered_only_where_the_advice_names_real_ones(message, cures):
    assert [cure["columns"] for cure in advice.cures(message)] == cures
    assert "--" not in advice.reworded(message)


@on_sqlite
def test_a_cell_that_names_an_option_stays_text_and_first_titles_overwrite_nothing(server):
    refused = send(server, "user,item,rating\nada,alien,see --overwrite\nada,heat,4\n")
    assert ("'see --overwrite'" in words(refused, 422), len(pressed(refused, "cure"))) == (True, 1)
    server.rate("ada", "alien", 5)
    assert "This would fill in 1 blank item Nothing" in words(send(server, "item,title\nalien,Alien\n", kind="items"))


def test_a_scale_in_use_is_widened_only_on_purpose(server):
    server.rate("ada", "alien", 5)
    refused = send(server, file := "ben;alien;0,5\nben;heat;4,5\n", scale="0,5;5")
    assert "The stored ratings are on that scale" in words(refused, 409)
    [cure] = pressed(refused, "cure")
    assert "become 0.5 to 5. Stored ratings keep their values" in words(send(server, file, cure=cure))
    assert server.get("/settings")["rating_min"] == 1
    assert "2 created" in store(server, file, cure=cure)
    assert server.get("/settings")["rating_min"] == 0.5
    assert "Widen the scale" in words(send(server, file, scale="0-4", widen="on"), 409)


@on_sqlite
def test_a_file_without_rows_is_no_success(server):
    assert "empty" in words(send(server, ""), 422)
    header = send(server, "user,item,rating\n")
    assert ("There are no rows" in words(header), pressed(header, "checked")) == (True, [])
    assert "Rating scale: must be two numbers" in words(send(server, "ada,alien,5\n", scale="5"), 422)


@on_sqlite
def test_an_upload_may_be_larger_than_a_form(server):
    assert "1 created" in store(server, "ada,alien,5\n" * (FORM_BYTES // 10))
