import pytest

from tests.support import postgres


@pytest.fixture
def own_cluster(cluster):
    """A PostgreSQL cluster that the test may stop or reconfigure."""
    running = postgres.Cluster(cluster.programs)
    yield running
    running.destroy()
