"""One server with two API processes."""

import itertools

import pytest

from tests.operations.tools import KEY, Load, bearer, children, client_per_process, entries, scrape
from tests.support.server import wait_for


@pytest.fixture(scope="module")
def installation(new_site, trained_once):
    site = new_site(copy_of=trained_once)
    server = site.serve("--workers", 2, admin_key=KEY, keep_versions=2)
    yield site, server
    site.close()


@pytest.fixture
def server(installation):
    return installation[1]


@pytest.fixture
def pair(server):
    return client_per_process(server, 2)


def top(http, user):
    return [entry["item"] for entry in http.get(f"/recommend/{user}").raise_for_status().json()["items"]]


def read_or_write(http, number):
    if number % 4 == 0:
        return http.post(
            "/ratings", json={"user": f"guest-{number % 50}", "item": f"drama-{number % 30}", "rating": 3}
        ).status_code
    answer = http.get(f"/recommend/horror-fan-{number % 80 * 3}")
    return "no model" if answer.is_success and not answer.json()["model_version"] else answer.status_code


def test_no_read_misses_a_write_that_another_process_acknowledged(server, pair):
    with Load(server, read_or_write, connections=2, pause=0.005) as load:
        for writer, reader in itertools.islice(itertools.cycle([pair, pair[::-1]]), 20):
            before = top(reader, "comedy-fan-1")
            rated = {"user": "comedy-fan-1", "item": before[0]}
            writer.post("/ratings", json=rated | {"rating": 5}).raise_for_status()
            assert before[0] not in top(reader, "comedy-fan-1")
            writer.delete("/ratings", params=rated).raise_for_status()
            assert top(reader, "comedy-fan-1") == before
            for hidden in True, False:
                writer.patch(f"/items/{before[0]}", json={"hidden": hidden}).raise_for_status()
                assert (before[0] in top(reader, "comedy-fan-1")) != hidden
    assert set(load.outcomes) == {200}


def test_a_key_holds_and_is_revoked_in_every_process_at_once(pair):
    key = pair[0].post("/keys", json={"scope": "read"}).json()
    assert [http.get("/recommend/u", headers=bearer(key["key"])).status_code for http in pair] == [200, 200]
    pair[0].delete(f"/keys/{key['id']}").raise_for_status()
    assert [http.get("/recommend/u", headers=bearer(key["key"])).status_code for http in pair] == [401, 401]


def test_a_deleted_user_is_gone_from_every_answer_and_from_the_next_version(installation, pair):
    site, server = installation
    server.post("/ratings", [{"user": "forget-me", "item": f"comedy-{n}", "rating": 5} for n in range(10)])
    seen = server.get(f"/models/{server.train(algorithm='pmf', activate='always')}")["ratings"]
    assert all(top(http, "forget-me") != top(http, "a-stranger") for http in pair)
    pair[0].delete("/users/forget-me").raise_for_status()
    for http in pair:
        assert top(http, "forget-me") == top(http, "a-stranger")
        assert http.get("/ratings", params={"user": "forget-me"}).json()["ratings"] == []
        assert http.get("/users/forget-me").status_code == 404
    version = server.train(algorithm="pmf")
    assert server.get(f"/models/{version}")["ratings"] == seen - 10
    wait_for(lambda: f"published version {version} " in server.process.log)  # pruning is over
    assert not any(b"forget-me" in file.read_bytes() for file in site.settings["data_dir"].glob("artifacts/*/*"))
    assert "forget-me" not in server.process.log


def test_version_switches_and_pruning_drop_no_request(installation):
    site, server = installation
    with Load(server, read_or_write, pause=0.005) as load:
        for _ in range(4):
            before = server.get("/stats")["model_version"]
            after = server.train(algorithm="pmf", activate="always")
            for version in before, after:
                server.post(f"/models/{version}/activate")
                load.wait(200, 10)
        server.post("/models/unpin")
    assert set(load.outcomes) == {200}
    assert len(list(site.settings["data_dir"].glob("artifacts/*"))) == len(server.get("/models")["models"]) == 2


def test_counts_are_summed_over_the_processes_and_outlive_one(server, pair):
    def counts(http):
        value = scrape(http)
        requests = value("request_seconds_count", method="GET", route="/recommend/{user}", status="200")
        return requests, value("answers_total"), value("cache_lookups_total")

    before = counts(pair[0])
    for http in pair * 5:
        top(http, "drama-fan-2")
    after = tuple(count + 10 for count in before)
    assert [counts(http) for http in pair[::-1] * 2][-2:] == [after, after]
    children(server, "--multiprocessing-fork")[0].kill()
    assert [counts(http) for http in client_per_process(server, 2)] == [after, after]


@pytest.mark.drill
@pytest.mark.parametrize("processes", [1, 2])
def test_sigterm_under_load_drops_no_request(sqlite_site, processes):
    server = sqlite_site.serve("--workers", processes, "--no-worker")
    client_per_process(server, processes)

    def write(http, number):
        return http.post("/ratings", json={"user": number, "item": "alien", "rating": 4}).status_code

    with Load(server, write, connections=8) as load:
        load.wait(200, 100)
        assert server.process.stop() == 0
    assert set(load.outcomes) <= {200, "ConnectError"}  # a refused connection carried no request
    assert {entry["level"] for entry in entries(server.process)} == {"info"}
