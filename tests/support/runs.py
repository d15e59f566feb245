"""Runs under the real head in the sandbox, with a scripted Nextflow or the real one."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from batchyard.launch.nextflow.run import submit_head
from batchyard.work.batch import RUN_TAG
from batchyard.work.layout import RunLayout, new_run_id
from batchyard.work.record import Launch, RunRecord, Source
from batchyard.work.records import Records
from support.sandbox import wait_until

_HERE = Path(__file__).parent


class FakeNextflow:
    def __init__(self, folder):
        self.folder = folder
        self.bin = _launcher(
            folder, "-IS", _HERE / "fake_nextflow.py", folder, version="nextflow version 26.04.6.0"
        )
        self.script({})

    def script(self, *steps):
        """One dict for each start, counted from the test's first; the last one repeats.

        Keys: `prints`, `log` and `trace` (texts), `writes` (texts by path), `exit`, `waits` (until
        `release`), `ignores_sigterm` and `leaves_a_process` (which holds its output open).
        """
        (self.folder / "steps.json").write_text(json.dumps(steps))

    def release(self):
        (self.folder / "released").touch()

    def call(self, number=0):
        """Waits for that start: its `words`, `environment`, `pid`, and `files` by path."""
        path = self.folder / f"start-{number}" / "call.json"
        wait_until(path.exists, what=f"start {number} of Nextflow")
        return json.loads(path.read_text())

    @property
    def starts(self):
        return len(list(self.folder.glob("start-*")))

    def got_sigterm(self, number=0):
        return (self.folder / f"start-{number}" / "sigterm").exists()


@pytest.fixture
def fake_nextflow(sandbox, tmp_path_factory):
    """This test's heads start a Nextflow that succeeds at once, unless `script` says otherwise."""
    fake = FakeNextflow(tmp_path_factory.mktemp("fake-nextflow"))
    sandbox.add_to_jobs(path=[fake.bin])
    return fake


@pytest.fixture
def real_nextflow(sandbox, nextflow_bin, tmp_path_factory):
    """This test's heads start real Nextflow. Returns the folder in which BUCKET/KEY mirrors S3."""
    return use_real_nextflow(sandbox, nextflow_bin, tmp_path_factory.mktemp("nextflow"))


def use_real_nextflow(sandbox, bin_folder, folder):
    mirror, temporary = folder / "s3", folder / "tmp"
    mirror.mkdir()
    temporary.mkdir()
    (mirror / "local.config").write_text("process.executor = 'local'\ncloudcache.enabled = false\n")
    bridge = _launcher(folder, "-P", _HERE / "local_nextflow.py", bin_folder / "nextflow", mirror)
    # All containers have a /tmp of the same name, and task hashes depend on that.
    sandbox.add_to_jobs(path=[bridge], TMPDIR=temporary)
    return mirror


def record_run(fleet, **launch):
    """A run that no head has been submitted for."""
    launch = {"source": Source(kind="git", name="lab/pipeline"), **launch}
    return Records.of(fleet).create(RunRecord(id=new_run_id(), launch=Launch(**launch)))


def cache_a_task(fleet, record):
    """As Nextflow's cloud cache does when a task ends."""
    bucket, prefix = RunLayout(fleet.manifest, record.id).cache
    for name in ("0123456789abcdef" * 2, "index.run"):
        fleet.aws.client("s3").put_object(Bucket=bucket, Key=f"{prefix}{record.session_id}/{name}", Body=b"x")


def start_run(fleet, **launch):
    return submit_head(fleet, record_run(fleet, **launch))


def shorten_lease(fleet, run_id):
    """Spares the next head its wait. The holder goes by its own clock, so it must be killed or frozen."""
    Records.of(fleet).update(run_id, lambda found: found.replace(lease=found.lease.replace(seconds=0.1)))


def finished_run(sandbox, fleet, record):
    """The record once its head job has ended, and the sweeper too if the head could not end the run."""
    records = Records.of(fleet)
    sandbox.wait_for(records.get(record.id).job_id)
    return wait_until(lambda: (found := records.get(record.id)).finished and found, what="the run's end")


def attempt_text(fleet, record, number, name):
    """None if the head has not saved that file."""
    content = fleet.aws.s3.read(RunLayout(fleet.manifest, record.id).attempt_file(number, name))
    return content.data.decode() if content else None


def task_request(fleet, run_id, queue, *, number=0, name="ALIGN_1", tagged=True):
    """SubmitJob as Nextflow calls it. Use `sandbox.hold(queue)`, or the task starts and fails."""
    digest = f"{number:032x}"
    folder = f"{RunLayout(fleet.manifest, run_id).work.uri}{digest[:2]}/{digest[2:]}"
    script = f"aws s3 cp --only-show-errors {folder}/.command.run - | bash 2>&1 | tee .command.log"
    return {
        "jobName": name,
        "jobQueue": queue.batch_name,
        "jobDefinition": queue.job_definition,
        "containerOverrides": {"command": ["bash", "-o", "pipefail", "-c", script]},
        "tags": {RUN_TAG: run_id} if tagged else {},
    }


def _launcher(folder, *python_words, version=""):
    path = folder / "bin" / "nextflow"
    path.parent.mkdir()
    command = shlex.join([sys.executable, *map(str, python_words)])
    path.write_text(f'#!/bin/sh\n[ "$1" = -v ] && exec echo {version}\nexec {command} "$@"\n')
    path.chmod(0o755)
    return path.parent
