"""`pgtangle locks`. A root is a blocker that does not itself wait. The role "plain" has no privileges."""
import json
import os
import socket

import pytest

from support.live import UPDATE, LockFixture, get_actions, get_blockers, get_roots
from support import Server, find_free_port, run_pgtangle, wait_until


def test_no_waiters(lock_fixture):
    lock_fixture.open_holder(UPDATE.format(1))
    assert lock_fixture.get_locks_json(status=0)["roots"] == []
    assert lock_fixture.run("locks", status=0) == "Nobody waits for a lock.\n"


def test_queue_behind_migration(lock_fixture):
    idle, alter, readers = lock_fixture.start_migration_queue(20)
    report = lock_fixture.get_locks_json()
    assert get_roots(report) == {idle.pid: 21}
    assert get_actions(report) == {f"terminate {idle.pid}": 21, f"cancel {alter.pid}": 20}
    assert report["roots"][0]["cancel_helps"] is False
    assert report["longest_chain"] == 2
    text = lock_fixture.get_locks_text()
    for expected in ("20x SELECT balance FROM accounts WHERE id = ?", "idle in transaction for", "(migrate)",
                     "AccessExclusiveLock on accounts", "postgres@postgres", "cancelling would do nothing"):
        assert expected in text
    assert all(f"pid {reader.pid}," in lock_fixture.get_locks_text("--all") for reader in readers[-2:])

    lock_fixture.run_sql(report["actions"][1]["statements"][0])
    wait_until(lambda: all(reader.is_finished() for reader in readers))
    assert not any(reader.error for reader in readers)


def test_writer_is_root_of_row_queue(lock_fixture):
    writer = lock_fixture.open_holder(UPDATE.format(7))
    queue = [lock_fixture.start_waiter(UPDATE.format(7)) for _ in range(30)]
    report = lock_fixture.get_locks_json()
    assert get_roots(report) == {writer.pid: 30}
    assert get_actions(report) == {f"terminate {writer.pid}": 30}, "cancelling the first waiter unblocks no other"
    assert {waiter["parent"] for waiter in report["waiting"]} == {writer.pid}
    assert get_blockers(report)[queue[2].pid] == {queue[0].pid, queue[1].pid}
    assert sum("blocked_by_more" in waiter for waiter in report["waiting"]) == 4
    assert "30x UPDATE" in lock_fixture.get_locks_text()
    assert "row (0,7) of accounts, FOR NO KEY UPDATE" in lock_fixture.get_locks_text()


SHARE = "SELECT FROM accounts WHERE id = 5 FOR SHARE"
CHILD = "INSERT INTO orders VALUES ({}, 5)"
DELETE = "DELETE FROM accounts WHERE id = 5"


@pytest.mark.parametrize("first, second, requested, is_shared", [
    (SHARE, SHARE, UPDATE.format(5), True),
    (CHILD.format(8), CHILD.format(9), DELETE, True),
    (CHILD.format(8), UPDATE.format(5), DELETE, True),
    (UPDATE.format(5), CHILD.format(8), DELETE, True),
    (UPDATE.format(5), CHILD.format(8), UPDATE.format(5), False),
    (UPDATE.format(5), UPDATE.format(6), DELETE, False),
    (UPDATE.format(5), "SELECT FROM accounts", DELETE, False),
])
def test_unblocked_count_is_upper_bound_for_shared_row_lock(lock_fixture, first, second, requested, is_shared):
    holders = {blocker.pid: blocker for blocker in (lock_fixture.open_holder(first), lock_fixture.open_holder(second))}
    waiter = lock_fixture.start_waiter(requested)
    root, = get_roots(lock_fixture.get_locks_json())
    other, = holders.keys() - {root}
    for user in ("postgres", "plain"):
        action, = lock_fixture.get_locks_json(user=user)["actions"]
        assert action["may_share_row"] == ([other] if is_shared else [])
    assert (f"which may be pid {other}." if is_shared else "frees 1 backend ") in lock_fixture.get_locks_text()
    assert ("frees up to 1" in lock_fixture.get_locks_text()) == is_shared
    holders[root].run("ROLLBACK")
    wait_until(waiter.is_blocked if is_shared else waiter.is_finished)


