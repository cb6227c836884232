"""The examples in the manual of 0.1.0, from a frozen copy, against today's code."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.operations.tools import bearer
from tests.support import postgres, world
from tests.support.inline import InlineSite
from tests.support.server import free_port, start, wait_for

FROZEN = (Path(__file__).parent / "0.1.0" / "examples.md").read_text()
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n\n```\w+\n(.*?)^```", FROZEN, re.MULTILINE | re.DOTALL))
CURL = """curl() { command curl -sS --fail-with-body --noproxy '*' "$@"; echo; }\n"""


def aimed(name, replacements):
    """The example, with the test's own addresses in place of the manual's."""
    text = EXAMPLES[name]
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def shell(script, site):
    programs = filter(None, [Path(sys.executable).parent, postgres.find_programs(), os.environ["PATH"]])
    environment = site.environment() | {"PATH": os.pathsep.join(map(str, programs))}
    return subprocess.check_output(["bash", "-ec", script], cwd=site.folder, env=environment, text=True)


def curl(script, site):
    """The answers that the script's calls print."""
    return [json.loads(line) for line in shell(CURL + script, site).splitlines() if line]


def commands(script, site):
    """The arguments and the settings of each `penchant` command that the shell would start for this script."""
    note = 'penchant() { echo "$PENCHANT_DATABASE_URL|$PENCHANT_TRAIN_EFFORT|$PENCHANT_DASK_ADDRESS|$*"; }\n'
    for line in shell(note + script, site).splitlines():
        *values, arguments = (part or None for part in line.split("|"))
        yield arguments.split(), dict(zip(("database_url", "train_effort", "dask_address"), values, strict=True))


def run(script, site):
    return [site.run_inline(*arguments, **settings) for arguments, settings in commands(script, site)]


def write_films(folder):
    """Made-up files with the columns of MovieLens."""
    folder.mkdir(exist_ok=True)
    films = {entry["item"]: number for number, entry in enumerate(world.items(), 1)}
    rows = [
        f"{row['user'].rpartition('-')[2]},{films[row['item']]},{row['rating'] - 0.5},{1_000_000_000 + at}"
        for at, row in enumerate(world.ratings(viewers=30))
    ]
    (folder / "ratings.csv").write_text("\n".join(["userId,movieId,rating,timestamp", *rows]))
    titles = [f"{number},Film {number} (1999),{name.partition('-')[0]}|any" for name, number in films.items()]
    (folder / "movies.csv").write_text("\n".join(["movieId,title,genres", *titles]))
    return len(rows)


@pytest.fixture
def filled(sqlite_site):
    server = sqlite_site.serve_inline(worker=False)
    server.post("/items", world.items())
    server.post("/users", {"user": "horror-fan-0", "features": {"age": 30}})
    server.post("/ratings", world.ratings(viewers=6))
    return server


def test_the_calls_to_the_demo(sqlite_site, capsys):
    server = sqlite_site.serve("--demo")
    here = {"http://127.0.0.1:8000": server.url}
    written, answer = curl(aimed("readme: rate and ask", here), sqlite_site)
    shown = json.loads(EXAMPLES["readme: its answer"])
    [entry], [shown_entry] = answer["items"], shown["items"]
    assert (written["created"], answer["user"], answer["model_version"]) == (1, shown["user"], shown["model_version"])
    assert entry.keys() >= shown_entry.keys()
    assert entry["source"] == shown_entry["source"]
    [reason], [shown_reason] = entry["because"], shown_entry["because"]
    assert reason.items() >= (shown_reason | {"weight": reason["weight"]}).items()

    exec(aimed("client: example", here), {})
    assert len(capsys.readouterr().out.splitlines()) == 5

    recipes = [name for name in EXAMPLES if name.startswith("recipes: ")]
    answers = [answer for name in recipes for answer in curl(aimed(name, here), sqlite_site)]
    assert [len(answer["items"]) for answer in answers if "items" in answer] == [12, 12, 10, 6, 2, 10, 10, 5, 10, 10]
    assert server.get("/items/buried-marsh")["hidden"]
    assert pl.read_csv(sqlite_site.folder / "picks.csv").height == 5 * server.get("/stats")["users"]
    assert (answers[-2]["request"]["activate"], answers[-1]["model_version"]) == ("never", 1)
    assert server.process.stop() == 0


