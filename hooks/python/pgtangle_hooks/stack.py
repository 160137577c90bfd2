"""Captures the logical call stack, which continues across tasks, thread pools and SQLAlchemy's greenlets."""
from __future__ import annotations

import _thread
import os
import sys

from .imports import copy_metadata, patch_after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from types import FrameType
    from typing import Any

    Frame = tuple[str, int, str]  # the file, the line and the function

MAX_FRAME_COUNT = 16
HOOKS_DIRECTORY = os.path.dirname(__file__) + os.sep
STANDARD_LIBRARY_DIRECTORY = os.path.dirname(os.__file__) + os.sep
PACKAGE_DIRECTORY_NAMES = {"site-packages", "dist-packages"}

# The stack of the code that created each task, and of the code that submitted each pool thread's current call.
task_parents: MutableMapping[Any, list[Frame]] = {}
thread_parents: dict[int, list[Frame]] = {}
application_files: dict[str, bool] = {}
migration_frames: dict[type, Frame] = {}
# An extension may end every stack at this frame.
outermost_frame: FrameType | None = None


def is_application_file(path: str) -> bool:
    """Returns False for the hooks, the standard library, installed packages, their scripts, and generated code."""
    if path not in application_files:
        directory = os.path.dirname(path)
        application_files[path] = not (path.startswith(("<", HOOKS_DIRECTORY, STANDARD_LIBRARY_DIRECTORY))
                                       or directory == os.path.dirname(sys.executable)
                                       or PACKAGE_DIRECTORY_NAMES.intersection(directory.split(os.sep)))
    return application_files[path]


def list_frames(frame: FrameType | None) -> list[FrameType]:
    """Returns `frame` and its callers, up to `outermost_frame`."""
    frames = []
    while frame:
        # SQLAlchemy awaits a statement here, while the greenlet that has requested it is suspended.
        if frame.f_code.co_name == "greenlet_spawn":
            frames += list_frames(getattr(frame.f_locals.get("context"), "gr_frame", None))
            if outermost_frame in frames:
                break
        frames.append(frame)
        frame = None if frame is outermost_frame else frame.f_back
    return frames


def get_current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if task_parents and asyncio and asyncio._get_running_loop() else None


def describe_django_migration(definition: type) -> Frame:
    """Returns the class of a migration as a frame. Its operations are data, so it is never on the stack."""
    import inspect

    if definition not in migration_frames:
        try:
            location = inspect.getfile(definition), inspect.getsourcelines(definition)[1]
        except (OSError, TypeError):
            location = "<migration>", 0
        migration_frames[definition] = (*location, definition.__name__)
    return migration_frames[definition]


def capture_stack() -> list[Frame]:
    """Returns the innermost frames of the application."""
    task = get_current_task()
    parent_frames = task_parents.get(task) if task else None
    frames = []
    for frame in list_frames(sys._getframe(1)):
        code = frame.f_code
        if application_files.get(code.co_filename, True) and is_application_file(code.co_filename):
            frames.append((code.co_filename, frame.f_lineno or 0, code.co_name))
        # The frames below this one are the event loop's, and those of the code that has started it.
        elif code.co_name == "_run_once" and parent_frames is not None:
            break
        elif code.co_name == "apply_migration" and code.co_filename.endswith("django/db/migrations/executor.py"):
            migration_frame = describe_django_migration(type(frame.f_locals["migration"]))
            frames += [migration_frame] if is_application_file(migration_frame[0]) else []
    frames += thread_parents.get(_thread.get_ident(), []) if parent_frames is None else parent_frames
    return frames[:MAX_FRAME_COUNT]


def patch_event_loop(module: Any) -> None:
    from weakref import WeakKeyDictionary

    global task_parents
    task_parents = WeakKeyDictionary()
    original = module.BaseEventLoop.create_task

    def create_task(self: Any, *arguments: Any, **options: Any) -> Any:
        task = original(self, *arguments, **options)
        if self.is_running():
            task_parents[task] = capture_stack()
        return task

    module.BaseEventLoop.create_task = copy_metadata(create_task, original)


def patch_thread_pool(module: Any) -> None:
    """Covers run_in_executor(), asyncio.to_thread() and Django's sync_to_async()."""
    original = module.ThreadPoolExecutor.submit

    def submit(self: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        parent_frames = capture_stack()

        def call_function() -> Any:
            thread_parents[_thread.get_ident()] = parent_frames
            try:
                return function(*arguments, **options)
            finally:
                thread_parents.pop(_thread.get_ident(), None)

        return original(self, call_function)

    module.ThreadPoolExecutor.submit = copy_metadata(submit, original)


def register_patches() -> None:
    patch_after_import("asyncio.base_events", patch_event_loop)
    patch_after_import("concurrent.futures.thread", patch_thread_pool)