@pytest.mark.parametrize("clause", ["FOR KEY SHARE", "FOR SHARE", "FOR NO KEY UPDATE", "FOR UPDATE"])
def test_row_lock_mode(lock_fixture, clause):
    lock_fixture.open_holder("SELECT FROM accounts WHERE id = 5 FOR UPDATE")
    lock_fixture.start_waiter(f"SELECT FROM accounts WHERE id = 5 {clause}")
    assert lock_fixture.get_locks_json()["waiting"][0]["lock"]["row_mode"] == clause


def test_a_commit_may_not_release_an_advisory_lock(lock_fixture):
    lock_fixture.open_holder("SELECT pg_advisory_lock(1)")
    lock_fixture.start_waiter("SELECT pg_advisory_lock(1)")
    assert "outlasts a commit" in lock_fixture.get_locks_text()


def test_roots_that_unblock_only_together(lock_fixture):
    first, second = (lock_fixture.open_holder("SELECT FROM accounts") for _ in range(2))
    alter = lock_fixture.start_waiter("ALTER TABLE accounts ADD COLUMN note text")
    report = lock_fixture.get_locks_json()
    assert get_roots(report) == {first.pid: 1, second.pid: 1}
    assert get_actions(report) == {f"terminate {first.pid} terminate {second.pid}": 1}
    assert f"also held by pid {second.pid}" in lock_fixture.get_locks_text()
    lock_fixture.run_sql(report["actions"][0]["statements"][0])
    wait_until(alter.is_finished)


def test_chain_deeper_than_max_depth(lock_fixture):
    sessions = [lock_fixture.open_holder(UPDATE.format(n + 1)) for n in range(20)]
    for n, client in enumerate(sessions[1:], 1):
        client.run_until_blocked(UPDATE.format(n))
    report = lock_fixture.get_locks_json()
    assert report["longest_chain"] == 19
    assert get_actions(report) == {f"terminate {sessions[0].pid}": 19, f"cancel {sessions[1].pid}": 18}
    assert "and 7 more behind it" in lock_fixture.get_locks_text()
    assert f"pid {sessions[-1].pid}," in lock_fixture.get_locks_text("--all")


def test_a_running_statement_is_cancelled(lock_fixture):
    running = lock_fixture.open_holder(UPDATE.format(1)).send("SELECT pg_sleep(600)")
    waiter = lock_fixture.start_waiter(UPDATE.format(1))
    wait_until(lambda: lock_fixture.get_locks_json()["roots"][0]["state"] == "active")
    assert get_actions(report := lock_fixture.get_locks_json()) == {f"cancel {running.pid}": 1}
    lock_fixture.run_sql(report["actions"][0]["statements"][0])
    wait_until(waiter.is_finished)


def test_active_but_waiting_for_its_client(lock_fixture):
    stalled = lock_fixture.open_session()
    pgconn = stalled.connection.pgconn
    pgconn.enter_pipeline_mode()
    pgconn.send_query_params(UPDATE.format(1).encode(), None)
    pgconn.send_flush_request()  # and never a Sync
    pgconn.flush()
    wait_until(lambda: lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE pid = %s AND backend_xid IS NOT NULL"
                                            " AND wait_event = 'ClientRead'", [stalled.pid]))
    waiter = lock_fixture.start_waiter(UPDATE.format(1))
    lock_fixture.run_sql("SELECT pg_cancel_backend(%s)", [stalled.pid])
    assert get_actions(report := lock_fixture.get_locks_json()) == {f"terminate {stalled.pid}": 1}
    assert "(in ClientRead)" in lock_fixture.get_locks_text()
    assert "Cancelling would do nothing" in lock_fixture.get_locks_text()
    lock_fixture.run_sql(report["actions"][0]["statements"][0])
    wait_until(waiter.is_finished)


@pytest.mark.parametrize("key, expected_text", [("-5", "advisory lock -5"), ("1, -2", "advisory lock (1, -2)"),
                                                ("8589934593", "advisory lock 8589934593")])
def test_session_advisory_lock(lock_fixture, key, expected_text):
    idle = lock_fixture.open_session().run(f"SELECT pg_advisory_lock({key})")
    lock_fixture.start_waiter(f"SELECT pg_advisory_lock({key})")
    for user in ("postgres", "plain"):
        assert lock_fixture.get_locks_json(user=user)["waiting"][0]["lock"]["object"] == "an advisory lock"
        report = lock_fixture.get_locks_json("--values", user=user)
        assert report["waiting"][0]["lock"]["object"] == expected_text
        assert report["actions"][0]["backends"] == [
            {"pid": idle.pid, "method": "terminate", "situation": "session_lock"}]


