"""stress -d: scratch databases on the user's server, which are dropped however pgtangle exits."""
import os
import signal
import subprocess

import pytest

from support import PGTANGLE, Server, run_pgtangle, wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0);\n"
INCREMENTS = "-- @actor ana\n-- @actor bo\nUPDATE t SET n = n + 1 WHERE id = 1;\n"
READERS = "-- @actor ana\n-- @actor bo\nSELECT 1;\n"
SLEEP = "SELECT pg_sleep(600);\n"


@pytest.fixture(scope="module")
def user_server():
    with Server(deadlock_timeout="20ms") as server:
        server.run_sql("CREATE ROLE creator LOGIN CREATEDB; CREATE ROLE reader LOGIN;"
                       "CREATE ROLE guarded LOGIN CREATEDB PASSWORD 'it''s secret'")
        hba_file = server.data / "pg_hba.conf"
        hba_file.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + hba_file.read_text())
        server.stop("fast")
        server.start()
        server.run_sql("CREATE DATABASE shop OWNER creator")
        server.run_sql("CREATE SCHEMA sales; SET search_path = sales;" + TABLE
                       + "ALTER DATABASE shop SET search_path = sales", dbname="shop", user="creator")
        yield server


def list_scratch_databases(user_server):
    return user_server.run_sql("SELECT datname FROM pg_database WHERE datname ~ '^pgtangle'")


@pytest.fixture
def run_stress(user_server, tmp_path):
    def run_command(text, *flags, status, user="creator", conninfo=None, **variables):
        (tmp_path / "a.sql").write_text(text)
        completed = run_pgtangle("stress", "-d", conninfo or user_server.conninfo(user=user), "--rounds=3",
                                 "--format=json", *flags, tmp_path / "a.sql", status=status, env=os.environ | variables)
        assert list_scratch_databases(user_server) == []
        return completed

    return run_command


@pytest.fixture
def start_sleeping_stress(user_server, tmp_path):
    """Starts stress, and returns it once its scenario is in pg_sleep on the server."""
    def start_process(text, user):
        (tmp_path / "a.sql").write_text(text)
        process = subprocess.Popen([PGTANGLE, "stress", "-d", user_server.conninfo(user=user), tmp_path / "a.sql"],
                                   stderr=subprocess.PIPE, text=True, start_new_session=True)
        wait_until(lambda: user_server.run_sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        return process

    return start_process


@pytest.mark.parametrize("user", ["postgres", "creator"])
def test_the_named_database_is_untouched(run_stress, user_server, user):
    run_stress(TABLE + INCREMENTS, status=0, user=user)
    assert user_server.run_sql("SELECT to_regclass('t')") == [(None,)]


def test_a_setup_that_would_outlive_the_database_is_refused(run_stress, user_server):
    assert "a.sql:1: " in run_stress("CREATE ROLE leftover;\n" + READERS, status=2, user="postgres").stderr
    assert user_server.run_sql("SELECT FROM pg_roles WHERE rolname = 'leftover'") == []


def test_a_role_without_createdb_is_rejected(run_stress):
    assert "ALTER ROLE reader CREATEDB" in run_stress(READERS, status=2, user="reader").stderr


def test_a_failed_setup_drops_the_scratch_database(run_stress):
    assert "a.sql:1" in run_stress("CREATE TABEL t ();\n" + READERS, status=2).stderr


def test_a_timeout_drops_the_scratch_database(run_stress):
    run_stress(READERS + SLEEP, "--timeout", 1, status=3)


@pytest.mark.parametrize("dbname", ["postgres", "shop"])
def test_a_template_is_copied_with_its_search_path(run_stress, user_server, dbname):
    run_stress(INCREMENTS, "--template", "shop", status=0, conninfo=user_server.conninfo(dbname, "creator"))
    assert user_server.run_sql("SELECT sum(n) FROM t", dbname="shop") == [(0,)]


def test_unusable_templates_are_rejected(run_stress, user_server):
    assert '"sh op" does not exist' in run_stress(INCREMENTS, "--template", "sh op", status=2).stderr
    assert "IS_TEMPLATE" in run_stress(INCREMENTS, "--template", "postgres", status=2).stderr
    with user_server.connect("shop") as application:
        assert '"shop" is in use' in run_stress(INCREMENTS, "--template", "shop", status=2).stderr
        application.execute("SELECT 'still connected'")


def test_passwords_are_found_as_psql_finds_them(run_stress, user_server, tmp_path):
    passwords = tmp_path / "pgpass"
    passwords.write_text(f"127.0.0.1:{user_server.port}:postgres:guarded:it's secret\n")
    passwords.chmod(0o600)
    run_stress(READERS, status=0, user="guarded", PGPASSFILE=str(passwords))
    run_stress(READERS, status=0, user="guarded", PGPASSWORD="it's secret")
    errors = run_stress(READERS, status=2, user="guarded", PGPASSWORD="mistyped").stderr
    assert "PGPASSWORD" in errors and "mistyped" not in errors


def test_variables_change_neither_the_server_nor_the_session(run_stress):
    run_stress("-- @invariant untouched\nSELECT current_setting('work_mem') = '4MB';\n" + READERS, status=0,
               PGHOSTADDR="no address", PGSERVICE="absent", PGOPTIONS="-c work_mem=1MB", PGTZ="no zone")


@pytest.mark.parametrize("text", [SLEEP + READERS, READERS + SLEEP], ids=["setup", "actor"])
@pytest.mark.parametrize("name, user", [("SIGINT", "creator"), ("SIGTERM", "postgres"), ("SIGKILL", "creator")])
def test_a_signal_drops_the_scratch_database(start_sleeping_stress, user_server, text, name, user):
    with start_sleeping_stress(text, user) as process:
        assert list_scratch_databases(user_server)
        os.killpg(process.pid, signal.Signals[name])
    if name == "SIGKILL":
        wait_until(lambda: not list_scratch_databases(user_server))
    assert list_scratch_databases(user_server) == []


def test_another_commands_databases_are_left_alone(start_sleeping_stress, user_server, tmp_path):
    with start_sleeping_stress(READERS + SLEEP, "creator") as process:
        other_databases = set(list_scratch_databases(user_server))
        (tmp_path / "b.sql").write_text(READERS)
        run_pgtangle("stress", "--rounds=3", "-d", user_server.conninfo(user="creator"), tmp_path / "b.sql", status=0)
        sleeping_backends = user_server.run_sql("SELECT datname FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        process.terminate()
    assert sleeping_backends and other_databases


def test_terminated_connections_are_an_error_and_drop_the_database(start_sleeping_stress, user_server):
    with start_sleeping_stress(READERS + SLEEP, "creator") as process:
        user_server.run_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'creator'")
        errors = process.communicate()[1]
    assert process.returncode == 2 and "HINT:" in errors
    assert list_scratch_databases(user_server) == []
