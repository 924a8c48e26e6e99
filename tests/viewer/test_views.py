"""The flame graph, the search, the function table, and the page around them."""

import collections
import xml.etree.ElementTree

import pytest
from selenium.webdriver.common.keys import Keys

from support.page import ALT_HELD, HEIGHT, WIDTH, chromium
from support.product import folded
from support.scripted_recording import CLOCK, Code, Script, Thread


@pytest.fixture(scope="module")
def stacks(shop):
    return folded(shop)


def holding(stacks, test):
    return collections.Counter({stack: n for stack, n in stacks.items() if test(stack)})


def calls(stack, caller, callee):
    return (caller, callee) in zip(stack, stack[1:])


def number(text):
    return int(text.replace(",", ""))


def test_a_click_zooms_and_the_fragment_restores_it(shop_page, shop_html, stacks):
    page = shop_page
    parsing = holding(stacks, lambda stack: stack[:3] == ("shop", "main", "parse"))
    page.drag(page.flame_point(3, 0.1))
    caption = page.text("#zoomed")
    assert caption == f"{parsing.total():,} samples ({parsing.total() / 39:.2f}%) in parse"
    assert page.hover(page.flame_point(3, 0.99)).startswith("parse\n")
    assert page.folded() == parsing
    assert page.open(shop_html, page.evaluate("location.hash")[1:]).text("#zoomed") == caption
    page.press(Keys.ESCAPE)
    assert page.text("#zoomed") == ""


def test_a_long_trunk_is_scrolled_past(view):
    script = Script()
    event = script.event("cpu-clock", CLOCK, frequency=100)
    for name in ("left", "right"):
        stack = [Code("trunk")] * 60 + [Code(name)] * 60
        script.sample(event, 0, 1, Thread(1, 1, "job", "job"), stack)
    page = view(script.write("trunk.spool"))
    assert page.hover(page.flame_point(61, 0.25)).startswith("trunk\n")
    assert page.hover(page.flame_point(62, 0.25)).startswith("left\n")


def test_tooltips_give_binary_file_and_line(shop_page):
    tooltip = shop_page.hover(shop_page.flame_point(3, 0.1))
    for words in ("Binary\nshop", "src/parse.c:20 (", "src/parse.c:31 ("):
        assert words in tooltip
    tooltip = shop_page.hover(shop_page.flame_point(5, 0.02))
    assert tooltip.startswith("peek\n") and "src/lex.h:3" in tooltip and "inlined" in tooltip


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_kinds_of_frame_have_their_own_colours(page, shop_html, theme):
    page.open(shop_html, f"theme={theme}")
    places = {
        "next_token": (4, 0.1),
        "peek": (5, 0.1),
        "JS:onClick": (4, 0.46),
        "ksys_read": (3, 0.9),
        "[truncated: max-depth]": (2, 0.99),
    }
    colours = []
    for name, place in places.items():
        x, y = page.flame_point(*place)
        colours.append(page.colour_at("flame", (x, y - 7)))
        assert page.hover((x, y)).startswith(f"{name}\n")
    for i, one in enumerate(colours):
        for other in colours[:i]:
            assert sum(abs(a - b) for a, b in zip(one, other)) > 60, (one, other)
    assert "raise --max-depth" in page.text("#tooltip")


def test_the_inverted_graph_starts_from_the_innermost_function(shop_page, stacks):
    page = shop_page
    page.press("2")
    copying = holding(stacks, lambda stack: stack[-1] == "memcpy")
    page.drag(page.flame_point(1, 0.01))
    assert page.text("#zoomed").endswith("in memcpy") and page.folded() == copying
    page.drag(page.flame_point(2, 0.01))
    assert page.folded() == holding(copying, lambda stack: stack[-2] == "parse")
    assert "src/parse.c:20" in page.hover(page.flame_point(2, 0.5))


def test_the_inverted_graph_follows_a_range(page, shop_html, shop):
    """Its groups outlast a range, so later ranges must find stacks that the first did not have."""
    page.open(shop_html, "view=inverted&range=7,8")
    for times in ("1,2", "5,9", "0,12"):
        page.evaluate("location.hash = arguments[0]", f"view=inverted&range={times}")
        stacks = folded(shop, "--time", times)
        for depth in (1, 2, 3):
            page.drag(page.flame_point(depth, 0.01))
            ending = next(iter(page.folded()))[-depth:]
            count = holding(stacks, lambda stack: stack[-depth:] == ending).total()
            assert page.text("#zoomed").startswith(f"{count:,} samples")
            assert page.text("#zoomed").endswith(f"in {ending[0].removesuffix('(int)')}")


def test_the_keyboard_walks_and_zooms_the_graph(shop_page):
    page = shop_page
    page.press("g", Keys.DOWN, Keys.RIGHT, Keys.DOWN, Keys.DOWN)
    assert page.text("#tooltip").startswith("ksys_read\n")
    page.press(Keys.ENTER)
    assert page.text("#zoomed") == "600 samples (15.38%) in ksys_read"
    page.press("d")
    assert page.text("#function-details h2") == "ksys_read"


@pytest.mark.parametrize(
    "typed, matching",
    [
        ("parse", {"parse"}),
        ("^(peek|mem)", {"peek", "memcpy"}),
        ("operator[](", {"Row::operator[](int)"}),
        ("onclick", {"JS:onClick"}),
        ("Parse", set()),
    ],
)
def test_search_gives_the_share_of_stacks_that_match(shop_page, stacks, typed, matching):
    shop_page.press("/", typed, Keys.ENTER)
    count = holding(stacks, matching.intersection).total()
    assert shop_page.text("#matched") == f"{count / 39:.2f}% match, {count:,} samples"
    assert shop_page.state == {"search": typed}


