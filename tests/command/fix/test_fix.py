"""`pgtangle fix` on scenario files, and the fixes that `pgtangle check` verifies."""
import os
import subprocess

import pytest

from support import ROOT
from support.check import SCENARIOS, TRANSFER, run_command, run_json_report, run_json_reports, write_scenario

EXAMPLES = ROOT / "examples"
ON_CALL = EXAMPLES / "on-call/read-committed.bug.sql"
TWO_ACTORS = "-- @actor a\n-- @actor b\n"
COUNTER = "CREATE TABLE counters (id int PRIMARY KEY, value int);\nINSERT INTO counters VALUES (1, 0), (2, 0);\n"
INCREMENT = """SELECT value + 1 AS next FROM counters c WHERE c.id = 1 \\gset
UPDATE counters SET value = :next WHERE id = 1;
"""
SIGN_UP = """CREATE TABLE users (email text);
-- @invariant one user
SELECT count(*) = 1 FROM users;
-- @actor a email=Kim@example.org
-- @actor b email=kim@example.org
SELECT NOT EXISTS (SELECT FROM users WHERE lower(email) = lower(:'email')) AS is_free \\gset
\\if :is_free
  INSERT INTO users VALUES (:'email');  -- the race
\\endif
"""

# For each strategy: a scenario's text or file, and a part of the fixed text.
STRATEGY_CASES = {
    "lock_order": (TRANSFER, "WHERE id IN (:from, :to) ORDER BY id FOR NO KEY UPDATE;\nUPDATE"),
    "weaker_lock": (EXAMPLES / "deadlocks/child-then-parent.bug.sql", "FOR NO KEY UPDATE"),
    "stronger_lock": (SCENARIOS / "cases/share_then_update.bug.spec", "FOR NO KEY UPDATE"),
    "advisory_order": (EXAMPLES / "deadlocks/advisory.bug.sql", "unnest(ARRAY[:payer, :payee]) AS key ORDER BY key"),
    "table_order": (EXAMPLES / "deadlocks/migration.bug.sql", "LOCK TABLE accounts, ledger IN ACCESS EXCLUSIVE MODE"),
    "atomic_update": (EXAMPLES / "anomalies/lost-update.sql", "SET balance = balance + :amount"),
    "one_snapshot": (EXAMPLES / "anomalies/read-skew.sql", "BEGIN ISOLATION LEVEL REPEATABLE READ"),
    "upsert": (SCENARIOS / "cases/check_then_insert_unique.bug.spec", "ON CONFLICT DO NOTHING"),
    "parent_lock": (EXAMPLES / "last-seat/counting-trigger.bug.sql", "SELECT 1 FROM shows WHERE id = 1 FOR"),
    "retry": (EXAMPLES / "on-call/no-retry.bug.sql", "-- @retry 5\n-- @actor"),
    "serializable": (ON_CALL, "BEGIN ISOLATION LEVEL SERIALIZABLE"),
    "global_lock": (SCENARIOS / "cases/outbox_sequence_gap.bug.spec", "pg_advisory_xact_lock(hashtext('global lock'))"),
    "unlock": (SCENARIOS / "verdicts/forgotten_unlock.sql", "SELECT pg_advisory_unlock(7);\n-- @actor tidy"),
    "key_lock": (SIGN_UP, "|| lower(:'email')));\nSELECT NOT EXISTS"),
    "locking_read": (COUNTER + TWO_ACTORS + INCREMENT,
                     "BEGIN;\nSELECT value + 1 AS next FROM counters c WHERE c.id = 1 FOR NO KEY UPDATE \\gset\n"
                     "UPDATE counters SET value = :next WHERE id = 1;\nCOMMIT;\n"),
    "sorted_rows": (COUNTER + """-- @actor a first=1 second=2
-- @actor b first=2 second=1
INSERT INTO counters VALUES (:first, 1), (:second, 1) ON CONFLICT (id) DO UPDATE SET value = counters.value + 1;
""", "AS new_rows ORDER BY new_rows ON CONFLICT"),
    "lock_scope": (COUNTER + """CREATE TABLE labels (id int PRIMARY KEY, name text);
INSERT INTO labels VALUES (1, 'x');
-- @actor a
BEGIN;
SELECT * FROM labels l JOIN counters c USING (id) FOR UPDATE;
UPDATE labels SET name = 'y' WHERE id = 1;
COMMIT;
-- @actor b
BEGIN; UPDATE counters SET value = 1 WHERE id = 1; UPDATE labels SET name = 'z' WHERE id = 1; COMMIT;
""", "FOR UPDATE OF l;"),
    # The lock must precede the savepoint, whose rollback would release it. The id and the time are generated.
    "row_lock": ("""CREATE TABLE pages (slug text PRIMARY KEY, id uuid DEFAULT gen_random_uuid(),
                    epoch numeric DEFAULT extract(epoch FROM clock_timestamp()));
INSERT INTO pages VALUES ('home');
""" + TWO_ACTORS + """BEGIN;
SAVEPOINT first_try;
INSERT INTO pages VALUES ('home');
ROLLBACK TO first_try;
INSERT INTO pages SELECT 'home-' || (count(*) + 1) FROM pages;
COMMIT;
""", "WHERE slug = 'home' FOR NO KEY UPDATE;\nSAVEPOINT"),
}


