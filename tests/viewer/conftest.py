import random

import pytest

from support import scripted_recording as model
from support.page import HEIGHT, WIDTH, Page, chromium
from support.product import unspool
from support.scripted_recording import Code, Script, Thread

MS = 1_000_000
MAIN = Code("main", "src/main.c", 10)
PARSE = Code("parse", "src/parse.c", 20)
PARSE_AGAIN = Code("parse", "src/parse.c", 31)
TOKEN = Code("next_token", "src/lex.c", 7, inlined=(("peek", "src/lex.h", 3),))
RENDER = Code("render", "src/render.c", 40)
INDEX = Code("Row::operator[](int)", "src/row.h", 5)
COPY = Code("memcpy", binary="/lib/libc.so.6")
SCRIPT = Code("JS:onClick", binary="[jit]", kind=model.JIT)
READ = Code("ksys_read", binary="[kernel]", kind=model.KERNEL)
SCHEDULE = Code("schedule", binary="[kernel]", kind=model.KERNEL)
IDLE = Code("do_idle", binary="[kernel]", kind=model.KERNEL)

PARSING = [[MAIN, PARSE], [MAIN, PARSE, TOKEN], [MAIN, PARSE_AGAIN, PARSE_AGAIN, PARSE, COPY]]
RENDERING = [[MAIN, RENDER], [MAIN, RENDER, INDEX], [MAIN, RENDER, COPY], [MAIN, RENDER, SCRIPT]]


def write_shop(path, first_pid, parsing_seconds):
    """Twelve seconds in which a shop parses and then renders, beside a backup and an idle CPU."""
    chance = random.Random(first_pid)
    script = Script()
    script.property("command", "shop --open")
    clock = script.event("cpu-clock", model.CLOCK, frequency=250)
    misses = script.event("cache-misses", model.COUNTER)
    off_cpu = script.event("off-cpu", model.OFF_CPU)
    shop = Thread(first_pid, first_pid, "shop", "shop")
    workers = [Thread(first_pid, first_pid + n, "worker", "shop") for n in (1, 2)]
    backup = Thread(first_pid + 100, first_pid + 100, "zip", "zip")

    for tick in range(3000):
        time = tick * 4 * MS + (chance.randrange(MS) if tick else 0)
        stacks = PARSING if time < parsing_seconds * 1000 * MS else RENDERING
        script.sample(clock, time, 4 * MS, shop, chance.choice(stacks))
        if tick % 5 == 0:
            script.sample(misses, time + 7, chance.randrange(9000), shop, chance.choice(stacks))
            script.sample(clock, time + 1, 4 * MS, chance.choice(workers), [MAIN, READ])
        if tick % 10 == 0:
            script.sample(clock, time + 2, 4 * MS, backup, [COPY], status=model.MAX_DEPTH)
        if 1000 <= tick < 1500:
            script.sample(clock, time + 3, 4 * MS, Thread(0, 0, "swapper", "swapper"), [IDLE],
                          idle=True)
        if tick % 100 == 50:
            length = chance.randrange(150 * MS)
            script.sample(off_cpu, time, length, workers[0], [MAIN, READ, SCHEDULE], wait=model.IO)
    script.sample(off_cpu, 1500 * MS + 17, 8000 * MS, backup, [SCHEDULE], wait=model.SLEEPING)
    script.note(model.LOSS, 2510 * MS, count=37)
    script.note(model.THROTTLE, 4310 * MS)
    script.note(model.UNTHROTTLE, 4810 * MS)
    script.note(model.MARK, 6510 * MS, text="cache warm")
    script.note(model.CHANGE, 9510 * MS, text="set-rate cpu-clock 250")
    return script.write(path)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("viewer") / "shop.spool", 100, parsing_seconds=6)


@pytest.fixture(scope="session")
def older_shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("viewer") / "older.spool", 500, parsing_seconds=9)


@pytest.fixture(scope="session")
def shop_html(shop):
    unspool("view", shop, "-o", shop.with_suffix(".html"))
    return shop.with_suffix(".html")


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    driver = chromium.start_chromium(WIDTH, HEIGHT, keeps_logs=True)
    try:
        page = Page(driver, tmp_path_factory.mktemp("downloads"))
        driver.get("about:blank")
        yield page
    finally:
        driver.quit()


@pytest.fixture
def page(browser):
    """Whatever a test does, the page must log no error and ask for nothing but its own file."""
    browser.take_requests()
    browser.take_errors()
    yield browser
    assert browser.take_errors() == []
    requests = browser.take_requests()
    assert requests, "the log of requests must at least hold the page"
    assert [url for url in requests if not (url.startswith("file:") and ".html" in url)] == []


@pytest.fixture
def shop_page(page, shop_html):
    return page.open(shop_html)


@pytest.fixture
def view(page, tmp_path):
    """Makes a page with these arguments, and opens it."""

    def make_and_open(*arguments, fragment="", status=0):
        unspool("view", *arguments, "-o", tmp_path / "page.html", status=status)
        return page.open(tmp_path / "page.html", fragment)

    return make_and_open
