"""Outcomes with replicas, foreign tables, NOTIFY and several hosts."""
import contextlib
import shutil
import socket
import subprocess

import pytest

from support import Server, find_free_port, wait_until
from support.library import (REPEATABLE_READ, WRITE, Driver, FaultProxy, add_commit_trigger, add_foreign_table,
                             build_fault_at_text, count_waiters, count_writes, query_scalar, reset_schema, run_driver)

COMMIT = b"COMMIT\0"
UNKNOWN = ("unknown", 1, "08007")
REMOTE_WRITE = "INSERT INTO remote_writes VALUES (1)"


def drop_commit_response(server):
    return FaultProxy(server, build_fault_at_text("server", COMMIT, FaultProxy.DISCONNECT))


@contextlib.contextmanager
def start_copy(primary, is_standby):
    """Starts a copy of the data directory of `primary` on another port."""
    primary.stop("fast")
    copy = Server()
    shutil.rmtree(copy.data)
    subprocess.run(["cp", "-a", primary.data, copy.data], check=True)
    with open(copy.data / "postgresql.conf", "a") as conf:
        conf.write(f"port = {copy.port}\n")
        if is_standby:
            conf.write(f"primary_conninfo = '{primary.conninfo()} application_name=standby'\n")
            (copy.data / "standby.signal").touch()
    primary.start()
    with copy:
        yield copy


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_switchover_to_a_logical_replica_is_unknown(is_copy):
    with (Server(wal_level="logical") as primary,
          start_copy(primary, False) if is_copy else Server(runs_initdb=True) as replica):
        reset_schema(primary).run_sql("CREATE PUBLICATION everything FOR ALL TABLES")
        primary.run_sql("DO $$ BEGIN FOR i IN 1..1000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$")
        reset_schema(replica).run_sql(
            f"CREATE SUBSCRIPTION everything CONNECTION '{primary.conninfo()}' PUBLICATION everything")

        def switch_over(proxy, sender, message):
            if sender != "server" or COMMIT not in message:
                return None
            wait_until(lambda: count_writes(replica) == 1)
            replica.run_sql("DROP SUBSCRIPTION everything")
            replica.stop("fast")
            replica.start()
            proxy.server = replica
            return FaultProxy.DISCONNECT

        with FaultProxy(primary, switch_over) as proxy:
            assert run_driver(proxy, WRITE, reconnect=True).summary == UNKNOWN
        assert count_writes(replica) == 1


