"""--migration: the verdicts of tests/scenarios/migrations, the suggested safe rewrites, and the reports.

"Traffic" is the application's actors, which run concurrently with the migration.
"""
import shlex

import pytest

from support.check import SCENARIOS, get_kinds, run_command, run_json_report, write_scenario

DIRECTORY = SCENARIOS / "migrations"
TIMEOUT = "SET lock_timeout = '2s';"
DATA_CAUSES = ("skipped_rows", "unmigrated_write")

# The fix_sql of these cases' finding is a complete migration.
CASES_WITH_SAFE_FORM = {"add-column-no-timeout", "set-not-null", "check-constraint", "foreign-key", "refresh",
                        "unique-constraint", "index-in-a-function", "backfill-in-one-statement", "rename-table"}


def read_cases():
    for case in (DIRECTORY / "cases.txt").read_text().split("\n== ")[1:]:
        heading, migration = case.split("\n", 1)
        name, traffic, expected = heading.split()
        yield pytest.param(name, traffic, migration, expected, id=name)


def get_arguments(directory, migration, traffic):
    path = write_scenario(directory, migration.replace("TIMEOUT", TIMEOUT), "migration.sql")
    return "--migration", path, DIRECTORY / f"{traffic}.sql"


def summarize_finding(finding):
    is_general = finding["kind"] in ("deadlock", "anomaly")
    return finding["kind"] if is_general and finding["cause"] not in DATA_CAUSES else finding["cause"]


def summarize_report(report):
    assert report["complete"] and all(finding["confirmed"] for finding in report["findings"]), report
    return ",".join(sorted(set(map(summarize_finding, report["findings"])))) or report["verdict"]


@pytest.mark.parametrize("name, traffic, migration, expected", read_cases())
def test_verdict(tmp_path, name, traffic, migration, expected):
    report = run_json_report(*get_arguments(tmp_path, migration, traffic))
    assert summarize_report(report) == expected
    assert name != "skip-locked-until-no-row" or report["notes"] == []
    if name in CASES_WITH_SAFE_FORM:
        [finding] = report["findings"]
        assert summarize_report(run_json_report(*get_arguments(tmp_path, finding["fix_sql"], traffic))) == "pass"


def test_finding_names_the_statements_and_replays(tmp_path):
    arguments = get_arguments(tmp_path, """
        BEGIN; SET LOCAL lock_timeout = '2s';
        ALTER TABLE users ADD COLUMN domain text;
        DO $$ BEGIN UPDATE users SET domain = split_part(email, '@', 2); END $$;
        COMMIT;
    """, "users")
    [finding] = run_json_report(*arguments)["findings"]
    assert (finding["kind"], finding["cause"]) == ("blocking", "long_lock")
    assert "AccessExclusiveLock on users" in finding["title"]
    assert [location["line"] for location in finding["locations"]] == [2, 3, 19, 25]
    assert finding["evidence"][3].endswith("migration.sql:3: UPDATE users SET domain = split_part(email, '@', 2)")
    [replayed] = run_json_report(*shlex.split(finding["replay"])[2:], command="replay")["findings"]
    assert replayed["evidence"] == finding["evidence"]


@pytest.mark.parametrize("traffic, migration", [
    (["SELECT FROM second; UPDATE counter SET value = 1", "UPDATE counter SET value = 2; SELECT FROM first"],
     "BEGIN; ALTER TABLE first ADD a int; ALTER TABLE second ADD a int; COMMIT;"),
    (["INSERT INTO first VALUES (1); LOCK first IN SHARE MODE"], "CREATE INDEX CONCURRENTLY ON first (id);"),
], ids=["three actors", "concurrent index"])
def test_reduced_search_keeps_deadlocks(tmp_path, traffic, migration):
    scenario = write_scenario(
        tmp_path, "CREATE TABLE first (id int); CREATE TABLE second (); CREATE TABLE counter AS SELECT 0 AS value;"
        + "".join(f"\n-- @actor client{index}\nBEGIN; {sql}; COMMIT;" for index, sql in enumerate(traffic)))
    path = write_scenario(tmp_path, TIMEOUT + migration, "migration.sql")
    assert "deadlock" in get_kinds(run_json_report("--migration", path, scenario))


def test_blocking_can_be_allowed(tmp_path):
    report = run_json_report("--allow=blocking", *get_arguments(tmp_path, "CREATE INDEX ON users (email);", "users"))
    assert (report["verdict"], get_kinds(report, "notes")) == ("pass", ["blocking", "blocking"])


