"""`locks --watch`, in a real terminal of 80x24."""
import os
import shlex
import subprocess
import tempfile

import pytest

from support.live import UPDATE, LockFixture
from support import PGTANGLE, Server, wait_until


class Terminal:
    def __init__(self, directory):
        self.socket = os.path.join(directory, "tmux")

    def run_tmux(self, *arguments, check=True):
        return subprocess.run(["tmux", "-u", "-f", os.devnull, "-S", self.socket, *map(str, arguments)],
                              check=check, capture_output=True, text=True).stdout

    def start_watch(self, conninfo, *arguments, **variables):
        settings = [f"{name}={value}" for name, value in {"LC_ALL": "C.UTF-8", **variables}.items()]
        command = shlex.join(["env", *settings, str(PGTANGLE), "locks", "--watch", "--interval=0.1",
                              "-d", conninfo, *arguments])
        self.run_tmux("new-session", "-d", "-x", 80, "-y", 24, f"{command}; echo status $?; cat")
        return self

    def capture_screen(self, *options):
        return self.run_tmux("capture-pane", "-p", *options)

    def wait_for_text(self, *texts):
        """Returns the screen once it contains all of `texts`."""
        def get_matching_screen():
            screen = self.capture_screen()
            return all(text in screen for text in texts) and screen

        try:
            return wait_until(get_matching_screen)
        except AssertionError:
            pytest.fail(f"{texts} did not appear:\n{self.capture_screen()}")

    def press_keys(self, *keys):
        self.run_tmux("send-keys", *keys)
        return self


@pytest.fixture
def terminal():
    with tempfile.TemporaryDirectory() as directory:
        instance = Terminal(directory)
        yield instance
        instance.run_tmux("kill-server", check=False)


