"""How `pgtangle logs` analyzes entries: groups, causes, times, masking and saved scenarios."""
import pytest

from support import SHARED, parse_json_lines, needs_shared, run_pgtangle
from support.logs import (
    SAMPLES,
    STARTUP_LINE,
    get_causes,
    format_deadlock,
    format_entry,
    run_json_report,
    format_statements,
    get_totals,
)

ALL_STATEMENTS = SAMPLES / "pg18-allstatements.log"
EXPECTED_CAUSES = [
    ("row_order", ["accounts"]),
    ("row_order", ["inventory", "orders"]),
    ("lock_upgrade", ["accounts"]),
    ("foreign_key", ["customers", "orders"]),
    ("foreign_key", ["customers", "orders"]),
    ("batch_update", ["prices"]),
    ("table_lock", ["accounts", "inventory"]),
    ("table_lock", ["ledger"]),
    ("unique_insert", ["tags"]),
    ("advisory_lock", []),
    ("row_order", ["inventory"]),
    ("row_order", ["inventory"]),
    ("row_order", ["Bücher"]),
    ("row_order", ["customers"]),
]
# The entry of EXPECTED_CAUSES whose foreign key only the logged statements reveal, not the deadlock's error.
HIDDEN_FOREIGN_KEY_INDEX = 4


def list_causes_and_relations(groups):
    return [(group["cause"], group["relations"]) for group in groups]


def test_logged_statements_identify_every_cause():
    report = run_json_report(ALL_STATEMENTS)
    assert list_causes_and_relations(report["groups"]) == EXPECTED_CAUSES and report["hints"] == []
    assert [group["count"] for group in report["groups"]] == [2] + [1] * 13


@pytest.mark.parametrize("name", ["pg18-default.log", "pg18-nolockwaits.log"])
def test_errors_alone_identify_all_causes_except_the_hidden_foreign_key(name):
    report = run_json_report(SAMPLES / name)
    assert report["groups"].pop(HIDDEN_FOREIGN_KEY_INDEX)["confidence"] == "low"
    assert (
        list_causes_and_relations(report["groups"])
        == EXPECTED_CAUSES[:HIDDEN_FOREIGN_KEY_INDEX] + EXPECTED_CAUSES[HIDDEN_FOREIGN_KEY_INDEX + 1:]
    )
    assert any("log_statement" in hint for hint in report["hints"])


def test_a_terse_log_gets_no_confident_wrong_cause():
    report = run_json_report(SAMPLES / "pg18-terse.log")
    for group, (cause, _) in zip(report["groups"], EXPECTED_CAUSES, strict=True):
        assert group["cause"] == cause or group["confidence"] == "low"
    assert "log_error_verbosity" in report["hints"][0]


@needs_shared
def test_no_shared_log_gets_a_confident_wrong_cause():
    reports = {path: run_json_report(path) for path in (SHARED / "logs").iterdir() if path.suffix != ".tsv"}
    complete_reports = {path: report for path, report in reports.items() if get_totals(report)[0] == 15}
    assert complete_reports, "no file in ../shared/logs has the 15 deadlocks of EXPECTED_CAUSES"
    for path, report in complete_reports.items():
        for group, (cause, _) in zip(report["groups"], EXPECTED_CAUSES, strict=True):
            assert group["cause"] == cause or group["confidence"] == "low", (path, group)


def test_uncommon_entry_types():
    report = run_json_report(SAMPLES / "pg15-edge.log")
    assert list_causes_and_relations(report["groups"]) == [
        ("row_order", ["accounts"]),
        ("row_order", ["accounts"]),
        ("unique_insert", ["inventory"]),
        ("foreign_key", ["customers"]),
        ("table_lock", ["ledger"]),
    ]
    assert [edge["bystander"] for edge in report["groups"][1]["cycle"]] == [False, False, True]
    assert report["caught_groups"][0]["cycle"][0]["via"] == "function try_debit"
    assert sum(group["count"] for group in report["wait_groups"]) + report["ungrouped"]["lock_waits"] == 13


