"""pgtangle spec: isolationtester's output, and stall detection."""
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import BINDIR, PGTANGLE, ROOT, SHARED, read_expected_outputs, run_pgtangle

SPECS = ROOT / "tests/command/spec/specs"
SUITE = SHARED / "isolation"

ROW_LOCK_SPEC = """
setup { CREATE TABLE t AS SELECT 1 AS id }
teardown { DROP TABLE t }
session a
step a_lock { BEGIN; UPDATE t SET id = 2 }
step a_end { COMMIT }
session b
step b_write { UPDATE t SET id = 3 }
step b_read { TABLE t }
"""


@pytest.fixture
def run_spec(server):
    def run_command(text, *flags, status=0, **options):
        return run_pgtangle("spec", "-d", server.conninfo(), *flags, "-", input=text, status=status, **options)

    yield run_command
    server.run_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")


@pytest.mark.parametrize("name", sorted(path.stem for path in SPECS.glob("*.spec")))
def test_output_matches_isolationtester(name):
    """The .out files were written by PostgreSQL 18's isolationtester."""
    result = run_pgtangle("spec", "--pg-bindir", BINDIR, SPECS / f"{name}.spec", status=0)
    assert (result.stdout, result.stderr) == ((SPECS / f"{name}.out").read_text(), "")


def test_manual_example(run_spec):
    manual = (ROOT / "docs/spec.md").read_text()
    _, text, output, report = re.findall(r"^```\w*\n(.*?)^```", manual, re.M | re.S)
    assert run_spec(text).stdout == output
    errors = run_spec(text.replace("b_write a_end", "b_write"), status=1).stderr
    assert errors.startswith(report.replace("wait.spec", "/dev/stdin"))


def find_postgresql_18():
    for bindir in [BINDIR, Path("/usr/lib/postgresql/18/bin"), *Path("/opt").glob("*18*/bin")]:
        program = bindir / "postgres"
        if program.exists() and b") 18" in subprocess.check_output([program, "--version"]):
            return bindir


def test_postgresql_isolation_suite():
    if not SUITE.is_dir() or not (bindir := find_postgresql_18()):
        pytest.skip("needs ../shared/isolation and PostgreSQL 18")

    def has_unexpected_output(spec):
        output = run_pgtangle("spec", "--pg-bindir", bindir, spec, status=0, text=False).stdout
        return output not in read_expected_outputs(spec)

    specs = sorted(SUITE.glob("specs/*.spec"))
    with ThreadPoolExecutor(2) as pool:
        is_different = dict(zip(specs, pool.map(has_unexpected_output, specs)))
    assert specs and [spec.stem for spec in specs if is_different[spec]] == []


def test_variables_apply_with_dbname(run_spec, server):
    variables = {"PGTZ": "Asia/Tokyo", "PGAPPNAME": "suite", "PGDATESTYLE": "German",
                 "PGOPTIONS": "-c work_mem=7MB"}
    result = run_spec("session s step q { SELECT concat_ws(' ', current_database(), "
                      "current_setting('application_name'), current_setting('work_mem'), to_timestamp(0)) }",
                      env={**os.environ, **variables})
    assert "postgres suite/s 7MB 01.01.1970 09:00:00 JST" in result.stdout


def test_variables_are_ignored_without_dbname():
    variables = {"PGHOST": "/nonexistent", "PGSERVICE": "nonexistent", "PGUSER": "nonexistent",
                 "PGTZ": "Asia/Tokyo", "PGAPPNAME": "suite", "PGDATESTYLE": "German",
                 "PGOPTIONS": "-c work_mem=7MB", "PGCHANNELBINDING": "require"}
    result = run_pgtangle("spec", "--pg-bindir", BINDIR, "-", status=0, env={**os.environ, **variables},
                          input="session s step q { SELECT concat_ws(' ', current_setting('application_name'), "
                          "current_setting('work_mem'), to_timestamp(0)) }")
    assert "isolation/stdin/s 4MB Wed Dec 31 16:00:00 1969 PST" in result.stdout


def test_cycle_through_a_safe_snapshot_is_a_stall(run_spec):
    """The server's deadlock detector does not see a wait for a safe snapshot."""
    result = run_spec("session a step a_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 }\n"
                      "step a_lock { SELECT pg_advisory_xact_lock(1) } step a_end { COMMIT }\n"
                      "session b step b_lock { SELECT pg_advisory_lock(1) }\n"
                      "step b_read { BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY, DEFERRABLE; SELECT 1 }\n"
                      "permutation b_lock a_begin b_read a_lock a_end", status=1)
    assert "step a_lock is blocked indefinitely: it waits for session b" in result.stderr


