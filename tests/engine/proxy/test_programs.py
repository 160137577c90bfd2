"""Programs as actors: verdicts, reports, and programs that fail."""
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from support.check import get_kinds
from support.programs import ACCOUNTS, build_actor_flags, build_psql_command, build_update_sql, get_finding_kinds
from support import BINDIR, PGTANGLE, Server, wait_until

DEADLOCKING_ACTORS = build_actor_flags(build_psql_command("BEGIN", build_update_sql(1), build_update_sql(2), "COMMIT"),
                                       build_psql_command("BEGIN", build_update_sql(2), build_update_sql(1), "COMMIT"))
INCREMENT = build_psql_command(build_update_sql(1))
WITHDRAW = """
    from wire import *; import sys
    c = Client()
    balance = int(c.fetch_value('SELECT balance FROM accounts WHERE id = 1'))
    if balance < 80:
        sys.exit('refused')
    c.fetch_value('UPDATE accounts SET balance = balance - 80 WHERE id = 1')
    print('paid')
"""
NO_OVERDRAFT = ("--invariant", "SELECT min(balance) >= 0 FROM accounts")


def test_a_finding_shows_output_and_its_replay_command_shows_it_again(workspace):
    program = workspace.write_python(WITHDRAW)
    text = workspace.run(*build_actor_flags(program, program), *NO_OVERDRAFT, status=1).stdout
    assert len(re.findall(r"exits with status 0, and prints:\s+paid", text)) == 2
    replay = shlex.split(re.search(r"Replay: pgtangle replay (.*)", text)[1])
    assert "is broken" in workspace.run(*replay, command="replay", setup=(), status=1).stdout


def test_a_notification_is_ordered_against_the_steps_of_a_listener(workspace):
    listener = workspace.write_python("""
        from wire import *
        c = Client()
        c.exchange(query('LISTEN jobs'))
        assert not any(kind == 'A' for kind, _ in c.exchange(query('SELECT * FROM accounts')))
    """)
    assert workspace.find_kinds(*build_actor_flags(listener, build_psql_command("NOTIFY jobs"))) == ["error"]


def test_an_exit_status_that_no_serial_order_has_is_an_error(workspace):
    reader = workspace.write_python("""
        from wire import *
        c = Client()
        assert sum(int(c.fetch_value(f'SELECT balance FROM accounts WHERE id = {id}')) for id in (1, 2)) == 200
    """)
    transfer = build_psql_command(build_update_sql(1) + ";" + build_update_sql(2, -10))
    assert workspace.find_kinds(*build_actor_flags(reader, transfer)) == ["error"]


RETRYING = """
    from wire import *; import sys
    for attempt in range(int(sys.argv[1])):
        c = Client()
        try:
            c.fetch_value('BEGIN ISOLATION LEVEL REPEATABLE READ')
            if int(c.fetch_value('SELECT balance FROM accounts WHERE id = 1')) < 80:
                sys.exit('refused')
            c.fetch_value('UPDATE accounts SET balance = balance - 80 WHERE id = 1')
            c.fetch_value('COMMIT')
            sys.exit()
        except RuntimeError:
            c.exchange(build_message('X'))
    sys.exit('gave up')
"""


def test_a_failure_counts_unless_it_is_retried(workspace):
    program = workspace.write_python(RETRYING)
    [finding] = workspace.run_json(*build_actor_flags(f"{program} 1", f"{program} 1"))["findings"]
    assert (finding["kind"], finding["sqlstate"]) == ("error", "40001")
    assert workspace.find_kinds(*build_actor_flags(f"{program} 2", f"{program} 2"), *NO_OVERDRAFT) == []


def test_a_handled_error_is_a_note(workspace):
    program = workspace.write_python(RETRYING.replace("sys.exit('gave up')", "")) + " 1"
    report = workspace.run_json(*build_actor_flags(program, program))
    assert get_finding_kinds(report) == [] and "handled_error" in get_kinds(report, "notes")


def test_isolation_replaces_a_programs_levels(workspace):
    program = workspace.write_python(RETRYING) + " 2"
    assert workspace.find_kinds(*build_actor_flags(program, program), *NO_OVERDRAFT, "--isolation",
                                "read-committed") == ["invariant"]


def test_the_search_uses_the_overriding_isolation_level(workspace):
    reader = workspace.write_python("""
        from wire import *
        c = Client(); c.fetch_value('BEGIN ISOLATION LEVEL REPEATABLE READ')
        _, second, third = [c.fetch_value('SELECT balance FROM accounts WHERE id = 1') for _ in range(3)]
        assert second == third
    """)
    assert workspace.find_kinds(*build_actor_flags(reader, INCREMENT), "--isolation", "read-committed") == ["error"]