def run_fix(path, *flags, max_fixes=1, **options):
    return run_json_report(path, f"--max-fixes={max_fixes}", *flags, command="fix", **options)


@pytest.fixture(scope="module")
def fixes(tmp_path_factory):
    """Maps each strategy to its case's fix, with the `verdict` of a separate check of the fixed file."""
    directory = tmp_path_factory.mktemp("fixes")
    fixes_by_path = {}
    for strategy, (source, _) in STRATEGY_CASES.items():
        path = write_scenario(directory, source) if isinstance(source, str) else source
        [fix] = run_fix(path, status=0)["fixes"]
        fixes_by_path[write_scenario(directory, fix["scenario"], strategy + path.suffix)] = fix
    for (path, fix), report in zip(fixes_by_path.items(), run_json_reports(*fixes_by_path), strict=True):
        fix["verdict"] = report["verdict"]
    return {path.stem: fix for path, fix in fixes_by_path.items()}


@pytest.mark.parametrize("strategy", STRATEGY_CASES)
def test_narrowest_fix_passes(fixes, strategy):
    fix = fixes[strategy]
    assert (fix["strategy"], fix["verdict"]) == (strategy, "pass")
    assert STRATEGY_CASES[strategy][1] in fix["scenario"] and "@allow" not in fix["scenario"]


def test_added_commit_follows_the_branch(fixes):
    assert fixes["key_lock"]["scenario"].endswith("  -- the race\n\\endif\nCOMMIT;\n")


def test_alternatives_have_costs(tmp_path):
    alternatives = run_fix(write_scenario(tmp_path, SIGN_UP), max_fixes=2)["fixes"]
    assert [fix["strategy"] for fix in alternatives] == ["key_lock", "unique_index"]
    assert "CREATE UNIQUE INDEX ON users (lower(email));\n-- @invariant" in alternatives[1]["scenario"]
    assert all(fix["cost"]["rounds_per_second"] > 0 and fix["cost"]["attempts"] == 1 for fix in alternatives)


def test_two_bugs_get_two_changes(tmp_path):
    scenario = COUNTER + TRANSFER.replace("\n    ", "\n") + INCREMENT
    [fix] = run_fix(write_scenario(tmp_path, scenario))["fixes"]
    assert set(fix["strategy"].split("+")) == {"lock_order", "locking_read"}


def test_a_change_of_the_serial_results_is_rejected(tmp_path):
    """A unique index would allow one booking, where the application allows two."""
    report = run_fix(write_scenario(tmp_path, """
        CREATE TABLE bookings (room int);
        -- @invariant at most two
        SELECT count(*) <= 2 FROM bookings;
        -- @actor a
        -- @actor b
        -- @actor c
        INSERT INTO bookings SELECT 7 WHERE NOT EXISTS (SELECT FROM bookings WHERE room = 7 OFFSET 1);
    """), "--no-pauses", "--isolation=read-committed", max_fixes=2)
    assert [fix["strategy"] for fix in report["fixes"]] == ["key_lock"]
    assert {"strategy": "unique_index", "kind": "serial_result"} in report["rejected"]


def test_a_lock_on_a_status_is_not_offered_as_a_narrow_fix(tmp_path):
    """Every actor would lock the value 'open', whichever rows it uses."""
    report = run_fix(write_scenario(tmp_path, """
        CREATE TABLE tickets (status text);
        -- @actor a
        -- @actor b
        INSERT INTO tickets SELECT 'open' WHERE (SELECT count(*) FROM tickets WHERE status = 'open') < 1;
    """), "--isolation=read-committed")
    assert [fix["strategy"] for fix in report["fixes"]] == ["global_lock"]


