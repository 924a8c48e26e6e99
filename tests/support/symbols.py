"""Names addresses with our symbolizer and with llvm-symbolizer, in one form."""

import collections
import json
import os
import random
import re

from support.product import ROOT, run, tool
from support.programs import program

Position = collections.namedtuple("Position", "function file line")
Frame = collections.namedtuple("Frame", "start size function module positions")
Named = collections.namedtuple("Named", "frames provenance notices")

# Our own sources serve as a C program of many files.
C_SOURCES = sorted([*ROOT.glob("src/base/*.c"), *ROOT.glob("src/binary/*.c")])
C_FLAGS = (
    "-shared", "-fPIC", f"-I{ROOT}/src", f"-I{ROOT}/include", '-DUNSPOOL_VERSION=""', "-g"
)
# For a fuzzer's seeds.
TINY = (
    "-shared", "-fPIC", "-nostdlib", "-DPADDING=1",
    "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16",
)


def inlined_program(*flags, compiler="gcc"):
    return program("symbols/inlined.c", "symbols/inlined_other.c", "-g", *flags, compiler=compiler)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def functions(path, *options):
    """(start, size, name) of each function, as nm lists them."""
    lines = run("nm", "-S", "--defined-only", *options, path).stdout.splitlines()
    rows = (line.split(" ", 3) for line in lines)
    return [
        (int(row[0], 16), int(row[1], 16), row[3])
        for row in rows if len(row) == 4 and row[2] in ("t", "T", "w", "W", "i")
    ]


def addresses_in(path, name=None, count=None):
    """All addresses of the functions, or of one, or a repeatable choice of them."""
    found = sorted({
        address
        for start, size, each in functions(path) if name in (None, each)
        for address in range(start, start + size)
    })
    return random.Random(1).sample(found, count) if count else found


def name(path, addresses, *options, **run_options):
    text = "".join(f"{address:x}\n" for address in addresses)
    result = run(tool("name_frames"), *options, path, input=text, **run_options)
    *lines, provenance = result.stdout.splitlines()
    frames = []
    for line in lines:
        _, start, size, function, module, *rest = line.split("\t")
        positions = [
            Position(rest[i] or function, rest[i + 1], int(rest[i + 2]))
            for i in range(0, len(rest), 3)
        ]
        frames.append(Frame(int(start, 16), int(size, 16), function, module, positions))
    return Named(frames, provenance, result.stderr)


def demangled(symbols):
    """By binutils, which spells C++ as we do; less the hashes in Rust's names."""
    symbols = sorted(set(symbols))
    texts = run("c++filt", "-i", input="\n".join(symbols) + "\n").stdout.split("\n")
    return dict(zip(symbols, texts))


def llvm_chains(path, addresses):
    text = "".join(f"{address:#x}\n" for address in addresses)
    options = ("--output-style=JSON", "--no-demangle", f"--obj={path}")
    output = run("llvm-symbolizer", *options, input=text).stdout
    chains = [json.loads(line)["Symbol"] for line in output.splitlines()]
    names = demangled(each["FunctionName"] for chain in chains for each in chain)
    return [
        [Position(names[each["FunctionName"]], each["FileName"], each["Line"]) for each in chain]
        for chain in chains
    ]


def disagreements(path, addresses, frames):
    """Where `frames` differ from llvm-symbolizer's in more than the choice of an alias."""
    symbols = functions(path)
    names = demangled(each for _, _, each in symbols)
    aliases = {(start, names[each]) for start, _, each in symbols}

    def plain(chain, start):
        chain = [each._replace(file=os.path.normpath(each.file)) for each in chain]
        if (start, chain[-1].function) in aliases:
            chain[-1] = chain[-1]._replace(function=start)
        # Without debug information, llvm-symbolizer takes a file's name from the symbol table.
        return [chain[0].function] if len(chain) == 1 and not chain[0].line else chain

    pairs = zip(addresses, frames, llvm_chains(path, addresses), strict=True)
    return [
        (hex(address), frame, theirs)
        for address, frame, theirs in pairs
        if plain(frame.positions or [Position(frame.function, "", 0)], frame.start)
        != plain(theirs, frame.start)
    ]
