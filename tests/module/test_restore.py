"""The module restores the image (the saved database files) exactly, and reports the rows that a run changed."""
import random

import psycopg
import pytest

from support import wait_until
from support.image import DriverError, ImageServer, fetch_text_rows

SETUP = """
CREATE TABLE a (id serial PRIMARY KEY, v int, note text);
INSERT INTO a (v) SELECT 0 FROM generate_series(1, 10);
UPDATE a SET note = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 300) g) WHERE id = 10;
CREATE TABLE b (id int PRIMARY KEY);
INSERT INTO b VALUES (1);
CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
INSERT INTO unlogged VALUES (1);
CREATE TABLE duplicates (v int);
INSERT INTO duplicates VALUES (1), (1), (1), (NULL);
CREATE TABLE sparse (id int, v char(500));
INSERT INTO sparse SELECT g, '' FROM generate_series(1, 300) g;
DELETE FROM sparse WHERE id % 2 = 0;
CREATE TABLE indexed (v int, r int4range, tags text[], label text);
CREATE INDEX ON indexed (v);
CREATE INDEX ON indexed USING hash (v);
CREATE INDEX ON indexed USING brin (v);
CREATE INDEX ON indexed USING gist (r);
CREATE INDEX ON indexed USING gin (tags);
CREATE INDEX ON indexed USING spgist (label);
CREATE TABLE parted (id int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parted FOR VALUES FROM (10) TO (20);
INSERT INTO parted VALUES (1), (11);
CREATE MATERIALIZED VIEW total AS SELECT sum(v) FROM a;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (x int, y int);
CREATE SCHEMA other;
CREATE TABLE other.typed (moods mood[], p pair, at timestamptz, span interval, f float8, bytes bytea);
INSERT INTO other.typed VALUES ('{sad}', '(1,2)', '2020-03-04 05:06+02', '1 day', 0.1, 'x');
CREATE SEQUENCE cached CACHE 20;
CREATE FUNCTION add_row() RETURNS int LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO a (v) VALUES (1); RETURN 1; END $$;
SELECT lo_from_bytea(5000, 'content');
"""
# A hash of the rows of `a` with their physical locations.
LAYOUT = "SELECT md5(string_agg(ctid || a::text, '')) FROM a"

