"""The server's process, which admits each request and hands it to the service that it was signed for."""

import hmac
import io
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import botocore.session
from werkzeug import Request, Response
from werkzeug.serving import make_server

from batchyard.aws.session import Aws
from batchyard.garbage import collect_rarely
from batchyard.sandbox.address import LOOPBACK, SECRET, Address
from batchyard.sandbox.batch.api import Batch
from batchyard.sandbox.batch.container import Containers
from batchyard.sandbox.cloudformation.api import CloudFormation
from batchyard.sandbox.events import EventBus
from batchyard.sandbox.launcher import clean_up
from batchyard.sandbox.moto_services import MotoServices
from batchyard.sandbox.protocol import (
    Json,
    Region,
    ServiceError,
    error_reply,
    json_reply,
    query_reply,
    xml_reply,
)

_CREDENTIAL = re.compile(r"(?:^|Credential=)(\w+)/\d+/([\w-]+)/([\w-]+)/aws4_request", re.ASCII)


class _RegionalServices:
    """The services that the sandbox answers itself, in one region."""

    def __init__(self, region: Region, moto: MotoServices, containers: Containers) -> None:
        aws = Aws(region=region.name)
        self.events = EventBus(region, aws, moto)
        self.batch = Batch(region, containers, self.events.publish)
        self.cloudformation = CloudFormation(region, aws)


class Cloud:
    """All the services of one sandbox, in every region."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.moto = MotoServices(Region(address.region, address.account), self._publish)
        self.containers = Containers(address, self.moto)
        self._regions: dict[str, _RegionalServices] = {}
        self._lock = threading.Lock()

    def services(self, name: str) -> _RegionalServices:
        """Return the services that the sandbox answers itself in a region, creating them on first use."""
        with self._lock:
            if name not in self._regions:
                region = Region(name, self.address.account)
                self._regions[name] = _RegionalServices(region, self.moto, self.containers)
            return self._regions[name]

    def _publish(self, region: str, kind: str, detail: Json) -> None:
        self.services(region).events.publish(kind, detail)

    def answer(self, request: Request) -> Response:
        """Check that a request carries the sandbox's key, and return the service's reply or error."""
        # A signed link carries in its address what other requests have in a header.
        signed = request.headers.get("Authorization") or request.args.get("X-Amz-Credential", "")
        found = _CREDENTIAL.search(signed)
        key, region, service = found.groups() if found else ("", "", "")
        try:
            if not hmac.compare_digest(key, self.address.key):
                raise ServiceError("InvalidClientTokenId", "The request lacks this sandbox's key.", 403)
            # Read before any lock is taken, so that a stalled client stalls nobody else.
            request.environ["wsgi.input"] = io.BytesIO(request.get_data())
            request.max_form_memory_size = None
            return self.route(service, Region(region, self.address.account), request)
        except ServiceError as error:
            return error_reply(error, service, request)
        except Exception as error:
            # Not a 500, which clients would retry for a minute.
            logging.exception("A request to %s failed.", service)
            failure = ServiceError("SandboxError", f"The sandbox could not answer: {error!r}")
            return error_reply(failure, service, request)

    def route(self, service: str, region: Region, request: Request) -> Response:
        """Pass a request to our own stand-in for its service, or else to moto."""
        match service:
            case "batch":
                return self.services(region.name).batch.answer(request)
            case "cloudformation":
                return self.services(region.name).cloudformation.answer(request)
        reply = _answer_about_account(service, region, request, self.address.key)
        return reply or self.moto.answer(service, request)


def _answer_about_account(service: str, region: Region, request: Request, key: str) -> Response | None:
    """Answer a question about the account, as for a long-used one with room to spare.

    Return None for any other request.
    """
    action = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
    if service in ("sts", "ec2"):
        action = request.form["Action"]
    match action:
        case "GetCallerIdentity":
            user = region.arn("iam", "user/sandbox")
            return query_reply(action, {"Account": region.account, "UserId": "SANDBOX", "Arn": user})
        case "AssumeRole":
            # The one key serves every role, since nothing here enforces a policy.
            session = f"{request.form['RoleArn'].rpartition('/')[2]}/{request.form['RoleSessionName']}"
            role = {"AssumedRoleId": session, "Arn": region.arn("sts", f"assumed-role/{session}")}
            credentials = {
                "AccessKeyId": key,
                "SecretAccessKey": SECRET,
                "SessionToken": SECRET,
                "Expiration": "2999-01-01T00:00:00Z",
            }
            return query_reply(action, {"AssumedRoleUser": role, "Credentials": credentials})
        case "GetServiceQuota" | "GetAWSDefaultServiceQuota":
            return json_reply({"Quota": {**json.loads(request.data), "Value": 100_000.0, "Adjustable": True}})
        case "GetAccountPlanState":
            return json_reply({"accountPlanType": "PAID", "accountPlanStatus": "ACTIVE"})
        case "ListCostAllocationTags":
            keys = json.loads(request.data).get("TagKeys", ())
            tags = [{"TagKey": name, "Type": "UserDefined", "Status": "Active"} for name in keys]
            return json_reply({"CostAllocationTags": tags})
        case "DescribeVpcEndpointServices":
            names = [value for field, value in request.form.items() if field.startswith("Filter.1.Value.")]
            zones = [region.name + letter for letter in "abcdefgh"]
            details = [{"serviceName": name, "availabilityZoneSet": zones} for name in names]
            return xml_reply(f"{action}Response", {"serviceDetailSet": details})
        case "GetEbsDefaultKmsKeyId":
            return xml_reply(f"{action}Response", {"kmsKeyId": "alias/aws/ebs"})
        case "DescribeSpotPriceHistory" | "GetProducts":
            # moto would make a price up.
            raise ServiceError("NotModelled", "The sandbox has no prices.")
    return None


def serve(make_cloud: Callable[[Address], Cloud] = Cloud) -> None:
    """Read the settings from standard input, print the server's URL, and serve until the input closes."""
    collect_rarely()
    # moto makes many sessions, and each would read AWS's models anew.
    botocore.session.create_loader = cache(botocore.session.create_loader)
    settings = json.loads(sys.stdin.readline())
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    server = make_server(LOOPBACK, 0, Request.application(lambda r: cloud.answer(r)), threaded=True)
    address = Address(
        **settings | {"url": f"http://{LOOPBACK}:{server.port}", "folder": Path(settings["folder"])}
    )
    inside = address.environment(os.environ)
    os.environ.clear()
    os.environ.update({name: value for name, value in inside.items() if not name.startswith("MOTO_")})
    cloud = make_cloud(address)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=cloud.moto.preload, daemon=True).start()

    try:
        print(address.url, flush=True)
        sys.stdin.read()
    finally:
        # Never released, so that no more containers start.
        cloud.containers.starting.acquire()
        clean_up(address.folder, cloud.containers.engine)
        # All state is in memory, and freeing it object by object would only keep the user waiting.
        os._exit(0)


if __name__ == "__main__":
    serve()
