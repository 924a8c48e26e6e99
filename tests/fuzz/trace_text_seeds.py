import struct

FIELDS = b"""ID: 7
field:int n; offset:0; size:4; signed:1;
field:u8 a[16]; offset:4; size:16; signed:0;
field:__data_loc char[] d; offset:20; size:4; signed:0;
print fmt: """
RECORD = struct.pack("<i16sHH4s", -3, b"abc", 24, 4, b"xyz")
FORMATS = [
    b'"%-5d %#08lx %c%%", REC->n / 2 % 3, (unsigned long)REC->a[1] << 4, !REC->n ? \'a\' : 98',
    b'"%*.*s %pI4 %pI6c %pM %pS", 5, 2, __get_str(d), REC->a, REC->a, REC->a, (void *)REC->n',
    b'"%s %s", __print_flags(REC->n & ~1u, "|", {1, "A"}, {4, "B"}, {}), REC->n >= 0 || 1 ? "" : 0',
    b'"%s%s", __print_symbolic(REC->n, {-3, "C"}), __print_hex(REC->a, __get_dynamic_array_len(d))',
]


def write_seeds(folder):
    for number, text in enumerate(FORMATS):
        (folder / str(number)).write_bytes(FIELDS + text + b"\0" + RECORD)
