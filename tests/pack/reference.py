"""A plain decoder of packs that follows docs/pack-format.md, to show that the text is whole."""

import collections
import ctypes
import struct
import subprocess

MAGIC = b"\x89USPACK\n"
MASK = 2**64 - 1
CODES, COUNTS, BYTES, RECENT, LOW, HIGH, DIGITS = range(7)

_xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
_xxh64.restype = ctypes.c_uint64
_xxh64.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64

Block = collections.namedtuple("Block", "start end offset size columns_size checksum payload")


def checksum(data):
    return _xxh64(bytes(data), len(data), 0) & 0xFFFFFFFF


def sealed(header):
    return header + struct.pack("<I", checksum(header))


def blocks(pack):
    """The blocks of one whole pack, with their places in it."""
    assert pack[:16] == sealed(MAGIC + struct.pack("<I", 1))
    start, total = 16, 0
    while True:
        header = pack[start:start + 32]
        assert header == sealed(header[:28])
        offset, size, columns_size, length, original, packed = struct.unpack("<Q5I", header[:28])
        end = start + 32 + length
        assert offset == total
        if not size:
            assert end == len(pack)
            return
        assert checksum(pack[start + 32:end]) == packed
        yield Block(start, end, offset, size, columns_size, original, pack[start + 32:end])
        start, total = end, total + size


def inflate(block):
    return subprocess.run(["zstd", "-dcq"], input=block.payload, capture_output=True).stdout


def decode(pack, seen=None):
    """The original. `seen` collects ("method", number) and ("code", number)."""
    original = b""
    for block in blocks(pack):
        data = inflate(block)
        if block.columns_size:
            assert len(data) == block.columns_size
            data = Decoder(data, set() if seen is None else seen).run()
        assert (len(data), checksum(data)) == (block.size, block.checksum)
        original += data
    return original


def hashed(value, bits, lane=0):
    return ((value + (lane << 48)) * 0x9E3779B97F4A7C15 & MASK) >> (64 - bits)


def varint(next_byte):
    value = 0
    for index in range(10):
        byte = next_byte(index)
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & MASK
    raise ValueError("varint too long")


def signed(value):
    return (value >> 1) ^ -(value & 1)


class Column:
    def __init__(self, data=b""):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size:self.at]

    def byte(self):
        return self.take(1)[0]

    def varint(self):
        return varint(lambda index: self.byte())

    def is_used_up(self):
        return self.at == len(self.data)


