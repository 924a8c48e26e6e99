"""Whole machines, cgroups, CPUs and kprobes, in a guest with eight CPUs."""

import contextlib
import os
import pathlib
import shutil
import time

import pytest

from support.product import folded, info, jsonl, unspool
from support.workers import (
    PROBED, RECORDING, WRITE, chain, events_for, every_call, gated, losses, private_copy, record,
    record_passage, recording_with, totals, worker_stacks, workers,
)

pytestmark = pytest.mark.guest
CLOCK = ("-e", "cpu-clock", "-F", 199)
HITS = {PROBED: "probed", WRITE: "send_bytes"}
CGROUPS = pathlib.Path("/sys/fs/cgroup")
UNWINDERS = pytest.mark.parametrize("unwinder", ["kernel", "copy"])
# Events for each CPU, with BPF and without, and events for each thread.
WAYS_TO_OPEN = pytest.mark.parametrize(
    "unwinder, target", [("kernel", ["-a"]), ("copy", ["-a"]), ("kernel", [])],
    ids=["all", "all-copy", "command"])


def one_on_each_cpu():
    return workers(threads=8, pin=True, calls=10, spin=10_000, writes=True)


def every_kind(unwinder):
    return [*CLOCK, *recording_with(unwinder, *HITS)]


def assert_recorded(unwinder, threads, calls):
    stacks = worker_stacks("-e", "cpu-clock")
    assert all(frames == chain(thread, "burn") for thread, frames in stacks if "burn" in frames)
    assert sorted(totals(stacks, "burn")) == list(threads)
    for event in events_for(unwinder, *HITS):
        assert worker_stacks("-e", event) == every_call(threads, calls, HITS[event]), event


@contextlib.contextmanager
def setting(path, value):
    path = pathlib.Path(path)
    former = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(former)


def online_file(cpu):
    return f"/sys/devices/system/cpu/cpu{cpu}/online"


def test_all_cpus_with_old_and_new_processes():
    with gated(*one_on_each_cpu()) as old:
        record("-a", "--threads", 3, *every_kind("kernel"), "--",
               "sh", "-c", f"{old.passage()}; {' '.join(one_on_each_cpu())}")
    assert_recorded("kernel", range(8), 20)
    writes = jsonl(RECORDING, "-e", WRITE, "--comm", "worker-*")
    places = {(sample["comm"], sample["cpu"]) for sample in writes}
    assert places == {(f"worker-{cpu}", cpu) for cpu in range(8)}
    assert set(losses()) <= {"nested-programs"}


@UNWINDERS
def test_all_cpus_follow_a_setuid_program(unwinder):
    command = workers(threads=1, calls=100, spin=30_000)
    os.chown(command[0], 65534, 65534)
    os.chmod(command[0], 0o4755)
    record("-a", "--unwind", unwinder, *CLOCK, "--", *command)
    stacks = worker_stacks("-e", "cpu-clock")
    assert {frames for _, frames in stacks if "burn" in frames} == {chain(0, "burn")}


def test_idle_samples_are_shown_only_on_request():
    record("-a", *CLOCK, "--duration", 1)
    shown, everything = folded(RECORDING), folded(RECORDING, "--idle")
    idle = everything - shown
    assert idle.total() > 0 and all(stack[0] == "swapper" for stack in idle)
    assert any("do_idle" in stack for stack in idle)
    assert not any(stack[0] == "swapper" for stack in shown)
    assert info(RECORDING)["stacks"]["kernel_only"] >= idle.total()


def test_waits_on_the_whole_machine():
    with gated(private_copy("waits"), "leave_waiter", "wait_at_gate"):
        record("-a", "--off-cpu", *CLOCK, "--", "./waits", "long_naps")
    waits = folded(RECORDING, "-e", "off-cpu", "--weight", "wall", "--idle")
    for function in ("wait_for_ever", "wait_at_gate", "long_naps", "kthreadd"):
        assert sum(time for stack, time in waits.items() if function in stack) > 150e6, function
    assert not any(stack[0] == "swapper" for stack in waits)


@WAYS_TO_OPEN
def test_a_list_of_cpus(unwinder, target):
    record(*target, "-C", "1,4-5", *every_kind(unwinder), "--", *one_on_each_cpu())
    assert_recorded(unwinder, [1, 4, 5], 10)


def new_cgroup(name):
    # As systemd does. Until the root enables some controller, its children get no perf_event.
    (CGROUPS / "cgroup.subtree_control").write_text("+pids")
    (CGROUPS / name).mkdir()
    return CGROUPS / name


