import json
import random
import threading

import polars as pl
import pytest

from penchant.errors import Conflict, Invalid
from penchant.files import importing, staging
from penchant.schemas.ratings import NewRating
from penchant.store import ratings, state
from tests.support.server import wait_for

TENS = "user,item,rating\na,x,0\na,y,4\nb,x,10\nb,y,8\n"
OUTINGS = "user,item,rating,Time,Guests\na,x,2,NA,NA\na,x,3,Weekday,1\na,x,5,Weekend,2\n"


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(staging, "BUCKET_CELLS", 4000)
    monkeypatch.setitem(importing.PART_ROWS, "ratings", 1050)


def many(count, repeats=False):
    draw = random.Random(0)
    pairs = [(draw.randrange(50), draw.randrange(50)) if repeats else divmod(n, 50) for n in range(count)]
    triples = [(f"u{user}", f"i{item}", draw.randint(1, 5)) for user, item in pairs]
    return triples, "".join(f"{user},{item},{rating}\n" for user, item, rating in triples)


@pytest.mark.usefixtures("small_parts")
def test_the_later_row_wins_across_parts_and_a_second_run_changes_nothing(each_importer):
    triples, content = many(6000, repeats=True)
    last = {(user, item): rating for user, item, rating in triples}
    first, again = each_importer.load(content), each_importer.load(content)
    assert each_importer.triples() == {(*pair, rating) for pair, rating in last.items()}
    assert (first.created, first.updated, first.replaced, first.users) == (len(last), 0, 6000 - len(last), 50)
    assert (again.created, again.updated, again.unchanged) == (0, 0, len(last))
    assert len({row.timestamp for row in each_importer.ratings()}) == 1


@pytest.mark.usefixtures("small_parts")
def test_an_interrupted_import_is_finished_by_another(each_importer):
    def interrupt(share, stage):
        if stage == "storing" and share > 0.3:
            raise KeyboardInterrupt

    triples, content = many(5000)
    each_importer.path.write_text(content)
    with pytest.raises(KeyboardInterrupt):
        each_importer.run(progress=interrupt)
    stored = each_importer.db.peek(state.stats).ratings
    assert 0 < stored < 5000
    assert each_importer.load(content).created == 5000 - stored
    assert each_importer.triples() == set(triples)


@pytest.mark.usefixtures("small_parts")
def test_a_live_write_gets_its_turn_between_parts_and_is_not_overwritten(importer):
    live = [NewRating(user=f"u{user}", item="i0", rating=1.5) for user in range(100)]
    writer = threading.Thread(target=lambda: importer.db.write(ratings.write, [ratings.Batch.of(live)]))

    def meanwhile(share, stage):
        if stage == "storing" and share > 0 and writer.ident is None:
            writer.start()
            wait_for(lambda: not writer.is_alive(), 20)

    importer.path.write_text(many(5000)[1])
    importer.run(progress=meanwhile)
    assert {rating for _, item, rating in importer.triples() if item == "i0"} == {1.5}
    assert importer.db.peek(state.stats).ratings == 5000


def test_the_newest_time_wins_in_the_file_and_against_the_store(importer):
    assert importer.load("a,x,5,2000000\na,x,1,1000000\n").replaced == 1
    assert importer.load("a,x,2,1500000\n").unchanged == 1
    assert importer.triples() == {("a", "x", 5)}


def test_bad_rows_stop_everything_unless_they_are_skipped(importer):
    content = "user,item,rating,timestamp\na,x,4,1\n\nb,,4,1\nc,x,good,1\nd,x,4\n" + "e" * 257 + ",x,4,1\n"
    message = importer.refusal(Invalid, content)
    assert all(part in message for part in ("4 of 5 rows", "line 4: item: is missing", "line 5: rating: 'good'"))
    summary = importer.load(content, skip_invalid=True)
    assert (summary.created, summary.skipped, len(summary.problems)) == (1, 4, 4)


def test_another_scale_gets_its_range_and_the_option(importer):
    for skip_invalid in (False, True):
        message = importer.refusal(Invalid, TENS, skip_invalid=skip_invalid)
        assert "from 0 to 10" in message
        assert "--scale 0 10" in message
    importer.refusal(Invalid, TENS + "c,x,bad\n", scale="0,10")
    importer.load(TENS, scale="0,10")
    assert ("a", "x", 0) in importer.triples()


def test_two_scales_are_never_mixed(importer):
    importer.load("c,x,3\n")
    assert "if a number means the same in both, pass --scale 0 10 --widen" in importer.refusal(
        Invalid, TENS, skip_invalid=True
    )
    assert "1 to 5" in importer.refusal(Conflict, TENS, scale="0,10")
    assert importer.load("a,x,99\na,y,4\n", skip_invalid=True).skipped == 1
    assert importer.load(TENS, scale="1,5", skip_invalid=True).skipped == 3


