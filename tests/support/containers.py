"""Podman with a store of its own, and images made from Debian's packages."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from batchyard.config.model import Nextflow
from batchyard.plan.definitions import READY_IMAGE
from batchyard.runner import TASKS_FOLDER
from batchyard.sandbox.engine import Engine
from support.nodes import only_loopback
from support.programs import require, unavailable
from support.staging import cache_server, xfs_at
from support.synth import ROOT

CACHE = ROOT / ".cache" / "images"
PACKAGES = (
    "base-files,bash,coreutils,dash,findutils,grep,gzip,libc-bin,mawk,procps,python3.11-venv,samtools,sed"
)

_SETTINGS = """
[containers]
# For builds. Podman's default asks for more open files than some machines' hard limit.
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
netns = "host"
[engine]
# crun refuses a machine whose cgroups are in hybrid mode.
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "{folder}/tmp"
"""
_STORAGE = '[storage]\ndriver = "overlay"\ngraphroot = "{folder}/root"\nrunroot = "{folder}/run"\n'
# Each is built on one before it. `bare` is busybox alone, and `tools` is Debian with PACKAGES.
_DERIVED = {
    "unprivileged": "FROM tools\nUSER 1234:1234\nWORKDIR /usr",
    "with-a-folder": "FROM unprivileged\nWORKDIR /tmp",
    "wrapped": 'FROM bare\nENTRYPOINT ["sh", "-c", "echo the entry point ran; exec \\"$@\\"", "entry"]',
    "bash-c": 'FROM tools\nENTRYPOINT ["bash", "-c"]',
    "unquoted": 'FROM bare\nENTRYPOINT ["sh", "-c", "exec $*", "entry"]',
    "samtools": 'FROM tools\nENTRYPOINT ["samtools"]\nCMD ["version"]',
}
# As the real one, it has an entry point that breaks quoted arguments. Its dnf and Nextflow are stand-ins.
_HEAD_BASE = """
FROM tools
COPY nextflow /usr/local/bin/
COPY wheels /wheels
RUN ln -s /bin/true /usr/local/bin/dnf
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
ENTRYPOINT ["sh", "-c", "exec $*", "entry"]
"""
_NEXTFLOW = """#!/bin/sh
case $1 in
  plugin) ;;
  -v) echo "nextflow version {version}.0" ;;
  *)
    echo "Nextflow runs beside $(command -v python3)"
    echo relative > relative.txt
    mkdir /collected && echo absolute > /collected/absolute.txt ;;
esac
"""


def podman(*words, **options):
    done = subprocess.run(["podman", *map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def containers():
    """The names of all containers, whether they run or not."""
    return podman("ps", "--all", "--format={{.Names}}").split()


@contextmanager
def podman_with_images(folder):
    """Inside, `podman` has the test images, and this thread has no network but loopback."""
    require("podman", "runc", "mmdebstrap", "/bin/busybox")
    if os.geteuid():
        unavailable("needs root, for a network namespace")
    debian, base = _debian(), _head_base_context(folder / "base")
    with pytest.MonkeyPatch.context() as patch, only_loopback():
        for variable, text in {"CONTAINERS_CONF": _SETTINGS, "CONTAINERS_STORAGE_CONF": _STORAGE}.items():
            (folder / variable).write_text(text.format(folder=folder))
            patch.setenv(variable, str(folder / variable))
        # If Podman fails, the sandbox tries Docker, and that must not be this machine's own.
        (folder / "bin").mkdir()
        (folder / "bin/docker").symlink_to("/bin/false")
        patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        try:
            podman("import", _busybox(folder), "bare")
            podman("import", debian, "tools")
            podman("tag", "tools", READY_IMAGE, "ubuntu:24.04")
            for name, text in {
                **_DERIVED,
                f"docker.io/nextflow/nextflow:{Nextflow().version}": _HEAD_BASE,
            }.items():
                podman("build", "--layers=false", "--tag", name, "--file", "-", base, input=text)
            yield
        finally:
            podman("rmi", "--all", "--force")


@contextmanager
def cache_on_the_host(sandbox):
    """Inside, the sandbox's containers have a scratch volume and a download cache, as a host's do."""
    require("mkfs.xfs")
    folder = Engine("podman", sandbox.address.folder).host_path(TASKS_FOLDER).parent
    with xfs_at(folder, folder.with_name("disk"), 1024), cache_server(folder):
        yield folder


def _debian():
    archive = CACHE / f"bookworm,{PACKAGES}.tar"
    if not archive.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = CACHE / "partial.tar"
        unused = "share/doc share/locale share/man share/perl lib/*/perl"
        # Unpacking takes a third of the time of installing, and leaves only `awk` unmade.
        options = ["--variant=extract", '--extract-hook=ln -s mawk "$1/usr/bin/awk"', f"--include={PACKAGES}"]
        # dpkg's own path-exclude would start a Python for each package.
        options += [f'--extract-hook=cd "$1/usr" && rm -r {unused}']
        subprocess.run(["mmdebstrap", "--quiet", *options, "bookworm", partial], check=True)
        partial.rename(archive)
    return archive


def _busybox(folder):
    root = folder / "busybox"
    (root / "bin").mkdir(parents=True)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    shutil.copy("/bin/busybox", root / "bin")
    for name in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    return shutil.make_archive(root, "tar", root)


def _head_base_context(folder):
    """With the head's pins as wheels, since the build has no network."""
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    pins = ["--python-version=3.11", "--requirement", ROOT / "batchyard/head/requirements.txt"]
    subprocess.run([*download, *pins, "--dest", folder / "wheels"], check=True, capture_output=True)
    (folder / "nextflow").write_text(_NEXTFLOW.format(version=Nextflow().version))
    (folder / "nextflow").chmod(0o755)
    return folder
