"""Under overload, every hit is a sample or a counted loss."""

import contextlib
import ctypes
import glob
import os
import pathlib
import subprocess
import time

import pytest

from support.live import wait_until
from support.product import UNSPOOL, info, jsonl, unspool
from support.workers import (
    PROBED, RECORDING, WRITE, every_call, gated, losses, private_copy, record,
    thread_names, worker_stacks, workers,
)

pytestmark = pytest.mark.privileged


def record_while_stopped(target, *arguments):
    """Stops the recorder while the target works."""
    script = f"kill -STOP $PPID; {target.passage()}; kill -CONT $PPID"
    return record(*arguments, "-p", target.pid, "--", "sh", "-c", script)


@pytest.mark.parametrize("unwinder, event", [("kernel", PROBED), ("copy", WRITE)])
def test_a_full_ring(unwinder, event):
    started = time.monotonic_ns()
    with gated(*workers(threads=4, calls=2000, writes=True)) as target:
        result = record_while_stopped(target, "--unwind", unwinder, "-e", event, "-m", 16)
    summary = info(RECORDING)
    # The program also writes a line at its last gate.
    assert summary["samples"] + summary["lost"] == 8000 + (event == WRITE)
    assert summary["samples"] > 0 and losses()["ring-full"] > 0
    notes = jsonl(RECORDING, kind="loss")
    assert sum(note["count"] for note in notes) == summary["lost"]
    assert all(started < note["time"] < time.monotonic_ns() for note in notes)
    for text in (result.stderr, unspool("info", RECORDING).stdout):
        assert "ring-full" in text and "-m" in text


def test_four_threads_as_fast_as_they_can():
    record("-e", PROBED, "-m", 2, "--", *workers(threads=4, calls=100_000))
    stacks = worker_stacks()
    assert set(stacks) == set(every_call(range(4), 100_000, "probed"))
    assert stacks.total() + info(RECORDING)["lost"] == 400_000


def test_an_output_that_stalls_never_holds_up_the_target():
    script = f"{' '.join(workers(calls=800_000, writes=True))}; touch done"
    command = [UNSPOOL, "record", "-e", WRITE, "-z", "0", "-o", "-", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as recorder:
        wait_until(pathlib.Path("done").exists, seconds=150)
        pathlib.Path(RECORDING).write_bytes(recorder.stdout.read())
    summary = info(RECORDING)
    assert summary["samples"] + summary["lost"] == 800_000
    assert losses()["queue-full"] > 0


def test_an_output_that_stalls_holds_up_neither_changes_nor_other_outputs(background):
    script = f"{' '.join(workers(calls=200_000, writes=True))}; touch done; exec sleep 600"
    recorder = background.recorder("-e", WRITE, "-z", 0, "--backlog", "4M", "-o", "-",
                                   "-o", "other", "--", "sh", "-c", script, stdout=subprocess.PIPE)
    wait_until(pathlib.Path("done").exists, seconds=150)
    recorder.ctl("mark", "stalled", "rotate")
    assert recorder.status()["outputs"][0]["missed"] > 0
    with open(RECORDING, "wb") as copy:
        reader = background.start("cat", stdin=recorder.process.stdout, stdout=copy)
    recorder.stop()
    reader.wait()
    unspool("merge", *glob.glob("other*"), "-o", "whole")
    stalled, whole = info(RECORDING), info("whole")
    for summary in stalled, whole:
        assert summary["closed"] and summary["samples"] + summary["lost"] == 200_000
    missed = whole["samples"] - stalled["samples"]
    assert 0 < missed == stalled["losses"]["queue-full"] - whole["losses"].get("queue-full", 0)
    assert f"lacks {missed:,} samples" in recorder.process.stderr.read()
    assert [mark["text"] for mark in jsonl(RECORDING, kind="mark")] == ["stalled"]


def test_a_full_parking_pool():
    script = f"kill -STOP $PPID; {' '.join(workers(calls=1000))}; kill -CONT $PPID"
    result = record("-e", PROBED, "--parking", "1M", "--", "sh", "-c", script)
    summary = info(RECORDING)
    assert summary["samples"] + summary["lost"] == 1000
    assert summary["stacks"]["complete"] > 10
    cut = summary["stacks"]["truncated"].get("parking-full", 0)
    assert cut + losses().get("parking-full", 0) == 1000 - summary["stacks"]["complete"] > 0
    assert "--parking" in result.stderr


@contextlib.contextmanager
def threads_held(pid, names):
    seize, interrupt, detach, all_threads = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    tids = [tid for tid, name in thread_names(pid).items() if name in names]
    assert len(tids) >= len(names)
    for tid in tids:
        assert not ptrace(seize, tid, None, None) and not ptrace(interrupt, tid, None, None)
        os.waitpid(tid, all_threads)
    try:
        yield
    finally:
        for tid in tids:
            ptrace(detach, tid, None, None)


def test_the_parking_pool_grows_while_no_stack_is_finished(background):
    # For a probe, a pool on two CPUs starts with 16,384 pages. Each stack takes two or more.
    script = f"echo; read go; {' '.join(workers(calls=10_000, rate=4000))}; echo; read go"
    recorder = background.start(UNSPOOL, "record", "-e", PROBED, "-o", RECORDING, "sh", "-c",
                                script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    recorder.stdout.readline()
    with threads_held(recorder.pid, {"usp-tracker", "usp-encoder"}):
        print(file=recorder.stdin, flush=True)
        while recorder.stdout.readline().strip():
            continue
    recorder.communicate("\n", timeout=120)
    assert worker_stacks() == every_call([0], 10_000, "probed")


@pytest.mark.parametrize("ring, is_enough", [("1M", False), ("16M", True)])
def test_lost_tracking_records_are_counted_and_a_larger_ring_cures_it(ring, is_enough):
    script = (f"kill -STOP $PPID; {private_copy('churn')} 1 2000; kill -CONT $PPID; "
              f"sleep 0.2; {' '.join(workers(calls=100, rate=1000))}")
    record("-e", PROBED, "-m", ring, "--", "taskset", "-c", 0, "sh", "-c", script)
    assert list(losses()) == ([] if is_enough else ["tracking"])
    assert worker_stacks() == every_call([0], 100, "probed")


def test_clock_samples_that_a_tracepoint_suppresses_are_counted():
    result = record("-F", 5000, "-e", "cpu-clock", "-e", WRITE, "--",
                    "perf", "stat", "-x,", "-o", "counts", "-e", "task-clock",
                    *workers(calls=200_000, writes=True))
    milliseconds = float(pathlib.Path("counts").read_text().splitlines()[-1].split(",")[0])
    clock = info(RECORDING)["events"][0]
    taken = worker_stacks("-e", "cpu-clock").total()
    assert taken + clock["lost"] == pytest.approx(5 * milliseconds, rel=0.1)
    assert not clock["lost"] or "nested-programs" in result.stderr
