"""What the commands make of damaged and outsized input. tests/unit/spool_test.c has the sweeps."""

import json
import pathlib
import resource

import pytest

from support import chunks
from support.chunks import RECORDINGS, Chunk, columns, record, varint
from support.product import info, unspool

WHOLE = (RECORDINGS / "1.0-every-kind.spool").read_bytes()
PARTS = chunks.split(WHOLE)
READERS = [["info"], ["report"], ["report", "--tree"], ["export", "--format", "jsonl"]]


def saved(data):
    pathlib.Path("input").write_bytes(data)
    return "input"


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1:]


def test_verify_passes_a_whole_file_also_from_a_pipe_and_twice_over():
    assert "nothing is damaged" in unspool("info", "--verify", saved(WHOLE)).stderr
    piped = unspool("info", "--verify", "--json", "-", input=WHOLE + WHOLE, text=False)
    assert json.loads(piped.stdout)["samples"] == 56


@pytest.mark.parametrize("reader", READERS, ids=" ".join)
def test_an_unfinished_file_is_read_and_gives_status_3(reader):
    result = unspool(*reader, saved(WHOLE[:-1]), status=3)
    assert "unfinished" in result.stderr
    assert "shop" in result.stdout


def test_damage_is_located_and_its_samples_are_counted():
    first = next(chunk for chunk in PARTS if chunk.kind == chunks.SAMPLES)
    path = saved(flipped(WHOLE, first.offset + 70))
    described = info(path, status=3)
    assert (described["closed"], described["damaged"]) == (True, True)
    assert (described["samples"], described["damage"]["unreadable_samples"]) == (46, 10)
    assert f"at offset {first.offset:,}" in unspool("report", path, status=3).stderr


def test_a_removed_or_moved_chunk_fails_verification():
    last, before = PARTS[-1], PARTS[-2]
    swapped = WHOLE[:before.offset] + WHOLE[last.offset:-88] + WHOLE[before.offset:last.offset]
    for data in WHOLE[:last.offset], swapped:
        result = unspool("info", "--verify", saved(data + WHOLE[-88:]), status=3)
        assert "removed, added or moved" in result.stderr


def test_a_repeated_chunk_of_a_large_file_is_verified_too():
    data = chunks.join([*PARTS, Chunk(99, bytes(300_000))]) + WHOLE
    offset = len(data) - len(WHOLE) + PARTS[1].offset + 70
    assert PARTS[1].kind == chunks.SAMPLES
    unspool("info", "--verify", saved(data))
    unspool("info", "--verify", saved(flipped(data, offset)), status=3)


def test_samples_outlive_their_catalog():
    described = info(saved(flipped(WHOLE, PARTS[0].offset + 70)), status=3)
    assert described["events"][0]["name"] == "[event 0]"
    assert described["events"][0]["samples"] == 10


@pytest.mark.parametrize("data, words", [
    (b"", "empty"),
    (b"\x7fELF" + bytes(range(256)), "input"),
])
def test_what_is_no_recording_is_refused(data, words):
    result = unspool("report", saved(data), status=1)
    assert words in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_missing_default_file_names_the_cure():
    assert "unspool record" in unspool("report", status=1).stderr


def capped(data, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    return unspool("info", saved(data), status=status, preexec_fn=cap).stderr


def samples(count=1, **given):
    """One run of samples whose stacks are, unless given, empty."""
    parts = dict(
        threads=b"\x05\2\0\0\0\0", runs=b"\0\0" + varint(count), states=bytes(count),
        cpus=bytes(count), periods=bytes(count), sizes=b"", high=bytes(count), low=bytes(count),
        pops=bytes(count), choices=bytes(count - 1), known=b"\0", kinds=b"\1", offsets=b"",
    )
    return Chunk(chunks.SAMPLES, columns(*{**parts, **given}.values()), count).compressed()


def recursion(depth):
    """A location that calls itself."""
    choices = bytes(depth - 3) + b"\xff"
    return samples(kinds=b"\2\0\1", offsets=b"\0", known=b"\1\1", choices=choices)


@pytest.mark.unsanitized
@pytest.mark.parametrize("make, limit", [
    (samples, 1 << 20),
    (recursion, 65535),
    (lambda count: samples(threads=b"\x05\2\0\0\0\0" * count), 1 << 17),
    (lambda count: samples(choices=bytes(count)), 1 << 22),
    (lambda count: Chunk(chunks.SYMBOLS, columns(b"", b"", b"\1\0", varint(count) + b"\0")), 1024),
])
def test_each_limit_is_where_the_specification_says(make, limit):
    capped(chunks.join([make(limit)]), 0)
    assert "malformed" in capped(chunks.join([make(limit + 1)]), 3)


@pytest.mark.unsanitized
def test_sizes_that_a_header_claims_allocate_nothing_beyond_the_limit():
    claim = Chunk(chunks.CATALOG, b"tiny", flags=1, raw_size=0xffffffff)
    assert "damaged" in capped(chunks.join([claim]), 3)
    assert "malformed" in capped(chunks.join([Chunk(chunks.CATALOG, varint(1 << 60))]), 3)


@pytest.mark.unsanitized
def test_a_small_file_that_stands_for_gigabytes_of_names_is_refused():
    count = 100_000
    longest = (varint(1024) + b"\0") * count
    data = chunks.join([Chunk(chunks.SYMBOLS, columns(b"", b"", b"\0\1" * count, longest))
                        .compressed()])
    assert len(data) < 1000
    assert "limit of 1 GiB" in capped(data, 1)


@pytest.mark.unsanitized
def test_a_long_name_that_many_symbols_share_is_read_once():
    functions = b"\1\0\1\0\1\0" + b"\0\1\1\0\2\0" * 200_000
    binary = Chunk(chunks.CATALOG, columns(record(2, b"\1\0/a\0\0\0")), count=1)
    symbols = Chunk(chunks.SYMBOLS, columns(b"x" * 20_000_000 + b"\0", functions)).compressed()
    assert capped(chunks.join([binary, symbols]), 0) == ""


def test_samples_that_come_before_their_events_are_all_read():
    late = sorted(PARTS, key=lambda chunk: chunk.kind == chunks.CATALOG)
    expected = unspool("export", "--format", "jsonl", saved(WHOLE)).stdout
    assert unspool("export", "--format", "jsonl", saved(chunks.join(late))).stdout == expected
