"""--save writes a scenario that has the same finding, with no program."""
import shutil

import pytest

from support.check import run_search
from support.programs import ACCOUNTS, build_actor_flags, build_psql_command, build_update_sql, get_finding_kinds

READ = "n = int(c.fetch_value('SELECT balance FROM accounts WHERE id = 1'))\n"
CASES = {
    "deadlock": (
        "c.exchange(build_statement(f'UPDATE accounts SET balance = $1 WHERE id = {a}', b'1') + build_statement(\n"
        "f'UPDATE accounts\\n-- @actor x\\nSET balance = 2 WHERE id = {b} /*file=\"p.py:3\"*/') + SYNC)", ()),
    "invariant": (READ + "if n >= 80: c.fetch_value('UPDATE accounts SET balance = balance - 80 WHERE id = 1')",
                  ("--invariant", "SELECT min(balance) >= 0 FROM accounts; -- solvent")),
    "anomaly": (READ + "c.fetch_value(f'UPDATE accounts SET balance = {n + 1} WHERE id = 1')", ()),
    "error": ("if c.fetch_value('SELECT id FROM accounts WHERE id = 3') is None:\n"
              "    assert 'G' in dict(c.exchange(query('COPY accounts FROM STDIN'), 'GZ'))\n"
              "    assert 'E' not in dict(c.exchange(build_message('d', b'3\\t0\\n') + build_message('c')))", ()),
}


def save_and_check(workspace, tmp_path_factory, *flags, **options):
    """Returns the programs' report, and that of the saved scenario after the workspace is deleted."""
    path = tmp_path_factory.mktemp("elsewhere") / "found.sql"
    original = workspace.run_json(*flags, "--save", path, status=1, **options)
    shutil.rmtree(workspace.directory)
    return original, run_search(path, status=1)


@pytest.mark.parametrize("kind", CASES)
def test_each_kind_is_found_again(workspace, tmp_path_factory, kind):
    text, flags = CASES[kind]
    program = workspace.write_python("from wire import *; import sys\nc = Client(); a, b = sys.argv[1:]\n" + text)
    original, reproduced = save_and_check(workspace, tmp_path_factory,
                                          *build_actor_flags(f"{program} 1 2", f"{program} 2 1"), *flags)
    assert get_finding_kinds(original) == get_finding_kinds(reproduced) == [kind]
    assert reproduced["findings"][0]["cause"] == original["findings"][0]["cause"]


def test_a_setup_command_is_saved_as_its_result(workspace, tmp_path_factory):
    workspace.write("more.sql", "UPDATE accounts SET balance = 5\n")
    workspace.write("rules.sql", "-- @invariant kept\nSELECT min(balance) >= 5 FROM accounts")
    original, reproduced = save_and_check(
        workspace, tmp_path_factory, "--setup-command", build_psql_command(ACCOUNTS), "--setup", "more.sql",
        "rules.sql", *build_actor_flags(build_psql_command(build_update_sql(1) + ";" + build_update_sql(2)),
                                        build_psql_command(build_update_sql(2) + ";" + build_update_sql(1))), setup=())
    assert get_finding_kinds(original) == get_finding_kinds(reproduced) == ["deadlock"]


def test_the_level_and_a_programs_settings_are_saved(workspace, tmp_path_factory):
    workspace.write_schema("CREATE SCHEMA bank; SET search_path = bank;" + ACCOUNTS + "RESET search_path;")
    program = build_psql_command("SET search_path = bank", "BEGIN", build_update_sql(1), "COMMIT")
    original, reproduced = save_and_check(
        workspace, tmp_path_factory, *build_actor_flags(program, program), "--isolation", "repeatable-read")
    findings = original["findings"] + reproduced["findings"]
    assert [finding["sqlstate"] for finding in findings] == ["40001", "40001"]


def test_the_settings_of_a_connection_are_saved(workspace, tmp_path_factory):
    program = "PGOPTIONS='-c default_transaction_isolation=serializable' " + build_psql_command(
        "BEGIN", build_update_sql(1), "COMMIT")
    original, reproduced = save_and_check(workspace, tmp_path_factory, *build_actor_flags(program, program))
    assert [finding["sqlstate"] for finding in original["findings"] + reproduced["findings"]] == ["40001", "40001"]


