"""The proxy responds as the server does, finds bugs in each form of the protocol, and handles malformed input."""
import os
import subprocess
import sys

import pytest

from support.programs import ACCOUNTS, PROGRAMS, build_actor_flags, build_psql_command, build_update_sql
from support import BUILD

SEQUENCES_SCHEMA = ACCOUNTS + """
    CREATE TABLE notes (n int);
    CREATE TABLE children (parent int REFERENCES accounts DEFERRABLE INITIALLY DEFERRED);
    CREATE PROCEDURE commits_twice() LANGUAGE plpgsql AS $$BEGIN
        UPDATE accounts SET balance = balance + 1000; COMMIT; UPDATE accounts SET balance = balance + 1000;
    END$$;
"""
TRIVIAL_ACTOR = build_psql_command("SELECT 1")


@pytest.fixture(scope="module")
def direct_transcript(server, tmp_path_factory):
    """The transcript of message_sequences.py without the proxy."""
    path = tmp_path_factory.mktemp("direct") / "transcript"
    server.run_sql("CREATE DATABASE transcript")
    server.run_sql(SEQUENCES_SCHEMA, dbname="transcript")
    subprocess.run([sys.executable, PROGRAMS / "message_sequences.py", path], check=True, timeout=30, env={
        **os.environ, "PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "postgres",
        "PGDATABASE": "transcript"})
    return path.read_text().splitlines()


@pytest.mark.parametrize("role", ["actor", "setup command"])
def test_responses_match_a_direct_connection(workspace, server, direct_transcript, role):
    command = f"{sys.executable} -S {PROGRAMS / 'message_sequences.py'} transcript"
    workspace.write_schema(SEQUENCES_SCHEMA)
    if role == "actor":
        workspace.run("-d", server.conninfo(), *build_actor_flags(command, TRIVIAL_ACTOR), "--schedule", "a",
                      command="replay", status=0)
    else:
        workspace.run("-d", server.conninfo(), "--setup-command", build_psql_command(SEQUENCES_SCHEMA),
                      "--setup-command", command,
                      *build_actor_flags(TRIVIAL_ACTOR, TRIVIAL_ACTOR), setup=(), status=0)
    assert len(direct_transcript) > 150
    assert (workspace.directory / "transcript").read_text().splitlines() == direct_transcript


@pytest.mark.parametrize("setup, literal", [("SET standard_conforming_strings = off", r"'a\';b'"), ("", "'a;b'")])
def test_a_query_is_split_outside_its_literals(workspace, setup, literal):
    def build_transfer(source, target):
        return build_psql_command(setup, f"{build_update_sql(source)} AND {literal} <> ''; {build_update_sql(target)}")

    assert workspace.find_kinds(*build_actor_flags(build_transfer(1, 2), build_transfer(2, 1))) == ["deadlock"]


def test_vacuum_after_a_commit_in_the_same_query_fails(workspace):
    program = workspace.write_python("""
        from wire import *
        assert parse_fields(dict(Client().exchange(query('COMMIT; VACUUM accounts')))['E'])['C'] == '25001'
    """)
    assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR)) == []


def test_a_reset_restores_the_startup_encoding_within_a_query(workspace):
    program = workspace.write_python(r"""
        from wire import *
        assert dict(Client(client_encoding='LATIN1').exchange(query('RESET ALL; SELECT chr(233)')))['D'][6:] == b'\xe9'
    """)
    assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR)) == []


DEADLOCK_FORMS = {
    "batch": "c.exchange(build_statement('BEGIN') + build_statement(A) + build_statement(B) "
             "+ build_statement('COMMIT') + SYNC)",
    "pipeline with no BEGIN": "c.exchange(build_statement(A) + build_statement(B) + SYNC)",
    "one Query": "c.exchange(query(A + ';' + B))",
    "awaited Parse": """
c.fetch_value('BEGIN')
for sql in A, B:
    c.exchange(parse(sql) + describe('S') + FLUSH, 'n'); c.exchange(bind() + execute() + SYNC)
c.fetch_value('COMMIT')""",
    "binary parameters": """
c.exchange(parse('UPDATE accounts SET balance = 0 WHERE id = $1', 's', [23]) + SYNC)
c.exchange(b''.join(bind(int(id).to_bytes(4, 'big'), name='s', binary=True) + execute() for id in (a, b)) + SYNC)""",
    "portal": """
c.exchange(parse(f'SELECT FROM accounts WHERE id IN ({a}, {b}) ORDER BY id = {b} FOR UPDATE') + bind(portal='p')
           + execute('p', 1) + FLUSH, 'sE')
c.exchange(execute('p', 1) + SYNC)""",
    "cursor": """
c.fetch_value(f'BEGIN; DECLARE c CURSOR FOR SELECT FROM accounts ORDER BY id = {b} FOR UPDATE')
c.exchange(query('FETCH c')); c.exchange(query('FETCH c')); c.exchange(query('COMMIT'))""",
    "COPY": """
c.fetch_value('BEGIN')
for id in a, b:
    if c.exchange(query('COPY accounts FROM STDIN'), 'GZ')[-1][0] == 'G':
        c.exchange(build_message('d', f'1{id}\\t0\\n'.encode()) + build_message('c'))
c.exchange(query('ROLLBACK'))""",
}


