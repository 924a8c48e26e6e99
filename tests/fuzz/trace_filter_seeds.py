import struct

FORMAT = b"""ID: 7
field:int n; offset:0; size:4; signed:1;
field:char a[4]; offset:4; size:4; signed:0;
field:__data_loc char[] d; offset:8; size:4; signed:0;
field:__rel_loc char[] r; offset:12; size:4; signed:0;
field:char z[]; offset:16; size:0; signed:0;
"""
RECORD = struct.pack("<i4sHHHH4s", -1, b"abc", 16, 4, 0, 4, b"xyz")
FILTERS = [b"n <= -1 && !(a == 'abc' || CPU & 0x3)", b'd ~ "x*" && r != q || z ~ "![a-c]?"']


def write_seeds(folder):
    for number, text in enumerate(FILTERS):
        (folder / str(number)).write_bytes(b"\0".join([FORMAT, text, RECORD]))
