"""export --format perf, read by perf."""

import collections
import pathlib
import re
import shutil

import pytest

from support import perf
from support.perf_file import IN_KERNEL, IN_USER, KERNEL_TEXT, PerfFile, small_profile
from support.product import UNSPOOL, folded, info, jsonl, run, unspool
from support.programs import program

# Above the kernel's limit. perf looks for a living process's files in its mount namespace.
PID = 5_000_000


def export(*arguments, **options):
    return unspool("export", "--format", "perf", "--idle", *arguments, "-o", "out.data", **options)


def stacks_in_perf(*arguments):
    return collections.Counter(
        (each.comm, *(frame.function for frame in each.frames[::-1]))
        for each in perf.script("out.data", *arguments)
    )


def unmarked(*arguments):
    stacks = collections.Counter()
    for each in jsonl(*arguments, "--no-inline", "--idle"):
        stacks[(each["comm"], *(frame["function"] for frame in each["frames"][::-1]))] += 1
    return stacks


def test_perf_finds_every_sample_with_its_stack():
    data = perf.record(program("import/work.c"), 60, "family")
    export(data)
    exported, original = perf.script("out.data"), perf.script(data)
    assert [each[:5] for each in exported] == [each[:5] for each in original]
    ends = collections.Counter(tuple(frame.function for frame in each.frames[:3])
                               for each in exported)
    assert ends["leaf", "outer", "main"] > 30 and ends["leaf", "outer", "in_thread"] > 15
    assert out_of_marks(folded("out.data")) == out_of_marks(folded(data))
    assert not perf.perf("report", "--stdio", "-i", "out.data").stderr


def out_of_marks(stacks):
    counts = collections.Counter()
    for stack, count in stacks.items():
        counts[tuple(name for name in stack if not name.startswith("[truncated"))] += count
    return counts


@pytest.mark.privileged
@pytest.mark.parametrize("options", [
    (), ("--unwind", "copy"), ("--off-cpu",), ("-e", "cpu-clock", "-e", "uprobe:{}:leaf"),
    ("-e", "cpu-clock", "-e", "sched:sched_process_fork"),
], ids=" ".join)
def test_perf_reads_what_unspool_recorded(options):
    work = program("import/work.c")
    options = [each.format(work) for each in options]
    unspool("record", *options, "-o", "a.spool", "--", work, 40, "family")
    export("a.spool", "--bundle", "bundle")
    events = collections.Counter(each.event for each in perf.script("out.data"))
    assert events == {each["name"]: each["samples"] for each in info("a.spool")["events"]}
    assert stacks_in_perf("--symfs", "bundle") == unmarked("a.spool")
    assert ("child_comm=work" in perf.perf("script", "-i", "out.data").stdout) == (
        "sched:sched_process_fork" in options)


def test_pipe_gets_pipe_mode():
    data = perf.record(program("import/work.c"), 60, "family")
    export(data)
    pipeline = f"{UNSPOOL} export --format perf {data} -o - | perf {' '.join(perf.SCRIPT)} -i -"
    piped = run("bash", "-o", "pipefail", "-c", pipeline, env=perf.environment()).stdout
    assert perf.parse_script(piped) == perf.script("out.data") != []


@pytest.mark.parametrize("kernel", [(), ("--kallsyms", "bundle/kallsyms")], ids=" ".join)
def test_bundle_names_every_frame_without_the_binaries(kernel):
    binary = pathlib.Path(shutil.copy(program("import/work.c"), "work")).resolve()
    script = f"{binary} 40 family; dd if=/dev/urandom of=/dev/null bs=1M count=30 status=none"
    unspool("import", perf.record("sh", "-c", script), "-o", "a.spool")
    binary.unlink()
    shutil.rmtree(".debug")
    export("a.spool", "--bundle", "bundle")
    assert stacks_in_perf("--symfs", "bundle", *kernel) == unmarked("a.spool")
    report = perf.perf("report", "--stdio", "-i", "out.data", "--symfs", "bundle", *kernel).stdout
    assert "[.] leaf" in report and not re.search(r"\[[.k]\] 0x", report)


