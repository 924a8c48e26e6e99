"""The live table, in a pipe and on a terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

from support.live import wait_until
from support.product import UNSPOOL, unspool
from support.streams import finish


def last_table(text):
    """Its line of totals, and (self, total) by function in the order shown."""
    totals, _, *rows = text.split("\n\n")[-1].splitlines()
    cells = [re.fullmatch(r" *(\S+)% +(\S+)%  .{24}  (.*)", row).groups() for row in rows]
    return totals, {name: (float(own), float(total)) for own, total, name in cells}


def follow(stage, source, *arguments, **options):
    top = stage.start(UNSPOOL, "top", "unix:socket", "--refresh", "50ms", *arguments, **options)
    wait_until(lambda: source.status()["unix:socket"].subscribers)
    return top


def test_self_and_total_count_recursion_once():
    stacks = "app;main;walk;walk;leaf 6\napp;main;walk 3\napp;main;other\x1b[2J 1\n"
    recording = unspool("import", "-", "-o", "-", input=stacks.encode(), text=False).stdout

    def table(*arguments):
        shown = unspool("top", "-", *arguments, input=recording, text=False).stdout
        return last_table(shown.decode())

    totals, rows = table()
    assert "10 samples" in totals
    assert list(rows) == ["leaf", "walk", r"other\x1b[2J"]
    assert list(rows.values()) == [(60, 60), (30, 90), (10, 10)]
    assert list(table("--children", "-E", 2)[1].items()) == [("main", (0, 100)), ("walk", (30, 90))]
    assert table("--focus", "leaf")[1] == {"leaf": (100, 100)}


def test_samples_wait_for_their_names_and_then_fade(stage):
    source = stage.source("unix:socket")
    top = follow(stage, source, "--half-life", "1ms", stdout=subprocess.PIPE)
    source.do("samples 100", "settle")
    assert "function_0" in [top.stdout.readline() for _ in range(3)][-1]
    source.do("samples 100", "settle")
    assert "function_1" in [top.stdout.readline() for _ in range(4)][-1]
    source.end()
    assert top.communicate(timeout=100)[0] == "" and top.returncode == 0


def test_a_killed_recorder_gives_status_3(stage):
    source = stage.source("unix:socket")
    top = follow(stage, source, stdout=subprocess.DEVNULL)
    source.process.kill()
    assert "unix:socket" in finish(top, 3)


def test_keys_on_a_terminal_which_is_left_as_it_was(stage):
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 10, 100, 0, 0))
    before = termios.tcgetattr(terminal)
    source = stage.source("unix:socket")
    top = follow(
        stage, source, stdout=terminal, start_new_session=True, env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )

    def expect(text):
        shown = b""
        while text not in shown:
            assert select.select([master], [], [], 60)[0], shown
            shown += os.read(master, 1)

    source.do("samples 100", "probes 50", "settle")
    expect(b"cycles: 100 samples")
    for key, answer in (b"e", b"hit: 50 samples"), (b"s", b"sort by self"), (b"f", b"frozen"):
        os.write(master, key)
        expect(answer)
    os.write(master, b"q")
    expect(b"\x1b[?1049l")
    expect(b"function_1")
    finish(top)
    assert termios.tcgetattr(terminal) == before
    os.close(master)
    os.close(terminal)


def test_it_needs_one_thing_to_show():
    assert "nothing to show" in unspool("top", status=2).stderr
    assert "not both" in unspool("top", "unix:socket", "-p", os.getpid(), status=2).stderr
