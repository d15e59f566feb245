"""The runner as a container starts it, with a folder in place of S3."""

import json
import os
import signal
import subprocess
import sys

import pytest

from batchyard.launch.script.request import read_script
from support import fake_cli
from support.jobs import bundled
from support.nodes import host_python
from support.symptoms import MANIFEST

pytestmark = pytest.mark.slow

AWS = f'#!/bin/sh\nexec {sys.executable} -IS {fake_cli.__file__} "$@"\n'


class Container:
    def __init__(self, folder):
        self.folder, self.s3 = folder, folder / "s3"
        self.work = self.s3 / MANIFEST.work_bucket
        self.put(folder / "tools/aws", AWS.encode()).chmod(0o755)

    def put(self, path, data):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def start(self, script, rows=(), arguments=(), inputs=None, **variables):
        text = read_script(self.put(self.folder / "s.sh", script))
        _, uploads = bundled(text, rows, arguments, inputs)
        *_, zipped = [self.put(self.work / place.key, content) for place, content in uploads.items()]
        known = {"S3": str(self.s3), "TMPDIR": str(self.folder), "AWS_BATCH_JOB_ID": "id:0"}
        known["AWS_BATCH_JOB_ATTEMPT"] = "1"
        command = [host_python(), "-I", zipped, self.folder / "tools"]
        return subprocess.Popen(
            command, env=os.environ | known | variables, stdout=subprocess.PIPE, text=True
        )

    def run(self, *given, **named):
        with self.start(*given, **named) as process:
            return process.communicate()[0], process.returncode

    @property
    def log(self):
        """The row and the exit code in its name, and its text."""
        (file,) = self.work.glob("jobs/key/1/*")
        row, _, code, _ = file.name.split(".")
        return int(row), int(code), file.read_text()


@pytest.fixture
def container(tmp_path):
    return Container(tmp_path)


@pytest.mark.parametrize("position", [2, 3, 598])
def test_a_child_reads_its_own_row_and_little_else(container, position):
    rows = [(f"é{n}", {"cell": "x" * (n % 7)}) for n in range(599)]
    script = b'echo "$AWS_BATCH_JOB_ARRAY_INDEX $cell"; echo made > "$BATCHYARD_OUTPUT/a"'
    script += b'; cp "$BATCHYARD_OUTPUT/../rows" "$TMPDIR/read"'

    out, code = container.run(script, rows, AWS_BATCH_JOB_ARRAY_INDEX=str(position))

    assert (out, code) == (f"{position} {'x' * (position % 7)}\n", 0)
    assert container.log == (position, 0, out)
    assert (container.work / f"results/id/é{position}/a").read_text() == "made\n"
    (table,) = container.work.glob("inputs/*/rows")
    assert (container.folder / "read").stat().st_size < table.stat().st_size / 150


def test_a_script_saved_on_windows_runs_by_its_first_line_with_its_arguments(container):
    script = f"#!{sys.executable} -S\r\nimport json, sys\r\nprint(json.dumps(sys.argv[1:]))\r\n"
    words = ["", "a b", "$(id)", "Ref::x"]
    assert json.loads(container.run(script.encode("utf-8-sig"), arguments=words)[0]) == words


def test_an_index_lands_beside_its_data_and_an_empty_cell_stays_empty(container):
    for name in ("a.bam", "a.bam.bai", "ref/genome.fa"):
        container.put(container.s3 / "reads" / name, name.encode() + b" ")
    row = ("a", {"bam": "s3://reads/a.bam", "bai": "s3://reads/a.bam.bai", "mate": ""})
    inputs = {"bam": None, "bai": None, "mate": None, "ref": "s3://reads/ref"}

    out, _ = container.run(b'cat "$bam.bai" "$ref/genome.fa"; echo "[$mate]"', [row], inputs=inputs)

    assert out == "a.bam.bai ref/genome.fa []\n"


def test_a_folder_is_found_by_its_bare_name_where_only_its_contents_may_be_read(container):
    container.put(container.s3 / "reads/ref/genome.fa", b"ACGT")
    ran = container.run(b'cat "$ref/genome.fa"', inputs={"ref": "s3://reads/ref"}, NO_OBJECT="403")
    assert ran == ("ACGT", 0)


@pytest.mark.parametrize("removed", ['"$BATCHYARD_OUTPUT"', '"$TMPDIR"/batchyard-*'])
def test_a_script_that_tidies_up_has_still_succeeded(container, removed):
    assert container.run(f"rm -r {removed}; echo tidy".encode()) == ("tidy\n", 0)
    assert container.log == (0, 0, "tidy\n")


@pytest.mark.parametrize(
    ("script", "given", "code", "words"),
    [
        (b"echo ran", {"inputs": {"a": "s3://reads/a"}, "NO_OBJECT": "403"}, 74, "s3://reads/a: An error"),
        (b"echo ran", {"inputs": {"a": "s3://reads/absent"}}, 74, "no file or folder s3://reads/absent"),
        (
            b"echo ran",
            {"inputs": {"a": "s3://reads/a"}, "BROKEN": "reads/a"},
            74,
            "download s3://reads/a: copy",
        ),
        (b'echo > "$BATCHYARD_OUTPUT/a"', {"BROKEN": "results"}, 74, "Could not upload to s3://"),
        (b"#!/no/such/shell\n", {}, 127, "Could not start /no/such/shell"),
        (b'echo half > "$BATCHYARD_OUTPUT/a"; echo broke >&2; exit 3', {}, 3, "broke"),
        (b"kill -9 $$", {}, 137, ""),
    ],
)
def test_a_row_that_fails_says_why_and_leaves_no_results(container, script, given, code, words):
    out, exit_code = container.run(script, **given)
    assert (exit_code, container.log) == (code, (0, code, out))
    assert words in out
    assert "ran" not in out.split()
    assert not (container.work / "results").exists()


def test_a_script_that_is_told_to_stop_has_not_succeeded(container):
    # The child outlasts the signal, and the runner must not say that it will wait for it.
    script = b"trap 'echo saved; exit 0' TERM; (trap '' TERM; echo ready; exec sleep 3 >&- 2>&-) & wait"
    with container.start(script) as row:
        assert row.stdout.readline() == "ready\n"
        row.send_signal(signal.SIGTERM)
        assert row.stdout.read() == "saved\n"
    assert row.returncode == 143


def test_only_the_end_of_a_long_log_is_kept(container):
    out, _ = container.run(b"seq 400000")
    kept = container.log[2]
    assert out.count("\n") == 400_000
    assert out.endswith(kept)
    assert 1_000_000 < len(kept) <= 2**20


def test_a_row_whose_record_cannot_be_stored_has_not_succeeded(container):
    out, code = container.run(b"true", BROKEN="jobs/key")
    assert (code, "[batchyard:output-failed]" in out) == (74, True)
