"""`unspool record` beside `perf record --call-graph dwarf`, on the workloads or given commands."""

import dataclasses
import pathlib
import re
from collections.abc import Callable, Iterable

import measure
import recorders
from measure import Command, Workload
from recorders import OURS, PERF

RECORDERS: dict[str, Command] = {"unspool": OURS, "perf": PERF, "perf -z": (*PERF, "-z")}
DEEP = ("--max-depth", "4096")
# perf does not say whether a stack is whole. Stripped programs have no name for `_start`, and at
# times perf stops in the C library's caller of `main`, which is not held against it.
OUTERMOST = re.compile(
    r"\b(_start|_dl_start\w*|__libc_start_(call_)?main\w*|_*(GI___)?clone3?)\b"
)


@dataclasses.dataclass(frozen=True)
class Contents:
    samples: int
    lost: int
    whole: str
    too_deep: int | None  # stacks cut at the depth limit; None where the tool does not say
    cut_otherwise: int | None
    span: float  # from the first sample to the last: the workload's own time


@dataclasses.dataclass(frozen=True)
class Outcome:
    contents: Contents
    size: int
    cost: recorders.Cost
    until_report: float


def read_perf(path: pathlib.Path) -> Contents:
    counts = recorders.perf_counts(path)
    script: Command = ["perf", "script", "--no-inline", "--max-stack", "1024", "-F", "time,ip,sym"]
    text = measure.run([*script, "-i", path], capture=True).stdout
    times = [float(time) for time in re.findall(r"^ *([\d.]+): $", text, re.M)]
    user = [re.findall(r"^\t +(.*)", sample, re.M) for sample in text.split("\n\n")]
    whole = sum(any(map(OUTERMOST.search, frames[-2:])) for frames in user)
    share = measure.percent(whole, sum(map(bool, user)))
    return Contents(*counts, share, None, None, max(times) - min(times))


def read_ours(path: pathlib.Path) -> Contents:
    info = measure.info(path)
    if not info["samples"]:
        raise measure.Failure("no samples were recorded; give a command that runs for longer")
    whole, cut = info["stacks"]["complete"], sum(info["stacks"]["truncated"].values())
    span = (info["last_time"] - info["first_time"]) / 1e9
    too_deep = info["stacks"]["truncated"].get("max-depth", 0)
    share = measure.percent(whole, whole + cut)
    return Contents(info["samples"], info["lost"], share, too_deep, cut - too_deep, span)


def record_and_report(recorder: Command, workload: Workload) -> Outcome:
    path = measure.new_path()
    cost = recorders.cost_of(recorders.around(recorder, workload.command, path))
    if recorder[0] == measure.UNSPOOL:
        report = measure.run([measure.UNSPOOL, "report", path])
        contents = read_ours(path)
    else:
        # With inlined frames, perf spends many minutes in addr2line on g++.
        report = measure.run(["perf", "report", "--stdio", "--no-inline", "-i", path])
        contents = read_perf(path)
    size = path.stat().st_size
    path.unlink()
    return Outcome(contents, size, cost, cost.wall - contents.span + report.wall)


def compared(label: str, values: list[float], show: Callable[[float], str]) -> list[str]:
    """Ours comes first, and perf's two last."""
    return [label, *map(show, values), *(measure.ratio(values[0], each) for each in values[-2:])]


def counted(label: str, values: Iterable[int | None]) -> list[str]:
    return [label, *("-" if value is None else f"{value:,}" for value in values)]


def print_rows(title: str, names: Iterable[str], rows: list[list[str]]) -> None:
    headings = ["", *names, "of perf's", "of perf -z's"]
    measure.print_table(title, headings, [row + [""] * (len(headings) - len(row)) for row in rows])


def compare_on(workload: Workload) -> None:
    outcomes = {"unspool": record_and_report(OURS, workload)}
    if outcomes["unspool"].contents.too_deep:
        outcomes[" ".join(DEEP)] = record_and_report((*OURS, *DEEP), workload)
    outcomes |= {name: record_and_report(RECORDERS[name], workload) for name in ("perf", "perf -z")}
    runs = outcomes.values()
    print_rows(workload.name, outcomes, [
        counted("samples", (run.contents.samples for run in runs)),
        counted("lost", (run.contents.lost for run in runs)),
        ["whole stacks", *(run.contents.whole for run in runs)],
        counted("cut at the depth limit", (run.contents.too_deep for run in runs)),
        counted("cut otherwise", (run.contents.cut_otherwise for run in runs)),
        ["file", *(measure.size(run.size) for run in runs)],
        compared("bytes a sample", [run.size / run.contents.samples for run in runs], measure.size),
        compared("recorder CPU", [run.cost.cpu for run in runs], measure.seconds),
        compared("memory with rings and maps", [run.cost.memory for run in runs], measure.size),
        compared("start to report, less the workload", [run.until_report for run in runs],
                 measure.seconds),
    ])


def main(arguments: list[str]) -> None:
    started = recorders.start_to_exit(RECORDERS, rounds=3)
    held = recorders.time_held(
        {name: recorders.held_at(each, 30) for name, each in RECORDERS.items()}, rounds=3
    )
    print_rows("Any program, at 4,999 Hz", RECORDERS, [
        compared("a sample holds a thread 30 frames deep", list(held.values()), measure.seconds),
        compared("start to exit around `true`", list(started.values()), measure.seconds),
    ])
    for workload in measure.chosen_workloads(arguments):
        compare_on(workload)
