"""Keeps every test, and every process that one starts, away from real AWS."""

import gc
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

import botocore.session
import pytest
from hypothesis import HealthCheck, settings

from batchyard.garbage import collect_rarely
from support.quick_starts import use_node_for_short_runs

# Port 9 is the discard port. A test that forgets the sandbox fails instead of going anywhere.
NOWHERE = "http://127.0.0.1:9"

for variable in [name for name in os.environ if name.startswith(("AWS_", "CDK_"))]:
    del os.environ[variable]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL=NOWHERE,
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED="true",
    CDK_DISABLE_CLI_TELEMETRY="true",
    CDK_DISABLE_VERSION_CHECK="true",
    CDK_HOME=str(Path(tempfile.gettempdir()) / f"batchyard-tests-cdk-{os.getuid()}"),
    CDK_NOTICES="false",
    # The CDK's own validation costs seconds for each synthesis. One test turns it on.
    CDK_VALIDATION="false",
    JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION="20",
    NXF_OFFLINE="true",
    PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# AWS's models and the CDK are millions of objects, which the collector would search again and again.
collect_rarely()

# Each command makes a session of its own, and reading AWS's models anew would take most of its time.
botocore.session.create_loader = cache(botocore.session.create_loader)

pytest_plugins = [
    f"support.{name}"
    for name in (
        "checking",
        "cli",
        "sandbox",
        "campus",
        "guarded",
        "iam",
        "jobs",
        "launches",
        "nextflow",
        "operating",
        "runs",
        "why",
        "workers",
        "world",
    )
]


@pytest.fixture(scope="session", autouse=True)
def _node_for_short_runs(tmp_path_factory):
    use_node_for_short_runs(tmp_path_factory.mktemp("node"))


def pytest_collection_finish():
    """What has been imported by now lives to the end, so the collector need not search it."""
    gc.freeze()


def pytest_sessionfinish():
    """pytest ends with ten full collections, which would each search all that the tests have cached."""
    gc.freeze()
