"""Intercepts psycopg 2, psycopg 3 and asyncpg. Their classes keep their identity."""
from __future__ import annotations

import _thread
import sys

from .imports import copy_metadata, patch_after_import
from .messages import build_statement_messages, is_proxy_address, report_statement

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# libpq's PGTransactionStatusType
TRANSACTION_ACTIVE = 1
TRANSACTION_UNKNOWN = 4


def call_before(owner: type, name: str, callback: Callable[[Any], object]) -> None:
    """Makes the method `name`, if `owner` has it, first call `callback` with its instance."""
    original: Any = getattr(owner, name, None)
    if not original:
        return

    def call_method(self: Any, /, *arguments: Any, **options: Any) -> Any:
        callback(self)
        return original(self, *arguments, **options)

    setattr(owner, name, copy_metadata(call_method, original))


def patch_psycopg2(module: Any) -> None:
    import gc
    from weakref import WeakKeyDictionary

    # Threads may share a connection. A hook message must not be written into another thread's message.
    locks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def wrap_method(owner: type, name: str, get_connection: Callable[[Any], Any]) -> None:
        original = getattr(owner, name)

        def call_method(self: Any, /, *arguments: Any, **options: Any) -> Any:
            connection = get_connection(self)
            if connection is None or connection.closed:
                return original(self, *arguments, **options)
            with locks.setdefault(connection, _thread.RLock()):  # type: ignore[attr-defined]
                if not connection.closed and connection.get_transaction_status() != TRANSACTION_ACTIVE:
                    report_statement(connection, connection.fileno())
                return original(self, *arguments, **options)

        # The type is defined in C and rejects setattr(). This is the dictionary behind its read-only proxy.
        gc.get_referents(owner.__dict__)[0][name] = copy_metadata(call_method, original)

    for name in ("execute", "executemany", "callproc", "copy_from", "copy_to", "copy_expert"):
        wrap_method(module.cursor, name, lambda cursor: cursor.connection)
    for name in ("fetchone", "fetchmany", "fetchall", "scroll", "close"):
        wrap_method(module.cursor, name, lambda cursor: cursor.connection if cursor.name else None)
    for name in ("commit", "rollback", "reset", "tpc_begin", "tpc_prepare", "tpc_commit", "tpc_rollback"):
        wrap_method(module.connection, name, lambda connection: connection)
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def patch_psycopg(module: Any) -> None:
    """All I/O passes through wait(), under the connection's lock."""

    def report_wait(connection: Any) -> None:
        libpq = connection.pgconn
        status = libpq.transaction_status
        if status == TRANSACTION_UNKNOWN or (status == TRANSACTION_ACTIVE and not getattr(libpq, "pipeline_status", 0)):
            return
        try:
            # In pipeline mode, libpq may have sent a part of a message.
            if libpq.flush() == 0:
                report_statement(connection, libpq.socket)
        except module.OperationalError:
            pass  # The driver's own call fails in the same way.

    call_before(module.Connection, "wait", report_wait)
    call_before(module.AsyncConnection, "wait", report_wait)


def patch_asyncpg(module: Any) -> None:
    """Each public method begins with one of these checks."""

    def report_call(connection: Any) -> None:
        transport = connection._transport
        if not connection.is_closed() and is_proxy_address(transport.get_extra_info("peername")):
            transport.write(build_statement_messages(connection))

    for name in ("_check_open", "_copy_in", "_copy_out"):
        call_before(module.Connection, name, report_call)
    call_before(module.connresource.ConnectionResource, "_check_conn_validity",
                lambda resource: report_call(resource._connection))


def register_patches() -> None:
    patch_after_import("psycopg2._psycopg", patch_psycopg2)
    patch_after_import("psycopg", patch_psycopg)
    patch_after_import("asyncpg", patch_asyncpg)
