"""The harness of the differential tests: runs a comparison on generated scenarios, shrinks failures and reports."""
import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scenario_generator import Scenario, generate_scenario, read_features

Report = dict[str, Any]

BUILD_DIRECTORY = Path(__file__).resolve().parent.parent / "build"
LAST_EXIT_STATUS = 3
TIMEOUT_SECONDS = 600  # high, so that --max-runs or --rounds ends a command even on a loaded machine


class CommandError(Exception):
    """pgtangle printed no report, or one that is incomplete for another reason than --max-runs."""


@dataclass(frozen=True)
class Result:
    verdict: str
    is_failure: bool = False
    is_skipped: bool = False  # The scenario was not compared in full.
    detail: str = ""  # A scenario with a detail is saved.
    outcome_count: int = 0  # of the reference: the exhaustive search, or the rounds of `stress`
    totals: dict[str, int] = field(default_factory=dict)  # summed over all scenarios for the summary


Comparison = Callable[[Scenario], Result]


@dataclass(frozen=True)
class Pgtangle:
    executable: str
    bindir: str

    def run_command(self, command: str, scenario_text: str, *flags: str) -> Report:
        """Returns the JSON report of `command`, with its outcomes. Raises CommandError if there is none."""
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "scenario.sql").write_text(scenario_text)
            process = subprocess.run([self.executable, command, "--pg-bindir", self.bindir, "--format=json",
                                      "--list-outcomes", f"--timeout={TIMEOUT_SECONDS}", *flags, "scenario.sql"],
                                     cwd=directory, capture_output=True, text=True)
        if not 0 <= process.returncode <= LAST_EXIT_STATUS or not process.stdout:
            raise CommandError(f"{command} exited with status {process.returncode}: {process.stderr.strip()}")
        return dict(json.loads(process.stdout))

    def run_check(self, scenario_text: str, max_runs: int, *flags: str) -> Report:
        """The report is incomplete only if the search reached `max_runs`; any other cause raises CommandError."""
        report = self.run_command("check", scenario_text, "--jobs=1", "--no-fixes", f"--max-runs={max_runs}", *flags)
        if not report["complete"] and report["runs"] < max_runs:
            raise CommandError(f"{' '.join(['check', *flags])} is incomplete: {report['interruption']}")
        return report


def run_comparison(compare: Comparison, scenario: Scenario) -> Result:
    try:
        return compare(scenario)
    except CommandError as error:
        if "nothing was tested" in str(error):
            return Result("no write matches a row", is_skipped=True)
        return Result("error", is_failure=True, detail=str(error))


def get_failure_signature(result: Result) -> str:
    """Returns what shrinking must preserve. Removing a setup statement causes errors, so they must be told apart."""
    return re.sub(r"\d+", "", result.detail.splitlines()[0]) if result.verdict == "error" else result.verdict


def shrink_scenario(compare: Comparison, scenario: Scenario, result: Result) -> tuple[Scenario, Result]:
    """Returns a scenario that fails as `scenario` did in `result`, and from which no single part can be removed."""
    while True:
        for reduced in scenario.iterate_reductions():
            reduced_result = run_comparison(compare, reduced)
            if get_failure_signature(reduced_result) == get_failure_signature(result):
                scenario, result = reduced, reduced_result
                break
        else:
            return scenario, result


