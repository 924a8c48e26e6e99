"""Recordings whose every sample, name and note a test chooses."""

import dataclasses

from support.product import run, tool

# The numbers of the model's enums.
COUNTER, CLOCK, TRACEPOINT, PROBE, OFF_CPU = range(5)
FILE, VDSO, KERNEL, JIT, NAMED = range(5)
LOSS, THROTTLE, UNTHROTTLE, MARK, CHANGE = range(5)
RUNNING, SLEEPING, IO, PREEMPTED = range(4)
COMPLETE, MAX_DEPTH = 0, 3

# Added to every time. It is not round, and too large for --time to take seconds as timestamps.
START = 5_000_000_000_123


@dataclasses.dataclass(frozen=True)
class Code:
    """One address. `inlined` holds (function, file, line), outermost first."""

    function: str
    file: str = ""
    line: int = 0
    inlined: tuple = ()
    binary: str = "/usr/bin/shop"
    kind: int = FILE


@dataclasses.dataclass(frozen=True)
class Thread:
    pid: int
    tid: int
    name: str
    process: str


class Script:
    def __init__(self):
        self.records = []
        self.aggregated = []
        self.binaries = {}
        self.offsets = {}

    def property(self, key, value):
        self.records.append(("property", key, value))

    def event(self, name, kind, frequency=0, is_aggregated=False):
        event = len(self.aggregated)
        self.aggregated.append(is_aggregated)
        self.records.append(("event", event, kind, name, frequency, int(is_aggregated)))
        return event

    def note(self, kind, time, count=0, text=""):
        self.records.append(("note", kind, START + time, count, text))

    def context(self, cpu, label=""):
        """Applies to the samples that follow."""
        self.records.append(("context", cpu, label))

    def sample(self, event, time, period, thread, stack, status=COMPLETE, wait=RUNNING, idle=False):
        """`stack` is outermost first."""
        frames = [field for code in reversed(stack) for field in self._frame(code)]
        time = 0 if self.aggregated[event] else START + time
        who = (thread.pid, thread.tid, thread.name, thread.process)
        self.records.append(("sample", event, time, period, *who, status, wait, int(idle), *frames))

    def _frame(self, code):
        if code.binary not in self.binaries:
            self.binaries[code.binary] = len(self.binaries) + 1
            self.records.append(("binary", self.binaries[code.binary], code.kind, code.binary))
        binary = self.binaries[code.binary]
        if code not in self.offsets:
            self.offsets[code] = 16 * (len(self.offsets) + 1)
            chain = [*reversed(code.inlined), ("", code.file, code.line)] if code.file else []
            positions = [field for position in chain for field in position]
            self.records.append(("code", binary, self.offsets[code], code.function, *positions))
        return binary, self.offsets[code]

    def write(self, path):
        lines = "".join("\t".join(map(str, record)) + "\n" for record in self.records)
        encoded = lines.encode(errors="surrogateescape")
        with open(path, "wb") as output:
            run(tool("scripted_recording"), input=encoded, stdout=output, text=False)
        return path
