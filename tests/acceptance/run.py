"""The acceptance test, `make test-aws`. It deploys a small fleet, uses it, removes it and prints a table.

With --account it runs in that AWS account, and costs money. Without one it runs in a sandbox.
"""

import argparse
import json
import os
import platform
import re
import secrets
import shlex
import signal
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

import botocore.session
import cleanup
import steps
from trial import Trial, title

from batchyard.aws.region import default_region
from batchyard.aws.session import Aws
from batchyard.errors import BatchyardError
from batchyard.garbage import collect_rarely
from batchyard.sandbox.launcher import start_sandbox
from support.quick_starts import forking_cli, use_node_for_short_runs

ROOT = Path(__file__).resolve().parents[2]
NOTICE = """\
This creates the following in {place}, all named after {name}:
  - a CDK bootstrap of its own: a bucket, an image repository, and roles that deploy as an administrator
  - a fleet: a VPC with public subnets, roles, two buckets, log groups, and three queues
  - a bucket that a trigger watches
  - hosts: 4 vCPUs or so on each of the three queues, each host with 100 to 120 GiB of disk
It builds the head's image here, with Docker. A rough estimate is one to two hours, and $2 at list prices.
It removes all of this at the end, also after a failure or Ctrl-C. Only AWS's free service-linked roles stay.
If it is killed, remove what is left with: make test-aws ACCOUNT={account} REGION={region} CLEAN={name}
"""


def main():
    options = parse_options()
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), str(ROOT / "node_modules" / ".bin"), os.environ["PATH"]]
    )
    collect_rarely()
    # Each command makes a session of its own, and reading AWS's models anew would take most of its time.
    botocore.session.create_loader = cache(botocore.session.create_loader)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="batchyard-acceptance-") as folder:
        if options.account:
            return run_in_account(options, Path(folder))
        with sandbox(Path(folder)) as address:
            trial = Trial(new_name(), address.account, Aws(region=address.region), Path(folder))
            announce(trial, "a sandbox on this machine, where it costs nothing and builds no image")
            s3 = trial.aws.client("s3")
            s3.create_bucket(Bucket="someone-elses")
            status = run(trial, steps.STEPS, "the sandbox, with a scripted stand-in for Nextflow")
            assert trial.aws.s3.find_bucket("someone-elses"), (
                "The test removed a bucket that it did not make."
            )
            return status


def parse_options():
    def like(pattern, what):
        def check(text):
            if not re.fullmatch(pattern, text):
                raise argparse.ArgumentTypeError(f"{text!r} is not {what}")
            return text

        return check

    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--account", type=like(r"[0-9]{12}", "12 digits"), help="the AWS account to use")
    parser.add_argument("--region", help="without it, the region of your AWS environment")
    parser.add_argument(
        "--clean",
        metavar="NAME",
        type=like(r"byt[0-9a-f]{7}", "a name that this test gave"),
        help="only remove what an earlier test left",
    )
    options = parser.parse_args()
    if (options.region or options.clean) and not options.account:
        parser.error("--region and --clean need --account")
    return options


def new_name():
    """Return a name for the fleet. It is also the bootstrap's qualifier, which takes ten characters."""
    return f"byt{secrets.token_hex(4)[:7]}"


def run_in_account(options, folder):
    """Run the test with the user's credentials, once they prove to be that account's and the user agrees."""
    aws = Aws(region=options.region or default_region(None))
    if (account := aws.sts.caller().account) != options.account:
        raise BatchyardError(
            f"The credentials are for the account {account}, and not for {options.account}.",
            "Choose others with AWS_PROFILE. Nothing was created.",
        )
    trial = Trial(options.clean or new_name(), account, aws, folder)
    if not options.clean:
        announce(trial, f"the account {account}, in {aws.region}")
        if not sys.stdin.isatty() or input("Type yes to go on: ").strip() != "yes":
            raise BatchyardError("Stopped. Nothing was created.", "It needs a yes, typed at a terminal.")
    return run(trial, () if options.clean else steps.STEPS, f"AWS, {aws.region}")


@contextmanager
def sandbox(folder):
    """Start a sandbox whose heads run a scripted Nextflow, and send this process and its children there."""
    # Each deploy would first ask a CDK CLI on the PATH for its version.
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    stand_in = folder / "nextflow"
    stand_in.mkdir()
    (stand_in / "steps.json").write_text(json.dumps([{"writes": {"canary.txt": "from the stand-in"}}]))
    words = [sys.executable, "-IS", str(ROOT / "tests" / "support" / "fake_nextflow.py"), str(stand_in)]
    answer_version = 'if [ "$1" = -v ]; then echo nextflow version 26.04.6.0; exit; fi'
    (stand_in / "nextflow").write_text(f'#!/bin/sh\n{answer_version}\nexec {shlex.join(words)} "$@"\n')
    (stand_in / "nextflow").chmod(0o755)
    os.environ["PATH"] = f"{stand_in}{os.pathsep}{os.environ['PATH']}"
    use_node_for_short_runs(folder)
    with start_sandbox("us-east-1") as address:
        inside = address.environment(os.environ)
        os.environ.clear()
        # Other tests run the CDK's own validation, which takes seconds for each synthesis.
        os.environ.update(inside, CDK_VALIDATION="false")
        with forking_cli(address.cli_folder):
            yield address


def announce(trial, place):
    print(
        NOTICE.format(place=place, name=trial.name, account=trial.account, region=trial.aws.region),
        flush=True,
    )


def run(trial, chosen_steps, place):
    """Take the steps, clean up whatever happens, print the table, and return the exit status."""
    try:
        for step in chosen_steps:
            if not trial.take(step) and step in steps.NEEDED_BY_THE_REST:
                break
    except KeyboardInterrupt:
        trial.note("failed", "the test", "It was interrupted.")
    finally:
        for step in cleanup.STEPS:
            trial.take(step)
    for step in chosen_steps:
        if step not in trial.taken:
            trial.note("not-checked", title(step), "The test stopped before it.")
    print(f"\nbatchyard {version('batchyard')} on {place}, from {platform.system()} {platform.machine()}\n")
    print(trial.table())
    return int(trial.has_failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BatchyardError as error:
        sys.exit(str(error))
