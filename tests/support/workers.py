"""Records the programs in tests/programs/events, and knows the stacks that they must have."""

import collections
import contextlib
import os
import pathlib
import shutil
import subprocess

from support.product import folded, info, unspool
from support.programs import program

RECORDING = "unspool.spool"
GATED = {"GATED": "1"}
LEAVES = ("probed", "sell", "burn", "send_bytes", "touch_page")
FUNCTIONS = {"work", "middle", "inner", "pause_until", *LEAVES, *(f"caller_{n}" for n in range(4))}
PROBED = "uprobe:./workers:probed"
WRITE = "syscalls:sys_enter_write"
# As a recorder's command, this tells that recording has begun.
WAIT_AT_GATE = ("sh", "-c", "echo; read line")


def private_copy(name):
    """A probe changes every process that runs its file, so each test has a file of its own."""
    if not os.path.exists(name):
        shutil.copy(program(f"events/{name}.c"), name)
    return f"./{name}"


def workers(**options):
    return [private_copy("workers"), *(f"{name}={int(value)}" for name, value in options.items())]


def record(*arguments, **options):
    return unspool("record", *arguments, **options)


def chain(thread, *leaves):
    return ("work", f"caller_{thread % 4}", "middle", "inner", *leaves)


def worker_stacks(*arguments):
    """Counts by (worker's number, the program's own functions). No worker's stack may be cut."""
    counts = collections.Counter()
    for (comm, *frames), count in folded(RECORDING, *arguments).items():
        if comm.startswith("worker-"):
            assert not any(name.startswith("[truncated") for name in frames[:1]), frames
            own = tuple(name for name in frames if name in FUNCTIONS)
            counts[int(comm.removeprefix("worker-")), own] += count
    return counts


def events_for(unwinder, *events):
    """Those of the events that this unwinder can record."""
    return [event for event in events if unwinder == "kernel" or "probe:" not in event]


def recording_with(unwinder, *events):
    return ["--unwind", unwinder, "-e", ",".join(events_for(unwinder, *events))]


def every_call(threads, calls, *leaves):
    """What worker_stacks gives if each call was recorded once."""
    return {(thread, chain(thread, *leaves)): calls for thread in threads}


def totals(stacks, function):
    """Of worker_stacks, the count under `function` for each worker."""
    counts = collections.Counter()
    for (thread, frames), count in stacks.items():
        if function in frames:
            counts[thread] += count
    return counts


def losses():
    return {cause: count for cause, count in info(RECORDING)["losses"].items() if count}


def thread_names(pid):
    """By thread id, without those that end while they are listed."""
    names = {}
    for task in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names[int(task.name)] = (task / "comm").read_text().strip()
    return names


class Gated:
    """A program that stops at each gate() of staging.h."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def reach_gate(self):
        assert self.process.stdout.read(1) == b"\n", self.process.wait()

    def open_gate(self):
        self.process.stdin.write(b"\n")

    def pass_gate(self):
        self.open_gate()
        self.reach_gate()

    def passage(self):
        """Shell commands that open the gate and wait until the program is at the next."""
        ends = f"/proc/{os.getpid()}/fd"
        return (f"echo >{ends}/{self.process.stdin.fileno()}; "
                f"read line <{ends}/{self.process.stdout.fileno()}")

    def thread_ids(self):
        return {name: tid for tid, name in thread_names(self.pid).items()}


@contextlib.contextmanager
def gated(*command):
    """Gives the program once it is at its first gate."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    words = [str(word) for word in command]
    with subprocess.Popen(words, env={**os.environ, **GATED}, **pipes) as process:
        try:
            target = Gated(process)
            target.reach_gate()
            yield target
        finally:
            process.kill()


def record_passage(targets, *arguments, **options):
    """Records while programs that were there before run from one gate to the next."""
    script = "; ".join(target.passage() for target in targets)
    return record(*arguments, "--", "sh", "-c", script, **options)
