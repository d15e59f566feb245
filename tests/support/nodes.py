"""Nodes as plain processes on loopback, and a sandbox in a network namespace of its own."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

import batchyard.nodes
from batchyard.sandbox.launcher import start_sandbox
from support.quick_starts import forking_cli
from support.sandbox import REGION, SERVER, Sandbox, inside, wait_until

SUCCESS = (0, "batchyard: every rank succeeded")
_CLONE_NEWNET = 0x40000000

FLEET = """
name: cluster
nextflow: false
network: {mode: nat}
pools:
  plain: {instance_types: [c5.large], multi_node: true}
  fast: {instance_types: [c5n.9xlarge], multi_node: true, efa: true}
jobs:
  over-tcp:
    image: x
    command: [echo, hello]
    queue: plain-on-demand
    nodes: 3
    environment: {BATCHYARD_TRACKER: exit 1}
  train: {image: x, command: [echo, hello], queue: plain-on-demand, nodes: 3}
  over-efa: {image: x, command: [echo, hello], queue: fast-on-demand, nodes: 2}
  single: {image: x, command: [echo, hello], queue: plain-on-demand}
"""

# Stands in for `aws s3 cp`, with a folder for a bucket.
_AWS = """#!/bin/sh
if [ "$4" = - ]; then
  file=${5#s3:/}
  mkdir -p "${file%/*}" && cat >"$file.part" && mv "$file.part" "$file"
else
  cat "${4#s3:/}"
fi
"""


@cache
def host_python():
    """Python 3.9, as on the hosts, where this machine has one."""
    pyenv = sorted(
        Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.9.*/bin/python3")
    )
    for path in filter(None, (*pyenv, shutil.which("python3.9"))):
        if subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return str(path)
    return sys.executable


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def bare_path(folder):
    """A PATH for an image with neither UCX nor libfabric, which would listen on all addresses."""
    folder.mkdir()
    for name in ("sh", "cat", "mkdir", "mv"):
        (folder / name).symlink_to(shutil.which(name))
    return folder


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def pack_node_program(folder):
    """The zip file and the host's tools. Bytecode beside each source spares every start a compilation."""
    source = shutil.copytree(
        Path(batchyard.nodes.__file__).parent, folder / "source", ignore=shutil.ignore_patterns("__pycache__")
    )
    compile_all = [host_python(), "-m", "compileall", "-q", "-b", "--invalidation-mode", "unchecked-hash"]
    subprocess.run([*compile_all, source], check=True)
    with zipfile.ZipFile(folder / "program.zip", "w") as archive:
        for path in source.iterdir():
            archive.write(path, path.name)
    write_program(folder / "aws", _AWS)
    write_program(folder / "python3", f'#!/bin/sh\nexec "{host_python()}" -I "$@"\n')
    return folder


class Node:
    def __init__(self, command, variables, log):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, env=variables, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    @property
    def lines(self):
        return self._log.read_text().splitlines()

    def wait_for_line(self, text):
        return wait_until(lambda: next((line for line in self.lines if text in line), None), what=text)

    def end(self):
        """The exit code and the last line."""
        return self.process.wait(120), self.lines[-1]


class Cluster:
    """Starts nodes with the variables that Batch gives them. All work in one folder."""

    def __init__(self, tools, folder):
        self.tools, self.folder = tools, folder
        self.nodes = []

    def node(self, rank, size, command, **variables):
        batch = {
            "AWS_BATCH_JOB_ID": f"job-id#{rank}",
            "AWS_BATCH_JOB_ATTEMPT": 1,
            "AWS_BATCH_JOB_NODE_INDEX": rank,
            "AWS_BATCH_JOB_NUM_NODES": size,
            "AWS_BATCH_JOB_MAIN_NODE_INDEX": 0,
            **({"AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS": "127.0.0.1"} if rank else {}),
        }
        variables = {
            "PATH": os.environ["PATH"],
            "BATCHYARD_LISTEN_ADDRESS": "127.0.0.1",
            "BATCHYARD_NODE_INVITATIONS": f"s3:/{self.folder}/bucket/",
            "TEST_CLUSTER": self.folder,
            **batch,
            **variables,
        }
        words = ["sh", "-c", command] if isinstance(command, str) else command
        start = [self.tools / "python3", self.tools / "program.zip", "join", self.tools, *words]
        log = self.folder / f"node-{len(self.nodes)}.log"
        self.nodes.append(Node(start, {name: str(value) for name, value in variables.items()}, log))
        return self.nodes[-1]

    def start(self, size, command, **variables):
        return [self.node(rank, size, command, **variables) for rank in range(size)]

    def wait_for_file(self, name):
        path = self.folder / name
        return wait_until(lambda: path.exists() and path.read_text(), what=name)


@contextmanager
def only_loopback():
    """Moves this thread, and all that it starts, into a new network namespace. That takes root."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        assert libc.unshare(_CLONE_NEWNET) == 0, (
            f"No network namespace: {os.strerror(ctypes.get_errno())}. Run these tests as root."
        )
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert [name for _, name in socket.if_nameindex()] == ["lo"]
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


@contextmanager
def isolated_sandbox():
    """For jobs whose libraries listen on all addresses."""
    with (
        only_loopback(),
        start_sandbox(REGION, server=SERVER) as address,
        forking_cli(address.cli_folder),
        inside(address),
    ):
        yield Sandbox(address)
