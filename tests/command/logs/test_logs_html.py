"""The HTML report of `pgtangle logs`, in a headless browser."""
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from support.browser import find_elements, compute_luminance
from support import run_pgtangle
from support.logs import SAMPLES, format_deadlock, format_statements

MARKUP = "</text></svg></pre><img src=x onerror=alert(1)><script>alert(2)</script>&amp;{{body}}\"'"


@pytest.fixture
def load_report(browser, tmp_path):
    def load_page(*arguments, width=1100, **options):
        page = tmp_path / "report.html"
        page.write_text(run_pgtangle("logs", "--format", "html", *arguments, status=1, **options).stdout)
        browser.set_window_size(width, 900)
        browser.get(page.as_uri())

    return load_page


def test_groups_cycles_and_charts(browser, load_report):
    load_report(SAMPLES / "pg18-allstatements.log")
    assert [tile.text for tile in find_elements(browser, ".tile b")] == ["15", "2", "17", "1"]
    assert len(find_elements(browser, "#deadlocks article svg.cycle")) == 14
    assert len(find_elements(browser, "#deadlocks tbody tr")) == 14
    assert len(find_elements(browser, "#deadlocks-11 rect.process")) == 3
    assert sum(int(title.get_attribute("textContent").split()[0])
               for title in find_elements(browser, "#deadlocks > .chart rect title")) == 15
    assert not find_elements(browser, "[src], link, [href]:not([href^='#'])")
    assert browser.execute_script("""return [...document.querySelectorAll('svg.cycle text')].every(
        text => text.getBoundingClientRect().right <= text.ownerSVGElement.getBoundingClientRect().right)""")


def test_markup_is_escaped(browser, load_report):
    sql = f"UPDATE t SET n = $${MARKUP}$$ WHERE id = 1"
    load_report("--values", input=format_statements(12, "BEGIN", sql) + format_deadlock(
        sql, context='while updating tuple (0,1) in relation "<img src=x>"'))
    assert not find_elements(browser, "img, script")
    assert sql in [block.get_attribute("textContent") for block in find_elements(browser, "pre")]
    assert "<img src=x" in find_elements(browser, "svg .sql")[0].text
    assert "<img src=x>" in find_elements(browser, "dl")[0].text


def test_the_keyboard_reaches_a_group_and_its_statements(browser, load_report):
    def activate_with_keyboard(label):
        for _ in range(20):
            webdriver.ActionChains(browser).send_keys(Keys.TAB).perform()
            if browser.switch_to.active_element.text == label:
                return webdriver.ActionChains(browser).send_keys(Keys.ENTER).perform()
        pytest.fail(f"Tab does not reach {label}")

    load_report(SAMPLES / "pg18-default.log")
    activate_with_keyboard("a shared row lock upgraded")
    visible = "return document.querySelector('#deadlocks-3 li pre').checkVisibility()"
    assert not browser.execute_script(visible)
    activate_with_keyboard("The waits, with whole statements")
    assert browser.execute_script(visible)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_are_legible_on_a_narrow_screen(browser, load_report, scheme):
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                            {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
    load_report(SAMPLES / "pg18-allstatements.log", width=500)
    card = compute_luminance(find_elements(browser, ".card")[0].value_of_css_property("background-color"))
    assert (card > 0.5) == (scheme == "light")
    for selector, name in [("h3", "color"), ("dt", "color"), (".count", "color"), ("svg .dim", "fill")]:
        dark, light = sorted([card, compute_luminance(find_elements(browser, selector)[0].value_of_css_property(name))])
        assert (light + 0.05) / (dark + 0.05) >= 4.5, selector
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
