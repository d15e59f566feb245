"""One account and region, and its services."""

import copy
import json
import logging
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import boto3
from botocore.config import Config
from pydantic_core import from_json

from batchyard.aws.batch import Batch
from batchyard.aws.cloudformation import CloudFormation
from batchyard.aws.errors import AwsError, explaining
from batchyard.aws.s3 import S3
from batchyard.aws.services import PRICE_LIST_REGION, Ec2, Ecr, Logs, Pricing, Sqs, Ssm, Sts
from batchyard.errors import InputError

# Batch throttles by account, so a busy neighbour must slow us down and not stop us.
_MANY_RETRIES = Config(
    retries={"mode": "standard", "max_attempts": 10}, connect_timeout=10, max_pool_connections=64
)
_FAIL_FAST = Config(retries={"mode": "standard", "max_attempts": 2}, connect_timeout=5, read_timeout=10)
# Left to itself, botocore signs a link in a way that new buckets refuse, and for S3's global address.
_SIGNING = Config(signature_version="s3v4", s3={"addressing_style": "virtual"})
_NULL = re.compile(rb"null\s*[,}]")
_log = logging.getLogger(__name__)

Wrapper = TypeVar("Wrapper")


@dataclass(frozen=True)
class _Service(Generic[Wrapper]):
    """A property of Aws that gives one service's client, in our wrapper for that service."""

    name: str
    wrap: Callable[[Any], Wrapper]

    def __get__(self, aws: "Aws", _: type) -> Wrapper:
        return self.wrap(aws.client(self.name))


class Aws:
    """The services of one account and region. Their calls raise AwsError, and never boto3's errors."""

    batch = _Service("batch", Batch)
    cloudformation = _Service("cloudformation", CloudFormation)
    ec2 = _Service("ec2", Ec2)
    ecr = _Service("ecr", Ecr)
    logs = _Service("logs", Logs)
    s3 = _Service("s3", S3)
    sqs = _Service("sqs", Sqs)
    ssm = _Service("ssm", Ssm)
    sts = _Service("sts", Sts)
    _config = _MANY_RETRIES

    @explaining()
    def __init__(self, *, region: str | None = None, profile: str | None = None) -> None:
        self.session = boto3.Session(region_name=region, profile_name=profile)
        self.region_if_set: str | None = self.session.region_name
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()

    @property
    def region(self) -> str:
        if not self.region_if_set:
            raise InputError("No AWS region is set.", "Pass --region, or set region in batchyard.yaml.")
        return self.region_if_set

    def in_region(self, region: str) -> "Aws":
        """Return the services of another region, under the same credentials."""
        if region == self.region_if_set:
            return self
        other = copy.copy(self)
        other.region_if_set, other._clients = region, {}
        return other

    @property
    def pricing(self) -> Pricing:
        """The Price List API. It gives up soon, since a built-in table can stand in for it."""
        return Pricing(self._new_client("pricing", PRICE_LIST_REGION, _FAIL_FAST), self.region)

    def failing_fast(self) -> "Aws":
        """Return the same services with clients that give up soon, for calls that nobody should wait for."""
        other = copy.copy(self)
        other._config, other._clients = _FAIL_FAST, {}
        return other

    def signing_s3(self, region: str | None) -> S3:
        """Return a client that signs links for the buckets of one region."""
        return S3(self._new_client("s3", region or self.region, _SIGNING))

    @explaining()
    def credentials_lifetime(self) -> tuple[bool, datetime | None]:
        """Return whether the credentials are temporary, and when they expire. Pasted ones do not say when."""
        credentials = self.session.get_credentials()
        # botocore has no public name for the time.
        ends_at = getattr(credentials, "_expiry_time", None)
        return bool(credentials and credentials.token), ends_at

    def read(self, service: str, operation: str, /, *, missing: str = "", **request: Any) -> dict[str, Any]:
        """Call an operation that only reads, and return its reply with all pages merged.

        It is for look-ups that one place makes, such as `doctor`'s. `missing` is how the error's code starts
        when the thing does not exist, and the reply is then empty.
        """
        client = self.client(service)
        try:
            if client.can_paginate(operation):
                return dict(client.get_paginator(operation).paginate(**request).build_full_result())
            return dict(getattr(client, operation)(**request))
        except AwsError as error:
            if missing and error.code.startswith(missing):
                return {}
            raise

    def client(self, service: str) -> Any:
        """Return boto3's client for a service. It is made on first use, and shared between threads."""
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self._new_client(service, self.region, self._config)
            return self._clients[service]

    @explaining()
    def _new_client(self, service: str, region: str, config: Config) -> Any:
        """Make a client whose calls are timed in the log, and raise AwsError."""
        client: Any = self.session.client(service, region, config=config)
        client.meta.events.register("needs-retry.batch.SubmitJob", _resend_only_if_turned_away)
        for operation in ("ListJobs", "DescribeJobs", "TerminateJobs"):
            client.meta.events.register(f"before-parse.batch.{operation}", _read_as_plain_json)
        # Every call of a client passes through this method, also those of its paginators and transfers.
        make_call = client._make_api_call

        @explaining()
        def explained_and_timed(operation: str, parameters: dict[str, Any]) -> Any:
            started = time.monotonic()
            try:
                return make_call(operation, parameters)
            finally:
                _log.info("%s %s: %.0f ms", service, operation, (time.monotonic() - started) * 1000)

        client._make_api_call = explained_and_timed
        return client


def _resend_only_if_turned_away(response: Any, **_: Any) -> bool | None:
    """Let botocore retry a SubmitJob only after a 4xx reply, since each one that arrives makes a job.

    False overrules botocore's retry, and None leaves the decision to it.
    """
    return None if response and 400 <= response[0].status_code < 500 else False


def _read_as_plain_json(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Read a successful reply as it is, and leave botocore nothing to parse.

    botocore walks each value against the service's model, which takes most of the time of a command that
    reads many jobs. Batch's jobs hold no dates or bytes, so all that the walk does is to drop the nulls.
    """
    if response_dict["status_code"] == 200:
        body = response_dict["body"]
        with suppress(ValueError):
            # pydantic's parser is the quicker one, but it cannot drop nulls. Only keys are worth caching.
            reply = (
                json.loads(body, object_hook=_without_nulls)
                if _NULL.search(body)
                else from_json(body, cache_strings="keys")
            )
            customized_response_dict.update(reply)
            response_dict["body"] = b"{}"


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    if None not in fields.values():
        return fields
    return {name: value for name, value in fields.items() if value is not None}
