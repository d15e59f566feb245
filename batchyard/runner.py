"""Runs one row of a submitted job in its container: inputs down, the script, outputs up.

`submit` zips this file with the script and job.json. It runs on the host's Python 3.9, with nothing but the
standard library and the host's AWS CLI, so an image needs only a shell. No cell passes through that shell.

A row's folder holds the files of one try. S3 cannot write several files at once, and a host can go at any
moment, so a folder holds a marker while it changes. Readers pass over such a folder, and the next try moves
its files aside.
"""

from __future__ import annotations

import glob
import gzip
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

TRANSFER_FAILED = 74
CANNOT_START = 127
INCOMPLETE = ".batchyard-incomplete"
"""The name of the marker in a folder of results that is not whole."""
TASKS_FOLDER = "/var/lib/scratch/tasks"
"""Where tasks make their folders, so that they can get clones. Hosts and containers have the same path."""
BACKGROUND_SECONDS = 600
"""How long a row waits for the processes that its script has left running."""
_SAVED_LOG_BYTES = 1024**2
_PIECE_BYTES = 8192
SHELL_WILDCARD = re.compile(r"[*?\[]")
_FILES_COPIED_SINGLY = 4
_NAMES_IN_ONE_CALL = 500
_LEFT_OUT = "{} is left out, because the row that writes it has not succeeded."


class RowError(Exception):
    """A failure of the runner's own, with a code for `why` and the exit code for the row."""

    def __init__(self, message: str, code: str, exit_code: int = TRANSFER_FAILED) -> None:
        super().__init__(f"{message} [batchyard:{code}]")
        self.exit_code = exit_code


@contextmanager
def failing_as(code: str, what: str) -> Iterator[None]:
    """Turn an error of the AWS CLI or of the disk into a RowError that says what was being done."""
    try:
        yield
    except OSError as error:
        raise RowError(f"{what}: {error}", code) from None


class Log:
    """Passes output on to CloudWatch, and keeps its last MiB in `end`."""

    def __init__(self) -> None:
        self.end = bytearray()

    def write(self, piece: bytes) -> None:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
        self.end += piece
        del self.end[:-_SAVED_LOG_BYTES]

    def note(self, text: str) -> None:
        """Add a line of the runner's own."""
        self.write(f"batchyard: {text}\n".encode(errors="backslashreplace"))


class Cli:
    """The host's AWS CLI. It gets the container's variables, and none of the row's."""

    def __init__(self, tools: str) -> None:
        self.tools = tools

    def __call__(self, *words: str, data: bytes = b"") -> bytes:
        """Run it with `data` as its input, and return its output, or raise OSError with its message."""
        variables = {"AWS_RETRY_MODE": "standard", "AWS_MAX_ATTEMPTS": "10", **os.environ}
        command = [f"{self.tools}/aws", *words]
        done = subprocess.run(command, env=variables, input=data, capture_output=True, check=False)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            raise OSError(" ".join(lines[:5]) or f"the AWS CLI exited with {done.returncode}")
        return done.stdout

    def s3(self, verb: str, *words: str, data: bytes = b"") -> bytes:
        """Run `aws s3 VERB`. To write an object without the disk, which may be full, copy `-` with `data`."""
        return self("s3", verb, "--only-show-errors", *words, data=data)

    def names(self, prefix: str, *options: str) -> list[str]:
        """Return what follows the prefix in the address of each file that starts with it."""
        bucket, _, key = prefix.removeprefix("s3://").partition("/")
        place = (f"--bucket={bucket}", f"--prefix={key}")
        reply = self("s3api", "list-objects-v2", *place, "--output=json", *options)
        keys = (found["Key"] for found in json.loads(reply.strip() or b"{}").get("Contents", ()))
        return [found[len(key) :] for found in keys if not found.endswith("/")]

    def transfer(self, verb: str, source: str, target: str, names: list[str]) -> None:
        """Copy or move the files of these names from one folder to another."""
        for start in range(0, len(names), _NAMES_IN_ONE_CALL):
            chosen = [f"--include={glob.escape(name)}" for name in names[start : start + _NAMES_IN_ONE_CALL]]
            self.s3(verb, "--recursive", "--exclude=*", *chosen, source, target)


