"""The rules by which a run of scripts is compared with the serial orders."""
import pytest

from support.check import get_kinds, run_command, run_json_report, run_search, write_scenario

TWO_ACTORS = "-- @actor a name=a\n-- @actor b name=b\n"
COUNTER = "CREATE TABLE t (id int PRIMARY KEY, n int, version int); INSERT INTO t VALUES (1, 0, 0);\n"
TOKENS = """
    CREATE TABLE tokens (id serial PRIMARY KEY, owner int, token text); CREATE TABLE log (line text);
    INSERT INTO tokens (owner, token) VALUES (1, 'old');
    -- @actor rotate
    WITH removed AS (DELETE FROM tokens RETURNING owner)
    INSERT INTO tokens (owner, token) SELECT owner, 'new' FROM removed;
    -- @actor revoke
"""
JOBS = "CREATE TABLE jobs (id int PRIMARY KEY, worker text); INSERT INTO jobs SELECT generate_series(1, 4);\n"
CLAIM = """
    BEGIN;
    SELECT id FROM jobs WHERE worker IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \\gset
    UPDATE jobs SET worker = :'name' WHERE id = :id;
    COMMIT;
"""
TRY_INCREMENT = "UPDATE t SET n = n + 1 WHERE id = 1 AND (SELECT pg_try_advisory_xact_lock(1));\n"
ORDERS = """
    CREATE TABLE orders (id serial PRIMARY KEY, at timestamptz DEFAULT now(), name text);
    CREATE TABLE lines (name text, parent text);
"""
# An uncontrolled value: pgtangle cannot make it equal in all runs, so it is normalized before runs are compared.
RANDOM_TOKEN = "encode(sha224(pg_current_snapshot()::text::bytea || txid_current()::text::bytea), 'base64')"


@pytest.fixture
def check_scenario(tmp_path):
    """Returns a function that runs a complete search of a scenario, and returns its report."""
    def check_text(text, *flags):
        path = write_scenario(tmp_path, "\n".join(line.strip() for line in text.splitlines()))
        report = run_search(path, *flags)
        assert report["complete"], report
        assert all(finding["confirmed"] for finding in report["findings"])
        return report
    return check_text


def parametrize_cases(cases):
    return pytest.mark.parametrize("text, expected_kinds", cases.values(), ids=cases.keys())


