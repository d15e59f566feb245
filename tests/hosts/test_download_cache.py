"""The download cache, with the real CLI and the real server on XFS, compared with the plain CLI.

STAGING_PYTHON names the Python of another CLI to try, in place of the packaged one.
"""

import itertools
import json
import mmap
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from support.programs import require, unavailable
from support.staging import ENVIRONMENT, MIB, S3, SCRIPTS, cache_server, wait_until, xfs_at

pytestmark = pytest.mark.slow

PYTHON = os.environ.get("STAGING_PYTHON", "/usr/bin/python3")
# The server and the sweeper pause for seconds between their rounds.
HURRY = "import time; time.sleep = lambda _, sleep=time.sleep: sleep(0.1)\n"
# The CLI moves a file of this size in three parts.
SIZE = 17 * MIB


@cache
def noise(seed, size=SIZE):
    return random.Random(seed).randbytes(size)


def contents(folder):
    """Everything that a tool could tell of each file below a folder."""
    files = {str(path.relative_to(folder)): (path, path.lstat()) for path in folder.rglob("*")}
    return {
        name: (zlib.crc32(path.read_bytes()), s.st_size, s.st_mtime_ns, s.st_mode, s.st_nlink)
        for name, (path, s) in files.items()
        if not path.is_dir()
    }


@dataclass
class Task:
    folder: Path
    pid: int
    output: Path
    status: Path

    def end(self):
        """Its status, what it printed, and its files."""
        wait_until(lambda: self.status.exists() and self.status.read_text(), seconds=240)
        return int(self.status.read_text()), self.output.read_text(), contents(self.folder)


@dataclass
class Host:
    scratch: Path
    s3: S3
    server: subprocess.Popen
    starter: subprocess.Popen

    def start(self, *words, cached=True, folder=None, **variables):
        folder = folder or self.new_folder()
        records = Path(tempfile.mkdtemp(dir=self.scratch.parent))
        place = ["--region", "us-east-1", "--endpoint-url", self.s3.url]
        call = {
            "words": [*place, "s3", "cp", "--only-show-errors", *words],
            "cached": cached,
            "folder": folder,
            "variables": {"TZ": "Asia/Kolkata", **variables},
            "output": records / "output",
            "status": records / "status",
        }
        print(json.dumps(call, default=str), file=self.starter.stdin, flush=True)
        return Task(folder, int(self.starter.stdout.readline()), call["output"], call["status"])

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch / "tasks"))

    def get(self, key="a", *options, **settings):
        return self.start(*options, f"s3://bucket/{key}", "in/put", **settings)

    def plain(self, key="a", *options, **settings):
        """What the plain CLI gives. Its bytes are not counted."""
        count = len(self.s3.sent)
        with tempfile.TemporaryDirectory() as folder:
            result = self.get(key, *options, cached=False, folder=Path(folder), **settings).end()
        del self.s3.sent[count:]
        return result

    @property
    def sent_mib(self):
        return sum(self.s3.sent) // MIB

    @property
    def entries(self):
        return [path for path in (self.scratch / "cache").iterdir() if not path.suffix]

    def wait_for_tasks(self, count):
        """Waits until that many talk to the server, which has a thread for each and two of its own."""
        wait_until(lambda: len(list(Path(f"/proc/{self.server.pid}/task").iterdir())) == count + 2)

    def pause(self, after=1):
        """Makes S3 hold back all but the first parts. Returns two events: it does so, and it may go on."""
        held, released, count = threading.Event(), threading.Event(), itertools.count()

        def hold():
            if next(count) >= after:
                held.set()
                released.wait(240)

        self.s3.before_data = hold
        return held, released


