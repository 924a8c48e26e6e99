"""The recorders that are compared, and how to measure one apart from the program that it runs."""

import contextlib
import ctypes
import dataclasses
import functools
import os
import pathlib
import re
import select
import subprocess
import time
from collections.abc import Mapping

import measure
from measure import DWARF, SAMPLING, UNSPOOL, Command

OURS: Command = (UNSPOOL, "record", *SAMPLING)
PERF_BARE: Command = ("perf", "record", *SAMPLING)
PERF: Command = (*PERF_BARE, *DWARF)
PROGRAMS = measure.ROOT / "bench" / "programs"
MEMORY_INTERVAL = 0.1


def around(recorder: Command, command: Command, output: pathlib.Path | None = None) -> Command:
    return (*recorder, "-o", output or measure.scratch() / "discarded", "--", *command)


def held_at(recorder: Command, frames: int) -> Command:
    return around(recorder, (measure.compile_program(PROGRAMS / "held.c"), str(frames), "200"))


def time_held(commands: Mapping[str, Command], rounds: int) -> dict[str, float]:
    """Seconds for which a sample holds its thread: the lowest median of alternating runs."""
    runs = measure.alternate({
        name: functools.partial(measure.run, command, capture=True)
        for name, command in commands.items()
    }, rounds)
    return {name: min(int(each.stdout) for each in usages) / 1e9 for name, usages in runs.items()}


def start_to_exit(recorders: Mapping[str, Command], rounds: int) -> dict[str, float]:
    commands = {name: around(recorder, ["true"]) for name, recorder in recorders.items()}
    return {name: usage.wall for name, usage in measure.compare(commands, rounds).items()}


@dataclasses.dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float  # of the recorder's own threads
    memory: int  # its resident set, rings and BPF maps, at their largest


def _memory(pid: int) -> int:
    folder = pathlib.Path(f"/proc/{pid}")
    total = 0
    # Kernels differ in whether mapped rings and maps are resident, so they are counted apart.
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", (folder / "smaps").read_text()):
        field = "Size" if "[perf_event]" in mapping else "Rss"
        size = re.search(rf"^{field}:\s*(\d+)", mapping, re.M)
        total += int(size[1]) * 1024 if size and "bpf-map" not in mapping else 0
    maps = {}
    for descriptor in (folder / "fdinfo").iterdir():
        if found := re.search(r"memlock:\s*(\d+)\nmap_id:\s*(\d+)", descriptor.read_text()):
            maps[found[2]] = int(found[1])
    return total + sum(maps.values())


def _own_cpu_time(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise measure.Failure(f"cannot read the CPU time of process {pid}")
    return time.clock_gettime(clock.value)


def cost_of(command: Command) -> Cost:
    """Runs a recorder to its end."""
    log = measure.scratch() / "stderr"
    started, memory = time.perf_counter(), 0
    with open(log, "wb") as errors, subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
    ) as recorder:
        with open(os.pidfd_open(recorder.pid)) as ending:
            while not select.select([ending], [], [], MEMORY_INTERVAL)[0]:
                with contextlib.suppress(OSError):
                    memory = max(memory, _memory(recorder.pid))
        cost = Cost(time.perf_counter() - started, _own_cpu_time(recorder.pid), memory)
    if recorder.returncode:
        raise measure.Failure(f"{command[0]} ended with {recorder.returncode}:\n{log.read_text()}")
    return cost


def perf_counts(path: pathlib.Path) -> tuple[int, int]:
    """Samples, and those that were lost."""
    text = measure.run(["perf", "report", "--stats", "-i", path], capture=True).stdout
    samples = re.search(r"\bSAMPLE events:\s*(\d+)", text)
    lost = re.search(r"stats:\n\s*SAMPLE events:.*\n\s*LOST_SAMPLES events:\s*(\d+)", text)
    if not samples:
        raise measure.Failure("perf recorded no samples; give a command that runs for longer")
    return int(samples[1]), int(lost[1]) if lost else 0
