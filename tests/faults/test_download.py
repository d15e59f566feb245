"""Ctrl-C during `results --download`, in a process of its own and over a link that has stalled."""

import signal
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.sandbox import wait_until

PROGRAM = """
import datetime, pathlib
import batchyard.__main__, batchyard.cli.main
from batchyard.aws.s3 import Location, S3Object
from batchyard.aws.session import Aws
from batchyard.views.download import download

files = [S3Object(Location("bucket", name), name, 2**21, datetime.datetime.now()) for name in "abcdef"]
batchyard.cli.main.main = lambda: download(Aws().s3, files, pathlib.Path("out"), None, print)
batchyard.__main__.main()
"""


@pytest.fixture
def link(monkeypatch):
    """Each file stalls halfway, until this event is set."""
    flowing = threading.Event()

    class Stalling(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", str(2**21))
            self.send_header("ETag", '"1"')
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with suppress(OSError):
                self.wfile.write(bytes(2**20))
                flowing.wait()
                self.wfile.write(bytes(2**20))

    with ThreadingHTTPServer(("127.0.0.1", 0), Stalling) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield flowing
        flowing.set()
        server.shutdown()


def stalled_download(folder):
    process = subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        cwd=folder,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: any(path.is_file() for path in folder.rglob("*")), what="a partial file")
    return process


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_the_files_and_leaves_none(link, tmp_path):
    process = stalled_download(tmp_path)

    for _ in range(3):
        process.send_signal(signal.SIGINT)

    assert process.communicate(timeout=50)[1] == b""
    assert process.returncode == 130
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.slow
def test_the_next_download_removes_what_a_killed_one_left(link, tmp_path):
    process = stalled_download(tmp_path)
    process.kill()
    process.communicate()
    link.set()

    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True)

    assert {path.name: path.stat().st_size for path in (tmp_path / "out").iterdir()} == dict.fromkeys(
        "abcdef", 2**21
    )