@pytest.fixture(scope="module")
def starter():
    require("/usr/bin/aws")
    command = [PYTHON, "-IB", Path(__file__).parents[1] / "support/cli_starter.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True, **pipes) as process:
        yield process
        os.killpg(process.pid, signal.SIGKILL)
    noise.cache_clear()


@pytest.fixture
def new_host(starter):
    require("mkfs.xfs")
    if os.geteuid():
        unavailable("needs root, to mount XFS")
    with ExitStack() as stack:

        def make(mib=2048, first="", **options):
            # pytest's own folders have names too long for a socket.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            scratch = stack.enter_context(xfs_at(folder / "scratch", folder / "disk", mib, **options))
            server = stack.enter_context(cache_server(scratch, PYTHON, HURRY + first))
            host = Host(scratch, stack.enter_context(S3()), server, starter)
            host.s3.put("a", noise("a"))
            return host

        yield make


@pytest.fixture
def host(new_host):
    return new_host()


def test_racing_tasks_wait_for_one_download_and_each_gets_a_file_of_its_own(host):
    expected, (_, released) = host.plain(), host.pause()
    tasks = [host.get() for _ in range(4)]
    host.wait_for_tasks(4)
    released.set()
    assert [task.end() for task in tasks] == [expected] * 4
    assert host.sent_mib == 17

    for task in tasks:
        with (task.folder / "in/put").open("r+b") as file:
            file.write(b"a task's mistake")
    assert host.get().end() == expected
    assert host.sent_mib == 17


@pytest.mark.parametrize("seed", [1, 2])
def test_any_mix_of_tasks_gets_what_the_plain_cli_gets(host, seed):
    chance, keys = random.Random(seed), ["ref/génome 1.fa", "ref/star/SA", "ref/small", "ref/empty"]
    for key, size in zip(keys, (SIZE, 9 * MIB, 10, 0), strict=True):
        host.s3.put(key, chance.randbytes(size))
    for _ in range(4):
        asked = chance.choice([(keys[0],), (keys[1],), ("ref", "--recursive")])
        tasks = [host.get(*asked) for _ in range(chance.randint(1, 3))]
        results = [task.end() for task in tasks]
        assert results == [host.plain(*asked)] * len(tasks)
        for path in [path for task in tasks for path in task.folder.rglob("*") if path.is_file()]:
            chance.choice([path.unlink, path.touch, lambda path=path: os.truncate(path, 5)])()
        key = chance.choice(keys[:2])
        old = host.s3.objects[key].data
        match chance.choice(["new bytes", "new time", "upload", "evict"]):
            case "new bytes":
                host.s3.put(key, chance.randbytes(len(old)))
            case "new time":
                host.s3.put(key, old)
            case "upload":
                (tasks[0].folder / "out").write_bytes(chance.randbytes(len(old)))
                assert host.start("out", f"s3://bucket/{key}", folder=tasks[0].folder).end()[:2] == (0, "")
            case "evict":
                for entry in host.entries:
                    entry.unlink()


def test_a_folders_large_files_are_downloaded_once(host):
    for name in ("one", "deep/two"):
        host.s3.put(f"ref/{name}", noise(name, 9 * MIB))
    tasks = [host.get("ref", "--recursive", "--force-glacier-transfer") for _ in range(3)]
    assert [task.end() for task in tasks] == [host.plain("ref", "--recursive")] * 3
    assert host.sent_mib == 18


@pytest.mark.parametrize("changes_back", [False, True])
def test_an_object_that_changes_during_its_download_is_never_mixed_or_old(host, changes_back):
    first, (held, released) = host.s3.objects["a"], host.pause()
    tasks = [host.get(), host.get()]
    host.wait_for_tasks(2)
    assert held.wait(120)
    wait_until(lambda: host.sent_mib)
    second = host.s3.put("a", noise("b"))
    if changes_back:
        # Only the parts that were held back meet the other version.
        second.modified, gate = first.modified, host.s3.objects

        class ChangesBack(dict):
            def get(self, key):
                self[key], found = first, self[key]
                return found

        host.s3.objects = ChangesBack(gate)
    released.set()
    results = [task.end() for task in tasks]
    expected = host.plain()
    assert [(status, files) for status, _, files in results] == [(0, expected[2])] * 2
    assert host.get().end() == expected


@pytest.mark.parametrize("victim", ["downloader", "server"])
def test_a_waiting_task_goes_on_when_a_process_is_killed(host, victim):
    expected, (held, released) = host.plain(), host.pause()
    first = host.get()
    assert held.wait(120)
    second = host.get()
    host.wait_for_tasks(2)
    os.kill(first.pid if victim == "downloader" else host.server.pid, signal.SIGKILL)
    released.set()
    status, _, files = second.end()
    assert (status, files) == (0, expected[2])
    assert first.end()[0] == (-signal.SIGKILL if victim == "downloader" else 0)
    assert host.get().end() == expected


def test_a_task_that_may_not_download_an_object_gets_no_clone_of_it(host):
    host.s3.put("ref/a", noise("a"))
    assert host.get("ref/a").end()[0] == 0
    wait_until(lambda: host.entries)
    for asked in (["ref/a"], ["ref", "--recursive"]):
        status, output, files = host.get(*asked, AWS_ACCESS_KEY_ID="lister").end()
        expected = host.plain(*asked, AWS_ACCESS_KEY_ID="lister")
        assert (status, files) == (1, {})
        assert output.endswith(expected[1])


@pytest.mark.parametrize("size", [2 * MIB, SIZE], ids=["one part", "three parts"])
def test_an_upload_is_kept_for_the_next_task(host, size):
    folder = host.new_folder()
    (folder / "out").write_bytes(noise("out", size))
    upload = host.start("--storage-class", "STANDARD", "out", "s3://bucket/work/out", folder=folder)
    assert upload.end()[:2] == (0, "")
    shutil.rmtree(folder)
    assert host.get("work/out").end() == host.plain("work/out")
    assert host.sent_mib == 0


@pytest.mark.parametrize("how", ["write", "write and restore the time", "memory map"])
def test_a_file_that_changes_during_its_upload_is_not_kept(host, how):
    path, (held, released) = host.new_folder() / "out", host.pause(after=0)
    path.write_bytes(noise("out", 2 * MIB))
    with ExitStack() as stack:
        if how == "memory map":
            mapped = stack.enter_context(mmap.mmap(stack.enter_context(path.open("r+b")).fileno(), 0))
            mapped[0] = 1
        before, upload = path.stat(), host.start("out", "s3://bucket/out", folder=path.parent)
        assert held.wait(120)
        if how == "memory map":
            mapped[0] = 2
        else:
            path.write_bytes(noise("later", 2 * MIB))
        if how == "write and restore the time":
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        released.set()
        assert upload.end()[:2] == (0, "")
    assert host.entries == []
    assert host.get("out").end() == host.plain("out")


def test_a_download_that_its_task_changes_before_the_disk_has_it_is_not_kept(host):
    expected, (held, released) = host.plain(), host.pause()
    first = host.get()
    assert held.wait(120)
    host.server.send_signal(signal.SIGSTOP)
    released.set()
    wait_until((first.folder / "in/put").exists)
    with (first.folder / "in/put").open("r+b") as file:
        file.write(b"a task's mistake")
    host.server.send_signal(signal.SIGCONT)
    assert first.end()[0] == 0
    assert host.get().end() == expected


SLOW_DISK = """
import os, time
def wait(_):
    while not os.path.exists("flushed"):
        time.sleep(0.05)
os.fdatasync = wait
"""


@pytest.mark.parametrize("is_written", [False, True])
def test_a_download_that_its_task_removes_before_the_disk_has_it_is_kept_if_unchanged(new_host, is_written):
    host = new_host(first=SLOW_DISK)
    task = host.get()
    path, expected = task.folder / "in/put", task.end()
    if is_written:
        before = path.stat()
        with path.open("r+b") as file:
            file.write(b"a task's mistake")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree(task.folder)
    (host.scratch / "flushed").touch()
    assert host.get().end() == expected == host.plain()
    assert host.sent_mib == (34 if is_written else 17)


def test_the_cache_makes_room_for_tasks_and_a_full_disk_fails_as_it_does_without_it(new_host):
    host = new_host(mib=400)
    host.s3.put("b", noise("b"))
    unused, used = host.get("a"), host.get("b")
    assert (unused.end()[0], used.end()[0]) == (0, 0)
    wait_until(lambda: len(host.entries) == 2)
    shutil.rmtree(unused.folder)

    def fill(leaving_mib):
        with (host.new_folder() / "work").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(host.scratch).free - leaving_mib * MIB)

    fill(leaving_mib=60)
    wait_until(lambda: len(host.entries) == 1)
    assert host.get("b").end() == host.plain("b")
    assert host.sent_mib == 2 * 17

    wait_until(lambda: shutil.disk_usage(host.scratch).free > 70 * MIB)
    fill(leaving_mib=5)
    wait_until(lambda: not host.entries)
    status, output, files = host.get("a").end()
    assert (status, files) == (1, {})
    assert "No space left" in output.splitlines()[-1]
    assert host.entries == []
    assert contents(used.folder) == host.plain("b")[2]


