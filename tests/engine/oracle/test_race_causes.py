"""Causes whose diagnosis needs more than the order of row reads and writes."""
import pytest

from support.check import SCENARIOS, run_json_reports

CAUSES = {
    "cases/check_then_insert_unique.bug.spec": "check_then_insert",
    "verdicts/upsert_two_uniques.sql": "check_then_insert",
    "verdicts/try_lock_in_where.sql": "stale_snapshot",
    "verdicts/gset_then_unrelated_if.sql": "stale_snapshot",
    "cases/outbox_sequence_gap.bug.spec": "commit_order",
    "verdicts/autocommit_now_precedes_snapshot.sql": "commit_order",
    "verdicts/view_definition_lost_update.sql": "catalog_race",
    "verdicts/nowait.sql": "skipped_lock",
    "verdicts/committing_procedure.sql": "split_work",
    "verdicts/lock_timeout.sql": "lock_timeout",
}


@pytest.fixture(scope="module")
def findings():
    reports = run_json_reports("--no-fixes", *CAUSES, cwd=SCENARIOS, status=1)
    return {report["scenario"]: report["findings"] for report in reports}


@pytest.mark.parametrize("name", CAUSES)
def test_cause(findings, name):
    assert {finding["cause"] for finding in findings[name]} == {CAUSES[name]}
    assert all(finding["explanation"][0].isalpha() and "  " not in finding["explanation"] for finding in findings[name])
