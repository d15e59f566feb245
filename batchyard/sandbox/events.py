"""Delivers the events of Batch, ECS and S3 to the targets of EventBridge rules: queues, topics and logs."""

import json
import logging
import queue
import re
import threading
import uuid
from functools import cache
from typing import Any

from jsonpath_ng.parser import parse

from batchyard.aws.errors import AwsError
from batchyard.aws.session import Aws
from batchyard.sandbox.moto_services import MotoServices
from batchyard.sandbox.protocol import Json, Region, now_iso

_STRING_OR_PLACEHOLDER = re.compile(r'"(?:[^"\\]|\\.)*"|<([\w.-]+)>')
_PLACEHOLDER = re.compile(r"<([\w.-]+)>")
# jsonpath_ng builds a whole parser for each path, which takes longer than the rest of a delivery.
_parse_path = cache(parse)


class EventBus:
    """One region's default event bus. A thread delivers its events in order."""

    def __init__(self, region: Region, aws: Aws, moto: MotoServices) -> None:
        self._region = region
        self._aws = aws
        self._moto = moto
        self._events: queue.SimpleQueue[Json] = queue.SimpleQueue()
        threading.Thread(target=self._deliver_forever, daemon=True).start()

    def publish(self, kind: str, detail: Json) -> None:
        """Queue an event of that detail type for delivery."""
        if "bucket" in detail:
            about = f"arn:{self._region.partition}:s3:::{detail['bucket']['name']}"
        else:
            about = detail.get("jobArn") or detail["containerInstanceArn"]
        self._events.put(
            {
                "version": "0",
                "id": str(uuid.uuid4()),
                "detail-type": kind,
                "source": f"aws.{about.split(':')[2]}",
                "account": self._region.account,
                "time": now_iso(),
                "region": self._region.name,
                "resources": [about],
                "detail": detail,
            }
        )

    def _deliver_forever(self) -> None:
        while event := self._events.get():
            for target in self._moto.targets_of(event, self._region):
                try:
                    self._deliver_or_keep(target, event)
                except Exception:
                    # As on AWS, the event is dropped and its source never knows.
                    logging.exception("An event was not delivered.")

    def _deliver_or_keep(self, target: Json, event: Json) -> None:
        """Deliver an event to a target, or else to the target's dead-letter queue if it has one."""
        try:
            self._deliver(target, target_input(target, event))
        except (AwsError, ValueError):
            if "DeadLetterConfig" not in target:
                raise
            sqs = self._aws.sqs
            sqs.client.send_message(
                QueueUrl=sqs.url(target["DeadLetterConfig"]["Arn"]), MessageBody=json.dumps(event)
            )

    def _deliver(self, target: Json, text: str) -> None:
        """Send the text to a log group or a topic, or submit a Batch job with it."""
        service = target["Arn"].split(":")[2]
        if service == "logs":
            self._moto.write_log(self._region, target["Arn"].split(":")[6], "events", [text])
        elif service == "sns":
            self._aws.client("sns").publish(TopicArn=target["Arn"], Message=text)
        else:
            batch = target["BatchParameters"]
            self._aws.client("batch").submit_job(
                jobName=batch["JobName"],
                jobQueue=target["Arn"],
                jobDefinition=batch["JobDefinition"],
                parameters=json.loads(text).get("Parameters", {}),
            )


def target_input(target: Json, event: Json) -> str:
    """Return the text that a target gets for an event, after its input path or transformer."""
    if "InputTransformer" not in target:
        return str(target.get("Input") or json.dumps(_look_up(event, target.get("InputPath", "$"))))
    transformer = target["InputTransformer"]
    values = {name: _look_up(event, path) for name, path in transformer.get("InputPathsMap", {}).items()}

    def within_string(found: re.Match[str]) -> str:
        # EventBridge escapes nothing, so a value with a quote in it breaks the JSON there too.
        return str(values.get(found[1], found[0]))

    def fill(found: re.Match[str]) -> str:
        if found[1] in values:
            return json.dumps(values[found[1]])
        return _PLACEHOLDER.sub(within_string, found[0])

    return _STRING_OR_PLACEHOLDER.sub(fill, transformer["InputTemplate"])


def _look_up(event: Json, path: str) -> Any:
    """Return the value at a JSON path such as `$.detail.jobId`, or an empty string if there is none."""
    found = _parse_path(path).find(event)
    return found[0].value if found else ""
