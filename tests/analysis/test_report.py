import collections
import os

import pytest

from analysis.profiles import count_by, random_profile, report, usual, write_stacks
from support.product import folded, info, jsonl, run, tool, unspool

# For each key, its JSON fields and their values for a sample and one of its positions.
KEYS = {
    "host": lambda sample, at: {"host": "till"},
    "process": lambda sample, at: {"pid": sample.thread.pid, "process": sample.thread.process},
    "thread": lambda sample, at: {"tid": sample.thread.tid, "comm": sample.thread.name},
    "comm": lambda sample, at: {"comm": sample.thread.name},
    "cpu": lambda sample, at: {"cpu": sample.cpu},
    "binary": lambda sample, at: {"binary": at[0]},
    "function": lambda sample, at: {"binary": at[0], "function": at[1]},
    "line": lambda sample, at: {"binary": at[0], "file": at[2], "line": at[3]},
}


@pytest.mark.parametrize("inlines", [True, False])
@pytest.mark.parametrize("keys", [*KEYS, "function,line", "cpu,thread,function", "process,binary"])
def test_self_and_total_by_each_key_count_recursion_once(profile, keys, inlines):
    path, samples = profile
    selves, totals = collections.Counter(), collections.Counter()
    for sample in usual(samples):
        rows = [
            frozenset(item for key in keys.split(",") for item in KEYS[key](sample, at).items())
            for at in sample.positions(inlines)
        ]
        selves[rows[-1]] += 1
        totals.update(set(rows))
    rows = report(path, "--sort", keys, *([] if inlines else ["--no-inline"]))["rows"]
    numbers = [(row.pop("self"), row.pop("total")) for row in rows]
    assert numbers == sorted(numbers, reverse=True)
    assert dict(zip((frozenset(row.items()) for row in rows), numbers)) == {
        row: (selves[row], total) for row, total in totals.items()
    }


def test_rows_by_address_event_and_state(profile):
    path, samples = profile
    by_address = [row["self"] for row in report(path, "--sort", "address")["rows"]]
    innermost = count_by(usual(samples), lambda sample: sample.stack[-1])
    assert by_address == sorted(innermost.values(), reverse=True)
    rows = report(path, "--sort", "event,state", "--idle")["rows"]
    assert {(row["event"], row["state"]): row["self"] for row in rows} == count_by(
        samples, lambda each: (each.event, "sleeping" if each.event == "off-cpu" else "running")
    )


def paths_of(nodes):
    path, totals = [], {}
    for node in nodes:
        path[node["depth"]:] = [node["function"]]
        totals[tuple(path)] = node["total"]
    return totals


def from_first(names, wanted):
    return names[names.index(wanted):] if wanted in names else ()


@pytest.mark.parametrize("arguments, turn", [
    (["--tree"], lambda names: names),
    (["--bottom-up"], lambda names: names[::-1]),
    (["--callees", "^parse$"], lambda names: from_first(names, "parse")),
    (["--callers", "^parse$"], lambda names: from_first(names[::-1], "parse")),
])
def test_trees_count_each_stack_once(profile, arguments, turn):
    path, samples = profile
    stacks = [turn(sample.functions()) for sample in usual(samples)]
    expected = collections.Counter(
        stack[:end + 1] for stack in stacks for end in range(len(stack))
    )
    assert paths_of(report(path, *arguments)["nodes"]) == expected


STACKS = {"main;serve;parse": 6, "main;serve": 1, "main;log;parse": 2, "main;log;write": 1}


def test_the_table_as_text():
    assert unspool("report", write_stacks("a", STACKS), "--percent-limit", "1").stdout == (
        "# 10 samples of cpu-clock over 9.00 ms\n"
        "# stacks: 100.00% whole\n"
        "#  Self    Total    Samples  Binary  Function\n"
        " 80.00%   80.00%          8  shop    parse\n"
        " 10.00%   70.00%          1  shop    serve\n"
        " 10.00%   10.00%          1  shop    write\n"
    )
    by_total = report("a", "--total", "--limit", "2")["rows"]
    assert [row["function"] for row in by_total] == ["main", "parse"]


