"""Recorders and targets that run in the background of a test."""

import json
import os
import shutil
import subprocess
import time

from support.product import UNSPOOL, unspool
from support.programs import program

CALLS_IN_A_BURST = 400
PROBE = "uprobe:./steady:probed"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


class Recorder:
    """`unspool record --control`."""

    def __init__(self, process, socket):
        self.process, self.socket = process, socket
        wait_until(lambda: os.path.exists(socket) or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        self.status()

    def ctl(self, *words, **options):
        return unspool("ctl", self.socket, *words, **options)

    def status(self):
        return json.loads(self.ctl("--json").stdout)

    def await_samples(self, more=50):
        wanted = self.status()["samples"] + more
        wait_until(lambda: self.status()["samples"] >= wanted)

    def stop(self):
        self.ctl("stop")
        assert self.process.wait(60) == 0, self.process.stderr.read()


class Steady:
    """tests/programs/control/steady.c, from a copy that no other test probes."""

    def __init__(self, process):
        self.process, self.pid, self.spinner = process, process.pid, None

    def send(self):
        self.process.stdin.write("x")
        self.process.stdin.flush()

    def spin(self):
        self.send()
        self.spinner = int(self.process.stdout.readline())

    def finish(self):
        """The times from and until which the spinner ran."""
        lines = self.process.communicate(timeout=60)[0].splitlines()
        return [tuple(map(int, line.split())) for line in lines]


class Background:
    """Starts processes, and kills those that are left."""

    def __init__(self):
        self.processes = []

    def start(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, **options}
        self.processes.append(subprocess.Popen([str(word) for word in command], **options))
        return self.processes[-1]

    def recorder(self, *arguments, socket="control", **options):
        return Recorder(self.start(UNSPOOL, "record", "--control", socket, *arguments, **options),
                        socket)

    def steady(self):
        if not os.path.exists("steady"):
            shutil.copy(program("control/steady.c"), "steady")
        return Steady(self.start("./steady", stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
