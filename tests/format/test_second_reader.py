"""examples/read_spool.py follows docs/format.md. Where it and the library differ, one is wrong."""

import collections
import importlib
import json
import pathlib
import sys

import pytest

from support import chunks
from support.chunks import RECORDINGS, Chunk, columns, record
from support.product import ROOT, info, jsonl, run, tool, unspool
from support.scripted_recording import CLOCK, Code, Script, Thread

sys.path.append(str(ROOT / "examples"))
reader = importlib.import_module("read_spool")

EVERY_KIND = RECORDINGS / "1.0-every-kind.spool"
EVENT_KINDS = ("counter", "clock", "tracepoint", "probe", "off-cpu")
# What the library makes of a sample's `extra`, which is compared as bytes instead.
FROM_EXTRA = ("fields", "raw", "data_address", "data_source", "cost", "branches")


def spelled(value):
    """As in JSON from unspool, where a byte that is no UTF-8 reads \\xff."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    if isinstance(value, dict):
        return {spelled(key): spelled(each) for key, each in value.items()}
    return [spelled(each) for each in value] if isinstance(value, list) else value


def present(**fields):
    return {key: value for key, value in fields.items() if value}


def describe_frame(source, frame):
    binary, symbol = source.binaries.get(frame.binary), source.symbol(frame)
    for depth, (function, file, line) in enumerate(source.positions(frame)):
        yield {
            "function": function,
            "binary": binary.path if binary else "[unknown]",
            "address": hex(binary.address(frame.offset) if binary else frame.offset),
            **present(module=symbol and symbol.module, file=file, line=line, inlined=depth > 0),
        }


def describe_sample(source, sample):
    event, thread = source.event(sample.event), sample.thread
    labels = dict(line.split("=", 1) for line in thread.labels.split("\n") if line)
    return {
        "type": "sample", "event": event.name, "time": sample.time, "stack": sample.status,
        "pid": thread.pid, "tid": thread.tid, "comm": thread.comm, "process": thread.process,
        "cpu": -1 if sample.cpu is None else sample.cpu,
        "period": sample.period, "weight": sample.period if event.is_aggregated else 1,
        "frames": [each for frame in sample.frames for each in describe_frame(source, frame)][::-1],
        **present(wait=sample.wait, idle=source.is_idle(sample), labels=labels),
    }


def describe_note(source, note):
    details = {"loss": {"cause": note.cause, "count": note.lost}}
    details["mark"] = details["change"] = {"text": note.text}
    return {
        "type": note.kind, "time": note.time, "cpu": -1 if note.cpu is None else note.cpu,
        "event": None if note.event is None else source.event(note.event).name,
        **details.get(note.kind, {}),
    }


def describe_tracking(source, tracked):
    described = {"type": tracked.kind, "time": tracked.time, "pid": tracked.pid, "tid": tracked.tid}
    match tracked.kind, *tracked.details:
        case "fork", pid, tid:
            described.update(parent_pid=pid, parent_tid=tid)
        case "comm" | "exec", comm:
            described.update(comm=comm)
        case "map" | "unmap", start, length, *mapped:
            described.update(start=hex(start), end=hex(start + length))
            if mapped:
                described.update(offset=hex(mapped[0]), binary=source.binaries[mapped[1]].path)
    return described


def timeline(source):
    host = present(host=source.properties.get("host"))
    for describe, items in (
        (describe_sample, source.samples),
        (describe_note, source.notes),
        (describe_tracking, source.tracking),
    ):
        yield from (spelled(describe(source, item) | host) for item in items)


def opaque_lines(source):
    for tag, time, number, data in source.carried:
        yield f"carried {tag} {time} {number} {data.hex()}"
    for sample in source.samples:
        event = source.event(sample.event)
        yield f"extra {sample.time} {event.extra_fields} {sample.extra.hex()}"
        yield f"attr {event.perf_attr.hex()}"


def in_any_order(objects):
    return collections.Counter(json.dumps(each, sort_keys=True) for each in objects)


def assert_readers_agree(path):
    by_id = reader.read_recording(pathlib.Path(path).read_bytes())
    sources = by_id.values()
    exported = jsonl(path, "--idle", "--tracking", kind=None)
    assert exported
    assert in_any_order(each for source in sources for each in timeline(source)) == in_any_order(
        {key: value for key, value in each.items() if key not in FROM_EXTRA} for each in exported
    )
    dumped = run(tool("dump_opaque"), path).stdout.splitlines()
    assert sorted(line for source in sources for line in opaque_lines(source)) == sorted(dumped)

    described = info(path)
    assert {int(each["id"], 16): each["properties"] for each in described["sources"]} == {
        number: spelled(source.properties) for number, source in by_id.items()
    }
    assert {(e["name"], e["kind"], e["frequency"], e["period"]) for e in described["events"]} == {
        (event.name, EVENT_KINDS[event.kind], event.frequency, event.period)
        for source in sources
        for event in source.events.values()
    }
    listed = {(each["path"], each["build_id"]): each["names"] for each in described["binaries"]}
    listed.pop(("[unknown]", None), None)
    provenances = {
        (binary.path, binary.build_id.hex() or None): source.provenances.get(number)
        for source in sources
        for number, binary in source.binaries.items()
    }
    assert provenances.keys() == listed.keys()
    assert all(text in (None, listed[binary]) for binary, text in provenances.items())


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.spool")), ids=lambda path: path.stem)
def test_the_readers_agree_on_a_committed_recording(path):
    assert_readers_agree(path)


def test_they_agree_on_copies_joined_with_repeats():
    wandering = (RECORDINGS / "1.0-wandering.spool").read_bytes()
    pathlib.Path("joined").write_bytes(wandering + wandering)
    assert_readers_agree("joined")


def test_they_pass_over_the_same_additions():
    parts = chunks.split((RECORDINGS / "1.0-stored.spool").read_bytes())
    notes = record(9, b"") + record(0, b"\0\0\x63\x04\0and more")
    parts.append(Chunk(77, b"a new kind"))
    parts.append(Chunk(chunks.NOTES, columns(notes, b"new column"), count=2, source=2))
    pathlib.Path("later").write_bytes(chunks.join(parts, version=(1, 7)))
    assert_readers_agree("later")


def test_they_and_the_document_know_the_same_causes_and_statuses():
    script = Script()
    event = script.event("cpu-clock", CLOCK)
    for status in range(len(reader.STATUSES) + 1):
        script.sample(event, status, 1, Thread(1, 1, "job", "job"), [Code("main")], status=status)
    parts = chunks.split(pathlib.Path(script.write("statuses")).read_bytes())
    causes = range(len(reader.CAUSES) + 1)
    losses = b"".join(record(0, bytes([0, 0, cause, 1, 0])) for cause in causes)
    parts.append(Chunk(chunks.NOTES, columns(losses), count=len(causes), source=2))
    pathlib.Path("all").write_bytes(chunks.join(parts))
    assert_readers_agree("all")
    document = (ROOT / "docs/format.md").read_text()
    assert [name for name in reader.CAUSES + reader.STATUSES if f"`{name}`" not in document] == []


@pytest.mark.privileged
def test_they_agree_on_what_the_recorder_writes_today():
    work = "import ast, inspect, time; ast.dump(ast.parse(inspect.getsource(ast))); time.sleep(1.1)"
    unspool("record", "--off-cpu", "-F", "999", "-o", "new.spool", "--", sys.executable, "-c", work)
    assert_readers_agree("new.spool")


def test_as_a_program_it_prints_folded_stacks_or_names_the_damage():
    program = (sys.executable, ROOT / "examples/read_spool.py")
    wandering = RECORDINGS / "1.0-wandering.spool"
    exported = unspool("export", "--format", "folded", "--idle", "-e", "*", wandering).stdout
    assert sorted(run(*program, wandering).stdout.splitlines()) == sorted(exported.splitlines())
    pathlib.Path("cut").write_bytes(EVERY_KIND.read_bytes()[:-1])
    assert "ends too early" in run(*program, "cut", status=1).stderr
