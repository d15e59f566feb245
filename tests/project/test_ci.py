"""What `init` writes for CI: the requirements, the CDK's flags, the workflow and its roles."""

import hashlib
import json
import re
import subprocess
import tarfile
import tomllib
from importlib import metadata
from pathlib import Path

import aws_cdk
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ruamel.yaml import YAML

from batchyard.cdk import CDK_VERSION
from batchyard.project.init import write_project
from batchyard.stacks.app import synthesize_into
from support import cfn_lint, iam_recorder
from support.examples import example
from support.iam_actions import needs
from support.iam_evaluator import Principal
from support.programs import require
from support.synth import ROOT

FILES = ROOT / "batchyard/project/files"
WORKFLOW = YAML(typ="safe").load(FILES / "workflow.yml")
STEPS = [step for job in WORKFLOW["jobs"].values() for step in job["steps"]]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_project(folder, "lab", "us-east-1")
    return folder


def locked(path):
    """Return each requirement of a lock file, with its hashes."""
    lines = path.read_text().replace("\\\n", "").splitlines()
    entries = (line.split(" --hash=sha256:") for line in lines if not line.startswith("#"))
    return {name.strip(): [value.strip() for value in hashes] for name, *hashes in entries}


def test_the_workflow_names_each_action_by_its_commit():
    actions = [step["uses"] for step in STEPS if "uses" in step]
    assert actions
    assert [action for action in actions if not re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", action)] == []


def test_the_workflow_installs_only_what_is_locked_and_runs_no_install_script():
    commands = {step["run"] for step in STEPS if "run" in step}
    assert {command for command in commands if not command.startswith(("batchyard ", "pytest"))} == {
        'pip install --require-hashes --only-binary ":all:" -r requirements.txt',
        "npm ci --ignore-scripts",
    }


def test_the_lock_has_a_hash_for_everything_that_a_project_needs_at_the_versions_that_we_test(project):
    lock = locked(project / "requirements.txt")
    (wheel,) = project.glob("vendor/*")
    assert lock.pop(f"./vendor/{wheel.name}") == [hashlib.sha256(wheel.read_bytes()).hexdigest()]
    assert all(lock.values())
    pins = {pin.name: str(pin.specifier)[2:] for pin in map(Requirement, lock)}
    ours = (ROOT / "requirements.txt").read_text()
    assert [name for name, version in pins.items() if f"\n{name}=={version}" not in ours] == []
    needs = [
        *tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"],
        "pytest",
        "syrupy",
    ]
    needs += [line for name in pins if name != "colorama" for line in metadata.requires(name) or ()]
    for needed in map(Requirement, needs):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            assert pins[canonicalize_name(needed.name)] in needed.specifier


def test_the_cdks_cli_is_locked_as_in_the_repository_and_no_lock_names_a_registry(project):
    ours, theirs = (
        json.loads((top / "package-lock.json").read_text())["packages"] for top in (ROOT, project)
    )
    wanted = json.loads((project / "package.json").read_text())["devDependencies"]
    assert theirs.pop("")["devDependencies"] == wanted == {"aws-cdk": CDK_VERSION}
    assert theirs == {"node_modules/aws-cdk": ours["node_modules/aws-cdk"]}
    assert (
        "://" not in (project / "package-lock.json").read_text() + (project / "requirements.txt").read_text()
    )


def test_the_cdks_recommended_flags_are_set_and_change_no_resource(tmp_path):
    with tarfile.open(next(Path(aws_cdk.__file__).parent.glob("_jsii/*.tgz"))) as archive:
        member = next(found for found in archive if found.name == "package/recommended-feature-flags.json")
        recommended = json.load(archive.extractfile(member))
    # It would rewrite every ARN in the policies and rules of a deployed fleet.
    recommended["@aws-cdk/core:enablePartitionLiterals"] = False
    flags = json.loads((FILES / "cdk.json").read_text())["context"]
    assert flags == recommended

    flagged = example("every-feature")
    synthesize_into(tmp_path, flagged.plan, context=None)
    unflagged = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*.template.json"))]
    assert unflagged == [flagged.compute, flagged.storage]


def test_actionlint_finds_nothing_in_the_workflow():
    require("actionlint")
    linted = subprocess.run(["actionlint", FILES / "workflow.yml"], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_cfn_lint_finds_nothing_in_the_roles():
    assert cfn_lint.findings((FILES / "aws-roles.yaml").read_text()) == []


def test_the_review_role_may_make_every_call_of_a_dry_run_and_read_no_data(
    cli, cdk_calls, fleet, sandbox, evaluator
):
    from cfnlint.decode import cfn_yaml

    policy = cfn_yaml.load(FILES / "aws-roles.yaml")["Resources"]["Look"]["Properties"]["PolicyDocument"]
    for statement in policy["Statement"]:
        if statement["Resource"] != "*":
            statement["Resource"] = [arn["Fn::Sub"] for arn in statement["Resource"]]
    text, account = json.dumps(policy), fleet.manifest.account
    for name, value in {"Partition": "aws", "Region": "us-east-1", "AccountId": account}.items():
        text = text.replace(f"${{AWS::{name}}}", value)
    role = Principal("review", account, [json.loads(text)])

    Path("batchyard.yaml").write_text("pools: {general: {instance_types: m6i}}\nnetwork: {mode: isolated}")
    with (sandbox.address.folder / iam_recorder.CALLS_FILE).open("rb") as recorded:
        recorded.seek(0, 2)
        assert cli("deploy", "--dry-run", "--json").json["changes"]
        calls = [call for call in map(json.loads, recorded) if call["caller"].get("command") == "deploy"]
    # S3 tells whether a bucket exists, and where, also when it denies this call.
    calls = [call for call in calls if call["operation"] != "HeadBucket"]
    needed = {need for call in calls for need in needs(call, account)}
    assert {"batch:ListJobs", "cloudformation:GetTemplate"} <= {action for action, _ in needed}
    assert [need for need in sorted(needed) if not evaluator.allows(role, *need)] == []
    assert not evaluator.allows(role, "s3:GetObject", f"arn:aws:s3:::{fleet.manifest.work_bucket}/results/a")
    another = f"arn:aws:cloudformation:us-east-1:{account}:stack/payroll/id"
    assert not evaluator.allows(role, "cloudformation:GetTemplate", another)
