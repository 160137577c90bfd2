"""The extension of `pgtangle scan`: identifies each call from a test, and makes the selected ones repeatable."""
from __future__ import annotations

import _thread
import os
import re
import sys
from functools import cache
from types import MethodType
from weakref import WeakKeyDictionary

from . import invocation
from .drivers import call_before
from .imports import copy_metadata, patch_after_import
from .messages import build_message, build_stack_message, listeners
from .stack import HOOKS_DIRECTORY, capture_stack, is_application_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

DIRECTORY = os.environ["PGTANGLE_SCAN_DIRECTORY"]
TEST_FILES = re.compile(os.environ["PGTANGLE_SCAN_TEST_FILES"])
MAIN_THREAD_ID = _thread.get_ident()

get_absolute_path = cache(os.path.abspath)
call_counts: dict[str, int] = {}
selected_keys: set[str] = set()
# For each session of SQLAlchemy, the call whose changes it has not flushed; and for each thread, the one being flushed.
unflushed_calls: WeakKeyDictionary[Any, Call | None] = WeakKeyDictionary()
flushing_calls: dict[int, Call | None] = {}


class Call:
    """Stored in the called frame's `f_trace`, because a dictionary keyed by frame would keep the frame alive."""

    def __init__(self, message: bytes) -> None:
        self.message = message

    def __call__(self, *arguments: Any) -> Call:
        return self


@cache
def is_test_file(path: str) -> bool:
    return is_application_file(path) and bool(TEST_FILES.search(os.path.abspath(path).removeprefix(DIRECTORY + os.sep)))


def find_call_frames() -> tuple[FrameType | None, list[FrameType]]:
    """Returns the frame that a test has called, or None, and the frames of tests above it, outermost first."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_run_once":
        frames.append(frame)
        frame = frame.f_back
    is_background = frame is not None or _thread.get_ident() != MAIN_THREAD_ID
    called_frame = outermost_frame = None
    test_frames = []
    for frame in reversed(frames):
        path = frame.f_code.co_filename
        if is_test_file(path):
            test_frames.append(frame)
            called_frame = None
            continue
        if not called_frame and not path.startswith(HOOKS_DIRECTORY):
            called_frame = frame
        if is_application_file(path):
            outermost_frame = outermost_frame or frame
            if test_frames:
                break
    # A server's thread or task has no test above it. There the application's outermost function is the call.
    return (called_frame if test_frames else outermost_frame if is_background else None), test_frames


def begin_call(frame: FrameType, test_frames: list[FrameType]) -> Call:
    sites = [(get_absolute_path(site.f_code.co_filename), site.f_lineno, site.f_code.co_name) for site in test_frames]
    name = ascii((os.environ.get("PYTEST_CURRENT_TEST"), sites, frame.f_code.co_name))
    call_counts[name] = call_counts.get(name, 0) + 1
    key = f"{name}#{call_counts[name]}"
    flags = "autocommit_unless_locking " * ("django.db" in sys.modules) + "callable" * (key in selected_keys)
    test_site = next((site for site in sites if site[2].startswith("test")), sites[-1] if sites else ())
    call = Call(build_message("call", [key, flags, *test_site]))
    frame.f_trace = call
    if key in selected_keys:
        invocation.serve_call(key, frame)
    return call


def get_current_call() -> Call | None:
    """Returns in the suite's process, and for a selected call once more in the process of each invocation."""
    frame, test_frames = (None, []) if invocation.current_id else find_call_frames()
    if not frame:
        return None
    return frame.f_trace if isinstance(frame.f_trace, Call) else begin_call(frame, test_frames)


def build_call_message(frames: Any, connection: Any) -> bytes | None:
    call = flushing_calls.get(_thread.get_ident()) or get_current_call()
    if invocation.current_id:
        return invocation.build_invocation_message(connection)
    return call.message if call else None


def read_random_bytes(urandom: Any, size: int, /) -> Any:
    """Replaces os.urandom(). A call forks before it generates a UUID or a token, so that invocations differ in it."""
    frame: FrameType | None = sys._getframe()
    while frame and not isinstance(frame.f_trace, Call):
        frame = frame.f_back
    if not frame:
        get_current_call()
    return urandom(size)


