"""Parsing of scenario files, and the error messages for invalid ones."""
import pytest

from support.scenario import ACTORS, load_scenario, get_error_message, get_statements, write_scenario
from support import SHARED, needs_shared

SCENARIO = """\
CREATE TABLE t (id int, note text);
COPY t FROM stdin;
1\t-- @actor no
\\.
-- @retry 3
CREATE FUNCTION f() RETURNS text AS $$
-- @actor nor_this
SELECT 'a
-- @invariant nor this' $$ LANGUAGE sql;
/*
-- @actor commented_out
*/
-- @invariant rows are kept
SELECT count(*) > 0 FROM t;

-- @actor ana who='Ana O''Neil' n=1
-- @allow Deadlock, 40p01

-- @actor bo-2 who="b o" n=
BEGIN; -- first
  /* second */ SELECT :'who',
    :'n'
-- @actor cy
SELECT 3"""

SPEC = """\
# invariant: SELECT count(*) = 0 FROM t
setup { CREATE TABLE t (a int[]); }
setup
{
  INSERT INTO t VALUES (NULL);
  VACUUM t
}
teardown { DROP TABLE t; }
session "first ""one\"""
setup { BEGIN; }
step a1 { SELECT a[1:x] FROM t; -- ; no statement
          SELECT ';' }
step "step" { }
teardown { COMMIT }
session s2
step b1 { DELETE FROM t; }
permutation a1(*) b1(a1, "step" notices 2) "step" a1
permutation b1
"""


def get_line_numbers(script):
    return [int(entry["location"].rsplit(":", 1)[1]) for entry in script]


def test_sql_scenario(tmp_path):
    scenario = load_scenario(write_scenario(tmp_path, SCENARIO))
    ana, bo, cy = scenario["actors"]
    assert get_line_numbers(scenario["setup"]) == [1, 2, 6]
    assert scenario["setup"][1]["copy_data"] == "1\t-- @actor no\n"
    assert [ana["name"], bo["name"], cy["name"]] == ["ana", "bo-2", "cy"]
    assert get_statements(ana["script"]) == ["BEGIN", "SELECT 'Ana O''Neil',\n    '1'"]
    assert get_statements(bo["script"]) == ["BEGIN", "SELECT 'b o',\n    ''"]
    assert get_line_numbers(bo["script"]) == [20, 21]
    assert get_statements(cy["script"]) == ["SELECT 3"]
    assert scenario["invariants"] == [{"name": "rows are kept", "sql": "SELECT count(*) > 0 FROM t"}]
    assert (scenario["attempts"], scenario["allowed"]) == (3, ["deadlock", "40P01"])


def test_spec_scenario(tmp_path):
    scenario = load_scenario(write_scenario(tmp_path, SPEC, "S.SPEC"))
    first, second = scenario["actors"]
    assert get_line_numbers(scenario["setup"]) == [2, 5, 6]
    # "joined": the next statement is sent in the same protocol message.
    assert [entry["joined"] for entry in scenario["setup"]] == [False, True, False]
    assert (first["name"], get_statements(first["session_setup"])) == ('first "one"', ["BEGIN"])
    assert [(entry["sql"], entry["step"], entry["joined"]) for entry in first["script"]] == [
        ("SELECT a[1:x] FROM t", "a1", True), ("SELECT ';'", "a1", False), ("COMMIT", None, False)]
    assert get_line_numbers(first["script"]) == [11, 12, 14]
    assert "session_setup" not in second
    assert scenario["permutations"] == [{"steps": ["0:a1", "1:b1", "0:a1"]}, {"steps": ["1:b1"]}]
    assert [invariant["name"] for invariant in scenario["invariants"]] == ["SELECT count(*) = 0 FROM t"]


