import pytest

from tests.support import postgres


@pytest.fixture
def own_cluster(cluster):
    """A PostgreSQL cluster that the test may stop or reconfigure."""
    running = postgres.Cluster(cluster.programs)
    yield running
    if not (running.folder / "data" / "postmaster.pid").exists():
        running.start()
    running.destroy()
