"""libpgtangle's runner, retry policy and counters.

A "turn" is the retry lock: an advisory lock that serializes transactions that keep failing. An "action" is a callback
of pgtangle_after_commit().
"""
import re

import pytest

from support.library import (READ_COMMITTED, REPEATABLE_READ, SERIALIZABLE, WRITE, Driver, FaultProxy,
                             add_commit_trigger, count_waiters, count_writes, reset_schema, run_driver)
from support import wait_until

COUNT_ADVISORY_LOCKS = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"


@pytest.fixture
def db(server):
    return reset_schema(server)


@pytest.mark.parametrize("isolation, name", [
    (SERIALIZABLE, "serializable"), (READ_COMMITTED, "read committed"), (REPEATABLE_READ, "repeatable read")])
def test_isolation_level(db, isolation, name):
    assert run_driver(db, {"query": "SHOW transaction_isolation"}, isolation=isolation).values == [name]


def test_values_are_bound(db):
    result = run_driver(db, {"query": "SELECT $1 || coalesce($2, ' null')", "values": ["'); DROP --", None]})
    assert result.values == ["'); DROP -- null"]


@pytest.mark.parametrize("code", ["40001", "40P01"])
def test_the_whole_transaction_is_retried_and_actions_run_once(db, code):
    result = run_driver(db, {"action": "first"}, WRITE, {"action": "second"}, f"SELECT fail_first(2, '{code}')")
    assert result.summary == ("committed", 3, "") and count_writes(db) == 1
    assert [(attempt["attempts"], attempt["sqlstate"]) for attempt in result.get_events("attempt")] == [
        (1, code), (2, code), (3, "")]
    assert result.get_events("action") == ["first", "second"]


@pytest.mark.parametrize("steps, options, summary", [
    ([], {"rollback": True}, ("rolled_back", 1, "")),
    (["SELECT fail_first(1, '23505')"], {}, ("failed", 1, "23505")),
    (["SELECT fail_first(1, '40003')"], {}, ("failed", 1, "40003")),
    (["SELECT 'deadlock detected 40P01'::int"], {}, ("failed", 1, "22P02")),
    (["SELECT 1 / 0"], {"rollback": True}, ("failed", 1, "22012")),
    (["SELECT fail_first(9)"], {"max_attempts": 3}, ("exhausted", 3, "40001")),
    (["SELECT fail_first(9)"], {"max_attempts": 2, "turn_after": 1}, ("exhausted", 2, "40001")),
    (["SELECT fail_first(9)"], {"timeout_ms": 700, "backoff_ms": 60000}, ("past_deadline", 1, "40001")),
    ([], {"timeout_ms": -1}, ("past_deadline", 1, "57014")),
    ([], {"read_only": True}, ("failed", 1, "25006")),
    ([], {"isolation": 7}, ("failed", 0, "22023")),
    (["SELECT 1; COMMIT"], {}, ("failed", 1, "42601")),
    (["COPY writes FROM stdin"], {}, ("failed", 1, "0A000")),
    ([{"unreported": "SELECT 1 / 0"}], {}, ("failed", 1, "25P02")),
    *[([end], {}, ("failed", 1, "2D000")) for end in [
        "COMMIT", "; /* a /* b */ */ -- c\n commit and chain", "End", "ABORT", "ROLLBACK WORK",
        "PREPARE TRANSACTION 'x'"]],
])
def test_outcomes_that_apply_nothing_and_leave_the_connection_clean(db, steps, options, summary):
    result = run_driver(db, {"action": "never"}, WRITE, *steps, sql_after=COUNT_ADVISORY_LOCKS, **options)
    assert result.summary == summary
    assert (count_writes(db), result.get_events("action"), result.values, result.stderr) == (0, [], ["0"], "")


def test_unique_violation_names_its_constraint_and_is_retried_if_asked(db):
    db.run_sql("ALTER TABLE writes ADD CONSTRAINT once UNIQUE (n)")
    assert run_driver(db, WRITE, WRITE).constraint == "once"
    assert run_driver(db, "SELECT fail_first(1, '23505')", retry_unique_violation=True).summary == ("committed", 2, "")


def test_a_long_message_is_truncated_at_a_character_boundary(db):
    assert run_driver(db, "DO $$ BEGIN RAISE '%', repeat('é', 400); END $$").message == "é" * 255


def test_a_conflict_in_commit_is_retried(db):
    add_commit_trigger(db, "PERFORM fail_first(1)")
    assert run_driver(db, WRITE).summary == ("committed", 2, "") and count_writes(db) == 1


def test_a_real_write_skew_is_retried_with_new_reads(db):
    steps = [{"query": "SELECT count(*) FROM writes"}, {"pause": True}, WRITE]
    first, second = Driver(db, *steps).wait_until_paused(), Driver(db, *steps).wait_until_paused()
    assert (first.finish().values, second.finish().values) == (["0"], ["0", "1"])