def test_the_role_survives_discard_all(workspace):
    workspace.write_schema(ACCOUNTS + "CREATE ROLE clerk; GRANT ALL ON accounts TO clerk;")
    program = workspace.write_python("""
        from wire import *
        c = Client(); c.fetch_value('DISCARD ALL')
        assert c.fetch_value('SELECT current_user') == 'clerk'
    """)
    assert workspace.find_kinds(*build_actor_flags(program, INCREMENT), "--role", "clerk") == []


def test_closing_a_connection_frees_its_locks(workspace):
    holder = build_psql_command("SELECT pg_advisory_lock(1)", "BEGIN", build_update_sql(1))
    assert workspace.find_kinds(*build_actor_flags(holder, holder), "--invariant",
                                "SELECT sum(balance) = 200 FROM accounts") == []


def test_unlock_all_is_a_step_where_it_frees_a_lock(workspace):
    workspace.write_schema(ACCOUNTS + "CREATE TABLE losers (n int);")
    holder = build_psql_command("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock_all()")
    try_locker = build_psql_command("INSERT INTO losers SELECT 1 WHERE NOT pg_try_advisory_xact_lock(1)")
    assert workspace.find_kinds(*build_actor_flags(holder, try_locker), "--invariant",
                                "SELECT count(*) = 0 FROM losers") == ["invariant"]


def test_a_program_that_waits_for_its_own_other_connection_is_stuck(workspace):
    program = workspace.write_python(f"""
        from wire import *
        first, second = Client(), Client()
        first.fetch_value('BEGIN'); first.fetch_value({build_update_sql(1)!r})
        second.fetch_value({build_update_sql(1)!r})
    """)
    assert workspace.find_kinds(*build_actor_flags(program, build_psql_command("SELECT 1"))) == ["stuck"]


def test_statements_on_several_connections_at_once(workspace):
    program = workspace.write_python(f"""
        from wire import *; import random, threading
        statements = {[build_update_sql(1), build_update_sql(2)]}
        threads = [threading.Thread(target=lambda sql=sql: Client().fetch_value(sql)) for sql in statements]
        random.shuffle(threads)
        [thread.start() for thread in threads]
    """)
    report = workspace.run_json(*build_actor_flags(program, INCREMENT), "--invariant",
                                "SELECT sum(balance) = 230 FROM accounts")
    # own_order: the program's concurrent statements ran in one fixed order among themselves.
    assert get_finding_kinds(report) == [] and "own_order" in get_kinds(report, "scope")


def test_a_program_that_changes_the_schema(workspace):
    program = workspace.write_python("""
        from wire import *
        c = Client()
        c.fetch_value('CREATE TABLE made AS SELECT 1 AS n')
        assert c.fetch_value('SELECT n FROM made') == c.fetch_value('SELECT n FROM made')
    """)
    assert workspace.find_kinds(
        *build_actor_flags(program, build_psql_command("UPDATE made SET n = 2") + " || " + INCREMENT)) == ["error"]


def test_the_timeline_has_values_and_locations_and_no_driver_queries(workspace):
    program = workspace.write_python(r"""
        from wire import *; import sys
        c = Client()
        c.fetch_value('SET extra_float_digits = 3')
        c.fetch_value('BEGIN'); c.fetch_value('SELECT version()'); c.fetch_value('ROLLBACK')
        c.fetch_value('BEGIN'); c.fetch_value('SELECT count(*) FROM pg_catalog.pg_type')
        for id, tags in zip(sys.argv[1:], ["file='app%2Fpay.py%3A12',route='%2Fpay'", 'line:/app/pay.rb:34:in pay']):
            c.exchange(parse(f'UPDATE accounts SET balance = 0 WHERE id = $1 AND $2 <> $3 /*{tags}*/',
                             types=[20, 25, 25])
                       + bind(int(id).to_bytes(8, 'big'), b"it's", b'\x1b[2J', binary=True) + execute() + SYNC)
        c.fetch_value('COMMIT')
    """)
    text = workspace.run(*build_actor_flags(f"{program} 1 2", f"{program} 2 1"), status=1).stdout
    assert "WHERE id = 2 AND 'it''s' <>" in text and "pay.py:12" in text and "pay.rb:34" in text
    assert text.count("BEGIN") == 2 and not re.search("extra_float|version|pg_type|\x1b|%2F", text)


