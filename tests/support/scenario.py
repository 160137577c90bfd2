"""Runs the scenario parsers through tests/scenario/scenario_driver, without a search."""
import itertools
import json
import os
import subprocess

from support import BUILD

ACTORS = "\n-- @actor a\n-- @actor b\nSELECT 1;\n"
database_numbers = itertools.count()


def run_driver(*arguments, status, **options):
    result = subprocess.run([BUILD / "tests/scenario/scenario_driver", *map(str, arguments)], capture_output=True,
                            text=True, errors="replace", timeout=120, **options)
    assert result.returncode == status, (result.stdout[:2000], result.stderr)
    return result


def load_scenario(*arguments, **options):
    return json.loads(run_driver(*arguments, status=0, **options).stdout)


def get_error_message(*arguments, status=2, **options):
    """Returns the error message, and asserts that it has a hint."""
    message = run_driver(*arguments, status=status, **options).stderr
    assert "\nHINT: " in message
    return message


def write_scenario(directory, text, name="s.sql"):
    path = directory / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def get_statements(script):
    return [entry["sql"] for entry in script if "sql" in entry]


def create_database(server, owner="postgres"):
    name = f"scenario_{os.getpid()}_{next(database_numbers)}"
    server.run_sql(f"CREATE DATABASE {name} OWNER {owner}")
    return name