def test_importing_your_own_data_leads_to_lists_with_reasons(sqlite_site):
    write_films(sqlite_site.folder / "ml-latest-small")
    script = aimed("readme: own data", {"make install && . .venv/bin/activate": ""})
    *imports, (serve, _) = commands(script, sqlite_site)
    for arguments, _ in imports:
        sqlite_site.run_inline(*arguments)
    assert serve[0] == "serve"
    server = sqlite_site.serve(*serve[1:], auto_train=None)
    wait_for(lambda: server.get("/recommend/1")["model_version"])
    best = server.get("/recommend/1?explain=true")["items"][0]
    assert best["because"]
    assert best["title"] in server.http.get("/console/user?id=1").text


def test_the_commands_and_calls_for_files(sqlite_site):
    count, folder = write_films(sqlite_site.folder), sqlite_site.folder
    *_, evaluation = run(EXAMPLES["files: overview"].split("\n\n")[0], sqlite_site)
    assert all(word in evaluation.stdout for word in ("RMSE", "fm", "cpmf", "baseline"))
    top = pl.read_parquet(folder / "top.parquet")
    assert {"user", "rank", "item", "title", "score", "rating", "source", "model_version"} <= set(top.columns)
    assert top.height == 30 * 20

    server = sqlite_site.serve_inline(worker=False)
    calls = aimed("files: overview", {"localhost:8000": server.url}).split("\n\n")[1]
    [summary] = curl(calls, sqlite_site)
    [exported] = folder.glob("*.jsonl")
    assert summary["unchanged"] == len(exported.read_text().splitlines()) == count


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("files: copy a database", "postgresql://penchant@localhost/penchant"),
        ("scaling: to PostgreSQL", "postgresql://user:password@host/name"),
    ],
    ids=["files", "scaling"],
)
def test_copying_to_postgresql(sqlite_site, filled, cluster, name, url):
    target = cluster.new_database()
    run(aimed(name, {url: target}), sqlite_site)
    script = aimed("settings: example", {"postgresql://penchant@localhost/penchant": target})
    [(serve, settings)] = commands(script, sqlite_site)
    assert (serve, settings["database_url"]) == (["serve"], target)
    copy = sqlite_site.serve_inline(worker=False, **settings)
    for kind in "ratings", "items", "users":
        rows, copied = (server.get(f"/{kind}", limit=1000)[kind] for server in (filled, copy))
        assert sorted(copied, key=repr) == sorted(rows, key=repr)


def test_creating_and_revoking_keys(sqlite_site, filled):
    admin, _ = (sqlite_site.run_inline("keys", "create", "--scope", "admin").stdout.strip() for _ in range(2))
    created, _ = run(EXAMPLES["operations: keys"], sqlite_site)
    filled.http.headers.update(bearer(admin))
    [key] = [key for key in filled.get("/keys")["keys"] if key["revoked_at"]]
    assert (key["id"], key["name"], key["scope"]) == (3, "storefront", "read")
    assert "revoked" in filled.refused(401, "GET", "/recommend/u", headers=bearer(created.stdout.strip()))


def test_retraining_until_no_version_has_seen_a_deleted_user(sqlite_site, filled):
    sqlite_site.run_inline("train")
    filled.call("DELETE", "/users/horror-fan-0")
    run(EXAMPLES["operations: forget a user"], sqlite_site)
    assert [version["ratings"] for version in filled.get("/models")["models"]] == [filled.get("/stats")["ratings"]] * 5


def test_backing_up_and_restoring(site, new_site):
    database = "PostgreSQL" if site.settings["database_url"] else "SQLite"
    server = site.serve_inline(worker=False)
    server.post("/ratings", world.ratings(viewers=6))
    site.run_inline("train")
    shell(EXAMPLES[f"operations: back up {database}"], site)
    with closing(new_site()) as restored:
        shutil.move(site.folder / "backup", restored.folder)
        shell(EXAMPLES[f"operations: restore {database}"], restored)
        answer = restored.serve_inline(worker=False).get("/recommend/horror-fan-0")
    assert (answer["model_version"], answer) == (1, server.get("/recommend/horror-fan-0"))


