"""`pgtangle doctor`. The role "plain" has no privileges."""
import json
import os
import subprocess

import psycopg
import pytest

from support.live import UPDATE, LockFixture
from support import BINDIR, Server, run_pgtangle, wait_until

RECOMMENDED_SETTINGS = {"log_lock_waits": "on", "lock_timeout": "10min", "idle_in_transaction_session_timeout": "10min",
                        "log_line_prefix": "%m [%p] %q%-10u@%d %a %v ", "max_prepared_transactions": 1}


def run_doctor(server, *arguments, status, user="postgres", dbname="postgres", **options):
    """Returns the checks whose status is not "ok"."""
    completed = run_pgtangle("doctor", "-d", server.conninfo(dbname, user), "--format=json", *arguments, status=status,
                             **options)
    return [check for check in json.loads(completed.stdout)["checks"] if check["status"] != "ok"]


def get_statuses(checks):
    return {(check["check"], check["role"], check["database"]): check["status"] for check in checks}


def apply_fixes(server, checks):
    for check in checks:
        assert check["why"]
        for statement in check["fix"]:
            server.run_sql(statement)


def reload_config(server, *statements):
    load_time = server.run_sql("SELECT pg_conf_load_time()")
    for statement in (*statements, "SELECT pg_reload_conf()"):
        server.run_sql(statement)
    wait_until(lambda: server.run_sql("SELECT pg_conf_load_time()") != load_time)


@pytest.fixture(scope="module")
def shared_server():
    with Server(**RECOMMENDED_SETTINGS, autovacuum="off") as server:
        server.run_sql("""CREATE ROLE plain LOGIN; CREATE ROLE "Web ""app" LOGIN""")
        server.run_sql('CREATE DATABASE "my shop"')
        yield server


@pytest.fixture
def configured_server(shared_server):
    yield shared_server
    reload_config(shared_server, "DELETE FROM pg_db_role_setting", "ALTER SYSTEM RESET ALL")


def test_well_configured_server(configured_server):
    assert run_doctor(configured_server, status=0) == []
    text = run_pgtangle("doctor", "-d", configured_server.conninfo(), status=0).stdout
    assert "ok    log_lock_waits = on" in text and "0 warnings" in text


def test_fixes_clear_warnings_of_default_server():
    with Server(log_lock_waits="off") as server:
        server.run_sql('CREATE DATABASE "my shop"')
        checks = run_doctor(server, status=1)
        assert {check["check"] for check in checks} == RECOMMENDED_SETTINGS.keys() - {"max_prepared_transactions"}
        assert server.run_sql("SELECT * FROM pg_db_role_setting") == []
        text = run_pgtangle("doctor", "-d", server.conninfo(), status=1).stdout
        assert all(statement in text for check in checks for statement in check["fix"])
        apply_fixes(server, checks)
        reload_config(server)
        assert {check["status"] for check in run_doctor(server, status=0)} == {"note"}

        server.run_sql("CREATE TABLE now_in_use ()")
        assert [check["fix"] for check in run_doctor(server, status=1) if check["status"] == "warning"] == [
            ["""ALTER DATABASE "postgres" SET idle_in_transaction_session_timeout = '5min';"""]]


@pytest.mark.parametrize("name, value, reason", [
    ("deadlock_timeout", "30s", "holds its locks for 30s"), ("deadlock_timeout", "10", "stops the whole"),
    ("lock_timeout", "500ms", "before the deadlock detector"), ("lock_timeout", "1d", "too late"),
    ("lock_timeout", "0", "for ever"), ("idle_in_transaction_session_timeout", "0", "for ever"),
    ("log_line_prefix", "%t %%p %u %d %a %v", "lacks the process id (%p)."),
    ("log_error_verbosity", "terse", "DETAIL"), ("log_min_messages", "fatal", "not logged"),
    ("track_activities", "off", "no state"), ("track_counts", "off", "not updated"),
])
def test_a_bad_setting(configured_server, name, value, reason):
    reload_config(configured_server, f"ALTER SYSTEM SET {name} = '{value}'")
    [check] = run_doctor(configured_server, status=1)
    assert check["check"] == name and reason in check["why"]
    apply_fixes(configured_server, [check])
    reload_config(configured_server)
    run_doctor(configured_server, status=0)


def test_transaction_timeout_replaces_idle_timeout(configured_server):
    if not configured_server.run_sql("SELECT 1 FROM pg_settings WHERE name = 'transaction_timeout'"):
        pytest.skip("transaction_timeout requires PostgreSQL 17")
    reload_config(configured_server, "ALTER SYSTEM SET idle_in_transaction_session_timeout = 0",
                  "ALTER SYSTEM SET transaction_timeout = '10min'")
    assert run_doctor(configured_server, status=0) == []