def test_each_lock_is_attributed_to_its_statement():
    groups = run_json_report("--values", ALL_STATEMENTS)["groups"]
    assert [(edge["taken_by"], edge["taken_at"]) for edge in groups[0]["cycle"]] == [
        ("UPDATE accounts SET balance = balance - 10 WHERE id = 1", "line 12"),
        ("UPDATE accounts SET balance = balance - 25 WHERE id = 2", "line 14"),
    ]
    assert groups[13]["cycle"][0]["taken_by"] == "UPDATE customers SET name = 'Ann' WHERE id = '8'"


def test_only_the_open_transaction_counts():
    lock = "UPDATE t SET n = {} WHERE id = 1"
    text = (
        format_statements(
            12,
            "BEGIN",
            lock.format(7),
            "COMMIT",
            "BEGIN; SAVEPOINT a",
            lock.format(8),
            "ROLLBACK TO a",
            "UPDATE t SET n = 1 WHERE id = 3",
            lock.format(9),
        )
        + format_statements(112, "COMMIT")
        + format_statements(99, "SELECT 11") * 40000
        + format_deadlock()
    )
    (group,) = run_json_report("--values", text=text)["groups"]
    assert (group["cycle"][0]["taken_by"], group["cycle"][0]["taken_at"]) == (lock.format(9), "line 8")
    (transaction,) = group["transactions"]
    assert [step["rolled_back"] for step in transaction["statements"]] == [False] * 2 + [True] + [False] * 4


def test_transactions_are_found_anywhere_in_a_long_log():
    filler = format_statements(99, "SELECT '" + "x" * 5000 + "'") * 900
    text = "".join(
        format_statements(12, "BEGIN", f"DELETE FROM t{n} WHERE id = 1")
        + filler
        + format_deadlock(f"DELETE FROM t{n} WHERE id = 1", context=f'while deleting tuple (0,1) in relation "t{n}"')
        for n in range(12)
    )
    assert [group["cycle"][0]["taken_at"] for group in run_json_report(text=text)["groups"]] == [
        f"line {2 + 910 * n}" for n in range(12)
    ]


@pytest.mark.parametrize(
    "a, b",
    [
        ("DELETE FROM t WHERE id IN (1, 2)", "delete  from t /* web */ where id in (-3,4,5);"),
        ("UPDATE t SET n = v.n FROM (VALUES (1, 'a')) v", "UPDATE t SET n = v.n FROM (VALUES (2, NULL), (3, 'b')) v"),
        (
            "UPDATE t SET n = CASE WHEN id = 1 THEN 2 END",
            "UPDATE t SET n = CASE WHEN id = 1 THEN 2 WHEN id = 3 THEN 4 END",
        ),
        (f"UPDATE t SET a = '{'x' * 2000}', b = 1", f"UPDATE t SET a = 'y', b = '{'x' * 2000}'"),
    ],
    ids=range(4),
)
def test_fingerprint_ignores_victim_and_values(a, b):
    other = "UPDATE t SET m = 0"
    assert [
        group["count"]
        for group in run_json_report(text=format_deadlock(a, other) + format_deadlock(other, b))["groups"]
    ] == [2]


def test_one_group_when_only_one_victim_has_the_evidence():
    child, parent = "INSERT INTO c VALUES (1)", "DELETE FROM t WHERE id = 2"
    context = (
        'while locking tuple (0,1) in relation "t"\nSQL statement "SELECT 1 FROM ONLY "public"."t" x '
        'WHERE "id" OPERATOR(pg_catalog.=) $1 FOR KEY SHARE OF x"'
    )
    text = format_deadlock(parent, child) + format_deadlock(child, parent, context) + format_deadlock(parent, child)
    assert get_causes(run_json_report(text=text)) == [("foreign_key", "high", 3)]


def test_one_fingerprint_with_two_causes_makes_two_groups():
    text = format_deadlock() + format_deadlock(other="UPDATE t SET n = 1 WHERE id = 1") * 2
    assert get_causes(run_json_report(text=text)) == [("lock_upgrade", "medium", 2), ("row_order", "medium", 1)]


def test_a_frequent_group_is_kept_at_the_memory_limit():
    text = "".join(format_deadlock(f"UPDATE t SET c{n} = 1") for n in range(6000)) + format_deadlock() * 5
    report = run_json_report(text=text)
    assert report["groups"][0]["count"] == 5 and len(report["groups"]) < 5000
    assert sum(group["count"] for group in report["groups"]) + report["ungrouped"]["deadlocks"] == 6005


