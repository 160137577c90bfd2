"""The reduced (DPOR) search finds all that the exhaustive one does, in few runs, and needs each dependence rule."""
import subprocess
import sys

import pytest

from support.check import (SCENARIOS, get_kinds, run_command, run_json_report, run_json_reports, run_search,
                           write_scenario)
from support import BINDIR, PGTANGLE, ROOT, SHARED, needs_shared

RULES = {path.stem: path for path in sorted((SCENARIOS / "rules").iterdir())}
EXPECTED_RUN_COUNTS = {"two-checkouts": 1, "three-top-ups": 1, "ring-of-three": 13, "ring-of-four": 39,
                       "four-buyers": 21, "three-checkouts": 4, "orm-orders-same-order": 4, "orm-orders-crossed": 6}


def test_each_rule_has_a_scenario():
    errors = run_command("check", "--without-rule=?", "any.sql", status=2).stderr
    conditions = [path.stem for path in (SCENARIOS / "conditions").iterdir()]
    rules_with_c_unit_tests = ["later-races", "unseen-changes"]
    assert sorted(errors.partition("HINT: ")[2].split()) == sorted([*RULES, *conditions, *rules_with_c_unit_tests])


@pytest.mark.parametrize("rule", RULES)
def test_rule_is_needed(rule):
    def list_results(*flags):
        report = run_search("--list-outcomes", "--no-pauses", *flags, RULES[rule])
        assert report["complete"]
        return set(get_kinds(report)) | set(report["outcomes"])

    assert list_results("--without-rule", rule) < list_results() == list_results("--exhaustive")


