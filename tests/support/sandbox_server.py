"""The sandbox's server, with levers that only tests have: failures that AWS produces and no API can."""

import io
import json
import signal
import subprocess
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.test import run_wsgi_app
from werkzeug.wsgi import get_input_stream

from batchyard.sandbox import server
from batchyard.sandbox.batch import container as container_module
from batchyard.sandbox.batch.container import Exit, ProcessContainer
from batchyard.sandbox.protocol import Region, ServiceError, json_reply, now_ms, query_reply
from batchyard.sandbox.server import Cloud
from support import iam_recorder, java_calls
from support.forking_heads import Heads

_READS = ("Describe", "Get", "List")


class KeepingConnections(WSGIRequestHandler):
    """werkzeug takes a new connection and a new thread for each request, which costs more than most do."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def run_wsgi(self):
        environ = self.make_environ()
        environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
        chunks, status, headers = run_wsgi_app(self.server.app, environ, buffered=True)
        body = b"".join(chunks)
        headers.setdefault("Content-Length", str(len(body)))
        headers.setdefault("Date", self.date_time_string())
        self.wfile.write(f"HTTP/1.1 {status}\r\n{headers}".encode("latin-1") + body)


class HeadBesideContainers(ProcessContainer):
    """Its tasks find the AWS CLI where AWS has it."""

    def _localized(self, text):
        return text


class CloudWithLevers(Cloud):
    def __init__(self, address):
        super().__init__(address)
        self.image_variables = dict(self.containers.image_variables)
        heads = Heads(self.image_variables | address.aws_variables() | iam_recorder.VARIABLES)
        container_module.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": heads.popen})
        self.batch = self.services(address.region).batch
        self.new_container = self.containers.new
        self.forgotten = {}
        self.forced_exits = {}
        self.iam_changes = 0
        record = self.batch.scheduler.on_exit
        self.batch.scheduler.on_exit = lambda part, job, exit_: record(
            part, job, self.forced_exits.pop(part.process, exit_)
        )
        self.reset()

    def route(self, service, region, request):
        if service == "levers":
            with self.batch.scheduler.lock:
                return json_reply(getattr(self, request.path[1:])(**json.loads(request.data)))
        if service == "s3" and f"{request.method} {request.path}".startswith(self.refused):
            raise ServiceError("AccessDenied", "Access Denied", 403)
        if java_calls.is_from_java(request):
            # Nextflow asks for all buckets at each start. No role may, and it must go on without them.
            if (service, request.path) == ("s3", "/"):
                raise ServiceError("AccessDenied", "Access Denied", 403)
            java_calls.record(self.address.folder, service, region.name, request)
        if service == "sts" and self.caller:
            return query_reply("GetCallerIdentity", {"Account": region.account, "Arn": self.caller})
        if service == "batch":
            return self.answer_batch(region, request)
        reply = super().route(service, region, request)
        if service in ("iam", "cloudformation") and not request.values.get("Action", "").startswith(_READS):
            self.iam_changes += 1
        return reply

    def answer_batch(self, region, request):
        name = request.path.split("/")[2]
        with self.batch.scheduler.lock:
            self.calls["all"] += 1
            if self.throttle_every and self.calls["all"] % self.throttle_every == 0:
                self.calls["throttled"] += 1
                raise ServiceError("TooManyRequestsException", "Too Many Requests", 429)
            self.calls[name] += 1
            if name != "terminatejobs" or not self.refused_terminations:
                return super().route("batch", region, request)
            asked = json.loads(request.data)
            refused, rest = asked["jobs"][:1], asked["jobs"][1:]
            self.refused_terminations -= 1
            if rest:
                self.batch.operations[name](asked | {"jobs": rest})
            errors = [{"job": job, "code": "ServerException", "message": "Try again."} for job in refused]
            return json_reply({"successful": rest, "errors": errors})

    def reset(self):
        self.containers.image_variables = dict(self.image_variables)
        self.containers.stop_grace_seconds = 30
        self.containers.new = self.new_container
        self.calls = Counter()
        self.refused = ()
        self.caller = None
        self.throttle_every = self.refused_terminations = 0

    def add_to_jobs(self, path, variables):
        known = self.containers.image_variables
        for name, folders in path.items():
            known[name] = ":".join(filter(None, [*folders, known.get(name)]))
        known.update(variables)

    def run_heads_as_processes(self):
        def new(region, properties, variables):
            if "batchyard.head" in properties["command"]:
                return HeadBesideContainers(self.containers, region, properties, variables)
            return self.new_container(region, properties, variables)

        self.containers.new = new

    def set_stop_grace(self, seconds):
        self.containers.stop_grace_seconds = seconds

    def misbehave(self, throttle_every, refused_terminations):
        self.throttle_every, self.refused_terminations = throttle_every, refused_terminations
        self.calls.clear()

    def refuse(self, requests):
        self.refused = tuple(requests)

    def sign_in(self, arn):
        self.caller = arn

    def policies_version(self):
        return self.iam_changes

    def forget_work(self, buckets):
        with self.moto.backend("s3", Region("aws", self.address.account)) as s3:
            for bucket in filter(None, map(s3.buckets.get, buckets)):
                for key in [key for key in bucket.keys if not key.startswith("pipelines/")]:
                    del bucket.keys[key]

    def batch_calls(self):
        return self.calls

    def kill_job(self, job_id, code, status_reason, container_reason):
        self.kill(self.batch.scheduler.jobs[job_id].main.process, Exit(code, status_reason, container_reason))

    def kill(self, container, exit_):
        """Ends a container with no warning, as the loss of its host or the kernel would."""
        self.forced_exits[container] = exit_
        container.signal(signal.SIGKILL)

    def pid_of(self, job_id):
        return self.batch.scheduler.jobs[job_id].main.process._process.pid

    def role_of(self, job_id):
        job = self.batch.scheduler.jobs.get(job_id) or self.forgotten.get(job_id)
        return job and job.container.get("jobRoleArn")

    def pass_time(self, seconds):
        self.batch.scheduler.enforce_time_limits(now_ms() + seconds * 1000)

    def forget_jobs(self):
        jobs = self.batch.scheduler.jobs
        for job in [job for job in jobs.values() if (job.parent or job).finished]:
            self.forgotten[job.id] = jobs.pop(job.id)

    def invalidate(self, environment, reason):
        self.batch.resources.environments.find(environment).update(status="INVALID", statusReason=reason)
        self.batch.scheduler.reconsider()

    def submit_many(self, requests):
        return [self.batch.operations["submitjob"](request)["jobId"] for request in requests]

    def end_all_jobs(self):
        """Returns how many have yet to end."""
        active = [job for job in self.batch.scheduler.jobs.values() if not job.finished]
        for job in active:
            self.batch.scheduler.stop(job, "The test is over.", terminate=True)
            if job.process:
                self.kill(job.process, Exit(137, "The test is over."))
        return len(active)

    def restore_environments(self, limits):
        for found in self.batch.resources.environments.values():
            if found["computeEnvironmentArn"] in limits:
                least, most = limits[found["computeEnvironmentArn"]]
                found["computeResources"].update(minvCpus=least, maxvCpus=most)
                found.update(state="ENABLED", status="VALID", statusReason="ComputeEnvironment Healthy")

    def slow_down_writes(self, bucket):
        with self.moto.backend("s3", Region("aws", self.address.account)) as s3:
            write = s3.put_object

            def slow_write(bucket_name, *arguments, **options):
                time.sleep(0.2 if bucket_name == bucket else 0)
                return write(bucket_name, *arguments, **options)

            s3.put_object = slow_write

    def notifications(self):
        with self.moto.backend("sns", Region(self.address.region, self.address.account)) as sns:
            return {arn: [sent[1] for sent in topic.sent_notifications] for arn, topic in sns.topics.items()}


if __name__ == "__main__":
    server.make_server = partial(make_server, request_handler=KeepingConnections)
    server.serve(CloudWithLevers)
