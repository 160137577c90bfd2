"""A scenario's SQL actors run concurrently with programs."""
import pytest

from support.programs import build_actor_flags, build_psql_command, build_update_sql

TRANSFER = f"-- @actor script\nBEGIN;\n{build_update_sql(1)};\n{build_update_sql(2)};\nCOMMIT;\n"
INCREMENT = """\
    from wire import *
    c = Client()
    c.fetch_value('BEGIN')
    n = int(c.fetch_value('SELECT balance FROM accounts WHERE id = 1 {lock}'))
    c.fetch_value(f'UPDATE accounts SET balance = {{n + 1}} WHERE id = 1')
    c.fetch_value('COMMIT')
"""


def test_a_script_deadlocks_with_a_program(workspace):
    workspace.write("script.sql", TRANSFER)
    flags = ["script.sql", *build_actor_flags(build_psql_command(f"{build_update_sql(2)}; {build_update_sql(1)}"))]

    [finding] = workspace.run_json(*flags)["findings"]
    [replayed] = workspace.run_json(*flags, "--schedule", finding["schedule"], command="replay")["findings"]

    assert finding["kind"] == replayed["kind"] == "deadlock"
    assert {row["actor"] for row in finding["timeline"]} == {"script", "a"}
    assert finding["locations"] == [{"file": "script.sql", "line": line, "function": None} for line in (3, 4)]


@pytest.mark.parametrize("lock, expected", [("", ["anomaly"]), ("FOR UPDATE", [])])
def test_a_program_loses_the_update_of_a_script(workspace, lock, expected):
    workspace.write("script.sql", TRANSFER)
    program = workspace.write_python(INCREMENT.format(lock=lock))

    assert sorted(set(workspace.find_kinds("script.sql", *build_actor_flags(program, program)))) == expected


def test_retry_applies_to_the_script(workspace):
    workspace.write("script.sql", TRANSFER.replace("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"))
    flags = ["script.sql", *build_actor_flags(build_psql_command(build_update_sql(2)))]

    assert workspace.find_kinds(*flags) == ["error"]
    assert workspace.find_kinds(*flags, "--retry=2") == []
