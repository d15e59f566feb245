"""The fabric check on loopback, in images that have neither UCX nor libfabric."""

import socket
import threading
from contextlib import suppress

import pytest

from batchyard.doctor.fabric import judge
from batchyard.nodes.fabric import TcpEcho, ucx_exchanges
from batchyard.nodes.failure import PREFIX
from batchyard.nodes.report import FABRIC_COMMAND, Result
from support.nodes import SUCCESS, bare_path, write_program
from support.raw import made_up_job

UCX = [exchange.name for exchange in ucx_exchanges(efa=False)]
TCP_PASSED = Result("tcp", [0, 1], "passed", "tcp")


def results_of(node):
    return {(found.check, *found.ranks): found for found in map(Result.from_line, node.lines) if found}


@pytest.mark.slow
def test_tcp_is_checked_with_each_node_and_missing_tools_are_not_run(cluster):
    nodes = cluster.start(3, [FABRIC_COMMAND], PATH=bare_path(cluster.folder / "bin"))
    assert nodes[0].end() == SUCCESS
    results = results_of(nodes[0])
    assert list(results) == [(check, 0, rank) for rank in (1, 2) for check in ("tcp", *UCX)]
    tcp = results["tcp", 0, 2]
    assert (tcp.status, tcp.transport, tcp.payload_verified) == ("passed", "tcp", True)
    assert tcp.latency_us > 0 and tcp.gbit_per_second > 0
    others = {(found.status, found.detail) for found in results.values() if found.check != "tcp"}
    assert others == {("not run", "the image has no ucx_perftest")}


@pytest.mark.slow
def test_each_node_checks_its_own_efa_device(cluster):
    path = bare_path(cluster.folder / "bin")
    (cluster.folder / "present").touch()
    main = cluster.node(0, 2, [FABRIC_COMMAND, "present"], PATH=path)
    cluster.node(1, 2, [FABRIC_COMMAND, "absent"], PATH=path)
    assert main.end() == (1, f"{PREFIX}rank 0 exited with code 1")
    results = results_of(main)
    assert [results["efa-device", rank].status for rank in (0, 1)] == ["passed", "failed"]
    assert results["efa-provider", 1].status == results["libfabric-large", 0, 1].status == "not run"


def test_one_flipped_bit_fails_the_tcp_check():
    def faulty_echo(listener):
        with suppress(OSError), listener.accept()[0] as connection:
            for number in range(10):
                message = bytearray(connection.recv(TcpEcho.SMALL, socket.MSG_WAITALL))
                message[-1] ^= number == 9
                connection.sendall(message)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=faulty_echo, args=(listener,), daemon=True).start()
        with pytest.raises(OSError, match="message 9, of 64 bytes, came back changed"):
            TcpEcho().measure(*listener.getsockname(), [0, 1])


@pytest.fixture
def ucx_prints(tmp_path, monkeypatch):
    def prints(*lines):
        write_program(
            tmp_path / "ucx_perftest", "#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines)
        )
        monkeypatch.setenv("PATH", str(tmp_path))

    return prints


def test_ucx_figures_are_read_in_their_units(ucx_prints):
    ucx_prints("UCX  INFO  perftest cfg#0 tag(srd/rdmap0s6:1)", " 100,10.5,11.0,12.0,999.0,1000.0,954,954")
    eager, rendezvous, *_ = (exchange.measure("127.0.0.1", 9, [0, 1]) for exchange in ucx_exchanges(efa=True))
    assert (eager.transport, eager.latency_us, eager.payload_verified) == ("srd/rdmap0s6:1", 10.5, False)
    assert rendezvous.gbit_per_second == pytest.approx(8.3886, abs=1e-4)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (["UCX  INFO  ep_cfg[0]: tag(tcp/eth0)", "1,1,1,1,1,1,1,1"], "UCX used tcp/eth0 instead of srd"),
        (["something else"], "the test printed no result: something else"),
    ],
)
def test_ucx_exiting_well_is_not_enough(ucx_prints, lines, complaint):
    ucx_prints(*lines)
    with pytest.raises(OSError, match=complaint):
        ucx_exchanges(efa=True)[0].measure("127.0.0.1", 9, [0, 1])


@pytest.mark.parametrize(
    ("efa", "status", "log", "passed", "summary"),
    [
        (False, "SUCCEEDED", [TCP_PASSED, Result("ucx", [0, 1], "not run")], True, "1 passed, 1 not run."),
        (False, "FAILED", [TCP_PASSED, Result("tcp", [0, 2], "failed")], False, "1 passed, 1 failed."),
        (False, "FAILED", [TCP_PASSED, f"{PREFIX}rank 2 disappeared"], False, "finish: rank 2 disappeared."),
        (False, "FAILED", [], False, "finish: No image. For more: batchyard why id"),
        (False, "SUCCEEDED", ["other text"], False, "holds no results"),
        (True, "SUCCEEDED", [TCP_PASSED, Result("efa-device", [0], "passed")], False, "EFA is not proven"),
        (True, "SUCCEEDED", [TCP_PASSED, Result("libfabric", [0, 1], "passed", "efa")], True, "2 passed."),
    ],
)
def test_verdict(efa, status, log, passed, summary):
    lines = [line.to_line() if isinstance(line, Result) else line for line in log]
    verdict = judge(made_up_job(status=status, statusReason="No image"), lines, nodes=2, efa=efa)
    assert verdict.passed == passed and summary in verdict.summary
