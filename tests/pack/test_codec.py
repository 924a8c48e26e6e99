"""The format and the codec: exact round trips, damage, and agreement with the specification."""

import csv
import hashlib
import os
import pathlib
import random
import re
import shutil

import pytest

from pack import reference
from pack.synthetic import Recording
from support.product import ROOT, run, tool, unspool

SAMPLES = ROOT / "tests/pack/samples"
XZ_CORPUS_SIZE = 1_562_272


def packed(data, *options):
    return unspool("pack", *options, input=data, text=False).stdout


def unpacked(pack):
    return unspool("unpack", input=pack, text=False).stdout


def trials(data, kind, number, program=None):
    assert run(program or tool("pack_trials"), kind, number, input=data, text=False).stdout == (
        b"passed\n"
    )


def samples_understood(pack):
    """How many items have a sample's shape, rather than being kept as bytes."""
    count = 0
    for block in reference.blocks(pack):
        if block.columns_size:
            decoder = reference.Decoder(reference.inflate(block), set())
            while not decoder.columns[0].is_used_up():
                shape = decoder.shapes[decoder.columns[0].varint()]
                count += (shape[0][0], shape[0][2]) == (1, 9) and len(shape) > 2
    return count


def corpus():
    if not os.environ.get("UNSPOOL_CORPUS"):
        pytest.skip("needs the public recordings in UNSPOOL_CORPUS")
    return sorted(pathlib.Path(os.environ["UNSPOOL_CORPUS"]).glob("perf-data/*.data"))


@pytest.mark.unsanitized
def test_corpus_round_trips_from_files_and_beats_xz():
    total = 0
    for path in corpus():
        pack = unspool("pack", path, text=False).stdout
        pathlib.Path("pack").write_bytes(pack)
        assert unspool("unpack", "pack", text=False).stdout == path.read_bytes(), path
        total += len(pack)
    assert 0 < total <= 0.9 * XZ_CORPUS_SIZE


def test_corpus_round_trips_through_pipes():
    for path in corpus():
        data = path.read_bytes()
        assert unpacked(packed(data, "--level=1", "--block-size=300K")) == data, path


@pytest.mark.unsanitized
def test_every_uncompressed_sample_in_the_corpus_is_understood():
    folder = corpus()[0].parent
    with open(folder.with_suffix(".tsv")) as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in rows:
        expected = sum(map(int, re.findall(r"\bSAMPLE=(\d+)", row["records"])))
        # A handful of samples may not pay for the table of columns, and go to zstd as they are.
        if "COMPRESSED" not in row["records"] and expected > 10:
            pack = packed((folder / row["file"]).read_bytes(), "--level=1")
            assert samples_understood(pack) == expected, row["file"]


def test_mutated_corpus_round_trips():
    for path in corpus():
        data = path.read_bytes()
        trials(data[:150_000], "mutate", 3)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("mode", ["as_pipe", "as_file"])
def test_mutated_input_round_trips(order, mode):
    trials(getattr(Recording(1, order), mode)(), "mutate", 50)


def test_random_input_round_trips():
    trials(Recording(2, samples=0).as_pipe(), "random", 100)


@pytest.mark.parametrize("size", [0, 1, 7, 8, 16, 55, 56, 104, 1023, 1024, 1025])
def test_short_input_round_trips(size):
    data = Recording(3).as_file()[:size]
    assert unpacked(packed(data, "--block-size=1K")) == data


def test_forged_columns_are_refused_without_harm():
    trials(Recording(4).as_pipe(), "columns", 1500)


def three_small_blocks():
    recording = Recording(5, samples=0)
    return recording.as_pipe() + 6 * recording.other_records()


def test_cut_at_every_byte_gives_the_whole_blocks():
    trials(three_small_blocks(), "cut", 1)


@pytest.mark.parametrize("stride", [pytest.param(5, marks=pytest.mark.unsanitized), 67])
def test_flipped_bit_is_noticed_and_costs_one_block(stride):
    trials(three_small_blocks(), "flip", stride)


