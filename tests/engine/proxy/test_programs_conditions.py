"""The order of programs' clock readings, and the heap order of their new rows, are searched only if they are used.

See "Conditional accesses" in src/engine/dpor/README.md, which also lists the dependence rules.
"""
import pytest

from support.programs import build_actor_flags, build_psql_command, get_finding_kinds

NOW = "statement_timestamp()"
TIMES = """
    CREATE TABLE times (id int PRIMARY KEY, at timestamptz);
    CREATE TABLE marks (id int PRIMARY KEY, at1 timestamptz, at2 timestamptz, at3 timestamptz, is_between bool);
    INSERT INTO marks VALUES (1);
    CREATE TABLE results (is_found bool);
"""
INSERT_TIME = f"INSERT INTO times VALUES ({{0}}, {NOW})"
UPDATE_MARK = f"UPDATE marks SET at{{0}} = {NOW} WHERE id = 1"
IS_BETWEEN = "at1 < at2 AND at2 < at3"
IS_SECOND = "(SELECT id FROM times ORDER BY at OFFSET 1 LIMIT 1) = 2 AND (SELECT count(*) FROM times) = 3"
NO_RESULT = "NOT EXISTS (SELECT FROM results WHERE is_found) AND NOT EXISTS (SELECT FROM marks WHERE is_between)"

# For each way to use the stored times: more setup, the statement that stores time {0}, and a last statement.
TIME_USES = {
    "filter": ("", UPDATE_MARK, f"INSERT INTO results SELECT true FROM marks WHERE {IS_BETWEEN}"),
    "sort": ("", INSERT_TIME, f"INSERT INTO results SELECT {IS_SECOND}"),
    "join over a CTE": ("", INSERT_TIME, """
        WITH t AS MATERIALIZED (SELECT * FROM times) INSERT INTO results SELECT true FROM t AS x, t AS y, t AS z
        WHERE (x.id, y.id, z.id) = (1, 2, 3) AND x.at < y.at AND y.at < z.at"""),
    "index order": ("CREATE INDEX ON times (at) WHERE at IS NOT NULL", INSERT_TIME, """
        SET enable_seqscan = off; SET enable_bitmapscan = off;
        INSERT INTO results SELECT array_agg(id) = '{1,2,3}' FROM times WHERE at IS NOT NULL"""),
    "RETURNING": ("CREATE TABLE drafts (LIKE times)",
                  f"WITH draft AS (INSERT INTO drafts VALUES ({{0}}, {NOW}) RETURNING *) INSERT INTO times TABLE draft",
                  f"INSERT INTO results SELECT {IS_SECOND}"),
    "ON CONFLICT": ("", UPDATE_MARK, "INSERT INTO marks AS m VALUES (1) ON CONFLICT (id) "
                                     "DO UPDATE SET is_between = m.at1 < m.at2 AND m.at2 < m.at3"),
    "generated column": (f"ALTER TABLE marks DROP is_between, ADD is_between bool GENERATED ALWAYS AS ({IS_BETWEEN}) "
                         "STORED", UPDATE_MARK, "SELECT 1"),
    "trigger": ("""
        CREATE FUNCTION compare() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.is_between = NEW.at1 < NEW.at2 AND NEW.at2 < NEW.at3; RETURN NEW; END';
        CREATE TRIGGER compare BEFORE UPDATE ON marks FOR EACH ROW EXECUTE FUNCTION compare()""",
                UPDATE_MARK, "SELECT 1"),
    "function in a condition": ("""
        CREATE FUNCTION store(int, timestamptz) RETURNS bool LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO times VALUES ($1, $2); RETURN true; END'""",
                                f"SELECT FROM marks WHERE store({{0}}, {NOW})",
                                f"INSERT INTO results SELECT {IS_SECOND}"),
}


def run_time_writers(workspace, setup, store, last_statement, *flags):
    """Actor a stores times 1 and 3 in one transaction. Only the rule `clock` puts b's time 2 between them, since a
    takes its lock first and the rule `heap-order` is disabled."""
    workspace.write_schema(f"{TIMES}{setup};")
    first = build_psql_command("BEGIN", "SELECT FROM marks WHERE id = 1 FOR UPDATE", store.format(1), store.format(3),
                               "COMMIT", last_statement)
    return workspace.run_json(*build_actor_flags(first, build_psql_command(store.format(2), last_statement)),
                              "--allow=anomaly", "--without-rule=heap-order", *flags)


def has_finding(report, kind):
    return kind in [finding["kind"] for finding in report["findings"]]


@pytest.mark.parametrize("use", TIME_USES)
def test_the_order_of_stored_times_is_searched_if_they_are_used(workspace, use):
    report = run_time_writers(workspace, *TIME_USES[use], f"--invariant=SELECT {NO_RESULT}", "--fail-fast")
    assert has_finding(report, "invariant")


def test_a_constraint_uses_stored_times(workspace):
    report = run_time_writers(workspace, f"ALTER TABLE marks ADD CHECK (NOT ({IS_BETWEEN}))", UPDATE_MARK, "SELECT 1",
                              "--fail-fast")
    assert has_finding(report, "error")


def test_an_invariant_uses_stored_times(workspace):
    report = run_time_writers(workspace, "", INSERT_TIME, "SELECT 1", f"--invariant=SELECT NOT ({IS_SECOND})")
    assert get_finding_kinds(report) == ["invariant"]


