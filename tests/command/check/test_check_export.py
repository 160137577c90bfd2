"""--export spec, verified with PostgreSQL's own isolationtester."""
import pytest

from support.export import assert_reproduces, get_step_errors, run_export, get_findings, parse_rows
from support.reports import DEADLOCK, FIXED, LOST_UPDATE, write_file

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int);\nINSERT INTO t VALUES (1, 0), (2, 0);\n"
OPPOSITE_ORDER_ACTORS = """-- @actor ana first=1 second=2
-- @actor bo first=2 second=1
BEGIN;
UPDATE t SET n = n + 1 WHERE id = :first;
UPDATE t SET n = n + 1 WHERE id = :second;
COMMIT;
"""
LOST_UPDATE_ACTORS = """-- @actor ana
-- @actor bo
BEGIN;
SELECT n FROM t WHERE id = 1 \\gset
UPDATE t SET n = :n + 1 WHERE id = 1;
COMMIT;
"""


def test_check_reproduces_the_finding_from_the_exported_file(tmp_path):
    for path, kind in [(DEADLOCK, "deadlock"), (LOST_UPDATE, "invariant")]:
        spec_path = write_file(tmp_path, run_export(path).stdout, "e.spec")
        assert kind in [finding["kind"] for finding in get_findings(spec_path)]


def test_schedule_with_two_findings_shows_both(run_isolationtester, tmp_path):
    third_actor = "-- @actor cy\nSELECT FROM t WHERE id = 1 FOR UPDATE NOWAIT;"
    path = write_file(tmp_path, TABLE + LOST_UPDATE_ACTORS + third_actor)
    steps = run_isolationtester(run_export(path, "--schedule", "bo:2,ana:3,cy", command="replay").stdout)
    assert len(get_step_errors(steps)) == 1 and ["1", "1"] in parse_rows(steps["data1"])


@pytest.mark.parametrize("fault", ["rollback", "disconnect", "lost-commit"])
def test_a_fault_is_exported_as_its_effect(run_isolationtester, tmp_path, fault):
    path = write_file(tmp_path, TABLE + """-- @invariant balanced
        SELECT sum(n) = 0 FROM t;
        -- @actor ana
        UPDATE t SET n = n - 1 WHERE id = 1;
        BEGIN; UPDATE t SET n = n + 1 WHERE id = 2; COMMIT;
        -- @actor bo
        SELECT 1;""")
    steps = run_isolationtester(run_export(path, "--fault", fault).stdout)
    assert get_step_errors(steps) == {} and parse_rows(steps["invariant1"]) == [["f"]]


def test_a_retry_rolls_back_and_begins_again(run_isolationtester, tmp_path):
    scenario = TABLE + "-- @invariant all count\nSELECT sum(n) = 4 FROM t;\n" + OPPOSITE_ORDER_ACTORS
    steps = run_isolationtester(run_export(write_file(tmp_path, scenario), "--retry", 3).stdout)
    assert list(get_step_errors(steps).values()) == ["deadlock detected"] and parse_rows(steps["invariant1"]) == [["t"]]


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN ISOLATION LEVEL READ COMMITTED"])
def test_isolation_flag_is_exported(run_isolationtester, tmp_path, begin):
    path = write_file(tmp_path, TABLE + LOST_UPDATE_ACTORS.replace("BEGIN", begin))
    steps = run_isolationtester(run_export(path, "--isolation", "repeatable-read").stdout)
    assert list(get_step_errors(steps).values()) == ["could not serialize access due to concurrent update"]


@pytest.mark.parametrize("locking_sql", ["SELECT pg_advisory_lock(1)", "BEGIN; UPDATE t SET n = 1 WHERE id = 1"])
def test_a_stuck_actor_is_cancelled(run_isolationtester, tmp_path, locking_sql):
    path = write_file(tmp_path, f"{TABLE}-- @actor step\n-- @actor b-2\n{locking_sql};")
    steps = run_isolationtester(run_export(path).stdout)
    assert list(get_step_errors(steps).values()) == ["canceling statement due to user request"]
    assert parse_rows(steps["cancel"]) == [["1"]]


def test_lock_timeout_expires_before_the_next_step(run_isolationtester, tmp_path):
    scenario = TABLE + """-- @actor ana
BEGIN; UPDATE t SET n = 1 WHERE id = 1; COMMIT;
-- @actor bo
SET lock_timeout = '80ms'; UPDATE t SET n = 2 WHERE id = 1;"""
    steps = run_isolationtester(run_export(write_file(tmp_path, scenario)).stdout)
    assert list(get_step_errors(steps).values()) == ["canceling statement due to lock timeout"]


def test_a_deferred_check_that_waits_and_fails(run_isolationtester, tmp_path):
    path = write_file(tmp_path, """CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
-- @actor ana
-- @actor bo
INSERT INTO t SELECT 1 WHERE NOT EXISTS (TABLE t);
SELECT 'usable';""")
    steps = run_isolationtester(run_export(path).stdout)
    assert len(get_step_errors(steps)) == 1
    assert_reproduces(steps, get_findings(path)[0])


def test_deferred_checks_run_apart_from_their_commit(run_isolationtester, tmp_path):
    path = write_file(tmp_path, TABLE + """CREATE TABLE child (id int REFERENCES t INITIALLY DEFERRED);
-- @actor ana
BEGIN; INSERT INTO child VALUES (1); COMMIT;
-- @actor bo
SELECT FROM t WHERE id = 1 FOR UPDATE;""")
    steps = run_isolationtester(run_export(path, "--schedule", "ana:3,bo,ana", command="replay", status=0).stdout)
    assert steps["ana_3"].startswith("SET CONSTRAINTS ALL IMMEDIATE;") and steps["ana_5"].startswith("COMMIT;")
    assert "<waiting ...>" in steps["bo_4"] and not get_step_errors(steps)


