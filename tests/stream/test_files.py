"""Files, pipes and devices as destinations."""

import os
import pathlib
import resource
import stat
import subprocess
import threading

import pytest

from support.live import wait_until
from support.product import info, run, tool, unspool
from support.streams import numbers, span

NOBODY = 65534
SUDO = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def write(*destinations, count=300, **options):
    return run(tool("stream_source"), *destinations, input=f"samples {count}\n", **options)


def read(path):
    return pathlib.Path(path).read_bytes()


def test_every_destination_gets_the_same_bytes():
    with open("piped", "wb") as piped, open("inherited", "wb") as inherited:
        fd = inherited.fileno()
        write("a", "b", "-", f"/dev/fd/{fd}", "/dev/null", stdout=piped, pass_fds=[fd])
    assert read("a") == read("b") == read("piped") == read("inherited")
    assert numbers("a") == span(1, 300)
    unspool("info", "--verify", "a")
    assert stat.S_IMODE(os.stat("a").st_mode) == 0o600


def test_an_existing_recording_is_kept_as_old():
    write("a", count=1)
    write("a", count=2)
    assert (numbers("a.old"), numbers("a")) == ([1], [1, 2])
    os.truncate("a", 0)
    write("a", count=3)
    assert (numbers("a.old"), numbers("a")) == ([1], [1, 2, 3])


@pytest.mark.parametrize("bad, words", [
    ("missing/b", "cannot open the folder of missing/b"),
    ("folder", "folder is a folder"),
    ("folder/", "lacks a file name"),
    ("./a", "a destination already"),
    ("unix:plain", "exists and is not a socket"),
    ("http://example/x", "http:// is not supported"),
    ("/dev/fd/99", "cannot write to '/dev/fd/99'"),
    ("x" * 254, "too long"),
])
def test_a_failed_start_touches_nothing(bad, words):
    os.mkdir("folder")
    for name in "a", "plain":
        pathlib.Path(name).write_text("precious")
    assert words in write("a", "new", "unix:socket", bad, status=1).stderr
    assert sorted(os.listdir()) == ["a", "folder", "plain"]
    assert read("a") == read("plain") == b"precious"


def test_a_fifo_is_written_in_place(stage):
    os.mkfifo("fifo")
    with open("copy", "wb") as copy:
        reader = stage.start("cat", "fifo", stdout=copy)
    write("fifo")
    reader.wait()
    assert numbers("copy") == span(1, 300)
    assert stat.S_ISFIFO(os.stat("fifo").st_mode) and not os.path.exists("fifo.old")


def test_a_link_to_a_file_is_replaced_and_not_followed():
    pathlib.Path("victim").write_text("precious")
    os.symlink("victim", "a")
    os.symlink("absent", "b")
    write("a", "b", env=SUDO)
    assert read("victim") == b"precious" and os.stat("victim").st_uid == os.geteuid()
    assert not os.path.exists("absent")
    assert numbers("a") == numbers("b") == span(1, 300)


@pytest.mark.privileged
def test_under_sudo_files_and_sockets_belong_to_the_user(stage):
    source = stage.source("a", "unix:socket", env=SUDO)
    source.do("samples 10", "rotate", "settle")
    assert len(os.listdir()) == 3
    for status in map(os.stat, os.listdir()):
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (NOBODY, NOBODY, 0o600)
    source.end()


@pytest.mark.privileged
def test_root_refuses_what_another_user_planted():
    os.mkdir("private")
    os.symlink("private", "folder")
    os.symlink("/dev/null", "device")
    os.mkfifo("fifo")
    os.chmod(".", 0o1777)
    for name in "folder", "device", "fifo":
        os.lchown(name, NOBODY, NOBODY)
    for destination in "folder/a", "unix:folder/s", "device", "fifo":
        assert f"user {NOBODY}" in write(destination, status=1).stderr
    assert not os.listdir("private")
    write("folder/a", env=SUDO)
    assert os.listdir("private") == ["a"]


def test_a_full_disk_and_a_closed_pipe_leave_the_others_going(stage):
    source = stage.source("/dev/full", "-", "a", stdout=subprocess.PIPE)
    source.process.stdout.close()
    source.do("samples 300", "settle", "samples 300", "settle")
    states = {name: each.state for name, each in source.status().items()}
    assert states == {"/dev/full": "failed", "-": "failed", "a": "writing"}
    assert any("free some space" in notice for notice in source.notices)
    source.process.stdout = None
    assert "error cannot write" in source.end(status=1)
    assert numbers("a") == span(1, 600)


@pytest.mark.unsanitized
def test_a_failure_is_told_while_the_others_are_still_being_opened(stage):
    slowly = "strace", "-o", "calls", "-P", "a", "-e", "inject=openat:delay_exit=200ms"
    said = run(*slowly, tool("stream_source"), "/dev/full", "a", status=1).stderr
    assert "DELAYED" in pathlib.Path("calls").read_text()
    assert "notice giving up on /dev/full" in said


def test_what_was_written_before_a_failure_stays_readable(stage):
    source = stage.source("a")
    source.do("samples 300", "settle")
    resource.prlimit(source.process.pid, resource.RLIMIT_FSIZE, (os.path.getsize("a") + 99,) * 2)
    source.do("samples 300")
    source.attempt("flush")
    wait_until(lambda: source.status()["a"].state == "failed")
    source.do("samples 1")
    assert "File too large" in source.attempt("flush")
    source.end(status=1)
    assert info("a", status=3)["samples"] == 300


def test_a_stalled_pipe_holds_the_producer_back_and_loses_nothing(stage):
    source = stage.source("-", "a", stdout=subprocess.PIPE)
    count = 3_000_000
    producing = threading.Thread(target=source.do, args=[f"samples {count}"])
    producing.start()
    wait_until(lambda: os.path.getsize("a") > 7 << 20)
    producing.join(0.5)
    assert producing.is_alive() and os.path.getsize("a") < 10 << 20
    with open("copy", "wb") as copy:
        reader = stage.start("cat", stdin=source.process.stdout, stdout=copy)
    source.process.stdout = None
    producing.join()
    source.end()
    reader.wait()
    assert read("copy") == read("a") and info("a")["samples"] == count


def test_destinations_come_and_go_in_batches(stage):
    pathlib.Path("b").write_text("precious")
    os.mkfifo("fifo")
    source = stage.source("a")
    source.do("samples 150", "settle", "add b", "add unix:socket", "remove a")
    assert "nothing reads the FIFO" in source.attempt("add fifo")
    assert "not a destination" in source.attempt("remove c")
    source.do("abort")
    assert list(source.status()) == ["a"] and sorted(os.listdir()) == ["a", "b", "fifo"]
    assert read("b") == b"precious"

    source.do("samples 50", "flush", "add b", "commit", "samples 100", "settle")
    source.do("remove a", "commit", "samples 100", "settle")
    assert numbers("a") == span(1, 300) and list(source.status()) == ["b"]
    source.end()
    assert numbers("b") == span(201, 400) and read("b.old") == b"precious"
