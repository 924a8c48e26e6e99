"""The viewer's page at one and ten million samples: its size, and its speed in Chromium.

The samples are real: the three workloads run side by side, again and again, until there are a
million. Ten million are that recording played ten times, so they bring no new stacks.
An argument names a recording to use instead.
"""

import contextlib
import os
import pathlib
import shlex
import statistics
from collections.abc import Iterator

from selenium.webdriver.chrome.webdriver import WebDriver

import chromium
import measure
from chromium import run_script

MILLION = 1_000_000
RATE = 20_000
WIDTH, HEIGHT = 1440, 900
VIEWS = ("flame", "inverted", "functions")
# Where drags start and end, in parts of the heatmap's width: from most of it to a little.
DRAGS = ((0.15, 0.97), (0.2, 0.8), (0.5, 0.9), (0.3, 0.5), (0.6, 0.65))

# Leaves a promise of the ms from the next pointer movement until what it changed is on the screen.
TIME_NEXT_MOVE = """
    globalThis.followed = new Promise((done) => addEventListener("pointermove", (event) => {
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - event.timeStamp)));
    }, { once: true, capture: true }));
"""


def record_workloads() -> pathlib.Path:
    seconds = 1.03 * MILLION / RATE / min(len(measure.WORKLOADS), len(os.sched_getaffinity(0)))
    loops = (f"while {shlex.join(each.command)}; do :; done" for each in measure.WORKLOADS)
    script = "".join(f"timeout {seconds:.1f} sh -c {shlex.quote(loop)} & " for loop in loops)
    path = measure.new_path(".spool")
    options = ["-e", "cpu-clock", "-F", str(RATE), "-o", str(path)]
    measure.run([measure.UNSPOOL, "record", *options, "--", "sh", "-c", f"{script}wait"])
    return path


@contextlib.contextmanager
def browser() -> Iterator[WebDriver]:
    driver = chromium.start_chromium(WIDTH, HEIGHT)
    try:
        yield driver
    finally:
        driver.quit()


def time_opening(driver: WebDriver, page: pathlib.Path, samples: int) -> float:
    driver.get("about:blank")
    driver.get(page.as_uri())
    drawn: float = driver.execute_async_script(chromium.WAIT_UNTIL_DRAWN)
    if shown_total(driver) != samples:
        raise measure.Failure(f"the page shows {shown_total(driver)} of {samples} samples")
    return drawn / 1000


def shown_total(driver: WebDriver) -> int:
    return int(run_script(driver, "return document.getElementById('total').title").split()[-1])


def time_drag(driver: WebDriver, start: float, end: float) -> float:
    box = run_script(driver, "return document.getElementById('heatmap').getBoundingClientRect()")

    def mouse(kind: str, place: float) -> None:
        point = {"x": box["left"] + place * box["width"], "y": box["top"] + box["height"] / 2}
        event = {"type": kind, "button": "left", "buttons": 1, "clickCount": 1, **point}
        driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    before = shown_total(driver)
    mouse("mousePressed", start)
    run_script(driver, TIME_NEXT_MOVE)
    mouse("mouseMoved", end)
    followed: float = driver.execute_async_script("followed.then(arguments[0])")
    if shown_total(driver) == before:
        raise measure.Failure("the page did not follow a drag")
    mouse("mouseReleased", end)
    return followed / 1000


def time_following(driver: WebDriver, view: str) -> str:
    run_script(driver, "location.hash = arguments[0]", f"view={view}")
    times = [time_drag(driver, *drag) for drag in DRAGS]
    return f"{measure.seconds(statistics.median(times))} ({measure.seconds(max(times))})"


def measure_page(driver: WebDriver, recording: pathlib.Path, samples: int) -> list[str]:
    longer, page = measure.new_path(".spool"), measure.new_path(".html")
    measure.run([measure.BUILD / "tests/repeat_recording", recording, str(samples)], stdout=longer)
    made = measure.run([measure.UNSPOOL, "view", longer, "-o", page])
    openings = [time_opening(driver, page, samples) for _ in range(3 if samples == MILLION else 1)]
    return [
        measure.size(page.stat().st_size),
        measure.seconds(made.wall),
        measure.size(made.peak_memory),
        measure.seconds(statistics.median(openings)),
        *(time_following(driver, view) for view in VIEWS),
    ]


def main(arguments: list[str]) -> None:
    recording = pathlib.Path(arguments[0]) if arguments else record_workloads()
    with browser() as driver:
        columns = [measure_page(driver, recording, samples) for samples in (MILLION, 10 * MILLION)]
        version = driver.capabilities["browserVersion"]
    labels = ["page", "unspool view: time", "unspool view: peak memory", "opening, until drawn"]
    labels += [f"following a drag, {view}: median (worst)" for view in VIEWS]
    measure.print_table(
        f"The viewer, from {measure.info(recording)['samples']:,} recorded samples, "
        f"in Chromium {version} without a GPU",
        ["", "1,000,000 samples", "10,000,000 samples"],
        zip(labels, *columns),
    )