DATA_RUNS = {
    "nothing": ["SELECT 1"],
    "small": ["UPDATE a SET v = 1 WHERE id = 1", "SELECT add_row()", LAYOUT],
    "cached sequence": ["SELECT nextval('cached')"],
    "rollback": ["BEGIN", "DELETE FROM a", "ROLLBACK"],
    "row locks": ["BEGIN", "SELECT id FROM a FOR SHARE", "SAVEPOINT s", "UPDATE a SET v = 2", "COMMIT"],
    "serializable": ["BEGIN ISOLATION LEVEL SERIALIZABLE", "UPDATE a SET v = (SELECT sum(id) FROM a)", "COMMIT"],
    "duplicates": ["DELETE FROM duplicates WHERE ctid = '(0,2)'", "INSERT INTO duplicates VALUES (NULL)"],
    "root split": ["INSERT INTO a (v) SELECT 1 FROM generate_series(1, 2000)", "SELECT v FROM a WHERE id = 1500",
                   LAYOUT],
    "index types": ["INSERT INTO indexed SELECT g, int4range(g, g + 1), ARRAY[g::text], md5(g::text) "
                    "FROM generate_series(1, 3000) g", "SET enable_seqscan = off",
                    "SELECT ctid FROM indexed WHERE v = 7 OR r @> 9 OR tags @> '{11}' OR label = md5('13')",
                    "RESET enable_seqscan"],
    "toast": ["UPDATE a SET note = (SELECT note || 'x' FROM a WHERE id = 10) WHERE id > 8", LAYOUT],
    "unlogged": ["INSERT INTO unlogged VALUES (2)", "DELETE FROM unlogged WHERE id = 1"],
    "free space map": ["INSERT INTO sparse SELECT 0, '' FROM generate_series(1, 30) RETURNING ctid"],
    "partitions": ["UPDATE parted SET id = 12 WHERE id = 1"],
    "output settings": ["UPDATE other.typed SET f = f / 3"],
    "checkpoint": ["UPDATE a SET v = 3", "CHECKPOINT", "UPDATE b SET id = 2"],
    "prepared transaction": ["BEGIN", "UPDATE a SET v = 4", "PREPARE TRANSACTION 'left'"],
}
CATALOG_RUNS = {
    "vacuum": ["DELETE FROM a WHERE id > 5", "DELETE FROM sparse", "VACUUM FREEZE a, sparse", "ANALYZE a", LAYOUT],
    "add column": ["SELECT add_row()", "ALTER TABLE a ADD w int DEFAULT 3", "CREATE INDEX ON a (v)",
                   "SELECT add_row()", LAYOUT],
    "drop column": ["ALTER TABLE a DROP note"],
    "rename": ["ALTER TABLE a RENAME v TO w", "ALTER TABLE b RENAME TO c", "ALTER SCHEMA other RENAME TO third"],
    "rewrite": ["ALTER TABLE a ALTER id TYPE bigint", "ALTER TABLE unlogged SET LOGGED", "UPDATE a SET v = id % 2"],
    "truncate": ["TRUNCATE a, unlogged RESTART IDENTITY", "SELECT add_row()", LAYOUT],
    "drop and create": ["DROP TABLE b, sparse", "CREATE TABLE b AS SELECT generate_series(1, 2) id",
                        "CREATE TABLE c (id serial PRIMARY KEY)", "INSERT INTO c DEFAULT VALUES",
                        "SELECT 'c'::regclass::oid"],
    "aborted DDL": ["BEGIN", "CREATE TABLE c AS SELECT 1 id", "DROP TABLE a CASCADE", "ROLLBACK"],
    "prepared DDL": ["BEGIN", "CREATE TABLE c AS SELECT 1 id", "PREPARE TRANSACTION 'left'"],
    "role": ["CREATE ROLE reader", "GRANT SELECT ON a TO reader", "SELECT 'reader'::regrole::oid"],
    "database": ["CREATE DATABASE extra", "SELECT oid FROM pg_database WHERE datname = 'extra'"],
    "function": ["SELECT add_row()", "CREATE OR REPLACE FUNCTION add_row() RETURNS int RETURN 2", "SELECT add_row()"],
    "enum label": ["ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"],
    "composite type": ["ALTER TYPE pair ADD ATTRIBUTE z int"],
    "materialized view": ["UPDATE a SET v = 1", "REFRESH MATERIALIZED VIEW total"],
    "large objects": ["SELECT lo_put(5000, 0, 'C'), lo_from_bytea(0, 'new')"],
    "mapped catalogs": ["VACUUM FULL pg_class, pg_attribute, pg_authid", "ALTER TABLE b ADD w int DEFAULT 1"],
    "temporary tables": ["CREATE TEMP TABLE kept (id serial PRIMARY KEY)", "INSERT INTO kept DEFAULT VALUES",
                         "CREATE TEMP TABLE emptied (id int) ON COMMIT DELETE ROWS", "INSERT INTO emptied VALUES (1)",
                         "SELECT ctid, tableoid, id FROM kept"],
}


@pytest.fixture(scope="module")
def saved_server():
    with ImageServer() as server:
        with server.connect() as connection:
            connection.execute(SETUP)
            connection.execute("VACUUM sparse")
        server.save("")
        yield server


@pytest.fixture
def server(saved_server):
    yield saved_server
    saved_server.close_connections()
    saved_server.restore()


def run_statements(connection, statements):
    """Returns the rows of each statement, and the server's notices."""
    notices = []

    def record_notice(notice):
        notices.append(notice.message_primary)

    connection.add_notice_handler(record_notice)
    results = [fetch_text_rows(connection, statement) for statement in statements]
    connection.remove_notice_handler(record_notice)
    return results, notices


@pytest.mark.parametrize("name", [*DATA_RUNS, *CATALOG_RUNS])
def test_run_is_undone_and_repeats_identically(server, name):
    statements = {**DATA_RUNS, **CATALOG_RUNS}[name]
    first_actor, second_actor = server.connect(), server.connect()
    expected_results = run_statements(first_actor, statements)
    expected_response = server.restore_and_verify()
    for actor in first_actor, second_actor, first_actor:
        assert run_statements(actor, statements) == expected_results
        response = server.restore()
        assert response["hash"] == expected_response["hash"]
        assert response["is_catalog_changed"] == (name in CATALOG_RUNS)
    # A checkpoint must find neither a dirty buffer nor a request to unlink a restored file.
    first_actor.execute("CHECKPOINT")
    server.verify_storage()


def test_temporary_namespace_is_recreated_more_often_than_postgres_has_exit_callbacks(server):
    actor = server.connect()
    for _ in range(30):
        actor.execute("CREATE TEMP TABLE t AS SELECT 1 id")
        assert server.restore()["tables"] == {}
    server.verify_storage()


