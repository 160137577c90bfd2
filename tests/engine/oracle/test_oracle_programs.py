"""The rules by which a run of programs is compared with the serial orders."""
import pytest

from support.check import get_kinds
from support.programs import build_actor_flags, build_psql_command, get_finding_kinds

PRELUDE = """
from wire import *; import datetime, json, secrets, sys, time, uuid
client = Client(); run = client.fetch_value
"""
# The unlocked read affects no write, but it puts a cycle in the conflict graph, so outcomes must be compared.
LOCKED = "run('SELECT * FROM t'); run('BEGIN'); run('SELECT 1 FROM t FOR UPDATE')\n"
UNLOCKED = "run('BEGIN')\n"
TEXT_VALUE = "CREATE TABLE t (value text); INSERT INTO t VALUES ('{}');"
COUNT_IN_DOCUMENT = """
count = json.loads(run('SELECT value FROM t')).get('count', 0) + 1
run("UPDATE t SET value = '%%s'" %% json.dumps({'count': count, 'generated': %s}))
"""
GENERATING_PROGRAMS = {
    "uuid": COUNT_IN_DOCUMENT % "str(uuid.uuid4())",
    "base64": COUNT_IN_DOCUMENT % "secrets.token_urlsafe(24)",
    "timestamp": COUNT_IN_DOCUMENT % "datetime.datetime.now().isoformat()",
    "whole seconds": COUNT_IN_DOCUMENT % "int(time.time())",
    "offset from the clock": """
until = max(json.loads(run('SELECT value FROM t')).get('until', 0), time.time()) + 1800
run("UPDATE t SET value = '%s'" % json.dumps({'until': until}))
""",
}


def check_two_instances(workspace, text):
    program = workspace.write_python(PRELUDE + text)
    return workspace.run_json(*build_actor_flags(program, program))


@pytest.mark.parametrize("text", GENERATING_PROGRAMS.values(), ids=GENERATING_PROGRAMS.keys())
@pytest.mark.parametrize("lock, expected_kinds", [(LOCKED, []), (UNLOCKED, ["anomaly"])], ids=["locked", "unlocked"])
def test_a_lost_update_is_found_next_to_a_generated_value(workspace, text, lock, expected_kinds):
    workspace.write_schema(TEXT_VALUE)
    report = check_two_instances(workspace, lock + text + "run('COMMIT')")
    assert get_finding_kinds(report) == expected_kinds
    # Whole seconds differ only between runs that a second boundary separates.
    assert text is GENERATING_PROGRAMS["whole seconds"] or "masked_columns" in get_kinds(report, "scope")


@pytest.mark.parametrize("condition, expected_kinds", [("token = '{token}'", []), ("true", ["anomaly"])])
def test_references_between_generated_values_must_match(workspace, condition, expected_kinds):
    workspace.write_schema("CREATE TABLE orders (token uuid, n serial); CREATE TABLE lines (token uuid);")
    report = check_two_instances(workspace, f"""
token = uuid.uuid4()
run('SELECT count(*) FROM orders')
run(f"INSERT INTO orders VALUES ('{{token}}')")
run(f"INSERT INTO lines SELECT token FROM orders WHERE {condition} ORDER BY n DESC LIMIT 1")
""")
    assert get_finding_kinds(report) == expected_kinds


def test_two_measurements_that_are_equal_by_chance_are_no_anomaly(workspace):
    """Only the two programs of the second run, which is the first in which they overlap, report the same size."""
    workspace.write_schema("CREATE TABLE instances (metrics jsonb);")
    program = workspace.write_python(PRELUDE + """
with open('starts', 'ab', buffering=0) as starts:
    starts.write(b'x'); start_number = starts.tell()
size = 4096 * (18000 + (3 if start_number == 4 else start_number))
run('SELECT count(*) FROM instances')
run(f"INSERT INTO instances VALUES ('{json.dumps({'memory_size': size})}')")
""")
    report = workspace.run_json("--no-recordings", *build_actor_flags(program, program))
    assert report["verdict"] == "pass"


def test_using_max_id_as_the_inserted_id_is_an_anomaly(workspace):
    workspace.write_schema("CREATE TABLE orders (id serial PRIMARY KEY); CREATE TABLE lines (order_id int);")
    program = build_psql_command("BEGIN", "INSERT INTO orders DEFAULT VALUES",
                                 "INSERT INTO lines SELECT max(id) FROM orders", "COMMIT")
    assert workspace.find_kinds(*build_actor_flags(program, program)) == ["anomaly"]