def test_binary_parameters_are_decoded_to_the_same_values(workspace, server):
    program = workspace.write_python("""
        import psycopg, uuid
        from datetime import *; from decimal import Decimal as D; from psycopg.types.json import Jsonb
        from psycopg.types.numeric import Float4
        values = [True, -3, 70000, -2**63, 0.1, -1e300, float('nan'), Float4(0.1), D('-12.340'), D('0.00005'), D(0),
                  D('100000000'), D('NaN'), D('12345.678901'), "a\\\\'b", b'\\0\\xff', uuid.uuid4(), date(1999, 12, 31),
                  time(1, 2, 3, 400), time(0, 0, 10), datetime(1969, 7, 20, 20, 17, 40, 5), timedelta(-1, 5),
                  datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=2))), Jsonb({'a': [1]}), [[1, 2], [None, 4]],
                  ['a b', '', 'null', 'x"y'], [date(2020, 2, 29)]]
        with psycopg.connect() as db:
            for value in values:
                answer = db.execute('SELECT (%b)::text FROM accounts LIMIT 1', [value]).fetchone()[0]
                print(answer, file=open('answers', 'a'))
    """)
    report = workspace.run_json(*build_actor_flags(program, build_psql_command("SELECT 1")), "--schedule", "a",
                                command="replay")
    displayed_sql = [row["sql"].split(" FROM")[0] for row in report["timeline"] if "::text" in row["sql"]]
    assert len(displayed_sql) == 27 and sum("\\x" in sql for sql in displayed_sql) == 1
    with server.connect() as connection:
        connection.execute("SET TimeZone = UTC")
        replayed_values = [connection.execute(sql).fetchone()[0] for sql in displayed_sql]
    assert replayed_values == (workspace.directory / "answers").read_text().splitlines()[:27]


def test_a_long_pause_in_a_transaction_is_a_note(workspace):
    def make_sleeping_actor(*statements):
        return build_psql_command("BEGIN", *statements, r"\! sleep 0.3", "COMMIT")

    [note] = workspace.run_json(*build_actor_flags(make_sleeping_actor(build_update_sql(1)),
                                                   build_psql_command(build_update_sql(2))), status=0)["notes"]
    assert note["kind"] == "long_transaction" and "accounts(id=1) FOR NO KEY UPDATE" in note["message"]
    assert workspace.run_json(*build_actor_flags(make_sleeping_actor("TABLE accounts"), build_psql_command("SELECT 1")),
                              status=0)["notes"] == []


@pytest.mark.parametrize("command, expected_text", [
    ("echo no route to the database >&2", "never connected.*\nno route to the database"),
    ("no-such-program", "status 127:\n.*not found"),
    ("PGPASSWORD=wrong " + INCREMENT, "never connected.*\n.*use the one in PGPASSWORD"),
    (build_psql_command("SELECT FROM absent"), 'every serial order, with status 1:\n.*"absent" does not exist'),
    (build_psql_command("SELECT FROM absent") + " || true", 'every serial order: relation "absent" does not exist'),
    (INCREMENT + "; kill -SEGV $$", "every serial order, with status 139"),
])
def test_a_program_that_always_fails_is_rejected(workspace, command, expected_text):
    assert re.search(expected_text, workspace.expect_error(*build_actor_flags(INCREMENT, command)))


@pytest.mark.parametrize("flags, expected_text", [
    (["--actor", INCREMENT], "only one actor"),
    ([*DEADLOCKING_ACTORS, "--actor", " "], "the command is empty"),
    ([*DEADLOCKING_ACTORS, "--retry", "3"], "--retry"),
    ([*DEADLOCKING_ACTORS, "--service", "true"], "--service and --ready must be given together"),
    ([*DEADLOCKING_ACTORS, "--late-work", "1"], "there is no --service"),
    ([*DEADLOCKING_ACTORS, "--late-work", "soon"], "is not a time"),
    ([*DEADLOCKING_ACTORS, "--setup-command", ""], "is empty"),
    ([*DEADLOCKING_ACTORS, "--setup-command", "echo broken >&2; exit 4"], "status 4:\nbroken"),
    ([*DEADLOCKING_ACTORS, "listed.spec"], "permutation"),
    ([*DEADLOCKING_ACTORS, "--name", " "], "--name is empty"),
])
def test_bad_usage(workspace, flags, expected_text):
    workspace.write("listed.spec", "session ana\nstep one { SELECT 1; }\npermutation one\n")
    assert expected_text in workspace.expect_error(*flags)


