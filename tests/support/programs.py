"""Helpers that run `pgtangle check` with programs as actors."""
import fcntl
import filecmp
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.check import run_command
from support import BINDIR, BUILD, PGTANGLE, ROOT, parse_json_lines

PROGRAMS = ROOT / "tests/engine/proxy/programs"
ACCOUNTS = """
    CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
    INSERT INTO accounts VALUES (1, 100), (2, 100);
"""


def install_node_modules():
    """Installs the drivers in programs/package.json into the build directory, once, and returns their path."""
    directory = BUILD / "tests/engine/proxy/programs"
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ((directory / "node_modules/.package-lock.json").exists()
                and filecmp.cmp(PROGRAMS / "package.json", directory / "package.json")):
            if not shutil.which("npm"):
                pytest.skip("npm is not installed")
            shutil.copy(PROGRAMS / "package.json", directory)
            subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=directory,
                           check=True, stdout=subprocess.DEVNULL)
    return str(directory / "node_modules")


def install_pgtangle(prefix):
    """Copies the executable and its prebuilt modules to `prefix`, and returns the path of the executable."""
    for paths, target in ([PGTANGLE], "bin"), (BUILD.glob("module/pgtangle-*.so"), "lib/pgtangle"):
        Path(prefix, target).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, Path(prefix, target))
    return Path(prefix, "bin", PGTANGLE.name)


def build_psql_command(*messages):
    """Returns a shell command that sends each of `messages` as a simple Query, and stops at the first error."""
    return shlex.join([str(BINDIR / "psql"), "-XqAt", "-v", "ON_ERROR_STOP=1",
                       *(argument for message in messages for argument in ("-c", message))])


def build_update_sql(account, amount=10):
    """Returns an UPDATE that adds `amount` to the balance of row `account` of ACCOUNTS."""
    return f"UPDATE accounts SET balance = balance + {amount} WHERE id = {account}"


def build_actor_flags(*commands):
    """Returns an --actor flag for each shell command."""
    return [argument for command in commands for argument in ("--actor", command)]


def get_finding_kinds(report):
    """Asserts that the search was complete, and returns the sorted kinds of its findings."""
    assert report["complete"], report
    return sorted(finding["kind"] for finding in report["findings"])


class ProgramWorkspace:
    """A directory that holds a schema and programs, and is the working directory of the checks."""

    def __init__(self, directory):
        self.directory = directory
        self.variables = {"PYTHONPATH": str(PROGRAMS)}
        self.write_schema(ACCOUNTS)

    def write(self, name, text):
        (self.directory / name).write_text(textwrap.dedent(text))

    def write_schema(self, text):
        self.write("schema.sql", text)

    def write_python(self, text, name="program.py"):
        """Writes a program and returns its command. If it uses no driver package, -S makes it start faster."""
        self.write(name, text)
        return f"{sys.executable} {'' if 'psycopg' in text or 'asyncpg' in text else '-S '}{name}"

    def write_node(self, text, name="program.js"):
        self.variables["NODE_PATH"] = install_node_modules()
        self.variables["NODE_COMPILE_CACHE"] = str(BUILD / "tests/node_compile_cache")
        self.write(name, text)
        return f"node {name}"

    def run(self, *arguments, command="check", setup=("--setup", "schema.sql"), **options):
        # Trying fixes would start the programs more often than the tests count. tests/command/fix covers it.
        fix_flags = ["--no-fixes"] if command == "check" else []
        return run_command(command, *fix_flags, *setup, *arguments, cwd=self.directory,
                           env={**os.environ, **self.variables}, **options)

    def run_json(self, *arguments, **options):
        completed = self.run("--format=json", *arguments, **options)
        assert completed.returncode != 2, completed.stderr
        return parse_json_lines(completed.stdout)[0]

    def find_kinds(self, *arguments, **options):
        return get_finding_kinds(self.run_json(*arguments, **options))

    def expect_error(self, *arguments, **options):
        errors = self.run(*arguments, status=2, **options).stderr
        assert "HINT:" in errors
        return errors


@pytest.fixture
def workspace(tmp_path):
    return ProgramWorkspace(tmp_path)
