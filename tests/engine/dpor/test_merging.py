"""Three reductions save runs, and each loses outcomes without its soundness conditions.

src/engine/dpor/README.md describes them: rechecked rows, equal states and interchangeable actors.
"""
import subprocess
import sys

import pytest

from support.check import SCENARIOS, get_kinds, run_search, write_scenario
from support import BINDIR, PGTANGLE, ROOT

CONDITIONS = SCENARIOS / "conditions"


def build_actor_directives(count, assignment=""):
    return "".join(f"-- @actor a{number} {assignment.format(number)}\n" for number in range(1, count + 1))


@pytest.mark.parametrize("condition", ["recheck", "session-state"])
def test_an_outcome_is_lost_without_the_condition(condition):
    def list_outcomes(*flags):
        report = run_search("--list-outcomes", *flags, CONDITIONS / f"{condition}.sql")
        assert report["complete"]
        return set(report["outcomes"])

    assert list_outcomes("--without-rule", condition) < list_outcomes() == list_outcomes("--keep-equal-states")


def test_a_finding_is_lost_if_reads_of_per_actor_values_are_ignored():
    path = CONDITIONS / "asymmetry.sql"
    assert get_kinds(run_search(path, status=1)) == ["invariant"]
    assert get_kinds(run_search(path, "--without-rule=asymmetry", status=0)) == []


@pytest.mark.parametrize("schema, statement", [
    ("ALTER TABLE tickets ADD CHECK (buyer <> 'a' || 5 - id OR id = 4)", ""),
    ("CREATE UNIQUE INDEX ON tickets ((buyer || id)); INSERT INTO tickets VALUES (-1, 'a')", ""),
    ("ALTER TABLE tickets ADD code int GENERATED ALWAYS AS (length(buyer)) STORED", ""),
    ("CREATE TRIGGER t BEFORE UPDATE ON tickets FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
     ""),
    ("CREATE VIEW buyers AS SELECT buyer FROM tickets", ""),
    ("SELECT", "SELECT FROM tickets WHERE buyer = '';"),
    ("SELECT", "SELECT :'name';"),
    ("SELECT", "SELECT random() > 2;"),
], ids=["check", "index", "generated", "trigger", "view", "read", "other use", "random"])
def test_per_actor_values_that_can_affect_a_result_disable_symmetry(tmp_path, schema, statement):
    def count_runs(setup, extra_statement):
        return run_search(write_scenario(tmp_path, f"""
            CREATE TABLE tickets (id serial, buyer text); {setup};
            {build_actor_directives(4, "name=a{}")}
            INSERT INTO tickets (buyer) VALUES (:'name'); {extra_statement}
        """), "--allow=anomaly,error")["runs"]

    assert count_runs(schema, statement) >= 24 > count_runs("SELECT", "")


def test_nextval_in_session_setup_disables_symmetry(tmp_path):
    def count_runs(value):
        sessions = "".join(f"""
            session s{number}
            setup {{ SELECT set_config('work_mem', {value} || 'kB', false); }}
            step first{number} {{ SELECT nextval('numbers'); }}
        """ for number in range(4))
        return run_search(write_scenario(tmp_path, "setup { CREATE SEQUENCE numbers START 100; }" + sessions,
                                         "scenario.spec"), "--allow=anomaly")["runs"]

    assert count_runs("nextval('numbers')") >= 24 > count_runs("100")


def test_a_constraint_on_the_snapshots_version_is_searched(tmp_path):
    """The check fails only if the update starts after the deposit's lock and before its commit."""
    path = write_scenario(tmp_path, """
        CREATE TABLE accounts (id int PRIMARY KEY, balance int CHECK (balance >= 0));
        INSERT INTO accounts VALUES (1, 0);
        -- @actor deposit
        BEGIN;
        UPDATE accounts SET balance = balance + 1 WHERE id = 1;
        SELECT pg_advisory_xact_lock(1);
        COMMIT;
        -- @actor withdrawal
        SELECT NOT pg_try_advisory_xact_lock(1) AS is_depositing \\gset
        \\if :is_depositing
        UPDATE accounts SET balance = balance - 1 WHERE id = 1;
        \\endif
    """)
    outcomes = [set(run_search(path, "--list-outcomes", *flags)["outcomes"])
                for flags in ([], ["--exhaustive", "--max-pauses=1"])]
    assert outcomes[0] == outcomes[1] and len(outcomes[0]) == 3


def test_run_count_grows_with_counter_states_rather_than_update_orders(tmp_path):
    path = write_scenario(tmp_path, f"""
        CREATE TABLE counter (id int PRIMARY KEY, n int);
        INSERT INTO counter VALUES (1, 0);
        {build_actor_directives(3, "amount={}")}
    """ + "UPDATE counter SET n = n + :amount WHERE id = 1;\n" * 3)
    # There are 1,680 orders of the updates.
    assert run_search(path, status=0)["runs"] < 300


@pytest.mark.parametrize("guard, expected_kinds", [("free_seats > 0", []), ("free_seats >= 0", ["invariant"])])
def test_five_buyers_of_three_seats_take_few_runs(tmp_path, guard, expected_kinds):
    report = run_search(write_scenario(tmp_path, f"""
        CREATE TABLE events (id int PRIMARY KEY, free_seats int NOT NULL);
        CREATE TABLE tickets (id serial PRIMARY KEY, event_id int REFERENCES events, buyer text);
        INSERT INTO events VALUES (1, 3);
        -- @invariant no more tickets than seats
        SELECT count(*) <= 3 FROM tickets;
        {build_actor_directives(5, "buyer=buyer_{}")}
        BEGIN;
        UPDATE events SET free_seats = free_seats - 1 WHERE id = 1 AND {guard};
        \\if :ROW_COUNT
        INSERT INTO tickets (event_id, buyer) VALUES (1, :'buyer');
        \\endif
        COMMIT;
    """))
    assert report["complete"] and get_kinds(report) == expected_kinds and report["notes"] == []
    assert report["runs"] < 250


def test_a_joined_event_with_a_race_is_split_again(tmp_path):
    """The search coalesces (joins) adjacent events of a long statement, until one of those events has a race."""
    path = write_scenario(tmp_path, """
        CREATE TABLE lines (id serial, is_single bool);
        -- @invariant the single line is not the 1,098th
        SELECT NOT bool_or(is_single AND id = 1098) FROM lines;
        -- @allow anomaly
        -- @actor batch
        INSERT INTO lines (is_single) SELECT false FROM generate_series(1, 1100);
        -- @actor single
        INSERT INTO lines (is_single) VALUES (true);
    """)
    assert "invariant" in get_kinds(run_search(path, "--fail-fast", status=1))


def test_generated_scenarios_with_many_actors(tmp_path):
    result = subprocess.run([sys.executable, ROOT / "tools/compare_searches.py", "--many-actors", "--count=4",
                             "--feature=counters", "--max-runs=300", "--pgtangle", PGTANGLE, "--pg-bindir", BINDIR,
                             "--keep", tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
