"""Stacks that threads walk themselves: preloaded by record, and through the library."""

import os
import pathlib
import platform
import shutil

import pytest

from support.library import client, copy_here, plugins, samples_in, sanitizer_flags, unprivileged
from support.product import UNSPOOL, folded, info, jsonl, run, unspool
from support.programs import program

FILE = "unspool.spool"
IN_PROCESS = ("record", "--unwind", "in-process", "-F", "5000")
both_ways = pytest.mark.parametrize("way", ["preloaded", "itself"])


def scenes():
    return program("library/scenes.cpp")


def play(way, *names, through=(), **options):
    if way == "preloaded":
        command = [UNSPOOL, *IN_PROCESS, "--", scenes()]
    else:
        command = [client("library/scenes.cpp", "-DPROFILES_ITSELF")]
    if "-fsanitize=thread" in sanitizer_flags():
        # TSan's runtime cannot cope with as much address randomisation as new kernels have.
        through = ("setarch", platform.machine(), "-R", *through)
    return run(*through, *command, *names, env={**os.environ, **plugins()}, **options)


def share_whole():
    summary = info(FILE)
    assert summary["unwinder"] == "in-process"
    return summary["stacks"]["complete"] / summary["samples"]


def assert_always_under(stacks, function, *callers, least=100):
    assert samples_in(stacks, *callers, function) == samples_in(stacks, function) >= least


