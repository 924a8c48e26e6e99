"""How a recording starts and ends, also when that goes wrong."""

import fcntl
import json
import os
import pathlib
import pty
import re
import resource
import shutil
import signal
import statistics
import subprocess
import time

import pytest

from support import chunks
from support.live import wait_until
from support.product import ROOT, UNSPOOL, folded, info, jsonl, run, unspool
from support.programs import program

pytestmark = pytest.mark.privileged
CLOCK = ("-e", "cpu-clock")
BUSY = ("sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done")


def spin(background, *arguments):
    """A recorder, once its file has samples; and its target."""
    target = background.steady()
    target.spin()
    recorder = background.start(UNSPOOL, "record", *CLOCK, "-p", target.spinner, *arguments)
    wait_until(lambda: '"in_stacks":true' in unspool("info", "--json", status=None).stdout)
    return recorder, target


def kernel_objects(pid):
    """The BPF programs and maps that a process holds, as bpftool names them."""
    text = "".join(path.read_text() for path in pathlib.Path(f"/proc/{pid}/fdinfo").iterdir())
    return set(re.findall(r"^(prog|map)_id:\s+(\d+)", text, re.M))


def is_loaded(kind, number):
    return not run("/usr/sbin/bpftool", kind, "show", "id", number, status=None).returncode


def test_the_summary_agrees_with_the_file():
    summary = unspool("record", *CLOCK, "-g", "--call-graph", "dwarf", "--", *BUSY).stderr
    found = re.search(r"([\d,]+) samples, ([\d.]+)% of stacks whole, 0 lost, .* in unspool.spool; "
                      r"next: unspool report unspool.spool\n$", summary)
    described = info("unspool.spool")
    assert int(found[1].replace(",", "")) == described["samples"] > 50
    assert float(found[2]) >= 99
    assert (described["unwinder"], described["closed"]) == ("kernel", True)
    assert os.stat("unspool.spool").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -KILL $$", 137), ("true", 0)])
def test_the_exit_status_is_the_commands(script, status):
    unspool("record", "sh", "-c", script, status=status)
    unspool("info", "--verify")


def test_the_command_inherits_nothing_of_the_recorder():
    # The C library keeps signals 32 and 33 for itself.
    script = """ls /proc/$$/fd; sed -nE 's/^Sig(Blk|Ign).*(.{7})$/\\2/p' /proc/self/status
        nice; env | sort; cat"""
    plain = run("sh", "-c", script, input="typed").stdout
    assert unspool("record", "--control", "s", "sh", "-c", script, input="typed").stdout == plain


def test_the_command_ignores_the_signals_that_it_would_have():
    script = 'trap "" INT USR2; "$@" grep SigIgn /proc/self/status'
    mask = run("sh", "-c", script, "sh", UNSPOOL, "record").stdout.split()[1]
    assert int(mask, 16) & 0xfffffff == 1 << signal.SIGINT - 1 | 1 << signal.SIGUSR2 - 1


def test_closed_standard_descriptors_stay_unused(background):
    recorder = background.start("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", UNSPOOL, "record",
                                "--control", "control")
    wait_until(lambda: os.path.exists("unspool.spool"))
    assert {os.readlink(f"/proc/{recorder.pid}/fd/{fd}") for fd in range(3)} == {"/"}


def test_a_script_whose_interpreter_is_missing():
    pathlib.Path("script").write_text("#!/no/such/shell\n")
    os.chmod("script", 0o755)
    assert "interpreter" in unspool("record", "./script", status=1).stderr


def test_a_clocks_period_is_stored_as_the_kernel_applies_it():
    assert "10000 ns" in unspool("record", *CLOCK, "-c", 1, "true").stderr
    assert min(sample["period"] for sample in jsonl("unspool.spool")) == 10_000


def test_with_standard_output_taken_the_command_prints_to_standard_error():
    result = unspool("record", "-o", "-", "echo", "hello", text=False)
    assert result.stderr.startswith(b"hello\n")
    unspool("info", "--verify", "-", input=result.stdout, text=False)


