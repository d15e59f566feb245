"""The services that moto answers. This is the only module that reaches into moto's internals."""

import gzip
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import resources
from typing import Any
from xml.etree import ElementTree

from werkzeug import Request, Response

from batchyard.sandbox.protocol import Json, Region, now_ms, require

# moto has many more, and some of those start Docker containers.
_SERVICES = "autoscaling ec2 ecr ecs events iam kms logs s3 scheduler secretsmanager sns sqs ssm".split()  # noqa: SIM905
_SERVICE_LINKED_ROLES = {
    "AWSServiceRoleForAutoScaling": "autoscaling.amazonaws.com",
    "AWSServiceRoleForBatch": "batch.amazonaws.com",
    "AWSServiceRoleForEC2Spot": "spot.amazonaws.com",
    "AWSServiceRoleForEC2SpotFleet": "spotfleet.amazonaws.com",
    "AWSServiceRoleForECS": "ecs.amazonaws.com",
}


class MotoServices:
    """The moto apps of one sandbox. Each is loaded on first use, since loading them all takes seconds."""

    def __init__(self, home: Region, publish: Callable[[str, str, Json], None]) -> None:
        """Configure moto for the sandbox's own region.

        `publish` gets the region, the kind and the detail of each bucket's event.
        """
        os.environ.update(
            MOTO_ACCOUNT_ID=home.account,
            MOTO_ALLOW_NONEXISTENT_REGION="true",
            MOTO_DISABLE_GLOBAL_CORS="true",
            MOTO_EC2_LOAD_DEFAULT_AMIS="false",
            MOTO_IAM_LOAD_MANAGED_POLICIES="true",
        )
        self._home = home
        self._publish = publish
        self._load_once = cache(self._load)
        self._loading = threading.RLock()
        # moto checks a condition and then writes, with no lock. One request at a time makes that atomic.
        self._locks = {service: threading.Lock() for service in _SERVICES}

    def preload(self) -> None:
        """Load the services that each deploy needs. That takes as long as the CDK CLI takes to start."""
        with self._loading:
            for service in ("s3", "ssm", "iam", "ecr", "logs", "events", "ec2"):
                self._app(service)

    def answer(self, service: str, request: Request) -> Response:
        """Return moto's reply to a request."""
        require(service in _SERVICES, f"The sandbox does not model the service {service}.", "NotModelled")
        if service == "s3" and request.method == "PUT":
            is_supported = request.headers.get("If-None-Match", "*") == "*"
            require(is_supported, "If-None-Match takes only * on a write.", "NotImplemented", 501)
        app = self._app(service)
        with self._locks[service]:
            reply = Response.from_app(app, request.environ, buffered=True)
        if (
            service == "s3"
            and request.method == "GET"
            and "notification" in request.args
            and reply.status_code == 200
        ):
            self._add_event_switch(request.path.strip("/"), reply)
        return reply

    def _add_event_switch(self, bucket: str, reply: Response) -> None:
        """Add to moto's reply whether a bucket sends its events to EventBridge, which moto leaves out."""
        with self.backend("s3", Region(self._home.partition, self._home.account)) as s3:
            stored = s3.get_bucket_notification_configuration(bucket)
        if stored and stored.event_bridge is not None:
            document = ElementTree.fromstring(reply.data)
            ElementTree.SubElement(document, "EventBridgeConfiguration")
            reply.data = ElementTree.tostring(document)

    @contextmanager
    def backend(self, service: str, region: Region) -> Iterator[Any]:
        """Yield moto's own state of a service in a region, under that service's lock."""
        self._app(service)
        with self._locks[service]:
            from moto.backends import get_backend

            yield get_backend(service)[region.account][region.name]

    def write_log(self, region: Region, group: str, stream: str, lines: list[str]) -> None:
        """Append lines to a log stream, creating the group and the stream if they are missing."""
        with self.backend("logs", region) as logs:
            logs.ensure_log_group(group)
            logs.ensure_log_stream(group, stream)
            logs.put_log_events(group, stream, [{"timestamp": now_ms(), "message": line} for line in lines])

    def secret(self, source: str, region: Region) -> str:
        """Return the value that ECS gives a job for a parameter, a secret, or one key of a secret's JSON."""
        parts = source.split(":")
        if parts[2:3] != ["secretsmanager"]:
            name = parts[-1].removeprefix("parameter") if parts[1:] else source
            with self.backend("ssm", Region(parts[3], parts[4]) if parts[1:] else region) as ssm:
                # An ARN does not show whether the name begins with a slash.
                parameter = ssm.get_parameter(name) or ssm.get_parameter(name.lstrip("/"))
            return str(parameter.response_object(decrypt=True)["Value"])
        with self.backend("secretsmanager", Region(account=parts[4], name=parts[3])) as secrets:
            text: str = secrets.get_secret_value(":".join(parts[:7]), None, None)["SecretString"]
        return str(json.loads(text)[parts[7]]) if any(parts[7:8]) else text

    def targets_of(self, event: Json, region: Region) -> list[Json]:
        """Return the targets of each enabled EventBridge rule whose pattern matches an event."""
        targets = []
        with self.backend("events", region) as events:
            from moto.events.models import EventPattern

            # The public `matches_event` would copy and flatten the event again for each rule.
            fields = EventPattern._flatten_dict(event)
            for rule in events.event_buses["default"].rules.values():
                pattern = rule.event_pattern.get_pattern()
                if (
                    rule.state == "ENABLED"
                    and pattern
                    and rule.event_pattern._does_event_match(fields, pattern)
                ):
                    targets += rule.targets
        return targets

    def _on_s3_event(self, account: str, bucket: Any, name: str, key: Any) -> None:
        """Publish the event that S3 sends for a new object."""
        if "ObjectCreated" in name:
            # The sequencer is what tells two writes of one key apart.
            sequencer = f"{time.time_ns():018X}"
            found = {"key": key.name, "size": key.size, "etag": key.etag.strip('"'), "sequencer": sequencer}
            detail = {"version": "0", "bucket": {"name": bucket.name}, "object": found}
            self._publish(bucket.region_name, "Object Created", detail)

    def _app(self, service: str) -> Any:
        """Return a service's WSGI app, loading it on first use."""
        # moto's modules import each other in circles, which two threads at once would deadlock on.
        with self._loading:
            return self._load_once(service)

    def _load(self, service: str) -> Any:
        """Create a service's WSGI app, and correct moto where it differs from AWS."""
        from moto.moto_server.werkzeug_app import create_backend_app

        app = create_backend_app(service)
        if service == "s3":
            from moto.core import responses, serialize
            from moto.s3 import notifications
            from moto.s3.models import FakeBucket

            # moto overlooks conditions, so a bucket that only refuses plain HTTP would refuse everything.
            FakeBucket.get_permission = lambda *arguments: None  # type: ignore[method-assign]
            # moto's own event differs from S3's, and its EventBridge knows no Batch target.
            notifications._send_event_bridge_message = self._on_s3_event  # type: ignore[assignment]
            # moto parses each date of a listing anew, and lists a class's methods for each request.
            serialize.parse_to_aware_datetime = lru_cache(serialize.parse_to_aware_datetime)  # type: ignore[attr-defined]
            responses.method_names_from_class = cache(responses.method_names_from_class)  # type: ignore[attr-defined]
        if service == "iam":
            from moto.iam.models import iam_backends

            iam = iam_backends[self._home.account][self._home.partition]
            for name, principal in _SERVICE_LINKED_ROLES.items():
                path = f"/aws-service-role/{principal}/"
                iam.create_role(name, "{}", path, None, "", [], "3600", linked_service=principal)
        return app


@cache
def instance_types() -> dict[str, Json]:
    """Return EC2's description of each instance type, by its name."""
    data = resources.files("moto").joinpath("ec2/resources/instance_types.json.gz").read_bytes()
    return dict(json.loads(gzip.decompress(data)))