def test_the_trees_as_text():
    write_stacks("a", STACKS)
    assert unspool("report", "a", "--tree").stdout.splitlines()[2:] == [
        "# Total     Self    Samples  Function",
        "100.00%    0.00%         10  main",
        " 70.00%   10.00%          7  |- serve",
        " 60.00%   60.00%          6  |  parse",
        " 30.00%    0.00%          3  `- log",
        " 20.00%   20.00%          2     |- parse",
        " 10.00%   10.00%          1     `- write",
    ]
    callers = unspool("report", "a", "--callers", "parse", "--percent-limit", "30").stdout
    assert callers.splitlines()[3:] == [
        " 80.00%   80.00%          8  parse",
        " 60.00%    0.00%          6  serve",
        " 60.00%    0.00%          6  main",
    ]
    assert "no function matches 'x'" in unspool("report", "a", "--callers", "x").stderr


def test_totals_agree_across_commands_and_cuts_and_losses_are_visible(profile):
    path, samples = profile
    clock = [each for each in samples if each.event == "cpu-clock"]
    cut = sum(each.is_cut for each in clock)
    choice = ["-e", "cpu-clock", "--idle"]
    table = report(path, *choice)
    assert table["total"] == sum(row["self"] for row in table["rows"]) == len(clock)
    assert (table["stacks"]["truncated"], table["lost"]) == ({"max-depth": cut}, 7)
    assert info(path)["events"][0]["samples"] == len(jsonl(path, *choice)) == len(clock)
    assert folded(path, *choice) == count_by(
        clock, lambda each: (each.thread.name, *each.functions())
    )
    text = unspool("report", path, *choice).stdout
    assert f"{cut} cut" in text and "7 samples lost" in text


def test_several_files_read_as_one_and_a_repeated_file_counts_once(profile):
    path, samples = profile
    others = random_profile("other", seed=2, host="depot", count=300)
    rows = report(path, "other", "-i", path, "--sort", "host")["rows"]
    assert [(row["host"], row["self"]) for row in rows] == [
        ("till", len(usual(samples))), ("depot", len(usual(others)))
    ]
    assert report(path, "other", "--host", "dep*")["total"] == len(usual(others))


def test_output_is_the_same_on_one_core_and_on_all():
    laps, samples = 300, random_profile("short", count=500)
    with open("long", "wb") as output:
        count = laps * sum(not each.is_idle for each in samples)
        run(tool("repeat_recording"), "short", count, stdout=output)
    assert info("long")["segments"] > 3
    assert report("long")["total"] == laps * len(usual(samples))
    one_core = {min(os.sched_getaffinity(0))}
    for command in (["report"], ["report", "-s", "thread,line"], ["report", "--bottom-up"],
                    ["export", "-f", "folded"], ["info"]):
        alone = unspool(*command, "long", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
        assert alone.stdout == unspool(*command, "long").stdout


@pytest.mark.parametrize("arguments, words", [
    (["--sort", "colour"], "function, line or address"),
    (["--sort", "cpu", "--tree"], "choose one of"),
    (["--callers", "f("], "--callers: 'f(' is no regular expression"),
    (["--percent-limit", "much"], "not a percentage"),
    (["-g", "fractal,5"], "'fractal' is not a choice"),
    (["--header-only"], "use unspool info"),
    (["-G"], "no option -G; use --tree"),
    (["-Z"], "no option -Z; see unspool report --help"),
])
def test_bad_arguments(profile, arguments, words):
    assert words in unspool("report", profile[0], *arguments, status=2).stderr


@pytest.mark.parametrize("theirs, ours", [
    ("-g none --sort overhead,sym -f --children --no-children --percentage relative", ""),
    ("-g graph,2,caller", "--tree --percent-limit 2"),
    ("--call-graph callee", "--bottom-up"),
    ("--no-inline --inline -c * -g", "--tree"),
])
def test_perfs_spellings_mean_the_same(profile, theirs, ours):
    expected = unspool("report", profile[0], *ours.split()).stdout
    assert unspool("report", *theirs.split(), profile[0]).stdout == expected


def test_the_header_is_that_of_script(profile):
    header = unspool("script", profile[0], "--header-only").stdout
    assert "# hostname : till" in header
    assert unspool("report", profile[0], "--header", "-e", "*").stdout.startswith(header)


def test_perfs_habits_get_advice():
    assert "copy the file alone" in unspool("archive", status=2).stderr
    assert "record once more" in unspool("diff", status=1).stderr
    open("perf.data", "w").close()
    assert "to read perf.data, name it" in unspool("report", status=1).stderr
