"""Shared test support: runs the built program and private PostgreSQL servers.

PGTANGLE_BUILD names the build directory, and PGTANGLE_TEST_BINDIR the PostgreSQL installation to test against.
The scripts in bench/ use this module and support.live, so both have type annotations.
"""
import atexit
import contextlib
import functools
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import psycopg
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PGTANGLE_BUILD", "build")
PGTANGLE = BUILD / "pgtangle"
BINDIR = Path(os.environ.get("PGTANGLE_TEST_BINDIR")
              or max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name)))
MAJOR_VERSION = int(subprocess.check_output([BINDIR / "initdb", "--version"], text=True).split()[2].split(".")[0])
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the corpus directory ../shared does not exist")

Value = TypeVar("Value")

# No verdict of a test may depend on the speed of the machine.
LONG_TIMEOUT = "--timeout=500"

SANITIZER_EXIT = 99
# The quarantine holds what about 100 runs have freed. With the default of 256 MB, page faults take a tenth of a search.
os.environ["ASAN_OPTIONS"] = f"exitcode={SANITIZER_EXIT}:quarantine_size_mb=32"
os.environ["UBSAN_OPTIONS"] = f"halt_on_error=1:print_stacktrace=1:exitcode={SANITIZER_EXIT}"
os.environ["G_SLICE"] = "always-malloc"
os.environ["G_DEBUG"] = "fatal-warnings"


def run_pgtangle(*arguments: object, status: int | None = None, timeout: float = 600,
                 **options: Any) -> subprocess.CompletedProcess[Any]:
    """Runs the program and returns the CompletedProcess.

    The test fails on a crash, on a sanitizer report, or if `status` is given and differs from the exit status.
    """
    options.setdefault("text", True)
    result = subprocess.run([PGTANGLE, *map(str, arguments)], capture_output=True, timeout=timeout, **options)
    assert result.returncode in ((0, 1, 2, 3) if status is None else (status,)), (result.stdout, result.stderr)
    return result


def parse_json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


def read_expected_outputs(spec: Path) -> list[bytes]:
    """Returns the accepted outputs of an isolation test: its expected file and that file's numbered variants."""
    directory = spec.resolve().parent.parent / "expected"
    return [path.read_bytes() for path in [directory / f"{spec.stem}.out", *directory.glob(f"{spec.stem}_?.out")]]


def wait_until(condition: Callable[[], Value], seconds: float = 30) -> Value:
    """Polls `condition` until it returns a true value, and returns that value. Fails after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.005)
    return value


def find_free_port() -> int:
    """Returns a free port below the ephemeral range, so that no client socket gets it before the caller binds it."""
    while True:
        port = random.SystemRandom().randrange(10000, 32768)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Server:
    """A private cluster on a loopback port, as a context manager. Its superuser is postgres.

    Clusters are copies of one template, and have its system identifier. `runs_initdb` gives a new identifier.
    """
    parent_directory: Path | None = None  # None selects the default of tempfile

    def __init__(self, *, runs_initdb: bool = False, **settings: object) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="test-server-", dir=self.parent_directory))
        self.data = self.directory / "data"
        self.log = self.directory / "server.log"
        self.port = find_free_port()
        self.owner: dict[str, Any] = {}
        if os.geteuid() == 0:
            shutil.chown(self.directory, "nobody")
            self.owner = {"user": "nobody"}
        if runs_initdb:
            self.run_tool("initdb", "--no-sync", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C")
        else:
            subprocess.run(["cp", "-a", get_template_cluster(), self.data], check=True)
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "fsync": "off",
                    "unix_socket_directories": self.directory, **settings}
        with open(self.data / "postgresql.conf", "a") as config_file:
            config_file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def run_tool(self, name: str, *arguments: str | Path, check: bool = True) -> None:
        subprocess.run([BINDIR / name, "-D", self.data, *arguments], check=check, cwd="/",
                       stdout=subprocess.DEVNULL, **self.owner)

    def start(self) -> None:
        self.run_tool("pg_ctl", "-w", "-l", self.log, "start")

    def stop(self, mode: str = "immediate") -> None:
        self.run_tool("pg_ctl", "-w", "-m", mode, "stop", check=False)

    def conninfo(self, dbname: str = "postgres", user: str = "postgres") -> str:
        return f"host=127.0.0.1 port={self.port} dbname={dbname} user={user}"

    def connect(self, dbname: str = "postgres", user: str = "postgres", **options: Any) -> psycopg.Connection[Any]:
        return psycopg.connect(self.conninfo(dbname, user), autocommit=True, **options)

    def run_sql(self, query: str, parameters: Sequence[object] | None = None, **connection_options: Any) -> list[Any]:
        """Runs one query on a new connection and returns its rows."""
        with self.connect(**connection_options) as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else []

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.directory)


@functools.cache
def get_template_cluster() -> Path:
    """Returns a data directory that initdb creates once for each process. No server runs in it."""
    template = Server(runs_initdb=True)
    atexit.register(shutil.rmtree, template.directory)
    return template.data
