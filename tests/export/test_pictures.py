"""The Firefox Profiler's tracks and markers, and the layout of a flame graph."""

import pathlib

import pytest

from support.export_readers import export, firefox_profile, svg_boxes
from support.scripted_recording import CLOCK, Code, Script, Thread


def test_firefox_has_lines_inlines_libraries_and_markers(shop):
    profile = firefox_profile(export("firefox", shop))
    assert profile["meta"]["startTime"] == 1_700_000_000_000 and profile["meta"]["interval"] == 10
    assert [each["name"] for each in profile["libs"]] == ["shop", "libpay.so.1", "[kernel]"]
    boss, clerk = profile["threads"]
    assert (boss["pid"], boss["tid"], boss["isMainThread"]) == ("10", 10, True)
    assert (clerk["processName"], clerk["tid"], clerk["isMainThread"]) == ("shop", 11, False)
    assert clerk["samples"]["time"][:3] == [20, 30, 80]
    frames = boss["frameTable"]
    assert (frames["line"][:3], frames["inlineDepth"][:3]) == ([7, 20, 3], [0, 0, 1])
    categories = [profile["meta"]["categories"][index]["name"] for index in frames["category"]]
    assert categories == ["User"] * 4 + ["Kernel"]
    names = [boss["stringArray"][index] for index in boss["markers"]["name"]]
    assert names == ["lost 1,234 (ring-full)", "throttled", "doors open"]
    assert boss["markers"]["startTime"] == [25, 35, 45]


def test_firefox_draws_a_wait_as_samples(shop):
    arguments = ["--weight", "wall", "-e", "off-cpu", "--tid", 11]
    samples = firefox_profile(export("firefox", shop, *arguments))["threads"][0]["samples"]
    assert samples["weightType"] == "tracing-ms"
    assert (samples["time"], samples["weight"]) == ([5, 15, 25, 35, 45], [10, 10, 10, 10, 5])


def test_firefox_keeps_events_apart(shop):
    threads = firefox_profile(export("firefox", shop, "-e", "*", "--tid", 11))["threads"]
    assert {each["name"]: each["samples"]["length"] for each in threads} == {
        "the clerk (cpu-clock)": 8, "the clerk (off-cpu)": 1,
    }


def test_boxes_are_as_wide_as_their_share_and_sorted(shop):
    whole, *boxes = svg_boxes(export("svg", shop))
    assert [box.width for box in boxes] == pytest.approx(
        [whole.width * box.weight / 24 for box in boxes], abs=0.01
    )
    assert [box.stack for box in boxes] == sorted(box.stack for box in boxes)
    image = pathlib.Path("exported.svg").read_text()
    assert "24 samples of cpu-clock; 1,234 more were lost" in image


def test_long_names_are_shortened_and_slivers_left_out():
    script = Script()
    event = script.event("clock", CLOCK)
    long_name = "void shop::Till<std::vector<int> >::open(int) const"
    for name, period in (long_name, 95_000), ("é" * 50, 4_999), ("sliver", 1):
        script.sample(event, 0, period, Thread(1, 1, "a", "a"), [Code(name), Code("leaf")])
    boxes = svg_boxes(export("svg", script.write("a.spool"), "--weight", "period"))
    labels = [box.label for box in boxes]
    assert labels == ["all", "a", "shop::Till::open", "leaf", "éééééé…", "leaf"]
    assert boxes[2].stack == ("a", long_name)