def test_a_random_number_of_rows_is_incomplete(workspace):
    workspace.write_schema(TEXT_VALUE + "CREATE TABLE picks (n int);")
    report = check_two_instances(workspace, LOCKED + """
with open('starts', 'a') as starts:
    starts.write('x'); row_count = starts.tell()
run(f"UPDATE t SET value = value || 'x'"); run(f'INSERT INTO picks SELECT 1 FROM generate_series(1, {row_count})')
run('COMMIT')
""")
    assert report["verdict"] == "incomplete" and "picks" in report["interruption"]


def test_a_worker_loop_is_a_series_of_iterations(workspace):
    workspace.write_schema("CREATE TABLE jobs (id int PRIMARY KEY, worker text);"
                           "INSERT INTO jobs VALUES (1), (2), (3);")
    program = workspace.write_python(PRELUDE + """
while run(f'''UPDATE jobs SET worker = '{sys.argv[1]}' WHERE id = (
        SELECT id FROM jobs WHERE worker IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id'''):
    pass
""")
    assert workspace.find_kinds(*build_actor_flags(f"{program} a", f"{program} b")) == []


def test_a_program_is_assumed_to_check_its_row_count(workspace):
    workspace.write_schema(TEXT_VALUE)
    rotate = build_psql_command("WITH removed AS (DELETE FROM t RETURNING 1) INSERT INTO t SELECT 'new' FROM removed")
    report = workspace.run_json(*build_actor_flags(rotate, build_psql_command("DELETE FROM t")))
    assert get_finding_kinds(report) == [] and "missed_rows" in get_kinds(report, "notes")


def test_an_upsert_whose_update_and_insert_both_miss_is_an_anomaly(workspace):
    workspace.write_schema("CREATE TABLE t (id int PRIMARY KEY, n int);")
    program = build_psql_command("WITH changed AS (UPDATE t SET n = n + 1 RETURNING 1) "
                                 "INSERT INTO t SELECT 1, 1 WHERE NOT EXISTS (TABLE changed) ON CONFLICT DO NOTHING")
    assert workspace.find_kinds(*build_actor_flags(program, program)) == ["anomaly"]


@pytest.mark.parametrize("exit_call, expected_kinds", [("sys.exit('taken')", []), ("sys.exit('crashed')", ["error"])])
def test_a_failing_exit_counts_after_a_rollback_to_a_savepoint(workspace, exit_call, expected_kinds):
    workspace.write_schema("CREATE TABLE t (id int PRIMARY KEY);")
    report = check_two_instances(workspace, f"""
if run('SELECT id FROM t'):
    sys.exit('taken')
run('BEGIN'); run('SAVEPOINT s')
try:
    run('INSERT INTO t VALUES (1)')
except RuntimeError:
    run('ROLLBACK TO s'); run('SELECT id FROM t'); run('COMMIT')
    {exit_call}
run('COMMIT')
""")
    assert get_finding_kinds(report) == expected_kinds


def test_an_error_handled_in_a_serial_order_does_not_hide_an_unhandled_one(workspace):
    workspace.write_schema("CREATE TABLE t (slug text PRIMARY KEY); INSERT INTO t VALUES ('x');")
    report = check_two_instances(workspace, """
try:
    run("INSERT INTO t VALUES ('x')")
except RuntimeError:
    count = int(run('SELECT count(*) FROM t'))
if count > 1:
    sys.exit(1)
run(f"INSERT INTO t VALUES ('x{count}')")
""")
    assert get_finding_kinds(report) == ["error"]


@pytest.mark.parametrize("statement, other_statement, invariant", [
    ("INSERT INTO times VALUES (CURRENT_TIMESTAMP)", "INSERT INTO other VALUES (now())",
     "SELECT (TABLE other) NOT BETWEEN min(at) AND max(at) FROM times"),
    ("INSERT INTO times SELECT now() UNION ALL SELECT NULL FROM other WHERE at > now() AND EXISTS (TABLE times)",
     "INSERT INTO other VALUES (now())", "SELECT count(*) = count(at) FROM times"),
], ids=["order of times", "time before the snapshot"])
def test_the_second_execution_of_a_prepared_statement_uses_the_clock(workspace, statement, other_statement, invariant):
    workspace.write_schema("CREATE TABLE times (at timestamptz); CREATE TABLE other (at timestamptz);")
    program = workspace.write_python(PRELUDE + f"""
client.exchange(parse({statement!r}, 's') + SYNC)
for _ in range(2):
    client.exchange(bind(name='s') + execute() + SYNC)
""")
    assert workspace.find_kinds(*build_actor_flags(program, build_psql_command(other_statement)), "--invariant",
                                invariant, "--allow=anomaly") == ["invariant"]
