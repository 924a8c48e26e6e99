"""Starts headless Chromium, for the viewer's tests and benchmark."""

import os
import shutil
from typing import Any

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

FLAGS = (
    "--headless=new",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-smooth-scrolling",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)

# Calls back with the ms from the start of loading until the first drawing is on the screen.
WAIT_UNTIL_DRAWN = """
    const done = arguments[0];
    new PerformanceObserver(() => requestAnimationFrame(() => setTimeout(() => {
        done(performance.now());
    }))).observe({ type: "mark", buffered: true });
"""


def find_program(name: str) -> str:
    """From the variable with that name in capitals, or else from PATH."""
    path = os.environ.get(name.upper()) or shutil.which(name)
    if not path:
        raise FileNotFoundError(f"no {name} on PATH; install it, or set {name.upper()}")
    return path


def start_chromium(width: int, height: int, keeps_logs: bool = False) -> WebDriver:
    options: Any = Options()
    options.binary_location = find_program("chromium")
    # As root, Chromium does not start with its sandbox.
    for flag in FLAGS + (("--no-sandbox",) if os.geteuid() == 0 else ()):
        options.add_argument(flag)
    if keeps_logs:
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = WebDriver(options=options, service=Service(find_program("chromedriver")))
    driver.set_script_timeout(120)
    resize(driver, width, height)
    return driver


def run_script(driver: Any, script: str, *arguments: object) -> Any:
    """Selenium's own has no types."""
    return driver.execute_script(script, *arguments)


def resize(driver: WebDriver, width: int, height: int, scale: float = 1) -> None:
    metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
