"""Recording tracepoints, with their fields and filters."""

import collections
import os
import pathlib

import pytest

from support.events import WITH_TRACEFS, WITHOUT_TRACEFS
from support.product import UNSPOOL, folded, info, jsonl, run
from support.workers import (
    RECORDING, WRITE, every_call, gated, record, record_passage, worker_stacks, workers,
)

pytestmark = pytest.mark.privileged
UNWINDERS = pytest.mark.parametrize("unwinder", ["kernel", "copy"])


def written():
    """Counts by (thread name, descriptor, size)."""
    return collections.Counter(
        (sample["comm"], sample["fields"]["fd"], sample["fields"]["count"])
        for sample in jsonl(RECORDING)
    )


@UNWINDERS
def test_every_hit_has_its_stack_and_fields(unwinder):
    record("--unwind", unwinder, "-e", WRITE, "--", *workers(threads=2, calls=100, writes=True))
    assert worker_stacks() == every_call(range(2), 100, "send_bytes")
    assert written() == {(f"worker-{n}", 100 + n, size): 1 for n in (0, 1) for size in range(100)}


@UNWINDERS
def test_a_filter_belongs_to_the_event_before_it(unwinder):
    record("--unwind", unwinder, "-e", WRITE, "--filter", "fd == 101 && (count < 2 || count > 97)",
           "-e", "syscalls:sys_exit_write", "--filter", "ret == 50",
           "--", *workers(threads=2, calls=100, writes=True))
    fields = [sample["fields"] for sample in jsonl(RECORDING, "-e", WRITE)]
    assert sorted((each["fd"], each["count"]) for each in fields) == [
        (101, 0), (101, 1), (101, 98), (101, 99),
    ]
    assert worker_stacks("-e", "syscalls:sys_exit_write") == every_call(range(2), 1, "send_bytes")


@pytest.mark.also_in_guest
@UNWINDERS
def test_one_tracepoint_under_several_names_has_a_filter_for_each(unwinder):
    events = [word for size in (1, 2, 3)
              for word in ("-e", f"{WRITE}/name=below-{size}/", "--filter", f"count < {size}")]
    record("--unwind", unwinder, *events, "--", *workers(threads=2, calls=5, writes=True))
    for size in (1, 2, 3):
        assert worker_stacks("-e", f"below-{size}") == every_call(range(2), size, "send_bytes")


@pytest.mark.also_in_guest
def test_text_fields_are_stored_and_filtered():
    long_name = pathlib.Path("a" * 200, "b" * 200, "wanted")
    long_name.parent.mkdir(parents=True)
    long_name.symlink_to("/bin/true")
    record("-e", "sched:sched_process_exec", "--filter", 'filename ~ "*/wanted"', "--",
           "sh", "-c", f"/bin/true; {long_name}; /bin/true")
    [sample] = jsonl(RECORDING)
    assert sample["fields"]["filename"] == str(long_name)
    assert sample["fields"]["pid"] == sample["pid"]


def test_text_beyond_the_size_of_a_record_is_visibly_cut():
    path = "/bin" + "/." * 2040 + "/true"
    record("-e", "sched:sched_process_exec", "--", "sh", "-c", path)
    stored = jsonl(RECORDING)[-1]["fields"]["filename"]
    assert len(stored) > 2000 and stored == path[:len(stored) - 3] + "..."


@pytest.mark.parametrize("arguments, words", [
    (["-e", WRITE, "--filter", "cuont > 1"], f"{WRITE}: filter"),
    (["-e", WRITE, "--filter", "count >"], "filter"),
    (["-e", "cpu-clock", "--filter", "count > 1"], "tracepoint"),
    (["--filter", "count > 1"], "tracepoint"),
], ids=["field", "syntax", "counter", "alone"])
def test_a_bad_filter_is_refused_before_anything_starts(arguments, words):
    assert words in record(*arguments, "--", "touch", "started", status=2).stderr
    assert os.listdir() == []


def test_a_pattern_gives_an_event_for_each_match():
    record("-e", "syscalls:sys_*_write", "--", *workers(calls=7, writes=True))
    counts = {event["name"]: event["samples"] for event in info(RECORDING)["events"]}
    assert counts[WRITE] == counts["syscalls:sys_exit_write"] == 7


def test_a_tracepoint_inside_the_kernel_has_both_stacks():
    record("-e", "sched:sched_switch", "--", *workers(calls=250, rate=2500))
    paused = [stack for stack in folded(RECORDING) if "pause_until" in stack]
    assert any("do_nanosleep" in stack[stack.index("pause_until"):] for stack in paused)
    assert not [name for stack in paused for name in stack if name.startswith("bpf_prog")]


def test_other_processes_are_left_out():
    command = workers(calls=40, writes=True)
    with gated(*command) as target, gated(*command) as other:
        record_passage([target, other], "-e", WRITE, "-p", target.pid)
    assert {sample["pid"] for sample in jsonl(RECORDING)} == {target.pid}
    assert worker_stacks() == every_call([0], 40, "send_bytes")


def test_tracefs_need_not_be_mounted():
    script = '"$@" && ! grep tracefs /proc/self/mounts'
    run(*WITHOUT_TRACEFS, "sh", "-c", script, "sh", UNSPOOL, "record", "-e", WRITE, "--off-cpu",
        "--", *workers(calls=100, rate=1000, writes=True))
    assert worker_stacks("-e", WRITE) == every_call([0], 100, "send_bytes")
    assert (0, ("work", "pause_until")) in worker_stacks("-e", "off-cpu")


@pytest.mark.parametrize("are_ours", [True, False], ids=["same-process", "other-process"])
def test_perf_and_a_second_recorder_still_see_every_hit(are_ours):
    with gated(*workers()) as idle:
        target = [] if are_ours else ["-p", idle.pid]
        run(*WITH_TRACEFS, UNSPOOL, "record", "-o", "first", "-e", WRITE, *target, "--",
            UNSPOOL, "record", "-e", WRITE, "--",
            "perf", "stat", "-x,", "-o", "counts", "-e", WRITE, *workers(calls=500, writes=True))
    assert f"\n500,,{WRITE}," in pathlib.Path("counts").read_text()
    assert worker_stacks() == every_call([0], 500, "send_bytes")
    first = sum(count for stack, count in folded("first").items() if "send_bytes" in stack)
    assert first == (500 if are_ours else 0)
