"""Hands Nextflow its secrets, and runs it under a watchdog with those secrets masked in its output."""

import json
import math
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from batchyard.aws.errors import AwsError
from batchyard.aws.session import Aws
from batchyard.errors import BatchyardError
from batchyard.head.container import relay
from batchyard.nextflow.groovy import literal
from batchyard.plan.manifest import Head
from batchyard.text import without_colours

_GIT_KEYS = ("provider", "platform", "server", "endpoint", "user", "password", "token")
_GIT_EXAMPLE = '{"provider": "github", "user": "NAME", "password": "ACCESS_TOKEN"}'
# Masking a shorter text would shred the log, and show the secret by its gaps.
_SHORTEST_SECRET = 4
_SHORTEST_PART = 8


class Mask:
    """Replaces secrets in a line of output by `[secret]`.

    It sees one line at a time, so it also hides each line of a secret, and each value of one that is JSON.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        texts = {text.encode() for secret in secrets for text in _spellings(secret)}
        longest_first = sorted(texts, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first))) if texts else None

    def __call__(self, line: bytes) -> bytes:
        return self._pattern.sub(b"[secret]", line) if self._pattern else line


def install_secrets(aws: Aws, head: Head, nextflow_home: Path) -> Mask:
    """Write the fleet's secrets and Git credentials where Nextflow reads them, and return their mask."""
    values = {name: _fetch(aws, arn, f"nextflow.secrets.{name}") for name, arn in head.secrets.items()}
    hidden = list(values.values())
    if values:
        store = [{"name": name, "value": value} for name, value in values.items()]
        _write_privately(nextflow_home / "secrets" / "store.json", json.dumps(store))
    if head.git_secret:
        git = _git_settings(_fetch(aws, head.git_secret, "nextflow.git_secret"))
        hidden += [git[key] for key in ("password", "token") if key in git]
        provider = git.pop("provider", "github")
        lines = (f"providers.{provider}.{key} = {literal(value)}\n" for key, value in git.items())
        _write_privately(nextflow_home / "scm", "".join(lines))
    return Mask(hidden)


def _fetch(aws: Aws, arn: str, key: str) -> str:
    """Return a secret's text. `key` is the config key that names it, for the error message."""
    try:
        secret = aws.in_region(arn.split(":")[3]).read("secretsmanager", "get_secret_value", SecretId=arn)
    except AwsError as error:
        if not error.was_refused:
            raise
        raise BatchyardError(
            f"The head cannot read the secret {arn} ({error.code}).",
            f"Check {key} in batchyard.yaml, and that the secret's policy and key admit the head's role.",
        ) from None
    if not secret.get("SecretString"):
        raise BatchyardError(f"The secret {arn}, named by {key}, holds no text.", "Store it as a string.")
    return str(secret["SecretString"])


def _git_settings(secret: str) -> dict[str, str]:
    """Parse and check the JSON of the Git secret."""
    settings = _json_object(secret)
    if (
        not settings.keys() & {"password", "token"}
        or not all(key in _GIT_KEYS and isinstance(value, str) for key, value in settings.items())
        or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", str(settings.get("provider", "github")))
    ):
        raise BatchyardError(
            "The secret that nextflow.git_secret names is not in the form that the head reads.",
            f"Store it as JSON, such as {_GIT_EXAMPLE}. Its keys can be {', '.join(_GIT_KEYS)}.",
        )
    return {key: str(value) for key, value in settings.items()}


def _spellings(secret: str) -> Iterator[str]:
    """Yield each text that would give the secret away: the whole, its lines and its JSON values."""
    if len(secret.strip()) >= _SHORTEST_SECRET:
        yield secret.strip()
    values = [value for value in _json_object(secret).values() if isinstance(value, str)]
    lines = (line.strip() for text in (secret, *values) for line in text.splitlines())
    yield from (line for line in lines if len(line) >= _SHORTEST_PART)


def _json_object(text: str) -> dict[str, object]:
    """Parse a JSON object, or return an empty one if the text is anything else."""
    try:
        found = json.loads(text)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _write_privately(path: Path, text: str) -> None:
    """Write a file that only its owner can read. Nextflow refuses any other secret store."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text, encoding="utf-8")


_TICK = 0.1
_DRAIN_SECONDS = 5.0


class Process:
    """A child process whose output is masked, relayed and saved."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        folder: Path,
        environment: Mapping[str, str],
        copy: Path,
        mask: Mask,
        hold_from: re.Pattern[bytes] | None = None,
    ) -> None:
        """Start the command. What it prints goes, masked, to our own output and to the file `copy`.

        From the first line that starts with `hold_from`, the lines are kept in `held` and not relayed.
        """
        self.held: list[bytes] = []
        self._hold_from = hold_from
        try:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except (OSError, ValueError) as error:
            raise BatchyardError(
                f"The head cannot start Nextflow: {error}.", "`nextflow` must be on the PATH of its image."
            ) from error
        self._pump = threading.Thread(
            target=self._copy_output, args=(self._child.stdout, copy, mask), daemon=True
        )
        self._pump.start()

    def watch(
        self, *, must_stop: Callable[[], object], seconds_left: Callable[[], float], grace: float
    ) -> int:
        """Wait for the process to end, and return its exit code as a shell gives it.

        Once `must_stop` is true, the process gets SIGTERM and `grace` seconds. It is killed sooner if
        `seconds_left` is zero, at which point `must_stop` must be true.
        """
        kill_at = math.inf
        try:
            # After a pause, the time is up at once. `must_stop` must see that before a renewal hides it.
            while (
                self._child.returncode is None
                and (seconds_left() > 0 or not must_stop())
                and time.monotonic() < kill_at
            ):
                if kill_at == math.inf and must_stop():
                    self._child.terminate()
                    kill_at = time.monotonic() + grace
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(_TICK)
        finally:
            self._child.kill()
        code = self._child.wait()
        # A process that Nextflow left behind can hold the pipe open.
        self._pump.join(_DRAIN_SECONDS)
        return code if code >= 0 else 128 - code

    def _copy_output(self, output: IO[bytes], copy: Path, mask: Mask) -> None:
        """Copy the child's output, line by line and masked, to our own output and to a file."""
        with output, copy.open("ab", buffering=0) as file:
            for raw in output:
                # Pipelines colour their text even where Nextflow does not. Latin-1 keeps every other byte.
                line = mask(without_colours(raw.decode("latin-1")).encode("latin-1"))
                if self.held or (self._hold_from and self._hold_from.match(line)):
                    self.held.append(line)
                else:
                    relay(line)
                if self.held and b" process > " in line:
                    # Tasks are starting, so that line was the pipeline's own.
                    relay(b"".join(self.held))
                    self.held, self._hold_from = [], None
                # A full disk must not stop us reading, or Nextflow would block on its output.
                with suppress(OSError):
                    file.write(line)
