"""tools/compare_with_stress.py, the differential test of `check` against `stress`.

`check` must reach every outcome that unscheduled `stress` rounds produce.
"""
import importlib
import re
import subprocess
import sys

import pytest

from support import BINDIR, PGTANGLE, ROOT

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0);"
READ_TWICE = ("CREATE FUNCTION read_twice() RETURNS int LANGUAGE plpgsql AS $$DECLARE n int; BEGIN "
              "SELECT sum(v) INTO n FROM t; RETURN n + 10 * (SELECT sum(v) FROM t); END$$;")
UPSERT = "INSERT INTO t VALUES {} ON CONFLICT (id) DO UPDATE SET v = t.v + 1;"


@pytest.fixture
def compare_with_stress(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module("compare_with_stress")


def test_stress_of_generated_scenarios_agrees_with_check(tmp_path):
    process = subprocess.run([sys.executable, "-B", ROOT / "tools/compare_with_stress.py", "--pgtangle", PGTANGLE,
                              "--pg-bindir", BINDIR, "--keep", tmp_path, "--count=8", "--rounds=40",
                              "--max-orders=20"], capture_output=True, text=True)
    assert process.returncode == 0, (process.stdout, process.stderr, [path.read_text() for path in tmp_path.iterdir()])
    assert int(re.search(r"(\d+) agreed", process.stdout)[1]) >= 6


@pytest.mark.parametrize("statements", [
    [UPSERT.format("(1, 0), (2, 0)"), UPSERT.format("(2, 0), (1, 0)")],
    ["SELECT read_twice();", "UPDATE t SET v = 1 WHERE id = 1;"],
], ids=["upserts", "function"])
def test_stress_exposes_a_check_without_pauses(compare_with_stress, statements):
    scenario = compare_with_stress.Scenario("fixed", (TABLE, READ_TWICE),
                                            tuple((statement,) for statement in statements))
    pgtangle = compare_with_stress.Pgtangle(str(PGTANGLE), str(BINDIR))

    def get_verdict(has_pauses):
        comparison = compare_with_stress.StressComparison(pgtangle, max_runs=1500, round_count=200,
                                                          has_pauses=has_pauses)
        return comparison.compare_scenario(scenario).verdict

    assert get_verdict(has_pauses=False) == "missed an outcome"
    assert get_verdict(has_pauses=True) == "agreed"
