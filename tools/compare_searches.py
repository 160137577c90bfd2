#!/usr/bin/env python3
"""Checks on generated scenarios that the reduced search finds every outcome that --exhaustive finds.

By default statements pause. The exhaustive search is then limited to the schedules with one switch inside a
statement, or more for the smallest scenarios, and its outcomes must be a subset of the reduced search's. Where it
has no such limit, and with --no-pauses, the two sets must be equal.

With --many-actors the scenarios are too large for that. The reference is then the search that merges no states, and
outcomes that differ only in a permutation of interchangeable actors count as one.

Exit status: 1 if the outcomes differ or pgtangle fails on a scenario, else 0.
"""
import sys
from dataclasses import dataclass

from differential import Pgtangle, Report, Result, create_argument_parser, locate_pgtangle, run_generated_scenarios
from scenario_generator import Scenario, count_orders

# The exhaustive search uses --max-pauses=2 if count_orders() of the scenario is at most this.
MAX_ORDERS_FOR_TWO_PAUSES = 6
# If that search takes at most this many runs, it is repeated without --max-pauses.
MAX_RUNS_FOR_UNLIMITED_PAUSES = 150


def get_outcomes(report: Report) -> set[str]:
    """Returns the digests of the outcomes. Each kind of finding also counts as an outcome."""
    return {*report["outcomes"], *(f"{finding['kind']} {finding['sqlstate']}" for finding in report["findings"])}


@dataclass(frozen=True)
class SearchComparison:
    pgtangle: Pgtangle
    max_runs: int
    has_pauses: bool = True
    reduced_flags: tuple[str, ...] = ()

    def run_exhaustive(self, scenario: Scenario) -> tuple[str, list[Report]]:
        """Returns the flag of the widest exhaustive search that completed, and the reports of all that were tried.

        The flag is empty for a search without a limit, and is that of the narrowest search if none completed.
        """
        reports = []

        def run_search(flag: str) -> bool:
            flags = ["--exhaustive", *flag.split()]
            reports.append(self.pgtangle.run_check(scenario.format_text(), self.max_runs, *flags))
            return bool(reports[-1]["complete"])

        if self.has_pauses and count_orders(scenario.actors) <= MAX_ORDERS_FOR_TWO_PAUSES:
            if run_search("--max-pauses=2"):
                is_unlimited = reports[0]["runs"] <= MAX_RUNS_FOR_UNLIMITED_PAUSES and run_search("")
                return "" if is_unlimited else "--max-pauses=2", reports
        narrowest_flag = "--max-pauses=1" if self.has_pauses else "--no-pauses"
        run_search(narrowest_flag)
        return narrowest_flag, reports

    def compare_scenario(self, scenario: Scenario) -> Result:
        reduced_flags = [*self.reduced_flags, *([] if self.has_pauses else ["--no-pauses"])]
        reduced = self.pgtangle.run_check(scenario.format_text(), self.max_runs, *reduced_flags)
        if not reduced["complete"]:
            return Result("too large for the reduced search", is_skipped=True)

        flag, reports = self.run_exhaustive(scenario)
        command = f"--exhaustive {flag}".strip()
        is_complete = any(report["complete"] for report in reports)
        # An incomplete search's outcomes are real, so the reduced search must find those as well.
        expected = set().union(*map(get_outcomes, reports))
        actual = get_outcomes(reduced)
        totals = {"runs of the reduced search": reduced["runs"],
                  "runs of the exhaustive search": sum(report["runs"] for report in reports)}

        if lost := expected - actual:
            verdict, difference = "lost an outcome", lost
        elif is_complete and "--max-pauses" not in flag and actual != expected:
            verdict, difference = "found an outcome that the exhaustive search lacks", actual - expected
        elif is_complete:
            return Result(f"agreed with {command}", outcome_count=len(expected), totals=totals)
        else:
            return Result("too large for the exhaustive search; agreed with its first runs", is_skipped=True,
                          totals=totals)
        detail = f"{len(actual)} outcomes against {len(expected)} of {command}\n{', '.join(sorted(difference))}"
        return Result(verdict, is_failure=True, detail=detail, outcome_count=len(expected), totals=totals)


@dataclass(frozen=True)
class MergingComparison:
    pgtangle: Pgtangle
    max_runs: int
    flags: tuple[str, ...]
    reduced_flags: tuple[str, ...]

    def compare_scenario(self, scenario: Scenario) -> Result:
        text = scenario.format_text()
        reduced = self.pgtangle.run_check(text, self.max_runs, "--list-classes", *self.flags, *self.reduced_flags)
        if not reduced["complete"]:
            return Result("too large for the reduced search", is_skipped=True)

        reference = self.pgtangle.run_check(text, self.max_runs, "--list-classes", *self.flags, "--keep-equal-states")
        expected = get_outcomes(reference)
        totals = {"runs of the reduced search": reduced["runs"], "runs without merging": reference["runs"]}
        if lost := expected - get_outcomes(reduced):
            return Result("lost an outcome", is_failure=True, detail=f"{len(lost)} of {len(expected)}", totals=totals)
        if not reference["complete"]:
            return Result("too large without merging; agreed with its first runs", is_skipped=True, totals=totals)
        return Result(f"agreed in {'fewer' if reduced['runs'] < reference['runs'] else 'no fewer'} runs",
                      outcome_count=len(expected), totals=totals)


def main() -> int:
    parser = create_argument_parser(__doc__, max_orders=21, directory_name="disagreements")
    parser.add_argument("--no-pauses", action="store_true", help="treat each statement as one step in both searches")
    parser.add_argument("--without-rule", metavar="NAME", help="disable a dependence rule in the reduced search")
    parser.add_argument("--many-actors", action="store_true", help="test the merging of states, on 3 or 4 actors")
    parser.add_argument("--max-preemptions", type=int, metavar="N", help="with --many-actors: limit both searches")
    arguments = parser.parse_args()
    pgtangle = locate_pgtangle(arguments)
    reduced_flags = (f"--without-rule={arguments.without_rule}",) if arguments.without_rule else ()
    if arguments.many_actors:
        flags = (*(["--no-pauses"] if arguments.no_pauses else []),
                 *([] if arguments.max_preemptions is None else [f"--max-preemptions={arguments.max_preemptions}"]))
        arguments.max_orders = None
        merging = MergingComparison(pgtangle, arguments.max_runs, flags, reduced_flags)
        return run_generated_scenarios(arguments, pgtangle, merging.compare_scenario)
    comparison = SearchComparison(pgtangle, arguments.max_runs, not arguments.no_pauses, reduced_flags)
    return run_generated_scenarios(arguments, pgtangle, comparison.compare_scenario)


if __name__ == "__main__":
    sys.exit(main())
