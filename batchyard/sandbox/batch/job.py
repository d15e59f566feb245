"""One job, array child or node: how a SubmitJob request makes it, and how Batch describes it."""

import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from batchyard.aws.job import ACTIVE, FINISHED
from batchyard.plan.manifest import Shape
from batchyard.sandbox.batch.container import ProcessContainer
from batchyard.sandbox.batch.limits import size_of
from batchyard.sandbox.batch.resources import Resources
from batchyard.sandbox.protocol import Json, Region, now_ms, present, require

_IN_SUMMARY = (
    *("jobId", "jobArn", "jobName", "jobDefinition", "shareIdentifier", "arrayProperties"),
    *("status", "statusReason", "createdAt", "startedAt", "stoppedAt", "isCancelled", "isTerminated"),
)
STATUSES = (*ACTIVE, *FINISHED)


@dataclass(eq=False)
class Job:
    """A job, or one child or node of it. The scheduler changes the fields from `status` on."""

    id: str
    arn: str
    settings: Json
    """The fields of its description that never change, and that its children share."""
    container: Json
    """The definition's container with the overrides applied. A job's children or nodes share it."""
    parent: "Job | None" = None
    index: int | None = None
    children: list["Job"] = field(default_factory=list)
    """The children of an array job."""
    nodes: list["Job"] = field(default_factory=list)
    waits_for: list["Job"] = field(default_factory=list)
    dependents: list["Job"] = field(default_factory=list)

    status: str = "SUBMITTED"
    reason: str | None = None
    created_at: int = field(default_factory=now_ms)
    started_at: int | None = None
    stopped_at: int | None = None
    attempts: list[Json] = field(default_factory=list)
    child_statuses: Counter[str] = field(default_factory=Counter)
    task: Json = field(default_factory=dict)
    """What this attempt adds to the container's description: its log stream, exit code and so on."""
    process: ProcessContainer | None = None
    stop_reason: str | None = None
    """Set once the job is to fail, with no retry."""
    flags: dict[str, bool] = field(default_factory=dict)
    """`isCancelled` and `isTerminated`, once they are true."""

    @cached_property
    def queue(self) -> str:
        return str(self.settings["jobQueue"])

    @cached_property
    def request(self) -> Shape:
        """The vCPUs, memory and GPUs that its container asks for."""
        asked = {"VCPU": self.container.get("vcpus", 1), "MEMORY": self.container.get("memory", 0), "GPU": 0}
        asked |= {entry["type"]: entry["value"] for entry in self.container.get("resourceRequirements", ())}
        return Shape(*(int(float(asked[kind])) for kind in ("VCPU", "MEMORY", "GPU")))

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    @property
    def is_node(self) -> bool:
        return self.parent is not None and bool(self.parent.nodes)

    @property
    def main(self) -> "Job":
        """The job or node whose container decides the result."""
        return self.nodes[int(self.settings["nodeProperties"]["mainNode"])] if self.nodes else self

    @property
    def is_main_node(self) -> bool:
        return self.parent is not None and self.parent.main is self

    def describe(self) -> Json:
        """Return the job as DescribeJobs gives it."""
        array: Json | None = None
        if self.children:
            counts = {status: self.child_statuses[status] for status in STATUSES}
            array = {"size": len(self.children), "statusSummary": counts}
        elif self.parent and self.parent.children:
            array = {"index": self.index}
        return present(
            **self.settings,
            **self.flags,
            jobId=self.id,
            jobArn=self.arn,
            status=self.status,
            statusReason=self.reason,
            createdAt=self.created_at,
            startedAt=self.started_at,
            stoppedAt=self.stopped_at,
            arrayProperties=array,
            attempts=list(self.attempts),
            container=None if self.nodes else self.container | self.task,
            nodeDetails={"nodeIndex": self.index, "isMainNode": self.is_main_node} if self.is_node else None,
        )

    def summary(self) -> Json:
        """Return the job as ListJobs gives it."""
        whole = self.describe()
        nodes = whole.get("nodeProperties")
        return present(
            **{name: whole.get(name) for name in _IN_SUMMARY},
            container=present(exitCode=self.task.get("exitCode"), reason=self.task.get("reason")) or None,
            nodeProperties=nodes and {"numNodes": nodes["numNodes"], **whole.get("nodeDetails", {})},
        )

    def should_retry(self) -> bool:
        """Return whether a failed attempt is retried.

        The first rule that matches decides, and with none it is retried.
        """
        strategy = self.settings.get("retryStrategy", {})
        if self.stop_reason is not None or len(self.attempts) >= strategy.get("attempts", 1):
            return False
        attempt = self.attempts[-1]
        facts = {
            "onStatusReason": attempt["statusReason"],
            "onReason": attempt["container"].get("reason", ""),
            "onExitCode": str(attempt["container"].get("exitCode", "")),
        }
        for rule in strategy.get("evaluateOnExit", ()):
            if all(glob_matches(rule[name], fact) for name, fact in facts.items() if name in rule):
                return bool(rule["action"].upper() == "RETRY")
        return True


def glob_matches(pattern: str, text: str) -> bool:
    """Return whether the text matches one of Batch's patterns, which know only a final asterisk."""
    return text.startswith(pattern[:-1]) if pattern.endswith("*") else text == pattern


