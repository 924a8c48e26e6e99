"""Rotation, the flight recorder, and joining their files again."""

import collections
import glob
import os
import pathlib
import re
import time

import pytest

from pack.synthetic import Recording
from support.live import wait_until
from support.product import folded, info, jsonl, unspool
from support.streams import numbers, span


def series(name):
    return sorted(glob.glob(name + ".2*")) + [name]


def assert_partition(paths, last):
    """Each file is whole and has its own names, and each sample is in exactly one."""
    assert sorted(number for path in paths for number in numbers(path)) == span(1, last)


def test_rotation_by_size(stage):
    source = stage.source("rotate-size=4K", "a")
    for _ in range(10):
        source.do("samples 230", "probes 70", "flush", "samples 100", "settle")
    source.end()
    assert len(series("a")) >= 4
    assert all(re.fullmatch(r"a\.\d{8}-\d{6}\.\d{3}", path) for path in series("a")[:-1])
    assert all(4096 <= os.path.getsize(path) < 10000 for path in series("a")[:-1])
    assert_partition(series("a"), 4000)


def test_a_rotated_file_waits_for_held_samples_and_late_names(stage):
    source = stage.source("a")
    source.do("samples 100", "flush", "samples 150", "rotate", "samples 50", "flush")
    wait_until(lambda: glob.glob("a.*.part"))
    source.do("settle")
    old, new = series("a")
    assert numbers(old) == span(1, 250)
    source.end()
    assert numbers(new) == span(251, 300)


def test_rotation_by_time_makes_no_empty_files(stage):
    source = stage.source("rotate-time=50ms", "a")
    source.do("samples 100", "flush")
    wait_until(lambda: glob.glob("a.2*"))
    source.do("settle")
    count = len(series("a"))
    time.sleep(0.3)
    source.end()
    assert len(series("a")) <= count + 1
    assert_partition(series("a"), 100)


def test_keep_deletes_only_its_own_oldest_files(stage):
    pathlib.Path("a.19991231-235959.999").touch()
    source = stage.source("keep=3", "a")
    for _ in range(7):
        source.do("samples 100", "flush", "rotate", "settle")
    source.do("samples 100")
    source.end()
    assert [numbers(path)[0] for path in series("a")] == [501, 601, 701]
    assert len(os.listdir()) == 4


def test_a_file_that_was_moved_away_does_not_stop_rotation(stage):
    source = stage.source("a")
    source.do("samples 100", "settle")
    os.rename("a", "moved")
    source.do("rotate", "samples 100")
    source.end()
    assert_partition(["moved", "a"], 200)


def test_a_subscriber_rotates_too(stage):
    source = stage.source("unix:socket")
    subscriber = stage.subscribe("unix:socket", "a", "--rotate", "2K")
    count = 0
    while len(series("a")) < 4:
        source.do("samples 100", "flush")
        count += 100
        time.sleep(0.02)
    source.end()
    assert subscriber.wait() == 0
    assert_partition(series("a"), count)


def test_the_flight_recorder_writes_only_the_latest(stage):
    source = stage.source("flight=1s", "keep=2", "a")
    source.do("samples 100", "settle")
    time.sleep(0.2)
    source.do("samples 100", "settle", "samples 100", "settle")
    assert os.listdir() == []
    time.sleep(1.3)
    source.do("samples 100", "settle", "samples 100", "settle", "samples 100")
    dumped = numbers(source.do("dump"))
    assert dumped == span(dumped[0], 600) and 200 < dumped[0] <= 501
    dumps = [source.do("dump") for _ in range(2)]
    assert sorted(os.listdir()) == dumps
    source.do("samples 100")
    source.end()
    assert numbers("a")[-100:] == span(601, 700)


def test_rotate_and_dump_say_when_they_cannot(stage):
    assert "no flight recorder" in stage.source("a").attempt("dump")
    assert "none can rotate" in stage.source("flight=1s", "b", "unix:socket").attempt("rotate")


@pytest.mark.parametrize("arguments, words", [
    ("--rotate 100", "neither a size"),
    ("--rotate 0s", "neither a size"),
    ("--rotate 1M --keep 0", "more than 0"),
    ("--rotate 1M -o -", "add -o FILE"),
    ("--rotate 1m --flight-recorder 5", "choose either"),
    ("--streams probe", "no stream 'probe'"),
    ("--since 5m", "need a nats:// source"),
    ("--since noon", "is not all, an age"),
])
def test_options_that_make_no_sense(arguments, words):
    assert words in unspool("subscribe", "-", *arguments.split(), status=2).stderr
    assert os.listdir() == []


def record(stage, path, count, host="made-up"):
    source = stage.source(f"host={host}", path)
    for _ in range(count // 100):
        source.do("samples 100", "flush", "rotate", "commit")
    source.end()


def test_merge_keeps_hosts_apart(stage):
    record(stage, "a", 200, host="east")
    record(stage, "b", 300, host="west")
    said = unspool("merge", *series("a"), *series("b"), "-o", "a").stderr
    assert "merged 2 runs: 500 samples" in said
    assert collections.Counter(each["host"] for each in jsonl("a")) == {"east": 200, "west": 300}
    assert len(jsonl("a", "--host", "west")) == 300
    unspool("info", "--verify", "a")


def test_merge_counts_overlaps_once(stage):
    source = stage.source("flight=1h", "a")
    dumps = [source.do("samples 100", "dump") for _ in range(3)]
    source.end()
    with open("a", "rb") as last:
        said = unspool("merge", *dumps, "-", "-o", "whole", stdin=last).stderr
    assert "600 samples were in more than one input" in said
    assert numbers("whole") == span(1, 300)


def test_merge_can_rotate(stage):
    record(stage, "a", 2000)
    unspool("merge", *series("a"), "-o", "b", "--rotate", "4K")
    assert len(series("b")) >= 3
    assert_partition(series("b"), 2000)


def test_merge_of_bad_inputs(stage):
    record(stage, "a", 200)
    pathlib.Path("text").write_text("some words\n")
    assert "text" in unspool("merge", "a", "text", "-o", "b", status=1).stderr
    assert "cannot open absent" in unspool("merge", "a", "absent", "-o", "b", status=1).stderr
    assert not os.path.exists("b")
    first = series("a")[0]
    os.truncate(first, os.path.getsize(first) - 10)
    assert first in unspool("merge", *series("a"), "-o", "b", status=3).stderr
    assert info("b")["samples"] == 200


def test_what_import_reads_is_taken_directly(stage):
    record(stage, "a", 200)
    pathlib.Path("stacks").write_text("app;main;work 10\n")
    unspool("merge", *series("a"), "stacks", "-o", "b")
    stacks = folded("b", "-e", "*")
    assert stacks["app", "main", "work"] == 10 and sum(stacks.values()) == 210
    assert "10 samples" in unspool("top", "stacks").stdout

    pathlib.Path("cut.data").write_bytes(Recording(1, samples=20).as_pipe()[:-3])
    unspool("import", "cut.data", "-o", "imported", status=3)
    assert "offset" in unspool("merge", "cut.data", "-o", "c", status=3).stderr
    assert info("c")["samples"] == info("imported", status=None)["samples"] > 0
