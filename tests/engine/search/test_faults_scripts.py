"""--fault and @fault with SQL actors."""
import re
import shlex

import pytest

from support.check import get_kinds, run_command, run_json_report, write_scenario
from support import ROOT

EXAMPLES = ROOT / "examples/faults"
ACCOUNTS = """
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
"""
DEBIT = "UPDATE accounts SET balance = balance - 10 WHERE id = :source;\n"
CREDIT = "UPDATE accounts SET balance = balance + 10 WHERE id = 3;\n"
PAYERS = "-- @actor ana source=1\n-- @actor bo source=2\n"
TOTAL = "-- @invariant total\nSELECT sum(balance) = 300 FROM accounts;\n"

TRANSFER_PROCEDURE = ACCOUNTS + """
CREATE PROCEDURE transfer(source int) LANGUAGE plpgsql AS $$ BEGIN
    UPDATE accounts SET balance = balance - 10 WHERE id = source; %s
    UPDATE accounts SET balance = balance + 10 WHERE id = 3; COMMIT;
END $$;
""" + PAYERS + "CALL transfer(:source);\n"

INVOICING = """
CREATE TABLE invoices (period int);
-- @invariant invoiced once
SELECT count(*) = 1 FROM invoices;
-- @actor ana
-- @actor bo
BEGIN;
SELECT %s AS has_lock \\gset
\\if :has_lock
INSERT INTO invoices SELECT 1 WHERE NOT EXISTS (TABLE invoices);
\\endif
COMMIT;
"""
TRY_LOCK = INVOICING % "pg_try_advisory_xact_lock(1)"
WAITING_LOCK = INVOICING % "pg_advisory_xact_lock(1) IS NOT NULL"

CLAIM = ("UPDATE jobs SET is_done = true WHERE id = (SELECT id FROM jobs WHERE NOT is_done ORDER BY id LIMIT 1 "
         "FOR UPDATE SKIP LOCKED) RETURNING id \\gset\n")
RECORD = "\\if :ROW_COUNT\nINSERT INTO results VALUES (:id);\n\\endif\n"
WORKER = """
CREATE TABLE jobs (id int PRIMARY KEY, is_done boolean DEFAULT false);
CREATE TABLE results (job int);
INSERT INTO jobs VALUES (1), (2), (3);
-- @actor reader
SELECT 1;
-- @actor worker
"""

ORDERS = """
CREATE TABLE orders (id serial PRIMARY KEY, customer text);
-- @actor ana name=ana
-- @actor bo name=bo
"""
ORDER = "INSERT INTO orders (customer) VALUES (:'name');\n"
NOTIFICATION = "SELECT pg_notify('orders', :'name');\n"

SESSION_LOCK = ACCOUNTS + "\\set ON_ERROR_STOP %s\n" + PAYERS + f"""SELECT pg_advisory_lock(1);
BEGIN;
{DEBIT}{CREDIT}COMMIT;
SELECT pg_advisory_unlock(1);
"""

