"""API replicas that share only PostgreSQL and an S3 bucket."""

import shutil
import signal
import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from obstore.store import S3Store

from tests.support import seaweed, world
from tests.support.inline import InlineSite
from tests.support.server import Server, free_port, wait_for


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (`weed`) is not installed")
    running = seaweed.S3Server(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in running.environment.items():
            patch.setenv(name, value)
        yield running
    running.process.kill()


@pytest.fixture
def machine(s3, cluster, tmp_path):
    """Makes installations that each have a data folder of their own."""
    shared = {"database_url": cluster.new_database(), "keep_versions": 2}
    shared["artifacts_url"] = s3.new_bucket(shared["database_url"].rpartition("/")[2].replace("_", "-"))
    made = []

    def new():
        made.append(InlineSite(tmp_path / str(len(made)), **shared))
        return made[-1]

    yield new
    for site in made:
        site.close()


@contextmanager
def stalled(s3):
    """Worse than stopped: it accepts connections, and never answers."""
    s3.process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        s3.process.signal(signal.SIGCONT)


def answering(server):
    return server.get("/recommend/horror-fan-0")["model_version"]


def test_ratings_switches_rollbacks_and_pruning_reach_every_replica(machine):
    site = machine()
    one, other = site.serve_inline(worker=False), machine().serve("--no-worker")
    machine().spawn("worker")
    world.fill(one)
    first = one.train()
    assert answering(one) == answering(other) == first

    best = other.top("new")[0]
    one.rate("new", best, 5)
    assert best not in other.top("new")
    assert other.get("/recommend/new") == one.get("/recommend/new")

    second = other.train(algorithm="pmf", activate="always")
    assert answering(one) == answering(other) == second
    other.post(f"/models/{first}/activate")
    assert answering(one) == answering(other) == first

    for _ in range(2):
        assert one.train(algorithm="pmf", activate="always") == answering(one)
    bucket = S3Store.from_url(site.settings["artifacts_url"], client_options={"allow_http": True})
    wait_for(lambda: len(bucket.list().collect()) == 2)
    assert len(list((site.settings["data_dir"] / "copies").iterdir())) == 2


@pytest.mark.drill
def test_replicas_ride_out_a_store_that_is_down(machine, s3):
    site = machine()
    server = site.serve()
    world.fill(server)
    first = server.train()
    assert answering(server) == first
    second = server.train(algorithm="pmf", activate="never")
    machine().run_inline("models", "activate", second)

    with stalled(s3):
        assert answering(server) == first
        port = free_port()
        late = Server(machine().spawn("serve", "--no-worker", "--port", port), f"http://127.0.0.1:{port}")
        wait_for(lambda: "listening" in late.process.log)
        assert "artifact store" in late.refused(503, "GET", "/readyz")
    wait_for(late.is_ready)
    wait_for(lambda: answering(server) == answering(late) == second)

    server.process.stop()
    with stalled(s3):
        assert answering(site.serve("--no-worker")) == second
    assert seaweed.KEYS["AWS_SECRET_ACCESS_KEY"] not in server.process.log + late.process.log


def test_a_damaged_copy_is_fetched_again_and_a_damaged_original_is_refused(machine):
    site = machine()
    server = site.serve_inline()
    world.fill(server)
    good = server.train()
    assert answering(server) == good
    site.close()
    for copy in (site.settings["data_dir"] / "copies").glob("*/*.npy"):
        copy.write_bytes(b"damaged")
    server = site.serve_inline()
    assert answering(server) == good

    bucket = S3Store.from_url(site.settings["artifacts_url"], client_options={"allow_http": True})
    before = {found["path"] for found in bucket.list().collect()}
    bad = server.train(algorithm="pmf", activate="never")
    [path] = {found["path"] for found in bucket.list().collect()} - before
    bucket.put(path, b"damaged")
    assert "damaged" in server.refused(409, "POST", f"/models/{bad}/activate")
    bucket.delete(path)
    assert "not found" in server.refused(409, "POST", f"/models/{bad}/activate")


def test_a_job_that_cannot_reach_the_store_says_so(machine, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    server = machine().serve_inline()
    world.fill(server)
    job = server.finish(server.post("/train"))
    assert (job["status"], job["error"].startswith("the artifact store is unavailable: ")) == ("failed", True)


@contextmanager
def unreliable(s3, failures):
    """The URL of a proxy for the store, which answers 503 to as many requests of each method as `failures` says."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            failures[self.command] -= 1
            if failures[self.command] >= 0:
                return self.send_error(503)
            with closing(HTTPConnection(s3.url.removeprefix("http://"))) as store:
                store.request(self.command, self.path, body, dict(self.headers))
                answer = store.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                return self.wfile.write(answer.read())

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


@pytest.mark.drill
@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_a_finished_fit_outlasts_a_store_that_fails_for_a_while(machine, s3, monkeypatch, variable):
    with unreliable(s3, failures := Counter()) as url:
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        monkeypatch.setenv(variable, url)
        server = machine().serve_inline()
        world.fill(server)
        server.train(algorithm="pmf")
        failures["HEAD"] = failures["PUT"] = 5 if variable == "AWS_ENDPOINT_URL" else 0
        assert server.train(algorithm="pmf", activate="always") == answering(server) == 2
        assert failures["HEAD"] < 0 > failures["PUT"]
