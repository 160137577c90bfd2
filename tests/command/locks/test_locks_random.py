"""Seeded random wait graphs, compared with the server's pg_blocking_pids."""
import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.live import get_blockers, get_roots
from support import wait_until

MODES = ["ACCESS SHARE", "ROW SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE", "SHARE",
         "SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE"]
ROW_MODES = ["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"]


def generate_statement(rng):
    key = rng.randint(1, 3)
    return rng.choice([
        f"LOCK {rng.choice(['accounts', 'orders'])} IN {rng.choice(MODES)} MODE",
        f"LOCK orders IN {rng.choice(MODES)} MODE",
        f"SELECT FROM accounts WHERE id = {key} FOR {rng.choice(ROW_MODES)}",
        f"UPDATE accounts SET balance = balance + 1 WHERE id = {key}",
        f"INSERT INTO orders VALUES ({key + 10}, {key}) ON CONFLICT DO NOTHING",
        f"SELECT pg_advisory_xact_lock{rng.choice(['', '_shared'])}({key})",
        f"SELECT pg_advisory_lock{rng.choice(['', '_shared'])}({key}, -1)",
    ])


def wait_until_quiescent(sessions):
    """Waits until each session is finished or blocked. An abort wakes others, so two polls must agree."""
    def get_states():
        return ["done" if client.is_finished() else "waits" if client.is_blocked() else None for client in sessions]

    wait_until(lambda: None not in (first := get_states()) and first == get_states())


def build_random_wait_graph(lock_fixture, rng):
    sessions = [lock_fixture.open_session().run("BEGIN") for _ in range(rng.randint(5, 14))]
    for _ in range(3 * len(sessions)):
        client = rng.choice(sessions)
        if client.is_finished():
            client.send("ROLLBACK; BEGIN" if client.error else generate_statement(rng))
            client.error = None
            wait_until_quiescent(sessions)
    return {pid: set(pids) for pid, pids in lock_fixture.run_sql(
        "SELECT pid, pg_blocking_pids(pid) FROM pg_stat_activity") if pids}


def find_blocked(pid, graph):
    pids = {pid}
    while new_pids := {waiter for waiter, others in graph.items() if others & pids} - pids:
        pids |= new_pids
    return pids - {pid}


def check_report(report, graph):
    assert get_blockers(report) == graph
    assert report["waiters"] == len(graph)
    not_waiting = set().union(*graph.values()) - set(graph)
    assert get_roots(report) == {pid: len(find_blocked(pid, graph)) for pid in not_waiting}
    in_cycles = set()
    for cycle in report["cycles"]:
        pids = cycle["pids"]
        assert all(next_pid in graph[pid] for pid, next_pid in zip(pids, pids[1:] + pids[:1]))
        in_cycles.update(pids)
    acyclic_graph = {pid: others for pid, others in graph.items() if pid not in in_cycles}
    for pid, others in acyclic_graph.items():
        assert not others & find_blocked(pid, acyclic_graph), "a cycle was missed"


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_the_server(lock_fixture, seed):
    graph = build_random_wait_graph(lock_fixture, random.Random(seed))
    for user in ("postgres", "plain"):
        check_report(lock_fixture.get_locks_json(status=1 if graph else 0, user=user), graph)
    lock_fixture.run("locks", status=1 if graph else 0)


def test_snapshots_under_concurrent_load(lock_fixture):
    """Backends connect, disconnect and deadlock between the queries of one snapshot."""
    stop = threading.Event()

    def run_random_transactions(rng):
        while not stop.is_set():
            with lock_fixture.server.connect(options="-c deadlock_timeout=2ms -c lock_timeout=50ms") as connection:
                for _ in range(10):
                    with contextlib.suppress(psycopg.OperationalError), connection.transaction():
                        for _ in range(3):
                            connection.execute(generate_statement(rng))

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(run_random_transactions, random.Random(seed)) for seed in range(8)]
        try:
            reports = [lock_fixture.get_locks_json(status=None, user=user) for user in ("postgres", "plain") * 10]
        finally:
            stop.set()
    assert not any(future.exception() for future in futures)
    assert any(report["waiters"] for report in reports)
    for report in reports:
        check_report(report, get_blockers(report))
        assert not any("parallel_workers" in backend for backend in report["roots"] + report["waiting"])
