"""unspool pack beside xz, zstd and perf record -z. Arguments choose the workloads."""

import functools
import os
import pathlib
import re
import shlex
from collections.abc import Mapping, Sequence

import measure
from measure import UNSPOOL, Command, Usage, Workload

PACK: Command = (UNSPOOL, "pack")
ZSTD: Command = ("zstd", "-3", "-c")


def expect_round_trip(pack: pathlib.Path, original: pathlib.Path) -> None:
    measure.run(["bash", "-o", "pipefail", "-c", '"$0" unpack "$1" | cmp - "$2"', UNSPOOL, pack,
                 original])


def compress_corpus() -> None:
    folder = os.environ.get("UNSPOOL_CORPUS")
    files = sorted(pathlib.Path(folder).glob("perf-data/*.data")) if folder else []
    if not files:
        print("\nThe public recordings are left out: set UNSPOOL_CORPUS to their folder.")
        return
    output = measure.new_path()
    totals: dict[str, tuple[int, float]] = {}
    tools: Mapping[str, Command] = {"xz -6": ("xz", "-6", "-c"), "zstd -3": ZSTD, "pack": PACK}
    for name, command in tools.items():
        size, cpu = 0, 0.0
        for path in files:
            cpu += measure.run([*command, path], stdout=output).cpu
            size += output.stat().st_size
            if command is PACK:
                expect_round_trip(output, path)
        totals[name] = size, cpu
    original = measure.size(sum(path.stat().st_size for path in files))
    measure.print_table(
        f"{len(files)} public recordings, {original}, each compressed alone",
        ["tool", "bytes", "against xz -6", "CPU"],
        [
            [name, f"{size:,}", f"{size / totals['xz -6'][0] - 1:+.1%}", measure.seconds(cpu)]
            for name, (size, cpu) in totals.items()
        ],
    )


def count_records(pipeline: str) -> dict[str, int]:
    """By type, for the perf.data that a shell command writes to its standard output."""
    script = f"{pipeline} | perf report --stats -i -"
    return counts_in(measure.run(["bash", "-o", "pipefail", "-c", script], capture=True).stdout)


def counts_in(report: str) -> dict[str, int]:
    # The totals come first, then the same lines for each event.
    found = re.findall(r"^\s*(\w+) events:\s+(\d+)", report, re.MULTILINE)
    return {name: int(count) for name, count in reversed(found)}


def bytes_a_sample(compressed: pathlib.Path, recording: pathlib.Path) -> float:
    report = measure.run(["perf", "report", "--stats", "-i", recording], capture=True).stdout
    return compressed.stat().st_size / counts_in(report)["SAMPLE"]


def time_tools(recording: pathlib.Path, pack: pathlib.Path, zst: pathlib.Path) -> dict[str, Usage]:
    contenders = {
        "pack": functools.partial(measure.run, [*PACK, recording], stdout=pack),
        "zstd": functools.partial(measure.run, [*ZSTD, recording], stdout=zst),
        "unpack": functools.partial(measure.run, [UNSPOOL, "unpack", pack]),
    }
    runs = measure.alternate(contenders)
    return {name: measure.median_usage(each) for name, each in runs.items()}


def compress_stack_copies(workloads: Sequence[Workload]) -> None:
    sizes, speeds = [], []
    for workload in workloads:
        recording = measure.perf_recording(workload)
        with_z = measure.perf_recording(workload, *measure.DWARF, "-z")
        pack, zst = measure.new_path(), measure.new_path()
        used = time_tools(recording, pack, zst)
        expect_round_trip(pack, recording)
        ours, zstd = bytes_a_sample(pack, recording), bytes_a_sample(zst, recording)
        perf = bytes_a_sample(with_z, with_z)
        original = recording.stat().st_size
        sizes.append([workload.name, measure.size(original), f"{ours:.0f}", f"{zstd:.0f}",
                      f"{perf:.0f}", f"{zstd / ours:.2f}×", f"{perf / ours:.2f}×"])
        speeds.append([
            workload.name,
            *(f"{measure.size(original / each.cpu)}/s" for each in used.values()),
            f"{used['zstd'].cpu / used['pack'].cpu:.2f}×",
            f"{used['zstd'].wall / used['pack'].wall:.2f}×",
            measure.size(used["pack"].peak_memory),
        ])
    measure.print_table(
        "DWARF recordings: bytes a sample (perf record -z is a run of its own)",
        ["workload", "perf.data", "pack", "zstd -3", "perf -z", "gain on zstd", "gain on -z"],
        sizes,
    )
    measure.print_table(
        "DWARF recordings: bytes a second of CPU, and pack's speed over zstd -3's",
        ["workload", "pack", "zstd -3", "unpack", "by CPU", "by the clock", "pack's memory"],
        speeds,
    )


def record_live(workload: Workload, sink: str, output: pathlib.Path) -> None:
    quiet = ["sh", "-c", 'exec "$@" >/dev/null', "sh", *workload.command]
    record = shlex.join(["perf", "record", *measure.SAMPLING, *measure.DWARF, "-o-", "--", *quiet])
    measure.run(["bash", "-o", "pipefail", "-c", f"{record} | {sink}"], stdout=output)


def keep_up(workloads: Sequence[Workload]) -> None:
    program, output = shlex.quote(str(UNSPOOL)), measure.new_path()
    sinks = {"pack": (f"{program} pack", f"{program} unpack"), "zstd -3": ("zstd -3", "zstd -d")}
    rows = []
    for workload in workloads:
        row = [workload.name]
        for sink, inverse in sinks.values():
            record_live(workload, sink, output)
            counts = count_records(f"{inverse} < {shlex.quote(str(output))}")
            row += [f"{counts['SAMPLE']:,}", f"{counts.get('LOST', 0):,}"]
        rows.append(row)
    measure.print_table(
        "Behind a live perf record -F 4999 --call-graph dwarf -o - (a loss is a LOST record)",
        ["workload", *(f"{name}: {what}" for name in sinks for what in ("samples", "losses"))],
        rows,
    )


def main(arguments: list[str]) -> None:
    workloads = measure.chosen_workloads(arguments)
    compress_corpus()
    compress_stack_copies(workloads)
    keep_up(workloads)