def test_times_that_are_only_tested_for_null_need_one_run(workspace):
    report = run_time_writers(workspace, "", INSERT_TIME, f"SELECT FROM marks WHERE at1 < {NOW}",
                              "--invariant=SELECT count(*) = 3 FROM times WHERE at IS NOT NULL")
    assert get_finding_kinds(report) == [] and report["runs"] == 1


def test_a_tested_time_is_ordered_with_a_used_one(workspace):
    """The reader sees a row from the future only if the writer runs between its BEGIN and its snapshot."""
    workspace.write_schema(TIMES)
    reader = build_psql_command("BEGIN", "INSERT INTO results SELECT true FROM times WHERE at > now()", "COMMIT")
    assert "invariant" in workspace.find_kinds(*build_actor_flags(build_psql_command(INSERT_TIME.format(1)), reader),
                                               f"--invariant=SELECT {NO_RESULT}")


ROWS = "CREATE TABLE items (id int); CREATE TABLE results (is_found bool);"

# Each statement finds out whether row 2 is stored between rows 1 and 3.
ROW_ORDER_USES = {
    "aggregate": "SELECT array_agg(id) = '{1,2,3}' FROM items",
    "CTE": "WITH t AS MATERIALIZED (SELECT id FROM items) SELECT array_agg(id) = '{1,2,3}' FROM t",
    "first row": "SELECT (SELECT id FROM items WHERE id > 1 LIMIT 1) = 2 "
                 "AND (SELECT id FROM items WHERE id < 3 LIMIT 1) = 1 AND (SELECT count(*) FROM items) = 3",
    "first row of a rescan": """
        SELECT array_agg(first_row.id ORDER BY low) = '{1,2}' AND (SELECT count(*) FROM items) = 3
        FROM generate_series(1, 5) AS low,
             LATERAL (SELECT id FROM items WHERE low <= 2 + 0 * id AND id IN (low, low + 1) LIMIT 1) AS first_row""",
}


def run_row_writers(workspace, query, *flags):
    workspace.write_schema(ROWS)
    insert = "INSERT INTO items VALUES ({})"
    last_statement = f"INSERT INTO results {query}"
    return workspace.run_json(
        *build_actor_flags(build_psql_command("BEGIN", insert.format(1), insert.format(3), "COMMIT", last_statement),
                           build_psql_command(insert.format(2), last_statement)), "--allow=anomaly",
        "--invariant=SELECT NOT EXISTS (SELECT FROM results WHERE is_found)", *flags)


@pytest.mark.parametrize("use", ROW_ORDER_USES)
def test_the_order_of_new_rows_is_searched_if_it_is_used(workspace, use):
    assert has_finding(run_row_writers(workspace, ROW_ORDER_USES[use], "--fail-fast"), "invariant")


def test_the_order_of_new_rows_is_not_searched_if_one_row_reaches_its_consumer(workspace):
    query = "WITH t AS MATERIALIZED (SELECT id FROM items) SELECT array_agg(id) = '{3}' FROM t WHERE id = 2"
    reports = [run_row_writers(workspace, query, *flags) for flags in ([], ["--without-rule=heap-order"])]
    assert get_finding_kinds(reports[0]) == [] and reports[0]["runs"] == reports[1]["runs"]


def test_an_update_of_another_column_affects_a_scan_that_locks_the_row(workspace):
    """The second update fails only if the first commits after its snapshot, which its first statement takes."""
    workspace.write_schema("CREATE TABLE items (kind int, x int, y int); INSERT INTO items VALUES (1, 0, 0);")
    second = build_psql_command("BEGIN ISOLATION LEVEL REPEATABLE READ", "UPDATE items SET y = 1 WHERE kind = 1",
                                "COMMIT")
    assert workspace.find_kinds(*build_actor_flags(build_psql_command("UPDATE items SET x = 1 WHERE kind = 1"),
                                                   second)) == ["error"]


def test_a_scan_does_not_depend_on_the_parameters_of_other_runs(workspace):
    """Each worker gets a job id from a sequence, so the two read and update different rows in every run."""
    workspace.write_schema("""
        CREATE TABLE jobs (id serial PRIMARY KEY, is_done bool); INSERT INTO jobs VALUES (1, false), (2, false);
    """)
    worker = workspace.write_python("""
        from wire import *
        client = Client()
        job_id = client.fetch_value("SELECT nextval('jobs_id_seq')")
        client.fetch_value(f'SELECT is_done FROM jobs WHERE id = {job_id}')
        client.fetch_value(f'UPDATE jobs SET is_done = true WHERE id = {job_id}')
    """)
    report = workspace.run_json(*build_actor_flags(worker, worker))
    assert get_finding_kinds(report) == [] and report["runs"] == 2


def test_a_scan_that_some_runs_omit_is_ordered_with_a_commit(workspace):
    """The reader scans `items` only if it gets the second ticket, which happens after its snapshot."""
    workspace.write_schema(ROWS + """
        CREATE FUNCTION is_empty() RETURNS bool STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN NOT EXISTS (SELECT FROM items); END';
        CREATE SEQUENCE tickets;
    """)
    writer = build_psql_command("INSERT INTO items VALUES (1)")
    nextval_caller = build_psql_command("SELECT nextval('tickets')")
    reader = build_psql_command("INSERT INTO results SELECT CASE WHEN nextval('tickets') = 2 THEN is_empty() END")
    assert "invariant" in workspace.find_kinds(
        *build_actor_flags(writer, reader, nextval_caller),
        "--invariant=SELECT NOT EXISTS (SELECT FROM results WHERE is_found)")
