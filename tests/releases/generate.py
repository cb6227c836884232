"""Records a release's stored state and its answers, so that later releases can be tested against them.

Run `python -m tests.releases.generate` once, at the release's commit, and commit the folder that it makes. Its
`state.tar.xz` holds a folder for each database, with:

    data/           the data folder: the artifacts, and for SQLite the database
    penchant.dump   for PostgreSQL, made as the manual's backup makes it
    record.json     the keys, and requests with the answers that they got

The requests are part of the record, so this script may change from one release to the next. All the data is made up.
"""

import json
import subprocess
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tests.support import postgres
from tests.support.server import Site, in_path

GENRES = ("horror", "comedy", "drama")
FILMS, VIEWERS, HISTORY = 48, 220, 18
START = 1_600_000_000
ALGORITHMS = ("fm", "cpmf", "pmf", "baseline")
CONTEXTS = ({}, {"with": "friends", "hour": 21}, {"with": "family", "hour": 15}, {"with": "alone", "late": True})
ODD_ID = "Zoë/007 🎬"
HIDDEN, ADDED = "film-0", "just-out"
USERS = ("viewer-0", "viewer-1", "viewer-2", ODD_ID, "newcomer", "features-only", "stranger")


def items():
    return [
        {
            "item": f"film-{n}",
            "title": f"Épisode {n}",
            "features": {"genre": [GENRES[n % 3], *["classic"] * (n % 5 == 0)], "year": 1970 + n, "kids": n % 4 == 0},
        }
        for n in range(FILMS)
    ]


def users():
    return [
        {"user": f"viewer-{n}", "features": {"club": GENRES[n % 3], "age": 18 + n % 50, "member": n % 2 == 0}}
        for n in range(VIEWERS)
    ]


def ratings():
    """Holds every effect that training can tune for: drifting moods, sequels, contexts and repeated viewings."""
    draw, rows = np.random.default_rng(1), []
    quality, fame = draw.normal(0, 0.4, FILMS), draw.normal(0, 0.6, FILMS)
    for viewer in range(VIEWERS):
        taste = (draw.normal(0, 0.3, 3) + 1.2 * np.eye(3)[viewer % 3])[np.arange(FILMS) % 3]
        later_taste, own_view = draw.normal(0, 0.9, 3)[np.arange(FILMS) % 3], draw.normal(0, 0.5, FILMS)
        picks = np.argsort(-(taste + fame + draw.gumbel(size=FILMS)))[:HISTORY]
        picks = picks[np.argsort(picks + draw.normal(0, 25, HISTORY))]
        mood, noise, when = 0.0, draw.choice((0.1, 0.1, 0.9)), START + 1000 * viewer
        for step, film in enumerate(picks):
            mood += draw.normal(0, 0.25)
            liking = 2.4 + taste[film] + later_taste[film] * step / HISTORY + quality[film] + own_view[film] + mood
            for at in draw.choice(len(CONTEXTS), 1 + (draw.random() < 0.3), replace=False):
                stars = np.clip(np.rint(2 * (liking + (0, 0.5, -0.4, 0)[at] + draw.normal(0, noise))) / 2, 0.5, 5)
                when += 86_400
                row = {"user": f"viewer-{viewer}", "item": f"film-{film}", "rating": float(stars), "timestamp": when}
                rows.append(row | {"context": CONTEXTS[at]})
    return rows


def build(server):
    """Leaves version 1 pinned and version 2 kept, and data that neither has seen. Returns the keys by name."""
    server.call("PATCH", "/settings", {"rating_min": 0.5, "rating_max": 5})
    server.post("/items", items())
    server.post("/users", users())
    server.finish(server.post("/train"))  # it fails, as there are no ratings yet
    server.post("/ratings", ratings())
    server.train(effort="normal")
    server.post("/ratings", [{"user": ODD_ID, "item": f"film-{n}", "rating": 5 - n % 3} for n in range(9)])
    server.train(effort="quick", params={"rank": 6, "seed": 7}, activate="always")
    server.post("/models/1/activate")

    server.call("PATCH", f"/items/{HIDDEN}", {"hidden": True})
    server.post("/items", {"item": ADDED, "title": "Just Out", "features": {"genre": ["horror"], "year": 2024}})
    server.post("/users", {"user": "features-only", "features": {"club": "comedy", "age": 30.5}})
    server.rate("newcomer", "film-3", 5, timestamp="2024-02-29T12:00:00.123456Z", context=CONTEXTS[1])
    server.rate("newcomer", ADDED, 4.5)
    server.call("DELETE", f"/users/viewer-{VIEWERS - 1}")

    keys = {}
    for name, scope in {"admin": "admin", "write": "write", "read": "read", "revoked": "admin"}.items():
        made = server.post("/keys", {"scope": scope, "name": name})
        keys[name] = made["key"]
        server.http.headers["Authorization"] = f"Bearer {keys['admin']}"
    server.call("DELETE", f"/keys/{made['id']}")
    return keys


