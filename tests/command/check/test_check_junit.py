"""check --format junit, and the CI recipes of docs/reports.md."""
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from support.reports import (CONTROL_CHARACTERS, DEADLOCK, FIXED, LOST_UPDATE, MARKUP,
                             build_scenario_containing, write_file)
from support import BUILD, ROOT, run_pgtangle


def read_cases(xml):
    """Returns each test case's name, element and type, and asserts that the totals match them."""
    root = ElementTree.fromstring(xml)
    for totals in (root, root.find("testsuite")):
        assert [int(totals.get(name)) for name in ("tests", "failures", "errors")] == [
            len(root.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
    return [(case.get("name"), case[0].tag, case[0].get("type")) for case in root.iter("testcase")]


def run_junit_report(*arguments, status):
    return run_pgtangle("check", "--format", "junit", *arguments, status=status).stdout


def test_a_case_for_each_scenario(tmp_path):
    mistyped = write_file(tmp_path, "-- @actor a\n-- @actor b\nSELEKT 1;\n")
    xml = run_junit_report(DEADLOCK, mistyped, FIXED, "missing.sql", status=2)
    assert read_cases(xml) == [
        (str(DEADLOCK), "failure", "deadlock"), (str(mistyped), "error", "not_checked"),
        (str(FIXED), "system-out", None), ("missing.sql", "error", "not_checked")]
    root = ElementTree.fromstring(xml)
    assert root.find(".//failure").get("message") == "deadlock, rows locked in opposite order"
    assert "Replay: pgtangle replay" in root.find(".//failure").text
    assert f"{mistyped}:3" in root.find(".//error").text


def test_incomplete_is_never_a_pass():
    assert read_cases(run_junit_report("--max-runs", 1, FIXED, status=3)) == [(str(FIXED), "error", "incomplete")]


def test_an_allowed_finding_passes_and_is_listed():
    xml = run_junit_report("--allow", "deadlock", DEADLOCK, status=0)
    assert "allowed: deadlock" in ElementTree.fromstring(xml).find(".//system-out").text


def test_a_case_for_each_level():
    assert read_cases(run_junit_report("--isolation", "all", LOST_UPDATE, status=1)) == [
        (f"{LOST_UPDATE} at read committed", "failure", "invariant"),
        (f"{LOST_UPDATE} at repeatable read", "system-out", None),
        (f"{LOST_UPDATE} at serializable", "system-out", None)]


def test_without_a_server_every_case_is_an_error(tmp_path):
    result = run_pgtangle("check", "--format", "junit", "-d", f"host={tmp_path}", DEADLOCK, FIXED, status=2)
    assert [case[1] for case in read_cases(result.stdout)] == ["error", "error"]
    assert result.stderr.count("pgtangle: ") == 1


def test_markup_and_control_characters_are_escaped(tmp_path):
    scenario = write_file(tmp_path, build_scenario_containing(MARKUP + CONTROL_CHARACTERS), "<a b='\"&\udcff\n>.sql")
    root = ElementTree.fromstring(run_junit_report(scenario, status=1))
    assert {element.tag for element in root.iter()} == {"testsuites", "testsuite", "testcase", "failure"}
    assert MARKUP in root.find(".//failure").get("message") and MARKUP in root.find(".//failure").text


def test_programs_are_named_by_their_setup(tmp_path):
    setup = write_file(tmp_path, "CREATE TABLE t (n int);")
    xml = run_junit_report("--setup", setup, *["--actor", "psql -X -c 'TABLE t'"] * 2, status=0)
    assert read_cases(xml) == [(str(setup), "system-out", None)]


def test_each_shard_reports_a_scenario_whose_search_is_divided():
    report = run_junit_report("--shard", "2/2", DEADLOCK, status=1)
    assert read_cases(report) == [(str(DEADLOCK), "failure", "deadlock")]


@pytest.mark.parametrize("recipe", [0, 1], ids=["gitlab", "github"])
def test_the_ci_recipe(tmp_path, recipe):
    command = re.findall(r"- (?:run: )?(pgtangle check .*)", (ROOT / "docs/reports.md").read_text())[recipe]
    schema, separator, actors = DEADLOCK.read_text().partition("-- @actor")
    write_file(tmp_path, schema, "schema.sql")
    (tmp_path / "scenarios").mkdir()
    for name in "abcd":
        write_file(tmp_path / "scenarios", separator + (actors if name == "b" else " x\n-- @actor y\nTABLE accounts;"),
                   f"{name}.sql")
    shards = []
    for index in "123":
        status = subprocess.run(command.replace("${{ matrix.shard }}", f"{index}/3"), shell=True,
                                cwd=tmp_path,
                                env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}",
                                     "CI_NODE_INDEX": index, "CI_NODE_TOTAL": "3"}).returncode
        shards.append((status, [case[:2] for case in read_cases((tmp_path / "races.xml").read_text())]))
    assert shards == [(0, [("scenarios/a.sql", "system-out"), ("scenarios/d.sql", "system-out")]),
                      (1, [("scenarios/b.sql", "failure")]), (0, [("scenarios/c.sql", "system-out")])]