def test_columns_that_keep_rows_apart_are_not_dropped_unasked(importer):
    assert "--context Time,Guests" in importer.refusal(Invalid, OUTINGS)
    importer.load(OUTINGS, context="Time,Guests")
    contexts = {row.rating: row.context for row in importer.ratings()}
    assert contexts == {2: {}, 3: {"Time": "Weekday", "Guests": 1}, 5: {"Time": "Weekend", "Guests": 2}}
    summary = importer.load(OUTINGS, columns="skip=Time,skip=Guests")
    assert (summary.left_out, summary.replaced, summary.updated) == (["Time", "Guests"], 2, 1)


@pytest.mark.parametrize(
    ("content", "cause", "columns"),
    [
        (
            "who,what,mark\na,x,4\n",
            "no column for the user or the item or the rating",
            "user=who,item=what,rating=mark",
        ),
        ("what,who,mark\nx,a,4\n", "among what, who, mark", "item,user,rating"),
        ("what,who,mark\nx,a,4\n", "among what, who, mark", "who,what,mark"),
        ("user,item,rating,score\na,x,4,2\n", "'rating' and 'score' could each be the rating", "rating=rating"),
        ("item,rating,note\nx,4,a\n", "no column for the user", "user=note"),
        ("a,x,2,4\n", "third and fourth columns", "user,item,-,rating"),
        ("x,4,a\n", "third column is not ratings", "user=3,item=1,rating=2"),
        ("4,a,x\n", "third column is not ratings", "rating,user,item"),
        ("a,x,9,9,4\n", "5 columns cannot be told apart", "user,item,-,-,rating"),
    ],
)
def test_columns_that_cannot_be_told_apart_are_named(importer, content, cause, columns):
    message = importer.refusal(Invalid, content)
    assert cause in message
    assert "--columns" in message
    importer.load(content, columns=columns)
    assert importer.triples() == {("a", "x", 4)}


def test_positions_do_not_overrule_a_plain_header(importer):
    assert "user=item" in importer.refusal(Invalid, "item,user,rating\nx,a,4\n", columns="user,item,rating")


def test_item_ids_before_user_ids_are_noticed(importer):
    assert "--columns item,user,rating" in importer.refusal(Invalid, "B00TEST001,A1TESTREVIEWER,5.0\n")


def test_the_surest_name_is_taken_and_the_rest_is_reported(importer):
    review = {"reviewerID": "a", "asin": "x", "reviewerName": "Al", "helpful": [0, 0], "overall": 4.0}
    summary = importer.load(json.dumps(review | {"unixReviewTime": 10**9, "reviewTime": "09 9, 2001"}))
    assert summary.columns == {"user": "reviewerID", "item": "asin", "rating": "overall", "timestamp": "unixReviewTime"}
    assert summary.left_out == ["reviewerName", "helpful", "reviewTime"]


def test_a_file_of_the_wrong_kind_is_refused(importer):
    assert "--kind items" in importer.refusal(Invalid, "movieId,title,genres\n1,Up,Comedy\n")
    assert "--kind" in importer.refusal(Invalid, "1::Up::Comedy\n")
    assert "looks like ratings" in importer.refusal(Invalid, TENS, "items")
    assert "looks like ratings" in importer.refusal(Invalid, "1,4,3\n2,5,3\n", "items")


def test_an_items_file_changes_only_what_it_has_columns_for(each_importer):
    each_importer.load("item,title,year,genres,hidden\n1,Old,1,A,no\n1,Up,2009,A|B,yes\n2,Us,2019,C,\n", "items")
    summary = each_importer.load("item,year,price\n1,,9.5\n2,2019,\n", "items")
    up = each_importer.items()["1"]
    assert (up.title, up.hidden, up.features) == ("Up", True, {"genres": ["A", "B"], "price": 9.5})
    assert (summary.updated, summary.unchanged, summary.features) == (1, 1, {"year": "number", "price": "number"})


def test_a_first_row_that_may_be_a_header_is_asked_about(importer):
    content = "alien,Alien,Horror\nup,Up,Film\n"
    assert "--no-header" in importer.refusal(Invalid, content, "items")
    assert importer.load(content, "items", header=False).created == 2
    assert importer.load("code,label\nus,Us\n", "items", columns="item=code,title=label").created == 1


def test_users_take_features_and_totals_are_not_users(importer):
    assert "line 3: id: 'Total'" in importer.refusal(Invalid, "id,age\n1,30\nTotal,30\n", "users")
    importer.load("1::F::30::01234\n", "users", columns="user,gender,age,zip")
    assert importer.users() == {"1": {"gender": "F", "age": 30, "zip": "01234"}}


@pytest.mark.usefixtures("small_parts")
def test_one_users_many_rows_are_never_in_memory_together(importer, monkeypatch):
    sizes, concat = [], pl.concat
    monkeypatch.setattr(pl, "concat", lambda parts, **how: sizes.append(len(whole := concat(parts, **how))) or whole)
    summary = importer.load("".join(f"crawler,i{n % 900},{1 + n // 2000}\n" for n in range(9000)))
    assert (summary.users, summary.items, summary.replaced) == (1, 900, 8100)
    assert {rating for _, _, rating in importer.triples()} == {5}
    assert max(sizes) < 2000