# name: the scenario, its flags, and its findings as "kind cause"
CASES = {
    "autocommit, disconnect": (ACCOUNTS + PAYERS + DEBIT + CREDIT, "disconnect", ["anomaly partial_commit"]),
    "autocommit, lost commit": (ACCOUNTS + TOTAL + PAYERS + DEBIT + CREDIT, "lost-commit",
                                ["invariant partial_commit"]),
    "autocommit, rollback": (ACCOUNTS + PAYERS + DEBIT + CREDIT, "rollback", ["anomaly partial_commit"]),
    "autocommit, rollback with a retry": (ACCOUNTS + PAYERS + DEBIT + CREDIT, "rollback --retry 2", []),
    "autocommit, more rollbacks than retries": (ACCOUNTS + PAYERS + DEBIT + CREDIT,
                                                "rollback --retry 2 --max-faults 2", ["anomaly partial_commit"]),
    "one message": (ACCOUNTS + PAYERS + DEBIT.replace(";\n", " \\; ") + CREDIT, "all", []),
    "chained transactions": (ACCOUNTS + PAYERS + f"BEGIN;\n{DEBIT}COMMIT AND CHAIN;\n{CREDIT}COMMIT;",
                             "lost-commit", ["anomaly partial_commit"]),
    "procedure with two commits": (TRANSFER_PROCEDURE % "COMMIT;", "rollback", ["anomaly partial_commit"]),
    "procedure with two commits, retried": (TRANSFER_PROCEDURE % "COMMIT;", "rollback --retry 2",
                                            ["anomaly duplicate_commit"]),
    "procedure with one commit": (TRANSFER_PROCEDURE % "", "all --retry 2", []),
    "procedure with an empty transaction": ((TRANSFER_PROCEDURE % "").replace("COMMIT;", "COMMIT; COMMIT;"),
                                            "rollback --retry 2", []),
    "try-lock": (TRY_LOCK, "rollback", ["invariant abandoned_work"]),
    "try-lock with a retry": (TRY_LOCK, "rollback --retry 2", []),
    "waiting lock": (WAITING_LOCK, "all", []),
    "waiting lock, both actors fail": (WAITING_LOCK, "disconnect --max-faults 2", ["invariant abandoned_work"]),
    "loop of transactions": (WORKER + f"BEGIN;\n{CLAIM}{RECORD}COMMIT;\n" * 3, "all --max-faults 2", []),
    "loop that records outside its transactions": (WORKER + (CLAIM + RECORD) * 2, "disconnect",
                                                   ["anomaly partial_commit"]),
    "loop over accounts": (ACCOUNTS + "-- @actor ana\n" + "".join(
        f"BEGIN;\n{DEBIT.replace(':source', source)}{CREDIT}COMMIT;\n" for source in "12") + "-- @actor bo\n" + CREDIT,
        "all", []),
    "notification after the commit": (ORDERS + ORDER + NOTIFICATION, "disconnect", ["anomaly partial_commit"]),
    "failed commit of a notification": (ORDERS + "\\set ON_ERROR_STOP on\n" + ORDER + "NOTIFY orders;", "rollback",
                                        ["anomaly partial_commit"]),
    "notification in the transaction": (ORDERS + f"BEGIN;\n{ORDER}{NOTIFICATION}COMMIT;", "all --retry 2", []),
    "session lock that an error leaves held": (SESSION_LOCK.replace("\\set ON_ERROR_STOP %s\n" + PAYERS,
                                                                    PAYERS + "\\set ON_ERROR_STOP on\n"),
                                               "rollback", ["stuck advisory_lock"]),
    "session lock that is always released": (SESSION_LOCK % "off", "all", []),
}


def list_findings(report):
    assert report["complete"], report
    return [f"{finding['kind']} {finding['cause']}" for finding in report["findings"]]


@pytest.mark.parametrize("name", CASES)
def test_verdict_and_replay(tmp_path, name):
    text, flags, expected = CASES[name]
    report = run_json_report(write_scenario(tmp_path, text), "--fault", *flags.split())
    assert list_findings(report) == expected
    assert "faults" in get_kinds(report, "scope")
    for finding in report["findings"]:
        command, *arguments = shlex.split(finding["replay"])[1:]
        replayed = run_json_report(*arguments, command=command)
        assert finding["confirmed"] and list_findings(replayed) == expected
        assert replayed["findings"][0]["timeline"] == finding["timeline"]
        assert sum(bool(row["fault"]) for row in finding["timeline"]) == finding["schedule"].count("=") > 0


@pytest.mark.parametrize("name", ["autocommit, rollback", "try-lock"])
def test_the_reduced_search_finds_every_outcome_of_the_exhaustive_one(tmp_path, name):
    arguments = write_scenario(tmp_path, CASES[name][0]), "--fault=all", "--list-outcomes", "--no-pauses"
    reduced, exhaustive = run_json_report(*arguments), run_json_report(*arguments, "--exhaustive")
    assert reduced["complete"] and exhaustive["complete"] and reduced["runs"] < exhaustive["runs"]
    assert set(reduced["outcomes"]) == set(exhaustive["outcomes"])


