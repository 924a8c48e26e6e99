"""A random profile, as a recording and as plain samples from which tests work out the answers."""

import collections
import dataclasses
import json
import random

from support import scripted_recording as scripted
from support.product import unspool
from support.scripted_recording import Code, Script, Thread

MS = 1_000_000
THREADS = [Thread(10, 10, "shop", "shop"), Thread(10, 11, "clerk", "shop"),
           Thread(20, 20, "audit tool", "audit tool")]
CODES = [
    Code("main", "main.c", 5),
    Code("serve", "main.c", 20),
    Code("serve", "main.c", 24, (("check", "util.h", 3),)),
    Code("parse", "parse.c", 7, (("check", "util.h", 4), ("parse", "parse.c", 9))),
    Code("check", "util.h", 3),
    Code("malloc", binary="/lib/libc.so.6"),
    Code("check", binary="/lib/libc.so.6"),
    Code("schedule", binary="[kernel]", kind=scripted.KERNEL),
]


@dataclasses.dataclass
class Sample:
    event: str
    time: int  # from the first sample
    period: int
    thread: Thread
    cpu: int
    label: str
    stack: list
    is_cut: bool
    is_idle: bool

    def positions(self, inlines=True):
        """(binary, function, file, line), outermost first."""
        return [
            (code.binary, function, file or None, line)
            for code in self.stack
            for function, file, line in [(code.function, code.file, code.line),
                                         *(code.inlined if inlines else ())]
        ]

    def functions(self, inlines=True):
        marker = ["[truncated: max-depth]"] * self.is_cut
        return (*marker, *(position[1] for position in self.positions(inlines)))


def random_profile(path, seed=1, host="till", count=1500):
    """Writes the recording and gives its samples."""
    chance, script, samples, stack = random.Random(seed), Script(), [], []
    script.property("host", host)
    events = {"cpu-clock": script.event("cpu-clock", scripted.CLOCK, 1000),
              "off-cpu": script.event("off-cpu", scripted.OFF_CPU),
              "faults:u": script.event("faults:u", scripted.COUNTER)}
    script.note(scripted.LOSS, 500 * MS, count=7)
    for index in range(count):
        stack = stack[:chance.randrange(len(stack) + 1)]
        stack += chance.choices(CODES, k=chance.randrange(not stack, 5))
        event = chance.choices(list(events), [8, 1, 1])[0] if index else "cpu-clock"
        sample = Sample(event, index * MS, chance.randrange(1, 4) * MS, chance.choice(THREADS),
                        chance.randrange(3), chance.choice(["", "route=/buy", "route=/sell"]),
                        stack, chance.random() < 0.05, chance.random() < 0.03)
        script.context(sample.cpu, sample.label)
        script.sample(events[event], sample.time, sample.period, sample.thread, stack,
                      scripted.MAX_DEPTH if sample.is_cut else scripted.COMPLETE,
                      scripted.SLEEPING if event == "off-cpu" else scripted.RUNNING, sample.is_idle)
        samples.append(sample)
    script.write(path)
    return samples


def usual(samples):
    """Those that a report takes when it is given no filter."""
    return [each for each in samples if each.event == "cpu-clock" and not each.is_idle]


def count_by(samples, key):
    return collections.Counter(map(key, samples))


def write_stacks(path, counts, binary="/usr/bin/shop", comm="shop"):
    """A recording with so many samples of each stack, which is a tuple of names or "a;b"."""
    script = Script()
    event = script.event("cpu-clock", scripted.CLOCK, 1000)
    stacks = [stack for stack, count in counts.items() for _ in range(count)]
    for index, stack in enumerate(stacks):
        names = stack.split(";") if isinstance(stack, str) else stack
        codes = [Code(name, binary=binary) for name in names]
        script.sample(event, index * MS, MS, Thread(1, 1, comm, comm), codes)
    return script.write(path)


def report(*arguments):
    return json.loads(unspool("report", "--json", *arguments).stdout)
