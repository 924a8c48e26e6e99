"""perf script text and folded stacks, as tools write them and as people save them."""

import gzip
import pathlib

import pytest

from support.product import folded, info, jsonl, unspool

SCRIPT = """\
# hostname : ärger
Web 2.0: [1] 12/13 [003] 100.000250:     500 cycles:u:
\t    7f00 std::map<int, (anonymous namespace)::X>::at(int const&) const+0x1f (/opt/a b (1)/app)
\t    7e00 größe+0x4 (/opt/a b (1)/app)

Web 2.0: [1] 12/13 [003] 100.000500:     700 cycles:u:
\t    7e00 größe+0x4 (/opt/a b (1)/app)
"""
AT = "std::map<int, (anonymous namespace)::X>::at(int const&) const"
FOLDED = "my app;main;größe (int) 12\nmy app;main 3\nmy app;main;größe (int) 1\nalone 2\n"
STACKS = {
    SCRIPT: {("Web 2.0: [1]", "größe", AT): 1, ("Web 2.0: [1]", "größe"): 1},
    FOLDED: {("my app", "main", "größe (int)"): 13, ("my app", "main"): 3, ("alone",): 2},
}
SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no last line end": lambda text: text.rstrip().encode(),
    "comments and blank lines": lambda text: f"\n# a; b 3\n\n{text}\n\n# end\n".encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "tabs as spaces": lambda text: text.expandtabs().encode(),
    "after a message": lambda text: f"Warning: no symbols found\n{text}".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two members": lambda text: b"".join(map(gzip.compress, [text[:9].encode(),
                                                                     text[9:].encode()])),
}


def saved(data):
    path = pathlib.Path("input")
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize("text", STACKS, ids=["script", "folded"])
@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(text, way):
    unspool("import", "-", "-o", "a.spool", input=SAVED[way](text), text=False)
    assert folded("a.spool") == STACKS[text]


def test_the_fields_of_a_sample():
    first = jsonl(saved(SCRIPT))[0]
    keys = ("event", "pid", "tid", "cpu", "time", "period")
    assert [first[key] for key in keys] == ["cycles:u", 12, 13, 3, 100_000_250_000, 500]
    assert first["frames"][0]["binary"] == "/opt/a b (1)/app"


@pytest.mark.parametrize("text, stack", [
    ("            work 15821 \n", ("work",)),
    ("            work 15821 [001]   sched:sched_process_exec: filename=./work pid=1\n", ("work",)),
    ("           401000\n", ("0x401000",)),
    ("           401000 main\n", ("main",)),
    ("           401000 main (/app)\n", ("main",)),
    ("work 1 2.5: cycles:           401000 main (/app)\n|12       i++;\n", ("work", "main")),
])
def test_sparse_fields_without_call_chains(text, stack):
    (found, count), = folded(saved(text * 3)).items()
    assert (tuple(name for name in found if name[0] != "["), count) == (stack, 3)


def test_inlined_lines_join_the_frame_at_their_address():
    path = saved("app 1 1.0: cycles:\n\t10 small+0x1 (inlined)\n\t10 large+0x1 (/app)\n"
                 "\t20 La;::b->Lc;::d (/tmp/perf-1.map)\n\t30 X::operator->() (/app)\n")
    names = [frame["function"] for frame in jsonl(path)[0]["frames"]]
    assert names == ["small", "large", "Lc;::d", "La;::b", "X::operator->()"]
    names = [frame["function"] for frame in jsonl(path, "--no-inline")[0]["frames"]]
    assert names == ["large", "La;::b", "X::operator->()"]


def test_folded_export_reads_back_with_its_marks():
    text = "app;[truncated: max-depth];f 5000000000\napp;main;f 2\n"
    assert info(saved(text))["stacks"]["truncated"] == {"max-depth": 5000000000}
    exported = unspool("export", "--format", "folded", "input", "-o", "-").stdout
    assert sorted(exported.splitlines()) == text.splitlines()


@pytest.mark.parametrize("text", STACKS, ids=["script", "folded"])
def test_stray_line_is_named_and_the_rest_is_read(text):
    path = saved(f"{text}\nSegmentation fault\n{text}")
    messages = unspool("import", path, "-o", "a.spool", status=3).stderr
    assert f"line {len(text.splitlines()) + 2} " in messages
    assert folded("a.spool") == {stack: 2 * count for stack, count in STACKS[text].items()}


@pytest.mark.parametrize("text", ["Dear reader,\nthis is a letter.\n", '{"samples": 3}\n',
                                  "a,b\n1,2\n", "# only a comment\n"])
def test_other_text_is_refused(text):
    assert "input" in unspool("import", saved(text), "-o", "a.spool", status=1).stderr
    assert not pathlib.Path("a.spool").exists()


@pytest.mark.parametrize("command", ["merge", "symbolize"])
def test_commands_that_copy_recordings_import_standard_input(command):
    unspool(command, "-", "-o", "a.spool", input="app;main;work 3\n")
    unspool(command, "-", "-o", "b.spool", input=pathlib.Path("a.spool").read_bytes(), text=False)
    assert folded("b.spool") == {("app", "main", "work"): 3}
