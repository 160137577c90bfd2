#!/usr/bin/python3
"""Measures `pgtangle fix`, and what trying fixes adds to `pgtangle check`, on the failing scenarios of a corpus.

Run `./dev build` first. The corpus is a directory with an expected.tsv that has the columns name, kind, directory and
arguments, as ../shared/verdicts does; or any number of scenario files. Each printed fix is checked again by a separate
`pgtangle check` on a new server.
"""
import argparse
import csv
import json
import shlex
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402


@dataclass
class Case:
    path: Path
    flags: list[str]


@dataclass
class Measurement:
    strategy: str | None
    seconds: float
    causes: list[str]
    is_verified_by_check: bool
    check_seconds: float
    plain_check_seconds: float


def list_cases(paths: list[Path]) -> list[Case]:
    cases = [Case(path, []) for path in paths if not path.is_dir()]
    for corpus in (path for path in paths if path.is_dir()):
        with open(corpus / "expected.tsv") as table:
            for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE):
                *flags, name = shlex.split(row["arguments"])
                if row["kind"] not in ("pass", "complete"):
                    cases.append(Case(corpus / row["directory"] / name, flags))
    return cases


def run_timed(command: str, path: Path, *flags: str) -> tuple[dict[str, Any], float]:
    """Returns the JSON report and the wall-clock time in seconds."""
    start = time.perf_counter()
    completed = support.run_pgtangle(command, "--pg-bindir", support.BINDIR, "--format=json", *flags, path)
    if completed.returncode == 2:
        sys.exit(completed.stderr)
    return json.loads(completed.stdout), time.perf_counter() - start


def measure_case(case: Case, fix_flags: list[str]) -> Measurement:
    report, seconds = run_timed("fix", case.path, *case.flags, *fix_flags)
    check_report, check_seconds = run_timed("check", case.path, *case.flags)
    plain_check_seconds = run_timed("check", case.path, *case.flags, "--no-fixes")[1]
    for fix in report["fixes"][:1]:
        with tempfile.TemporaryDirectory() as directory:
            fixed_path = Path(directory) / case.path.name
            fixed_path.write_text(fix["scenario"])
            if run_timed("check", fixed_path, *case.flags)[0]["verdict"] != "pass":
                sys.exit(f"{case.path}: the fix {fix['strategy']} does not pass")
    return Measurement(report["fixes"][0]["strategy"] if report["fixes"] else None, seconds,
                       [finding["cause"] for finding in check_report["findings"]],
                       any(finding["fix_verified"] for finding in check_report["findings"]),
                       check_seconds, plain_check_seconds)


def print_summary(measurements: list[Measurement]) -> None:
    strategies = Counter(measurement.strategy for measurement in measurements if measurement.strategy)
    times = [measurement.seconds for measurement in measurements]
    check_times = [measurement.check_seconds for measurement in measurements]
    plain_check_times = [measurement.plain_check_seconds for measurement in measurements]
    rows = {
        "Failing scenarios": len(measurements),
        "With a verified fix": strategies.total(),
        "Of those, a global lock": strategies["global_lock"],
        "Time of `fix`, median and maximum": f"{statistics.median(times):.2f} s, {max(times):.2f} s",
        "With the cause `unknown`": sum("unknown" in measurement.causes for measurement in measurements),
        "With a fix that `check` verifies": sum(measurement.is_verified_by_check for measurement in measurements),
        "Median time of `check`": f"{statistics.median(check_times):.2f} s",
        "With `--no-fixes`": f"{statistics.median(plain_check_times):.2f} s",
        "Strategies": ", ".join(f"{name} {count}" for name, count in strategies.most_common()),
    }
    print("\n| Measure | Result |\n|---|---|")
    for label, value in rows.items():
        print(f"| {label} | {value} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="corpus directories or scenario files")
    parser.add_argument("--max-fixes", help="passed to pgtangle fix")
    arguments = parser.parse_args()
    measurements = []
    for case in list_cases(arguments.paths):
        result = measure_case(case, [f"--max-fixes={arguments.max_fixes}"] if arguments.max_fixes else [])
        print(f"{case.path.name:55} {result.strategy or '-':17} {result.seconds:6.2f} s", flush=True)
        measurements.append(result)
    print_summary(measurements)


if __name__ == "__main__":
    main()