def is_alive(lock_fixture, client):
    return bool(lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE pid = %s", [client.pid]))


def test_refreshes_tree_and_charts(lock_fixture, terminal):
    terminal.start_watch(lock_fixture.server.conninfo()).wait_for_text("Nobody waits", "Waiters: 0, peak 0")
    idle, _, _ = lock_fixture.start_migration_queue(20)
    terminal.wait_for_text("21 backends wait", "Waiters: 21", f"> pid {idle.pid}, idle in transaction", "20x SELECT",
                           f"Terminate pid {idle.pid}: frees 21", "█", "q quit")
    idle.run("COMMIT")
    terminal.wait_for_text("Nobody waits", "Waiters: 0, peak 21")
    lock_fixture.cause_deadlock()
    terminal.wait_for_text("Deadlocks/min: 1,", "Nobody waits")
    assert len(lock_fixture.run_sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgtangle'")) == 1
    terminal.press_keys("q").wait_for_text("status 0")


def test_shows_full_query(lock_fixture, terminal):
    lock_fixture.open_holder("LOCK accounts")
    lines = "\n".join(f"  {n} AS c{n}," for n in range(40))
    lock_fixture.start_waiter(f"SELECT '\033[2J żółw',\n{lines} 'the end' FROM accounts")
    terminal.start_watch(lock_fixture.server.conninfo(), "--values")
    assert "the end" not in terminal.wait_for_text("1 backend waits")
    terminal.press_keys("Down", "Enter").wait_for_text("\ufffd[2J żółw", "  3 AS c3,", "more below")
    terminal.press_keys("End").wait_for_text("'the end' FROM accounts")
    terminal.press_keys("q").wait_for_text("1 backend waits")
    terminal.press_keys("C-c").wait_for_text("status 1")


@pytest.mark.parametrize("arguments", [[], ["--values"]])
def test_masks_values_and_passwords(lock_fixture, terminal, arguments):
    lock_fixture.open_holder("ALTER ROLE plain LOGIN; SELECT 'ana@example.com'")
    lock_fixture.start_waiter("BEGIN; ALTER ROLE plain PASSWORD 'example-password'")
    terminal.start_watch(lock_fixture.server.conninfo(), *arguments)
    screens = [terminal.wait_for_text("1 backend waits", "ALTER ROLE plain PASSWORD"),
               terminal.press_keys("Enter").wait_for_text("enter back", "ALTER ROLE plain LOGIN"),
               terminal.press_keys("q", "Down", "t").wait_for_text("(y/N)", "ALTER ROLE plain PASSWORD")]
    assert not any("example-password" in screen for screen in screens)
    assert ["ana@example.com" in screen for screen in screens[:2]] == [bool(arguments)] * 2


def test_signals_only_after_confirmation(lock_fixture, terminal):
    idle, alter, readers = lock_fixture.start_migration_queue(3)
    terminal.start_watch(lock_fixture.server.conninfo()).wait_for_text("4 backends wait")
    terminal.press_keys("c").wait_for_text("cancelling would do nothing.\n enter")
    for key in ("n", "Enter", "t"):
        terminal.press_keys("t").wait_for_text(f"Terminate pid {idle.pid}, and roll back")
        terminal.press_keys(key).wait_for_text("Nothing was done")
    terminal.press_keys("Down", "Down", "t").wait_for_text("These are 3 backends")
    terminal.press_keys("Up", "c").wait_for_text(f"Cancel the statement of pid {alter.pid}?", "ALTER TABLE")
    assert alter.is_blocked()
    terminal.press_keys("y").wait_for_text(f"Pid {alter.pid} was cancelled", "Nobody waits")
    wait_until(lambda: all(client.is_finished() for client in (alter, *readers)))
    assert "user request" in alter.error and is_alive(lock_fixture, idle)

    lock_fixture.start_waiter("DROP TABLE accounts CASCADE")
    terminal.wait_for_text("1 backend waits")
    terminal.press_keys("t", "y").wait_for_text(f"Pid {idle.pid} was terminated", "Nobody waits")
    wait_until(lambda: not is_alive(lock_fixture, idle))


@pytest.fixture(scope="module")
def operator(live_server):
    """A role that may signal the sessions of role "plain", but cannot see their state."""
    live_server.run_sql("CREATE ROLE operator LOGIN IN ROLE pg_signal_backend")
    return "operator"


@pytest.mark.parametrize("is_superuser", [True, False])
def test_does_not_signal_backend_in_new_transaction(lock_fixture, terminal, operator, is_superuser):
    blocker = lock_fixture.open_holder("SELECT pg_advisory_xact_lock(1)", user="plain")
    waiter = lock_fixture.start_waiter("SELECT pg_advisory_xact_lock(1)")
    terminal.start_watch(lock_fixture.server.conninfo(user="postgres" if is_superuser else operator))
    terminal.wait_for_text("1 backend waits")
    terminal.press_keys("t").wait_for_text(f"Terminate pid {blocker.pid}")
    blocker.run("COMMIT")
    wait_until(waiter.is_finished)
    blocker.run("BEGIN").run("SELECT pg_advisory_xact_lock(1)")
    waiter.run_until_blocked("SELECT pg_advisory_xact_lock(1)")
    lock_fixture.start_waiter("SELECT pg_advisory_xact_lock(1)")
    terminal.press_keys("y").wait_for_text("was not terminated: it is no longer in the transaction", "2 backends wait")
    assert is_alive(lock_fixture, blocker)
    terminal.press_keys("t", "y").wait_for_text(f"Pid {blocker.pid} was terminated")


def test_terminates_blocker_of_safe_snapshot(lock_fixture, terminal):
    writer = lock_fixture.open_session().run("BEGIN ISOLATION LEVEL SERIALIZABLE").run(UPDATE.format(1))
    lock_fixture.open_session().run("BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE").send("SELECT 1")
    terminal.start_watch(lock_fixture.server.conninfo()).wait_for_text("safe snapshot")
    terminal.press_keys("t", "y").wait_for_text(f"Pid {writer.pid} was terminated", "Nobody waits")


def test_unprivileged_role_in_ascii_terminal(lock_fixture, terminal):
    idle, _, _ = lock_fixture.start_migration_queue(2)
    terminal.start_watch(lock_fixture.server.conninfo(user="plain"), LC_ALL="C", NO_COLOR="1")
    assert terminal.wait_for_text(f"> pid {idle.pid}", "(query hidden)", "#").isascii()
    assert "\033[31m" not in terminal.capture_screen("-e")
    terminal.press_keys("End").wait_for_text('GRANT pg_read_all_stats TO "plain"')
    terminal.press_keys("Home", "t", "y").wait_for_text(f"Pid {idle.pid} was not terminated")
    assert is_alive(lock_fixture, idle)


def test_survives_resizing(lock_fixture, terminal):
    _, _, readers = lock_fixture.start_migration_queue(3)
    terminal.start_watch(lock_fixture.server.conninfo()).wait_for_text("4 backends wait")
    terminal.press_keys("a", *["Down"] * 4).wait_for_text(selected_line := f">    +- pid {readers[2].pid}")
    for columns, rows in [(2, 2), (40, 10), (200, 60), (10, 40), (80, 24)]:
        terminal.run_tmux("resize-window", "-x", columns, "-y", rows)
        if columns >= 40:
            wait_until(lambda: "enter query" in terminal.wait_for_text(selected_line).splitlines()[rows - 1])
    terminal.press_keys("p").wait_for_text("PAUSED")
    terminal.press_keys("q").wait_for_text("status 1")


def test_survives_a_restart(terminal):
    with Server() as server:
        terminal.start_watch(server.conninfo()).wait_for_text("Nobody waits")
        server.stop()
        assert "Nobody waits" not in terminal.wait_for_text("No answer from the server", "Waiters: unknown")
        server.start()
        lock_fixture = LockFixture(server)
        lock_fixture.start_migration_queue(1)
        terminal.wait_for_text("2 backends wait")
        server.stop()
        terminal.wait_for_text("No answer from the server")
        terminal.press_keys("q").wait_for_text("status 2")


def test_a_terminal_that_cannot_draw(lock_fixture, terminal):
    terminal.start_watch(lock_fixture.server.conninfo(), TERM="dumb").wait_for_text("cannot draw", "status 2")