@pytest.mark.parametrize("name, text", [("s.sql", SCENARIO), ("s.spec", SPEC)], ids=["sql", "spec"])
@pytest.mark.parametrize("transform", [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\ufeff" + text,
    lambda text: text.replace("-- @actor ana", "  --@ACTOR:\tana").replace("# invariant:", "#Invariant :"),
    lambda text: text.replace("@retry 3", "@Retry  3 -- enough ").replace("are kept", "are kept \t"),
    lambda text: text.replace("-- @retry 3", "--\xa0@ retry\xa03").replace("# inv", "#\xa0inv"),
], ids=["crlf", "cr", "bom", "spelling", "blanks", "pasted"])
def test_line_endings_and_whitespace_do_not_change_the_result(tmp_path, name, text, transform):
    expected = load_scenario(write_scenario(tmp_path, text, name))
    assert load_scenario(write_scenario(tmp_path, transform(text), name)) == expected


def test_a_carriage_return_in_data_is_kept(tmp_path):
    scenario = load_scenario(write_scenario(tmp_path, "-- dump\nINSERT INTO t VALUES ('a\r\nb');" + ACTORS))
    assert get_statements(scenario["setup"]) == ["INSERT INTO t VALUES ('a\r\nb')"]


@pytest.mark.parametrize("text, line, cause", [
    ("-- @invarient x\nSELECT true;", 1, "did you mean @invariant?"),
    ("\n-- @atcor x", 2, "did you mean @actor?"),
    ("-- @setup", 1, "no directive @setup"),
    ("SELECT 1; -- @actor c", 1, "line of its own"),
    ("/* @retry 3 */", 1, "line of its own"),
    ("-- @retry3", 1, "put a space"),
    ("\nSELECT 'a;\nSELECT 'b';", 2, "string is never closed"),
    ('SELECT "a;', 1, "name is never closed"),
    ("\n\n/* a /* b */", 3, "comment is never closed"),
    ("DO $x$ BEGIN END $X$;", 1, "dollar quote, $x$, is never closed"),
    ("SELECT 1;\nSELECT (1;\nSELECT 2;", 2, "parenthesis"),
    ("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1;", 1, "BEGIN ATOMIC"),
    ("\\if true\n\\if true\n\\endif", 1, "\\if is never closed"),
    ("\\endif", 1, "has no \\if"),
    ("\\elif true", 1, "has no \\if"),
    ("\\if true\n\\else\n\\else\n\\endif", 3, "follows the \\else"),
    ("\\if true\n\\else if false\n\\endif", 2, 'followed by "if"'),
    ("\\if\n\\endif", 1, "no condition"),
    ("\\gset", 1, "no query"),
    ("SELECT 1 AS a \\gset ;", 1, "no semicolon"),
    ("SELECT 1 AS a \\gset;", 1, "no semicolon"),
    ("\\set a=1", 1, "not a valid variable name"),
    ("\\set a 'b", 1, "never closed"),
    ("\\set AUTOCOMMIT off", 1, "BEGIN"),
    ("\\set ON_ERROR_ROLLBACK on", 1, "SAVEPOINT"),
    ("\\sett a 1", 1, "no command \\sett"),
    ("\\connect other", 1, "without --create"),
    ("\\i missing.sql", 1, "missing.sql: No such file"),
    ("\\ir s.sql", 1, "includes itself"),
    ("\\i :file", 1, "without variables"),
    ("COPY t FROM stdin;\n1", 1, "never end"),
    ("\\copy t to out.csv", 1, "only to load"),
    ("-- @actor", 1, "no name"),
    ("-- @actor x=1", 1, "no name"),
    ("-- @actor c,d", 1, "cannot be an actor's name"),
    ("-- @actor c d", 1, "variable=value"),
    ("-- @actor c v='x", 1, "never closed"),
    ("-- @actor c v=1 v=2", 1, "two values"),
    ("-- @actor a", 2, 'already an actor "a", on line 1'),
    ("-- @actor c\n\\set a 1", 1, '"c" has no SQL'),
    ("".join(f"-- @actor c{i}\n" for i in range(9)), 9, "at most 8 actors"),
    ("-- @invariant x", 1, "no query"),
    ("-- @invariant x\nSELECT true;\nSELECT true;", 3, "one query"),
    ("-- @invariant x\nSELECT true;\n-- @invariant x\nSELECT true;", 3, "already an invariant"),
    ("-- @retry 0", 1, "from 1 to"),
    ("-- @retry three", 1, "from 1 to"),
    ("-- @retry 2\n-- @retry 3", 2, "already a @retry"),
    ("-- @allow deadlocks", 1, "neither a finding kind nor a SQLSTATE"),
    ("-- @allow stock", 1, "neither a finding kind nor a SQLSTATE"),
    ("-- @allow", 1, "allowed findings is empty"),
    ("\nSELECT '\0';", 2, "NUL"),
    ("SELECT '\xa0', 1 AS é,\n\xa0 2;", 2, "U+00A0"),
    ("SELECT 1;\n\ufeffSELECT 2;", 2, "U+FEFF"),
])
def test_error_in_sql_file(tmp_path, text, line, cause):
    path = write_scenario(tmp_path, text + ACTORS)
    message = get_error_message(path)
    assert message.startswith(f"{path}:{line}: ") and cause in message


