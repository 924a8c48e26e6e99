"""Recordings that perf makes here, with perf's own reading of them as the oracle."""

import collections
import contextlib
import os
import pathlib
import shutil
import signal
import subprocess
import time

import pytest

from support import perf
from support.product import UNSPOOL, folded, info, jsonl, run, unspool
from support.programs import program

DWARF = ("--call-graph", "dwarf")


def work(*flags):
    return program("import/work.c", *flags)


def import_(path, *options, status=0):
    return unspool("import", path, "-o", "a.spool", *options, env=perf.environment(),
                   status=status).stderr


def functions(sample):
    return [frame["function"] for frame in sample["frames"]]


def whole_stacks(path):
    return sum(count for stack, count in folded(path).items()
               if stack[1] == "_start" and stack[-3:] == ("main", "outer", "leaf"))


def assert_agrees_with_perf(recording, data):
    ours = {(each["tid"], each["time"]): each for each in jsonl(recording, "--no-inline")}
    theirs = perf.script(data)
    assert len(ours) == len(theirs) == info(recording)["samples"]
    compared = 0
    for sample in theirs:
        our = ours[sample.tid, sample.time]
        assert (our["comm"], our["period"]) == (sample.comm, sample.period)
        own = [frame.function for frame in sample.frames if frame.binary.endswith("/work")]
        if own[:2] == ["leaf", "outer"] and sample.frames[0].function == "leaf":
            assert functions(our)[:3] == own[:3]
            assert len(our["frames"]) == len(sample.frames)
            compared += 1
    assert compared > 30


@pytest.mark.parametrize("options", [
    DWARF, (*DWARF, "-z"), (*DWARF, "--threads"), (*DWARF, "--buildid-mmap"),
    (*DWARF, "--no-buildid", "--sample-cpu", "--switch-events", "-k", "mono"),
], ids=" ".join)
def test_stack_copies_unwind_as_in_perf(options):
    data = perf.record(work(), 60, "family", options=options)
    import_(data)
    assert_agrees_with_perf("a.spool", data)
    assert {stack[0] for stack in folded("a.spool")} >= {"work", "a 12 [3] (b)"}
    assert folded(data) == folded("a.spool")


def test_frame_pointer_chains_are_taken_as_given():
    data = perf.record(work("-fno-omit-frame-pointer"), 60, "family", options=["-g"])
    import_(data)
    assert_agrees_with_perf("a.spool", data)
    assert info("a.spool")["stacks"]["complete"] == 0


def test_live_pipe_equals_its_capture():
    record = f"perf record -q --no-bpf-event -e cpu-clock -F 997 --call-graph dwarf -o - {work()}"
    run("bash", "-o", "pipefail", "-c",
        f"{record} 60 family | tee capture | {UNSPOOL} import - -o a.spool", env=perf.environment())
    assert_agrees_with_perf("a.spool", "capture")
    assert whole_stacks("a.spool") > 30
    assert jsonl("a.spool") == jsonl("capture")


def test_the_number_of_threads_changes_nothing():
    data = perf.record(work(), 100, "family")
    results = []
    for threads in (1, 4):
        import_(data, "-j", threads)
        results.append(jsonl("a.spool"))
    assert results[0] == results[1] != []


def test_no_stack_memory_is_stored():
    data = perf.record(work(), 60)
    import_(data, "-z", "0")
    assert b"password-42" in data.read_bytes()
    assert b"password-42" not in pathlib.Path("a.spool").read_bytes()


def test_stack_beyond_the_copy_is_marked():
    import_(perf.record(work(), 60, "deep"))
    cut = ("work", "[truncated: copy-too-short]", "below_large_frame", "outer", "leaf")
    assert folded("a.spool")[cut] > 30


def test_several_events_stay_apart():
    data = perf.record(work(), 60, event="cpu-clock/period=1000000/,page-faults/period=1/",
                       options=["-c", "1"])
    import_(data)
    counts = collections.Counter(sample.event for sample in perf.script(data))
    assert len(counts) == 2
    assert {event["name"]: event["samples"] for event in info("a.spool")["events"]} == counts


def test_killed_recorder():
    command = ["perf", "record", "-q", "--no-bpf-event", "-e", "cpu-clock", "-F", "997", *DWARF,
               "-o", "perf.data", work(), "60000"]
    data = pathlib.Path("perf.data")
    with subprocess.Popen(command, env=perf.environment(), start_new_session=True) as recorder:
        try:
            while not data.exists() or data.stat().st_size < 1e6:
                assert recorder.poll() is None
                time.sleep(0.02)
        finally:
            os.killpg(recorder.pid, signal.SIGKILL)
    assert "perf did not finish the file" in import_(data, status=3)
    assert whole_stacks("a.spool") > 30


def test_header_of_a_folder_alone_says_where_the_samples_are():
    data = perf.record(work(), 10, options=["--threads"])
    assert "name the folder" in import_(data / "data", status=3)


