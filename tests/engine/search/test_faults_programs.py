"""--fault with programs and services."""
import shlex

import pytest

from support.programs import build_actor_flags, build_psql_command, build_update_sql
from support import BUILD, ROOT

SCHEMA = """
    CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
    CREATE TABLE requests (id text PRIMARY KEY);
    CREATE TABLE jobs (id int PRIMARY KEY, run_count int DEFAULT 0);
    INSERT INTO accounts VALUES (1, 100), (2, 100);
    INSERT INTO jobs VALUES (1), (2);
"""

# `run` raises EOFError when the connection drops, and RuntimeError for an SQL error.
CONNECTION = """
import sys
from wire import *
class Connection:
    def __init__(self):
        self.client = Client()
    def run(self, sql):
        responses = dict(self.client.exchange(build_statement(sql) + SYNC if 'EXTENDED' in os.environ else query(sql)))
        if 'Z' not in responses:
            raise EOFError
        if 'E' in responses:
            raise RuntimeError(parse_fields(responses['E'])['C'])
        return responses['D'][6:].decode() if 'D' in responses else None
def retry(operation):
    for _ in range(3):
        connection = Connection()
        try:
            return operation(connection.run)
        except (EOFError, RuntimeError):
            connection.client.socket.shutdown(socket.SHUT_WR)
    sys.exit(1)
"""
DEPOSIT = repr(build_update_sql(1))

# name: the program, its fault, and its findings as "kind cause"
CASES = {
    "blind retry": (f"retry(lambda run: [run('BEGIN'), run({DEPOSIT}), run('COMMIT')])", "lost-commit",
                    ["anomaly duplicate_commit"]),
    "blind retry of an autocommit statement": (f"retry(lambda run: run({DEPOSIT}))", "lost-commit",
                                               ["anomaly duplicate_commit"]),
    "retry of an autocommit statement that was not applied": (f"retry(lambda run: run({DEPOSIT}))",
                                                              "rollback,disconnect", []),
    "blind retry of a notification": ("retry(lambda run: run(\"SELECT pg_notify('paid', '')\"))", "lost-commit",
                                      ["anomaly duplicate_commit"]),
    "retry of two transactions": (f"retry(lambda run: [run({DEPOSIT}), run({build_update_sql(2, -10)!r})])",
                                  "disconnect", ["anomaly duplicate_commit"]),
    "idempotency key": (f"""
@retry
def deposit(run):
    run('BEGIN')
    if run(f"INSERT INTO requests VALUES ('{{sys.argv[1]}}') ON CONFLICT DO NOTHING RETURNING id"):
        run({DEPOSIT})
    run('COMMIT')
""", "all", []),
    "idempotency key that is committed first": (f"""
@retry
def deposit(run):
    if run(f"INSERT INTO requests VALUES ('{{sys.argv[1]}}') ON CONFLICT DO NOTHING RETURNING id"):
        run({DEPOSIT})
""", "rollback", ["anomaly partial_commit"]),
    "retry that fails on its own row": (f"""
retry(lambda run: [run('BEGIN'), run(f"INSERT INTO requests VALUES ('{{sys.argv[1]}}')"), run({DEPOSIT}),
                   run('COMMIT')])
""", "lost-commit", []),
    "variable that survives an attempt": ("""
amounts = []
@retry
def deposit(run):
    amounts.append(10)
    run('BEGIN')
    run(f'UPDATE accounts SET balance = balance + {sum(amounts)} WHERE id = 1')
    run('COMMIT')
""", "rollback", ["anomaly retry_state"]),
    "session lock that a reconnect loses": ("""
connection = Connection()
def run(sql):
    global connection
    try:
        return connection.run(sql)
    except EOFError:
        connection = Connection()
        return connection.run(sql)
run('SELECT pg_advisory_lock(1)')
balance = int(run('SELECT balance FROM accounts WHERE id = 1'))
run(f'UPDATE accounts SET balance = {balance + len(sys.argv[1])} WHERE id = 1')
""", "disconnect", ["anomaly lost_update"]),
    "worker that gives up between jobs": ("""
run = Connection().run
run('TABLE accounts')
while sys.argv[1] == 'ana':
    run('BEGIN')
    if not (job := run('SELECT id FROM jobs WHERE run_count = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED')):
        break
    run(f'UPDATE jobs SET run_count = run_count + 1 WHERE id = {job}')
    run('COMMIT')
""", "all", []),
    "loop that repeats one item": ("""
for account in (1, 2) if sys.argv[1] == 'ana' else (1,):
    retry(lambda run: [run('BEGIN'), run(f'UPDATE accounts SET balance = balance + 1 WHERE id = {account}'),
                       run('COMMIT')])
""", "lost-commit", ["anomaly duplicate_commit"]),
}
EXTENDED_CASES = ["blind retry", "blind retry of an autocommit statement",
                  "retry of an autocommit statement that was not applied", "variable that survives an attempt"]


def list_findings(report):
    assert report["complete"], report
    return [f"{finding['kind']} {finding['cause']}" for finding in report["findings"]]


@pytest.mark.parametrize("name, protocol", [*((name, "SIMPLE") for name in CASES),
                                            *((name, "EXTENDED") for name in EXTENDED_CASES)])
def test_verdict(workspace, name, protocol):
    text, fault, expected = CASES[name]
    workspace.write_schema(SCHEMA)
    workspace.variables[protocol] = "1"
    program = workspace.write_python(CONNECTION + text)
    report = workspace.run_json(*build_actor_flags(f"{program} ana", f"{program} bo"), "--fault", fault)
    assert list_findings(report) == expected
    assert all(finding["confirmed"] for finding in report["findings"])