def new_job(request: Json, region: Region, resources: Resources, known: Mapping[str, Job]) -> Job:
    """Check a SubmitJob request, and return its job with its children or nodes."""
    require(size_of(request) <= 30 * 1024, f"Job size must be less than 30 KiB, got {size_of(request)} bytes")
    queue = resources.queues.find(request["jobQueue"])
    require(queue["state"] == "ENABLED", f"JobQueue {queue['jobQueueArn']} is not in ENABLED state.")
    definition = resources.active_definition(request["jobDefinition"])

    settings = present(
        jobName=request["jobName"],
        jobQueue=queue["jobQueueArn"],
        jobDefinition=definition["jobDefinitionArn"],
        parameters=definition["parameters"] | request.get("parameters", {}),
        dependsOn=request.get("dependsOn", []),
        tags=request.get("tags", {}),
        platformCapabilities=definition.get("platformCapabilities", []),
        **_share_settings(request, queue, definition),
        **{
            key: request.get(key, definition.get(key))
            for key in ("retryStrategy", "timeout", "propagateTags")
        },
    )
    job_id = str(uuid.uuid4())
    job = Job(job_id, region.arn("batch", f"job/{job_id}"), settings, container={})

    if definition["type"] == "multinode":
        require("containerOverrides" not in request, "Container overrides do not apply to multi-node jobs.")
        require("arrayProperties" not in request, "A multi-node job cannot be an array.")
        on_spot = any(
            found["computeResources"]["type"] == "SPOT" for found in resources.environments_of(queue)
        )
        require(not on_spot, "Multi-node parallel jobs are not supported on Spot compute environments.")
        _add_nodes(job, definition["nodeProperties"], request.get("nodeOverrides", {}))
    else:
        require("nodeOverrides" not in request, "Node overrides apply only to multi-node jobs.")
        _set_container(job, definition["containerProperties"], request.get("containerOverrides", {}))
    if "arrayProperties" in request:
        job.children = [_part(job, ":", index) for index in range(request["arrayProperties"]["size"])]
        job.child_statuses["SUBMITTED"] = len(job.children)
    _add_dependencies(job, known)
    return job


def _share_settings(request: Json, queue: Json, definition: Json) -> Json:
    """Check a submitted job's share and priority against its queue, and return those fields."""
    if "schedulingPolicyArn" not in queue:
        require("shareIdentifier" not in request, "A queue without a policy takes no shareIdentifier.")
        return {}
    require("shareIdentifier" in request, "A fair-share queue needs a shareIdentifier.")
    priority = request.get("schedulingPriorityOverride", definition.get("schedulingPriority"))
    require(priority in range(10_000), "The job needs a schedulingPriority or a schedulingPriorityOverride.")
    return {"shareIdentifier": request["shareIdentifier"], "schedulingPriority": priority}


def _part(job: Job, separator: str, index: int) -> Job:
    """Return one child or node of a job."""
    suffix = f"{separator}{index}"
    return Job(job.id + suffix, job.arn + suffix, job.settings, job.container, parent=job, index=index)


def _set_container(job: Job, defined: Json, overrides: Json) -> None:
    """Give a job its definition's container, with the overrides and the `Ref::` parameters applied."""
    container = defined | overrides
    for name, key in (("environment", "name"), ("resourceRequirements", "type")):
        entries = [*defined.get(name, ()), *overrides.get(name, ())]
        container[name] = list({entry[key]: entry for entry in entries}.values())
    parameters = {f"Ref::{name}": value for name, value in job.settings["parameters"].items()}
    for word in container.get("command", ()):
        require(
            not word.startswith("Ref::") or word in parameters,
            f"Unable to substitute value. No parameter found for reference {word.removeprefix('Ref::')}",
        )
    container["command"] = [parameters.get(word, word) for word in container.get("command", ())]
    job.container = container


def _add_nodes(job: Job, properties: Json, overrides: Json) -> None:
    """Give a multi-node job its nodes, which all have the same container."""
    ranges = [*properties["nodeRangeProperties"], *overrides.get("nodePropertyOverrides", ())]
    require(
        all(entry["targetNodes"] == "0:" for entry in ranges), "The sandbox models only the node range 0:."
    )
    count: int = (properties | overrides)["numNodes"]
    require(properties["mainNode"] < count, "numNodes must be above mainNode.")
    job.settings["nodeProperties"] = properties | {"numNodes": count}
    _set_container(job, ranges[0]["container"], ranges[-1].get("containerOverrides", {}))
    job.nodes = [_part(job, "#", index) for index in range(count)]


def _add_dependencies(job: Job, known: Mapping[str, Job]) -> None:
    """Record which jobs or children each part of a job waits for."""
    for dependency in job.settings["dependsOn"]:
        require(dependency.get("type") != "N_TO_N", "The sandbox does not model N_TO_N dependencies.")
        if "jobId" in dependency:
            require(dependency["jobId"] in known, f"Job {dependency['jobId']} in dependsOn is not found.")
            for part in job.children or [job]:
                part.waits_for.append(known[dependency["jobId"]])
        else:
            # This is the type SEQUENTIAL.
            for earlier, later in pairwise(job.children):
                later.waits_for.append(earlier)
