#!/usr/bin/python3
"""Times `pgtangle check`: against isolationtester, on small and large scenarios, and against an older release.

Run `./dev build` first; PGTANGLE_TEST_BINDIR selects the PostgreSQL installation. Every time of pgtangle is that
of a whole process, and includes the start of its temporary server. isolationtester uses a running server.
"""
import argparse
import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spec import find_isolationtester

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402

SCENARIOS = Path(__file__).resolve().parent / "scenarios"
CONTENDED_SCENARIOS = SCENARIOS.with_name("contended")
PERMUTATION_SAMPLE_SIZE = 400
TIMEOUT_SECONDS = 600
BASELINE_TIMEOUT_SECONDS = 60

EIGHT_STEPS = """
CREATE TABLE counters (id int PRIMARY KEY, n int NOT NULL);
INSERT INTO counters SELECT g, 0 FROM generate_series(1, 4) g;
-- @actor a id=1
-- @actor b id=2
-- @actor c id=3
-- @actor d id=4
UPDATE counters SET n = n + 1 WHERE id = :id;
"""

UPSERTS = """
CREATE TABLE quotes (id int PRIMARY KEY, cents int);
INSERT INTO quotes SELECT g, 0 FROM generate_series(1, {rows}) g;
-- @actor up direction=ASC
-- @actor down direction=DESC
INSERT INTO quotes SELECT g, 1 FROM generate_series(1, {rows}) g ORDER BY g :direction
ON CONFLICT (id) DO UPDATE SET cents = quotes.cents + 1;
"""

BATCH = """
CREATE TABLE items (id int PRIMARY KEY, stock int);
INSERT INTO items SELECT g, 0 FROM generate_series(1, {rows}) g;
-- @actor batch
UPDATE items SET stock = stock + 1;
-- @actor shopper
BEGIN;
UPDATE items SET stock = stock - 1 WHERE id = {rows} / 4 * 3;
UPDATE items SET stock = stock - 1 WHERE id = {rows} / 4;
COMMIT;
"""

TABLE = """
CREATE TABLE t{n} (id serial PRIMARY KEY, parent int REFERENCES t{parent}, name text NOT NULL, amount int NOT NULL);
INSERT INTO t{n} (parent, name, amount) SELECT g, md5(g::text), 0 FROM generate_series(1, {rows}) g;
CREATE INDEX ON t{n} (parent);
"""

IDLE_ACTORS = """
-- @actor a
-- @actor b
SELECT 1;
"""

WRITING_ACTORS = """
-- @actor a
-- @actor b
-- @actor c
-- @actor d
BEGIN;
UPDATE t1 SET amount = amount + 1 WHERE id = 5;
INSERT INTO t3 (parent, name, amount) VALUES (5, 'new', 1);
COMMIT;
"""


@dataclass(frozen=True)
class Measurement:
    median_seconds: float
    peak_megabytes: float  # the largest resident set among pgtangle and the processes that it waited for
    report: dict[str, Any]  # of the last repetition

    def format_columns(self) -> str:
        run_count = self.report["runs"]
        return (f"{self.report['verdict']:11}{run_count:6} runs{self.median_seconds:8.2f} s"
                f"{run_count / self.median_seconds:7.0f}/s{self.peak_megabytes:6.0f} MB")


