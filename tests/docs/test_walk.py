"""The README's commands and the guide to getting started, typed as they stand."""

import os
import pty
import re
import subprocess
import sys
import zipfile

import pytest

from batchyard.plan.head_job import CLI_VARIABLE, image_files
from batchyard.project.init import write_project
from support.manual import README, examples
from support.packaging import built_wheel
from support.quick_starts import forking_cli
from support.runs import FakeNextflow
from support.synth import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def use_forking_cli(tmp_path_factory):
    """A shell command that gives the jobs of the sandbox around it an AWS CLI that starts at once."""
    folder = tmp_path_factory.mktemp("cli")
    (folder / "bin").mkdir()
    with forking_cli(folder):
        yield f'cat "{folder}/bin/aws" > "${CLI_VARIABLE}"\n'


def script(path, *lines):
    path.write_text("".join(["#!/bin/sh -ex\n", *lines]))
    path.chmod(0o755)
    return str(path)


def test_the_demo(use_forking_cli, tmp_path):
    shown = examples(README, "sh")[2]
    assert [line.split()[:2] for line in shown.splitlines()] == [["make", "demo"], ["make", "test"]]
    # The demo starts a sandbox, and then calls itself in there by the name that $0 has.
    itself = script(tmp_path / "demo", use_forking_cli, 'exec scripts/demo.sh "$@"\n')
    demo = subprocess.run(["sh", "-c", ". scripts/demo.sh", itself], cwd=ROOT, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    assert "Row soil of the job count exited with code 1" in demo.stdout
    for sample in ("gut", "lake", "soil"):
        reads = (ROOT / f"examples/sample-sheet/reads/{sample}.fastq").read_text().splitlines()[1::4]
        bases = "".join(reads)
        gc = (bases.count("G") + bases.count("C")) / len(bases)
        assert f"{sample}\t{len(reads)}\t{len(bases)}\t{gc:.0%}" in demo.stdout.splitlines()


def test_the_wheel_holds_every_source_file_in_one_package():
    folders = {
        "batchyard": "batchyard",
        "stacks": "batchyard/stacks",
        "launch_template": "batchyard/launch_template",
    }
    sources = {
        f"{installed}/{path.relative_to(ROOT / folder)}"
        for folder, installed in folders.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and path.name != "stacks.pyi"
    }
    assert {
        name for name in zipfile.ZipFile(built_wheel()).namelist() if ".dist-info/" not in name
    } == sources


def wheel_contents(path):
    with zipfile.ZipFile(path) as wheel:
        names = [name for name in wheel.namelist() if re.match(r"batchyard/|.*(entry_points|LICENSE)", name)]
        return {name: wheel.read(name) for name in names}


def test_the_wheel_that_a_clone_packs_for_a_project_holds_what_a_built_one_does(tmp_path):
    write_project(tmp_path, "lab", "us-east-1")
    assert wheel_contents(tmp_path / "vendor" / built_wheel().name) == wheel_contents(built_wheel())


PLAIN_CDK = """
field() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }
cdk diff --fail
cp batchyard.yaml first.yaml
sed -i 's/^pools:$/pools:\\n  extra: {instance_types: [m7a.large]}/' batchyard.yaml
pytest -q || echo "the snapshot caught the new pool"
cdk deploy --all
busy=$(batchyard submit --queue general-spot -- sleep 600)
batchyard submit --queue extra-spot --wait -- echo "ran on the new pool"

cp batchyard.yaml second.yaml
sed 's/^  general:$/  renamed:/' first.yaml > batchyard.yaml
cdk deploy --all 2>&1 || echo "plain cdk was stopped"
batchyard review || echo "the review found a hazard"
echo "the job is $(batchyard status "$busy" --json | field state)"
batchyard cancel "$busy"
batchyard status "$busy" --watch || true
mv second.yaml batchyard.yaml
"""


def test_from_install_to_destroy(use_forking_cli, tmp_path):
    """One project, made from the wheel, goes through the README's CDK commands and then the guide.

    The guide's second half also runs in the sandbox. Before its last command come nf-core's examples, and
    two edits with plain `cdk`. Nextflow is scripted, and fails rnaseq's first attempt.
    """
    site, project = tmp_path / "site", tmp_path / "my-fleet"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*pip, built_wheel()], check=True)
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    nextflow = FakeNextflow(tmp_path)
    log = "nextflow.cli.CmdRun - Launching `nf-core/rnaseq` [run] DSL2 - revision: 0123456789 [3.24.0]"
    canary = {"writes": {"canary.txt": "a-job-id"}}
    failure = {"exit": 1, "prints": "ERROR ~ No such aligner", "log": log}
    nextflow.script(canary, {}, {}, failure, {"log": log})

    guide = examples(ROOT / "docs/getting-started.md", "sh")
    start = guide.index("batchyard sandbox\n") + 1
    *inside, destroy = (example for example in guide[start:] if example != "exit\n")
    rnaseq = examples(ROOT / "docs/running.md", "sh") + examples(ROOT / "docs/triggers.md", "sh")
    steps = [examples(README, "sh")[0], *inside, "echo sample > samples.csv\n", *rnaseq, PLAIN_CDK, destroy]

    # With xdist's variables, the project's pytest would take itself for a worker and print no summary.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {
        "CDK_REQUIRE_APPROVAL": "never",
        "PATH": os.pathsep.join([str(nextflow.bin), str(ROOT / "node_modules/.bin"), os.environ["PATH"]]),
        "PYTHONPATH": str(site),
        "SHELL": script(tmp_path / "shell", use_forking_cli, *steps),
    }
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\ny\ny\n")
    walk = subprocess.run(
        ["sh", "-exc", "".join(["python3 -c 'import batchyard; print(batchyard)'\n", *guide[:start]])],
        cwd=tmp_path,
        env=environment,
        stdin=terminal,
        capture_output=True,
        text=True,
        timeout=900,
    )
    os.close(keyboard)
    os.close(terminal)
    assert walk.returncode == 0, walk.stdout + walk.stderr
    assert str(site) in walk.stdout

    lines = set(walk.stdout.splitlines())
    assert {"hello", "liver 7", "kidney 8", "heart 0"} <= lines
    assert "heart has no sequence" in walk.stdout
    assert "No such aligner" in walk.stdout
    assert "--aligner=hisat2" in nextflow.call(4)["words"]
    assert "-preview" in nextflow.call(5)["words"]

    assert {"the snapshot caught the new pool", "ran on the new pool", "plain cdk was stopped"} <= lines
    assert {"the review found a hazard", "the job is running"} <= lines
    assert "1 snapshot passed" in walk.stdout
    assert "1 snapshot failed" in walk.stdout
    assert "Parameter DeployedQueues failed to satisfy constraint" in walk.stdout
    assert "feature flag" not in walk.stderr

    assert f"\n./vendor/{built_wheel().name} " in (project / "requirements.txt").read_text()
    assert wheel_contents(project / "vendor" / built_wheel().name) == wheel_contents(built_wheel())
    (image,) = (path.parents[1] for path in project.glob("cdk.out/asset.*/head/Dockerfile"))
    staged = (path.relative_to(image).as_posix() for path in image.rglob("*") if path.is_file())
    assert sorted(staged) == image_files()
