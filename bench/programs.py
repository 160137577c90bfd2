#!/usr/bin/python3
"""Times `pgtangle check` on programs: the overhead of each run, and runs per second.

Run `./dev build` first, and `npm install` in examples/programs. With --cases DIRECTORY it times the verdicts of other
programs instead: each subdirectory has a schema.sql, and a case.txt with lines "actor: CMD", "invariant: SQL",
"server: CMD" and "ready: CMD", and "fixed-actor:" or "fixed-server:" for the version that must pass.

With --baseline EXECUTABLE it compares with an older pgtangle on the programs in bench/applications. Run `npm install`
there first, and install python3-django, python3-psycopg2, ruby-activerecord, ruby-pg and ruby-acts-as-list.
"""
import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402

EXAMPLES = support.ROOT / "examples/programs"
FLAGS = {"actor": "--actor", "server": "--service", "ready": "--ready", "invariant": "--invariant"}
PSQL = f"{support.BINDIR}/psql -Xq -c BEGIN -c 'TABLE accounts FOR UPDATE' -c 'UPDATE accounts SET balance = 1' -c END"
PROGRAMS = {
    "psql": [PSQL, PSQL],
    "Node": ["node transfer.js 1 2 --fixed", "node transfer.js 2 1 --fixed"],
    "Python": [f"{sys.executable} withdraw.py 1 --fixed", f"{sys.executable} withdraw.py 2 --fixed"],
}
ACCOUNT_PAIRS = "1 2", "2 3", "3 1"
# For each library, its setup command and its actors.
APPLICATIONS = {
    "pg-boss": ("node pg_boss.mjs setup", ["node pg_boss.mjs work"] * 2),
    "graphile-worker": ("node graphile_worker.mjs setup", ["node graphile_worker.mjs work"] * 2),
    "Sequelize": ("true", [f"node sequelize.js {pair}" for pair in ACCOUNT_PAIRS]),
    "ActiveRecord": ("ruby active_record.rb create_schema",
                     [f"ruby active_record.rb reorder_card_with_lock {pair}" for pair in ACCOUNT_PAIRS]),
    "Django": ("true", [f"/usr/bin/python3 -B django_transfer.py {pair}" for pair in ACCOUNT_PAIRS]),
}


def run_check(directory: Path, *flags: str, **variables: str) -> tuple[dict[str, Any], float]:
    """Returns the report and the wall-clock time in seconds."""
    start = time.perf_counter()
    completed = support.run_pgtangle("check", "--pg-bindir", support.BINDIR, "--format=json", "--setup=schema.sql",
                                     "--timeout=600", *flags, cwd=directory, env={**os.environ, **variables},
                                     timeout=700)
    if completed.returncode == 2:
        sys.exit(completed.stderr)
    return json.loads(completed.stdout), time.perf_counter() - start


def make_actor_flags(commands: list[str]) -> list[str]:
    return [f"--actor={command}" for command in commands]


def measure_run_ms(directory: Path, runs: int, *flags: str, **variables: str) -> float:
    """Returns the marginal cost of a run. Subtracting a short search from a long one cancels fixed costs."""
    short, long = (
        run_check(directory, "--exhaustive", "--no-recordings", f"--max-runs={count}", *flags, **variables)[0]
        for count in (3, runs))
    return float((long["milliseconds"] - short["milliseconds"]) / (long["runs"] - short["runs"]))


def measure_direct_ms(commands: list[str], runs: int, variables: dict[str, str]) -> float:
    """Returns the mean time of the commands when they run concurrently, without pgtangle."""
    start = time.perf_counter()
    for _ in range(runs):
        processes = [subprocess.Popen(command, shell=True, cwd=EXAMPLES, env={**os.environ, **variables},
                                      stdout=subprocess.DEVNULL) for command in commands]
        if any([process.wait() for process in processes]):
            sys.exit(f"{commands[0]} failed")
    return (time.perf_counter() - start) * 1000 / runs


def time_overhead(runs: int, rounds: int) -> None:
    print("| Two actors | By themselves | Under check | Added |\n|---|--:|--:|--:|")
    with support.Server() as server:
        server.run_sql((EXAMPLES / "schema.sql").read_text())
        variables = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "postgres",
                     "DATABASE_URL": f"postgresql://postgres@127.0.0.1:{server.port}/postgres"}
        for name, commands in PROGRAMS.items():
            pairs = [(measure_direct_ms(commands, runs, variables),
                      measure_run_ms(EXAMPLES, runs, *make_actor_flags(commands))) for _ in range(rounds)]
            direct_ms, checked_ms = (statistics.median(column) for column in zip(*pairs))
            print(f"| {name} | {direct_ms:.0f} ms | {checked_ms:.0f} ms | {checked_ms - direct_ms:.0f} ms |")


