"""libpgtangle's ordered locks and chunked updates."""
import pytest

from support.library import (READ_COMMITTED, REPEATABLE_READ, SERIALIZABLE, WRITE, Driver, FaultProxy,
                             add_foreign_table, count_waiters, count_writes, query_scalar, reset_schema,
                             run_driver)
from support import wait_until

ITEMS = {"table": "items", "key": ["id"]}
SPECIAL_STRINGS = ['a"b', "c\\", "{d,e}", "NULL", "", " f ", "'; --", "é"]


@pytest.fixture
def db(server):
    reset_schema(server).run_sql("CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, nullable int);"
                                 "INSERT INTO items SELECT generate_series(10, 1, -1)")
    return server


def get_unlocked_keys(db, columns="id", table="items", mode="UPDATE"):
    return db.run_sql(f"SELECT {columns} FROM {table} ORDER BY {columns} FOR {mode} SKIP LOCKED")


def test_rows_are_locked_in_key_order(db):
    with db.connect() as holder, holder.transaction():
        holder.execute("SELECT FROM items WHERE id = 9 FOR UPDATE")
        driver = Driver(db, {**ITEMS, "values": [10, 9, 2, 2, 77]})
        wait_until(lambda: count_waiters(db))
        assert [id for id, in get_unlocked_keys(db)] == [1, 3, 4, 5, 6, 7, 8, 10]
    assert driver.finish().values == [3]


@pytest.mark.parametrize("mode, blocks", enumerate([
    ["UPDATE", "NO KEY UPDATE", "SHARE"], ["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"],
    ["UPDATE", "NO KEY UPDATE"], ["UPDATE"]]))
def test_row_lock_modes(db, mode, blocks):
    driver = Driver(db, {**ITEMS, "mode": mode, "values": [1]}, {"pause": True}).wait_until_paused()
    assert [other for other in ["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"]
            if (1,) not in get_unlocked_keys(db, mode=other)] == blocks
    driver.finish()


def test_names_and_keys_are_quoted(db):
    db.run_sql('CREATE SCHEMA IF NOT EXISTS "S.s"; CREATE TABLE "S.s"."T""%s" ("K;" varchar PRIMARY KEY, n int)')
    with db.connect() as connection, connection.cursor().copy('COPY "S.s"."T""%s" FROM stdin') as copy:
        for key in [*SPECIAL_STRINGS, "d", "f"]:
            copy.write_row([key, 0])
    table = {"schema": "S.s", "table": 'T"%s', "key": ["K;"]}
    assert run_driver(db, {**table, "values": SPECIAL_STRINGS}).values == [len(SPECIAL_STRINGS)]
    assert run_driver(db, chunks={**table, "set": "n = 1", "chunk_rows": 1}).values == [len(SPECIAL_STRINGS) + 2]


def test_a_key_of_two_columns(db):
    db.run_sql("CREATE TABLE pairs (a int, b varchar, n int DEFAULT 0, PRIMARY KEY (a, b));"
               "INSERT INTO pairs VALUES (2, 'y'), (2, 'x'), (1, 'y'), (1, 'x')")
    pairs = {"table": "pairs", "key": ["a", "b"]}
    driver = Driver(db, {**pairs, "values": [2, "x", 1, "y"]}, {"pause": True}).wait_until_paused()
    assert get_unlocked_keys(db, "a, b", "pairs") == [(1, "x"), (2, "y")]
    assert driver.finish().values == [2]
    assert run_driver(db, chunks={**pairs, "set": "n = n + 1", "chunk_rows": 3}).values == [4]
    assert db.run_sql("SELECT DISTINCT n FROM pairs") == [(1,)]


@pytest.mark.parametrize("step, sqlstate", [
    ({**ITEMS, "values": []}, ""),
    ({"lock_names": True, "values": []}, ""),
    ({**ITEMS, "values": [1, None]}, "22023"),
    ({**ITEMS, "values": [1], "mode": 9}, "22023"),
    ({"table": "items", "key": ["id", "n"], "values": [1]}, "22023"),
    ({"table": "items", "values": [1]}, "22023"),
    ({**ITEMS, "table": "missing", "values": [1]}, "42P01"),
    ({"lock_names": True, "values": [None]}, "22023"),
])
def test_invalid_and_empty_arguments(db, step, sqlstate):
    assert run_driver(db, step).sqlstate == sqlstate


@pytest.mark.parametrize("names", [["one"], SPECIAL_STRINGS])
def test_names_are_locked_by_hashtext_in_hash_order(db, names):
    by_hash = db.run_sql("SELECT name FROM unnest(%s::text[]) name ORDER BY hashtext(name)", [names])
    middle = len(names) // 2
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(hashtext(%s))", by_hash[middle])
        driver = Driver(db, {"lock_names": True, "values": names}, isolation=READ_COMMITTED)
        wait_until(lambda: count_waiters(db))
        is_locked = [not db.run_sql("SELECT pg_try_advisory_xact_lock(hashtext(%s))", name)[0][0] for name in by_hash]
        assert is_locked == [index <= middle for index in range(len(names))]
    assert driver.finish().outcome == "committed"