TWO_SESSIONS = "session a step a1 { SELECT 1 }\nsession b step b1 { SELECT 1 }\n"


@pytest.mark.parametrize("text, line, cause", [
    ("", 1, 'expected "session"'),
    ("session a\nsession b", 2, 'expected "step"'),
    ("session a\nstep a1 { SELECT 1", 2, "never closed"),
    ('session "a\n', 1, "never closed"),
    ("session a step a1 { SELECT '{1}' }", 1, "even inside a string"),
    ("session a step a1 {\nSELECT 'x }", 2, "string is never closed"),
    ("session a step a1 { SELECT 1 }", 1, "only one actor"),
    (TWO_SESSIONS + "step a1 { }", 3, "duplicate step name: a1"),
    (TWO_SESSIONS + "session a step c1 { SELECT 1 }", 3, "already an actor"),
    (TWO_SESSIONS + "Permutation a1", 3, "lower case"),
    (TWO_SESSIONS + "permutation a1\n b2", 4, 'undefined step "b2"'),
    (TWO_SESSIONS + "permutation a1(a1)", 3, "its own session"),
    (TWO_SESSIONS + "permutation a1(b1 notices)", 3, "number of notices"),
    (TWO_SESSIONS + "# invarient: SELECT true", 3, "did you mean"),
    (TWO_SESSIONS + "# invariant select true", 3, "did you mean"),
    (TWO_SESSIONS + "# @invariant all is well", 3, "did you mean"),
    (TWO_SESSIONS + "# @retry 3", 3, "--retry"),
    (TWO_SESSIONS + "step b2 {\nSELECT\xa01 }", 4, "U+00A0"),
    (TWO_SESSIONS + "# invariant:", 3, "no query"),
    (TWO_SESSIONS + "step b2 { COPY t FROM PROGRAM 'true' }", 3, "shell command"),
])
def test_error_in_spec_file(tmp_path, text, line, cause):
    path = write_scenario(tmp_path, text, "s.spec")
    message = get_error_message(path)
    assert message.startswith(f"{path}:{line}: ") and cause in message


@pytest.mark.parametrize("text, cause", [
    ("", "no actor"),
    ("SELECT 1;", "no actor"),
    ("-- @actor a\nSELECT 1;", "only one actor"),
    ("-- @actor a\nSELECT 1;\n-- @actor b\n-- nothing\n", "has no SQL"),
    (ACTORS.encode("utf-16"), "UTF-16"),
    (ACTORS.encode("utf-16-le"), "UTF-16"),
    (f"{ACTORS}SELECT\n'é';".encode("latin-1"), ":6: the byte 0xE9 is not UTF-8"),
    (f"-- @actor c v=é{ACTORS}".encode("latin-1"), "v's value is not UTF-8"),
    (b"PGDMP\1\16\0", "pg_restore"),
])
def test_file_that_is_not_a_scenario(tmp_path, text, cause):
    assert cause in get_error_message(write_scenario(tmp_path, text))