@parametrize_cases({
    "blind delete": (TOKENS + "DELETE FROM tokens WHERE owner = 1;", ["anomaly"]),
    "delete by the key that was read": (TOKENS + """
        SELECT id FROM tokens \\gset
        DELETE FROM tokens WHERE id = :id;""", ["anomaly"]),
    "delete by the condition that was read": (TOKENS + """
        SELECT count(*) FROM tokens WHERE owner = 1;
        DELETE FROM tokens WHERE owner = 1;""", ["anomaly"]),
    "tested row count": (TOKENS + """
        DELETE FROM tokens WHERE owner = 1;
        \\if :ROW_COUNT
        \\endif""", []),
    "tested result": (TOKENS + """
        WITH removed AS (DELETE FROM tokens WHERE owner = 1 RETURNING 1) SELECT count(*) > 0 AS ok FROM removed \\gset
        \\if :ok
        \\endif""", []),
    "tested FOUND": (TOKENS + """
        DO $$BEGIN DELETE FROM tokens WHERE owner = 1; IF NOT FOUND THEN RAISE NOTICE 'retry'; END IF; END$$;""", []),
    "tested copy of the row count": (TOKENS + """
        DO $$DECLARE n int; ok bool; BEGIN DELETE FROM tokens WHERE owner = 1; GET DIAGNOSTICS n = ROW_COUNT;
        ok := n > 0; IF NOT ok THEN RAISE NOTICE 'retry'; END IF; END$$;""", []),
    "tested result of a function": ("""
        CREATE FUNCTION purge() RETURNS bool LANGUAGE plpgsql
        AS $$BEGIN DELETE FROM tokens WHERE owner = 1; RETURN FOUND; END$$;""" + TOKENS + """
        SELECT purge() AS ok \\gset
        \\if :ok
        \\endif""", []),
    "rollback after a missed row": (TOKENS + """
        BEGIN;
        INSERT INTO tokens (owner) VALUES (2);
        DELETE FROM tokens WHERE owner = 1;
        \\if :ROW_COUNT
        COMMIT;
        \\else
        ROLLBACK;
        \\endif""", []),
    "rollback after a changed version": (COUNTER + TWO_ACTORS + """
        SELECT version AS old FROM t WHERE id = 1 \\gset
        BEGIN;
        UPDATE t SET version = version + 1 WHERE id = 1 RETURNING version = :old + 1 AS is_current \\gset
        \\if :is_current
        COMMIT;
        \\else
        ROLLBACK;
        \\endif""", []),
    "another write after the test": (COUNTER + TWO_ACTORS + """
        UPDATE t SET n = n + 1 WHERE id = 2;
        \\if :ROW_COUNT
        \\else
        INSERT INTO t VALUES (2, 1, 0) ON CONFLICT DO NOTHING;
        \\if :ROW_COUNT
        \\endif
        \\endif""", ["anomaly"]),
    "compare-and-set": (COUNTER + TWO_ACTORS + """
        SELECT n, version FROM t WHERE id = 1 \\gset
        UPDATE t SET n = :n + 1, version = version + 1 WHERE id = 1 AND version = :version;""", []),
    "compare-and-set without a key": ("CREATE TABLE t (n int); INSERT INTO t VALUES (0);\n" + TWO_ACTORS + """
        SELECT n FROM t \\gset
        UPDATE t SET n = :n + 1 WHERE n = :n;""", []),
    "compare-and-set on a state": (JOBS + TWO_ACTORS + """
        SELECT id FROM jobs WHERE worker IS NULL ORDER BY id LIMIT 1 \\gset
        UPDATE jobs SET worker = :'name' WHERE id = :id AND worker IS NULL;""", []),
    "compare-and-set with another write": (COUNTER + "CREATE TABLE log (name text);\n" + TWO_ACTORS + """
        SELECT version FROM t WHERE id = 1 \\gset
        UPDATE t SET version = version + 1 WHERE id = 1 AND version = :version;
        INSERT INTO log VALUES (:'name');""", ["anomaly"]),
    "condition on a column that was not read": (COUNTER + """
        -- @actor maintenance
        UPDATE t SET version = 1 WHERE id = 1;
        UPDATE t SET version = 0 WHERE id = 1;
        -- @actor writer
        SELECT n FROM t WHERE id = 1;
        UPDATE t SET n = 1 WHERE id = 1 AND version = 0;""", ["anomaly"]),
    "range check on a column that was read": (COUNTER + """
        -- @actor maintenance
        UPDATE t SET version = -1 WHERE id = 1;
        UPDATE t SET version = 0 WHERE id = 1;
        -- @actor writer
        SELECT version FROM t WHERE id = 1;
        UPDATE t SET n = 1 WHERE id = 1 AND version >= 0;""", ["anomaly"]),
    "compare-and-set in a document": ("""
        CREATE TABLE t (id int PRIMARY KEY, body jsonb); INSERT INTO t VALUES (1, '{"n": 0}');
        """ + TWO_ACTORS + """
        SELECT body->>'n' AS n FROM t WHERE id = 1 \\gset
        UPDATE t SET body = jsonb_build_object('n', :n + 1) WHERE id = 1 AND body->>'n' = :'n';""", []),
    "decision not to write": (COUNTER + """
        -- @actor maintenance
        UPDATE t SET version = 1 WHERE id = 1;
        UPDATE t SET version = 0 WHERE id = 1;
        -- @actor writer
        SELECT version = 0 AS is_open FROM t WHERE id = 1 \\gset
        \\if :is_open
        UPDATE t SET n = 1 WHERE id = 1;
        \\endif""", ["anomaly"]),
    "try-lock": (COUNTER + TWO_ACTORS + TRY_INCREMENT, []),
    "skip locked": (COUNTER + TWO_ACTORS +
                    "UPDATE t SET n = n + 1 WHERE id = (SELECT id FROM t FOR UPDATE SKIP LOCKED);", []),
    "handled nowait": (COUNTER + TWO_ACTORS + """
        DO $$BEGIN PERFORM FROM t FOR UPDATE NOWAIT; UPDATE t SET n = n + 1;
        EXCEPTION WHEN lock_not_available THEN NULL; END$$;""", []),
})
def test_an_actor_that_wrote_no_row(check_scenario, text, expected_kinds):
    assert get_kinds(check_scenario(text)) == expected_kinds


