"""Uses a viewer page as a person would: with the mouse and keys, reading what it shows."""

import collections
import importlib
import json
import sys
import time
import urllib.parse

from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By

from support.product import ROOT

sys.path.append(str(ROOT / "bench"))
chromium = importlib.import_module("chromium")
sys.path.pop()  # or bench/pack.py would hide tests/pack

WIDTH, HEIGHT = 1280, 900
# From the viewer's source, to aim the mouse.
GUTTER, RIGHT_MARGIN, STRIP_HEIGHT, AXIS_HEIGHT = 140, 12, 18, 19
ROW_HEIGHT, LANE_HEIGHT = 18, 20
SHIFT_HELD, ALT_HELD = 8, 1


class Page:
    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads
        behaviour = {"behavior": "allow", "downloadPath": str(downloads)}
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(f"{path.resolve().as_uri()}#{fragment}")
        self.driver.execute_async_script(chromium.WAIT_UNTIL_DRAWN)
        return self

    def settle(self):
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def text(self, selector):
        """What is shown, or None if the element is hidden."""
        return self.evaluate(
            "(e => e.checkVisibility() ? e.innerText : null)(document.querySelector(arguments[0]))",
            selector,
        )

    def rows(self, selector):
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0] + ' tbody tr')]"
            ".map(row => [...row.cells].map(cell => cell.textContent))",
            selector,
        )

    def options(self, name):
        return self.evaluate("[...document.getElementById(arguments[0])].map(o => o.text)", name)

    @property
    def total(self):
        return int(self.evaluate("document.getElementById('total').title").split()[-1])

    @property
    def state(self):
        return dict(urllib.parse.parse_qsl(self.evaluate("location.hash")[1:]))

    def click(self, selector):
        self.driver.find_element(By.CSS_SELECTOR, selector).click()

    def choose(self, name, value):
        self.click(f"#{name} option[value='{value}']")

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def press_with(self, modifier, *keys):
        ActionChains(self.driver).key_down(modifier).send_keys(*keys).key_up(modifier).perform()

    def back(self):
        self.driver.execute_async_script(
            "addEventListener('popstate', () => arguments[0](), {once: true}); history.back()"
        )

    def _mouse(self, kind, point, **details):
        event = {"type": kind, "x": point[0], "y": point[1], **details}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def hover(self, point):
        self._mouse("mouseMoved", point)
        self.settle()
        return self.text("#tooltip")

    def drag(self, start, end=None, modifiers=0, while_held=None):
        """With no end, a click."""
        held = {"button": "left", "clickCount": 1, "modifiers": modifiers}
        self._mouse("mousePressed", start, **held)
        if end:
            self._mouse("mouseMoved", end, buttons=1, **held)
        if while_held:
            self.settle()
            while_held()
        self._mouse("mouseReleased", end or start, **held)
        self.settle()

    def bounds(self, host):
        box = self.evaluate(f"document.querySelector('#{host} canvas').getBoundingClientRect()")
        return box["left"], box["top"], box["width"], box["height"]

    def heat_point(self, seconds, columns, host="heatmap"):
        """Where a time is, in a heatmap of so many one-second columns with a strip above it."""
        left, top, width, height = self.bounds(host)
        gutter = GUTTER if width >= 900 else 76
        x = left + gutter + (int(seconds) + 0.5) / columns * (width - gutter - RIGHT_MARGIN)
        plot_height = height - STRIP_HEIGHT - AXIS_HEIGHT
        return x, top + STRIP_HEIGHT + (1 - seconds % 1) * plot_height

    def flame_point(self, depth, fraction):
        left, top, width, _ = self.bounds("flame")
        scrolled = self.evaluate("document.getElementById('flame').scrollTop")
        return left + fraction * width, top + (depth + 0.5) * ROW_HEIGHT - scrolled

    def colour_at(self, host, point):
        """Read from a copy, since Chromium warns of repeated reads from one canvas."""
        left, top, _, _ = self.bounds(host)
        return self.driver.execute_script(
            "const copy = new OffscreenCanvas(1, 1).getContext('2d');"
            f"copy.drawImage(document.querySelector('#{host} canvas'), ...arguments);"
            "return [...copy.getImageData(0, 0, 1, 1).data].slice(0, 3)",
            -int(point[0] - left),
            -int(point[1] - top),
        )

    def save(self, extension):
        self.click(f"#save-{extension}")
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            for path in self.downloads.glob(f"*.{extension}"):
                # The name is taken first by an empty file.
                if text := path.read_text(encoding="utf-8"):
                    path.unlink()
                    return text
            time.sleep(0.02)
        raise AssertionError(f"no .{extension} file was saved")

    def folded(self):
        """As support.product.folded."""
        lines = (line.rsplit(" ", 1) for line in self.save("folded").split("\n") if line)
        return collections.Counter({tuple(stack.split(";")): int(n) for stack, n in lines})

    def take_requests(self):
        messages = (json.loads(entry["message"]) for entry in self.driver.get_log("performance"))
        return [
            each["message"]["params"]["request"]["url"]
            for each in messages
            if each["message"]["method"] == "Network.requestWillBeSent"
        ]

    def take_errors(self):
        return [each["message"] for each in self.driver.get_log("browser")]
