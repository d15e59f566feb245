"""One sandbox for each pytest process, and fleets in it."""

import io
import json
import os
import sys
import time
import zipfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import boto3
import pytest
import urllib3

from batchyard.aws.deployment import connect
from batchyard.aws.job import FINISHED
from batchyard.aws.session import Aws
from batchyard.sandbox.address import SECRET
from batchyard.sandbox.launcher import start_sandbox
from batchyard.sandbox.processes import SANDBOX_MARK
from batchyard.work.batch import job_log
from support import iam_recorder
from support.quick_starts import forking_cli
from support.raw import describe_job

REGION = "us-east-1"
SERVER = ("env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, "-Pm", "support.sandbox_server")


def wait_until(condition, seconds=120, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s in vain for {what}."
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)
    return value


@contextmanager
def inside(address):
    """Points this process, and those that it starts, at a sandbox."""
    wanted = address.environment(os.environ) | iam_recorder.VARIABLES
    # Or the sandbox's end would kill helpers that outlive a test, such as the CDK's Node process.
    del wanted[SANDBOX_MARK]
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - wanted.keys():
            patch.delenv(name)
        for name, value in wanted.items():
            if os.environ.get(name) != value:
                patch.setenv(name, value)
        yield


def _pinned_aws(address):
    """Reaches this sandbox whatever the environment says, so also between tests."""
    aws = Aws(region=address.region)
    aws.session = boto3.Session(address.key, SECRET, region_name=address.region)
    aws.session.client = partial(aws.session.client, endpoint_url=address.url)
    iam_recorder.leave_out(aws.session)
    return aws


class Sandbox:
    def __init__(self, address):
        self.address = address
        self.fleets = {}
        self._test_file = None
        self._http = urllib3.PoolManager(retries=False)
        self.aws = _pinned_aws(address)
        (address.folder / iam_recorder.CALLS_FILE).touch()
        self._reset()

    def wait_for(self, job_id, *statuses):
        """The job, once it has one of the statuses or has ended."""

        def reached():
            job = describe_job(self.aws, job_id)
            return job if job["status"] in (*statuses, *FINISHED) else None

        return wait_until(reached, what=f"job {job_id}")

    def log(self, job_id):
        return list(job_log(self.aws, self.aws.batch.describe_job(job_id)))

    def add_to_jobs(self, *, path=(), pythonpath=(), **variables):
        """What an image would hold, for the jobs of this test. Folders go to the front."""
        folders = {"PATH": list(map(str, path)), "PYTHONPATH": list(map(str, pythonpath))}
        texts = {name: str(value) for name, value in variables.items()}
        self._pull(
            "add_to_jobs", path={name: found for name, found in folders.items() if found}, variables=texts
        )

    def hold(self, *queues):
        """Jobs of these manifest queues stay RUNNABLE, until `release` or the end of the test."""
        self._set_state(queues, "DISABLED")

    def release(self, *queues):
        self._set_state(queues, "ENABLED")

    def submit_many(self, requests):
        """The ids for thousands of SubmitJob requests, in one call."""
        return self._pull("submit_many", requests=list(requests))

    def kill_job(self, job_id, *, code=None, status_reason=None, container_reason=None):
        """Ends a running attempt at once. By default, as the loss of its host does."""
        status_reason = status_reason or "Host EC2 (instance i-0123456789abcdef0) terminated."
        outcome = {"code": code, "status_reason": status_reason, "container_reason": container_reason}
        self._pull("kill_job", job_id=job_id, **outcome)

    def pid_of(self, job_id):
        """Of a running job's main process."""
        return self._pull("pid_of", job_id=job_id)

    def role_of(self, job_id):
        return self._pull("role_of", job_id=job_id)

    def run_heads_as_processes(self):
        """In a sandbox with containers, where the Nextflow on the PATH is in no image."""
        self._pull("run_heads_as_processes")

    def set_stop_grace(self, seconds):
        self._pull("set_stop_grace", seconds=seconds)

    def pass_time(self, seconds):
        """Applies timeouts and queue time limits as if this long had passed."""
        self._pull("pass_time", seconds=seconds)

    def forget_jobs(self):
        """As Batch does a week after their end."""
        self._pull("forget_jobs")

    def invalidate(self, environment_arn, reason):
        """The environment is INVALID until its next update."""
        self._pull("invalidate", environment=environment_arn, reason=reason)

    def misbehave(self, *, throttle_every=0, refused_terminations=0):
        """Batch throttles every nth call, and fails one job in each of some TerminateJobs calls."""
        self._pull("misbehave", throttle_every=throttle_every, refused_terminations=refused_terminations)

    def refuse(self, *requests):
        """S3 denies the requests that start like one of these, such as `PUT /bucket/prefix`."""
        self._pull("refuse", requests=requests)

    def sign_in(self, person):
        """STS takes each caller for this person, as after a single sign-on."""
        role = "assumed-role/AWSReservedSSO_Lab_0123456789abcdef"
        self._pull("sign_in", arn=f"arn:aws:sts::{self.address.account}:{role}/{person}")

    def fire_schedule(self, trigger, time):
        """As EventBridge Scheduler does when that time has come. Returns the starter's job id."""
        scheduler = self.aws.client("scheduler")
        names = (found["Name"] for found in scheduler.list_schedules()["Schedules"])
        inputs = (scheduler.get_schedule(Name=name)["Target"]["Input"] for name in names)
        requests = (json.loads(text.replace("<aws.scheduler.scheduled-time>", time)) for text in inputs)
        (request,) = (found for found in requests if found["Parameters"]["trigger"] == trigger)
        request = {name[0].lower() + name[1:]: value for name, value in request.items()}
        return self.aws.client("batch").submit_job(**request)["jobId"]

    def batch_calls(self):
        """Since the test began or `misbehave`: by lower-case operation, and `all` and `throttled`."""
        return self._pull("batch_calls")

    def policies_version(self):
        """A number that changes whenever a policy, a role or a stack may have."""
        return self._pull("policies_version")

    def slow_down_writes(self, bucket):
        """Widens the gap between S3's check of a condition and its write."""
        self._pull("slow_down_writes", bucket=bucket)

    def notifications(self):
        """The messages of each SNS topic, by its ARN."""
        return self._pull("notifications")

    def deploy(self, text=""):
        """Creates or updates a fleet as the CDK CLI would, but in a fraction of the time."""
        from support.synth import synthesize

        assembly = synthesize(text, self.address.region)
        names = assembly.plan.names
        with inside(self.address):
            for stack in (names.storage_stack, names.compute_stack):
                self.deploy_stack(assembly.directory, stack)
            self.fleets[assembly.plan.config.name] = fleet = connect(self.aws, assembly.plan.config.name)
        return fleet

    def begin_test_of(self, file):
        """Forgets the runs and jobs of other files' tests, which would slow down each listing."""
        if file != self._test_file:
            self._test_file = file
            self.forget_jobs()
            manifests = [fleet.manifest for fleet in self.fleets.values()]
            self._pull("forget_work", buckets=[b for m in manifests for b in (m.work_bucket, m.state_bucket)])

    def tidy(self):
        """Leaves no job, and no changed environment, to the next test."""
        self._reset()
        wait_until(lambda: not self._pull("end_all_jobs"), what="all jobs to end")
        queues = [queue for fleet in self.fleets.values() for queue in fleet.manifest.queues]
        limits = {queue.environment_arn: (queue.min_vcpus, queue.max_vcpus) for queue in queues}
        self._pull("restore_environments", limits=limits)

    def deploy_stack(self, directory, stack, **options):
        """One stack of a cloud assembly, with its file assets."""
        cloudformation, s3 = self.aws.client("cloudformation"), self.aws.client("s3")
        bucket = f"cdk-hnb659fds-assets-{self.address.account}-{self.address.region}"
        s3.create_bucket(Bucket=bucket)
        version = {"Name": "/cdk-bootstrap/hnb659fds/version", "Type": "String", "Value": "99"}
        self.aws.client("ssm").put_parameter(**version, Overwrite=True)
        for asset in json.loads((directory / f"{stack}.assets.json").read_text())["files"].values():
            source = directory / asset["source"]["path"]
            (key,) = {destination["objectKey"] for destination in asset["destinations"].values()}
            s3.put_object(
                Bucket=bucket, Key=key, Body=_zipped(source) if source.is_dir() else source.read_bytes()
            )
            if source.name == f"{stack}.template.json":
                request = {"StackName": stack, "TemplateURL": f"{self.address.url}/{bucket}/{key}", **options}

        if all(found["StackName"] != stack for found in cloudformation.describe_stacks()["Stacks"]):
            cloudformation.create_stack(**request)
        elif cloudformation.get_template(StackName=stack)["TemplateBody"] != _template(directory, stack):
            cloudformation.update_stack(**request)
        ended = wait_for_stack(self.aws, stack)
        assert ended["StackStatus"] in ("CREATE_COMPLETE", "UPDATE_COMPLETE"), ended["StackStatusReason"]

    def _reset(self):
        self._pull("reset")
        self.add_to_jobs(**iam_recorder.VARIABLES)

    def _set_state(self, queues, state):
        for queue in queues:
            batch = self.aws.client("batch")
            batch.update_compute_environment(computeEnvironment=queue.environment_arn, state=state)

    def _pull(self, lever, **arguments):
        authorization = f"Credential={self.address.key}/0/{self.address.region}/levers/aws4_request"
        headers = {"Authorization": authorization}
        reply = self._http.request("POST", f"{self.address.url}/{lever}", json=arguments, headers=headers)
        assert reply.status == 200, f"{lever}: {reply.data.decode()}"
        return reply.json()


def wait_for_stack(aws, name):
    def ended():
        (stack,) = aws.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
        return None if stack["StackStatus"].endswith("IN_PROGRESS") else stack

    return wait_until(ended, what=f"stack {name}")


def _template(directory, stack):
    return json.loads((directory / f"{stack}.template.json").read_text())


def _zipped(folder):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(folder))
    return data.getvalue()


@pytest.fixture(scope="session")
def shared_sandbox():
    """For fixtures of a wider scope than one test. It does not set the environment: see `inside`."""
    with start_sandbox(REGION, server=SERVER) as address, forking_cli(address.cli_folder):
        yield Sandbox(address)


@pytest.fixture
def sandbox(shared_sandbox, request, monkeypatch):
    # Here a job's log is whole by the time that the job has ended.
    monkeypatch.setattr("batchyard.work.batch._FLUSH_SECONDS", 0)
    shared_sandbox.begin_test_of(request.path)
    with inside(shared_sandbox.address):
        yield shared_sandbox
        shared_sandbox.tidy()


@pytest.fixture
def deploy_fleet(sandbox):
    """`deploy_fleet("name: other\\n...")`. The same text again costs little, and other text is an update."""
    return sandbox.deploy


@pytest.fixture
def fleet(sandbox):
    """The default config, deployed. Tests share it, and its buckets."""
    return sandbox.fleets.get("batchyard") or sandbox.deploy()
