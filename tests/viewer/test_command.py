"""`unspool view` and the file that it writes, without a browser."""

import base64
import hashlib
import html.parser
import os
import pathlib
import shutil
import time

import pytest

from support.product import ROOT, UNSPOOL, run, unspool


class Outline(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": None, **dict(attributes)})

    def handle_data(self, data):
        if self.elements and self.elements[-1]["text"] is None:
            self.elements[-1]["text"] = data


def without_desktop(**variables):
    absent = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "SUDO_UID")
    return {**{key: value for key, value in os.environ.items() if key not in absent}, **variables}


def fake_opener(name, status=0):
    path = pathlib.Path(name).resolve()
    path.write_text(f'#!/bin/sh\necho "$1" >opening; mv opening opened; exit {status}\n')
    path.chmod(0o755)
    return path


def opened_page():
    deadline = time.monotonic() + 60
    while not os.path.exists("opened") and time.monotonic() < deadline:
        time.sleep(0.02)
    return pathlib.Path(pathlib.Path("opened").read_text().rstrip("\n"))


def test_policy_allows_only_the_pages_own_script_and_style(shop_html):
    elements = Outline(shop_html).elements
    [script] = [each for each in elements if each["tag"] == "script" and "type" not in each]
    [style] = [each for each in elements if each["tag"] == "style"]
    script_hash, style_hash = (
        base64.b64encode(hashlib.sha256(each["text"].encode()).digest()).decode()
        for each in (script, style)
    )
    # A policy binds only what follows it.
    assert [each["tag"] for each in elements[:4]] == ["html", "head", "meta", "meta"]
    assert elements[3]["content"] == (
        f"default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; "
        "base-uri 'none'; form-action 'none'"
    )
    assert not [each for each in elements if {"src", "href", "action"} & each.keys()]


def test_page_is_private_and_the_same_each_time(shop, shop_html):
    assert shop_html.stat().st_mode & 0o777 == 0o600
    assert unspool("view", shop, "-o", "-", text=False).stdout == shop_html.read_bytes()


def test_without_output_the_page_is_opened(shop):
    unspool("view", shop, env=without_desktop(BROWSER=str(fake_opener("browser"))))
    assert opened_page() == pathlib.Path("shop.spool.html").resolve()
    assert opened_page().read_text(encoding="utf-8").startswith("<!doctype html>")


def test_a_desktop_opens_it_with_xdg_open(shop):
    path = f"{fake_opener('xdg-open').parent}:{os.environ['PATH']}"
    unspool("view", shop, env=without_desktop(DISPLAY=":99", PATH=path))
    assert opened_page().name == "shop.spool.html"


def test_with_output_it_is_not_opened(shop):
    unspool("view", shop, "-o", "a.html", env=without_desktop(BROWSER=str(fake_opener("browser"))))
    assert not os.path.exists("opened")


@pytest.mark.parametrize("variables", [{}, {"BROWSER": "/no/such/browser"}])
def test_with_no_browser_it_says_where_the_page_is(shop, variables):
    result = unspool("view", shop, env=without_desktop(**variables))
    assert f"open {pathlib.Path('shop.spool.html').resolve()} in a browser" in result.stderr


def test_a_recording_is_not_replaced_by_its_page(shop):
    shutil.copy(shop, "mine.spool")
    assert "is an input" in unspool("view", "mine.spool", "-o", "./mine.spool", status=2).stderr
    unspool("view", shop, "--base", "mine.spool", "-o", "mine.spool", status=2)
    assert pathlib.Path("mine.spool").read_bytes() == shop.read_bytes()


def test_failures_name_their_cause_and_leave_the_old_page(shop):
    pathlib.Path("a.html").write_text("earlier")
    result = unspool("view", shop, "--base", "gone.spool", "-o", "a.html", status=1)
    assert "gone.spool" in result.stderr
    assert pathlib.Path("a.html").read_text() == "earlier"
    assert "No space left" in unspool("view", shop, "-o", "/dev/full", status=1).stderr
    assert "nowhere" in unspool("view", shop, "-o", "nowhere/a.html", status=1).stderr


@pytest.mark.unsanitized
def test_the_demo_records_reports_and_ends_with_a_page(tmp_path):
    (tmp_path / "unspool").symlink_to(UNSPOOL)
    result = run(ROOT / "viewer/demo", tmp_path, cwd=ROOT, env=without_desktop())
    assert "_PyEval_EvalFrameDefault" in result.stdout
    assert result.stderr.endswith(f"open {tmp_path}/demo.spool.html in a browser\n")
    assert Outline(tmp_path / "demo.spool.html").elements[-2]["id"] == "data"
