"""Made-up perf.data with every sample field, in either byte order and any mode."""

import random
import struct

EVERY_FIELD = (1 << 25) - 1 - (1 << 24)  # WEIGHT_STRUCT stands in for WEIGHT
PLAIN_FIELDS = 1 << 16 | 0b111
STACK_TOP, STACK_SIZE = 0x7FFD_1234_0000, 1024


class Recording:
    def __init__(self, seed, order="<", samples=40):
        self.random, self.order = random.Random(seed), order
        self.time = 10**12
        self.code = [0x5555_0000_0000 + self.random.randrange(1 << 19) for _ in range(30)]
        self.heap = [0x7F00_0000_0000 + 16 * self.random.randrange(1 << 30) for _ in range(400)]
        self.stacks = {tid: [self.value() for _ in range(200)] for tid in (100, 101, 207)}
        self.events = [(self.attr(EVERY_FIELD), [11, 12]), (self.attr(PLAIN_FIELDS), [13])]
        self.records = b""
        for index in range(samples):
            self.records += self.full_sample() if index % 4 else self.other_records()

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def value(self):
        near = [self.random.choice(self.heap) + self.random.randrange(4096), STACK_TOP - 64]
        return self.random.choice(self.random.choice([self.code, self.heap, near, [0, 1, 8]]))

    def attr(self, sample_type):
        sample_id_all = 1 << (18 if self.order == "<" else 45)
        head = self.pack("II", 1, 128) + self.words(0, 1000, sample_type, 0b11111, sample_id_all)
        return head + self.words(0, 0, 0, 1 << 17 | 1 << 19, 0xFF0FFF, STACK_SIZE, 0b111, 0, 0, 0)

    def record(self, kind, body):
        return self.pack("IHH", kind, 2, 8 + len(body)) + body

    def thread_and_time(self, tid):
        self.time += 200_000 + self.random.randrange(3000)
        return self.pack("IIQ", tid // 100 * 100, tid, self.time)

    def stack_copy(self, tid, depth):
        stack = self.stacks[tid]
        for index in range(self.random.randrange(30)):
            stack[index - depth] = self.value()
        live = self.words(*stack[-depth:])[:STACK_SIZE]
        stale = (self.records[-4000:] + bytes(STACK_SIZE))[:STACK_SIZE - len(live)]
        return self.words(STACK_SIZE) + live + stale + self.words(len(live))

    def full_sample(self):
        pick, below = self.random.choice, self.random.randrange
        tid, ip, depth = pick(list(self.stacks)), pick(self.code), below(40, 200)
        chain = [2**64 - 512, ip, *self.code[below(20):20]]
        raw = self.random.randbytes(pick([4, 20, 23]))
        branches = [[pick(self.code), pick(self.code), below(4)] for _ in range(below(5))]
        registers = [self.value() for _ in range(20)]
        registers[7:9] = STACK_TOP - 8 * depth, ip
        user = self.words(2, *registers) + self.stack_copy(tid, depth)
        return self.record(9, b"".join([
            self.words(11, ip), self.thread_and_time(tid), self.words(self.value(), 11, 11, 1, 999),
            self.words(2, self.time, self.time, below(99), 11, 0, self.time // 3, 12, 0),
            self.words(len(chain), *chain), self.pack("I", len(raw)), raw,
            self.words(len(branches), below(32), *sum(branches, []), *[1] * len(branches)),
            user if below(8) else self.words(0, 0),
            self.words(below(300), 0x1A42, 0, 2, 1, 2, 3, self.value(), 77, 4096, 4096, 8, 5),
        ]))

    def other_records(self):
        tid = self.random.choice(list(self.stacks))
        task, address = self.pack("II", tid, tid), self.random.choice(self.heap) & ~0xFFF

        def with_trailer(kind, body):
            return self.record(kind, body + self.thread_and_time(tid) + self.words(13))

        return b"".join([
            with_trailer(3, task + b"worker\0\xaa"),
            with_trailer(7, task + task + self.words(self.time)),
            with_trailer(10, task + self.words(address, 8192, 0, 1, 2, 3, 5) + b"/c.so\0xx"),
            self.record(9, self.words(13, self.code[0]) + self.thread_and_time(tid)),
            self.record(9, self.words(11, 1)),  # too short for its event
            self.record(71, self.words(24, 0, 0, 0, 0)) + self.random.randbytes(24),
            self.record(66, self.pack("I", 16)) + b"tracing data" + bytes(4),
            self.record(40000, b"odd"),
            self.record(68, b""),
        ])

    def as_pipe(self):
        attrs = (self.record(64, attr + self.words(*ids)) for attr, ids in self.events)
        return self.words(0x32454C4946524550, 16) + b"".join(attrs) + self.records

    def as_file(self, events_last=False, records=None):
        records = self.records if records is None else records
        start = 104 + (len(records) if events_last else 0)
        ids, attrs = b"", b""
        for attr, numbers in self.events:
            attrs += attr + self.words(start + len(ids), 8 * len(numbers))
            ids += self.words(*numbers)
        data = 104 if events_last else 104 + len(ids + attrs)
        header = self.words(0x32454C4946524550, 104, 144, start + len(ids), len(attrs), data,
                            len(records), *[0] * 6)
        return header + (records + ids + attrs if events_last else ids + attrs + records) + b"tail"