@parametrize_cases({
    "job loop": (JOBS + TWO_ACTORS + 2 * CLAIM, []),
    "job loop that loses an iteration": (COUNTER + TWO_ACTORS + 2 * TRY_INCREMENT, []),
    "blocks with other values": ("CREATE TABLE t (id int PRIMARY KEY, owner text); INSERT INTO t VALUES (1), (2);" + """
        -- @actor a name=a first=1 second=2
        -- @actor b name=b first=2 second=1
        BEGIN; UPDATE t SET owner = :'name' WHERE id = :first AND owner IS NULL; COMMIT;
        BEGIN; UPDATE t SET owner = :'name' WHERE id = :second AND owner IS NULL; COMMIT;""", []),
    "lost update in an iteration": (COUNTER + TWO_ACTORS + 2 * """
        SELECT n FROM t WHERE id = 1 \\gset
        UPDATE t SET n = :n + 1 WHERE id = 1;""", ["anomaly"]),
    "debit and credit": (COUNTER + """
        INSERT INTO t VALUES (2, 0, 0); CREATE TABLE totals (n int);
        -- @actor transfer
        UPDATE t SET n = n + '-10' WHERE id = 1;
        UPDATE t SET n = n + '10' WHERE id = 2;
        -- @actor audit
        INSERT INTO totals SELECT sum(n) FROM t;""", ["anomaly"]),
    "two transactions under one lock": (COUNTER + TWO_ACTORS + """
        BEGIN; SELECT FROM t FOR UPDATE; SELECT n FROM t \\gset
        COMMIT;
        BEGIN; SELECT FROM t FOR UPDATE; UPDATE t SET n = :n + 1; COMMIT;""", ["anomaly"]),
    "loop between a read and a write": (COUNTER + "CREATE TABLE log (line text);\n" + TWO_ACTORS + """
        SELECT n FROM t \\gset
        INSERT INTO log VALUES ('step');
        INSERT INTO log VALUES ('step');
        UPDATE t SET n = :n + 1;""", ["anomaly"]),
    "repeated read before a write": (COUNTER + TWO_ACTORS + """
        SELECT n FROM t \\gset first_
        SELECT n FROM t \\gset second_
        UPDATE t SET n = :first_n + 1;""", ["anomaly"]),
})
def test_repeated_transactions(check_scenario, text, expected_kinds):
    assert get_kinds(check_scenario(text)) == expected_kinds


@parametrize_cases({
    "sent twice": (COUNTER + TWO_ACTORS + """
        SELECT n = 0 AS is_due FROM t \\gset
        \\if :is_due
        UPDATE t SET n = 1;
        NOTIFY mail;
        \\endif""", ["anomaly"]),
    "stale payload": (COUNTER + TWO_ACTORS + """
        UPDATE t SET n = n + 1;
        SELECT pg_notify('count', n::text) FROM t;""", ["anomaly"]),
    "rolled back": (COUNTER + TWO_ACTORS + """
        BEGIN;
        SELECT n FROM t \\gset
        SAVEPOINT before_notification; SELECT pg_notify('count', :'n'); ROLLBACK TO before_notification;
        UPDATE t SET n = n + 1;
        COMMIT;""", []),
    "id in the payload": (COUNTER + "CREATE SEQUENCE s;\n" + TWO_ACTORS + """
        BEGIN;
        SELECT pg_notify('created', :'name' || nextval('s'));
        UPDATE t SET n = n + 1;
        COMMIT;""", []),
})
def test_notifications(check_scenario, text, expected_kinds):
    assert get_kinds(check_scenario(text)) == expected_kinds


