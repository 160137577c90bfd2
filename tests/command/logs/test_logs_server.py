"""`pgtangle logs` on the log of a real server."""
import re

import pytest

from support.live import UPDATE, LockFixture
from support.logs import get_causes, run_json_report, get_totals
from support import Server, run_pgtangle, wait_until

LOGGING = {"log_lock_waits": "on", "deadlock_timeout": "20ms", "logging_collector": "on",
           "log_filename": "pg.log",
           "log_destination": "stderr,csvlog", "log_line_prefix": "%m [%p] %q%u@%d %v app=%a "}


@pytest.fixture(scope="module")
def logging_server():
    with Server(**LOGGING) as server:
        yield server


class LogFixture(LockFixture):
    """Adds copy_logs(), which copies the entries of this test to pg.log and pg.csv in `directory`."""

    def __init__(self, server, directory):
        self.directory = directory
        self.start_offsets = {path: path.stat().st_size for path in (server.data / "log").iterdir()}
        super().__init__(server)

    def has_logged(self, text):
        return all(text in path.read_text()[start:] for path, start in self.start_offsets.items())

    def start_logged_wait(self, session, sql):
        session.send(sql)
        wait_until(lambda: self.has_logged(f"process {session.pid} still waiting"))
        return session

    def create_deadlock(self, first, second, first_sql, second_sql):
        self.start_logged_wait(first, first_sql)
        second.send(second_sql)
        wait_until(lambda: second.is_finished() and first.is_finished())
        assert "deadlock detected" in second.error

    def copy_logs(self):
        self.run_sql("DO $$BEGIN RAISE LOG 'end of test'; END$$")
        wait_until(lambda: self.has_logged("end of test"))
        for path, start in self.start_offsets.items():
            (self.directory / path.name).write_bytes(path.read_bytes()[start:])
        return self.directory


@pytest.fixture
def log_fixture(logging_server, tmp_path):
    fixture = LogFixture(logging_server, tmp_path)
    yield fixture
    fixture.clear()


@pytest.mark.parametrize("setting, value", [("log_statement", "all"), ("log_statement", "mod"),
                                            ("log_min_duration_statement", "0")])
def test_transactions_under_each_logging_setting(log_fixture, setting, value):
    sessions = [log_fixture.open_session(name, options=f"-c {setting}={value}") for name in ("web", "worker")]
    for row, session in enumerate(sessions, 1):
        session.run(UPDATE.format(9)).run("BEGIN")
        session.connection.execute("UPDATE accounts SET balance = 2 WHERE id = %s", [row])
    log_fixture.create_deadlock(*sessions, UPDATE.format(2), UPDATE.format(1))
    for name in "pg.log", "pg.csv", ".":
        report = run_json_report("--values", log_fixture.copy_logs() / name)
        assert (get_totals(report), get_causes(report)) == ((1, 0, 1, 0), [("row_order", "medium", 1)])
        group, = report["groups"]
        assert (group["applications"], group["databases"]) == (["web", "worker"], ["postgres"])
        assert [edge["taken_by"] for edge in group["cycle"]] == [
            f"UPDATE accounts SET balance = 2 WHERE id = '{row}'" for row in (1, 2)]
        assert [len(transaction["statements"])
                for transaction in group["transactions"]] == [2 + (value != "mod")] * 2


def test_names_from_the_server(log_fixture):
    join = "SELECT FROM accounts JOIN orders ON true"
    log_fixture.create_deadlock(log_fixture.open_holder("LOCK accounts"), log_fixture.open_holder("LOCK orders"),
                                join, join)
    report = run_json_report(log_fixture.copy_logs() / "pg.log")
    assert report["groups"][0]["cycle"][0]["relation"] is None and "-d" in report["hints"][-1]
    report = run_json_report("-d", log_fixture.server.conninfo(), log_fixture.directory / "pg.log")
    assert [edge["relation"] for edge in report["groups"][0]["cycle"]] == ["accounts", "orders"]
    report = run_json_report("-d", log_fixture.server.conninfo("template1"), log_fixture.directory / "pg.log")
    assert report["groups"][0]["cycle"][0]["relation"] is None and "are shown as OIDs" in report["notes"][0]
    run_pgtangle("logs", "-d", log_fixture.server.conninfo("missing"), log_fixture.directory, status=2)


def test_the_root_blocker_behind_a_migration(log_fixture):
    root = log_fixture.open_holder("SELECT count(*) FROM accounts", options="-c log_statement=all")
    migration = log_fixture.start_logged_wait(log_fixture.open_session("migrate"), "ALTER TABLE accounts ADD note text")
    readers = [log_fixture.start_logged_wait(log_fixture.open_session(), f"SELECT balance FROM accounts WHERE id = {n}")
               for n in range(3)]
    root.run("COMMIT")
    wait_until(lambda: all(session.is_finished() for session in [migration, *readers]))
    log = log_fixture.copy_logs() / "pg.log"
    reader_group, migration_group = run_json_report(log)["wait_groups"]
    assert (reader_group["count"], reader_group["unended"]) == (3, 0)
    assert reader_group["roots"] == [{"pid": root.pid, "waits": 3}]
    assert reader_group["root_blocker"] == {"pid": root.pid, "query": "SELECT count(*) FROM accounts"}
    assert reader_group["chain"][1]["waiter_pid"] == migration.pid
    assert migration_group["cause"] == "schema_change_wait"
    for group, mode in (reader_group, "AccessShareLock"), (migration_group, "AccessExclusiveLock"):
        durations = re.findall(rf"acquired {mode} .* after ([\d.]+) ms", log.read_text())
        assert group["longest_ms"] == pytest.approx(max(map(float, durations)), abs=1)


def test_a_caught_deadlock_and_a_raised_one(log_fixture):
    first, second = log_fixture.open_holder(UPDATE.format(1)), log_fixture.open_holder(UPDATE.format(2))
    log_fixture.start_logged_wait(first, UPDATE.format(2))
    second.run(f"DO $$BEGIN {UPDATE.format(1)}; EXCEPTION WHEN deadlock_detected THEN NULL; END$$")
    second.run("COMMIT")
    second.send("DO $$BEGIN RAISE 'deadlock detected'; END$$")
    wait_until(lambda: first.is_finished() and second.is_finished())
    for name in "pg.log", "pg.csv":
        report = run_json_report(log_fixture.copy_logs() / name)
        assert (get_totals(report), report["caught_deadlocks"]) == ((0, 0, 1, 0), 1)
        assert [edge["waiter_pid"] for edge in report["caught_groups"][0]["cycle"]] == [second.pid, first.pid]
