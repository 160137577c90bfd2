"""Every example gets the verdict that docs/examples.md gives it."""
import re
import subprocess

import pytest

from support.check import run_json_reports
from support import PGTANGLE, ROOT

EXAMPLES = ROOT / "examples"
ROWS = {name: [cell.strip() for cell in cells.split("|")] for name, cells in
        re.findall(r"^\| `(\S+\.sql)` \|(.*)\|$", (ROOT / "docs/examples.md").read_text(), re.MULTILINE)}
ANOMALIES = [name for name in ROWS if name.startswith("anomalies/")]
BUGS_AND_FIXES = [name for name in ROWS if name not in ANOMALIES]


def check_examples(*arguments, **options):
    return run_json_reports("--no-fixes", *arguments, cwd=EXAMPLES, **options)


def assert_verdict(report, documented):
    kind, _, cause = documented.partition(", ")
    assert report["complete"]
    assert report["verdict"] == ("pass" if kind == "pass" else "fail")
    assert {finding["kind"] for finding in report["findings"]} == {kind} - {"pass"}
    if cause:
        assert {finding["cause"] for finding in report["findings"]} == {cause}


@pytest.fixture(scope="module")
def reports_by_name():
    return {report["scenario"]: report for report in check_examples(*BUGS_AND_FIXES, status=1)}


def test_every_example_is_documented():
    directories = {name.split("/")[0] for name in ROWS}
    assert directories == {"deadlocks", "on-call", "last-seat", "anomalies"}
    assert set(ROWS) == {f"{directory}/{path.name}" for directory in directories
                         for path in (EXAMPLES / directory).iterdir()}


@pytest.mark.parametrize("name", BUGS_AND_FIXES)
def test_bug_or_fix(reports_by_name, name):
    assert (ROWS[name][0] == "pass") == name.endswith(".fixed.sql")
    assert_verdict(reports_by_name[name], ROWS[name][0])


@pytest.mark.parametrize("name", ANOMALIES)
def test_anomaly_at_each_level(name):
    for report, documented in zip(check_examples("--isolation=all", name), ROWS[name][1:], strict=True):
        assert_verdict(report, documented)


def test_lock_fixes_need_read_committed():
    for report in check_examples("--isolation", "repeatable read", "on-call/guard-row.fixed.sql",
                                 "on-call/advisory-lock.fixed.sql", status=1):
        assert_verdict(report, "invariant")


def test_demo():
    output = subprocess.run([EXAMPLES / "demo.sh", PGTANGLE], check=True, capture_output=True, text=True).stdout
    assert re.findall(r"^(FAIL|PASS)\b", output, re.MULTILINE) == ["FAIL"] * 3 + ["FAIL", "PASS", "FAIL", "PASS"]
    assert "withdraw: anomaly" in output and "transfer: deadlock" in output
    assert "deadlock" in output and "write skew" in output
