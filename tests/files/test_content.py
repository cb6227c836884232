"""Descriptions and embeddings in files."""

import pytest

from penchant.errors import Invalid
from penchant.files.exporting import export
from tests.support import world

STORY = "A keeper of a lighthouse, who has not spoken for years, takes in a stranger from the sea one night."


@pytest.mark.parametrize(
    "cell", ["[0.5, -1e-3, 2]", "[ 0.5   -0.001\n  2.   ]", "{0.5,-0.001,2}", "0.5 -0.001 2", "0.5|-.001|2"]
)
def test_an_embedding_is_read_as_it_is_usually_printed(importer, cell):
    importer.load(f'item,title,Embedding\na,A,"{cell}"\nb,B,\n', "items")
    assert [(entry.embedding, entry.features) for entry in importer.items().values()] == [
        ([0.5, -0.001, 2], {}),
        (None, {}),
    ]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("[1, 2, 3]", "does not have 2 numbers"), ("[1, nan]", "finite"), ("[1, x]", "finite"), ("[0, 0]", "all zeros")],
)
def test_a_bad_embedding_is_named_by_its_line(importer, cell, cause):
    message = importer.refusal(Invalid, f'item,embedding\na,"[1, 2]"\nb,"{cell}"\n', "items")
    assert "line 3: embedding" in message
    assert cause in message


def test_a_file_must_have_the_length_of_the_stored_embeddings(importer):
    importer.load('item,embedding\na,"[1, 2]"\n', "items")
    assert "as the stored ones do" in importer.refusal(Invalid, 'item,embedding\nb,"[1, 2, 3]"\n', "items")


def test_a_long_text_is_the_description_and_a_short_one_stays_a_feature(importer):
    importer.load(f'item,Overview,body\na,"{STORY * 100}",Sedan\n', "items")
    [entry] = importer.items().values()
    assert (entry.description, entry.features) == (STORY * 100, {"body": "Sedan"})


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("embedding", ["[0.1, -1e-300, 123456789.125]", "null"])
def test_an_export_comes_back_whole(each_importer, form, embedding):
    rows = f'{{"item": "a", "description": "=1+1, \\"x\\"\\n<b>y</b> ", "embedding": {embedding}}}\n{{"item": "b"}}\n'
    each_importer.load(rows, "items")
    before, file = each_importer.items(), b"".join(export(each_importer.db, "items", form).parts)
    each_importer.db.write(world.empty)
    each_importer.load(file, "items")
    assert each_importer.items() == before
    assert before["a"].description == '=1+1, "x"\n<b>y</b> '


def test_a_list_of_paragraphs_is_one_description(importer):
    importer.load('{"item": "a", "description": ["One.", "Two."]}\n{"item": "b", "description": "[sic]"}\n', "items")
    assert [entry.description for entry in importer.items().values()] == ["One.\nTwo.", "[sic]"]
    assert "neither text nor" in importer.refusal(Invalid, '{"item": "c", "description": {"en": "One."}}', "items")


@pytest.mark.parametrize(
    "cells", [("31/01/2024", "02/03/2024"), ("31-Jan-2024", "2 March 2024"), ("2024/1/31", "2024/3/2")]
)
def test_an_items_dates_are_stored_as_iso_dates(importer, cells):
    importer.load("item,released\na,{}\nb,{}\nc,\n".format(*cells), "items")
    assert [entry.features.get("released") for entry in importer.items().values()] == ["2024-01-31", "2024-03-02", None]


def test_ambiguous_dates_stay_text_unless_their_order_is_given(importer):
    for options, stored in ({}, "01/02/2024"), ({"dates": "day-first"}, "2024-02-01"):
        importer.load("item,released\na,01/02/2024\n", "items", **options)
        assert importer.items()["a"].features == {"released": stored}