@pytest.mark.parametrize("form", DEADLOCK_FORMS)
def test_a_deadlock_is_found_in_each_form(workspace, form):
    program = workspace.write_python("from wire import *; import sys\nc = Client(); a, b = sys.argv[1:]\n"
                                     f"A, B = f'{build_update_sql('{a}')}', f'{build_update_sql('{b}')}'\n"
                                     + DEADLOCK_FORMS[form])
    assert workspace.find_kinds(*build_actor_flags(f"{program} 1 2", f"{program} 2 1")) == ["deadlock"]
    assert workspace.find_kinds(*build_actor_flags(f"{program} 1 2", f"{program} 1 2")) == []


@pytest.mark.parametrize("send", ["query(SQL)", "build_statement(SQL) + SYNC"])
def test_an_autocommit_write_and_its_commit_are_two_steps(workspace, send):
    workspace.write_schema("CREATE TABLE seats (n int);")
    program = workspace.write_python("from wire import *\n"
                                     "SQL = 'INSERT INTO seats SELECT 1 WHERE NOT EXISTS (TABLE seats)'\n"
                                     f"Client().exchange({send})")
    assert workspace.find_kinds(*build_actor_flags(program, program), "--no-pauses", "--invariant",
                                "SELECT count(*) = 1 FROM seats") == ["invariant"]


def test_statements_with_parameters_are_paused_inside(workspace):
    program = workspace.write_python("""
        from wire import *; import sys
        Client().exchange(build_statement('INSERT INTO accounts VALUES ($1, 0), ($2, 0) ON CONFLICT (id) DO UPDATE '
                                    'SET balance = 1', *map(str.encode, sys.argv[1:])) + SYNC)
    """)
    assert workspace.find_kinds(*build_actor_flags(f"{program} 1 2", f"{program} 2 1")) == ["deadlock"]


def test_a_parse_that_waits_for_a_table_lock(workspace):
    reader = workspace.write_python("""
        from wire import *
        c = Client(); c.fetch_value('BEGIN'); c.fetch_value('SELECT FROM other')
        c.exchange(parse('SELECT * FROM accounts') + describe('S') + SYNC); c.exchange(bind() + execute() + SYNC)
        c.fetch_value('COMMIT')
    """)
    workspace.write_schema(ACCOUNTS + "CREATE TABLE other ();")
    locker = build_psql_command("BEGIN", "LOCK accounts", "LOCK other", "COMMIT")
    assert workspace.find_kinds(*build_actor_flags(reader, locker)) == ["deadlock"]


def test_authentication_negotiation_and_startup_parameters(workspace):
    program = workspace.write_python("""
        from wire import *
        login_error = Client(password='wrong').startup_responses[-1]
        assert login_error[0] == 'E' and parse_fields(login_error[1])['C'] == '28P01'
        assert parse_fields(Client(version=2 << 16).startup_responses[-1][1])['C'] == '08P01'
        newer = Client(version=3 << 16 | 2, **{'_pq_.x': 'y'})
        assert newer.startup_responses[0] == ('v', b'\\0\\3\\0\\0\\0\\0\\0\\1_pq_.x\\0')
        assert newer.fetch_value('SELECT 1') == '1'
        plain = open_socket()
        for code in 80877104, 80877103:
            plain.sendall(struct.pack('!II', 8, code))
            assert plain.recv(1) == b'N'
        c = Client(connection=plain, user='any', database='other', TimeZone='Asia/Tokyo', client_encoding='LATIN1',
                   options=r'-c search_path=a,\\ b --work-mem=5MB -cgeqo=off')
        names = 'TimeZone search_path work_mem geqo client_encoding'.split()
        assert [c.fetch_value('SHOW ' + name) for name in names] == ['Asia/Tokyo', 'a, b', '5MB', 'off', 'LATIN1']
        listeners = [line.split()[1] for line in open('/proc/net/tcp') if line.split()[3] == '0A']
        port = '%04X' % int(os.environ['PGPORT'])
        assert [address for address in listeners if address.endswith(port)] == ['0100007F:' + port]
        print(os.environ['PGPASSWORD'], file=open('passwords', 'a'))
    """)
    for _ in range(2):
        assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR)) == []
    passwords = set((workspace.directory / "passwords").read_text().split())
    assert len(passwords) == 2 and all(len(password) >= 32 for password in passwords)


