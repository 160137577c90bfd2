"""The HTML report of check and replay, in a headless browser."""
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from support.browser import find_elements, compute_luminance
from support.reports import (CONTROL_CHARACTERS, DEADLOCK, EXAMPLES, FIXED, LOST_UPDATE, MARKUP,
                             build_scenario_containing, write_file)
from support import run_pgtangle

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int);\nINSERT INTO t VALUES (1, 0), (2, 0), (3, 0);\n"


@pytest.fixture
def open_report(browser, tmp_path):
    def load_page(*arguments, status=1, width=1280):
        page = tmp_path / "report.html"
        page.write_text(run_pgtangle(*arguments, "--format", "html", status=status).stdout)
        browser.set_window_size(width, 900)
        browser.get(page.as_uri())
        assert not browser.get_log("browser")

    return load_page


def get_texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector)


def press_keys(browser, *keys):
    webdriver.ActionChains(browser).send_keys(*keys).perform()


def get_panel_texts(browser, selector):
    return get_texts(browser, f".step-detail:not([hidden]) {selector}")


def get_arrow_rows(browser, selector):
    """Returns the 1-based numbers of the rows at whose step boxes each arrow starts and ends."""
    return sorted(browser.execute_script("""
        const boxes = [...document.querySelectorAll('.step')].map(box => box.getBoundingClientRect());
        return [...document.querySelectorAll(arguments[0] + ' > path:first-child')].map(path =>
            [0, path.getTotalLength()].map(length => {
                const {x, y} = path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
                return 1 + boxes.findIndex(
                    box => box.top < y && y < box.bottom && box.left - 12 < x && x < box.right + 12);
            }))""", selector))


def text_fits_step_boxes(browser):
    return browser.execute_script("""return [...document.querySelectorAll('.step ~ text')].every(text => {
        const bounds = text.getBoundingClientRect(), box = text.parentNode.firstChild.getBoundingClientRect();
        return bounds.right <= box.right && bounds.bottom <= box.bottom })""")


def test_deadlock_shows_locks_and_waits(browser, open_report):
    open_report("replay", DEADLOCK, "--schedule", "ana:2,bo:3,ana")
    assert get_texts(browser, ".finding .lane text") == ["ana", "bo"]
    assert get_arrow_rows(browser, ".finding .arrow.bad") == [[5, 2], [6, 4]]
    assert get_texts(browser, ".finding .step-detail:not([hidden]) li") == [
        "holds row accounts(id=1) FOR NO KEY UPDATE, since step 2", "waits for row accounts(id=2), held by bo",
        "holds row accounts(id=2) FOR NO KEY UPDATE, since step 4", "waits for row accounts(id=1), held by ana"]
    assert not find_elements(browser, "[src], link, [href]:not([href^='#'])")
    assert text_fits_step_boxes(browser)


def test_a_race_shows_the_rows_read_and_the_missed_write(browser, open_report):
    open_report("replay", LOST_UPDATE, "--schedule", "ana:3,bo:3,ana,bo")
    lines = get_texts(browser, ".finding .step ~ text")
    assert lines.count("→ balance=100") == 2 and lines.count("locks row accounts(id=1) FOR NO KEY UPDATE") == 2
    assert get_arrow_rows(browser, ".finding .arrow.miss") == [[5, 3]]
    assert get_arrow_rows(browser, ".finding .arrow.warn") == [[6, 3]]
    assert "waits for row accounts(id=1), held by ana" in lines
    assert "+ accounts(id=1, balance=120)" in find_elements(browser, ".evidence")[0].text


def test_stepping_by_keyboard_and_mouse(browser, open_report):
    open_report("check", DEADLOCK)
    rows = find_elements(browser, ".row")
    press_keys(browser, Keys.TAB, Keys.HOME, Keys.LEFT)
    assert get_panel_texts(browser, "pre") == ["BEGIN"] and not get_panel_texts(browser, ".lock")
    assert len(find_elements(browser, ".row.later")) == len(rows) - 1
    assert len(find_elements(browser, ".arrow.later")) == 2
    press_keys(browser, Keys.RIGHT)
    assert get_panel_texts(browser, "h3")[0].startswith("Step 2:") and len(get_panel_texts(browser, ".lock")) == 1
    press_keys(browser, Keys.END, Keys.DOWN)
    assert find_elements(browser, ".current") == rows[-1:] and not find_elements(browser, ".later")
    rows[2].click()
    find_elements(browser, "button")[1].click()
    assert find_elements(browser, ".current") == [rows[3]]


def test_without_scripts_the_failure_is_shown(browser, open_report):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        open_report("check", DEADLOCK)
        assert "ERROR 40P01" in find_elements(browser, ".panel")[0].text
        assert "40P01" in find_elements(browser, ".lanes")[0].text
        assert not find_elements(browser, "button")[0].is_displayed()
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


