"""Frame pointers, and users who may not load BPF programs or lock much memory."""

import os
import pathlib
import shutil
import tempfile

import pytest

from support.product import IN_GUEST, UNSPOOL, info, run
from support.stacks import (
    ANY, FRAMES, check, environment, first_in_guest, frames_program, read_stacks, record,
    recording_options,
)

pytestmark = pytest.mark.privileged
in_guest = pytest.mark.also_in_guest

NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
KEEP_POINTERS = ("-O0", "-fno-omit-frame-pointer")
PLAIN = "main;plain;outer;inner;work"
PARANOIA = pathlib.Path("/proc/sys/kernel/perf_event_paranoid")


def test_frame_pointers_are_followed_as_far_as_they_go():
    counts = record(frames_program(*KEEP_POINTERS), "plain", options=["--unwind", "fp"])["plain"]
    # The C library keeps none, so the chain cannot be known to be whole.
    right = sum(n for (_, chain), n in counts.items() if chain.endswith(PLAIN))
    assert right > 0.8 * sum(counts.values()) > 20
    assert {status for status, _ in counts} == {"frame-pointer"}


def test_a_program_without_frame_pointers_is_never_called_whole():
    counts = record(frames_program(), "plain", options=["--unwind", "fp"])["plain"]
    check(counts, f"[^;]+{ANY}", "frame-pointer")


@pytest.fixture
def open_folder(monkeypatch):
    """A folder that any user can reach, with copies of the programs."""
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, NOBODY, NOBODY)
        monkeypatch.chdir(name)
        shutil.copy(UNSPOOL, name)
        shutil.copy(frames_program(), name)
        shutil.copy(frames_program("-static", *KEEP_POINTERS), "static")
        yield


@pytest.fixture
def users_may_sample(open_folder):
    """Debian's default lets users sample nothing. Only the guest's setting is ours to change."""
    before = PARANOIA.read_text()
    if int(before) <= 2:
        yield
    elif IN_GUEST:
        PARANOIA.write_text("2")
        yield
        PARANOIA.write_text(before)
    else:
        pytest.skip("needs kernel.perf_event_paranoid of 2 or less")


def record_as_nobody(*arguments, limits=(), privileges=(), **options):
    return run("prlimit", *limits, *AS_NOBODY, *privileges, "./unspool", "record",
               *recording_options(), *arguments, env=environment(), **options)


@first_in_guest("limit", "--memlock=0", "--memlock=8388608")
def test_a_user_can_walk_copies(users_may_sample, limit):
    record_as_nobody("--unwind", "copy", "--", "./frames", "plain", "signals", limits=[limit])
    stacks = read_stacks(may_lose=True)
    check(stacks["plain"], FRAMES["plain"])
    check(stacks["signals"], FRAMES["signals"])


def test_auto_never_copies_stacks_and_says_what_it_chose(users_may_sample):
    said = record_as_nobody("--", "./static", "plain", limits=["--memlock=0"]).stderr
    assert info("stacks.spool")["unwinder"] == "fp"
    assert "frame pointers" in said and "CAP_BPF" in said
    assert any(chain.endswith(PLAIN) for _, chain in read_stacks()["plain"])


def test_a_user_who_asks_for_the_kernel_is_told_the_cure(open_folder):
    said = record_as_nobody("--unwind", "kernel", "--", "./frames", status=1).stderr
    assert "CAP_BPF" in said and "sudo" in said


@in_guest
def test_two_capabilities_are_enough_for_the_kernel(users_may_sample):
    granted = [f"--{kind}-caps=+bpf,+perfmon" for kind in ("inh", "ambient")]
    record_as_nobody("--", "./frames", "plain", privileges=granted, limits=["--memlock=0"])
    assert info("stacks.spool")["unwinder"] == "kernel"
    check(read_stacks()["plain"], FRAMES["plain"])
