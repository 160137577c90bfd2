#!/usr/bin/python3
"""Times each command on a small input and on one that is ten times as large.

Run `./dev build` first. Each time is that of a whole process. bench/scan.py does the same for `scan`.
"""
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402
from support.live import UPDATE, LockFixture  # noqa: E402

SCALES = (1, 10)
SAMPLE_LOG = support.ROOT / "tests/command/logs/samples/pg18-allstatements.log"
TRANSFERS = """
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
CREATE TABLE entries (account int, amount int);
INSERT INTO accounts SELECT generate_series(1, {row_count}), 100;
-- @actor ana from=1 to=2
-- @actor bo from=2 to=1
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE id = :from;
UPDATE accounts SET balance = balance + 10 WHERE id = :to;
{inserts}
COMMIT;
"""
SPEC = """
setup { CREATE TABLE t AS SELECT 0 AS n }
teardown { DROP TABLE t }
session a
step a_lock { BEGIN; UPDATE t SET n = 1 }
step a_end { COMMIT }
session b
step b_write { UPDATE t SET n = 2 }
"""


def time_command(*arguments: object) -> float:
    start_time = time.perf_counter()
    result = subprocess.run([support.PGTANGLE, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode in (0, 1), (arguments, result.stdout[-1000:], result.stderr)
    return time.perf_counter() - start_time


def print_row(command: str, small_input: str, durations: list[float]) -> None:
    print(f"| `{command}` | {small_input} | {durations[0]:.3f} s | {durations[1]:.3f} s "
          f"| {durations[1] / durations[0]:.1f} |", flush=True)


def benchmark_file(command: str, small_input: str, build_text: Callable[[int], str], *flags: str) -> None:
    durations = []
    for scale in SCALES:
        with tempfile.NamedTemporaryFile("w") as file:
            print(build_text(scale), file=file, flush=True)
            durations.append(time_command(command, *flags, file.name))
    print_row(command, small_input, durations)


def build_transfers(row_count: int, insert_count: int) -> str:
    inserts = "\n".join(f"INSERT INTO entries VALUES (:from, {amount});" for amount in range(insert_count))
    return TRANSFERS.format(row_count=row_count, inserts=inserts)


def benchmark_live_commands() -> None:
    durations: dict[str, list[float]] = {"locks": [], "metrics": [], "doctor": []}
    for scale in SCALES:
        with support.Server(max_connections=400, deadlock_timeout="1h") as server:
            fixture = LockFixture(server)
            fixture.open_holder(UPDATE.format(1))
            for index in range(30 * scale):
                fixture.run_sql(f"CREATE ROLE role_{index} LOGIN; ALTER ROLE role_{index} SET lock_timeout = '5s'")
                fixture.start_waiter(UPDATE.format(1))
            for command, values in durations.items():
                values.append(time_command(command, "-d", server.conninfo(), *["--once"] * (command == "metrics")))
            fixture.clear()
    for command, values in durations.items():
        print_row(command, "30 waiters and 30 roles", values)


def main() -> None:
    for command, *flags in (["check"], ["replay", "--schedule=ana:2,bo:3,ana"], ["fix"],
                            ["stress", "--rounds=50", "--deadlock-timeout=1"]):
        benchmark_file(command, "10,000 rows", lambda scale: build_transfers(10_000 * scale, 0), *flags)
        benchmark_file(command, "30 statements for each actor", lambda scale: build_transfers(2, 30 * scale), *flags)
    benchmark_file("spec", "30 permutations", lambda scale: SPEC + "permutation a_lock b_write a_end\n" * 30 * scale)
    benchmark_file("logs", "1,500 deadlocks", lambda scale: SAMPLE_LOG.read_text() * 100 * scale)
    benchmark_live_commands()


if __name__ == "__main__":
    main()
