"""Streams, rotation and top with real recorders, whose probes give counts that are known."""

import glob
import os
import signal
import subprocess

import pytest

from support.live import wait_until
from support.product import UNSPOOL, folded, info, unspool
from support.streams import finish, size_of
from support.workers import PROBED, WAIT_AT_GATE, gated, workers

pytestmark = pytest.mark.privileged


def calls_in(*paths):
    """The probe's hits that have their callers' names."""
    counts = folded(*paths, "-e", PROBED)
    return sum(n for stack, n in counts.items() if stack[-3:] == ("middle", "inner", "probed"))


def start_recorder(stage, target, *arguments):
    """Returns once it records. It ends with its standard input."""
    recorder = stage.start(
        UNSPOOL, "record", "-e", f"cpu-clock,{PROBED}", "-p", target.pid, *arguments, "--",
        *WAIT_AT_GATE, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
    )
    assert recorder.stdout.readline(), recorder.stderr.read()
    return recorder


def end_recorder(recorder):
    said = recorder.communicate("\n", timeout=100)[1]
    assert recorder.returncode == 0, said


def test_eight_subscribers_of_which_one_stops_and_one_dies(stage):
    with gated(*workers(threads=2, calls=10000, rate=15000)) as target:
        recorder = start_recorder(stage, target, "-o", "file", "-o", "unix:s")
        stopped, killed, *others = [stage.subscribe("unix:s", f"copy{n}") for n in range(8)]
        stopped.send_signal(signal.SIGSTOP)
        before = size_of("copy1")
        target.open_gate()
        wait_until(lambda: size_of("copy1") > before + 5000)
        killed.kill()
        target.reach_gate()
        end_recorder(recorder)
    assert calls_in("file") == 20000
    stopped.send_signal(signal.SIGCONT)
    for number, subscriber in [(0, stopped), *enumerate(others, 2)]:
        finish(subscriber)
        assert folded(f"copy{number}", "-e", PROBED) == folded("file", "-e", PROBED)


def test_three_recorders_through_a_killed_server(stage):
    server = stage.server()
    subscriber = stage.subscribe(server.url, "fleet")
    command = workers(calls=10000, rate=4000)
    with gated(*command) as a, gated(*command) as b, gated(*command) as c:
        targets = {"a": a, "b": b, "c": c}
        recorders = [
            start_recorder(stage, target, "-o", name, "-o", server.url, "--publish-as", name)
            for name, target in targets.items()
        ]
        for target in targets.values():
            target.open_gate()
        wait_until(lambda: "profiles.c.probes" in server.stream()["state"].get("subjects", ()))
        server.kill()
        size = size_of("c")
        wait_until(lambda: size_of("c") > size or info("c", status=3)["samples"] >= 10000)
        server.start()
        for target, recorder in zip(targets.values(), recorders):
            target.reach_gate()
            end_recorder(recorder)
    finish(subscriber)
    assert calls_in("fleet") == 30000 and not info("fleet")["lost"]
    assert folded("fleet", "-e", "*") == folded(*targets, "-e", "*")


def test_rotated_files_are_whole_and_share_the_hits(stage):
    with gated(*workers(threads=2, calls=10000, rate=8000)) as target:
        recorder = start_recorder(stage, target, "-o", "a", "--rotate", "0.3s")
        target.pass_gate()
        end_recorder(recorder)
    files = glob.glob("a*")
    assert len(files) >= 3 and all(info(path)["closed"] for path in files)
    assert sum(calls_in(path) for path in files) == calls_in(*files) == 20000


def test_a_flight_recorder_writes_on_a_signal(stage):
    with gated(*workers(calls=500)) as target:
        recorder = start_recorder(stage, target, "-o", "a", "--flight-recorder", 100)
        target.pass_gate()
        assert not size_of("a")
        recorder.send_signal(signal.SIGUSR2)
        dump, = wait_until(lambda: glob.glob("a.2*[0-9]"))
        assert calls_in(dump) == 500
        end_recorder(recorder)
    assert calls_in("a") == 500


def test_an_import_from_perf_serves_live_subscribers(stage):
    work = f"read line; {' '.join(workers(threads=2, calls=200, spin=1000))}; read line"
    perf = stage.start("perf", "record", "-N", "-g", "-e", "cpu-clock", "-m", 4, "-o", "-", "--",
                       "sh", "-c", work, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    importer = stage.start(UNSPOOL, "import", "-", "-o", "a", "-o", "unix:s", stdin=perf.stdout)
    subscriber = stage.subscribe("unix:s", "copy")
    print(file=perf.stdin, flush=True)
    wait_until(lambda: info("copy", status=3)["samples"])
    perf.stdin.close()
    finish(importer)
    finish(subscriber)

    def of_workers(path):
        return folded(path, "--comm", "worker-*")

    assert of_workers("copy") == of_workers("a")
    assert any("burn" in stack for stack in of_workers("copy"))


def test_top_records_a_command_and_writes_no_file():
    command = workers(threads=2, calls=700)
    table = unspool("top", "-e", PROBED, "--", *command).stdout.split("\n\n")[-1].splitlines()
    assert table[0] == f"{PROBED}: 1,400 samples, 0 with cut stacks, 0 lost"
    assert table[2].split() == ["100.00%", "100.00%", "workers", "probed"]
    assert os.listdir() == ["workers"]
    unspool("top", "--", "sh", "-c", "exit 7", status=7)


@pytest.mark.parametrize("ending", ["interrupt", "closed pipe"])
def test_top_of_a_process_ends_and_leaves_it_running(stage, ending):
    with gated(*workers(calls=100000, spin=1000, rate=200)) as target:
        target.open_gate()
        top = stage.start(UNSPOOL, "top", "-p", target.pid, "--children", "--refresh", "0.1",
                          stdout=subprocess.PIPE)
        assert any(line.endswith(" middle\n") for line in top.stdout)
        if ending == "interrupt":
            top.send_signal(signal.SIGINT)
        else:
            top.stdout.close()
        assert top.wait(100) == 0 and not top.stderr.read()
        assert target.process.poll() is None