def test_lock_that_blocks_no_traffic_is_a_note(tmp_path):
    report = run_json_report(*get_arguments(tmp_path, "TIMEOUT CREATE INDEX ON product_revenue (revenue_cents);",
                                            "sales"))
    assert (report["verdict"], get_kinds(report, "notes")) == ("pass", ["untested_lock"])


def test_blocking_actor_is_a_note_without_the_flag(tmp_path):
    scenario = (DIRECTORY / "users.sql").read_text() + "-- @actor deploy\nALTER TABLE logins ADD COLUMN a text;"
    report = run_json_report(write_scenario(tmp_path, scenario))
    assert (report["verdict"], get_kinds(report, "notes")) == ("pass", ["blocking"])


def test_race_to_create_a_table_is_one_finding_and_blocks_nothing(tmp_path):
    report = run_json_report("--no-fixes", write_scenario(tmp_path, """
        -- @actor ana id=1
        -- @actor bo id=2
        CREATE TABLE IF NOT EXISTS jobs (id int PRIMARY KEY);
        INSERT INTO jobs VALUES (:id);
    """))
    assert [finding["cause"] for finding in report["findings"]] == ["catalog_race"]
    assert "blocking" not in get_kinds(report, "notes")


def test_files_run_in_order_and_have_no_directives(tmp_path):
    first = tmp_path / "first.sql"
    first.write_bytes(b"\xef\xbb\xbf-- @actor ignored\r\nset LOCK_TIMEOUT = '2s'\r\n")
    arguments = get_arguments(tmp_path, "ALTER TABLE logins ADD COLUMN a text;", "users")
    assert run_json_report("--migration", first, *arguments)["verdict"] == "pass"


def test_migration_stops_at_its_first_error(tmp_path):
    scenario = write_scenario(tmp_path, """
        CREATE TABLE items (id int);
        -- @actor reader
        BEGIN; SELECT * FROM items; COMMIT;
    """)
    migration = write_scenario(tmp_path, "BEGIN; LOCK items NOWAIT; COMMIT; SELECT 'late';", "migration.sql")
    report = run_json_report("--migration", migration, scenario, "--schedule=reader:2,migration:4", command="replay")
    assert report["verdict"] == "pass"
    assert [row["sql"] for row in report["timeline"] if row["actor"] == "migration"] == ["BEGIN", "LOCK items NOWAIT"]


@pytest.mark.parametrize("migration, flags, message", [
    ("ALTER TABLE missing ADD COLUMN a text;", [], "migration.sql:1: the migration fails without any traffic"),
    ("-- nothing\n", [], "the migration has no SQL"),
    ("SELECT 1;", ["--migration-command=true"], "a check has one migration"),
])
def test_bad_input(tmp_path, migration, flags, message):
    assert message in run_command("check", *flags, *get_arguments(tmp_path, migration, "users"), status=2).stderr


@pytest.mark.parametrize("columns, expected", [("id int, timestamp bigint, name text", "pass"),
                                               ("id int, bird text, route text", "long_lock")])
def test_a_table_named_migrations_is_a_history_table_only_with_those_columns(tmp_path, columns, expected):
    traffic = write_scenario(tmp_path, f"CREATE TABLE migrations ({columns});\n-- @actor app\nTABLE migrations;")
    migration = write_scenario(tmp_path, TIMEOUT + "ALTER TABLE migrations ALTER id SET NOT NULL;", "migration.sql")
    assert summarize_report(run_json_report("--migration", migration, traffic)) == expected


def test_a_failed_try_lock_does_not_suppress_a_constraint_violation(tmp_path):
    """The migration finds a negative value only while the traffic holds the advisory lock."""
    traffic = write_scenario(tmp_path, """
        CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);
        CREATE TABLE copy (n int CHECK (n > 0));
        -- @actor app
        SELECT pg_advisory_lock(1); UPDATE t SET n = -1; UPDATE t SET n = 1; SELECT pg_advisory_unlock(1);
    """)
    migration = write_scenario(tmp_path, "SELECT pg_try_advisory_lock(1); "
                                         "INSERT INTO copy SELECT n FROM t WHERE id = 1;"
                                         "SELECT pg_advisory_unlock_all();", "migration.sql")
    assert summarize_report(run_json_report("--migration", migration, traffic)) == "migration_failure"
