"""Under network and server faults, libpgtangle applies nothing twice and reports no false commit."""
import os
import signal

import psycopg
import pytest

from support.library import WRITE, FaultProxy, build_fault_at_text, count_writes, query_scalar, reset_schema, run_driver
from support import Server, wait_until

STEPS = ["SELECT count(*) FROM writes", WRITE, {"action": "done"}]
COMMIT = b"COMMIT\0"


@pytest.fixture(scope="module")
def crashable_server():
    # Without background WAL, a crash leaves no record of a transaction that wrote no WAL.
    with Server(wal_level="minimal", max_wal_senders=0, autovacuum="off") as server:
        yield server


def build_fault_at_index(sender, index, get_fault):
    def inject_fault(proxy, origin, _):
        return get_fault() if origin == sender and len(proxy.get_messages_from(origin)) == index + 1 else None

    return inject_fault


def record_messages(server, sender, steps):
    with FaultProxy(reset_schema(server)) as proxy:
        assert run_driver(proxy, *steps).outcome == "committed"
    return proxy.get_messages_from(sender)


def run_with_fault(server, inject_fault, steps=STEPS, **options):
    server.run_sql("TRUNCATE writes")
    with FaultProxy(server, inject_fault) as proxy:
        result = run_driver(proxy, *steps, **options)
    server.run_sql("BEGIN; LOCK writes; COMMIT")  # waits for the abandoned backend
    assert result.get_events("action") == ["done"] * (result.outcome == "committed")
    return result.outcome, count_writes(server)


@pytest.mark.parametrize("sender", ["client", "server"])
@pytest.mark.parametrize("reconnect, fault", [
    (False, FaultProxy.DISCONNECT), (True, FaultProxy.DISCONNECT), (True, FaultProxy.HALF_OPEN)])
def test_a_disconnect_at_each_message(server, sender, reconnect, fault):
    sent = record_messages(server, sender, STEPS)
    results = [run_with_fault(server, build_fault_at_index(sender, index, lambda: fault), reconnect=reconnect)
               for index in range(len(sent))]
    # Only the server's last two messages come after the commit.
    committed = len(sent) if reconnect else 2 * (sender == "server")
    assert results == [("failed", 0)] * (len(sent) - committed) + [("committed", 1)] * committed


def test_a_write_in_a_cte(server):
    steps = [f"WITH hidden AS ({WRITE}) SELECT 1", {"action": "done"}]
    inject_fault = build_fault_at_text("server", COMMIT, FaultProxy.DISCONNECT)
    assert run_with_fault(reset_schema(server), inject_fault, steps) == ("committed", 1)


def test_a_commit_that_arrives_after_the_disconnect(server):
    inject_fault = build_fault_at_text("client", COMMIT, FaultProxy.LATE_DELIVERY)
    assert run_with_fault(reset_schema(server), inject_fault, reconnect=True) == ("committed", 1)


def test_an_unprivileged_role_resolves_a_lost_commit(server):
    reset_schema(server).run_sql("CREATE ROLE plain LOGIN; GRANT USAGE ON SCHEMA public TO plain;"
                                 "GRANT ALL ON writes TO plain")
    options = {"env": {"PGUSER": "plain", "PGDATESTYLE": "SQL, DMY"}}
    assert run_with_fault(server, build_fault_at_text("client", COMMIT, FaultProxy.HALF_OPEN),
                          **options) == ("failed", 0)
    assert run_with_fault(server, build_fault_at_text("server", COMMIT, FaultProxy.DISCONNECT),
                          **options) == ("committed", 1)


def test_a_lost_commit_without_a_transaction_id(server):
    for read_only in False, True:
        with FaultProxy(server, build_fault_at_text("server", COMMIT, FaultProxy.DISCONNECT)) as proxy:
            result = run_driver(proxy, "SELECT 1", reconnect=True, read_only=read_only)
        assert result.summary == ("unknown", 1, "08007")


@pytest.mark.parametrize("sender, text, expected", [("client", b"INSERT", ("past_deadline", 0)),
                                                    ("server", COMMIT, ("unknown", 1))])
def test_the_deadline_holds_when_the_network_drops_all_traffic(server, sender, text, expected):
    inject_fault = build_fault_at_text(sender, text, FaultProxy.BLACKHOLE)
    assert run_with_fault(reset_schema(server), inject_fault, timeout_ms=500, reconnect=True) == expected


@pytest.mark.parametrize("sender, kinds, expected", [
    ("client", b"QS", ["committed"] * 3),
    ("server", b"Z", ["committed", "committed", "unknown", "committed"]),
])
def test_the_server_is_killed_around_each_round_trip(crashable_server, sender, kinds, expected):
    def restart_server():
        crashable_server.stop("immediate")
        crashable_server.start()
        return FaultProxy.DISCONNECT

    results = [run_with_fault(crashable_server, build_fault_at_index(sender, index, restart_server), reconnect=True)
               for index, message in enumerate(record_messages(crashable_server, sender, STEPS))
               if message[:1] in kinds or COMMIT in message]
    assert results == [(outcome, 1) for outcome in expected]


def test_a_standby_wait_past_the_deadline_is_unknown():
    with Server(synchronous_standby_names="absent", synchronous_commit="local") as server:
        result = run_driver(reset_schema(server), "SET LOCAL synchronous_commit = on", WRITE, timeout_ms=1000)
        assert (result.summary, count_writes(server)) == (("unknown", 1, "08007"), 1)


def is_up(server):
    try:
        return server.run_sql("SELECT 1")
    except psycopg.OperationalError:
        return False


@pytest.mark.parametrize("victim", ["postmaster", "backend"])
def test_a_transaction_id_reused_after_a_crash_is_unknown(crashable_server, victim):
    reset_schema(crashable_server).run_sql("ALTER TABLE writes SET UNLOGGED")
    statuses = []

    def crash_and_reuse(proxy, sender, message):
        if COMMIT not in message:
            return None
        [(pid, xid)] = crashable_server.run_sql(
            "SELECT pid, backend_xid FROM pg_stat_activity WHERE backend_xid NOTNULL")
        if victim == "backend":
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: "reinitializing" in crashable_server.log.read_text())
            wait_until(lambda: is_up(crashable_server))
        else:
            crashable_server.stop("immediate")
            crashable_server.start()
        while int(query_scalar(crashable_server, "SELECT pg_current_xact_id()")) < int(xid):
            continue
        statuses.append(query_scalar(crashable_server, f"SELECT pg_xact_status('{xid}')"))
        return FaultProxy.DISCONNECT

    assert run_with_fault(crashable_server, crash_and_reuse, reconnect=True) == ("unknown", 0)
    assert statuses == ["committed"]


def test_reconnecting_waits_for_the_server_until_the_deadline(crashable_server):
    def stop_server(*_):
        crashable_server.stop("immediate")
        return FaultProxy.DISCONNECT

    with FaultProxy(reset_schema(crashable_server), stop_server) as proxy:
        result = run_driver(proxy, WRITE, reconnect=True, timeout_ms=500)
    crashable_server.start()
    assert (result.outcome, count_writes(crashable_server)) == ("past_deadline", 0)
