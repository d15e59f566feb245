"""Makes Node and the AWS CLI start faster in tests. The acceptance test uses it without pytest."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from batchyard.sandbox.launcher import _unpack_aws_cli
from support import iam_recorder


def use_node_for_short_runs(folder):
    """Puts a Node on the PATH that has no optimizing compilers, which would not pay off in so short a run."""
    if node := shutil.which("node"):
        (folder / "node").write_text(f'#!/bin/sh\nexec {shlex.quote(node)} --no-opt --liftoff-only "$@"\n')
        (folder / "node").chmod(0o755)
        os.environ["PATH"] = os.pathsep.join([str(folder), os.environ["PATH"]])


@contextmanager
def forking_cli(cli_folder):
    """Writes a `bin/aws` for a sandbox's jobs that spares each call its start. The PATH's stays as it is."""
    program, path = str(Path(__file__).with_name("forking_cli.py")), str(cli_folder / "cli.socket")
    call = shlex.join([sys.executable, "-IS", program, "call", path])
    (cli_folder / "bin/aws").write_text(f'#!/bin/sh\nexec {call} "$@"\n')
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", program, "serve", _unpack_aws_cli()]
        variables = os.environ | iam_recorder.VARIABLES
        server = subprocess.Popen(command, stdin=listener, stdout=subprocess.DEVNULL, env=variables)
    try:
        yield
    finally:
        server.kill()
        server.wait()
