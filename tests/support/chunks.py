"""Takes recordings apart and makes chunks with good checksums, whatever they hold."""

import ctypes
import dataclasses
import struct
import zlib

from support.product import ROOT

RECORDINGS = ROOT / "tests" / "format" / "recordings"
CATALOG, SYMBOLS, TRACKING, NOTES, CARRIED, AUX, SAMPLES, PROBES, OFF_CPU, END = range(1, 11)
HEADER = struct.Struct("<4sBBHQIIQQQIII")

_xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
_xxh3.argtypes, _xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64
_compress = ctypes.CDLL("libzstd.so.1").ZSTD_compress
_compress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2 + [ctypes.c_int]
_compress.restype = ctypes.c_size_t


def with_crc(data):
    return data + struct.pack("<I", zlib.crc32(data))


@dataclasses.dataclass
class Chunk:
    kind: int
    payload: bytes
    count: int = 0
    flags: int = 0
    event: int = 0
    source: int = 1
    segment: int = 0
    sequence: int = 0
    first_time: int = 0
    last_time: int = 0
    raw_size: int | None = None
    offset: int = 0  # in the file that it was taken from

    def header(self):
        size = len(self.payload)
        return with_crc(HEADER.pack(
            b"\x89\xc4\x1b\xe7", self.kind, self.flags, self.event, self.source, self.segment,
            self.sequence, self.first_time, self.last_time, _xxh3(self.payload, size, 0),
            self.count, size, self.raw_size if self.flags & 1 else size,
        ))

    def compressed(self):
        size = len(self.payload)
        room = ctypes.create_string_buffer(size + size // 100 + 1024)
        stored = ctypes.string_at(room, _compress(room, len(room), self.payload, size, 1))
        return dataclasses.replace(self, payload=stored, flags=self.flags | 1, raw_size=size)


def split(data):
    """The chunks of a copy, without its end or one that is cut."""
    chunks, offset = [], 16
    while offset + 64 <= len(data) and data[offset + 4] != END:
        _, kind, flags, *middle, _, count, size, raw_size = HEADER.unpack_from(data, offset)
        payload = data[offset + 64:offset + 64 + size]
        if len(payload) == size:
            chunks.append(Chunk(kind, payload, count, flags, *middle, raw_size, offset))
        offset += 64 + size
    return chunks


def join(chunks, version=(1, 0)):
    parts, digest = [with_crc(b"\x89SPOOL\r\n" + struct.pack("<HH", *version))], 0
    for chunk in chunks:
        parts += [chunk.header(), chunk.payload]
        digest = _xxh3(parts[-2], 64, digest)
    end = Chunk(END, struct.pack("<QQQ", len(chunks), sum(map(len, parts)), digest), source=0)
    return b"".join([*parts, end.header(), end.payload])


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def columns(*parts):
    return b"".join([varint(len(parts)), *(varint(len(part)) for part in parts), *parts])


def record(tag, body):
    """With no time."""
    return varint(tag) + b"\0" + varint(len(body)) + body