HOURLY_LOG = "".join(format_deadlock(time=f"2027-01-04 {hour}:00:00.000 CET") for hour in (10, 11, 11, 12))


@pytest.mark.parametrize(
    "flags, count",
    [
        (["--since", "2027-01-04 11:00"], 3),
        (["--until", "2027-01-04 11:00"], 1),
        (["--since", "2027-01-04"], 4),
        (["--since", "2027-01-04T10:30:00Z"], 1),
        (["--since", "2027-01-04 10:30", "--until", "2027-01-04 11:30"], 2),
    ],
)
def test_since_and_until(flags, count):
    assert get_totals(run_json_report(*flags, text=HOURLY_LOG))[0] == count


def test_a_time_range_outside_the_log_gets_a_note():
    assert (
        "says nothing about that time"
        in run_json_report("--since", "2027-01-05", text=HOURLY_LOG, status=0)["notes"][0]
    )
    assert (
        run_json_report(
            "--since",
            "2027-01-04 08:30Z",
            text=format_deadlock(time="2027-01-04 08:00:00 UTC") + STARTUP_LINE,
            status=0,
        )["notes"]
        == []
    )
    assert "no time" in run_json_report("--since", "2h", SAMPLES / "pg15-noprefix.log")["notes"][0]
    assert "is not a time" in run_pgtangle("logs", "--since", "01/02/2027", input=HOURLY_LOG, status=2).stderr


@pytest.mark.parametrize(
    "zone, since, count, is_ambiguous",
    [
        ("UTC", "2027-01-04T20:00Z", 1, True),
        ("UTC", "2027-01-04 14:30", 0, False),
        ("CST6", "2027-01-04T20:00Z", 1, False),
        ("CST-8", "2027-01-04T20:00Z", 0, False),
    ],
)
def test_an_ambiguous_zone_loses_no_incident(zone, since, count, is_ambiguous, monkeypatch):
    monkeypatch.setenv("TZ", zone)
    report = run_json_report("--since", since, text=format_deadlock(time="2027-01-04 14:12:00 CST"), status=count)
    assert (get_totals(report)[0], "ambiguous" in str(report["notes"])) == (count, is_ambiguous)


def test_go_logger_timestamps():
    text = "".join(f"2027/01/04 {hour}:00:00 pq: deadlock detected\n" for hour in (10, 11, 12))
    assert get_totals(run_json_report("--since", "2027-01-04 10:30", text=text))[0] == 2


def test_a_user_name_may_be_an_email_address():
    (group,) = run_json_report(text=format_deadlock().replace("[11] ", "[11] ana@corp.example@shop "))["groups"]
    assert group["databases"] == ["shop"]


def test_a_lock_of_an_earlier_batch_is_not_attributed_to_the_waiting_batch():
    low, high = (f"UPDATE t SET n = 0 WHERE id IN ({ids})" for ids in ("1, 2", "3, 4"))
    text = format_statements(11, "BEGIN", low) + format_statements(12, "BEGIN", high) + format_deadlock(high, low)
    assert run_json_report(text=text)["groups"][0]["cause"] == "row_order"


def test_times_and_the_chart():
    report = run_json_report(text=HOURLY_LOG)
    (group,) = report["groups"]
    assert (group["first"], group["last"]) == ("2027-01-04T10:00:00.000+01:00", "2027-01-04T12:00:00.000+01:00")
    assert (report["timeline_step_seconds"], group["timeline"]) == (300, [1] + [0] * 11 + [2] + [0] * 11 + [1])
    assert (
        "|▄           █           ▄| up to 2 per 5 minutes"
        in run_pgtangle("logs", input=HOURLY_LOG, env={"LANG": "C.UTF-8"}).stdout
    )


def test_a_wait_is_counted_once_and_a_new_one_again():
    def format_wait_entry(second, milliseconds):
        return format_entry(
            5,
            f"LOG:  process 5 still waiting for ShareLock on transaction 9 after " f"{milliseconds}.000 ms",
            time=f"2027-01-04 10:00:{second}.000 UTC",
        )

    (group,) = run_json_report(
        text=format_wait_entry(10, 1000) + format_wait_entry(12, 3000) + format_wait_entry(30, 3001)
    )["wait_groups"]
    assert (group["count"], group["total_ms"], group["unended"]) == (2, 6001, 2)


