"""Compiled tables against libdw, traced rules against CFI, and the cache of tables."""

import os
import pathlib
import re

import pytest

from support.product import UNSPOOL, run, tool
from support.programs import program

LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")
LIBC = LIBRARIES / "libc.so.6"
PYTHON = "/usr/bin/python3"


def tally(name, path):
    """What a tool counted, and the first differences that it found."""
    result = run(tool(name), path)
    words = result.stdout.split()
    return dict(zip(words[1::2], map(int, words[::2]))), result.stderr


@pytest.mark.parametrize("path", [
    LIBC, LIBRARIES / "libstdc++.so.6", LIBRARIES / "libcrypto.so.3", PYTHON,
], ids=os.path.basename)
def test_every_row_agrees_with_libdw(path):
    counts, differences = tally("check_table", path)
    assert counts["rows"] > 20000
    assert counts["different"] == 0, differences


def test_only_an_expression_beyond_the_stepper_differs_from_libdw():
    path = program("stacks/frames.c", "stacks/odd_frames.S")
    start = int(re.search(r"(\w+) T has_unusual_cfi", run("nm", path).stdout)[1], 16)
    _, differences = tally("check_table", path)
    assert [int(line.split(":")[0], 16) - start for line in differences.splitlines()] == [1, 2, 3]


@pytest.mark.parametrize("path", [LIBC, PYTHON], ids=os.path.basename)
def test_tracing_stripped_code_finds_nearly_what_its_cfi_says(path):
    counts, differences = tally("check_tracer", path)
    assert counts["undecoded"] == 0
    assert counts["same"] > 0.95 * counts["instructions"] > 100000
    # What differs is nearly all cold code that follows a call which does not return.
    assert counts["wrong"] < 0.005 * counts["instructions"], differences


@pytest.mark.unsanitized
def test_tracing_code_with_symbols_finds_what_its_cfi_says():
    counts, differences = tally("check_tracer", UNSPOOL)
    assert counts["same"] > 0.99 * counts["instructions"] > 10000
    assert counts["wrong"] < 0.0005 * counts["instructions"], differences


def test_a_bad_cache_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    tally("check_table", LIBC)
    [entry] = (tmp_path / "unspool").iterdir()
    good, first = entry.read_bytes(), entry.stat().st_ino
    assert tally("check_table", LIBC)[0]["different"] == 0
    assert entry.stat().st_ino == first

    entry.write_bytes(good[:5000] + bytes(5000) + good[10000:])
    assert tally("check_table", LIBC)[0]["different"] == 0
    assert entry.read_bytes() == good


def test_tables_need_no_cache_folder(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/nowhere")
    counts, _ = tally("check_table", LIBC)
    assert counts["rows"] > 20000 and counts["different"] == 0
