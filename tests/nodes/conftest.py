import pytest

from batchyard.sandbox.processes import kill_marked
from support.nodes import Cluster, isolated_sandbox, pack_node_program


@pytest.fixture(scope="session")
def node_tools(tmp_path_factory):
    return pack_node_program(tmp_path_factory.mktemp("tools"))


@pytest.fixture
def cluster(node_tools, tmp_path):
    cluster = Cluster(node_tools, tmp_path)
    yield cluster
    kill_marked("TEST_CLUSTER", str(tmp_path))
    for node in cluster.nodes:
        node.process.wait()


@pytest.fixture(scope="session")
def shared_isolated():
    """One sandbox for all files. Its namespace lasts until pytest ends, so run these tests on their own."""
    with isolated_sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def isolated(shared_isolated):
    """As the `sandbox` fixture, in a network namespace that holds only lo."""
    yield shared_isolated
    shared_isolated.tidy()