def save_scenario(scenario: Scenario, result: Result, directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{scenario.name}.sql"
    comments = "".join(f"-- {line}\n" for line in [result.verdict, *result.detail.splitlines()])
    path.write_text(f"{scenario.format_text()}\n{comments}")
    return path


def print_summary(results: Iterable[tuple[Scenario, Result]], elapsed_seconds: float) -> None:
    columns = ("scenarios", "compared", "racy", "skipped", "failed")
    counts_by_tag: dict[str, Counter[str]] = defaultdict(Counter)
    verdicts: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    for scenario, result in results:
        verdicts[result.verdict] += 1
        totals.update(result.totals)
        is_compared = not result.is_skipped and result.verdict != "error"
        for tag in [*scenario.list_tags(), "(all)"]:
            counts_by_tag[tag].update(scenarios=1, compared=is_compared, racy=is_compared and result.outcome_count > 1,
                                      skipped=result.is_skipped, failed=result.is_failure)

    print(f"{'feature':24}" + "".join(f"{column:>11}" for column in columns))
    for tag in sorted(counts_by_tag, key=lambda tag: (tag == "(all)", tag.startswith("("), tag)):
        print(f"{tag:24}" + "".join(f"{counts_by_tag[tag][column]:11d}" for column in columns))
    print("A scenario is racy if it was compared and has more than one outcome.\n")
    print(f"{verdicts.total()} scenarios in {elapsed_seconds:.0f} s")
    for name, count in [*verdicts.most_common(), *totals.items()]:
        print(f"{count:9} {name}")


def create_argument_parser(description: str, max_orders: int, directory_name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=100, help="number of scenarios (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first scenario; the others follow (%(default)s)")
    parser.add_argument("--feature", action="append", metavar="NAME", help="use only these sections of features.ini")
    parser.add_argument("--max-orders", type=int, default=max_orders,
                        help="interleavings of whole statements that a scenario may have (%(default)s)")
    parser.add_argument("--max-runs", type=int, default=3000, help="skip a search after this many runs (%(default)s)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)),
                        help="scenarios to test at once (%(default)s)")
    parser.add_argument("--pgtangle", type=Path, default=BUILD_DIRECTORY / "pgtangle",
                        help="the executable (%(default)s)")
    parser.add_argument("--pg-bindir", type=Path, help="the PostgreSQL installation (that of pg_config)")
    parser.add_argument("--shrink", action="store_true", help="minimize each failing scenario")
    parser.add_argument("--keep", type=Path, default=BUILD_DIRECTORY / directory_name, metavar="DIRECTORY",
                        help="where to save failing scenarios (%(default)s)")
    return parser


def locate_pgtangle(arguments: argparse.Namespace) -> Pgtangle:
    bindir = arguments.pg_bindir or Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    return Pgtangle(str(arguments.pgtangle.absolute()), str(bindir.absolute()))


def get_server_version(bindir: str) -> int:
    version_text = subprocess.check_output([Path(bindir) / "postgres", "--version"], text=True)
    return int(re.findall(r"\d+", version_text)[0])


def run_generated_scenarios(arguments: argparse.Namespace, pgtangle: Pgtangle, compare: Comparison) -> int:
    """Applies `compare` to the scenarios that `arguments` selects. Returns the exit status."""
    features = read_features(get_server_version(pgtangle.bindir))
    if unknown := set(arguments.feature or []) - (features.keys() - {"base"}):
        raise SystemExit(f"--feature: features.ini has no feature {min(unknown)} for this PostgreSQL version")
    if arguments.feature:
        features = {name: features[name] for name in ["base", *arguments.feature]}

    def run_seed(seed: int) -> tuple[Scenario, Result]:
        scenario = generate_scenario(seed, features, arguments.max_orders)
        result = run_comparison(compare, scenario)
        if result.detail:
            should_shrink = result.is_failure and arguments.shrink
            saved = shrink_scenario(compare, scenario, result) if should_shrink else (scenario, result)
            path = save_scenario(*saved, arguments.keep)
            print(f"{path}: {result.verdict}: {result.detail.splitlines()[0]}\n", end="", flush=True)
        return scenario, result

    start_time = time.monotonic()
    with ThreadPoolExecutor(arguments.jobs) as executor:
        results = list(executor.map(run_seed, range(arguments.seed, arguments.seed + arguments.count)))
    print_summary(results, time.monotonic() - start_time)
    return int(any(result.is_failure for _, result in results))
