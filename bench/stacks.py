"""The share of whole stacks in a parallel build, and in Node.js, rustc and Java at work.

Arguments are quoted commands to measure instead. A runtime that is not installed is left out.
"""

import shutil

import measure
from measure import Workload

BY_DEFAULT = False
SOURCES = measure.ROOT / "bench" / "runtimes"


def parallel_build() -> Workload:
    folder = measure.new_path()
    measure.run(["meson", "setup", folder, measure.ROOT], env={"CC": "gcc"})
    return Workload("building unspool", ("ninja", "-C", str(folder), "-j", "8", "unspool"))


def runtimes() -> list[Workload]:
    return [
        Workload("Node.js", ("node", f"{SOURCES}/work.js")),
        Workload("rustc", ("rustc", "-O", f"{SOURCES}/work.rs", "-o", str(measure.new_path()))),
        Workload("Java", ("java", "-XX:+PreserveFramePointer", f"{SOURCES}/Work.java")),
    ]


def row(workload: Workload) -> list[object]:
    if not shutil.which(workload.command[0]):
        return [workload.name, "-", "-", "-", "not installed"]
    found = measure.info(measure.unspool_recording(workload))
    whole, cut = found["stacks"]["complete"], found["stacks"]["truncated"]
    reasons = ", ".join(f"{count} {reason}" for reason, count in cut.items())
    share = measure.percent(whole, whole + sum(cut.values()))
    return [workload.name, f"{found['samples']:,}", found["lost"], share, reasons or "-"]


def main(arguments: list[str]) -> None:
    chosen = measure.chosen_workloads(arguments) if arguments else [parallel_build(), *runtimes()]
    measure.print_table("Whole stacks", ["", "samples", "lost", "whole", "cut"], map(row, chosen))
