"""What the benchmarks share: workloads, timed runs, recordings and tables."""

import atexit
import contextlib
import dataclasses
import functools
import itertools
import json
import os
import pathlib
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

ROOT = pathlib.Path(__file__).resolve().parents[1]
BUILD = pathlib.Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build"))
UNSPOOL = BUILD / "unspool"
SAMPLING = ("-e", "cpu-clock", "-F", "4999")
DWARF = ("--call-graph", "dwarf")

Command = Sequence[str | pathlib.Path]
Result = TypeVar("Result")


class Failure(Exception):
    """A topic cannot go on; the runner prints the message without a traceback."""


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    command: tuple[str, ...]


_SOURCES = ROOT / "bench" / "workloads"
PYTHON = Workload("Python", ("/usr/bin/python3", f"{_SOURCES}/compile_ast.py", "60"))
SQLITE = Workload("SQLite", ("sqlite3", ":memory:", f".read '{_SOURCES}/join.sql'"))
GXX = Workload("g++", ("g++", "-O2", "-c", f"{_SOURCES}/templates.cpp", "-o", "/dev/null"))
WORKLOADS = (PYTHON, SQLITE, GXX)


def chosen_workloads(arguments: Sequence[str]) -> Sequence[Workload]:
    """Each argument is a workload's name or a quoted command; none means all three workloads."""
    known = {workload.name.lower(): workload for workload in WORKLOADS}
    given = [known.get(text.lower(), Workload(text, (*shlex.split(text),))) for text in arguments]
    return given or WORKLOADS


@functools.cache
def scratch() -> pathlib.Path:
    """A folder that lasts for this run. It also holds both tools' caches, which start empty."""
    folder = pathlib.Path(tempfile.mkdtemp(prefix="unspool-bench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    os.environ["DEBUGINFOD_URLS"] = ""
    (folder / "perfconfig").write_text(f"[buildid]\ndir = {folder}/perf-cache\n")
    os.environ["PERF_CONFIG"] = str(folder / "perfconfig")
    return folder


_serials = itertools.count()


def new_path(suffix: str = "") -> pathlib.Path:
    return scratch() / f"{next(_serials)}{suffix}"


@dataclasses.dataclass(frozen=True)
class Usage:
    wall: float  # seconds
    cpu: float  # user and system seconds, children included
    peak_memory: int  # the largest resident set of any one process, in bytes
    stdout: str  # empty unless captured
    stderr: str


def run(
    command: Command,
    *,
    stdin: pathlib.Path | None = None,
    stdout: pathlib.Path | None = None,
    capture: bool = False,
    statuses: Sequence[int] = (0,),
    env: Mapping[str, str] | None = None,
) -> Usage:
    """Runs a command to its end. Its output is dropped unless captured or sent to `stdout`."""
    words = [str(word) for word in command]
    peak, errors, captured = (scratch() / name for name in ("peak", "stderr", "stdout"))
    # A child's peak counts its parent's pages from before exec, so a small parent stands between.
    timed = ["/usr/bin/time", "-q", "-f", "%M", "-o", str(peak), *words]
    with contextlib.ExitStack() as files:
        source = files.enter_context(open(stdin or os.devnull, "rb"))
        sink = files.enter_context(open(captured if capture else stdout or os.devnull, "wb"))
        log = files.enter_context(open(errors, "wb"))
        started = time.perf_counter()
        child = subprocess.Popen(
            timed, stdin=source, stdout=sink, stderr=log, env={**os.environ, **(env or {})}
        )
        _, status, used = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
    stderr = errors.read_text(errors="replace")
    if child.returncode not in statuses:
        raise Failure(f"{shlex.join(words)} ended with {child.returncode}:\n{stderr[-2000:]}")
    output = captured.read_text(errors="replace") if capture else ""
    return Usage(wall, used.ru_utime + used.ru_stime, int(peak.read_text()) * 1024, output, stderr)


def alternate(
    contenders: Mapping[str, Callable[[], Result]], rounds: int = 3
) -> dict[str, list[Result]]:
    """Takes turns, so that a slow spell of the machine falls on all contenders alike."""
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            results[name].append(contender())
    return results


def median_usage(runs: Sequence[Usage]) -> Usage:
    """The median of each figure, with the last run's output."""
    return dataclasses.replace(
        runs[-1],
        wall=statistics.median(each.wall for each in runs),
        cpu=statistics.median(each.cpu for each in runs),
        peak_memory=statistics.median_high(each.peak_memory for each in runs),
    )


def compare(commands: Mapping[str, Command], rounds: int = 3) -> dict[str, Usage]:
    """The medians of alternating runs."""
    contenders = {name: functools.partial(run, command) for name, command in commands.items()}
    return {name: median_usage(runs) for name, runs in alternate(contenders, rounds).items()}


@functools.cache
def perf_recording(workload: Workload, *options: str) -> pathlib.Path:
    """A perf.data at SAMPLING, by default with DWARF. Topics share it: leave it as it is."""
    path = new_path(".data")
    run(["perf", "record", *SAMPLING, *(options or DWARF), "-o", path, "--", *workload.command])
    return path


@functools.cache
def unspool_recording(workload: Workload, *options: str) -> pathlib.Path:
    """A recording at SAMPLING. Topics share it: leave it as it is."""
    path = new_path(".spool")
    run([UNSPOOL, "record", *SAMPLING, *options, "-o", path, "--", *workload.command])
    return path


def info(recording: pathlib.Path) -> Any:
    return json.loads(run([UNSPOOL, "info", "--json", recording], capture=True).stdout)


@functools.cache
def compile_program(source: pathlib.Path, *flags: str) -> pathlib.Path:
    """Builds a C or C++ file as distributions do: optimised, with no frame pointers."""
    program = new_path() / source.stem
    program.parent.mkdir()
    compiler = "gcc" if source.suffix == ".c" else "g++"
    run([compiler, "-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", source, "-o", program, *flags])
    return program


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def seconds(value: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    scale, unit = next((each for each in units if abs(value) >= each[0]), (1e-9, "ns"))
    return f"{_three_digits(value / scale)} {unit}"


def size(value: float) -> str:
    units = ((1e9, "GB"), (1e6, "MB"), (1e4, "kB"))
    least, unit = next((each for each in units if value >= each[0]), (1, "B"))
    return f"{_three_digits(value / (1e3 if unit == 'kB' else least))} {unit}"


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.2f}%" if whole else "-"


def ratio(ours: float, theirs: float) -> str:
    """Ours over theirs: "1/40" when well below, else like "0.93×"."""
    if ours <= 0 or theirs <= 0:
        return "-"
    return f"1/{_three_digits(theirs / ours)}" if ours < theirs / 2 else f"{ours / theirs:.2f}×"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, aligned to read in a terminal too."""
    cells = [list(headings), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n{title}\n")
    for first, *rest in cells:
        aligned = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(aligned)} |", flush=True)
