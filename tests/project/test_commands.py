"""`init`, `plan` and `synth`."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from batchyard.cdk import CDK_VERSION, cdk_command
from batchyard.config import Config, load_config
from batchyard.errors import BatchyardError
from batchyard.project import init
from support.synth import ROOT

BAD = "name: lab\npools:\n  big:\n    instance_types: [m6i, m7g]\n    colour: red\n"


@pytest.fixture(autouse=True)
def no_first_snapshot(monkeypatch):
    """A synthesis is most of init's time. The walk from the wheel runs the test of a real first snapshot."""
    monkeypatch.setattr(init, "app_snapshot", lambda folder, env: "Stack: {}\n")


def listing():
    return sorted(path.name for path in Path().iterdir())


def test_init_writes_a_project_that_differs_from_the_defaults_in_its_pools_alone(cli):
    cli("--region", "eu-west-2", "init", "my lab", "--name", "lab")
    written = load_config("my lab/batchyard.yaml")
    assert written == Config(name="lab", region="eu-west-2", pools=written.pools)
    assert json.loads(Path("my lab/package.json").read_text())["devDependencies"] == {"aws-cdk": CDK_VERSION}
    assert cli("plan", "--json", "--config", "my lab/batchyard.yaml").json["findings"] == []


def test_the_clone_is_the_same_app_as_init_writes(cli):
    cli("init")
    assert Path("app.py").read_text().replace("batchyard.stacks", "stacks") == (ROOT / "app.py").read_text()
    for name in ("cdk.json", "batchyard.schema.json"):
        assert Path(name).read_text() == (ROOT / name).read_text()
    assert json.loads((ROOT / "package.json").read_text())["devDependencies"]["aws-cdk"] == CDK_VERSION


def test_init_overwrites_nothing(cli):
    Path("batchyard.yaml").write_text("name: mine")
    Path("app.py").write_text("mine")
    assert "already has app.py" in cli("init", expect=2).err
    assert listing() == ["app.py", "batchyard.yaml"]
    Path("app.py").unlink()
    written = cli("init", "--json").json["files"]
    assert "batchyard.yaml" not in written
    assert "tests/__snapshots__/test_fleet/test_templates.yaml" in written
    example = Path(__file__).parents[2] / "examples/pipelines/word-count"
    for file in filter(Path.is_file, example.rglob("*")):
        assert f"pipelines/word-count/{file.relative_to(example)}" in written
    assert Path("batchyard.yaml").read_text() == "name: mine"


def test_init_keeps_the_files_of_a_repository_and_says_what_is_left_to_do(cli, monkeypatch):
    monkeypatch.setattr(init, "app_snapshot", Mock(side_effect=BatchyardError("The app has failed.")))
    Path("requirements.txt").write_text("numpy")
    Path("batchyard.yaml").write_text(BAD)
    told = cli("init").err
    assert Path("requirements.txt").read_text() == "numpy"
    assert "Add its packages to requirements.in" in told
    assert "no snapshot yet" in told


def test_init_writes_nothing_where_a_file_is_in_the_way(cli):
    Path("tests").touch()
    assert "tests is a file" in cli("init", expect=2).err
    assert listing() == ["tests"]


def test_init_writes_nothing_for_a_bad_name(cli):
    assert "not a fleet name" in cli("init", "d", "--name", "a\nb: c", expect=2).err
    assert listing() == []


def test_init_takes_the_region_of_the_profile(cli, monkeypatch, tmp_path):
    (tmp_path / "aws").write_text("[profile lab]\nregion = sa-east-1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert cli("--profile", "lab", "init", "a", "--json").json["region"] == "sa-east-1"
    assert "names no region" in cli("init", "b").err


def test_plan_shows_queues_disks_ceiling_and_cost(cli):
    Path("batchyard.yaml").write_text(
        "network: {mode: nat}\npools: {gpu: {instance_types: g5.xlarge, spot: no}}"
    )
    out = " ".join(cli("plan").out.split())
    assert "gpu-on-demand g5.xlarge 0-256 4 vCPUs, 14.7 GiB, 1 GPU 100 GiB gp3" in out
    assert "0 spot and 288 on-demand vCPUs" in out
    assert "$36.50 a month" in out
    summary = cli("plan", "--json").json
    assert summary["idle_usd_per_month"] == 36.5
    assert summary["queues"][0]["max_task"] == {"vcpus": 4, "memory_mib": 15073, "gpus": 1}
    assert [(q["name"], q["market"]) for q in summary["queues"]] == [
        ("gpu-on-demand", "on-demand"),
        ("head", "on-demand"),
    ]


def test_plan_gives_json_also_when_it_refuses(cli):
    Path("batchyard.yaml").write_text(BAD)
    summary = cli("plan", "--json", expect=2).json
    assert summary["queues"] == []
    assert [(f["id"], f["severity"], f["path"], f["line"]) for f in summary["findings"]] == [
        ("mixed-architecture", "error", "pools.big.instance_types", 4),
        ("unknown-key", "error", "pools.big.colour", 5),
    ]


def test_a_missing_config_points_to_init(cli):
    assert "batchyard init" in cli("plan", expect=2).err


def test_a_key_cannot_drive_the_terminal(cli):
    Path("batchyard.yaml").write_text('"\\e[2J": 1')
    err = cli("plan", expect=2).err
    assert "\x1b" not in err
    assert "\\x1b[2J" in err


@pytest.mark.parametrize("command", [["synth"], ["deploy", "--yes"]])
def test_nothing_is_written_on_an_error(cli, command):
    cli("init")
    Path("batchyard.yaml").write_text(BAD)
    before = listing()
    assert "mixed-architecture" in cli(*command, expect=2).err
    assert listing() == before


@pytest.mark.slow
def test_plain_cdk_synth_prints_the_same_findings(cli):
    cli("init")
    Path("other.yaml").write_text(BAD)
    findings = cli("plan", "--config", "other.yaml", expect=2).err
    command = [*cdk_command(ROOT), "synth", "--no-notices", "-c", "config=other.yaml"]
    synth = subprocess.run(command, capture_output=True, text=True)
    assert synth.returncode != 0
    assert [line for line in findings.splitlines() if line not in synth.stderr] == []
    assert "Traceback" not in synth.stderr
    assert not list(Path().glob("cdk.out/*.template.json"))


@pytest.mark.slow
def test_synth_needs_no_credentials(cli, monkeypatch):
    cli("init")
    Path("node_modules").symlink_to(ROOT / "node_modules")
    Path("batchyard.yaml").write_text("account: 012345678901\nregion: eu-west-1\nnextflow: false")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    storage, compute = map(Path, cli("--name", "lab", "synth").out.splitlines())
    assert storage.is_file()
    assert ":batch:eu-west-1:012345678901:job-queue/lab-general-*" in compute.read_text()


@pytest.mark.parametrize(
    ("command", "heavy"), [("plan", "aws_cdk jsii boto3"), ("--help", "boto3 pydantic rich")]
)
def test_a_command_loads_only_what_it_needs(cli, command, heavy):
    cli("init")
    run = [sys.executable, "-X", "importtime", "-m", "batchyard", command]
    imported = subprocess.run(run, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported
    assert set(heavy.split()).isdisjoint(imported)