@pytest.mark.parametrize("held, requested, expected_text", [
    ("INSERT INTO orders VALUES (9, 1)", "INSERT INTO orders VALUES (9, 2)", "the row or unique key"),
    (UPDATE.format(1), "CREATE INDEX CONCURRENTLY ON accounts (balance)", "on virtual transaction"),
    ("CREATE TABLE fresh ()", "DROP SCHEMA public CASCADE", "AccessExclusiveLock on schema public"),
    ("COMMENT ON ROLE plain IS 'a'", "COMMENT ON ROLE plain IS 'b'", "on role plain"),
    ("SAVEPOINT a; " + UPDATE.format(1), UPDATE.format(1), "row (0,1) of accounts"),
])
def test_lock_types(lock_fixture, held, requested, expected_text):
    blocker = lock_fixture.open_holder(held)
    lock_fixture.start_waiter(requested)
    assert get_roots(lock_fixture.get_locks_json()) == {blocker.pid: 1}
    assert expected_text in lock_fixture.get_locks_text()


def test_cancelling_a_concurrent_build_comes_with_a_warning(lock_fixture):
    lock_fixture.open_holder(UPDATE.format(1))
    lock_fixture.start_waiter("CREATE INDEX CONCURRENTLY ON accounts (balance)")
    assert "invalid index" not in " ".join(lock_fixture.get_locks_text().split())
    lock_fixture.start_waiter("ALTER TABLE accounts SET (fillfactor = 90)")
    assert "leaves an invalid index" in " ".join(lock_fixture.get_locks_text().split())


def test_wait_for_a_safe_snapshot(lock_fixture):
    writer = lock_fixture.open_session().run("BEGIN ISOLATION LEVEL SERIALIZABLE").run(UPDATE.format(1))
    backup = lock_fixture.open_session().run("BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE").send("SELECT 1")
    wait_until(lambda: lock_fixture.run_sql("SELECT pg_safe_snapshot_blocking_pids(%s)", [backup.pid])[0][0])
    for user in ("postgres", "plain"):
        assert get_roots(lock_fixture.get_locks_json(user=user)) == {writer.pid: 1}
    assert "for a safe snapshot" in lock_fixture.get_locks_text()


def test_prepared_transactions_are_separate_roots(lock_fixture):
    lock_fixture.open_holder(UPDATE.format(1)).run("PREPARE TRANSACTION 'it''s one'")
    lock_fixture.open_holder("SELECT pg_advisory_xact_lock(1)").run("PREPARE TRANSACTION 'two'")
    row_waiters = [lock_fixture.start_waiter(UPDATE.format(1)) for _ in range(2)]
    lock_fixture.start_waiter("SELECT pg_advisory_xact_lock(1)")
    report = lock_fixture.get_locks_json(user="plain")
    assert [(root["pid"], root["prepared"], root["waiters"]) for root in report["roots"]] == [
        (0, "it's one", 2), (0, "two", 1)]
    assert "no backend to cancel" in lock_fixture.get_locks_text()
    lock_fixture.run_sql(report["actions"][0]["statements"][0])
    wait_until(lambda: all(client.is_finished() for client in row_waiters))


def test_a_cycle_not_yet_broken(lock_fixture):
    older, younger = lock_fixture.open_holder(UPDATE.format(1)), lock_fixture.open_holder(UPDATE.format(2))
    older.run_until_blocked(UPDATE.format(2))
    younger.run_until_blocked(UPDATE.format(1))
    lock_fixture.start_waiter(UPDATE.format(1))
    report = lock_fixture.get_locks_json()
    assert [(set(cycle["pids"]), cycle["cause"]) for cycle in report["cycles"]] == [
        ({older.pid, younger.pid}, "row_order")]
    assert get_actions(report) == {f"cancel {younger.pid}": 2}
    assert "Deadlock, not broken yet" in lock_fixture.get_locks_text() and "2x" not in lock_fixture.get_locks_text()


