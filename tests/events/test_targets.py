"""Choosing processes, threads and rates."""

import os
import pathlib
import resource
import subprocess

import pytest

from support.live import wait_until
from support.product import UNSPOOL, info, jsonl, run
from support.workers import (
    PROBED, RECORDING, WAIT_AT_GATE, WRITE, chain, events_for, every_call, gated, record,
    record_passage, recording_with, thread_names, totals, worker_stacks, workers,
)

pytestmark = pytest.mark.privileged
# One kind of event for each way of choosing tasks, and where a call meets it once.
EVENTS = {"page-faults/period=1/": "touch_page", PROBED: "probed", WRITE: "send_bytes"}
EVERY_KIND = ("-e", ",".join(EVENTS))
UNWINDERS = pytest.mark.parametrize("unwinder", ["kernel", "copy"])


def busy_workers(**options):
    return workers(calls=20, writes=True, faults=True, **options)


def assert_recorded(threads, calls):
    for event in events_for(info(RECORDING)["unwinder"], *EVENTS):
        leaf = EVENTS[event]
        counts = totals(worker_stacks("-e", event), leaf)
        assert sorted(counts) == sorted(threads), event
        # A thread's first allocation takes a few more faults.
        slack = calls // 2 if leaf == "touch_page" else 0
        assert all(calls <= count <= calls + slack for count in counts.values()), (event, counts)


@UNWINDERS
def test_a_list_of_processes(unwinder):
    command = busy_workers(threads=3)
    with gated(*command) as first, gated(*command) as second, gated(*command) as other:
        record_passage([first, second, other], *recording_with(unwinder, *EVENTS),
                       "-p", f"{first.pid},{second.pid},{first.pid}")
    assert {sample["pid"] for sample in jsonl(RECORDING)} == {first.pid, second.pid}
    assert_recorded(range(3), 40)


@UNWINDERS
def test_a_list_of_threads(unwinder):
    with gated(*busy_workers(threads=4)) as target:
        ids = target.thread_ids()
        record_passage([target], *recording_with(unwinder, *EVENTS),
                       "-t", f"{ids['worker-1']},{ids['worker-3']}")
    assert {sample["tid"] for sample in jsonl(RECORDING)} == {ids["worker-1"], ids["worker-3"]}
    assert_recorded([1, 3], 20)


@UNWINDERS
def test_children_of_an_attached_process_are_followed(unwinder):
    with gated(*busy_workers(threads=2, children=2)) as target:
        record_passage([target], *recording_with(unwinder, *EVENTS), "-p", target.pid)
    assert_recorded(range(2), 60)


@UNWINDERS
def test_no_inherit_leaves_out_children_but_not_threads(unwinder):
    record(*recording_with(unwinder, *EVENTS), "--no-inherit", "--",
           *busy_workers(threads=2, children=2))
    assert len({sample["pid"] for sample in jsonl(RECORDING)}) == 1
    assert_recorded(range(2), 20)


def test_recording_ends_with_the_process():
    with gated(*workers(calls=30)) as target:
        with subprocess.Popen([UNSPOOL, "record", "-e", PROBED, "-p", str(target.pid)]) as recorder:
            wait_until(lambda: os.path.exists(RECORDING))
            target.open_gate()
            target.open_gate()
            assert recorder.wait() == 0
    assert worker_stacks() == every_call([0], 30, "probed")
    assert info(RECORDING)["closed"]


def test_ids_are_those_of_the_recorders_pid_namespace():
    run("unshare", "--pid", "--fork", "--mount-proc", UNSPOOL, "record", *EVERY_KIND, "--off-cpu",
        "--", *busy_workers(threads=2, rate=1000))
    assert max(sample["tid"] for sample in jsonl(RECORDING)) < 100
    assert_recorded(range(2), 20)


@pytest.mark.parametrize("flag", ["-p", "-t"])
def test_a_target_that_does_not_exist(flag):
    beyond = pathlib.Path("/proc/sys/kernel/pid_max").read_text().strip()
    assert beyond in record(flag, beyond, status=1).stderr
    assert os.listdir() == []


@pytest.mark.parametrize("arguments, words", [
    (["-C", "8000"], "no CPU 8000"),
    (["-C", "1-"], "not a list of CPUs"),
    (["--cgroup", "nowhere"], "no cgroup nowhere"),
], ids=["cpu", "list", "cgroup"])
def test_a_cpu_or_cgroup_that_does_not_exist(arguments, words):
    result = record(*arguments, "--", "true", status=None)
    assert result.returncode in (1, 2) and words in result.stderr


def test_a_period_counts_events():
    record("-e", "page-faults", "-c", 10, "--", *workers(calls=2000, faults=True))
    stacks = worker_stacks()
    assert stacks[0, chain(0, "touch_page")] == pytest.approx(200, abs=1 + os.cpu_count())
    assert {sample["period"] for sample in jsonl(RECORDING)} == {10}


def test_user_and_kernel_modifiers():
    record("-e", "cpu-clock:u,cpu-clock:k", "--", *workers(calls=300_000, writes=True))
    for event, is_inside in (("cpu-clock:u", False), ("cpu-clock:k", True)):
        stacks = [[frame["function"] for frame in sample["frames"]]
                  for sample in jsonl(RECORDING, "-e", event)]
        assert len(stacks) > 10
        assert any("do_syscall_64" in stack for stack in stacks) == is_inside


@pytest.mark.parametrize("count", [1, 2])
def test_each_reader_thread_has_an_encoder(count):
    count = min(count, os.cpu_count())
    with gated(UNSPOOL, "record", "--threads", count, "--", *WAIT_AT_GATE) as recorder:
        names = list(thread_names(recorder.pid).values())
    assert names.count("usp-reader") == names.count("usp-encoder") == count
    record("--threads", count, *EVERY_KIND, "--", *busy_workers(threads=count, pin=True))
    assert_recorded(range(count), 20)


def limit_descriptors(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_the_descriptor_limit_is_raised_but_not_for_the_command():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with gated(*workers(threads=100, calls=3)) as target:
        result = record("-e", "cpu-clock", "-e", PROBED, "-p", target.pid, "--", "sh", "-c",
                        f"{target.passage()}; ulimit -n", preexec_fn=limit_descriptors(64, hard))
    assert worker_stacks("-e", PROBED) == every_call(range(100), 3, "probed")
    assert result.stdout == "64\n"


def test_a_descriptor_limit_that_cannot_be_raised_is_explained():
    with gated(*workers(threads=100)) as target:
        result = run("setpriv", "--bounding-set", "-sys_resource", UNSPOOL, "record", "-p",
                     target.pid, status=1, preexec_fn=limit_descriptors(100, 100))
    assert "ulimit -n" in result.stderr
    assert os.listdir() == ["workers"]
