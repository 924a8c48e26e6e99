"""Recording uprobes and USDT probes."""

import os
import pathlib
import shutil
import signal

import pytest

from support.live import wait_until
from support.product import IN_GUEST, UNSPOOL, folded, info, run
from support.programs import program
from support.workers import (
    PROBED, RECORDING, WAIT_AT_GATE, WRITE, chain, every_call, gated, losses, record,
    record_passage, totals, worker_stacks, workers,
)

pytestmark = pytest.mark.privileged


def test_a_million_calls_from_four_threads():
    record("-e", PROBED, "--", *workers(threads=4, calls=250_000, rate=100_000))
    assert losses() == {}
    assert info(RECORDING)["samples"] == 1_000_000
    assert worker_stacks() == every_call(range(4), 250_000, "probed")


@pytest.mark.also_in_guest
def test_every_stack_is_right_when_programs_nest():
    calls = 2000 if IN_GUEST else 25_000
    # Until the C library's table is in, these events park half a gigabyte a second and more.
    record("-F", 5000, "-e", "cpu-clock", "-e", PROBED, "-e", WRITE, "--off-cpu",
           "--parking", "64M" if IN_GUEST else "512M", "--",
           *workers(threads=4, calls=calls, rate=100_000, writes=True))
    lost = {event["name"]: event["lost"] for event in info(RECORDING)["events"]}
    for event, leaf in ((PROBED, "probed"), (WRITE, "send_bytes")):
        stacks = worker_stacks("-e", event)
        assert set(stacks) == set(every_call(range(4), calls, leaf))
        assert stacks.total() + lost[event] == 4 * calls
    for event in ("cpu-clock", "off-cpu"):
        stacks = worker_stacks("-e", event)
        assert stacks.total() > 200
        for thread, frames in stacks:
            possible = [chain(thread, leaf) for leaf in ("probed", "sell", "send_bytes")]
            possible.append(("work", "pause_until"))
            assert frames in [whole[:len(frames)] for whole in possible], (event, thread)
    assert totals(worker_stacks("-e", "cpu-clock"), "probed").total() > 0
    in_programs = {name for stack in folded(RECORDING, "-e", "cpu-clock") for name in stack
                   if name.startswith("bpf_prog_")}
    assert IN_GUEST or "bpf_prog_unspool_on_probe" in in_programs


@pytest.mark.also_in_guest
def test_entry_return_and_usdt_at_once():
    events = {
        "uprobe:./workers:inner": (),
        "uretprobe:./workers:probed": (),
        "uprobe:./workers:probed+1": ("probed",),
        "usdt:./workers:shop:sale": ("sell",),
    }
    record("-e", ",".join(events), "--", *workers(threads=2, calls=300))
    assert [event["name"] for event in info(RECORDING)["events"]] == list(events)
    for event, leaves in events.items():
        assert worker_stacks("-e", event) == every_call(range(2), 300, *leaves), event


def test_stacks_pass_through_functions_with_return_probes():
    record("-e", "uretprobe:./workers:middle,uretprobe:./workers:inner", "-e", PROBED, "--",
           *workers(calls=300))
    assert worker_stacks("-e", PROBED) == every_call([0], 300, "probed")
    assert worker_stacks("-e", "uretprobe:./workers:inner") == {(0, chain(0)[:-1]): 300}
    assert worker_stacks("-e", "uretprobe:./workers:middle") == {(0, chain(0)[:-2]): 300}


@pytest.mark.also_in_guest
def test_forked_and_executed_children_are_followed():
    script = " ".join(workers(threads=2, calls=50, children=2))
    record("-e", PROBED, "--", "sh", "-c", f"{script} && {script}")
    assert worker_stacks() == every_call(range(2), 50 * 3 * 2, "probed")


@pytest.mark.parametrize("rate", ["-c", "-F"])
def test_a_rate_does_not_apply_to_probes(rate):
    record("-e", "page-faults", "-e", PROBED, rate, 10, "--", *workers(calls=500))
    assert worker_stacks("-e", PROBED) == every_call([0], 500, "probed")


@pytest.mark.parametrize("arguments", [["-e", PROBED], ["--off-cpu"]], ids=["probe", "off-cpu"])
def test_what_needs_the_kernel_unwinder_says_so(arguments):
    result = record("--unwind", "copy", *arguments, "--", *workers(), status=1)
    assert "--unwind kernel" in result.stderr


def test_demangled_names_and_overloads():
    shutil.copy(program("probed_names.cpp"), "names")
    record("-e", "uprobe:./names:scale", "-e", "usdt:./names:sale", "--", "./names")
    scaled = folded(RECORDING, "-e", "uprobe:./names:scale")
    assert list(scaled.values()) == [1, 1]
    assert all(stack[-2] == "main" and "scale<" in stack[-1] for stack in scaled)
    assert folded(RECORDING, "-e", "usdt:./names:sale").total() == 2


def test_other_processes_that_run_the_file_are_left_out():
    with gated(*workers(threads=2, calls=70)) as target, gated(*workers(calls=900)) as other:
        record_passage([target, other], "-e", PROBED, "-p", target.pid)
    assert worker_stacks() == every_call(range(2), 70, "probed")


def code_and_semaphore(pid):
    """The first byte of `probed`, and the USDT probe's counter, in a running process."""
    lines = [line.split() for line in run("nm", "--defined-only", "workers").stdout.splitlines()]
    places = {name: int(address, 16) for address, _, name in lines}
    base = int(pathlib.Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return [os.pread(memory.fileno(), 1, base + places[name])[0]
                for name in ("probed", "shop_sale_semaphore")]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_nothing_is_left_in_the_target(ending):
    push, breakpoint = 0x53, 0xCC
    with gated(*workers()) as target:
        events = f"{PROBED},usdt:./workers:shop:sale"
        with gated(UNSPOOL, "record", "-e", events, "-p", target.pid, "--", *WAIT_AT_GATE) as ours:
            assert code_and_semaphore(target.pid) == [breakpoint, 1]
            ours.process.send_signal(ending)
            ours.process.wait()
        wait_until(lambda: code_and_semaphore(target.pid) == [push, 0])


@pytest.mark.parametrize("event, words", [
    ("uprobe:./workers:probd", "did you mean probed"),
    ("usdt:./workers:shop:sail", "shop:sale"),
    ("cpu-clok", "did you mean cpu-clock"),
    ("sched:sched_swich", "did you mean sched:sched_switch"),
    ("software/config=999/", "software/config=999/"),
])
def test_a_bad_event_is_refused_before_anything_starts(event, words):
    workers()
    result = record("-e", "cpu-clock", "-e", event, "--", "touch", "started", status=None)
    assert result.returncode in (1, 2) and words in result.stderr
    assert os.listdir() == ["workers"]
