"""Changes lose no sample and double none."""

import bisect
import collections
import contextlib
import itertools
import os
import pathlib
import subprocess
import time

import pytest

from support.live import CALLS_IN_A_BURST, PROBE, wait_until
from support.product import UNSPOOL, folded, info, jsonl
from support.programs import program
from support.workers import WRITE, gated

pytestmark = pytest.mark.privileged

SLOWEST = 1000
SLOW_FORKS = 40
TRACEPOINT = "syscalls:sys_enter_exit_group"


def running_time(runs):
    """A function from a time to how long the spinner had run by then."""
    starts = [start for start, _ in runs]
    before = list(itertools.accumulate((end - start for start, end in runs), initial=0))

    def until(moment):
        index = max(bisect.bisect_right(starts, moment) - 1, 0)
        return before[index] + max(min(moment, runs[index][1]) - runs[index][0], 0)

    return until


def gaps_in_periods(samples, runs):
    until = running_time(runs)
    times = sorted(until(sample["time"]) for sample in samples)
    return [(later - earlier) * SLOWEST / 1e9 for earlier, later in itertools.pairwise(times)]


def changes(bystander):
    for rate in itertools.cycle([2000, SLOWEST, 3000]):
        yield ["set-rate", "cpu-clock", rate]
        yield ["add-event", "page-faults", "add-pid", bystander, "set-rate", "cpu-clock", rate + 1]
        yield ["add-event", TRACEPOINT, "add-event", "off-cpu"]
        yield ["remove-pid", bystander, "remove-event", "page-faults"]
        yield ["remove-event", TRACEPOINT, "remove-event", "off-cpu", "set-rate", "cpu-clock", 1500]


def test_a_hundred_changes_lose_and_double_nothing(background):
    target, bystander = background.steady(), background.steady()
    recorder = background.recorder("-e", "cpu-clock", "-F", SLOWEST, "-e", PROBE, "-p", target.pid,
                                   "-o", "file.spool", "-o", "unix:stream")
    subscriber = background.start(UNSPOOL, "subscribe", "unix:stream", "-o", "copy.spool")
    wait_until(lambda: recorder.status()["outputs"][1]["subscribers"])
    target.spin()
    for change in itertools.islice(changes(bystander.pid), 100):
        target.send()
        recorder.ctl(*change)
    runs = target.finish()
    recorder.stop()
    assert subscriber.wait(60) == 0

    for path in ("file.spool", "copy.spool"):
        hits = jsonl(path, "-e", PROBE)
        by_task = collections.Counter(hit["tid"] for hit in hits)
        assert list(by_task.values()) == [CALLS_IN_A_BURST] * 100
        assert len({(hit["tid"], hit["time"]) for hit in hits}) == 40_000
        assert {tuple(frame["function"] for frame in hit["frames"][:2]) for hit in hits} == {
            ("probed", "burst")}

    ticks = jsonl("file.spool", "-e", "cpu-clock")
    assert set(by_task) <= {tick["tid"] for tick in ticks}, "a task born in a change was missed"
    spinning = [tick for tick in ticks if tick["tid"] == target.spinner]
    assert len({tick["period"] for tick in spinning}) >= 5
    # A busy machine delays a timer now and then, with or without a change.
    assert sum(gap > 2 for gap in gaps_in_periods(spinning, runs)) <= 2
    assert len(jsonl("file.spool", kind="change")) > 200


