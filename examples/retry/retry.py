"""Runs a whole transaction again on 40001 or 40P01, with psycopg 3. Copy it into your program."""
import random
import time
from typing import Any, Callable, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

T = TypeVar("T")
RETRYABLE = {"40001", "40P01"}

# client_min_messages = error would suppress the warning about a synchronous standby.
PREPARE_COMMIT_SQL = """SELECT EXISTS (SELECT FROM pg_catalog.pg_foreign_server),
    pg_catalog.set_config('client_min_messages', 'warning', true)"""
FOREIGN_WRITES_SQL = """SELECT FROM pg_catalog.pg_locks
    WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
    AND (pg_identify_object('pg_class'::regclass, relation, 0)).type = 'foreign table'"""


class OutcomeUnknown(Exception):
    """The transaction may have been applied. Check for its writes before running it again."""


def detect_foreign_writes(conn: psycopg.Connection[Any]) -> bool:
    with conn.cursor(row_factory=tuple_row) as cursor:
        if not cursor.execute(PREPARE_COMMIT_SQL, prepare=False).fetchall()[0][0]:
            return False
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE", prepare=False)  # a deferred trigger may write too
        return cursor.execute(FOREIGN_WRITES_SQL, prepare=False).rowcount > 0


def commit_transaction(conn: psycopg.Connection[Any]) -> None:
    """Raises OutcomeUnknown unless the transaction certainly committed or certainly had no effect."""
    has_foreign_writes = detect_foreign_writes(conn)
    notice_sources = []

    def record_notice(notice: psycopg.errors.Diagnostic) -> None:
        notice_sources.append((notice.severity_nonlocalized, notice.source_function))

    conn.add_notice_handler(record_notice)
    try:
        conn.commit()
    except psycopg.Error as error:
        # Only a server error on a connection that stays open proves a rollback.
        if conn.closed or not error.sqlstate or error.sqlstate.startswith(("08", "40003")):
            raise OutcomeUnknown("COMMIT got no response") from error
        if has_foreign_writes:  # remote transactions commit before the local one
            raise OutcomeUnknown("COMMIT failed, but writes to foreign tables may have committed") from error
        raise
    finally:
        conn.remove_notice_handler(record_notice)
    if ("WARNING", "SyncRepWaitForLSN") in notice_sources:
        raise OutcomeUnknown("committed locally, but the wait for a synchronous standby was cancelled")


def run_transaction(conn: psycopg.Connection[Any], body: Callable[[psycopg.Connection[Any]], T], *,
                    isolation: psycopg.IsolationLevel = psycopg.IsolationLevel.SERIALIZABLE,
                    max_attempts: int = 100, timeout: float = 30) -> T:
    """Returns what `body` returned once it has committed. Otherwise raises the last attempt's error."""
    if not conn.autocommit or conn.info.transaction_status != TransactionStatus.IDLE:
        raise ValueError("only a whole transaction can be retried: pass an idle connection with autocommit")
    deadline = time.monotonic() + timeout
    attempt_count = 0
    while True:
        attempt_count += 1
        try:
            remaining_ms = max(int((deadline - time.monotonic()) * 1000), 1)
            conn.execute(f"BEGIN ISOLATION LEVEL {isolation.name.replace('_', ' ')};"
                         f"SET LOCAL statement_timeout = {remaining_ms}", prepare=False)
            value = body(conn)
            # In a failed transaction, COMMIT would roll back without an error.
            if conn.info.transaction_status != TransactionStatus.INTRANS:
                raise RuntimeError("the body caught a database error, or ended the transaction itself")
            commit_transaction(conn)
            return value
        except BaseException as error:
            if not conn.closed:
                conn.rollback()
            backoff = min(2 ** (attempt_count - 1), 10 if attempt_count <= 28 else 500) / 1000 * random.uniform(0.5, 1)
            is_retryable = isinstance(error, psycopg.Error) and error.sqlstate in RETRYABLE
            if not is_retryable or attempt_count >= max_attempts or time.monotonic() + backoff >= deadline:
                raise
        time.sleep(backoff)
