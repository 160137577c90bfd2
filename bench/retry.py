#!/usr/bin/python3
"""Compares libpgtangle's retry policy with common hand-written ones, on a temporary server.

Run `./dev build` first. The policies alternate round by round, so that all run under the same machine load.
"""
import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402

POLICIES = {
    "immediate": "3 attempts, no backoff",
    "backoff": "3 attempts, backoff from 100 ms",
    "jitter": "50 attempts, jitter from 1 ms",
    "queue": "retries queue on an advisory lock",
    "pgtangle": "libpgtangle",
}
WORKLOADS = {
    "read_all": "Read all, write one",
    "read_two": "Read two, write one",
    "transfer": "Transfers",
    "ordered": "Transfers, ordered locks",
}


@dataclass
class PolicyStats:
    commits: int = 0
    abandoned: int = 0
    attempts: int = 0
    deadlocks: int = 0
    max_seconds: float = 0


def run_round(server: support.Server, options: argparse.Namespace, workload: str, policy: str,
              stats: PolicyStats) -> None:
    server.run_sql("DROP TABLE IF EXISTS accounts;"
                   "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);"
                   f"INSERT INTO accounts SELECT id, 0 FROM generate_series(0, {options.rows - 1}) id")
    measured = json.loads(subprocess.check_output(
        [support.BUILD / "bench/retry_load", server.conninfo(), workload, policy,
         str(options.clients), str(options.rows), str(options.seconds)]))
    [(total,)] = server.run_sql("SELECT sum(balance) FROM accounts")
    if total != (measured["commits"] if workload.startswith("read") else 0):
        sys.exit(f"{policy} reported {measured['commits']} commits, but the balances add up to {total}")
    stats.commits += measured["commits"]
    stats.abandoned += measured["abandoned"]
    stats.attempts += measured["attempts"]
    stats.deadlocks += measured["deadlocks"]
    stats.max_seconds = max(stats.max_seconds, measured["max_seconds"])


def compare_policies(server: support.Server, options: argparse.Namespace, workload: str, policies: list[str],
                     rounds: int) -> dict[str, PolicyStats]:
    results = {policy: PolicyStats() for policy in policies}
    for _ in range(rounds):
        for policy, stats in results.items():
            run_round(server, options, workload, policy, stats)
    for policy, stats in results.items():
        print(f"| {WORKLOADS[workload]} | {POLICIES[policy]} "
              f"| {stats.commits / rounds / options.seconds:,.0f} | {stats.abandoned:,} "
              f"| {stats.attempts / (stats.commits + stats.abandoned):.2f} | {stats.deadlocks} "
              f"| {stats.max_seconds * 1000:,.0f} ms |", flush=True)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=3, help="duration of each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Workload | Policy | Commits/s | Abandoned | Attempts each | 40P01 | Slowest |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with support.Server(max_connections=options.clients + 10) as server:
        contended = compare_policies(server, options, "read_all", list(POLICIES), options.rounds)
        compare_policies(server, options, "read_two", list(POLICIES), options.rounds)
        compare_policies(server, options, "transfer", ["pgtangle"], 1)
        ordered = compare_policies(server, options, "ordered", ["pgtangle"], 1)["pgtangle"]

    library = contended.pop("pgtangle")
    speedup = library.commits / contended["immediate"].commits
    throughput_ratio = library.commits / max(stats.commits for stats in contended.values())
    latency_ratio = library.max_seconds / contended["jitter"].max_seconds
    goals = [
        (library.abandoned == 0, f"{library.abandoned} abandoned (goal: none)"),
        (speedup >= 3, f"{speedup:.1f}x the commits of 3 attempts without backoff (goal: 3x)"),
        (throughput_ratio >= 0.8,
         f"{throughput_ratio:.0%} of the best baseline's commits (goal: 80%)"),
        (latency_ratio < 0.25, f"maximum latency is {latency_ratio:.0%} of jitter's (goal: under 25%)"),
        (ordered.deadlocks == 0, f"{ordered.deadlocks} deadlocks with ordered locks (goal: none)"),
    ]
    print()
    for is_met, text in goals:
        print("met   " if is_met else "MISSED", text)
    return 0 if all(is_met for is_met, _ in goals) else 1


if __name__ == "__main__":
    sys.exit(main())
