import re
from contextlib import closing

import pytest
from sqlalchemy import text

from tests.operations.tools import ROOT, entries, scrape
from tests.support import world
from tests.support.server import wait_for

MANUAL = ROOT / "docs" / "operations.md"


@pytest.fixture(scope="module")
def server(new_site):
    """A real process, whose log is the one that an operator reads."""
    with closing(new_site()) as site:
        yield site.serve("--no-worker")


def lines_of(server, request_id):
    return [entry for entry in entries(server.process) if entry.get("request_id") == request_id]


def test_metrics_follow_the_data_the_model_and_the_answers(trained):
    before = scrape(trained.http)
    for stars in 5, 5, 4:
        trained.rate("newcomer", "horror-1", stars)
    for user in "newcomer", "newcomer", "newcomer", "stranger":
        trained.top(user)
    after, [version] = scrape(trained.http), trained.get("/models")["models"]

    def rise(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert [rise("ratings_written_total", outcome=word) for word in ("created", "unchanged", "updated")] == [1, 1, 1]
    assert (rise("answers_total", source="personal"), rise("answers_total", source="popular")) == (3, 1)
    assert (rise("cache_lookups_total", result="hit"), rise("cache_lookups_total", result="miss")) == (2, 2)
    assert rise("request_seconds_count", method="POST", route="/ratings", status="200") == 3
    assert (after("ratings"), after("changes_since_training")) == (len(world.ratings()) + 1, 2)
    assert (after("model_version"), after("model_quality", metric="rmse")) == (
        version["version"],
        version["metrics"]["rmse"],
    )
    assert rise("model_age_seconds") > 0
    assert (after("jobs", status="succeeded"), after("jobs"), after("last_job_succeeded")) == (1, 1, 1)


def test_no_user_text_reaches_a_label_or_the_log(server):
    server.rate("sesame", "sesame", 3)
    for method, path in [
        ("GET", "/recommend/sesame?exclude=sesame"),
        ("GET", "/recommend/u?sesame=1"),
        ("GET", "/users/sesame-2"),
        ("GET", "/sesame"),
        ("PROPFIND", "/users/sesame"),
    ]:
        server.http.request(method, path)
    shown = server.http.get("/metrics").text + server.process.log
    assert ("sesame" in shown, "PROPFIND" in shown, 'route="/users/{user}"' in shown) == (False, False, True)


def test_a_request_id_is_kept_if_it_is_fit_for_the_log_and_made_otherwise(server):
    def id_for(sent):
        return server.http.get("/healthz", headers={"X-Request-ID": sent}).headers["x-request-id"]

    assert id_for("checkout-7") == "checkout-7"
    made = {id_for(sent) for sent in ("", 'a" level="error', "x" * 129)}
    assert len([one for one in made if re.fullmatch(r"[0-9a-f]{12}-[0-9a-f]+", one)]) == 3


def test_requests_are_logged_on_demand_and_a_fault_is_traced_in_the_log_alone(sqlite_site):
    server = sqlite_site.serve("--no-worker", log_requests=True)
    identity = server.http.get("/recommend/ada").headers["x-request-id"]
    [line] = wait_for(lambda: lines_of(server, identity))
    assert line.items() >= {"level": "info", "method": "GET", "route": "/recommend/{user}", "status": 200}.items()

    server.post("/users", {"user": "ada"})
    db = sqlite_site.database()
    db.write(lambda conn: conn.execute(text("UPDATE users SET features = 'not JSON'")))
    db.close()
    assert "log" in server.refused(500, "GET", "/users/ada", headers={"X-Request-ID": "doomed"})
    [line] = wait_for(lambda: lines_of(server, "doomed"))
    assert (line["level"], line["status"], "ValueError" in line["traceback"]) == ("error", 500, True)


def test_a_flood_of_refusals_is_logged_in_part_and_hides_no_other_error(server):
    def left_out_of_a_flood():
        for _ in range(50):
            server.http.get("/nowhere")
        identity = server.http.get("/jobs/0").headers["x-request-id"]
        return wait_for(lambda: lines_of(server, identity))[0].get("lines_left_out")

    wait_for(left_out_of_a_flood)
    assert scrape(server.http)("request_seconds_count", route="other", status="404") >= 50


def test_the_manual_names_every_metric(trained):
    exposed = set(re.findall(r"# TYPE (\w+)", trained.http.get("/metrics").text))
    names = {name for name in exposed if not name.endswith("_created")}
    assert {name for name in names if f"`{name}`" not in MANUAL.read_text()} == set()