def build_schema(table_count: int, row_count: int) -> str:
    tables = (TABLE.format(n=n, parent=max(0, (n - 1) // 2), rows=row_count) for n in range(table_count))
    return "".join(tables) + "ANALYZE;"


def measure_check(path: Path, *flags: str, repetitions: int, executable: Path = support.PGTANGLE,
                  timeout_seconds: int = TIMEOUT_SECONDS) -> Measurement:
    command: list[str | Path] = [executable, "check", "--pg-bindir", support.BINDIR, "--format=json",
                                 f"--timeout={timeout_seconds}", *flags, path]
    durations = []
    peak_kilobytes = 0
    for _ in range(repetitions):
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            report = json.loads(process.stdout.read())
            peak_kilobytes = max(peak_kilobytes, os.wait4(process.pid, 0)[2].ru_maxrss)
        durations.append(time.perf_counter() - start_time)
    return Measurement(statistics.median(durations), peak_kilobytes / 1024, report)


def measure_complete_check(path: Path, *flags: str, repetitions: int) -> Measurement:
    measurement = measure_check(path, *flags, repetitions=repetitions)
    assert measurement.report["complete"], measurement.report["interruption"]
    return measurement


def measure_isolationtester(server: support.Server, spec: Path) -> tuple[int, float]:
    """Returns the number of permutations, and the seconds that all would take, extrapolated from a random sample."""
    text = spec.read_text()
    sessions = [re.findall(r"^step (\w+)", part, re.MULTILINE) for part in text.split("\nsession ")[1:]]
    session_indexes = [index for index, steps in enumerate(sessions) for _ in steps]
    permutation_count = math.factorial(len(session_indexes)) // math.prod(map(math.factorial, map(len, sessions)))
    rng = random.Random(1)
    for _ in range(PERMUTATION_SAMPLE_SIZE):
        remaining_steps = [iter(steps) for steps in sessions]
        order = rng.sample(session_indexes, len(session_indexes))
        text += "permutation " + " ".join(next(remaining_steps[index]) for index in order) + "\n"
    start_time = time.perf_counter()
    subprocess.run([find_isolationtester(), server.conninfo()], input=text, text=True, check=True,
                   stdout=subprocess.DEVNULL)
    return permutation_count, (time.perf_counter() - start_time) / PERMUTATION_SAMPLE_SIZE * permutation_count


def compare_with_isolationtester() -> None:
    for name in ("two-checkouts", "three-top-ups"):
        spec = SCENARIOS / f"{name}.spec"
        with support.Server() as server:
            permutation_count, baseline_seconds = measure_isolationtester(server, spec)
        measurement = measure_complete_check(spec, repetitions=9)
        print(f"{name}: isolationtester {baseline_seconds:.0f} s for {permutation_count} orders; "
              f"pgtangle {measurement.median_seconds * 1000:.0f} ms for {measurement.report['runs']}, "
              f"with the server's start; {baseline_seconds / measurement.median_seconds:.0f}x", flush=True)


def benchmark_file(name: str, path: Path, *flags: str, repetitions: int = 3) -> None:
    print(f"{name:42}{measure_complete_check(path, *flags, repetitions=repetitions).format_columns()}", flush=True)


def benchmark_text(name: str, scenario_text: str, *flags: str, repetitions: int = 1) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".sql") as file:
        print(scenario_text, file=file, flush=True)
        benchmark_file(name, Path(file.name), *flags, repetitions=repetitions)


def benchmark_small_scenarios() -> None:
    benchmark_file("on-call", support.ROOT / "examples/on-call/read-committed.bug.sql", repetitions=9)
    flags = ("--exhaustive", "--no-pauses")
    benchmark_text("8 steps, --exhaustive, one job", EIGHT_STEPS, *flags, "--jobs=1", repetitions=3)
    benchmark_text("8 steps, --exhaustive", EIGHT_STEPS, *flags, repetitions=3)
    for spec in sorted(SCENARIOS.iterdir()):
        benchmark_file(spec.stem, spec)


def benchmark_large_scenarios() -> None:
    for row_count in (1000, 10_000):
        benchmark_text(f"opposite upserts of {row_count} rows", UPSERTS.format(rows=row_count))
    for row_count in (20_000, 200_000):
        benchmark_text(f"batch over {row_count} rows", BATCH.format(rows=row_count))
    for table_count, row_count in ((5, 10), (50, 10), (500, 10), (50, 2000), (50, 20_000)):
        name = f"{table_count} tables of {row_count} rows"
        schema = build_schema(table_count, row_count)
        benchmark_text(f"{name}, setup alone", schema + IDLE_ACTORS)
        benchmark_text(name, schema + WRITING_ACTORS)


def measure_first_finding(path: Path) -> float:
    """Returns the seconds until the text report begins."""
    start_time = time.perf_counter()
    with subprocess.Popen([support.PGTANGLE, "check", "--pg-bindir", support.BINDIR, "--fail-fast", path],
                          stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline().startswith(b"FAIL")
        seconds = time.perf_counter() - start_time
        process.stdout.read()
    return seconds


def benchmark_many_buyers() -> None:
    text = (CONTENDED_SCENARIOS / "six_buyers.sql").read_text()
    actors = "".join(f"-- @actor buyer_{number} buyer=buyer_{number}\n" for number in (7, 8))
    for jobs in (1, 2):
        benchmark_text(f"eight buyers, --jobs {jobs}", text.replace("BEGIN;", actors + "BEGIN;"), f"--jobs={jobs}")


def compare_with_baseline(baseline: Path, paths: list[Path]) -> None:
    """A search that is incomplete counts as the whole timeout; its row ends with the reason."""
    ratios = []
    for path in paths:
        durations = []
        for label, executable in (("baseline", baseline), ("current", support.PGTANGLE)):
            measurement = measure_check(path, repetitions=1, executable=executable,
                                        timeout_seconds=BASELINE_TIMEOUT_SECONDS)
            report = measurement.report
            suffix = "" if report["complete"] else f"  {report['interruption'].splitlines()[0]}"
            if report["findings"] and label == "current":
                suffix += f"  first finding after {measure_first_finding(path):.2f} s"
            durations.append(measurement.median_seconds if report["complete"] else BASELINE_TIMEOUT_SECONDS)
            print(f"{path.stem:32}{label:10}{measurement.format_columns()}{suffix}", flush=True)
        ratios.append(durations[0] / durations[1])
    print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.1f}")


def main() -> None:
    parts = {"isolationtester": compare_with_isolationtester, "small": benchmark_small_scenarios,
             "large": benchmark_large_scenarios, "buyers": benchmark_many_buyers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="all by default")
    parser.add_argument("--baseline", type=Path, nargs="+", metavar=("EXECUTABLE", "SCENARIO"),
                        help="instead, time these scenarios, or else those in bench/contended, with both an older "
                             "pgtangle and the current one")
    arguments = parser.parse_args()
    if arguments.baseline:
        compare_with_baseline(arguments.baseline[0], arguments.baseline[1:] or sorted(CONTENDED_SCENARIOS.iterdir()))
        return
    for name, run_part in parts.items():
        if arguments.part in (None, name):
            run_part()


if __name__ == "__main__":
    main()
