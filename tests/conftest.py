import fcntl
import math
import os
import shutil
from contextlib import closing

import hypothesis
import pytest

from penchant.serving import registry
from penchant_models.recommender import warm_up_serving
from penchant_models.training.run import warm_up_training
from tests.support import postgres, world
from tests.support.inline import InlineSite

# A busy machine, or a kernel that has to be compiled, must not fail an example.
hypothesis.settings.register_profile("patient", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("patient")


def pytest_xdist_auto_num_workers():
    """More than there are cores, because tests often wait for another process."""
    return min(len(os.sched_getaffinity(0)) + 2, 8)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels(tmp_path_factory):
    """In a parallel run, two processes compile the kernels, and the others load them from Numba's cache."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        for warm_up in (warm_up_training, warm_up_serving)[:: -1 if int(worker[2:]) % 2 else 1]:
            with (tmp_path_factory.getbasetemp().parent / f"{warm_up.__name__}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                warm_up()


def pytest_collection_modifyitems(items):
    """The slowest come first, so that no core is left idle at the end."""
    items.sort(key=lambda item: item.path.parent.name != "scaling")


@pytest.fixture(autouse=True)
def fresh_popularity(monkeypatch):
    """Before the first model, a scan that was slow is not repeated for a while. On a busy machine any scan may be."""
    monkeypatch.setattr(registry, "QUICK_SCAN_SECONDS", math.inf)


@pytest.fixture(scope="session")
def cluster():
    if not (programs := postgres.find_programs()):
        pytest.skip("PostgreSQL is not installed")
    running = postgres.Cluster(programs, "-c fsync=off")
    yield running
    running.destroy()


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_site(request, tmp_path_factory):
    """Makes an installation, on each database in turn: an empty one, or a copy of one that is not running."""
    cluster = request.getfixturevalue("cluster") if request.param == "postgresql" else None

    def make(copy_of=None):
        url = cluster and cluster.new_database(copy_of and copy_of.settings["database_url"])
        made = InlineSite(tmp_path_factory.mktemp("site"), database_url=url)
        if copy_of:
            shutil.copytree(copy_of.settings["data_dir"], made.settings["data_dir"])
        return made

    return make


@pytest.fixture
def site(new_site):
    """An installation of the test's own, with nothing running."""
    with closing(new_site()) as made:
        yield made


@pytest.fixture
def sqlite_site(tmp_path):
    """Like `site`, for behaviour that does not depend on the database."""
    with closing(InlineSite(tmp_path / "site")) as made:
        yield made


@pytest.fixture(scope="session")
def shared(new_site):
    with closing(new_site()) as made:
        yield made, made.serve_inline(worker=False)


@pytest.fixture
def server(shared):
    """The API and a worker in this process, with an empty database. Emptying one is quicker than making another."""
    site, running = shared
    with closing(site.database()) as db:
        db.write(world.empty)
    with site.working():
        yield running


@pytest.fixture(scope="session")
def trained_once(new_site):
    with closing(new_site()) as made:
        server = made.serve_inline()
        world.fill(server)
        server.train()
    return made


@pytest.fixture
def trained_site(new_site, trained_once):
    """Like `site`, with the generated world, and version 1 live."""
    with closing(new_site(copy_of=trained_once)) as made:
        yield made


@pytest.fixture
def trained(trained_site):
    """The API and a worker in this process, on `trained_site`."""
    return trained_site.serve_inline()
