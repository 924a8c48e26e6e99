"""The text of `script`, and its agreement with perf's."""

import os
import re
import subprocess

import pytest

from support.product import UNSPOOL, run, unspool
from support.programs import program


def script(*arguments):
    return unspool("script", *arguments).stdout


def test_the_default_form(shop):
    assert script(shop, "--time", "+0.02,+0.04", "--reltime", "-e", "cpu-clock") == (
        "the clerk    11 [000]     0.020000:   10000000 cpu-clock: \n"
        "\t              10 add<int>(int)+0x0 (inlined)\n"
        "\t              10 sell+0x0 (/usr/bin/shop)\n"
        "\t              20 main+0x0 (/usr/bin/shop)\n"
        "\n"
        "the clerk    11 [000]     0.030000:   11000000 cpu-clock: \n"
        "\t              40 pay+0x0 (/usr/lib/libpay.so.1)\n"
        "\t               0 [truncated: max-depth] ([unknown])\n"
        "\n"
    )


@pytest.mark.parametrize("arguments, text", [
    (["-F", "host,pid,tid,wait"], "web1    10/11    wait=io\n"),
    (["-F", "time", "--ns", "--reltime"], "    0.005000000: \n"),
    (["-F", "pid,period", "-F", "+event,-period"], "   10 off-cpu: \n"),
    (["-F", "comm", "-F", "sw:tid", "-F", "trace:pid"], "   11 \n"),
    (["-F", "sw:"], ""),
    (["-F", "comm,ip,sym", "-G"], f"{'the clerk':>16}  {'30':>16} vfs_read\n"),
    (["-F", "ip,dso", "--max-stack", 1], f"\n\t{'30':>16} ([kernel.kallsyms])\n\n"),
    (["-F", "ip,sym", "--max-stack", 1],
     f"\n\t{'30':>16} vfs_read\n\t{'0':>16} [truncated: max-depth]\n\n"),
    (["-F", "ip,srcline"], f"\n\t{'30':>16}\n  ??:0\n\t{'20':>16}\n  shop.c:7\n\n"),
])
def test_fields(shop, arguments, text):
    assert script(shop, "-e", "off-cpu", "--tid", 11, *arguments) == text


def test_an_unknown_field_gets_the_list(shop):
    assert "there are comm, pid" in unspool("script", shop, "-F", "com", status=2).stderr


def test_notes_are_shown_in_order_when_asked_for(shop):
    plain = unspool("script", shop)
    assert "PERF_RECORD" not in plain.stdout and "1,234 samples were lost" in plain.stderr
    shown = ["--show-lost-events", "--show-throttle-events", "--show-marks", "--reltime"]
    assert script(shop, "-F", "time", "--time", "+0.02,+0.05", *shown).splitlines() == [
        "    0.005000: ",  # a wait that reaches into the range
        "    0.020000: ",
        "    0.025000: PERF_RECORD_LOST lost 1234 (ring-full)",
        "    0.030000: ",
        "    0.035000: PERF_RECORD_THROTTLE",
        "    0.040000: ",
        "    0.045000: PERF_RECORD_MARK doors open",
    ]


def test_the_header(shop):
    only = unspool("script", shop, "--header-only")
    assert not only.stderr and all(line.startswith("#") for line in only.stdout.splitlines())
    for line in "hostname : web1", "cmdline : shop --open", "sample duration :    230.000 ms":
        assert f"# {line}\n" in only.stdout
    assert script(shop, "--header") == only.stdout + script(shop)


def test_a_closed_pipe_ends_it_quietly(shop):
    reader, writer = os.pipe()
    os.close(reader)
    said = run(UNSPOOL, "script", shop, "--show-lost-events", stdout=writer, status=None).stderr
    os.close(writer)
    assert not said


@pytest.fixture
def perf_data():
    def record(*options):
        workers = program("events/workers.c", "-fno-omit-frame-pointer")
        run("perf", "record", "-N", "-o", "perf.data", "--sample-cpu", *options, "--", workers,
            "calls=30", "faults=1")
        return "perf.data"

    return record


