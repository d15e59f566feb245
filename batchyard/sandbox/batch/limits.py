"""The limits that Batch sets on a request's fields.

A field means the same in each operation that has it, so one set of tables serves them all. Each row names its
field by a JMESPath expression.
"""

import json
import math
import re
from typing import Any

import jmespath  # type: ignore[import-untyped]

from batchyard.sandbox.protocol import Json, require

_CONTAINERS = (
    "[containerProperties, containerOverrides, nodeOverrides.nodePropertyOverrides[].containerOverrides][]"
)
_SHARES = "fairsharePolicy.shareDistribution[]"
_TAG_CHARACTER = r"[\w\s.:/=+@-]"

# The field, the least and the most items or characters that it may have, and the message.
_LENGTHS = [
    ("jobs || jobQueues || computeEnvironments || arns", 0, 100, "A request can name up to 100 things."),
    ("reason", 1, 1024, "The reason must have 1 to 1024 characters."),
    ("filters", 0, 1, "Only one filter can be used at a time."),
    ("computeEnvironmentOrder", 1, 3, "A queue takes 1 to 3 compute environments."),
    ("retryStrategy.evaluateOnExit", 0, 5, "Up to 5 evaluateOnExit conditions can be given."),
    ("tags", 0, 50, "Up to 50 tags can be given."),
    ("dependsOn", 0, 20, "A job can depend on 20 jobs at most."),
]
# The field, its lowest and its highest value, and the message.
_RANGES = [
    ("maxResults", 1, math.inf, "maxResults must be at least 1."),
    ("retryStrategy.attempts", 1, 10, "RetryAttempts must be between 1 and 10."),
    ("timeout.attemptDurationSeconds", 60, math.inf, "AttemptDurationSeconds must be at least 60 seconds."),
    ("arrayProperties.size", 2, 10_000, "Array size must be between 2 and 10000."),
    ("nodeOverrides.numNodes || nodeProperties.numNodes", 1, 1000, "numNodes must be 1000 at most."),
    ("fairsharePolicy.shareDecaySeconds", 0, 604_800, "shareDecaySeconds must be 604800 at most."),
    (f"{_SHARES}.weightFactor", 0.0001, 999.9999, "weightFactor is out of range."),
]
# The field, the pattern that its text must match, and the message.
_PATTERNS = [
    (
        "jobName || jobDefinitionName || jobQueueName || computeEnvironmentName || name",
        r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}",
        "The name {} should match valid pattern",
    ),
    (
        f"shareIdentifier || {_SHARES}.shareIdentifier",
        r"[A-Za-z0-9]{1,255}\*?",
        "A shareIdentifier has only letters and digits.",
    ),
    (
        "retryStrategy.evaluateOnExit[].[onStatusReason, onReason, onExitCode][]",
        r"[A-Za-z0-9.:\s]{0,512}\*?",
        "Evaluate on exit condition is not valid.",
    ),
    ("parameters.*", r"(?s).+", "Parameter values must be provided."),
    ("keys(tags || `{}`)", rf"(?i)(?!aws:){_TAG_CHARACTER}{{1,128}}", "The tag {} is not valid."),
    ("tags.*", rf"{_TAG_CHARACTER}{{0,256}}", "The tag's value {} is not valid."),
    (f"{_CONTAINERS}.command[]", r"(?s).+", "Command cannot contain empty strings."),
    (f"{_CONTAINERS}.environment[].name", r"(?!AWS_BATCH).*", "Variables cannot start with AWS_BATCH."),
]


def check_limits(request: Json) -> None:
    """Refuse a request in which a field is too long, out of range or badly spelled."""
    for field, least, most, message in _rows_about(request, _LENGTHS):
        value = jmespath.search(field, request)
        require(value is None or least <= len(value) <= most, message)
    for field, lowest, highest, message in _rows_about(request, _RANGES):
        require(all(lowest <= number <= highest for number in _values(field, request)), message)
    for field, pattern, message in _rows_about(request, _PATTERNS):
        for text in _values(field, request):
            require(re.fullmatch(pattern, text), message.format(text))


def _rows_about(request: Json, table: list[Any]) -> list[Any]:
    """Return the rows that name one of the request's keys. The others would only cost a search."""
    return [row for row in table if any(key in row[0] for key in request)]


def _values(field: str, request: Json) -> list[Any]:
    """Return the field's values in a request, of which there can be none, one or several."""
    return list(jmespath.search(f"[{field}][]", request))


def size_of(value: object) -> int:
    """Return a value's size in bytes as compact JSON."""
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