def row_requests():
    for kind in "ratings", "items", "users":
        yield f"/{kind}?limit=10000", None
    for path in "/items?q=EPISODE+4", "/keys", "/jobs", "/models", "/settings", "/stats":
        yield path, None


def prediction_requests():
    films = HIDDEN, "film-1", "film-3", "film-20", "film-47", ADDED, "unknown"
    contexts = *CONTEXTS, {"with": "never-seen"}
    pairs = [{"user": user, "item": item, "context": at} for user in USERS for item in films for at in contexts]
    yield "/predict?user=viewer-0&item=film-1", None
    for number in 1, 2:
        yield f"/predict?version={number}", pairs
        for algorithm in ALGORITHMS:
            yield f"/predict?version={number}&algorithm={algorithm}", pairs


def list_requests():
    visitor = [{"item": "film-3", "rating": 5}, {"item": "film-4", "rating": 1}]
    for number in 1, 2:
        for user in map(in_path, USERS):
            yield f"/recommend/{user}?version={number}&n=5&explain=true", None
            yield f"/onboard/{user}?version={number}&n=3", None
        for item in "film-1", "film-30", ADDED:
            yield f"/similar/{item}?version={number}&n=5", None
        for options in (
            {"user": "stranger", "n": 100},
            {"user": "viewer-0", "context": CONTEXTS[1]},
            {"user": "viewer-1", "order": "rating", "algorithm": "cpmf"},
            {"user": "viewer-2", "diversity": 0.5, "where": {"year": {"gte": 1985}}},
            {"user": "viewer-3", "boost": [{"where": {"year": 2024}, "factor": 500}]},
            {"users": ["viewer-0", "viewer-1"], "group": "least_misery"},
            {"ratings": visitor, "features": {"club": "horror"}, "explain": True},
        ):
            yield "/recommend", {"version": number, "n": 5} | options


def ask(server, requests):
    """A request without a body is a GET."""
    return [
        {"path": path, "body": body, "answer": server.call("POST" if body else "GET", path, body)}
        for path, body in requests
    ]


def record(site, cluster):
    server = site.serve()
    keys = build(server)
    groups = {"rows": row_requests(), "predictions": prediction_requests(), "lists": list_requests()}
    answers = {name: ask(server, requests) for name, requests in groups.items()}
    assert server.process.stop() == 0
    (site.folder / "record.json").write_text(json.dumps({"keys": keys, **answers}))
    if url := site.settings["database_url"]:
        dump = "--format=custom", "--compress=0", f"--file={site.folder / 'penchant.dump'}"
        subprocess.run([cluster.programs / "pg_dump", *dump, url], check=True)


def anonymous(member):
    if not member.name.endswith((".log", ".lock")):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
    return None


def main():
    archive = Path(__file__).parent / version("penchant") / "state.tar.xz"
    archive.parent.mkdir(exist_ok=True)
    cluster = postgres.Cluster(postgres.find_programs())
    try:
        with tempfile.TemporaryDirectory() as folder:
            databases = {"sqlite": None, "postgresql": cluster.new_database()}
            for name, url in databases.items():
                with closing(Site(Path(folder, name), database_url=url)) as site:
                    record(site, cluster)
            with tarfile.open(archive, "x:xz") as packed:  # "x", because a release's record is never replaced
                for name in databases:
                    packed.add(Path(folder, name), name, filter=anonymous)
    finally:
        cluster.destroy()


if __name__ == "__main__":
    main()
