"""The flame graph of `export --format svg`, used in a browser."""

import pytest
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from support.product import unspool

SHOWN = """[...document.querySelectorAll("g")].filter(box => !box.style.display).map(box =>
    [box.querySelector("text").textContent, +box.querySelector("rect").getAttribute("width")])"""
HINT = 'document.getElementById("hint").textContent'


def test_zoom_and_search(browser, tmp_path):
    stacks, image = tmp_path / "stacks", tmp_path / "flames.svg"
    stacks.write_text("a;main;walk;walk 3\na;main;walk;Row<int>::at(int) 1\na;main;]]>&b 96\n")
    unspool("export", stacks, "-o", image)
    driver = browser.driver
    driver.get(image.as_uri())
    driver.find_element(By.CSS_SELECTOR, 'g[data-weight="4"]').click()
    assert browser.evaluate(SHOWN)[-4:] == [
        ["main", 1180], ["walk", 1180], ["Row::at", 295], ["walk", 885],
    ]
    for pattern, share in ("^wa", "4.00%"), ("at(int", "1.00%"):
        driver.execute_script("const typed = arguments[0]; window.prompt = () => typed", pattern)
        ActionChains(driver).send_keys("/").perform()
        assert browser.evaluate(HINT).startswith(share)
    ActionChains(driver).send_keys(Keys.ESCAPE).perform()
    assert dict(browser.evaluate(SHOWN))["]]>&b"] == pytest.approx(1180 * 0.96)
    assert "%" not in browser.evaluate(HINT) and browser.take_errors() == []
