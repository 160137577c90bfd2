"""A scenario from `pgtangle logs --save` reproduces its deadlock with a schema that has no rows."""
import pytest

from support import parse_json_lines, run_pgtangle
from support.logs import SAMPLES, format_deadlock, format_entry, format_statements

SCHEMA = """
CREATE TYPE stage AS ENUM ('new', 'sent');
CREATE TABLE depots (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, code varchar(3) NOT NULL UNIQUE,
                     kind text NOT NULL CHECK (kind IN ('hub', 'shop')), rate numeric(3, 2) NOT NULL);
CREATE TABLE parcels (id serial PRIMARY KEY, depot_id bigint NOT NULL REFERENCES depots ON DELETE CASCADE,
                      token uuid NOT NULL UNIQUE, stage stage NOT NULL, tags text[] NOT NULL, data jsonb NOT NULL,
                      due timestamptz NOT NULL, is_open boolean NOT NULL, position int, note text,
                      weight int NOT NULL CHECK (weight >= 0), parent_id int REFERENCES parcels);
CREATE SCHEMA "Fleet";
CREATE TABLE "Fleet"."Vans" (depot text, number int, load int, PRIMARY KEY (depot, number));
CREATE TABLE scans (id int PRIMARY KEY, parcel_id int NOT NULL REFERENCES parcels);
CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL CHECK (email LIKE '%@%'));
CREATE FUNCTION weigh(int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN UPDATE parcels SET weight = weight + 1 WHERE id = $1; END $$;
"""
UPDATE = "UPDATE parcels SET weight = weight - 10 WHERE {}"
CONTEXT = 'while updating tuple (0,1) in relation "parcels"'


def build_opposite_pair(template, first, second):
    """Returns two transactions that run `template` with two values, in opposite order."""
    statements = [template.format(first), template.format(second)]
    return statements, statements[::-1]


TRANSACTIONS = {
    "keys": build_opposite_pair(UPDATE, "id = 70",
                                "parcels.id = '90' AND stage = 'sent' AND note IS NOT NULL AND NOT is_open"),
    "lists": build_opposite_pair(UPDATE, "id IN (70, 71)", "id = ANY('{90,91}'::int[])"),
    "composite": build_opposite_pair('UPDATE "Fleet"."Vans" v SET load = 1 WHERE {}',
                                     "v.depot = 'it''s' AND v.number = 7",
                                     "(depot, number) IN (('b\\', 8), ('b\\', 9))"),
    "ranges": (
        [UPDATE.format("id = 70"), UPDATE.format("depot_id = 5 AND id != 70 AND position > 4 AND due < now()")],
        [UPDATE.format("id = 90"), UPDATE.format("depot_id = 5 AND id != 90 AND position >= 2 AND position < 4")],
    ),
    "cascade": (
        [UPDATE.format("id = 70"), "SELECT 1 FROM depots WHERE id = 5 FOR UPDATE"],
        ["DELETE FROM depots WHERE id = 5"],
    ),
    "parents": (
        ["INSERT INTO scans VALUES (1, 70)", "UPDATE scans SET id = 3 WHERE id = 1",
         "DELETE FROM parcels WHERE id = 90"],
        ["INSERT INTO scans (id, parcel_id) VALUES (2, 90)", "SELECT FROM parcels WHERE id = 70 FOR UPDATE"],
    ),
    "function": build_opposite_pair("SELECT weigh({})", 70, 90),
}


def save_scenario(path, transactions, context=CONTEXT):
    text = "".join(format_statements(pid, "BEGIN", *statements) for pid, statements in zip((11, 12), transactions))
    text += format_deadlock(transactions[0][-1], transactions[1][-1], context)
    run_pgtangle("logs", "--values", "--save", path, input=text, status=1)
    return path


def list_findings(schema_path, scenarios):
    process = run_pgtangle("check", "--format=json", "--no-fixes", "--jobs=1", "--setup", schema_path, *scenarios,
                           status=1)
    return [[finding["kind"] for finding in report["findings"]] for report in parse_json_lines(process.stdout)]


@pytest.fixture
def schema_path(tmp_path):
    (tmp_path / "schema.sql").write_text(SCHEMA)
    return tmp_path / "schema.sql"


def test_rows_are_added_for_each_kind_of_statement(tmp_path, schema_path):
    contexts = {"function": f'{CONTEXT}\nSQL statement "UPDATE parcels"\nPL/pgSQL function weigh(integer) line 2'}
    scenarios = [save_scenario(tmp_path / f"{name}.sql", transactions, contexts.get(name, CONTEXT))
                 for name, transactions in TRANSACTIONS.items()]
    findings = dict(zip(TRANSACTIONS, list_findings(schema_path, scenarios), strict=True))
    assert {name: kinds for name, kinds in findings.items() if "deadlock" not in kinds} == {}


def test_masked_scenarios_of_a_captured_log(tmp_path):
    schema = tmp_path / "schema.sql"
    schema.write_text((SAMPLES / "schema.sql").read_text().split("INSERT INTO accounts")[0])
    scenarios = [tmp_path / f"{number}.sql" for number in range(1, 13)]
    for path in scenarios:
        run_pgtangle("logs", "--save", path, "--group", path.stem, SAMPLES / "pg18-allstatements.log", status=1)
    assert list_findings(schema, scenarios) == [["deadlock"]] * len(scenarios)


def test_a_row_that_cannot_be_added_is_an_error(tmp_path, schema_path):
    scenario = save_scenario(tmp_path / "a.sql", build_opposite_pair("DELETE FROM users WHERE id = {}", 7, 8))
    message = run_pgtangle("check", "--jobs", "1", "--setup", schema_path, scenario, status=2).stderr
    assert "could not add a row of users" in message and "users_email_check" in message and "--setup" in message


def test_the_values_of_a_waiting_statement_come_from_its_bind_entry(tmp_path):
    sql = "UPDATE t SET n = 1 WHERE id = $1"
    text = ""
    for pid, first, second in (11, 7, 8), (12, 8, 7):
        text += format_entry(pid, "LOG:  duration: 0.1 ms  statement: BEGIN")
        for phase, value in ("bind", first), ("execute", first), ("bind", second):
            text += format_entry(pid, f"LOG:  duration: 0.1 ms  {phase} a: {sql}",
                                 f"DETAIL:  parameters: $1 = '{value}'")
    run_pgtangle("logs", "--values", "--save", tmp_path / "a.sql", input=text + format_deadlock(sql, sql), status=1)
    lines = (tmp_path / "a.sql").read_text().splitlines()
    assert [line[-3] for line in lines if line.startswith("UPDATE t")] == ["7", "8", "8", "7"]