@parametrize_cases({
    "value computed from an id": (COUNTER + "CREATE SEQUENCE s; CREATE TABLE orders (code text, n int);\n" +
                                  TWO_ACTORS + """
        BEGIN;
        SELECT nextval('s') AS id \\gset
        UPDATE t SET n = n + 1 RETURNING n \\gset
        INSERT INTO orders VALUES (md5((:id * 7)::text) || :'name', :n);
        COMMIT;""", []),
    **{f"own row identified by {query}": (ORDERS + TWO_ACTORS + f"""
        BEGIN;
        INSERT INTO orders (name) VALUES (:'name');
        INSERT INTO lines SELECT :'name', {query};
        COMMIT;""", ["anomaly"])
       for query in ("max(id) FROM orders", "name FROM orders ORDER BY id DESC LIMIT 1",
                     "name FROM orders ORDER BY at DESC LIMIT 1")},
    "last value of a sequence": (ORDERS + """
        CREATE FUNCTION get_id() RETURNS text LANGUAGE plpgsql
            AS $$BEGIN RETURN pg_sequence_last_value('orders_id_seq'); END$$;
        """ + TWO_ACTORS + """
        BEGIN;
        INSERT INTO orders (name) VALUES (:'name');
        INSERT INTO lines VALUES (:'name', get_id());
        COMMIT;""", ["anomaly"]),
    "rows counted after an id is generated": (ORDERS + TWO_ACTORS + """
        BEGIN;
        INSERT INTO orders (name) VALUES (:'name') RETURNING id \\gset
        SELECT pg_advisory_xact_lock(1);
        INSERT INTO lines SELECT :'name' || :id, count(*) + :id % 2 FROM orders;
        COMMIT;""", []),
    "times of a retry": ("CREATE TABLE t (n int, at timestamptz); INSERT INTO t VALUES (0);\n-- @retry 3\n" +
                         TWO_ACTORS + """
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        UPDATE t SET n = n + 1, at = now();
        COMMIT;""", []),
    "time read on a fallback branch": ("CREATE TABLE t (id int PRIMARY KEY, n int, at timestamptz);\n" +
                                       TWO_ACTORS + """
        UPDATE t SET n = n + 1, at = now() WHERE id = 1;
        \\if :ROW_COUNT
        \\else
        INSERT INTO t VALUES (1, 1, now()) ON CONFLICT (id) DO UPDATE SET n = t.n + 1, at = now();
        \\endif""", []),
    "lost offset from the clock": ("CREATE TABLE t (until timestamptz); INSERT INTO t VALUES ('2020-01-01');\n" +
                                   TWO_ACTORS + """
        SELECT greatest(until, now()) + interval '1 second' AS until FROM t \\gset
        UPDATE t SET until = :'until';""", ["anomaly"]),
    "transaction ids": (COUNTER + "CREATE TABLE log (id xid8 DEFAULT pg_current_xact_id());\n" + TWO_ACTORS + """
        BEGIN;
        INSERT INTO log DEFAULT VALUES;
        UPDATE t SET n = n + 1;
        COMMIT;""", []),
})
def test_values_that_the_server_generates_are_compared_exactly(check_scenario, text, expected_kinds):
    report = check_scenario(text)
    assert get_kinds(report) == expected_kinds and "masked_columns" not in get_kinds(report, "scope")


@parametrize_cases({
    "token with a count": ("CREATE TABLE t (body jsonb); INSERT INTO t VALUES ('{\"n\": 0}');\n" +
                           TWO_ACTORS + f"""
        UPDATE t SET body = jsonb_build_object('n', (body->>'n')::int + 1, 'token', {RANDOM_TOKEN});""", []),
    "lost count in the document": ("CREATE TABLE t (body jsonb); INSERT INTO t VALUES ('{\"n\": 0}');\n" +
                                   TWO_ACTORS + f"""
        SELECT body->>'n' AS n FROM t \\gset
        UPDATE t SET body = jsonb_build_object('n', :n + 1, 'token', {RANDOM_TOKEN});""", ["anomaly"]),
    "lost count in the column": ("""
        CREATE TABLE t (key text PRIMARY KEY, value text); INSERT INTO t VALUES ('n', '0'), ('token', '');
        """ + TWO_ACTORS + f"""
        SELECT value FROM t WHERE key = 'n' \\gset
        UPDATE t SET value = CASE key WHEN 'n' THEN (:value + 1)::text ELSE {RANDOM_TOKEN} END;""", ["anomaly"]),
    "wrong reference": ("""
        CREATE TABLE orders (token text, n serial, name text); CREATE TABLE lines (token text, name text);
        """ + TWO_ACTORS + f"""
        INSERT INTO orders (token, name) VALUES ({RANDOM_TOKEN}, :'name');
        INSERT INTO lines SELECT token, :'name' FROM orders ORDER BY n DESC LIMIT 1;""", ["anomaly"]),
})
def test_uncontrolled_values_are_normalized_one_by_one(check_scenario, text, expected_kinds):
    report = check_scenario(text)
    assert get_kinds(report) == expected_kinds and "masked_columns" in get_kinds(report, "scope")


@parametrize_cases({
    "handled in a serial order": ("CREATE TABLE t (slug text PRIMARY KEY); INSERT INTO t VALUES ('x');\n" +
                                  TWO_ACTORS + """
        BEGIN;
        SAVEPOINT s; INSERT INTO t VALUES ('x'); ROLLBACK TO s;
        INSERT INTO t SELECT 'x' || count(*) FROM t;
        COMMIT;""", ["error"]),
    "unhandled in a serial order": ("CREATE TABLE t (slug text PRIMARY KEY);\n" + TWO_ACTORS +
                                    "INSERT INTO t VALUES ('x');", []),
})
def test_errors(check_scenario, text, expected_kinds):
    assert get_kinds(check_scenario(text)) == expected_kinds