def test_a_setup_command_runs_once_and_before_the_files(workspace):
    workspace.write("rows.sql", "INSERT INTO accounts VALUES (1, 0), (2, 0);\n-- @invariant any\nSELECT true;\n")
    command = build_psql_command("CREATE TABLE accounts (id int PRIMARY KEY, balance int)") + " && echo >>ran"
    assert workspace.find_kinds("--setup-command", command, "rows.sql", *DEADLOCKING_ACTORS, setup=()) == ["deadlock"]
    assert (workspace.directory / "ran").read_text() == "\n"


def test_every_connection_variable_points_to_the_proxy(workspace):
    workspace.variables.update(PGHOSTADDR="no address", PGSERVICE="absent", PGSSLMODE="require", DATABASE_URL="none")
    by_url = f'env -i {INCREMENT} "$DATABASE_URL"'
    by_jdbc_url = f'env -i {INCREMENT} "${{JDBC_DATABASE_URL#jdbc:}}"'
    assert workspace.find_kinds(*build_actor_flags(INCREMENT, by_url, by_jdbc_url)) == []


def test_a_program_that_behaves_differently_each_time_is_incomplete(workspace):
    program = workspace.write_python("""
        from wire import *
        with open('count', 'a') as count:
            count.write('x'); n = count.tell()
        Client().fetch_value(f'UPDATE accounts AS run{n} SET balance = 0')
    """)
    assert "behave differently" in workspace.run(*build_actor_flags(program, INCREMENT), status=3).stdout


def find_marked_processes(marker):
    """Returns the /proc directories of the processes whose first argument is `marker`."""
    def has_marker(process):
        try:
            return marker.encode() in (process / "cmdline").read_bytes().split(b"\0")[1:2]
        except OSError:
            return False

    return [process for process in Path("/proc").glob("[0-9]*") if has_marker(process)]


def test_a_program_that_hangs_is_incomplete_and_is_terminated(workspace):
    marker = f"600.{os.getpid()}1"
    hanging = f"trap '' TERM; {INCREMENT}; sleep {marker}; true"
    text = workspace.run(*build_actor_flags(INCREMENT, hanging), "--timeout", 6, status=3).stdout
    assert "b had neither sent" in text and not find_marked_processes(marker)


def test_no_child_outlives_the_check(workspace):
    marker = f"600.{os.getpid()}2"
    assert workspace.find_kinds(*build_actor_flags(f"sleep {marker} & setsid sleep {marker} & {INCREMENT}",
                                                   INCREMENT)) == []
    assert not find_marked_processes(marker)


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_no_child_outlives_a_signal(workspace, name):
    marker = f"600.{os.getpid()}3"
    command = [PGTANGLE, "check", "--pg-bindir", BINDIR,
               *build_actor_flags(f"setsid sleep {marker} & sleep {marker}", "true")]
    with subprocess.Popen(command) as process:
        wait_until(lambda: len(find_marked_processes(marker)) == 2)
        process.send_signal(signal.Signals[name])
    wait_until(lambda: not find_marked_processes(marker))


def test_long_output_is_truncated(workspace):
    text = workspace.expect_error(*build_actor_flags(INCREMENT, "yes | head -c 50000000 >&2; echo the end >&2"))
    assert "the end" in text and len(text) < 5000


def test_a_server_that_requires_a_password(workspace):
    with Server(deadlock_timeout="20ms") as server:
        server.run_sql("CREATE ROLE \"the app\" LOGIN CREATEDB PASSWORD 'secret'")
        (server.data / "pg_hba.conf").write_text("host all postgres 127.0.0.1/32 trust\n"
                                                 "host all all 127.0.0.1/32 scram-sha-256\n")
        server.stop("fast")
        server.start()
        server_flags = ("-d", server.conninfo(user="'the app'") + " password=secret")
        assert workspace.find_kinds(*server_flags, *DEADLOCKING_ACTORS) == ["deadlock"]
        without_password = f'! env | grep -q =.*secret && {INCREMENT} "$DATABASE_URL"'
        assert workspace.find_kinds(*server_flags, *build_actor_flags(without_password, INCREMENT)) == []
        create_database = ("--setup-command", build_psql_command("CREATE DATABASE other"))
        assert workspace.find_kinds(*server_flags, *create_database, *DEADLOCKING_ACTORS) == ["deadlock"]
        workspace.write("readers.sql", "-- @actor a\n-- @actor b\nSELECT 1;\n")
        assert "would outlive" in workspace.expect_error(*server_flags, *create_database, "readers.sql",
                                                         command="stress")
        databases = server.run_sql("SELECT datname FROM pg_database")
        assert sorted(databases) == [("postgres",), ("template0",), ("template1",)]


