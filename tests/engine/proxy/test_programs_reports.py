"""How a finding of programs names the code, the connections and the failures behind it."""
import html

import pytest

from support.programs import build_actor_flags, build_psql_command, build_update_sql, get_finding_kinds

TRANSFER = """\
    import sys
    import psycopg2

    connection = psycopg2.connect("")


    def run_query(sql, *values):
        connection.cursor().execute(sql, values)


    def transfer(source, target):
        run_query("SELECT count(*) FROM accounts")
        run_query("UPDATE accounts SET balance = balance - 1 WHERE id = %s", source)
        run_query("UPDATE accounts SET balance = balance + 1 WHERE id = %s", target)
        connection.commit()


    transfer(*sys.argv[1:])
"""
INSERT_IF_ABSENT = """\
    import threading
    import psycopg2


    def insert_if_absent():
        connection = psycopg2.connect("")
        cursor = connection.cursor()
        cursor.execute("SELECT 1 FROM accounts WHERE id = 3")
        if not cursor.fetchone():
            cursor.execute("SAVEPOINT before_insert")
            try:
                cursor.execute("INSERT INTO accounts VALUES (3, 0)")
            except psycopg2.Error:
                cursor.execute("ROLLBACK TO before_insert")
                raise
        connection.commit()


"""


def write_transfer_actors(workspace, program=TRANSFER):
    command = workspace.write_python(program, "transfer.py")
    return build_actor_flags(f"{command} 1 2", f"{command} 2 1")


def test_locations_name_the_callers_of_a_query_wrapper(workspace):
    report = workspace.run_json(*write_transfer_actors(workspace), "--name=Transfers")

    [finding] = report["findings"]
    assert report["scenario"] == "Transfers"
    assert [tuple(location.values()) for location in finding["locations"]] == [
        ("transfer.py", 13, "transfer"), ("transfer.py", 14, "transfer"),
        ("transfer.py", 8, "run_query"), ("transfer.py", 18, "<module>")]
    assert {row["function"] for row in finding["timeline"] if row["sql"].startswith("UPDATE")} == {"transfer"}


@pytest.mark.parametrize("output_format", ["text", "junit", "html"])
def test_each_format_has_the_title_and_the_call_stack(workspace, output_format):
    output = workspace.run(*write_transfer_actors(workspace), "--format", output_format, "--name=Opposite <transfers>",
                           status=1).stdout

    assert "Opposite <transfers>" in html.unescape(output)
    assert "a: transfer.py:14 in transfer, from transfer.py:18 in " in output
    assert "pgtangle_hooks" not in output


def test_a_failure_after_a_deadlock_is_not_a_second_finding(workspace):
    program = TRANSFER.replace("    transfer(*sys.argv[1:])", """\
    try:
        transfer(*sys.argv[1:])
    except psycopg2.Error:
        connection.rollback()
        run_query("INSERT INTO accounts VALUES (1, 0)")""")
    flags = write_transfer_actors(workspace, program)

    assert workspace.find_kinds(*flags) == ["deadlock"]
    assert workspace.find_kinds(*flags, "--allow=deadlock") == ["error"]


@pytest.mark.parametrize("call", ["insert_if_absent()", "threading.Thread(target=insert_if_absent).start()"])
def test_a_crash_is_not_handled(workspace, call):
    command = workspace.write_python(f"{INSERT_IF_ABSENT}    {call}\n")

    report = workspace.run_json(*build_actor_flags(command, command))

    assert get_finding_kinds(report) == ["error"]
    assert "handled" not in str(report).replace(str(workspace.directory), "")


def test_two_connections_of_one_actor_are_numbered(workspace):
    command = workspace.write_python(f"""\
        import psycopg2
        first, second = psycopg2.connect(""), psycopg2.connect("")
        first.cursor().execute("{build_update_sql(1)}")
        second.cursor().execute("{build_update_sql(1)}")
    """)

    [finding] = workspace.run_json(*build_actor_flags(command, build_psql_command("SELECT 1")))["findings"]

    assert [row["connection"] for row in finding["timeline"] if row["actor"] == "a"] == [1, 1, 2, 2]
    assert finding["timeline"][-1]["outcome"] == "waits for another connection of a"
    assert [location["line"] for location in finding["locations"]] == [3, 4]


def test_a_note_on_results_shows_the_result(workspace):
    reader = build_psql_command("SELECT balance FROM accounts WHERE id = 1",
                                "SELECT balance FROM accounts WHERE id = 2")

    output = workspace.run(
        *build_actor_flags(reader, build_psql_command(f"{build_update_sql(1, -10)}; {build_update_sql(2)}")),
        status=0).stdout

    assert "NOTE" in output and "This order returns balance=" in output


PYTHON_TRACEBACK = """\
Traceback (most recent call last):
  File "/app/shop.py", line 3, in buy
    order.save()
    ^^^^^^^^^^^^
""" + """\
  File "/usr/lib/python3/dist-packages/django/db/utils.py", line 84, in _execute
    return self.cursor.execute(sql, params)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
""" * 40 + "IntegrityError: duplicate key\n"
NODE_TRACEBACK = """\
/app/node_modules/pg/lib/client.js:545
          Error.captureStackTrace(err);
                ^

error: duplicate key
    at /app/node_modules/pg/lib/client.js:545:17
    at process.processTicksAndRejections (node:internal/process/task_queues:105:5)
    at async buy (/app/shop.js:3:5)
    at async Layer.handle (/app/node_modules/router/layer.js:1:1) {
  code: '23505',
  hint: undefined,
  routine: '_bt_check_unique'
}

Node.js v26.0.0
"""
RUBY_TRACEBACK = """\
/var/lib/gems/3.1.0/gems/pg-1.4/lib/pg.rb:672:in `exec_params': duplicate key (PG::UniqueViolation)
\tfrom /var/lib/gems/3.1.0/gems/pg-1.4/lib/pg.rb:671:in `block in exec'
\tfrom shop.rb:3:in `buy'
"""
JAVA_TRACEBACK = """\
org.postgresql.util.PSQLException: duplicate key
\tat org.postgresql.core.v3.QueryExecutorImpl.execute(QueryExecutorImpl.java:368)
\tat shop.Shop.buy(Shop.java:3)
\tat java.base/java.lang.Thread.run(Thread.java:840)
"""


@pytest.mark.parametrize("output, expected", [
    (PYTHON_TRACEBACK, 'Traceback (most recent call last):\n  File "/app/shop.py", line 3, in buy\n    order.save()\n'
                       "IntegrityError: duplicate key"),
    (NODE_TRACEBACK, "error: duplicate key\n    at async buy (/app/shop.js:3:5) {\n  code: '23505',\n"
                     "  routine: '_bt_check_unique'\n}"),
    (RUBY_TRACEBACK, "duplicate key (PG::UniqueViolation)\n\tfrom shop.rb:3:in `buy'"),
    (JAVA_TRACEBACK, "org.postgresql.util.PSQLException: duplicate key\n\tat shop.Shop.buy(Shop.java:3)"),
    ("".join(f"line {number}\n" for number in range(100)),
     "\n".join([*(f"line {number}" for number in range(15)), "... 71 more lines",
                *(f"line {number}" for number in range(86, 100))])),
], ids=["Python", "Node.js", "Ruby", "Java", "long"])
def test_a_traceback_keeps_the_frames_of_the_application(workspace, output, expected):
    (workspace.directory / "output.txt").write_text(output)

    errors = workspace.expect_error(*build_actor_flags("true", "true"), "--setup-command", "cat output.txt >&2; exit 1")

    assert f":\n{expected}\nHINT" in errors
