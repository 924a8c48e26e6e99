"""Where probes land, with binutils as the oracle."""

import os
import re
import shutil

import pytest

from support.events import describe, fields, refusal
from support.product import run, unspool
from support.programs import program
from support.sysfs import make_sysfs

pytestmark = pytest.mark.usefixtures("made_up_sysfs")
SYSFS = ("--sysfs", "sys")


@pytest.fixture
def made_up_sysfs(tmp_path):
    make_sysfs(tmp_path / "sys")


@pytest.fixture
def shop():
    """Not position-independent, so that addresses differ from file offsets."""
    return shutil.copy(program("probed_names.cpp", "-no-pie"), "shop")


def offsets_of(path, *labels):
    listing = run("objdump", "-dFC", path).stdout
    known = dict(re.findall(r"^\w+ <(.*)> \(File Offset: (\w+)\):$", listing, re.M))
    return sorted(int(known[label], 16) for label in labels)


def sites(text, **options):
    return [event["config2"] for event in describe(*SYSFS, text, **options)]


AREAS = ["shapes::area(int)", "shapes::area(int, int)"]
CALL = "shapes::Box::operator()(int, char*) const"


@pytest.mark.parametrize("typed, labels", [
    ("main", ["main"]),
    ("_ZN6shapes4areaEi", AREAS[:1]),
    ("shapes::area", AREAS),
    ("shapes::area(int)", AREAS[:1]),
    ("shapes::area(int,int)", AREAS[1:]),
    ("*::ar?a", AREAS),
    ("shapes::Box::operator<", ["shapes::Box::operator<(shapes::Box const&) const"]),
    ("shapes::Box::operator<<", ["shapes::Box::operator<<(int) const"]),
    ("shapes::Box::operator()", [CALL]),
    ("shapes::Box::operator()(int, char *)", [CALL]),
    (CALL, [CALL]),
    ("shapes::Box::label", ["shapes::Box::label[abi:cxx11]() const"]),
    ("hidden", ["(anonymous namespace)::hidden(long)"]),
    ("(anonymous namespace)::hidden", ["(anonymous namespace)::hidden(long)"]),
    ("scale", ["int scale<int>(int)", "long scale<long>(long)"]),
    ("scale<long>", ["long scale<long>(long)"]),
    ("int scale<int>(int)", ["int scale<int>(int)"]),
    ("specialised", ["specialised.constprop.0"]),
])
def test_names(shop, typed, labels):
    *events, last = describe(*SYSFS, f"uprobe:./shop:{typed},cs")
    assert last["name"] == "cs"
    assert fields(events, "name", "probed", "type", "config", "config2", "is_function_entry") == [
        (f"uprobe:./shop:{typed}", os.path.realpath(shop), 7, 0, offset, 1)
        for offset in offsets_of(shop, *labels)
    ]


def test_offsets_and_returns(shop):
    [main] = offsets_of(shop, "main")
    events = describe(*SYSFS, f"uprobe:shop:main+0x4,uprobe:shop:{main:#x},uretprobe:shop:main")
    assert fields(events, "config", "config2", "is_function_entry") == [
        (0, main + 4, 0), (0, main, 0), (1, main, 1),
    ]


def test_paths(shop):
    main = offsets_of(shop, "main")
    os.mkdir("a,b:c d")
    os.rename(shop, "a,b:c d/libshop.so.2")
    os.mkdir("bin")
    os.symlink("../a,b:c d/libshop.so.2", "bin/command")
    os.symlink("../a,b:c d/libshop.so.2", "bin/libshop.so.1")
    with open("bin/libshop.so", "w") as script:
        script.write("INPUT(libshop.so.1)\n")
    assert sites("uprobe:a,b:c d/libshop.so.2:main") == main
    assert sites("uprobe:command:main", env={**os.environ, "PATH": "/nowhere:bin"}) == main
    assert sites("uprobe:libshop:main", env={**os.environ, "LD_LIBRARY_PATH": "bin"}) == main


def test_a_stripped_program_needs_its_debug_file(shop):
    main = offsets_of(shop, "main")
    run("objcopy", "--only-keep-debug", shop, "shop.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=shop.debug", shop)
    assert sites("uprobe:shop:main") == main
    os.remove("shop.debug")
    assert "it is stripped" in refusal(*SYSFS, "uprobe:shop:main")