HELD_LOCKS_AFTER_STATEMENT = [
    ("BEGIN", []),
    ("UPDATE t SET n = 1 WHERE id = 9", []),
    ("UPDATE t SET n = 1 WHERE id = 1", ["row t(id=1)"]),
    ("SAVEPOINT one", ["row t(id=1)"]),
    ("SELECT * FROM t WHERE id = 2 FOR SHARE", ["row t(id=1)", "row t(id=2)"]),
    ("SAVEPOINT two", ["row t(id=1)", "row t(id=2)"]),
    ("SELECT pg_advisory_lock(7)", ["advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("LOCK t IN SHARE MODE", ["advisory lock 7", "row t(id=1)", "row t(id=2)", "table t"]),
    ("ROLLBACK TO two", ["advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("RELEASE two", ["advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("SELECT 1 / 0", ["advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("ROLLBACK TO one", ["advisory lock 7", "row t(id=1)"]),
    ("UPDATE t SET n = 2 WHERE n = 0 AND id < 3", ["advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("UPDATE t SET n = 3 WHERE id = 2", ["advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("INSERT INTO t SELECT generate_series(11, 20)", ["10 keys of t", "advisory lock 7", "row t(id=1)", "row t(id=2)"]),
    ("COMMIT", ["advisory lock 7"]),
    ("SELECT pg_advisory_unlock(7)", []),
]


def test_held_locks_after_each_statement_match_the_server(browser, open_report, tmp_path):
    script = "".join(f"{sql};\n" for sql, _ in HELD_LOCKS_AFTER_STATEMENT)
    path = write_file(tmp_path, f"{TABLE}-- @actor a\n{script}-- @actor b\nSELECT 1;")
    open_report("replay", path, "--schedule", "a", status=0)
    for index, (sql, expected_locks) in enumerate(HELD_LOCKS_AFTER_STATEMENT):
        shown_locks = get_texts(browser, f".step-detail:nth-child({index + 1}) .actor-0 .lock")
        assert sorted(shown_locks) == [f"holds {lock}" for lock in expected_locks], sql


def test_markup_is_escaped(browser, open_report, tmp_path):
    scenario = build_scenario_containing(MARKUP + CONTROL_CHARACTERS)
    open_report("check", write_file(tmp_path, scenario, "<img src=x>.sql"))
    assert not find_elements(browser, "img") and len(find_elements(browser, "script")) == 1
    assert len(find_elements(browser, ".finding")) == len(find_elements(browser, ".current")) > 0
    assert any(sql.startswith(f"SELECT $${MARKUP}") for sql in get_texts(browser, ".step-detail pre"))
    assert "<img src=x>.sql" in browser.title and "</svg></pre>" in "".join(get_texts(browser, ".lanes text"))
    assert text_fits_step_boxes(browser)


def test_eight_actors_and_long_statements(browser, open_report, tmp_path):
    actors = "".join(f"-- @actor a_rather_long_name_for_an_actor_{number}\n" for number in range(8))
    sql = f"SELECT '{'W' * 900}' AS wide, {'1, ' * 300}2"
    open_report("replay", write_file(tmp_path, f"{TABLE}{actors}{sql};"), "--schedule",
                "a_rather_long_name_for_an_actor_0", status=0)
    assert len(find_elements(browser, ".lane")) == 8 and text_fits_step_boxes(browser)
    assert get_panel_texts(browser, "pre") == [sql]
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_several_scenarios_and_levels(browser, open_report):
    open_report("check", DEADLOCK, FIXED, "missing.sql", status=2)
    assert browser.title == "1 passed, 1 failed, 1 not checked"
    assert get_texts(browser, ".summary .badge") == ["fail", "pass", "error"]
    find_elements(browser, ".summary a")[2].click()
    assert "No such file" in find_elements(browser, ":target")[0].text
    open_report("check", "--isolation", "all", LOST_UPDATE)
    assert get_texts(browser, ".summary b") == ["The weakest level that passes is repeatable read."]
    open_report("check", "--max-runs", 1, FIXED, status=3)
    assert get_texts(browser, ".badge") == ["incomplete"]
    assert "raise --max-runs" in get_texts(browser, ".search-summary")[0]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_are_legible_on_a_narrow_screen(browser, open_report, scheme):
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                            {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
    open_report("check", DEADLOCK, EXAMPLES / "last-seat/double-cancel.bug.sql", width=500)
    background_luminance = compute_luminance(find_elements(browser, ".step")[0].value_of_css_property("fill"))
    assert (background_luminance > 0.5) == (scheme == "light")
    for name in ("sql", "dim", "lock", "good", "warn", "bad", "miss", "margin"):
        text_color = find_elements(browser, f".lanes text.{name}")[0].value_of_css_property("fill")
        text_luminance = compute_luminance(text_color)
        darker, lighter = sorted([background_luminance, text_luminance])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, name
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
