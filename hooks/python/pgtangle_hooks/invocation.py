"""Repeats a call in forked copies of the suite's process. An invocation is one such repetition, as an actor.

src/command/scan/README.md describes the messages, and the relay: the proxy between the suite and its server.
"""
from __future__ import annotations

import _socket
import gc
import os
import select
import signal
import stat
import sys
from contextlib import suppress
from opcode import opname

from . import stack
from .messages import build_message, is_proxy_address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

PASSWORD = os.environ["PGTANGLE_SCAN_PASSWORD"]
PROXY_ADDRESS = ("127.0.0.1", int(os.environ["PGTANGLE_PROXY_PORT"]))
# The base classes of the drivers, Django, SQLAlchemy and peewee.
DATABASE_ERROR_NAMES = {"DatabaseError", "PostgresError"}
STATUS_NAMES = ("ok", "success", "valid")
CO_GENERATOR = 0x20

current_id: str | None = None
template_pids: list[int] = []
# Run after the repeated call returns, to do what its caller would, such as flushing an ORM session.
return_callbacks: list[Callable[[], None]] = []
# For each descriptor of a database connection, its local port in the suite's process and its blocking mode.
connections: dict[int, tuple[int, bool]] = {}
# Those ports, by the inode of the socket that replaces the connection in this invocation.
resumed_ports: dict[int, int] = {}
# For each epoll descriptor, its descriptors and their event masks.
epoll_registrations: dict[int, list[tuple[int, int]]] = {}


def send_first_message(kind: str, *fields: object) -> Any:
    socket = _socket.socket()
    socket.settimeout(None)
    socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    socket.connect(PROXY_ADDRESS)
    socket.sendall(build_message(kind, [PASSWORD, *fields]))
    return socket


def replace_descriptor(descriptor: int, new_descriptor: int) -> None:
    os.dup2(new_descriptor, descriptor)
    os.close(new_descriptor)


def detach_socket(descriptor: int) -> None:
    socket = _socket.socket(fileno=descriptor)
    with suppress(OSError):
        if is_proxy_address(socket.getpeername()):
            connections[descriptor] = (socket.getsockname()[1], os.get_blocking(descriptor))
    socket.detach()
    replacement, peer = _socket.socketpair()
    replace_descriptor(descriptor, replacement.detach())
    # An event loop's wake-up socket must stay open. A network client sees the end of its connection, and reconnects.
    if socket.family == _socket.AF_UNIX:
        peer.detach()


def detach_descriptors() -> None:
    """Replaces inherited pipes and sockets, so this process neither reads the suite's input nor delays its exit."""
    descriptors = {}
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            descriptors[int(name)] = (os.readlink(f"/proc/self/fd/{name}"), os.fstat(int(name)).st_mode)
    for descriptor, (target, mode) in descriptors.items():
        if descriptor <= 2 or stat.S_ISFIFO(mode):
            replace_descriptor(descriptor, os.open(os.devnull, os.O_RDWR))
        elif stat.S_ISSOCK(mode):
            detach_socket(descriptor)
        elif target == "anon_inode:[eventpoll]":
            with open(f"/proc/self/fdinfo/{descriptor}") as lines:
                epoll_registrations[descriptor] = [(int(line.split()[1]), int(line.split()[3], 16))
                                                   for line in lines if line.startswith("tfd:")]


def attach_descriptors() -> None:
    for descriptor, (port, is_blocking) in connections.items():
        replace_descriptor(descriptor, send_first_message("resume").detach())
        os.set_blocking(descriptor, is_blocking)
        resumed_ports[os.fstat(descriptor).st_ino] = port
    for descriptor, registrations in epoll_registrations.items():
        with select.epoll() as poller:
            for registration in registrations:
                with suppress(OSError):
                    poller.register(*registration)
            os.dup2(poller.fileno(), descriptor)