def test_names_are_rejected_at_repeatable_read(db):
    assert run_driver(db, {"lock_names": True, "values": ["a"]}, isolation=REPEATABLE_READ).sqlstate == "0A000"


def test_each_chunk_is_a_transaction_and_is_retried_alone(db):
    fail_at_id_5 = "length(CASE WHEN id = 5 THEN fail_first(1)::text ELSE '' END)"
    result = run_driver(db, chunks={**ITEMS, "set": f"n = n + $1 + {fail_at_id_5}",
                                    "where": "id <> $2 OR false -- why", "values": [7, 2], "chunk_rows": 3})
    assert (result.outcome, result.values, result.get_events("chunk")) == ("committed", [9], ["4", "7", "10"])
    assert [attempt["sqlstate"] for attempt in result.get_events("attempt")] == ["", "40001", "", "", ""]
    assert db.run_sql("SELECT array_agg(id ORDER BY id), n FROM items GROUP BY xmin::text, n ORDER BY 1") == [
        ([1, 3, 4], 7), ([2], 0), ([5, 6, 7], 7), ([8, 9, 10], 7)]


def test_an_update_can_be_stopped_and_resumed(db):
    update = {**ITEMS, "set": "n = n + 1", "chunk_rows": 2}
    first = run_driver(db, chunks={**update, "stop_at": 4})
    assert (first.outcome, first.values) == ("rolled_back", [4])
    assert run_driver(db, chunks={**update, "after": first.get_events("chunk")[-1:]}).values == [6]
    assert db.run_sql("SELECT DISTINCT n FROM items") == [(1,)]


def test_chunks_miss_no_row_when_another_transaction_changes_some(db):
    with db.connect() as other, other.transaction():
        other.execute("UPDATE items SET id = 99 WHERE id = 2; UPDATE items SET n = 5 WHERE id = 3;"
                      "DELETE FROM items WHERE id = 4")
        driver = Driver(db, isolation=READ_COMMITTED, chunks={**ITEMS, "set": "n = n + 1", "chunk_rows": 4})
        wait_until(lambda: count_waiters(db))
    assert driver.finish().values == [9]
    assert db.run_sql("SELECT id, n FROM items WHERE n <> 1") == [(3, 6)]


@pytest.mark.parametrize("update, sqlstate, rows", [
    ({"set": "id = id + 100, n = 1"}, "0A000", 0),
    ({"set": "n = 1", "key": ["nullable"]}, "22023", 0),
    ({}, "22023", 0),
    ({"set": "n = 1 + 0 / (id - 6)"}, "22012", 4),
])
def test_a_failed_update_reports_its_committed_rows(db, update, sqlstate, rows):
    result = run_driver(db, chunks={**ITEMS, "chunk_rows": 2, **update})
    assert (result.outcome, result.sqlstate, result.values) == ("failed", sqlstate, [rows])
    assert query_scalar(db, "SELECT sum(n) FROM items") == rows


@pytest.mark.parametrize("isolation", [SERIALIZABLE, READ_COMMITTED])
@pytest.mark.parametrize("earlier_steps", [
    [], ["SELECT 1"], [{"lock_names": True, "values": ["a", "b"]}], [{"adopt": "UPDATE items SET n = n + 1"}]])
def test_a_named_lock_shows_the_previous_holders_writes(db, isolation, earlier_steps):
    with db.connect() as holder, holder.transaction():
        holder.execute(f"SELECT pg_advisory_xact_lock(hashtext('seat')); {WRITE}")
        driver = Driver(db, *earlier_steps, {"action": "once"}, {"lock_names": True, "values": ["seat"]},
                        "INSERT INTO writes SELECT 2 WHERE NOT EXISTS (TABLE writes)",
                        "SELECT 1 / count(*) FROM writes", isolation=isolation, max_attempts=1,
                        sql_after="SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")
        wait_until(lambda: count_waiters(db))
    assert (driver.finish().summary, driver.get_events("action")) == (("committed", 1, ""), ["once"])
    assert (count_writes(db), driver.values[-1], driver.stderr) == (1, "0", "")
    assert query_scalar(db, "SELECT max(n) FROM items") == ("adopt" in str(earlier_steps))


def test_a_serializable_transaction_holds_its_named_lock_until_it_ends(db):
    driver = Driver(db, {"lock_names": True, "values": ["seat"]}, {"query": "SHOW transaction_isolation"},
                    {"pause": True}).wait_until_paused()
    assert not query_scalar(db, "SELECT pg_try_advisory_xact_lock(hashtext('seat'))")
    assert driver.finish().values == ["serializable"]


