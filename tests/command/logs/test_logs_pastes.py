"""Errors as applications print them: the statement near an error, repeated errors, and what the report concludes."""
import csv
import json

import pytest

from support import SHARED, needs_shared, run_pgtangle
from support.logs import format_deadlock, format_entry, get_totals, run_json_report

DETAIL = (
    "Process 21 waits for ShareLock on transaction 5; blocked by process 22.\n"
    "Process 22 waits for ShareLock on transaction 6; blocked by process 21."
)
CONTEXT = 'while updating tuple (0,1) in relation "parcels"'
ERROR = f"ERROR:  deadlock detected\nDETAIL:  {DETAIL}\nCONTEXT:  {CONTEXT}"
SQL = "UPDATE parcels SET stage = $1 WHERE id = $2"
QUOTED_SQL = 'update "parcels" set "stage" = $1 where "id" = $2'
MASKED = "UPDATE parcels SET stage = ? WHERE id = ?"
MASKED_QUOTED = 'update "parcels" set "stage" = ? where "id" = ?'
FRAMES = "    at Parser.parse (parser.js:1:2)\n" * 20

STATEMENTS = {
    "before_a_dash": (f"Could not store 'a', error: {QUOTED_SQL} - deadlock detected\n", MASKED_QUOTED),
    "in_brackets": (f"Failure: SQL [{SQL.replace(' SET', chr(10) + 'SET')}]; {ERROR}", MASKED),
    "after_in_brackets": (f"could not execute statement [{ERROR}] [{SQL}]; constraint [secret]", MASKED),
    "before_prose": (f"Batch entry 0 {SQL} was aborted: {ERROR}  Call getNextException", MASKED),
    "unescaped_quotes": (
        f"while executing 'UPDATE parcels SET a = 'secret' WHERE id = ?' with params [\"secret@a.example\"]: {ERROR}",
        "UPDATE parcels SET a = ? WHERE id = ?",
    ),
    "escaped_quotes": (
        f"{ERROR}\n [SQL: 'UPDATE parcels SET stage = \\'secret\\' WHERE id = 1'] [parameters: secret]",
        MASKED,
    ),
    "member_after_frames": (f"error: deadlock detected\n{FRAMES}  sql: '{QUOTED_SQL}',\n  args: secret", MASKED_QUOTED),
    "concatenated": (
        "error: deadlock detected\n  query: 'UPDATE parcels\\n' +\n    'SET stage = $1 WHERE id = $2',\n",
        MASKED,
    ),
    "unquoted_parameters": (f"Failed query: {SQL}\nparams: secret,7\n{FRAMES}cause: error: deadlock detected", MASKED),
    "parameters_in_a_comment": (f'query failed: {SQL} -- PARAMETERS: ["secret"]\nerror: deadlock detected', MASKED),
    "logfmt": (f'level=error query={SQL} user=secret err="pq: deadlock detected"', MASKED),
    "logfmt_quoted": (f'err="pq: deadlock detected" query={json.dumps(QUOTED_SQL)} user=secret', MASKED_QUOTED),
    "json_member": (json.dumps({"message": "deadlock detected", "db": {"text": QUOTED_SQL}}), MASKED_QUOTED),
    "json_nested": (json.dumps({"err": {"sql": QUOTED_SQL, "message": "deadlock detected"}}), MASKED_QUOTED),
    "unquoted_values": (
        f'{ERROR} (SQL: update "parcels" set "a" = secret and O\'secret, "b" = 2027-01-04 10:00:00, "c" = "c" + 1 '
        'where "d" = secret@a.example and "e" in (5e-secret, secret) and "f" = {"secret":1})',
        'update "parcels" set "a" = ?, "b" = ?, "c" = "c" + ? where "d" = ? and "e" in (?) and "f" = ?',
    ),
    "unquoted_rows": (
        f'{ERROR} (SQL: insert into "parcels" ("a", "b") '
        'values (top secret, @secret), (secret (x), -secret) returning "id")',
        'insert into "parcels" ("a", "b") values (?), (?) returning "id"',
    ),
    "psql_prompt": (f"shop=*# SELECT 1 FROM parcels WHERE id = 1 FOR UPDATE;\n{ERROR}",
                    "SELECT ? FROM parcels WHERE id = ? FOR UPDATE"),
    "earlier_in_a_container": (
        "".join(f"web-1  | {line}\n" for line in f"Load {SQL} [[secret]]\nROLLBACK\nCompleted\n{ERROR}".splitlines()),
        MASKED,
    ),
    "only_in_the_wrapper": (
        f"psycopg2.Error: deadlock detected\nDETAIL:  {DETAIL}\n\nThe above exception was the direct cause of:\n"
        f"sqlalchemy.exc.Error: (psycopg2.Error) deadlock detected\nDETAIL:  {DETAIL}\n\n"
        "[SQL: UPDATE parcels SET stage=%(stage)s WHERE parcels.id = %(id)s]\n[parameters: {'stage': 'secret'}]\n",
        "UPDATE parcels SET stage=%(stage)s WHERE parcels.id = %(id)s",
    ),
    "truncated": ("Error: deadlock detected\nLINE 1: UPDATE vans SET a = 'secr...\n  ^\n", "UPDATE vans SET a ..."),
    "another_table": (f"UPDATE vans SET stage = 1 WHERE id = 2\n{ERROR}", None),
    "a_plain_read": (f"SELECT * FROM parcels WHERE id = 2\n{ERROR}", None),
    "too_far": (SQL + "\n" + "request\n" * 10 + "pq: deadlock detected\n", None),
    "a_later_record": (f"pq: deadlock detected\n2027-01-04 10:00:01 {SQL}\n", None),
    "prose": ("We update the parcels and select a van from the depot.\npq: deadlock detected\n", None),
    "an_apostrophe": (f"failed to update the user's parcel: {ERROR}", None),
    "inside_a_routine": (f'{ERROR}\nSQL statement "{SQL}"\nPL/pgSQL function f() line 3', None),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_statement_near_an_error(name):
    text, expected = STATEMENTS[name]
    report = run_json_report(text=text)
    assert (get_totals(report), report["groups"][0]["cycle"][0]["query"]) == ((1, 0, 0, 0), expected)
    assert "secret" not in json.dumps(report)


def test_each_error_gets_its_own_statement():
    text = "".join(f"E: SQL [DELETE FROM t{n}\nWHERE id = ?]; ERROR: deadlock detected\n{FRAMES}" for n in range(3))
    assert [group["relations"] for group in run_json_report(text=text)["groups"]] == [["t0"], ["t1"], ["t2"]]


@pytest.mark.parametrize(
    "lines, expected_count",
    [
        ([("00.100", "loader"), ("00.102", "service")], 1),
        ([("00.100", "loader"), ("00.102", "loader")], 2),
        ([("00.100", "loader"), ("00.900", "service")], 2),
        ([("00.100", "loader"), ("00.102", "service"), ("00.104", "loader"), ("00.106", "service")], 2),
    ],
)
def test_an_error_that_several_layers_log_counts_once(lines, expected_count):
    text = "".join(f"2027-01-04T10:00:{second}Z {layer}: db error: deadlock detected\n" for second, layer in lines)
    assert get_totals(run_json_report(text=text)) == (expected_count, 0, 0, 0)


def test_a_cause_on_the_last_line_of_its_wrapper():
    (group,) = run_json_report(
        text=f"A: ERROR: deadlock detected\n  Detail: {DETAIL}\n  Where: {CONTEXT}; nested exception is B: "
        "ERROR: deadlock detected\n"
    )["groups"]
    assert (group["count"], group["relations"]) == (1, ["parcels"])


def test_the_servers_entry_supersedes_the_clients_error():
    client_error = "".join(line.split("] ")[-1] for line in format_deadlock().splitlines(True)[:3])
    (group,) = run_json_report(text=client_error + format_deadlock())["groups"]
    assert (group["count"], group["cycle"][1]["query"]) == (1, "UPDATE t SET n = ? WHERE id = ?")


@pytest.mark.parametrize(
    "name, relations, lock",
    [("parcels_code_key", [], "a key in index parcels_code_key"), ("parcels", ["parcels"], "a key of parcels")],
)
def test_an_index_is_not_a_table(name, relations, lock):
    (group,) = run_json_report(text=ERROR.replace(CONTEXT, f'while inserting index tuple (0,3) in relation "{name}"'))[
        "groups"
    ]
    assert (group["relations"], group["cycle"][0]["waits_for"]) == (relations, lock)


def test_the_table_of_a_foreign_key_check():
    query = 'SELECT 1 FROM ONLY "public"."vans" x WHERE "id" OPERATOR(pg_catalog.=) $1 FOR SHARE OF x'
    (group,) = run_json_report(text=ERROR.replace(CONTEXT, f'SQL statement "{query}"'))["groups"]
    assert (group["cause"], group["relations"]) == ("foreign_key", ["vans"])


@pytest.mark.parametrize(
    "victim, other, title",
    [
        ("UPDATE t SET n = 1 WHERE a > 1", "UPDATE t SET n = 1 WHERE a > 2", "in no fixed order"),
        ("SELECT FROM t ORDER BY a FOR UPDATE", "UPDATE t SET n = 1 WHERE a > 2", "in no fixed order"),
        ("SELECT FROM t ORDER BY a FOR UPDATE", "SELECT FROM t ORDER BY a FOR UPDATE", "although the statement sorts"),
        ("UPDATE t SET n = 1 WHERE code = 1 AND (a = 1 OR a IS NULL)", "DELETE FROM t WHERE id = 1", "opposite order"),
    ],
)
def test_the_title_follows_the_statements(victim, other, title):
    assert title in run_json_report(text=format_deadlock(victim, other))["groups"][0]["title"]


def test_a_log_with_single_spaces_and_no_incident():
    assert get_totals(run_json_report(text=format_entry(5, "LOG: checkpoint starting: time"), status=0)) == (0, 0, 0, 0)


@needs_shared
def test_the_shared_pastes():
    rows = list(csv.DictReader((SHARED / "pastes/expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        path, count = SHARED / "pastes" / row["file"], int(row["deadlocks"])
        report = run_json_report(path, status=int(count > 0))
        text = " ".join(run_pgtangle("logs", input=path.read_text()).stdout.split())
        assert report["totals"]["deadlocks"] == count, row
        assert row["relation"] == "-" or row["relation"] in report["groups"][0]["relations"], row
        assert row["report_contains"] == "-" or row["report_contains"] in text, row
        assert row["report_omits"] == "-" or row["report_omits"] not in text, row