def test_restore_tolerates_a_backend_that_is_still_exiting(server):
    for _ in range(20):
        actor = server.connect()
        actor.execute("CREATE TEMP TABLE t AS SELECT 1 id; BEGIN; UPDATE a SET v = 9; TRUNCATE b")
        actor.close()
        assert server.restore()["tables"] == {}
    server.verify_storage()


def test_restore_clears_currval(server):
    actor = server.connect()
    actor.execute("SELECT nextval('cached')")
    server.restore()
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        actor.execute("SELECT currval('cached')")


def test_sequence_ddl_does_not_reset_a_new_session(server):
    actor = server.connect()
    actor.execute("CREATE TEMP TABLE t AS SELECT nextval('cached')")
    server.connect().execute("CREATE SEQUENCE another")
    assert actor.execute("SELECT nextval, nextval('cached') FROM t").fetchall() == [(1, 2)]


def test_equal_contents_give_an_equal_difference(server):
    actor = server.connect()
    responses = []
    for sql in ["UPDATE b SET id = 2", "INSERT INTO b VALUES (2), (3); DELETE FROM b WHERE id <> 2",
                "TRUNCATE b; INSERT INTO b VALUES (2)",
                "DROP TABLE b; CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (2)",
                "UPDATE a SET v = v; UPDATE b SET id = 2; CLUSTER b USING b_pkey; ALTER TABLE b SET WITHOUT CLUSTER"]:
        actor.execute(sql)
        responses.append(server.restore())
    assert [response["tables"] for response in responses] == [{"b": [[-1, {"id": "1"}], [1, {"id": "2"}]]}] * 5
    assert len({response["hash"] for response in responses}) == 1


def test_only_a_superuser_can_call_the_module(server):
    actor = server.connect()
    actor.execute("CREATE ROLE ordinary; GRANT ALL ON FUNCTION pgtangle_call TO ordinary; SET ROLE ordinary")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="only a superuser"):
        actor.execute("SELECT pgtangle_call('save_image', '')")


@pytest.mark.parametrize("command, message", [("restore_image", "has not saved an image"),
                                              ("unknown", 'no command "unknown"')])
def test_invalid_call_is_rejected(server, command, message):
    with pytest.raises(psycopg.Error, match=message):
        server.connect().execute("SELECT pgtangle_call(%s, '')", [command])


def generate_statement(generator):
    table = generator.choice(["a", "b", "unlogged", "sparse", "created"])
    modulus, start = generator.randint(1, 5), generator.randint(100, 100000)
    data_statements = [
        f"INSERT INTO {table} (id) SELECT generate_series({start}, {start + generator.choice([0, 5, 700])})",
        f"UPDATE {table} SET id = id + {generator.choice([0, start])} WHERE id % {modulus} = 0",
        f"DELETE FROM {table} WHERE id % {modulus} = 0",
        f"BEGIN; DELETE FROM {table}; ROLLBACK",
    ]
    other_statements = [
        f"VACUUM {table}", f"VACUUM FULL {table}", f"TRUNCATE {table}", f"DROP TABLE {table} CASCADE", "CHECKPOINT",
        f"ALTER TABLE {table} ADD extra int DEFAULT {modulus}", f"ALTER TABLE {table} DROP v CASCADE",
        f"ALTER TABLE {table} RENAME TO created", f"CREATE TABLE created AS SELECT * FROM {table}",
        f"REINDEX TABLE {table}", f"CREATE TEMP TABLE copied AS SELECT * FROM {table}",
    ]
    return generator.choice(data_statements if generator.random() < 0.7 else other_statements)


@pytest.mark.parametrize("seed", range(4))
def test_random_runs_are_undone(server, seed):
    generator = random.Random(seed)
    actors = [server.connect(), server.connect()]
    changed_run_count = 0
    for _ in range(6):
        for _ in range(generator.randint(1, 12)):
            actor = generator.choice(actors)
            try:
                actor.execute(generate_statement(generator))
            except (psycopg.ProgrammingError, psycopg.IntegrityError):
                actor.execute("ROLLBACK")
        changed_run_count += bool(server.restore_and_verify()["tables"])
    assert changed_run_count > 0


def test_evicted_buffers_are_restored():
    with ImageServer("shared_buffers", "1MB") as server:
        server.save("CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a SELECT generate_series(1, 50000), 0")
        actor = server.connect()
        for _ in range(2):
            actor.execute("UPDATE a SET v = 1")
            assert len(server.restore_and_verify()["tables"]["a"]) == 100000