def test_a_disk_that_takes_no_clones_gives_plain_downloads_side_by_side(new_host):
    host = new_host(reflink=False)
    expected, all_parts = host.plain(), threading.Barrier(6, timeout=120)
    host.s3.before_data = all_parts.wait
    tasks = [host.get(), host.get()]
    assert [task.end() for task in tasks] == [expected] * 2


def test_other_calls_and_other_folders_are_the_plain_clis(host, tmp_path):
    assert host.get(folder=tmp_path).end() == host.plain()
    for asked in (["a", "--dryrun"], ["a", "--quiet"], ["missing"]):
        assert host.get(*asked).end() == host.plain(*asked)
    assert host.start("s3://bucket/a", os.devnull).end() == (0, "", {})
    assert host.entries == []


def test_a_killed_tasks_folder_is_removed_and_no_other(tmp_path):
    require("bwrap")
    tasks = tmp_path / "tasks"
    tasks.mkdir()
    (tasks / "of-a-boot-script").mkdir()
    scripts = {
        "nxf.works": "cd $0",
        "nxf.not-entered-yet": "true",
        "nxf.killed": "cd $0",
        "batchyard-killed": "exec 3<$0",
    }
    running = {}
    with ExitStack() as stack:
        for name, script in scripts.items():
            command = [
                "bwrap",
                "--die-with-parent",
                "--ro-bind",
                "/",
                "/",
                "--bind",
                tasks,
                tasks,
                "sh",
                "-c",
            ]
            whole = f"mkdir $0; {script}; echo data >$0/file; exec sleep 600"
            running[name] = stack.enter_context(subprocess.Popen([*command, whole, tasks / name]))
            stack.callback(running[name].kill)
            wait_until((tasks / name / "file").exists)
        # A folder that no container uses stays as long as any runs that might have made it.
        code = HURRY + (SCRIPTS / "sweep.py").read_text()
        sweeper = stack.enter_context(subprocess.Popen([sys.executable, "-c", code, tasks]))
        stack.callback(sweeper.kill)
        wait_until(lambda: "sleep" in Path(f"/proc/{sweeper.pid}/wchan").read_text())
        running["nxf.killed"].kill()
        running["batchyard-killed"].kill()
        wait_until(lambda: not list(tasks.glob("*killed")))
        assert {path.name for path in tasks.iterdir()} == {
            "nxf.works",
            "nxf.not-entered-yet",
            "of-a-boot-script",
        }