def test_a_savepoint_recovers_from_an_error_but_not_a_conflict(db):
    def run_with_savepoint(code):
        reset_schema(db)
        return run_driver(db, WRITE, "SAVEPOINT s", f"SELECT fail_first(1, '{code}')", {"sqlstate": True},
                          "rollback transaction to s", {"sqlstate": True})

    recovered = run_with_savepoint("23505")
    assert (recovered.summary, recovered.values, count_writes(db)) == (("committed", 1, ""), ["23505", ""], 1)
    retried = run_with_savepoint("40001")
    assert (retried.summary, retried.values[:2], count_writes(db)) == (("committed", 2, ""), ["40001"] * 2, 1)


@pytest.mark.parametrize("steps, actions", [
    ("1; SAVEPOINT a; 2; ROLLBACK TO a; 3", "13"),
    ("SAVEPOINT a; 1; ROLLBACK TO a; 2; ROLLBACK TO a", ""),
    ("SAVEPOINT a; 1; SAVEPOINT b; 2; RELEASE b; 3; ROLLBACK WORK TO SAVEPOINT A; 4", "4"),
    ("SAVEPOINT a; 1; SAVEPOINT a; 2; ROLLBACK TO a", "1"),
    ("SAVEPOINT a; 1; SAVEPOINT a; 2; RELEASE SAVEPOINT a; ROLLBACK TO a; 3", "3"),
    ('SAVEPOINT "A"; 1; SAVEPOINT A; 2; ROLLBACK TO "a"', "1"),
    ('SAVEPOINT "a""b"; 1; SAVEPOINT "a"; 2; ROLLBACK TO "a""b"', ""),
    ('1; SAVEPOINT savepoint; 2; ROLLBACK TO "savepoint"; 3; ROLLBACK TO savepoint', "1"),
    (f"SAVEPOINT {'a' * 70}; 1; ROLLBACK TO {'a' * 63}", ""),
])
def test_an_action_is_rolled_back_with_its_savepoint(db, steps, actions):
    result = run_driver(db, *[{"action": step} if step.isdigit() else step for step in steps.split("; ")])
    assert (result.outcome, "".join(result.get_events("action"))) == ("committed", actions)


def test_direct_libpq_calls(db):
    assert run_driver(db, {"adopt": WRITE}, {"adopt": "SELECT fail_first(1)"}).summary == ("committed", 2, "")
    assert run_driver(db, {"direct_call": WRITE}).summary == ("failed", 1, "0A000")
    assert count_writes(db) == 1
    ended = run_driver(db, WRITE, {"adopt": "COMMIT; SELECT fail_first(99)"})
    assert ended.summary == ("unknown", 1, "2D000") and count_writes(db) == 2


def test_an_open_transaction_is_rejected_and_unchanged(db):
    result = run_driver(db, WRITE, sql_before=f"BEGIN; {WRITE}", sql_after="SELECT count(*) FROM writes")
    assert (result.summary, result.values) == (("failed", 0, "25001"), ["1"])


def test_an_empty_transaction(db):
    assert run_driver(db, rounds=2, sql_after="SELECT 1").values == ["1"]
    assert run_driver(db, rollback=True).summary == ("rolled_back", 1, "")


@pytest.mark.parametrize("in_commit", [False, True])
def test_the_deadline_ends_a_wait_for_a_lock(db, in_commit):
    wait = "pg_advisory_xact_lock(1)"
    add_commit_trigger(db, f"PERFORM {wait}")
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        result = run_driver(db, WRITE, *[] if in_commit else [f"SELECT {wait}"], timeout_ms=300, sql_after="SELECT 1")
        assert (result.summary, result.values, count_waiters(db)) == (("past_deadline", 1, "57014"), ["1"], 0)
    assert 0.3 <= result.seconds < 5 and count_writes(db) == 0


def test_the_deadline_is_for_all_statements_together(db):
    assert run_driver(db, *["SELECT pg_sleep(0.1)"] * 50, timeout_ms=300).outcome == "past_deadline"


def test_repeated_conflicts_acquire_and_release_the_retry_lock(db):
    result = run_driver(db, {"query": COUNT_ADVISORY_LOCKS}, "SELECT fail_first(3)", turn_after=2,
                        sql_after=COUNT_ADVISORY_LOCKS)
    assert result.values == ["0", "0", "1", "1", "0"]


def test_the_retry_lock_holder_backs_off_and_releases_after_more_conflicts(db):
    result = run_driver(db, {"query": COUNT_ADVISORY_LOCKS}, "SELECT fail_first(14)", turn_after=1)
    assert result.values == ["0", *["1"] * 12, "0", "1"]
    end_times = [attempt["seconds"] for attempt in result.get_events("attempt")]
    assert end_times[12] - end_times[7] >= (1 + 2 + 4 + 8 + 10) / 2000


