"""The text report of check and replay, in a pipe and on a terminal."""
import fcntl
import os
import pty
import re
import shlex
import signal
import struct
import subprocess
import tempfile
import termios
import unicodedata
from contextlib import suppress

import pytest

from support.reports import (BUGS, CONTROL_CHARACTERS, DEADLOCK, EXAMPLES, FIXED, LOST_UPDATE,
                             build_scenario_containing, write_file)
from support import PGTANGLE, ROOT, run_pgtangle, wait_until


def run_on_terminal(columns, *arguments, **variables):
    master_fd, slave_fd = pty.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    output = b""
    with subprocess.Popen([PGTANGLE, *arguments], stdout=slave_fd, cwd=EXAMPLES,
                          env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}) as process:
        os.close(slave_fd)
        with suppress(OSError):
            while chunk := os.read(master_fd, 65536):
                output += chunk
    os.close(master_fd)
    assert process.returncode == 1
    return output.decode().replace("\r\n", "\n")


def find_timelines(report):
    return re.findall(r"^  #  .*?\n(?=\n)", report, re.M | re.S)


def get_display_width(line):
    return sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in line)


def test_the_manual_shows_a_real_report(tmp_path):
    documented = re.search(r"```\n(FAIL.*?)```", (ROOT / "docs/reports.md").read_text(), re.S)[1]
    write_file(tmp_path, DEADLOCK.read_text(), "transfer.sql")
    report = run_pgtangle("check", "transfer.sql", cwd=tmp_path, status=1).stdout
    assert report.startswith(documented) and report.count("transfer.sql") == 2


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_timelines_and_titles_fit_the_terminal(tmp_path, columns):
    wide = write_file(tmp_path, build_scenario_containing("予約" * 10 + " " + "席" * 90))
    report = run_on_terminal(columns, "check", "--no-fixes", *[path.relative_to(EXAMPLES) for path in BUGS], wide,
                             NO_COLOR="1")
    assert len(find_timelines(report)) > len(BUGS)
    titles = re.findall(r"^FAIL  \w.*\n(?: {6}.*\n)*", report, re.M)
    assert max(map(get_display_width, "".join(find_timelines(report) + titles).splitlines())) <= columns


def test_a_narrow_terminal_keeps_the_end_of_a_statement():
    assert find_timelines(run_on_terminal(60, "check", DEADLOCK, NO_COLOR="1"))[0].count("WHERE id = ") == 4


def test_color_is_used_only_on_a_color_terminal():
    colored, plain = run_on_terminal(200, "check", DEADLOCK), run_on_terminal(200, "check", DEADLOCK, NO_COLOR="1")
    assert colored != plain and re.sub("\x1b\\[\\d+m", "", colored) == plain
    assert run_on_terminal(200, "check", DEADLOCK, TERM="dumb") == plain
    assert "\x1b" not in run_on_terminal(200, "check", "--format", "junit", DEADLOCK)
    result = run_pgtangle("check", DEADLOCK)
    assert "\x1b" not in result.stdout and result.stderr == ""


@pytest.mark.parametrize("flags", [[], ["--isolation", "all"], ["--export", "spec"]])
def test_control_characters_do_not_reach_the_terminal(tmp_path, flags):
    path = write_file(tmp_path, build_scenario_containing("x" + CONTROL_CHARACTERS), "\x1b[2J.sql")
    result = run_pgtangle("check", *flags, path, status=1)
    assert "title" in result.stdout and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", result.stdout)


def test_long_timeline_is_folded_except_in_replay(tmp_path):
    filler = "".join(f"SELECT {number} AS filler;\n" for number in range(30))
    path = write_file(tmp_path, DEADLOCK.read_text().replace("UPDATE", filler + "UPDATE"))
    report = run_pgtangle("check", "--no-fixes", path, status=1).stdout
    folded = find_timelines(report)[0]
    assert folded.count("UPDATE") == 4 and folded.count("\n") < 25
    assert sum(map(int, re.findall(r"\.\.\. (\d+) steps", folded))) + folded.count(" line ") == 126
    command = shlex.split(re.search("Replay: pgtangle (.*)", report)[1])
    assert run_pgtangle(*command, status=1).stdout.count("AS filler") == 120


def test_isolation_levels_are_summarized():
    arguments = "check", "--no-fixes", "--isolation", "all"
    report = run_pgtangle(*arguments, LOST_UPDATE, status=1).stdout
    assert re.search(r"  read committed   fail: invariant.*\n  repeatable read  pass\n"
                     r"  serializable     pass\nThe weakest level that passes is repeatable read.\n$", report)
    assert "No level passes." in run_pgtangle(*arguments, DEADLOCK, status=1).stdout
    assert "No level is known to pass." in run_pgtangle(*arguments, "--max-runs", 1, FIXED, status=3).stdout
    result = run_pgtangle(*arguments, "missing.sql", status=2)
    assert result.stdout == "" and result.stderr.count("missing.sql") == 1


@pytest.mark.parametrize("columns", [30, 80])
def test_progress_is_one_line_and_is_erased(tmp_path, columns):
    actors = "".join(f"-- @actor a{number}\n" for number in range(6))
    path = write_file(tmp_path, f"CREATE TABLE t AS SELECT 0 AS n;\n{actors}" + "UPDATE t SET n = n + 1;\n" * 6,
                      "a-scenario-with-a-long-name.sql")
    with tempfile.TemporaryDirectory() as directory:
        def run_tmux(*arguments):
            return subprocess.check_output(["tmux", "-f", os.devnull, "-S", f"{directory}/tmux", *arguments],
                                           text=True)

        def capture_screen():
            return run_tmux("capture-pane", "-p", "-S", "-").strip()

        command = shlex.join([str(PGTANGLE), "check", "--timeout", "5", "--jobs=1", str(path)])
        shell_pid = run_tmux("new-session", "-dP", "-F", "#{pane_pid}", "-x", str(columns), "-y", "40",
                             f"{command}; echo status $?; exec cat")
        try:
            rest = r"\d+ runs/s, at \d+ preemptions?: a-s.*" if columns == 80 else r"\d+.*"
            first = wait_until(capture_screen)
            second = wait_until(lambda: (screen := capture_screen()) != first and screen)
            assert all(re.fullmatch(r"\d+ runs?, 0 findings, " + rest, line) for line in (first, second))
            wait_until(lambda: "status 3" in capture_screen())
            assert capture_screen().startswith("INCOMPLETE") and "0 findings" not in capture_screen()
        finally:
            os.killpg(int(shell_pid), signal.SIGTERM)
