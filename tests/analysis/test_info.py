from analysis.profiles import write_stacks
from support.chunks import RECORDINGS
from support.product import info, unspool
from support.scripted_recording import Script

EVERY_KIND = RECORDINGS / "1.0-every-kind.spool"


def test_the_numbers():
    found = info(EVERY_KIND)
    expected = {
        "format_version": 1, "closed": True, "damaged": False, "unwinder": "kernel",
        "bytes": EVERY_KIND.stat().st_size, "samples": 56, "idle": 2, "processes": 3, "threads": 4,
        "lost": 5, "losses": {"ring-full": 5, "tracking": 2}, "throttled": 1,
        "stacks": {
            "complete": 11, "kernel_only": 2, "as_given": 40,
            "truncated": {"no-unwind-info": 1, "bad-return-address": 1, "not-recorded": 1},
        },
    }
    assert {key: found[key] for key in expected} == expected
    assert [(each["name"], each["samples"], each["lost"]) for each in found["events"]] == [
        ("cpu-clock", 10, 5), ("shop:sale", 1, 0), ("off-cpu", 3, 0), ("folded", 40, 0),
        ("uprobe:shop:sell", 1, 0), ("cycles", 1, 0),
    ]
    assert found["truncated_by_binary"][0] == {
        "reason": "no-unwind-info", "binary": "[jit]", "samples": 1
    }
    assert found["binaries"][1] == {
        "path": "/usr/bin/shop", "build_id": "cafe0001", "samples": 10, "in_stacks": True,
        "names": ".symtab, DWARF", "has_names": True, "has_lines": True,
    }
    assert [note["text"] for note in found["notes"]] == ["doors open", "set-rate cpu-clock 500"]
    assert sum(stream["bytes"] for stream in found["streams"]) == found["bytes"] - 16 - 88


def test_the_text_gives_causes_with_their_cures():
    text = " ".join(unspool("info", EVERY_KIND).stdout.split())
    assert "5 ring-full: raise -m" in text
    assert "keep frame pointers 1 [jit]" in text
    assert "17.86% /usr/bin/shop build ID cafe0001; names: .symtab, DWARF" in text
    assert "mark: doors open" in text
    assert "2023-11-14 22:30:00 UTC" in text


def test_what_is_disclosed():
    assert len(info(EVERY_KIND)["discloses"]) == 13
    assert info(write_stacks("a", {"f": 1}))["discloses"] == [
        "process_names", "binary_paths", "user_functions"
    ]
    disclosed, withheld = unspool("info", "a").stdout.split("It does not hold")
    assert "names of functions" in disclosed and "source files" in withheld


def test_a_recording_with_nothing_in_it():
    Script().write("empty")
    found = info("empty")
    assert (found["samples"], found["events"], found["discloses"]) == (0, [], [])
    for command in (["report"], ["report", "--bottom-up"], ["diff", "empty"],
                    ["export", "-f", "folded"]):
        assert "has no samples" in unspool(*command, "empty").stderr
