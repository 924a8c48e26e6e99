"""Go's own tables are too large to mutate well, so these hold one function and one call."""

import struct

from support.product import run

TABLE, MODULE, TREE, TEXT = 0x1000, 0x2000, 0x2200, 0x3000


def table_and_data(is_1_20):
    names, files = b"outer\0inner\0", b"a.go\0\0\0\0"
    # Pairs of a change of value and a length, for the frame size, file, line and inlined call.
    values = bytes([0, 2, 32, 0, 2, 32, 0, 22, 16, 4, 16, 0, 0, 16, 2, 16, 0, 0, 0, 0])
    function = struct.pack("<9I", 0, 0, 0, 0, 1, 4, 7, 3, 0) + bytes(4 if is_1_20 else 0)
    function += bytes([0, 0, 0, 4]) + struct.pack("<7I", 0, 0, 12, 0, 0, 0, 0)
    parts = [names, bytes(4), files, values, struct.pack("<4I", 0, 16, 32, 0) + function]
    offsets = [72 + sum(map(len, parts[:i])) for i in range(len(parts))]
    header = struct.pack("<IHBB8Q", 0xFFFFFFF0 + is_1_20, 0, 1, 8, 1, 1, TEXT, *offsets)
    words = {0: TABLE, 1: TABLE + offsets[0], 22: TEXT, 40 if is_1_20 else 38: TREE}
    module = struct.pack("<64Q", *(words.get(i, 0) for i in range(64)))
    call = bytes(4 if is_1_20 else 12) + struct.pack("<II", 6, 1) + bytes(4)
    return header + b"".join(parts), module + call


def write_seeds(folder):
    for is_1_20 in (False, True):
        source = ""
        for name, data in zip((".gopclntab", ".noptrdata"), table_and_data(is_1_20)):
            source += f'.section {name}, "a"\n.byte {",".join(map(str, data))}\n'
        places = f"--section-start=.gopclntab={TABLE:x},--section-start=.noptrdata={MODULE:x}"
        run("gcc", "-x", "assembler", "-", "-nostdlib", "-static", "-s",
            f"-Wl,-n,-e,0,--build-id=none,-z,noexecstack,-z,max-page-size=16,{places}",
            "-o", folder / str(is_1_20), input=source)
