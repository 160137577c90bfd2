"""--service: services that misbehave, or do not start."""
import http.server
import select
import socket
import sys
import threading

import pytest

from support.check import get_kinds
from support.programs import build_actor_flags, get_finding_kinds
from support.service import ONE_BOOKING_INVARIANT, RACY_HANDLER


def test_a_transaction_left_open_does_not_affect_the_next_run(workspace, service_flags):
    leaking_handler = ("leaked = []\ndef handle_request(guest, _):\n"
                       "    leaked.append(client := pool.pop()); client.fetch_value('BEGIN')\n"
                       "    client.fetch_value(\"UPDATE accounts SET balance = 0 WHERE id = 1\")")
    report = workspace.run_json(*service_flags(leaking_handler), "--schedule", "a:3,b", command="replay")
    assert get_kinds(report) == ["stuck"]


@pytest.mark.parametrize("handler, expected_message", [
    ("raise SystemExit('no config')", "exited with status 1:\nno config"),
    ("def handle_request(*_): os._exit(3)", "exited with status 3"),
    ("def handle_request(*_): pass", "led to no statement"),
    ("def handle_request(*_): fetch_value('TABLE absent')", '"absent" does not exist'),
    ("fetch_value('CREATE TABLE more ()')\n" + RACY_HANDLER, "changed the schema"),
])
def test_a_faulty_service_is_reported(workspace, service_flags, handler, expected_message):
    assert expected_message in workspace.expect_error(*service_flags(handler, curl="curl -s"))


@pytest.mark.parametrize("startup", ["", "time.sleep(600)\n"], ids=["fast", "slow"])
def test_another_server_on_the_port_gets_no_connection(workspace, service_flags, startup):
    port = int(workspace.variables["PORT"])
    with socket.create_server(("127.0.0.1", port)) as other_server:
        errors = workspace.expect_error(*service_flags(startup + RACY_HANDLER))
        assert not select.select([other_server], [], [], 0)[0]
    # Either the service fails to bind first, or --ready is refused first.
    refusal = f"127.0.0.1:{port}: the address is in use by a process that this check did not start"
    assert refusal in errors or (not startup and "Address already in use" in errors)


def test_another_server_on_an_allowed_port_gets_no_request(workspace, service_flags):
    posted_paths = []

    class RecordingHandler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            posted_paths.append(self.path)

    port = int(workspace.variables["PORT"])
    slow_service = "start_time = time.time()\nwhile time.time() < start_time + 0.5: pass\n" + RACY_HANDLER
    with http.server.HTTPServer(("127.0.0.1", port), RecordingHandler) as other_server:
        threading.Thread(target=other_server.serve_forever, args=[0.01]).start()
        try:
            errors = workspace.expect_error(*service_flags(slow_service), "--allow-connect", f"127.0.0.1:{port}")
        finally:
            other_server.shutdown()
    assert "Address already in use" in errors
    assert posted_paths == []


def test_a_service_that_is_not_ready_in_time(workspace, service_flags):
    errors = workspace.expect_error("--service", f"{sys.executable} -uSc 'import time; print(1234); time.sleep(600)'",
                                    "--ready", "echo refused; false", *build_actor_flags("true", "true"),
                                    "--timeout", 5)
    assert "timed out after 5 s (--timeout)" in errors and "had not succeeded" in errors and "1234" in errors


def test_a_migration_that_changes_nothing_is_accepted(workspace, service_flags):
    service = "fetch_value('CREATE TABLE IF NOT EXISTS bookings ()')\n" + RACY_HANDLER
    assert workspace.find_kinds(*service_flags(service), *ONE_BOOKING_INVARIANT) == ["invariant"]


FAST_POLLER = """
import threading
def poll(client):
    while True:
        client.fetch_value('UPDATE accounts SET balance = 1'); time.sleep(0.01)
threading.Thread(target=poll, args=[Client()]).start()
""" + RACY_HANDLER
# It polls at startup, and once more during the fifth request, which follows the warm-up and the first run.
SLOW_POLLER = """
import itertools
poller, request_numbers = Client(), itertools.count(1)
def poll():
    for sql in 'BEGIN', 'UPDATE accounts SET balance = 1', 'COMMIT':
        poller.fetch_value(sql)
def handle_request(guest, _):
    next(request_numbers) == 5 and poll()
    book_room(guest, fetch_value)
poll()
"""


@pytest.mark.parametrize("service", [FAST_POLLER, SLOW_POLLER], ids=["fast", "slow"])
def test_a_poller_does_not_change_the_verdict(workspace, service_flags, service):
    report = workspace.run_json(*service_flags(service), *ONE_BOOKING_INVARIANT,
                                "--invariant", "SELECT min(balance) > 1 FROM accounts")
    assert get_finding_kinds(report) == ["invariant"] and "background" in get_kinds(report, "scope")
