"""unix:PATH and its subscribers."""

import os
import pathlib
import signal
import socket
import subprocess
import sys
import time

import pytest

from support.live import wait_until
from support.product import UNSPOOL, info, run, tool, unspool
from support.streams import finish, numbers, size_of, span


def connect(path="socket"):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    client.connect(path)
    assert client.recv(1, socket.MSG_PEEK)
    return client


def save(client, path):
    with client, client.makefile("rb") as incoming:
        pathlib.Path(path).write_bytes(incoming.read())


def test_a_late_joiner_gets_all_that_follows_with_its_names(stage):
    source = stage.source("unix:socket")
    source.do("samples 150", "settle", "samples 20")
    subscriber = stage.subscribe("unix:socket", "copy")
    source.do("samples 130")
    source.end()
    assert "received 130 samples" in finish(subscriber)
    assert numbers("copy") == span(171, 300) and info("copy")["lost"] == 0
    assert not os.path.exists("socket")


def test_a_plain_reader_needs_no_protocol(stage):
    source = stage.source("unix:socket")
    client = connect()
    client.shutdown(socket.SHUT_WR)
    source.do("samples 100")
    source.end()
    save(client, "copy")
    unspool("info", "--verify", "copy")
    assert numbers("copy") == span(1, 100)


def test_streams_are_selected(stage):
    source = stage.source("unix:socket")
    subscriber = stage.subscribe("unix:socket", "copy", "--streams", "probes,aux")
    client = connect()
    client.sendall(b"from a later version\r\nstreams samples\n")
    stage.subscribe("unix:socket", "later")
    source.do("samples 100", "probes 50", "samples 100")
    source.end()
    finish(subscriber)
    save(client, "plain")
    assert numbers("copy") == span(101, 150)
    assert numbers("plain") == span(1, 100) + span(151, 250)


def test_a_stopped_and_a_killed_subscriber_harm_nobody(stage):
    source = stage.source("backlog=400K", "file", "unix:socket")
    stopped, killed, *others = [stage.subscribe("unix:socket", f"copy{i}") for i in range(8)]
    stopped.send_signal(signal.SIGSTOP)
    for step in range(10):
        source.do("samples 20000", "settle")
        if step == 3:
            killed.kill()
        least = os.path.getsize("file") - 1000
        wait_until(lambda: all(os.path.getsize(f"copy{i}") > least for i in range(2, 8)))
    assert source.status()["unix:socket"].backlog < 600 << 10
    source.end()
    for index, subscriber in enumerate(others, 2):
        finish(subscriber)
        assert pathlib.Path(f"copy{index}").read_bytes() == pathlib.Path("file").read_bytes()
    assert info("file")["samples"] == 200000

    stopped.send_signal(signal.SIGCONT)
    assert "by falling behind" in finish(stopped)
    copy = info("copy0")
    assert copy["closed"] and copy["lost"] and copy["samples"] + copy["lost"] == 200000


def test_a_subscriber_goes_on_after_a_gap(stage):
    source = stage.source("backlog=16K", "unix:socket")
    subscriber = stage.subscribe("unix:socket", "copy")
    subscriber.send_signal(signal.SIGSTOP)
    source.do(*["samples 2000", "flush"] * 30)
    subscriber.send_signal(signal.SIGCONT)
    wait_until(lambda: source.status()["unix:socket"].backlog == 0)
    source.do("samples 100")
    missed = source.status()["unix:socket"].missed
    source.end()
    finish(subscriber)
    received = numbers("copy")
    assert received[-100:] == span(60001, 60100)
    assert 0 < missed == info("copy")["lost"] == 60100 - len(received)


@pytest.mark.parametrize("nonsense", [b"\x00\xff", b"x" * 300, b"streams nothing\n"])
def test_a_client_that_talks_nonsense_is_dropped(stage, nonsense):
    source = stage.source("file", "unix:socket")
    with connect() as client:
        client.sendall(nonsense)
        wait_until(lambda: source.status()["unix:socket"].subscribers == 0)
    source.do("samples 100")
    source.end()
    assert numbers("file") == span(1, 100)


def test_the_copy_of_a_killed_recorder_is_unfinished(stage):
    source = stage.source("file", "unix:socket")
    subscriber = stage.subscribe("unix:socket", "copy")
    source.do("samples 100", "settle")
    wait_until(lambda: os.path.getsize("copy") == os.path.getsize("file"))
    source.process.kill()
    finish(subscriber, status=3)
    copy = info("copy", status=3)
    assert (copy["samples"], copy["closed"]) == (100, False)

    source.process.wait()
    assert "nothing listens" in unspool("subscribe", "unix:socket", "--wait", 0, status=1).stderr
    assert not os.path.exists("unspool.spool")
    stage.source("unix:socket")
    assert "is in use" in run(tool("stream_source"), "unix:socket", status=1).stderr
    connect().close()


def test_ctrl_c_and_duration_close_the_copy(stage):
    stage.source("unix:socket")
    subscriber = stage.subscribe("unix:socket", "interrupted")
    subscriber.send_signal(signal.SIGINT)
    finish(subscriber)
    unspool("subscribe", "socket", "--duration", "0.1", "-o", "timed")
    assert info("interrupted")["closed"] and info("timed")["closed"]


def test_ctrl_c_lets_the_recorder_of_a_pipeline_finish(stage):
    source = stage.source("-", stdout=subprocess.PIPE)
    subscriber = stage.start(UNSPOOL, "subscribe", "-", "-o", "copy", stdin=source.process.stdout)
    source.process.stdout = None
    source.do("samples 100")
    wait_until(lambda: size_of("copy"))
    subscriber.send_signal(signal.SIGINT)
    time.sleep(0.2)
    source.end()
    finish(subscriber)
    assert numbers("copy") == span(1, 100)


def test_a_subscriber_can_serve_subscribers(stage):
    path = "unix:" + "deep/" * 30 + "relay"
    os.makedirs("deep/" * 30)
    source = stage.source("unix:socket")
    relay = stage.subscribe("unix:socket", "first", "-o", path)
    source.do("samples 100", "settle")
    second = stage.subscribe(path, "second")
    count = 100
    while not info("second", status=None)["samples"]:
        source.do("samples 100", "settle")
        count += 100
    source.end()
    finish(relay)
    finish(second)
    assert numbers("first") == span(1, count)
    assert numbers("second") == span(numbers("second")[0], count)


@pytest.mark.privileged
def test_other_users_get_nothing_even_if_the_mode_is_loosened(stage):
    stage.source("unix:socket")
    os.chmod(".", 0o755)
    os.chmod("socket", 0o666)
    client = "import os, socket; os.setuid(65534); s = socket.socket(socket.AF_UNIX); " \
             "s.connect('socket'); print(s.recv(16))"
    assert run(sys.executable, "-c", client).stdout == "b''\n"


def test_a_source_that_is_no_recording():
    result = unspool("subscribe", "-", input="some text that goes on for a while", status=1)
    assert "gives no recording" in result.stderr and os.listdir() == []
