"""Imports the packaged AWS CLI once, and forks for each call, since the import takes most of a call's time.

It runs on that CLI's Python. Each line of its input is a call, and it answers with the call's process id.
The call's output goes to the file `output`, and its exit status to the file `status`.
"""

import gc
import json
import os
import sys
import time
from functools import cache
from pathlib import Path

import awscli.clidriver
import awscli.handlers
import botocore.session


def run(call):
    os.dup2(os.open(call["output"], os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(1, 2)
    os.chdir(call["folder"])
    os.umask(0o027)
    os.environ.update(call["variables"])
    time.tzset()
    sys.argv[1:] = call["words"]
    if not call["cached"]:
        return awscli.clidriver.main()
    sys.path.append(str(Path(__file__).parents[2] / "launch_template"))
    import cache_client

    return cache_client.run(awscli.clidriver.main)


def run_and_record(call):
    pid = os.fork()
    if not pid:
        sys.exit(run(call))
    print(pid, flush=True)
    Path(call["status"]).write_text(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    os._exit(0)


# A client made before the fork spares each call reading S3's model and looking up the Linux distribution.
botocore.session.create_loader = cache(botocore.session.create_loader)
awscli.clidriver.create_clidriver().session.create_client("s3", "us-east-1")
gc.freeze()
gc.disable()
for line in sys.stdin:
    if not os.fork():
        run_and_record(json.loads(line))