def test_replay_repeats_the_fault(workspace):
    flags = build_actor_flags(build_psql_command(build_update_sql(1, -10), build_update_sql(2)),
                              build_psql_command(build_update_sql(2)))
    [finding] = workspace.run_json(*flags, "--fault=lost-commit")["findings"]
    replayed = workspace.run_json(*flags, "--schedule", finding["schedule"], command="replay")
    assert replayed["timeline"] == finding["timeline"] and list_findings(replayed) == ["anomaly partial_commit"]
    assert [row["sql"] for row in finding["timeline"] if row["fault"] == "lost-commit"] == ["(autocommit)"]


def test_a_query_with_several_statements_is_atomic(workspace):
    report = workspace.run_json(
        *build_actor_flags(build_psql_command(f"{build_update_sql(1, -10)}; {build_update_sql(2)}"),
                           build_psql_command(build_update_sql(2))), "--fault=all")
    assert list_findings(report) == []


def save_finding(workspace, *arguments):
    """Returns the saved text and its findings."""
    workspace.run_json(*arguments, "--no-fixes", "--fail-fast", "--save=saved.sql")
    return ((workspace.directory / "saved.sql").read_text(),
            list_findings(workspace.run_json("saved.sql", "--no-fixes", setup=())))


def test_save_injects_the_fault_of_a_program_that_gives_up(workspace):
    text, findings = save_finding(
        workspace, *build_actor_flags(build_psql_command(build_update_sql(1), build_update_sql(2)),
                                      build_psql_command("SELECT 1")), "--fault=disconnect")
    assert "-- @fault disconnect" in text and findings == ["anomaly partial_commit"]


@pytest.mark.parametrize("program, fault, balance", [
    (f"retry(lambda run: run({DEPOSIT}))", "lost-commit", "> 110"),
    (f"amounts = [1, 5]; retry(lambda run: run({DEPOSIT} + ' AND %d > 1' % amounts.pop()))", "rollback", "= 100"),
])
def test_save_writes_the_reaction_to_a_fault(workspace, program, fault, balance):
    invariant = f"--invariant=SELECT NOT balance {balance} FROM accounts WHERE id = 1"
    text, findings = save_finding(workspace, *build_actor_flags(workspace.write_python(CONNECTION + program),
                                                                build_psql_command("SELECT 1")),
                                  f"--fault={fault}", invariant)
    assert f"-- Fault: {fault}" in text and findings == ["invariant serial_order"]


SERVICE = """
const pool = new (require('pg').Pool)();
const insertSql = 'INSERT INTO bookings (room, guest) SELECT $1, $1' + process.argv[2];
const book = (guest) => pool.query(insertSql, [guest]);
require('node:http').createServer(async ({ method, url }, response) => {
  if (method === 'POST') await book(url.slice(1)).catch(() => book(url.slice(1)));
  response.end();
}).listen(process.env.PORT, '127.0.0.1');
"""


@pytest.mark.parametrize("condition, expected", [
    ("", ["anomaly duplicate_commit"]),
    (" WHERE NOT EXISTS (SELECT FROM bookings WHERE guest = $1)", []),
])
def test_a_service_retries_on_another_connection_of_its_pool(workspace, service_flags, condition, expected):
    service = f"{workspace.write_node(SERVICE)} {shlex.quote(condition)}"
    assert list_findings(workspace.run_json(*service_flags(service), "--fault=all")) == expected


def test_a_service_that_exits_after_a_disconnect_is_incomplete(workspace, service_flags):
    crashing = SERVICE.replace("pool.query(insertSql, [guest])", "pool.connect().then((client) => "
                               "client.query(insertSql, [guest]).finally(() => client.release()))")
    report = workspace.run_json(*service_flags(workspace.write_node(crashing) + " ''"), "--fault=disconnect")
    assert report["verdict"] == "incomplete"
    assert "disconnect=a:1" in report["interruption"] and "terminated unexpectedly" in report["interruption"]


PYTHON_RECIPE = """
import psycopg, retry
with psycopg.connect(autocommit=True) as connection:
    retry.run_transaction(connection, lambda connection: connection.execute(%r))
"""
NODE_RECIPE = """
const pool = new (require('pg').Pool)();
require('./retry.js').runTransaction(pool, (client) => client.query(%r))
  .catch(() => { process.exitCode = 1; }).finally(() => pool.end());
"""


@pytest.mark.parametrize("name", ["retry.py", "retry.js"])
def test_the_retry_recipes_pass(workspace, name):
    workspace.write(name, (ROOT / "examples/retry" / name).read_text())
    program = (workspace.write_python(PYTHON_RECIPE % build_update_sql(1)) if name == "retry.py"
               else workspace.write_node(NODE_RECIPE % build_update_sql(1)))
    assert list_findings(workspace.run_json(*build_actor_flags(program, build_psql_command(build_update_sql(2))),
                                            "--fault=all")) == []


def test_the_payment_example_of_the_library_passes(workspace):
    program = shlex.quote(str(BUILD / "examples/library/payment"))
    report = workspace.run_json(ROOT / "examples/library/payment.sql", "--fault=all",
                                *build_actor_flags(f"{program} pay k 1 60", f"{program} send"), setup=())
    assert list_findings(report) == []
