"""Which values `pgtangle logs` prints, and what --save writes."""
import os
import stat
import subprocess

import pytest

from support import PGTANGLE, run_pgtangle
from support.logs import SAMPLES, format_deadlock, format_entry, run_json_report, format_statements

FORMATS = ["text", "json", "html"]


def format_log_with(sql):
    """Returns a deadlock whose log has `sql` as an earlier, a waiting and a nested statement."""
    return (
        format_statements(11, "BEGIN", sql)
        + format_statements(12, "BEGIN", sql)
        + format_deadlock(
            context=f'while updating tuple (0,1) in relation "t"\nSQL statement "{sql}"\n'
            "PL/pgSQL function f() line 1 at EXECUTE"
        )
        + format_deadlock(sql, sql).replace("11", "21").replace("12", "22")
        + format_entry(
            5, "LOG:  process 5 still waiting for ShareLock on transaction 9 after 1000.000 ms", f"STATEMENT:  {sql}"
        )
        + format_entry(6, "ERROR:  canceling statement due to lock timeout", f"STATEMENT:  {sql}")
    )


def collect_all_output(log, directory, *flags):
    """Returns the report in every format, and the scenario if it could be saved."""
    scenario = directory / "saved.sql"
    processes = [run_pgtangle("logs", "--format", name, "--save", scenario, *flags, input=log) for name in FORMATS]
    assert all("deadlock" in process.stdout for process in processes)
    return "".join(process.stdout + process.stderr for process in processes) + (
        scenario.read_text() if scenario.exists() else ""
    )


def save_statements(directory, *sql, flags=()):
    """Returns the statements `sql` as --save writes them."""
    log = (
        format_statements(11, "BEGIN", *sql) + format_statements(12, "BEGIN") + format_deadlock("SELECT a", "SELECT b")
    )
    run_pgtangle("logs", "--save", directory / "saved.sql", *flags, input=log, status=1)
    lines = (directory / "saved.sql").read_text().splitlines()
    return [line.removesuffix(";") for line in lines[lines.index("BEGIN;") + 1:lines.index("SELECT a;")]]


@pytest.mark.parametrize(
    "sql",
    [
        'SET app.email = "zq@example.com"',
        "SET LOCAL app.name TO zq",
        'SET SESSION "app.name"=U&"zq", zq',
        "SET application_name = zq",
        "SET LOCAL ROLE zq",
        'SET SESSION AUTHORIZATION "zq"',
        "ALTER ROLE app IN DATABASE shop SET app.name = zq",
        "ALTER FUNCTION f() SET app.name TO zq STRICT",
        "ALTER SYSTEM SET cluster_name = zq",
        "SELECT set_config('app.name', 'zq', true)",
        "SELECT /* zq /* zq */ zq */ a -- zq\nFROM t",
        "NOTIFY \"zq\", 'zq'",
        "SET app.lock_timeout = 'zq'",
        "UPDATE t SET a = 'x\\'; zq; y'",
        "DO $$BEGIN SET app.name = zq; PERFORM 'zq', 493817; END$$",
        "UPDATE t SET pin = 493817, a = '493817', b = '{493817,zq}', c = 0.493817 WHERE id = 1",
        "SET app.user_id = 493817",
    ],
)
def test_no_output_has_a_value_by_default(sql, tmp_path):
    output = collect_all_output(format_log_with(sql), tmp_path)
    assert "zq" not in output and "493817" not in output
    with_values = run_pgtangle("logs", "--values", "--format", "json", input=format_log_with(sql), status=1).stdout
    assert "zq" in with_values or "493817" in with_values


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER ROLE app PASSWORD 'zq' VALID UNTIL 'visible'",
        "CREATE USER MAPPING FOR app SERVER s OPTIONS (user 'visible', password 'zq')",
        "SELECT dblink_exec('postgres://app:zq@visible/shop', 'SELECT 1')",
        "UPDATE t SET name = 'visible' WHERE password = 'zq'",
        "DO $$BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L', 'visible', 'zq'); END$$",
    ],
)
def test_values_flag_shows_no_password(sql, tmp_path):
    output = collect_all_output(format_log_with(sql), tmp_path, "--values")
    assert "zq" not in output and "visible" in output


def test_values_flag_shows_no_bound_password(tmp_path):
    log = (
        format_statements(11, "BEGIN")
        + format_statements(12, "BEGIN")
        + format_entry(
            12,
            "LOG:  execute a: UPDATE t SET name = $1, h = crypt($2, h) WHERE id = 1",
            "DETAIL:  Parameters: $1 = 'visible', $2 = 'zq'",
        )
        + format_deadlock()
    )
    output = collect_all_output(log, tmp_path, "--values")
    assert "zq" not in output and "visible" in output