def test_a_tuple_lock_holder_is_not_a_root_blocker():
    def format_wait_entry(pid, lock, holder):
        return format_entry(
            pid,
            f"LOG:  process {pid} still waiting for {lock} after 1000.000 ms",
            f"DETAIL:  Process holding the lock: {holder}. Wait queue: {pid}.",
        )

    second = format_wait_entry(7, "ExclusiveLock on tuple (0,1) of relation 16384 of database 5", 6)
    assert run_json_report(text=second)["wait_groups"][0]["roots"] == []
    (group,) = run_json_report(text=format_wait_entry(6, "ShareLock on transaction 9", 5) + second)["wait_groups"]
    assert group["roots"] == [{"pid": 5, "waits": 2}]


LOG_WITH_VALUES = (
    format_statements(11, "BEGIN", "UPDATE t SET n = 4155550123 WHERE mail = 'secret-b' -- secret-c")
    + format_statements(12, "BEGIN", "SELECT pg_advisory_lock(4155550123), $q$secret-d$q$, E'it\\'s secret-e'")
    + format_entry(12, "LOG:  execute a: DELETE FROM t WHERE mail = $1", "DETAIL:  Parameters: $1 = 'secret-a'")
    + format_deadlock(
        "DELETE FROM t WHERE mail = 'secret-a'",
        "DELETE FROM t WHERE mail = 'secret-b'",
        'while deleting tuple (0,1) in relation "t"\nSQL statement "DELETE FROM t WHERE mail = '
        "'secret-a'\"\nPL/pgSQL function f() line 1 at EXECUTE",
    )
    + "secret-f from another program\n"
    + format_entry(
        5,
        "LOG:  process 5 still waiting for ExclusiveLock on advisory lock [5,0,4155550123,1] " "after " "1000.000 ms",
        "STATEMENT:  SELECT pg_advisory_lock(4155550123)",
    )
    + format_entry(6, "ERROR:  canceling statement due to lock timeout", "STATEMENT:  UPDATE t SET a = 'secret-g")
)


@pytest.mark.parametrize("format_name", ["text", "json", "html"])
def test_values_are_masked_by_default(format_name, tmp_path):
    process = run_pgtangle("logs", "--format", format_name, "--save", tmp_path / "a.sql", input=LOG_WITH_VALUES,
                           status=1)
    all_output = process.stdout + process.stderr + (tmp_path / "a.sql").read_text()
    assert "secret" not in all_output and "4155550123" not in all_output and "placeholders" in process.stderr
    output = run_pgtangle("logs", "--format", format_name, "--values", input=LOG_WITH_VALUES, status=1).stdout
    assert "secret-a" in output and "4155550123" in output


def format_deadlock_with_value(value):
    return format_deadlock(other=f"UPDATE t SET a = {value} WHERE id = 2")


@pytest.mark.parametrize(
    "text",
    [
        format_deadlock_with_value("\u2018secret\u2019"),
        format_deadlock_with_value("&#x27;secret&#x27;"),
        format_deadlock_with_value("''secret''"),
        format_deadlock_with_value("\\'secret\\'"),
        format_deadlock(other="... secret' WHERE id = 2"),
        format_deadlock_with_value("'it\\'s secret'"),
        format_deadlock_with_value("E'a'\n'b\\' secret'"),
        format_deadlock().split("\n2027-01-04 10:00:00.000 UTC [11] HINT")[0] + "\nThanks, secret\n",
        """psycopg2.Error: deadlock detected\n [SQL: "UPDATE t SET a = 'secret'"] [parameters: {}]\n""",
        '{"msg": "deadlock detected", "detail": "Process 1 waits for ShareLock on transaction 7; blocked by process 2.'
        '\\nProcess 1: UPDATE t SET a = now()", "mail": "secret"}\n',
    ],
    ids=range(10),
)
def test_changed_quotes_show_no_value(text):
    report = str(run_json_report(text=text))
    assert "UPDATE t SET" in report and "secret" not in report


