#!/usr/bin/python3
"""Times `pgtangle spec` against isolationtester on a suite of specs, and checks the output of both.

Run `./dev build` first; PGTANGLE_TEST_BINDIR picks the PostgreSQL. Both are whole processes on one server,
each spec in a new database, and they alternate in running first. The time of a spec is its median.
"""
import argparse
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402

DATABASE = "isolation_regression"
VARIABLES = {"PGTZ": "America/Los_Angeles", "PGDATESTYLE": "Postgres, MDY",
             "PGOPTIONS": "-c intervalstyle=postgres_verbose"}


def find_isolationtester() -> Path:
    makefile = subprocess.check_output([support.BINDIR / "pg_config", "--pgxs"], text=True)
    return Path(makefile).parent.parent / "test/isolation/isolationtester"


def time_command(server: support.Server, command: list[str], spec: Path) -> tuple[float, bool]:
    """Returns the elapsed seconds, and whether the output matched an expected file."""
    server.run_sql(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")
    server.run_sql(f"CREATE DATABASE {DATABASE}")
    start = time.perf_counter()
    result = subprocess.run(command, input=spec.read_bytes(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            env={**os.environ, **VARIABLES, "PGAPPNAME": f"isolation/{spec.stem}"})
    return time.perf_counter() - start, result.stdout in support.read_expected_outputs(spec)


def print_report(times: dict[str, dict[str, list[float]]]) -> None:
    rows = [(name, statistics.median(by_tool["isolationtester"]), statistics.median(by_tool["pgtangle"]))
            for name, by_tool in times.items()]
    rows.sort(key=lambda row: row[1] / row[2])
    rows.append((f"all {len(rows)}", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    print(f"{'spec':40}{'isolationtester':>16}{'pgtangle':>12}{'ratio':>8}")
    for name, baseline, measured in rows:
        print(f"{name:40}{baseline:14.3f} s{measured:10.3f} s{baseline / measured:8.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="+", type=Path, help="files in specs/, whose parent also has expected/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--isolationtester", type=Path, help="by default the one that pg_config locates")
    options = parser.parse_args()
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    mismatches = []

    with support.Server(max_prepared_transactions=10) as server:
        conninfo = server.conninfo(DATABASE)
        commands = [("isolationtester", [str(options.isolationtester or find_isolationtester()), conninfo]),
                    ("pgtangle", [str(support.PGTANGLE), "spec", "-d", conninfo, "-"])]
        for spec in options.specs * options.rounds:
            commands.reverse()
            for tool, command in commands:
                seconds, is_expected = time_command(server, command, spec)
                times[spec.stem][tool].append(seconds)
                if not is_expected:
                    mismatches.append(f"{tool} did not print the expected output of {spec.stem}")
    print_report(times)
    print("\n".join(mismatches) or "Every output was as expected.")
    return bool(mismatches)


if __name__ == "__main__":
    sys.exit(main())