class Inputs:
    """Downloads a row's inputs. Their paths mirror the bucket, so that an index lands beside its data."""

    def __init__(self, aws: Cli, folder: Path, log: Log) -> None:
        self.aws, self.folder, self.log = aws, folder, log

    def download(self, uri: str) -> Path:
        """Download an object, a folder or the matches of a pattern, and return the path for the script."""
        with failing_as("input-failed", f"Could not download {uri}"):
            self._path(uri).parent.mkdir(parents=True, exist_ok=True)
            found = (
                (SHELL_WILDCARD.search(uri) and self._matches(uri)) or self._object(uri) or self._folder(uri)
            )
        if not found:
            raise RowError(f"There is no file or folder {uri}", "input-missing")
        return found

    def _path(self, uri: str) -> Path:
        return self.folder / uri.removeprefix("s3://")

    def _object(self, uri: str) -> Path | None:
        """Download the object at an address, and return None if there is none."""
        if uri.endswith("/") or uri.count("/") < 3:
            return None
        try:
            self.aws.s3("cp", uri, str(self._path(uri)))
        except OSError as error:
            # S3 says 403, not 404, for the bare name of a folder where only what is under it may be read.
            if "(404)" in str(error) or ("(403)" in str(error) and self.aws.names(f"{uri}/")):
                return None
            raise
        return self._path(uri)

    def _folder(self, uri: str) -> Path | None:
        """Download the folder at an address, and return None if it holds no file."""
        path = self._path(uri)
        self.aws.s3("cp", "--recursive", uri.rstrip("/") + "/", str(path))
        for marker in list(path.rglob(INCOMPLETE)):
            self.log.note(_LEFT_OUT.format(f"s3://{marker.parent.relative_to(self.folder)}/"))
            shutil.rmtree(marker.parent, ignore_errors=True)
        return path if any(file.is_file() for file in path.rglob("*")) else None

    def _matches(self, pattern: str) -> Path | None:
        """Download the files that a pattern matches, and return None if there are none.

        The path is that of the one file, or of the one that the others extend as an index does. Otherwise it
        is the pattern itself, for the script to expand.
        """
        start = SHELL_WILDCARD.split(pattern)[0]
        listed = [start + name for name in self.aws.names(start)]
        incomplete = tuple(uri.removesuffix(INCOMPLETE) for uri in listed if uri.endswith(f"/{INCOMPLETE}"))
        for folder in incomplete:
            self.log.note(_LEFT_OUT.format(folder))
        whole = (uri for uri in listed if not uri.startswith(incomplete))
        found = [pattern] if pattern in listed else sorted(uri for uri in whole if fnmatchcase(uri, pattern))
        if not found:
            return None
        if len(found) > _FILES_COPIED_SINGLY:
            folder = start[: start.rfind("/") + 1]
            self.aws.transfer("cp", folder, str(self._path(folder)), [uri[len(folder) :] for uri in found])
        else:
            for uri in found:
                self.aws.s3("cp", uri, str(self._path(uri)))
        return self._path(found[0] if all(uri.startswith(f"{found[0]}.") for uri in found[1:]) else pattern)


