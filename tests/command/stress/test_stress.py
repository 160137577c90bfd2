"""`pgtangle stress`. The actors synchronize inside the server, so that every round gives the same counts."""
import re
import signal
import subprocess

import pytest

from support import BINDIR, LONG_TIMEOUT, PGTANGLE, ROOT, parse_json_lines, run_pgtangle, wait_until

EXAMPLES = ROOT / "examples"

# barrier() is skipped in the serial runs, which have no second actor. Only the rounds set log_lock_waits.
SETUP = """CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0);
CREATE SEQUENCE arrivals;
CREATE FUNCTION barrier() RETURNS void LANGUAGE plpgsql AS $$BEGIN
  IF current_setting('log_lock_waits') = 'on' AND nextval('arrivals') = 1 THEN
    WHILE (SELECT last_value FROM arrivals) = 1 LOOP PERFORM pg_sleep(0.0001); END LOOP;
  END IF;
END$$;
"""
TWO_ACTORS = "-- @actor a me=1 other=2\n-- @actor b me=2 other=1\n"
LOST_UPDATE = TWO_ACTORS + """BEGIN;
SELECT v FROM t WHERE id = 1 \\gset
SELECT barrier();
UPDATE t SET v = :v + 1 WHERE id = 1;
COMMIT;
"""
OPPOSITE_LOCK_ORDER = TWO_ACTORS + """BEGIN;
UPDATE t SET v = v + 1 WHERE id = :me;
SELECT barrier();
UPDATE t SET v = v + 1 WHERE id = :other;
COMMIT;
"""
BOTH_UPDATES_INVARIANT = "-- @invariant both count\nSELECT v = 2 FROM t WHERE id = 1;\n"

on_both_servers = pytest.mark.parametrize("server_flags", ["temporary", "user"], indirect=True)
on_user_server = pytest.mark.parametrize("server_flags", ["user"], indirect=True)


@pytest.fixture
def server_flags(request):
    if getattr(request, "param", "temporary") == "temporary":
        return ["--pg-bindir", BINDIR]
    return ["-d", request.getfixturevalue("server").conninfo()]


@pytest.fixture
def run_stress(server_flags, tmp_path):
    def run_command(text, *flags, status, rounds=5, name="s.sql", setup=SETUP, output="json", conninfo=None):
        (tmp_path / name).write_text(setup + text)
        result = run_pgtangle("stress", *(["-d", conninfo] if conninfo else server_flags), f"--format={output}", name,
                              LONG_TIMEOUT, *flags, *[f"--rounds={rounds}"] * bool(rounds), status=status, cwd=tmp_path)
        if status == 2 or output != "json":
            return result.stderr if status == 2 else result.stdout
        reports = parse_json_lines(result.stdout)
        return reports[0] if len(reports) == 1 else reports

    return run_command


def get_findings(report, key="findings"):
    return [(finding["kind"], finding["sqlstate"], finding["rounds"])
            for finding in report[key] if "rounds" in finding]


def get_counts(report):
    keys = ("commits", "exhausted", "attempts", "serialization_failures", "deadlocks")
    return [report[key] for key in keys]


@on_both_servers
def test_lost_update_is_an_anomaly_or_invariant_violation(run_stress):
    assert get_findings(run_stress(LOST_UPDATE, status=1)) == [("anomaly", None, 5)]
    report = run_stress(BOTH_UPDATES_INVARIANT + LOST_UPDATE, status=1)
    assert get_findings(report) == [("invariant", None, 5)]
    assert (report["verdict"], report["failing_rounds"], report["overlapping_rounds"]) == ("fail", 5, 5)
    assert (report["findings"][0]["invariant"], report["findings"][0]["rate"]) == ("both count", 1)
    assert get_counts(report) == [10, 0, 10, 0, 0]
    assert report["commits_per_second"] == pytest.approx(10 / report["seconds"], rel=0.01)
    assert 0 < report["p50_ms"] <= report["p99_ms"] <= report["max_ms"] <= report["seconds"] * 1000
    assert [(actor["name"], actor["commits"]) for actor in report["actors"]] == [("a", 5), ("b", 5)]


@on_both_servers
def test_serialization_failure_with_and_without_retry(run_stress):
    scenario = BOTH_UPDATES_INVARIANT + LOST_UPDATE.replace("BEGIN;", "BEGIN ISOLATION LEVEL REPEATABLE READ;")
    retried = run_stress("-- @retry 3\n" + scenario, status=0)
    assert (get_counts(retried), retried["most_attempts"]) == ([10, 0, 15, 5, 0], 2)
    without_retry = run_stress(scenario, "--allow=invariant", status=1)
    assert (get_findings(without_retry), get_counts(without_retry)) == ([("error", "40001", 5)], [5, 5, 10, 5, 0])
    assert {statement["place"] for statement in without_retry["findings"][0]["statements"]} == {"s.sql:15"}