def test_lost_commits_with_a_physical_standby():
    with Server(synchronous_standby_names="standby", synchronous_commit="local") as primary:
        with start_copy(reset_schema(primary), True) as standby:
            wait_until(lambda: primary.run_sql("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))
            with drop_commit_response(primary) as proxy:
                result = run_driver(proxy, "SET LOCAL synchronous_commit = on", WRITE)
            assert result.summary == ("committed", 1, "")
            with drop_commit_response(standby) as proxy:
                result = run_driver(proxy, "SELECT 1", read_only=True, reconnect=True, isolation=REPEATABLE_READ)
            assert result.summary == ("committed", 2, "")

            def promote_standby(proxy, _, message):
                if COMMIT not in message:
                    return None
                standby.run_tool("pg_ctl", "-w", "promote")
                proxy.server = standby
                return FaultProxy.LATE_DELIVERY

            with FaultProxy(primary, promote_standby) as proxy:
                assert run_driver(proxy, WRITE, reconnect=True).summary == UNKNOWN


@pytest.fixture(scope="module")
def primary_without_standby():
    with Server(synchronous_standby_names="absent", synchronous_commit="local") as server:
        yield server


@pytest.mark.parametrize("function", ["pg_cancel_backend", "pg_terminate_backend"])
@pytest.mark.parametrize("drops_warning", [False, True])
def test_an_interrupted_standby_wait_is_unknown(primary_without_standby, function, drops_warning):
    server = reset_schema(primary_without_standby)
    fault = FaultProxy.DISCONNECT if drops_warning else None
    with FaultProxy(server, build_fault_at_text("server", b"SyncRepWaitForLSN", fault)) as proxy:
        driver = Driver(proxy, WRITE, "SET LOCAL synchronous_commit = on", {"action": "never"},
                        sql_before="SET client_min_messages = error", reconnect=True)
        wait_until(lambda: server.run_sql(
            f"SELECT {function}(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        driver.finish()
    assert (driver.summary, driver.get_events("action"), count_writes(server)) == (UNKNOWN, [], 1)


def test_a_local_commit_needs_no_standby(primary_without_standby):
    with drop_commit_response(reset_schema(primary_without_standby)) as proxy:
        assert run_driver(proxy, WRITE).summary == ("committed", 1, "")


def test_the_application_keeps_its_notice_receiver(server):
    add_commit_trigger(reset_schema(server), "RAISE WARNING 'during'")
    result = run_driver(server, WRITE, record_notices=True, sql_after="DO $$ BEGIN RAISE WARNING 'after'; END $$")
    assert (result.outcome, result.get_events("notice")) == ("committed", ["during", "after"])


@pytest.mark.parametrize("statement, trigger, expected, remote_count", [
    (REMOTE_WRITE, "NULL", UNKNOWN, 1),
    ("SELECT 1", REMOTE_WRITE, UNKNOWN, 1),
    ("SELECT * FROM remote_writes", "NULL", ("committed", 2, ""), 0),
])
def test_a_conflict_after_the_remote_commit(server, statement, trigger, expected, remote_count):
    add_foreign_table(reset_schema(server))
    skewed_write = "INSERT INTO writes SELECT count(*) FROM writes"
    # The remote COMMIT waits for advisory lock 1, which delays the local serialization check.
    server.run_sql("""
        CREATE FUNCTION remote.wait() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON remote.writes INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION remote.wait()""")
    add_commit_trigger(server, f"IF current_setting('application_name') = 'driver' THEN {trigger}; END IF")
    with server.connect() as other:
        other.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT pg_advisory_xact_lock(1); {skewed_write}")
        driver = Driver(server, skewed_write, statement, {"pause": True}, env={"PGAPPNAME": "driver"})
        driver.wait_until_paused()
        if remote_count:
            print(file=driver.process.stdin, flush=True)
            wait_until(lambda: count_waiters(server))
        other.execute("COMMIT")
    assert driver.finish().summary == expected
    assert query_scalar(server, "SELECT count(*) FROM remote.writes") == remote_count


@pytest.mark.parametrize("steps, expected", [
    ([REMOTE_WRITE, WRITE], UNKNOWN),
    ([WRITE], ("committed", 2, "")),
    ([REMOTE_WRITE, "SELECT fail_first(1)"], ("committed", 2, "")),
])
def test_a_manual_loop_does_not_retry_a_failed_commit_after_foreign_access(server, steps, expected):
    add_commit_trigger(add_foreign_table(reset_schema(server)), "PERFORM fail_first(1)")
    assert run_driver(server, "BEGIN", *steps, "COMMIT", manual_loop=True).summary == expected


@pytest.mark.parametrize("statement", ["NOTIFY jobs", "SELECT pg_notify('jobs', '')"])
def test_a_read_only_transaction_notifies_once(server, statement):
    notifications = []
    with server.connect() as listener, drop_commit_response(server) as proxy:
        listener.add_notify_handler(notifications.append)
        listener.execute("LISTEN jobs")
        assert run_driver(proxy, statement, read_only=True, reconnect=True).summary == UNKNOWN
        listener.execute("SELECT 1")
    assert len(notifications) == 1


def test_reconnect_needs_no_access_to_the_control_file(server):
    reset_schema(server).run_sql("CREATE ROLE restricted LOGIN; GRANT USAGE ON SCHEMA public TO restricted;"
                                 "GRANT ALL ON writes TO restricted;"
                                 "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC")
    result = run_driver(server, WRITE, reconnect=True, env={"PGUSER": "restricted"})
    server.run_sql("GRANT EXECUTE ON FUNCTION pg_control_system TO PUBLIC")
    assert (result.summary, count_writes(server)) == (("committed", 1, ""), 1)


@pytest.mark.parametrize("is_unix, connect_timeout", [(False, "2"), (False, "0"), (True, "2")])
def test_reconnect_skips_an_unresponsive_host(server, tmp_path_factory, is_unix, connect_timeout):
    port = find_free_port()
    host = str(tmp_path_factory.mktemp("socket")) if is_unix else "127.0.0.1"
    env = {"PGHOST": f"{host},127.0.0.1", "PGPORT": f"{port},{server.port}", "PGAPPNAME": "driver",
           "PGCONNECT_TIMEOUT": connect_timeout, "PGSSLMODE": "prefer"}
    driver = Driver(reset_schema(server), WRITE, {"pause": True}, env=env, reconnect=True).wait_until_paused()
    with socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET) as unresponsive:
        unresponsive.bind(f"{host}/.s.PGSQL.{port}" if is_unix else (host, port))
        unresponsive.listen()
        server.run_sql("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
                       "WHERE application_name = 'driver'")
        assert (driver.finish().summary, count_writes(server)) == (("committed", 2, ""), 1)
