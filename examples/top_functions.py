"""Prints a recording's hottest functions, through the C library.

Usage: python3 top_functions.py RECORDING [LABEL=VALUE]
Set LD_LIBRARY_PATH if libunspool is not in a folder of the system's.
"""

import collections
import ctypes
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

USP_ERROR_DAMAGED = 8


class Frame(ctypes.Structure):
    _fields_ = [
        *((name, c_char_p) for name in ("function", "binary", "file")),
        ("address", c_uint64),
        ("line", c_uint32),
        ("flags", c_uint32),
    ]


class Sample(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("event", c_char_p),
        *((name, c_uint64) for name in ("time", "period", "count")),
        *((name, c_int32) for name in ("pid", "tid", "cpu", "event_kind")),
        *((name, c_char_p) for name in ("comm", "process", "host", "labels", "truncation")),
        ("frames", POINTER(Frame)),
        ("frame_count", c_size_t),
    ]


class Filter(ctypes.Structure):
    """A struct that carries its size may stop after the last field that it needs."""

    _fields_ = [
        ("size", c_size_t),
        *((name, c_char_p) for name in "event pids tids cpus comms hosts label".split()),
    ]


Visitor = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(Sample))

library = ctypes.CDLL("libunspool.so.0")
library.usp_recording_open.restype = library.usp_recording_read.restype = c_void_p
library.usp_error_message.restype = c_char_p


def check(result: int | None) -> None:
    if result is None:
        return
    error = c_void_p(result)
    print(library.usp_error_message(error).decode(errors="replace"), file=sys.stderr)
    code = library.usp_error_code(error)
    library.usp_error_free(error)
    if code != USP_ERROR_DAMAGED:
        sys.exit(1)


def count_functions(path: str, label: str | None) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()

    def visit(_context: int | None, pointer: Any) -> int:
        sample = pointer.contents
        if sample.frame_count:
            counts[sample.frames[0].function.decode(errors="replace")] += sample.count
        return 0

    chosen = Filter(size=ctypes.sizeof(Filter), label=os.fsencode(label) if label else None)
    recording = c_void_p()
    check(library.usp_recording_open(os.fsencode(path), ctypes.byref(recording)))
    try:
        check(library.usp_recording_read(recording, ctypes.byref(chosen), Visitor(visit), None))
    finally:
        library.usp_recording_free(recording)
    return counts


def main(arguments: list[str]) -> None:
    if len(arguments) not in (1, 2):
        sys.exit(__doc__)
    counts = count_functions(arguments[0], arguments[1] if arguments[1:] else None)
    print(f"{counts.total()} samples")
    for function, count in counts.most_common(10):
        print(f"{count:8} {function if function.isprintable() else ascii(function)}")


if __name__ == "__main__":
    main(sys.argv[1:])
