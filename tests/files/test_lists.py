"""Columns of lists and of nested values."""

import csv
import io
import json

import pytest

from penchant.errors import Invalid
from tests.files.test_formats import parquet

GENRES = [["Drama", "Romance"], ["Science Fiction", "Drama"], ["Drama"]]


def column(name, *cells):
    csv.writer(text := io.StringIO()).writerows([("id", name), *enumerate(cells)])
    return text.getvalue()


def features(importer):
    return [entry.features for entry in importer.items().values()]


@pytest.mark.parametrize("name", ["genre", "Movie Genres", "listed_in"])
@pytest.mark.parametrize(
    "spelled",
    [
        *(mark.join for mark in (", ", ",", "; ", ";", " / ", "/", "|", "\n", "、")),
        *(json.dumps, repr, lambda labels: repr(tuple(labels)), lambda labels: repr(labels).replace(",", "")),
        lambda labels: f"[{', '.join(labels)}]",
        lambda labels: "{" + ",".join(f'"{label}"' if " " in label else label for label in labels) + "}",
        lambda labels: json.dumps([{"id": len(label), "name": label} for label in labels]),
        lambda labels: repr([{"id": len(label), "name": label} for label in labels]),
    ],
)
def test_a_list_in_any_spelling(importer, name, spelled):
    importer.load(column(name, *map(spelled, GENRES)), "items")
    assert features(importer) == [{name: labels} for labels in GENRES]


def test_a_list_in_a_json_string(importer):
    importer.load(json.dumps([{"id": n, "genre": ", ".join(labels)} for n, labels in enumerate(GENRES)]), "items")
    assert features(importer) == [{"genre": labels} for labels in GENRES]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("original_title", ["Good, Bad", "Bad, Good", "Good"]),
        ("aka", ["Matrix, The", "Thing, The", "Up"]),
        ("author", ["Tolkien, J.R.R.", "Le Guin, Ursula K.", "Homer"]),
        ("author", ["Le Guin, Ursula K.", "Van Dyke, Henry J."]),
        ("origin", ["Paris, France", "Lyon, France", "France", "Austin, Texas, USA"]),
        ("category", ["Home, Garden & Tools", "Toys", "Home, Garden & Tools"]),
        ("summary", ["Red, soft | warm", "Soft, red"]),
        ("blurb", ["When the lights go out in the old house, nobody dares to climb the stairs alone"] * 2),
        ("genre", ["Hip-Hop/Rap", "R&B/Soul", "Rock"]),
        ("opened", ["01/02/03", "03/01/02"]),
    ],
)
def test_titles_names_and_prose_stay_text(importer, name, cells):
    importer.load(column(name, *cells), "items")
    assert features(importer) == [{name: cell} for cell in cells]


@pytest.mark.parametrize("cell", ["Ann Lee, Bo Diaz, Jr.", "Ann Lee; Bo Diaz, Jr."])
def test_several_people_are_a_list(importer, cell):
    importer.load(column("cast", cell), "items")
    assert features(importer) == [{"cast": ["Ann Lee", "Bo Diaz, Jr."]}]


def test_the_options_overrule_the_guess(importer):
    importer.load('id,genre,notes\n1,"Folk, World","a, b"\n', "items", text="genre", lists="notes")
    assert features(importer) == [{"genre": "Folk, World", "notes": ["a", "b"]}]


NESTED = {"genres": [{"id": 28, "name": "Action"}], "maker": {"id": 1, "name": "Acme"}, "size": {"width": 3}}
NESTED |= {"shelves": [["Books", "Crime"], ["Books", "New"]], "codes": [7, 8]}
FLAT = {
    "genres": ["Action"],
    "maker": "Acme",
    "size.width": 3,
    "shelves": ["Books", "Crime", "New"],
    "codes": ["7", "8"],
}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"id": 1} | NESTED),
        json.dumps({"id": 1, "features": NESTED}),
        parquet(id=[1], **{name: [value] for name, value in NESTED.items()}),
        "\t".join(["id", *NESTED]) + "\n" + "\t".join(["1", *map(json.dumps, NESTED.values())]),
    ],
    ids=["JSON", "features", "Parquet", "text"],
)
def test_nested_values_are_flattened(importer, content):
    importer.load(content, "items")
    assert features(importer) == [FLAT]
    importer.load('{"id": 1, "size": {"height": 4}}', "items")
    assert {name for name in features(importer)[0] if "size" in name} == {"size.height"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"id": 1, "offers": [{"price": 3}]}', "offers: is a list of objects that have no name"),
        (column("offers", '[{"name": "a"}]', '[{"name": "b", ]'), "offers: looks like JSON"),
        (column("offers", '[{"name": "a"}]', '[{"name": "b'), "offers: has a bracket that is not closed"),
    ],
)
def test_what_cannot_be_flattened_is_refused_with_its_cure(importer, content, cause):
    message = importer.refusal(Invalid, content, "items")
    assert cause in message
    assert "--columns skip=offers" in message


def test_gorses_export_keeps_hidden_items_and_labels(importer):
    rows = [
        {"ItemId": "1", "IsHidden": True, "Categories": ["a"], "Labels": {"tags": ["x"], "embedding": [0.5] * 64}},
        {"ItemId": "2", "IsHidden": False, "Categories": None, "Labels": ["y"]},
    ]
    summary = importer.load("\n".join(map(json.dumps, rows)), "items")
    assert [entry.hidden for entry in importer.items().values()] == [True, False]
    assert features(importer) == [{"tags": ["x"], "Categories": ["a"]}, {"Labels": ["y"]}]
    assert "embedding is left out" in summary.notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("genre_name", ["a|b", "c"], [["a", "b"], ["c"]]),
        ("notes", ["vanilla|oak", "a, b"], [["vanilla", "oak"], ["a, b"]]),
        ("genres", ["a, b", "a, c", "[]", "d; e", "[f, g]"], [["a", "b"], ["a", "c"], [], ["d", "e"], ["f", "g"]]),
        (
            "genres",
            ["Folk, World|Pop", "Pop|Rock", "Ska|Pop", "Folk, World"],
            [["Folk, World", "Pop"], ["Pop", "Rock"], ["Ska", "Pop"], ["Folk, World"]],
        ),
        ("ingredients", ["flour (wheat, rye), salt"], [["flour (wheat, rye)", "salt"]]),
        ("price_tag", ["1,299.50", "7"], [1299.5, 7]),
    ],
)
def test_odd_cells_and_names_do_not_spoil_a_column(importer, name, cells, values):
    importer.load(column(name, *cells), "items")
    assert features(importer) == [{name: value} for value in values]


def test_a_later_file_changes_only_its_own_nested_features(importer):
    importer.load('{"id": 1, "price": 3, "size": {"width": 1}}', "items")
    importer.load('{"id": 1, "size": null, "labels": {"colour": "red"}}', "items")
    assert features(importer) == [{"price": 3, "colour": "red"}]