def test_directory_and_missing_file(tmp_path):
    assert "this is a directory" in get_error_message(tmp_path)
    assert "No such file" in get_error_message(tmp_path / "none.spec")


def test_messages_have_no_control_characters(tmp_path):
    assert "\x1b" not in get_error_message(write_scenario(tmp_path, "-- @allow \x1b[2J" + ACTORS))


@pytest.mark.parametrize("text", [
    "\\! true", "\\!true", "\\set a `true`", "\\echo x`true`", "SELECT 1 \\g |cat",
    "SELECT 1 \\g (format=csv) | cat", "\\o |cat",
    "\\copy t from program 'true'", "\\COPY (SELECT 1 FROM t) TO PROGRAM 'cat'",
    "copy t (a) /* */ from\nProgram 'true';", "\\if false\n\\! true\n\\endif",
    "DO $$BEGIN IF true THEN COPY t TO PROGRAM 'cat'; END IF; END$$;",
    "CREATE OR REPLACE PROCEDURE p() AS $$BEGIN EXECUTE format('COPY t FROM PROGRAM %L', 1); END$$;",
    "CREATE FOREIGN TABLE f (a text) SERVER s OPTIONS (program 'true');",
    "ALTER SYSTEM SET archive_command = 'true';",
])
def test_shell_command_is_rejected(tmp_path, text):
    assert "may not start a shell command" in get_error_message(write_scenario(tmp_path, text + ACTORS))


def test_shell_command_from_a_variable_is_rejected(tmp_path):
    scenario = load_scenario(write_scenario(tmp_path, "\\set source PROGRAM\nCOPY t FROM :source 'true';" + ACTORS))
    assert get_statements(scenario["setup"])[0].startswith("DO $$BEGIN RAISE")


def test_a_table_may_be_called_program(tmp_path):
    text = ("COPY program FROM stdin;\n\\.\nCOPY (SELECT * FROM program) TO stdout;\n"
            "SELECT 'copy t from program' FROM program;")
    assert len(load_scenario(write_scenario(tmp_path, text + ACTORS))["setup"]) == 3


@pytest.mark.parametrize("text, description", [
    ("ALTER SYSTEM SET work_mem = '1GB';", "settings"),
    ("create user u;", "role"),
    ("GRANT a TO b;", "role"),
    ("GRANT CONNECT ON DATABASE d TO b;", "database"),
    ("COMMENT ON ROLE r IS 'x';", "role"),
    ("DROP DATABASE d;", "database"),
    ("DROP OWNED BY r;", "owns"),
    ("CREATE TABLESPACE t LOCATION '/x';", "tablespace"),
    ("CREATE SUBSCRIPTION s CONNECTION '' PUBLICATION p;", "subscription"),
    ("COPY t TO '/x';", "file"),
    ("SELECT pg_create_physical_replication_slot('s');", "replication"),
    ("DO $$BEGIN CREATE ROLE r; EXCEPTION WHEN duplicate_object THEN NULL; END$$;", "role"),
    ("CREATE PROCEDURE p() AS 'BEGIN EXECUTE ''ALTER ROLE '' || x; END' LANGUAGE plpgsql;", "role"),
    ("\\set what ROLE \\\\ CREATE :what r;", "role"),
    ("INSERT INTO log VALUES ('create role r');", None),
    ("SELECT 'drop database d';", None),
    ("GRANT SELECT (a) ON role TO b; COMMENT ON TABLE t IS 'alter system';", None),
    ("CREATE USER MAPPING FOR PUBLIC SERVER s; ALTER TABLE t OWNER TO r; COPY t TO STDOUT;", None),
    ("DO $$BEGIN RAISE 'create role first'; END$$;", None),
])
def test_cluster_changes_are_detected(tmp_path, text, description):
    scenario = load_scenario(write_scenario(tmp_path, ACTORS + text))
    if description:
        assert description in scenario["cluster_change"] and scenario["location"].endswith(":5")
    else:
        assert "cluster_change" not in scenario


