"""Flags, limits and bad input of pgtangle check."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.check import (SCENARIOS, TRANSFER, get_kinds, run_command, run_json_report, run_json_reports, run_search,
                           write_scenario)
from support import BINDIR, PGTANGLE, ROOT, run_pgtangle, wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 0);\n"
ACTORS = "-- @actor a\n-- @actor b\n"
ON_CALL = ROOT / "examples/on-call/read-committed.bug.sql"


@pytest.mark.parametrize("text, line, cause", [
    (TABLE + ACTORS + "SELECT 1;\nUPDAET t SET v = 1;\n", 6, "syntax error"),
    (TABLE + ACTORS + "BEGIN;\nUPDATE t SET w = 1;\nCOMMIT;\n", 6, 'column "w"'),
    (TABLE + ACTORS + "SELECT * FROM u;\n", 5, 'relation "u"'),
    (TABLE + ACTORS + "SELECT 'open;\n", 5, "never"),
    (TABLE + ACTORS + "SELECT v FROM t WHERE id = 3 \\gset\nUPDATE t SET v = :v;\n", 5, "\\gset"),
    (TABLE + "-- @invariant count\nSELECT count(*) FROM t;\n" + ACTORS + "SELECT 1;\n", 4, "not a boolean"),
    (TABLE + "-- @invariant rows\nSELECT true FROM t WHERE id = 3;\n" + ACTORS + "SELECT 1;\n", 3, "0 rows"),
    (TABLE + "-- @invariant typo\nSELECT true FROM u;\n" + ACTORS + "SELECT 1;\n", 4, 'relation "u"'),
    (TABLE + "INSERT INTO t VALUES (1, 1);\n" + ACTORS + "SELECT 1;\n", 3, "duplicate key"),
])
def test_error_has_location_cause_and_hint(tmp_path, text, line, cause):
    write_scenario(tmp_path, text)
    result = run_command("check", "scenario.sql", cwd=tmp_path, status=2)
    assert result.stderr.startswith(f"pgtangle: scenario.sql:{line}: ")
    assert cause in result.stderr and "\nHINT: " in result.stderr and not result.stdout


@pytest.mark.parametrize("flags", [["--isolation=snapshot"], ["--max-runs=0"], ["--timeout=0"], ["--jobs=0"],
                                   ["--shard=3/2"], ["--template=app"], ["--role=nobody_of_that_name"],
                                   ["--pg-bindir=/nonexistent"]])
def test_bad_flag(flags):
    result = run_pgtangle("check", ON_CALL, *flags, status=2)
    assert flags[0].partition("=")[0] in result.stderr and "\nHINT: " in result.stderr


def test_search_stopped_by_max_runs_is_incomplete():
    fixed = SCENARIOS / "cases/oversell.fixed.spec"
    required_runs = run_search(fixed, status=0)["runs"]
    assert run_search(fixed, "--max-runs", required_runs, status=0)["complete"]
    stopped_report = run_search(fixed, "--max-runs", required_runs - 1, status=3)
    assert (stopped_report["verdict"], stopped_report["complete"]) == ("incomplete", False)
    assert stopped_report["runs"] == required_runs - 1


@pytest.mark.parametrize("text", [TABLE + ACTORS + "SELECT pg_sleep(1000);\n",
                                  TABLE + ACTORS + "DO $$BEGIN LOOP END LOOP; END$$;\n",
                                  "SELECT pg_sleep(1000);\n" + ACTORS + "SELECT 1;\n",
                                  "-- @invariant slow\nSELECT pg_sleep(1000) IS NULL;\n" + ACTORS + "SELECT 1;\n"])
def test_timeout_stops_an_endless_statement(tmp_path, text):
    result = run_search(write_scenario(tmp_path, text), "--timeout=1", status=3, timeout=30)
    assert result["verdict"] == "incomplete" and "time" in result["interruption"]


def test_branches_on_an_uncontrolled_generator_are_incomplete(tmp_path):
    result = run_search(write_scenario(tmp_path, TABLE + ACTORS + "BEGIN;\n" + "".join(f"""
        SELECT get_bit(sha256(pg_current_xact_id()::text::bytea), {index}) = 0 AS is_selected \\gset
        \\if :is_selected
        UPDATE t SET v = v + 1;
        \\endif
    """ for index in range(12)) + "COMMIT;\n"), "--allow=anomaly", status=3)
    assert "behave differently" in result["interruption"]


def test_killed_backend_is_an_error(tmp_path):
    path = write_scenario(tmp_path, "CREATE PROCEDURE sleep() LANGUAGE sql AS 'SELECT pg_sleep(1000)';\n"
                          + ACTORS + "CALL sleep();\n")
    with subprocess.Popen([PGTANGLE, "check", "--pg-bindir", BINDIR, path], stderr=subprocess.PIPE, text=True) as check:
        def list_children(pid):
            return [int(child) for task in Path(f"/proc/{pid}/task").glob("*/children")
                    for child in task.read_text().split()]

        def find_sleeping_backend():
            descendants = list_children(check.pid)
            for pid in descendants:
                try:
                    descendants += list_children(pid)
                    if Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0 ").endswith(b"CALL"):
                        return pid
                except OSError:
                    pass

        os.kill(wait_until(find_sleeping_backend), signal.SIGKILL)
        assert check.wait(30) == 2
        assert "server" in check.stderr.read()


def test_retry_and_allow(tmp_path):
    assert get_kinds(run_search(ON_CALL, "--isolation=serializable", status=1)) == ["error"]
    assert run_search(ON_CALL, "--isolation=serializable", "--retry=3", status=0)["notes"] == []
    report = run_search(ON_CALL, "--isolation=serializable", "--allow=40001", status=0)
    assert get_kinds(report, "notes") == ["error"]
    path = write_scenario(tmp_path, TRANSFER)
    assert get_kinds(run_search(path, "--retry=3", status=1)) == ["deadlock"]
    assert get_kinds(run_search(path, "--allow=deadlock", status=0), "notes") == ["deadlock"]


def test_isolation_all_names_the_weakest_level():
    result = run_json_reports("--no-fixes", ON_CALL, "--isolation=all", "--retry=3")
    assert [level_report["verdict"] for level_report in result] == ["fail", "fail", "pass"]
    process = run_command("check", "--no-fixes", ON_CALL, "--isolation=all", "--retry=3")
    assert "weakest level that passes is serializable" in process.stdout


def test_strict_fails_on_non_serializable_results():
    path = SCENARIOS / "traps/read_for_display.sql"
    assert get_kinds(run_search(path, status=0), "notes") == ["anomaly"]
    assert get_kinds(run_search(path, "--strict", status=1)) == ["anomaly"]


def test_each_invariant_that_can_break_is_a_finding():
    result = run_search(ON_CALL, "--invariant", "SELECT bool_or(on_call) FROM shifts",
                        "--invariant", "SELECT true")
    assert [finding["invariant"] for finding in result["findings"]] == ["someone is on call",
                                                                        "SELECT bool_or(on_call) FROM shifts"]


def test_role_is_subject_to_row_security(tmp_path):
    path = write_scenario(tmp_path, """
        CREATE ROLE clerk;
        CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (1, 0), (2, 0);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY first_row ON t USING (id = 1);
        GRANT ALL ON t TO clerk;
        -- @actor a first=1 second=2
        -- @actor b first=2 second=1
        BEGIN;
        UPDATE t SET v = v + 1 WHERE id = :first;
        UPDATE t SET v = v + 1 WHERE id = :second;
        COMMIT;
    """)
    assert [level_report["verdict"] for level_report in run_json_reports(path, path)] == ["fail", "fail"]
    assert run_search(path, "--role=clerk")["verdict"] == "pass"


def test_only_listed_permutations_run(tmp_path):
    spec = (SCENARIOS / "cases/opposite_row_order.bug.spec").read_text()
    steps = [line.split()[1] for line in spec.splitlines() if line.startswith("step ")]
    first, second = steps[:4], steps[4:]
    serial = f"{spec}\npermutation {' '.join(steps)}\n"
    result = run_search(write_scenario(tmp_path, serial, "a.spec"), status=0)
    assert result["runs"] == 1 and get_kinds(result, "scope") == ["permutations"]
    interleaved = " ".join(step for pair in zip(first, second) for step in pair)
    result = run_search(write_scenario(tmp_path, f"{serial}permutation {interleaved}\n", "a.spec"), status=1)
    assert [finding["schedule"] for finding in result["findings"]] == ["permutation=2"]


def test_replay_of_valid_and_invalid_schedules(tmp_path):
    path = write_scenario(tmp_path, TRANSFER)
    assert len(run_json_report(path, "--schedule=ana:4,bo:4", command="replay", status=0)["timeline"]) == 8
    assert get_kinds(run_json_report(path, "--schedule=ana:5,bo", command="replay", status=0), "notes") == ["schedule"]
    assert 'no actor "cy"' in run_command("replay", path, "--schedule=ana,cy", status=2).stderr


def test_isolation_flag_overrides_the_level_in_the_sql(tmp_path):
    path = write_scenario(tmp_path, TABLE + """
        CREATE TABLE gaps (gap int);
        -- @invariant the last two reads agree
        SELECT gap = 0 FROM gaps;
        -- @actor reader
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        SELECT v FROM t;
        SELECT v AS second FROM t \\gset
        SELECT v AS third FROM t \\gset
        INSERT INTO gaps VALUES (:third - :second);
        COMMIT;
        -- @actor writer
        UPDATE t SET v = 1;
    """)
    assert get_kinds(run_search(path)) == []
    assert get_kinds(run_search(path, "--isolation=read-committed")) == ["invariant"]


def test_write_that_misses_its_rows_is_an_anomaly(tmp_path):
    result = run_search(write_scenario(tmp_path, """
        CREATE TABLE tokens (token text);
        INSERT INTO tokens VALUES ('old');
        -- @actor rotate
        WITH gone AS (DELETE FROM tokens RETURNING 1) INSERT INTO tokens SELECT 'new' FROM gone;
        -- @actor revoke
        DELETE FROM tokens;
    """), status=1)
    assert get_kinds(result) == ["anomaly"]
    assert get_kinds(run_search(SCENARIOS / "traps/version_check.sql"), "notes") == []
