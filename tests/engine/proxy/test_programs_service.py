"""--service: requests to one server with a pool."""
import pytest

from support.check import get_kinds
from support.programs import get_finding_kinds
from support.service import ONE_BOOKING_INVARIANT, RACY_HANDLER, SCHEMA
from support import ROOT


@pytest.mark.parametrize("pool, guests", [(10, 2), (1, 2), (2, 3)])
def test_node_postgres_with_each_pool_size(workspace, service_flags, pool, guests):
    service = workspace.write_node((ROOT / "examples/programs/bookings.js").read_text())
    paths = ["red/ana", "red/bo", "blue/cy"][:guests]
    report = workspace.run_json(*service_flags(service, *paths, POOL=str(pool)), *ONE_BOOKING_INVARIANT,
                                "--max-runs", 40)
    assert get_kinds(report) == ["invariant"] and report["findings"][0]["confirmed"]
    if guests == 2:
        # guess: a request waited for the pool, so pgtangle had to infer which request sent the next statement.
        assert report["complete"] and ("guess" in get_kinds(report, "scope")) == (pool == 1)
        assert workspace.find_kinds(*service_flags(service + " --fixed", *paths), *ONE_BOOKING_INVARIANT) == []


PIPELINING = """
    const postgres = require('postgres');
    const sql = (postgres.default ?? postgres)(process.env.DATABASE_URL, { max: 1 });
    require('node:http').createServer(async ({ method, url }, response) => {
      if (method === 'POST' && !(await sql`SELECT guest FROM bookings WHERE room = ${'red'}`).length)
        await sql`INSERT INTO bookings (room, guest) VALUES ('red', ${url.slice(1)})`;
      response.end();
    }).listen(process.env.PORT, '127.0.0.1');
"""


@pytest.mark.parametrize("pipelines", [False, True])
def test_each_statement_on_one_shared_connection_goes_to_its_request(workspace, service_flags, pipelines):
    service = workspace.write_node(PIPELINING) if pipelines else RACY_HANDLER
    [finding] = workspace.run_json(*service_flags(service, POOL="1"), *ONE_BOOKING_INVARIANT)["findings"]
    inserts = {row["actor"]: row["sql"] for row in finding["timeline"] if row["sql"].startswith("INSERT")}
    assert "'ana'" in inserts["a"] and "'bo'" in inserts["b"]


@pytest.mark.parametrize("handler, variables", [
    ("def handle_request(guest, _):\n    with PooledConnection() as client: book_room(guest, client.fetch_value)",
     {"POOL": "1"}),
    (RACY_HANDLER, {"SINGLE_THREADED": "1"}),
], ids=["one connection for a whole request", "one request at a time"])
def test_a_race_that_the_service_rules_out_is_not_reported(workspace, service_flags, handler, variables):
    assert workspace.find_kinds(*service_flags(handler, **variables), *ONE_BOOKING_INVARIANT) == []


def test_a_slow_request_does_not_count_as_queued(workspace, service_flags):
    slow_handler = "def handle_request(guest, _): book_room(guest, lambda sql: time.sleep(0.05) or fetch_value(sql))"
    report = workspace.run_json(*service_flags(slow_handler), *ONE_BOOKING_INVARIANT)
    assert get_finding_kinds(report) == ["invariant"] and "guess" not in get_kinds(report, "scope")


def test_lazy_initialization_is_excluded(workspace, service_flags):
    lazy_handler = (
        "cache = []\ndef handle_request(guest, _):\n    if not cache: cache.append(fetch_value('TABLE accounts'))\n"
        "    book_room(guest, fetch_value)")
    assert workspace.find_kinds(*service_flags(lazy_handler), *ONE_BOOKING_INVARIANT) == ["invariant"]


def test_a_commit_after_the_response_belongs_to_its_request(workspace, service_flags):
    late_handler = (
        "def handle_request(guest, request):\n    with PooledConnection() as client:\n"
        "        client.fetch_value('BEGIN')\n"
        "        book_room(guest, client.fetch_value); request.respond(); time.sleep(0.03)\n"
        "        return [client.fetch_value('COMMIT')]")
    assert workspace.find_kinds(*service_flags(late_handler), *ONE_BOOKING_INVARIANT) == ["invariant"]


def test_work_after_the_response_belongs_to_its_request(workspace, service_flags):
    late_handler = ("def handle_request(guest, request):\n"
                    "    request.respond(); time.sleep(0.03); return [book_room(guest, fetch_value)]")
    assert workspace.find_kinds(*service_flags(late_handler), *ONE_BOOKING_INVARIANT) == ["invariant"]


