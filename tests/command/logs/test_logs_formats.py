"""The input formats of `pgtangle logs`: server logs, logs wrapped by a collector, exports and pasted errors."""
import csv
import gzip
import io
import json
import re
import subprocess

import pytest

from support import BUILD, SHARED, needs_shared, run_pgtangle
from support.logs import (
    KINDS,
    DEFAULT_LOG,
    DEFAULT_LOG_TOTALS,
    SAMPLES,
    STARTUP_LINE,
    get_causes,
    format_deadlock,
    format_entry,
    run_json_report,
    get_totals,
)

WAIT_DETAIL = (
    "Process 21 waits for ShareLock on transaction 5; blocked by process 22.\n"
    "Process 22 waits for ShareLock on transaction 6; blocked by process 21."
)
TUPLE_CONTEXT = 'while updating tuple (0,1) in relation "accounts"'


@pytest.fixture(scope="module")
def default_log_causes():
    return get_causes(run_json_report(text=DEFAULT_LOG))


@pytest.mark.parametrize(
    "name",
    [
        "pg15-rds.log",
        "pg15-noprefix.log",
        "pg15-lang-de.csv",
        "pg15-lang-ru.log",
        "pg15-lang-ja.log",
        "pg18-jsonlog.json",
    ],
)
def test_formats_and_languages_agree(name, default_log_causes):
    report = run_json_report(SAMPLES / name)
    assert (get_totals(report), get_causes(report), report["notes"]) == (DEFAULT_LOG_TOTALS, default_log_causes, [])


@pytest.mark.parametrize(
    "name, expected",
    [
        ("pg15-edge.log", (5, 1, 13, 1)),
        ("syslog-edge.log", (5, 1, 13, 1)),
        ("pg18-terse.log", DEFAULT_LOG_TOTALS),
        ("pg18-nolockwaits.log", (15, 2, 0, 1)),
        ("cnpg.json", (13, 2, 16, 1)),
        ("cloudsql-array.json", (4, 1, 5, 1)),
        *((path.name, (1, 0, 0, 0)) for path in sorted([*SAMPLES.glob("client-*"), *SAMPLES.glob("pasted-*")])),
    ],
)
def test_totals_of_the_samples(name, expected):
    report = run_json_report(SAMPLES / name)
    assert (get_totals(report), report["caught_deadlocks"]) == (expected, "edge" in name)


