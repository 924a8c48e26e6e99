"""pack and unpack as a user meets them: files, terminals, signals, failures and messages."""

import os
import pathlib
import pty
import random
import resource
import signal
import struct
import subprocess
import sys

import pytest

from pack import reference
from pack.synthetic import Recording
from support.product import UNSPOOL, run, unspool
from support.streams import wait_until

RECORDING = Recording(1, samples=120)
DATA = RECORDING.as_pipe()
INPUT, PACK, OUT = pathlib.Path("in.data"), pathlib.Path("in.pack"), pathlib.Path("out")
BOTH = pytest.mark.parametrize("command, source", [("pack", INPUT), ("unpack", PACK)])


@pytest.fixture(autouse=True)
def blocks(private_folder):
    INPUT.write_bytes(DATA)
    unspool("pack", INPUT, "-o", PACK, "--block-size=32K", "--level=1")
    return list(reference.blocks(PACK.read_bytes()))


def new_files():
    return sorted(set(os.listdir()) - {str(INPUT), str(PACK)})


def unpack(pack, *options, status=0):
    result = unspool("unpack", *options, input=pack, text=False, status=status)
    return result.stdout, result.stderr.decode()


def limited(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


@BOTH
def test_output_is_private_and_an_old_one_is_kept(command, source):
    OUT.write_text("precious")
    OUT.chmod(0o644)
    unspool(command, "-o", OUT, "-i", source, umask=0)
    assert OUT.stat().st_mode & 0o777 == PACK.stat().st_mode & 0o777 == 0o600
    assert (unpack(OUT.read_bytes())[0] if command == "pack" else OUT.read_bytes()) == DATA
    assert new_files() == ["out", "out.old"]
    assert pathlib.Path("out.old").read_text() == "precious"


@BOTH
@pytest.mark.parametrize("exists", [False, True])
def test_failed_write_leaves_things_as_they_were(command, source, exists):
    if exists:
        OUT.write_text("precious")
    result = unspool(
        command, source, "-o", OUT, status=1, preexec_fn=limited(resource.RLIMIT_FSIZE, 3000)
    )
    assert "cannot write out" in result.stderr
    assert new_files() == ["out"] * exists
    assert not exists or OUT.read_text() == "precious"


@BOTH
def test_full_disk_is_an_error(command, source):
    with open("/dev/full", "wb") as full:
        assert "free some space" in unspool(command, source, stdout=full, status=1).stderr


@BOTH
def test_input_is_never_its_own_output(command, source):
    before = source.read_bytes()
    os.symlink(source, "link")
    for name in source, "link":
        assert "is the input too" in unspool(command, source, "-o", name, status=2).stderr
    with open(source, "ab") as appended:
        unspool(command, source, stdout=appended, status=2)
    assert source.read_bytes() == before


@BOTH
def test_terminals_are_refused(command, source):
    master, terminal = pty.openpty()
    assert "terminal" in unspool(command, source, stdout=terminal, status=2).stderr
    assert "terminal" in unspool(command, source, "-o", os.ttyname(terminal), status=2).stderr
    assert "terminal" in unspool(command, stdin=terminal, status=2).stderr
    os.close(master)
    os.close(terminal)


@pytest.mark.parametrize("arguments, status, words", [
    (["pack", "--level=20"], 2, "from 1 to 19"),
    (["pack", "--block-size=1G"], 2, "from 1K to 32M"),
    (["pack", "-j0"], 2, "from 1 to 64"),
    (["pack", INPUT, "second"], 2, "one input"),
    (["pack", "."], 2, "is a folder"),
    (["pack", "missing"], 1, "cannot open missing"),
    (["unpack", INPUT], 1, "is not a pack"),
])
def test_mistakes_are_named_and_make_no_file(arguments, status, words):
    assert words in unspool(*arguments, "-o", OUT, status=status).stderr
    assert new_files() == []


def test_notices_come_only_when_they_apply():
    def notices(data):
        return unspool("pack", input=data, text=False).stderr.decode()

    plain = Recording(1, samples=1)
    plain.events = plain.events[1:]
    assert "holds stack memory" in notices(DATA)
    assert notices(plain.as_pipe()) == ""
    assert "without -z" in notices(plain.as_pipe() + plain.record(81, bytes(100)))
    assert "stack memory" in notices(Recording(1, samples=0).as_pipe() + plain.record(83, bytes(8)))
    assert "may hold stack memory" in notices(RECORDING.as_file(events_last=True))
    assert "not in perf.data's format" in notices(b"some text\n" * 20)


def test_noise_hardly_grows():
    noise = random.Random(1).randbytes(1 << 20)
    pack = unspool("pack", input=noise, text=False).stdout
    assert len(pack) < len(noise) + 200
    assert unpack(pack)[0] == noise


def test_cut_pack_gives_whole_blocks_and_spares_an_existing_file(blocks):
    cut = PACK.read_bytes()[:blocks[2].end - 1]
    output, message = unpack(cut, status=3)
    assert output == DATA[:blocks[2].offset]
    assert f"cut short: it is whole up to offset {blocks[2].start}," in message
    unpack(cut, "-o", OUT, status=3)
    assert OUT.read_bytes() == output
    OUT.write_text("precious")
    message = unpack(cut, "-o", OUT, status=3)[1]
    partial = new_files()[1]
    assert partial in message and pathlib.Path(partial).read_bytes() == output
    assert OUT.read_text() == "precious"


@pytest.mark.parametrize("damage", ["zeroed", "dropped", "shortened header"])
def test_damage_stops_or_is_passed_over(blocks, damage):
    pack, lost = bytearray(PACK.read_bytes()), blocks[1]
    if damage == "zeroed":
        pack[lost.start + 50:lost.start + 90] = bytes(40)
    else:
        del pack[lost.start:lost.end if damage == "dropped" else lost.start + 5]
    output, message = unpack(pack, status=3)
    assert output == DATA[:lost.offset]
    assert f"damaged at offset {lost.start} " in message and "--keep-going" in message
    output, message = unpack(pack, "--keep-going", status=3)
    assert output == DATA[:lost.offset] + DATA[lost.offset + lost.size:]
    assert f"{lost.size} bytes of the original are missing from offset {lost.offset}" in message


def test_what_follows_a_pack():
    pack = PACK.read_bytes()
    assert unpack(pack + pack)[0] == DATA + DATA
    assert unpack(pack + b"junk", status=3)[0] == DATA


def test_later_version_is_refused_by_name():
    header = reference.sealed(reference.MAGIC + struct.pack("<I", 2))
    assert "version 2" in unpack(header + PACK.read_bytes()[16:], status=1)[1]


@pytest.mark.parametrize("sizes", [(2**32 - 1, 0, 9), (9, 2**32 - 1, 9), (9, 0, 2**32 - 1)])
def test_sizes_beyond_the_limits_are_damage(sizes):
    block = reference.sealed(struct.pack("<Q5I", 0, *sizes, 0, 0))
    assert "damaged at offset 16" in unpack(PACK.read_bytes()[:16] + block, status=3)[1]


@BOTH
@pytest.mark.unsanitized
def test_any_memory_limit_gives_the_result_or_a_clear_refusal(command, source):
    expected, outcomes = unspool(command, source, text=False).stdout, set()
    for megabytes in [*range(8, 90, 2), 2000]:
        limit = limited(resource.RLIMIT_AS, megabytes << 20)
        result = unspool(command, source, text=False, status=None, preexec_fn=limit)
        if result.returncode == 127:  # too little even to load the program
            continue
        assert result.returncode in (0, 1)
        assert b"out of memory" in result.stderr if result.returncode else result.stdout == expected
        outcomes.add(result.returncode)
    assert outcomes == {0, 1}


@pytest.fixture
def live():
    """A pack that has read half of the data from a pipe that stays open."""
    with subprocess.Popen(
        [UNSPOOL, "pack", "-o", OUT],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        child.stdin.write(DATA[:len(DATA) // 2])
        status = pathlib.Path(f"/proc/{child.pid}/status")
        wait_until(lambda: "Threads:\t1\n" not in status.read_text() and OUT.exists())
        yield child
        child.kill()


def test_interrupt_lets_the_writer_finish(live):
    live.send_signal(signal.SIGINT)
    assert b"waiting for the input to end" in live.stderr.readline()
    live.stdin.write(DATA[len(DATA) // 2:])
    live.stdin.close()
    assert live.wait() == 0
    assert unpack(OUT.read_bytes())[0] == DATA


@pytest.mark.unsanitized
def test_silent_pipe_reaches_the_disk_and_a_second_signal_keeps_the_rest(live):
    def on_disk():
        return unpack(OUT.read_bytes(), status=3)[0]

    wait_until(lambda: OUT.stat().st_size and on_disk())
    assert DATA.startswith(on_disk()) and len(on_disk()) > len(DATA) // 2 - 2000
    live.send_signal(signal.SIGTERM)
    live.stderr.readline()
    live.send_signal(signal.SIGTERM)
    assert live.wait() == 1
    assert on_disk() == DATA[:len(DATA) // 2]


def test_unpack_follows_a_live_pack(blocks):
    with subprocess.Popen([UNSPOOL, "unpack"], stdin=-1, stdout=-1, stderr=-1) as child:
        child.stdin.write(PACK.read_bytes()[:blocks[0].end])
        child.stdin.flush()
        assert child.stdout.read(blocks[0].size) == DATA[:blocks[0].size]
        child.stdin.close()
        assert child.wait() == 3


@pytest.mark.privileged
def test_stack_copies_from_perf_round_trip_and_beat_zstd():
    work = "import ast, inspect\nfor _ in range(6): ast.parse(inspect.getsource(inspect))"
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", "4999", "--call-graph", "dwarf", "-o",
        "perf.data", "--", sys.executable, "-c", work)
    assert "holds stack memory" in unspool("pack", "perf.data", "-o", OUT).stderr
    assert unpack(OUT.read_bytes())[0] == pathlib.Path("perf.data").read_bytes()
    assert OUT.stat().st_size < len(run("zstd", "-3", "-c", "perf.data", text=False).stdout)