def time_service(runs: int, rounds: int) -> None:
    port = str(support.find_free_port())
    flags = ["--service=node bookings.js --fixed", f"--ready=curl -sf 127.0.0.1:{port}",
             *make_actor_flags([f"curl -sf -XPOST 127.0.0.1:{port}/red/{guest}" for guest in ("ana", "bo")])]
    cost = statistics.median(measure_run_ms(EXAMPLES, 4 * runs, *flags, PORT=port) for _ in range(rounds))
    print(f"\nTwo requests to a service: {1000 / cost:.0f} runs a second")


def time_recordings() -> None:
    flags = make_actor_flags([f"node transfer.js {pair} --fixed" for pair in ("1 2", "2 1", "1 2")])
    report, playback_seconds = run_check(EXAMPLES, *flags)
    _, real_seconds = run_check(EXAMPLES, *flags, "--no-recordings")
    print(f"Three Node actors, {report['runs']} orders: {playback_seconds:.1f} s, "
          f"and {real_seconds:.1f} s with --no-recordings")


def read_case_flags(path: Path, fixed: bool) -> list[str]:
    lines = [line.split(": ", 1) for line in path.read_text().splitlines()]
    replaced = {key.removeprefix("fixed-") for key, _ in lines if fixed and key.startswith("fixed-")}
    return [f"{flag}={value}" for name, flag in FLAGS.items() for key, value in lines
            if key == ("fixed-" if name in replaced else "") + name]


def time_cases(directory: Path, runs: int, rounds: int) -> None:
    print("| Case | Right and complete | Orders | Median | Slowest |\n|---|--:|--:|--:|--:|")
    for path in sorted(directory.glob("*/case.txt")):
        for fixed in False, True:
            flags = read_case_flags(path, fixed)
            reports, seconds = zip(*(run_check(path.parent, *flags) for _ in range(rounds)))
            correct = sum(report["complete"] and (report["verdict"] == "pass") == fixed for report in reports)
            print(f"| {path.parent.name}, {'fix' if fixed else 'bug'} | {correct} of {rounds} | {reports[0]['runs']} "
                  f"| {statistics.median(seconds):.1f} s | {max(seconds):.1f} s |", flush=True)
        if any(flag.startswith("--service") for flag in flags):
            cost = statistics.median(measure_run_ms(path.parent, 4 * runs, *flags) for _ in range(rounds))
            print(f"| {path.parent.name}, runs a second | | | {1000 / cost:.0f} | |")


def time_application(executable: Path, name: str, timeout_seconds: int) -> tuple[dict[str, Any], float]:
    setup_command, commands = APPLICATIONS[name]
    start = time.perf_counter()
    completed = subprocess.run(
        [str(executable.resolve()), "check", f"--pg-bindir={support.BINDIR}", "--format=json", "--setup=schema.sql",
         f"--timeout={timeout_seconds}", f"--setup-command={setup_command}", *make_actor_flags(commands)],
        cwd=support.ROOT / "bench/applications", capture_output=True, text=True, check=False)
    if completed.returncode == 2:
        sys.exit(completed.stderr)
    return json.loads(completed.stdout), time.perf_counter() - start


def compare_with_baseline(baseline: Path, names: list[str], timeout_seconds: int) -> None:
    """The speedup is that of the verdict if both searches are complete, and otherwise that of runs per second."""
    print("| Library | Baseline | Current | Speedup | Of |\n|---|--:|--:|--:|---|")
    speedups = []
    for name in names:
        results = [time_application(executable, name, timeout_seconds) for executable in (baseline, support.PGTANGLE)]
        are_complete = all(report["complete"] for report, _ in results)
        old_cost, new_cost = (seconds / (1 if are_complete else max(report["runs"], 1)) for report, seconds in results)
        speedups.append(old_cost / new_cost)
        cells = [f"{report['verdict']}, {report['runs']} runs, {seconds:.1f} s" for report, seconds in results]
        print(f"| {name} | {' | '.join(cells)} | {speedups[-1]:.1f} | {'verdict' if are_complete else 'runs'} |",
              flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(speedups):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--baseline", type=Path, metavar="EXECUTABLE")
    parser.add_argument("--libraries", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS))
    parser.add_argument("--timeout", type=int, default=60, help="of each check with --baseline, in seconds")
    parser.add_argument("--runs", type=int, default=20, help="runs in each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="number of measurements; the median is reported")
    options = parser.parse_args()
    if options.baseline:
        compare_with_baseline(options.baseline, options.libraries, options.timeout)
    elif options.cases:
        time_cases(options.cases, options.runs, options.rounds)
    else:
        time_overhead(options.runs, options.rounds)
        time_service(options.runs, options.rounds)
        time_recordings()


if __name__ == "__main__":
    main()
