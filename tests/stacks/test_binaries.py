"""Files from every toolchain, and files that are stripped, damaged, gone or elsewhere."""

import os
import re
import shutil
import struct

import pytest

from support.product import folded, info, run, unspool
from support.programs import SOURCES, program
from support.stacks import (
    ANY, FRAMES, JOB, LIBRARY, check, check_all, check_whole, first_in_guest, frames_program,
    record, total, variant, variant_chain,
)

pytestmark = pytest.mark.privileged
in_guest = pytest.mark.also_in_guest

NO_EH_FRAME = "-fno-asynchronous-unwind-tables"
TOOLCHAINS = {
    "gcc-no-pie": ("gcc", "-no-pie", "-fno-pie", "-fcf-protection"),
    "gcc-lld": ("gcc", "-fuse-ld=lld"),
    "gcc-mold": ("gcc", "-fuse-ld=mold"),
    "clang": ("clang",),
    "clang-lld-no-pie": ("clang", "-fuse-ld=lld", "-no-pie", "-fno-pie"),
    "clang-mold": ("clang", "-fuse-ld=mold", "-O0", "-fno-omit-frame-pointer"),
    "static": ("gcc", "-static", "-Wl,--no-eh-frame-hdr,--build-id=none"),
    "musl": ("musl-gcc",),
    "musl-static": ("musl-gcc", "-static"),
    "compressed-debug-frame": ("gcc", NO_EH_FRAME, "-g", "-gz"),
    "no-cfi": ("gcc", NO_EH_FRAME),
}
QUICKLY = {"CASE_MS": "12"}


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_c_toolchain(name):
    compiler, *flags = TOOLCHAINS[name]
    chains = dict(FRAMES)
    if "musl" in name:
        del chains["fiber"]
    if name == "no-cfi":
        del chains["realigned"]  # Only CFI tells where GCC has put this frame's CFA.
    check_all(record(frames_program(*flags, compiler=compiler), *chains, **QUICKLY), chains)


def private_copy(path, name=None):
    return shutil.copy(path, os.path.abspath(name or path.name))


def test_debug_frame_in_a_separate_file():
    path = private_copy(program("stacks/frames.c", "stacks/odd_frames.S", NO_EH_FRAME, "-g",
                                "-Wa,--defsym,ONLY_DEBUG_FRAME=1"))
    run("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", path, "frames.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=frames.debug", path)
    # Only CFI can tell how to get past this case's frame.
    check(record(path, "indirect")["indirect"], FRAMES["indirect"])
    os.remove("frames.debug")
    assert {status for status, _ in record(path, "indirect")["indirect"]} != {"complete"}


def test_no_section_headers():
    path = private_copy(frames_program())
    with open(path, "r+b") as file:
        file.seek(0x28)
        file.write(bytes(8))
        file.seek(0x3c)
        file.write(bytes(4))
    symbols = re.findall(r"(\w+) [tT] (\S+)", run("nm", frames_program()).stdout)
    names = {f"frames+{int(address, 16):#x}": name for address, name in symbols}
    counts = record(path, "indirect")["indirect"]
    named = {}
    for (status, chain), count in counts.items():
        key = status, ";".join(names.get(frame, frame) for frame in chain.split(";"))
        named[key] = named.get(key, 0) + count
    check(named, FRAMES["indirect"])


def test_rust():
    run("/usr/bin/rustc", "-O", SOURCES / "stacks/chain.rs")
    check(record("./chain")["rust"], f"_start{ANY};chain::main;chain::outer;chain::work{ANY}")


@pytest.mark.parametrize("cgo", [0, 1], ids=["pure", "cgo"])
def test_stripped_go(cgo):
    run("/usr/bin/go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", os.path.abspath("chain"),
        cwd=SOURCES / "stacks/go",
        env={"PATH": "/usr/bin", "CGO_ENABLED": str(cgo), "GOPROXY": "off",
             "GOCACHE": os.environ["XDG_CACHE_HOME"] + "/go", "GOPATH": os.getcwd()})
    stacks = record("./chain")
    main = r"runtime\.goexit;runtime\.main;main\.main"
    work = rf"main\.work(;main\.framed(;main\.leaf)?|;main\.rename{ANY})?"
    interrupted = rf"((;[^;]+)?;runtime\.(asyncPreempt|sigreturn|sigtramp|cgoSigtramp){ANY})?"
    # The scheduler runs on a stack of its own, which has no caller.
    scheduler = rf"runtime\.(mcall|morestack|gogo){ANY}"
    chains = {"go": rf"{main};main\.plain;{work}", "clock": rf"{main};main\.clock{ANY}"}
    if cgo:
        to_c = r"main\._Cfunc_\w+(;runtime\.cgocall)?;runtime\.asmcgocall"
        chains["cgo"] = rf"{main};main\.callsC;{to_c}(;[^;]+){{1,2}}{ANY}"
        chains["callback"] = rf"{main};main\.callsBack;{to_c}{ANY};_cgoexp_\w+_calledBack;{work}"
    check_all(stacks, {name: f"{chain}{interrupted}|{scheduler}" for name, chain in chains.items()})
    check_whole(total(stacks))


