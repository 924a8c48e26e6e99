"""Writes perf.data by hand, for what neither this machine nor this version of perf can record."""

import struct
import subprocess

(IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK, REGS_USER,
 STACK_USER, WEIGHT, DATA_SRC, IDENTIFIER, TRANSACTION, REGS_INTR, PHYS_ADDR, AUX, CGROUP,
 DATA_PAGE_SIZE, CODE_PAGE_SIZE, WEIGHT_STRUCT) = (1 << bit for bit in range(25))
USUAL = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CALLCHAIN
EVERYTHING = (WEIGHT_STRUCT * 2 - 1) & ~(WEIGHT | REGS_USER | STACK_USER)
IN_KERNEL, IN_USER, DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
MISC_KERNEL, MISC_USER = 1, 2
X86_REGISTERS = 0xFF0FFF
KERNEL_TEXT = 0xFFFFFFFF81000000
BRANCH_COUNTERS = 1 << 19


def padded(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


class PerfFile:
    """Events have the ids 1, 2 and so on. Records are appended to `records`, and also returned."""

    def __init__(self, order="<", fields=USUAL, attr_size=128, branch_type=8, arch="x86_64"):
        self.order, self.fields, self.attr_size = order, fields, attr_size
        self.branch_type = branch_type
        self.configs = [0]
        self.features = {3: self.string("elsewhere"), 4: self.string("5.10"), 6: self.string(arch)}
        self.records = []

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def string(self, text):
        return self.pack("I", len(padded(text))) + padded(text)

    def bit_fields(self, *fields):
        """A word of (width, value) pairs, as a compiler for this byte order lays them out."""
        word = used = 0
        for width, value in fields:
            word |= value << (used if self.order == "<" else 64 - used - width)
            used += width
        return self.words(word)

    def attr(self, config):
        sample_id_all = self.bit_fields((18, 0), (1, 1))
        read_format = 4  # with an id
        attr = self.pack("II4Q", 1, self.attr_size, config, 1000, self.fields, read_format)
        attr += sample_id_all + bytes(24) + self.words(self.branch_type, X86_REGISTERS, 0, 0b101)
        return attr.ljust(self.attr_size, b"\0")[:self.attr_size]

    def record(self, kind, body, misc=0):
        self.records.append(self.pack("IHH", kind, misc, 8 + len(body)) + body)
        return self.records[-1]

    def chosen(self, *parts):
        return b"".join(part for field, part in parts if self.fields & field)

    def tracking(self, kind, body, time, pid=0, misc=0):
        trailer = self.chosen(
            (TID, self.pack("ii", pid, pid)), (TIME, self.words(time)), (ID, self.words(1)),
            (STREAM_ID, self.words(1)), (CPU, self.pack("II", 0, 0)), (IDENTIFIER, self.words(1)),
        )
        return self.record(kind, body + trailer, misc)

    def comm(self, pid, name, time=0, is_exec=False):
        self.tracking(3, self.pack("ii", pid, pid) + padded(name), time, pid, is_exec << 13)

    def fork(self, pid, parent, time):
        self.tracking(7, self.pack("4iQ", pid, parent, pid, parent, time), time, pid)

    def exit(self, pid, time):
        self.tracking(4, self.pack("4iQ", pid, 1, pid, 1, time), time, pid)

    def mmap(self, pid, start, path, time=0, size=0x10000, offset=0, build_id=b""):
        identity = (bytes([len(build_id), 0, 0, 0]) + build_id).ljust(24, b"\0")
        body = self.pack("ii3Q", pid, pid, start, size, offset) + identity + self.pack("II", 5, 2)
        self.tracking(10, body + padded(path), time, pid, MISC_USER | bool(build_id) << 14)

    def map_kernel(self):
        body = self.pack("ii3Q", -1, 0, KERNEL_TEXT, 1 << 24, KERNEL_TEXT)
        self.tracking(1, body + padded("[kernel.kallsyms]_text"), 0, misc=MISC_KERNEL)

    def end_round(self):
        self.record(68, b"")

    def sample(self, pid, time, *chain, event=1, stack=b"", user_ip=0):
        """`chain` is innermost first, and in user space unless it starts with a mark."""
        chain = chain if chain[0] >= DEFERRED else (IN_USER, *chain)
        flags = self.bit_fields((1, 1), (1, 0), (1, 0), (1, 0), (16, 77))
        counters = self.words(3) if self.branch_type & BRANCH_COUNTERS else b""
        registers = [0x5EC7E7] * 7 + [0x7FFC0000, user_ip] + [0x5EC7E7] * 11
        body = self.chosen(
            (IDENTIFIER, self.words(event)), (IP, self.words(chain[1])),
            (TID, self.pack("ii", pid, pid)), (TIME, self.words(time)), (ADDR, self.words(0xADD4)),
            (ID, self.words(event)), (STREAM_ID, self.words(event)), (CPU, self.pack("II", 1, 0)),
            (PERIOD, self.words(250)), (READ, self.words(time, event)),
            (CALLCHAIN, self.words(len(chain), *chain)), (RAW, self.pack("I", 4) + b"raw!"),
            (BRANCH_STACK, self.words(1, 0x1111, 0x2222) + flags + counters),
            (REGS_USER, self.words(2, *registers)),
            (STACK_USER, self.words(len(stack)) + (stack and stack + self.words(len(stack)))),
            (WEIGHT_STRUCT, self.words(11 | 22 << 32 | 33 << 48)), (DATA_SRC, self.words(0x142)),
            (TRANSACTION, self.words(6)), (REGS_INTR, self.words(2, 0xAA, 0xCC)),
            (PHYS_ADDR, self.words(0xF00D)), (CGROUP, self.words(9)),
            (DATA_PAGE_SIZE, self.words(4096)), (CODE_PAGE_SIZE, self.words(1 << 21)),
            (AUX, self.words(8) + b"aux data"),
        )
        return self.record(9, body, MISC_KERNEL if chain[0] == IN_KERNEL else MISC_USER)

    def compress(self, kind, piece_size=100):
        """Replaces the records by pieces of one zstd frame, in records of type 81 or 83."""
        frame = subprocess.check_output(["zstd", "-c"], input=b"".join(self.records))
        self.records = []
        for start in range(0, len(frame), piece_size):
            piece = frame[start:start + piece_size]
            sized = self.words(len(piece)) + piece + bytes(-len(piece) % 8)
            self.record(kind, piece if kind == 81 else sized)

    def magic(self):
        return self.words(struct.unpack("<Q", b"PERFILE2")[0])

    def as_pipe(self):
        records, self.records = self.records, []
        for number, config in enumerate(self.configs, 1):
            self.record(64, self.attr(config) + self.words(number))
        for number, body in self.features.items():
            self.record(80, self.words(number) + body)
        head, self.records = self.records, records
        return self.magic() + self.words(16) + b"".join(head + records)

    def as_file(self):
        ids = self.words(*range(1, len(self.configs) + 1))
        attrs = b"".join(
            self.attr(config) + self.words(104 + 8 * index, 8)
            for index, config in enumerate(self.configs)
        )
        data = b"".join(self.records)
        start = 104 + len(ids) + len(attrs)
        table = bodies = b""
        for _, body in sorted(self.features.items()):
            offset = start + len(data) + 16 * len(self.features) + len(bodies)
            table += self.words(offset, len(body))
            bodies += body
        bits = sum(1 << number for number in self.features)
        header = self.magic() + self.words(
            104, self.attr_size + 16, 104 + len(ids), len(attrs), start, len(data), 0, 0,
            *(bits >> shift & 2**64 - 1 for shift in range(0, 256, 64)),
        )
        return header + ids + attrs + data + table + bodies


def small_profile(count=20, **options):
    """One process, whose samples all have the stack app+0x200, app+0x100."""
    made = PerfFile(**options)
    made.comm(7, "app")
    made.mmap(7, 0x400000, "/absent/app", build_id=b"\x11" * 20)
    for number in range(count):
        made.sample(7, 1000 * (number + 1), 0x400100, 0x400201)
    return made