@needs_shared
def test_totals_of_the_shared_logs():
    rows = list(csv.DictReader((SHARED / "logs/expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        report = run_json_report(SHARED / "logs" / row["file"])["totals"]
        assert all(row[kind] in ("-", str(report[kind])) for kind in KINDS), (row, report)


def wrap_each_line(wrap):
    return "".join(wrap(line) + "\n" for line in DEFAULT_LOG.splitlines())


def split_into_cri_fragments(line):
    return "\n".join(
        f"2027-01-04T17:54:12.1Z stderr {'P' if offset + 50 < len(line) else 'F'} {line[offset:offset + 50]}"
        for offset in range(0, len(line), 50)
    )


def format_unsplit_syslog():
    return "".join(
        "Jan  4 17:54:12 db postgres[9]: " + line.replace("\n", "#012").replace("\t", "#011") + "\n"
        for line in re.split(r"\n(?!\t)", DEFAULT_LOG.strip())
    )


def format_cloudwatch_export():
    return json.dumps(
        {
            "events": [
                {"timestamp": n, "message": text} for n, text in enumerate(re.split(r"\n(?!\t)", DEFAULT_LOG.strip()))
            ]
        },
        indent=2,
    )


def format_search_result(repeat_count):
    hits = [{"_source": {"event": {"original": text}}} for text in re.split(r"\n(?!\t)", DEFAULT_LOG.strip())]
    return json.dumps({"hits": {"hits": hits * repeat_count}})


def format_csv_export(header, row):
    out = io.StringIO()
    csv.writer(out).writerows(
        [
            header,
            *(
                row(f"2027-01-04T17:00:00.{n:06}Z", text)
                for n, text in reversed(list(enumerate(re.split(r"\n(?!\t)", DEFAULT_LOG.strip()))))
            ),
        ]
    )
    return out.getvalue()


def rewrite_csvlog(**style):
    out = io.StringIO()
    csv.writer(out, **style).writerows(csv.reader(io.StringIO((SAMPLES / "pg15-lang-de.csv").read_text())))
    return out.getvalue()


def reverse_default_log(separator):
    return "\n".join(reversed(re.split(separator, DEFAULT_LOG.strip()))) + "\n"


def reverse_csvlog():
    return "".join(reversed(re.split(r"(?m)^(?=2027-)", (SAMPLES / "pg15-lang-de.csv").read_text())))


def list_supabase_events(format_fields):
    """Returns the jsonlog sample as Supabase's events, newest first. `format_fields` returns their other members."""
    names = {"pid": "process_id", "statement": "query", "state_code": "sql_state_code", "dbname": "database_name"}
    records = map(json.loads, (SAMPLES / "pg18-jsonlog.json").read_text().splitlines())
    return [
        {"event_message": record.pop("message"), "timestamp": 1799085250000000 + 1000 * number}
        | format_fields({names.get(key, key): value for key, value in record.items()})
        for number, record in enumerate(records)
    ][::-1]


def format_supabase_csv():
    out = io.StringIO()
    writer = csv.DictWriter(out, ["timestamp", "event_message", "metadata"])
    writer.writeheader()
    writer.writerows(list_supabase_events(lambda fields: {"metadata": json.dumps([{"parsed": [fields]}])}))
    return out.getvalue()


INPUT_FORMATS = {
    "newest_line_first": lambda: reverse_default_log(r"\n"),
    "newest_field_first": lambda: reverse_default_log(r"\n(?!\t)"),
    "newest_entry_first": lambda: reverse_default_log(r"\n(?=\S.* \[\d+\] (?:LOG|ERROR|FATAL|WARNING):  )"),
    "newest_first_journal": lambda: "".join(reversed(INPUT_FORMATS["journal"]().splitlines(True))),
    "newest_first_csvlog": reverse_csvlog,
    "newest_first_jsonlog": lambda: "".join(reversed((SAMPLES / "pg18-jsonlog.json").read_text().splitlines(True))),
    "supabase": lambda: json.dumps(list_supabase_events(lambda fields: {"metadata": [{"parsed": [fields]}]}), indent=2),
    "supabase_api": lambda: json.dumps({"result": list_supabase_events(
        lambda fields: {"log_attributes": {f"parsed.{key}": str(value) for key, value in fields.items()}}
    )}),
    "supabase_csv": format_supabase_csv,
    "gcp_csv": lambda: format_csv_export(["id", "textPayload", "timestamp"], lambda time, text: [1, text, time]),
    "insights_csv": lambda: format_csv_export(["@timestamp", "@message"], lambda time, text: [time, text]),
    "csvlog_resaved": rewrite_csvlog,
    "csvlog_semicolons": lambda: rewrite_csvlog(delimiter=";"),
    "csvlog_cr": lambda: rewrite_csvlog(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "csvlog_tabs": lambda: rewrite_csvlog(delimiter="\t"),
    "loki": lambda: wrap_each_line(lambda line: f"2027-01-04T17:54:12Z\t{line}"),
    "cat_n": lambda: wrap_each_line(lambda line: f"    12\t{line}"),
    "grep_n": lambda: wrap_each_line(lambda line: f"pg.log-12-{line}"),
    "grep_colour": lambda: DEFAULT_LOG.replace("deadlock", "\033[01;31m\033[Kdeadlock\033[m\033[K"),
    "unknown_wrapper": lambda: wrap_each_line(lambda line: f"db-0 postgres {line}"),
    "fenced_export": lambda: f"```json\n{format_cloudwatch_export()}\n```\n",
    "cr": lambda: DEFAULT_LOG.replace("\n", "\r"),
    "compose": lambda: wrap_each_line(lambda line: f"db-1  | {line}\nweb-1 | GET /cart 200"),
    "compose_colour": lambda: wrap_each_line(lambda line: f"\033[36mdb_1  |\033[0m {line}"),
    "cri": lambda: wrap_each_line(lambda line: f"2027-01-04T17:54:12.049Z stderr F {line}"),
    "cri_fragments": lambda: wrap_each_line(split_into_cri_fragments),
    "kubectl": lambda: wrap_each_line(lambda line: f"[pod/db-0/postgres] 2027-01-04T17:54:12.049Z {line}"),
    "docker_json": lambda: wrap_each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "journal": lambda: wrap_each_line(lambda line: f"Jan 04 17:54:12 db postgres[400]: {line.expandtabs()}"),
    "journal_json": lambda: wrap_each_line(lambda line: json.dumps({"_PID": "400", "MESSAGE": line})),
    "heroku": lambda: wrap_each_line(lambda line: f"2027-01-04T17:56:02+00:00 app[postgres.9]: [DATABASE] {line}"),
    "syslog_unsplit": format_unsplit_syslog,
    "cloudwatch": format_cloudwatch_export,
    "cloudwatch_subscription": lambda: json.dumps(
        {
            "messageType": "DATA_MESSAGE",
            "filters": ["all"],
            "logEvents": json.loads(format_cloudwatch_export())["events"],
        }
    ),
    "unknown_json_member": lambda: wrap_each_line(lambda line: json.dumps({"level": "info", "body": line})),
    "unknown_json_document": lambda: format_search_result(1),
    "docker_json_csvlog": lambda: "".join(
        json.dumps({"log": line}) + "\n" for line in (SAMPLES / "pg15-lang-de.csv").open()
    ),
    "ci_job": lambda: wrap_each_line(lambda line: f"test\tStop containers\t2027-01-04T17:54:12.1234567Z  {line}"),
    "crlf": lambda: DEFAULT_LOG.replace("\n", "\r\n"),
    "bom": lambda: "\ufeff" + DEFAULT_LOG,
    "tabs_to_spaces": DEFAULT_LOG.expandtabs,
    "indented": lambda: wrap_each_line(lambda line: f"    {line}"),
    "double_spaced": lambda: DEFAULT_LOG.replace("\n", "\n\n"),
    "gzip": lambda: gzip.compress(DEFAULT_LOG.encode()),
    "gzip_members": lambda: gzip.compress(DEFAULT_LOG.encode()[:9000]) + gzip.compress(DEFAULT_LOG.encode()[9000:]),
    "zstd": lambda: subprocess.run(["zstd"], input=DEFAULT_LOG.encode(), capture_output=True, check=True).stdout,
}


@pytest.mark.parametrize("form", INPUT_FORMATS)
def test_wrapped_and_resaved(form, default_log_causes):
    report = run_json_report(text=INPUT_FORMATS[form]())
    assert (get_totals(report), get_causes(report), report["caught_deadlocks"]) == (
        DEFAULT_LOG_TOTALS,
        default_log_causes,
        0,
    )


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "{p} ",
        "[{p}-{l}] ",
        "{t} [{p}]: [{l}-1] user=a,db=b ",
        "{t} 6b3bdcc3.{p:x} ",
        "{t}|{p}|app|",
        "<{t}>",
        "{t} pid={p} ",
        "1799085252.049 [{p}] ",
        "{t} [{l}-1] ",
        "{t} [{p}] [{l}] ",
        "{t} [{l}] [{p}] ",
        "time={t}, pid={p}, app=a b: ",
        "{t}",
        "{p:10} {t} ",
        "{user:>9} {t} [{p}] ",
    ],
)
def test_any_prefix(prefix, default_log_causes):
    lines = iter(range(1, 9999))
    text = re.sub(
        r"(?m)^(\S+ \S+ UTC) \[(\d+)\] ",
        lambda match: prefix.format(t=match[1], p=int(match[2]), l=next(lines), user="u" * (int(match[2]) % 11)),
        DEFAULT_LOG,
    )
    report = run_json_report(text=text)
    assert (get_totals(report), get_causes(report), report["caught_deadlocks"]) == (
        DEFAULT_LOG_TOTALS,
        default_log_causes,
        0,
    )


PASTED_ERRORS = {
    "nested_node": "SequelizeDatabaseError: deadlock detected\n    at Query.formatError (q.js:1) {\n"
    + "".join(
        f"  {name}: error: deadlock detected\n      at P (p.js:1) {{\n    detail: {WAIT_DETAIL!r},\n"
        f"    where: {TUPLE_CONTEXT!r}\n  }},\n"
        for name in ("parent", "original")
    ),
    "detail_first": f"[error] %Postgrex.Error{{postgres: %{{detail: {json.dumps(WAIT_DETAIL)}, "
    f'message: "deadlock detected", where: {json.dumps(TUPLE_CONTEXT)}}}}}',
    "json_error": json.dumps({"detail": WAIT_DETAIL, "message": "deadlock detected", "where": TUPLE_CONTEXT}, indent=2),
    "node": "error: deadlock detected\n    at Parser.parseErrorMessage (parser.js:287:98) "
    "{\n  severity: 'ERROR',\n"
    "  code: '40P01',\n  detail: '" + WAIT_DETAIL.replace("\n", "\\n' +\n    '") + "',\n"
    f"  hint: 'See server log for query details.',\n  where: '{TUPLE_CONTEXT}',\n  file: 'deadlock.c'\n}}\n",
    "json_logger": json.dumps(
        {
            "level": 50,
            "msg": "request failed",
            "err": {"message": "deadlock detected", "code": "40P01", "detail": WAIT_DETAIL, "where": TUPLE_CONTEXT},
        }
    ),
    "sqlalchemy": f"psycopg2.errors.DeadlockDetected: deadlock detected\nDETAIL:  {WAIT_DETAIL}\nCONTEXT:  "
    f"{TUPLE_CONTEXT}\n\n"
    "The above exception was the direct cause of the following exception:\n\n"
    "sqlalchemy.exc.OperationalError: (psycopg2.errors.DeadlockDetected) deadlock detected\n"
    f"DETAIL:  {WAIT_DETAIL}\nCONTEXT:  {TUPLE_CONTEXT}\n\n[SQL: UPDATE accounts SET n=%(n)s]\n[parameters: "
    f"{{}}]\n",
    "spring": "org.springframework.dao.CannotAcquireLockException: PreparedStatementCallback; SQL [update "
    "accounts "
    f"set n = ? where id = ?]; ERROR: deadlock detected\n  Detail: {WAIT_DETAIL}\n  Where: "
    f"{TUPLE_CONTEXT}\n\tat a.B(B)\n"
    f"Caused by: org.postgresql.util.PSQLException: ERROR: deadlock detected\n  Detail: {WAIT_DETAIL}\n",
    "php": f"SQLSTATE[40P01]: Deadlock detected: 7 ERROR:  deadlock detected\nDETAIL:  {WAIT_DETAIL}\nCONTEXT:  "
    f"{TUPLE_CONTEXT}",
    "npgsql": f"Npgsql.PostgresException (0x80004005): 40P01: deadlock detected\n\nDETAIL: {WAIT_DETAIL}\n    "
    f"Where: {TUPLE_CONTEXT}",
    "detail_only": f"DETAIL:  {WAIT_DETAIL}\nCONTEXT:  {TUPLE_CONTEXT}\n",
    "quoted_mail": "".join(
        f"> {line}\n"
        for line in f"ERROR:  deadlock detected\nDETAIL:  {WAIT_DETAIL}\nCONTEXT:  {TUPLE_CONTEXT}".splitlines()
    ),
}


@pytest.mark.parametrize("name", PASTED_ERRORS)
def test_pasted_errors(name):
    report = run_json_report(text=PASTED_ERRORS[name])
    (group,) = report["groups"]
    assert (get_totals(report), group["relations"]) == ((1, 0, 0, 0), ["accounts"])
    assert [(edge["waiter_pid"], edge["holder_pid"]) for edge in group["cycle"]] == [(21, 22), (22, 21)]
    assert "server's log" in report["hints"][0]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("pq: deadlock detected\n", (1, 0, 0, 0)),
        ("ERROR:  40P01\n", (1, 0, 0, 0)),
        (
            "\nCaused by:\n".join(
                f"{wrapper}PG::LockNotAvailable: ERROR:  canceling statement due to lock timeout\n"
                "db/migrate/1.rb:3\n"
                for wrapper in ("", "ActiveRecord::LockWaitTimeout: ", "")
            ),
            (0, 0, 0, 1),
        ),
        ("  pq: deadlock detected\n" * 2, (2, 0, 0, 0)),
        ("Npgsql.PostgresException: 40P01: deadlock detected\n    MessageText: deadlock detected\n", (1, 0, 0, 0)),
        ("ERROR: deadlock detected (SQLSTATE 40P01)\n" * 3, (3, 0, 0, 0)),
        ("psycopg.errors.LockNotAvailable: canceling statement due to lock timeout\n", (0, 0, 0, 1)),
        (
            "psycopg2.errors.SerializationFailure: could not serialize access due to concurrent update\n\n"
            "The above exception was the direct cause of the following exception:\n\nTraceback:\n"
            "django.db.utils.OperationalError: could not serialize access due to concurrent update\n",
            (0, 1, 0, 0),
        ),
    ],
)
def test_bare_errors(text, expected):
    assert get_totals(run_json_report(text=text)) == expected


