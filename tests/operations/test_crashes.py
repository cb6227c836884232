import random
import time
from collections import Counter

import psutil
import pytest
from sqlalchemy import func, select

from penchant.store import tables
from tests.operations.tools import Load, children, client_per_process, size
from tests.support.server import wait_for

pytestmark = pytest.mark.drill

BATCH = 20


def stored_per_user(db):
    """Ratings and events together."""
    stored = Counter()
    for table in tables.ratings, tables.events:
        counts = select(tables.users.c.id, tables.users.c[table.name], func.count(table.c.item_key))
        query = counts.outerjoin(table).group_by(tables.users.c.key)
        for user, noted, counted in db.read(lambda conn, query=query: conn.execute(query).all()):
            assert noted == counted
            stored[user] += counted
    return stored


def test_kill_9_under_writes_loses_nothing_acknowledged_and_leaves_no_half_batch(site):
    acknowledged, outcomes, draw = set(), Counter(), random.Random(0)

    def write(http, number):
        user = f"user-{turn}-{number}"
        rows = [{"user": user, "item": f"item-{turn}-{number // 8 + at}", "rating": 1 + at % 5} for at in range(BATCH)]
        path = "/events" if number % 2 else "/ratings"
        if path == "/events":
            rows = [{"user": user, "item": row["item"], "type": "view"} for row in rows]
        if (status := http.post(path, json=rows).status_code) == 200:
            acknowledged.add(user)
        return status

    server = site.serve("--no-worker")
    for turn in range(size(2, 100)):  # noqa: B007
        with Load(server, write, connections=8) as load:
            load.wait(200, 20)
            time.sleep(draw.uniform(0, 0.3))
            server.process.kill()
        outcomes += load.outcomes
        server = site.serve("--no-worker")  # it is the first to open the database after the crash
        stored = stored_per_user(db := site.database())
        db.close()
        assert acknowledged <= stored.keys()
        assert set(stored.values()) == {BATCH}
        stats = server.get("/stats")
        assert (stats["users"], stats["ratings"] + stats["events"]) == (len(stored), len(stored) * BATCH)
    print(dict(outcomes))
    assert [outcome for outcome in outcomes if isinstance(outcome, int)] == [200]


def test_no_process_outlives_a_killed_server(sqlite_site):
    server = sqlite_site.serve("--workers", 2)
    client_per_process(server, 2)
    family = children(server, "--multiprocessing-fork") + children(server, "--supervised")
    assert len(family) == 3
    server.process.popen.kill()

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(ended, family)))