def test_the_heatmap_shows_when_a_search_matches(page, shop_html):
    page.open(shop_html, "search=render")
    assert page.hover(page.heat_point(1.51, 12)).endswith("\n0 matching samples")
    assert page.hover(page.heat_point(8.51, 12)).endswith("\n5 matching samples")


def test_the_heatmap_shows_when_the_zoomed_frame_ran(shop_page):
    page = shop_page

    def counts():
        tooltips = (page.hover(page.heat_point(time, 12)) for time in (1.51, 8.51))
        return [tooltip.split("\n")[-1] for tooltip in tooltips]

    page.drag(page.flame_point(3, 0.1))
    assert counts() == ["5 matching samples", "0 matching samples"]
    page.press("/", "render", Keys.ENTER)
    assert counts() == ["0 matching samples", "0 matching samples"]
    page.press(Keys.ESCAPE, Keys.ESCAPE, "2")
    page.drag(page.flame_point(1, 0.36))
    assert page.text("#zoomed").endswith("in ksys_read")
    assert counts() == ["1 matching sample", "1 matching sample"]


def test_the_table_counts_recursion_once_and_sorts(shop_page, stacks):
    page = shop_page
    page.press("3")
    rows = page.rows("#function-list")
    names = {name for stack in stacks for name in stack[1:]} - {"[truncated: max-depth]"}
    assert len(rows) == len(names)
    for own, _, total, _, shown, _ in rows:
        name = shown.removeprefix("Row::operator[]")
        assert number(own) == holding(stacks, lambda stack: stack[-1] == name).total()
        assert number(total) == holding(stacks, lambda stack: name in stack).total()
    own = [number(row[0]) for row in rows]
    assert own == sorted(own, reverse=True)

    page.click("#function-list th:nth-child(3) button")
    assert page.rows("#function-list")[0][4] == "main"
    page.click("#function-list th:nth-child(3) button")
    assert page.rows("#function-list")[-1][4] == "main"


def test_long_lists_show_more_when_asked(view):
    script = Script()
    event = script.event("cpu-clock", CLOCK, frequency=100)
    for n in range(70):
        script.sample(event, n, 1, Thread(1, 1, "job", "job"), [Code("main"), Code(f"f{n}")])
    page = view(script.write("wide.spool"), fragment="view=functions&sort=total")
    assert len(page.rows("#function-list")) == 40
    page.evaluate("document.getElementById('function-list').scrollTop = 1e6")
    page.settle()
    assert len(page.rows("#function-list")) == 71
    assert page.evaluate("document.getElementById('function-list').scrollTop") > 0
    for shown in (8, 64):
        assert len(page.rows("#function-details")) == shown
        page.click("#function-details button")
    assert len(page.rows("#function-details")) == 70


def test_details_give_callers_callees_and_hot_lines(shop_page, stacks):
    page = shop_page
    page.drag(page.flame_point(3, 0.1), modifiers=ALT_HELD)
    callers, callees, lines = (
        page.rows(f"#function-details section:nth-of-type({n})") for n in (1, 2, 3)
    )
    assert {name: number(total) for name, total, _ in callers} == {
        name: holding(stacks, lambda stack: calls(stack, name, "parse")).total()
        for name in ("main", "parse")
    }
    assert {name: number(total) for name, total, _ in callees} == {
        name: holding(stacks, lambda stack: calls(stack, "parse", name)).total()
        for name in ("parse", "next_token", "memcpy")
    }
    # Only the recursive stack is at line 31, twice over; all of them are at line 20.
    recursive = holding(stacks, lambda stack: calls(stack, "parse", "parse")).total()
    everything = holding(stacks, lambda stack: "parse" in stack).total()
    assert [(line, number(own), number(total)) for line, own, total, _ in lines] == [
        ("parse.c:20src/", stacks["shop", "main", "parse"], everything),
        ("parse.c:31src/", 0, recursive),
    ]
    page.click("#function-details tbody tr")
    assert page.text("#function-details h2") == "main"


def test_the_graph_is_saved_as_svg(shop_page):
    picture = xml.etree.ElementTree.fromstring(shop_page.save("svg"))
    boxes = {
        group.find("{*}title").text: float(group.find("{*}rect").get("width"))
        for group in picture.findall("{*}g")
    }
    whole = boxes["all\nTotal: 3,900 samples (100.00%)"]
    assert boxes["worker\nTotal: 600 samples (15.38%)"] == pytest.approx(whole * 6 / 39, abs=1)


def test_help_theme_and_the_recordings_facts(shop_page):
    page = shop_page
    page.press("?")
    assert "Keys and mouse" in page.text("#help")
    page.press(Keys.ESCAPE)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.press("t", "4")
    assert page.text("#help") is None
    assert page.state["theme"] == "dark" and page.evaluate(background) != light
    for words in ("shop --open", "cache-misses\n600 samples", "max-depth]\n300 ", "cache warm"):
        assert words in page.text("#about")


@pytest.mark.parametrize("width, height", [(360, 640), (800, 400), (2560, 1440)])
def test_any_window_size(shop_page, width, height):
    page = shop_page
    try:
        chromium.resize(page.driver, width, height)
        for key in "31":
            page.press(key)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert width - 80 < page.bounds("flame")[2] < width
        assert page.bounds("flame")[3] > 80
        for control in ("#search", "#view-about"):
            page.click(control)  # fails if something covers it
    finally:
        chromium.resize(page.driver, WIDTH, HEIGHT)
