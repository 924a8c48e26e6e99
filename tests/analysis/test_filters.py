import pathlib

import pytest

from analysis.profiles import MS, count_by, report, usual, write_stacks
from support import chunks
from support.perf_file import IN_KERNEL, KERNEL_TEXT, small_profile
from support.product import folded, jsonl, run, tool, unspool
from support.scripted_recording import START


def seconds(milliseconds):
    return "%d.%09d" % divmod(START + milliseconds * MS, 10**9)


@pytest.mark.parametrize("arguments, takes", [
    (["--time", "0.2,0.35"], lambda each: 200 * MS <= each.time < 350 * MS),
    (["--time", ",200ms"], lambda each: each.time < 200 * MS),
    (["--time", "1,"], lambda each: each.time >= 1000 * MS),
    (["--time", f"{seconds(70)},{seconds(90)}"], lambda each: 70 * MS <= each.time < 90 * MS),
    (["--pid", "10"], lambda each: each.thread.pid == 10),
    (["-t", "11,20"], lambda each: each.thread.tid != 10),
    (["--comm", "shop"], lambda each: each.thread.pid == 10),
    (["--comm", "cl*,audit tool"], lambda each: each.thread.tid != 10),
    (["--comms", "shop"], lambda each: each.thread.tid == 10),
    (["--dsos", "libc.so.6"], lambda each: each.stack[-1].binary == "/lib/libc.so.6"),
    (["-d", "[kernel.kallsyms],/usr/*"], lambda each: each.stack[-1].binary != "/lib/libc.so.6"),
    (["--symbols", "serve,mal*"], lambda each: each.stack[-1].function in ("serve", "malloc")),
    (["--binary", "shop", "-S", "check"],
     lambda each: each.stack[-1].inlined or each.stack[-1].file == "util.h"),
    (["-C", "1-2"], lambda each: each.cpu > 0),
    (["--label", "route=/b*"], lambda each: each.label == "route=/buy"),
    (["--focus", "^par"], lambda each: "parse" in each.functions()),
    (["--ignore", "check|malloc"], lambda each: not {"check", "malloc"} & {*each.functions()}),
    (["--focus", "serve", "--ignore", "main", "-C", "0"],
     lambda each: {"serve", "main"} & {*each.functions()} == {"serve"} and each.cpu == 0),
])
def test_every_reader_takes_the_same_samples(profile, arguments, takes):
    path, samples = profile
    taken = list(filter(takes, usual(samples)))
    assert 0 < len(taken) < len(usual(samples))
    assert folded(path, *arguments) == count_by(
        taken, lambda each: (each.thread.name, *each.functions())
    )
    times = [each["time"] - START for each in jsonl(path, "-e", "cpu-clock", *arguments)]
    assert times == [each.time for each in taken]
    rows = report(path, *arguments)["rows"]
    assert sum(row["total"] for row in rows if row["function"] == "schedule") == sum(
        "schedule" in each.functions() for each in taken
    )


@pytest.mark.parametrize("term, total", [
    ("Map<int, char>::find(int (*)(), char) const", 1), ("Map<int, char>::find", 1),
    ("Map::find", 3), ("find", 0), ("main.(*T).run", 4), ("main.", 0), ("x" * 2000 + ",main", 8),
])
def test_functions_are_named_in_full_or_as_perf_or_a_terminal_shows_them(term, total):
    write_stacks("a", {"main;Map<int, char>::find(int (*)(), char) const": 1,
                       "main;Map<long>::find()": 2, "main.(*T).run": 4, "main": 8})
    assert report("a", "--function", term)["total"] == total


def test_absolute_shares_are_of_all_samples():
    write_stacks("a", {"main;parse": 3, "main;write": 1, "main": 4})
    absolute = ["a", "-S", "parse", "--time", ",4ms", "--percentage", "absolute"]
    assert [report(*absolute)[key] for key in ("total", "samples")] == [4, 3]
    assert " 75.00%   75.00%          3  shop    parse\n" in unspool("report", *absolute).stdout


