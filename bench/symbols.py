"""Naming addresses beside llvm-symbolizer, and the cost of a very large perf map."""

import functools
import os
import pathlib
import random

import measure

PROGRAMS = measure.ROOT / "tests" / "programs" / "symbols"
NAME_FRAMES = measure.BUILD / "tests" / "name_frames"
ADDRESS_COUNT = 10_000
HALF_OF_MAP = "filler=4600000"


def build(*command: str | pathlib.Path) -> pathlib.Path:
    path = measure.new_path()
    measure.run([*command, "-g", "-o", path])
    return path


def binaries() -> dict[str, pathlib.Path]:
    root, layers = measure.ROOT, ("base", "binary", "spool", "perfdata")
    sources = [path for layer in layers for path in sorted(root.glob(f"src/{layer}/*.c"))]
    flags = ("-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", '-DUNSPOOL_VERSION=""')
    return {
        "gcc C++": build("g++", "-O2", PROGRAMS / "containers.cpp"),
        "clang C": build("clang", *flags, f"-I{root}/src", f"-I{root}/include", *sources),
        "Rust": build("rustc", "-O", PROGRAMS / "containers.rs"),
    }


def choose_addresses(binary: pathlib.Path) -> pathlib.Path:
    listing = measure.run(["nm", "-S", "--defined-only", binary], capture=True).stdout
    rows = [row for line in listing.splitlines() if len(row := line.split()) == 4]
    code = [(int(row[0], 16), int(row[1], 16)) for row in rows if row[2] in "tTW"]
    chosen = random.Random(1).choices(code, [size for _, size in code], k=ADDRESS_COUNT)
    pick = random.Random(2).randrange
    path = measure.new_path()
    path.write_text("".join(f"{start + pick(size):#x}\n" for start, size in chosen))
    return path


def run_cold(command: measure.Command, binary: pathlib.Path, input: pathlib.Path) -> measure.Usage:
    with open(binary, "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return measure.run(command, stdin=input)


def describe(usage: measure.Usage) -> str:
    return f"{measure.seconds(usage.wall)}, {measure.size(usage.peak_memory)}"


def compare_naming(title: str, binary: pathlib.Path) -> list[str]:
    addresses = choose_addresses(binary)
    runs = measure.alternate({
        "ours": functools.partial(run_cold, [NAME_FRAMES, binary], binary, addresses),
        "llvm": functools.partial(run_cold, ["llvm-symbolizer", "-e", binary], binary, addresses),
    }, rounds=5)
    ours, theirs = (measure.median_usage(runs[name]) for name in ("ours", "llvm"))
    return [title, measure.size(binary.stat().st_size), describe(ours), describe(theirs),
            measure.ratio(ours.wall, theirs.wall), measure.ratio(ours.cpu, theirs.cpu)]


def record_map(runtime: pathlib.Path, *steps: str) -> list[str]:
    recording = measure.new_path(".spool")
    command: measure.Command = [
        measure.UNSPOOL, "record", "-e", "cpu-clock", "-F", "99", "-o", recording, "--", runtime,
        *steps, "run=hot",
    ]
    usage = measure.run(command, capture=True)
    perf_map = pathlib.Path(f"/tmp/perf-{int(usage.stdout)}.map")
    size = perf_map.stat().st_size
    perf_map.unlink()
    return [measure.size(each) for each in (size, recording.stat().st_size, usage.peak_memory)]


def main(arguments: list[str]) -> None:
    measure.print_table(
        f"Functions, inline chains and lines of {ADDRESS_COUNT:,} addresses, binary not cached",
        ["binary", "size", "unspool", "llvm-symbolizer", "time", "CPU"],
        [compare_naming(title, binary) for title, binary in binaries().items()],
    )
    runtime = measure.compile_program(PROGRAMS / "jit.c")
    measure.print_table(
        "One sampled function in a perf map whose other lines are in random order",
        ["perf map", "recording", "recorder's peak memory"],
        [record_map(runtime, "map=f"), record_map(runtime, HALF_OF_MAP, "map=f", HALF_OF_MAP)],
    )