@pytest.mark.parametrize("sqlstate, attempts, exhausted", [("40001", 40, 1), ("23505", 1, 0)])
def test_only_retryable_errors_exhaust_the_attempts(run_stress, sqlstate, attempts, exhausted):
    report = run_stress(f"-- @actor a\nDO $$BEGIN RAISE USING ERRCODE = '{sqlstate}'; END$$;\n"
                        "-- @actor b\nUPDATE t SET v = 1;", "--retry=40", rounds=1, status=0)
    assert [report["actors"][0][key] for key in ("attempts", "exhausted", "failures")] == [
        attempts, exhausted, 1 - exhausted]


def test_repeated_failures_acquire_the_retry_lock(run_stress):
    report = run_stress("""-- @actor a
DO $$BEGIN IF NOT EXISTS (SELECT FROM pg_locks WHERE classid = 1885828193 AND pid = pg_backend_pid())
THEN RAISE serialization_failure; END IF; END$$;
-- @actor b
SELECT 1;""", "--retry=50", rounds=2, status=0)
    assert (report["most_attempts"], report["exhausted"]) == (8, 0)


def test_isolation_all_adds_retries(run_stress):
    reports = run_stress(BOTH_UPDATES_INVARIANT + LOST_UPDATE, "--isolation=all", status=1)
    assert [(report["isolation"], report["verdict"], report["retry_added"]) for report in reports] == [
        ("read committed", "fail", True), ("repeatable read", "pass", True), ("serializable", "pass", True)]
    text = run_stress(BOTH_UPDATES_INVARIANT + LOST_UPDATE, "--isolation=all", status=1, output="text")
    assert re.search(r"^s\.sql +read committed +5 +100% +[\d,.]+ +0 +0 +1\.00 +0 ", text, re.M)
    assert re.search(r"^s\.sql +repeatable read +5 +0% +[\d,.]+ +5 +0 +1\.50 +0 ", text, re.M)
    assert "has no @retry" in text
    as_written = run_stress(LOST_UPDATE, "--isolation=serializable", "--retry=1", status=1)
    assert get_findings(as_written) == [("error", "40001", 5)]


@on_both_servers
def test_retried_deadlock_is_a_finding_and_lasts_deadlock_timeout(run_stress):
    report = run_stress(OPPOSITE_LOCK_ORDER.replace("BEGIN;", "RESET ALL; BEGIN;"), "--retry=5", rounds=1, status=1)
    assert (get_findings(report), get_counts(report)) == ([("deadlock", "40P01", 1)], [2, 0, 3, 0, 1])
    assert report["deadlock_timeout_ms"] == 1000 <= report["max_ms"]
    allowed = run_stress(OPPOSITE_LOCK_ORDER, "--deadlock-timeout=10", "--allow=deadlock", status=0)
    assert (get_findings(allowed, "notes"), get_counts(allowed)) == ([("deadlock", "40P01", 5)], [5, 5, 10, 0, 5])
    assert 10 <= allowed["p50_ms"] < 1000


@on_both_servers
def test_deadlock_caught_by_an_exception_handler(run_stress):
    report = run_stress(TWO_ACTORS + """BEGIN;
SELECT pg_advisory_xact_lock(:me), barrier(), set_config('my.other', :'other', true);
DO $$BEGIN PERFORM pg_advisory_xact_lock(current_setting('my.other')::int);
EXCEPTION WHEN deadlock_detected THEN END$$;
COMMIT;""", "--deadlock-timeout=10", status=1)
    assert get_findings(report) == [("deadlock", "40P01", 5)]


@pytest.mark.parametrize("script", ["SELECT pg_advisory_lock(1);", "BEGIN; UPDATE t SET v = 1;"])
@on_both_servers
def test_stall_is_detected_in_every_round(run_stress, script):
    report = run_stress(TWO_ACTORS + "-- @actor c\n" + script, status=1)
    assert get_findings(report) == [("stuck", None, 5)]


