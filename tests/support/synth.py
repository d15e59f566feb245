"""Synthesizes configs in this process, each only once."""

import atexit
import json
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from batchyard.plan.fleet import Plan
from batchyard.plan.planner import plan_text

ROOT = Path(__file__).parents[2]
FLAGS = json.loads((ROOT / "cdk.json").read_text())["context"]


@dataclass(frozen=True)
class Assembly:
    plan: Plan
    directory: Path
    storage: dict
    compute: dict


def new_folder():
    directory = tempfile.mkdtemp(prefix="batchyard-assembly-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def new_app(**options):
    from aws_cdk import App

    return App(outdir=str(new_folder()), **options)


def add_stacks(app, plan):
    from batchyard.stacks import ComputeStack, StorageStack
    from batchyard.stacks.context import config_of

    config = config_of(app, plan)
    storage = StorageStack(app, config)
    return storage, ComputeStack(app, config, storage=storage)


def synthesize_plan(plan):
    # No test reads the tree or the stack traces.
    app = new_app(context=FLAGS, tree_metadata=False, stack_traces=False)
    stacks = add_stacks(app, plan)
    directory = Path(app.synth().directory)
    return Assembly(plan, directory, *(json.loads((directory / s.template_file).read_text()) for s in stacks))


@cache
def synthesize(text="", region="us-east-1"):
    return synthesize_plan(plan_text(text, region=region))


def resources(template, kind):
    """Each resource's properties by its logical id. `kind` is such as `Batch::JobQueue`."""
    found = template["Resources"].items()
    return {
        id: resource.get("Properties", {}) for id, resource in found if resource["Type"] == f"AWS::{kind}"
    }