@pytest.mark.parametrize("arguments, status, words", [
    (["-e", "cpu-clok", "true"], 1, "cpu-clock"),
    (["no-such-command"], 1, "no command 'no-such-command'"),
    (["./unspool.spool"], 1, "chmod"),
    (["-p", 2**22 + 1], 1, "no process"),
    (["-p", "1;2"], 2, "list of ids"),
    (["-C", 4000, "true"], 1, "no CPU 4000"),
    (["-F", 9, "-c", 9, "true"], 2, "not both"),
    (["-F", 0, "true"], 2, "out of range"),
    (["-z", 99, "true"], 2, "level"),
    (["--max-depth", 10**6, "true"], 2, "at most 7680"),
    (["--filter", "fd == 1", "true"], 2, "after the -e"),
    (["--unwind", "fp", "--off-cpu", "true"], 1, "--unwind kernel"),
    (["--call-graph", "lbr", "true"], 2, "import"),
    (["--delay", -1, "true"], 2, "--control"),
    (["-o", "unspool.spool", "-o", "missing/x", "true"], 1, "missing"),
    ([], 2, "nothing to record"),
])
def test_a_failed_start_says_why_and_touches_nothing(arguments, status, words):
    pathlib.Path("unspool.spool").write_text("precious")
    message = unspool("record", *arguments, status=status).stderr
    assert words in message and message.count("\n") == 1
    assert os.listdir() == ["unspool.spool"]
    assert pathlib.Path("unspool.spool").read_text() == "precious"


def test_a_start_that_fails_after_the_exec_ends_the_command(background):
    os.mkdir("folder")
    os.mkfifo("first")
    os.mkfifo("second")
    recorder = background.start(UNSPOOL, "record", "-o", "folder/a", "-o", "first", "-o", "second",
                                "sleep", 100)
    with open("first"):
        os.rmdir("folder")
        with open("second"):
            # The command shares the pipe, which therefore ends only with both.
            assert "cannot create folder/a" in recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 1


def test_a_kernel_without_btf():
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs x /sys/kernel/btf; exec "$@"', "sh"]
    message = run(*hidden, UNSPOOL, "record", "--unwind", "kernel", "true", status=1).stderr
    assert "CONFIG_DEBUG_INFO_BTF" in message
    assert "no BTF" in run(*hidden, UNSPOOL, "record", *BUSY).stderr
    assert info("unspool.spool")["unwinder"] in ("in-process", "fp")


def test_stack_memory_is_never_asked_for():
    run("strace", "-f", "-v", "-e", "trace=perf_event_open", "-o", "calls",
        UNSPOOL, "record", "true")
    calls = pathlib.Path("calls").read_text()
    assert "PERF_COUNT_SW_DUMMY" in calls and "sample_type" in calls
    assert "STACK_USER" not in calls


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_a_readable_file_and_nothing_in_the_kernel(background, number):
    recorder, target = spin(background, "--off-cpu", "-e", "uprobe:./steady:probed")
    objects = kernel_objects(recorder.pid)
    assert len(objects) > 10 and all(is_loaded(*each) for each in objects)
    recorder.send_signal(number)
    is_killed = number == signal.SIGKILL
    assert recorder.wait(60) == (-number if is_killed else 0)
    unspool("info", "--verify", status=3 * is_killed)
    assert "spin" in unspool("report", "-e", "cpu-clock", status=3 * is_killed).stdout
    wait_until(lambda: not any(is_loaded(*each) for each in objects))
    assert target.finish()


def test_samples_reach_the_file_while_it_is_written(background):
    spin(background)
    asked = time.monotonic_ns()
    wait_until(lambda: json.loads(unspool("info", "--json", status=3).stdout)["last_time"] > asked)


def test_a_killed_recorder_has_written_its_samples_more_than_once_a_second(background):
    def parts():
        return [chunk for chunk in chunks.split(pathlib.Path("unspool.spool").read_bytes())
                if chunk.kind == chunks.SAMPLES]

    recorder, _ = spin(background)
    wait_until(lambda: len(parts()) >= 4)
    recorder.kill()
    recorder.wait()
    # The median, since a busy machine can delay any one flush.
    assert statistics.median_low(each.last_time - each.first_time for each in parts()) < 0.9e9
    assert info("unspool.spool", status=3)["samples"] == sum(each.count for each in parts())


def test_ctrl_c_reaches_the_command_and_closes_the_file(background):
    recorder = background.start(UNSPOOL, "record", "sh", "-c", "echo; exec sleep 60",
                                stdout=subprocess.PIPE, start_new_session=True)
    recorder.stdout.readline()
    os.killpg(recorder.pid, signal.SIGINT)
    assert recorder.wait(30) == 128 + signal.SIGINT
    unspool("info", "--verify")