def patch_django(module: Any) -> None:
    """Inside a test's transaction, atomic(savepoint=False) sends nothing. In production it begins a transaction."""
    original = module.Atomic.__enter__

    def enter_block(self: Any) -> Any:
        get_current_call()
        self.savepoint = self.savepoint or bool(invocation.current_id)
        return original(self)

    module.Atomic.__enter__ = copy_metadata(enter_block, original)


def is_inside_application() -> bool:
    frames = capture_stack()
    return bool(frames) and not is_test_file(frames[0][0])


def record_change(session: Any) -> None:
    if session is not None and session not in unflushed_calls:
        call = get_current_call() if is_inside_application() else None
        # The caller's flush has no frame of the application, so its statements get the stack of the first change.
        unflushed_calls[session] = Call(build_stack_message(capture_stack()) + call.message) if call else None


def patch_identity_map(owner: Any, get_state: Any) -> None:
    """A test may share its session with the application. In production, the call would read the test's objects."""
    original = owner.get
    # For each identity map, the states that it had when this invocation first used it, and has not returned since.
    stale_states: dict[int, set[Any]] = {}

    def get_instance(self: Any, *arguments: Any, **options: Any) -> Any:
        instance = original(self, *arguments, **options)
        if instance is not None:
            get_current_call()
        if invocation.current_id and id(self) not in stale_states:
            stale_states[id(self)] = set(self.all_states())
        if instance is not None and (state := get_state(instance)) in stale_states.get(id(self), ()):
            stale_states[id(self)].remove(state)
            if not state.modified and not state.session._flushing:
                state._expire(state.dict, self._modified)
        return instance

    owner.get = copy_metadata(get_instance, original)


def flush_changes() -> None:
    extension = sys.modules.get("sqlalchemy.ext.asyncio")
    for session in list(unflushed_calls):
        if async_session := extension and extension.async_session(session):
            invocation.run_coroutine(async_session.flush())
        else:
            session.flush()


def patch_sqlalchemy(module: Any) -> None:
    """A call may leave its changes in the session, for its caller to flush. Those statements belong to the call."""
    mark_modified, flush = module.state.InstanceState._modified_event, module.Session.flush

    def mark_state_modified(self: Any, *arguments: Any, **options: Any) -> Any:
        record_change(self.session)
        return mark_modified(self, *arguments, **options)

    def flush_session(self: Any, *arguments: Any, **options: Any) -> Any:
        call = unflushed_calls.get(self)
        flushing_calls[_thread.get_ident()] = call if call and not is_inside_application() else None
        try:
            return flush(self, *arguments, **options)
        finally:
            unflushed_calls.pop(self, None)
            flushing_calls.pop(_thread.get_ident(), None)

    module.state.InstanceState._modified_event = copy_metadata(mark_state_modified, mark_modified)
    module.Session.flush = copy_metadata(flush_session, flush)
    call_before(module.Session, "add", record_change)
    call_before(module.Session, "delete", record_change)
    invocation.return_callbacks.append(flush_changes)
    for map_class in module.identity.IdentityMap.__subclasses__():
        patch_identity_map(map_class, module.attributes.instance_state)


if os.environ["PGTANGLE_SCAN_CALLS"]:
    with open(os.environ["PGTANGLE_SCAN_CALLS"], encoding="utf-8") as keys_file:
        selected_keys.update(keys_file.read().split("\n"))
# Unlike a function, a method object takes no further argument when a class stores it as an attribute.
os.urandom = MethodType(read_random_bytes, os.urandom)
patch_after_import("django.db.transaction", patch_django)
patch_after_import("sqlalchemy.orm", patch_sqlalchemy)
# The identity map is read in a greenlet, whose stack does not show the call.
patch_after_import("sqlalchemy.ext.asyncio",
                   lambda module: call_before(module.AsyncSession, "get", lambda _: get_current_call()))
listeners.append(build_call_message)
