"""Whatever is chosen in the page, it counts what the command line counts with the same filters."""

import json
import random

import pytest
from selenium.webdriver.common.keys import Keys

from support.page import GUTTER, LANE_HEIGHT, SHIFT_HELD
from support.product import folded, unspool
from support.scripted_recording import CLOCK, Code, Script, Thread


def reported_total(recording, *filters):
    return json.loads(unspool("report", "--json", recording, *filters).stdout)["total"]


def assert_agrees(page, recording, *filters):
    assert page.total == reported_total(recording, *filters) > 0
    assert page.folded() == folded(recording, *filters)


def test_it_opens_on_what_report_shows(shop_page, shop):
    assert_agrees(shop_page, shop)
    assert shop_page.text("#total") == "3,900 samples"
    assert shop_page.text("#subtitle") == "37 records lost · 12 s · shop --open"


def test_dragging_selects_a_range_and_back_undoes_it(shop_page, shop):
    page = shop_page
    totals = []
    start, end = page.heat_point(7.26, columns=12), page.heat_point(2.51, columns=12)
    page.drag(start, end, while_held=lambda: totals.append(page.total))
    assert page.state == {"range": "2.5,7.28"}
    assert totals == [page.total], "the views follow before the button is let go"
    assert_agrees(page, shop, "--time", "2.5,7.28")
    page.back()
    assert (page.state, page.total) == ({}, 3900)


def test_a_click_selects_a_column_and_keys_move_it(shop_page, shop):
    page = shop_page
    page.drag(page.heat_point(3.5, columns=12))
    assert page.state == {"range": "3,4"}
    page.press(Keys.RIGHT, Keys.UP)
    page.press_with(Keys.SHIFT, Keys.RIGHT)
    assert page.state == {"range": "4.02,6.02"}
    assert_agrees(page, shop, "--time", "4.02,6.02")
    page.press(Keys.ESCAPE)
    assert page.state == {}


def test_zooming_the_timeline_gives_finer_columns(page, shop_html):
    page.open(shop_html, "range=2,4")
    assert page.evaluate("document.getElementById('column').value") == "1000000000"
    page.press("z")
    assert page.state["window"] == "2,4"
    assert page.evaluate("document.getElementById('column').value") == "100000000"
    page.drag(page.heat_point(3.5, columns=20))
    assert page.state["range"] == "2.3,2.4"


@pytest.mark.parametrize(
    "choices, filters",
    [
        ({"process": "200"}, ["--pid", "200"]),
        ({"thread": "101"}, ["--tid", "101"]),
        ({"thread": "@worker"}, ["--comm", "worker"]),
        ({"event": "cache-misses"}, ["-e", "cache-misses"]),
        ({"event": "cache-misses", "weight": "period"}, ["-e", "cache-misses", "--weight=period"]),
        ({"weight": "running"}, ["-e", "cpu-clock", "--weight", "wall"]),
        ({"weight": "waiting"}, ["-e", "off-cpu", "--weight", "wall"]),
        ({"weight": "wall"}, ["--weight", "wall"]),
        ({"event": "off-cpu", "weight": "samples"}, ["-e", "off-cpu"]),
    ],
)
def test_choices_match_filters(page, shop_html, shop, choices, filters):
    page.open(shop_html, "range=1.83,7.4")
    for name, value in choices.items():
        page.choose(name, value)
    assert_agrees(page, shop, "--time", "1.83,7.4", *filters)


def test_any_range_cuts_samples_and_spans_as_report_does(shop_page, shop):
    chance = random.Random(1)
    # One sample lies exactly at 0, and one span starts just after 1.5 s and ends after 9.5 s.
    ranges = [(0, 1), (1, 5000), (1_000_000, 1_500_000), (9_500_000, 9_500_001)]
    ranges += [sorted(chance.sample(range(12_000_000), 2)) for _ in range(12)]
    for microseconds in ranges:
        times = ",".join(f"{each / 1e6:.6f}" for each in microseconds)
        shop_page.evaluate("location.hash = arguments[0]", f"weight=wall&range={times}")
        assert shop_page.total == reported_total(shop, "--weight", "wall", "--time", times), times


def test_idle_stacks_are_left_out_until_asked_for(shop_page, shop):
    page = shop_page
    cell = page.heat_point(4.51, columns=12)
    busy = page.hover(cell)
    page.click("#idle")
    assert_agrees(page, shop, "--idle")
    count = [int(text.split("\n")[-1].split()[0]) for text in (busy, page.hover(cell))]
    assert count[1] == count[0] + 5