def test_binary_values_of_any_type_are_saved(workspace, tmp_path_factory):
    workspace.write_schema("""
        CREATE TYPE state AS ENUM ('open', 'paid');
        CREATE DOMAIN amount AS int CHECK (VALUE >= 0);
        CREATE TABLE totals (state state PRIMARY KEY, total amount, address inet);
        INSERT INTO totals VALUES ('open', 0, '10.0.0.1');
    """)
    program = workspace.write_python("""
        import asyncio, asyncpg
        async def increment():
            connection = await asyncpg.connect()
            row = await connection.fetchrow("SELECT * FROM totals WHERE state = ANY ($1)", ["open"])
            await connection.execute("UPDATE totals SET total = $1 WHERE state = $2 AND address = $3",
                                     row["total"] + 1, row["state"], row["address"])
        asyncio.run(increment())
    """)
    original, reproduced = save_and_check(workspace, tmp_path_factory, *build_actor_flags(program, program))
    assert get_finding_kinds(original) == get_finding_kinds(reproduced) == ["anomaly"]
    assert "UPDATE totals SET total = '1'::amount WHERE state = 'open'::state AND address = '10.0.0.1'::inet" in [
        row["sql"] for row in original["findings"][0]["timeline"]]


def test_a_sql_actor_is_saved_with_a_program(workspace, tmp_path_factory):
    workspace.write("script.sql", f"-- @actor script\nBEGIN; {build_update_sql(1)}; {build_update_sql(2)}; COMMIT;\n")
    program = build_psql_command(f"{build_update_sql(2)}; {build_update_sql(1)}")
    original, reproduced = save_and_check(workspace, tmp_path_factory, "script.sql", *build_actor_flags(program))
    assert get_finding_kinds(original) == get_finding_kinds(reproduced) == ["deadlock"]


def test_a_scenario_that_does_not_reproduce_is_not_written(workspace):
    """A script cannot exit with a status, so it would show this failure as an anomaly, which is allowed."""
    reader = f"test $({build_psql_command('SELECT balance FROM accounts WHERE id = 1')}) != 110"
    completed = workspace.run(*build_actor_flags(reader, build_psql_command(build_update_sql(1), build_update_sql(1))),
                              "--allow=anomaly", "--save", "found.sql", status=2)
    assert "does not reproduce the finding: it passes" in completed.stderr and "FAIL" in completed.stdout
    assert not (workspace.directory / "found.sql").exists()


def test_a_saved_scenario_refers_to_a_setup_that_has_includes(workspace):
    workspace.write("it's.sql", "\\ir schema.sql\n")
    workspace.run(
        "--setup", "it's.sql", *build_actor_flags(build_psql_command(build_update_sql(1) + ";" + build_update_sql(2)),
                                                  build_psql_command(build_update_sql(2) + ";" + build_update_sql(1))),
        "--save", "found.sql", setup=(), status=1)
    assert get_finding_kinds(run_search(workspace.directory / "found.sql")) == ["deadlock"]


def test_a_second_connection_cannot_be_saved_but_is_reported(workspace):
    program = workspace.write_python(f"""
        from wire import *
        first, second = Client(), Client()
        first.fetch_value('BEGIN'); first.fetch_value({build_update_sql(1)!r})
        second.fetch_value({build_update_sql(1)!r})
    """)
    completed = workspace.run(*build_actor_flags(program, build_psql_command("SELECT 1")), "--save", "found.sql",
                              status=2)
    assert "second connection" in completed.stderr and "FAIL" in completed.stdout
    assert not (workspace.directory / "found.sql").exists()


def test_a_pass_writes_nothing(workspace):
    workspace.run(*build_actor_flags(build_psql_command(build_update_sql(1)), build_psql_command(build_update_sql(1))),
                  "--save", "found.sql", status=0)
    assert not (workspace.directory / "found.sql").exists()


@pytest.mark.parametrize("path, expected_text", [("./schema.sql", "overwrite"), ("absent/a.sql", "cannot write"),
                                                 (".", "cannot write")])
def test_a_bad_path_is_refused_before_the_search(workspace, path, expected_text):
    assert expected_text in workspace.expect_error(*build_actor_flags("touch ran", "true"), "--save", path)
    assert not (workspace.directory / "ran").exists()
