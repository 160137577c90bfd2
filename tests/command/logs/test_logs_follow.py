"""`pgtangle logs --follow`."""
import contextlib
import gzip
import json
import shutil
import signal
import subprocess

import pytest

from support import PGTANGLE, wait_until
from support.logs import STARTUP_LINE, format_deadlock, format_entry


@contextlib.contextmanager
def run_follow(output, *arguments, **options):
    with open(output, "w") as file:
        process = subprocess.Popen([PGTANGLE, "logs", "--follow", *arguments], stdout=file, **options)
    try:
        yield process
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
    finally:
        process.kill()
        process.wait()


def read_deadlock_count(output):
    lines = output.read_text().split("\n")[:-1]
    return json.loads(lines[-1])["totals"]["deadlocks"] if lines else None


def append_text(path, text):
    with open(path, "a") as file:
        file.write(text)


def rename_log(log):
    log.rename(log.with_name("pg.log.1"))
    return log


def copy_and_truncate(log):
    shutil.copy(log, log.with_name("pg.log.1"))
    log.write_text("")
    return log


def compress_and_remove(log):
    log.with_name("pg.log.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    return log


@pytest.mark.parametrize(
    "rotate, operand",
    [
        (rename_log, "pg.log"),
        (rename_log, "."),
        (copy_and_truncate, "pg.log"),
        (copy_and_truncate, "."),
        (compress_and_remove, "."),
        (lambda log: log.with_name("next.log"), "."),
    ],
)
def test_rotation_loses_and_repeats_nothing(rotate, operand, tmp_path):
    log, output = tmp_path / "logs/pg.log", tmp_path / "output"
    log.parent.mkdir()
    log.write_text(STARTUP_LINE + format_deadlock())
    with run_follow(output, "--format", "json", log.parent / operand):
        wait_until(lambda: read_deadlock_count(output) == 1)
        append_text(log, format_deadlock())
        wait_until(lambda: read_deadlock_count(output) == 2)
        append_text(rotate(log), format_deadlock(time="2027-01-04 11:00:00.000 UTC") * 3)
        wait_until(lambda: read_deadlock_count(output) >= 5)
    assert read_deadlock_count(output) == 5


def test_a_renamed_file_is_read_while_the_server_still_writes_to_it(tmp_path):
    log, output = tmp_path / "pg.log", tmp_path / "output"
    log.write_text(STARTUP_LINE)
    with run_follow(output, "--format", "json", log):
        wait_until(lambda: read_deadlock_count(output) == 0)
        append_text(rename_log(log), format_deadlock())
        append_text(tmp_path / "pg.log.1", format_deadlock()[:40])
        wait_until(lambda: read_deadlock_count(output) == 1)
        append_text(tmp_path / "pg.log.1", format_deadlock()[40:])
        wait_until(lambda: read_deadlock_count(output) == 2)


def test_text_from_a_pipe(tmp_path):
    output = tmp_path / "output"
    with run_follow(output, stdin=subprocess.PIPE, bufsize=0) as process:
        for text, expected_text in [
            (STARTUP_LINE, "0 deadlocks"),
            (format_deadlock(), "Fix:"),
            (format_deadlock(), "+1  2 deadlocks"),
            (
                format_entry(
                    5,
                    "LOG:  process 5 still waiting for ShareLock on transaction 9 after 1000.000 ms",
                    "DETAIL:  Process holding the lock: 6. Wait queue: 5.",
                ),
                "root blocker is process 6",
            ),
        ]:
            process.stdin.write(text.encode())
            wait_until(lambda: expected_text in output.read_text())
        assert output.read_text().count("Fix:") == 1
        process.stdin.close()
        process.wait(30)
    assert output.read_text().endswith("2 deadlocks, 0 serialization failures, 1 lock wait, 0 lock " "timeouts\n")