def test_bundle_names_the_kernel_generated_code_and_namesakes():
    made = PerfFile()
    made.comm(PID, "app")
    made.mmap(PID, 0x400000, "/absent/app", build_id=b"\x11" * 20)
    made.map_kernel()
    made.mmap(PID, 0x500000, "/absent/app", build_id=b"\x22" * 20)
    made.mmap(PID, 0x600000, "//anon", offset=0x600000)
    made.mmap(PID, 0x700000, "[vdso]")
    made.sample(PID, 1, IN_KERNEL, 0xFFFFFFFFC0000010, KERNEL_TEXT + 0x2010, IN_USER, 0x400100,
                0x500301, 0x600401, 0x700501)
    pathlib.Path("in.data").write_bytes(made.as_file())
    pathlib.Path("kallsyms").write_text(
        f"{KERNEL_TEXT:x} T _text\n{KERNEL_TEXT + 0x2000:x} T core\n"
        f"{KERNEL_TEXT + 0x3000:x} T _etext\nffffffffc0000000 t driver\t[module]\n"
        "ffffffffc0000100 t next\t[module]\n"
    )
    unspool("import", "in.data", "--kallsyms", "kallsyms", "-o", "a.spool")
    export("a.spool", "--bundle", "bundle")
    expected = unmarked("a.spool")
    assert [stack[-2:] for stack in expected] == [("core", "driver")]
    assert stacks_in_perf("--symfs", "bundle") == expected
    assert stacks_in_perf("--symfs", "bundle", "--kallsyms", "bundle/kallsyms") == expected


def test_folded_stacks_become_weighted_samples():
    pathlib.Path("text").write_text("one;main;f(int, char) 12\ntwo;main 3\n")
    assert "--bundle" in export("text").stderr
    export("text", "--bundle", "bundle")
    samples = perf.script("out.data", "--symfs", "bundle")
    found = {(each.comm, each.period, *(f.function for f in each.frames)) for each in samples}
    assert found == {("one", 12, "f(int, char)", "main"), ("two", 3, "main")}


def test_two_recordings_with_the_same_pid_and_addresses():
    for name in ("first", "second"):
        made = PerfFile()
        made.comm(PID, name)
        made.mmap(PID, 0x400000, f"/absent/{name}")
        for time in range(1, 6):
            made.sample(PID, time, 0x400100)
        pathlib.Path(name).write_bytes(made.as_file())
    export("first", "second", "--bundle", "bundle")
    assert stacks_in_perf("--symfs", "bundle") == {
        ("first", "first+0x100"): 5, ("second", "second+0x100"): 5,
    }


def test_addresses_follow_mappings_that_move_or_are_inherited():
    made = PerfFile()
    made.comm(7, "app")
    made.mmap(7, 0x500000, "/absent/one", time=1)
    made.sample(7, 2, 0x500100)
    made.mmap(7, 0x400000, "/absent/one", time=3)
    made.mmap(7, 0x400000, "/absent/two", time=4)
    made.sample(7, 5, 0x500100, 0x400201)
    made.fork(8, 7, 6)
    made.sample(8, 7, 0x400300)
    made.comm(8, "new", time=8, is_exec=True)
    made.mmap(8, 0x600000, "/absent/two", time=9)
    made.sample(8, 10, 0x600300)
    pathlib.Path("in.data").write_bytes(made.as_file())
    export("in.data")
    assert folded("out.data") == folded("in.data")
    assert len(jsonl("out.data", "--tracking", kind="map")) == 4


def test_bundle_stays_in_its_folder():
    made = PerfFile()
    paths = ["/../outside", "/a", "/a/b", "/link/beyond", "/kallsyms", "/" + "x" * 300, "/c/.."]
    for number, path in enumerate(paths, 1):
        made.mmap(PID, number << 20, path)
        made.sample(PID, number, number << 20 | 0x10)
    pathlib.Path("in.data").write_bytes(made.as_file())
    pathlib.Path("bundle").mkdir()
    pathlib.Path("bundle/link").symlink_to("..")
    export("in.data", "--bundle", "bundle")
    assert sorted(map(str, pathlib.Path().iterdir())) == ["bundle", "in.data", "out.data"]
    names = [stack[-1] for stack in stacks_in_perf("--symfs", "bundle")]
    assert len(names) == len(paths) and all(name.endswith("+0x10") for name in names)


