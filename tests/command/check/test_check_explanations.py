"""What a finding says about its locks, waits, pauses and cause."""
import pytest

from support.check import run_command, run_json_report, write_scenario

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int);\nINSERT INTO t VALUES (1, 0), (2, 0);\n"


def build_actors(**scripts):
    return "".join(f"-- @actor {name}\n{sql}\n" for name, sql in scripts.items())


def replay_json(directory, scenario, schedule, status):
    return run_json_report(write_scenario(directory, scenario), "--schedule", schedule, command="replay", status=status)


def replay_cycle(directory, scenario, schedule):
    """Returns the schedule's only finding, and its edges by waiter."""
    [finding] = replay_json(directory, scenario, schedule, status=1)["findings"]
    return finding, {edge["waiter"]: edge for edge in finding["cycle"]}


def get_pauses(finding):
    return [row["outcome"] for row in finding["timeline"] if row["state"] == "paused"]


def test_deadlock_names_rows_that_the_sql_text_hides(tmp_path):
    setup = TABLE + """CREATE VIEW v AS SELECT * FROM t FOR UPDATE;
CREATE FUNCTION take(key int) RETURNS void LANGUAGE plpgsql AS $$BEGIN
  EXECUTE format('SELECT FROM v WHERE id + 0 = %s', key); END$$;
"""
    actors = build_actors(ana="BEGIN; SELECT FROM t WHERE id = 9 FOR UPDATE; SELECT take(1); SELECT take(2); COMMIT;",
                          bo="BEGIN; SELECT take(2); SELECT take(1); COMMIT;")
    finding, edges = replay_cycle(tmp_path, setup + actors, "ana:3,bo:3,ana")
    assert {key: edges["bo"][key] for key in ("waits_for", "via", "taken_by", "taken_via")} == {
        "waits_for": "row t(id=1)", "via": "function take", "taken_by": "SELECT take(1)", "taken_via": "function take"}
    assert finding["cause"] == "row_order" and "id IN (1, 2) ORDER BY id FOR UPDATE" in finding["fix_sql"]


def test_a_lock_that_a_savepoint_released_is_not_the_awaited_one(tmp_path):
    actors = build_actors(
        ana="BEGIN; SAVEPOINT s; UPDATE t SET n = 1 WHERE id = 1; ROLLBACK TO s; UPDATE t SET n = 2 WHERE id = 1;"
            "UPDATE t SET n = 3 WHERE id = 1; UPDATE t SET n = 4 WHERE id = 2; COMMIT;",
        bo="BEGIN; UPDATE t SET n = 5 WHERE id = 2; UPDATE t SET n = 6 WHERE id = 1; COMMIT;")
    _, edges = replay_cycle(tmp_path, TABLE + actors, "ana:6,bo:3,ana")
    assert edges["bo"]["taken_by"] == "UPDATE t SET n = 2 WHERE id = 1"


@pytest.mark.parametrize("first_sql, second_sql, cause, lock, holds_weaker", [
    ("SELECT FROM t WHERE id = 1 FOR SHARE", "UPDATE t SET n = 1 WHERE id = 1", "lock_upgrade", "row t(id=1)", True),
    ("INSERT INTO t VALUES (10 + :own)", "INSERT INTO t VALUES (10 + :other)", "unique_insert", "key t(id=12)", False),
    ("INSERT INTO t VALUES (:own) ON CONFLICT (id) DO UPDATE SET n = 1",
     "INSERT INTO t VALUES (:other) ON CONFLICT (id) DO UPDATE SET n = 1", "row_order", "row t(id=2)", False),
    ("SELECT pg_advisory_xact_lock(-7, :own)", "SELECT pg_advisory_xact_lock(-7, :other)", "advisory_lock",
     "advisory lock -7, 2", False),
    ("SELECT FROM t", "LOCK t", "table_lock", "AccessExclusiveLock on table t", True),
    ("UPDATE heap SET n = 1 WHERE id = :own", "UPDATE heap SET n = 1 WHERE id = :other", "row_order",
     "row (0,2) of heap", False)])
def test_edge_names_the_lock_and_its_statement(tmp_path, first_sql, second_sql, cause, lock, holds_weaker):
    scenario = f"""{TABLE}CREATE TABLE heap AS TABLE t;
-- @actor ana own=1 other=2
-- @actor bo own=2 other=1
BEGIN;
{first_sql};
{second_sql};
COMMIT;"""
    finding, edges = replay_cycle(tmp_path, scenario, "ana:2,bo:3,ana")
    assert (finding["cause"], edges["ana"]["waits_for"], edges["ana"]["holds_weaker"]) == (cause, lock, holds_weaker)
    assert edges["ana"]["taken_at"].endswith(":7")


def test_a_waiter_that_is_only_ahead_in_the_queue_has_the_bystander_flag(tmp_path):
    actors = build_actors(ana="BEGIN; UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 2; COMMIT;",
                          bo="BEGIN; UPDATE t SET n = 2 WHERE id = 2; UPDATE t SET n = 2 WHERE id = 1; COMMIT;",
                          cy="UPDATE t SET n = 3 WHERE id = 1;")
    finding, edges = replay_cycle(tmp_path, TABLE + actors, "ana:2,cy,bo:3,ana")
    assert finding["cause"] == "row_order" and edges["cy"]["bystander"]
    assert [edges["bo"][key] for key in ("lock_type", "waits_for", "holder")] == ["tuple", "row t(id=1)", "cy"]