@pytest.mark.parametrize(
    "context",
    [
        'COPY t, line 3: "zq"',
        'unnamed portal with parameters: $1 = \'{"a": "zq"}\'',
        "remote SQL command: UPDATE t SET a = 'zq'",
        "PL/pgSQL assignment \"a := 'zq'\"",
        'SQL statement "UPDATE t SET a = b"\nCOPY t, line 3: "zq"',
        'SQL statement "SELECT 1 FROM ONLY t x WHERE id OPERATOR(pg_catalog.=) $1 FOR KEY SHARE OF x"\n'
        'COPY t, line 3: "zq"',
    ],
)
def test_context_and_detail_lines_show_no_value(context, tmp_path):
    log = format_deadlock(context=f'while updating tuple (0,1) in relation "t"\n{context}') + format_entry(
        6,
        "ERROR:  canceling statement due to lock timeout",
        "DETAIL:  Key (a)=(zq) is locked.",
        f"CONTEXT:  {context}",
        "STATEMENT:  COPY t FROM STDIN",
    )
    assert "zq" not in collect_all_output(log, tmp_path)


def test_user_name_is_not_reported_as_database():
    (group,) = run_json_report(text=format_deadlock().replace("[11] ", "[11] user=ana@corp.example,db=shop "))["groups"]
    assert group["databases"] == ["shop"]


def test_placeholders_keep_equality_and_order(tmp_path):
    assert save_statements(
        tmp_path,
        "SELECT 900, '70', 0, -70, 8.5, 70.0, 1_000, 9007199254740993, 9007199254740992",
        "SELECT 'bo', 'ana', E'bo', '{900,70}', '2027-03-01', '2026-12-31 10:00'",
    ) == ["SELECT 2, '1', 0, -1, 0.1, 1.0, 3, 5, 4", "SELECT 'v4', 'v3', 'v4', '{2,1}', '2000-03-01', '2000-02-01'"]


def test_masked_statements_still_run(tmp_path, server):
    unchanged = [
        "SET LOCAL lock_timeout = '2s'",
        "SET LOCAL search_path TO public",
        "SELECT set_config('work_mem', '8MB', true)",
        "SELECT relname::varchar(20), relpages::numeric(10, 2) FROM pg_class ORDER BY 2, 1 LIMIT 50",
    ]
    saved = save_statements(
        tmp_path,
        *unchanged,
        'SET LOCAL app.email = "ana@example.com"',
        "SET LOCAL ROLE ana",
        "SET LOCAL SESSION AUTHORIZATION 'ana'",
        "SELECT current_setting('app.email'), interval '30 days'",
        "DO $$BEGIN PERFORM pg_advisory_xact_lock(493817); END$$",
    )
    assert saved[: len(unchanged)] == unchanged and "pg_advisory_xact_lock(1)" in saved[-1]
    with server.connect() as connection, connection.transaction():
        for sql in saved:
            connection.execute(sql)


@pytest.mark.parametrize("flags", [[], ["--values"]])
def test_saved_scenario_is_private(flags, tmp_path):
    path = tmp_path / "saved.sql"
    for _ in ("created", "replaced"):
        run_pgtangle("logs", "--save", path, *flags, SAMPLES / "pg18-allstatements.log", status=1, umask=0)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        path.chmod(0o644)


def test_save_writes_into_a_fifo(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        run_pgtangle("logs", "--save", fifo, SAMPLES / "pg18-allstatements.log", status=1)
        assert reader.read().startswith("-- Saved by pgtangle") and fifo.is_fifo()


def test_save_writes_through_a_symlink(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target.sql"
    link.symlink_to(target)
    run_pgtangle("logs", "--save", link, SAMPLES / "pg18-allstatements.log", status=1)
    assert link.is_symlink() and target.read_text().startswith("-- Saved by pgtangle")


def test_save_through_a_symlink_to_its_own_output_keeps_the_report(tmp_path):
    link, output = tmp_path / "link", tmp_path / "output"
    link.symlink_to(output)
    with open(output, "w") as file:
        subprocess.run([PGTANGLE, "logs", "--save", link, SAMPLES / "pg18-allstatements.log"], stdout=file)
    assert link.is_symlink() and output.read_text().startswith("15 deadlocks") and "@actor" in output.read_text()