def test_bundle_replaces_only_its_own_files():
    pathlib.Path("in.data").write_bytes(small_profile().as_file())
    export("in.data", "--bundle", "bundle")
    export("in.data", "--bundle", "bundle")
    real = pathlib.Path("bundle/absent/app")
    real.write_text("the real program, which must stay")
    assert "new folder" in export("in.data", "--bundle", "bundle", status=2).stderr
    assert real.read_text() == "the real program, which must stay"


def test_filters_apply_and_an_empty_result_is_a_valid_file():
    pathlib.Path("in.data").write_bytes(small_profile().as_file())
    for pid, count in [(7, 20), (8, 0)]:
        export("in.data", "-p", pid)
        assert len(perf.script("out.data")) == count


def test_stack_too_deep_for_a_record_keeps_its_inner_frames():
    pathlib.Path("text").write_text("app;" + "f;" * 9000 + "leaf 1\n")
    assert "too deep" in export("text", "--bundle", "bundle").stderr
    frames = perf.script("out.data", "--symfs", "bundle")[0].frames
    assert frames[0].function == "leaf" and len(frames) > 8000


def test_perf_finds_every_sample_of_the_public_recordings():
    for path, counts in perf.corpus_recordings():
        export(path)
        assert info("out.data")["samples"] == counts["SAMPLE"], path
        if counts["SAMPLE"]:
            lines = perf.perf("script", "--no-itrace", "-F", "tid", "-G", "-i", "out.data").stdout
            # perf shows a sample once for each counter that it read.
            each = 2 if "add_counter" in path.name else 1
            assert len(lines.split()) == each * counts["SAMPLE"], path
        # With --no-itrace, perf cannot step over AUX data in a pipe.
        if counts["SAMPLE"] and not counts["AUXTRACE"]:
            pipeline = f"{UNSPOOL} export --format perf --idle {path} | perf script --no-itrace"
            piped = run("sh", "-c", f"{pipeline} -F tid -G -i -", env=perf.environment()).stdout
            assert sorted(piped.split()) == sorted(lines.split()), path


def packets(dump):
    return re.findall(r"^\.  [0-9a-f]{8}:  .{47} [A-Z].*", dump, re.M)


def test_intel_pt_packets_are_the_same():
    path = perf.corpus("perf-data/quipper-intel_pt-4.14.data")
    unspool("import", path, "-o", "a.spool")
    export("a.spool")
    original = packets(perf.perf("report", "-D", "-i", path).stdout)
    assert sum(" TNT " in line for line in original) > 1000
    assert packets(perf.perf("report", "-D", "-i", "out.data").stdout) == original
    pipeline = f"{UNSPOOL} export --format perf a.spool | perf report -D -i -"
    assert packets(run("sh", "-c", pipeline, env=perf.environment()).stdout) == original


@pytest.mark.parametrize("name, fields", [
    ("autofdo-propeller-lbr", ("-F", "comm,tid,time,ip,brstack")),
    ("quipper-weight_struct", ("-F", "tid,time,ip,addr,weight,ins_lat,data_src")),
    ("quipper-ctx_switch_namespaces-4.14", ("--show-switch-events", "--show-namespace-events")),
    ("quipper-intel_pt-4.14", ("--itrace=e", "--show-switch-events", "-F", "tid,cpu,time")),
])
def test_perf_prints_the_same_of_the_original_and_the_export(name, fields):
    path = perf.corpus(f"perf-data/{name}.data")
    export(path)
    expected = perf.perf("script", *fields, "-i", path).stdout
    assert perf.perf("script", *fields, "-i", "out.data").stdout == expected != ""