def test_libc_gives_current_versions_and_chosen_implementations():
    [event] = describe(*SYSFS, "uprobe:libc:realpath")
    symbols = run("nm", "-D", event["probed"]).stdout
    assert " realpath@GLIBC" in symbols
    assert event["config2"] == int(re.search(r"(\w+) T realpath@@", symbols)[1], 16)
    [implementation] = sites("uprobe:libc:strlen")
    assert implementation != int(re.search(r"(\w+) i strlen@", symbols)[1], 16)
    shutil.copy(event["probed"], "other.so")
    assert "indirect function" in refusal(*SYSFS, "uprobe:other.so:strlen")


def test_usdt_sites_and_semaphores(shop):
    notes = run("readelf", "-n", shop).stdout
    locations = sorted(int(address, 16) for address in re.findall(r"Location: (\w+),", notes))
    [main] = offsets_of(shop, "main")
    base = int(re.search(r"(\w+) T main\n", run("nm", shop).stdout)[1], 16) - main
    sections = run("readelf", "-SW", shop).stdout
    semaphore = int(re.search(r"\.probes +\w+ +\w+ (\w+)", sections)[1], 16)
    expected = [(semaphore << 32, address - base, 0) for address in locations]
    assert len(expected) == 2
    for name in ("usdt:shop:shop:sale", "usdt:shop:sale"):
        assert fields(describe(*SYSFS, name), "config", "config2", "is_function_entry") == expected


def test_kprobes():
    events = describe(*SYSFS, "kprobe:vfs_read+8,kretprobe:vfs_write")
    assert fields(events, "type", "config", "probed", "config2") == [
        (6, 0, "vfs_read", 8), (6, 1, "vfs_write", 0),
    ]
    assert "this kernel has no kprobes" in refusal("--sysfs", ".", "kprobe:vfs_read")


@pytest.mark.parametrize("text, words", [
    ("uprobe:shop:shapes::aera", "has no function 'shapes::aera'; did you mean shapes::area"),
    ("uprobe:shop:area", "did you mean shapes::area"),
    ("uprobe:shop:shapes::Box", "has no function"),
    ("uprobe:shop:shapes::area(long)", "has no function"),
    ("uprobe:shop:shapes::area+1", "2 functions have that name"),
    ("uprobe:shop:main+100000", "main has only"),
    ("uprobe:shop:0x10", "no code at file offset 0x10"),
    ("uretprobe:shop:main+4", "takes no offset"),
    ("uprobe:shop", "write it as uprobe:PATH:FUNCTION"),
    ("uprobe:shop:", "write it as uprobe:PATH:FUNCTION"),
    ("kprobe:", "write it as kprobe:FUNCTION"),
    ("uprobe:./absent:main", "cannot open ./absent: No such file"),
    ("uprobe:absent:main", "no file, command or library 'absent'"),
    ("uprobe:/etc/passwd:main", "not an ELF file"),
    ("uprobe:libc:*", "more than 256 places"),
    ("usdt:shop:shop:sail", "did you mean shop:sale?"),
    ("usdt:/bin/true:a:b", "has no USDT probes"),
])
def test_bad_probes(shop, text, words):
    assert words in refusal(*SYSFS, text)


def test_go_programs_get_no_return_probes(shop):
    run("objcopy", "--add-section", ".go.buildinfo=/etc/passwd", shop)
    assert "can crash a Go program" in refusal(*SYSFS, "uretprobe:shop:main")


def test_every_listed_probe_can_be_typed(shop):
    lines = unspool("list", "uprobe:./shop", "usdt:./shop").stdout.splitlines()
    names = [line.rsplit(None, 1)[0] for line in lines]
    assert {"uprobe:./shop:shapes::area(int, int)", "usdt:./shop:shop:sale"} < set(names)
    assert {event["name"] for event in describe(*SYSFS, ",".join(names))} == set(names)


@pytest.mark.unsanitized
def test_the_names_of_libstdcxx_can_be_typed():
    lines = unspool("list", "uprobe:libstdc++").stdout.splitlines()
    names = [line.rsplit(None, 1)[0] for line in lines[::37]]
    assert len(names) > 50
    assert {event["name"] for event in describe(*SYSFS, *names)} == set(names)


@pytest.mark.guest
def test_kernel_functions():
    assert describe("--open", 0, "kprobe:vfs_read")
    assert "did you mean vfs_read" in refusal("--open", 0, "kprobe:vfs_reed")
    assert "allows no probe there" in refusal("--open", 0, "kprobe:do_int3")
    assert unspool("list", "kprobe:vfs_rea[d]").stdout.split() == ["kprobe:vfs_read", "kprobe"]