def test_slow_holder_or_lock_timeout_is_not_a_stall(run_stress):
    slow = run_stress(TWO_ACTORS + "SELECT pg_advisory_xact_lock(1), pg_sleep(0.1);", rounds=2, status=0)
    assert slow["max_ms"] >= 100
    timed = run_stress(TWO_ACTORS + "SET lock_timeout = 150; SELECT pg_advisory_lock(1);", rounds=1, status=0)
    assert timed["failures"] == 1


def test_lock_timeout_of_a_function_is_not_a_stall(run_stress):
    report = run_stress("CREATE FUNCTION acquire() RETURNS void LANGUAGE sql SET lock_timeout = '150ms'\n"
                        "AS 'SELECT pg_advisory_lock(1)';\n" + TWO_ACTORS + "SELECT acquire();", rounds=1, status=0)
    assert (report["failures"], report["commits"]) == (1, 1)


def test_statements_are_sent_as_written(run_stress):
    """`check` sends an autocommit write and its commit separately, which holds its locks longer."""
    report = run_stress("""CREATE TABLE queries (query text);
CREATE FUNCTION log_query() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
  INSERT INTO queries SELECT current_query() WHERE current_setting('log_lock_waits') = 'on';
  RETURN NULL;
END$$;
CREATE CONSTRAINT TRIGGER log_query AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION log_query();
-- @invariant as written
SELECT coalesce(array_agg(left(query, 6) ORDER BY query) = '{COMMIT,UPDATE}', true) FROM queries;
-- @allow anomaly
-- @actor a
UPDATE t SET v = 1 WHERE id = 1;
-- @actor b
SET work_mem = '8MB'; SELECT 1; BEGIN; UPDATE t SET v = 1 WHERE id = 2; COMMIT; BEGIN; ROLLBACK;""", status=0)
    assert get_findings(report, "notes") == [("anomaly", None, 5)]
    assert (report["transactions"], report["commits"], report["rollbacks"]) == (15, 10, 5)


@on_both_servers
def test_timestamps_sequences_and_optimistic_locking_are_not_findings(run_stress):
    run_stress("""CREATE TABLE log (id serial, who int, at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION claim(version int) RETURNS void LANGUAGE sql AS 'UPDATE t SET v = v + 1 WHERE id = 1 AND v = version';
""" + TWO_ACTORS + "SELECT v FROM t WHERE id = 1 \\gset\nSELECT barrier();\nSELECT claim(:v);\n"
               "-- @actor c\n-- @actor d\nINSERT INTO log (who) VALUES (1);", rounds=20, status=0)


# The barrier makes each actor generate its first id before either generates its second, which no serial order does.
GENERATED_VALUES = """CREATE TABLE orders (
  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, owner int, token uuid DEFAULT gen_random_uuid(),
  code text GENERATED ALWAYS AS ('INV-' || id) STORED, shard int GENERATED ALWAYS AS (id % 2) STORED,
  created_at timestamptz(0) DEFAULT now(), secret text DEFAULT md5(random()::text), weight float DEFAULT random(),
  audit jsonb DEFAULT jsonb_build_object('at', clock_timestamp(), 'xid', txid_current()));
CREATE TABLE items (id smallserial CHECK (id < 100), order_id int REFERENCES orders, owner int);
ALTER TABLE t ADD updated_at timestamptz;
""" + TWO_ACTORS + """INSERT INTO orders (owner) VALUES (:me) RETURNING id \\gset
SELECT barrier();
INSERT INTO orders (owner) SELECT -:me;
INSERT INTO items (order_id, owner) VALUES (:id, :me);
UPDATE t SET v = v + 1, updated_at = clock_timestamp() WHERE id = 1;
"""


@on_both_servers
def test_generated_values_are_not_an_anomaly(run_stress):
    report = run_stress(GENERATED_VALUES, "--strict", "--duration=1.2", rounds=0, status=0)
    assert report["notes"] == [] and report["overlapping_rounds"] == report["rounds"]


@on_both_servers
def test_lost_update_is_found_among_generated_values(run_stress):
    scenario = GENERATED_VALUES.replace("SELECT barrier();", "SELECT v FROM t WHERE id = 1 \\gset\nSELECT barrier();")
    assert get_findings(run_stress(scenario.replace("v = v + 1", "v = :v + 1"), status=1)) == [("anomaly", None, 5)]


def test_reference_to_the_wrong_generated_key_is_an_anomaly(run_stress):
    report = run_stress("""CREATE TABLE orders (id serial PRIMARY KEY, owner int);
CREATE TABLE items (order_id int REFERENCES orders, owner int);
""" + TWO_ACTORS + """INSERT INTO orders (owner) VALUES (:me);
SELECT barrier();
INSERT INTO items SELECT max(id), :me FROM orders;""", status=1)
    assert get_findings(report) == [("anomaly", None, 5)]


