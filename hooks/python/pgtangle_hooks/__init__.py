"""Tells pgtangle's proxy which code sends each statement. See hooks/README.md.

Every Python process of a check imports this package, so it imports only modules that are already loaded.
"""
from __future__ import annotations

import os

from . import drivers, imports, stack


def install_hooks() -> None:
    """Patches each driver when it is imported, and imports the module that PGTANGLE_HOOK_EXTENSION names."""
    imports.install_finder()
    drivers.register_patches()
    stack.register_patches()
    # The garbage collection at exit is most of the time of a process that starts from a process snapshot (see
    # hooks/snapshot/README.md). Objects outside reference cycles are still finalized, and the first runs, which have
    # no snapshot, finalize all.
    if "libpgtangle-snapshot" in os.environ.get("LD_PRELOAD", ""):
        __import__("atexit").register(__import__("gc").freeze)
    extension = os.environ.get("PGTANGLE_HOOK_EXTENSION")
    if extension:
        __import__(f"{__name__}.{extension}")
