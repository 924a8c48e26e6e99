"""What each command of ctl does and refuses, and what a client cannot do to a recorder."""

import contextlib
import glob
import os
import pathlib
import random
import signal
import socket
import stat

import pytest

from support.live import wait_until
from support.product import UNSPOOL, folded, info, jsonl, run, unspool

pytestmark = pytest.mark.privileged
NOBODY = 65534


def spinning(background, *arguments):
    target = background.steady()
    recorder = background.recorder("-e", "cpu-clock", "-F", 999, "-p", target.pid, *arguments)
    target.spin()
    return recorder, target


def configuration(recorder):
    status = recorder.status()
    outputs = [output["name"] for output in status["outputs"]]
    return status["events"], status["targets"], outputs, status["paused"]


def kernel_descriptors(recorder):
    """Not those of files, which the symbolizer opens at any time."""
    links = map(os.path.realpath, glob.glob(f"/proc/{recorder.process.pid}/fd/*"))
    return sum("anon_inode:" in link for link in links)


def connect(path="control"):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(30)
    client.connect(path)
    return client


def read_reply(stream):
    *words, size = stream.readline().split()
    return words, stream.read(int(size)).decode()


def test_status(background):
    recorder, target = spinning(background, "-e", "page-faults/period=7/")
    assert configuration(recorder) == (
        [{"name": "cpu-clock", "frequency": 999}, {"name": "page-faults/period=7/", "period": 7}],
        [{"kind": "pid", "id": target.pid}], ["unspool.spool"], False)
    text = recorder.ctl("status").stdout
    assert "cpu-clock, 999 Hz" in text and f"pid {target.pid}" in text


