"""Shapes that take a fraction of a second, but not if their cost grows with their size squared."""

import pathlib

import pytest

from support import chunks
from support.chunks import Chunk, columns, record, varint
from support.product import UNSPOOL, run

NUMBERS = range(100_000, 0, -1)


def sample(number, **fields):
    """A segment that stays open, of one sample with a thread of its own."""
    thread = varint(2 * number) + bytes(4)
    payload = columns(varint(len(thread)) + thread, b"\0\0\1", *[b"\0"] * 3, b"", *[b"\0"] * 3, b"",
                      b"\0", b"\1")
    return Chunk(chunks.SAMPLES, payload, 1, first_time=number, last_time=number, **fields)


def segments():
    return chunks.join([sample(n, segment=n) for n in NUMBERS])


def sources():
    return chunks.join([sample(n, source=n) for n in NUMBERS])


def definitions():
    records = [record(2, varint(n) + b"\0/a%d\0\0\0\0" % n) + record(0, b"k%d\0v\0" % n)
               for n in NUMBERS]
    return chunks.join([Chunk(chunks.CATALOG, columns(b"".join(records)), 2 * len(records))])


def false_starts():
    return chunks.join([])[:16] + sample(1).header()[:4] * 16 * len(NUMBERS)


@pytest.mark.unsanitized
@pytest.mark.parametrize("make", [segments, sources, definitions, false_starts])
def test_a_hundred_thousand(make):
    pathlib.Path("input").write_bytes(make())
    for command in ["info"], ["script"], ["merge", "-o", "/dev/null"]:
        run("prlimit", "--cpu=5", f"--as={2 << 30}", UNSPOOL, *command, "input",
            status=3 if make is false_starts else 0)
