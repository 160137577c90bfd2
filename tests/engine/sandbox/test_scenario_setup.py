"""Running a scenario's setup, pg_dump's output included."""
import subprocess

import pytest

from support.scenario import ACTORS, load_scenario, create_database, get_error_message, write_scenario
from support import BINDIR

SCHEMA = r"""
CREATE ROLE "Dump Owner"; CREATE ROLE dump_reader;
CREATE SCHEMA shop AUTHORIZATION "Dump Owner";
CREATE TABLE item (id serial PRIMARY KEY, note text);
INSERT INTO item (note) VALUES (E'a\r\n\\.\n-- @actor x\n'), (':a ; \! '' é'), (NULL);
CREATE FUNCTION notes() RETURNS bigint BEGIN ATOMIC SELECT count(CASE WHEN true THEN note END) FROM item; END;
ALTER TABLE item OWNER TO "Dump Owner", ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON item TO dump_reader USING (id = 1);
GRANT SELECT ON item TO dump_reader;
ALTER DEFAULT PRIVILEGES FOR ROLE "Dump Owner" GRANT SELECT ON TABLES TO dump_reader;
"""
ITEMS = "SELECT * FROM item WHERE id <= 3 ORDER BY id"


@pytest.fixture(scope="module")
def source(server):
    name = create_database(server)
    server.run_sql(SCHEMA, dbname=name)
    return name


def make_dump(server, source, suffix, *options):
    """Returns a dump as a newer pg_dump writes it, with roles and a tablespace that the server lacks."""
    text = subprocess.run([BINDIR / "pg_dump", "-d", server.conninfo(source), *options], check=True,
                          capture_output=True).stdout.decode()
    text = text.replace("Dump Owner", f"Owner {suffix}").replace("dump_reader", f"reader_{suffix}")
    text = text.replace("default_tablespace = ''", "default_tablespace = fast")
    return f"\\restrict abc\nSET transaction_timeout = 0;\n{text}\\unrestrict abc\n"


@pytest.mark.parametrize("options, wrapper", [
    ([], "{}"), (["--inserts"], "BEGIN;\n{}COMMIT;"), (["--use-set-session-authorization"], "{}"),
    (["--clean", "--if-exists", "--column-inserts"], "{}"), (["--schema=public"], "{}"),
    (["--schema=public", "--quote-all-identifiers"], "{}")])
def test_dump_from_another_server(server, source, tmp_path, options, wrapper):
    target = create_database(server)
    write_scenario(tmp_path, wrapper.format(make_dump(server, source, target, *options)), "dump.sql")
    load_scenario("-d", server.conninfo(target),
                  write_scenario(tmp_path, "\\ir dump.sql\nINSERT INTO item (note) VALUES ('mine');" + ACTORS))
    assert server.run_sql(ITEMS, dbname=target) == server.run_sql(ITEMS, dbname=source)
    assert server.run_sql("SELECT max(id), notes() FROM item", dbname=target) == [(4, 3)]
    assert server.run_sql("SELECT rolname FROM pg_roles WHERE rolname LIKE %s", [f"%{target}"]) == []


def test_missing_roles_are_created_on_a_temporary_server(server, source, tmp_path):
    target = create_database(server)
    path = write_scenario(tmp_path, make_dump(server, source, target) + ACTORS)
    load_scenario("-d", server.conninfo(target), "--create-roles", path)
    with server.connect(target) as connection:
        connection.execute(f"SET ROLE reader_{target}")
        assert connection.execute("SELECT id FROM item").fetchall() == [(1,)]


def test_dump_as_an_ordinary_role(server, source, tmp_path):
    server.run_sql("CREATE ROLE dump_loader LOGIN")
    target = create_database(server, owner="dump_loader")
    text = make_dump(server, source, target, "--schema=public")
    load_scenario("-d", server.conninfo(target, "dump_loader"), write_scenario(tmp_path, text + ACTORS))
    assert server.run_sql(ITEMS, dbname=target) == server.run_sql(ITEMS, dbname=source)