def test_a_refusal_leaves_everything_as_it_was(background):
    recorder, target = spinning(background)
    other = background.steady()
    before = configuration(recorder)
    descriptors = kernel_descriptors(recorder)
    good = ["add-pid", other.pid, "set-rate", "cpu-clock", 50, "add-event", "task-clock", "pause",
            "add-output", "new.spool", "mark", "never"]
    for bad, status, words in [
        (["add-event", "cpu-clok"], 1, "cpu-clock"),
        (["add-event", "cpu-clock"], 2, "already"),
        (["add-event", "uprobe:./steady:probbed"], 1, "probed"),
        (["add-event", "mem:0x1/3:w"], None, "mem:"),
        (["remove-event", "page-faults"], 1, "cpu-clock, task-clock"),
        (["set-rate", "cpu-clock", 10**9], 1, "perf_event_max_sample_rate"),
        (["add-pid", 2**22 + 1], 1, "no process"),
        (["add-pid", target.pid], 2, "already"),
        (["add-pid", target.spinner], 2, "already"),
        (["remove-pid", 1], 1, "not a target"),
        (["add-cgroup", "no/such/group"], 1, "no/such/group"),
        (["add-output", "missing/folder.spool"], 1, "missing"),
        (["remove-output", "other.spool"], 1, "not a destination"),
    ]:
        result = recorder.ctl(*good, *bad, status=status)
        assert result.returncode and words in result.stderr
        assert configuration(recorder) == before
    wait_until(lambda: kernel_descriptors(recorder) <= descriptors)
    recorder.await_samples()
    recorder.stop()
    assert not glob.glob("new.spool*") and not jsonl("unspool.spool", kind="mark")
    assert [event["name"] for event in info("unspool.spool")["events"]] == ["cpu-clock"]
    assert {sample["period"] for sample in jsonl("unspool.spool")} == {10**9 // 999}


@pytest.mark.parametrize("words, hint", [
    (["set-rat"], "set-rate"),
    (["set-rate", "cpu-clock"], "EVENT HZ"),
    (["set-rate", "cpu-clock", "0"], "out of range"),
    (["add-pid", "me"], "add-pid"),
])
def test_mistakes_are_found_without_a_recorder(words, hint):
    assert hint in unspool("ctl", "nowhere", *words, status=2).stderr


def test_no_recorder():
    assert "nowhere" in unspool("ctl", "nowhere", "status", status=1).stderr


def test_marks_and_changes_are_stored_with_their_times(background):
    recorder, _ = spinning(background)
    texts = ["two words", 'quo"te \\ \n é', "", "stop"]
    for text in texts:
        recorder.ctl("mark", text)
    recorder.ctl("set-rate", "cpu-clock", 500, ",", "mark", "slower")
    recorder.await_samples()
    recorder.stop()
    marks, changes = jsonl("unspool.spool", kind="mark"), jsonl("unspool.spool", kind="change")
    assert [mark["text"] for mark in marks] == [*texts, "slower"]
    assert [change["text"] for change in changes] == ["set-rate cpu-clock 500", "stop"]
    assert changes[0]["time"] == marks[-1]["time"]
    slow = [each["time"] for each in jsonl("unspool.spool") if each["period"] == 2_000_000]
    assert min(slow) > changes[0]["time"]


def test_outputs_come_and_go(background):
    recorder, _ = spinning(background)
    recorder.await_samples()
    os.mkdir("elsewhere")
    unspool("ctl", "../control", "add-output", "part.spool", cwd="elsewhere")
    recorder.await_samples()
    recorder.ctl("remove-output", "part.spool")
    unspool("info", "--verify", "elsewhere/part.spool")
    recorder.await_samples()
    recorder.stop()
    part, whole = folded("elsewhere/part.spool"), folded("unspool.spool")
    assert 0 < sum(part.values()) < sum(whole.values())
    assert any("spin" in stack for stack in part)


def test_rotation_loses_nothing(background):
    recorder, _ = spinning(background)
    recorder.await_samples()
    recorder.ctl("rotate")
    recorder.await_samples()
    recorder.process.send_signal(signal.SIGUSR2)
    recorder.await_samples()
    recorder.ctl("pause")
    recorder.stop()
    total = int(recorder.process.stderr.read().split(" samples")[0].split()[-1].replace(",", ""))
    files = glob.glob("unspool*.spool*")
    assert len(files) == 3
    for path in files:
        unspool("info", "--verify", path)
        assert any("spin" in stack for stack in folded(path))
    assert sum(info(path)["samples"] for path in files) == total


def test_the_flight_recorder_dumps_on_request_and_on_a_signal(background):
    recorder, _ = spinning(background, "--flight-recorder", 30)
    recorder.await_samples()
    path = recorder.ctl("dump").stdout.strip()
    assert any("spin" in stack for stack in folded(path))
    recorder.process.send_signal(signal.SIGUSR2)
    second = recorder.process.stderr.readline().split()[-1]
    assert second != path and info(second)["samples"] >= info(path)["samples"]


def test_stop_returns_when_the_recording_is_whole(background):
    recorder, _ = spinning(background)
    recorder.ctl("stop")
    unspool("info", "--verify", "unspool.spool")
    assert not os.path.exists("control")


def test_the_protocol_as_documented(background):
    spinning(background)
    with connect() as client, client.makefile("rb") as replies:
        client.sendall(b'mark "a b" ; set-rate cpu-clock 99\r\nadd-pid 0\nstatus-json\n')
        client.shutdown(socket.SHUT_WR)
        assert read_reply(replies) == ([b"ok"], "")
        assert read_reply(replies)[0] == [b"error", b"3"]
        words, body = read_reply(replies)
        assert words == [b"ok"] and '"frequency":99}' in body
        assert replies.read() == b""


def test_clients_that_stall_or_talk_nonsense_harm_nothing(background):
    recorder, _ = spinning(background)
    before = configuration(recorder)
    with contextlib.ExitStack() as clients:
        for _ in range(100):
            clients.enter_context(connect()).send(b"set-rate cpu-clock")
        deaf = clients.enter_context(connect())
        deaf.setblocking(False)
        deaf.send(b"status\n" * 20_000)
        garbage = random.Random(1).randbytes(3000) + b"\n"
        for noise in (garbage, b"x" * 70_000, b'mark "\n', b"stop\0\n"):
            with connect() as client, client.makefile("rb") as replies:
                client.sendall(noise)
                assert replies.readline().startswith(b"error ")
        recorder.await_samples()
        assert configuration(recorder) == before
        recorder.stop()


def test_only_the_owner_and_root_may_connect(background):
    recorder, _ = spinning(background)
    assert stat.S_IMODE(os.stat("control").st_mode) == 0o600
    os.chmod("control", 0o666)
    os.chmod(".", 0o755)
    child = os.fork()
    if not child:
        answer = None
        try:
            os.setuid(NOBODY)
            client = connect()
            answer = b""
            client.sendall(b"pause\n")
            answer = client.recv(100)
        finally:
            os._exit(answer != b"")
    assert os.waitpid(child, 0)[1] == 0
    assert not recorder.status()["paused"]


def test_the_id_of_a_target_that_has_ended_is_free_again(background):
    recorder, target = spinning(background)
    target.finish()
    assert "no process" in recorder.ctl("add-pid", target.pid, status=1).stderr
    recorder.ctl("remove-pid", target.pid)


def test_a_socket_in_use_is_refused_and_nothing_is_replaced(background):
    recorder, _ = spinning(background)
    assert "control" in unspool("record", "--control", "control", status=1).stderr
    assert not os.path.exists("unspool.spool.old")
    recorder.await_samples()


def test_a_client_waits_for_a_socket_that_does_not_listen_yet(background):
    recorder, _ = spinning(background)
    run("strace", "-o", "calls", "-e", "inject=connect:error=ECONNREFUSED:when=1..3",
        UNSPOOL, "ctl", recorder.socket, "pause")
    assert pathlib.Path("calls").read_text().count("INJECTED") == 3
    assert recorder.status()["paused"]


def test_a_delay_of_minus_one_waits_for_resume(background):
    recorder, _ = spinning(background, "--delay", -1)
    assert recorder.status()["paused"]
    recorder.ctl("resume")
    recorder.await_samples()
