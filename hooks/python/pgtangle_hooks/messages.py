"""Sends hook messages to the proxy, on the driver's own connection."""
from __future__ import annotations

import os

from .stack import capture_stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from .stack import Frame

# Each is called before a driver call, with the application's frames and the driver's connection. It returns the
# bytes of further hook messages, or None.
listeners: list[Callable[[list[Frame], Any], bytes | None]] = []
stack_messages: dict[tuple[Frame, ...], bytes] = {}


def build_message(kind: str, fields: Iterable[object]) -> bytes:
    body = "\0".join([kind, *map(str, fields), ""]).encode(errors="replace")
    return b"#" + (len(body) + 4).to_bytes(4, "big") + body


def build_stack_message(frames: list[Frame]) -> bytes:
    key = tuple(frames)
    if key not in stack_messages:
        fields = (field for path, line, function in frames for field in (os.path.abspath(path), line, function))
        stack_messages[key] = build_message("stack", fields)
    return stack_messages[key]


def build_statement_messages(connection: Any) -> bytes:
    """Returns the messages that precede the statement that the caller is about to send on `connection`."""
    frames = capture_stack()
    return build_stack_message(frames) + b"".join(listener(frames, connection) or b"" for listener in listeners)


def is_proxy_address(address: Any) -> bool:
    """Any other server would close the connection on a hook message."""
    return (isinstance(address, tuple) and address[0] == "127.0.0.1"
            and str(address[1]) == os.environ.get("PGTANGLE_PROXY_PORT"))


def report_statement(connection: Any, descriptor: int) -> None:
    """Writes the messages to `descriptor` if its peer is the proxy. The driver must not be inside a message."""
    import _socket
    import select

    try:
        socket = _socket.socket(fileno=descriptor)
        try:
            is_proxy = is_proxy_address(socket.getpeername())
        finally:
            socket.detach()
    except OSError:
        return  # The driver reports the broken connection.
    unsent = build_statement_messages(connection) if is_proxy else b""
    while unsent:
        try:
            unsent = unsent[os.write(descriptor, unsent):]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError:
            return
