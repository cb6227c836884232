import gzip
import io
import json
import random
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest
import xlsxwriter

from penchant import limits
from penchant.errors import Invalid, TooLarge
from penchant.files.formats import text

PLAIN = "user,item,rating\nzoë,0104257,4.5\nNA,7,3\n"
ROWS = [{"user": "zoë", "item": "0104257", "rating": 4.5}, {"user": "NA", "item": 7, "rating": 3}]
LINES = "\n".join(map(json.dumps, ROWS))
TRIPLES = {("zoë", "0104257", 4.5), ("NA", "7", 3)}
CELLS = [["user", "item", "rating"], ["zoë", "0104257", 4.5], ["NA", 7, 3]]


def workbook(**sheets):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(at, 0, row)
    return saved.getvalue()


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(saved := io.BytesIO())
    return saved.getvalue()


def zipped(**members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


SAVED = {
    **{f"separator {mark!r}": PLAIN.replace(",", mark) for mark in (",", ";", "\t", "|", " ", "::", ", ", "   ")},
    **{f"no header {mark!r}": PLAIN.partition("\n")[2].replace(",", mark) for mark in (",", ";", "\t", "|", " ", "::")},
    **{encoding: PLAIN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32")},
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "decimal comma": "user;item;rating\nzoë;0104257;4,5\nNA;7;3\n",
    "decimal comma, no header": "zoë;0104257;4,5\nNA;7;3,0\n",
    "quoted": '"User-ID";"ISBN";"Book-Rating"\n"zoë";"0104257";"4.5"\n"NA";"7";"3"',
    "spaces around quotes": '"user" , "item" , "rating"\n"zoë" , "0104257" , 4.5\n"NA" , "7" , 3\n',
    "title and empty rows": "Ratings, spring\n\nid,17\nuser,item,rating\n\nzoë,0104257,4.5\n,,\n  \nNA,7,3,\n",
    "comment above no header": "# user item rating\nzoë 0104257 4.5\nNA 7 3\n",
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "two files joined": "user,item,rating\nzoë,0104257,4.5\nuser,item,rating\nNA,7,3\n",
    "other names and order": "Stars,movie_id,Title,userId\n4.5,0104257,A,zoë\n3,7,B,NA\n",
    "an unusual name": "user,podcast,rating\nzoë,0104257,4.5\nNA,7,3\n",
    "an unusual id": "review_id,gym_id,stars,user_id\n1,0104257,4.5,zoë\n2,7,3,NA\n",
    "row numbers": ",user,item,rating\n0,zoë,0104257,4.5\n1,NA,7,3\n",
    "zeros kept by a formula": 'user,item,rating\nzoë,"=""0104257""",4.5\nNA,7,3\n',
    "sections": "0104257:\nzoë,4.5,2005-09-06\n7:\nNA,3,2005-05-13\n",
    "gzip": gzip.compress(PLAIN.encode()),
    "zip": zipped(ratings=PLAIN),
    "JSON Lines": LINES,
    "JSON array": json.dumps(ROWS, indent=2),
    "JSON in a wrapper": json.dumps({"ratings": ROWS, "next_cursor": None}),
    "JSON objects in a row": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "Parquet": parquet(user=["zoë", "NA"], item=["0104257", "7"], rating=pl.Series([4.5, 3], dtype=pl.Float32)),
    "xlsx": workbook(Sheet1=CELLS),
    "xlsx with notes": workbook(Notes=[["Read me"]], Empty=[], Data=[["Spring"], [], *([None, *row] for row in CELLS)]),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_ratings(importer, form):
    summary = importer.load(SAVED[form])
    assert importer.triples() == TRIPLES
    assert (summary.rows, summary.created, summary.users, summary.items) == (2, 2, 2, 2)


@pytest.mark.parametrize(
    ("content", "title"),
    [
        ('item,title\n1,"Good, the ""Bad""\nand Ugly"\n2,B\n', 'Good, the "Bad"\nand Ugly'),
        ('item\ttitle\n1\t"Weird Al" Live\n2\t"B\n', '"Weird Al" Live'),
        ('"ISBN";"Book-Title"\n"1";"The \\"One\\"; Two"\n"2";"B"\n', 'The "One"; Two'),
        ("1::Léon, the Pro (1994)::Crime|Drama\n2::B::\n", "Léon, the Pro (1994)"),
        ('"ISBN";"Book-Title"\n"1";"One\\";Two"\n"2";"B"\n', 'One";Two'),
        ('item\ttitle\n1\t"Open\n2\t12"\n', '"Open'),
        ("1,2003,Good, Bad\n2,NULL,B\n3,1999,C\n4,2000,D\n", "Good, Bad"),
        ("item,title\n1,'Til Dawn\n2,NA\n", "'Til Dawn"),
        ('{"id": 1, "name": 1984}\n{"id": 2}', "1984"),
    ],
)
def test_titles_arrive_intact(importer, content, title):
    importer.load(content, "items")
    assert importer.items()["1"].title == title
    assert "2" in importer.items()


def test_lines_and_encodings_hold_across_blocks(importer, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 64)
    rows = "".join(f'u{n},"two\r\nlines",4\r\n' for n in range(40))
    content = f"user,item,rating\r\n{rows}zoë,a,3\r\nbad,a,x\r\n".encode("cp1252")
    summary = importer.load(content, skip_invalid=True, encoding="cp1252")
    assert (summary.created, summary.problems) == (41, ["line 83: rating: 'x' is not a number"])
    assert {("zoë", "a", 3), ("u39", "two\r\nlines", 4)} < importer.triples()


def test_a_json_array_is_read_through_a_window(importer, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 200)
    rows = [{"user": n, "item": "a", "rating": n or 4} for n in (*range(6), "x")] * 9
    summary = importer.load(json.dumps(rows, indent=1), skip_invalid=True)
    assert (summary.rows, summary.created, summary.problems[-1][:9]) == (63, 6, "line 312:")
    importer.refusal(TooLarge, json.dumps([*rows, {"user": "u" * 999}], indent=1))


def test_another_encoding_is_named(importer):
    importer.load("user,item,rating\nЖеня,a,4\n".encode("cp1251"), encoding="cp1251")
    assert importer.triples() == {("Женя", "a", 4)}
    assert "--encoding" in importer.refusal(Invalid, PLAIN.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(("name", "encoding"), [("Женя", "cp1251"), ("Łódź", "cp1250"), ("zoë", "cp1252")])
def test_a_one_byte_encoding_is_never_guessed(importer, name, encoding):
    content = ("user,item,rating\n" + "ada,a,4\n" * 50 + f"{name},a,4\n").encode(encoding)
    assert "--encoding" in importer.refusal(Invalid, content)
    importer.load(content, encoding=encoding)
    assert set(importer.users()) == {"ada", name}


def test_very_long_cells_are_read(importer):
    review = 'Fine, ""really"".\n' * 12_000
    importer.load(f'user,item,rating,review\na,x,4,"{review}"\nb,x,3,"{review.replace(chr(10), " ")}"\n')
    assert importer.triples() == {("a", "x", 4), ("b", "x", 3)}
    features = {f"text {n}": "x" * 4000 for n in range(40)}
    importer.load(pl.DataFrame({"item": ["x"], "features": [json.dumps(features)]}).write_csv(), "items")
    assert importer.items()["x"].features == features


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped(ratings=content)])
@pytest.mark.parametrize("form", ["parquet", "xlsx", "csv"])
def test_a_file_that_is_larger_than_any_buffer(importer, form, pack):
    draw = random.Random(0)
    frame = pl.DataFrame({"user": [draw.randbytes(100).hex() for _ in range(3000)], "item": "a", "rating": 4})
    saved = {"parquet": lambda: parquet(**frame.to_dict()), "xlsx": lambda: workbook(S=[frame.columns, *frame.rows()])}
    content = pack(saved.get(form, lambda: frame.write_csv().encode())())
    assert (importer.load(content).created, importer.load(content).unchanged) == (3000, 3000)


def test_parquet_with_bytes_uuids_and_decimals(importer):
    user, picture = UUID(int=2**127 + 7), b"\x89PNG" * 2000
    numbers = pl.Series([Decimal(190), Decimal("4.5")], dtype=pl.Decimal(38, 10))
    importer.load(parquet(user=[user.bytes], item=numbers[:1], rating=numbers[1:], photo=[picture]))
    assert importer.triples() == {(str(user), "190", 4.5)}
    importer.load(parquet(item=["é".encode()], tags=[[b"a"]], price=numbers[1:], photo=[picture]), "items")
    assert importer.items()["é"].features == {"tags": ["a"], "price": 4.5}


def test_typed_times_and_lists(importer):
    moment = datetime(2021, 3, 4, 10, 30, 0, 250_000)
    importer.load(workbook(S=[["user", "item", "rating", "date"], ["a", "x", 4, moment]]))
    importer.load(parquet(user=["b"], item=[196.0], rating=[4], timestamp=[moment]))
    assert {(row.item, row.timestamp) for row in importer.ratings()} == {
        (i, moment.replace(tzinfo=UTC)) for i in ("x", "196")
    }
    importer.load(
        parquet(item=[1], tags=[["a"]], code=["007"], year=[7], day=[date(2020, 1, 2)], x=[float("nan")]), "items"
    )
    assert importer.items()["1"].features == {"tags": ["a"], "code": "007", "year": 7, "day": "2020-01-02"}


def test_two_fitting_sheets_need_a_choice(importer):
    book = workbook(May=CELLS[:2], June=CELLS)
    assert "--sheet" in importer.refusal(Invalid, book)
    assert importer.load(book, sheet="June").created == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("[]", "no rows"),
        (SAVED["gzip"][:-9], "cut short"),
        (SAVED["xlsx"][:-99], "cut short"),
        (SAVED["Parquet"][:-9], "cut short"),
        (json.dumps(ROWS)[:-1], "cut short"),
        (zipped(a=PLAIN, b=PLAIN), "unpack it"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls"),
        (bytes(range(256)) * 9, "--encoding"),
        ("[" * 999_999, "nested too deeply"),
        (f"{LINES}\n{{oops}}\n", "line 3: not valid JSON"),
        ('{"user": "\\ud800", "item": 1, "rating": 4}', "line 1: not valid JSON"),
        ('{"user": true, "item": 1, "rating": 4}', "line 1: user: 'true' is not an id"),
        ('{"user": 1, "item": 1, "rating": true}', "line 1: rating: 'true' is not a number"),
        (f'{PLAIN}a,"b,4\nc,d,5\n', "line 4: has a quote that is not closed"),
        (PLAIN + 'a",b,"c\n' * 5000, "quotes are left open"),
        (SAVED["xlsx"][:200] + SAVED["xlsx"][220:], "damaged"),
        (f"{PLAIN}a,b,4,5\n", "line 4: has 4 cells"),
        (f"{PLAIN}a,9.78044E+12,4\n", "spreadsheet has rounded"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_broken_file_is_refused_with_its_cause(importer, content, cause):
    assert cause in importer.refusal(Invalid, content)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"1,2,3\n" * 10**7),
        lambda: zipped(ratings=b"1,2,3\n" * 10**7),
        lambda: workbook(S={0: ["user"], 1_000_000: [None] * 900 + ["far"]}),
        lambda: parquet(user=["u" * 10**5] * 500, item=range(500), rating=[1] * 500),
        lambda: "x" * (limits.LINE_BYTES + 2 * text.BLOCK),
        lambda: "user,item,rating" + ",x" * limits.COLUMNS,
        lambda: "\n".join(f'{{"name{n}": 1}}' for n in range(limits.COLUMNS + 1)),
    ],
    ids=["gzip", "zip", "far cell", "parquet", "line", "columns", "keys"],
)
def test_a_file_past_a_limit_is_too_large(importer, make):
    assert "limit" in importer.refusal(TooLarge, make())