def test_a_number_after_a_non_breaking_space_is_masked():
    (group,) = run_json_report(text=format_deadlock(other="UPDATE t SET phone = 4155550123".replace(" ", "\u00a0")))[
        "groups"
    ]
    assert group["cycle"][1]["query"] == "UPDATE t SET phone = ?" and "4155550123" not in str(group)


def test_terminal_escape_sequences_are_removed():
    text = format_deadlock(
        "UPDATE \"\033[2J\" SET n = '\033]0;x\a'", context='while updating tuple (0,1) in relation "\033c"'
    )
    assert "\033" not in run_pgtangle("logs", "--values", input=text, status=1).stdout


def test_top_limits_the_groups():
    text = run_pgtangle("logs", "--top", "2", ALL_STATEMENTS, status=1).stdout
    assert "\n#2 " in text and "\n#3 " not in text and "12 rarer groups omitted" in text


def test_check_reproduces_every_saved_deadlock(tmp_path):
    saved = [tmp_path / f"{number}.sql" for number in range(1, len(EXPECTED_CAUSES) + 1)]
    for path in saved:
        run_pgtangle("logs", "--save", path, "--group", path.stem, ALL_STATEMENTS, status=1)
    process = run_pgtangle("check", "--format=json", "--no-fixes", "--setup", SAMPLES / "schema.sql", *saved, status=1)
    assert [
        [(finding["kind"], finding["cause"]) for finding in report["findings"]]
        for report in parse_json_lines(process.stdout)
    ] == [[("deadlock", cause)] for cause, _ in EXPECTED_CAUSES]


def test_a_saved_scenario_has_only_the_statements(tmp_path):
    text = (
        format_statements(11, "BEGIN", "UPDATE t SET n = 1\n-- @actor intruder\nWHERE id = 2")
        + format_statements(12, "BEGIN", "UPDATE t SET n = 1 WHERE id = 1")
        + format_deadlock()
    )
    run_pgtangle("logs", "--save", tmp_path / "a.sql", input=text, status=1)
    assert (tmp_path / "a.sql").read_text().split("\n\n", 1)[1] == "\n".join(
        f"-- @actor p{pid}\nBEGIN;\nUPDATE t SET n = 1 WHERE id = {first};\nUPDATE t SET n = 1 WHERE id = "
        f"{then};\n"
        "COMMIT;\n"
        for pid, first, then in [(11, 2, 1), (12, 1, 2)]
    )


@pytest.mark.parametrize(
    "text, flags, expected_text",
    [
        (format_deadlock(), [], "log_statement"),
        (STARTUP_LINE, [], "no deadlock"),
        (format_deadlock(), ["--group", "2"], "no deadlock group 2"),
        (
            format_statements(11, "BEGIN", "SELECT $1") + format_statements(12, "BEGIN") + format_deadlock(),
            [],
            "log_parameter_max_length",
        ),
        (
            format_statements(11, "BEGIN", "\\i other.sql") + format_statements(12, "BEGIN") + format_deadlock(),
            [],
            "truncated",
        ),
        (
            format_statements(11, "BEGIN", "SELECT 'a\\', 'b'") + format_statements(12, "BEGIN") + format_deadlock(),
            [],
            "--values",
        ),
    ],
    ids=range(6),
)
def test_save_explains_why_it_fails(text, flags, expected_text, tmp_path):
    assert expected_text in run_pgtangle("logs", "--save", tmp_path / "a.sql", *flags, input=text, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_saving_never_overwrites_an_input(tmp_path):
    log = tmp_path / "pg.log"
    text = "-- Saved by pgtangle\n" + ALL_STATEMENTS.read_text()
    log.write_text(text)
    assert "is also the input file" in run_pgtangle("logs", "--save", log, tmp_path, status=2).stderr
    assert log.read_text() == text


@pytest.mark.parametrize("name", ["pg.log", "schema.sql"])
def test_saving_overwrites_only_what_it_wrote(name, tmp_path):
    for _ in range(2):
        run_pgtangle("logs", "--save", tmp_path / name, ALL_STATEMENTS, status=1)
    (tmp_path / name).write_text(STARTUP_LINE)
    run_pgtangle("logs", "--save", tmp_path / name, ALL_STATEMENTS, status=2)
    assert (tmp_path / name).read_text() == STARTUP_LINE
