"""The default config and each example: what the linters make of them."""

import json
import re
import runpy
from pathlib import Path

import pytest

from support import cfn_lint
from support.examples import LINTED, example, templates
from support.synth import ROOT, resources


def lint(template, region):
    return cfn_lint.findings(json.dumps(template), region)


@pytest.mark.parametrize(
    "name", ["default", *(pytest.param(name, marks=pytest.mark.slow) for name in LINTED[1:])]
)
def test_cfn_lint_finds_nothing(name):
    assert [lint(template, example(name).plan.region) for template in templates(name)] == [[], []]


def test_cfn_lint_finds_an_unknown_property():
    template = {"Resources": {"Topic": {"Type": "AWS::SNS::Topic", "Properties": {"Colour": "red"}}}}
    (found,) = lint(template, "us-east-1")
    assert found.startswith("[E3002")


@pytest.mark.slow
def test_cfn_lint_finds_nothing_in_the_construct():
    assert lint(templates("library")[0], "eu-west-1") == []


@pytest.mark.slow
def test_the_state_machine_submits_the_fleets_job_and_then_a_head():
    app = runpy.run_path(str(ROOT / "examples/step-functions/app.py"))["app"]
    template = json.loads(Path(app.outdir, "Intake.template.json").read_text())
    (machine,) = resources(template, "StepFunctions::StateMachine").values()
    references = re.findall(r'"Ref": "(\w+?)[0-9A-F]{8}"', json.dumps(machine["DefinitionString"]))
    assert [name.removeprefix("FleetCompute") for name in references] == [
        "Jobsjobindex",
        "PoolgeneralSpotQueue",
        "Jobshead",
        "PoolheadOnDemandQueue",
        "Reads",
    ]
    # The CDK's state machine names its role in DependsOn too.
    assert [found for found in lint(template, "eu-west-1") if "'MachineRole" not in found] == []
