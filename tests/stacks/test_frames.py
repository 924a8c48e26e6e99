"""Every odd kind of frame, walked live in the kernel, after parking, and from a copy."""

import re
import shutil

import pytest

from support.product import UNSPOOL, jsonl, run, unspool
from support.programs import program
from support.stacks import (
    ANY, FRAMES, GENERATED, IN_CASE, LIBRARY, MAIN, WORK, calling, check, check_all, check_whole,
    environment, first_in_guest, frames_program, looping, read_stacks, record,
    recording_options, total,
)

pytestmark = pytest.mark.privileged
in_guest = pytest.mark.also_in_guest

WAYS = {
    "live": {},
    "parked": {"CASE_PARKS": "1"},
    "copy": {"options": ["--unwind", "copy", "--copy-size", 65528]},
}
# A copy ends after 64 KiB, and holds one stack.
BEYOND_A_COPY = {"large", "altstack"}
KERNEL_WAYS = ("live", "parked")


@pytest.mark.parametrize("way", [
    *(pytest.param(way, marks=in_guest) for way in KERNEL_WAYS), "copy"])
def test_known_chains(way):
    chains = {name: chain for name, chain in FRAMES.items()
              if way != "copy" or name not in {*BEYOND_A_COPY, "jit_prologue"}}
    check_all(record(frames_program(), *chains, **WAYS[way]), chains)


@pytest.mark.parametrize("way", WAYS)
def test_a_cut_stack_keeps_its_frames_and_says_why(way):
    stacks = record(frames_program(), "deeper", "wrong_cfi", "unusual_cfi", "frameless_jit",
                    **WAYS[way])
    check(stacks["deeper"], f"(recurse;){{1018,1023}}{WORK}", "max-depth")
    check(stacks["wrong_cfi"], f"has_wrong_cfi;outer;inner;{WORK}", "bad-return-address")
    check(stacks["unusual_cfi"], f"has_unusual_cfi;outer;inner;{WORK}", "unsupported-rule")
    check(stacks["frameless_jit"], f"{GENERATED};outer;inner;{WORK}", "no-unwind-info")
    summary = unspool("info", "stacks.spool").stdout
    assert "raise --max-depth" in summary and "frames" in summary


def test_a_stack_beyond_the_copy_says_so():
    stacks = record(frames_program(), *BEYOND_A_COPY, **WAYS["copy"])
    check(stacks["large"], f"megabyte;{WORK}", "copy-too-short")
    check(stacks["altstack"], f"[^;]+;[^;]+;second_handler;{WORK}", "copy-too-short")


def test_a_copy_does_not_hide_the_caller_of_a_generated_prologue():
    counts = record(frames_program("-fno-omit-frame-pointer"), "jit_prologue",
                    **WAYS["copy"])["jit_prologue"]
    whole = {key: n for key, n in counts.items() if key[0] != "frame-pointer"}
    check(whole, FRAMES["jit_prologue"])


@pytest.mark.parametrize("options", [[], ["--unwind", "copy"]], ids=["kernel", "copy"])
def test_making_processes_and_threads(options):
    """A timer seldom fires here, since each child takes the running period away with it."""
    stacks = record(frames_program(), "vforks", "clones",
                    options=["-e", "context-switches/period=1/", *options])
    check(stacks["vforks"], looping("vforks", calling("vfork|wait|_[eE]xit")))
    assert any(chain.endswith("vfork") for _, chain in stacks["vforks"])
    new_thread = rf"[^;]*(clone|0x)\w*{ANY}"
    check(stacks["clones"], f'{looping("clones", calling("pthread_"))}|{new_thread}')