def test_overrides(configured_server):
    configured_server.run_sql("""ALTER ROLE "Web ""app" SET lock_timeout = 0;
                ALTER DATABASE "my shop" SET log_lock_waits = no;
                ALTER ROLE plain IN DATABASE "my shop" SET deadlock_timeout = '1 min';
                ALTER ROLE ALL SET idle_in_transaction_session_timeout = 0;
                ALTER ROLE plain SET lock_timeout = 200; ALTER ROLE postgres SET log_lock_waits = TRUE""")
    checks = run_doctor(configured_server, status=1)
    assert get_statuses(checks) == {("lock_timeout", 'Web "app', None): "warning",
                                    ("log_lock_waits", None, "my shop"): "warning",
                                    ("deadlock_timeout", "plain", "my shop"): "warning",
                                    ("idle_in_transaction_session_timeout", None, None): "warning",
                                    ("lock_timeout", "plain", None): "note"}
    apply_fixes(configured_server, checks)
    assert run_doctor(configured_server, status=0) == []


def test_session_override_does_not_hide_server_value(configured_server):
    reload_config(configured_server, "ALTER SYSTEM SET lock_timeout = 0", "ALTER ROLE plain SET lock_timeout = '5s'")
    key = ("lock_timeout", None, None)
    environment = {**os.environ, "PGOPTIONS": "-c lock_timeout=5s"}
    assert get_statuses(run_doctor(configured_server, status=1, env=environment)) == {key: "warning"}
    assert get_statuses(run_doctor(configured_server, status=3, user="plain"))[key] == "unknown"