class Decoder:
    def __init__(self, data, seen):
        contents = Column(data)
        self.order = ("little", "big")[contents.byte()]
        self.shapes = [
            [contents.take(4) for _ in range(contents.byte())] for _ in range(contents.varint())
        ]
        sizes = [contents.varint() for _ in range(contents.varint())]
        self.columns = collections.defaultdict(
            Column, enumerate(Column(contents.take(size)) for size in sizes)
        )
        assert contents.is_used_up()
        self.seen, self.out = seen, bytearray()
        self.previous = self.place = self.ip = self.thread = self.sp = self.distance = 0
        self.last, self.regions, self.pages = [0] * 256, [0] * 64, [0] * 4096
        self.recent = collections.deque([0] * 256, maxlen=256)
        self.known, self.known_count = [0] * 65536, 0
        self.at_place = collections.defaultdict(lambda: [0] * 4)
        self.followers = collections.defaultdict(lambda: [0] * 4)
        self.memory = bytearray(2**21 + 2**16)

    def run(self):
        while not self.columns[0].is_used_up():
            shape, start = self.shapes[self.columns[0].varint()], len(self.out)
            for field in shape:
                self.field(*field)
            if shape[0][0] == 1:
                self.out[start + 6:start + 8] = (len(self.out) - start).to_bytes(2, self.order)
        assert all(column.is_used_up() for column in self.columns.values())
        return bytes(self.out)

    def column(self, lane, which):
        return self.columns[1 + 10 * lane + which]

    def emit(self, value, size=8):
        self.out += (value % 256**size).to_bytes(size, self.order)
        return value

    def word_in(self, data, at):
        return int.from_bytes(data[at:at + 8], self.order)

    def difference(self, lane):
        return signed(varint(lambda index: self.column(lane, DIGITS + min(index, 3)).byte()))

    def add_to_last(self, lane, amount):
        self.last[lane] = self.last[lane] + amount & MASK
        return self.last[lane]

    def is_code(self, word):
        return word >> 18 != 0 and self.pages[hashed(word >> 18, 12)] == word >> 18

    def code(self, lane):
        code = self.column(lane, CODES).byte()
        self.seen.add(("code", code))
        return code

    def field(self, method, lane, a, b):
        self.seen.add(("method", method))
        counts, data = self.column(lane, COUNTS), self.column(lane, BYTES)
        if method == 0:
            self.out += data.take(data.varint())
        elif method == 1:
            self.emit(a, 4)
            self.emit(counts.varint(), 2)
            self.emit(0, 2)
        elif method in (2, 3):
            self.emit(self.add_to_last(lane, self.difference(lane)), 4 if method == 2 else 8)
        elif method == 4:
            self.emit(self.add_to_last(lane, self.difference(lane)))
            rest = data.take(data.varint())
            self.out += rest
            self.add_to_last(lane, self.word_in(rest, 0) if len(rest) >= 8 else 0)
        elif method == 5:
            self.thread = self.lone(lane)
            self.emit(self.thread - (self.thread >> 32), 4)
            self.emit(self.thread, 4)
        elif method == 6:
            self.ip = self.emit(self.lone(lane))
            self.pages[hashed(self.ip >> 18, 12)] = self.ip >> 18
        elif method == 7:
            self.array(lane, a, 0)
        elif method == 8:
            count = a + self.emit(counts.varint()) * b
            self.array(lane, count, -8 * count)
        elif method == 9:
            size = self.emit(counts.varint(), 4)
            self.array(lane, size // 8, 0)
            self.out += data.take(size % 8)
        elif method == 10:
            self.branches(lane, self.emit(counts.varint()), a, b)
        elif method == 11:
            if self.emit(counts.varint()):
                self.array(lane, a, 0)
                if b < a:
                    self.sp = self.word_in(self.out, len(self.out) - 8 * (a - b))
        else:
            assert method == 12
            self.stack(lane, data)

    def branches(self, lane, count, a, b):
        self.array(lane + 1, a, 0)
        source = self.ip
        for _ in range(count):
            self.previous = source
            target = self.word(lane, self.code(lane), source)
            source = self.word(lane, self.code(lane), target)
            for value in source, target, self.word(lane + 1, self.code(lane + 1), 0):
                self.emit(value)
        self.array(lane + 1, count * b, 8 * a)

    def stack(self, lane, data):
        count = data.varint()
        used = self.emit(8 * count)
        if not count:
            return
        if data.byte():
            used = self.add_to_last(lane, signed(data.varint())) - self.sp & MASK
        self.array(lane, used // 8, self.sp)
        self.array(lane + 1, count - used // 8, 0)
        self.emit(used)

    def word(self, lane, code, old):
        at_place = self.at_place[hashed(self.place, 15, lane)]
        followers = self.followers[hashed(self.previous, 15, lane)]
        assert 65 <= code <= 143
        if code == 65:
            word = self.ip
        elif code == 66:
            word = self.recent[self.column(lane, RECENT).byte()]
        elif code == 67:
            word = self.known[self.column(lane, LOW).byte() + 256 * self.column(lane, HIGH).byte()]
        elif code < 76:
            word = (at_place + followers)[code - 68]
        else:
            bases = [old, self.previous, at_place[0], self.sp, *self.regions]
            word = bases[code - 76] + self.difference(lane) & MASK
            self.known[self.known_count % 65536] = self.regions[hashed(word >> 24, 6)] = word
            self.known_count += 1
        for words in at_place, followers:
            del words[words.index(word) if word in words else -1]
            words.insert(0, word)
        self.recent.appendleft(word)
        self.place = (word << 8 if self.is_code(word) else self.place + 1) & MASK
        self.previous = word
        return word

    def lone(self, lane):
        self.place, self.previous = 0, self.last[lane]
        if code := self.code(lane):
            self.last[lane] = self.word(lane, code, self.last[lane])
        return self.last[lane]

    def array(self, lane, count, address):
        self.place = self.ip << 8 & MASK
        start, first = (hashed(self.thread, 21, lane) + address) % 2**21, len(self.out)
        counts = self.column(lane, COUNTS)
        while (done := (len(self.out) - first) // 8) < count:
            code, at = self.code(lane), start + 8 * done
            if code > 64:
                self.emit(self.word(lane, code, self.word_in(self.memory, at)))
                continue
            if code < 64:
                length, source = code + 1 + (counts.varint() if code == 63 else 0), self.memory
            else:
                length, source = count - done - counts.varint(), self.out
                self.distance += signed(self.column(lane, BYTES).varint())
                at = len(self.out) - self.distance
            self.out += source[at:at + 8 * length]
            self.previous = self.word_in(self.out, len(self.out) - 8)
            self.place = self.place + length & MASK
            for after in reversed(range(min(length, 16))):
                if self.is_code(word := self.word_in(self.out, len(self.out) - 8 * (after + 1))):
                    self.place = (word << 8) + after & MASK
        self.memory[start:start + 8 * count] = self.out[first:]