POLLER = """
    from wire import *
    client = Client()
    while client.fetch_value("SELECT pg_try_advisory_lock(%s)") == "f":
        pass
    balance = client.fetch_value("SELECT balance FROM accounts WHERE id = 1")
    client.fetch_value(f"UPDATE accounts SET balance = {balance} - 1 WHERE id = 1")
"""


def test_polling_for_a_lock_yields_to_the_holder(workspace):
    poller = workspace.write_python(POLLER % 1)
    report = workspace.run_json(*build_actor_flags(poller, poller))
    assert get_finding_kinds(report) == [] and "polls" in get_kinds(report, "scope")
    assert workspace.find_kinds(*build_actor_flags(poller,
                                                   workspace.write_python(POLLER % 2, "other.py"))) == ["anomaly"]


@pytest.mark.parametrize("statements", [
    '[f"UPDATE accounts SET balance = 1 WHERE id = {key}" for key in keys]',
    '["INSERT INTO accounts VALUES (%d, 0), (%d, 0) ON CONFLICT DO NOTHING" % keys]'], ids=["one by one", "batch"])
def test_a_varying_key_order_is_incomplete(workspace, statements):
    key_writer = workspace.write_python(f"""
        from wire import *
        print(file=open("starts", "a"), flush=True)
        client, keys = Client(), (1, 2) if os.path.getsize("starts") % 2 else (2, 1)
        for sql in {statements}:
            client.fetch_value(sql)
    """)
    other_writer = build_psql_command("TABLE accounts", build_update_sql(2, 0), build_update_sql(1, 0))
    report = workspace.run_json(*build_actor_flags(key_writer, other_writer), status=3)
    assert "keys in another order" in report["interruption"]


# Without a fixed seed, both actors have one order for their first `argv[2]` processes, and then both the other.
SET_WRITER = """
    from wire import *; import sys
    with open(sys.argv[1], "a") as starts:
        starts.write("x"); start_count = starts.tell()
    keys = {"1", "2"} if "PYTHONHASHSEED" in os.environ else "12" if start_count <= int(sys.argv[2]) else "21"
    client = Client()
    for sql in ["BEGIN", *(f"UPDATE accounts SET balance = 1 WHERE id = {key}" for key in keys), "COMMIT"]:
        client.fetch_value(sql)
"""


@pytest.mark.parametrize("equal_count", [1, 5], ids=["during the search", "after it"])
def test_a_varying_key_order_is_searched_with_fixed_hash_seeds(workspace, monkeypatch, equal_count):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    program = workspace.write_python(SET_WRITER)
    # A compound command is never started from a process snapshot, which would skip the count.
    flags = build_actor_flags(*(f"true && {program} {name} {equal_count}" for name in "ab"))
    [finding] = workspace.run_json(*flags, status=1)["findings"]
    assert (finding["kind"], finding["confirmed"]) == ("deadlock", True) and "hash-seed=" in finding["schedule"]
    assert get_kinds(workspace.run_json(*flags, "--schedule", finding["schedule"], command="replay")) == ["deadlock"]


def test_a_nowait_retry_loop_yields_to_the_holder(workspace):
    retrier = workspace.write_python("""
        from wire import *
        client = Client()
        while True:
            try:
                client.fetch_value("BEGIN")
                balance = client.fetch_value("SELECT balance FROM accounts WHERE id = 1 FOR UPDATE NOWAIT")
                break
            except RuntimeError:
                client.fetch_value("ROLLBACK")
        client.fetch_value(f"UPDATE accounts SET balance = {balance} - 1 WHERE id = 1; COMMIT")
    """)
    report = workspace.run_json(*build_actor_flags(retrier, retrier))
    assert get_finding_kinds(report) == [] and "polls" in get_kinds(report, "scope")


@pytest.mark.parametrize("exit_value, expected", [(0, []), ("taken", ["error"]), ("internal error", ["error"])])
def test_a_caught_error_is_handled_only_if_the_program_succeeds(workspace, exit_value, expected):
    signup = workspace.write_python(f"""
        from wire import *
        client = Client()
        if client.fetch_value("SELECT id FROM accounts WHERE id = 3"):
            raise SystemExit("taken")
        try:
            client.fetch_value("INSERT INTO accounts VALUES (3, 0)")
        except RuntimeError:
            raise SystemExit({exit_value!r})
    """)
    assert workspace.find_kinds(*build_actor_flags(signup, signup)) == expected