def assert_odd_frames_are_whole(least=100, share=0.99):
    stacks = folded(FILE)
    assert share_whole() >= share
    assert_always_under(stacks, "compare", "_start", "main", "sorting", least=least)
    assert_always_under(stacks, "in_handler", "_start", "main", "signals", least=least)
    throwing = samples_in(stacks, "_start", "main", "exceptions", "thrower", "__cxa_throw")
    assert throwing >= max(0.9 * samples_in(stacks, "__cxa_throw") - 2, least // 2)
    return stacks


def test_nobody_gets_whole_stacks_in_the_children_of_a_shell(open_folder):
    """The program is a lone copy, so this also uses the preloaded library that it has built in."""
    script = f"{copy_here(scenes())} sorting; ./scenes signals & ./scenes exceptions; wait"
    result = unprivileged(copy_here(UNSPOOL), "record", "-F", "5000", "--", "sh", "-c", script)
    assert "using --unwind in-process" in result.stderr
    assert "were sampled" not in result.stderr
    assert_odd_frames_are_whole()
    samples = jsonl(FILE)
    assert len({sample["pid"] for sample in samples if sample["comm"] == "scenes"}) == 3


@both_ways
def test_callbacks_signals_exceptions_fibers_and_threads(way):
    play(way, "sorting", "signals", "exceptions", "fibers", "threads")
    stacks = assert_odd_frames_are_whole()
    for stack in stacks:
        if "in_fiber" in stack:
            assert stack[2] == "in_fiber" and "truncated" not in stack[1]
    assert samples_in(stacks, "in_fiber", "spin") >= 100
    assert_always_under(stacks, "in_thread", "latecomer")
    assert "kernel's code" not in unspool("info", FILE).stdout
    assert not any("run_posix_thread" in stack for stack in stacks)


@both_ways
def test_a_library_that_takes_the_place_of_another_has_its_own_rules_and_names(way):
    play(way, "plugins")
    stacks = folded(FILE, "--no-inline")
    assert_always_under(stacks, "under_first", "main", "plugin_call", "first_plugin")
    assert_always_under(stacks, "under_second", "main", "plugin_call", "second_plugin")


@both_ways
def test_the_programs_own_handlers_sleeps_and_errno_work(way):
    play(way, "own_handlers")
    assert samples_in(folded(FILE), "own_handlers", "spin") >= 100


def test_a_handler_that_strict_c_installs_gets_only_its_own_signal():
    play("preloaded", "strict_handler")
    assert samples_in(folded(FILE), "strict_handler", "spin") >= 100


@both_ways
def test_samples_behind_a_blocked_signal_are_counted(way):
    play(way, "blocking")
    assert 250 <= info(FILE)["lost"] <= 1000
    assert "signal-blocked" in unspool("info", FILE).stdout


@both_ways
def test_a_child_of_fork_is_sampled_only_by_a_recorder(way):
    play(way, "forks")
    stacks = folded(FILE)
    assert info(FILE)["closed"]
    assert (samples_in(stacks, "main", "in_child") >= 100) == (way == "preloaded")
    assert samples_in(stacks, "forks", "spin") - samples_in(stacks, "in_child") >= 100


@both_ways
def test_timers_stand_in_for_perf_events_and_weigh_truly(way):
    sandbox = [program("library/without_perf.c")]
    result = play(way, "sorting", "signals", "exceptions", "fibers", through=sandbox)
    assert "CPU timers" in result.stderr and "tick" in result.stderr
    # Of so few samples, two may fall where the C++ runtime is switching to a handler's frame.
    assert_odd_frames_are_whole(least=2, share=0.95)
    weighed = sum(folded(FILE, "--weight", "period").values()) / 1e6
    assert weighed == pytest.approx(int(result.stdout), rel=0.15)


@both_ways
def test_stress_of_64_threads(way):
    play(way, "stress")
    assert info(FILE)["closed"]
    assert samples_in(folded(FILE), "stress_once") >= 100
    # TSan holds signals back until the registers that came with them are stale.
    assert share_whole() >= 0.97 or (way == "itself" and "-fsanitize=thread" in sanitizer_flags())


@pytest.mark.privileged
def test_it_says_when_proc_is_of_another_pid_namespace():
    result = play("itself", "sorting", through=("unshare", "--pid", "--fork"))
    assert result.stderr.count("new threads are not found") == 1
    assert samples_in(folded(FILE), "sorting") >= 100


def test_closed_descriptors_and_a_kill_lose_nothing():
    play("preloaded", "closing", "dying", status=137)
    stacks = folded(FILE)
    assert samples_in(stacks, "closing", "spin") >= 100
    assert samples_in(stacks, "dying", "spin") >= 100


def test_a_command_stops_sampling_once_its_recorder_is_dead():
    command = [UNSPOOL, *IN_PROCESS, "-m", "32K", "--", scenes(), "killing_the_recorder"]
    # The shell reaps the recorder while the command still holds the pipes.
    result = run("sh", "-c", '"$@"; echo $?', "sh", *command)
    assert "scenes:" not in result.stderr
    status, time_used = result.stdout.split()
    assert status == "137" and int(time_used) > 0


def test_the_command_has_no_more_threads_or_descriptors():
    script = "ls /proc/$$/fd; ls /proc/$$/task | wc -l"
    assert unspool(*IN_PROCESS, "--", "sh", "-c", script).stdout == run("sh", "-c", script).stdout


def test_no_inherit_delay_and_max_depth():
    unspool(*IN_PROCESS, "--no-inherit", "--max-depth", "3", "--", scenes(), "forks")
    assert len({sample["pid"] for sample in jsonl(FILE)}) == 1
    assert info(FILE)["stacks"]["truncated"]["max-depth"] >= 100
    unspool(*IN_PROCESS, "--delay", "100000", "--", scenes(), "sorting")
    assert info(FILE)["samples"] == 0


def test_it_says_when_it_cannot_apply(open_folder):
    def refusal(*arguments):
        return unprivileged("./unspool", *IN_PROCESS, *arguments, status=1).stderr

    copy_here(UNSPOOL)
    shutil.copy(program("library/without_perf.c", "-static"), "static")
    pathlib.Path("script").write_text("#! ./static true\n")
    pathlib.Path("script").chmod(0o755)
    assert "./static is linked statically" in refusal("--", "./static")
    assert "./static is linked statically" in refusal("--", "./script")
    assert "is set-uid" in refusal("--", "su", "--version")
    assert "cpu-clock" in refusal("-e", "page-faults", "--", "true")
    assert "only a command" in refusal("-p", os.getpid())
    assert not os.path.exists(FILE)
    chosen = unprivileged("./unspool", "record", "--", "./static", "true", status=None)
    assert "linked statically" in chosen.stderr


def test_it_says_when_a_child_was_missed():
    result = unspool(*IN_PROCESS, "--", "env", "-i", scenes(), "sorting", "sorting", "sorting")
    assert "clear their environment" in result.stderr
