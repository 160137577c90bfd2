"""Playback of a program's recorded traffic starts fewer processes, and changes no verdict."""
import pytest

from support.check import get_kinds
from support.programs import ACCOUNTS, build_actor_flags, get_finding_kinds

START_COUNTING_PROLOGUE = """
from wire import *; import sys
with open('starts', 'a') as starts:
    starts.write('x'); start = starts.tell()
c = Client(); own_id, other_id = sys.argv[1:]
"""
PROGRAMS = {
    "branches on what it reads": """
if int(c.fetch_value(f'SELECT balance FROM accounts WHERE id = {other_id}')) >= 100:
    c.fetch_value(f'UPDATE accounts SET balance = balance - 60 WHERE id = {own_id}')
""",
    "retries after a deadlock, on a new connection": """
while True:
    try:
        c.fetch_value('BEGIN')
        for id in own_id, other_id:
            c.fetch_value(f'UPDATE accounts SET balance = balance + 1 WHERE id = {id}')
        c.fetch_value('COMMIT')
        break
    except RuntimeError:
        c.exchange(build_message('X')); c = Client()
        c.fetch_value(f'UPDATE accounts SET balance = balance + 1 WHERE id = {own_id}')
        break
""",
    "prepares a statement by itself": """
c.exchange(parse('UPDATE accounts SET balance = balance - 60 WHERE id = $1', 's') + SYNC)
if int(c.fetch_value(f'SELECT balance FROM accounts WHERE id = {other_id}')) >= 100:
    c.exchange(bind(own_id.encode(), name='s') + execute() + SYNC)
""",
    "uses a random name again later": """
name = 's' + os.urandom(16).hex()
c.fetch_value('BEGIN'); c.fetch_value(f'SAVEPOINT {name}')
c.fetch_value(f'UPDATE accounts SET balance = balance - 60 WHERE id = {own_id}')
low = int(c.fetch_value(f'SELECT balance FROM accounts WHERE id = {other_id}')) < 100
c.fetch_value(f'ROLLBACK TO {name}' if low else f'RELEASE {name}'); c.fetch_value('COMMIT')
""",
    "uses two connections in turn": """
reader = Client()
if int(reader.fetch_value(f'SELECT balance FROM accounts WHERE id = {other_id}')) >= 100:
    c.fetch_value(f'UPDATE accounts SET balance = balance - 60 WHERE id = {own_id}')
""",
    "sends on two connections at once": """
writer = Client()
writer.socket.sendall(query(f'SELECT FROM accounts WHERE id = {own_id} FOR UPDATE'))
balance = int(c.fetch_value(f'SELECT balance FROM accounts WHERE id = {other_id}'))
writer.exchange(b'')
if balance >= 100:
    c.fetch_value(f'UPDATE accounts SET balance = balance - 60 WHERE id = {own_id}')
""",
    "receives a time, and repeats a UUID": """
token = '-'.join(os.urandom(size).hex() for size in (4, 2, 2, 2, 6))
c.fetch_value(f"SET app.token = '{token}'")
c.fetch_value(f"SELECT '{token}', now() + interval '1 hour'")
if int(c.fetch_value(f'SELECT balance FROM accounts WHERE id = {other_id}')) >= 100:
    c.fetch_value(f"UPDATE accounts SET balance = balance - 60 WHERE id = {own_id} "
                  f"AND current_setting('app.token') = '{token}'")
""",
}
ACCOUNT_PAIRS = ("1 2", "2 3", "3 1")


