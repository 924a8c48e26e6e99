"""A second reader of the .spool format, written from docs/format.md. It is plain rather than fast.

Usage: read_spool.py FILE    prints the samples as folded stacks

It needs the zstandard and xxhash modules. Unlike unspool, it stops at the first damage.
"""

import collections
import dataclasses
import operator
import pathlib
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import xxhash
import zstandard

MAGIC, SYNC = b"\x89SPOOL\r\n", b"\x89\xc4\x1b\xe7"
FILE_HEADER = struct.Struct("<8sHHI")
CHUNK_HEADER = struct.Struct("<4sBBHQIIQQQIIII")
CATALOG, SYMBOLS, TRACKING, NOTES, CARRIED, AUX, SAMPLES, PROBES, OFF_CPU, END = range(1, 11)
JIT_BINARY = 3
WRAP = 2**64

STATUSES = """complete kernel-only as-given max-depth no-unwind-info unsupported-rule
    unreadable-stack bad-return-address missing-binary parking-full copy-too-short unsupported-abi
    uretprobe frame-pointer not-recorded unknown-mappings malformed-binary table-space
    parked-in-part""".split()
CAUSES = """ring-full parking-full queue-full nested-programs throttled tracking slow-subscriber
    hardware signal-blocked""".split()
WAITS = (None, "sleeping", "io", "preempted")
NOTE_KINDS = ("loss", "throttle", "unthrottle", "mark", "change")
TRACKING_KINDS = ("fork", "exit", "comm", "exec", "map", "unmap")


class Damage(Exception):
    pass


