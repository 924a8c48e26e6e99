"""Live sources, subscribers and a NATS server for tests, all ended with the test."""

import collections
import json
import os
import pathlib
import shutil
import socket
import subprocess

from support.live import Background, wait_until
from support.product import UNSPOOL, info, jsonl, tool

Destination = collections.namedtuple("Destination", "state subscribers backlog missed")


def size_of(path):
    return os.path.getsize(path) if os.path.exists(path) else 0


def finish(process, status=0):
    """Waits for a process, checks its status and returns what it said."""
    said = process.communicate(timeout=100)[1]
    assert process.returncode == status, said
    return said


def numbers(path):
    """The numbers of a Source's samples in a whole recording, each checked for its name."""
    found = []
    for sample in jsonl(path):
        assert sample["frames"][0]["function"] == f"function_{(sample['time'] - 1) // 100}"
        found.append(sample["time"])
    assert info(path)["closed"]
    return sorted(found)


def span(first, last):
    return list(range(first, last + 1))


class Source:
    """Drives tests/tools/stream_source."""

    def __init__(self, process):
        self.process = process
        self.notices = []

    def answer(self):
        while (line := self.process.stderr.readline().rstrip("\n")).startswith("notice "):
            self.notices.append(line)
        return line

    def attempt(self, step):
        self.process.stdin.write(step + "\n")
        self.process.stdin.flush()
        return self.answer()

    def do(self, *steps):
        for step in steps:
            answer = self.attempt(step)
            assert answer.startswith("ok "), (step, answer)
        return answer[3:]

    def status(self):
        rows = [row.split(" ") for row in self.do("status").split(";")[:-1]]
        return {name: Destination(state, *map(int, rest)) for name, state, *rest in rows}

    def end(self, status=0):
        return finish(self.process, status)


class Server:
    """Debian's nats-server on loopback, on a port of its own choosing."""

    def __init__(self, stage, config):
        self.stage, self.port = stage, -1
        pathlib.Path("nats.conf").write_text(config)
        self.start()

    def start(self):
        program = shutil.which("nats-server", path=os.environ["PATH"] + ":/usr/sbin")
        self.process = self.stage.start(
            program, "-c", "nats.conf", "-a", "127.0.0.1", "-p", self.port,
            "--ports_file_dir", ".", "-l", "nats.log",
        )
        ports = pathlib.Path(f"nats-server_{self.process.pid}.ports")
        wait_until(lambda: size_of(ports) or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.stderr.read()
        self.port = int(json.loads(ports.read_text())["nats"][0].rsplit(":", 1)[1])
        self.url = f"nats://127.0.0.1:{self.port}/profiles"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def request(self, subject, body=""):
        """One request in the plain NATS protocol, and its JSON reply."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(
                'CONNECT {"verbose":false}\r\nSUB reply 1\r\n'
                f"PUB {subject} reply {len(body)}\r\n{body}\r\n".encode()
            )
            with connection.makefile("rb") as replies:
                header = next(line for line in replies if line.startswith(b"MSG"))
                return json.loads(replies.read(int(header.split()[-1])))

    def stream(self, name="unspool_profiles"):
        return self.request(f"$JS.API.STREAM.INFO.{name}", '{"subjects_filter":">"}')


class Stage(Background):
    def source(self, *words, **options):
        source = Source(self.start(tool("stream_source"), *words, stdin=subprocess.PIPE, **options))
        assert (answer := source.answer()) == "ok ", answer
        return source

    def subscribe(self, source, path, *arguments):
        """Returns once the subscriber has joined."""
        process = self.start(UNSPOOL, "subscribe", source, "-o", path, "--wait", 60, *arguments)
        wait_until(lambda: size_of(path) or process.poll() is not None)
        return process

    def server(self, config="", jetstream=True):
        return Server(self, ("jetstream { store_dir: store }\n" if jetstream else "") + config)
