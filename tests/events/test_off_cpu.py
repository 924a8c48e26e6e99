"""Where threads wait, and for how long."""

import collections

import pytest

from support.product import folded, info, jsonl
from support.workers import (
    RECORDING, gated, private_copy, record, record_passage, worker_stacks, workers,
)

pytestmark = pytest.mark.privileged
MS = 1_000_000
CLOCK = ("-e", "cpu-clock", "-F", 1000)
TOLERANCE = 0.05


def record_steps(steps, *arguments):
    """The nanoseconds that each step took by the program's own clock."""
    output = record("--off-cpu", *CLOCK, *arguments, "--", private_copy("waits"), *steps).stdout
    return {name: int(time) for name, time in map(str.split, output.splitlines())}


def wall_time(*arguments):
    """Nanoseconds under each function."""
    times = collections.Counter()
    for stack, time in folded(RECORDING, "--weight", "wall", *arguments).items():
        times.update(dict.fromkeys(stack, time))
    return times


def spans(function):
    return [span for span in jsonl(RECORDING, "-e", "off-cpu")
            if any(frame["function"] == function for frame in span["frames"])]


def time_by_state(function):
    times = collections.Counter()
    for span in spans(function):
        times[span["wait"]] += span["period"]
    return times


def is_within(time, least, most):
    return least * (1 - TOLERANCE) <= time <= most * (1 + TOLERANCE)


def test_running_and_waiting_are_on_one_scale():
    took = record_steps(["run", "doze", "take_lock", "read_pipe"])
    both, running, waiting = wall_time(), wall_time("-e", "cpu-clock"), wall_time("-e", "off-cpu")
    # The timer runs on while a hypervisor has the CPU, but fires only once for all that time.
    stolen = max(took["stolen"], 0)
    assert is_within(running["run"], 300 * MS, 300 * MS + stolen)
    assert is_within(both["run"], took["run"] - stolen, took["run"])
    for step in ("doze", "take_lock", "read_pipe"):
        assert waiting[step] == pytest.approx(took[step], rel=TOLERANCE), step
    assert is_within(waiting["doze"], 900 * MS, took["doze"])
    assert waiting["do_nanosleep"] >= waiting["doze"] * 0.95
    assert info(RECORDING)["stacks"]["truncated"] == {}


@pytest.mark.also_in_guest
def test_spans_have_their_state():
    took = record_steps(["long_naps", "await_vfork", "share_cpu"])
    assert time_by_state("long_naps")["sleeping"] == pytest.approx(took["long_naps"], rel=TOLERANCE)
    assert time_by_state("await_vfork")["io"] > 90 * MS
    assert time_by_state("share_cpu")["preempted"] > 100 * MS


def test_short_waits_are_left_out():
    record_steps(["short_naps", "long_naps"], "--min-block", "50ms")
    assert min(span["period"] for span in jsonl(RECORDING, "-e", "off-cpu")) >= 50 * MS
    assert len(spans("long_naps")) == 3
    record_steps(["short_naps"], "--min-block", "0")
    assert sum(span["wait"] == "sleeping" for span in spans("short_naps")) >= 45


def test_a_threads_spans_never_overlap_each_other_or_its_samples():
    record_steps(["short_naps", "share_cpu", "short_naps"], "--min-block", "0")
    busy_until = collections.Counter()
    samples = sorted(jsonl(RECORDING), key=lambda sample: sample["time"])
    for sample in samples:
        assert sample["time"] >= busy_until[sample["tid"]], sample
        if sample["event"] == "off-cpu":
            busy_until[sample["tid"]] = sample["time"] + sample["period"]
    assert len(samples) > 400


def test_a_wait_that_lasts_until_exit_is_counted():
    took = record_steps(["leave_waiter", "long_naps"])
    assert wall_time()["wait_for_ever"] > took["long_naps"] * 0.7


def test_threads_that_wait_from_before_the_start_until_after_the_end():
    with gated(private_copy("waits"), "leave_waiter", "wait_at_gate") as target:
        record("--off-cpu", "-p", target.pid, "--duration", 0.5)
    for function, call in (("wait_for_ever", "pause"), ("wait_at_gate", "read")):
        span = max(spans(function), key=lambda span: span["period"])
        assert 450 * MS < span["period"] < 2500 * MS
        assert span["wait"] == "sleeping"
        assert any(frame["function"].endswith(f"sys_{call}") for frame in span["frames"])
    assert info(RECORDING)["stacks"]["truncated"] == {}


def test_hundreds_of_threads_that_are_waiting_at_the_start():
    with gated(*workers(threads=500)) as target:
        record("--off-cpu", "-p", target.pid, "--duration", 0.1)
    assert set(worker_stacks("-e", "off-cpu")) == {(thread, ("work",)) for thread in range(500)}


def test_waits_that_begin_before_the_start_or_end_after_it():
    with gated(private_copy("waits"), "wait_at_gate", "long_naps", "wait_at_gate") as target:
        record_passage([target], "--off-cpu", "--min-block", "0", "-p", target.pid)
    naps = [span["time"] for span in spans("long_naps") if span["wait"] == "sleeping"]
    gates = sorted(span["time"] for span in spans("wait_at_gate"))
    assert len(naps) == 3 and gates[0] < min(naps) and max(naps) < gates[-1]
