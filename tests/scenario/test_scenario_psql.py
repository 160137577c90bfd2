"""An actor's script has the same effect as psql with the same input."""
import subprocess

import pytest

from support.scenario import load_scenario, create_database, write_scenario
from support import BINDIR

SETUP = """CREATE TABLE recorded (n serial, value text);
           CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);"""

# RECORD(...) expands to a statement that records its arguments.
BODIES = {
    "references": r"""
        \set a 'it''s \\ "x"'
        \set n 2
        \set column id
        RECORD(:'a', :n + 1, (SELECT max(:"column") FROM t), :{?a}, :{?none}, ':n', $$:n$$, E'\':n' /* :n */);
        RECORD('1'::int, :n::text, (ARRAY[1, 2, 3])[1:n + 0], (ARRAY[1, 2, 3])[1:2]);
        RECORD((ARRAY[1, 2, 3])[1\:2], (SELECT (ARRAY[1, 2, 3])[:id] FROM t WHERE id = 1));
        \unset n
        RECORD(:n);
        RECORD(:SQLSTATE, :{?n}, :'none');
        RECORD(:'LAST_ERROR_SQLSTATE');
    """,
    "arguments": r"""
        \set a one two 'th ree' "fo""ur" 'a\tb\101\x42\n\q'
        \set b :a:'a' -- no comment
        \set c
        \set d x \set e :d:"d":none:{?d} \\ RECORD(:'e');
        \set name f
        \set :name 6
        \set äö 7
        RECORD(:'a', :'b', :'c', :f, :äö);
    """,
    "nested": r"""
        \set inner 1
        \set outer ':inner + :inner'
        \set self ':self'
        \set two 'RECORD(1); RECORD(2)'
        \set nothing ''
        RECORD(:outer, :'outer');
        RECORD(:self);
        :two;
        :nothing;
    """,
    "gset": r"""
        \set b old
        SELECT 1 AS a, NULL AS b, 'x y' AS "C" \gset
        SELECT 2 AS a \gset p_
        RECORD(:a, :{?b}, :'C', :p_a, :ROW_COUNT);
        SELECT 3 AS a WHERE false \gset
        SELECT id AS a FROM t \gset
        SELECT 1 / 0 AS a \gset
        RECORD(:a);
        SELECT 4 AS a, 5, 6 AS z \gset
        RECORD(:a, :{?z});
        UPDATE t SET id = id + 10 WHERE id = 1 RETURNING id \gset
        DELETE FROM t WHERE false \gset
        SELECT count(*) AS again FROM t; \gset
        RECORD(:id, :again) \g
        \g
    """,
    "branches": r"""
        \set yes t
        \if :yes
          \if off
            RECORD(1);
            \set yes f
          \elif :none
            RECORD(2);
          \elif Y
            RECORD(3);
          \elif true
            RECORD(4);
          \else
            RECORD(5);
          \endif
        \else
          \if true
            RECORD(6);
          \endif
        \endif
        \if 1 = 1
          RECORD(7);
        \elif o
          RECORD(8);
        \else
          RECORD(9, :'yes');
        \endif
    """,
    "branches inside a statement": r"""
        RECORD(1,
        \if false
          2);
        \else
          3);
        \endif
        RECORD(4 -- comment
        \if true
          + 1
        \endif
        );
        RECORD(6)
        \if false
          ;
        \endif
        ::text || '7';
    """,
    "outcomes": r"""
        RECORD(:'LAST_ERROR_SQLSTATE');
        UPDATE t SET id = id;
        RECORD(:ERROR, :'SQLSTATE', :ROW_COUNT);
        INSERT INTO t VALUES (1);
        RECORD(:ERROR, :'SQLSTATE', :ROW_COUNT, :'LAST_ERROR_MESSAGE');
        BEGIN;
        RECORD(:ERROR, :'SQLSTATE', :ROW_COUNT, :'LAST_ERROR_SQLSTATE');
        COMMIT;
        SELECT 1 / 0 \; RECORD('skipped') \; RECORD('skipped');
        RECORD(:ERROR) \; RECORD(:ERROR) \; ;
        \set ON_ERROR_STOP on
        RECORD('before');
        SELECT 1 / 0;
        RECORD('after');
    """,
    "stop after gset": r"""
        \set ON_ERROR_STOP
        RECORD('before');
        SELECT 1 AS a WHERE false \gset
        RECORD('after');
    """,
    "splitting": r"""
        CREATE RULE r AS ON DELETE TO t DO INSTEAD (RECORD('rule;'); RECORD($a$;$$;$a$));
        CREATE PROCEDURE p() LANGUAGE sql BEGIN ATOMIC
          RECORD(1)::text UNION ALL SELECT CASE WHEN true THEN 'case' END;
          RECORD(2);
        END;;
        BEGIN; CALL p(); DELETE FROM t; END; /* ; /* ; */ ; */
        \echo it's only shown
        \pset null x \\ \timing off
        RECORD('no semicolon')
    """,
    "quit": r"""
        RECORD(1);
        \if true
          \q
        \endif
        RECORD(2);
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_same_as_psql(server, tmp_path, name):
    body = BODIES[name].replace("RECORD(", "INSERT INTO recorded (value) SELECT ROW(")
    actual_database, psql_database = create_database(server), create_database(server)
    load_scenario("-d", server.conninfo(actual_database),
                  write_scenario(tmp_path, f"{SETUP}\n-- @actor b\nSELECT 1;\n-- @actor a\n{body}"))
    subprocess.run([BINDIR / "psql", "-Xq", "-d", server.conninfo(psql_database), "-c", SETUP,
                    "-f", write_scenario(tmp_path, body, "body.sql")], capture_output=True)
    query = "SELECT value FROM recorded ORDER BY n"
    expected = server.run_sql(query, dbname=psql_database)
    assert expected and server.run_sql(query, dbname=actual_database) == expected


def test_warnings_have_a_location(server, tmp_path):
    path = write_scenario(tmp_path, "-- @actor a\n-- @actor b\nSELECT true AS ok WHERE false \\gset\nSELECT :ERROR;\n"
                          "\\if :ok\n\\endif\n")
    script = load_scenario("-d", server.conninfo(), path)["actors"][0]["script"]
    assert script[1]["warning"].startswith(
        f"{path}:3: \\gset needs one row, and the query returned none\nHINT")
    assert script[2]["sql"] == "SELECT true"
    assert script[3]["warning"].startswith(f'{path}:5: \\if needs true or false, and got ":ok"\nHINT')
