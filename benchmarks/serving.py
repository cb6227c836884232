"""Live traffic, beside FastAPI, SQL and `implicit`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks import peers
from benchmarks.data import as_events, matrix, numbered, store
from benchmarks.load import SERVER_CORE, Traffic, in_turn, on_core, serving
from benchmarks.report import row, table
from penchant_models.data import Dataset
from tests.support.server import Site, free_port, wait_for


def run(data: Dataset, kind: str, site: Site, database: str) -> None:
    """With the `kind` events, the ratings are stored as views and purchases."""
    store(numbered(data if kind == "ratings" else as_events(data)), site)
    site.run("train")
    field = f'"rating": {data.scale.high}' if kind == "ratings" else '"type": "view"'
    table(f"Serving {kind} on {database}", "work", "Penchant", "peer", "ratio")

    def compare(work: str, url: str, ours: tuple[str, str], *theirs: tuple[str, str]) -> None:
        traffics = (
            Traffic(address, data.ratings.n_users, *paths, len(data.items), field)
            for address, paths in ((url, ours), *((peer, paths) for paths in theirs))
        )
        own, *others = in_turn(*traffics)
        row(work, own, max(others), f"{own.rate / max(others).rate:.2f}×")

    with _peer(data, kind, site) as peer:
        with serving(site, cached=False) as server:
            compare("lists, with nothing cached", server.url, ("/recommend", "-"), ("/loop", "-"), ("/threads", "-"))
        with serving(site) as server:
            both = [(f"/{way}", f"/{way}/{kind}") for way in ("loop", "threads")]
            compare("half writes, half lists", server.url, ("/recommend", f"/{kind}"), *both)
            compare(
                "writes, against a route that stores nothing", server.url, ("-", f"/{kind}"), ("-", f"/nothing/{kind}")
            )


@contextmanager
def _peer(data: Dataset, kind: str, site: Site) -> Iterator[str]:
    port = free_port()
    peers.implicit_als(matrix(data)).save(site.folder / "implicit.npz")
    options = f"--factory --host 127.0.0.1 --port {port} --no-access-log --no-proxy-headers --log-level error".split()
    command = [sys.executable, "-m", "uvicorn", "peer_service:create", "--app-dir", str(Path(__file__).parent)]
    with closing(site.database()) as db:
        env = os.environ | {"PEER_DATABASE_URL": db.engine.url.render_as_string(hide_password=False), "PEER_KIND": kind}
    url = f"http://127.0.0.1:{port}"

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/loop/0", trust_env=False).is_success
        return False

    with on_core(SERVER_CORE):
        process = subprocess.Popen([*command, *options], cwd=site.folder, env=env)
    try:
        wait_for(answers, 120)
        yield url
    finally:
        process.terminate()
        process.wait()
