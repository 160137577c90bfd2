"""Runs pgtangle check and parses its JSON reports."""
import csv
import textwrap

from support import BINDIR, LONG_TIMEOUT, ROOT, parse_json_lines, run_pgtangle

SCENARIOS = ROOT / "tests/scenarios"

TRANSFER = """
    CREATE TABLE accounts (id int PRIMARY KEY, balance int);
    INSERT INTO accounts VALUES (1, 100), (2, 100);
    -- @actor ana from=1 to=2
    -- @actor bo from=2 to=1
    BEGIN;
    UPDATE accounts SET balance = balance - 10 WHERE id = :from;
    UPDATE accounts SET balance = balance + 10 WHERE id = :to;
    COMMIT;
"""


def run_command(command, *arguments, **options):
    """Runs `command` on a temporary server of the tested installation, unless `arguments` has -d.

    A check has one job, because pytest's workers use every core. A --jobs or --timeout in `arguments` takes precedence.
    """
    server_flags = () if "-d" in arguments else ("--pg-bindir", BINDIR)
    job_flags = ("--jobs=1",) if command == "check" else ()
    return run_pgtangle(command, LONG_TIMEOUT, *job_flags, *server_flags, *arguments, **options)


def run_json_reports(*arguments, command="check", **options):
    return parse_json_lines(run_command(command, "--format=json", *arguments, **options).stdout)


def run_json_report(*arguments, **options):
    [only_report] = run_json_reports(*arguments, **options)
    return only_report


def run_search(*arguments, **options):
    """Returns the report of a check that spends no time on fixes."""
    return run_json_report("--no-fixes", *arguments, **options)


def get_kinds(json_report, key="findings"):
    """Returns the sorted kinds of the report's findings, notes or scope entries."""
    return sorted(item["kind"] for item in json_report[key])


def write_scenario(directory, text, name="scenario.sql"):
    path = directory / name
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def read_expected_rows(directory):
    with open(SCENARIOS / directory / "expected.tsv") as table:
        return list(csv.DictReader(table, delimiter="\t"))
