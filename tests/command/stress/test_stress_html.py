"""The HTML report of `pgtangle stress`, in a headless browser."""
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from support.browser import find_elements, compute_luminance
from support.reports import MARKUP
from support import run_pgtangle
from test_stress import BOTH_UPDATES_INVARIANT, OPPOSITE_LOCK_ORDER, LOST_UPDATE, SETUP

MARKUP_FILE_NAME = "<img src=x>&amp;.sql"


@pytest.fixture(scope="module")
def page(browser, server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stress")
    (directory / MARKUP_FILE_NAME).write_text(
        SETUP + OPPOSITE_LOCK_ORDER.replace(":other", f":other AND $x${MARKUP}$x$ > ''"))
    (directory / "lost.sql").write_text(SETUP + BOTH_UPDATES_INVARIANT.replace("both count", MARKUP) + LOST_UPDATE)
    (directory / "fixed.sql").write_text(SETUP + "-- @retry 3\n" + LOST_UPDATE.replace(
        "BEGIN;", "BEGIN ISOLATION LEVEL SERIALIZABLE;"))
    (directory / "report.html").write_text(run_pgtangle(
        "stress", "-d", server.conninfo(), "--format=html", "--rounds=4", "--deadlock-timeout=10", MARKUP_FILE_NAME,
        "lost.sql", "fixed.sql", status=1, cwd=directory).stdout)
    browser.set_window_size(500, 900)
    browser.get((directory / "report.html").as_uri())
    return browser


def get_texts(page, selector):
    return [element.get_attribute("textContent") for element in find_elements(page, selector)]


def test_comparison_table_and_charts(page):
    assert get_texts(page, "[aria-label=Comparison] td:nth-child(3)") == ["100%", "100%", "0%"]
    assert [bar.get_attribute("class") for bar in find_elements(page, ".plot a + svg")] == ["bad", "bad", "good"]
    assert max(float(bar.get_attribute("width")[:-1]) for bar in find_elements(page, ".plot a + svg rect")) == 100
    assert all(0 <= float(line.get_attribute("x1")[:-1]) <= float(line.get_attribute("x2")[:-1]) <= 100
               for line in find_elements(page, ".span line")) and len(find_elements(page, ".span")) == 3


def test_markup_is_escaped_and_no_resource_is_loaded(page):
    assert not find_elements(page, "img, script, link, [src], [href]:not([href^='#'])")
    assert get_texts(page, ".plot a")[0] == MARKUP_FILE_NAME
    assert MARKUP in get_texts(page, "pre")[0] and MARKUP in get_texts(page, "h3")[1]


def test_keyboard_navigation_reaches_a_result(page):
    webdriver.ActionChains(page).send_keys(Keys.TAB * 3, Keys.ENTER).perform()
    assert page.switch_to.active_element.text.startswith("lost.sql: 4 of 4 rounds went wrong")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_color_schemes_fit_a_narrow_screen(page, scheme):
    page.execute_cdp_cmd("Emulation.setEmulatedMedia",
                         {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
    card = find_elements(page, ".card")[0].value_of_css_property("background-color")
    assert (compute_luminance(card) > 0.5) == (scheme == "light")
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