def describe_rejection(result: Any) -> str:
    """Returns "" unless `result` is None, False, or like {"ok": False}, {"error": "used"} or (False, "used")."""
    if type(result) is tuple and result and result[0] is False:
        return "False"
    if isinstance(result, dict) and (result.get("error") or any(result.get(name) is False for name in STATUS_NAMES)):
        return "False"
    return str(result) if result is None or result is False else ""


def end_invocation(result: Any, exception_class: type | None) -> None:
    try:
        status = getattr(result, "status_code", None)
        if exception_class:
            has_failed = any(base.__name__ in DATABASE_ERROR_NAMES for base in exception_class.__mro__)
            outcome, rejection = "failed" if has_failed else "raised", exception_class.__name__
        elif isinstance(status, int) and status >= 400:
            outcome, rejection = "failed" if status >= 500 else "returned", f"HTTP {status}"
        else:
            outcome, rejection = "returned", describe_rejection(result)
        # The relay commits an open transaction only if it has the result before the connection ends.
        send_first_message("result", current_id, outcome, rejection).recv(1)
    finally:
        os._exit(0)


def run_coroutine(coroutine: Any) -> None:
    """Runs the event loop from inside the current task, which must never continue, until `coroutine` ends."""
    asyncio = sys.modules["asyncio"]
    loop = asyncio.get_running_loop()
    if current_task := asyncio.current_task():
        asyncio.tasks._leave_task(loop, current_task)
    task = loop.create_task(coroutine)
    while not task.done():
        loop._run_once()
    task.result()


def complete_call(result: Any) -> None:
    try:
        for callback in return_callbacks:
            callback()
    except Exception as exception:
        end_invocation(None, type(exception))
    end_invocation(result, None)


def end_on_return(called_frame: FrameType) -> None:
    exception_class = None

    def trace_frame(frame: FrameType, event: str, value: Any) -> Any:
        nonlocal exception_class
        instruction = opname[frame.f_code.co_code[frame.f_lasti]] if event == "return" else ""
        if event == "exception":
            exception_class = value[0]
        elif instruction.startswith("RETURN"):
            complete_call(value)
        elif instruction.startswith("YIELD") or instruction == "RESUME":
            if frame.f_code.co_flags & CO_GENERATOR:
                end_invocation(None, None)
        elif instruction:
            end_invocation(None, exception_class)
        return trace_frame

    # A coroutine that resumes is a new call.
    sys.settrace(lambda frame, event, value: trace_frame if frame is called_frame else None)
    called_frame.f_trace = trace_frame


def wait_for_invocation(key: str) -> str:
    """Returns the id of an invocation, in a new process for each."""
    control = send_first_message("register", key, os.getpid())
    handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with open(control.detach()) as lines:
        for line in lines:
            if line.strip().isdigit() and os.fork() == 0:
                signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
                return line.strip()
    os._exit(0)


def is_child_running(pid: int) -> bool:
    """Reaps the child if it has exited."""
    with suppress(ChildProcessError):
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    return False


def serve_call(key: str, frame: FrameType) -> None:
    """Forks a template process, which forks again for each invocation. An invocation runs until `frame` returns."""
    global current_id
    asyncio = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    template_pids[:] = filter(is_child_running, template_pids)
    pid = os.fork()
    if pid != 0:
        template_pids.append(pid)
        return
    try:
        gc.disable()
        detach_descriptors()
        current_id = wait_for_invocation(key)
        attach_descriptors()
        if asyncio and loop:
            asyncio._set_running_loop(loop)
        stack.outermost_frame = frame
        end_on_return(frame)
    except BaseException:
        os._exit(1)


def build_invocation_message(connection: Any) -> bytes:
    transport = getattr(connection, "_transport", None)
    descriptor = (transport.get_extra_info("socket") if transport else connection).fileno()
    return build_message("invocation", [current_id, resumed_ports.get(os.fstat(descriptor).st_ino, 0)])
