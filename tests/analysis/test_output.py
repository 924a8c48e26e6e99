"""Terminals, pipes, files, and names that try to be more than text."""

import contextlib
import fcntl
import json
import os
import pathlib
import pty
import signal
import struct
import subprocess
import termios

import pytest

from analysis.profiles import report, write_stacks
from support.product import UNSPOOL, folded, jsonl, unspool

HOSTILE = "a;b \x1b]0;x\x07\r\x9b\u202e\"\\<é>\udcff"
LONG = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::push_back(int)"


def on_terminal(*arguments, rows=24, **settings):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, 70, 0, 0))
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    child = subprocess.Popen([UNSPOOL, *arguments], stdout=theirs, stdin=subprocess.DEVNULL,
                             env={**environment, "TERM": "xterm", "PAGER": "cat", **settings})
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(65536):
            output += part
    assert child.wait() == 0
    return output.decode()


def test_a_terminal_gets_colour_and_names_that_fit():
    write_stacks("a", {(LONG,): 2, ("x" * 90,): 1, ("漢" * 40,): 1})
    assert "\x1b[31m" in on_terminal("report", "a")
    lines = on_terminal("report", "a", NO_COLOR="1").splitlines()
    assert [line[37:] for line in lines[3:]] == [
        "std::vector::push_back", "x" * 31 + "..", "漢" * 15 + ".."
    ]
    piped = unspool("report", "a").stdout
    assert LONG in piped and "\x1b" not in piped
    assert "\x1b[31m" in unspool("report", "a", "--color", "always").stdout


def test_only_long_output_is_paged():
    write_stacks("a", {f"f{number}": 1 for number in range(3000)})
    pager = "sed s/^/paged:/"
    assert on_terminal("report", "a", PAGER=pager).count("paged:") == 3003
    assert "paged:" not in on_terminal("report", "a", "--limit", "5", PAGER=pager)
    assert "paged:" not in on_terminal("report", "a", "--no-pager", PAGER=pager)
    assert on_terminal("report", "a", PAGER="no-such-pager -x").count("\n") == 3003
    assert on_terminal("report", "a", PAGER="head -1").count("\n") == 1


@pytest.mark.parametrize("ignores_signal", [False, True])
@pytest.mark.parametrize("command", [["report"], ["export", "-f", "folded"]])
def test_a_closed_pipe_is_quiet(command, ignores_signal):
    reader, writer = os.pipe()
    os.close(reader)
    result = unspool(*command, write_stacks("a", {"f": 1}), stdout=writer,
                     restore_signals=not ignores_signal,
                     status=0 if ignores_signal else -signal.SIGPIPE)
    os.close(writer)
    assert result.stderr == ""


def test_names_stay_text():
    write_stacks("a", {(HOSTILE,): 1}, binary=f"/{HOSTILE}", comm=HOSTILE)
    for command in (["info"], ["info", "--json"], ["report", "-s", "thread,function"],
                    ["report", "--tree"], ["report", "--json"], ["diff", "a"],
                    ["diff", "a", "--stacks"], ["export", "-f", "folded"],
                    ["export", "-f", "jsonl"]):
        output = unspool(*command, "a", text=False).stdout.decode()
        assert "<é>" in output
        assert all(line.isprintable() for line in output.split("\n")), command
    decoded = HOSTILE.replace("\udcff", "\\xff")
    assert report("a")["rows"][0]["function"] == jsonl("a")[0]["comm"] == decoded
    assert [len(stack) for stack in folded("a")] == [2]


def test_export_keeps_an_old_file_and_never_replaces_its_input():
    write_stacks("a", {"f": 1})
    pathlib.Path("out.folded").write_text("old")
    unspool("export", "a", "-o", "out.folded", "-e", "none", status=1)
    assert pathlib.Path("out.folded").read_text() == "old"
    unspool("export", "a", "-o", "out.folded")
    assert pathlib.Path("out.folded").read_text() == "shop;f 1\n"
    assert pathlib.Path("out.folded.old").read_text() == "old"
    assert "is an input" in unspool("export", "-f", "jsonl", "a", "-o", "./a", status=2).stderr
    assert "folded, jsonl" in unspool("export", "a", status=2).stderr
    assert "No space" in unspool("export", "-f", "folded", "a", "-o", "/dev/full", status=1).stderr


def test_folded_text_is_read_like_a_recording():
    text = "shop;main;parse 3\nshop;main 1\n"
    result = unspool("report", "--json", "-", input=text)
    assert [(row["function"], row["self"], row["total"]) for row in
            json.loads(result.stdout)["rows"]][:2] == [("parse", 3, 3), ("main", 1, 4)]
    assert "imported from this file would" in unspool("info", "-", input=text).stdout
