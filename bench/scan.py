"""Measures how the time and the memory of scan grow with the number of tests, for a fixed set of operations.

Usage: scan.py PGTANGLE [STATEMENT_COUNT...]
The suite runs with this script's interpreter, which must have psycopg.
"""
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/scan"
STATEMENTS_PER_TEST = 11
SUITE = """
import sys
import psycopg
import bank

db = psycopg.connect(autocommit=True)
db.execute("CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
db.execute("INSERT INTO accounts SELECT generate_series(1, 10), 1000")
for index in range(int(sys.argv[1])):
    with db.transaction(force_rollback=True):
        bank.deposit(db, index % 10 + 1, index)
        bank.withdraw(db, index % 10 + 1, 1)
        bank.transfer(db, index % 2 + 1, 2 - index % 2, 1)
"""


def measure_suite(directory: Path, command: list[str]) -> float:
    """Returns the seconds that the suite takes alone, on a running server."""
    result = subprocess.run(["pg_virtualenv", "-t", "-o", "fsync=off", "/usr/bin/time", "-f", "%e", *command],
                            cwd=directory, capture_output=True, text=True, check=True)
    return float(result.stderr.split()[-1])


def measure_scan(pgtangle: Path, directory: Path, statement_count: int) -> None:
    command = [sys.executable, "test_many.py", str(statement_count // STATEMENTS_PER_TEST)]
    suite_seconds = measure_suite(directory, command)
    start_time = time.monotonic()
    result = subprocess.run(["/usr/bin/time", "-f", "%M", pgtangle, "scan", "--format", "json", "--", *command],
                            cwd=directory, capture_output=True, text=True)
    if not result.stdout:
        sys.exit(result.stderr)
    report = json.loads(result.stdout)
    print(f"| {report['statements']} | {report['operations']} | {report['pairs']} | {len(report['findings'])} "
          f"| {suite_seconds:.1f} s | {time.monotonic() - start_time:.1f} s "
          f"| {int(result.stderr.split()[-1]) // 1024} MB |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        shutil.copy(EXAMPLE / "bank.py", directory)
        (directory / "test_many.py").write_text(SUITE)
        print("| Statements | Operations | Pairs | Findings | Suite alone | Scan | Largest process |")
        print("|--:" * 7 + "|")
        for statement_count in sys.argv[2:] or ["1000", "10000", "100000"]:
            measure_scan(Path(sys.argv[1]).resolve(), directory, int(statement_count))


if __name__ == "__main__":
    main()
