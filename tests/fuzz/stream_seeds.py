IS_HISTORY, IS_SEALED = 1, 2
CATALOG, SAMPLES = 1, 7


def sealed(kind, sequence, flags=0):
    return b"\0" + bytes([IS_SEALED | flags, kind, 0, 1, sequence, 10])


def raw(header, body):
    return f"version=1 publisher=5 {header}\0\0".encode() + bytes([len(body)]) + body


SEEDS = [
    b"streams probes,aux\r\nrestart\nunknown\n",
    sealed(CATALOG, 0, IS_HISTORY) + sealed(SAMPLES, 0, IS_HISTORY) + sealed(SAMPLES, 1),
    raw("number=1 total=8", b"abcd") + raw("number=2 start=1 offset=4 total=8", b"efgh")
    + raw("number=4 start=1 samples=9 catalog=2 end=1", b""),
]


def write_seeds(folder):
    for number, seed in enumerate(SEEDS):
        (folder / str(number)).write_bytes(seed)
