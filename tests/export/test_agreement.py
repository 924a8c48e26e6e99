"""Every format holds the same stacks and totals as folded stacks and report."""

import collections
import json
import os
import pathlib
import sys

import pytest

from support import export_readers as readers
from support.export_readers import export
from support.product import folded, info, unspool
from support.scripted_recording import CLOCK, Code, Script, Thread


def script_stacks(path, *arguments):
    pathlib.Path("script.txt").write_text(unspool("script", path, *arguments).stdout)
    # To an importer, a sample with no frames is one whose stack was not recorded.
    empty = ("[truncated: not-recorded]",)
    return {key[:1] if key[1:] == empty else key: n for key, n in folded("script.txt").items()}


def stacks_in(kind, path, *arguments):
    if kind == "script":
        return script_stacks(path, *arguments)
    return getattr(readers, f"{kind}_stacks")(export(kind, path, *arguments))


def total(path, *arguments):
    return json.loads(unspool("report", "--json", path, *arguments).stdout)["total"]


EVERY_FORMAT = pytest.mark.parametrize("kind", ["pprof", "ctf", "firefox", "svg", "script"])


@EVERY_FORMAT
@pytest.mark.parametrize("filters, count", [
    ([], 24),
    (["--no-inline"], 24),
    (["--tid", "11", "--time", "+0.1,"], 4),
    (["--focus", "pay"], 8),
])
def test_stacks_and_totals_agree(shop, kind, filters, count):
    stacks = stacks_in(kind, shop, "-e", "cpu-clock", *filters)
    assert stacks == folded(shop, *filters)
    assert sum(stacks.values()) == total(shop, *filters) == count


@pytest.mark.parametrize("weight", ["period", "wall"])
def test_weights_agree(shop, weight):
    arguments = [shop, "--weight", weight]
    expected = folded(*arguments)
    milliseconds = {"period": 252, "wall": 300}[weight]
    assert sum(expected.values()) == total(*arguments) == milliseconds * 10**6
    assert readers.pprof_stacks(export("pprof", *arguments), column=1) == expected
    assert stacks_in("svg", *arguments) == expected
    scale = 10**6 if weight == "wall" else 1
    assert {key: n * scale for key, n in stacks_in("firefox", *arguments).items()} == expected


@EVERY_FORMAT
def test_names_stay_text(kind):
    names = {
        '</title><script>alert("&amp")</script>': None,
        "back\\slash\\\" and ']]>": None,
        "größe<T as 型>::f(int) const": None,
        "100%s%n": None,
        "red\x1b[31m\r": "red\\x1b[31m\\x0d",
        "latin\udce9": "latin\\xe9",
    }
    script = Script()
    event = script.event('odd"event\\', CLOCK, 100)
    for time, name in enumerate(names):
        script.sample(event, time, 1, Thread(1, 1, 'a"<b\\', "p"), [Code(name, binary=f"/{name}")])
    found = stacks_in(kind, script.write("odd.spool"))
    if kind == "firefox":  # JSON has escapes for control characters
        names["red\x1b[31m\r"] = None
    assert found == {('a"<b\\', shown or name): 1 for name, shown in names.items()}


@EVERY_FORMAT
def test_a_filter_that_matches_nothing_gives_an_empty_export(shop, kind):
    if kind == "script":
        result = unspool("script", shop, "--pid", 99)
        assert result.stdout == ""
    else:
        result = unspool("export", "--format", kind, shop, "--pid", 99, "-o", "empty")
        assert not getattr(readers, f"{kind}_stacks")("empty")
    assert "matches the filters" in result.stderr


@EVERY_FORMAT
def test_a_cut_recording_is_exported_with_status_3(shop, kind):
    pathlib.Path("cut").write_bytes(pathlib.Path(shop).read_bytes()[:-10])
    command = ["script"] if kind == "script" else ["export", "--format", kind, "-o", "out"]
    printed = unspool(*command, "cut", "-e", "cpu-clock", status=3).stdout
    if kind == "script":
        assert printed == unspool("script", shop, "-e", "cpu-clock").stdout
    else:
        assert getattr(readers, f"{kind}_stacks")("out") == folded(shop)


@pytest.mark.privileged
def test_a_real_recording_agrees():
    work = "import ast, inspect\nfor _ in range(3): ast.parse(inspect.getsource(inspect))"
    unspool("record", "-F", 999, "-o", "real.spool", "--", sys.executable, "-c", work)
    expected = folded("real.spool")
    assert sum(expected.values()) == total("real.spool") > 20
    for kind in "pprof", "ctf", "svg", "script":
        assert stacks_in(kind, "real.spool") == expected, kind
    # A track has its thread's last name.
    assert without_comm(stacks_in("firefox", "real.spool")) == without_comm(expected)


def without_comm(stacks):
    counts = collections.Counter()
    for stack, count in stacks.items():
        counts[stack[1:]] += count
    return counts


@pytest.mark.parametrize("name", [
    "mstp-tracepoints-file", "quipper-callgraph-3.8", "simpleperf-tracepoint_event_dynamic_field",
])
def test_every_sample_of_a_public_recording_is_found(name):
    if not os.environ.get("UNSPOOL_CORPUS"):
        pytest.skip("needs the public recordings in UNSPOOL_CORPUS")
    unspool("import", f"{os.environ['UNSPOOL_CORPUS']}/perf-data/{name}.data", "-o", "a.spool")
    for kind in "pprof", "ctf", "firefox", "svg":
        stacks = stacks_in(kind, "a.spool", "-e", "*", "--idle")
        assert sum(stacks.values()) == info("a.spool")["samples"], kind
