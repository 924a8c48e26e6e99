"""Stacks that wait for their tables, and what happens to their processes meanwhile."""

import contextlib
import os
import pathlib
import shutil
import signal
import sys
import time

import pytest

from support.live import wait_until
from support.product import info, jsonl
from support.programs import program
from support.workers import (
    RECORDING, WRITE, every_call, gated, losses, private_copy, record, worker_stacks, workers,
)

pytestmark = pytest.mark.privileged


@pytest.fixture
def slow_tables(monkeypatch):
    """An environment in which tables but the C library's take until the file `go` exists."""
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    record("-e", WRITE, "--", *workers(writes=True))
    return {**os.environ, "LD_PRELOAD": str(program("events/slow_table.c", "-shared", "-fPIC"))}


def test_a_slow_table_keeps_only_its_own_stacks_parked(slow_tables):
    # The pool holds a third of the workers' stacks at most.
    script = (f"{sys.executable} -c 'print()'; until [ -e stalled ]; do sleep 0.01; done; "
              f"{' '.join(workers(calls=3000, rate=2000, writes=True))}; touch go")
    record("-e", WRITE, "--parking", "8M", "--", "sh", "-c", script, env=slow_tables)
    assert worker_stacks() == every_call([0], 3000, "send_bytes")
    summary = info(RECORDING)
    assert summary["stacks"]["complete"] == summary["samples"] > 3000


@contextlib.contextmanager
def mapper(background, *steps, **options):
    """Gives the target, its recorder, and a context after which tracking records have been lost."""
    @contextlib.contextmanager
    def unseen():
        recorder.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recorder.process.pid, os.WSTOPPED)
        yield
        flooder.pass_gate()
        recorder.process.send_signal(signal.SIGCONT)

    start = "taskset", "-c", 0, private_copy("mapper"), "gate"
    with gated(*start, *steps) as target, gated(*start, "flood", "gate", "map", "gate") as flooder:
        recorder = background.recorder("-e", WRITE, "--filter", "count == 7", "-m", "1M",
                                       "-p", f"{target.pid},{flooder.pid}", **options)
        yield target, recorder, unseen
        sent = steps.count("send") + 2 * steps.count("plugin")
        wait_until(lambda: recorder.status()["samples"] == sent)
        # A ring reports its losses with its next record.
        flooder.pass_gate()
        recorder.stop()
    assert "tracking" in losses()


def user_stacks():
    samples = sorted(jsonl(RECORDING), key=lambda sample: sample["time"])
    return [[frame["function"] for frame in sample["frames"] if frame["binary"] != "[kernel]"]
            for sample in samples]


def test_a_waiting_stack_keeps_a_library_that_is_unloaded_unseen(background, slow_tables):
    shutil.copy(program("events/large_plugin.c", "-shared", "-fPIC"), "plugin.so")
    with mapper(background, "plugin", "gate", env=slow_tables) as (target, _, unseen):
        target.pass_gate()
        wait_until(pathlib.Path("stalled").exists)
        with unseen():
            target.pass_gate()
        time.sleep(0.3)
        pathlib.Path("go").touch()
    assert {"send_bytes", "call_back", "main", "_start"} <= set(user_stacks()[0])


@pytest.mark.parametrize("last_change", ["map", "flood"], ids=["exit seen", "exit lost"])
def test_a_zombie_keeps_the_mappings_of_its_earlier_samples(background, last_change):
    steps = "send", "gate", "send", last_change, "send"
    with mapper(background, *steps) as (target, recorder, unseen):
        target.pass_gate()
        wait_until(lambda: recorder.status()["samples"])
        with unseen():
            target.open_gate()
            os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    first, second, parked = user_stacks()
    assert first == second and "send_bytes" in first
    assert "[unknown]" not in parked and parked == first[:len(parked)]
