"""mypy takes a part of the CDK that it skips for Any, and would say nothing."""

import ast
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

from support.synth import ROOT


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_mypy_reads_each_part_of_the_cdk_that_the_source_imports():
    overrides = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mypy"]["overrides"]
    (read,) = (override["module"] for override in overrides if override.get("follow_imports") == "normal")
    sources = [
        path for folder in ("batchyard", "stacks", "scripts") for path in (ROOT / folder).rglob("*.py")
    ]
    names = {name for path in sources for name in imported_names(path) if name.startswith("aws_cdk.")}
    parts = {f"aws_cdk.{name.split('.')[1]}" for name in names}
    used = {part for part in parts if find_spec(part)}

    # The CDK's classes inherit from those in its `interfaces` modules.
    texts = (Path(find_spec(part).origin).read_text(encoding="utf-8") for part in {"aws_cdk", *used})
    bases = {f"aws_cdk.{name}" for text in texts for name in re.findall(r"interfaces\.aws_\w+", text)}

    assert {"aws_cdk.aws_batch", "aws_cdk.interfaces.aws_batch"} <= used | bases <= set(read)