def test_both_sides_of_a_clone():
    """glibc has no CFI just after the system call, where only rax tells child from parent."""
    shutil.copy(frames_program("-static"), "frames")
    code = run("objdump", "--disassemble=__clone3", "frames").stdout
    start, after = re.search(r"(\w+) <__clone3>:.*?\tsyscall\s+(\w+):", code, re.S).groups()
    probe = f"uprobe:./frames:__clone3+{int(after, 16) - int(start, 16)}"
    unspool("record", "-e", probe, "-o", "stacks.spool", "--", "./frames", "thread")
    child, parent = sorted(total(read_stacks()).elements(), key=lambda key: len(key[1]))
    assert child[0] == parent[0] == "complete"
    assert re.fullmatch("_*clone3", child[1])
    assert re.fullmatch(f"{MAIN};thread;_*pthread_create{LIBRARY};_*clone3", parent[1])


def test_a_stack_that_finds_no_room_to_park_says_so():
    counts = record(frames_program(), "deep", CASE_PARKS="1", options=["--parking", "64K"])["deep"]
    assert {status for status, _ in counts} - {"complete"} == {"parking-full"}
    check({key: n for key, n in counts.items() if key[0] == "complete"}, FRAMES["deep"], least=0)


@pytest.mark.parametrize("way", KERNEL_WAYS)
@pytest.mark.parametrize("case", ["jit_stub", "jit_leftover"])
def test_generated_code_that_is_called_directly_has_its_caller_once(way, case):
    counts = record(frames_program(), case, **WAYS[way])[case]
    check(counts, looping(case, f"{GENERATED}(;{GENERATED})?"))
    in_stub = sum(n for (_, chain), n in counts.items() if chain.count("[jit]") == 2)
    assert in_stub > sum(counts.values()) / 2


def test_code_that_was_moved():
    stacks = record(frames_program(), "moved_jit", CASE_MS="200")
    check(stacks["moved_jit"], f"{MAIN};moved_jit;{GENERATED};outer;inner;{WORK}")


def test_code_whose_move_was_not_heard_of():
    unspool("record", *recording_options(), "--", frames_program(), "moved_unheard",
            env=environment(CASE_MS="200"))
    assert {loss["cause"] for loss in jsonl("stacks.spool", kind="loss")} == {"tracking"}
    check(read_stacks(may_lose=True)["moved_unheard"],
          f"{MAIN};moved_unheard;{GENERATED};outer;inner;{WORK}")


def test_max_depth_can_be_raised():
    stacks = record(frames_program(), "deeper", options=["--max-depth", 4000], rate=499,
                    CASE_MS="100")
    check(stacks["deeper"], f"{MAIN};deeper(;recurse){{3000}};{WORK}")


def test_the_lazy_binding_resolver():
    counts = record(frames_program("-Wl,-z,lazy"), "plt", LD_BIND_NOT="1")["plt"]
    check(counts, FRAMES["plt"])
    assert sum(n for (_, chain), n in counts.items() if ";plt;" in chain and
               chain.split(";plt;")[1].count(";") >= 1) > 10


def test_throwing_exceptions():
    """The runtime's last step overwrites its own frame, where no rule can follow it."""
    counts = record(program("stacks/throws.cpp"))["throwing"]
    check({key: n for key, n in counts.items() if "_Unwind_RaiseException" not in key[1] or
           key[0] == "complete"}, rf"{MAIN}({IN_CASE}|;catcher[^;]*{ANY})")
    check_whole(counts, 0.9)


@pytest.fixture
def probes():
    shutil.copy(frames_program(), "frames")
    return ["-e", "uretprobe:./frames:outer", "-e", "uretprobe:./frames:inner"]


@first_in_guest("way", *KERNEL_WAYS)
def test_return_addresses_that_a_probe_replaced_are_recovered(probes, way):
    check(record("./frames", "plain", **WAYS[way], options=probes)["plain"], FRAMES["plain"])


def test_a_copy_reports_the_return_probe_of_another_recorder(probes):
    unspool("record", *probes, "-o", "probes.spool", "--", UNSPOOL, "record", "--unwind", "copy",
            *recording_options(), "--", "./frames", "plain", env=environment())
    check(read_stacks()["plain"], f"([^;]+;)?inner;{WORK}", "uretprobe")