@first_in_guest("way", "kernel", "copy", "fp")
def test_a_32_bit_process_is_marked(way):
    path = program("stacks/narrow.c", "-m32", "-static", "-nostdlib", "-no-pie", "-fno-pie")
    check(record(path, options=["--unwind", way])["narrow"], "_start", "unsupported-abi")


@pytest.mark.parametrize("build_id, way", [
    ("sha1", "kernel"), ("none", "kernel"), ("sha1", "copy"),
])
@pytest.mark.parametrize("mode", ["delete", "memfd"])
def test_a_file_with_no_name(mode, build_id, way):
    path = private_copy(program("stacks/processes.c", f"-Wl,--build-id={build_id}"))
    # Too few samples to fill a ring, which would wake the recorder in time anyway.
    stacks = record(path, mode, path, options=["--unwind", way], rate=99, CASE_MS="100")
    check(stacks["job"], JOB, least=5)
    assert not os.path.exists(path)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("replace", ["cp", "cp --remove-destination"])
def test_a_file_that_is_replaced_between_runs(replace, build_id):
    script = "; ".join(f"{replace} {variant(number, f'-Wl,--build-id={build_id}')} same; ./same"
                       for number in (1, 2))
    stacks = record("sh", "-c", script)
    # A file that is overwritten before its names were read has none.
    nameless = rf"same\+\w+{LIBRARY}(;same\+\w+){{4}}{ANY}|" if replace == "cp" else ""
    check(stacks["variant_1"], nameless + variant_chain(1))
    check(stacks["variant_2"], variant_chain(2))


@pytest.mark.parametrize("way_in, build_id", [
    ("chroot", "sha1"), ("chroot", "none"), ("namespaces", "sha1"),
    pytest.param("namespaces", "none", marks=in_guest),
])
def test_a_path_that_means_another_file_here(way_in, build_id):
    flags = ["-static", f"-Wl,--build-id={build_id}"]
    decoy = private_copy(variant(1, *flags), "program")
    os.makedirs(f"root{os.getcwd()}")
    real = private_copy(variant(2, *flags), f"root{decoy}")
    command = ["chroot", "root", decoy] if way_in == "chroot" else [
        "unshare", "--mount", "--pid", "--fork",
        "sh", "-c", f"mount --bind {real} {decoy} && {decoy}"]
    check(record(*command)["variant_2"], variant_chain(2))


def section_range(path, name):
    sections = run("readelf", "-SW", path).stdout
    found = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", sections)
    return int(found[1], 16), int(found[2], 16)


def test_damaged_cfi_costs_only_that_binary():
    damaged = private_copy(variant(1), "damaged")
    offset, size = section_range(damaged, ".eh_frame")
    with open(damaged, "r+b") as file:
        file.seek(offset)
        file.write(struct.pack("<I", size * 2))
    stacks = record("sh", "-c", f"{damaged}; {variant(2)}")
    check(stacks["variant_1"], f"(work|case_\\w+){ANY}", "malformed-binary")
    check(stacks["variant_2"], variant_chain(2))
    assert re.search(r"malformed-binary(.|\n)*damaged\b", unspool("info", "stacks.spool").stdout)


def test_a_recording_reports_the_same_after_its_binary_is_deleted():
    path = private_copy(frames_program())
    record(path, "plain")
    before = folded("stacks.spool"), info("stacks.spool"), unspool("report", "stacks.spool").stdout
    os.remove(path)
    assert any("inner" in stack for stack in before[0])
    assert before == (
        folded("stacks.spool"), info("stacks.spool"), unspool("report", "stacks.spool").stdout)


def many_rows(number, rows):
    return variant(number, "stacks/many_rows.S", f"-Wa,--defsym,ROWS={rows}")


def test_millions_of_rows_are_loaded_once_for_many_processes():
    path = many_rows(1, 3000000)
    # There is room for one copy of the table, and not for two.
    stacks = record("sh", "-c", f"{path} & {path} & {path}; wait",
                    options=["--table-memory", "20M"])
    check(stacks["variant_1"], variant_chain(1))


@in_guest
def test_tables_make_way_when_memory_is_short():
    paths = [many_rows(number, 300000) for number in (1, 2, 3)]
    too_large = many_rows(4, 3000000)
    stacks = record("sh", "-c", "; ".join(map(str, [*paths, too_large, *paths])),
                    options=["--table-memory", "3M"])
    for number in 1, 2, 3:
        check(stacks[f"variant_{number}"], variant_chain(number))
    check(stacks["variant_4"], f"(work|case_\\w+){ANY}", "table-space")
