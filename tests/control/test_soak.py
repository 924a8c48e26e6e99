"""A recorder under churn, changes and subscribers does not grow. `make soak` runs it for long."""

import itertools
import os
import re
import signal
import statistics
import time

import pytest

from support.live import PROBE
from support.product import UNSPOOL, info, unspool

pytestmark = [pytest.mark.privileged, pytest.mark.soak]
SECONDS = 600
CHURN = "while :; do /bin/true; ls / | sort | wc -l; done > /dev/null"


def usage_of(pid):
    with open(f"/proc/{pid}/status") as status:
        kilobytes = int(re.search(r"RssAnon:\s+(\d+)", status.read())[1])
    return kilobytes, len(os.listdir(f"/proc/{pid}/fd"))


def stall(process):
    """As a busy machine may. The records of that time then come all at once."""
    process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    process.send_signal(signal.SIGCONT)


@pytest.mark.timeout(2 * SECONDS)
def test_memory_and_descriptors_stay_flat(background):
    background.steady()
    churn = background.start("sh", "-c", CHURN)
    recorder = background.recorder("-e", "cpu-clock", "-F", 999, "-p", churn.pid,
                                   "-o", "soak.spool", "-o", "unix:stream")
    readings, end = [], time.monotonic() + SECONDS
    stall_time = end - SECONDS / 2
    for turn in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        subscriber = background.start(UNSPOOL, "subscribe", "unix:stream", "-o", "copy.spool")
        target = background.steady()
        recorder.ctl("add-pid", target.pid, "add-event", PROBE, "add-event", "off-cpu",
                     "add-output", "part.spool", "set-rate", "cpu-clock", 500 + turn % 1000)
        target.spin()
        target.send()
        time.sleep(0.5)
        if time.monotonic() > stall_time:
            stall(recorder.process)
            stall_time = end + SECONDS
        target.finish()
        recorder.ctl("remove-pid", target.pid, "remove-event", PROBE, "remove-event", "off-cpu",
                     "remove-output", "part.spool", "mark", turn)
        subscriber.send_signal(signal.SIGKILL if turn % 2 else signal.SIGINT)
        subscriber.communicate()
        readings.append(usage_of(recorder.process.pid))
    recorder.stop()
    unspool("info", "--verify", "soak.spool")

    fifth = len(readings) // 5
    fifths = [readings[start * fifth:(start + 1) * fifth] for start in range(5)]
    memory, descriptors = ([statistics.median(each[column] for each in part) for part in fifths]
                           for column in (0, 1))
    print(f"{2 * len(readings)} changes, {info('soak.spool')['processes']} process ids; by fifths, "
          f"kB {memory}, descriptors {descriptors}")
    assert memory[-1] < 1.1 * memory[1]
    assert descriptors[-1] <= descriptors[1] + 2