@on_both_servers
def test_lost_update_inside_a_function_is_an_anomaly(run_stress):
    report = run_stress("CREATE FUNCTION store(int) RETURNS void LANGUAGE sql AS 'UPDATE t SET v = $1 WHERE id = 1';\n"
                        + TWO_ACTORS + "SELECT v FROM t WHERE id = 1 \\gset\nSELECT barrier();\nSELECT store(:v + 1);",
                        status=1)
    assert get_findings(report) == [("anomaly", None, 5)]


@on_both_servers
def test_write_skew_is_an_anomaly(run_stress):
    report = run_stress(TWO_ACTORS + """BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT barrier();
UPDATE t SET v = 1 WHERE id = :me AND (SELECT sum(v) FROM t) = 0;
COMMIT;""", status=1)
    assert get_findings(report) == [("anomaly", None, 5)]


def test_failed_transaction_counts_as_never_run(run_stress):
    scenario = LOST_UPDATE.replace("BEGIN;", "INSERT INTO t VALUES (:me + 2); BEGIN ISOLATION LEVEL REPEATABLE READ;")
    assert get_findings(run_stress(scenario, "--allow=40001", status=0), "notes") == [("error", "40001", 5)]


def test_repetitions_of_a_transaction_may_alternate(run_stress):
    append = "UPDATE log SET owners = owners || :me;\n"
    report = run_stress("CREATE TABLE log AS SELECT '{}'::int[] AS owners;\n" + TWO_ACTORS + append
                        + "SELECT barrier();\n" + append, status=0)
    assert report["overlapping_rounds"] == 5


def test_different_results_fail_only_with_strict(run_stress):
    scenario = TWO_ACTORS + "UPDATE t SET v = 1 WHERE id = :me;\nSELECT barrier();\nSELECT sum(v) FROM t;"
    assert get_findings(run_stress(scenario, status=0), "notes") == [("anomaly", None, 5)]
    assert run_stress(scenario, "--strict", status=1)["findings"][0]["title"] == "results that no serial order gives"


def test_duplicate_key_is_a_finding_unless_a_serial_order_has_it(run_stress):
    check_then_insert = TWO_ACTORS + """SELECT count(*) = 0 AS is_absent FROM t WHERE id = 3 \\gset
SELECT barrier();
\\if :is_absent
INSERT INTO t VALUES (3, 0);
\\endif"""
    assert get_findings(run_stress(check_then_insert, status=1)) == [("error", "23505", 5)]
    report = run_stress(TWO_ACTORS + "INSERT INTO t VALUES (3, 0);", status=0)
    assert [note["kind"] for note in report["notes"]] == ["serial_failure"]


@on_both_servers
def test_schema_change_is_undone_each_round(run_stress):
    report = run_stress("-- @actor a\nALTER TABLE t ADD w int;\n-- @actor b\nUPDATE t SET v = 1;",
                        rounds=3, status=0)
    assert (report["rounds"], report["failures"]) == (3, 0)


def test_custom_setting_is_undefined_in_each_round(run_stress):
    report = run_stress(TWO_ACTORS + "SELECT current_setting('app.tenant', true)::int;\nSET app.tenant = 1;", status=0)
    assert (report["failures"], report["notes"]) == (0, [])


def test_spec_session_setup_runs_before_any_step(run_stress):
    spec = "setup { CREATE TABLE t AS SELECT 0 AS v; }\n" + "".join(
        f"session {name}\nsetup {{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }}\n"
        f"step {name}1 {{ UPDATE t SET v = v + 1; }}\nstep {name}2 {{ COMMIT; }}\n" for name in "ab")
    assert get_findings(run_stress(spec, name="s.spec", setup="", status=1)) == [("error", "40001", 5)]


def test_eight_actors_on_one_row(run_stress):
    report = run_stress("".join(f"-- @actor a{i}\n" for i in range(8)) + """BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT v FROM t WHERE id = 1 \\gset
UPDATE t SET v = :v + 1 WHERE id = 1;
COMMIT;""", "--retry=100", "--pause=0.2", "--invariant=SELECT max(v) = 8 FROM t", rounds=10, status=0)
    assert (report["commits"], report["attempts"]) == (80, 80 + report["serialization_failures"])
    assert report["serialization_failures"] > 0


