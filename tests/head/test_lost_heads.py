"""Real heads that are cancelled, killed, frozen and cut off from S3."""

import os
import signal
import socket
import socketserver
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from batchyard.launch.nextflow.run import submit_head
from batchyard.plan.head_job import EXIT_CANCELLED, EXIT_REFUSED, EXIT_TRY_AGAIN
from batchyard.work.cancel import CANCELLED, cancel_run
from batchyard.work.layout import CONSOLE_LOG, NEXTFLOW_LOG, TRACE
from batchyard.work.lease import acquire
from batchyard.work.record import Holder
from batchyard.work.records import Records
from support.raw import describe_job, describe_jobs, items
from support.runs import attempt_text, finished_run, shorten_lease, start_run, task_request
from support.sandbox import wait_until

pytestmark = pytest.mark.slow

USUAL_LEASE = 120
SHORT_LEASE = 6


@pytest.fixture
def running(sandbox, fleet, fake_nextflow):
    """Starts a run whose Nextflow waits, with two tasks in a queue. Any later Nextflow succeeds."""
    queue = fleet.manifest.task_queues[0]
    sandbox.hold(queue)

    def start(lease=USUAL_LEASE, **step):
        sandbox.add_to_jobs(BATCHYARD_LEASE_SECONDS=lease)
        fake_nextflow.script({"waits": True, "trace": "header\nhalf a ro", **step}, {})
        record = start_run(fleet)
        fake_nextflow.call()
        sandbox.add_to_jobs(BATCHYARD_LEASE_SECONDS=USUAL_LEASE)
        tasks = (task_request(fleet, record.id, queue, tagged=tagged) for tagged in (True, False))
        return record, sandbox.submit_many(tasks)

    return start