@pytest.mark.parametrize(
    ("values", "first", "then"),
    [
        ([0, 0, 0, 1, 3, 4], "--scale 1 5 --skip-invalid", "--scale 0 5"),
        ([0, 0, 0, 1, 5, 10], "--scale 1 10 --skip-invalid", "--scale 0 10"),
        ([-1, -1, -1, 2, 5, 5], "--scale 1 5 --skip-invalid", "--scale -1 5"),
        ([0.5, 0.5, 2, 3, 4, 4.5], "--scale 0.5 5", "--skip-invalid"),
        ([0, 0, 0, 0.5, 3, 5], "--scale 0.5 5 --skip-invalid", "--scale 0 5"),
        ([-1, -1, -1, 1], "--scale -1 1", "--skip-invalid"),
        ([0, 0, 0, 1], "--scale 0 1", "--skip-invalid"),
        ([0, 0, 0], "--scale 0 5", "--skip-invalid"),
    ],
)
def test_the_first_advice_on_a_scale_fits_the_file(importer, values, first, then):
    message = importer.refusal(Invalid, "".join(f"u,i{n},{value}\n" for n, value in enumerate(values)))
    assert message.index("--") == message.index(first) < message.rindex(then)


def test_imdbs_export_goes_by_its_id_column(importer):
    importer.load(
        "User,Const,Your Rating,Date Rated,Title\na,tt0087182,2,2020-01-13,Dune\na,tt1160419,5,2021-11-13,Dune\n"
    )
    assert importer.triples() == {("a", "tt0087182", 2), ("a", "tt1160419", 5)}


@pytest.mark.parametrize(
    ("column", "old", "new", "cure", "ids"),
    [
        ("Ref", "x", "y", "item=Ref", {"x", "y"}),
        ("Catalogue", "K17", "K18", "item=Catalogue", {"K17", "K18"}),
        ("Year", 1984, 2021, "item=Title,item=Year", {"Dune (1984)", "Dune (2021)"}),
    ],
)
def test_different_items_of_one_title_are_not_merged_unasked(importer, column, old, new, cure, ids):
    content = f"User,Title,Rating,{column}\na,Dune,2,{old}\nb,Dune,5,{new}\n"
    assert f"--columns {cure};" in importer.refusal(Invalid, content)
    importer.load(content, columns=cure)
    assert set(importer.items()) == ids


@pytest.mark.parametrize("name", ["movie", "item"])
def test_remakes_are_noticed_whatever_the_column_is_called(importer, name):
    importer.refusal(Invalid, content := f"user,{name},year,rating\na,Dune,1984.0,2\nb,Dune,2021.0,5\nb,Up,NA,5\n")
    importer.load(content, columns=f"item={name},item=year")
    assert set(importer.items()) == {"Dune (1984)", "Dune (2021)", "Up"}


@pytest.mark.parametrize("other", ["id", "hours", "order_no", "comment_id", "year_watched"])
def test_a_column_about_the_rating_is_not_taken_for_an_id(importer, other):
    assert importer.load(f"{other},username,title,rating\n1,ann,Dune,3\n2,ann,Heat,4\n3,bob,Dune,4\n").items == 2


def test_titles_serve_as_ids_where_nothing_tells_items_apart(importer):
    rows = "".join(f"u{n},Film {n % 20},4,F{n},Seen it {n} times,{1990 + n % 20}\n" for n in range(60))
    assert importer.load("user,title,rating,feedback_id,review,year\n" + rows).items == 20


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("items", "".join(f"{n % 9},Film {n},4,978300760\n" for n in range(90)), "90 different rows share 9 ids"),
        ("users", "".join(f"{n % 9}::{n}::4\n" for n in range(90)), "90 different rows share 9 ids"),
        ("items", "".join(f"{n}::{'FM'[n % 2]}::25::48067\n" for n in range(9)), "title of 9 of the 9"),
        ("items", "id,name\n" + "".join(f"{n},Person {n}\n" for n in range(9)), "title of 9 of the 9"),
        ("users", "".join(f"{n}::Film {n}::Drama\n" for n in range(9)), "features of 9 of the 9"),
    ],
)
def test_a_file_of_another_kind_does_not_overwrite_the_stored_ones(importer, kind, content, cause):
    importer.load("".join(f"{n}::Film {n}::Drama|Crime\n" for n in range(9)), "items")
    importer.load("".join(f"{n}::F::25\n" for n in range(9)), "users")
    before = importer.items(), importer.users()
    assert cause in importer.refusal(Invalid, content, kind)
    assert (importer.items(), importer.users()) == before
    assert importer.load(content, kind, overwrite=True).updated == 9


def test_a_file_that_names_its_items_may_change_every_title(importer):
    for title in "Film", "Película":
        summary = importer.load("movieId,title\n" + "".join(f"{n},{title} {n}\n" for n in range(9)), "items")
    assert summary.updated == 9