def test_old_transactions(configured_server):
    lock_fixture = LockFixture(configured_server)
    idle = lock_fixture.open_holder(UPDATE.format(1), application="checkout")
    lock_fixture.open_holder(UPDATE.format(2)).run("PREPARE TRANSACTION 'forgotten'")
    lock_fixture.start_waiter(UPDATE.format(1))
    running = lock_fixture.open_session().send("SELECT pg_sleep(600)")
    wait_until(lambda: lock_fixture.run_sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    assert run_doctor(configured_server, status=0) == []
    checks = run_doctor(configured_server, "--old=0", status=1)
    assert [check["fix"] for check in checks] == [[f"SELECT pg_terminate_backend({idle.pid});"],
                                                  ["ROLLBACK PREPARED 'forgotten';"], ["pgtangle locks"],
                                                  [f"SELECT pg_cancel_backend({running.pid});"]]
    assert "checkout" in checks[0]["why"] and "UPDATE accounts SET balance = ? WHERE id = ?" in checks[0]["why"]
    assert UPDATE.format(1) in run_doctor(configured_server, "--old=0", "--values", status=1)[0]["why"]

    [hidden] = run_doctor(configured_server, status=3, user="plain")
    assert hidden["fix"] == ['GRANT pg_read_all_stats TO "plain";']
    lock_fixture.clear()


def test_deadlock_counters(configured_server):
    lock_fixture = LockFixture(configured_server)
    lock_fixture.cause_deadlock()
    for user in ("postgres", "plain"):
        check = run_doctor(configured_server, status=1, user=user)[0]
        assert (check["check"], check["database"], check["value"]) == ("deadlocks", "postgres", "1")
    lock_fixture.run_sql("SELECT pg_stat_reset()")
    wait_until(lambda: not lock_fixture.run_sql("SELECT 1 FROM pg_stat_database WHERE deadlocks > 0"))
    lock_fixture.clear()


@pytest.mark.parametrize("value", ["0", "100us", "0.4", "01000", "0x10", "1e3", "1001", "1.5 s", "02000"])
def test_override_is_parsed_as_the_server_does(configured_server, value):
    configured_server.run_sql(f"ALTER ROLE plain SET lock_timeout = '{value}'")
    [(timeout_ms,)] = configured_server.run_sql("SELECT setting::int FROM pg_settings WHERE name = 'lock_timeout'",
                                                user="plain")
    expected = ["warning"] if timeout_ms == 0 else ["note"] if timeout_ms <= 1000 else []
    assert [check["status"] for check in run_doctor(configured_server, status=None)] == expected


def test_alter_system_is_not_advised_where_it_is_disabled(configured_server):
    if not configured_server.run_sql("SELECT 1 FROM pg_settings WHERE name = 'allow_alter_system'"):
        pytest.skip("allow_alter_system requires PostgreSQL 17")
    with Server(**{**RECOMMENDED_SETTINGS, "log_lock_waits": "off", "allow_alter_system": "off"}) as server:
        [check] = run_doctor(server, status=1)
        assert "log_lock_waits = 'on'" in check["fix"][0]
        apply_fixes(server, [check])


MAINTENANCE_ROLES = ["postgres", "table_owner", "owner_member", "database_owner", "schema_creator", "replicator"]


@pytest.fixture
def shop_server():
    """A server with default settings, MAINTENANCE_ROLES, and the application role "web"."""
    with Server() as server:
        server.run_sql("""CREATE ROLE web LOGIN; CREATE ROLE table_owner LOGIN; CREATE ROLE database_owner LOGIN;
                      CREATE ROLE owner_member LOGIN NOINHERIT IN ROLE table_owner;
                      CREATE ROLE schema_creator LOGIN; CREATE ROLE replicator LOGIN REPLICATION""")
        server.run_sql("CREATE DATABASE shop OWNER database_owner")
        server.run_sql("GRANT CREATE ON DATABASE shop TO schema_creator")
        server.run_sql("""CREATE TABLE items AS SELECT generate_series(1, 10) AS id; GRANT ALL ON SCHEMA public TO
                      table_owner; ALTER TABLE items OWNER TO table_owner; GRANT INSERT ON items TO web""",
                       dbname="shop")
        yield server


@pytest.mark.parametrize("initial_setting", [
    None, "ALTER DATABASE shop SET lock_timeout = '10s'", "ALTER SYSTEM SET lock_timeout = '500ms'",
    "ALTER ROLE ALL SET lock_timeout = '10s'", "ALTER ROLE table_owner SET lock_timeout = 0"])
def test_lock_timeout_is_advised_only_for_application_roles(shop_server, initial_setting):
    if initial_setting:
        reload_config(shop_server, initial_setting)
    apply_fixes(shop_server, run_doctor(shop_server, status=1))
    reload_config(shop_server)
    timeouts = {role: shop_server.run_sql("SHOW lock_timeout", dbname="shop", user=role)[0][0]
                for role in ["web", *MAINTENANCE_ROLES]}
    assert timeouts == {"web": "10s", **dict.fromkeys(MAINTENANCE_ROLES, "0")}
    run_doctor(shop_server, status=0)


def test_fixes_do_not_interrupt_migrations_or_dumps(shop_server, tmp_path):
    """The advised timeouts are shortened, so that the test need not wait for minutes."""
    for check in run_doctor(shop_server, status=1):
        for statement in check["fix"]:
            shop_server.run_sql(statement.replace("'10s'", "'10ms'").replace("'5min'", "'1s'"))
    reload_config(shop_server)
    no_idle_timeout = "-c idle_in_transaction_session_timeout=0"
    with shop_server.connect("shop", options=no_idle_timeout) as blocker, \
            shop_server.connect("shop", "table_owner") as migration:
        blocker.execute("BEGIN; INSERT INTO items VALUES (11)")
        migration.pgconn.send_query(b"CREATE INDEX CONCURRENTLY items_id ON items (id)")
        wait_until(lambda: shop_server.run_sql(
            "SELECT 1 FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '1.5s'"))
        blocker.execute("COMMIT")
        assert not migration.pgconn.get_result().error_message
        migration.close()
        assert shop_server.run_sql("SELECT indisvalid FROM pg_index WHERE indexrelid = 'items_id'::regclass",
                                   dbname="shop") == [(True,)]

        blocker.execute("BEGIN; LOCK items")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            shop_server.run_sql("INSERT INTO items VALUES (12)", dbname="shop", user="web")
        with subprocess.Popen([BINDIR / "pg_dump", "-d", shop_server.conninfo("shop", "table_owner"), "-Fd", "-j2",
                               "-f", tmp_path / "dump"]) as dump:
            wait_until(lambda: shop_server.run_sql(
                "SELECT 1 FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '100ms'"))
            blocker.execute("COMMIT")
        assert dump.returncode == 0


def test_running_maintenance_is_not_cancelled(configured_server):
    lock_fixture = LockFixture(configured_server)
    lock_fixture.run_sql("""CREATE FUNCTION delay(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
                        $$ BEGIN PERFORM pg_sleep(600); RETURN id; END $$""")
    lock_fixture.open_session().send("CREATE INDEX CONCURRENTLY ON accounts (delay(id))")
    wait_until(lambda: lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    lock_fixture.open_holder("SELECT 1", application="pg_dump")
    checks = run_doctor(configured_server, "--old=0", status=0)
    assert [(check["status"], check["fix"]) for check in checks] == [("note", []), ("note", [])]
    assert "invalid index" in checks[0]["why"] and "pg_dump" in checks[1]["why"]
    lock_fixture.clear()