def test_a_reused_backend_has_no_session_state(workspace):
    program = workspace.write_python("""
        from wire import *
        for attempt in range(3):
            c = Client()
            assert c.fetch_value("SELECT current_setting('work_mem') || (current_setting('my.own', true) IS NULL)") \\
                == '4MBtrue'
            c.fetch_value("SET work_mem = '9MB'; PREPARE p AS SELECT; CREATE TEMP TABLE t ()")
            if attempt:
                c.fetch_value("SET my.own = 1")
            c.exchange(build_message('X'))
    """)
    assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR)) == []


def test_a_cancel_request_ends_a_statement(workspace):
    program = workspace.write_python("""
        from wire import *; import select
        c = Client(); key = dict(c.startup_responses)['K']
        c.socket.sendall(query('SELECT pg_sleep(600)'))
        while not select.select([c.socket], [], [], 0.02)[0]:
            open_socket().sendall(struct.pack('!II', 16, 80877102) + key)
        assert parse_fields(dict(c.exchange(b''))['E'])['C'] == '57014'
    """)
    assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR)) == []


def test_malformed_bytes_close_that_connection_and_roll_it_back(workspace):
    program = workspace.write_python(f"""
        from wire import *
        for data in [b'Q\\0\\0\\0\\3', b'Q\\x7f\\xff\\xff\\xff', b'\\0\\0\\0\\0\\4', build_message('?'),
                     build_message('Q', b'x'), build_message('p', b'\\0'),
                     build_message('B', b'\\0\\0\\0\\0\\0\\1\\0\\0\\0\\x09x'), build_message('D', b'X\\0'),
                     build_message('P', b'\\0\\0\\xff\\xff'), build_message('S', b'x'), build_message('E', b'\\0')]:
            c = Client()
            c.exchange(build_statement({build_update_sql(1)!r}) + FLUSH, 'C')
            [(kind, body)] = c.exchange(data + SYNC)
            assert (kind, parse_fields(body)['S'], parse_fields(body)['C']) == ('E', 'FATAL', '08P01'), data
        for data in b'GET / HTTP/1.1\\r\\n\\r\\n', b'\\0\\0\\0\\0', build_message('', b'\\0\\3\\0\\0user'):
            invalid_client = open_socket(); invalid_client.sendall(data)
            assert b'08P01' in open(invalid_client.detach(), 'rb').read()
        idle_connection = open_socket()
        Client().socket.sendall(query({build_update_sql(1)!r})[:-3])
    """)
    assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR), "--invariant",
                                "SELECT sum(balance) = 200 FROM accounts") == []


def test_mutated_message_sequences_do_not_break_the_proxy(workspace):
    program = workspace.write_python(f"""
        from wire import *; import random
        random.seed(1)
        messages = [query({build_update_sql(1)!r}), query('BEGIN; SELECT 1; COMMIT'), query('COPY accounts FROM STDIN'),
                    SYNC, SYNC, FLUSH, parse('SELECT $1', 's', [1700]), bind(bytes(8), name='s', binary=True),
                    execute(), describe('S', 's'), close('S', 's'), build_statement('SELECT 1/0'),
                    build_statement('BEGIN'), build_message('c'), build_message('d', b'1'),
                    build_statement('COPY accounts FROM STDIN'), build_message('f', b'\\0')]
        for _ in range(300):
            data = bytearray(b''.join(random.choices(messages, k=8)))
            if random.random() < 0.5:
                data[random.randrange(len(data))] = random.randrange(256)
            c = Client(); c.socket.sendall(data); c.socket.shutdown(socket.SHUT_WR); c.input.read()
        assert Client().fetch_value('SELECT 1') == '1'
    """)
    workspace.run(*build_actor_flags(program, TRIVIAL_ACTOR), "--schedule", "a", command="replay", status=0)


def test_the_codec_on_mutated_messages():
    subprocess.run([BUILD / "tests/pg/wire/fuzz_wire", "20000"], check=True)


def test_large_messages_in_both_directions(workspace):
    program = workspace.write_python("""
        from wire import *
        c = Client(); value = b'x' * 20_000_000
        assert dict(c.exchange(build_statement('SELECT $1::text', value) + SYNC))['D'][6:] == value
        c.exchange(query('COPY accounts FROM STDIN'), 'G')
        rows = b''.join(build_message('d', b'%d\\t0\\n' % n) for n in range(3, 50_003))
        assert dict(c.exchange(rows + build_message('c')))['C'] == b'COPY 50000\\0'
    """)
    assert workspace.find_kinds(*build_actor_flags(program, TRIVIAL_ACTOR)) == []
