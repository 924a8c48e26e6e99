"""Recordings that stand alone, that keep names out, and that get them later."""

import os
import pathlib
import shutil
import struct

import pytest

from support import symbols
from support.product import folded, info, jsonl, run, unspool

pytestmark = pytest.mark.privileged

CHAIN = ("main", "secret_outer", "secret_middle", "secret_inner")
PRIVATE = (b"secret_", b"inlined.c", b"inlined.h", b"programs/symbols", b"hush")


@pytest.fixture
def app():
    return shutil.copy(symbols.inlined_program(), pathlib.Path("app").resolve())


def contents(path):
    """The file, and each of its chunks decompressed."""
    data = pathlib.Path(path).read_bytes()
    offset, frames = 16, []
    while offset < len(data):
        (size,) = struct.unpack_from("<I", data, offset + 52)
        if data[offset + 5] & 1:
            frames.append(data[offset + 64:offset + 64 + size])
        offset += 64 + size
    return data + run("zstd", "-dc", input=b"".join(frames), text=False).stdout


def disclosed(path):
    text = contents(path)
    return [word for word in PRIVATE if word in text]


def has_chain(path):
    return any(stack[-4:] == CHAIN for stack in folded(path))


def named(path):
    return {
        os.path.basename(each["path"])
        for each in info(path)["binaries"] if each["has_names"]
    }


def test_recording_outlives_its_files(record, app):
    run("objcopy", "--only-keep-debug", app, "app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", app)
    record(app)
    before = jsonl("a.spool")
    os.unlink(app)
    os.unlink("app.debug")
    assert jsonl("a.spool") == before
    assert has_chain("a.spool")

    stacks = [each["frames"] for each in before if each["frames"][0]["function"] == CHAIN[-1]]
    places = {
        (frame["function"], os.path.basename(frame["file"]), frame["line"])
        for frames in stacks if frames[2]["function"] == "secret_outer" for frame in frames[1:4]
    }
    # The line of main is that of the call, and not of the instruction after it.
    assert places == {
        ("secret_middle", "inlined.h", 13), ("secret_outer", "inlined.c", 11),
        ("main", "inlined.c", 18),
    }


def test_everything_is_there_by_default(record, app):
    record(app, "hush")
    assert disclosed("a.spool") == list(PRIVATE)


@pytest.mark.parametrize("policy, expected", [("kernel", {"[kernel]"}), ("none", set())])
def test_policy(record, app, policy, expected):
    script = "head -c 200M /dev/zero >/dev/null; exec ./app hush"
    record("sh", "-c", script, options=("--symbols", policy))
    assert not disclosed("a.spool")
    assert b"libc_start" not in contents("a.spool")
    assert named("a.spool") == expected
    # Without its name, a function is still one frame.
    start = next(start for start, _, name in symbols.functions(app) if name == "secret_outer")
    leaves = [stack[-1] for stack in folded("a.spool").elements() if stack[0] == "app"]
    assert leaves.count(f"app+{start:#x}") > len(leaves) / 2


def test_keep_symbols(record, app):
    record(app, "hush", options=("--symbols", "none", "--keep-symbols", "libc.*"))
    assert not disclosed("a.spool")
    assert named("a.spool") == {"libc.so.6"}


@pytest.mark.parametrize("through_text", [False, True])
def test_imports_lose_the_same_either_way(app, through_text):
    run("perf", "record", "-N", "-e", "cpu-clock", "--call-graph", "dwarf", "-o", "perf.data",
        "--", app, "hush")
    source = pathlib.Path("perf.txt" if through_text else "perf.data")
    if through_text:
        source.write_text(run("perf", "script", "-i", "perf.data", "--header").stdout)
    unspool("import", source, "-o", "all.spool")
    unspool("import", source, "--symbols", "kernel", "-o", "early.spool")
    unspool("symbolize", "all.spool", "--symbols", "kernel", "-o", "late.spool")
    assert {b"secret_", b"hush"} <= set(disclosed("all.spool"))
    assert not disclosed("early.spool") and not disclosed("late.spool")
    assert named("early.spool") == named("late.spool")


def test_names_are_taken_out_and_put_back(record, app):
    record(app, "hush")
    unspool("symbolize", "a.spool", "--symbols", "none", "-o", "bare.spool")
    assert not disclosed("bare.spool") and not named("bare.spool")
    assert "user_functions" not in info("bare.spool")["discloses"]
    unspool("symbolize", "bare.spool", "-o", "again.spool")
    unspool("info", "--verify", "again.spool")
    assert jsonl("again.spool") == jsonl("a.spool")


@pytest.mark.parametrize("place", ["{path}", "app", "usr/lib/debug/.build-id/{id}.debug"])
def test_names_are_added_elsewhere(record, app, place):
    run("objcopy", "--only-keep-debug", app, "app.debug")
    identity = symbols.build_id(app)
    kept = pathlib.Path("kept/" + place.format(path=app, id=f"{identity[:2]}/{identity[2:]}"))
    kept.parent.mkdir(parents=True)
    shutil.copy("app.debug" if "debug" in place else app, kept)
    os.unlink("app.debug")
    run("strip", app)
    record(app)
    os.unlink(app)
    assert not has_chain("a.spool")
    unspool("symbolize", "a.spool", "--symfs", "kept", "-o", "b.spool")
    assert has_chain("b.spool")
    assert named("b.spool") == named("a.spool") | {"app"}


def test_another_build_is_refused_by_name(record, app):
    record(app, options=("--symbols", "kernel"))
    shutil.copy(symbols.inlined_program("-gdwarf-3"), app)
    result = unspool("symbolize", "a.spool", "-o", "b.spool")
    assert f"{app} is not the file that was mapped: its build ID differs" in result.stderr
    assert "app" not in named("b.spool")


def test_poorer_files_take_nothing_away(record, app):
    record(app)
    run("strip", app)
    result = unspool("symbolize", "-o", "-", "-", input=open("a.spool", "rb").read(), text=False)
    pathlib.Path("b.spool").write_bytes(result.stdout)
    assert jsonl("b.spool") == jsonl("a.spool")
    assert info("b.spool")["binaries"] == info("a.spool")["binaries"]


def test_bad_input(record, app):
    record(app)
    whole = pathlib.Path("a.spool").read_bytes()
    assert "-o OUT" in unspool("symbolize", "a.spool", status=2).stderr
    for arguments in ([app], ["a.spool", "--symfs", "none"], ["a.spool", "--kallsyms", app]):
        unspool("symbolize", *arguments, "-o", "a.spool", status=1)
    assert pathlib.Path("a.spool").read_bytes() == whole

    pathlib.Path("cut.spool").write_bytes(whole[:-10])
    assert "the rest was copied" in unspool("symbolize", "cut.spool", "-o", "b", status=3).stderr
    assert folded("b") == folded("a.spool")


def test_debug_file_inside_a_container(record, app):
    identity = symbols.build_id(app)
    run("objcopy", "--only-keep-debug", app, "app.debug")
    run("strip", app)
    folder = f"/usr/lib/debug/.build-id/{identity[:2]}"
    inside = (f"mount -t tmpfs none /usr/lib/debug && mkdir -p {folder} && "
              f"mv app.debug {folder}/{identity[2:]}.debug && ./app && sleep 1.5")
    record("unshare", "--mount", "sh", "-c", inside)
    assert has_chain("a.spool")


def test_binary_that_deletes_itself(record, app):
    record("sh", "-c", "exec 3<app; rm app; /proc/self/fd/3; sleep 0.5")
    assert has_chain("a.spool")
