"""Reads Nextflow's trace, in raw or human units, and matches its tasks to their Batch jobs' names."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain, islice, pairwise
from operator import call, itemgetter
from pathlib import Path
from typing import Any

from batchyard.errors import InputError
from batchyard.nextflow.routing import DEFAULT_MEMORY_MIB
from batchyard.plan.manifest import Shape
from batchyard.table import open_leniently, split_line
from batchyard.text import version_numbers, warn

# An unknown field is fatal, so these are all in Nextflow 24.10. `name` is last as its tag is any text.
TRACE_FIELDS = (
    *("task_id", "hash", "native_id", "process", "status", "exit", "attempt", "error_action", "queue"),
    *("cpus", "memory", "submit", "start", "complete", "duration", "realtime"),
    *("%cpu", "peak_rss", "peak_vmem", "rchar", "wchar", "workdir", "container", "name"),
)


def trace_fields(version: str | None) -> tuple[str, ...]:
    """Return the fields of our trace for a version of Nextflow. With no version, those that all know."""
    gpus = ("accelerator",) if version_numbers(version or "") >= (26, 4) else ()
    return (*TRACE_FIELDS[:-1], *gpus, TRACE_FIELDS[-1])


@dataclass(slots=True)
class Task:
    """One attempt of one task. A number that the trace lacks is None, and times are in milliseconds."""

    columns: Collection[str]
    """The columns that its trace has. The other fields are in the order of `_PARSERS`."""
    process: str
    name: str
    tag: str
    native_id: str
    status: str
    error_action: str
    queue: str
    workdir: str
    container: str
    exit: int | None
    attempt: int | None
    cpus: int | None
    gpus: int | None
    memory_mib: float | None
    peak_rss_mib: float | None
    submit: float | None
    start: float | None
    complete: float | None
    duration_ms: float | None
    realtime_ms: float | None
    cpu_percent: float | None

    @property
    def request(self) -> Shape:
        """What it asked for, with Nextflow's defaults for what the trace lacks."""
        # Nextflow rounds a request down to whole MiB.
        return _shape(self.cpus or 1, int(self.memory_mib or DEFAULT_MEMORY_MIB), self.gpus or 0)

    @property
    def ran_on_head(self) -> bool:
        """Whether its process has `exec:`. Such a task is given a queue, but never becomes a job."""
        return bool(self.queue) and not self.native_id and "native_id" in self.columns


# A trace has few different requests, so its tasks share them.
_shape = lru_cache(Shape)

_MISSING = frozenset(("", "-"))
_MOST_DIGITS = 20
_NUMBER = re.compile(rf"\d{{1,{_MOST_DIGITS}}}(\.\d+)?(e\+?\d\d?)?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' \u00a0\u202f\u2019])\d{3}(\1\d{3})*", re.ASCII)
_SIZE = re.compile(r"(.*?)\s*(?:([kmgtp])i?)?b")
_SPAN = re.compile(r"([\d.]{1,20})\s*(ms|[dhms])")
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def _text(cell: str) -> str:
    """Return a cell's text. Nextflow writes a dash for none."""
    return "" if cell == "-" else cell


def _number(text: str) -> float:
    """Parse a number as Nextflow or a spreadsheet writes it.

    Nextflow writes one decimal at most, so three digits after a separator are a spreadsheet's thousands.
    """
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    return float(text)


