#!/usr/bin/python3
"""Times `pgtangle locks` against pg_blocking_pids for each waiter, on a temporary server with long lock queues.

Run `./dev build` first. Both sides are whole processes, start-up and connection included, and they alternate,
so that both see the same machine; each figure is the best round. A wrong root blocker stops the run.
"""
import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402
from support import live  # noqa: E402

BASELINE_QUERY = """SELECT pid, pg_blocking_pids(pid), usename, application_name, state, xact_start, query
          FROM pg_stat_activity"""
UNRELATED_LOCK_COUNT = 100_000
UPDATE = live.UPDATE


def queue_on_one_row(fixture: live.LockFixture, waiter_count: int) -> live.Session:
    root = fixture.open_holder(UPDATE.format(1))
    for _ in range(waiter_count):
        fixture.open_session().send(UPDATE.format(1))
    return root


def queue_on_advisory_lock(fixture: live.LockFixture, waiter_count: int) -> live.Session:
    root = fixture.open_holder("SELECT pg_advisory_xact_lock(1)")
    for _ in range(waiter_count):
        fixture.open_session().send("SELECT pg_advisory_xact_lock(1)")
    return root


def queue_behind_migration(fixture: live.LockFixture, waiter_count: int) -> live.Session:
    root, _, _ = fixture.start_migration_queue(0)
    for n in range(waiter_count - 1):
        fixture.open_session().send(f"SELECT balance FROM accounts WHERE id = {n}")
    return root


def queue_on_ten_rows(fixture: live.LockFixture, waiter_count: int) -> live.Session:
    root = fixture.open_holder("UPDATE accounts SET balance = 1")
    for n in range(waiter_count):
        fixture.open_session().send(UPDATE.format(n % 10 + 1))
    return root


def queue_with_many_locks(fixture: live.LockFixture, waiter_count: int) -> live.Session:
    fixture.open_holder(f"SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, {UNRELATED_LOCK_COUNT}) AS n")
    return queue_on_one_row(fixture, waiter_count)


WORKLOADS: dict[str, Callable[[live.LockFixture, int], live.Session]] = {
    "one_row": queue_on_one_row, "advisory_lock": queue_on_advisory_lock, "migration": queue_behind_migration,
    "ten_rows": queue_on_ten_rows, "many_locks": queue_with_many_locks}


def time_command_ms(command: list[str | Path]) -> float:
    start_time = time.perf_counter()
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    if status not in (0, 1):
        sys.exit(f"{command[0]} ended with status {status}")
    return (time.perf_counter() - start_time) * 1000


def measure_workload(server: support.Server, workload: str, waiter_count: int, rounds: int) -> None:
    fixture = live.LockFixture(server)
    root = WORKLOADS[workload](fixture, waiter_count)
    support.wait_until(lambda: fixture.run_sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(waiter_count,)])
    for user in ("postgres", "plain"):
        if (roots := live.get_roots(fixture.get_locks_json(user=user))) != {root.pid: waiter_count}:
            sys.exit(f"{workload}: as {user} the roots are {json.dumps(roots)}, not pid {root.pid}")
    locks: list[str | Path] = [support.PGTANGLE, "locks", "-d"]
    commands: list[list[str | Path]] = [
        [support.BINDIR / "psql", "-XAt", "-d", server.conninfo(), "-c", BASELINE_QUERY],
        [*locks, server.conninfo()],
        [*locks, server.conninfo(), "--format=json"],
        [*locks, server.conninfo(user="plain")]]
    times = [[time_command_ms(command) for command in commands] for _ in range(rounds)]
    baseline_ms, *pgtangle_ms = (min(column) for column in zip(*times))
    cells = " | ".join(f"{elapsed_ms:.0f} ms ({baseline_ms / elapsed_ms:.1f}x)" for elapsed_ms in pgtangle_ms)
    print(f"| {workload} | {waiter_count:,} | {baseline_ms:,.0f} ms | {cells} |", flush=True)
    fixture.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiters", type=int, nargs="+", default=[20, 1000])
    parser.add_argument("--workloads", choices=WORKLOADS, nargs="+", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    connections = max(options.waiters) + 20
    with support.Server(max_connections=connections, deadlock_timeout="1h",
                        max_locks_per_transaction=64 + UNRELATED_LOCK_COUNT // connections) as server:
        server.run_sql("CREATE ROLE plain LOGIN")
        print("| Workload | Waiters | `pg_blocking_pids` | `locks` | as JSON | as an ordinary role |")
        print("|---|--:|--:|--:|--:|--:|")
        for waiter_count in options.waiters:
            for workload in options.workloads:
                measure_workload(server, workload, waiter_count, options.rounds)


if __name__ == "__main__":
    main()
