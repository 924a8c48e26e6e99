"""The corners of perf.data, in files written by hand."""

import gzip
import pathlib
import subprocess
import time

import pytest

from support import perf, perf_file
from support.perf_file import DEFERRED, IN_KERNEL, IN_USER, KERNEL_TEXT, PerfFile, small_profile
from support.product import UNSPOOL, folded, info, jsonl, run, unspool

STACK = ("app", "app+0x200", "app+0x100")
ARRIVALS = ["file", "file through a pipe", "capture", "live"]


def imported(made, arrival="file", *options, status=0):
    """Imports a PerfFile or bytes into a.spool, and gives the messages."""
    data = made
    if isinstance(made, PerfFile):
        data = made.as_file() if arrival.startswith("file") else made.as_pipe()
    pathlib.Path("in.data").write_bytes(data)
    is_piped = arrival in ("file through a pipe", "live")
    result = unspool("import", "-" if is_piped else "in.data", "-o", "a.spool", *options,
                     input=data if is_piped else b"", text=False, status=status)
    return result.stderr.decode()


@pytest.mark.parametrize("arrival", ARRIVALS)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, 81, 83])
def test_every_way_of_storing_gives_the_same_samples(arrival, order, compression):
    made = small_profile(order=order, fields=perf_file.EVERYTHING)
    imported(small_profile(fields=perf_file.EVERYTHING))
    expected = jsonl("a.spool")
    if compression:
        made.compress(compression)
    imported(made, arrival)
    assert jsonl("a.spool") == expected
    assert folded("a.spool") == {STACK: 20}


@pytest.mark.parametrize("order", "<>")
def test_every_field_comes_back_out_as_perf_read_it(order):
    fields = "tid,cpu,time,period,addr,ip,brstack,iregs,weight,ins_lat,data_src,phys_addr"
    command = ("script", "-F", fields + ",data_page_size,code_page_size", "-i")
    pathlib.Path("little.data").write_bytes(small_profile(fields=perf_file.EVERYTHING).as_file())
    imported(small_profile(order=order, fields=perf_file.EVERYTHING))
    unspool("export", "--format", "perf", "a.spool", "-o", "out.data")
    expected = perf.perf(*command, "little.data").stdout
    assert expected.count("0x1111/0x2222/M/-/-/77") == 20
    assert perf.perf(*command, "out.data").stdout == expected
    exported = pathlib.Path("out.data").read_bytes()
    assert exported.count(b"raw!") == exported.count(b"aux data") == 20


def test_perf_agrees_with_the_big_endian_file_of_these_tests():
    pathlib.Path("big.data").write_bytes(small_profile(order=">").as_file())
    pathlib.Path("little.data").write_bytes(small_profile().as_file())
    assert len(perf.script("big.data")) == 20
    assert perf.script("big.data") == perf.script("little.data")


@pytest.mark.parametrize("size", [64, 72, 80, 96, 136, 144, 1024])
@pytest.mark.parametrize("arrival", ["file", "live"])
def test_attrs_of_any_size(size, arrival):
    imported(small_profile(attr_size=size), arrival)
    assert folded("a.spool") == {STACK: 20}


def test_branch_counters_do_not_shift_the_fields_after_them():
    imported(small_profile(fields=perf_file.EVERYTHING, branch_type=perf_file.BRANCH_COUNTERS | 8))
    unspool("export", "--format", "perf", "a.spool", "-o", "out.data")
    output = perf.perf("script", "-F", "ip,brstack,addr,phys_addr", "-i", "out.data").stdout
    assert output.count("0x1111/0x2222/M") == output.count("f00d") == 20


@pytest.mark.parametrize("arrival", ["file", "live"])
def test_mappings_count_by_their_time_and_not_by_their_place(arrival):
    made = PerfFile()
    made.comm(7, "app")
    made.sample(7, 150, 0x400100)
    made.sample(7, 250, 0x400100)
    made.sample(8, 350, 0x400100)
    made.sample(8, 450, 0x400100)
    made.end_round()
    made.mmap(7, 0x400000, "/absent/second", time=200)
    made.mmap(7, 0x400000, "/absent/first", time=100)
    made.comm(8, "other", time=400, is_exec=True)
    made.fork(8, 7, time=300)
    made.end_round()
    imported(made, arrival)
    assert folded("a.spool") == {
        ("app", "first+0x100"): 1, ("app", "second+0x100"): 2, ("other", "[unknown]"): 1,
    }


def test_without_times_the_order_of_the_file_counts():
    made = PerfFile(fields=perf_file.IP | perf_file.TID | perf_file.CALLCHAIN)
    made.comm(7, "app")
    for name in ("first", "second"):
        made.mmap(7, 0x400000, f"/absent/{name}")
        made.sample(7, 0, 0x400100)
    imported(made)
    assert folded("a.spool") == {("app", "first+0x100"): 1, ("app", "second+0x100"): 1}
    assert [each["period"] for each in jsonl("a.spool")] == [1000, 1000]