@pytest.mark.parametrize("flags", [["--seed=100", "--no-pauses", "--max-orders=100"], ["--seed=202"]])
def test_generated_scenarios(flags, tmp_path):
    process = subprocess.run([sys.executable, ROOT / "tools/compare_searches.py", "--count=6", "--max-runs=400",
                              *flags, "--pgtangle", PGTANGLE, "--pg-bindir", BINDIR, "--keep", tmp_path],
                             capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@needs_shared
def test_application_sized_scenarios_take_few_runs():
    reports = run_json_reports(*(f"{name}.spec" for name in EXPECTED_RUN_COUNTS), cwd=SHARED / "bench")
    for report, run_count in zip(reports, EXPECTED_RUN_COUNTS.values(), strict=True):
        assert report["complete"] and report["runs"] <= 1.25 * run_count + 10, report["scenario"]


def test_run_count_of_opposite_upserts_is_independent_of_row_count(tmp_path):
    def count_runs(row_count):
        report = run_search(write_scenario(tmp_path, f"""
            CREATE TABLE quotes (id int PRIMARY KEY, cents int);
            INSERT INTO quotes SELECT g, 0 FROM generate_series(1, {row_count}) g;
            -- @actor up direction=ASC
            -- @actor down direction=DESC
            INSERT INTO quotes SELECT g, 1 FROM generate_series(1, {row_count}) g ORDER BY g :direction
            ON CONFLICT (id) DO UPDATE SET cents = quotes.cents + 1;
        """))
        assert [finding["cause"] for finding in report["findings"]] == ["batch_update"]
        return report["runs"]

    assert count_runs(1000) == count_runs(10)


def test_runs_of_a_batch_with_single_row_updates_do_not_grow_with_its_rows(tmp_path):
    def count_runs(row_count):
        report = run_search(write_scenario(tmp_path, f"""
            CREATE TABLE items (id int PRIMARY KEY, stock int);
            INSERT INTO items SELECT g, 0 FROM generate_series(1, {row_count}) g;
            -- @actor batch
            UPDATE items SET stock = stock + 1;
            -- @actor shopper
            BEGIN;
            UPDATE items SET stock = stock - 1 WHERE id = {row_count * 3 // 4};
            UPDATE items SET stock = stock - 1 WHERE id = {row_count // 4};
            COMMIT;
        """), status=1)
        assert report["complete"] and get_kinds(report) == ["deadlock"]
        return report["runs"]

    assert count_runs(4000) == count_runs(400)


@pytest.mark.parametrize("first, second", [(700, 699), (512, 511), (513, 512), (257, 3), (2000, 1999)])
def test_pause_between_any_two_rows_of_a_batch(tmp_path, first, second):
    report = run_search(write_scenario(tmp_path, f"""
        CREATE TABLE items (id int PRIMARY KEY, stock int);
        INSERT INTO items SELECT g, 0 FROM generate_series(1, 2000) g;
        -- @actor batch
        UPDATE items SET stock = stock + 1;
        -- @actor shopper
        SELECT FROM items WHERE id IN ({first}, {second}) ORDER BY id DESC FOR UPDATE;
    """))
    assert [finding["cause"] for finding in report["findings"]] == ["batch_update"] and report["scope"] == []


def test_job_count_does_not_change_the_result():
    def summarize_search(jobs):
        report = run_search("--jobs", jobs, "--list-outcomes", "--exhaustive", "--max-runs=600",
                            SCENARIOS / "cases/bulk_upsert_order.bug.spec")
        return report["runs"], set(report["outcomes"]), [finding["schedule"] for finding in report["findings"]]

    assert summarize_search(1) == summarize_search(3)


def test_waiters_that_wake_together_resume_in_either_order(tmp_path):
    report = run_search("--list-outcomes", "--no-pauses", write_scenario(tmp_path, """
        CREATE SEQUENCE tickets;
        -- @actor holder
        BEGIN;
        SELECT pg_advisory_xact_lock(1);
        SELECT nextval('tickets');
        COMMIT;
        -- @actor a
        -- @actor b
        SELECT nextval('tickets'), pg_advisory_xact_lock_shared(1), nextval('tickets');
    """), "--exhaustive")
    assert report["complete"]
    path = tmp_path / "scenario.sql"

    def replay_sequence_values(schedule):
        rows = run_json_report(path, "--schedule", schedule, command="replay")["timeline"]
        return {row["actor"]: row["outcome"][-1] for row in rows if "nextval=" in (row["outcome"] or "")}

    assert replay_sequence_values("holder:3,a,b,holder") == {"holder": "1", "a": "4", "b": "5"}
    assert replay_sequence_values("holder:3,a,b,holder/1") == {"holder": "1", "a": "5", "b": "4"}


def test_every_order_of_sequence_values_is_searched(tmp_path):
    path = write_scenario(tmp_path, """
        CREATE TABLE lines (id serial PRIMARY KEY, buyer text);
        -- @actor a who=a
        -- @actor b who=b
    """ + "INSERT INTO lines (buyer) VALUES (:'who');\n" * 3)
    assert run_search(path, status=0)["scope"] == []
    invariant = "SELECT string_agg(buyer, '' ORDER BY id) <> 'babbaa' FROM lines"
    assert get_kinds(run_search(path, "--invariant", invariant, status=1)) == ["invariant"]


def test_schedules_of_format_version_1_replay(tmp_path):
    path = write_scenario(tmp_path, """
        CREATE TABLE quotes (id int PRIMARY KEY, cents int);
        INSERT INTO quotes VALUES (1, 0), (2, 0);
        -- @actor up direction=ASC
        -- @actor down direction=DESC
        INSERT INTO quotes SELECT g, 1 FROM generate_series(1, 2) g ORDER BY g :direction
        ON CONFLICT (id) DO UPDATE SET cents = 1;
    """)
    report = run_json_report(path, "--schedule", "up@r2,down,up", command="replay", status=1)
    assert get_kinds(report) == ["deadlock"]


def test_retries_are_deferred_when_the_attempt_limit_is_unreachable(tmp_path):
    path = write_scenario(tmp_path, """
        CREATE TABLE counter (n int);
        INSERT INTO counter VALUES (0);
        -- @actor a
        -- @actor b
        -- @actor c
        -- @actor d
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        SELECT n FROM counter \\gset
        UPDATE counter SET n = :n + 1;
        COMMIT;
    """)
    report = run_search(path, "--retry=4", "--max-runs=6000", status=0)
    assert report["complete"]
    assert get_kinds(run_search(path, "--retry=3", "--max-runs=1000", status=1)) == ["error"]
