import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import Server

pytest_plugins = ["support.browser", "support.export", "support.live", "support.programs", "support.service"]

# This file runs first, so that no worker is still running it after the others have finished.
LONGEST_FILE = "test_check_verdicts.py"

# CREATE DATABASE and DROP DATABASE take several times longer on a disk. A container's /dev/shm may have only 64 MB.
SHARED_MEMORY = Path("/dev/shm")
if SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free > 4 * 2**30:
    Server.parent_directory = SHARED_MEMORY

# A shell starts a background job with SIGINT ignored. Unlike that disposition, a handler is not inherited by programs.
# The condition is false in pytest's workers, which may load this file outside their main thread.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server():
    """A running server for tests that neither stop it nor change its settings."""
    with Server() as started_server:
        yield started_server


@pytest.fixture
def directory():
    """Unlike tmp_path, this is accessible to the unprivileged user that runs the server if pytest runs as root."""
    path = Path(tempfile.mkdtemp(prefix="test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name != LONGEST_FILE)


def pytest_unconfigure(config):
    """Prints the totals as the last line, with errors counted as failures."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (len(reporter.stats.get(key, []))
                                           for key in ("passed", "failed", "error", "skipped"))
        print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
