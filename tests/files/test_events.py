"""Files of events. The rows are made up, in the shapes that other systems and shops write."""

from datetime import UTC, datetime

import pytest

from penchant.errors import Invalid
from penchant.files import exporting
from penchant.schemas.events import EventsQuery
from penchant.store import events
from tests.files.test_exporting import IDS

MOMENT = datetime(2021, 3, 14, 22, 30, tzinfo=UTC)


def stored(importer):
    return importer.db.read(events.page, EventsQuery(limit=10_000)).events


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\nada,007,1615761000,View,2.5\n", {}),
        (
            '{"FeedbackType": "view", "UserId": "ada", "ItemId": "007", "Value": 2.5,'
            ' "Timestamp": "2021-03-14T22:30:00Z"}',
            {},
        ),
        ("timestamp;eventType;contentId;personId;sessionId;seconds\n1615761000;VIEW;007;ada;9;2,5\n", {}),
        ("SessionId\tItemId\tTime\tDuration\nada\t007\t1615761000.000\t2.5\n", {"type": "VIEW"}),
        ("user_id,label_id,action,visit_datetime,value\nada,007,view,14/03/2021 22:30,2.5\n", {}),
        ("user,item,event,event_date,event_time,value\nada,007,view,2021-03-14,22:30:00,2.5\n", {}),
        (
            "event_date,event_timestamp,user_id,item_id,event_name,value\n20210314,1615761000000000,ada,007,view,2.5\n",
            {},
        ),
        (
            "user_id,item_id,seen_on,amount\nada,007,2021-03-14 22:30,1\nada,007,2021-03-14 22:30,1.5\n",
            {"type": "view"},
        ),
        ("ada,007,1615761000,2.5\n", {"type": "view", "columns": "user,item,timestamp,value"}),
    ],
)
def test_every_form_gives_the_same_event(importer, content, options):
    assert (
        importer.load(content, "events", **options).created,
        importer.load(content, "events", **options).unchanged,
    ) == (1, 1)
    [event] = stored(importer)
    assert (event.user, event.item, event.type, event.timestamp, event.value) == ("ada", "007", "view", MOMENT, 2.5)


def test_order_lines_have_returns_values_and_anonymous_rows(importer):
    lines = ["1,A7,Mug,6,2021-03-14 22:30,2.55,17.0", "C2,A7,Mug,-1,2021-03-15 09:00,2.55,17.0"]
    lines += ["1,A7,Mug,2,2021-03-14 22:30,2.55,17.0"]
    lines += ["3,A7,Mug,1,2021-03-15 10:00,3,", "4,A7,Mug,1,2021-03-15 10:00,3,NULL"]
    summary = importer.load(
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID\n" + "\n".join(lines), "events"
    )
    assert (summary.created, summary.anonymous, summary.users) == (2, 2, 1)
    assert [(row.user, row.type, row.value) for row in stored(importer)] == [
        ("17", "purchase", 20.4),
        ("17", "return", -2.55),
    ]


def test_rows_without_times_keep_their_order_and_a_second_run_adds_nothing(each_importer):
    content = "a,x,view\na,y,view\na,x,view\n"
    assert (each_importer.load(content, "events").created, each_importer.load(content, "events").unchanged) == (3, 3)
    assert [row.item for row in stored(each_importer)] == list("xyx")


@pytest.mark.parametrize("days", [("4-15", "6-4", "8-15"), ("25/11", "31/12", "2/1"), ("2-28", "2-29", "3-15")])
def test_dates_without_years_keep_their_order_and_lie_in_the_past(importer, days):
    summary = importer.load(
        "user,item,type,date\n" + "".join(f"a,{n},0,{day}\n" for n, day in enumerate(days)), "events"
    )
    rows = stored(importer)
    assert [row.item for row in rows] == ["0", "1", "2"]
    assert 0 <= (datetime.now(UTC) - rows[-1].timestamp).days <= (4 if "2-29" in days else 1) * 366
    assert "no years" in summary.notes[0]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("user,item\na,x\n", {}, "--type view"),
        ("user,item,type\na,x,view\n", {"type": "cart"}, "skip=type"),
        ("user,item,type\na,x,view\na,y,\n", {}, "line 3: type: is missing"),
        ("user,item,type,value\na,x,view,much\n", {}, "line 2: value: 'much'"),
        ("user,item,type\n,x,view\n", {}, "no row names a user"),
        ("user,item,type,date\na,x,view,3-4\n", {}, "--dates day-first"),
        ("a,x,5,1615761000\n", {}, "--columns"),
        ("a,x,Jan 5 2024\n", {}, "--columns"),
        ("userId,anonymousId,event\na,b,Viewed\n", {}, "no column for the item"),
        ("user,item,type,event\na,x,track,Viewed\n", {}, "could each be the type"),
        ("user,item,type,quantity\na,x,Shoes,1\n", {}, "skip=type"),
        ("user,item,bought,shipped\na,x,2021-03-14,2021-03-15\n", {"type": "buy"}, "timestamp=bought"),
        ("user,item,type\n" + "".join(f"a,x,t{n}\n" for n in range(33)), {}, "limit of 32"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(importer, content, options, cause):
    assert cause in importer.refusal(Invalid, content, "events", **options)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_export_then_import_reproduces_everything(server, importer, form):
    rows = [{"user": name, "item": name, "type": "=1+1", "value": -1 / 3, "list_id": name} for name in IDS]
    server.post(
        "/events", [*rows, {"user": "7", "item": "7", "type": "dismiss", "timestamp": "1969-07-20T20:17:40.000001Z"}]
    )
    importer.load(server.http.get("/export/events", params={"format": form}).content, "events")
    found = [row.model_dump(mode="json") for row in stored(importer)]
    assert sorted(map(str, found)) == sorted(map(str, server.get("/events")["events"]))
    assert b"".join(exporting.export(importer.db, "events", "csv").parts).startswith(
        b"user,item,type,timestamp,value,list_id\n"
    )