@pytest.mark.parametrize("key, settings", [
    ("'2026-06-01Z'::timestamptz + i * interval '1 min'", "-c DateStyle=SQL,DMY -c TimeZone=Asia/Kolkata"),
    ("'2026-06-01Z'::timestamptz + i * interval '1 min'", "-c DateStyle=German -c TimeZone=Europe/Dublin"),
    ("'2026-01-01'::date + i", "-c DateStyle=SQL,DMY"),
    ("i * interval '-1 day -1 hour'", "-c IntervalStyle=sql_standard"),
    ("1 + i * 1e-15::float8", "-c extra_float_digits=-3"),
])
def test_chunks_do_not_depend_on_output_settings(db, key, settings):
    db.run_sql(f"""
        CREATE TABLE events AS SELECT {key} AS key, 0 AS n, '' AS label FROM generate_series(1, 20) i;
        ALTER TABLE events ADD PRIMARY KEY (key);
        CREATE FUNCTION check_label() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN ASSERT NEW.label = NEW.key::text; RETURN NULL; END $$;
        CREATE TRIGGER check_label AFTER UPDATE ON events FOR EACH ROW EXECUTE FUNCTION check_label()""")
    update = {"table": "events", "key": ["key"], "set": "n = n + 1, label = key::text", "chunk_rows": 3}
    first = run_driver(db, chunks={**update, "stop_at": 9}, env={"PGOPTIONS": settings})
    second = run_driver(db, chunks={**update, "after": first.get_events("chunk")[-1:]})
    assert (first.values, second.values, db.run_sql("SELECT DISTINCT n FROM events")) == ([9], [11], [(1,)])


@pytest.mark.parametrize("min_version, setup", [
    (18, "UPDATE items SET nullable = nullif(id, 5); ALTER TABLE items ADD NOT NULL nullable NOT VALID"),
    (18, "UPDATE items SET nullable = id; ALTER TABLE items ADD NOT NULL nullable NO INHERIT;"
         "CREATE TABLE child () INHERITS (items); INSERT INTO child VALUES (11, 0, NULL)"),
    (14, "DROP TABLE items; ALTER TABLE remote.writes ADD nullable int; INSERT INTO remote.writes VALUES (0);"
         "ALTER TABLE remote_writes RENAME TO items; ALTER TABLE items ADD nullable int NOT NULL"),
], ids=["not valid", "no inherit", "foreign table"])
def test_a_null_key_in_a_not_null_column_is_rejected(db, min_version, setup):
    if int(query_scalar(db, "SHOW server_version_num")) < min_version * 10000:
        pytest.skip(f"needs PostgreSQL {min_version}")
    add_foreign_table(db).run_sql(setup)
    update = {**ITEMS, "key": ["nullable"], "set": "n = n + 1"}
    result = run_driver(db, chunks=update)
    assert (result.sqlstate, result.values) == ("22023", [0])
    db.run_sql("DELETE FROM items WHERE num_nulls(nullable) = 1")
    assert run_driver(db, chunks=update).outcome == "committed"


@pytest.mark.parametrize("sender", ["client", "server"])
@pytest.mark.parametrize("commit_number", [1, 3])
def test_a_job_resumes_after_a_crash_without_repeating_a_chunk(db, sender, commit_number):
    job = {**ITEMS, "set": "n = n + 1", "chunk_rows": 2, "job_name": "increment"}

    def kill_driver(proxy, *_):
        if sum(b"COMMIT\0" in message for message in proxy.get_messages_from(sender)) < commit_number:
            return None
        wait_until(lambda: drivers)[0].process.kill()
        return FaultProxy.LATE_DELIVERY if sender == "client" else FaultProxy.DISCONNECT

    drivers = []
    with FaultProxy(db, kill_driver) as proxy:
        drivers.append(Driver(proxy, chunks=job))
        drivers[0].process.communicate()
        assert drivers[0].process.returncode < 0
        for _ in range(2):
            result = run_driver(db, chunks=job)
            assert (result.outcome, result.values) == ("committed", [10])
    assert db.run_sql("SELECT DISTINCT n FROM items") == [(1,)]
    assert run_driver(db, chunks={**job, "set": "n = n + 2"}).sqlstate == "22023"


@pytest.mark.parametrize("isolation", [SERIALIZABLE, READ_COMMITTED])
def test_concurrent_calls_share_a_job(db, isolation):
    job = {**ITEMS, "set": "n = n + 1", "chunk_rows": 1, "job_name": "increment"}
    with db.connect() as blocker, blocker.transaction():
        blocker.execute("LOCK items")
        drivers = [Driver(db, chunks=job, isolation=isolation) for _ in range(2)]
        wait_until(lambda: count_waiters(db) == 2)
    assert [(driver.finish().outcome, driver.values) for driver in drivers] == [("committed", [10])] * 2
    assert db.run_sql("SELECT DISTINCT n FROM items") == [(1,)]


def test_a_job_on_a_foreign_table_is_rejected(db):
    add_foreign_table(db).run_sql("INSERT INTO remote.writes VALUES (1)")
    job = {"table": "remote_writes", "key": ["n"], "set": "n = n", "job_name": "remote"}
    assert run_driver(db, chunks=job).sqlstate == "0A000"
