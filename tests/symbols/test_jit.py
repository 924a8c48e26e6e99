"""Names for generated code, from real runtimes and from a small one of our own."""

import collections
import os
import shutil

import pytest

from support.product import UNSPOOL, folded, info, jsonl, run, unspool
from support.programs import SOURCES, program

pytestmark = pytest.mark.privileged


@pytest.fixture
def runtime():
    return program("symbols/jit.c")


def names_by_phase(path="a.spool"):
    """What the generated code was called while the thread had each name."""
    names = collections.defaultdict(set)
    for sample in jsonl(path):
        for frame, caller in zip(sample["frames"], sample["frames"][1:]):
            if frame["binary"] == "[jit]":
                assert caller["function"] in ("run_code", "main")
                name = frame["function"]
                names[sample["comm"]].add("?" if name.startswith("[jit]") else name)
    return names


def jit_provenance():
    return [each["names"] for each in info("a.spool")["binaries"] if each["path"] == "[jit]"][0]


def check_runtime(hot_name, start):
    hot = {stack: n for stack, n in folded("a.spool").items() if hot_name in stack[-1]}
    whole = sum(n for stack, n in hot.items() if start in stack and "truncated" not in stack[1])
    assert sum(hot.values()) > 200
    assert whole >= 0.99 * sum(hot.values())


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(record, flag):
    record("node", flag, SOURCES / "symbols/hot.js")
    check_runtime("hotLoop", "node::Start(int, char**)")
    assert jit_provenance() == ("jitdump" if flag == "--perf-prof" else "perf map")


def test_java(record):
    run("javac", "-d", ".", SOURCES / "symbols/Hot.java")
    record("java", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
           "-XX:+DumpPerfMapAtExit", "-XX:CompileCommand=quiet",
           "-XX:CompileCommand=dontinline,Hot.hotLoop", "Hot")
    check_runtime("Hot.hotLoop", "JavaMain")


def test_map_with_reused_addresses(record, runtime):
    export = f"{UNSPOOL} export --format folded a.spool -o - 2>&1"
    wait = f"sh=until {export} | grep -q 'first one'; do sleep 0.2; done"
    record(runtime, "map=first one", "run=a", wait, "rest", "map=second one", "run=b")
    assert names_by_phase() == {"a": {"first one"}, "b": {"second one"}}


def test_map_that_comes_last(record, runtime):
    record(runtime, "run=a", "rest", "map=late")
    assert names_by_phase() == {"a": {"late"}}


def test_dump_with_reused_and_moved_code(record, runtime):
    record(runtime, "dump=first", "run=a", "dump=second", "run=b", "move", "move", "run=c")
    assert names_by_phase() == {"a": {"first"}, "b": {"second"}, "c": {"second"}}


def test_import_needs_no_inject(runtime):
    run("perf", "record", "-N", "-k", "mono", "-e", "cpu-clock", "--call-graph", "dwarf",
        "-o", "perf.data", "--", runtime, "dump=first", "run=a", "dump=second", "move", "run=b")
    unspool("import", "perf.data", "-o", "a.spool")
    assert names_by_phase() == {"a": {"first"}, "b": {"second"}}


def test_import_of_another_users_map(runtime, monkeypatch):
    pid = run("perf", "record", "-N", "-e", "cpu-clock", "--call-graph", "dwarf", "-o", "perf.data",
              "--", runtime, "map=theirs", "sh=chown 12345 $MAP", "run=a").stdout.strip()
    os.mkdir("kept")
    try:
        assert "--symfs" in unspool("import", "perf.data", "-o", "a.spool").stderr
        monkeypatch.setenv("SUDO_UID", "12345")
        unspool("import", "perf.data", "-o", "b.spool")
    finally:
        shutil.move(f"/tmp/perf-{pid}.map", "kept")
    unspool("import", "perf.data", "--symfs", "kept", "-o", "c.spool")
    assert names_by_phase("a.spool") == {"a": {"?"}}
    assert names_by_phase("b.spool") == names_by_phase("c.spool") == {"a": {"theirs"}}


def test_container(record, runtime):
    shutil.copy(runtime, "jit")
    inside = "mount -t tmpfs none /tmp && ./jit rest map=inner run=a >/dev/null"
    record("unshare", "--mount", "--pid", "--fork", "sh", "-c", inside)
    assert names_by_phase() == {"a": {"inner"}}


@pytest.mark.parametrize("change, reason", [
    ("chown 12345 $MAP", "belongs neither to the process's user nor to root"),
    ("touch -d yesterday $MAP", "older than the process"),
    ("mv $MAP real && ln -s $PWD/real $MAP", "not a regular file"),
    ("rm $MAP && mkfifo $MAP", "not a regular file"),
])
def test_untrusted_map(record, runtime, change, reason):
    result = record(runtime, "map=planted", f"sh={change}", "run=a", "rest")
    assert reason in result.stderr
    assert names_by_phase() == {"a": {"?"}}
    assert "refused" in jit_provenance()


def test_map_of_the_process_user(record, runtime):
    shutil.copy(runtime, "jit")
    os.chmod(".", 0o755)
    record("setpriv", "--reuid=12345", "./jit", "map=theirs", "run=a", "rest")
    assert names_by_phase() == {"a": {"theirs"}}


def test_policy_covers_generated_code(record, runtime):
    record(runtime, "map=private", "run=a", options=("--symbols", "kernel"))
    assert not any("private" in stack for stack in folded("a.spool"))
    assert "left out" in jit_provenance()


def test_map_of_500_megabytes(runtime):
    result = run("/usr/bin/time", "-f", "%M", "-o", "peak", UNSPOOL, "record", "-e", "cpu-clock",
                 "-F", "99", "-o", "a.spool", "--", runtime, "filler=4600000", "map=needle",
                 "filler=4600000", "run=a")
    path = f"/tmp/perf-{result.stdout.split()[0]}.map"
    size = os.path.getsize(path)
    os.unlink(path)
    assert size >= 500e6
    assert names_by_phase() == {"a": {"needle"}}
    assert os.path.getsize("a.spool") < 100e3
    assert int(open("peak").read()) * 1024 < 300e6