@pytest.fixture
def s3_line(sandbox):
    """An Event. While it is clear, the heads' calls to S3 hang."""
    is_open, target = threading.Event(), urlsplit(sandbox.address.url)

    def forward(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                is_open.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((target.hostname, target.port)) as upstream:
                threading.Thread(target=forward, args=(self.request, upstream), daemon=True).start()
                forward(upstream, self.request)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sandbox.add_to_jobs(AWS_ENDPOINT_URL_S3=f"http://127.0.0.1:{server.server_address[1]}")
    is_open.set()
    yield is_open
    is_open.set()
    server.shutdown()
    server.server_close()


def statuses(fleet, job_ids):
    return {job["status"] for job in describe_jobs(fleet.aws, job_ids)}


def exit_codes(sandbox, job_id):
    return [attempt["container"].get("exitCode") for attempt in sandbox.wait_for(job_id)["attempts"]]


def sweeper_of(fleet, head_job_id):
    def find():
        listed = items(
            fleet.aws,
            "batch",
            "list_jobs",
            "jobSummaryList",
            jobQueue=fleet.manifest.head.queue.batch_name,
            filters=[{"name": "JOB_NAME", "values": [fleet.manifest.head.sweeper_definition]}],
        )
        jobs = describe_jobs(fleet.aws, (job["jobId"] for job in listed))
        return next((job["jobId"] for job in jobs if job["parameters"]["job"] == head_job_id), None)

    return wait_until(find, what="the sweeper")


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_cancel_stops_the_head_and_its_tasks_and_a_second_head_disturbs_neither(
    sandbox, fleet, fake_nextflow, running
):
    record, tasks = running()
    queue = fleet.manifest.head.queue
    second = fleet.aws.client("batch").submit_job(
        jobName="second",
        jobQueue=queue.batch_name,
        jobDefinition=queue.job_definition,
        parameters={"run": record.id},
    )["jobId"]
    assert exit_codes(sandbox, second) == [EXIT_REFUSED]
    assert sandbox.wait_for(sweeper_of(fleet, second))["status"] == "SUCCEEDED"
    assert statuses(fleet, tasks) == {"RUNNABLE"}
    assert Records.of(fleet).get(record.id).state == "running"

    cancelled, _ = cancel_run(fleet, record.id)

    assert (cancelled.state, cancelled.reason, cancelled.lease.holder) == ("cancelled", CANCELLED.text, None)
    assert fake_nextflow.got_sigterm()
    assert exit_codes(sandbox, record.job_id) == [EXIT_CANCELLED]
    wait_until(lambda: statuses(fleet, tasks) == {"FAILED"})
    assert attempt_text(fleet, record, 1, NEXTFLOW_LOG)


def test_a_failed_nextflow_leaves_no_task(sandbox, fleet, fake_nextflow, running):
    record, tasks = running(exit=1, prints="ERROR ~ Error executing process > 'A'\n\nCaused by:\n  It broke")
    fake_nextflow.release()
    failed = finished_run(sandbox, fleet, record)
    assert (failed.state, failed.reason) == ("failed", "Error executing process > 'A': It broke")
    assert "batchyard: Terminated the tasks that Nextflow left behind: 2." in sandbox.log(record.job_id)
    wait_until(lambda: statuses(fleet, tasks) == {"FAILED"})


def test_a_nextflow_that_ignores_sigterm_is_killed_before_the_head_is(sandbox, fleet, fake_nextflow, running):
    sandbox.set_stop_grace(30)
    record, tasks = running(lease=SHORT_LEASE, ignores_sigterm=True)

    fleet.aws.client("batch").terminate_job(jobId=record.job_id, reason="From the console")

    cancelled = finished_run(sandbox, fleet, record)
    assert (cancelled.state, cancelled.attempts[0].exit_code) == ("cancelled", 128 + signal.SIGKILL)
    assert exit_codes(sandbox, record.job_id) == [EXIT_CANCELLED]
    wait_until(lambda: statuses(fleet, tasks) == {"FAILED"})


def test_the_retry_of_a_lost_head_sweeps_and_then_resumes_the_session(sandbox, fleet, fake_nextflow, running):
    record, tasks = running(lease=SHORT_LEASE)
    wait_until(lambda: attempt_text(fleet, record, 1, CONSOLE_LOG), what="the logs of a live attempt")

    shorten_lease(fleet, record.id)
    sandbox.kill_job(record.job_id)

    assert record.session_id in fake_nextflow.call(1)["words"]
    assert statuses(fleet, tasks) == {"FAILED"}
    done = finished_run(sandbox, fleet, record)
    assert [(attempt.epoch, attempt.outcome) for attempt in done.attempts] == [(1, "lost"), (2, "succeeded")]
    assert attempt_text(fleet, record, 1, TRACE) == "header\n"


def test_after_a_heads_final_death_the_sweeper_ends_the_run_and_a_resume_takes_over(
    sandbox, fleet, fake_nextflow, running
):
    record, tasks = running()

    shorten_lease(fleet, record.id)
    os.kill(sandbox.pid_of(record.job_id), signal.SIGKILL)

    failed = finished_run(sandbox, fleet, record)
    assert (failed.state, failed.attempts[0].outcome) == ("failed", "lost")
    assert "exit code 137" in failed.reason
    wait_until(lambda: statuses(fleet, tasks) == {"FAILED"})

    resumed = submit_head(
        fleet, Records.of(fleet).update(record.id, lambda found: found.reopened(found.launch))
    )
    assert finished_run(sandbox, fleet, resumed).state == "succeeded"
    assert any("did not release" in line for line in sandbox.log(resumed.job_id))


def test_a_frozen_head_that_was_replaced_wakes_kills_nextflow_and_touches_nothing(
    sandbox, fleet, fake_nextflow, running
):
    record, tasks = running(lease=SHORT_LEASE, ignores_sigterm=True)
    records, head = Records.of(fleet), sandbox.pid_of(record.job_id)
    # One of the waiting jobs stands in for the successor's, so that Batch calls it alive.
    successor = Holder(job_id=tasks[0], job_attempt=1, nonce="n")
    os.kill(head, signal.SIGSTOP)
    try:
        shorten_lease(fleet, record.id)
        taken = acquire(records, record.id, successor, is_alive=lambda holder: False).record
    finally:
        os.kill(head, signal.SIGCONT)

    assert exit_codes(sandbox, record.job_id) == [EXIT_REFUSED]
    assert is_dead(fake_nextflow.call()["pid"])
    sandbox.wait_for(sweeper_of(fleet, record.job_id))
    assert records.get(record.id) == taken
    assert statuses(fleet, tasks) == {"RUNNABLE"}
    assert f"batchyard: Another head has taken over the run {record.id}." in sandbox.log(record.job_id)[-1]


def test_a_head_that_was_frozen_past_its_lease_is_retried_even_if_it_then_renews_the_lease(
    sandbox, fleet, fake_nextflow, running, s3_line
):
    # While the head waits for the last of the output, its next renewal has time to land.
    record, _ = running(lease=SHORT_LEASE, leaves_a_process=True)
    head = sandbox.pid_of(record.job_id)
    s3_line.clear()
    os.kill(head, signal.SIGSTOP)
    try:
        time.sleep(SHORT_LEASE)
    finally:
        os.kill(head, signal.SIGCONT)
    wait_until(lambda: is_dead(fake_nextflow.call()["pid"]), what="the watchdog")
    s3_line.set()

    assert exit_codes(sandbox, record.job_id) == [EXIT_TRY_AGAIN, 0]
    assert finished_run(sandbox, fleet, record).attempts[0].reason == "Its head could not renew the lease."


def test_the_watchdog_stops_nextflow_while_s3_hangs_and_batch_then_retries(
    sandbox, fleet, fake_nextflow, running, s3_line
):
    record, _ = running(lease=SHORT_LEASE, ignores_sigterm=True)

    s3_line.clear()
    wait_until(lambda: is_dead(fake_nextflow.call()["pid"]), what="the watchdog")

    assert fake_nextflow.got_sigterm()
    assert describe_job(fleet.aws, record.job_id)["status"] == "RUNNING"
    s3_line.set()
    assert exit_codes(sandbox, record.job_id) == [EXIT_TRY_AGAIN, 0]
    assert finished_run(sandbox, fleet, record).attempts[0].reason == "Its head could not renew the lease."