def test_supabase_events_with_only_a_message():
    report = run_json_report(text=json.dumps(list_supabase_events(lambda fields: {})))
    assert (get_totals(report), report["first"][:19]) == (DEFAULT_LOG_TOTALS, "2027-01-04T17:54:10")


def test_quoted_error_text_is_not_an_incident():
    quoted = format_deadlock().replace("'", "")
    text = (
        format_entry(5, f"LOG:  statement: INSERT INTO notes VALUES ('\n{quoted}')")
        + format_entry(5, "LOG:  statement: SELECT 'ERROR:  deadlock detected'")
        + format_entry(5, "LOG:  execute a: SELECT $1", f"DETAIL:  parameters: $1 = '{quoted}'")
        + format_entry(
            5,
            'ERROR:  invalid input syntax for type integer: "deadlock detected"',
            "STATEMENT:  SELECT 1 -- process 1 still waiting for ShareLock on transaction 2 after " "3.0 ms",
        )
        + format_entry(5, "ERROR:  deadlock detected in the scheduler")
        + format_entry(5, "ERROR:  deadlock detected", "CONTEXT:  PL/pgSQL function f() line 3 at RAISE")
        + format_entry(5, "WARNING:  deadlock detected")
        + format_entry(5, 'ERROR:  could not obtain lock on relation "t"')
    )
    assert get_totals(run_json_report(text=text, status=0)) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\n\n",
        b"hello\n",
        b'{"level":"info","msg":"started"}\n',
        b"a,b\n1,2\n",
        bytes(range(256)) * 9,
        b'127.0.0.1 - - [04/Jan/2027:10:00:00 +0000] "GET / HTTP/1.1" 200 5\n',
        b"2027-01-04 10:00:00 ERROR: connection refused\n2027-01-04 10:00:01 INFO: retrying\n",
        b"ERROR 1213 (40001): Deadlock found when trying to get lock; try restarting transaction\n",
        b"ThreadError: deadlock detected\n",
        b"_DeadlockError: deadlock detected by _ModuleLock('a') at 14\n",
        b"We think a deadlock detected by the server caused it.\n",
    ],
    ids=lambda data: repr(data[:20]),
)
def test_input_that_is_no_log_is_rejected(data):
    process = run_pgtangle("logs", input=data, text=False, status=2)
    assert process.stdout == b"" and b"PostgreSQL log or error" in process.stderr and b"HINT" in process.stderr


