"""`pgtangle metrics`, the Prometheus exporter. The role "plain" has no privileges."""
import contextlib
import re
import socket
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.live import UPDATE
from support import PGTANGLE, ROOT, Server, find_free_port, run_pgtangle, wait_until

NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_promtool(*arguments, **options):
    completed = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert completed.returncode == 0, completed.stdout + completed.stderr


def parse_series(text):
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("pgtangle_"): float(value) for name, value in pairs}


def fetch_text(url, **options):
    with NO_PROXY_OPENER.open(urllib.request.Request(url, **options), timeout=30) as response:
        return response.read().decode()


@contextlib.contextmanager
def start_exporter(conninfo, *arguments):
    """Yields the URL of the metrics."""
    with subprocess.Popen([PGTANGLE, "metrics", "-d", conninfo, "--listen=0", *arguments],
                          stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(match[0] for line in process.stderr if (match := re.search(r"http://\S+", line)))
        finally:
            process.terminate()
        assert process.wait(30) == 0, process.stderr.read()


def test_queue_behind_migration(lock_fixture):
    with start_exporter(lock_fixture.server.conninfo()) as url:
        assert url.startswith("http://127.0.0.1:"), "a port alone is on loopback"
        baseline = parse_series(fetch_text(url))
        assert (baseline["up"], baseline["waiting_backends"], baseline["oldest_idle_transaction_seconds"]) == (1, 0, 0)
        lock_fixture.cause_deadlock()
        lock_fixture.start_migration_queue(5)
        text = fetch_text(url)
    run_promtool("check", "metrics", input=text)
    metrics = parse_series(text)
    assert {name: value for name, value in metrics.items() if name.startswith("lock_waiters")} == {
        'lock_waiters{mode="AccessExclusiveLock",application="migrate"}': 1,
        'lock_waiters{mode="AccessShareLock",application="web"}': 5}
    assert (metrics["waiting_backends"], metrics["longest_chain"]) == (6, 2)
    assert 0 < metrics["longest_wait_seconds"] < metrics["oldest_idle_transaction_seconds"]
    assert metrics['deadlocks_total{database="postgres"}'] == baseline['deadlocks_total{database="postgres"}'] + 1
    assert "accounts" not in text


def test_labels_are_bounded_over_time(lock_fixture):
    lock_fixture.open_holder("LOCK accounts")
    names = set()
    with start_exporter(lock_fixture.server.conninfo()) as url:
        for batch in range(2):
            waiters = [lock_fixture.start_waiter("SELECT FROM accounts", application=f"j{batch}.{n}")
                       for n in range(20)]
            metrics = {name: value for name, value in parse_series(fetch_text(url)).items()
                       if name.startswith("lock_waiters")}
            assert sum(metrics.values()) == 20
            names.update(metrics)
            lock_fixture.run_sql("SELECT pg_cancel_backend(unnest(%s::int[]))", [[waiter.pid for waiter in waiters]])
            wait_until(lambda: all(waiter.is_finished() for waiter in waiters))
    assert len(names) == 31 and 'lock_waiters{mode="AccessShareLock",application="(other)"}' in names


def test_label_values_are_escaped(lock_fixture):
    lock_fixture.run_sql('CREATE DATABASE "a""} 1\npgtangle_up 0\\ż"')
    lock_fixture.open_holder("LOCK accounts")
    lock_fixture.start_waiter("SELECT FROM accounts", application='x"} 7 \\')
    text = lock_fixture.run("metrics", "--once", status=0)
    run_promtool("check", "metrics", input=text)
    assert parse_series(text)["up"] == 1
    assert r'{database="a\"} 1\npgtangle_up 0\\ż"} 0' in text and r'application="x\"} 7 \\"} 1' in text


def test_idle_age_is_omitted_when_sessions_are_hidden(lock_fixture):
    lock_fixture.open_holder(UPDATE.format(1))
    lock_fixture.start_waiter(UPDATE.format(1))
    metrics = parse_series(lock_fixture.run("metrics", "--once", status=0, user="plain"))
    assert metrics["waiting_backends"] == 1 and metrics["longest_wait_seconds"] > 0 and metrics["hidden_sessions"] == 3
    assert "oldest_idle_transaction_seconds" not in metrics


def test_many_scrapers_share_one_connection(lock_fixture):
    backends = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgtangle'"
    with start_exporter(lock_fixture.server.conninfo()) as url, ThreadPoolExecutor(8) as pool:
        before = lock_fixture.run_sql(backends)
        with socket.create_connection(("127.0.0.1", urllib.request.urlparse(url).port)) as stalled:
            stalled.sendall(b"GET /metr")
            assert all(parse_series(text)["up"] for text in pool.map(fetch_text, [url] * 24))
        assert len(before) == 1 and lock_fixture.run_sql(backends) == before
        assert lock_fixture.run_sql("SELECT locktype FROM pg_locks WHERE pid = %s", before[0]) == []
        for address, options, status in [(url + "x", {}, 404), (url, {"method": "DELETE"}, 405)]:
            with pytest.raises(urllib.error.HTTPError, match=str(status)):
                fetch_text(address, **options)


def test_survives_server_restart():
    with Server() as server:
        server.stop()
        with start_exporter(server.conninfo()) as url:
            run_promtool("check", "metrics", input=(down_text := fetch_text(url)))
            assert parse_series(down_text).keys() == {"up", "scrape_duration_seconds"}
            assert parse_series(down_text)["up"] == 0
            for _ in range(2):
                server.start()
                wait_until(lambda: parse_series(fetch_text(url))["up"] == 1)
                server.stop()
            assert parse_series(fetch_text(url))["up"] == 0


def test_a_locked_catalog_does_not_use_up_the_connections(lock_fixture):
    blocker = lock_fixture.open_holder("LOCK pg_catalog.pg_class")
    with start_exporter(lock_fixture.server.conninfo(), "--timeout=1") as url:
        slow_scrapes = []

        def has_two_slow_scrapes():
            slow_scrapes.append(parse_series(fetch_text(url))["scrape_duration_seconds"] >= 1)
            return sum(slow_scrapes) == 2

        wait_until(has_two_slow_scrapes)
        assert len(lock_fixture.server.run_sql("SELECT 1 FROM pg_locks WHERE NOT granted", dbname="template1")) <= 2
        blocker.run("ROLLBACK")
        wait_until(lambda: parse_series(fetch_text(url))["up"] == 1)


def test_failures_to_start():
    unreachable = ["metrics", "-h", "127.0.0.1", "-p", find_free_port()]
    assert "pgtangle_up 0" in run_pgtangle(*unreachable, "--once", status=2).stdout
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "in use" in run_pgtangle(*unreachable, "--listen", listener.getsockname()[1], status=2).stderr


def test_alert_rules(lock_fixture, tmp_path):
    rules = run_pgtangle("metrics", "--rules", status=0).stdout
    (tmp_path / "rules.yml").write_text(rules)
    run_promtool("check", "rules", "--lint-fatal", tmp_path / "rules.yml")
    run_promtool("test", "rules", ROOT / "tests/command/metrics/alerts_test.yml")
    served = set(re.findall(r"# TYPE (\w+)", lock_fixture.run("metrics", "--once", status=0)))
    assert set(re.findall(r"pgtangle_\w+", rules)) <= served
