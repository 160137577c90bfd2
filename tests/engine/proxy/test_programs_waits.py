"""Programs that wait for each other outside the server's locks, and programs that read the catalog."""
import shlex

from support.check import get_kinds
from support.programs import build_actor_flags, build_psql_command, build_update_sql, get_finding_kinds

PRODUCER = """
    from wire import *; import sys
    c = Client(); is_fixed = '--fixed' in sys.argv
    c.fetch_value('BEGIN'); c.fetch_value('INSERT INTO accounts VALUES (3, 0)')
    is_fixed and c.fetch_value('COMMIT')
    open('job', 'w').close()
    is_fixed or c.fetch_value('COMMIT')
"""
CONSUMER = """
    from wire import *; import time
    while not os.path.exists('job'):
        time.sleep(%g)
    os.unlink('job')
    assert Client().fetch_value('SELECT balance FROM accounts WHERE id = 3') == '0'
"""
LISTENER = """
    from wire import *; import select, sys
    c = Client()
    statements = ['SELECT id FROM accounts WHERE id = 3', 'LISTEN jobs']
    responses = [kind for sql in statements[::int(sys.argv[1])] for kind, _ in c.exchange(query(sql))]
    if 'D' not in responses and 'A' not in responses:
        select.select([c.socket], [], [])
"""
NOTIFIER = build_psql_command("INSERT INTO accounts VALUES (3, 0); NOTIFY jobs")
NESTED_CONNECTIONS = """
def handle_request(guest, _):
    with PooledConnection() as client:
        client.fetch_value('BEGIN'); fetch_value(f"INSERT INTO bookings (room, guest) VALUES ('{guest}', '')")
        client.fetch_value('COMMIT')
"""


def get_causes(report):
    return [(finding["kind"], finding["cause"]) for finding in report["findings"]]


def test_a_job_that_is_published_before_its_commit(workspace):
    """The consumer comes first, so that a serial order wakes it in the middle of the producer."""
    commands = workspace.write_python(CONSUMER % 0.001), workspace.write_python(PRODUCER, "producer.py")
    assert workspace.find_kinds(*build_actor_flags(*commands)) == ["error"]
    report = workspace.run_json(*build_actor_flags(commands[0], commands[1] + " --fixed"))
    assert report["verdict"] == "pass" and "outside_wait" in get_kinds(report, "scope")


def test_a_slow_program_does_not_count_as_waiting(workspace):
    """The violation requires the slow program to run first."""
    slow = "sleep 0.6; " + build_psql_command("UPDATE accounts SET balance = balance * 2 WHERE id = 1")
    report = workspace.run_json(*build_actor_flags(build_psql_command(build_update_sql(1)), slow), "--no-pauses",
                                "--invariant", "SELECT balance = 220 FROM accounts WHERE id = 1")
    assert get_finding_kinds(report) == ["invariant"] and "outside_wait" not in get_kinds(report, "scope")


def test_a_lost_notification_and_its_fix(workspace):
    listener = workspace.write_python(LISTENER)
    report = workspace.run_json(*build_actor_flags(NOTIFIER, listener + " 1"))
    assert ("stuck", "lost_notification") in get_causes(report)
    assert workspace.run_json(*build_actor_flags(NOTIFIER, listener + " -1"))["verdict"] == "pass"


def test_an_exhausted_pool(workspace, service_flags):
    report = workspace.run_json(*service_flags(NESTED_CONNECTIONS, POOL="2"), "--no-pauses")
    assert get_causes(report) == [("stuck", "pool_exhaustion")]


def test_nested_connections_within_the_pool_size(workspace, service_flags):
    assert workspace.find_kinds(*service_flags(NESTED_CONNECTIONS, POOL="4")) == []


def test_a_catalog_read_races_with_a_schema_change(workspace):
    reader = workspace.write_python("""
        from wire import *
        c = Client()
        if c.fetch_value("SELECT to_regclass('settings')"):
            assert c.fetch_value('SELECT count(*) FROM settings') == '1'
    """)
    installer = build_psql_command("CREATE TABLE settings (version int)", "INSERT INTO settings VALUES (1)")
    text = workspace.run(*build_actor_flags(installer, reader), status=1).stdout
    replay = shlex.split(text.partition("Replay: pgtangle replay ")[2].splitlines()[0])
    replayed = workspace.run(*replay, command="replay", setup=(), status=1).stdout
    assert "to_regclass" in replayed and "could not be followed" not in replayed
