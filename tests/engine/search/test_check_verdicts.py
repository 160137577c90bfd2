"""Each scenario of tests/scenarios gets its verdict, and each finding's schedule replays it.

tests/scenarios/README.md describes the directories.
"""
import pytest

from support.check import SCENARIOS, read_expected_rows, get_kinds, run_json_report, run_json_reports


def read_expectations():
    for directory in ("cases", "inside"):
        for row in read_expected_rows(directory):
            [bug] = (SCENARIOS / directory).glob(f"{row['name']}.bug.*")
            yield bug, [row["kind"], row["cause"]] if row["cause"] != "-" else [row["kind"]]
            yield bug.with_name(bug.name.replace(".bug.", ".fixed.")), ["pass"]
    for row in read_expected_rows("traps"):
        yield SCENARIOS / "traps" / f"{row['name']}.sql", [row["kind"]]
    for path in sorted((SCENARIOS / "verdicts").iterdir()):
        yield path, path.read_text().splitlines()[0].removeprefix("-- expect:").split()


EXPECTED = {str(path.relative_to(SCENARIOS)): expectation for path, expectation in read_expectations()}


@pytest.fixture(scope="module")
def all_reports():
    reports = run_json_reports("--no-fixes", "--jobs=2", *EXPECTED, cwd=SCENARIOS, status=1, timeout=1800)
    return {report["scenario"]: report for report in reports}


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(all_reports, name):
    report = all_reports[name]
    kind, *detail = EXPECTED[name]
    assert report["complete"]
    assert set(get_kinds(report)) == {kind} - {"pass"}
    assert all(finding["confirmed"] and finding["fix"] for finding in report["findings"])
    if kind == "pass":
        assert set(detail) <= set(get_kinds(report, "scope"))
    elif detail:
        assert {finding["cause"] for finding in report["findings"]} == set(detail)


@pytest.mark.parametrize("name", [
    "cases/migration_vs_traffic.bug.spec", "cases/check_then_insert_unique.bug.spec", "cases/oversell.bug.spec",
    "inside/bulk_upsert_order.bug.spec", "inside/trigger_counter_order.bug.spec", "verdicts/forgotten_unlock.sql",
    "verdicts/function_reads_then_writes.sql", "verdicts/broken_without_a_race.sql",
    "verdicts/short_lease_without_sleep.sql", "verdicts/random_lock_order.sql",
    "verdicts/close_business_day_at_four.sql", "verdicts/short_code_from_md5_of_random.sql",
    "verdicts/both_actors_take_rare_random_branch.sql"])
def test_schedule_replays(all_reports, name):
    [finding] = all_reports[name]["findings"]
    replayed = run_json_report(name, "--schedule", finding["schedule"], command="replay", cwd=SCENARIOS, status=1)
    [replayed_finding] = replayed["findings"]
    for key in ("kind", "cause", "timeline"):
        assert replayed_finding[key] == finding[key]


def test_schedule_with_equal_times_replays(all_reports):
    name = "verdicts/millisecond_version_token_repeats.sql"
    [finding] = all_reports[name]["findings"]
    assert finding["schedule"].endswith(",tick=0")
    replayed = run_json_report(name, "--schedule", finding["schedule"], command="replay", cwd=SCENARIOS, status=1)
    assert get_kinds(replayed) == ["invariant"]


def test_deadlock_names_the_earlier_statement_the_row_and_the_foreign_key(all_reports):
    [finding] = all_reports["verdicts/two_parents_at_once.sql"]["findings"]
    edges = {edge["waiter"]: edge for edge in finding["cycle"]}
    assert edges["follower"]["waits_for"] == "row users(id=2)"
    assert edges["follower"]["via"] == "foreign key follows_star_fkey"
    assert edges["follower"]["taken_at"] == "verdicts/two_parents_at_once.sql:9"
    assert edges["admin"]["taken_via"] == "foreign key follows_fan_fkey"


@pytest.mark.parametrize("name, advice, sql", [
    ("temporal_range", "clock_timestamp()", None), ("temporal_range_autocommit", "clock_timestamp()", None),
    ("next_number_collides", "from a sequence", None),
    ("cascade_and_writer", "lock the parent", "SELECT 1 FROM teams WHERE ... FOR NO KEY UPDATE;"),
    ("shared_advisory_lock_upgraded", "exclusive lock from the start", None),
    ("backfill_then_alter", "strong lock first", "LOCK TABLE items;"),
    ("refresh_after_a_read", "transaction of its own", None)])
def test_advice_is_specific_to_the_scenario(all_reports, name, advice, sql):
    [finding] = all_reports[f"verdicts/{name}.sql"]["findings"]
    assert advice in finding["fix"] and finding["fix_sql"] == sql


def test_pause_shows_in_the_timeline(all_reports):
    [finding] = all_reports["inside/for_update_order.bug.sql"]["findings"]
    [pause] = [row["outcome"] for row in finding["timeline"] if row["state"] == "paused"]
    assert pause.startswith("paused: holds row seats(id=")


def test_finding_is_shrunk_to_whole_statements_and_few_switches(all_reports):
    [finding] = all_reports["cases/opposite_row_order.bug.spec"]["findings"]
    assert finding["schedule"].count(",") == 2 and "@" not in finding["schedule"]
