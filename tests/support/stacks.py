"""Records the programs in tests/programs/stacks, and compares their stacks with known chains.

A chain is a regular expression for the user frames, outermost first and joined by semicolons.
"""

import collections
import os
import re

import pytest

from support.product import IN_GUEST, jsonl, unspool
from support.programs import program

# An emulated processor takes far longer over each sample, and its timer misses many.
RATE, CASE_MS, LEAST = (499, 60, 3) if IN_GUEST else (4999, 40, 20)

ANY = r"(;[^;]+)*"
# The C library's own frames, whose names vary with its version and its debug file.
LIBRARY = "(;[^;]+){0,3}?"
MAIN = rf"_start{LIBRARY};main"
THREAD = rf"[^;]+{LIBRARY};thread_main"
IN_CASE = rf"(;case_(begin|goes_on)(\(.*?\))?{ANY})?"
WORK = f"work{IN_CASE}"
SIGNAL = rf"raise{LIBRARY};[^;]+"
GENERATED = r"\[jit\]\+0x\w+"


def looping(function, callees):
    return rf"{MAIN};{function}({IN_CASE}|;({callees}))"


def calling(names):
    """A call into a library, which may be in the PLT or the lazy binding resolver."""
    return rf"[^;]*({names}|plt|_dl_runtime_resolve|0x)[^;]*{ANY}"


# The cases of frames.c whose stacks must be whole.
FRAMES = {
    "plain": f"{MAIN};plain;outer;inner;{WORK}",
    "deep": f"{MAIN};deep(;recurse){{1000}};{WORK}",
    "large": f"{MAIN};large(;megabyte){{3}};{WORK}",
    "registers": f"{MAIN};registers;cfa_in_rbx;outer;inner;{WORK}",
    "through_r12": f"{MAIN};through_r12;cfa_in_r12;registers;cfa_in_rbx;outer;inner;{WORK}",
    "scratch": looping("scratch", "cfa_in_r10"),
    "indirect": f"{MAIN};indirect;cfa_behind_pointer;outer;inner;{WORK}",
    "remembered": f"{MAIN};remembered;remembers_state;outer;inner;{WORK}",
    "no_cfi": f"{MAIN};no_cfi;lacks_cfi;outer;inner;{WORK}",
    "realigned": looping("realigned", "realign(;touch)?"),
    "prologue": looping("prologue", "saves_some(;saves_all)?"),
    "plt": looping("plt", calling("strlen")),
    "vdso": looping("vdso", calling("clock_gettime")),
    "system_call": looping("system_call", calling("syscall")),
    "signals": f"{MAIN};signals;{SIGNAL};first_handler;{SIGNAL};second_handler;{WORK}",
    "altstack": f"{MAIN};signals;{SIGNAL};first_handler;{SIGNAL};second_handler;{WORK}",
    "sigreturns": looping("sigreturns", calling("raise")),
    "no_return": f"{MAIN};no_return;ends_in_call;never_returns;{WORK}",
    "cold": rf"{MAIN};cold(\.cold)?;rarely;{WORK}",
    "thread": f"{THREAD};outer;inner;{WORK}",
    "fiber": f"[^;]+;fiber_main;outer;inner;{WORK}",
    "jit": f"{MAIN};jit;{GENERATED};outer;inner;{WORK}",
    "jit_prologue": looping("jit_prologue", f"{GENERATED}(;nothing)?"),
}
JOB = f"{MAIN};job;{WORK}"


def first_in_guest(name, first, *rest):
    """Gives a test parameters. A recording takes seconds in the guest, so it repeats only one."""
    return pytest.mark.parametrize(
        name, [pytest.param(first, marks=pytest.mark.also_in_guest), *rest])


def frames_program(*flags, **options):
    return program("stacks/frames.c", "stacks/odd_frames.S", *flags, **options)


def variant(number, *flags):
    return program("stacks/variant.c", f"-DNUMBER={number}", *flags)


def variant_chain(number, caller=MAIN):
    return f"{caller};plugin_entry;variant_{number};{WORK}"


def recording_options(path="stacks.spool", rate=RATE):
    return ["-e", "cpu-clock", "-F", rate, "-o", path]


def environment(**variables):
    return {**os.environ, "CASE_MS": str(CASE_MS), **variables}


def record(*command, options=(), rate=RATE, **variables):
    unspool("record", *recording_options(rate=rate), *options, "--", *command,
            env=environment(**variables))
    return read_stacks()


def user_frames(sample):
    return [frame for frame in sample["frames"] if frame["binary"] != "[kernel]"]


def read_stacks(path="stacks.spool", may_lose=False):
    """For each thread name, counts by (status, chain). Tasks with no user stack are left out."""
    stacks = collections.defaultdict(collections.Counter)
    for sample in jsonl(path, "--no-inline", kind=None):
        assert may_lose or sample["type"] != "loss", sample
        if sample["type"] == "sample" and sample["stack"] != "kernel-only":
            chain = ";".join(frame["function"] for frame in reversed(user_frames(sample)))
            stacks[sample["comm"]][sample["stack"], chain] += 1
    return stacks


def shortened(chain):
    return re.sub(r"(;\w+)\1{4,}", r"\1;..\1", chain)


def check(counts, chain, status="complete", least=LEAST):
    """99% of the samples must have this chain and status, and the others must be marked as cut."""
    total = sum(counts.values())
    others = collections.Counter({
        (reason, shortened(frames)): count for (reason, frames), count in counts.items()
        if reason != status or not re.fullmatch(chain, frames)
    })
    assert total >= least, f"only {total} samples"
    wrong = [frames for reason, frames in others if reason == "complete"]
    assert not wrong, f"wrong, yet marked as whole: {wrong[:5]}"
    assert sum(others.values()) <= max(1, total / 100), (total, others.most_common(5))


def check_all(stacks, chains):
    """As `check` for several cases, naming each that fails."""
    failures = {}
    for name, chain in chains.items():
        try:
            check(stacks[name], chain)
        except AssertionError as error:
            failures[name] = str(error)
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


def total(stacks):
    return sum(stacks.values(), collections.Counter())


def check_whole(counts, share=0.99):
    """For code whose chain is not known."""
    cut = collections.Counter({key: n for key, n in counts.items() if key[0] != "complete"})
    assert counts and sum(cut.values()) <= (1 - share) * sum(counts.values()), cut.most_common(5)
