from datetime import UTC, datetime

import pytest

from penchant.errors import Invalid

MOMENT = datetime(2021, 3, 14, 22, 30, tzinfo=UTC)
DAY = MOMENT.replace(hour=0, minute=0)


def timed(*cells):
    return "user\titem\trating\tdate\n" + "".join(f"u{n}\ta\t4\t{cell}\n" for n, cell in enumerate(cells))


def featured(*cells, separator="\t"):
    return f"item{separator}x\n" + "".join(f"{n}{separator}{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    "cell",
    [
        *("1615761000", "1615761000.0", "1615761000000", "1615761000000000", "1615761000000000000", "1.615761e9"),
        *("2021-03-14T22:30:00Z", "2021-03-15T06:30:00+08:00", "2021-03-15 04:00:00+0530", "2021-03-14 17:30-05"),
        *("2021-03-14 22:30:00.000 UTC", "2021/03/14 11:30:00 PM GMT+1", "20210314223000", "20210314T223000Z"),
        *("14/03/2021 22:30", "3/14/21 10:30 pm", "14.03.2021, 22:30:00", "March 14th, 2021 at 10:30 p.m."),
        *("Sun, 14 Mar 2021 22:30:00 GMT", "Sun Mar 14 15:30:00 -0700 2021", "Sun Mar 14 2021 23:30:00 GMT+0100 (CET)"),
    ],
)
def test_one_instant_in_many_spellings(importer, cell):
    importer.load(timed(cell))
    assert importer.ratings()[0].timestamp == MOMENT


@pytest.mark.parametrize(
    "cell", ["2021-03-14", "20210314", "14-Mar-21", "14 March 2021", "03 14, 2021", "3/14/2021 12:00 AM"]
)
def test_one_day_in_many_spellings(importer, cell):
    importer.load(timed(cell))
    assert importer.ratings()[0].timestamp == DAY


def test_a_date_and_its_time_in_two_columns(importer):
    importer.load("user,item,rating,Date,Time\na,x,4,2021-03-14,22:30\n")
    assert importer.ratings()[0].timestamp == MOMENT


def test_one_date_settles_the_order_of_all(importer):
    importer.load(timed("01/02/2021", "13/02/2021"))
    assert [row.timestamp.month for row in importer.ratings()] == [2, 2]


@pytest.mark.parametrize(
    ("cells", "named", "option", "first"),
    [
        (["01/01/2021", "03/04/2021"], "line 3: date: '03/04/2021'", "day-first", datetime(2021, 1, 1, tzinfo=UTC)),
        (["03/04/2021"], "line 2: date: '03/04/2021'", "month-first", datetime(2021, 3, 4, tzinfo=UTC)),
        (["21-03-14"], "line 2: date: '21-03-14'", "year-first", DAY),
        (["44269.9375"], "line 2: date: '44269.9375'", "spreadsheet", MOMENT),
        (["43200"], "line 2: date: '43200'", "unix", datetime(1970, 1, 1, 12, tzinfo=UTC)),
    ],
)
def test_an_ambiguous_date_names_its_line_and_option(importer, cells, named, option, first):
    message = importer.refusal(Invalid, timed(*cells))
    assert named in message
    assert f"--dates {option}" in message
    importer.load(timed(*cells), dates=option)
    assert importer.ratings()[0].timestamp == first


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("2999-01-01", "in the future"),
        ("253402300800000", "in the future"),
        ("1850-01-01", "before the year 1900"),
        ("2021-02-30", "not a date"),
        ("2021-03-14 25:00", "not a date"),
        ("2021-03-14 22:30 EST", "not a date"),
        ("March 2021", "not a date"),
        ("3/14/2021", "line 2: date: '13/01/2021' has the day first"),
    ],
)
def test_a_bad_date_is_refused(importer, cell, cause):
    assert cause in importer.refusal(Invalid, timed("13/01/2021", cell))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1995", "NA", "", "-2.5"], [1995, None, None, -2.5]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1,5", "2,000"], [1.5, 2]),
        (["1.234,5", "2.000", "1\u00a0234"], [1234.5, 2000, 1234]),
        (["$9.99", "−3", "(3.25)", "１２"], [9.99, -3, -3.25, 12]),
        (["1995", "1996", "unknown"], [1995, 1996, "unknown"]),
        (["01234", "90210"], ["01234", "90210"]),
        (["TRUE", "false", "NULL"], [True, False, None]),
        (["Action|Comedy", "Drama", ""], [["Action", "Comedy"], ["Drama"], None]),
        (["['a', \"b's\"]", '["c"]', "[]"], [["a", "b's"], ["c"], []]),
    ],
)
def test_a_feature_takes_the_type_of_its_column(importer, cells, values):
    importer.load(featured(*cells), "items")
    assert repr([entry.features.get("x") for entry in importer.items().values()]) == repr(values)


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"), [("1,234", "\t", 1234, 1.234), ("1.234", ";", 1.234, 1234)]
)
def test_an_ambiguous_number_names_its_line_and_option(importer, cell, separator, point, comma):
    content = featured("7", cell, separator=separator)
    assert f"line 3: x: '{cell}' could have a decimal mark" in importer.refusal(Invalid, content, "items")
    for decimal, value in (("point", point), ("comma", comma)):
        importer.load(content, "items", decimal=decimal)
        assert importer.items()["1"].features == {"x": value}


def test_ids_stay_text_unless_a_whole_column_was_floats(importer):
    importer.load("user,item,rating\n196.0,1.0,4\n7.0,1,4\n7.0,1e5,4\n7.0,null,4\n")
    assert {triple[:2] for triple in importer.triples()} == {("196", "1.0"), ("7", "1"), ("7", "1e5"), ("7", "null")}