def _whole(text: str) -> int:
    value = _number(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(value)


def _bytes(text: str) -> float:
    """Parse bytes, or a size with a unit."""
    if size := _SIZE.fullmatch(text):
        return _number(size[1]) * float(1024 ** "bkmgtp".index(size[2] or "b"))
    return _number(text)


def _percent(text: str) -> float:
    return _number(text.removesuffix("%").rstrip())


def _milliseconds(text: str) -> float:
    """Parse milliseconds, or a duration such as `1m 5s`."""
    spans = _SPAN.findall(text)
    if not spans or _SPAN.sub("", text).strip():
        return _number(text)
    return sum(float(number) * _MILLISECONDS[unit] for number, unit in spans)


def _moment(text: str) -> float:
    """Parse a raw or an ISO time into milliseconds since 1970."""
    # A spreadsheet's 1.76986e+12 has lost hours, so it is refused below.
    if "e" not in text:
        with contextlib.suppress(ValueError):
            return _whole(text)
    # The trace names no zone. The head's is UTC.
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000


def _parser(
    parse: Callable[[str], float], expected: str, unit: int = 1, empty: Collection[str] = _MISSING
) -> Callable[[str], Any]:
    """Return a function that reads a cell as a number of `unit`, or as None if the cell is empty.

    For a cell that `parse` refuses, it raises a ValueError that says what was expected.
    """

    def read(cell: str) -> float | None:
        if cell in empty:
            return None
        try:
            # A raw trace has only digits, which need no parsing.
            value = int(cell) if cell.isdigit() and len(cell) <= _MOST_DIGITS else parse(cell.lower())
        except ValueError:
            raise ValueError(f"{expected}, or - for no value") from None
        return value if unit == 1 else value / unit

    return read


_read_whole = lru_cache(_parser(_whole, "a whole number"))
_read_mib = _parser(_bytes, "bytes, or a size such as 1.5 GB", 2**20)


@lru_cache
def _read_request_mib(cell: str) -> float | None:
    """Read the memory that a task asked for, and refuse a number so small that it must lack its unit."""
    mib: float | None = _read_mib(cell)
    if mib and mib < 1:
        raise ValueError("a unit, such as GB: a bare number is bytes")
    return mib


_PARSERS: dict[str, Callable[[str], Any]] = {
    "process": lru_cache(_text),
    **dict.fromkeys(("name", "tag", "native_id"), _text),
    **dict.fromkeys(("status", "error_action"), lru_cache(lambda cell: _text(cell.upper()))),
    "queue": lru_cache(_text),
    "workdir": _text,
    "container": lru_cache(_text),
    **dict.fromkeys(("exit", "attempt", "cpus", "accelerator"), _read_whole),
    "memory": _read_request_mib,
    "peak_rss": _read_mib,
    # A raw trace has 0 for what has not happened.
    **dict.fromkeys(
        ("submit", "start", "complete"),
        _parser(_moment, "a time such as 2026-01-31 12:00:00.000", empty=_MISSING | {"0"}),
    ),
    **dict.fromkeys(
        ("duration", "realtime"), _parser(_milliseconds, "milliseconds, or a duration such as 1m 5s")
    ),
    "%cpu": lru_cache(2**14)(_parser(_percent, "a percentage such as 98.5%")),
}
"""How each column is read. Those with few different values are cached."""

_LINES_ABOVE_HEADER = 20
_LONGEST_LINE = 2**20
_SKIPS_NAMED = 3
_NAME_A_TRACE = "Name the file that `nextflow run -with-trace` writes, or nf-core's execution_trace."


def file_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a trace file, which may be a pipe, without reading it whole."""
    try:
        with open_leniently(path.open("rb")) as text:
            for line in iter(partial(text.readline, _LONGEST_LINE + 1), ""):
                if len(line) > _LONGEST_LINE:
                    raise InputError(
                        f"{path} is not a Nextflow trace: it has a line of over 1 MiB.",
                        _NAME_A_TRACE,
                    )
                yield line
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Name a Nextflow trace file.") from error


def read_trace(lines: Iterable[str], source: str) -> Iterator[Task]:
    """Yield the tasks of a trace that one of the fleet's runs saved.

    What is damaged is left out with a warning, since the user cannot fix that file.
    """
    try:
        yield from Trace(lines, source, skip_broken=True).tasks()
    except InputError as error:
        warn(f"{error.cause} Its tasks are left out.")


class Trace:
    """Reads a trace one row at a time.

    A row that cannot be read raises InputError, or with `skip_broken` is left out with a warning.
    """

    def __init__(self, lines: Iterable[str], source: str, *, skip_broken: bool = False) -> None:
        self._numbered = enumerate(lines, start=1)
        self._source = source
        self._skip_broken = skip_broken
        self._separator, self.columns = _find_header(self._numbered, source)
        self._skipped = 0
        self._line = 0
        self._cells: list[str] = []

    @property
    def place(self) -> str:
        """The file and the line of the row that was read last."""
        return f"{self._source}:{self._line}"

    def cell(self, column: str) -> str:
        """Return a cell of the row that was read last, as it is written."""
        return self._cells[self.columns.index(column)]

    def tasks(self, wanted: Collection[str] = _PARSERS) -> Iterator[Task]:
        """Yield the task of each row. Only the `wanted` columns are read, and the others count as empty."""
        places = {column: place for place, column in enumerate(self.columns) if column in wanted}
        if "rss" in self.columns and "peak_rss" in wanted:
            places.setdefault("peak_rss", self.columns.index("rss"))
        pick = itemgetter(*(places.get(column, -1) for column in _PARSERS))
        columns, parsers = frozenset(self.columns), _PARSERS.values()
        for cells in self._rows():
            self._cells = cells
            # This cell stands for each column that is not read.
            cells.append("")
            try:
                task = Task(columns, *map(call, parsers, pick(cells)))
            except ValueError:
                self._refuse_cell(places)
                continue
            task.process = task.process or task.name.partition("(")[0].rstrip()
            task.name = task.name or task.process
            yield task

    def _rows(self) -> Iterator[list[str]]:
        """Yield the cells of each row, without comments, repeated headers and a spreadsheet's sums."""
        header = self.columns
        for (number, line), (next_number, _) in pairwise(chain(self._numbered, [(0, "")])):
            self._line = number
            cells = split_line(line, self._separator)
            first = cells[0].lower()
            if (
                not any(cells)
                or line.startswith(("#", "```"))
                or (first == header[0] and _names(cells) == header)
            ):
                continue
            if len(cells) > len(header):
                cells = _rejoined(cells, header, self._separator)
            if len(cells) == len(header):
                # Nextflow leaves no cell empty, so this row is a spreadsheet's sum and not a process TOTAL.
                if not (first in ("total", "totals", "grand total", "sum") and "" in cells):
                    yield cells
                continue
            problem = f"{self.place} has {len(cells)} cells, and the header has {len(header)}."
            if len(cells) > len(header) and "tag" in header:
                self._skip(f"{problem} Its tag may hold the separator.")
            elif len(cells) > len(header):
                self._refuse(problem, f"Put quotes around the cell that holds {self._separator!r}.")
            # A live run's trace is copied while Nextflow writes it, so a short last line is no damage.
            # A single cell is the rest of a tag that has a line break.
            elif not self._skip_broken or (next_number and len(cells) > 1):
                self._refuse(
                    problem, "Keep each task on one line, and leave script and env out of trace.fields."
                )

    def _refuse_cell(self, places: Mapping[str, int]) -> None:
        """Refuse the present row for each of these columns that cannot be read."""
        for column, place in places.items():
            try:
                _PARSERS[column](self._cells[place])
            except ValueError as expected:
                problem = f"{self.place} has {self._cells[place][:60]!r} in the column {self.columns[place]}."
                self._refuse(problem, f"Write {expected}.")

    def _refuse(self, problem: str, fix: str) -> None:
        """Raise InputError for a row, or skip it if broken rows are skipped."""
        if not self._skip_broken:
            raise InputError(problem, fix)
        self._skip(problem)

    def _skip(self, problem: str) -> None:
        """Warn that a row is left out, unless enough such warnings have been given."""
        self._skipped += 1
        if self._skipped <= _SKIPS_NAMED:
            warn(f"{problem} That row is left out.")
        elif self._skipped == _SKIPS_NAMED + 1:
            warn(f"More rows of {self._source} cannot be read, and are left out too.")


def _rejoined(cells: list[str], header: list[str], separator: str) -> list[str]:
    """Put together a tag that was split at the separator, or else return the cells as they are.

    Nextflow does not quote a tag. The name is `PROCESS (tag)`, which shows whether the repair is right.
    """
    while len(cells) > len(header) and not cells[-1]:
        cells = cells[:-1]
    free = [column for column in header if column in ("tag", "name")]
    if len(cells) == len(header) or "name" not in free:
        return cells
    each, uneven = divmod(len(cells) - len(header), len(free))
    rest = iter(cells)
    row = [separator.join(islice(rest, each + 1 if column in free else 1)) for column in header]
    name = row[header.index("name")]
    if "tag" in free:
        is_sound = not uneven and name.endswith(f"({row[header.index('tag')]})")
    else:
        # At the end of the line it shifts no other cell, whatever it holds.
        is_sound = "(" in name.partition(separator)[0] and (name.endswith(")") or header[-1] == "name")
    return row if is_sound else cells


def _find_header(numbered: Iterator[tuple[int, str]], source: str) -> tuple[str, list[str]]:
    """Read up to the header, and return its separator and its column names."""
    for _, line in islice(numbered, _LINES_ABOVE_HEADER):
        for separator in "\t,;|":
            names = _names(split_line(line, separator))
            if len(names) > 1 and ("name" in names or "process" in names):
                return separator, names
    raise InputError(
        f"{source} is not a Nextflow trace: it has no header with a column `process` or `name`.",
        _NAME_A_TRACE,
    )


def _names(cells: list[str]) -> list[str]:
    """Return a header's cells as column names: in lower case, and without empty ones at the end."""
    names = [cell.lower().replace(" ", "_") for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


_LONGEST_JOB_NAME = 128


def job_name(task_name: str) -> str:
    """Return the name of a task's Batch job: QCFASTQC_liver for `QC:FASTQC (liver)`."""
    return re.sub(r"[^A-Za-z0-9_-]", "", task_name.replace(" ", "_"))[:_LONGEST_JOB_NAME]


def process_of(name: str, processes: Mapping[str, str]) -> str:
    """Return the process that a Batch job's name belongs to, or else the name without its number.

    `processes` holds the known ones, by their `job_name`.
    """
    stem = name
    while stem and stem not in processes:
        stem = stem.rpartition("_")[0]
    return processes.get(stem) or re.sub(r"_\d+$", "", name)
