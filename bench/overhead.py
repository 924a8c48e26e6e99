"""What recording costs the target, the recorder and bystanders. Arguments choose among PARTS."""

import contextlib
import functools
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

import measure
import recorders
from measure import UNSPOOL, Command, seconds
from recorders import OURS, PERF, PERF_BARE

ATTACHED_SECONDS = 12
REPEATS = {"getppid": 1_000_000, "mmap": 100_000, "switch": 30_000}
# The kernel's clock goes no faster than the last.
CLOCK_RATES = (5_000, 20_000, 40_000, 60_000, 80_000, 100_000)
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
    depths = {f"{frames:,}": recorders.held_at(OURS, frames) for frames in (10, 100, 1000)}
    held = recorders.time_held(
        {name: recorders.held_at(each, 30) for name, each in contenders.items()} | depths, rounds=9
    )
    measure.print_table(
        "Median time for which a sample holds a thread 30 frames deep, best of nine runs",
        ["", "time", "of perf's with DWARF"],
        [[name, seconds(held[name]), measure.ratio(held[name], held["perf, DWARF"])]
         for name in contenders],
    )
    measure.print_table(
        "The walk in the kernel, best of nine runs", ["frames", "held", "beyond no stack"],
        [[name, seconds(held[name]), seconds(held[name] - held["perf, no stack"])]
         for name in depths],
    )


def attached() -> None:
    endless = (*measure.PYTHON.command[:-1], "1000000")
    pause = ("sleep", str(ATTACHED_SECONDS))
    contenders = {"unspool": (*OURS, "--symbols", "none"), "perf": PERF}
    with in_background(endless) as pid:
        def cpu_of(recorder: Command) -> float:
            return recorders.cost_of(recorders.around((*recorder, "-p", str(pid)), pause)).cpu

        cpu = measure.alternate(
            {name: functools.partial(cpu_of, each) for name, each in contenders.items()}
        )
    started = recorders.start_to_exit({"unspool": OURS, "perf": PERF}, rounds=3)
    label = f"CPU, attached to Python for {ATTACHED_SECONDS} s with `--symbols none`"
    figures = {
        label: (statistics.median(cpu["unspool"]), statistics.median(cpu["perf"])),
        "the same, the best run of each": (min(cpu["unspool"]), min(cpu["perf"])),
        "start to exit around `true`": (started["unspool"], started["perf"]),
    }
    measure.print_table(
        "The recorder, median of three alternating runs", ["", "unspool", "perf", "of perf's"],
        [[name, *map(seconds, pair), measure.ratio(*pair)] for name, pair in figures.items()],
    )


def changes() -> None:
    socket = measure.new_path()
    program = measure.compile_program(recorders.PROGRAMS / "repeat.c")
    controlled = (*OURS, "--control", socket, "-o", measure.new_path())
    with in_background((program, "getppid", str(2**40))) as pid, in_background(controlled):
        while not socket.exists():
            time.sleep(0.1)
        probe = f"uprobe:{program}:probed"
        requests = {
            "add a process": ("add-pid", str(pid)),
            "lower the rate": ("set-rate", "cpu-clock", "999"),
            "raise the rate": ("set-rate", "cpu-clock", "4999"),
            "add a probe": ("add-event", probe),
            "remove the probe": ("remove-event", probe),
            "remove the process": ("remove-pid", str(pid)),
        }
        took = measure.compare(
            {name: (UNSPOOL, "ctl", socket, *words) for name, words in requests.items()}, rounds=9
        )
    measure.print_table("`unspool ctl` from start to exit, median of nine runs", ["", "time"],
                        [[name, seconds(usage.wall)] for name, usage in took.items()])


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
    part.__name__: part for part in (holding, attached, changes, loops, rates)
}


def main(arguments: list[str]) -> None:
    # Other arguments are commands, for the topics that record them.
    for name in [name for name in arguments if name in PARTS] or PARTS:
        PARTS[name]()
