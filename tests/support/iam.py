"""Fails any sandbox test in which the CLI, a head or a job made a call that its policy does not allow.

The sandbox enforces no policy, so without this a missing grant would first show on a real account.
"""

import json
import os
import threading
from functools import cache

import pytest

import batchyard.cli.main
from batchyard.aws.errors import AwsError
from batchyard.plan.access import LEVEL_OF, POLICY_OUTPUTS
from support import iam_recorder
from support.iam_actions import needs
from support.iam_evaluator import SIMULATOR, fleet_principal, role_principal, start_evaluator
from support.programs import require

# These run with a deployer's rights, which are the account's business and not the fleet's.
_DEPLOYER_COMMANDS = ("review", "deploy", "destroy", "doctor", "sandbox")


def _judged_as(call):
    """Whoever sees that a job has ended tries to store that, and does without where it is denied."""
    caller, key = call["caller"], call["parameters"].get("Key", "")
    is_job_record = "command" in caller and call["operation"] == "PutObject" and key.startswith("jobs/")
    return caller | {"command": "submit"} if is_job_record else caller


class Audit:
    def __init__(self, sandbox, evaluator, calls):
        self._sandbox = sandbox
        self._evaluator = evaluator
        self._calls = calls
        self._unfinished_line = b""
        self._fleet_of_last_head = None
        self._principals = {}

    def denials(self):
        """Those since the last time of asking. A test that expects some takes them, and asserts on them."""
        return self.judge(self.new_calls())

    def new_calls(self):
        *lines, self._unfinished_line = (self._unfinished_line + self._calls.read()).split(b"\n")
        calls = list(map(json.loads, dict.fromkeys(lines)))
        # The server sees Nextflow's calls without their fleet. It is that of the head that started Nextflow.
        for caller in (call["caller"] for call in calls if "head" in call["caller"]):
            self._fleet_of_last_head = caller.setdefault("fleet", self._fleet_of_last_head)
        return calls

    def judge(self, calls, level=None):
        """What would be denied. With `level`, commands are judged by its policy."""
        version = calls and self._sandbox.policies_version()
        principal_of = cache(lambda caller, level: self._principal(json.loads(caller), level, version))
        denied = {}
        for call in calls:
            caller = _judged_as(call)
            principal = principal_of(json.dumps(caller), level if caller is call["caller"] else None)
            for action, resource in needs(call, principal.account) if principal else ():
                # `cost` keeps a final answer if it may, and goes on if it may not.
                is_optional = action == "s3:PutObject" and "/costs/" in resource
                if not is_optional and not self._evaluator.allows(principal, action, resource):
                    denied[f"{principal.name} may not {action} on {resource}"] = None
        return list(denied)

    def _principal(self, caller, level, version):
        if caller.get("command") in _DEPLOYER_COMMANDS:
            return None
        try:
            if "job" in caller:
                role = self._sandbox.role_of(caller["job"])
                return role and self._read_once(version, role_principal, role)
            # A command is judged by the lowest policy that it is said to work with.
            level = level or LEVEL_OF.get(caller.get("command"), "view")
            output = "HeadRoleArn" if "head" in caller else POLICY_OUTPUTS[level]
            return self._read_once(version, fleet_principal, caller.get("fleet") or "batchyard", output)
        except AwsError as error:
            # A fleet that is not deployed has no policy to be judged by.
            if error.code not in ("NoSuchEntity", "ValidationError"):
                raise
            return None

    def _read_once(self, version, read, *names):
        """Reading the policies anew after each test would take longer than many tests."""
        key = (version, *names)
        if key not in self._principals:
            self._principals[key] = read(self._sandbox.aws, *names)
        return self._principals[key]


@pytest.fixture(scope="session")
def evaluator():
    require(SIMULATOR)
    with start_evaluator() as started:
        yield started


@pytest.fixture(scope="session")
def iam_audit(shared_sandbox, evaluator):
    with (shared_sandbox.address.folder / iam_recorder.CALLS_FILE).open("rb") as calls:
        yield Audit(shared_sandbox, evaluator, calls)


@pytest.fixture(scope="session", autouse=True)
def _note_which_command_runs():
    app = batchyard.cli.main.app

    class NotingApp:
        def __call__(self, arguments, **options):
            iam_recorder.left_behind = set(threading.enumerate()) - {threading.current_thread()}
            iam_recorder.command_in_process = iam_recorder.command_caller(arguments or [])
            try:
                return app(arguments, **options)
            finally:
                iam_recorder.command_in_process = None

        def __getattr__(self, name):
            return getattr(app, name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batchyard.cli.main, "app", NotingApp())
        yield


@pytest.fixture(autouse=True)
def _audit_calls(request):
    # A clone without `npm ci` runs its tests unaudited. In CI they fail instead.
    can_audit = SIMULATOR.exists() or os.environ.get("CI") == "true"
    is_audited = can_audit and "shared_sandbox" in request.fixturenames
    audit = request.getfixturevalue("iam_audit") if is_audited else None
    yield
    if audit and (denials := audit.denials()):
        pytest.fail("\n".join(["AWS would have denied these calls:", *denials[:20]]), pytrace=False)