def test_open_transaction_is_one_note_in_a_long_run(run_stress):
    report = run_stress("-- @actor a\nBEGIN;\n-- @actor b\nSELECT;", setup="", rounds=5002, status=0)
    assert (report["rounds"], [note["kind"] for note in report["notes"]]) == (5002, ["open_transaction"])


@on_user_server
def test_timeout_gives_an_incomplete_verdict(run_stress, server):
    report = run_stress(TWO_ACTORS + "SELECT pg_sleep(60);", "--timeout=5", status=3)
    assert (report["verdict"], report["rounds"], report["p50_ms"]) == ("incomplete", 0, None)
    assert re.match(r"timed out after 5 s \(--timeout\) while [ab] was at s\.sql:10\n", report["interruption"])
    assert not server.run_sql(r"SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query ~ '\(60\)'")


@on_both_servers
def test_actors_may_run_as_a_role(run_stress):
    assert run_stress(TWO_ACTORS + "SELECT 1;", "--role=pg_monitor", rounds=2, status=0)["rounds"] == 2


def test_unprivileged_role(run_stress, server):
    server.run_sql("CREATE ROLE stresser LOGIN CREATEDB")
    conninfo = server.conninfo(user="stresser")
    script = TWO_ACTORS + "UPDATE t SET v = v + 1 WHERE id = 1;"
    assert run_stress(script, conninfo=conninfo, status=0)["commits"] == 10
    assert "may not set" in run_stress(script, "--deadlock-timeout=5", conninfo=conninfo, status=2)
    # The data is compared despite row security. barrier() needs log_lock_waits, which this role may not set.
    hidden_lost_update = """ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY tenant ON t USING (current_setting('app.tenant') = 'a');
""" + TWO_ACTORS + """SET app.tenant = 'a';
SELECT v FROM t WHERE id = 1 \\gset
SELECT pg_sleep(0.05);
UPDATE t SET v = :v + 1 WHERE id = 1;"""
    assert run_stress(hidden_lost_update, conninfo=conninfo, status=1)["findings"][0]["kind"] == "anomaly"


@on_both_servers
def test_sql_error_or_lost_connection_includes_the_location(run_stress):
    assert re.search(r"s\.sql:10: .*nowhere", run_stress(TWO_ACTORS + "SELECT * FROM nowhere;", status=2))
    assert "s.sql:10" in run_stress(TWO_ACTORS + "SELECT pg_terminate_backend(pg_backend_pid());", status=2)


@pytest.mark.parametrize("flags", ["--rounds=0", "--duration=0", "--duration=nan", "--duration=1e9",
                                   "--rounds=1 --duration=1", "--deadlock-timeout=0", "--format=junit",
                                   "--pause=-1"])
def test_bad_flags(flags):
    message = run_pgtangle("stress", "s.sql", *flags.split(), status=2).stderr
    assert flags.split("=")[0] in message and "HINT" in message


def test_unreadable_scenario_does_not_stop_the_others():
    result = run_pgtangle("stress", "--pg-bindir", BINDIR, "--duration=0.1", "--format=json", "absent.sql",
                          "on-call/guard-row.fixed.sql", status=2, cwd=EXAMPLES)
    assert "absent.sql" in result.stderr and parse_json_lines(result.stdout)[0]["rounds"] > 0


def test_terminal_escape_sequences_are_removed(run_stress):
    text = run_stress(OPPOSITE_LOCK_ORDER.replace(":other", ":other AND '\x1b[2J' > ''"), "--deadlock-timeout=10",
                      name="\x1b[1m.sql", status=1, output="text")
    assert "[2J" in text and "\x1b" not in text


def test_sigint_drops_the_scratch_databases(server):
    def get_databases():
        return set(server.run_sql("SELECT datname FROM pg_database"))

    initial_databases = get_databases()
    with subprocess.Popen([PGTANGLE, "stress", "-d", server.conninfo(), "--duration=50",
                           EXAMPLES / "on-call/guard-row.fixed.sql"]) as process:
        wait_until(lambda: get_databases() - initial_databases)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    wait_until(lambda: get_databases() == initial_databases)


def test_manual_commands():
    commands = re.findall(r"^\$ pgtangle (.*)", (ROOT / "docs/stress.md").read_text(), re.M)
    assert commands
    for command in commands:
        result = subprocess.run(f"'{PGTANGLE}' {command} --pg-bindir '{BINDIR}' --duration 0.2", shell=True,
                                capture_output=True, text=True, cwd=ROOT)
        assert result.returncode in (0, 1) and "Commits/s" in result.stdout, result.stderr
