"""Old recordings read as they did, and what later versions may add is passed over."""

import json
import lzma
import pathlib

import pytest

from support import chunks
from support.chunks import RECORDINGS, Chunk, columns, record
from support.product import folded, info, jsonl, unspool

EVERY_KIND = RECORDINGS / "1.0-every-kind.spool"
STORED = RECORDINGS / "1.0-stored.spool"
SELL = "shop::sell(int, char const*)"


def keeps(new, old):
    """Later versions may add keys."""
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.spool")), ids=lambda path: path.stem)
def test_a_committed_recording_reads_as_when_it_was_made(path):
    unspool("info", "--verify", path)
    expected = lzma.decompress(path.with_suffix(".jsonl.xz").read_bytes()).splitlines()
    found = jsonl(path, "--idle", "--tracking", kind=None)
    for new, old in zip(found, expected, strict=True):
        assert keeps(new, json.loads(old)), (new, old)


def test_frames_are_named_by_the_rules_of_the_format():
    assert folded(EVERY_KIND, "-e", "cpu-clock", "--idle") == {
        ("shop", "main", SELL, "price", "round"): 2,
        ("shop", "main", SELL, SELL, SELL, "price"): 1,
        ("shop", "main", SELL, "nested"): 1,
        ("shop", "main", "shop+0x402000", "ext4_write", "ext4+0xffffffff81001100"): 1,
        ("shop", "[truncated: not-recorded]"): 1,
        ("shop", "[truncated: bad-return-address]", "[unknown]", "[jit]+0x7f0000001100",
         "[vdso]+0x800"): 1,
        ("clerk", "[truncated: no-unwind-info]", 'JS:*café: "\\x1b[2J\\xff'): 1,
        ("swapper/1", "do_idle"): 1,
        ("swapper/1",): 1,
    }


def test_the_committed_recordings_hold_every_kind_of_chunk():
    kinds = {chunk.kind for chunk in chunks.split(EVERY_KIND.read_bytes())}
    assert kinds == set(range(chunks.CATALOG, chunks.END))


def test_additions_of_a_later_minor_version_are_passed_over():
    parts = chunks.split(STORED.read_bytes())
    for chunk in parts:
        chunk.flags |= 0x80
    catalog = record(99, b"new") + record(0, b"colour\0blue\0and more")
    parts.insert(1, Chunk(77, b"a new kind"))
    parts.append(Chunk(chunks.CATALOG, columns(catalog, b"new column"), count=2, source=2))
    notes = record(9, b"") + record(0, b"\0\0\x63\x04\0")
    parts.append(Chunk(chunks.NOTES, columns(notes), count=2, source=2))
    pathlib.Path("later").write_bytes(chunks.join(parts, version=(1, 7)))

    assert jsonl("later") == jsonl(STORED)
    described = info("later")
    assert described["sources"][0]["properties"]["colour"] == "blue"
    assert described["losses"]["unknown"] == 4
    assert described["streams"][0]["name"] == "unknown"


def test_a_later_major_version_is_refused_by_name():
    pathlib.Path("later").write_bytes(chunks.join([], version=(2, 1)))
    assert "format version 2.1" in unspool("info", "later", status=1).stderr
