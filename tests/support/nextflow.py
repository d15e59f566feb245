"""Real Nextflow for tests, from Maven Central. Its AWS plugins are not there, so tasks run locally."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.programs import unavailable

CACHE = Path(__file__).parents[2] / ".cache" / "nextflow"

CORE_VERSION = "24.10.0"
CORE = f"""
<dependency><groupId>io.nextflow</groupId><artifactId>nextflow</artifactId><version>{CORE_VERSION}</version>
</dependency>
"""
# The first release with the strict parser. lib-trace is not on Maven Central, and only Wave needs it.
STRICT = """
<dependency><groupId>io.nextflow</groupId><artifactId>nextflow</artifactId><version>25.04.4</version>
  <exclusions><exclusion><groupId>io.seqera</groupId><artifactId>lib-trace</artifactId></exclusion></exclusions>
</dependency>
<dependency><groupId>io.nextflow</groupId><artifactId>nf-lang</artifactId><version>25.04.0</version>
</dependency>
"""

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>batchyard</groupId><artifactId>tests</artifactId><version>1</version>
<dependencies>{}</dependencies></project>
"""
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_OPENED = (
    "lang",
    "io",
    "nio",
    "net",
    "util",
    "util.concurrent.atomic",
    "util.concurrent.locks",
    "util.regex",
)
_JVM_FLAGS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:C1MaxInlineLevel=1",
    "-XX:C1MaxInlineSize=10",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xlog:disable",
    "-Xms256m",
    "-Xmn200m",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Dfile.encoding=UTF-8",
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED),
    "--add-opens=java.base/sun.nio.fs=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
)
_LAUNCHER = """#!/bin/sh
export NXF_OFFLINE=true NXF_DISABLE_CHECK_LATEST=true NXF_PLUGINS_DEFAULT=false
export NXF_HOME="${{NXF_HOME:-$PWD/.nextflow-home}}" NXF_CLI="nextflow $*"
exec {java} {flags} ${{NXF_JVM_ARGS:--XX:SharedArchiveFile={archive}}} -cp {jars} nextflow.cli.Launcher "$@"
"""


@pytest.fixture(scope="session")
def nextflow_bin():
    """A folder to put on PATH. It holds `nextflow`, which starts the oldest release that we support."""
    return install(CORE)


@pytest.fixture(scope="session")
def strict_nextflow_bin():
    """Likewise, for a release that has the strict parser: set NXF_SYNTAX_PARSER=v2."""
    return install(STRICT)


def run_nextflow(bin_folder, *arguments, cwd, **environment):
    return subprocess.run(
        [bin_folder / "nextflow", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "NXF_ANSI_LOG": "false", "LC_ALL": "C.UTF-8", **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
    )


def install(dependencies):
    java = _find("java")
    recipe = repr((dependencies, java, _JVM_FLAGS, _LAUNCHER, CACHE))
    folder = CACHE / hashlib.sha256(recipe.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            _fetch(folder, dependencies)
            _write_launcher(folder, java)
            (folder / "ready").touch()
    return folder / "bin"


def _find(program):
    if not (path := shutil.which(program)):
        unavailable(f"Real Nextflow needs Java and Maven, and `{program}` is not on PATH.")
    return os.path.realpath(path)


def _fetch(folder, dependencies):
    (folder / "pom.xml").write_text(_POM.format(dependencies))
    command = [_find("mvn"), "--batch-mode", "--quiet", _COPY_JARS, "-DoutputDirectory=jars"]
    # The optimizing compiler would double the CPU time of so short a run.
    variables = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC", **os.environ}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=900)
    if done.returncode:
        pytest.fail(f"Maven could not fetch Nextflow:\n{done.stdout}{done.stderr}", pytrace=False)


def _write_launcher(folder, java):
    archive = folder / "classes.jsa"
    launcher = folder / "bin" / "nextflow"
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(
        _LAUNCHER.format(
            java=shlex.quote(java),
            flags=" ".join(_JVM_FLAGS),
            archive=shlex.quote(str(archive)),
            jars=shlex.quote(f"{folder}/jars/*"),
        )
    )
    launcher.chmod(0o755)

    # One run proves the launcher, and saves the classes that it loads so that later ones start faster.
    # It has a config, a trace and the strict parser, as the tests' runs do, so that it loads their classes.
    (folder / "main.nf").write_text("process HELLO {\nscript:\n'true'\n}\nworkflow { HELLO() }\n")
    record = f"-XX:ArchiveClassesAtExit={archive.name}"
    (folder / "nextflow.config").write_text(
        "process { withName: HELLO { memory = { 1.GB * task.attempt } } }"
    )
    settings = {"NXF_JVM_ARGS": record, "NXF_SYNTAX_PARSER": "v2"}
    done = run_nextflow(launcher.parent, "run", "main.nf", "-with-trace", cwd=folder, **settings)
    if done.returncode:
        pytest.fail(f"Nextflow does not start:\n{done.stdout}", pytrace=False)
