"""--save keeps the type, links and permissions of its path, and never overwrites an input."""
import os
import stat
import subprocess

import pytest

from support import BINDIR, PGTANGLE, run_pgtangle

HEADER = "-- Saved by pgtangle"
PREVIOUS_SCENARIO = f"{HEADER} check\n" + "-- previous contents\n" * 200
PROGRAM = f"{BINDIR / 'psql'} -Xq -c 'UPDATE t SET n = n + 1'"
FAILING_CHECK = ["--pg-bindir", str(BINDIR), "--setup", "schema.sql", "--actor", PROGRAM, "--actor", PROGRAM,
                 "--invariant", "SELECT n = 0 FROM t"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "schema.sql").write_text("CREATE TABLE t AS SELECT 0 AS n;")
    monkeypatch.chdir(tmp_path)


def run_save(path, *arguments, command="check", status=1):
    fix_flags = ["--no-fixes"] if command == "check" else []
    return run_pgtangle(command, *fix_flags, *FAILING_CHECK, *arguments, "--save", path, status=status, umask=0)


def get_permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


def assert_is_new_scenario(text):
    assert text.startswith(HEADER) and "-- @actor b" in text and "previous contents" not in text


@pytest.mark.parametrize("command, arguments", [("check", []), ("replay", ["--schedule", "a,b"])])
def test_new_file_is_private(tmp_path, command, arguments):
    run_save("found.sql", *arguments, command=command)
    assert_is_new_scenario((tmp_path / "found.sql").read_text())
    assert get_permissions(tmp_path / "found.sql") == 0o600
    assert sorted(os.listdir()) == ["found.sql", "schema.sql"]


def test_regular_file_is_replaced_atomically(tmp_path):
    path = tmp_path / "found.sql"
    path.write_text(PREVIOUS_SCENARIO)
    path.chmod(0o644)
    with path.open() as earlier_reader:
        run_save(path)
        assert earlier_reader.read() == PREVIOUS_SCENARIO
    assert_is_new_scenario(path.read_text())
    assert get_permissions(path) == 0o600


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_link_is_written_through(tmp_path, create_link):
    target = tmp_path / "target.sql"
    target.write_text(PREVIOUS_SCENARIO)
    create_link(target, "link.sql")
    run_save("link.sql")
    assert target.samefile("link.sql") and get_permissions(target) == 0o600
    assert_is_new_scenario(target.read_text())


def test_dangling_symlink_creates_its_target(tmp_path):
    os.symlink("target.sql", "link.sql")
    run_save("link.sql")
    assert os.path.islink("link.sql") and get_permissions(tmp_path / "target.sql") == 0o600


def test_fifo_receives_the_scenario(tmp_path):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        run_save("pipe")
        assert_is_new_scenario(reader.read())
    assert (tmp_path / "pipe").is_fifo()


def test_fifo_without_a_reader_times_out(tmp_path):
    os.mkfifo("pipe")
    result = run_save("pipe", status=2)
    assert '--save: cannot write "pipe": no process opened this FIFO' in result.stderr and "HINT: " in result.stderr
    assert "FAIL" in result.stdout and (tmp_path / "pipe").is_fifo()


def test_file_that_is_also_stdout_gets_the_scenario_and_the_report(tmp_path):
    with open("output.txt", "w") as output:
        result = subprocess.run([PGTANGLE, "check", *FAILING_CHECK, "--save", "output.txt"], stdout=output,
                                timeout=120)
    text = (tmp_path / "output.txt").read_text()
    assert result.returncode == 1 and "\nFAIL" in text
    assert_is_new_scenario(text)


@pytest.mark.parametrize("arguments", [["input.sql"], ["--setup", "input.sql"], ["--setup", "alias.sql"],
                                       ["--setup", "includes.sql"], ["--setup", "copies.sql"]], ids=" ".join)
def test_input_file_is_not_overwritten(tmp_path, arguments):
    (tmp_path / "input.sql").write_text(PREVIOUS_SCENARIO)
    (tmp_path / "includes.sql").write_text("\\ir input.sql\n")
    (tmp_path / "copies.sql").write_text("\\copy t from input.sql\n")
    os.symlink("input.sql", "alias.sql")
    assert "it is also the input file" in run_save("./input.sql", *arguments, status=2).stderr
    assert (tmp_path / "input.sql").read_text() == PREVIOUS_SCENARIO


@pytest.mark.parametrize("link_target, cause", [("missing/found.sql", "No such file"), ("link.sql", "symbolic links")])
def test_unwritable_symlink_is_rejected_before_the_search(link_target, cause):
    os.symlink(link_target, "link.sql")
    result = run_save("link.sql", status=2)
    assert cause in result.stderr and "HINT: " in result.stderr and not result.stdout
