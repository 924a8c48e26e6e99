import struct

MAP = "ff00 80 JS:*f /a.js:1\n0xffc0 0x100 long A.b(int)\r\nff40 20 _ZN1a1bEv\n10080 10 last"


def dump(order):
    def record(kind, time, numbers, rest=b""):
        body = struct.pack(f"{order}{1 + len(numbers)}Q", 0, *numbers) + rest
        return struct.pack(f"{order}IIQ", kind, 16 + len(body), time) + body

    return b"".join([
        struct.pack(f"{order}10I", 0x4A695444, 1, 40, *[0] * 7),
        record(0, 1, (0xFF00, 0xFF00, 0x80, 1), b"first\0code"),
        record(2, 1, ()),
        record(0, 2, (0xFF40, 0xFF40, 0x100, 2), b"second\0"),
        record(1, 3, (0x10080, 0xFF00, 0x10080, 0x80, 1)),
    ])


def write_seeds(folder):
    (folder / "map").write_text(MAP)
    (folder / "little").write_bytes(dump("<"))
    (folder / "big").write_bytes(dump(">"))
