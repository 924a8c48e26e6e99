"""The recorder forgets processes that have exited."""

import contextlib
import itertools
import os
import pathlib
import re

import pytest

from support.product import UNSPOOL, folded, info
from support.workers import RECORDING, gated, losses, private_copy

ROUNDS = 10
PROCESSES = 2000


def footprint(pid):
    """The bytes of the recorder's own memory and of its BPF maps, and its descriptors."""
    folder = pathlib.Path(f"/proc/{pid}")
    own = int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]) * 1024
    maps, descriptors = 0, os.listdir(folder / "fdinfo")
    for descriptor in descriptors:
        with contextlib.suppress(FileNotFoundError):
            text = (folder / "fdinfo" / descriptor).read_text()
            maps += sum(map(int, re.findall(r"memlock:\s*(\d+)", text)))
    return own + maps, len(descriptors)


@pytest.mark.privileged
@pytest.mark.timeout(600)
def test_twenty_thousand_short_processes_leave_memory_flat():
    events = ["-e", "cpu-clock", "-F", 999, "-e", "sched:sched_process_exit", "--off-cpu"]
    command = [private_copy("churn"), ROUNDS, PROCESSES]
    with gated(UNSPOOL, "record", *events, "--", *command) as recorder:
        footprints = [footprint(recorder.pid)]
        for _ in range(ROUNDS - 1):
            recorder.open_gate()
            recorder.reach_gate()
            footprints.append(footprint(recorder.pid))
        recorder.open_gate()
        assert recorder.process.wait() == 0
    sizes, descriptors = zip(*footprints)
    # Bursts and new addresses raise the level at times. A leak would raise it in every round.
    growth = [after - before for before, after in itertools.pairwise(sizes[1:])]
    assert sorted(growth)[1] < 64 * PROCESSES and sum(growth) < 10 << 20, sizes
    assert min(descriptors[-3:]) <= max(descriptors[:3]), descriptors
    assert folded(RECORDING, "-e", "sched:sched_process_exit").total() == ROUNDS * PROCESSES + 1
    summary = info(RECORDING)
    assert set(losses()) <= {"nested-programs"}
    assert sum(summary["stacks"]["truncated"].values()) <= summary["samples"] / 1000