def test_included_files(tmp_path):
    write_scenario(tmp_path, "-- @author someone\nSELECT 1;\n\\ir rules.sql\nSELECT 2", "parts/schema.sql")
    write_scenario(tmp_path, "-- @invariant shared\nSELECT true", "parts/rules.sql")
    write_scenario(tmp_path, "SELECT :n;\n\\q\nSELECT 0;", "parts/body.sql")
    path = write_scenario(tmp_path, "\\i parts/schema.sql;\nSELECT 3;\n-- @actor a n=4\n-- @actor b n=5\n"
                          "\\ir parts/body.sql\nSELECT 6;")
    scenario = load_scenario(path, cwd="/")
    assert get_statements(scenario["setup"]) == ["SELECT 1", "SELECT 2", "SELECT 3"]
    assert scenario["setup"][1]["location"] == f"{tmp_path}/parts/schema.sql:4"
    assert [get_statements(actor["script"]) for actor in scenario["actors"]] == [
        ["SELECT 4", "SELECT 6"], ["SELECT 5", "SELECT 6"]]
    assert scenario["invariants"] == [{"name": "shared", "sql": "SELECT true"}]


@pytest.mark.parametrize("files, copies", [(40, 1), (25, 2)], ids=["deep", "wide"])
def test_includes_are_limited(tmp_path, files, copies):
    for number in range(files):
        write_scenario(tmp_path, f"\\ir {number + 1}.sql\n" * copies, f"{number}.sql")
    write_scenario(tmp_path, "", f"{files}.sql")
    assert "files are included" in get_error_message(tmp_path / "0.sql")


def test_exponential_variable_expansion_is_rejected(tmp_path):
    text = "".join(f"\\set v{i} ':v{i + 1} :v{i + 1}'\n" for i in range(30)) + "SELECT :v0;"
    assert "grow too large" in get_statements(load_scenario(write_scenario(tmp_path, text + ACTORS))["setup"])[0]


def test_flags(tmp_path):
    setup = write_scenario(tmp_path, "-- @param x\nCREATE TABLE t ();\n-- @retry 2")
    scenario = load_scenario("--setup", setup, "--actor", "./buy 1", "--actor", "./buy 1", "--retry", 5,
                             "--invariant", " SELECT true; ", "--allow", "anomaly,23505 stuck")
    assert [(actor["name"], actor["command"]) for actor in scenario["actors"]] == [
        ("a", "./buy 1"), ("b", "./buy 1")]
    assert scenario["invariants"] == [{"name": "SELECT true;", "sql": "SELECT true"}]
    assert (scenario["attempts"], scenario["allowed"]) == (5, ["anomaly", "23505", "stuck"])
    mixed = load_scenario(write_scenario(tmp_path, ACTORS), "--actor", "./buy")
    assert [actor["name"] for actor in mixed["actors"]] == ["a", "b", "c"]


@pytest.mark.parametrize("flag, value", [
    ("--invariant", "SELECT 1; SELECT 2"), ("--invariant", "SELECT 'a"), ("--invariant", ""),
    ("--allow", "x"), ("--retry", "-1"), ("--actor", " ")])
def test_error_in_a_flag(tmp_path, flag, value):
    assert get_error_message(write_scenario(tmp_path, ACTORS), flag, value).startswith(f"{flag}: ")


@needs_shared
def test_postgresql_isolation_specs_are_scenarios():
    paths = list((SHARED / "isolation/specs").glob("*.spec"))
    assert paths and all(len(load_scenario(path)["actors"]) >= 2 for path in paths)
