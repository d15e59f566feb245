"""cfn-lint, with its rules loaded once instead of for each template."""

from functools import cache
from pathlib import Path

import cfnlint.rules
from cfnlint import api


@cache
def _rules():
    return cfnlint.rules.Rules.create_from_directory(str(Path(cfnlint.rules.__file__).parent))


def findings(text, region="us-east-1"):
    return [str(match) for match in api.lint(text, _rules(), regions=[region])]
