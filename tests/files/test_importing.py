import json
import random
import threading

import pytest

from penchant.errors import Conflict, Invalid
from penchant.files import importing, staging
from penchant.schemas.files import ImportOptions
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
def test_the_later_row_wins_across_parts_and_a_second_run_changes_nothing(own_shelf):
    triples, content = many(6000, repeats=True)
    last = {(user, item): rating for user, item, rating in triples}
    first, again = own_shelf.load(content), own_shelf.load(content)
    assert own_shelf.triples() == {(*pair, rating) for pair, rating in last.items()}
    assert (first.created, first.updated, first.replaced, first.users) == (len(last), 0, 6000 - len(last), 50)
    assert (again.created, again.updated, again.unchanged) == (0, 0, len(last))
    assert len({row.timestamp for row in own_shelf.ratings()}) == 1


@pytest.mark.usefixtures("small_parts")
def test_an_interrupted_import_is_finished_by_another(own_shelf):
    def interrupt(share, stage):
        if stage == "storing" and share > 0.3:
            raise KeyboardInterrupt

    triples, content = many(5000)
    own_shelf.path.write_text(content)
    with pytest.raises(KeyboardInterrupt):
        importing.import_file(own_shelf.db, own_shelf.path, "ratings", ImportOptions(), interrupt)
    stored = own_shelf.db.peek(state.stats).ratings
    assert 0 < stored < 5000
    assert own_shelf.load(content).created == 5000 - stored
    assert own_shelf.triples() == set(triples)


@pytest.mark.usefixtures("small_parts")
def test_a_live_write_gets_its_turn_between_parts_and_is_not_overwritten(shelf):
    live = [NewRating(user=f"u{user}", item="i0", rating=1.5) for user in range(100)]
    writer = threading.Thread(target=lambda: shelf.db.write(ratings.write, [ratings.Batch.of(live)]))

    def meanwhile(share, stage):
        if stage == "storing" and share > 0 and writer.ident is None:
            writer.start()
            wait_for(lambda: not writer.is_alive(), 20)

    shelf.path.write_text(many(5000)[1])
    importing.import_file(shelf.db, shelf.path, "ratings", ImportOptions(), meanwhile)
    assert {rating for _, item, rating in shelf.triples() if item == "i0"} == {1.5}
    assert shelf.db.peek(state.stats).ratings == 5000


def test_the_newest_time_wins_in_the_file_and_against_the_store(shelf):
    assert shelf.load("a,x,5,2000000\na,x,1,1000000\n").replaced == 1
    assert shelf.load("a,x,2,1500000\n").unchanged == 1
    assert shelf.triples() == {("a", "x", 5)}


def test_bad_rows_stop_everything_unless_they_are_skipped(shelf):
    content = "user,item,rating,timestamp\na,x,4,1\n\nb,,4,1\nc,x,good,1\nd,x,4\n" + "e" * 257 + ",x,4,1\n"
    message = shelf.refusal(Invalid, content)
    assert all(part in message for part in ("4 of 5 rows", "line 4: item: is missing", "line 5: rating: 'good'"))
    summary = shelf.load(content, skip_invalid=True)
    assert (summary.created, summary.skipped, len(summary.problems)) == (1, 4, 4)


def test_another_scale_gets_its_range_and_the_option(shelf):
    for skip_invalid in (False, True):
        message = shelf.refusal(Invalid, TENS, skip_invalid=skip_invalid)
        assert "from 0 to 10" in message
        assert "--scale 0 10" in message
    shelf.refusal(Invalid, TENS + "c,x,bad\n", scale="0,10")
    shelf.load(TENS, scale="0,10")
    assert ("a", "x", 0) in shelf.triples()


def test_two_scales_are_never_mixed(shelf):
    shelf.load("c,x,3\n")
    assert "--scale 0 10" not in shelf.refusal(Invalid, TENS, skip_invalid=True)
    assert "1 to 5" in shelf.refusal(Conflict, TENS, scale="0,10")
    assert shelf.load("a,x,99\na,y,4\n", skip_invalid=True).skipped == 1
    assert shelf.load(TENS, scale="1,5", skip_invalid=True).skipped == 3


def test_columns_that_keep_rows_apart_are_not_dropped_unasked(shelf):
    assert "--context Time,Guests" in shelf.refusal(Invalid, OUTINGS)
    shelf.load(OUTINGS, context="Time,Guests")
    contexts = {row.rating: row.context for row in shelf.ratings()}
    assert contexts == {2: {}, 3: {"Time": "Weekday", "Guests": 1}, 5: {"Time": "Weekend", "Guests": 2}}
    summary = shelf.load(OUTINGS, columns="skip=Time,skip=Guests")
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
def test_columns_that_cannot_be_told_apart_are_named(shelf, content, cause, columns):
    message = shelf.refusal(Invalid, content)
    assert cause in message
    assert "--columns" in message
    shelf.load(content, columns=columns)
    assert shelf.triples() == {("a", "x", 4)}


def test_positions_do_not_overrule_a_plain_header(shelf):
    assert "user=item" in shelf.refusal(Invalid, "item,user,rating\nx,a,4\n", columns="user,item,rating")


def test_item_ids_before_user_ids_are_noticed(shelf):
    assert "--columns item,user,rating" in shelf.refusal(Invalid, "B00TEST001,A1TESTREVIEWER,5.0\n")


def test_the_surest_name_is_taken_and_the_rest_is_reported(shelf):
    review = {"reviewerID": "a", "asin": "x", "reviewerName": "Al", "helpful": [0, 0], "overall": 4.0}
    summary = shelf.load(json.dumps(review | {"unixReviewTime": 10**9, "reviewTime": "09 9, 2001"}))
    assert summary.columns == {"user": "reviewerID", "item": "asin", "rating": "overall", "timestamp": "unixReviewTime"}
    assert summary.left_out == ["reviewerName", "helpful", "reviewTime"]


def test_a_file_of_the_wrong_kind_is_refused(shelf):
    assert "--kind items" in shelf.refusal(Invalid, "movieId,title,genres\n1,Up,Comedy\n")
    assert "--kind" in shelf.refusal(Invalid, "1::Up::Comedy\n")
    assert "looks like ratings" in shelf.refusal(Invalid, TENS, "items")


def test_an_items_file_changes_only_what_it_has_columns_for(own_shelf):
    own_shelf.load("item,title,year,genres,hidden\n1,Old,1,A,no\n1,Up,2009,A|B,yes\n2,Us,2019,C,\n", "items")
    summary = own_shelf.load("item,year,price\n1,,9.5\n2,2019,\n", "items")
    up = own_shelf.items()["1"]
    assert (up.title, up.hidden, up.features) == ("Up", True, {"genres": ["A", "B"], "price": 9.5})
    assert (summary.updated, summary.unchanged, summary.features) == (1, 1, {"year": "number", "price": "number"})


def test_a_first_row_that_may_be_a_header_is_asked_about(shelf):
    content = "alien,Alien,Horror\nup,Up,Film\n"
    assert "--no-header" in shelf.refusal(Invalid, content, "items")
    assert shelf.load(content, "items", header=False).created == 2
    assert shelf.load("code,label\nus,Us\n", "items", columns="item=code,title=label").created == 1


def test_users_take_features_and_totals_are_not_users(shelf):
    assert "line 3: id: 'Total'" in shelf.refusal(Invalid, "id,age\n1,30\nTotal,30\n", "users")
    shelf.load("1::F::30::01234\n", "users", columns="user,gender,age,zip")
    assert shelf.users() == {"1": {"gender": "F", "age": 30, "zip": "01234"}}