def test_stalled_step_is_reported_and_later_permutations_run(run_spec, server):
    result = run_spec(ROW_LOCK_SPEC + "permutation a_lock b_write b_read a_end\n"
                      "permutation a_lock b_write a_end b_read", status=1)
    assert "/dev/stdin:8: step b_write is blocked indefinitely: it waits for session a\nHINT:" in result.stderr
    assert "canceling step b_write" in result.stdout and "due to user request" in result.stdout
    assert result.stdout.endswith("step b_read: TABLE t\nid\n--\n 3\n(1 row)\n\n")
    assert server.run_sql("SELECT to_regclass('t')") == [(None,)]


def test_stalled_last_step_and_teardown_are_reported(run_spec, server):
    result = run_spec(ROW_LOCK_SPEC + "permutation a_lock b_write", status=1)
    assert "step b_write is blocked indefinitely" in result.stderr
    assert ":3: the teardown is blocked indefinitely: it waits for session a" in result.stderr
    assert server.run_sql("SELECT to_regclass('t')") == [(None,)]


@pytest.mark.parametrize("setup, blocker", [
    ("SELECT pg_advisory_lock(1)", "the connection that ran the setup"),
    ("BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'p'", "a prepared transaction"),
])
def test_blocker_outside_the_sessions_is_named(setup, blocker):
    result = run_pgtangle("spec", "--pg-bindir", BINDIR, "-", status=1,
                          input=f"setup {{ {setup} }} session s step q {{ SELECT pg_advisory_lock(1) }}")
    assert f"step q is blocked indefinitely: it waits for {blocker}" in result.stderr


def test_stalled_setup_ends_the_run(run_spec):
    result = run_spec("session a setup { SELECT pg_advisory_lock(1) } step a1 { }\n"
                      "session b setup { SELECT pg_advisory_lock(1) } step b1 { }", status=2)
    assert ":2: the setup of session b is blocked indefinitely: it waits for session a" in result.stderr


@pytest.mark.parametrize("source", ["step", "function", "environment"])
def test_wait_with_lock_timeout_is_not_a_stall(run_spec, server, source):
    text = ROW_LOCK_SPEC + "permutation a_lock b_write b_read a_end"
    environment = dict(os.environ)
    if source == "step":
        text = text.replace("UPDATE t SET id = 3", "SET Lock_Timeout = 300; UPDATE t SET id = 3")
    elif source == "function":
        server.run_sql("CREATE FUNCTION f() RETURNS void SET lock_timeout = 300 LANGUAGE plpgsql "
                       "AS 'BEGIN UPDATE t SET id = 3; END'")
        text = text.replace("UPDATE t SET id = 3", "SELECT f()")
    else:
        environment["PGOPTIONS"] = "-c lock_timeout=300"
    assert "due to lock timeout" in run_spec(text, env=environment).stdout


def test_wait_for_another_client_reaches_the_step_timeout(run_spec, server):
    with server.connect() as other_connection:
        other_connection.execute("SELECT pg_advisory_lock(1)")
        result = run_spec("session s step q { SELECT pg_advisory_lock(1) }", "--timeout", 1, status=3)
    assert result.stdout.count("isolationtester: canceling step q after") == 1
    assert "<waiting" not in result.stdout and result.stderr == ""


@pytest.mark.parametrize("later_steps", ["a_end", "b_write a_end"])
def test_unsatisfiable_marker_is_an_error(run_spec, later_steps):
    errors = run_spec(ROW_LOCK_SPEC + f"permutation b_read(a_end notices 2) {later_steps}", status=2).stderr
    assert ":9: step b_read can never satisfy its marker" in errors
    assert "it waits for more notices from step a_end" in errors


@pytest.mark.parametrize("text, message", [
    ("setup { CREATE TABEL t () }\nsession s step q { }", ":1: setup failed: ERROR:  syntax error"),
    ("session s\nsetup { TABLE absent } step q { }", ":2: setup of session s failed"),
    ("session s step q { SELECT pg_terminate_backend(pg_backend_pid()) }\nstep r { }", ":2: step r has lost"),
    ("session s step q { }\npermutation r", ":2:"),
])
def test_errors_include_the_source_location(run_spec, text, message):
    errors = run_spec(text, status=2).stderr
    assert message in errors and "HINT:" in errors


@pytest.mark.parametrize("arguments, message", [
    ([], "takes one .spec file"),
    (["absent.spec"], "absent.spec"),
    (["--timeout", "0", "-"], "--timeout must be"),
    (["-d", "", "-"], "-d is empty"),
    (["-d", "host=/nonexistent", "--pg-bindir", "/bin", "-"], "leave out one of them"),
    (["-d", "host=/nonexistent", "-"], "could not connect"),
])
def test_bad_usage(arguments, message):
    assert message in run_pgtangle("spec", *arguments, input="session s step q { }", status=2).stderr


def test_unwritable_output_is_an_error(server, tmp_path):
    (tmp_path / "output").touch()
    with open(tmp_path / "output") as read_only:
        result = subprocess.run([PGTANGLE, "spec", "-d", server.conninfo(), "-"], input="session s step q { }",
                                stdout=read_only, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("pgtangle:")) == (2, 1)
    assert "could not write the output" in result.stderr
