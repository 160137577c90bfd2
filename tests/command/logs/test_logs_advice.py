"""Runs the SQL that `pgtangle logs` advises on a real server."""
import concurrent.futures
import re

import psycopg
import pytest

from support import ROOT, Server, wait_until
from support.logs import SAMPLES, get_causes, run_json_report

ADVICE = dict(re.findall(r"^== (.*)\n((?:(?!== ).*\n)*)", (ROOT / "data/advice/logs.txt").read_text(), re.M))
INDEX_IS_VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = 't_n_idx'::regclass"


def find_statements(section):
    """Returns the SQL of a section of the advice, which writes each statement in double quotes."""
    return [text for text in re.findall(r'"([^"]+)"', ADVICE[section]) if not text.startswith("pgtangle")]


@pytest.fixture(scope="module")
def private_server():
    with Server(deadlock_timeout="20ms", log_error_verbosity="terse") as server:
        yield server


@pytest.fixture
def database(private_server):
    private_server.run_sql("CREATE ROLE app LOGIN; CREATE TABLE t (id int PRIMARY KEY, n int);"
                           "INSERT INTO t VALUES (1, 0), (2, 0); GRANT ALL ON t TO app")
    yield private_server
    private_server.run_sql("DROP TABLE t; DROP ROLE app")


def run_behind_transaction(database, connection, sql):
    """Runs `sql` while an older transaction stays open for longer than any lock_timeout in the advice."""
    with database.connect() as holder, concurrent.futures.ThreadPoolExecutor() as executor:
        with holder.transaction():
            holder.execute("UPDATE t SET n = 1")
            future = executor.submit(connection.execute, sql)
            wait_until(lambda: future.done() or database.run_sql(
                "SELECT 1 FROM pg_locks WHERE clock_timestamp() - waitstart > interval '1.2 s'"))
        future.result()


@pytest.mark.parametrize("section", [section for section in ADVICE if find_statements(section)])
def test_advised_statements_run(section, database):
    with database.connect() as connection:
        results = [connection.execute(sql).statusmessage for sql in find_statements(section)]
    assert results and all(results)


def test_schema_change_advice_leaves_a_valid_index(database):
    alter_table, disable_timeout, create_index, *_ = find_statements("schema_change_wait fix")
    with database.connect() as connection:
        with pytest.raises(psycopg.errors.LockNotAvailable):
            run_behind_transaction(database, connection, alter_table)
        connection.execute("ROLLBACK")
        connection.execute(alter_table)
        assert connection.execute("SHOW lock_timeout").fetchone() == ("0",)
        connection.execute(disable_timeout)
        run_behind_transaction(database, connection, create_index)
    assert database.run_sql(INDEX_IS_VALID) == [(True,)]


def test_lock_timeout_advice_repairs_a_cancelled_index_build(database):
    create_index = "CREATE INDEX CONCURRENTLY t_n_idx ON t (n)"
    with database.connect(options="-c lock_timeout=20ms") as connection:
        with pytest.raises(psycopg.errors.LockNotAvailable):
            run_behind_transaction(database, connection, create_index)
        assert database.run_sql(INDEX_IS_VALID) == [(False,)]
        for sql in *find_statements("lock_timeout fix"), create_index:
            run_behind_transaction(database, connection, sql)
    assert database.run_sql(INDEX_IS_VALID) == [(True,)]


def test_documented_settings_give_a_complete_report(database):
    settings = re.findall(r"^\| `(log_\w+ = [^`]+)`", (ROOT / "docs/logs.md").read_text(), re.M)
    assert len(settings) == 5
    for setting in settings:
        database.run_sql(f"ALTER SYSTEM SET {setting}")
    database.stop("fast")
    database.log.write_text("")
    database.start()

    with (database.connect(user="app") as first, database.connect(user="app") as second,
          concurrent.futures.ThreadPoolExecutor() as executor):
        for row_id, connection in enumerate([first, second], 1):
            connection.execute("BEGIN")
            connection.execute(f"UPDATE t SET n = 1 WHERE id = {row_id}")
        executor.submit(first.execute, "UPDATE t SET n = 1 WHERE id = 2")
        wait_until(lambda: "still waiting" in database.log.read_text())
        with pytest.raises(psycopg.errors.DeadlockDetected):
            second.execute("UPDATE t SET n = 1 WHERE id = 1")
    report = run_json_report(database.log)
    assert (get_causes(report), report["hints"]) == ([("row_order", "medium", 1)], [])


def complete_template(sql):
    """Fills in the parts of a `fix_sql` that are left to the user, for the tables of samples/schema.sql."""
    replacements = [("<key>", "sku" if "inventory" in sql else "1"), ("WHERE ...", "WHERE true"),
                    ("LOCK TABLE ...", "LOCK TABLE accounts"), ("CONFLICT ...", "CONFLICT DO NOTHING"),
                    ("...", "1")]
    for placeholder, text in replacements:
        sql = sql.replace(placeholder, text)
    return sql


def test_advised_deadlock_fixes_run(private_server):
    groups = run_json_report("--values", SAMPLES / "pg18-allstatements.log")["groups"]
    fixes = {group["fix_sql"] for group in groups if group["fix_sql"]}
    assert len(fixes) >= 5
    private_server.run_sql((SAMPLES / "schema.sql").read_text())
    with private_server.connect() as connection:
        for sql in fixes:
            with connection.transaction(force_rollback=True):
                connection.execute(complete_template(sql))
