"""Values and passwords in the reports of locks, doctor and metrics."""
import pytest

from support.live import UPDATE

PASSWORD = "example-password"
REPORTS = [("locks",), ("locks", "--all"), ("locks", "--format=json"), ("doctor", "--old=0"),
           ("doctor", "--old=0", "--format=json")]


def get_reports(lock_fixture, *arguments):
    return [" ".join(lock_fixture.run(*command, *arguments, status=1).split()) for command in REPORTS]


@pytest.mark.parametrize("statement", [
    f"ALTER ROLE plain PASSWORD '{PASSWORD}'",
    f"ALTER USER plain WITH ENCRYPTED PASSWORD $x${PASSWORD}$x$",
    f"DO $$BEGIN EXECUTE 'ALTER ROLE plain PASSWORD ''{PASSWORD}'''; END$$",
    f"SELECT 'host=db password={PASSWORD}'; ALTER ROLE plain LOGIN",
    f"SELECT 'postgresql://app:{PASSWORD}@db/shop'; ALTER ROLE plain LOGIN",
    f"ALTER ROLE plain PASSWORD '{PASSWORD * 100}'",
], ids=["clause", "dollar_quoted", "dynamic_sql", "conninfo", "uri", "truncated"])
def test_password_is_never_shown(lock_fixture, statement):
    lock_fixture.open_holder(statement)
    lock_fixture.start_waiter(f"BEGIN; {statement}")
    for report in get_reports(lock_fixture) + get_reports(lock_fixture, "--values"):
        assert "pid" in report and PASSWORD not in report


@pytest.mark.parametrize("statement, value", [
    ("SELECT 'ana@example.com'", "ana@example.com"),
    ("SELECT 4111111111111111", "4111111111111111"),
    ("SELECT /* user ana@example.com */ 1", "ana@example.com"),
    ('SET app.email = "ana@example.com"', "ana@example.com"),
])
def test_values_are_shown_only_on_request(lock_fixture, statement, value):
    lock_fixture.open_holder(f"{statement}; {UPDATE.format(1)}")
    lock_fixture.start_waiter(f"{statement}; {UPDATE.format(1)}")
    for report in get_reports(lock_fixture):
        assert "UPDATE accounts SET balance = ?" in report and value not in report
    for report in get_reports(lock_fixture, "--values"):
        assert value in report
    assert value not in lock_fixture.run("metrics", "--once", status=0)
    assert "--values shows them" in lock_fixture.get_locks_text()


def test_cycle_is_masked(lock_fixture):
    keys = ["48151623421", "48151623422"]
    clients = [lock_fixture.open_holder(f"SELECT pg_advisory_xact_lock({key})") for key in keys]
    for client, key in zip(clients, reversed(keys)):
        client.run_until_blocked(f"SELECT pg_advisory_xact_lock({key}), 'password={PASSWORD}'")
    assert lock_fixture.get_locks_json()["cycles"][0]["cause"] == "advisory_lock"
    for report in get_reports(lock_fixture):
        assert not any(value in report for value in [*keys, PASSWORD])
    for report in get_reports(lock_fixture, "--values"):
        assert all(key in report for key in keys) and PASSWORD not in report


def test_masking_does_not_change_diagnosis(lock_fixture):
    clients = [lock_fixture.open_holder(UPDATE.format(key)) for key in (1, 2)]
    for client in clients:
        client.run_until_blocked("UPDATE accounts SET balance = 1 WHERE id IN (1, 2)")
    for arguments in ([], ["--values"]):
        assert lock_fixture.get_locks_json(*arguments)["cycles"][0]["cause"] == "batch_update"