@pytest.mark.parametrize("order", "<>")
def test_specification_decodes_what_is_written_now(order):
    data = Recording(6, order).as_file()
    assert reference.decode(packed(data, "--block-size=30K")) == data


@pytest.mark.unsanitized
def test_specification_holds_when_the_tables_overflow():
    recording, chance = Recording(6, samples=0), random.Random(6)
    recording.events = [(recording.attr(1 << 5 | 1), [1])]
    words = [chance.randrange(1 << 26) for _ in range(80_000)]
    for end in range(100, len(words), 100):
        chain = words[end - 100:end] + chance.choices(words[:end], k=30) + words[end - 50:end]
        recording.records += recording.record(9, recording.words(words[end], len(chain), *chain))
    pack = packed(recording.as_pipe(), "--level=1")
    assert samples_understood(pack) == 799
    assert reference.decode(pack) == unpacked(pack) == recording.as_pipe()


@pytest.mark.unsanitized
def test_specification_decodes_real_recordings():
    for path in corpus():
        data = path.read_bytes()[:60_000]
        assert reference.decode(packed(data, "--level=1")) == data, path


def test_committed_packs_still_decode_and_hold_all_of_the_format():
    """Never replace these files: a failure here means that users' packs no longer open."""
    seen = set()
    for line in (SAMPLES / "originals.sha256").read_text().splitlines():
        digest, name = line.split()
        pack = (SAMPLES / name).read_bytes()
        assert hashlib.sha256(unpacked(pack)).hexdigest() == digest
        assert hashlib.sha256(reference.decode(pack, seen)).hexdigest() == digest
    assert seen >= {("method", method) for method in range(13)}
    assert seen >= {("code", code) for code in (0, 1, *range(63, 80))}
    assert any(kind == "code" and number >= 80 for kind, number in seen)


def test_pack_depends_on_neither_threads_nor_the_kind_of_input():
    pathlib.Path("in").write_bytes(data := Recording(7, samples=300).as_file())
    one = unspool("pack", "in", "-j1", "--block-size=32K", text=False).stdout
    assert len(list(reference.blocks(one))) > 8
    assert packed(data, "-j5", "--block-size=32K") == one


def test_every_way_of_storing_the_same_records_is_understood():
    little, big = Recording(8, samples=40), Recording(8, ">", samples=40)
    killed = bytearray(little.as_file())
    killed[48:56] = bytes(8)
    files = {
        "file": little.as_file(),
        "pipe": little.as_pipe(),
        "killed": killed,
        "big-endian": big.as_file(),
        "big-endian-pipe": big.as_pipe(),
        "events-last": little.as_file(events_last=True),
        "data.0": little.records,
    }
    pathlib.Path("data").write_bytes(little.as_file(records=b""))
    for name, data in files.items():
        pathlib.Path(name).write_bytes(data)
        pack = unspool("pack", name, text=False).stdout
        assert unpacked(pack) == data
        assert samples_understood(pack) == 40, name


def test_more_events_than_the_limits_round_trip():
    recording = Recording(9, samples=0)
    recording.events = [(recording.attr(1 << 16 | 1), [number]) for number in range(5000)]
    recording.records = b"".join(recording.record(9, recording.words(n, n)) for n in range(5000))
    assert unpacked(packed(recording.as_pipe(), "--level=1")) == recording.as_pipe()


@pytest.mark.unsanitized
def test_codec_builds_with_libzstd_alone():
    shutil.copytree(ROOT / "src/pack/codec", "pack/codec")
    for header in "src/base/cursor.h", "src/base/macros.h", "tests/support/pack_memory.h":
        folder = pathlib.Path(pathlib.Path(header).parent.name)
        folder.mkdir(exist_ok=True)
        shutil.copy(ROOT / header, folder)
    sources = [*pathlib.Path("pack/codec").glob("*.c"), ROOT / "tests/tools/pack_trials.c"]
    run("cc", "-D_GNU_SOURCE", "-I.", *sources, "-lzstd", "-pthread", "-o", "alone")
    trials(Recording(10).as_pipe(), "mutate", 3, program="./alone")
