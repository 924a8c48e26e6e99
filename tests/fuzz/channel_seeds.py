import struct

SAMPLE, REGION, NAME, LABELS = range(4)


def message(kind, body):
    return struct.pack("<IIQ", kind, len(body), 1000) + body


def sample(shared, *frames):
    return message(SAMPLE, struct.pack(f"<QiIQ{len(frames)}Q", 250000, 0, 0, shared, *frames))


def write_seeds(folder):
    for number, path in enumerate([b"", b"[vdso]", b"/nonexistent/library.so"]):
        region = struct.pack("<6Q33s", 1, 0x1000, 0x3000, 0, 0, 0, b"\4abcd") + path + b"\0"
        messages = [message(NAME, b"name\0"), message(LABELS, b"a=b\0"), message(REGION, region)]
        messages += [sample(0, 1 << 56 | 0x1100, 3 << 55 | 0x2000), sample(1, 5)]
        (folder / str(number)).write_bytes(b"".join(messages))