def test_spans_heat_the_map_as_sample_equivalents(page, shop_html):
    page.open(shop_html, "weight=waiting&process=200")
    assert page.hover(page.heat_point(5.51, columns=12)).split("\n")[-1] == "5 samples"
    assert page.hover(page.heat_point(10.51, columns=12)).split("\n")[-1] == "0 samples"


def test_filters_of_the_command_limit_what_the_page_holds(view, shop):
    filters = ["--time", "2.2,8.7", "--ignore", "render", "--no-inline", "--weight", "wall"]
    page = view(shop, "--idle", *filters)
    assert_agrees(page, shop, "--idle", *filters)


def test_lanes_show_each_thread_and_choose_one(shop_page, shop):
    page = shop_page
    left, top, width, _ = page.bounds("lanes")
    rows = [top + (row + 0.5) * LANE_HEIGHT for row in range(4)]
    names = [page.hover((left + 30, y)).split("\n")[0] for y in rows]
    assert names[0] == "shop (100)"
    assert sorted(names[1:]) == ["worker (101)", "worker (102)", "zip (200)"]
    zip_row = rows[names.index("zip (200)")]
    assert "Waiting, sleeping" in page.hover((left + width / 2, zip_row))
    page.drag((left + 30, zip_row))
    page.drag((left + GUTTER + 200, rows[0]), (left + GUTTER + 700, rows[0]))
    assert_agrees(page, shop, "--tid", "200", "--time", page.state["range"])


@pytest.mark.parametrize(
    "seconds, words",
    [
        (2.51, "Lost: 37 records, ring-full"),
        (4.31, "Throttled"),
        (6.51, "Mark: cache warm"),
        (9.51, "Changed: set-rate cpu-clock 250"),
    ],
)
def test_notes_are_drawn_where_they_happened(shop_page, seconds, words):
    page = shop_page
    here, elsewhere = (page.heat_point(time, columns=12) for time in (seconds, seconds + 0.2))
    assert words in page.hover(here)
    assert words not in page.hover(elsewhere)
    sign, cell = (page.colour_at("heatmap", (x + 2, y - 1)) for x, y in (here, elsewhere))
    assert sign[0] < 100 < cell[0], "signs are black or blue, and cells are warm"


def test_two_ranges_are_compared(shop_page, shop):
    page = shop_page
    page.drag(page.heat_point(0.01, 12), page.heat_point(2.99, 12), modifiers=SHIFT_HELD)
    page.drag(page.heat_point(5.01, 12), page.heat_point(10.99, 12))
    assert page.state == {"baseline": "0,3", "range": "5,11"}
    assert_compares(page, folded(shop, "--time", "0,3"), folded(shop, "--time", "5,11"))


def test_b_makes_the_range_the_baseline(page, shop_html):
    page.open(shop_html, "range=1,2").press("b")
    assert page.state == {"baseline": "1,2"}


def test_two_recordings_are_compared(view, shop, older_shop):
    page = view(shop, "--base", older_shop)
    assert_compares(page, folded(older_shop), folded(shop))
    page.drag(page.heat_point(1.5, 12, host="base-heatmap"))
    page.choose("process", "100")
    before = folded(older_shop, "--time", "1,2", "--pid", "500")
    assert_compares(page, before, folded(shop, "--pid", "100"))


def test_inlining_alone_is_no_change(view):
    for name, stack in (
        ("called.spool", [Code("main"), Code("step")]),
        ("inlined.spool", [Code("main", "a.c", 1, inlined=(("step", "a.c", 2),))]),
    ):
        script = Script()
        script.sample(script.event("cpu-clock", CLOCK), 0, 1, Thread(1, 1, "job", "job"), stack)
        script.write(name)
    page = view("inlined.spool", "--base", "called.spool")
    tooltip = page.hover(page.flame_point(3, 0.25))
    assert tooltip.startswith("step\n") and "Change\n0.00%" in tooltip


def assert_compares(page, before, after):
    """In both, parsing has given way to rendering."""
    lines = (line.rsplit(" ", 2) for line in page.save("folded").splitlines())
    saved = {tuple(stack.split(";")): (int(old), int(new)) for stack, old, new in lines}
    assert saved == {stack: (before[stack], after[stack]) for stack in before | after}

    def share(counts, function):
        return sum(n for stack, n in counts.items() if function in stack) / counts.total()

    for fraction, function in ((0.02, "parse"), (0.72, "render")):
        point = page.flame_point(3, fraction)
        change = 100 * (share(after, function) - share(before, function))
        red, _, blue = page.colour_at("flame", (point[0], point[1] - 7))
        tooltip = page.hover(point)
        assert tooltip.startswith(function) and f"{change:+.2f}%".replace("-", "−") in tooltip
        assert (red > blue) == (change > 0)
