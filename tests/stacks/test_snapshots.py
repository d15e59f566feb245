"""The repository's snapshots, which `pytest --snapshot-update tests/stacks` writes anew, and the helpers."""

import json
import re
import shutil

import pytest
from aws_cdk import Environment, Stack, Stage
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from syrupy.extensions.json import JSONSnapshotExtension
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from batchyard.config import Config, Pool
from batchyard.errors import BatchyardError
from batchyard.project.init import write_project
from batchyard.stacks import Fleet
from batchyard.testing import app_snapshot, masked_templates, template_text, templates
from support.synth import ROOT, new_app, resources, synthesize

SMALL_FLEET = """
name: small
pools:
  general: {instance_types: [m6i.large, m6i.xlarge, m6i.4xlarge]}
jobs:
  hello: {image: "public.ecr.aws/amazonlinux/amazonlinux:2023", command: [echo, hello]}
"""


class YamlSnapshot(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "yaml"


def test_small_fleet(snapshot):
    assert masked_templates(synthesize(SMALL_FLEET).directory) == snapshot(
        extension_class=JSONSnapshotExtension
    )


def test_app(snapshot):
    """What `cdk synth` makes of this repository's app.py and batchyard.yaml."""
    text = app_snapshot(ROOT, env={"CDK_DEFAULT_REGION": "us-east-1"})
    # The head's image is built from this repository, so its hash changes with most commits.
    assert re.sub("[0-9a-f]{64}", "ASSET", text) == snapshot(extension_class=YamlSnapshot)


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path / "lab", "lab", "eu-west-1")
    return tmp_path / "lab"


@pytest.mark.slow
def test_a_projects_snapshot_is_short_and_shows_what_its_app_and_context_add(project):
    grant = 'iam.ManagedPolicy.from_aws_managed_policy_name("AdministratorAccess")'
    app = project / "app.py"
    edit = (
        f"from aws_cdk import aws_iam as iam\ncompute.fleet.job_role.add_managed_policy({grant})\napp.synth()"
    )
    app.write_text(app.read_text().replace("app.synth()", edit))
    (project / "cdk.context.json").write_text('{"name": "prod"}')

    text = app_snapshot(project, context={"region": "us-west-2"})

    assert "AdministratorAccess" in text
    assert "terminationProtection: true" in text
    assert text.count("\n") <= 2500, "It is too long to review."
    assert "id: prod-compute, environment: aws://unknown-account/us-west-2" in text


@pytest.mark.slow
def test_an_app_that_fails_gives_its_own_message_and_no_traceback(project):
    (project / "batchyard.yaml").write_text("pools: {a: {instance_types: [m5, m7g]}}")
    with pytest.raises(BatchyardError, match=r"batchyard.yaml:1 .* mixed-architecture") as raised:
        app_snapshot(project)
    assert "Traceback" not in str(raised.value)


@pytest.mark.slow
def test_a_projects_snapshot_is_the_same_in_another_folder_and_region(project, monkeypatch):
    elsewhere = shutil.copytree(project, project.with_name("elsewhere"))
    text = app_snapshot(project)
    monkeypatch.setenv("CDK_DEFAULT_REGION", "eu-north-1")
    assert app_snapshot(elsewhere) == text


def test_templates_hide_what_a_machine_changes_and_nothing_of_the_users(tmp_path, monkeypatch):
    image = f"tools@sha256:{'a' * 64}"
    (tmp_path / "boot.sh").write_text("echo hello")
    (tmp_path / "cdk.json").write_text('{"context": {"aws:cdk:enable-path-metadata": true, "name": "prod"}}')
    (tmp_path / "lab.yaml").write_text(
        f"name: lab\npools: {{a: {{instance_types: m5.large, boot_script: boot.sh}}}}\n"
        f"jobs: {{pinned: {{image: '{image}'}}}}"
    )
    monkeypatch.setenv("CDK_DEFAULT_REGION", "eu-north-1")
    stacks = templates(tmp_path / "lab.yaml")
    assert list(stacks) == ["prod-compute", "prod-storage"]

    text = json.dumps(stacks)
    assert re.findall("[0-9a-f]{64}", text) == ["a" * 64]
    (pieces,) = stacks["prod-compute"]["Mappings"].values()
    assert all(re.fullmatch("sha256:[0-9a-f]{12}", piece) for piece in pieces.values())
    assert "eu-north-1" not in text
    (bucket, _) = resources(stacks["prod-storage"], "S3::Bucket")
    assert "aws:cdk:path" in stacks["prod-storage"]["Resources"][bucket]["Metadata"]

    (tmp_path / "boot.sh").write_text("echo goodbye")
    assert templates(tmp_path / "lab.yaml") != stacks


def test_a_fleet_in_a_stage_of_ones_own_app_can_be_masked():
    app = new_app()
    stack = Stack(Stage(app, "Prod"), "Lab", env=Environment(region="us-east-1"))
    Fleet(stack, "Fleet", config=Config(pools={"a": Pool(instance_types=["m5.large"])}))

    (template,) = masked_templates(app.synth().directory).values()

    text = json.dumps(template)
    assert ":ASSET" in text
    assert not re.search("[0-9a-f]{64}", text)
    assert len(json.dumps(template["Mappings"])) < 300


def read_back(text):
    yaml = YAML(typ="safe", pure=True)
    yaml.constructor.add_constructor(
        "!Json",
        lambda loader, node: json.dumps(loader.construct_mapping(node, deep=True), separators=(",", ":")),
    )
    return yaml.load(text)


WORDS = st.sampled_from(
    ["", "true", "No", "1e3", "0x1", "a: b", "a #b", "a:", "*", "- x", "null", "s3:Get", "é\n"]
)
TEXT = WORDS | st.text("ab:/*,[]{}#'\"- \n.1", max_size=60)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT | st.just("x" * 140),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=25,
)


@example({":1": [":*", "?a"], "spaces": "a  b " * 60, "escapes": "a\n\\" * 90})
@given(st.dictionaries(TEXT, VALUES, min_size=1, max_size=3))
def test_the_compact_text_is_yaml_that_loses_nothing(value):
    assert read_back(template_text(value)) == value


def test_the_compact_text_keeps_long_lists_and_json_strings_whole():
    value = {"Types": [f"m{number}.large" for number in range(90)]}
    value["Value"] = json.dumps(value, separators=(",", ":"))
    text = template_text(value)
    assert read_back(text) == value
    assert max(map(len, text.splitlines())) <= 151


def test_the_compact_text_tells_references_from_text_that_looks_like_them():
    values = [
        "a${Name}",
        {"Fn::Join": ["", ["a", {"Ref": "Name"}]]},
        {"Fn::Join": ["-", ["a", {"Ref": "Name"}]]},
        {"Fn::Join": ["", ["a", {"Fn::ImportValue": "Name"}]]},
        {"Fn::Join": ["", ["a", {"Fn::GetAtt": ["Name", "Arn"]}]]},
        {"Fn::Join": ["", ["a", {"Fn::Select": [0, {"Ref": "Name"}]}]]},
        {"Fn::Sub": "a${Name}"},
    ]
    texts = [template_text({"Value": value}) for value in values]
    assert texts[1] == "{Value: 'a${Name}'}\n"
    assert len(set(texts)) == len(values)
