"""Input at and beyond the limits of docs/import.md, and shapes that could cost too much."""

import gzip
import pathlib

from support.perf_file import PerfFile, padded, small_profile
from support.product import folded, info, jsonl, run, unspool


def saved(data):
    pathlib.Path("input").write_bytes(data)
    return "input"


def test_a_line_beyond_the_limit_is_named_and_none_of_it_is_taken():
    longest = b"app;" + b"x" * (2**24 - 6) + b" 1\n"
    assert info(saved(longest))["samples"] == 1
    too_long = longest[:-1] + b"y" * 5000 + b";z 7\n"
    assert "line 1 is longer than 16 MiB" in unspool("info", saved(too_long), status=1).stderr
    saved(b"app;f 2\n" + too_long + b"app;g 3\n")
    result = unspool("export", "-f", "folded", "input", status=3)
    assert "line 2 is longer than 16 MiB;" in result.stderr
    assert result.stdout == "app;f 2\napp;g 3\n"


def test_no_inlined_function_is_lost_from_a_long_chain():
    names = [f"f{number}" for number in range(2500)]
    text = "app 1 1.0: cycles:\n" + "".join(f"\t10 {name} (inlined)\n" for name in names)
    assert [frame["function"] for frame in jsonl(saved(text.encode()))[0]["frames"]] == names


def test_limits_of_decompression_are_named():
    data = b"app;f 2\n"
    wide = run("zstd", "-c", "--long=28", input=data, text=False).stdout
    assert "zstd -dc --long=31" in unspool("info", saved(wide), status=1).stderr
    for _ in range(3):
        data = gzip.compress(data)
    assert folded(saved(data)) == {("app", "f"): 2}
    assert "more than 3 times" in unspool("info", saved(gzip.compress(data)), status=1).stderr


def test_a_stream_defines_an_event_again_only_if_that_one_changed():
    made = small_profile(1)
    for number in range(2, 202):
        made.record(64, made.attr(100 + number) + made.words(number))
        made.sample(7, 1000 * number, 0x400100, event=number)
        made.end_round()
    made.record(78, made.words(2, 2) + padded("renamed"))
    unspool("import", "-", "-o", "a.spool", input=made.as_pipe(), text=False)
    found = info("a.spool")
    sampled = [each["name"] for each in found["events"] if each["samples"] == 1]
    assert len(sampled) == 201 and "renamed" in sampled
    assert next(each for each in found["streams"] if each["name"] == "catalog")["records"] < 250


def test_events_of_one_config_take_their_names_in_order():
    made = PerfFile()
    made.configs = [5, 6, 5, 5]
    for config, name in (5, "a"), (5, "b"), (6, "c"), (5, "d"), (5, "e"), (7, "f"):
        made.record(65, made.words(config) + padded(name))
    assert [each["name"] for each in info(saved(made.as_pipe()))["events"]] == list("acbd")


def test_tables_of_all_events_cannot_repeat_without_end():
    made = small_profile(1)
    for _ in range(65):
        made.record(80, made.words(129) + b"event_type_info\0ticks,1,0\0")
    assert "more than 64 tables" in unspool("info", saved(made.as_pipe()), status=3).stderr
