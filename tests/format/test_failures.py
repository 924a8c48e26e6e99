"""Each allocation and each write fails in turn. The result is right, or the failure is named."""

import itertools
import os
import pathlib

import pytest

from support.chunks import RECORDINGS
from support.product import UNSPOOL, run, tool, unspool
from support.programs import program

pytestmark = pytest.mark.unsanitized

EVERY_KIND = RECORDINGS / "1.0-every-kind.spool"
WANDERING = RECORDINGS / "1.0-wandering.spool"


def sweep(command, kind, words, meaning=bytes):
    """Gives how many of the failures were reported."""
    shim = program("fail_once.c", "-shared", "-fPIC")
    expected = meaning(run(*command, text=False).stdout)
    marker, reported = pathlib.Path("failed"), 0
    for number in itertools.count(1):
        settings = dict(LD_PRELOAD=str(shim), FAIL=kind, FAIL_AT=str(number), FAILED=str(marker))
        result = run(*command, status=None, text=False, env={**os.environ, **settings})
        if result.returncode:
            assert (result.returncode, words in result.stderr) == (1, True), (number, result.stderr)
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
    assert sweep([UNSPOOL, *arguments, EVERY_KIND], "memory", b"memory") > 50


def test_the_writer_survives_each_failed_allocation():
    def exported(data):
        return unspool("export", "-f", "jsonl", "--tracking", "-", input=data, text=False).stdout

    assert sweep([tool("write_example"), "every-kind"], "memory", b"memory", exported) > 50


@pytest.mark.parametrize("arguments", [
    ["info"], ["report", "--json", "--tree"], ["export", "--format", "jsonl"]
], ids=lambda words: words[0])
def test_each_failed_write_is_reported(arguments):
    assert sweep([UNSPOOL, *arguments, WANDERING], "write", b"free some space") >= 1