def test_which_transactions_wait_for_the_retry_lock(db):
    db.run_sql("CREATE SEQUENCE tries")
    fail_once = "SELECT fail_first(CASE WHEN nextval('tries') % 2 = 1 THEN 99 ELSE 0 END)"
    with db.connect() as blocker:
        blocker.execute("SELECT pg_advisory_lock(1)")
        holder = Driver(db, fail_once, "SELECT pg_advisory_xact_lock(1)", WRITE, turn_after=1)
        wait_until(lambda: count_waiters(db) == 1)
        assert run_driver(db, "SELECT 1").outcome == "committed"
        assert run_driver(db, fail_once, turn_after=1, turn_name="other").seconds < 4
        short_timeout = run_driver(db, fail_once, turn_after=1, timeout_ms=1500)
        assert (short_timeout.summary, short_timeout.stderr) == (("committed", 2, ""), "")
        assert short_timeout.seconds > 0.5

        read_count = {"query": "SELECT count(*) FROM writes"}
        queued, yielding = Driver(db, fail_once, read_count, turn_after=1), Driver(db, read_count, always_yield=True)
        wait_until(lambda: count_waiters(db) == 3)
    assert holder.finish().outcome == "committed"
    assert (queued.finish().values[-1], yielding.finish().values) == ("1", ["1"])


def test_no_session_lock_is_taken_through_a_pooler(db):
    with FaultProxy(db, as_pooler=True) as pooler:
        result = run_driver(pooler, {"query": COUNT_ADVISORY_LOCKS}, "SELECT fail_first(2)", turn_after=1)
    assert result.values == ["0"] * 3


def test_the_retry_policy_in_a_manual_loop(db):
    steps = ["BEGIN", f"INSERT INTO writes {COUNT_ADVISORY_LOCKS}", "SELECT fail_first(2)", "COMMIT"]
    result = run_driver(db, *steps, manual_loop=True, turn_after=1, sql_after=COUNT_ADVISORY_LOCKS)
    assert (result.summary, result.values, db.run_sql("TABLE writes")) == (("committed", 3, ""), ["0"], [(1,)])
    assert run_driver(reset_schema(db), *steps, manual_loop=True, max_attempts=2).summary == ("exhausted", 2, "40001")
    assert run_driver(db, "BEGIN", WRITE, manual_loop=True).summary == ("failed", 1, "25001")


def test_round_trip_count_and_deterministic_statements(db):
    def record_traffic(conflict_count):
        with FaultProxy(reset_schema(db)) as proxy:
            run_driver(proxy, "SELECT 1", WRITE, WRITE, f"SELECT fail_first({conflict_count})", turn_after=2)
        round_trip_count = sum(message[:1] == b"Z" for message in proxy.get_messages_from("server"))
        return round_trip_count, [re.sub(rb"\d+", b"", message[5:]) for message in proxy.get_messages_from("client")]

    assert record_traffic(0)[0] == 5
    assert record_traffic(3) == record_traffic(3)


def test_counters(db):
    name = 'a "b"\\\n'
    result = run_driver(db, "SELECT fail_first(4, CASE WHEN last_value = 3 THEN '40P01' ELSE '40001' END) FROM calls",
                        rounds=101, max_attempts=3, turn_after=2, counters=name)
    lines = [line for line in result.get_events("metrics")[0].splitlines() if not line.startswith("#")]
    samples = {}
    for line in lines:
        family, label, value = re.fullmatch(
            r'pgtangle_(\w+)\{name="a \\"b\\"\\\\\\n"(?:,\w+="([^"]+)")?\} ([\d.]+)', line).groups()
        samples[family, label] = float(value)
    assert len(samples) == len(lines)
    assert {
        ("transactions_total", "committed"): 100, ("transactions_total", "exhausted"): 1,
        ("transaction_conflicts_total", "40001"): 3, ("transaction_conflicts_total", "40P01"): 1,
        ("transaction_turns_total", None): 1, ("transaction_attempts_sum", None): 104,
        ("transaction_attempts_bucket", "1"): 99, ("transaction_attempts_bucket", "2"): 100,
        ("transaction_duration_seconds_bucket", "+Inf"): 101,
    }.items() <= samples.items()
    times = sorted(result["seconds"] for result in result.get_events("result"))
    for quantile, rank in ("0.5", 51), ("0.9", 91), ("0.99", 100), ("1", 101):
        assert samples["transaction_latency_seconds", quantile] == pytest.approx(times[rank - 1], rel=0.02)
    assert samples["transaction_duration_seconds_bucket", "0.001"] == sum(time <= 0.001 for time in times)