def test_replaced_binary_comes_from_the_cache_or_symfs_and_is_otherwise_missing():
    binary = pathlib.Path(shutil.copy(work(), "work")).resolve()
    data = perf.record(binary, 60)
    shutil.copy(work("-O1"), "rebuilt")
    os.rename("rebuilt", binary)
    import_(data)
    whole, total = whole_stacks("a.spool"), info("a.spool")["samples"]
    assert whole > 30

    shutil.rmtree(".debug")
    assert f"missing {binary} with build ID" in import_(data)
    assert info("a.spool")["samples"] == total
    assert info("a.spool")["stacks"]["truncated"]["missing-binary"] >= whole
    assert not any("leaf" in stack for stack in folded("a.spool"))

    copy = pathlib.Path(f"root{binary}")
    copy.parent.mkdir(parents=True)
    shutil.copy(work(), copy)
    import_(data, "--symfs", "root")
    assert whole_stacks("a.spool") == whole


def test_private_names_and_arguments_can_be_left_out():
    data = perf.record(work(), 60, "private-argument")
    for policy in ("all", "kernel"):
        import_(data, "-z", "0", "--symbols", policy)
        stored = pathlib.Path("a.spool").read_bytes()
        assert (b"private-argument" in stored) == (b"outer" in stored) == (policy == "all")


@pytest.mark.privileged
def test_tracepoint_fields_come_back_out():
    script = ("mount -t tracefs none /sys/kernel/tracing && exec perf record -q --no-bpf-event "
              "-e sched:sched_process_exec -e sched:sched_process_exit -o perf.data -- /bin/true")
    run("unshare", "--mount", "sh", "-c", script, env=perf.environment())
    import_("perf.data")
    unspool("export", "--format", "perf", "a.spool", "-o", "out.data")
    expected = perf.perf("script", "-i", "perf.data").stdout
    assert "filename=/bin/true" in expected and "comm=true" in expected
    assert perf.perf("script", "-i", "out.data").stdout == expected
    pipeline = f"{UNSPOOL} export --format perf a.spool | perf script -i -"
    assert run("sh", "-c", pipeline, env=perf.environment()).stdout.split() == expected.split()


@pytest.fixture(scope="module")
def recording_with_lines(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("recording")):
        data = perf.record(work("-g"), 30, "family", options=(*DWARF, "--sample-cpu")).resolve()
        return data, perf.script(data)


def samples_in_leaf(stacks):
    """With time_used, which is inlined into it."""
    return sum(count for stack, count in stacks.items()
               if stack[-1] == "leaf" or stack[-2:] == ("leaf", "time_used"))


@pytest.mark.parametrize("fields", [
    (), ("--header", "--ns"), ("-F", "+pid,+misc"), ("-F", "comm,tid,ip,sym"),
    ("-F", "comm,pid,tid,time,event,ip,sym,dso,symoff"), ("-F", "-period,-event"),
    ("-F", "+srcline"), ("--show-task-events", "--show-mmap-events"),
    ("--hide-call-graph",), ("--inline",),
], ids=" ".join)
def test_script_text_gives_the_stacks_that_perf_printed(recording_with_lines, fields, monkeypatch):
    data, samples = recording_with_lines
    monkeypatch.chdir(data.parent)  # where perf's cache has the vDSO
    text = perf.perf("script", "--no-inline", *fields, "-i", data).stdout
    pathlib.Path("text").write_text(text)
    depth = 1 if "--hide-call-graph" in fields else None
    expected = collections.Counter(
        (each.comm, *(frame.function for frame in each.frames[:depth][::-1]))
        for each in samples
    )
    stacks = collections.Counter()
    for stack, count in folded("text").items():
        stacks[tuple(name for name in stack if not name.startswith("[truncated"))] += count
    assert stacks.total() == expected.total()
    if "--inline" in fields or "+srcline" in fields or depth:
        assert samples_in_leaf(stacks) == samples_in_leaf(expected) > 0
    else:
        assert stacks == expected


def test_interrupting_a_pipeline_keeps_perfs_last_samples():
    record = f"perf record -q --no-bpf-event -e cpu-clock -F 997 --call-graph dwarf -o - {work()}"
    pipeline = f"trap : INT; {record} 60000 | tee -i capture | {UNSPOOL} import - -q -o a.spool"
    capture = pathlib.Path("capture")
    with subprocess.Popen(["bash", "-c", pipeline], env=perf.environment(),
                          start_new_session=True) as shell:
        try:
            while not capture.exists() or capture.stat().st_size < 2e6:
                assert shell.poll() is None
                time.sleep(0.02)
        finally:
            os.killpg(shell.pid, signal.SIGINT)
    assert shell.returncode == 0
    assert info("a.spool")["samples"] == len(perf.script(capture)) > 200
