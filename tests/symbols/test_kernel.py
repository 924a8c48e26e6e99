"""Kernel names from the running kernel, from a copy of its list, and from an image."""

import pathlib
import re

import pytest

from support import symbols
from support.live import wait_until
from support.product import folded, run, tool
from support.programs import program

TEXT = 0xFFFFFFFF81000000
LIST = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff810000f0 T __pfx_do_idle
ffffffff81000100 t do_idle
ffffffff81000200 W abort
ffffffff81000200 T __do_sys_getpid
ffffffff81000300 T _etext
ffffffff82000000 D jiffies
ffffffffc0002000 t bpf_prog_6deef7357e7b4530_filter\t[bpf]
ffffffffc0001000 t ext4_read\t[ext4]
ffffffffc0001080 d ext4_table\t[ext4]
"""


def names(addresses, *options):
    frames = symbols.name("[kernel]", addresses, *options).frames
    return [(frame.function, frame.module) for frame in frames]


@pytest.mark.parametrize("saved", [LIST, "\ufeff" + LIST.replace("\n", "\r\n"), LIST.rstrip()],
                         ids=["plain", "windows", "unended"])
def test_copy_of_kallsyms(saved):
    pathlib.Path("list").write_bytes(saved.encode())
    expected = {
        TEXT - 1: ("", ""),
        TEXT + 8: ("startup_64", ""),
        TEXT + 0x1FF: ("do_idle", ""),
        TEXT + 0x200: ("__do_sys_getpid", ""),
        TEXT + 0x300: ("", ""),
        0xFFFFFFFF82000008: ("", ""),
        0xFFFFFFFFC0001010: ("ext4_read", "ext4"),
        0xFFFFFFFFC0001090: ("", ""),
        0xFFFFFFFFC0002010: ("bpf_prog_6deef7357e7b4530_filter", "bpf"),
    }
    assert names(expected, "--kallsyms", "list") == list(expected.values())


def test_copy_from_another_boot():
    pathlib.Path("list").write_text(LIST)
    shift = 0x200000
    addresses = [TEXT + shift + 0x100, 0xFFFFFFFFC0001010, 0xFFFFFFFFC0001010 + shift]
    assert names(addresses, "--kallsyms", "list", "--kernel-text", f"{TEXT + shift:x}") == [
        ("do_idle", ""), ("", ""), ("", ""),
    ]


@pytest.mark.parametrize("option, text, message", [
    ("--kallsyms", "0000000000000000 T _text\n", "has no addresses; copy /proc/kallsyms as root"),
    ("--kallsyms", "hello\n", "is not a copy of /proc/kallsyms"),
    ("--vmlinux", "MZ" * 100, "needs an uncompressed kernel image"),
])
def test_wrong_file(option, text, message):
    pathlib.Path("file").write_text(text)
    assert message in run(tool("name_frames"), option, "file", "[kernel]", status=1).stderr


def test_moved_image_gives_lines():
    image = symbols.inlined_program("-no-pie")
    text = next(int(line.split()[2], 16) for line in run("readelf", "-lW", image).stdout.split("\n")
                if "LOAD" in line and "R E" in line)
    addresses = symbols.addresses_in(image, "secret_outer")
    moved = [address - text + TEXT for address in addresses]
    named = symbols.name("[kernel]", moved, "--vmlinux", image, "--kernel-text", f"{TEXT:x}")
    assert named.provenance == "vmlinux"
    assert [frame.positions for frame in named.frames] == symbols.llvm_chains(image, addresses)


def test_image_of_another_kernel_is_refused():
    result = run(tool("name_frames"), "--live", "--vmlinux", symbols.inlined_program(), "[kernel]",
                 status=1)
    assert "is another kernel: its build ID is not" in result.stderr


def own_symbols():
    rows = (line.split() for line in open("/proc/kallsyms"))
    return [(int(row[0], 16), row[2], row[3].strip("[]") if row[3:] else "")
            for row in rows if row[1] in "tT"]


@pytest.mark.privileged
def test_running_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    wanted = [each for each in own_symbols() if each[1] in ("schedule", "vfs_read")]
    assert len(wanted) == 2

    def check():
        """Gives the cached copy and its inode."""
        assert names([each[0] + 1 for each in wanted], "--live") == [each[1:] for each in wanted]
        (copy,) = tmp_path.glob("unspool/*.kallsyms")
        return copy, copy.stat().st_ino

    copy, inode = check()
    assert check() == (copy, inode)
    copy.write_bytes(copy.read_bytes().replace(b"vfs_read", b"tampered"))
    assert check() != (copy, inode)


@pytest.mark.guest
def test_module():
    address, *expected = next(each for each in own_symbols() if each[1] == "fuse_open_common")
    assert names([address + 1], "--live") == [("fuse_open_common", "fuse")] == [tuple(expected)]


@pytest.mark.guest
def test_hidden_addresses():
    setting = pathlib.Path("/proc/sys/kernel/kptr_restrict")
    before = setting.read_text()
    setting.write_text("2")
    try:
        named = symbols.name("[kernel]", [TEXT], "--live")
    finally:
        setting.write_text(before)
    assert "kernel.kptr_restrict is 2" in named.notices and "kptr_restrict" in named.provenance


@pytest.mark.privileged
def test_bpf_program_that_comes_and_goes(record):
    record(program("symbols/bpf_spinner.c"))
    assert re.fullmatch(r"bpf_prog_\w{16}_spinner", folded("a.spool").most_common(1)[0][0][-1])


@pytest.mark.privileged
def test_the_cached_list_is_completed_with_bpf_programs(background, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    recorder = background.recorder()
    wait_until(lambda: list(tmp_path.glob("unspool/*.kallsyms")))
    held = run("grep", "-rhs", "prog_tag:", f"/proc/{recorder.process.pid}/fdinfo", status=None)
    ours = held.stdout.split()[1::2]
    programs = [each for each in own_symbols() if each[2] == "bpf" and each[1][9:25] in ours]
    found = names([each[0] + 1 for each in programs], "--live")
    # Other recorders load the same programs, and may have ended meanwhile.
    remaining = set(own_symbols())
    pairs = [(each[1:], name) for each, name in zip(programs, found) if each in remaining]
    assert pairs and all(expected == name for expected, name in pairs)