def test_a_queue_that_the_deadlock_detector_rearranged(lock_fixture):
    share_holder = lock_fixture.open_holder("LOCK accounts IN SHARE MODE")
    reader = lock_fixture.open_holder("SELECT FROM accounts")
    writer = lock_fixture.open_holder("LOCK orders").run("SET deadlock_timeout = '1ms'")
    alter = lock_fixture.start_waiter("BEGIN; LOCK accounts")
    reader.run_until_blocked("LOCK orders")
    writer.run_until_blocked("LOCK accounts IN ROW EXCLUSIVE MODE")  # came after the ALTER, and is moved ahead of it
    wait_until(lambda: lock_fixture.run_sql("SELECT pg_blocking_pids(%s)", [writer.pid]) == [([share_holder.pid],)])
    report = lock_fixture.get_locks_json()
    assert get_blockers(report) == {reader.pid: {writer.pid}, writer.pid: {share_holder.pid},
                                    alter.pid: {share_holder.pid, reader.pid, writer.pid}}
    assert not report["cycles"]


def test_holder_is_queued_first_in_a_queue_too_long_to_query(lock_fixture):
    share_holder = lock_fixture.open_holder("LOCK accounts IN SHARE MODE")
    reader = lock_fixture.open_holder("SELECT FROM accounts")
    waiters = [lock_fixture.start_waiter("BEGIN; LOCK accounts") for _ in range(120)]
    reader.run_until_blocked(UPDATE.format(1))
    report = lock_fixture.get_locks_json()
    assert get_blockers(report)[reader.pid] == {share_holder.pid}
    assert get_blockers(report)[waiters[1].pid] == {share_holder.pid, reader.pid, waiters[0].pid}
    assert get_roots(report) == {share_holder.pid: 121} and not report["cycles"]