@pytest.mark.parametrize("arrival", ["file", "live"])
def test_deferred_chains_join_their_samples(arrival):
    made = small_profile(0)
    for when, cookie in enumerate([5, 5, 6], 1):
        made.sample(7, when, IN_KERNEL, KERNEL_TEXT + 16, DEFERRED, cookie)
    made.tracking(22, made.words(5, 2, 0x400100, 0x400201), 10, pid=7)
    imported(made, arrival)
    stacks = folded("a.spool")
    assert {stack[:-1]: count for stack, count in stacks.items()} == {
        STACK: 2, ("app", "[truncated: not-recorded]"): 1,
    }


def test_another_machines_kernel_is_named_only_from_its_kallsyms():
    made = small_profile(0)
    made.map_kernel()
    made.sample(7, 1, IN_KERNEL, KERNEL_TEXT + 0x2010, IN_USER, 0x400100)
    imported(made)
    assert [stack[-1] for stack in folded("a.spool")] == ["[kernel]+0xffffffff81002010"]
    moved = KERNEL_TEXT + 0x600000  # a copy from another boot
    lines = [f"{moved + offset:x} T {name}\n" for offset, name in
             [(0, "_text"), (0x2000, "their_function"), (0x3000, "_etext")]]
    pathlib.Path("kallsyms").write_text("".join(lines))
    imported(made, "file", "--kallsyms", "kallsyms")
    assert [stack[-1] for stack in folded("a.spool")] == ["their_function"]
    names = ["--kallsyms", "kallsyms"]
    assert folded("in.data", *names) == folded("a.spool")
    assert "their_function" in unspool("diff", "-i", "in.data", "in.data", *names).stdout
    unspool("symbolize", "in.data", *names, "-o", "named.spool")
    assert folded("named.spool") == folded("a.spool")


@pytest.mark.parametrize("build_id", [b"", b"\x22" * 20])
def test_another_machines_files_are_not_named_from_this_one(build_id):
    made = PerfFile()
    made.comm(7, "app")
    made.mmap(7, 0x400000, str(UNSPOOL), size=1 << 24, build_id=build_id)
    for offset in range(0x10000, 0x40000, 0x1000):
        made.sample(7, offset, 0x400000 + offset)
    assert f"missing {UNSPOOL}" in imported(made)
    assert all(stack[1].startswith("unspool+0x") for stack in folded("a.spool"))


@pytest.mark.parametrize("arch, reason", [("x86_64", "missing-binary"),
                                          ("aarch64", "unsupported-abi")])
def test_copy_that_cannot_be_walked_is_marked_and_discarded(arch, reason):
    made = small_profile(0, fields=perf_file.USUAL | perf_file.REGS_USER | perf_file.STACK_USER,
                         arch=arch)
    made.sample(7, 1, 0x400100, stack=b"a secret" * 1024, user_ip=0x400100)
    imported(made, "file", "-z", "0")
    assert info("a.spool")["stacks"]["truncated"] == {reason: 1}
    stored = pathlib.Path("a.spool").read_bytes()
    assert b"a secret" not in stored and made.words(0x5EC7E7) not in stored


def test_unknown_records_and_features_are_carried():
    made = small_profile()
    made.record(45, b"from a later kernel.....")
    made.record(99, b"from a later perf.......")
    made.features[77] = b"a later feature"
    imported(made, "file", "-z", "0")
    stored = pathlib.Path("a.spool").read_bytes()
    assert all(text in stored for text in (b"later kernel", b"later perf", b"later feature"))
    unspool("export", "--format", "perf", "a.spool", "-o", "out.data")
    assert len(perf.script("out.data")) == 20


def test_losses_and_throttles_are_counted():
    made = small_profile()
    made.tracking(2, made.words(1, 30), 500)
    made.tracking(13, made.words(4), 600)
    made.tracking(5, made.words(700, 1, 1), 700)
    made.tracking(6, made.words(800, 1, 1), 800)
    assert "perf lost 34 records" in imported(made)
    unspool("export", "--format", "perf", "a.spool", "-o", "out.data")
    for path in ("a.spool", "out.data"):
        assert (info(path)["lost"], info(path)["throttled"]) == (34, 1)


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_cut_input_gives_its_whole_records_and_the_offset(arrival):
    made = small_profile()
    data = made.as_file() if arrival.startswith("file") else made.as_pipe()
    start = data.index(made.records[2 + 12])
    messages = imported(data[:start + 30], arrival, status=3)
    assert f"offset {start + 30 if arrival.startswith('file') else start}" in messages
    assert folded("a.spool") == {STACK: 12}


