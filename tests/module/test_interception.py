"""The module's hooks keep working under conditions that could silently disable them."""
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import BINDIR
from support.check import get_kinds, run_json_report, write_scenario

PROFILER_SOURCE = """
#include "postgres.h"
#include "fmgr.h"
#include "plpgsql.h"
PG_MODULE_MAGIC;
static PLpgSQL_plugin plugin;
void _PG_init(void) { *find_rendezvous_variable("PLpgSQL_plugin") = &plugin; }
"""


def query_pg_config(option):
    return subprocess.check_output([BINDIR / "pg_config", option], text=True).strip()


@pytest.fixture
def profiler_library():
    """Unlike tmp_path, its directory is accessible to the user that runs the server for root."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        path = Path(directory) / "profiler.so"
        subprocess.run(["gcc", "-shared", "-fPIC", "-std=gnu17", "-I", query_pg_config("--includedir-server"),
                        "-o", path, "-xc", "-"], input=PROFILER_SOURCE, text=True, check=True)
        yield path


def test_routine_has_pause_points_after_a_library_replaces_the_plugin(tmp_path, profiler_library):
    path = write_scenario(tmp_path, f"""
CREATE TABLE t (n int); INSERT INTO t VALUES (0);
-- @actor a
-- @actor b
LOAD '{profiler_library}';
DO $$DECLARE old int; BEGIN SELECT n INTO old FROM t; UPDATE t SET n = old + 1; END$$;
""")
    report = run_json_report(path, "--schedule", "a:2@statement3,b:3", command="replay", status=1)
    [finding] = report["findings"]
    assert "a:2@statement3" in finding["schedule"]


def test_invariant_with_more_scans_than_the_log_holds_still_orders_rows(tmp_path):
    path = write_scenario(tmp_path, """
CREATE TABLE queue (name text); CREATE TABLE other (id int);
CREATE FUNCTION get_first_name() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  FOR i IN 1..3000 LOOP PERFORM FROM other WHERE id = i; END LOOP;
  RETURN (SELECT name FROM queue LIMIT 1);
END$$;
-- @actor a name=a
-- @actor b name=b
INSERT INTO queue VALUES (:'name');
-- @invariant a is first
SELECT get_first_name() = 'a';
""")
    assert get_kinds(run_json_report(path)) == ["invariant"]


def test_idle_timeout_does_not_end_an_actor_while_another_runs(tmp_path):
    path = write_scenario(tmp_path, """
CREATE TABLE t (n int); INSERT INTO t VALUES (0);
-- @actor a
SET idle_in_transaction_session_timeout = '500ms';
BEGIN;
UPDATE t SET n = n + 1;
COMMIT;
-- @actor b
SELECT pg_sleep(0.7);
""")
    assert run_json_report(path, "--schedule", "a:3,b", command="replay")["verdict"] == "pass"


def test_raised_deadlock_sqlstate_is_an_error(tmp_path):
    path = write_scenario(tmp_path, """
CREATE TABLE t (n int);
-- @actor a
INSERT INTO t VALUES (1);
DELETE FROM t;
-- @actor b
DO $$BEGIN IF EXISTS (TABLE t) THEN RAISE deadlock_detected; END IF; END$$;
""")
    assert get_kinds(run_json_report(path)) == ["error"]