def test_overflow_of_the_write_log_is_handled():
    """Each update writes 1,000 pages, since they do not fit in the buffers; the log holds 65,536 writes."""
    with ImageServer("shared_buffers", "1MB") as server:
        server.save("CREATE TABLE a (v int, padding char(700)) WITH (fillfactor = 10); CREATE TABLE b AS SELECT 1 id;"
                    "INSERT INTO a SELECT 0, '' FROM generate_series(1, 1000)")
        actor = server.connect()
        for _ in range(80):
            actor.execute("UPDATE a SET v = v + 1")
        actor.execute("DROP TABLE b; CREATE TABLE c AS SELECT 1 id")
        assert list(server.restore_and_verify()["tables"]) == ["(definitions)", "a", "b", "c"]


def test_session_that_commits_during_the_restore_is_reset(server):
    actor, observer = server.connect(), server.connect()
    actor.pgconn.send_query(b"SELECT nextval('cached'), pg_sleep(1); UPDATE b SET id = 2")
    wait_until(lambda: observer.execute("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'").rowcount)
    assert list(server.restore()["tables"]) == ["b"]
    while actor.pgconn.get_result():
        pass
    assert actor.execute("SELECT nextval('cached')").fetchone() == (1,)


def test_wide_table_is_compared():
    with ImageServer() as server:
        server.save("CREATE TABLE wide ({}); INSERT INTO wide DEFAULT VALUES".format(
            ", ".join(f"c{index} int DEFAULT {index}" for index in range(1502))))
        server.connect().execute("UPDATE wide SET c1501 = 0")
        assert [len(cells) for _, cells in server.restore_and_verify()["tables"]["wide"]] == [1502, 1502]


def test_files_beyond_one_segment_are_restored():
    """Zeroed pages are valid and empty, so a sparse file gives the table its size without any writes."""
    with ImageServer() as server:
        with server.connect() as connection:
            connection.execute("CREATE TABLE a (id int)")
            path = server.data_directory / connection.execute("SELECT pg_relation_filepath('a')").fetchone()[0]
            with path.open("r+b") as file:
                file.truncate(2**30 - 8192)
            connection.execute("INSERT INTO a SELECT generate_series(1, 600)")
        assert path.with_suffix(".1").exists()
        server.save("")
        actor = server.connect()
        for sql in ["INSERT INTO a SELECT generate_series(1, 1000)", "UPDATE a SET id = -id WHERE id > 290",
                    "DROP TABLE a"]:
            actor.execute(sql)
            actor.execute("CHECKPOINT")
            assert server.restore_and_verify()["tables"]["a"]


def test_wal_stays_bounded(server):
    actor = server.connect()
    for _ in range(40):
        actor.execute("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1000000))")
        server.restore()
    assert sum(path.stat().st_size for path in (server.data_directory / "pg_wal").iterdir()) < 16 * 2**20
    server.verify_storage()


def test_save_rejects_a_prepared_transaction():
    with ImageServer() as server:
        server.connect().execute("BEGIN; PREPARE TRANSACTION 'left'")
        with pytest.raises(DriverError, match='transaction "left" is prepared'):
            server.run_command("save")


def test_tablespaces_are_rejected():
    with ImageServer("allow_in_place_tablespaces", "on") as server:
        server.run_command("save")
        server.connect().execute("CREATE TABLESPACE extra LOCATION ''")
        for command in "restore", "save":
            with pytest.raises(DriverError, match="has tablespaces"):
                server.run_command(command)


def test_restore_rejects_an_open_transaction(server):
    actor = server.connect()
    actor.execute("BEGIN; UPDATE b SET id = 2")
    with pytest.raises(DriverError, match=f"backend {actor.info.backend_pid} is still in a transaction"):
        server.restore()
    actor.execute("COMMIT")
    assert list(server.restore_and_verify()["tables"]) == ["b"]


def test_clone_has_the_same_files_and_next_oid():
    with ImageServer("work_mem", "5MB") as server:
        with server.connect() as connection:
            connection.execute(SETUP)
            connection.execute("SELECT 1 FROM unlogged")
            last_oid = connection.execute("SELECT lo_create(0)").fetchone()[0]
        expected_rows, source_location = server.select_rows(), server.location
        server.clone()
        clone_location = server.location
        assert clone_location["data_directory"] != source_location["data_directory"]
        states = []
        for server.location in source_location, clone_location:
            connection = server.connect()
            states.append(server.hash_files())
            assert server.select_rows() == expected_rows
            assert connection.execute("SELECT lo_create(0), current_setting('work_mem')").fetchone() == (
                last_oid + 1, "5MB")
        assert states[0] == states[1]
        server.save("")
        server.connect().execute("TRUNCATE unlogged")
        assert list(server.restore_and_verify()["tables"]) == ["unlogged"]
