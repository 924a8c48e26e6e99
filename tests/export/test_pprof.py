"""What go tool pprof finds besides the stacks, and profiles by the interval."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest

from support.export_readers import export, go_pprof, pprof_samples, pprof_stacks
from support.product import UNSPOOL, folded, run, unspool
from support.programs import program
from support.scripted_recording import CLOCK, START, Code, Script, Thread
from support.streams import Stage, wait_until


def test_types_times_lines_and_labels(shop):
    profile = export("pprof", shop)
    raw = go_pprof(profile, "-raw")
    for text in (
        "samples/count[dflt] cpu/nanoseconds", "PeriodType: cpu nanoseconds", "Period: 10500000",
        "Time: 2023-11-1", "Duration: 230", "Comment: shop --open", "1,234 samples were lost",
    ):
        assert text in raw
    assert re.search(r"Mappings\n1: \S+ /usr/bin/shop ", raw)
    first = pprof_samples(profile)[1]
    assert first.stack[:2] == [("main", "shop.c", 7), ("sell", "shop.c", 20)]
    assert first.stack[2:] == [("add<int>(int)", "sum.h", 3)]
    assert first.labels == dict(
        event="cpu-clock", host="web1", process="shop", comm="shop", pid="10", tid="10"
    )
    assert "add<int>(int) (inline)" in go_pprof(profile, "-top")
    assert "accounting for 8, " in go_pprof(profile, "-top", "-tagfocus=tid=11")


@pytest.mark.parametrize("arguments, types", [
    (["--weight", "wall"], "samples/count wall/nanoseconds[dflt]"),
    (["--weight", "period", "-e", "off-cpu"], "samples/count off-cpu/nanoseconds[dflt]"),
    (["-e", "uprobe*"], "samples/count[dflt] uprobe:./shop:sell/count"),
    (["-e", "*"], "samples/count[dflt] period/count"),
])
def test_the_second_value_is_named_for_what_it_holds(shop, arguments, types):
    assert f"\n{types}\n" in go_pprof(export("pprof", shop, *arguments), "-raw")


def test_more_stacks_than_are_held_at_once():
    script = Script()
    event = script.event("clock", CLOCK)
    leaves = [Code("leaf")] * 1099
    for number in [*range(1000), 0]:
        script.sample(event, 1, 1, Thread(1, 1, "a", "a"), [Code(f"root{number}"), *leaves])
    top = go_pprof(export("pprof", script.write("deep.spool")), "-top", "-cum", "-nodefraction=0")
    assert "of 1001 total" in top and re.search(r" 2 +\S+%  root0\n", top)


@pytest.mark.privileged
def test_pprof_names_a_recording_without_names_from_the_binary():
    workers = os.path.abspath(shutil.copy(program("events/workers.c", "-g"), "."))
    unspool("record", "--symbols", "none", "-e", f"uprobe:{workers}:probed", "--", workers)
    profile = export("pprof", "unspool.spool")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", workers).stdout)[1]
    assert f"{workers} {build_id}" in go_pprof(profile, "-raw")
    assert "middle" not in go_pprof(profile, "-traces")
    traces = run("go", "tool", "pprof", "-traces", profile).stdout
    assert re.search(r"inner\n +middle\n +caller_0\n +work\n", traces)


def test_a_file_is_split_by_the_wall_clock(shop):
    names = unspool("export", shop, "--every", "100ms", "-o", "p.pb.gz").stdout.split()
    assert names == [f"p.pb.gz.20231114-221320.{tenth}00" for tenth in range(3)]
    assert sorted(os.listdir()) == [*names, shop]
    for tenth, name in enumerate(names):
        assert pprof_stacks(name) == folded(shop, "--time", f"+0.{tenth},+0.{tenth + 1}")
    assert ["were lost" in go_pprof(name, "-comments") for name in names] == [True, False, False]


def test_hosts_with_other_clocks_share_intervals(shop):
    script = Script()
    script.property("wall_offset_ns", 1_699_999_000 * 10**9 - START)
    event = script.event("cpu-clock", CLOCK)
    script.sample(event, 1000 * 10**9, 1, Thread(1, 1, "far", "far"), [Code("away")])
    both = [shop, script.write("far.spool")]
    names = unspool("export", *both, "--every", "100ms", "-o", "p.pb.gz").stdout.split()
    assert [pprof_stacks(name)["far", "away"] for name in names] == [1, 0, 0]


def test_a_live_source_gives_profiles_while_it_runs():
    with contextlib.closing(Stage()) as stage:
        source = stage.source("unix:socket", "whole.spool")
        exporter = stage.start(UNSPOOL, "export", "unix:socket", "--every", "1ms", "-o", "p.pb.gz",
                               stdout=subprocess.PIPE)
        wait_until(lambda: source.status()["unix:socket"].subscribers)
        source.do("probes 7", "settle", "samples 150", "flush", "settle")
        first = exporter.stdout.readline().strip()
        assert pprof_stacks(first) == {("made-up", "function_0"): 93, ("made-up", "function_1"): 57}
        # These belong to the interval that was written, so they go into the next.
        source.do("samples 100")
        source.end()
        second, said = exporter.communicate(timeout=100)
        assert exporter.returncode == 0 and "using cycles" in said
        assert pprof_stacks(first) + pprof_stacks(second.strip()) == folded("whole.spool")


@pytest.mark.parametrize("arguments, words", [
    (["--format", "svg", "-o", "out"], "needs --format pprof"),
    (["--format", "pprof"], "-o to name its files"),
])
def test_every_says_what_it_needs(shop, arguments, words):
    assert words in unspool("export", shop, "--every", 1, *arguments, status=2).stderr
