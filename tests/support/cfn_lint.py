"""cfn-lint, with its rules loaded once. It is slow to import, so only a worker that uses it does that."""

from functools import cache
from pathlib import Path


@cache
def _rules():
    from cfnlint import rules

    return rules.Rules.create_from_directory(str(Path(rules.__file__).parent))


def findings(text, region="us-east-1"):
    from cfnlint import api

    return [str(match) for match in api.lint(text, _rules(), regions=[region])]