def test_shares_of_the_time_add_up(profile):
    path, samples = profile
    parts = [report(path, "--time", text)["total"] for text in ("25%", "25%/2", "50%-100%")]
    assert sum(parts) == len(usual(samples))
    assert parts[2] == pytest.approx(2 * parts[0], rel=0.15)


def test_events_are_chosen_by_name_and_the_default_is_said(profile):
    path, samples = profile
    counts = count_by(samples, lambda each: each.event)
    assert report(path, "--idle", "-e", "faults")["total"] == counts["faults:u"]
    assert report(path, "--idle", "-e", "*cpu*")["total"] == len(samples) - counts["faults:u"]
    said = unspool("report", path).stderr
    assert "using cpu-clock" in said and "--idle includes them" in said
    assert "it has cpu-clock, off-cpu" in unspool("report", path, "-e", "x", status=1).stderr


def test_weights(profile):
    path, samples = profile
    assert report(path, "--weight", "period")["total"] == sum(s.period for s in usual(samples))
    timed = [each for each in samples if each.event != "faults:u" and not each.is_idle]
    assert sum(folded(path, "--weight", "wall").values()) == sum(each.period for each in timed)
    refused = unspool("report", path, "--weight", "wall", "-e", "faults", status=2)
    assert "does not measure time" in refused.stderr


def test_a_span_counts_for_the_part_within_the_range(profile):
    path, samples = profile
    span = next(s for s in samples if s.event == "off-cpu" and s.period == 3 * MS and not s.is_idle)
    start, end = span.time + MS // 2, span.time + MS
    spans = [each for each in samples if each.event == "off-cpu" and not each.is_idle]
    overlap = sum(max(0, min(end, s.time + s.period) - max(start, s.time)) for s in spans)
    found = report(path, "--weight", "wall", "--time", f"{start}ns,{end}ns")
    assert found["total"] == overlap >= MS // 2


def test_a_time_range_reads_only_its_segments(profile):
    with open("long", "wb") as output:
        run(tool("repeat_recording"), profile[0], 200_000, stdout=output)
    expected = report("long", "--time", "0,10")
    # A small file would be read whole.
    padding = chunks.Chunk(99, bytes(300_000))
    data = bytearray(chunks.join([*chunks.split(pathlib.Path("long").read_bytes()), padding]))
    parts = [chunk for chunk in chunks.split(bytes(data)) if chunk.kind == chunks.SAMPLES]
    late = [chunk for chunk in parts if chunk.first_time > START + 10_000 * MS]
    assert len(late) > 3
    for chunk in late:
        data[chunk.offset + 100] ^= 1
    pathlib.Path("long").write_bytes(data)
    assert report("long", "--time", "0,10") == expected
    unspool("report", "long", status=3)


def test_a_filter_that_matches_nothing_says_so(profile):
    for command in ["report"], ["export", "-f", "folded"], ["export", "-f", "jsonl"]:
        assert "matches the filters" in unspool(*command, profile[0], "--pid", "99").stderr


@pytest.mark.parametrize("arguments, words", [
    (["--time", "soon"], "is no range"),
    (["--time", "3,1"], "not after its start"),
    (["--time", "1,2", "--time", "3,4"], "give one range"),
    (["--pid", "shop"], "no list of numbers"),
    (["--focus", "f("], "no regular expression"),
    (["--weight", "heavy"], "samples, period or wall"),
])
def test_bad_filters(profile, arguments, words):
    assert words in unspool("report", profile[0], *arguments, status=2).stderr


def test_a_kernel_module_is_a_binary_of_its_own():
    made = small_profile(0)
    made.map_kernel()
    for time, offset in enumerate([0x10, 0x2010, 0x2020], 1):
        made.sample(7, time, IN_KERNEL, KERNEL_TEXT + offset)
    pathlib.Path("in.data").write_bytes(made.as_file())
    pathlib.Path("kallsyms").write_text(
        f"{KERNEL_TEXT:x} T _text\n{KERNEL_TEXT + 0x2000:x} t ext4_sync\t[ext4]\n"
    )
    for name, total in ("ext4", 2), ("[ext4]", 2), ("[kernel]", 1):
        assert report("in.data", "--kallsyms", "kallsyms", "-d", name)["total"] == total
