import os

import pytest

from tests.support import postgres, world
from tests.support.server import Site


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def cluster():
    if not (programs := postgres.find_programs()):
        pytest.skip("PostgreSQL is not installed")
    running = postgres.Cluster(programs)
    yield running
    running.destroy()


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_site(request, tmp_path_factory):
    """Makes an empty installation, on each database in turn."""
    cluster = request.getfixturevalue("cluster") if request.param == "postgresql" else None
    return lambda: Site(tmp_path_factory.mktemp("site"), database_url=cluster and cluster.new_database())


@pytest.fixture
def site(new_site):
    """An installation of the test's own, with nothing running."""
    made = new_site()
    yield made
    made.close()


@pytest.fixture
def sqlite_site(tmp_path):
    """Like `site`, for behaviour that does not depend on the database."""
    made = Site(tmp_path / "site")
    yield made
    made.close()


@pytest.fixture(scope="session")
def shared(new_site):
    made = new_site()
    yield made, made.serve()
    made.close()


@pytest.fixture
def server(shared):
    """A running server and worker with an empty database. Emptying it is far quicker than starting another."""
    site, running = shared
    db = site.database()
    db.write(world.empty)
    db.close()
    return running


@pytest.fixture
def trained(server):
    """`server`, with the generated world and a live version."""
    world.fill(server)
    server.train()
    return server