def test_variables_and_rows(server, tmp_path):
    target = create_database(server)
    write_scenario(tmp_path, "\ufeffid,note\r\n3,c\r\n", "rows.csv")
    path = write_scenario(tmp_path, "CREATE TABLE t (id int, note text, made timestamptz DEFAULT now());\n"
                          "INSERT INTO t VALUES (1);\nINSERT INTO t VALUES (2), (2);\n"
                          "\\set inserted :ROW_COUNT\n"
                          "\\copy t (id, note) from rows.csv csv header\n\\copy t (id) from stdin;\n4\n\\.\n"
                          "COPY t TO stdout;\nSELECT sum(id), count(DISTINCT made) FROM t \\gset\n"
                          "-- @actor a\n-- @actor b sum=0\nSELECT :inserted, :sum, :count;")
    actors = load_scenario("-d", server.conninfo(target), path)["actors"]
    assert [actor["script"][0]["sql"] for actor in actors] == ["SELECT 2, 12, 4", "SELECT 2, 0, 4"]


TABLE = "CREATE TABLE t (id int PRIMARY KEY, up int REFERENCES t DEFERRABLE INITIALLY DEFERRED);\n"


def make_inserts(ids):
    return "".join(f"INSERT INTO t VALUES ({number});\n" for number in ids)


@pytest.mark.parametrize("text, line, cause", [
    ("SELECT 'ééééééééééééé',\n nothing,\n 1;", 3, 'column "nothing" does not exist'),
    ("SELECT 1 \\;\nSELECT 1 / 0 \\;\nSELECT 2;", 3, "division by zero"),
    ("SELECT 1 \\;\nSELECT\n1 +;", 4, "syntax error"),
    (make_inserts([*range(700), 5, *range(700, 900)]), 702, "Key (id)=(5) already exists"),
    (make_inserts([1]) + "INSERT INTO t VALUES (2, 9);\n" + make_inserts([3, 4]), 3, "foreign key"),
    ("COPY t (id) FROM stdin;\n1\nx\n\\.", 2, "COPY t, line 2"),
    ("GRANT SELECT ON nothing TO postgres;", 2, "does not exist"),
    ("SET transaction_timeot = 0;", 2, "unrecognized"),
    ("SELECT id FROM t \\gset", 2, "returned none"),
    ("BEGIN;\nSELECT 1;", 3, "inside a transaction"),
    ("SELECT pg_terminate_backend(pg_backend_pid());", 2, "connection to the server was lost"),
    ("INSERT INTO t SELECT pg_terminate_backend(pg_backend_pid())::int;\n" + make_inserts([2, 3]), 2, "was lost"),
], ids=lambda value: str(value)[:24])
def test_failure_names_its_line(server, tmp_path, text, line, cause):
    path = write_scenario(tmp_path, TABLE + text + ACTORS)
    message = get_error_message("-d", server.conninfo(create_database(server)), path)
    assert message.startswith(f"{path}:{line}: ") and cause in message


def test_a_spec_block_is_one_message(server, tmp_path):
    target = create_database(server)
    path = write_scenario(tmp_path, "setup { CREATE TABLE kept (); } setup { VACUUM kept; }\n"
                          "setup { CREATE TABLE undone ();\nSELECT 1 / 0; }\n"
                          "session a step a { SELECT 1 } session b step b { SELECT 1 }", "s.spec")
    assert get_error_message("-d", server.conninfo(target), path).startswith(f"{path}:3: ")
    tables = server.run_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", dbname=target)
    assert tables == [("kept",)]


@pytest.mark.parametrize("text", [
    "SELECT pg_sleep(600);",
    "CREATE TEMP TABLE t (a text);" + "INSERT INTO t SELECT pg_sleep(600);" * 200,
    "SET client_connection_check_interval = 10;"
    "DO $$BEGIN LOOP BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END; END LOOP; END$$;",
], ids=["one", "many", "ignores-cancel"])
def test_endless_setup(server, tmp_path, text):
    path = write_scenario(tmp_path, text + ACTORS)
    message = get_error_message("-d", server.conninfo(), "--timeout", 1.5, path, status=3)
    assert message.startswith(f"{path}:1: timed out after 1.5 s (--timeout)")


def test_large_setup(server, tmp_path):
    target = create_database(server)
    rows = ",\n".join(f"({number})" for number in range(10_000, 60_000))
    copied = "".join(f"{number}\n" for number in range(60_000, 100_000))
    text = f"{TABLE}{make_inserts(range(10_000))}INSERT INTO t VALUES {rows};\n"
    text += f"COPY t (id) FROM stdin;\n{copied}\\."
    load_scenario("-d", server.conninfo(target), write_scenario(tmp_path, text + ACTORS))
    assert server.run_sql("SELECT count(*) FROM t", dbname=target) == [(100_000,)]