def same_in_perf(*arguments):
    ours = script("-i", *arguments)
    assert ours == run("perf", "script", "-i", *arguments).stdout
    return ours


@pytest.mark.privileged
def test_the_same_bytes_as_perf(perf_data):
    path = perf_data("-g", "-e", "page-faults", "-c", 1, "-d")
    assert same_in_perf(path, "-F", "comm,pid,tid,cpu,time,period,event", "--ns").count("\n") > 20
    same_in_perf(path, "-F", "comm,tid,addr")

    def own_frames(text):
        return re.findall(r"^\S.*|^\t +\w+ (?:main|work|inner|middle)\+.*|^$", text, re.M)

    ours = script(path, "--no-inline")
    theirs = run("perf", "script", "--no-inline", "-F", "-addr,-data_src", "-i", path).stdout
    assert own_frames(ours) == own_frames(theirs) and "main+0x" in ours


@pytest.mark.privileged
def test_samples_without_stacks_have_one_line_as_in_perf(perf_data):
    path = perf_data("-e", "page-faults:u", "-c", 1)
    ours, theirs = script(path), run("perf", "script", "-i", path).stdout
    assert [line.split(": ")[:2] for line in ours.splitlines()] == [
        line.split(": ")[:2] for line in theirs.splitlines()
    ]
    assert re.search(r"page-faults:u:  +\w+ _start\+0x0 \(/\S+\)\n", ours)


@pytest.mark.privileged
def test_tracepoints_tasks_and_mappings():
    unspool("record", "-e", "sched:sched_process_exec", "--", "sh", "-c", "/bin/true; :")
    text = script("-G", "-F", "comm,event,trace", "--show-task-events", "--show-mmap-events")
    parent, child = re.search(r"sh PERF_RECORD_FORK\((\d+):\1\):\((\d+):\2\)", text).groups()[::-1]
    assert re.search(
        rf"true PERF_RECORD_COMM exec: true:{child}/{child}\n"
        rf" +true PERF_RECORD_MMAP {child}/{child}: \[0x\w+\(0x\w+\) @ 0x\w+\]: x \S*/bin/true\n.*"
        rf"true sched:sched_process_exec: filename=/bin/true pid={child} old_pid={child}\n.*"
        rf"true PERF_RECORD_EXIT\({child}:{child}\).*sh PERF_RECORD_EXIT\({parent}:",
        text, re.S,
    )


@pytest.mark.parametrize("name, fields", [
    ("autofdo-propeller-lbr", "tid,time,brstack"),
    ("quipper-weight_struct", "comm,tid,cpu,time,addr,weight"),
    ("quipper-i686-3.4", "pid,tid,cpu,time,period"),
])
def test_public_recordings_as_perf_prints_them(name, fields):
    if not os.environ.get("UNSPOOL_CORPUS"):
        pytest.skip("needs the public recordings in UNSPOOL_CORPUS")
    path = f"{os.environ['UNSPOOL_CORPUS']}/perf-data/{name}.data"
    arguments = ["script", "-i", path, "-F", fields]
    theirs = run("perf", *arguments, "--force", stderr=subprocess.DEVNULL).stdout
    assert theirs and unspool(*arguments, "--idle").stdout == theirs


@pytest.mark.privileged
def test_tracepoints_as_perf_prints_them():
    events = ("sched:sched_switch,sched:sched_wakeup_new,raw_syscalls:*,task:*,signal:*,"
              "syscalls:sys_enter_close,mmap:vm_unmapped_area")
    run("unshare", "--mount", "sh", "-c", "mount -t tracefs none /sys/kernel/tracing && exec perf "
        f"record -q --no-bpf-event -e '{events}' -o perf.data -- sh -c 'sleep 0.01; :'")
    theirs = run("perf", "script", "-F", "trace").stdout
    assert re.search(r"prev_state=S ==> ", theirs) and re.search(r"NR \d+ \(", theirs)
    assert script("perf.data", "-F", "trace") == theirs