def start_parallel_query(lock_fixture, body):
    lock_fixture.run_sql(f"""CREATE FUNCTION work() RETURNS bool PARALLEL SAFE LANGUAGE plpgsql AS
                  $$ BEGIN {body}; RETURN true; END $$""")
    client = lock_fixture.open_session(application="report").run("""
        SELECT set_config(name, 'on', false) FROM pg_settings
        WHERE name IN ('force_parallel_mode', 'debug_parallel_query')""")
    client.send("SELECT id FROM accounts WHERE work()")
    wait_until(lambda: lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE leader_pid = %s", [client.pid]))
    return client


@pytest.mark.parametrize("user", ["postgres", "plain"])
def test_parallel_worker_wait_is_attributed_to_leader(lock_fixture, user):
    lock_fixture.run_sql("CREATE TABLE rates ()")
    root = lock_fixture.open_holder("LOCK rates")
    leader = start_parallel_query(lock_fixture, "PERFORM FROM rates")
    wait_until(leader.is_blocked)
    alter = lock_fixture.start_waiter("ALTER TABLE accounts ADD COLUMN note text")
    report = lock_fixture.get_locks_json(user=user)
    assert get_blockers(report) == {leader.pid: {root.pid}, alter.pid: {leader.pid}}
    assert get_roots(report) == {root.pid: 2}


@pytest.mark.parametrize("user", ["postgres", "plain"])
def test_parallel_worker_lock_is_attributed_to_leader(lock_fixture, user):
    lock_fixture.run_sql("CREATE TABLE rates ()")
    leader = start_parallel_query(lock_fixture, "PERFORM FROM rates; PERFORM pg_sleep(600)")
    wait_until(lambda: lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    lock_fixture.start_waiter("DROP TABLE rates")
    assert get_roots(lock_fixture.get_locks_json(user=user)) == {leader.pid: 1}
    assert "with 1 parallel worker" in lock_fixture.get_locks_text(user=user)


def test_oids_of_another_database_are_not_resolved_in_this_one(lock_fixture):
    lock_fixture.run_sql("CREATE DATABASE clone TEMPLATE postgres")  # its tables have the same OIDs
    lock_fixture.open_session(dbname="clone").run("ALTER TABLE accounts RENAME TO ledger")
    lock_fixture.open_holder("LOCK accounts")
    blocker = lock_fixture.open_holder("LOCK ledger", dbname="clone")
    lock_fixture.start_waiter("SELECT FROM ledger", dbname="clone")
    assert get_roots(lock_fixture.get_locks_json()) == {blocker.pid: 1}
    assert "accounts" not in lock_fixture.get_locks_text()
    assert "Tables in database clone are shown by number" in lock_fixture.get_locks_text()
    assert "AccessShareLock on ledger" in lock_fixture.get_locks_text(dbname="clone")


def test_unprivileged_role_gets_grant_statement(lock_fixture):
    idle, _, _ = lock_fixture.start_migration_queue(3)
    lock_fixture.run_sql("""CREATE ROLE "o'k" LOGIN""")
    report = lock_fixture.get_locks_json(user="o'k")
    assert get_roots(report) == {idle.pid: 4} and report["roots"][0]["cancel_helps"] is None
    assert "3x (query hidden)" in lock_fixture.get_locks_text(user="o'k")
    assert report["grant"] in lock_fixture.get_locks_text(user="o'k")
    lock_fixture.run_sql(report["grant"])
    assert "hidden" not in lock_fixture.get_locks_text(user="o'k")


def test_control_characters_are_replaced(lock_fixture):
    lock_fixture.run_sql('CREATE TABLE "a\033[2Jb" ()')
    lock_fixture.open_holder('LOCK "a\033[2Jb"')
    lock_fixture.start_waiter('SELECT /* \033]0;x\007 żółw */ FROM "a\033[2Jb"')
    text = lock_fixture.get_locks_text("--values")
    assert "żółw" in text and "\033" not in text and "\007" not in text
    assert lock_fixture.get_locks_json()["waiting"][0]["lock"]["relation"] == '"a\033[2Jb"'


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_other_encodings(lock_fixture, encoding):
    lock_fixture.run_sql(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    connect_options = {"dbname": encoding.lower()}
    blocker = lock_fixture.open_session(client_encoding=encoding, **connect_options)
    blocker.connection.pgconn.exec_(b"SELECT pg_advisory_lock(1) -- caf\xe9")
    lock_fixture.start_waiter("SELECT pg_advisory_lock(1)", **connect_options)
    query = lock_fixture.get_locks_json("--values", **connect_options)["roots"][0]["query"]
    assert query.endswith("café" if encoding == "LATIN1" else "caf\ufffd")


def test_a_query_that_is_not_valid_in_this_databases_encoding(lock_fixture):
    lock_fixture.run_sql("CREATE DATABASE windows ENCODING 'WIN1252' TEMPLATE template0")
    blocker = lock_fixture.open_holder("SELECT pg_advisory_xact_lock(1) -- \u00c1")
    lock_fixture.start_waiter("SELECT pg_advisory_xact_lock(1)")
    report = lock_fixture.get_locks_json("--values", dbname="windows")
    assert get_roots(report) == {blocker.pid: 1} and report["roots"][0]["query"].endswith("\u00c1")


def test_locked_catalog_gives_hint(lock_fixture):
    lock_fixture.open_holder("LOCK pg_catalog.pg_class")
    completed = run_pgtangle("locks", "-d", lock_fixture.server.conninfo(), "--timeout=2", status=2)
    assert "connect to another one" in completed.stderr
    assert get_roots(lock_fixture.get_locks_json(dbname="template1")) == {lock_fixture.sessions[0].pid: 1}
    lock_fixture.sessions[0].run("ROLLBACK")


def test_connection_limit_reached(lock_fixture):
    lock_fixture.run_sql("CREATE ROLE late LOGIN CONNECTION LIMIT 0")
    assert "reserved" in run_pgtangle("locks", "-d", lock_fixture.server.conninfo(user="late"), status=2).stderr


def test_a_commit_that_waits_for_a_standby():
    with Server(synchronous_standby_names="gone", synchronous_commit="local") as server:
        lock_fixture = LockFixture(server)
        writer = lock_fixture.open_holder(UPDATE.format(1)).run("SET synchronous_commit = on").send("COMMIT")
        wait_until(lambda: lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        lock_fixture.start_waiter(UPDATE.format(1))
        assert get_actions(lock_fixture.get_locks_json()) == {f"none {writer.pid}": 1}
        assert "synchronous standby" in lock_fixture.get_locks_text()


def test_on_a_standby():
    with Server() as server:
        lock_fixture = LockFixture(server)
        lock_fixture.open_holder("LOCK accounts")
        lock_fixture.run_sql("CHECKPOINT")
        server.stop()
        (server.data / "standby.signal").touch()  # with no primary, the lock is never released
        server.start()
        lock_fixture.open_session().send("SELECT FROM accounts")
        wait_until(lambda: server.run_sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        report = lock_fixture.get_locks_json()
        assert report["roots"][0]["type"] == "startup" and report["actions"][0]["statements"] == []
        assert "on accounts" in lock_fixture.get_locks_text()


def test_role_defaults_do_not_affect_snapshot(lock_fixture):
    lock_fixture.run_sql("""CREATE ROLE odd LOGIN SUPERUSER; ALTER ROLE odd SET search_path = public, pg_catalog;
                 ALTER ROLE odd SET default_transaction_isolation = serializable;
                 ALTER ROLE odd SET default_transaction_deferrable = on;
                 ALTER ROLE odd SET extra_float_digits = -15; CREATE TABLE public.pg_locks ()""")
    writer = lock_fixture.open_session().run("BEGIN ISOLATION LEVEL SERIALIZABLE").run(UPDATE.format(1))
    lock_fixture.start_waiter(UPDATE.format(1))
    report = lock_fixture.get_locks_json(user="odd")
    assert get_roots(report) == {writer.pid: 1} and 0 < report["longest_wait_seconds"] < 60


def test_autovacuum_against_wraparound():
    with Server(autovacuum_naptime=1, autovacuum_vacuum_cost_limit=1,
                autovacuum_vacuum_cost_delay=100) as server:
        server.run_sql("""CREATE TABLE big WITH (autovacuum_freeze_max_age = 100000, autovacuum_enabled = off) AS
                      SELECT generate_series(1, 100000)""")
        server.run_sql("""DO $$ BEGIN FOR i IN 1..100100 LOOP
                      PERFORM txid_current(); COMMIT; END LOOP; END $$""")
        wait_until(lambda: server.run_sql("SELECT 1 FROM pg_locks WHERE relation = 'big'::regclass"))
        with server.connect() as alter:
            alter.pgconn.send_query(b"ALTER TABLE big ADD COLUMN note text")
            wait_until(lambda: server.run_sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            report = json.loads(run_pgtangle("locks", "-d", server.conninfo(), "--format=json", status=1).stdout)
            alter.close()
    assert report["roots"][0]["type"] == "autovacuum worker"
    assert report["actions"][0]["backends"][0]["situation"] == "wraparound"
    assert report["actions"][0]["statements"] == []


def test_query_size_with_byte_unit():
    """PostgreSQL 14 and 15 display this value as 10000B, which their pg_size_bytes() rejects."""
    with Server(track_activity_query_size=10000) as server:
        run_pgtangle("locks", "-d", server.conninfo(), status=0)
        assert "pgtangle_up 1" in run_pgtangle("metrics", "--once", "-d", server.conninfo(), status=0).stdout
        assert "log_lock_waits" in run_pgtangle("doctor", "-d", server.conninfo(), status=1).stdout


def test_connects_as_psql_does(lock_fixture, tmp_path):
    port = str(lock_fixture.server.port)
    service = tmp_path / "services"
    service.write_text(f"[mine]\nhost=127.0.0.1\nport={port}\nuser=plain\ndbname=postgres\n")
    for arguments, variables in [
        ([], {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "postgres"}),
        (["-h", "127.0.0.1", "-p", port, "-U", "plain", "-d", "postgres"], {}),
        (["-d", f"postgresql://plain@127.0.0.1:{port}/postgres"], {}),
        ([], {"PGSERVICEFILE": str(service), "PGSERVICE": "mine"}),
    ]:
        run_pgtangle("locks", *arguments, status=0, env={**os.environ, **variables})


@pytest.mark.parametrize("command", ["locks", "doctor"])
def test_unresponsive_server_times_out(command):
    with socket.create_server(("127.0.0.1", 0)) as stalled:
        target = f"host=127.0.0.1 port={stalled.getsockname()[1]}"
        assert "timeout" in run_pgtangle(command, "-d", target, "--timeout=1", status=2, timeout=30).stderr


@pytest.mark.parametrize("arguments, message", [
    (["locks"], "refused"), (["locks", "shop"], "name the database with -d"),
    (["locks", "--format=html"], "no format"), (["locks", "--watch"], "needs a terminal"),
    (["locks", "--interval=2"], "add --watch"), (["locks", "--timeout=soon"], "not a time"),
    (["doctor", "--old=-1"], "not a time"), (["metrics", "--listen=99999"], "not a valid address"),
    (["metrics", "-d", "hots=x"], "invalid connection option"),
])
def test_bad_usage(arguments, message):
    completed = run_pgtangle(*arguments, "-h", "127.0.0.1", "-p", find_free_port(), status=2)
    assert message in completed.stderr and "HINT" in completed.stderr and not completed.stdout
