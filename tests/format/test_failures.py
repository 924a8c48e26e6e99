"""Each allocation and each write fails in turn. The result is right, or the failure is named."""

import itertools
import os
import pathlib
import re

import pytest

from support.chunks import RECORDINGS
from support.perf_file import small_profile
from support.product import UNSPOOL, run, tool, unspool
from support.programs import program

pytestmark = pytest.mark.unsanitized

EVERY_KIND = RECORDINGS / "1.0-every-kind.spool"
WANDERING = RECORDINGS / "1.0-wandering.spool"
CURES = {"memory": rb"memory|ulimit -u and -v", "write": rb"free some space"}


def sweep(command, kind, meaning=bytes):
    """Gives how many of the failures were reported."""
    shim = program("fail_once.c", "-shared", "-fPIC")
    expected = meaning(run(*command, text=False).stdout)
    marker, reported = pathlib.Path("failed"), 0
    for number in itertools.count(1):
        settings = dict(LD_PRELOAD=str(shim), FAIL=kind, FAIL_AT=str(number), FAILED=str(marker))
        result = run(*command, status=None, text=False, env={**os.environ, **settings})
        if result.returncode:
            assert result.returncode == 1, (number, result.stderr)
            assert re.search(CURES[kind], result.stderr), (number, result.stderr)
            reported += 1
        else:
            assert meaning(result.stdout) == expected, number
        if not marker.exists():
            return reported
        marker.unlink()


@pytest.mark.parametrize("arguments", [
    ["info"],
    ["report", "--sort", "event,thread,function,line", "--ignore", "x"],
    ["report", "--callers", "e", "--json"],
    ["diff", EVERY_KIND, "--stacks"],
    ["export", "--format", "folded"],
    ["export", "--format", "jsonl", "--tracking"],
], ids=lambda words: "-".join(map(str, words[:3:2])))
def test_a_reader_survives_each_failed_allocation(arguments):
    assert sweep([UNSPOOL, *arguments, EVERY_KIND], "memory") > 50


def exported(data):
    return unspool("export", "-f", "jsonl", "--tracking", "-", input=data, text=False).stdout


def test_the_writer_survives_each_failed_allocation():
    assert sweep([tool("write_example"), "every-kind"], "memory", exported) > 50


@pytest.mark.parametrize("arguments", [
    ["info"], ["report", "--json", "--tree"], ["export", "--format", "jsonl"]
], ids=lambda words: words[0])
def test_each_failed_write_is_reported(arguments):
    assert sweep([UNSPOOL, *arguments, WANDERING], "write") >= 1


@pytest.mark.parametrize("kind", CURES)
@pytest.mark.parametrize("command", ["merge", "subscribe"])
def test_a_copy_survives_each_failure(command, kind):
    arguments = [command, EVERY_KIND, "-o", "-", "-o", "copy"]
    assert sweep([UNSPOOL, *arguments], kind, exported) > 10


@pytest.mark.parametrize("kind", CURES)
@pytest.mark.parametrize("command", ["import", "symbolize"])
def test_a_conversion_survives_each_failure(command, kind):
    pathlib.Path("perf.data").write_bytes(small_profile().as_file())
    source = "perf.data" if command == "import" else EVERY_KIND
    assert sweep([UNSPOOL, command, source, "-o", "-"], kind, exported) >= 1


def verified(data):
    unspool("info", "--verify", "-", input=data, text=False)


@pytest.mark.privileged
@pytest.mark.parametrize("kind", CURES)
def test_the_recorder_survives_each_failure(kind):
    """Without BPF and the kernel's names, which make each start slow."""
    options = ["--unwind", "fp", "--symbols", "none", "-e", "page-faults", "-c", 1, "-o", "-"]
    assert sweep([UNSPOOL, "record", *options, "true"], kind, verified) > 3