def test_timeline_names_the_awaited_lock(tmp_path):
    scenario = TABLE + build_actors(ana="BEGIN; DELETE FROM t WHERE n = 0; COMMIT;",
                                    bo="SELECT FROM t WHERE id = 2 FOR SHARE;")
    rows = replay_json(tmp_path, scenario, "ana:2,bo,ana", status=0)["timeline"]
    assert rows[1]["locks"] == [{"object": f"row t(id={key})", "mode": "FOR UPDATE"} for key in (2, 1)]
    assert (rows[2]["outcome"], rows[2]["waits_for"]) == ("waits for ana", "row t(id=2)")
    text = run_command("replay", tmp_path / "scenario.sql", "--schedule", "ana:2,bo,ana", status=0).stdout
    assert "-> waits for ana: row t(id=2)\n" in text


def test_many_locks_are_summarized(tmp_path):
    scenario = f"{TABLE}INSERT INTO t SELECT generate_series(3, 50000), 0;\n" + build_actors(
        ana="BEGIN; UPDATE t SET n = 1; COMMIT;", bo="UPDATE t SET n = 2 WHERE id = 40000;")
    rows = replay_json(tmp_path, scenario, "ana:2,bo,ana", status=0)["timeline"]
    assert [lock["object"] for lock in rows[1]["locks"]] == ["row t(id=40000)", "49999 rows of t"]


def test_lost_update_is_found_among_many_writes(tmp_path):
    scenario = f"{TABLE}INSERT INTO t SELECT generate_series(3, 20000), 0;\n" + build_actors(
        ana="SELECT n FROM t WHERE id = 10000 \\gset\nUPDATE t SET n = :n + 1 WHERE id = 10000;",
        bo="UPDATE t SET n = n + 10;")
    [finding] = replay_json(tmp_path, scenario, "ana,bo:2,ana", status=1)["findings"]
    assert finding["cause"] == "lost_update" and "WHERE id = 10000 FOR NO KEY UPDATE" in finding["fix_sql"]


@pytest.mark.parametrize("first_read, second_read, write, cause", [
    ("n FROM t WHERE id = 1", "n FROM t WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 1", "non_repeatable_read"),
    ("n FROM t WHERE id = 1", "n FROM t WHERE id = 2", "UPDATE t SET n = 1", "read_skew"),
    ("count(*) FROM t", "count(*) FROM t", "INSERT INTO t VALUES (3, 0)", "phantom"),
    ("count(*) FROM t", "count(*) FROM t", "DELETE FROM t WHERE id = 1", "phantom")])
def test_cause_of_two_reads_in_a_function(tmp_path, first_read, second_read, write, cause):
    scenario = f"""{TABLE}CREATE TABLE results (is_equal bool);
CREATE FUNCTION compare() RETURNS void LANGUAGE plpgsql AS $$DECLARE a int; b int; BEGIN
  a := (SELECT {first_read}); b := (SELECT {second_read}); INSERT INTO results VALUES (a = b); END$$;
-- @invariant equal
SELECT bool_and(is_equal) FROM results;
""" + build_actors(ana="SELECT compare();", bo=f"{write};")
    [finding] = run_json_report(write_scenario(tmp_path, scenario), status=1)["findings"]
    assert finding["cause"] == cause and "t in function compare (line 9)" in finding["explanation"]
    [pause] = get_pauses(finding)
    assert pause.endswith("about to read t in function compare")


def test_pause_names_the_held_and_the_next_lock(tmp_path):
    scenario = TABLE + build_actors(ana="SELECT FROM t ORDER BY id FOR UPDATE;",
                                    bo="SELECT FROM t ORDER BY id DESC FOR UPDATE;")
    [finding] = run_json_report(write_scenario(tmp_path, scenario), status=1)["findings"]
    assert get_pauses(finding) in (["paused: holds row t(id=1), about to lock row t(id=2)"],
                                   ["paused: holds row t(id=2), about to lock row t(id=1)"])


def test_deferred_checks_are_a_step_of_their_own(tmp_path):
    scenario = f"{TABLE}CREATE TABLE child (id int REFERENCES t INITIALLY DEFERRED);\n" + build_actors(
        ana="BEGIN; INSERT INTO child VALUES (1); COMMIT;", bo="SELECT FROM t WHERE id = 1 FOR UPDATE;")
    rows = replay_json(tmp_path, scenario, "ana:3,bo,ana", status=0)["timeline"]
    assert [(row["step"], row["sql"], row["state"]) for row in rows[2:5]] == [
        (3, "(deferred checks, before the commit)", "done"), (4, "SELECT FROM t WHERE id = 1 FOR UPDATE", "waits"),
        (5, "COMMIT", "done")]
    assert rows[2]["locks"] == [{"object": "row t(id=1)", "mode": "FOR KEY SHARE"}]