def test_a_lock_on_a_shared_setting_is_not_offered_as_a_narrow_fix():
    report = run_fix(SCENARIOS / "verdicts/loop_reads_settings_then_locks.sql")
    assert report["fixes"] and not any("settings" in fix["fix_sql"] for fix in report["fixes"])


def test_diff_applies_to_a_file_with_crlf_and_a_byte_order_mark(tmp_path):
    path = tmp_path / "transfer.sql"
    path.write_bytes(b"\xef\xbb\xbf" + TRANSFER.replace("\n", "\r\n").encode())
    fixed_file = run_command("fix", "--max-fixes=1", path, status=0, text=False)
    diff = run_command("fix", "--max-fixes=1", "--diff", path, status=0, text=False)
    changed_lines = [line for line in diff.stdout.splitlines()[2:] if line[:1] in b"+-"]
    assert changed_lines == [b"+    SELECT 1 FROM accounts WHERE id IN (:from, :to) ORDER BY id FOR NO KEY UPDATE;"]
    assert fixed_file.stdout.replace(changed_lines[0][1:] + b"\r\n", b"") == path.read_bytes()
    assert fixed_file.stderr.startswith(b"FIXED ")


def test_nothing_to_fix():
    path = EXAMPLES / "deadlocks/transfer.fixed.sql"
    result = run_command("fix", "-j2", path, status=0)
    assert result.stdout == path.read_text() and "nothing to fix" in result.stderr


def test_a_bug_of_a_serial_order_has_no_fix():
    result = run_command("fix", SCENARIOS / "verdicts/broken_without_a_race.sql", status=1)
    assert not result.stdout and result.stderr.startswith("NO FIX ")


def test_included_statements_are_not_changed(tmp_path):
    write_scenario(tmp_path, INCREMENT, "increment.sql")
    path = write_scenario(tmp_path, COUNTER + TWO_ACTORS + "\\ir increment.sql\n")
    assert "in the scenario file itself" in run_command("fix", path, status=1).stderr
    [finding] = run_json_report(path)["findings"]
    assert finding["fix"] and finding["fix_verified"] is None


@pytest.mark.parametrize("flags, message", [
    ([ON_CALL], "one scenario"), (["--isolation=all"], "one scenario"), (["--max-fixes=0"], "at least 1"),
    (["--diff", "--format=json"], "--diff applies")])
def test_bad_usage(flags, message):
    assert message in run_command("fix", ON_CALL, *flags, status=2).stderr


def test_a_pipe_is_read_once(tmp_path):
    path = tmp_path / "pipe.sql"
    os.mkfifo(path)
    assert "not a regular file" in run_command("fix", path, status=2).stderr
    with subprocess.Popen(["cp", ON_CALL, path]):
        [finding] = run_json_report(path, status=1)["findings"]
    assert finding["fix_verified"] is None


def test_check_shows_only_the_fix_that_passed():
    """A lock on the doctor's own row and REPEATABLE READ are tried first, and fail."""
    [finding] = run_json_report(ON_CALL)["findings"]
    assert finding["fix_verified"] is True
    assert finding["fix_sql"] == "-- @retry 5\nBEGIN ISOLATION LEVEL SERIALIZABLE;  -- replaces line 10"
    text = run_command("check", ON_CALL, status=1).stdout
    assert "Verified" in text and "REPEATABLE READ" not in text and "FOR NO KEY UPDATE" not in text


def test_check_without_fixes_marks_its_advice_as_untried():
    assert "This fix is untried." in run_command("check", "--no-fixes", ON_CALL, status=1).stdout


def test_check_prints_no_fix_if_all_fail(tmp_path):
    """The session of `holder` keeps its lock until the end, under every candidate."""
    path = write_scenario(tmp_path, COUNTER + """-- @actor holder
DO $$BEGIN PERFORM pg_advisory_lock(1); UPDATE counters SET value = 1 WHERE id = 1; END$$;
-- @actor waiter
SELECT pg_advisory_xact_lock(1);
""")
    [finding] = run_json_report(path, status=1)["findings"]
    assert (finding["fix"], finding["fix_sql"], finding["fix_verified"]) == (None, None, None)