def test_differing_results_are_a_note_unless_strict(check_scenario):
    text = COUNTER + TWO_ACTORS + "SELECT n FROM t;\nUPDATE t SET n = n + 1;"
    report = check_scenario(text)
    assert get_kinds(report) == [] and get_kinds(report, "notes") == ["anomaly"]
    assert get_kinds(check_scenario(text, "--strict")) == ["anomaly"]


@pytest.mark.parametrize("statement", ["UPDATE t SET n = 1 WHERE id = 2;", "SELECT FROM t WHERE id = 2 FOR UPDATE;"])
def test_a_scenario_that_matches_no_row_is_rejected(tmp_path, statement):
    errors = run_command("check", write_scenario(tmp_path, COUNTER + TWO_ACTORS + statement), status=2).stderr
    assert "scenario.sql:4: nothing was tested" in errors and "HINT:" in errors


def test_a_write_that_never_matches_a_row_is_a_note(check_scenario):
    [note] = check_scenario(COUNTER + TWO_ACTORS + "UPDATE t SET n = n + 1;\nDELETE FROM t WHERE id = 2;")["notes"]
    assert note["kind"] == "unmatched_write" and "DELETE FROM t" in note["message"]


def test_a_write_that_matches_only_with_a_slow_clock_gets_no_note(check_scenario):
    report = check_scenario("""
        CREATE TABLE leases (until timestamptz); CREATE TABLE expired (n int);
        -- @invariant no lease expires
        SELECT count(*) = 0 FROM expired;
        -- @actor holder
        INSERT INTO leases VALUES (now() + interval '30 ms');
        DELETE FROM leases;
        -- @actor reaper
        INSERT INTO expired SELECT 1 FROM leases WHERE until < now();""")
    assert get_kinds(report) == ["invariant"] and "unmatched_write" not in get_kinds(report, "notes")


def test_a_write_that_matches_in_some_run_gets_no_note(check_scenario):
    assert check_scenario(COUNTER + TWO_ACTORS + "UPDATE t SET n = 1 WHERE n = 0;")["notes"] == []


def test_a_match_in_one_listed_permutation_suffices(tmp_path):
    path = write_scenario(tmp_path, """
        setup { CREATE TABLE t (n int); }
        session a
        step add { INSERT INTO t VALUES (1); }
        session b
        step change { UPDATE t SET n = 2; }
        permutation change
        permutation add change
        permutation change
    """, "scenario.spec")
    assert run_search(path, status=0)["notes"] == []
    path.write_text(path.read_text().replace("permutation add change", "permutation change"))
    assert "nothing was tested" in run_command("check", path, status=2).stderr


def test_a_race_between_statements_is_shrunk_to_whole_statements(check_scenario):
    [finding] = check_scenario(COUNTER + TWO_ACTORS + """
        BEGIN;
        SELECT n FROM t \\gset
        UPDATE t SET n = :n + 1;
        COMMIT;""")["findings"]
    assert "@" not in finding["schedule"] and finding["schedule"].count(",") <= 3


@pytest.mark.parametrize("statement, verdict", [("", "fail"), ("NOTIFY changes;", "incomplete")])
def test_a_mismatch_among_924_orders_is_an_anomaly_only_if_their_states_are_known(tmp_path, statement, verdict):
    iteration = f"BEGIN;\nSELECT n FROM t \\gset\nUPDATE t SET n = :n + 1; {statement}\nCOMMIT;\n"
    path = write_scenario(tmp_path, COUNTER + TWO_ACTORS + iteration * 6)
    assert run_json_report(path, "--schedule", "a:2,b:5,a", command="replay")["verdict"] == verdict


@pytest.mark.parametrize("old_value, verdict", [(":n", "incomplete"), ("t.n", "pass")])
def test_a_normalized_value_does_not_hide_a_lost_update(tmp_path, old_value, verdict):
    path = write_scenario(tmp_path, COUNTER + TWO_ACTORS + f"""
        SELECT n FROM t \\gset
        UPDATE t SET n = {old_value} + pg_snapshot_xmax(pg_current_snapshot())::text::int;
        """)
    assert run_json_report(path)["verdict"] == verdict


def test_a_statement_timeout_covers_both_a_wait_and_a_sleep(check_scenario):
    """A loop's second sleep only advances the logical clock."""
    [finding] = check_scenario(COUNTER + TWO_ACTORS + """
        SET statement_timeout = '150 s';
        DO $$BEGIN UPDATE t SET n = n + 1; FOR i IN 0..1 LOOP PERFORM pg_sleep(100 * i); END LOOP; END$$;
        """)["findings"]
    assert finding["sqlstate"] == "57014"