@pytest.mark.parametrize("unwinder", ["kernel", "copy", "fp"])
def test_weights_stay_right_across_rates(background, unwinder):
    target = background.steady()
    recorder = background.recorder("--unwind", unwinder, "-e", "cpu-clock", "-F", 200,
                                   "-p", target.pid)
    target.spin()
    for rate in (800, 200, 500):
        recorder.await_samples(100)
        recorder.ctl("set-rate", "cpu-clock", rate)
    recorder.await_samples(100)
    recorder.ctl("pause")
    with open(f"/proc/{target.spinner}/schedstat") as numbers:
        ran = int(numbers.read().split()[0])
    recorder.stop()
    ticks = [tick for tick in jsonl("unspool.spool") if tick["tid"] == target.spinner]
    assert {tick["period"] for tick in ticks} == {10**9 // rate for rate in (200, 500, 800)}
    assert sum(tick["period"] for tick in ticks) == pytest.approx(ran, rel=0.1)


def test_an_event_that_no_change_names_keeps_its_descriptors(background):
    def perf_ids():
        found = set()
        for link in pathlib.Path(f"/proc/{recorder.process.pid}/fd").iterdir():
            # Files come and go while tables and names are read.
            with contextlib.suppress(FileNotFoundError):
                if "perf_event" in os.readlink(link):
                    found.add(link.name)
        return found

    target = background.steady()
    recorder = background.recorder("-e", "cpu-clock", "-p", target.pid)
    before = perf_ids()
    recorder.ctl("add-event", "page-faults")
    recorder.ctl("set-period", "page-faults", 10)
    assert before < perf_ids()
    recorder.ctl("remove-event", "page-faults")
    assert before == perf_ids()


@pytest.mark.also_in_guest
@pytest.mark.parametrize("unwinder", ["kernel", "copy"])
def test_targets_come_and_go_with_their_children(background, unwinder):
    recorder = background.recorder("--unwind", unwinder, "-e", "cpu-clock", "-F", 499)
    target = background.steady()
    recorder.ctl("add-pid", target.pid)
    target.spin()
    recorder.await_samples()
    assert "already" in recorder.ctl("add-pid", target.spinner, status=2).stderr
    recorder.ctl("remove-pid", target.pid)
    removed = time.monotonic_ns()
    time.sleep(0.3)
    added = time.monotonic_ns()
    recorder.ctl("add-pid", target.spinner)
    recorder.await_samples()
    recorder.stop()
    times = [tick["time"] for tick in jsonl("unspool.spool") if tick["tid"] == target.spinner]
    assert min(times) < removed and max(times) > added
    assert not [moment for moment in times if removed < moment < added]
    summary = info("unspool.spool")
    assert summary["stacks"]["complete"] >= 0.97 * summary["samples"]


def test_a_pause_stops_counters_probes_and_waits(background):
    target = background.steady()
    recorder = background.recorder("-e", "cpu-clock", "-e", PROBE, "--off-cpu", "-p", target.pid)
    target.spin()
    recorder.ctl("pause")
    paused = time.monotonic_ns()
    assert recorder.status()["paused"]
    target.send()
    time.sleep(0.3)
    wait_until(lambda: all(has_ended(pid) for pid in children(target.pid) - {target.spinner}))
    resumed = time.monotonic_ns()
    recorder.ctl("resume")
    target.send()
    recorder.await_samples()
    target.finish()
    recorder.stop()
    assert sum(folded("unspool.spool", "-e", PROBE).values()) == CALLS_IN_A_BURST
    for event in ("cpu-clock", "off-cpu"):
        spans = [(each["time"], each["time"] + each["period"] * (event == "off-cpu"))
                 for each in jsonl("unspool.spool", "-e", event)]
        assert all(end < paused or start > resumed for start, end in spans)
        assert any(start > resumed for start, _ in spans)


def children(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as listed:
        return set(map(int, listed.read().split()))


def has_ended(pid):
    with open(f"/proc/{pid}/stat") as line:
        return line.read().split()[2] == "Z"


def test_a_probe_added_later_reaches_children_that_exist(background):
    target = background.steady()
    recorder = background.recorder("-e", "cpu-clock", "-p", target.pid,
                                   "-o", os.path.abspath("out.spool"),
                                   socket=os.path.abspath("control"), cwd="/")
    target.spin()
    recorder.ctl("add-event", PROBE, "add-event", "syscalls:sys_enter_write", "filter", "fd == 1")
    target.send()
    target.send()
    target.finish()
    recorder.stop()
    assert sum(folded("out.spool", "-e", PROBE).values()) == 2 * CALLS_IN_A_BURST
    assert {hit["pid"] for hit in jsonl("out.spool", "-e", "syscalls:sys_enter_write")} == {
        target.spinner}


def test_a_tracepoint_changes_its_filter_and_comes_back_at_once(background):
    with gated("sh", "-c", "while echo; read line; do echo a >&2; echo bc >&2; done") as target:
        recorder = background.recorder("-e", WRITE, "--filter", "count == 2", "-p", target.pid)
        target.pass_gate()
        recorder.ctl("remove-event", WRITE, "add-event", WRITE, "filter", "count == 3")
        target.pass_gate()
        for _ in range(3):
            recorder.ctl("remove-event", WRITE)
            recorder.ctl("add-event", WRITE, "filter", "count == 2")
        target.pass_gate()
        recorder.stop()
    assert [hit["fields"]["count"] for hit in jsonl("unspool.spool")] == [2, 3, 2]


@pytest.mark.parametrize("unwinder", ["kernel", "fp"])
def test_a_child_that_is_being_forked_during_a_change_is_recorded(background, unwinder):
    recorder = background.recorder("--unwind", unwinder, "-e", "cpu-clock", "-F", 999)
    target = start_forking(background)
    recorder.ctl("add-pid", target.pid)
    older = children(target.pid)
    recorder.ctl("set-rate", "cpu-clock", 1500)
    wait_until(lambda: len(children(target.pid)) == SLOW_FORKS)
    time.sleep(1)
    younger = set(map(int, target.communicate(timeout=60)[0].split())) - older
    recorder.stop()
    assert younger <= {sample["pid"] for sample in jsonl("unspool.spool")}


def test_attaching_during_a_fork_still_ends_with_the_processes(background):
    target = start_forking(background)
    recorder = background.start(UNSPOOL, "record", "-p", target.pid)
    wait_until(lambda: os.path.exists("unspool.spool"))
    target.communicate(timeout=60)
    assert recorder.wait(30) == 0


def start_forking(background):
    target = background.start(program("control/slow_forks.c"), SLOW_FORKS,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    target.stdout.readline()
    return target


@pytest.mark.parametrize("unwinder", ["kernel", "fp"])
def test_children_that_inherit_an_event_twice_count_once(background, unwinder):
    """A busy thread's first child after a change gets the event again, to be sure."""
    script = """echo; while [ ! -e go ]; do :; done
        sh -c 'sleep 1; for n in $(seq 40); do ls / >listed; done'; :"""
    target = background.start("sh", "-c", script, stdout=subprocess.PIPE)
    target.stdout.readline()
    recorder = background.recorder("--unwind", unwinder, "-e", "cpu-clock", "-F", 4000,
                                   "-p", target.pid)
    pathlib.Path("go").touch()
    target.wait(60)
    recorder.stop()
    times = collections.defaultdict(list)
    for sample in jsonl("unspool.spool"):
        times[sample["pid"]].append(sample["time"])
    first_gaps = [each[1] - each[0] for each in map(sorted, times.values()) if len(each) > 1]
    assert len(first_gaps) > 20 and sum(gap < 100_000 for gap in first_gaps) < 10
