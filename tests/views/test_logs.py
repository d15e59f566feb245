import time
import uuid
from unittest import mock

from batchyard.nodes.failure import PREFIX
from batchyard.work import batch
from batchyard.work.layout import CONSOLE_LOG
from batchyard.work.model import Work
from support.runs import finished_run, start_run
from support.sandbox import wait_until


def test_a_jobs_log_is_followed_and_read_again_as_harmless_text(cli, submit):
    job_id = submit(r"echo one; printf '\033[2Jtwo\n'")

    followed = cli("logs", job_id, "--follow")

    assert followed.out == cli("logs", job_id).out == "one\n\\x1b[2Jtwo\n"
    assert f"{job_id}: succeeded." in followed.err
    assert cli("logs", job_id, "--json").json["logs"][0]["lines"] == ["one", "\x1b[2Jtwo"]
    assert "no failure to show" in cli("logs", job_id, "--failed").err


def test_a_line_that_arrives_just_after_the_jobs_end_is_followed_too(sandbox, submit, monkeypatch):
    job_id = submit("echo early")
    sandbox.wait_for(job_id)
    job, lines = sandbox.aws.batch.describe_job(job_id), []
    monkeypatch.setattr(batch, "_FLUSH_SECONDS", 3600)

    def arrive_late():
        event = {"timestamp": time.time_ns() // 1_000_000, "message": "late"}
        stream = {"logGroupName": job.log_group, "logStreamName": job.log_streams[0]}
        sandbox.aws.client("logs").put_log_events(**stream, logEvents=[event])
        monkeypatch.setattr(batch, "_FLUSH_SECONDS", 0)

    batch.follow_job(sandbox.aws, job_id, lines.append, on_poll=arrive_late)

    assert lines == ["early", "late"]


def test_an_array_shows_all_children_one_child_or_those_that_failed(cli, sandbox, submit):
    job_id = submit("echo child $AWS_BATCH_JOB_ARRAY_INDEX; exit $AWS_BATCH_JOB_ARRAY_INDEX", "--array", 2)

    assert cli("logs", job_id, "-f").out == cli("logs", job_id).out == "[0] child 0\n[1] child 1\n"
    assert cli("logs", f"{job_id}:1").out == "child 1\n"
    (failure,) = cli("logs", job_id, "--failed", "--json").json["logs"]
    assert failure["lines"] == ["child 1"]
    assert failure["title"].startswith(f"{job_id}:1, exit code 1")


def test_a_live_row_is_followed_alone_to_its_end(cli, sandbox, submit, tmp_path):
    script = f"echo row $AWS_BATCH_JOB_ARRAY_INDEX; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo done"
    job_id = submit(script, "--array", 2)
    real = Work.follow_task

    def release_and_follow(*arguments):
        (tmp_path / "go").touch()
        real(*arguments)

    with mock.patch.object(Work, "follow_task", release_and_follow):
        followed = cli("logs", f"{job_id}:1", "--follow")

    assert followed.out == "row 1\ndone\n"
    assert "The job is SUCCEEDED." in followed.err


def submit_nodes(fleet, count, script):
    batch = fleet.aws.client("batch")
    container = {
        "image": "any",
        "logConfiguration": {"logDriver": "awslogs", "options": {"awslogs-group": fleet.manifest.log_group}},
        "command": ["sh", "-c", script],
        "resourceRequirements": [{"type": "VCPU", "value": "1"}, {"type": "MEMORY", "value": "512"}],
    }
    nodes = {
        "numNodes": count,
        "mainNode": 0,
        "nodeRangeProperties": [{"targetNodes": "0:", "container": container}],
    }
    batch.register_job_definition(jobDefinitionName="nodes", type="multinode", nodeProperties=nodes)
    queue = fleet.manifest.queue("general-on-demand").batch_name
    return batch.submit_job(jobName="nodes", jobQueue=queue, jobDefinition="nodes")["jobId"]


def test_a_multi_node_job_shows_each_node(cli, sandbox, fleet):
    job_id = submit_nodes(fleet, 2, "echo node $AWS_BATCH_JOB_NODE_INDEX; sleep 600")

    wait_until(lambda: cli("logs", job_id).out == "[0] node 0\n[1] node 1\n", what="both nodes' lines")

    assert cli("logs", f"{job_id}#1").out == "node 1\n"
    fleet.aws.client("batch").terminate_job(jobId=job_id, reason="Seen enough.")
    assert cli("logs", job_id, "--follow").out == "node 0\n"
    assert cli("logs", job_id, "--follow").out == "node 0\n", "It has ended by now."


def test_a_failed_multi_node_job_leads_with_the_rank_that_its_main_node_blames(cli, sandbox, fleet, tmp_path):
    others = f"{tmp_path}/1 -a -e {tmp_path}/2"
    job_id = submit_nodes(
        fleet,
        3,
        f"echo '{PREFIX}rank 2 exited with code 3'; touch {tmp_path}/$AWS_BATCH_JOB_NODE_INDEX; "
        f"[ $AWS_BATCH_JOB_NODE_INDEX = 0 ] || sleep 600; until [ -e {others} ]; do sleep 0.1; done; exit 3",
    )
    for node in (job_id, f"{job_id}#1", f"{job_id}#2"):
        sandbox.wait_for(node)

    shown = cli("logs", job_id, "--failed", "--json").json["logs"]

    assert [log["job_id"] for log in shown] == [f"{job_id}#{rank}" for rank in (2, 0, 1)]


def test_a_waiting_or_unknown_job_says_so(cli, sandbox, fleet, submit):
    sandbox.hold(fleet.manifest.queue("memory-spot"))
    job_id = submit("true", "--queue", "memory-spot")

    assert f"There is no log. {job_id}: submitted." in cli("logs", job_id).err
    assert fleet.manifest.log_group in cli("logs", uuid.uuid4(), expect=2).err
    assert "no run or job ../x" in cli("logs", "../x", expect=2).err
    assert "does not go with --failed" in cli("logs", job_id, "--follow", "--failed", expect=2).err


def test_a_runs_log_outlasts_its_head_job(cli, sandbox, fleet, fake_nextflow):
    fake_nextflow.script({"prints": "Hello from Nextflow"})
    record = start_run(fleet)

    followed = cli("logs", record.id, "--follow")
    finished_run(sandbox, fleet, record)
    by_job = cli("logs", record.job_id).out
    sandbox.forget_jobs()

    assert "Hello from Nextflow" in followed.out
    assert "succeeded" in followed.err
    assert cli("logs", record.id).out == by_job == followed.out


def test_a_head_is_found_by_its_job_name(cli, sandbox, fleet, staged):
    run, head = staged(), fleet.manifest.head.queue
    run.add_attempt(files={CONSOLE_LOG: "saved\n"})
    sandbox.hold(head)
    request = {
        "jobQueue": head.batch_name,
        "jobDefinition": head.job_definition,
        "parameters": {"run": run.id},
    }
    fleet.aws.client("batch").submit_job(jobName="nightly", **request)

    assert cli("logs", "nightly").out == "saved\n"


def test_the_saved_console_stands_in_for_an_expired_stream(cli, staged):
    run = staged()
    run.add_attempt(files={CONSOLE_LOG: "first\n"}, log_stream="expired/1")
    run.add_attempt(files={CONSOLE_LOG: "second\n"}, log_stream="expired/2")

    assert cli("logs", run.id).out == "first\nsecond\n"


def test_failed_tasks_show_their_last_lines_from_wherever_they_are_left(cli, sandbox, staged, submit):
    run = staged("failed")
    killed = submit("echo out of memory")
    sandbox.wait_for(killed)
    run.put(run.layout.work, "".join(f"line {number}\n" for number in range(20_000)), "aa/1/.command.log")
    run.put(run.layout.work, "", "bb/2/.command.log")

    def failure(name, action, folder, **more):
        workdir = run.layout.work.uri + folder
        return {"name": name, "status": "FAILED", "error_action": action, "workdir": workdir, **more}

    run.add_attempt(
        [
            failure("EXPIRED", "IGNORE", "cc/3", native_id=uuid.uuid4()),
            failure("RETRIED", "RETRY", "aa/1"),
            failure("ALIGN (liver)", "FINISH", "aa/1", exit=3),
            failure("KILLED", "FINISH", "bb/2", exit=137, native_id=killed),
        ]
    )

    align, out_of_memory, expired = cli("logs", run.id, "--failed", "--json").json["logs"]

    assert align["lines"] == [f"line {number}" for number in range(19_980, 20_000)]
    assert out_of_memory["lines"] == ["out of memory"]
    assert "ignored" in expired["title"]
    assert "no output is left" in expired["title"]
    assert cli("logs", run.id, "--failed").out.startswith("== ALIGN (liver), exit code 3, s3://")