class Results:
    """One folder of results in S3, which is to hold the files of one try."""

    def __init__(self, aws: Cli, uri: str, aside: str, listing: str | None, log: Log) -> None:
        """`aside` takes the files of other tries.

        In a folder that may hold other files, `listing` is where the job notes which files are its own.
        """
        self.aws, self.uri, self.aside, self.listing, self.log = aws, uri, aside, listing, log

    def set_aside(self) -> None:
        """Move the files of an earlier try out of the results."""
        with failing_as("output-failed", f"Could not move an earlier try's files out of {self.uri}"):
            present = self.aws.names(self.uri)
            names = set(present) - {INCOMPLETE}
            if self.listing:
                has_uploaded = self.aws.names(self.listing)
                names &= set(json.loads(self.aws.s3("cp", self.listing, "-")) if has_uploaded else ())
            if names:
                self.aws.s3("cp", "-", self.uri + INCOMPLETE)
                self.aws.transfer("mv", self.uri, self.aside, sorted(names))
                self.log.note(f"The files that were in {self.uri} are set aside in {self.aside}")
            if names or INCOMPLETE in present:
                self.aws.s3("rm", self.uri + INCOMPLETE)

    def upload(self, output: Path, links: Path) -> None:
        """Upload the files in `output`, by way of a new folder of links to just those that S3 can take."""
        with failing_as("output-failed", f"Could not upload to {self.uri}"):
            files = list(self._files(output.resolve(), "", ())) if output.is_dir() else []
            if not files:
                return
            for name, file in files:
                (links / name).parent.mkdir(parents=True, exist_ok=True)
                (links / name).symlink_to(file)
            if self.listing:
                self.aws.s3("cp", "-", self.listing, data=json.dumps([name for name, _ in files]).encode())
            # One file arrives whole or not at all. But a shared folder may hold another job's marker.
            needs_marker = len(files) > 1 or self.listing
            if needs_marker:
                self.aws.s3("cp", "-", self.uri + INCOMPLETE)
            try:
                self.aws.s3("cp", "--recursive", str(links), self.uri)
                if needs_marker:
                    self.aws.s3("rm", self.uri + INCOMPLETE)
            except OSError:
                with suppress(RowError):
                    self.set_aside()
                raise

    def _files(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        """Yield the name in S3 and the path of each file in a folder, and note what is skipped or renamed.

        Links are followed. `above` holds the folders through which this one was reached.
        """
        above = (*above, folder)
        for entry in sorted(folder.iterdir()):
            text = os.fsencode(entry.name).decode(errors="surrogateescape")
            name = prefix + re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", text)
            if name != prefix + text:
                self.log.note(f"An output's name is not UTF-8, so it is stored as {name}")
            if entry.is_file():
                yield name, entry
            elif not entry.is_dir():
                what = "a link to no file" if entry.is_symlink() else "not a regular file"
                self.log.note(f"The output {name} is {what}, and is skipped.")
            elif any(passed.is_relative_to(entry.resolve()) for passed in above):
                self.log.note(f"The output {name} is a link to a folder that holds it, and is skipped.")
            else:
                yield from self._files(entry.resolve(), f"{name}/", above)


def left_running(session: int, output: Path) -> str:
    """List the names of the processes that are in the script's session, or that have an output open."""
    names, inside = set(), f"{output.resolve()}/"
    for process in Path("/proc").glob("[0-9]*"):
        # A process can end at any moment, and another user's files cannot be seen.
        with suppress(OSError):
            name, _, rest = (process / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
            state, _, _, its_session = rest.split()[:4]
            files = (str(link.readlink()) for link in (process / "fd").iterdir())
            if state != "Z" and (int(its_session) == session or any(f.startswith(inside) for f in files)):
                names.add(name)
    return ", ".join(sorted(names))


class Row:
    """The one row of the job that this container runs."""

    def __init__(self, bundle: zipfile.ZipFile, aws: Cli, folder: Path) -> None:
        self.bundle, self.aws, self.folder = bundle, aws, folder
        self.job: dict[str, Any] = json.loads(bundle.read("job.json"))
        self.log = Log()
        self.output = folder / "output"
        self.started_ms = time.time_ns() // 1_000_000
        # A resume has fewer children than there are rows, so Batch's own index is not the row's.
        position = int(os.environ.get("AWS_BATCH_JOB_ARRAY_INDEX", "0"))
        self.index: int = self.job["rows"][position] if self.job["rows"] else 0

    def main(self) -> int:
        """Run the row, store its record, and return its exit code."""
        try:
            code = self.work()
        except RowError as error:
            self.log.note(str(error))
            code = error.exit_code
        # The record is the end of the log, under a name that tells how the row ended.
        uri = f"{self.job['logs']}{self.index}.{self.started_ms}.{code}.log"
        try:
            self.aws.s3("cp", "-", uri, data=bytes(self.log.end))
        except OSError as error:
            # Without its record a row has not succeeded, and Batch must say the same.
            self.log.note(f"Could not upload to {uri}: {error} [batchyard:output-failed]")
            return code or TRANSFER_FAILED
        return code

    def work(self) -> int:
        """Download the inputs, run the command, and upload its output if it succeeded. Return its code."""
        row, cells = self.read_row()
        results = self.results(row)
        if self.job["is_resume"] or os.environ.get("AWS_BATCH_JOB_ATTEMPT") != "1":
            results.set_aside()
        for former in self.job["former_names"].get(str(self.index), ()):
            self.results(former).set_aside()
        self.require_earlier_jobs_ran()

        self.output.mkdir()
        variables = {**os.environ, **self.job["environment"], **cells, "BATCHYARD_OUTPUT": str(self.output)}
        variables["PATH"] = os.pathsep.join([variables.get("PATH", os.defpath), self.aws.tools])
        if self.job["rows"]:
            variables.update(AWS_BATCH_JOB_ARRAY_INDEX=str(self.index), BATCHYARD_ROW=row)
        inputs, paths = Inputs(self.aws, self.folder / "inputs", self.log), {"": ""}
        columns = {column.lower(): column for column in cells} | {column: column for column in cells}
        for name, uri in self.job["inputs"].items():
            # --input matches a column whatever its case, and the script may use either spelling.
            column = name if uri else columns.get(name) or columns[name.lower()]
            if (source := uri or cells[column]) not in paths:
                paths[source] = str(inputs.download(source))
            variables[name] = variables[column] = paths[source]

        code = self.run(self.command(), variables)
        if code == 0:
            results.upload(self.output, self.folder / "upload")
        return code

    def read_row(self) -> tuple[str, dict[str, str]]:
        """Return this row's name and cells, fetching only the block of the sheet's rows that holds them."""
        table, path = self.job["table"], self.folder / "rows"
        if not table:
            return str(self.index) if self.job["rows"] else "", {}
        block, line = divmod(self.index, table["rows_in_block"])
        span = f"bytes={table['offsets'][block]}-{table['offsets'][block + 1] - 1}"
        place = (f"--bucket={table['bucket']}", f"--key={table['key']}", f"--range={span}")
        with failing_as("input-failed", f"Could not read its row from s3://{table['bucket']}/{table['key']}"):
            self.aws("s3api", "get-object", *place, str(path))
        name, *cells = json.loads(gzip.decompress(path.read_bytes()).splitlines()[line])
        return name, {column: cells[place] for place, column in enumerate(table["columns"])}

    def results(self, row: str) -> Results:
        """Return the folder of results for the row of this name, which is empty for a single job."""
        # The first submission cannot be told its id, since Batch has yet to give it one.
        default = self.job["results"] + (self.job["id"] or os.environ["AWS_BATCH_JOB_ID"].partition(":")[0])
        folder = f"{row}/" if row else ""
        uri, aside = f"{self.job['outdir'] or default}/{folder}", f"{default}.set-aside/{self.started_ms}/"
        listings = self.job["listings"]
        listing = listings and f"{listings}{hashlib.sha256(uri.encode()).hexdigest()}.json"
        return Results(self.aws, uri, aside + folder, listing, self.log)

    def require_earlier_jobs_ran(self) -> None:
        """Fail if a job that this one waited for left no record, which Batch takes for a success."""
        for job_id, records in self.job["after"].items():
            with failing_as("input-failed", f"Could not list {records}"):
                if not self.aws.names(records, "--max-items=1"):
                    raise RowError(f"The job {job_id} ended without running its script.", "earlier-never-ran")

    def command(self) -> list[str]:
        """Return the command to run. For a script, write it to disk and use its `#!` line, or else sh."""
        if not self.job["script"]:
            return list(self.job["command"])
        script, text = self.folder / "script" / self.job["script"], self.bundle.read("script")
        script.parent.mkdir()
        script.write_bytes(text)
        # As the kernel reads the line. Doing it here works also where the folder is mounted noexec.
        first_line = os.fsdecode(text.partition(b"\n")[0])
        interpreter = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
        return [*(interpreter or ["sh"]), str(script), *self.job["command"]]

    def run(self, command: list[str], variables: dict[str, str]) -> int:
        """Run the command, passing its output to the log and SIGTERM to it, and return its exit code."""
        try:
            process = subprocess.Popen(
                command,
                env=variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            message = f"Could not start {command[0]} in this image: {error.strerror}."
            raise RowError(message, "not-in-image", CANNOT_START) from None
        stopped = threading.Event()

        def stop(number: int, _: object) -> None:
            stopped.set()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

        def relay() -> None:
            assert process.stdout
            with process.stdout as pipe:
                while piece := os.read(pipe.fileno(), _PIECE_BYTES):
                    self.log.write(piece)

        before = signal.signal(signal.SIGTERM, stop)
        reader = threading.Thread(target=relay, daemon=True)
        reader.start()
        try:
            code = process.wait()
            # Something that the script left in the background can hold the pipe open.
            reader.join(timeout=1 if code == 0 else 5)
            if code == 0 and not stopped.is_set():
                self.wait_for_background(process.pid, reader, stopped)
        finally:
            signal.signal(signal.SIGTERM, before)
        if stopped.is_set():
            # A script that exits with 0 when it is told to stop has not finished its work.
            return 128 + signal.SIGTERM
        return code if code >= 0 else 128 - code

    def wait_for_background(self, session: int, reader: threading.Thread, stopped: threading.Event) -> None:
        """Wait for what the script left running, which may still write outputs. Fail if it does not end."""
        deadline = time.monotonic() + BACKGROUND_SECONDS
        if names := left_running(session, self.output):
            self.log.note(f"The script has ended. Waiting for {names}, which it left running.")
        while (names or reader.is_alive()) and not stopped.is_set():
            if time.monotonic() > deadline:
                raise RowError(
                    f"The script ended, and {names or 'a process'} still ran {BACKGROUND_SECONDS // 60} "
                    "minutes later, so its outputs may not be whole. Have the script `wait` for it, or "
                    "`kill` it.",
                    "background-process",
                )
            time.sleep(0.2)
            names = left_running(session, self.output)


if __name__ == "__main__":
    # A container's first process ignores the signals for which it has no handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    parent = TASKS_FOLDER if os.access(TASKS_FOLDER, os.W_OK) else None
    scratch = Path(tempfile.mkdtemp(prefix="batchyard-", dir=parent))
    # The host removes the folder of a killed row, and knows by this open file whose folder it is.
    os.open(scratch, os.O_RDONLY)
    try:
        sys.exit(Row(zipfile.ZipFile(sys.argv[0]), Cli(sys.argv[1]), scratch).main())
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