def test_setup_with_braces_dump_statements_and_variables(run_isolationtester, tmp_path):
    scenario = r"""
SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, "a}" text, tags int[]); -- }
ALTER TABLE public.t OWNER TO somebody_absent;
COPY public.t (id, n, "a}", tags) FROM stdin;
1	0	it's\t\\ {é}\u\v	{1,2}
2	0	\N	\N
\.
CREATE TABLE none (id int);
COPY none FROM stdin;
\.
CREATE FUNCTION shape(n int DEFAULT 1) RETURNS jsonb LANGUAGE sql AS $$
  SELECT '{"a": "\\"}'::jsonb /* } */ $$;
SELECT 7 AS seed \gset
UPDATE t SET n = :seed /* } */ + (shape() = E'{"a": "\\\\"\}')::int;
SELECT 1 AS seed \gset
-- @invariant the rows are as written
SELECT array_agg("a}" ORDER BY id) = ARRAY[E'it''s\t\\ {é}u\013', NULL] -- as above
   AND max(tags) = '{1,2}' AND min(n) = 7 + :seed FROM t;
-- @invariant both count
SELECT max(n) = 10 FROM t;
"""
    steps = run_isolationtester(run_export(write_file(tmp_path, scenario + LOST_UPDATE_ACTORS)).stdout)
    assert parse_rows(steps["invariant1"]) == [["t"]] and parse_rows(steps["invariant2"]) == [["f"]]


def test_role_flag_is_exported(run_isolationtester, tmp_path):
    scenario = f"{TABLE}CREATE ROLE clerk; GRANT ALL ON t TO clerk;\n{OPPOSITE_ORDER_ACTORS}SELECT current_user;"
    steps = run_isolationtester(run_export(write_file(tmp_path, scenario), "--role", "clerk").stdout)
    assert "deadlock detected" in get_step_errors(steps).values()
    assert parse_rows(list(steps.values())[-1]) == [["clerk"]]


def test_passing_schedule_is_exported(run_isolationtester):
    steps = run_isolationtester(run_export(FIXED, "--schedule", "ana:2,bo:2", command="replay", status=0).stdout)
    assert not get_step_errors(steps) and "<waiting ...>" in steps["bo_4"]


def test_no_output_without_a_finding():
    result = run_export(FIXED, status=0)
    assert result.stdout == "" and "no finding to export. Searched to the end" in result.stderr
    assert "Stopped after 1 run" in run_export(FIXED, "--max-runs", 1, status=3).stderr


RANDOM_KEY_TABLE = "CREATE TABLE t (id uuid DEFAULT gen_random_uuid(), n int);\nINSERT INTO t (n) VALUES (0);\n"
COMMITTING_PROCEDURE = """CREATE PROCEDURE bump() LANGUAGE plpgsql AS $$BEGIN COMMIT; UPDATE t SET n = 1; END$$;
-- @actor ana
-- @actor bo
CALL bump();
"""
SIMULTANEOUS_WAKEUP = TABLE + """-- @invariant bo is not first
SELECT n <> 21 FROM t WHERE id = 1;
-- @actor holder
BEGIN; LOCK t; COMMIT;
-- @actor ana digit=1
-- @actor bo digit=2
UPDATE t SET n = n * 10 + :digit WHERE id = 1;
"""


@pytest.mark.parametrize("scenario, schedule, line, cause", [
    (RANDOM_KEY_TABLE + LOST_UPDATE_ACTORS.replace("n FROM t WHERE id = 1", "* FROM t").replace("id = 1", "id = :'id'"),
     "ana:2,bo", 6, "returns other values in each run"),
    (SIMULTANEOUS_WAKEUP, "holder:2,ana,bo,holder/1", 9, "wake together"),
    (TABLE + COMMITTING_PROCEDURE, "ana,bo,ana", 6, "cannot delay the commit"),
    (TABLE + "COPY t FROM stdin CSV;\n3,0\n\\.\n" + OPPOSITE_ORDER_ACTORS, "ana", 3, "cannot send rows to a COPY"),
    (TABLE + OPPOSITE_ORDER_ACTORS + "COPY t TO stdout;", "ana", 9, "cannot run a COPY"),
    (TABLE + OPPOSITE_ORDER_ACTORS + "SELECT U&'}';", "ana", 9, 'cannot hold the "}"'),
    (TABLE + "ALTER ROLE postgres SET work_mem = '5MB';\n" + OPPOSITE_ORDER_ACTORS, "ana", 3, "would come too late"),
], ids=["gset", "wake", "procedure", "csv", "copy", "brace", "setting"])
def test_unsupported_export_reports_location_and_cause(tmp_path, scenario, schedule, line, cause):
    path = write_file(tmp_path, scenario)
    result = run_export(path, "--schedule", schedule, command="replay", status=2)
    assert result.stdout == "" and f"cannot export it: {path}:{line}: " in result.stderr
    assert cause in result.stderr and "HINT: " in result.stderr


@pytest.mark.parametrize("arguments", [[DEADLOCK, FIXED], [DEADLOCK, "--format", "json"],
                                       [DEADLOCK, "--isolation", "all"], [DEADLOCK, "--export", "csv"]])
def test_bad_usage(arguments):
    assert "--export" in run_export(*arguments, status=2).stderr
