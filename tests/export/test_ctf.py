"""What babeltrace2 finds besides the stacks, and the care taken with the folder."""

import collections
import os
import pathlib
import re

import pytest

from support.export_readers import babeltrace, ctf_texts, export
from support.product import jsonl, unspool
from support.scripted_recording import CLOCK, LOSS, Code, Script, Thread


def test_classes_times_marks_and_losses(shop):
    lines, warnings = babeltrace(export("ctf", shop))
    heads = [re.match(r"\[([\d.]+)\] (\S+): ", line).groups() for line in lines]
    assert collections.Counter(name for _, name in heads) == {
        "cpu-clock": 24, "off-cpu": 2, "uprobe:./shop:sell": 1, "unspool:mark": 1,
    }
    assert heads[1] == ("1700000000.005000000", "off-cpu")
    assert 'pid = 10, tid = 11, comm = "the clerk", period = 45000000, wait = "io"' in lines[1]
    assert '[1700000000.045000000] unspool:mark: { text = "doors open" }' in lines
    assert "discarded 1234 events" in warnings


def test_many_packets_keep_every_sample_and_loss():
    script = Script()
    event = script.event("clock", CLOCK)
    for time in range(3000):
        script.sample(event, time, 1, Thread(1, 1, "a", "a"), [Code("long" * 100)])
    for time in 0, 1500, 4000:
        script.note(LOSS, time, count=5)
    lines, warnings = babeltrace(export("ctf", script.write("many.spool")))
    assert len(lines) == 3000
    assert re.findall(r"discarded (\d+) events", warnings) == ["5"] * 3


@pytest.mark.privileged
def test_tracepoint_fields():
    unspool("record", "-e", "sched:sched_process_exec,raw_syscalls:sys_exit,raw_syscalls:sys_enter",
            "--", "sh", "-c", "exec /bin/true")
    lines, samples = babeltrace(export("ctf", "unspool.spool"))[0], jsonl("unspool.spool")
    assert len(lines) == len(samples) and any(each["fields"].get("ret", 0) < 0 for each in samples)
    assert ["/bin/true"] in [ctf_texts(line, "filename") for line in lines]
    for line, sample in zip(lines, samples):
        assert f" {sample['event']}: " in line
        for key, value in sample["fields"].items():
            if isinstance(value, int):
                assert re.search(rf"\b{key} = {value}\b", line)
        if "args" in sample["fields"]:
            shown = bytes(int(byte, 16) for byte in re.findall(r"\] = 0x(\w+)", line))
            assert shown.hex() == sample["fields"]["args"]


def test_an_old_trace_is_kept_and_other_files_are_left_alone(shop):
    unspool("export", shop, "-o", "a.ctf")
    before = pathlib.Path("a.ctf/events").read_bytes()
    unspool("export", shop, "--format", "ctf", "-o", "a.ctf/", "-e", "off-cpu")
    assert len(babeltrace("a.ctf")[0]) == 3
    assert pathlib.Path("a.ctf/.events.old").read_bytes() == before
    assert os.stat("a.ctf").st_mode & 0o777 == 0o700
    for output, words in (".", "holds other files"), (shop, "is a file"), ("-", "name one with -o"):
        assert words in unspool("export", shop, "--format", "ctf", "-o", output, status=2).stderr
    assert sorted(os.listdir()) == ["a.ctf", shop]
