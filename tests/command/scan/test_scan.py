"""pgtangle scan, on small applications whose bugs and correct functions are known."""
import json
import os
import re
import shutil
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import BINDIR, ROOT, run_pgtangle
from support.programs import install_node_modules

SUITES = Path(__file__).parent / "suites"
ENVIRONMENT = {**os.environ, "PATH": f"{BINDIR}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
SHELL_DEADLOCK = 'deadlock "UPDATE accounts SET balance = balance - ? WHERE id = ?"'
# A candidate is a race that only recorded SQL shows, so the report lists it as unconfirmed.
SHELL_CANDIDATE = 'race "UPDATE counters SET value = ? WHERE id = ?"'
LIBRARY_STATEMENT = '"INSERT INTO "shop_region" ("code") VALUES (?)"'
ONE_WRITE = ["psql", "-Xq", "-c", "CREATE TABLE t AS SELECT 1 AS n", "-c", "UPDATE t SET n = n + 1 WHERE n > 0"]


def run_scan(directory, *arguments, status):
    return run_pgtangle("scan", "--pg-bindir", BINDIR, "--timeout=1d", *arguments, status=status, cwd=directory,
                        env=ENVIRONMENT)


def read_report(directory, *arguments, status):
    return json.loads(run_scan(directory, "--format", "json", *arguments, status=status).stdout)


def list_ids(report, field="findings"):
    return [finding["id"] for finding in report[field]]


def copy_suite(source, tmp_path):
    directory = shutil.copytree(source, tmp_path / "suite")
    if source.name.startswith("node"):
        (directory / "node_modules").symlink_to(install_node_modules())
    return directory


@pytest.mark.parametrize("name, arguments, operation_count, expected_ids", [
    ("django_shop", ["--", sys.executable, "manage.py", "test"], 4,
     [f"race {LIBRARY_STATEMENT}", "race shop/views.py:subscribe"]),
    ("orm_bank", ["--test-files", "^check_", "--", sys.executable, "-m", "pytest", "check_ledger.py"], 5,
     ["race ledger.py:count_download", "race ledger.py:count_visit", "race ledger.py:issue_card",
      "deadlock ledger.py:transfer"]),
    ("async_bank", ["--", sys.executable, "test_seats.py"], 2,
     ["race seats.py:leave_shift", "race seats.py:reserve_seat"]),
    ("node_service", ["--", "node", "--test"], 3, ["race service.mjs:addPoints", "race service.mjs:registerUser"]),
    ("node_queue", ["--", "node", "queue.test.ts"], 1, ["race queue.ts:Queue.claimJob"]),
    ("node_teams", ["--", "node test/first.cjs && node test/second.cjs"], 7,
     ["race teams.cjs:addLabel", "race teams.cjs:deleteEmptyRoom teams.cjs:joinRoom", "race teams.cjs:useInvitation"]),
    ("node_orm", ["--max-runs", 4, "--", "node", "tags.test.cjs"], 1, ["race tags.cjs:addTag"]),
    ("ruby_shop", ["--", "ruby", "shop_test.rb"], 7,
     ["race shop.rb:Coupon.redeem", "race shop.rb:Token.use", "race shop.rb:Trial.start", "race shop.rb:Member.join"]),
])
def test_bugs_are_reproduced_with_the_code(tmp_path, name, arguments, operation_count, expected_ids):
    report = read_report(copy_suite(SUITES / name, tmp_path), *arguments, status=1)
    assert list_ids(report) == expected_ids
    assert (report["suite_status"], report["operations"], report["recorded_operations"]) == (0, operation_count, 0)
    assert report["complete"] and not report["unconfirmed"]
    for finding in report["findings"]:
        assert finding["ran"] == "code" and finding["timeline"] and finding["fix"]
        # A binary parameter whose type is unknown would be shown as bytea.
        assert not any(r"E'\\x" in str(row["sql"]) for row in finding["timeline"])
        # `subject` names the finding's functions, or its SQL if a library sent the statement.
        functions = {name.split(".")[-1] for name in finding["subject"].split(" and ")} - {LIBRARY_STATEMENT}
        assert functions <= {location["function"] for location in finding["locations"]}


def test_baseline_recipe_fails_only_for_a_new_finding(tmp_path):
    directory = copy_suite(ROOT / "examples/scan", tmp_path)
    baseline = directory / "pgtangle.baseline"
    command = ["--", sys.executable, "test_bank.py"]
    run_scan(directory, "--baseline", baseline, "--update-baseline", *command, status=0)
    assert baseline.read_text().splitlines()[1:] == ["deadlock bank.py:transfer", "race bank.py:withdraw"]

    (directory / "bank.py").write_text("\n\n" + (directory / "bank.py").read_text())
    baseline.write_bytes(b"\xef\xbb\xbf# accepted\r\n\r\n  Deadlock bank.py:transfer \r\nrace bank.py:removed\r\n")
    output = run_scan(directory, "--baseline", baseline, "--format", "sarif", "--save-directory", "saved", *command,
                      status=1).stdout
    [run] = json.loads(output)["runs"]
    race, deadlock = run["results"]
    assert (race["ruleId"], race["level"], "suppressions" in race) == ("anomaly/lost_update", "error", False)
    assert race["locations"][0]["physicalLocation"] == {"artifactLocation": {"uri": "bank.py"},
                                                        "region": {"startLine": 15}}
    assert "test_bank.py:24 in test_withdraw" in race["message"]["text"]
    assert deadlock["suppressions"] == [{"kind": "external"}]
    assert "race bank.py:removed" in json.dumps(run["invocations"])
    [saved] = (directory / "saved").iterdir()
    assert "anomaly" in run_pgtangle("check", saved, status=1).stdout


def test_recorded_sql_proves_only_a_deadlock(tmp_path):
    report = read_report(SUITES / "shell_bank", "--save-directory", tmp_path, "--", "./run_suite", status=1)
    assert (list_ids(report), list_ids(report, "unconfirmed")) == ([SHELL_DEADLOCK], [SHELL_CANDIDATE])
    assert [note["kind"] for note in report["notes"]] == ["recorded_only"]
    assert "deadlock" in run_pgtangle("check", report["findings"][0]["saved"], status=1).stdout


def test_unconfirmed_candidate_is_incomplete(tmp_path):
    (tmp_path / "baseline").write_text(SHELL_DEADLOCK)
    output = run_scan(SUITES / "shell_bank", "--baseline", tmp_path / "baseline", "--format", "junit", "--",
                      "./run_suite", status=3).stdout
    cases = {case.get("name"): case[0].tag for case in ElementTree.fromstring(output).iter("testcase")}
    assert cases == {SHELL_CANDIDATE: "error", "coverage": "system-out"}


@pytest.mark.parametrize("check", ["SELECT FROM t WHERE n = 1", "SELECT count(*) FROM t /* one */ WHERE n = 1"])
def test_recorded_check_then_insert_is_a_candidate(tmp_path, check):
    """As it was recorded, the INSERT fails in the serial orders too."""
    report = read_report(tmp_path, "--", "psql", "-Xq", "-c", "CREATE TABLE t (n int PRIMARY KEY)", "-c",
                         f"BEGIN; {check}; INSERT INTO t VALUES (1); COMMIT", status=3)
    [candidate] = report["unconfirmed"]
    assert (candidate["kind"], candidate["cause"]) == ("error", "check_then_insert")


def test_shards_divide_the_pairs():
    results = [run_scan(SUITES / "shell_bank", "--shard", shard, "--format", "html", "--", "./run_suite", status=None)
               for shard in ("1/2", "2/2")]
    assert sum(int(re.search(r"Searched (\d+) pair", result.stdout)[1]) for result in results) == 7
    assert sum("rows locked in opposite order" in result.stdout for result in results) == 1


def test_failing_tests_do_not_stop_the_scan(tmp_path):
    report = read_report(tmp_path, "--", *ONE_WRITE, "-c", "SELECT no_such_column", status=0)
    assert (report["verdict"], report["pairs"], report["suite_status"]) == ("pass", 1, 1)
    assert report["notes"][0]["kind"] == "failing_tests" and "no_such_column" in report["notes"][0]["message"]


def test_an_error_is_reported_in_place_of_the_data_that_it_leaves(tmp_path):
    (tmp_path / "tree.py").write_text(textwrap.dedent("""
        def add_node(db):
            position = db.execute("SELECT count(*) FROM attempts").fetchone()[0]
            db.execute("INSERT INTO attempts VALUES (%s)", [position])
            db.execute("INSERT INTO nodes VALUES (%s)", [position])"""))
    (tmp_path / "test_tree.py").write_text(textwrap.dedent("""
        import psycopg, tree
        db = psycopg.connect(autocommit=True)
        db.execute("CREATE TABLE attempts (position int); CREATE TABLE nodes (position int UNIQUE)")
        tree.add_node(db)"""))
    [finding] = read_report(tmp_path, "--", sys.executable, "test_tree.py", status=1)["findings"]
    assert finding["kind"] == "error" and "23505" in finding["title"]
    assert any(line.startswith("Another schedule of this code gives: anomaly") for line in finding["evidence"])


def test_unfinished_pair_is_incomplete(tmp_path):
    report = read_report(tmp_path, "--max-runs", 1, "--", *ONE_WRITE, status=3)
    assert (report["pairs"], report["incomplete_pairs"]) == (0, 1)


@pytest.mark.parametrize("flags, status, pair_count, incomplete_count", [([], 0, 3, 0), (["--max-runs", 3], 3, 0, 3)])
def test_later_rounds_finish_the_pairs_or_are_incomplete(tmp_path, flags, status, pair_count, incomplete_count):
    """A round searches each unfinished pair with a run limit. The first allows these pairs 2, 1 and 1 runs."""
    arguments = ["-c", "CREATE TABLE t (id serial, n int)"]
    for insert in ["INSERT INTO t (n) VALUES (1);", "INSERT INTO t (n) SELECT 2;"]:
        arguments += ["-c", f"BEGIN; {insert * 2} COMMIT"]
    report = read_report(tmp_path, "--first-round-runs", 2, *flags, "--", "psql", "-Xq", *arguments, status=status)
    assert (report["pairs"], report["incomplete_pairs"]) == (pair_count, incomplete_count)


def test_finding_defers_the_later_rounds():
    transaction = f"BEGIN; {'INSERT INTO t DEFAULT VALUES; ' * 8} COMMIT"
    command = f"./run_suite && psql -Xq -c 'CREATE TABLE t (id serial)' -c '{transaction}'"
    report = read_report(SUITES / "shell_bank", "--", command, status=1)
    assert list_ids(report) == [SHELL_DEADLOCK] and not report["complete"]
    assert [note["kind"] for note in report["notes"]] == ["recorded_only", "incomplete_pair", "deferred_rounds"]


def test_later_round_runs_the_code_again(tmp_path):
    report = read_report(copy_suite(SUITES / "node_queue", tmp_path), "--first-round-runs", 1, "--", "node",
                         "queue.test.ts", status=1)
    assert list_ids(report) == ["race queue.ts:Queue.claimJob"] and report["complete"]


def test_pair_that_a_later_round_omits_is_incomplete(tmp_path):
    command = "(mkdir first || mkdir second) && node queue.test.ts"
    report = read_report(copy_suite(SUITES / "node_queue", tmp_path), "--first-round-runs", 1, "--", command, status=3)
    assert (report["pairs"], report["incomplete_pairs"]) == (0, 1)
    assert "did not repeat its calls" in report["notes"][0]["message"]


def test_operation_that_the_second_run_omits_is_incomplete(tmp_path):
    command = "mkdir marker && psql -Xq -c 'CREATE TABLE t (n int)' -c 'INSERT INTO t VALUES (1)'"
    report = read_report(tmp_path, "--", command, status=3)
    assert report["unsearched_operations"] == 1 and "did not reach it" in report["notes"][-1]["message"]


def test_timeout_is_incomplete(tmp_path):
    assert "timed out" in run_scan(tmp_path, "--timeout", "0.5", "--", "sleep", "600", status=3).stdout


def test_django_migration_against_the_previous_release(tmp_path):
    directory = copy_suite(SUITES / "django_shop", tmp_path)
    migrations = shutil.copytree(directory, tmp_path / "new-release") / "shop/migrations"
    migrations.mkdir()
    (migrations / "__init__.py").touch()
    (migrations / "0001_rename.py").write_text(
        "from django.db import migrations\n\n\nclass Migration(migrations.Migration):\n"
        "    operations = [migrations.RunSQL('SET lock_timeout = 900; ALTER TABLE shop_tag RENAME name TO label')]\n")
    report = read_report(directory, "--migration-command", f"cd ../new-release && {sys.executable} manage.py migrate",
                         "--", sys.executable, "manage.py", "test", "-k", "add_tag", status=1)
    assert [(finding["cause"], finding["subject"]) for finding in report["findings"]] == [("schema_change", "add_tag")]


def scan_changed_bank(tmp_path, definition, test_name, *flags, status=1):
    """Returns the findings of the example, in which `definition` replaces one function."""
    directory = copy_suite(ROOT / "examples/scan", tmp_path)
    with open(directory / "bank.py", "a") as source:
        source.write(textwrap.dedent(definition))
    command = [sys.executable, "test_bank.py", "-k", test_name]
    return read_report(directory, *flags, "--", *command, status=status)["findings"]


def test_fault_is_injected_into_the_code(tmp_path):
    findings = scan_changed_bank(tmp_path, """
        def transfer(db, source, target, amount):
            deposit(db, source, -amount)
            deposit(db, target, amount)
        """, "payment", "--fault", "disconnect")
    assert [finding["cause"] for finding in findings] == ["partial_commit"]


def test_two_actors_do_not_play_the_same_random_value(tmp_path):
    """Only the second of two serial calls generates a key. With equal keys, the race would insert one row too."""
    [finding] = scan_changed_bank(tmp_path, """
        import random

        def deposit(db, account, amount):
            db.execute("UPDATE accounts SET balance = balance + %s WHERE id = %s", [amount, account])
            if db.execute("SELECT FROM accounts WHERE balance > 130").fetchone() is not None:
                db.execute("INSERT INTO accounts VALUES (%s, 0) ON CONFLICT (id) DO UPDATE SET balance = 0",
                           [random.randrange(10 ** 8, 10 ** 9)])
        """, "deposit")
    assert finding["kind"] == "anomaly"


def test_lock_outside_the_database_is_not_played_back(tmp_path):
    assert not scan_changed_bank(tmp_path, """
        import fcntl

        def deposit(db, account, amount):
            db.execute("SELECT FROM accounts")
            with open(__file__) as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                [[balance]] = db.execute("SELECT balance FROM accounts WHERE id = %s", [account])
                db.execute("UPDATE accounts SET balance = %s WHERE id = %s", [balance + amount, account])
        """, "deposit", status=0)


def test_fix_that_changes_the_transaction_status_is_verified(tmp_path):
    """After a BEGIN that a fix has injected, psycopg sends a SAVEPOINT in place of its own BEGIN."""
    [finding] = scan_changed_bank(tmp_path, """
        def deposit(db, account, amount):
            [[balance]] = db.execute("SELECT balance FROM accounts WHERE id = %s", [account])
            with db.transaction():
                db.execute("UPDATE accounts SET balance = %s WHERE id = %s", [balance + amount, account])
        """, "deposit")
    assert finding["fix_verified"]


@pytest.mark.parametrize("arguments, message", [
    ([], "the command that runs the test suite is missing"),
    (["--", "echo", "3 passed on sqlite"], "never connected to the database, and exited with status 0:\n3 passed"),
    (["--", "PGPASSWORD=mine psql -Xc 'SELECT 1'"], "connected with a wrong password"),
    (["--", "psql", "-Xc", "SELECT 1"], "no call into the application wrote"),
    (["--", *ONE_WRITE[:-1], "UPDATE t SET n = 1 WHERE n < 0"], "nothing was tested"),
    (["--baseline", "missing", "--", "true"], "add --update-baseline"),
    (["--baseline", __file__, "--update-baseline", "--", "true"], "test_scan.py:1: this line is not the id"),
    (["--update-baseline", "--", "true"], "give --baseline FILE"),
    (["--test-files", "(", "--", "true"], "is not a regular expression"),
    (["--fault", "fire", "--", "true"], "fire"),
])
def test_invalid_input(tmp_path, arguments, message):
    assert message in run_scan(tmp_path, *arguments, status=2).stderr


def test_suite_with_its_own_address_is_refused(tmp_path, server):
    result = run_scan(tmp_path, "--", "psql", "-X", "-d", server.conninfo(), "-c", "SELECT 1", status=2)
    assert f"refused a connection from psql to 127.0.0.1:{server.port}" in result.stderr
