"""Names that look like markup, recordings that lack something, and the promise of no network."""

import http.server
import pathlib
import threading
import xml.etree.ElementTree

import pytest

from support import scripted_recording as model
from support.chunks import RECORDINGS
from support.product import folded
from support.scripted_recording import Code, Script, Thread

MARKUP = "</script><img src=x onerror=alert(1)><!--&amp\"'"
THREAD = Thread(1, 1, "job", "job")


def one_event():
    script = Script()
    return script, script.event("cpu-clock", model.CLOCK, frequency=100)


def test_markup_in_names_stays_text(view):
    script = Script()
    event = script.event(f"e{MARKUP}", model.CLOCK, frequency=100)
    script.property("command", f"c{MARKUP}")
    script.note(model.MARK, 1000, text=f"m{MARKUP}")
    code = Code(f"f{MARKUP}", f"/dir/<i>s{MARKUP[9:]}", 1, binary=f"/<b>{MARKUP[9:]}")
    for n in range(2):
        script.sample(event, n * 10**9, 10**7, Thread(n, n, f"t{MARKUP}", f"p{MARKUP}"), [code])
    page = view(script.write(pathlib.Path("<u>.spool")))

    assert page.text("#title") == "<u>.spool"
    assert page.text("#subtitle").endswith(f"c{MARKUP}")
    assert page.options("event") == [f"e{MARKUP}"]
    assert f"p{MARKUP} 1" in page.options("process")
    assert f"t{MARKUP} 1" in page.options("thread")
    tooltip = page.hover(page.flame_point(2, 0.5))
    assert code.function in tooltip and code.file in tooltip and code.binary[1:] in tooltip
    picture = xml.etree.ElementTree.fromstring(page.save("svg"))
    assert {each.tag.split("}")[1] for each in picture.iter()} == {
        "svg", "g", "title", "rect", "text"
    }
    assert code.function in "".join(picture.itertext())
    page.press("3")
    assert page.rows("#function-list")[0][5] == code.binary[1:]
    assert page.text("#function-details h2") == code.function
    page.press("4")
    assert f"m{MARKUP}" in page.text("#about")
    assert page.evaluate("document.querySelectorAll('img, i, u').length") == 0


def test_control_characters_and_bad_utf8_are_spelled_out(view):
    script, event = one_event()
    for name in ("a\x1b[2J\udcff\uffff名;b", "__proto__"):
        script.sample(event, 0, 1, THREAD, [Code(name)])
    page = view(script.write("odd.spool"))
    assert page.hover(page.flame_point(2, 0.9)).startswith("a\\x1b[2J\\xff\uffff名;b\n")
    assert "名" in "".join(xml.etree.ElementTree.fromstring(page.save("svg")).itertext())
    assert page.folded() == folded("odd.spool")


@pytest.mark.parametrize("name", ["every-kind", "wandering"])
def test_the_formats_own_examples_read_as_on_the_command_line(view, name):
    recording = RECORDINGS / f"1.0-{name}.spool"
    assert view(recording).folded() == folded(recording)


def test_the_browser_refuses_the_page_any_request(browser, shop_html):
    """The server is this test's own, and the first request shows that it can be reached."""
    heard = []

    class Listener(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.path)
            self.send_error(404)

    attempt = "fetch(arguments[0], {mode: 'no-cors'}).then(() => 'sent', () => 'refused')"
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            address = f"http://127.0.0.1:{server.server_port}"
            pathlib.Path("plain.html").write_text("<p>No policy</p>")
            browser.driver.get(pathlib.Path("plain.html").resolve().as_uri())
            assert browser.evaluate(attempt, f"{address}/plain") == "sent"
            assert browser.open(shop_html).evaluate(attempt, f"{address}/viewer") == "refused"
        finally:
            server.shutdown()
    assert heard == ["/plain"]
    browser.click("#show-privacy")
    assert "cannot upload" in browser.text("#privacy")
    assert browser.text("#policy").startswith("default-src 'none';")


def test_an_empty_recording(view):
    page = view(Script().write("empty.spool"))
    assert page.text("#nothing") == "This page holds no samples."
    assert page.text("#timeline") is None
    page.press("2", "3", "s", "f", "4")
    assert "empty.spool" in page.text("#about")


def test_an_empty_baseline(view, shop):
    page = view(shop, "--base", Script().write("empty.spool"))
    assert page.text("#total") == "3,900 samples against 0 samples"


def test_folded_input_has_no_timeline(view):
    pathlib.Path("stacks.folded").write_text("job;main;work 70\njob;main;rest 5000000000\n")
    page = view("stacks.folded")
    assert page.text("#timeline") is None
    assert page.total == 5_000_000_070
    assert page.folded() == folded("stacks.folded")


def test_a_recording_that_is_all_idle_says_so(view):
    script, event = one_event()
    script.sample(event, 0, 1, THREAD, [Code("do_idle")], idle=True)
    assert "Every sample is idle" in view(script.write("idle.spool")).text("#nothing")


def test_a_very_deep_stack_and_a_very_long_recording(view):
    script, event = one_event()
    script.sample(event, 0, 1, THREAD, [Code("down")] * 7999 + [Code("bottom")])
    script.sample(event, 30 * 86400 * 10**9, 1, THREAD, [])
    page = view(script.write("deep.spool"))
    page.evaluate("document.getElementById('flame').scrollTop = 1e6")
    assert page.hover(page.flame_point(8001, 0.25)).startswith("bottom\n")
    page.press("2")
    assert page.folded() == folded("deep.spool")


def test_a_damaged_recording_is_shown_with_a_warning(view, shop):
    pathlib.Path("cut.spool").write_bytes(shop.read_bytes()[:-20])
    page = view("cut.spool", status=3)
    assert page.text("#notice").startswith("cut.spool: ")
    assert page.total == 3900


def test_a_damaged_page_says_so(browser, shop_html):
    text = shop_html.read_text(encoding="utf-8")
    start = text.index('octet-stream">') + 100
    pathlib.Path("bad.html").write_text(text[:start] + text[start + 400:], encoding="utf-8")
    assert "The page is damaged" in browser.open(pathlib.Path("bad.html")).text("#notice")


def test_a_meaningless_fragment_is_ignored(page, shop_html):
    fields = "event=no&weight=no&range=9,1&window=99,100&zoom=7.x&function=1e9&sort=no&column=-1"
    for view in ("no", "inverted", "functions"):
        assert page.open(shop_html, f"view={view}&{fields}").total == 3900
