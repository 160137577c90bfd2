"""Runs the SQL that data/advice suggests on a real server."""
import itertools
import re

import pytest

from support import ROOT, wait_until
from support.live import UPDATE

# These are built from a migration's own statements, and the tests of migrations check them.
MIGRATION_CAUSES = ["lock_queue", "long_lock", "schema_change"]
EXAMPLES = {path.stem: path.read_text().partition("== example\n")[2]
            for path in sorted((ROOT / "data/advice").glob("*.txt"))
            if path.stem not in ["logs", *MIGRATION_CAUSES] and "== example\n" in path.read_text()}
SECTION = re.compile(r"\{\{([#^])(\w+)\}\}(.*?)\{\{/\2\}\}", re.S)
TEMPLATE_VALUES = {"table": "accounts", "tables": "accounts", "parent": "accounts", "key": "id",
                   "match": "id IN (1, 2)", "lock": "FOR NO KEY UPDATE", "table_literal": "'accounts'",
                   "table_mode": "IN SHARE ROW EXCLUSIVE MODE"}
# The parts of an example that the user fills in.
PLACEHOLDERS = {"SET ... WHERE id IN": "SET balance = 1 WHERE id IN", "WHERE ... LIMIT": "WHERE balance = 0 LIMIT",
                "SELECT ... ORDER": "SELECT id FROM accounts ORDER", "SELECT ...": "SELECT *",
                "WHERE ...": "WHERE id < 3", "(...)": "(1, 2)", "[...]": "[2, 1]", "= ...": "= 1",
                "DO UPDATE ...": "DO UPDATE SET balance = 1", "CONFLICT ...": "CONFLICT DO NOTHING",
                "accounts ...": "accounts VALUES (1)", "TABLE ...": "TABLE accounts, orders", "; ... ": "; ",
                "<key>": "id", "INTO requests": "INTO accounts", ":request_id": "1"}


def render_variants(template):
    """Returns the non-empty texts of `template` under every combination of its conditions."""
    conditions = sorted(set(re.findall(r"\{\{[#^](\w+)", template)))
    variants = set()
    for values in itertools.product([True, False], repeat=len(conditions)):
        is_set = dict(zip(conditions, values))
        text = template
        while match := SECTION.search(text):
            body = match[3] if is_set[match[2]] == (match[1] == "#") else ""
            text = text[:match.start()] + body + text[match.end():]
        variants.add(re.sub(r"\{\{(\w+)\}\}", lambda name: TEMPLATE_VALUES[name[1]], text).strip())
    return variants - {""}


def fill_placeholders(sql):
    for placeholder, replacement in PLACEHOLDERS.items():
        sql = sql.replace(placeholder, replacement)
    return sql


def get_fix_sql(lock_fixture, clients):
    """Returns the SQL that `locks` suggests for the deadlock of `clients`, and terminates them."""
    [cycle] = lock_fixture.get_locks_json("--values")["cycles"]
    lock_fixture.run_sql("SELECT pg_terminate_backend(unnest(%s::int[]), 30000)", [[client.pid for client in clients]])
    return fill_placeholders(cycle["fix_sql"])


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs_and_leaves_no_setting_or_lock(lock_fixture, name):
    variants = render_variants(EXAMPLES[name])
    assert variants
    client = lock_fixture.open_session()
    for sql in map(fill_placeholders, variants):
        if not sql.startswith("BEGIN"):
            client.run("BEGIN")
        client.run(sql).run("COMMIT")
        assert client.connection.execute("SHOW lock_timeout").fetchall() == [("0",)]
        assert lock_fixture.run_sql("SELECT locktype FROM pg_locks WHERE pid = %s", [client.pid]) == []


@pytest.mark.parametrize("name, first_lock, second_lock", [
    ("advisory_lock", "SELECT pg_advisory_xact_lock(1)", "SELECT pg_try_advisory_xact_lock(2)"),
    ("row_order", UPDATE.format(1), "SELECT true FROM accounts WHERE id = 2 FOR UPDATE SKIP LOCKED"),
])
def test_example_locks_in_key_order(lock_fixture, name, first_lock, second_lock):
    lock_fixture.run_sql(UPDATE.format(1))  # moves row 1 after row 2 in the heap
    lock_fixture.open_holder(first_lock)
    for sql in render_variants(EXAMPLES[name]):
        lock_fixture.start_waiter(fill_placeholders(sql))
    assert lock_fixture.run_sql(second_lock) == [(True,)]


@pytest.mark.parametrize("table", ["plain_name", '"limit"', '"Mixed Case"', '"My Schema".items', 'shop."user"'])
def test_table_lock_fix_prevents_deadlock_and_allows_reads(lock_fixture, table):
    lock_fixture.run_sql(f"""DROP SCHEMA IF EXISTS "My Schema", shop CASCADE; CREATE SCHEMA "My Schema";
                         CREATE SCHEMA shop; CREATE TABLE {table} AS SELECT 1 AS id""")
    update, create_index = f"UPDATE {table} SET id = 1", f"CREATE INDEX ON {table} (id)"
    migration, writer = lock_fixture.open_holder(update), lock_fixture.start_waiter(update)
    migration.run_until_blocked(create_index)
    fix_sql = get_fix_sql(lock_fixture, [migration, writer])

    migration = lock_fixture.open_holder(fix_sql).run(update)
    writer = lock_fixture.start_waiter(update)
    lock_fixture.open_session(options="-c lock_timeout=10s").run(f"SELECT FROM {table}")
    migration.run(create_index).run("COMMIT")
    wait_until(writer.is_finished)
    assert not writer.error


def test_reserved_keywords_match_the_server(lock_fixture):
    source = (ROOT / "src/waitgraph/advice.c").read_text().partition("bool is_reserved_keyword")[2].partition("}")[0]
    keywords = set("".join(re.findall(r'"([^"]*)"', source)).split())
    rows = lock_fixture.run_sql("SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'T')")
    reserved = {word for word, in rows}
    assert reserved and reserved <= keywords
