"""Fixes for programs, which the proxy applies to their statements."""
import pytest

from support.programs import build_actor_flags, build_psql_command, build_update_sql

WITHDRAW = """
    # {comment}
    import psycopg

    with psycopg.connect(autocommit={autocommit}) as connection:
        [(balance,)] = connection.execute("SELECT balance FROM accounts WHERE id = %s", [1])
        connection.execute("UPDATE accounts SET balance = %s WHERE id = %s", [balance - 10, 1])
"""


def run_fix(workspace, *commands):
    report = workspace.run_json("--max-fixes=1", *build_actor_flags(*commands), command="fix")
    [fix] = report["fixes"]
    assert fix["scenario"] is None
    return fix


def test_lock_is_injected_before_simple_queries(workspace):
    fix = run_fix(workspace, build_psql_command("BEGIN", build_update_sql(1), build_update_sql(2), "COMMIT"),
                  build_psql_command(f"{build_update_sql(2)}; {build_update_sql(1)}"))
    assert fix["strategy"] == "lock_order"
    assert fix["fix_sql"].count("SELECT 1 FROM accounts WHERE id IN (1, 2) ORDER BY id FOR NO KEY UPDATE;") == 2


@pytest.mark.parametrize("comment, autocommit, expected", [
    ("from django.db import transaction", True, "In Django: add .select_for_update() to the query, inside transaction"),
    ("no ORM", False, "Lock the rows of accounts when you read them.")])
def test_locking_read_is_shown_in_the_orm(workspace, comment, autocommit, expected):
    command = workspace.write_python(WITHDRAW.format(comment=comment, autocommit=autocommit))
    fix = run_fix(workspace, command, command)
    assert fix["strategy"] == "locking_read" and expected in fix["fix"]
    assert "WHERE id = 1 FOR UPDATE;" in fix["fix_sql"] and ("COMMIT;" in fix["fix_sql"]) == autocommit


def test_rejected_lock_is_not_the_fix(workspace):
    """Each program reads both rows and writes its own, so a lock on its own row does not help."""
    condition = "(SELECT sum(balance) FROM accounts) >= 150"
    commands = [build_psql_command("BEGIN", f"{build_update_sql(account, -150)} AND {condition}", "COMMIT")
                for account in (1, 2)]
    report = workspace.run_json(*build_actor_flags(*commands), command="fix")
    assert [fix["strategy"] for fix in report["fixes"]] == ["global_lock"]
    assert {"strategy": "row_lock", "kind": "anomaly"} in report["rejected"]
