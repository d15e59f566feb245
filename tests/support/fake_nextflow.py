"""Stands in for `nextflow` under the real head. support.runs.FakeNextflow says what each start does."""

import itertools
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

folder, words = Path(sys.argv[1]), sys.argv[2:]


def value_of(option):
    return words[words.index(option) + 1]


def claim_number():
    for number in itertools.count():
        with suppress(FileExistsError):
            (folder / f"start-{number}").mkdir()
            return number
    raise AssertionError


def files_given():
    """Read now, since the head removes them when it ends."""
    home = Path(os.environ["NXF_HOME"])
    named = [Path(word) for word in words[2:] if word.startswith("/")]
    found = [path for root in (home, *named) for path in (root, *root.rglob("*")) if path.is_file()]
    return {
        str(path): {
            "text": path.read_text(errors="replace"),
            "mode": path.stat().st_mode & 0o777,
            "modified": path.stat().st_mtime,
        }
        for path in found
    }


def on_sigterm(*_):
    (start / "sigterm").touch()
    if not step.get("ignores_sigterm"):
        sys.exit(1)


number = claim_number()
start = folder / f"start-{number}"
steps = json.loads((folder / "steps.json").read_text())
step = steps[min(number, len(steps) - 1)]
signal.signal(signal.SIGTERM, on_sigterm)

call = {"words": words, "environment": dict(os.environ), "files": files_given(), "pid": os.getpid()}
Path(value_of("-log")).write_text(step.get("log", "The log of the fake Nextflow.\n"))
for name, text in step.get("writes", {}).items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
if "trace" in step:
    Path(value_of("-with-trace")).write_text(step["trace"])
if step.get("leaves_a_process"):
    os.system("sleep 60 &")
print(step.get("prints", "The fake Nextflow runs."), flush=True)
(start / "call.part").write_text(json.dumps(call))
(start / "call.part").rename(start / "call.json")

while step.get("waits") and not (folder / "released").exists():
    time.sleep(0.05)
sys.exit(step.get("exit", 0))
