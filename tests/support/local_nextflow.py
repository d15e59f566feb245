"""Runs real Nextflow under the real head, although it has no AWS plugins.

S3 is mirrored in a local folder: what the command line names is downloaded first, and results are uploaded
afterwards. Tasks run in the local executor, and the local cache stands in for the cloud cache.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import boto3

from batchyard.garbage import collect_rarely

collect_rarely()
launcher, mirror, words = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
s3 = boto3.client("s3")
_URI = re.compile(r"(--[^=]+=)?s3://([^/]+)/(.*)", re.DOTALL)


def take(option):
    place = words.index(option)
    value = words[place + 1]
    del words[place : place + 2]
    return mirror / value.removeprefix("s3://")


def localized(word, previous):
    if not (match := _URI.fullmatch(word)):
        return word
    name, bucket, key = match.groups("")
    if name == "--outdir=" or previous == "-output-dir":
        outputs.append((bucket, key))
    else:
        for entry in s3.list_objects_v2(Bucket=bucket, Prefix=key).get("Contents", ()):
            path = mirror / bucket / entry["Key"]
            # A new date would make Nextflow run the tasks that read it again.
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                s3.download_file(bucket, entry["Key"], str(path))
    return f"{name}{mirror / bucket / key}"


outputs = []
cache, work = take("-with-cloudcache"), take("-work-dir")
words = [localized(word, previous) for word, previous in zip(words, ["", *words], strict=False)]
words += ["-work-dir", str(work), "-c", str(mirror / "local.config")]

child = subprocess.Popen([launcher, *words], env={**os.environ, "NXF_CACHE_DIR": str(cache)})
signal.signal(signal.SIGTERM, lambda *_: child.terminate())
code = child.wait()
for bucket, key in set(outputs):
    for path in filter(Path.is_file, (mirror / bucket / key).rglob("*")):
        s3.upload_file(str(path), bucket, str(path.relative_to(mirror / bucket)))
sys.exit(code if code >= 0 else 128 - code)