def test_the_examples_and_the_transcript_in_the_manual():
    assert list_findings(run_json_report(EXAMPLES / "transfer.bug.sql")) == []
    assert list_findings(run_json_report(EXAMPLES / "transfer.fixed.sql", "--fault=all")) == []
    transcript = re.search(r"```console\n\$ pgtangle (.*?)```", (ROOT / "docs/faults.md").read_text(), re.DOTALL)[1]
    command, *documented_lines = transcript.splitlines()
    output_lines = iter(run_command(*command.split(), cwd=ROOT, status=1).stdout.splitlines())
    assert all(any(line.startswith(documented) for line in output_lines)
               for documented in documented_lines if documented != "...")


@pytest.mark.parametrize("output_format", ["text", "html", "junit"])
def test_each_format_shows_the_fault(output_format):
    output = run_command("check", EXAMPLES / "transfer.bug.sql", "--fault=lost-commit", "--format", output_format,
                         status=1).stdout
    assert "FAULT lost-commit" in output and "lost-commit=ana:2" in output


def test_faults_are_injected_only_where_they_can_change_the_outcome(tmp_path):
    path = write_scenario(tmp_path, ACCOUNTS + f"""
-- @fault disconnect, LOST-COMMIT -- both drop the connection
-- @actor reader
TABLE accounts;
TABLE accounts;
-- @actor writer
SET lock_timeout = 0;
BEGIN;
TABLE accounts;
{CREDIT}TABLE accounts;
COMMIT;
""")
    [scope] = run_json_report(path)["scope"]
    assert "(disconnect, lost-commit); 2 positions" in scope["message"]


def test_faults_in_a_listed_permutation(tmp_path):
    path = write_scenario(tmp_path, f"""
        setup {{ {ACCOUNTS.replace(chr(10), " ")} }}
        session ana
        step debit {{ {DEBIT.replace(":source", "1").strip()} }}
        step credit {{ {CREDIT.strip()} }}
        session bo
        step read {{ TABLE accounts; }}
        permutation read debit credit
        """, "transfer.spec")
    [finding] = run_json_report(path, "--fault=disconnect")["findings"]
    assert finding["schedule"] == "permutation=1,disconnect=ana:3"
    replayed = run_json_report(path, "--schedule", finding["schedule"], command="replay")
    assert list_findings(replayed) == ["anomaly partial_commit"]


def test_replay_notes_a_fault_that_does_not_apply():
    report = run_json_report(EXAMPLES / "transfer.fixed.sql", "--schedule=rollback=ana:2", command="replay")
    assert report["verdict"] == "pass" and get_kinds(report, "notes") == ["schedule"]


def test_an_incomplete_verdict_states_the_bound_that_holds_with_every_fault():
    arguments = EXAMPLES / "transfer.fixed.sql", "--fault=rollback"
    run_count = run_json_report(*arguments, "--max-preemptions=0")["runs"]
    for max_runs, bound in (run_count - 1, None), (run_count + 1, 0):
        report = run_json_report(*arguments, "--max-preemptions=2", f"--max-runs={max_runs}", status=3)
        assert report["preemption_bound"] == bound


@pytest.mark.parametrize("command, arguments, expected", [
    ("check", "--fault crash", 'there is no fault "crash"'),
    ("check", "--fault ,", "the list of faults is empty"),
    ("check", "--fault all --max-faults 0", '"0" is not a number from 1 to 8'),
    ("check", "--fault all --max-faults 9", '"9" is not a number from 1 to 8'),
    ("check", "--max-faults 2", "has no fault to inject"),
    ("replay", "--schedule disconnect=ana", "cannot read the position"),
    ("replay", "--schedule disconnect=ana:0", "cannot read the position"),
    ("replay", "--schedule disconnect=ana:1@commit1", "cannot read the position"),
    ("replay", "--schedule rollback=cy:1", "has no actor"),
    ("replay", "--schedule " + ",".join(f"rollback=ana:{number}" for number in range(1, 10)), "over 8 faults"),
])
def test_invalid_input(command, arguments, expected):
    errors = run_command(command, EXAMPLES / "transfer.bug.sql", *arguments.split(), status=2).stderr
    assert expected in errors and "HINT:" in errors


def test_an_invalid_directive_names_its_line(tmp_path):
    path = write_scenario(tmp_path, "SELECT 1;\n-- @fault timeout\n" + PAYERS + "SELECT 1;")
    assert f'{path}:2: there is no fault "timeout"' in run_command("check", path, status=2).stderr
