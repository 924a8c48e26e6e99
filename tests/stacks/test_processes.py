"""Processes that are brief, change their code, or were running already."""

import contextlib
import ctypes
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from support.product import IN_GUEST, UNSPOOL, run, unspool
from support.programs import program
from support.stacks import (
    JOB, MAIN, THREAD, WORK, check, check_whole, environment, first_in_guest, read_stacks,
    record, recording_options, total, variant, variant_chain,
)

pytestmark = pytest.mark.privileged
in_guest = pytest.mark.also_in_guest
BRIEFLY = "6" if IN_GUEST else "2"


def processes():
    return program("stacks/processes.c")


@in_guest
def test_fresh_programs_that_live_two_milliseconds():
    numbers = range(10 if IN_GUEST else 100)
    script = "; ".join(str(variant(n, "-Og")) for n in numbers)
    stacks = record("sh", "-c", script, CASE_MS=BRIEFLY)
    for number in numbers:
        check(stacks[f"variant_{number}"], variant_chain(number), least=0 if IN_GUEST else 1)
    check_whole(total(stacks))


@first_in_guest("way", "kernel", "copy")
def test_plugins_swapped_at_one_address(way):
    plugins = [variant(n, "-shared", "-fPIC") for n in (1, 2)]
    places = unspool("record", *recording_options(), "--unwind", way, "--", processes(), "plugins",
                     *plugins, env=environment(CASE_MS=BRIEFLY)).stdout.split()
    assert len(places) == 80 and len(set(places)) == 1
    stacks = read_stacks()
    for number in 1, 2:
        check(stacks[f"variant_{number}"], variant_chain(number, f"{MAIN};swap_plugins"))
    check_whole(total(stacks))


@in_guest
def test_exec_from_another_thread():
    other = variant(1)
    check(record(processes(), "exec-in-thread", other)["variant_1"], variant_chain(1))


def test_a_main_thread_that_has_exited():
    check(record(processes(), "leave-thread")["orphan"], f"{THREAD};job;{WORK}")


def test_children_that_never_exec():
    check(record(processes(), "fork", CASE_MS=BRIEFLY)["forked"], f"{MAIN};forks;job;{WORK}")


@in_guest
def test_a_reused_pid():
    """In a PID namespace, where no other process competes for it."""
    paths = [variant(n, "-no-pie") for n in (1, 2)]
    pids = run("unshare", "--pid", "--fork", "--mount-proc", UNSPOOL, "record",
               *recording_options(), "--", processes(), "reuse-pid", *paths,
               env=environment(CASE_MS=BRIEFLY)).stdout.split()
    assert len(pids) == 20 and len(set(pids)) == 1
    stacks = read_stacks()
    check(stacks["forked"], f"{MAIN};reuse_pid;job;{WORK}")
    for number in 1, 2:
        check(stacks[f"variant_{number}"], variant_chain(number))


@contextlib.contextmanager
def started(*command, **variables):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=environment(**variables)) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("way", ["kernel", "copy"])
def test_attaching_to_threads_that_come_and_go(way):
    with started(processes(), "churn", CASE_MS=BRIEFLY) as process:
        unspool("record", *recording_options(), "--unwind", way, "-p", process.pid, "--duration", 1)
    stacks = read_stacks()
    check(stacks["churned"], f"{THREAD};job;{WORK}")
    check_whole(total(stacks))


@first_in_guest("build_id", "none", "sha1")
def test_attaching_after_the_file_was_replaced(build_id):
    flag = f"-Wl,--build-id={build_id}"
    path = shutil.copy(program("stacks/processes.c", flag), os.path.abspath("replaced"))
    with started(path, "wait", CASE_MS="100000") as process:
        os.remove(path)
        shutil.copy(variant(1, flag), path)
        process.stdin.close()
        unspool("record", *recording_options(), "-p", process.pid, "--duration",
                3 if IN_GUEST else 0.5)
    check(read_stacks()["job"], JOB)


def decompressed_chunks(recording):
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_ssize_t
    room = ctypes.create_string_buffer(1 << 24)
    for start in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), recording):
        rest = recording[start.start():]
        stored = zstd.ZSTD_findFrameCompressedSize(rest, ctypes.c_size_t(len(rest)))
        size = zstd.ZSTD_decompress(room, ctypes.c_size_t(len(room)), rest, ctypes.c_size_t(stored))
        assert size >= 0
        yield room[:size]


@pytest.mark.parametrize("way, variables", [
    ("kernel", {}), ("kernel", {"CASE_PARKS": "1"}), ("copy", {}), ("fp", {}),
], ids=["live", "parked", "copy", "fp"])
def test_a_secret_on_the_stack_is_in_no_chunk(way, variables):
    secret = b"Tr0ub4d&"
    disguised = bytes(byte ^ 1 for byte in secret).decode()
    stacks = record(processes(), "secret", disguised, options=["--unwind", way], **variables)
    if way != "fp":
        check(stacks["secret"], f"{MAIN}(;hold_secret){{4}};{WORK}")
    assert not any(re.search(r"0x\w{12}", chain) for _, chain in stacks["secret"])
    recording = pathlib.Path("stacks.spool").read_bytes()
    everything = b"".join([recording, *decompressed_chunks(recording)])
    assert b"work" in everything and len(everything) > len(recording)
    assert secret not in everything
