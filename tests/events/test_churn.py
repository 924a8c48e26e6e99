"""The recorder forgets processes that have exited, and gives back what a burst took."""

import contextlib
import itertools
import os
import pathlib
import re
import signal

import pytest

from support.live import wait_until
from support.product import UNSPOOL, folded, info
from support.workers import RECORDING, gated, losses, private_copy

ROUNDS = 10
PROCESSES = 2000


def own_memory(pid):
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024


def footprint(pid):
    """The bytes of the recorder's own memory and of its BPF maps, and its descriptors."""
    folder = pathlib.Path(f"/proc/{pid}")
    maps, descriptors = 0, os.listdir(folder / "fdinfo")
    for descriptor in descriptors:
        with contextlib.suppress(FileNotFoundError):
            text = (folder / "fdinfo" / descriptor).read_text()
            maps += sum(map(int, re.findall(r"memlock:\s*(\d+)", text)))
    return own_memory(pid) + maps, len(descriptors)


@pytest.mark.privileged
@pytest.mark.timeout(600)
def test_twenty_thousand_short_processes_leave_memory_flat():
    events = ["-e", "cpu-clock", "-F", 999, "-e", "sched:sched_process_exit", "--off-cpu"]
    command = [private_copy("churn"), ROUNDS, PROCESSES]
    with gated(UNSPOOL, "record", *events, "--", *command) as recorder:
        footprints = [footprint(recorder.pid)]
        for _ in range(ROUNDS - 1):
            recorder.pass_gate()
            footprints.append(footprint(recorder.pid))
        # The last round may have been a burst, whose memory comes back once it is calm.
        wait_until(lambda: footprint(recorder.pid)[0] < footprints[1][0] + (3 << 20), seconds=20)
        recorder.open_gate()
        assert recorder.process.wait() == 0
    sizes, descriptors = zip(*footprints)
    # Bursts and new addresses raise the level at times. A leak would raise it in every round.
    growth = [after - before for before, after in itertools.pairwise(sizes[1:])]
    assert sorted(growth)[1] < 64 * PROCESSES, sizes
    assert min(descriptors[-3:]) <= max(descriptors[:3]), descriptors
    assert folded(RECORDING, "-e", "sched:sched_process_exit").total() == ROUNDS * PROCESSES + 1
    summary = info(RECORDING)
    assert set(losses()) <= {"nested-programs"}
    assert sum(summary["stacks"]["truncated"].values()) <= summary["samples"] / 1000


@pytest.mark.privileged
def test_the_memory_that_a_stall_took_is_given_back():
    script = f"echo; read go; {private_copy('churn')} 1 {PROCESSES}"
    options = ["--off-cpu", "-m", "32M", "--symbols", "none"]
    with gated(UNSPOOL, "record", *options, "--", "sh", "-c", script) as recorder:
        wait_until(lambda: os.path.exists(RECORDING) and os.path.getsize(RECORDING) > 16)
        before = own_memory(recorder.pid)
        os.kill(recorder.pid, signal.SIGSTOP)
        recorder.pass_gate()
        os.kill(recorder.pid, signal.SIGCONT)
        wait_until(lambda: own_memory(recorder.pid) > before + (10 << 20))
        wait_until(lambda: own_memory(recorder.pid) < before + (8 << 20))