def test_a_duration_ends_the_command_too():
    pid = unspool("record", "--duration", 0.2, "sh", "-c", "echo $$; exec sleep 600").stdout
    assert not os.path.exists(f"/proc/{int(pid)}")


def test_a_command_that_has_stopped_itself_is_ended_too():
    script = "echo $$; exec >&- 2>&-; kill -STOP $$"
    pid = unspool("record", "--duration", 0.5, "sh", "-c", script).stdout
    assert not os.path.exists(f"/proc/{int(pid)}")


def test_a_setuid_command_is_explained():
    shutil.copy("/bin/true", "other")
    os.chown("other", 65534, 65534)
    os.chmod("other", 0o4755)
    assert "recording of other" in unspool("record", "./other").stderr
    assert "setuid" not in unspool("record", "true").stderr


def test_a_signal_ends_the_wait_for_a_fifos_reader(background):
    os.mkfifo("fifo")
    recorder = background.start(UNSPOOL, "record", "--control", "control", "-o", "fifo", "true")
    wait_until(lambda: os.path.exists("control"))
    wait_until(lambda: recorder.terminate() or recorder.poll() is not None)
    assert recorder.returncode == 1 and os.listdir() == ["fifo"]


def test_a_destination_that_takes_no_data_can_be_given_up(background):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    recorder = background.start(UNSPOOL, "record", "-o", "-", "-o", "a.spool", *BUSY, stdout=writer)
    assert "takes no data" in recorder.stderr.readline()
    recorder.terminate()
    assert recorder.wait(30) == 1
    unspool("info", "--verify", "a.spool")
    os.close(reader)
    os.close(writer)


def test_a_delay_leaves_out_the_start(background):
    target = background.steady()
    target.spin()
    started = time.monotonic_ns()
    unspool("record", *CLOCK, "-p", target.spinner, "--delay", 400, "--duration", 0.5)
    assert min(sample["time"] for sample in jsonl("unspool.spool")) > started + 400_000_000


def test_a_full_disk_spares_the_command_and_what_was_written():
    script = """mount -t tmpfs -o size=16k x small
        "$@"; echo status $?; cp small/a.spool ."""
    os.mkdir("small")
    result = run("unshare", "--mount", "sh", "-c", script, "sh", UNSPOOL, "record", *CLOCK, "-z", 0,
                 "-o", "small/a.spool", "sh", "-c",
                 f"for n in 1 2 3 4 5 6 7 8; do {BUSY[2]}; done; echo ended")
    assert result.stdout == "ended\nstatus 1\n"
    assert "No space left" in result.stderr and result.stderr.count("\n") == 1
    assert not info("a.spool", status=3)["closed"]


def test_a_file_size_limit_is_an_error_like_a_full_disk():
    result = unspool("record", *CLOCK, "-z", 0, *BUSY, status=1,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)))
    assert "too large" in result.stderr


def test_a_closed_pipe_spares_the_command(background):
    recorder = background.start(UNSPOOL, "record", "-o", "-", "sh", "-c", "sleep 1.5; echo ended",
                                stdout=subprocess.PIPE)
    recorder.stdout.close()
    assert recorder.wait(60) == 1
    assert "ended\n" in recorder.stderr.read()


def test_a_terminal_gets_a_status_line():
    ours, theirs = pty.openpty()
    unspool("record", "sleep", 1.5, stderr=theirs)
    assert re.search(rb"recording: \d s, \d+ samples, 0 lost", os.read(ours, 10_000))


def test_a_recording_reads_the_same_after_its_binary_is_deleted():
    shutil.copy(program("control/steady.c", "-g"), "steady")
    unspool("record", *CLOCK, "./steady", input="xxxxx")
    before = unspool("report").stdout, folded("unspool.spool")
    os.remove("steady")
    assert (unspool("report").stdout, folded("unspool.spool")) == before
    assert "burst" in before[0]


def test_a_real_program_has_whole_stacks_in_few_bytes():
    unspool("record", *CLOCK, "-F", 4999,
            "/usr/bin/python3", ROOT / "bench/workloads/compile_ast.py", 1)
    described = info("unspool.spool")
    assert described["lost"] == 0
    assert sum(described["stacks"]["truncated"].values()) <= described["samples"] / 1000
    assert described["bytes"] / described["samples"] < 100
