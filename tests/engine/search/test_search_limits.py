"""--fail-fast, --max-preemptions, an incomplete verdict's preemption bound, --shard, and early output of findings."""
import signal
import subprocess

import pytest

from support.check import get_kinds, run_command, run_search, write_scenario
from support import BINDIR, PGTANGLE

INTERLEAVED = """
CREATE TABLE t (id serial, digit text);
-- @allow anomaly
-- @invariant one preemption
SELECT string_agg(digit, '' ORDER BY id) <> '1221' FROM t;
-- @invariant two preemptions
SELECT string_agg(digit, '' ORDER BY id) <> '1212' FROM t;
-- @actor a digit=1
-- @actor b digit=2
INSERT INTO t (digit) VALUES (:'digit');
INSERT INTO t (digit) VALUES (:'digit');
"""


def build_endless_scenario(invariant):
    """No two of its orders have the same state, so no search ends."""
    return f"""
        CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t VALUES (1, '');
        -- @allow anomaly
        -- @invariant holds
        SELECT {invariant} FROM t;
        -- @actor a letter=a
        -- @actor b letter=b
    """ + "UPDATE t SET v = v || :'letter' WHERE id = 1;\n" * 14


def list_failures(report):
    return [finding["invariant"] for finding in report["findings"] if finding["kind"] == "invariant"]


@pytest.mark.parametrize("bound", [0, 1, 2])
def test_max_preemptions_finds_only_violations_within_the_bound(tmp_path, bound):
    report = run_search(write_scenario(tmp_path, INTERLEAVED), f"--max-preemptions={bound}", status=min(bound, 1))
    assert list_failures(report) == ["one preemption", "two preemptions"][:bound]
    assert report["complete"] and report["preemption_bound"] == bound and get_kinds(report, "scope") == ["preemptions"]


@pytest.mark.parametrize("flags", [["--max-preemptions=-1"], ["--max-preemptions=1", "--exhaustive"]])
def test_invalid_max_preemptions_is_rejected(tmp_path, flags):
    assert "--max-preemptions" in run_command("check", write_scenario(tmp_path, INTERLEAVED), *flags, status=2).stderr


def test_fail_fast_ends_at_the_first_finding(tmp_path):
    path = write_scenario(tmp_path, INTERLEAVED)
    first, complete = run_search(path, "--fail-fast", status=1), run_search(path, status=1)
    assert len(list_failures(first)) == 1 and "--fail-fast" in first["interruption"]
    assert len(list_failures(complete)) == 2 and complete["preemption_bound"] is None


def test_an_incomplete_verdict_states_its_bound(tmp_path):
    report = run_search(write_scenario(tmp_path, build_endless_scenario("true")), "--timeout=8", status=3)
    assert 0 <= report["preemption_bound"] < 26
    assert not any("two find most" in note["message"] for note in report["notes"])


def test_a_finding_is_printed_before_the_search_ends(tmp_path):
    path = write_scenario(tmp_path, build_endless_scenario("v NOT LIKE 'ab%'"))
    with subprocess.Popen([PGTANGLE, "check", "--pg-bindir", BINDIR, "--jobs=1", "--timeout=600", path],
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("FAIL") and process.poll() is None
        finally:
            process.send_signal(signal.SIGTERM)


def test_shards_divide_one_long_search(tmp_path):
    path = write_scenario(tmp_path, """
        CREATE SEQUENCE numbers;
        -- @allow anomaly
        -- @actor a
        SELECT nextval('numbers') FROM generate_series(1, 6);
        -- @actor b
        SELECT -nextval('numbers') FROM generate_series(1, 7);
    """)
    reports = [run_search(path, "--list-outcomes", f"--shard={index}/2", status=0) for index in (1, 2)]
    order_count = 1716
    assert len(set(reports[0]["outcomes"]) | set(reports[1]["outcomes"])) == order_count
    assert all(report["runs"] < order_count and get_kinds(report, "scope") == ["shard"] for report in reports)


def test_sleeping_loop_with_too_many_new_queries_is_incomplete(tmp_path):
    path = write_scenario(tmp_path, """
        CREATE TABLE bookings (nights int4range);
        -- @actor report
        DO $$ BEGIN FOR night IN 1..450 LOOP
            PERFORM FROM bookings WHERE nights @> night;
            PERFORM pg_sleep(0.001);
        END LOOP; END $$;
        -- @actor guest
        SELECT count(*) FROM bookings;
    """)
    report = run_search(path, status=3)
    assert "changed more than 400 times" in report["interruption"]