@pytest.mark.parametrize("arrival", ["file", "live"])
def test_reading_goes_on_after_damage(arrival):
    made = small_profile()
    junk = made.records[7] = bytes(8) + b"\xfe" * 35
    data = made.as_file() if arrival == "file" else made.as_pipe()
    assert f"offset {data.index(junk)}" in imported(data, arrival, status=3)
    assert folded("a.spool") == {STACK: 19}


def test_reading_commands_report_the_damage_too():
    pathlib.Path("cut.data").write_bytes(small_profile().as_pipe()[:-5])
    result = unspool("export", "--format", "folded", "cut.data", "-o", "-", status=3)
    assert result.stdout == ";".join(STACK) + " 19\n" and "offset" in result.stderr


@pytest.mark.unsanitized
def test_no_length_in_a_file_sizes_an_allocation():
    made = small_profile(3)
    made.record(71, made.words(8, 0, 0, 0, 0) + b"aux data")
    for data in (made.as_file(), made.as_pipe()):
        for offset in range(8, len(data), 8):
            pathlib.Path("in.data").write_bytes(data[:offset] + made.words(2**40 - 8) +
                                                data[offset + 8:])
            result = run("prlimit", f"--as={1 << 30}", UNSPOOL, "import", "in.data", "-j1", "-o",
                         "/dev/null", status=None)
            assert result.returncode in (0, 3), (offset, result.stderr)


@pytest.mark.parametrize("wrap", [
    gzip.compress,
    lambda data: run("zstd", "-c", input=data, text=False).stdout,
    lambda data: unspool("pack", input=data, text=False).stdout,
], ids=["gzip", "zstd", "pack"])
@pytest.mark.parametrize("arrival", ARRIVALS)
def test_wrapped_input(wrap, arrival):
    made = small_profile()
    wrapped = wrap(made.as_file() if arrival.startswith("file") else made.as_pipe())
    imported(wrapped, arrival)
    assert folded("a.spool") == folded("in.data") == {STACK: 20}
    assert "offset" in imported(wrapped[:-3], arrival, status=3)


def test_input_of_no_known_kind_replaces_no_recording():
    imported(small_profile())
    before = pathlib.Path("a.spool").read_bytes()
    for data, advice in [(b"", "is empty"), (b"\x7fELF\0\0\0", "is not a recording"),
                         (b"\xfd7zXZ\0\0\0", "xz -dc"), (b"PERFFILE" + bytes(99), "perf script"),
                         (before, "already a recording")]:
        assert advice in imported(data, status=1)
    assert pathlib.Path("a.spool").read_bytes() == before


def test_live_samples_reach_the_disk_while_the_pipe_is_open():
    command = [UNSPOOL, "import", "-", "-q", "-o", "a.spool"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as importer:
        importer.stdin.write(small_profile().as_pipe())
        importer.stdin.flush()
        while '"samples":20' not in unspool("info", "--json", "a.spool", status=None).stdout:
            assert importer.poll() is None
            time.sleep(0.05)
        importer.terminate()
        assert importer.wait() == 3
    assert info("a.spool")["closed"]


def peak_memory_of_stream(rounds):
    made, pid, now = PerfFile(), 0x7A7B7C7D, 0x1A1B1C1D1E1F
    chunks = [made.as_pipe()]
    made.comm(pid, "app", now, is_exec=True)
    for library in range(20):
        made.mmap(pid, 0x400000 + (library << 20), f"/absent/lib{library}", now)
    made.records += [made.sample(pid, now, 0x400100, 0x400201)] * 49
    made.exit(pid, now)
    made.end_round()
    life = b"".join(made.records)
    for number in range(1, rounds + 1):
        renumbered = life.replace(made.pack("i", pid), made.pack("i", number))
        chunks.append(renumbered.replace(made.words(now), made.words(number * 10**9)))
    result = run("/usr/bin/time", "-f", "%M", UNSPOOL, "import", "-", "-q", "-j1", "-o", "a.spool",
                 input=b"".join(chunks), text=False)
    assert info("a.spool")["samples"] == 50 * rounds
    return int(result.stderr) * 1024


@pytest.mark.unsanitized
def test_long_stream_needs_no_more_memory():
    assert peak_memory_of_stream(24000) < peak_memory_of_stream(6000) + 25e6


def test_lbr_call_stack_becomes_the_users_frames():
    call_stack = 1 << 11
    made = small_profile(0, fields=perf_file.USUAL | perf_file.BRANCH_STACK, branch_type=call_stack)
    made.mmap(7, 0x1000, "/absent/caller")
    made.sample(7, 1, 0x400100)
    imported(made)
    assert folded("a.spool") == {("app", "caller+0x111", "app+0x100"): 1}