def run_and_count_starts(workspace, text, *flags):
    workspace.write_schema(ACCOUNTS + "INSERT INTO accounts VALUES (3, 100);")
    program = workspace.write_python(START_COUNTING_PROLOGUE + text)
    workspace.write("starts", "")
    # A compound command is never started from a process snapshot, whose use depends on the startup CPU time.
    report = workspace.run_json(*build_actor_flags(*(f"true && {program} {ids}" for ids in ACCOUNT_PAIRS)),
                                "--list-outcomes", *flags)
    return report, (workspace.directory / "starts").stat().st_size


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_same_outcomes_with_fewer_starts(workspace, name):
    played, playback_starts = run_and_count_starts(workspace, PROGRAMS[name])
    real, real_starts = run_and_count_starts(workspace, PROGRAMS[name], "--no-recordings")
    assert get_finding_kinds(played) == get_finding_kinds(real) != []
    assert sorted(played["outcomes"]) == sorted(real["outcomes"])
    assert all(finding["confirmed"] for finding in played["findings"])
    assert "recorded" in get_kinds(played, "scope") and "recorded" not in get_kinds(real, "scope")
    assert playback_starts < real_starts


@pytest.mark.parametrize("expression, is_played", [
    ("1", True), ("start_time", False), ("start_time[:19]", False),
    ("__import__('hashlib').md5(start_time.encode()).hexdigest()", False)])
def test_a_program_that_sends_a_received_time_again_is_not_played_back(workspace, expression, is_played):
    text = f"""
start_time = c.fetch_value("SELECT now()")
sent_value = {expression}
c.fetch_value(f"UPDATE accounts SET balance = balance - 60 WHERE id = 1 AND '{{sent_value}}' <> ''")
"""
    report, _ = run_and_count_starts(workspace, text, "--no-pauses", "--max-runs=6", "--allow=anomaly")
    assert report["runs"] == 6 and ("recorded" in get_kinds(report, "scope")) == is_played


@pytest.mark.parametrize("timespec", ["milliseconds", "microseconds"])
def test_played_times_have_the_order_of_the_schedule(workspace, timespec):
    """Each actor reads its clock under the lock, so no guard fails, and each receives the previous actor's time."""
    workspace.write_schema(ACCOUNTS + "CREATE TABLE stamps AS SELECT '2020-01-01'::timestamptz AS at, 0 AS n;")
    program = workspace.write_python(f"""
        from wire import *; from datetime import datetime, timezone
        import time
        c = Client(); c.fetch_value("BEGIN"); c.fetch_value("SELECT at FROM stamps FOR UPDATE")
        time.sleep(0.002)  # Two real runs must not read the same millisecond.
        now = datetime.now(timezone.utc).isoformat(timespec="{timespec}")
        c.fetch_value(f"UPDATE stamps SET at = '{{now}}', n = n + 1 WHERE at < '{{now}}'"); c.fetch_value("COMMIT")
    """)
    report = workspace.run_json(*build_actor_flags(*[program] * 3), "--invariant", "SELECT n = 3 FROM stamps",
                                "--allow=anomaly")
    assert report["verdict"] == "pass" and "recorded" in get_kinds(report, "scope")


def test_late_nondeterminism_makes_the_check_incomplete(workspace):
    """The program changes its SQL after playback has begun, which only its last real run reveals."""
    text = "c.fetch_value('SELECT FROM accounts ' + 'late' * (start > %d))" + PROGRAMS["branches on what it reads"]
    _, starts = run_and_count_starts(workspace, text % 1000)
    report, _ = run_and_count_starts(workspace, text % (starts - len(ACCOUNT_PAIRS)))
    assert "prove nothing" in report["interruption"]


@pytest.mark.parametrize("time", ["1970-01-01 00:00:00", "2020-13-45 00:00:00"], ids=["epoch", "invalid"])
def test_a_sent_time_masks_no_other_value_of_a_response(workspace, time):
    program = workspace.write_python(f"""
        from wire import *
        c = Client()
        balance = int(c.fetch_value("SELECT balance FROM accounts WHERE id = 1 AND '{time}' <> ''"))
        c.fetch_value(f"UPDATE accounts SET balance = {{balance + 1}} WHERE id = 1")
    """)
    assert workspace.find_kinds(*build_actor_flags(program, program)) == ["anomaly"]
