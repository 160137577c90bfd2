"""Exports findings and runs them with PostgreSQL's own isolationtester."""
import re
import subprocess

import pytest

from support.check import run_search
from support import BINDIR, run_pgtangle

ISOLATIONTESTER = BINDIR.parent / "lib/pgxs/src/test/isolation/isolationtester"
SERVER_FLAGS = ["--pg-bindir", BINDIR]


@pytest.fixture
def run_isolationtester(server):
    """Yields a function that runs a spec and returns each step's output by name.

    It runs the spec twice in one database, to check that the teardown leaves the database empty.
    """
    def run_spec(spec):
        for _ in range(2):
            result = subprocess.run([ISOLATIONTESTER, server.conninfo("exported")], input=spec, text=True, timeout=30,
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert result.returncode == 0 and not re.search("teardown.* failed|unused step", result.stdout), result
        assert server.run_sql("SELECT count(*) FROM pg_stat_user_tables", dbname="exported") == [(0,)]
        steps = {}
        for name, output in re.findall(r"^step (\S+): (.*?)(?=^step |\Z)", result.stdout, re.M | re.S):
            steps[name] = steps.get(name, "") + output
        return steps

    server.run_sql("CREATE DATABASE exported")
    yield run_spec
    server.run_sql("DROP DATABASE exported WITH (FORCE)")


def run_export(*arguments, command="check", status=1):
    return run_pgtangle(command, *SERVER_FLAGS, "--export", "spec", *arguments, status=status)


def get_step_errors(steps):
    return {name: match[1] for name, output in steps.items() if (match := re.search("ERROR:  (.*)", output))}


def parse_rows(output):
    return [[cell.strip() for cell in line.split("|")]
            for line in re.search(r"^[-+]+\n(.*?)^\(\d+ rows?\)", output, re.M | re.S)[1].splitlines()]


def assert_reproduces(steps, finding):
    for row in finding["timeline"]:
        name = f"{row['actor']}_{row['step']}"
        if row["state"] == "waits":
            assert "<waiting ...>" in steps[name]
        elif row["state"] == "failed":
            assert get_step_errors(steps)[name] in row["outcome"]
        else:
            assert name not in get_step_errors(steps)
    if finding["kind"] == "invariant":
        assert any(parse_rows(output) == [["f"]] for name, output in steps.items() if name.startswith("invariant"))
    if finding["kind"] == "anomaly":
        added_row = re.search(r"\+ \w+\((.*)\)", "\n".join(finding["evidence"]))[1]
        assert [cell.split("=")[1] for cell in added_row.split(", ")] in parse_rows(steps["data1"])
    if finding["kind"] in ("deadlock", "error"):
        assert get_step_errors(steps)


def get_findings(*arguments):
    return run_search(*arguments)["findings"]