def test_training_on_dask(cluster, tmp_path):
    here = {"10.0.0.5": "127.0.0.1", "10.0.0.6": "127.0.0.1", "8786": str(free_port()), "8787": str(free_port())}
    scheduler, dask_worker, worker = aimed("scaling: Dask", here).splitlines()
    with closing(InlineSite(tmp_path, database_url=cluster.new_database())) as site:
        lines = f"{scheduler} --port {here['8786']}", f"{dask_worker.partition('#')[0]} --dashboard-address 127.0.0.1:0"
        started = [start([sys.executable, "-m", *line.split()], tmp_path) for line in lines]
        try:
            server = site.serve_inline(worker=False)
            server.post("/ratings", world.ratings(viewers=6))
            [(arguments, settings)] = commands(worker, site)
            assert settings["dask_address"] == f"tcp://127.0.0.1:{here['8786']}"
            site.spawn(*arguments, **settings)
            assert server.train(algorithm="pmf") == server.get("/recommend/horror-fan-0")["model_version"]
        finally:
            for process in started:
                process.kill()


def test_the_librarys_example_and_the_calls_in_its_table(tmp_path, monkeypatch):
    from penchant_models import ArtifactError, Dataset, ModelError, Params, TrainConfig, fit, load, save

    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES["library: example"], names := {})
    model, mine = names["model"], names["mine"]
    [(item, rating, low, high, source)] = model.predict(mine, ["just-out"], features={"age": 30}, context={"day": 1})
    assert (item, source, low < rating <= high, rating > 3.5) == ("just-out", "features", True, True)
    listed = model.recommend(mine, 3, features={}, context={}, exclude=["just-out"])
    assert [(int(item.removeprefix("film-")) % 2, source) for item, _, _, source in listed] == [(0, "personal")] * 3
    assert model.report.params
    assert {entry.algorithm for entry in model.report.leaderboard} >= {"fm", "cpmf", "pmf", "baseline"}
    assert [model.using(name).algorithm for name in model.algorithms] == list(model.algorithms)

    rows = [(*row, 1_600_000_000 + at, {"odd": at % 2 == 1}) for at, row in enumerate(names["rows"])]
    data = Dataset.from_rows(rows, scale=(1, 5), user_features={"user-0": {"age": 30}}, item_features=names["genres"])
    config, shares = TrainConfig(algorithm="pmf", params=Params(rank=4), effort="quick"), []
    assert fit(data, config=config, progress=lambda share, stage: shares.append(share)).algorithm == "pmf"
    assert 0 <= shares[0] < shares[-1] <= 1
    with pytest.raises(ModelError):
        fit(data, TrainConfig(algorithm="pmf", params=Params(learning_rate=100, regularization=100)))
    with pytest.raises(ArtifactError):
        save(model, "my-model")
    with pytest.raises(ArtifactError):
        load("absent")


def test_the_library_by_position():
    from penchant_models import Dataset, TrainConfig, data, fit, lists

    renamed = {"horror-0": "alien", "horror-1": "heat"}
    rows = [(row["user"], renamed.get(row["item"], row["item"]), row["rating"]) for row in world.ratings(viewers=60)]
    model, mine = fit(Dataset.from_rows(rows), TrainConfig(effort="quick")), {"alien": 5, "heat": 4}
    exec(EXAMPLES["ranking: example"], names := {"recommender": model})
    page, ids = names["page"], list(model.items.positions)
    assert [len(part) for part in (page.items, page.scores, page.ratings, page.sources, names["reasons"])] == [5] * 5
    assert {ids[reason.item] for reason in names["reasons"][0]} <= mine.keys()
    assert len(names["neighbours"].items) == len(names["questions"].items) == 10
    assert names["Query"] is lists.Query

    wanted = ["horror-2", "drama-2", "unknown"]
    items = model.items.find(wanted)
    assert (items >= 0).tolist() == [True, True, False]
    assert items[-1] == -1
    ratings = data.Ratings.from_columns(
        users=[0, 0], items=model.items.find(mine), values=list(mine.values()), times=[0, 0], user_features=[{}]
    )
    predicted = model.predict_at(ratings, np.zeros(3, np.int32), items, [{}] * 3)
    assert predicted.rating.tolist() == pytest.approx([one.rating for one in model.predict(mine, wanted)])

    taste = model.taste(model.history(mine))
    best = [ids[at] for at in model.top([taste], lists.Query(n=3)).items]
    assert best == [one.item for one in model.recommend(mine, 3)]
    allowed = np.array([name.startswith("drama") for name in ids])
    query = lists.Query(n=3, allowed=allowed, boost=np.ones(len(ids), np.float32), order="rating", diversity=0.1)
    assert world.genres(ids[at] for at in model.top([taste, taste], query).items) == ["drama"] * 3