def unzigzag(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def __bool__(self) -> bool:
        return self.position < len(self.data)

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise Damage("the data ends too early")
        return self.data[self.position - size:self.position]

    def u8(self) -> int:
        return self.take(1)[0]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.u8()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise Damage("a varint is too long")

    def zigzag(self) -> int:
        return unzigzag(self.varint())

    def blob(self) -> bytes:
        return self.take(self.varint())

    def string(self) -> str:
        size = self.data.index(0, self.position) - self.position
        return self.take(size + 1)[:-1].decode(errors="surrogateescape")

    def ids(self) -> tuple[int, int]:
        pid = self.zigzag()
        return pid, pid + self.zigzag()


class Chunk(NamedTuple):
    kind: int
    event: int
    source: int
    segment: int
    sequence: int
    first_time: int
    records: int
    payload: bytes

    def columns(self, wanted: int) -> list[Cursor]:
        cursor = Cursor(self.payload)
        sizes = [cursor.varint() for _ in range(cursor.varint())]
        return [Cursor(cursor.take(size)) for size in (sizes + [0] * wanted)[:wanted]]

    def tagged_records(self) -> Iterator[tuple[int, int, Cursor]]:
        """The tag, time and body of each."""
        [column], time = self.columns(1), 0
        for _ in range(self.records):
            tag, time = column.varint(), (time + column.zigzag()) % WRAP
            yield tag, time, Cursor(column.blob())


def checked_header(cursor: Cursor, layout: struct.Struct, start: bytes) -> bytes:
    header = cursor.take(layout.size)
    if not header.startswith(start) or zlib.crc32(header[:-4]).to_bytes(4, "little") != header[-4:]:
        raise Damage(f"no good header at byte {cursor.position - layout.size}")
    return header


def read_copy(cursor: Cursor, seen: set[bytes]) -> Iterator[Chunk]:
    """From a file header to its end chunk. Chunks with a header in `seen` are repeats."""
    start, count, digest = cursor.position, 0, 0
    major = FILE_HEADER.unpack(checked_header(cursor, FILE_HEADER, MAGIC))[1]
    if major != 1:
        raise Damage(f"this is version {major} of the format")
    while True:
        size = cursor.position - start
        header = checked_header(cursor, CHUNK_HEADER, SYNC)
        _, kind, flags, event, source, segment, sequence, first_time, *rest = (
            CHUNK_HEADER.unpack(header)
        )
        _, payload_hash, records, stored_size, raw_size, _ = rest
        payload = cursor.take(stored_size)
        if xxhash.xxh3_64_intdigest(payload) != payload_hash:
            raise Damage(f"a payload before byte {cursor.position} is damaged")
        if kind == END:
            if struct.unpack_from("<QQQ", payload) != (count, size, digest):
                raise Damage("the end chunk vouches for other chunks")
            return
        count, digest = count + 1, xxhash.xxh3_64_intdigest(header, seed=digest)
        if header not in seen and CATALOG <= kind < END:
            seen.add(header)
            if flags & 1:
                payload = zstandard.ZstdDecompressor().decompress(payload, raw_size)
            yield Chunk(kind, event, source, segment, sequence, first_time, records, payload)


class Event(NamedTuple):
    kind: int
    name: str
    frequency: int = 0
    period: int = 0
    is_aggregated: bool = False
    extra_fields: int = 0
    perf_attr: bytes = b""
    trace_format: str = ""


class Binary(NamedTuple):
    kind: int
    path: str
    build_id: bytes
    address_delta: int

    def address(self, offset: int) -> int:
        return offset % 2**48 if self.kind == JIT_BINARY else (offset + self.address_delta) % WRAP


class Function(NamedTuple):
    start: int
    size: int
    is_idle: bool
    name: str | None
    module: str | None


class Position(NamedTuple):
    function: str | None
    file: str | None
    line: int


NOWHERE = Position(None, None, 0)


class Frame(NamedTuple):
    binary: int
    offset: int
    is_return: bool

    @property
    def lookup_offset(self) -> int:
        return (self.offset - self.is_return) % WRAP


class Thread(NamedTuple):
    pid: int
    tid: int
    comm: str
    process: str
    labels: str


class Sample(NamedTuple):
    event: int
    thread: Thread
    time: int
    period: int
    cpu: int | None
    is_marked_idle: bool
    wait: str | None
    status: str
    frames: list[Frame]  # outermost first
    extra: bytes


class Tracking(NamedTuple):
    kind: str
    time: int
    pid: int
    tid: int
    details: tuple[int | str, ...]  # in the order of the specification's table


class Note(NamedTuple):
    kind: str
    time: int
    event: int | None
    cpu: int | None
    cause: str
    lost: int
    text: str


class Carried(NamedTuple):
    tag: int
    time: int
    type: int
    data: bytes


def less_one(value: int) -> int | None:
    return value - 1 if value else None


def places(column: Cursor) -> Iterator[tuple[int, int]]:
    binary = offset = 0
    while column:
        binary_step, offset_step = column.varint(), column.varint()
        binary += binary_step
        offset = offset_step if binary_step else (offset + offset_step) % WRAP
        yield binary, offset


class Segment:
    """Decodes the chunks of one segment of samples, which must come in order."""

    def __init__(self) -> None:
        self.sequence = 0
        self.threads: list[Thread] = []
        self.frames = [Frame(0, 0, False)]
        self.followers: list[list[tuple[int, bool]]] = [[]]

    def read(self, chunk: Chunk) -> Iterator[Sample]:
        if chunk.sequence != self.sequence:
            raise Damage(f"segment {chunk.segment} lacks chunk {self.sequence}")
        self.sequence += 1
        columns = chunk.columns(14)
        threads, runs, states, cpus, periods, extra_sizes, time_high, time_low, pops = columns[:9]
        while threads:
            blob = Cursor(threads.blob())
            self.threads.append(Thread(*blob.ids(), blob.string(), blob.string(), blob.string()))

        interval, period, stack = runs.varint() if runs else 0, 0, [(0, True)]
        while runs:
            thread, expected = self.threads[runs.varint()], chunk.first_time
            for _ in range(runs.varint()):
                time = (expected + unzigzag(time_high.varint() << 8 | time_low.u8())) % WRAP
                expected, period = time + interval, (period + periods.zigzag()) % WRAP
                del stack[len(stack) - pops.varint() - 1:]
                while not stack or not stack[-1][1]:
                    stack.append(self.step(stack[-1][0] if stack else 0, *columns[9:13]))
                state = states.varint()
                wait, status = state >> 1 & 7, state >> 4
                yield Sample(
                    chunk.event, thread, time, period, less_one(cpus.varint()), bool(state & 1),
                    WAITS[wait] if wait < len(WAITS) else "sleeping",
                    STATUSES[status] if status < len(STATUSES) else "unknown",
                    [self.frames[location] for location, _ in stack if location],
                    columns[13].take(extra_sizes.varint() if extra_sizes else 0),
                )

    def step(self, caller: int, choices: Cursor, *miss_columns: Cursor) -> tuple[int, bool]:
        followers = self.followers[caller]
        choice = choices.u8() if followers else 255
        step = followers.pop(choice) if choice < 255 else self.miss(caller, *miss_columns)
        followers[:] = [step, *followers[:254]]
        return step

    def miss(self, caller: int, known: Cursor, kinds: Cursor, offsets: Cursor) -> tuple[int, bool]:
        kind = kinds.varint()
        is_last, is_new, is_return = (bool(kind >> bit & 1) for bit in range(3))
        if not is_new:
            return known.varint(), is_last
        followers = self.followers[caller]
        near = self.frames[followers[0][0] if followers else caller]
        binary, base = ((kind >> 3) - 1, 0) if kind >> 3 else (near.binary, near.offset)
        self.frames.append(Frame(binary, (base + offsets.zigzag()) % WRAP, is_return))
        self.followers.append([])
        return len(self.frames) - 1, is_last


@dataclasses.dataclass
class Source:
    properties: dict[str, str] = dataclasses.field(default_factory=dict)
    events: dict[int, Event] = dataclasses.field(default_factory=dict)
    binaries: dict[int, Binary] = dataclasses.field(default_factory=dict)
    functions: dict[int, dict[int, Function]] = dataclasses.field(default_factory=dict)
    chains: dict[tuple[int, int], list[Position]] = dataclasses.field(default_factory=dict)
    provenances: dict[int, str] = dataclasses.field(default_factory=dict)
    tracking: list[Tracking] = dataclasses.field(default_factory=list)
    notes: list[Note] = dataclasses.field(default_factory=list)
    carried: list[Carried] = dataclasses.field(default_factory=list)
    samples: list[Sample] = dataclasses.field(default_factory=list)

    def add_catalog(self, tag: int, body: Cursor) -> None:
        if tag == 0:
            key = body.string()
            self.properties[key] = body.string()
        elif tag == 1:
            number = body.varint()
            self.events[number] = Event(
                body.varint(), body.string(), body.varint(), body.varint(),
                bool(body.varint() & 1), body.varint(), body.blob(), body.string(),
            )
        elif tag == 2:
            number = body.varint()
            self.binaries[number] = Binary(body.varint(), body.string(), body.blob(), body.zigzag())

    def add_tracking(self, kind: str, time: int, body: Cursor) -> None:
        pid, tid = body.ids()
        details: tuple[int | str, ...]
        if kind == "fork":
            details = body.ids()
        elif kind in ("comm", "exec"):
            details = (body.string(),)
        else:
            details = tuple(body.varint() for _ in range({"exit": 0, "map": 4, "unmap": 2}[kind]))
        self.tracking.append(Tracking(kind, time, pid, tid, details))

    def add_note(self, kind: str, time: int, body: Cursor) -> None:
        event, cpu, number = less_one(body.varint()), less_one(body.varint()), body.varint()
        cause = CAUSES[number] if number < len(CAUSES) else "unknown"
        self.notes.append(Note(kind, time, event, cpu, cause, body.varint(), body.string()))

    def add_records(self, chunk: Chunk) -> None:
        for tag, time, body in chunk.tagged_records():
            if chunk.kind == CATALOG:
                self.add_catalog(tag, body)
            elif chunk.kind == TRACKING and tag < len(TRACKING_KINDS):
                self.add_tracking(TRACKING_KINDS[tag], time, body)
            elif chunk.kind == NOTES and tag < len(NOTE_KINDS):
                self.add_note(NOTE_KINDS[tag], time, body)
            elif chunk.kind in (CARRIED, AUX) and tag <= 2:
                self.carried.append(Carried(tag, time, body.varint(), body.blob()))

    def add_symbols(self, chunk: Chunk) -> None:
        strings, functions, chains, positions, lines, provenances = chunk.columns(6)
        # The line's base asks whether two files are the same entry, so references stay numbers.
        table: dict[int, str | None] = {0: None}

        def reference(column: Cursor, before: int) -> int:
            value = column.varint()
            if value == 1:
                value = len(table) + 2
                table[value] = strings.string()
            return before if value == 2 else value

        name = module = 0
        for binary, start in places(functions):
            size, is_idle = functions.varint(), bool(functions.varint() & 1)
            name, module = reference(functions, name), reference(functions, module)
            function = Function(start, size, is_idle, table[name], table[module])
            self.functions.setdefault(binary, {})[start] = function

        slots = [(0, 0, 0)] * 1024
        for place in places(chains):
            kept, fresh = positions.varint(), positions.varint()
            for i in range(kept, kept + fresh):
                name, file = reference(positions, slots[i][0]), reference(positions, slots[i][1])
                base = slots[i][2] if file == slots[i][1] else 0
                slots[i] = (name, file, (base + lines.zigzag()) % 2**32)
            chain = slots[:kept + fresh]
            self.chains[place] = [Position(table[n], table[f], line) for n, f, line in chain]

        while provenances:
            binary = provenances.varint()
            self.provenances[binary] = provenances.string()

    def event(self, number: int) -> Event:
        return self.events.get(number) or Event(0, f"[event {number}]")

    def symbol(self, frame: Frame) -> Function | None:
        offset, functions = frame.lookup_offset, self.functions.get(frame.binary, {}).values()
        covering = (each for each in functions if 0 <= offset - each.start < max(each.size, 1))
        return max(covering, key=operator.attrgetter("start"), default=None)

    def name(self, frame: Frame) -> str:
        symbol, binary = self.symbol(frame), self.binaries.get(frame.binary)
        if symbol and symbol.name:
            return symbol.name
        if not binary:
            return "[unknown]"
        module, start = (symbol.module, symbol.start) if symbol else (None, frame.lookup_offset)
        return f"{module or binary.path.rsplit('/', 1)[-1]}+{binary.address(start):#x}"

    def positions(self, frame: Frame) -> list[Position]:
        """Outermost first; all but the first are inlined."""
        chain = self.chains.get((frame.binary, frame.lookup_offset)) or [NOWHERE]
        return [each._replace(function=each.function or self.name(frame)) for each in chain]

    def is_idle(self, sample: Sample) -> bool:
        is_idle_task = sample.thread.tid == 0 or sample.thread.comm.startswith("swapper")
        symbols = (self.symbol(frame) for frame in sample.frames)
        return sample.is_marked_idle or is_idle_task and any(s and s.is_idle for s in symbols)


def read_recording(data: bytes) -> dict[int, Source]:
    """The sources, by id."""
    sources: dict[int, Source] = collections.defaultdict(Source)
    cursor, seen, sample_chunks = Cursor(data), set[bytes](), []
    while cursor:
        for chunk in read_copy(cursor, seen):
            source = sources[chunk.source]
            if chunk.kind == SYMBOLS:
                source.add_symbols(chunk)
            elif chunk.kind in (SAMPLES, PROBES, OFF_CPU):
                sample_chunks.append(chunk)
            else:
                source.add_records(chunk)
    segments: dict[tuple[int, int], Segment] = collections.defaultdict(Segment)
    for chunk in sorted(sample_chunks, key=lambda each: each.sequence):
        sources[chunk.source].samples += segments[chunk.source, chunk.segment].read(chunk)
    return dict(sources)


def folded_stacks(sources: dict[int, Source]) -> collections.Counter[str]:
    """Of all events together, idle samples included."""
    counts = collections.Counter[str]()
    for source in sources.values():
        frames = {frame for sample in source.samples for frame in sample.frames}
        names = {frame: [str(at.function) for at in source.positions(frame)] for frame in frames}
        for sample in source.samples:
            cut = [] if sample.status in STATUSES[:3] else [f"[truncated: {sample.status}]"]
            stack = [sample.thread.comm or "[unknown]", *cut]
            stack += (name for frame in sample.frames for name in names[frame])
            is_aggregated = source.event(sample.event).is_aggregated
            line = ";".join(name.replace(";", ":") for name in stack)
            counts[line] += sample.period if is_aggregated else 1
    return counts


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        recording = read_recording(pathlib.Path(sys.argv[1]).read_bytes())
    except (Damage, OSError) as error:
        sys.exit(f"{sys.argv[1]}: {error}")
    for folded, total in sorted(folded_stacks(recording).items()):
        sys.stdout.buffer.write(f"{folded} {total}\n".encode(errors="surrogateescape"))