@UNWINDERS
def test_a_cgroup_with_its_descendants_and_newcomers(unwinder):
    group = new_cgroup(f"shop-{unwinder}")
    (group / "till").mkdir()
    command = workers(threads=2, calls=10, spin=10_000, rate=100, writes=True)
    with gated(*command) as inside, gated(*command) as joiner, gated(*command) as outside:
        (group / "till/cgroup.procs").write_text(str(inside.pid))
        script = [f"echo {joiner.pid} >{group}/till/cgroup.procs",
                  *(each.passage() for each in (inside, joiner, outside))]
        # A full path, or one from the root of the hierarchy, as in /proc/PID/cgroup.
        name = group if unwinder == "kernel" else f"/{group.name}"
        record("--cgroup", name, *every_kind(unwinder), "--", "sh", "-c", "; ".join(script))
    assert {sample["pid"] for sample in jsonl(RECORDING)} == {inside.pid, joiner.pid}
    assert_recorded(unwinder, range(2), 20)


def test_newcomers_whose_threads_are_all_first_seen_at_once():
    group = new_cgroup("crowd")
    with contextlib.ExitStack() as stack:
        joiners = [stack.enter_context(gated(*workers(threads=8))) for _ in range(12)]
        script = [f"echo {each.pid} >{group}/cgroup.procs; {each.passage()}" for each in joiners]
        record("--cgroup", group, "-e", PROBED, "--", "sh", "-c", "; ".join(script))
    assert worker_stacks() == every_call(range(8), 12, "probed")


def test_a_target_that_leaves_a_target_cgroup_is_sampled_at_once(background):
    group = new_cgroup("left")
    target = background.steady()
    target.spin()
    (group / "cgroup.procs").write_text(str(target.spinner))
    recorder = background.recorder(*CLOCK, "-p", target.spinner)
    recorder.ctl("add-cgroup", group)
    recorder.await_samples(400)
    (CGROUPS / "cgroup.procs").write_text(str(target.spinner))
    left = time.monotonic_ns()
    recorder.await_samples(400)
    recorder.stop()
    # The cgroup's event is the newer one, and its rival would give way only after two seconds.
    assert any(left < sample["time"] < left + 1.5e9 for sample in jsonl(RECORDING))


def test_a_target_in_a_target_cgroup_is_sampled_at_once_after_a_setuid_exec(background):
    group = new_cgroup("setuid")
    os.chown(shutil.copy("/bin/sh", "other"), 65534, 65534)
    os.chmod("other", 0o4755)
    script = "until [ -e go ]; do :; done; exec ./other -c 'while :; do :; done'"
    target = background.start("sh", "-c", script)
    (group / "cgroup.procs").write_text(str(target.pid))
    recorder = background.recorder(*CLOCK, "--cgroup", group)
    recorder.ctl("add-pid", target.pid)
    recorder.await_samples(200)
    pathlib.Path("go").touch()
    recorder.await_samples(400)
    recorder.stop()
    # The kernel takes the process's own event away, which is the newer one.
    times = [sample["time"] for sample in jsonl(RECORDING)]
    assert max(later - earlier for earlier, later in zip(times, times[1:])) < 1.5e9


def test_waits_in_a_cgroup():
    group = new_cgroup("waiters")
    command = [private_copy("waits"), "leave_waiter", "wait_at_gate", "long_naps", "wait_at_gate"]
    with gated(*command) as inside, gated(*command) as outside:
        (group / "cgroup.procs").write_text(str(inside.pid))
        record_passage([inside, outside], "--cgroup", group, "--off-cpu", *CLOCK)
    assert {sample["pid"] for sample in jsonl(RECORDING)} == {inside.pid}
    functions = {name for stack in folded(RECORDING, "-e", "off-cpu") for name in stack}
    assert {"wait_for_ever", "wait_at_gate", "long_naps"} <= functions


def test_kprobes():
    record("-e", "kprobe:vfs_write,kretprobe:vfs_write", "--",
           *workers(threads=2, calls=50, writes=True, children=1))
    for event, top in (("kprobe:vfs_write", "vfs_write"), ("kretprobe:vfs_write", "ksys_write")):
        assert worker_stacks("-e", event) == every_call(range(2), 100, "send_bytes")
        stacks = folded(RECORDING, "-e", event)
        assert {stack[-1] for stack in stacks} == {top}
        assert all("ksys_write" in stack and "do_syscall_64" in stack for stack in stacks)


@WAYS_TO_OPEN
def test_cpus_that_come_and_go(unwinder, target):
    """CPU 2 starts offline, CPU 5 goes away and returns, and CPU 0 stays."""
    script = [f"echo 1 >{online_file(2)}", f"echo 0 >{online_file(5)}", "sleep 0.3",
              f"echo 1 >{online_file(5)}", "sleep 2", " ".join(one_on_each_cpu())]
    with setting(online_file(2), 0):
        record(*target, *every_kind(unwinder), "--", "sh", "-ec", "; ".join(script))
    assert_recorded(unwinder, range(8), 10)


@UNWINDERS
def test_throttling_is_counted_and_explained(unwinder):
    with setting("/proc/sys/kernel/perf_event_max_sample_rate", 250):
        result = record("--unwind", unwinder, "-e", "cpu-clock", "-c", 500_000, "--",
                        *workers(spin=300_000))
    assert info(RECORDING)["throttled"] > 0
    for text in (result.stderr, unspool("info", RECORDING).stdout):
        assert "throttled" in text and "-F" in text
