"""What recording costs the target, the recorder and bystanders. Arguments choose among PARTS."""

import contextlib
import functools
import shlex
import subprocess
from collections.abc import Callable, Iterator

import measure
import recorders
from measure import UNSPOOL, Command, seconds
from recorders import OURS, PERF, PERF_BARE

ATTACHED_SECONDS = 12
REPEATS = {"getppid": 1_000_000, "mmap": 100_000, "switch": 30_000}
CLOCK_RATES = (5_000, 10_000, 20_000, 30_000, 40_000, 50_000)
# perf's reading of build IDs at the end takes longer than these short runs, and changes no figure.
QUICK_EXIT = ("--no-buildid", "--no-bpf-event")


@contextlib.contextmanager
def in_background(command: Command) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def holding() -> None:
    contenders = {
        "unspool": OURS,
        "perf, DWARF": (*PERF, *QUICK_EXIT),
        "perf -g": (*PERF_BARE, "-g", *QUICK_EXIT),
        "perf, no stack": (*PERF_BARE, *QUICK_EXIT),
    }
    held = recorders.time_held(contenders, frames=30, rounds=9)
    measure.print_table(
        "Median time for which a sample holds a thread 30 frames deep, best of nine runs",
        ["", "time", "of perf's with DWARF"],
        [[name, seconds(time), measure.ratio(time, held["perf, DWARF"])]
         for name, time in held.items()],
    )
    rows = []
    for frames in (10, 100, 1000):
        time = recorders.time_held({"unspool": OURS}, frames, rounds=3)["unspool"]
        rows.append([f"{frames:,}", seconds(time), seconds(time - held["perf, no stack"])])
    measure.print_table("The walk in the kernel", ["frames", "held", "beyond no stack"], rows)


def attached() -> None:
    endless = (*measure.PYTHON.command[:-1], "1000000")
    pause = ("sleep", str(ATTACHED_SECONDS))
    with in_background(endless) as pid:
        ours, perf = (
            recorders.cost_of(recorders.around((*recorder, "-p", str(pid)), pause)).cpu
            for recorder in ((*OURS, "--symbols", "none"), PERF)
        )
    started = recorders.start_to_exit({"unspool": OURS, "perf": PERF}, rounds=3)
    figures = {
        f"CPU, attached to Python for {ATTACHED_SECONDS} s with `--symbols none`": (ours, perf),
        "start to exit around `true`": (started["unspool"], started["perf"]),
    }
    measure.print_table(
        "The recorder", ["", "unspool", "perf", "of perf's"],
        [[name, *map(seconds, pair), measure.ratio(*pair)] for name, pair in figures.items()],
    )


def loops() -> None:
    program = shlex.quote(str(measure.compile_program(recorders.PROGRAMS / "repeat.c")))
    script = ("sh", "-ec", "; ".join(f"{program} {name} {REPEATS[name]}" for name in REPEATS))
    with in_background(["sleep", "1000"]) as sleeper:
        elsewhere = ("-p", str(sleeper))
        commands = {"not recorded": script} | {
            name: recorders.around(recorder, script) for name, recorder in {
                "target of unspool": OURS,
                "target of perf": (*PERF, *QUICK_EXIT),
                "target of unspool --off-cpu": (*OURS, "--off-cpu"),
                "bystander of unspool": (*OURS, *elsewhere),
                "bystander of unspool --off-cpu": (*OURS, "--off-cpu", *elsewhere),
            }.items()
        }
        runs = measure.alternate({
            name: functools.partial(measure.run, command, capture=True)
            for name, command in commands.items()
        })
    rows = []
    for name, usages in runs.items():
        columns = zip(*(map(float, usage.stdout.split()) for usage in usages))
        rows.append([name, *(seconds(min(column) / 1e9) for column in columns)])
    measure.print_table("CPU time of one turn of a loop, best of three runs",
                        ["", "getppid", "mmap and munmap", "pipe round trip"], rows)


def rates() -> None:
    path, rows = measure.new_path(), []
    spinner = (measure.compile_program(recorders.PROGRAMS / "held.c"), "30", "450")
    for rate in CLOCK_RATES:
        recorder = (UNSPOOL, "record", "-e", "cpu-clock", "-F", str(rate))
        measure.run(recorders.around(recorder, spinner, path))
        info = measure.info(path)
        rows.append([f"cpu-clock at {rate:,} Hz", f"{info['samples'] / 0.5:,.0f}", info["lost"],
                     info["throttled"]])
        if info["lost"] or info["throttled"]:
            break
    program, calls = measure.compile_program(recorders.PROGRAMS / "repeat.c"), 500_000
    probe = (UNSPOOL, "record", "-e", f"uprobe:{program}:probed")
    usage = measure.run(recorders.around(probe, (program, "call", str(calls)), path), capture=True)
    info = measure.info(path)
    rate_held = info["samples"] / (calls * float(usage.stdout) / 1e9)
    rows.append(["a uprobe in a tight loop", f"{rate_held:,.0f}", info["lost"], info["throttled"]])
    measure.print_table("Rising rates on one thread, until samples are lost",
                        ["", "samples a second", "lost", "throttled"], rows)


PARTS: dict[str, Callable[[], None]] = {
    part.__name__: part for part in (holding, attached, loops, rates)
}


def main(arguments: list[str]) -> None:
    # Other arguments are commands, for the topics that record them.
    for name in [name for name in arguments if name in PARTS] or PARTS:
        PARTS[name]()
