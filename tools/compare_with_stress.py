#!/usr/bin/env python3
"""Runs generated scenarios under `pgtangle stress`, and looks for an outcome that `check` did not reach.

The copy of a scenario that stress runs has random delays inside its statements, without which most interleavings
of their rows would be too rare to occur.

Exit status: 1 if check missed an outcome or pgtangle fails on a scenario, else 0.
"""
import re
import sys
from dataclasses import dataclass, replace

from differential import (CommandError, Pgtangle, Report, Result, create_argument_parser, locate_pgtangle,
                          run_generated_scenarios)
from scenario_generator import FUNCTION_BODY, Scenario

# random_delay() returns false and takes no lock, so that it changes no result and skip_row() is never called.
DELAY_FUNCTIONS = """CREATE FUNCTION random_delay() RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.3 THEN pg_sleep(random() * 0.003) IS NULL ELSE false END $$;
CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"""
DELAY_TRIGGERS = """DO $$DECLARE name regclass; BEGIN
    FOR name IN SELECT oid FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace LOOP
        EXECUTE format('ALTER TABLE %1$s ADD CONSTRAINT delay_row CHECK (NOT random_delay()) NO INHERIT;
            CREATE TRIGGER delay_before BEFORE INSERT OR UPDATE OR DELETE ON %1$s WHEN (random_delay())
                EXECUTE FUNCTION skip_row();
            CREATE TRIGGER delay_after AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW WHEN (random_delay())
                EXECUTE FUNCTION skip_row()', name);
    END LOOP;
END$$;"""
ROUTINE_STATEMENT_START = re.compile(r"(BEGIN|THEN|LOOP|;) +(?=[A-Z]+\b)(?!BEGIN|END|EXCEPTION)")


def add_delays(scenario: Scenario) -> Scenario:
    """Returns a copy with a delay before each statement of the setup's routines, and around each written row."""
    def add_body_delays(body: re.Match[str]) -> str:
        return ROUTINE_STATEMENT_START.sub(r"\1 IF random_delay() THEN END IF; ", body[0])

    directives = [line for line in scenario.setup if line.startswith("-- @")]
    statements = [FUNCTION_BODY.sub(add_body_delays, line) for line in scenario.setup if line not in directives]
    return replace(scenario, setup=(DELAY_FUNCTIONS, *statements, DELAY_TRIGGERS, *directives))


def compare_reports(check_report: Report, stress_report: Report) -> Result:
    unknown = [outcome for outcome in stress_report["outcomes"] if outcome["digest"] not in check_report["outcomes"]]
    # In check the actor that closes a cycle is the victim. A free-running server may choose another.
    has_deadlock = any(finding["kind"] == "deadlock" for finding in check_report["findings"])
    missed = [outcome for outcome in unknown if not (outcome["deadlocked"] and has_deadlock)]
    totals = {"rounds": stress_report["rounds"], "outcomes of stress": len(stress_report["outcomes"]),
              "outcomes of check": len(check_report["outcomes"])}
    result = Result("agreed", outcome_count=len(stress_report["outcomes"]), totals=totals)
    if not unknown:
        return result

    outcome = (missed or unknown)[0]
    data = "known" if outcome["final_state"] in check_report["final_states"] else "new"
    lines = [f"in {outcome['rounds']} of {stress_report['rounds']} rounds, with {data} data", *outcome["steps"],
             *(f"scope {entry['kind']}: {entry['message']}" for entry in check_report["scope"])]
    verdict = "missed an outcome" if missed else "differed after a deadlock that check reports"
    return replace(result, verdict=verdict, is_failure=bool(missed), detail="\n".join(lines))


@dataclass(frozen=True)
class StressComparison:
    pgtangle: Pgtangle
    max_runs: int
    round_count: int
    has_pauses: bool = True

    def compare_scenario(self, scenario: Scenario) -> Result:
        flags = [] if self.has_pauses else ["--no-pauses"]
        check_report = self.pgtangle.run_check(scenario.format_text(), self.max_runs, *flags)
        if not check_report["complete"]:
            return Result("too large for check", is_skipped=True)
        stress_report = self.pgtangle.run_command("stress", add_delays(scenario).format_text(),
                                                  f"--rounds={self.round_count}", "--pause=0.5", "--deadlock-timeout=1")
        if stress_report["interruption"]:
            raise CommandError(f"stress is incomplete: {stress_report['interruption']}")
        return compare_reports(check_report, stress_report)


def main() -> int:
    parser = create_argument_parser(__doc__, max_orders=40, directory_name="stress-comparisons")
    parser.add_argument("--rounds", type=int, default=100, help="of stress, for each scenario (%(default)s)")
    parser.add_argument("--without-pauses", action="store_true",
                        help="compare with check --no-pauses, to show that the comparison can fail")
    arguments = parser.parse_args()
    pgtangle = locate_pgtangle(arguments)
    comparison = StressComparison(pgtangle, arguments.max_runs, arguments.rounds, not arguments.without_pauses)
    return run_generated_scenarios(arguments, pgtangle, comparison.compare_scenario)


if __name__ == "__main__":
    sys.exit(main())
