"""A botocore plugin that notes each call of the CLI and of jobs, in the folder of the sandbox in use."""

import json
import os
import sys
import threading
from pathlib import Path

CALLS_FILE = "calls.jsonl"
VARIABLES = {
    "BOTOCORE_EXPERIMENTAL__PLUGINS": f"audit={__name__}",
    "PYTHONPATH": str(Path(__file__).parents[1]),
}

_GLOBAL_OPTIONS = ("--config", "--name", "--profile", "--region")
_BULKY = ("Body", "containerOverrides", "nodeOverrides")

command_in_process = None
"""The caller's description, while the CLI runs inside pytest."""
left_behind = set()
"""The threads from before that command. `in_parallel` does not wait for them, so one may still call AWS."""
_this_process = {}


def command_caller(arguments):
    words = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if before not in _GLOBAL_OPTIONS
    ]
    first, *others = [word for word in words if not word.startswith("-")] or [""]
    return {"command": " ".join([first, *others[:1]]) if first == "pipelines" else first}


def leave_out(session):
    """For the session through which a test arranges things."""
    session.events.register("provide-client-params", lambda context, **_: context.update(arranging=True))


def initialize_client_plugin(client):
    calls = Path(os.environ.get("AWS_CONFIG_FILE", "")).with_name(CALLS_FILE)
    if _caller() is None or not calls.exists():
        return

    def record(params, model, context, **_):
        # Asked anew, since the commands of one pytest process share their clients.
        caller = _caller()
        if caller is None or context.get("arranging"):
            return
        if model.name == "GetParametersByPath":
            caller["fleet"] = params["Path"].split("/")[2]
        call = {
            "caller": caller,
            "service": model.service_model.signing_name,
            "region": client.meta.region_name,
            "operation": model.name,
            "parameters": {name: value for name, value in params.items() if name not in _BULKY},
        }
        # One unbuffered write to a file opened for appending, so that processes cannot garble each other.
        with calls.open("ab", buffering=0) as file:
            file.write(json.dumps(call, default=str).encode() + b"\n")

    client.meta.events.register("before-parameter-build", record)


def _caller():
    if "pytest" in sys.modules:
        return None if threading.current_thread() in left_behind else command_in_process
    if not _this_process:
        program = Path(sys.argv[0]).as_posix()
        if program.endswith("batchyard/head/__main__.py") and sys.argv[1] != "start":
            _this_process.update(head=True, fleet=os.environ.get("BATCHYARD_NAME"))
        elif "AWS_BATCH_JOB_ID" in os.environ:
            _this_process.update(job=os.environ["AWS_BATCH_JOB_ID"])
        elif program.endswith(("/batchyard", "batchyard/__main__.py")):
            _this_process.update(command_caller(sys.argv[1:]))
    return _this_process or None
