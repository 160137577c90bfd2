"""Sessions that block each other on a real server, for the tests of locks, metrics and doctor."""
import json
from collections.abc import Iterator, Sequence
from typing import Any, Self

import pytest

from support import Server, run_pgtangle, wait_until

SCHEMA = """
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL DEFAULT 0);
CREATE TABLE orders (id int PRIMARY KEY, account int REFERENCES accounts);
INSERT INTO accounts SELECT generate_series(1, 100);
INSERT INTO orders VALUES (1, 1), (2, 2);
"""
UPDATE = "UPDATE accounts SET balance = 1 WHERE id = {}"


class Session:
    def __init__(self, fixture: "LockFixture", **connect_options: Any) -> None:
        self.fixture = fixture
        self.connection = fixture.server.connect(**connect_options)
        self.pid = self.connection.info.backend_pid
        self.error: str | None = None

    def run(self, sql: str) -> Self:
        self.connection.execute(sql)
        return self

    def send(self, sql: str) -> Self:
        self.connection.pgconn.send_query(sql.encode())
        return self

    def is_finished(self) -> bool:
        pgconn = self.connection.pgconn
        pgconn.consume_input()
        while not pgconn.is_busy():
            if not (result := pgconn.get_result()):
                return True
            self.error = result.error_message.decode() or self.error
        return False

    def is_blocked(self) -> bool:
        return bool(self.fixture.run_sql("SELECT pg_blocking_pids(%s)", [self.pid])[0][0])

    def run_until_blocked(self, sql: str) -> Self:
        self.send(sql)
        wait_until(self.is_blocked)
        return self


class LockFixture:
    """Creates the tables of SCHEMA, and opens sessions that clear() terminates."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.observer = server.connect()
        self.sessions: list[Session] = []
        self.run_sql(SCHEMA)

    def run_sql(self, query: str, parameters: Sequence[object] | None = None) -> list[Any]:
        cursor = self.observer.execute(query, parameters)
        return cursor.fetchall() if cursor.description else []

    def open_session(self, application: str = "web", **connect_options: Any) -> Session:
        self.sessions.append(Session(self, application_name=application, **connect_options))
        return self.sessions[-1]

    def open_holder(self, sql: str, **options: Any) -> Session:
        """Returns a session that has run `sql` in a transaction and is idle in it."""
        return self.open_session(**options).run("BEGIN").run(sql)

    def start_waiter(self, sql: str, **options: Any) -> Session:
        return self.open_session(**options).run_until_blocked(sql)

    def start_migration_queue(self, readers: int) -> tuple[Session, Session, list[Session]]:
        """Returns an idle transaction, an ALTER TABLE that it blocks, and `readers` queries queued behind that."""
        return (self.open_holder("SELECT count(*) FROM accounts"),
                self.start_waiter("ALTER TABLE accounts ADD COLUMN note text", application="migrate"),
                [self.start_waiter(f"SELECT balance FROM accounts WHERE id = {n}") for n in range(readers)])

    def cause_deadlock(self) -> None:
        """Returns once the server has broken a deadlock and counted it."""
        first, second = self.open_holder(UPDATE.format(98)), self.open_holder(UPDATE.format(99))
        count_query = "SELECT sum(deadlocks) FROM pg_stat_database"
        before = self.run_sql(count_query)
        first.run("SET deadlock_timeout = '1h'").run_until_blocked(UPDATE.format(99))
        second.run("SET deadlock_timeout = '1ms'").send(UPDATE.format(98))
        wait_until(lambda: second.is_finished() and first.is_finished())
        first.connection.close()
        second.connection.close()  # a backend reports its counters at the latest when it ends
        wait_until(lambda: self.run_sql(count_query) != before)

    def run(self, command: str, *arguments: object, status: int | None = None, user: str = "postgres",
            dbname: str = "postgres") -> str:
        return str(run_pgtangle(command, "-d", self.server.conninfo(dbname, user), *arguments, status=status).stdout)

    def get_locks_json(self, *arguments: object, status: int | None = 1, **connect_options: str) -> Any:
        return json.loads(self.run("locks", "--format", "json", *arguments, status=status, **connect_options))

    def get_locks_text(self, *arguments: object, **connect_options: str) -> str:
        """Returns the text report with each run of white space replaced by one space."""
        return " ".join(self.run("locks", *arguments, status=1, **connect_options).split())

    def clear(self) -> None:
        other_backends = "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"
        self.run_sql(f"SELECT pg_terminate_backend(pid) {other_backends}")
        wait_until(lambda: not self.run_sql(f"SELECT 1 {other_backends}"))
        for client in self.sessions:
            client.connection.close()
        for gid, in self.run_sql("SELECT quote_literal(gid) FROM pg_prepared_xacts"):
            self.run_sql(f"ROLLBACK PREPARED {gid}")
        self.run_sql("DROP SCHEMA IF EXISTS public CASCADE; CREATE SCHEMA public")
        self.observer.close()


@pytest.fixture(scope="module")
def live_server() -> Iterator[Server]:
    """A server whose deadlock_timeout is so long that cycles persist. Role "plain" has no privileges."""
    with Server(deadlock_timeout="1h", max_prepared_transactions=10, max_connections=200,
                autovacuum="off") as server:
        server.run_sql("CREATE ROLE plain LOGIN")
        yield server


@pytest.fixture
def lock_fixture(live_server: Server) -> Iterator[LockFixture]:
    instance = LockFixture(live_server)
    yield instance
    instance.clear()


def get_roots(report: dict[str, Any]) -> dict[int, int]:
    """Maps the pid of each root blocker to its number of waiters."""
    return {root["pid"]: root["waiters"] for root in report["roots"]}


def get_blockers(report: dict[str, Any]) -> dict[int, set[int]]:
    return {waiter["pid"]: set(waiter["blocked_by"]) for waiter in report["waiting"]}


def get_actions(report: dict[str, Any]) -> dict[str, int]:
    """Maps the methods and pids of each action to the number of waiters that it unblocks."""
    return {" ".join(f"{step['method']} {step['pid']}" for step in action["backends"]): action["frees"]
            for action in report["actions"]}