def test_a_log_without_incidents_exits_with_0():
    assert run_pgtangle("logs", input=STARTUP_LINE, status=0).stdout.startswith("0 deadlocks")


@pytest.mark.parametrize(
    "form, corrupt_data, expected_note",
    [
        ("gzip", lambda data: data[: -len(data) // 3], "truncated"),
        ("gzip", lambda data: data[:-6] + b"\0\0" + data[-4:], "corrupt"),
        ("zstd", lambda data: data + data[:100], "truncated"),
        ("cloudwatch", lambda data: data[:20000], "truncated"),
    ],
)
def test_entries_before_corruption_are_reported(form, corrupt_data, expected_note):
    report = run_json_report(text=corrupt_data(INPUT_FORMATS[form]()))
    assert report["totals"]["deadlocks"] >= 3 and expected_note in report["notes"][0]


@pytest.mark.parametrize("name", ["pg15-lang-de.csv", "pg18-jsonlog.json"])
def test_truncation_before_any_incident_exits_with_3(name):
    data = (SAMPLES / name).read_bytes()
    assert "truncated" in run_json_report(text=data[: data.index(b"127.0.0.1")], status=3)["notes"][0]


def test_other_encodings(default_log_causes):
    russian = (SAMPLES / "pg15-lang-ru.log").read_text().encode("cp1251", "replace")
    assert get_causes(run_json_report("--encoding", "CP1251", text=russian)) == default_log_causes
    assert get_causes(run_json_report("--encoding", "UTF-16", text=DEFAULT_LOG.encode("utf-16"))) == default_log_causes
    for data in russian, DEFAULT_LOG.encode("utf-16"):
        process = run_pgtangle("logs", input=data, text=False)
        assert process.returncode != 0 and b"--encoding" in process.stdout + process.stderr
    assert "not a known encoding" in run_pgtangle("logs", "--encoding", "runes", input="", status=2).stderr


@pytest.mark.parametrize(
    "encoding, message",
    [
        ("cp1252", "ERREUR:  Bloquage mortel d\u00e9tect\u00e9"),
        ("cp1252", "LOG:  el proceso 5 a\u00fan espera ShareLock en transacci\u00f3n 9 despu\u00e9s de 1.0 ms"),
        ("euc_jp", "ERROR:  デッドロックを検出しました"),
    ],
    ids=["fr", "es", "ja"],
)
def test_a_message_in_another_encoding_exits_with_3(encoding, message):
    assert (
        "--encoding"
        in run_json_report(text=(STARTUP_LINE + format_entry(5, message)).encode(encoding), status=3)["notes"][0]
    )


def test_a_value_in_another_encoding_gets_no_note():
    text = format_entry(5, 'ERROR:  invalid input syntax for type integer: "\u00e9"', "STATEMENT:  SELECT \u00e9")
    assert run_json_report(text=text.encode("cp1252"), status=0)["notes"] == []


def test_an_oversized_json_document_gets_a_note():
    assert "over 4 MB" in run_json_report(text=format_search_result(100) + "\n", status=3)["notes"][0]


def test_directory_operands(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/pg.log.2.gz").write_bytes(INPUT_FORMATS["gzip"]())
    (tmp_path / "pg.log.1").write_text(format_deadlock())
    (tmp_path / "pg.log").write_text("")
    (tmp_path / "notes.txt").write_text("call Bo\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    report = run_json_report(tmp_path, tmp_path / "pg.log.1")
    assert (get_totals(report)[0], report["files"]) == (16, 2) and "notes.txt was skipped" in report["notes"][0]
    assert get_totals(run_json_report(tmp_path / "pg.log.1", tmp_path / "notes.txt", status=2))[0] == 1
    assert "No such file" in run_pgtangle("logs", tmp_path / "missing", status=2).stderr


def test_a_wait_ends_in_the_next_file(tmp_path):
    wait = "LOG:  process 5 {} ShareLock on transaction 9 after {} ms"
    (tmp_path / "a.log").write_text(format_entry(5, wait.format("still waiting for", "1000.100")))
    (tmp_path / "b.log").write_text(format_entry(5, wait.format("acquired", "7000.200")))
    (group,) = run_json_report(tmp_path)["wait_groups"]
    assert (group["count"], group["longest_ms"], group["unended"]) == (1, 7000, 0)


def test_interleaved_entries():
    deadlock_lines, other_lines = format_deadlock().splitlines(True), format_entry(
        7, "ERROR:  division by zero", "DETAIL:  x"
    ).splitlines(True)
    (group,) = run_json_report(text="".join([other_lines[0], deadlock_lines[0], other_lines[1], *deadlock_lines[1:]]))[
        "groups"
    ]
    assert [edge["query"] for edge in group["cycle"]] == ["UPDATE t SET n = ? WHERE id = ?"] * 2


def test_a_very_long_line():
    text = format_entry(5, "LOG:  statement: SELECT '" + "ShareLock " * 3_000_000 + "'") + format_deadlock()
    assert run_json_report(text=text)["groups"][0]["place"] == "stdin:2"


def test_mutated_samples():
    process = subprocess.run(
        [BUILD / "tests/command/logs/fuzz_logs", "600", *sorted(SAMPLES.iterdir())], capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode(errors="replace")
