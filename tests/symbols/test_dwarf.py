"""Inline chains and lines, against llvm-symbolizer."""

import os
import pathlib
import shutil

import pytest

from support import symbols
from support.product import run
from support.programs import SOURCES, program

UNITS = [SOURCES / "symbols" / name for name in ("inlined.c", "inlined_other.c")]


def check(path, addresses, allowed=0, oracle=None):
    named = symbols.name(path, addresses)
    assert not named.notices
    wrong = symbols.disagreements(oracle or path, addresses, named.frames)
    assert len(wrong) <= allowed, wrong[:3]
    assert sum(len(frame.positions) > 1 for frame in named.frames) > len(addresses) / 10


def check_widely(path):
    check(path, symbols.addresses_in(path, count=10_000), allowed=10)


def test_gcc_cpp():
    check_widely(program("symbols/containers.cpp", "-g"))


def test_clang_c():
    check_widely(program(*symbols.C_SOURCES, *symbols.C_FLAGS, compiler="clang"))


@pytest.mark.parametrize("mangling", [(), ("-Csymbol-mangling-version=v0",)], ids=["default", "v0"])
def test_rust(mangling):
    run("rustc", "-O", "-g", *mangling, SOURCES / "symbols/containers.rs", "-o", "containers")
    check_widely(pathlib.Path("containers").resolve())


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-2"),
    ("gcc", "-gdwarf-3"),
    ("gcc", "-gdwarf-4 -no-pie"),
    ("gcc", "-gdwarf-5 -gdwarf64"),
    ("gcc", "-flto"),
    ("gcc", "-gz=zlib"),
    ("clang", "-gdwarf-2"),
    ("clang", "-gdwarf-4 -fuse-ld=lld"),
    ("clang", "-gdwarf-5 -ffunction-sections -fuse-ld=lld"),
])
def test_ways_to_compile(compiler, flags):
    path = symbols.inlined_program(*flags.split(), compiler=compiler)
    check(path, code_of(path))


def code_of(path):
    names = [name for _, _, name in symbols.functions(path) if "secret" in name or name == "main"]
    return [address for name in names for address in symbols.addresses_in(path, name)]


@pytest.mark.parametrize("compiler, linker", [("gcc", "bfd"), ("clang", "lld")])
def test_discarded_code_lends_its_lines_to_nothing(compiler, linker):
    flags = ("-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}")
    path = symbols.inlined_program(*flags, compiler=compiler)
    frames = symbols.name(path, symbols.addresses_in(path, "secret_outer")).frames
    assert {os.path.basename(frame.positions[-1].file) for frame in frames} == {"inlined.c"}
    assert not symbols.name(path, symbols.addresses_in(path, "_start")).frames[0].positions


@pytest.mark.parametrize("method", ["zstd", "zlib-gnu"])
def test_compressed_sections(method):
    plain = symbols.inlined_program()
    run("objcopy", f"--compress-debug-sections={method}", plain, "packed")
    assert os.path.getsize("packed") < os.path.getsize(plain)
    check(pathlib.Path("packed").resolve(), code_of(plain), oracle=plain)


@pytest.mark.parametrize("options", [("-r",), (), ("--dwarf-5", "-r")], ids=str)
def test_dwz(options, tmp_path):
    plain = symbols.inlined_program()
    for copy in ("first", "second"):
        shutil.copy(plain, copy)
    run("dwz", *options, "-m", tmp_path / "shared.debug", "first", "second")
    check(tmp_path / "first", code_of(plain), oracle=plain)

    os.unlink("shared.debug")
    named = symbols.name(tmp_path / "first", symbols.addresses_in(plain, "secret_outer"))
    assert "shared.debug, which is missing" in named.notices
    assert {each.function for frame in named.frames for each in frame.positions} == {"secret_outer"}


def build_split(compiler, version, *flags):
    common = (compiler, "-O2", "-g", f"-gdwarf-{version}", "-ffunction-sections", *flags)
    run(*common, *UNITS, "-o", "whole")
    run(*common, "-gsplit-dwarf", "-c", *UNITS)
    run(compiler, "inlined.o", "inlined_other.o", "-o", "split")
    assert symbols.functions("split") == symbols.functions("whole")
    return pathlib.Path("split").resolve(), pathlib.Path("whole").resolve()


@pytest.mark.parametrize("compiler, version, packer", [
    ("gcc", 4, "dwp"), ("gcc", 5, None), ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp"),
])
def test_split_dwarf(compiler, version, packer):
    split, whole = build_split(compiler, version)
    check(split, code_of(whole), oracle=whole)
    if packer:
        run(packer, "inlined.dwo", "inlined_other.dwo", "-o", "split.dwp")
        os.unlink("inlined.dwo")
        os.unlink("inlined_other.dwo")
        check(split, code_of(whole), oracle=whole)


def test_split_file_of_another_build_is_refused():
    split, whole = build_split("clang", 5)
    run("clang", "-O1", "-g", "-gsplit-dwarf", "-c", UNITS[0])
    named = symbols.name(split, symbols.addresses_in(whole, "secret_outer"))
    assert "inlined.dwo, which is missing or from another build" in named.notices
    assert {len(frame.positions) for frame in named.frames} == {1}


def test_stripped_go(tmp_path_factory):
    cache = {**os.environ, "GOCACHE": str(tmp_path_factory.getbasetemp() / "go")}
    run("go", "build", "-o", "whole", SOURCES / "symbols/inlined.go", env=cache)
    run("strip", "whole", "-o", "stripped")
    addresses = symbols.addresses_in("whole", "main.outer")
    named = symbols.name(pathlib.Path("stripped").resolve(), addresses, "--symfs", "/")
    assert named.provenance == ".gopclntab"
    assert [frame.positions for frame in named.frames] == symbols.llvm_chains("whole", addresses)
    chains = {tuple(each.function for each in frame.positions) for frame in named.frames}
    assert ("main.inner", "main.middle", "main.outer") in chains