def test_work_that_preceded_the_response_in_the_first_run_may_follow_it(workspace, service_flags):
    late_handler = ("guests = set()\ndef handle_request(guest, request):\n"
                    "    if guest not in guests: guests.add(guest); return book_room(guest, fetch_value)\n"
                    "    request.respond(); time.sleep(0.03); return [book_room(guest, fetch_value)]")
    assert workspace.find_kinds(*service_flags(late_handler), *ONE_BOOKING_INVARIANT) == ["invariant"]


def test_work_long_after_the_response_belongs_to_its_request(workspace, service_flags):
    late_handler = ("def handle_request(guest, request):\n"
                    "    request.respond(); time.sleep(0.2); return [book_room(guest, fetch_value)]")
    report = workspace.run_json(*service_flags(late_handler, late_work_seconds=2), *ONE_BOOKING_INVARIANT,
                                "--no-pauses", "--fail-fast")
    [finding] = report["findings"]
    assert {row["actor"] for row in finding["timeline"] if row["sql"].startswith("INSERT")} == {"a", "b"}


# Late work is SQL that a request sends after its HTTP response. Here it occurs only if ana's request is second.
LATE_WORK_OF_ONE_ORDER = """
def handle_request(guest, request):
    is_second = fetch_value('UPDATE accounts SET balance = balance + 1 WHERE id = 1 RETURNING balance') == '102'
    request.respond()
    if is_second and guest == 'ana':
        time.sleep(0.3); fetch_value('DELETE FROM accounts')
    return True
"""


def test_late_work_of_the_last_run_prevents_a_pass(workspace, service_flags):
    report = workspace.run_json(*service_flags(LATE_WORK_OF_ONE_ORDER, late_work_seconds=2), "--no-pauses",
                                "--invariant", "SELECT count(*) > 0 FROM accounts", "--fail-fast")
    assert get_kinds(report) == ["invariant"]


def test_a_service_that_connects_for_each_request(workspace, service_flags):
    reconnecting_handler = ("def handle_request(guest, _):\n"
                            "    client = Client(); client.fetch_value('SET work_mem = 999')\n"
                            "    book_room(guest, client.fetch_value)")
    assert workspace.find_kinds(*service_flags(reconnecting_handler, POOL="0"), *ONE_BOOKING_INVARIANT) == ["invariant"]


def test_a_deadlock_between_requests_with_prepared_statements(workspace, service_flags):
    upsert_handler = """
for client in pool:
    client.exchange(parse('INSERT INTO accounts VALUES ($1, 0), ($2, 0) ON CONFLICT (id) DO UPDATE SET balance = 1',
                          's') + SYNC)
def handle_request(ids, _):
    with PooledConnection() as client: client.exchange(bind(*map(str.encode, ids), name='s') + execute() + SYNC)"""
    assert workspace.find_kinds(*service_flags(upsert_handler, "12", "21")) == ["deadlock"]


def test_a_status_500_counts_only_if_curl_fails(workspace, service_flags):
    workspace.write_schema(SCHEMA + "CREATE UNIQUE INDEX ON bookings (room);")
    assert "failed with 23505" in workspace.run(*service_flags(RACY_HANDLER), status=1).stdout
    notes = workspace.run_json(*service_flags(RACY_HANDLER, curl="curl -s"), status=0)["notes"]
    assert any("curl -f" in note.get("message", "") for note in notes)


def test_a_request_races_with_a_program(workspace, service_flags):
    job = workspace.write_python("""
        from wire import *
        Client().fetch_value("INSERT INTO bookings (room, guest) SELECT 'red', 'job' WHERE NOT EXISTS (TABLE bookings)")
    """, "job.py")
    assert workspace.find_kinds(*service_flags(RACY_HANDLER, "ana"), "--actor", job,
                                *ONE_BOOKING_INVARIANT) == ["invariant"]


def test_a_transaction_sent_through_the_pool_is_shared(workspace, service_flags):
    pooled_handler = ("def handle_request(*_):\n    fetch_value('BEGIN')\n"
                      "    balance = fetch_value('SELECT balance FROM accounts WHERE id = 1 FOR UPDATE')\n"
                      "    fetch_value(f'UPDATE accounts SET balance = {balance} - 1 WHERE id = 1')\n"
                      "    fetch_value('COMMIT')")
    [finding] = workspace.run_json(*service_flags(pooled_handler, POOL="1"))["findings"]
    assert finding["kind"] == "anomaly" and "through the pool" in finding["fix"]


def test_a_write_of_only_the_warm_up_run_is_listed_in_the_scope(workspace, service_flags):
    cached_handler = (
        "cache = []\ndef handle_request(guest, _):\n    if not cache: cache.append(book_room(guest, fetch_value))\n"
        "    fetch_value('TABLE accounts')")
    assert get_kinds(workspace.run_json(*service_flags(cached_handler), *ONE_BOOKING_INVARIANT), "scope") == ["warm_up"]
