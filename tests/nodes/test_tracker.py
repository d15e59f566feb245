"""The tracker that the rendezvous runs on the main node."""

import sys

import pytest

from batchyard.nodes.failure import PREFIX
from support.nodes import SUCCESS, host_python, is_gone

pytestmark = pytest.mark.slow

TRACKER = """
import os, socket, sys, time
while not os.path.exists("go"):
    time.sleep(0.01)
open("tracker-pid", "w").write(str(os.getpid()))
place = os.environ["BATCHYARD_MAIN_ADDRESS"], int(os.environ["BATCHYARD_TRACKER_PORT"])
server = socket.create_server(place)
while True:
    with server.accept()[0] as connection:
        print("served", repr(connection.recv(10)), flush=True)
        connection.sendall(b"ok")
    if len(sys.argv) > 1:
        sys.exit(int(sys.argv[1]))
"""
CALL_TRACKER = """
import os, socket
place = os.environ["BATCHYARD_MAIN_ADDRESS"], int(os.environ["BATCHYARD_TRACKER_PORT"])
with socket.create_connection(place) as connection:
    connection.sendall(os.environ["RANK"].encode())
    assert connection.recv(2) == b"ok"
"""


@pytest.fixture
def tracker(cluster):
    (cluster.folder / "tracker.py").write_text(TRACKER)
    (cluster.folder / "call.py").write_text(CALL_TRACKER)
    return f"{host_python()} -S tracker.py"


def test_commands_wait_for_the_tracker_which_is_stopped_at_the_end(cluster, tracker):
    nodes = cluster.start(2, [host_python(), "-S", "call.py"], BATCHYARD_TRACKER=f"exec {tracker}")
    nodes[0].wait_for_line("waiting for the tracker to open port")
    (cluster.folder / "go").touch()
    assert [node.end() for node in nodes] == [SUCCESS] * 2
    assert is_gone(cluster.wait_for_file("tracker-pid"))
    if sys.platform == "linux":
        assert sorted(line for line in nodes[0].lines if "served" in line) == ["served b'0'", "served b'1'"]


@pytest.mark.parametrize(
    ("code", "end"),
    [(0, SUCCESS), (6, (6, f"{PREFIX}the tracker exited with code 6 [batchyard:rendezvous-failed]"))],
)
def test_a_tracker_may_end_first_but_not_badly(cluster, tracker, code, end):
    (cluster.folder / "go").touch()
    outlast = 'while kill -0 "$(cat tracker-pid)" 2>/dev/null; do sleep 0.05; done'
    command = f"{host_python()} -S call.py && {'exec sleep 600' if code else outlast}"
    assert cluster.node(0, 1, command, BATCHYARD_TRACKER=f"exec {tracker} {code}").end() == end


@pytest.mark.parametrize(
    ("script", "seconds", "code", "cause"),
    [
        ("exit 2", 100, 2, "the tracker exited with code 2 [batchyard:rendezvous-failed]"),
        ("true", 100, 69, "the tracker ended before it opened port 9 [batchyard:rendezvous-failed]"),
        ("exec sleep 600", 1, 69, "the tracker did not open port 9 within 1 s [batchyard:rendezvous-failed]"),
    ],
)
def test_a_tracker_that_never_listens(cluster, script, seconds, code, cause):
    variables = {"BATCHYARD_TRACKER": script, "BATCHYARD_TRACKER_PORT": 9, "BATCHYARD_JOIN_SECONDS": seconds}
    assert cluster.node(0, 1, "touch started", **variables).end() == (code, PREFIX + cause)
    assert not (cluster.folder / "started").exists()
