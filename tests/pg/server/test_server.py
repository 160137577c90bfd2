"""The temporary server: how it is found and started, and that it is removed however pgtangle exits."""
import os
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from support.check import run_search, write_scenario
from support.programs import build_actor_flags, build_psql_command
from support import BINDIR, PGTANGLE, run_pgtangle, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def make_spec(sql):
    return f"session s\nstep q {{ {sql} }}\n"


ENDLESS_SPEC = make_spec("DO $$ BEGIN RAISE NOTICE 'pid %', pg_backend_pid(); "
                         "PERFORM pg_sleep(0.02); LOOP END LOOP; END $$")


@pytest.fixture
def parent_directory(directory):
    """The parent of the server's directory."""
    (directory / "parent").mkdir()
    (directory / "parent").chmod(0o777)
    return directory / "parent"


def make_environment(**variables):
    merged = {**os.environ, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_spec(sql="SELECT 6 * 7", status=0, bindir=BINDIR, **variables):
    flags = ["--pg-bindir", bindir] if bindir else []
    return run_pgtangle("spec", *flags, "-", input=make_spec(sql), status=status, env=make_environment(**variables))


def start_spec(spec, program=PGTANGLE, options={}, **variables):
    process = subprocess.Popen([program, "spec", "--pg-bindir", BINDIR, "-"], stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                               start_new_session=True, env=make_environment(**variables), **options)
    process.stdin.write(spec)
    process.stdin.close()
    process.stdin = None
    return process


def read_backend_pid(process):
    return next(int(line.split()[-1]) for line in process.stdout if "NOTICE:  pid" in line)


def list_processes():
    """Maps each running pid to its name and its parent."""
    process_table = {}
    for path in Path("/proc").glob("[0-9]*"):
        try:
            line = (path / "stat").read_text()
        except OSError:
            continue
        name, state, parent = re.match(r"(?s)\d+ \((.*)\) (\S) (\d+)", line).groups()
        if state != "Z":
            process_table[int(path.name)] = (name, int(parent))
    return process_table


def list_descendants(pid):
    running_processes = list_processes()
    process_tree = {pid: ""}
    while children := {child: name for child, (name, parent) in running_processes.items()
                       if parent in process_tree and child not in process_tree}:
        process_tree.update(children)
    del process_tree[pid]
    return process_tree


def list_remaining_resources(process_tree, parent_directory):
    segment_creators = {int(line.split()[4]) for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}
    return [*(process_tree.keys() & list_processes().keys()), *(process_tree.keys() & segment_creators),
            *parent_directory.iterdir()]


def test_server_settings():
    names = ["session_authorization", "server_encoding", "lc_messages", "listen_addresses", "fsync"]
    completed = run_spec("SELECT concat_ws('/', " + ", ".join(f"current_setting('{name}')" for name in names) + ")")
    assert "postgres/UTF8/C//off" in completed.stdout


def test_environment_variables_have_no_effect():
    completed = run_spec("SELECT current_user || current_setting('timezone') || current_setting('work_mem') || 'é'",
                         PGHOST="/nonexistent", PGHOSTADDR="no address", PGPORT="no port", PGUSER="ana",
                         PGDATABASE="shop", PGSERVICE="absent", PGSSLMODE="no mode", PGOPTIONS="-c work_mem=1MB",
                         PGTZ="no zone", PGDATESTYLE="no style", PGTARGETSESSIONATTRS="standby",
                         PGCLIENTENCODING="LATIN1", PGCHANNELBINDING="require", PGREQUIREPEER="ana",
                         PGDATA="/nonexistent", LC_ALL="xx_XX")
    assert "postgresAmerica/Los_Angeles4MBé" in completed.stdout
    assert completed.stderr == ""


def test_others_cannot_reach_the_socket(parent_directory):
    with start_spec(ENDLESS_SPEC, PGTANGLE_TMPDIR=parent_directory) as process:
        read_backend_pid(process)
        [socket] = parent_directory.glob("*/*/.s.PGSQL.5432")
        mode = stat.S_IMODE(socket.parent.stat().st_mode)
        process.terminate()
    assert mode == 0o700


def test_failing_sessions_write_no_log(parent_directory):
    spec = "session s\nstep fail { SELECT 1 / 0 }\n" + ENDLESS_SPEC.removeprefix("session s\n")
    with start_spec(spec, PGTANGLE_TMPDIR=parent_directory) as process:
        read_backend_pid(process)
        log = next(parent_directory.glob("*/log")).read_text()
        process.terminate()
    assert "ready to accept" in log and "division" not in log


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE"])
def test_cleanup_completes_before_exit_on_a_signal(parent_directory, name):
    signal_number = signal.Signals[name]
    with start_spec(ENDLESS_SPEC, options={"preexec_fn": lambda: signal.signal(signal_number, signal.SIG_DFL)},
                    PGTANGLE_TMPDIR=parent_directory) as process:
        backend = read_backend_pid(process)
        process_tree = list_descendants(process.pid)
        assert backend in process_tree and list_remaining_resources(process_tree, parent_directory)
        os.killpg(process.pid, signal_number)
        assert process.communicate()[1] == ""
    assert process.returncode == -signal_number
    assert list_remaining_resources(process_tree, parent_directory) == []


@pytest.mark.parametrize("extra_action", ["nothing", "stop the backend", "stop all", "kill the postmaster"])
def test_cleanup_after_sigkill(parent_directory, extra_action):
    with start_spec(ENDLESS_SPEC, PGTANGLE_TMPDIR=parent_directory) as process:
        backend = read_backend_pid(process)
        process_tree = list_descendants(process.pid)
        postmaster = list_processes()[backend][1]
        if extra_action.startswith("stop"):
            os.kill(backend, signal.SIGSTOP)
        if extra_action == "stop all":
            os.kill(postmaster, signal.SIGSTOP)
        if extra_action == "kill the postmaster":
            os.kill(postmaster, signal.SIGKILL)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    wait_until(lambda: not list_remaining_resources(process_tree, parent_directory))


def test_cleanup_after_sigkill_during_initdb(directory, parent_directory):
    with start_spec(ENDLESS_SPEC, PGTANGLE_TMPDIR=parent_directory, XDG_CACHE_HOME=directory) as process:
        wait_until(lambda: list(parent_directory.glob("*/data/global/1*")))
        process_tree = list_descendants(process.pid)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    wait_until(lambda: not list_remaining_resources(process_tree, parent_directory))
    assert not list(directory.glob("pgtangle/*.*"))


def test_the_next_start_removes_what_a_killed_watchdog_left(parent_directory):
    with start_spec(ENDLESS_SPEC, PGTANGLE_TMPDIR=parent_directory) as process:
        read_backend_pid(process)
        process_tree = list_descendants(process.pid)
        run_spec(PGTANGLE_TMPDIR=parent_directory)
        assert len(list(parent_directory.iterdir())) == 1, "a directory in use must remain"
        os.kill(process.pid, signal.SIGSTOP)
        os.kill(next(pid for pid, name in process_tree.items() if name == "tangle-watchdog"), signal.SIGKILL)
        process.kill()
    wait_until(lambda: not process_tree.keys() & list_processes().keys())
    assert list(parent_directory.iterdir())
    run_spec(PGTANGLE_TMPDIR=parent_directory)
    assert list_remaining_resources(process_tree, parent_directory) == []


def test_a_crash_shows_the_log_tail(parent_directory):
    with start_spec(ENDLESS_SPEC, PGTANGLE_TMPDIR=parent_directory) as process:
        backend = read_backend_pid(process)
        process_tree = list_descendants(process.pid)
        os.kill(backend, signal.SIGKILL)
        errors = process.communicate()[1]
    assert process.returncode == 2
    assert "the temporary server exited unexpectedly" in errors and "signal 9" in errors and "HINT:" in errors
    assert list_remaining_resources(process_tree, parent_directory) == []


def test_the_cache_is_created_once_and_repaired(directory):
    concurrent_runs = [start_spec(make_spec("SELECT 6 * 7"), XDG_CACHE_HOME=directory) for _ in range(4)]
    assert all("42" in process.communicate()[0] and process.returncode == 0 for process in concurrent_runs)
    [image] = directory.glob("pgtangle/*")
    modification_time = image.stat().st_mtime_ns
    run_spec(XDG_CACHE_HOME=directory)
    assert image.stat().st_mtime_ns == modification_time

    original = image.read_bytes()
    for damaged in (original[:len(original) // 2], original.replace(b"pg_class", b"pg_glass")):
        image.write_bytes(damaged)
        assert "42" in run_spec(XDG_CACHE_HOME=directory).stdout
        assert image.read_bytes() != damaged


@pytest.mark.parametrize("kind", ["fifo", "symlink"])
def test_a_special_file_in_the_cache_is_left_alone(directory, kind):
    run_spec(XDG_CACHE_HOME=directory)
    [image] = directory.glob("pgtangle/*")
    image.unlink()
    target = directory / "target"
    target.write_text("user data")
    if kind == "fifo":
        os.mkfifo(image)
    else:
        image.symlink_to(target)
    assert "42" in run_spec(XDG_CACHE_HOME=directory).stdout
    assert image.is_fifo() if kind == "fifo" else image.is_symlink()
    assert target.read_text() == "user data"


def test_only_its_own_directories_are_removed_as_abandoned(directory, parent_directory):
    (parent_directory / "pgtangle-server-notes/data").mkdir(parents=True)
    (directory / "target/data").mkdir(parents=True)
    (parent_directory / "pgtangle-server-0123456789ab").symlink_to(directory / "target")
    os.mkfifo(parent_directory / "pgtangle-server-ba9876543210")
    run_spec(PGTANGLE_TMPDIR=parent_directory)
    assert len(list(parent_directory.iterdir())) == 3 and (directory / "target/data").is_dir()


@pytest.mark.parametrize("home", [None, "/nonexistent", "/proc"])
def test_no_home_directory_is_required(home):
    assert "42" in run_spec(HOME=home, XDG_CACHE_HOME=None).stdout


def test_an_unusable_tmpdir_is_skipped(tmp_path):
    long_path = tmp_path / ("long" * 40)
    long_path.mkdir()
    assert "42" in run_spec(TMPDIR=long_path).stdout


def test_an_unusable_pgtangle_tmpdir_is_reported(directory):
    for name, cause in [("long" * 20, "too long a path"), ("a,b", "has a character")]:
        (directory / name).mkdir()
        assert cause in run_spec(status=2, PGTANGLE_TMPDIR=directory / name).stderr
    assert "not a writable directory" in run_spec(status=2, PGTANGLE_TMPDIR=directory / "absent").stderr


def test_a_directory_with_spaces_and_quotes(parent_directory):
    special_path = parent_directory.rename(parent_directory.with_name("ana's  directory"))
    assert "42" in run_spec(PGTANGLE_TMPDIR=special_path, XDG_CACHE_HOME=special_path).stdout


def run_spec_as(user, directory, home):
    program = shutil.copy(PGTANGLE, directory)
    (directory / "q.spec").write_text(make_spec("SELECT 6 * 7"))
    (directory / "q.spec").chmod(0o644)
    return subprocess.run([program, "spec", "--pg-bindir", BINDIR, directory / "q.spec"], user=user, cwd="/",
                          capture_output=True, text=True, env=make_environment(HOME=home, XDG_CACHE_HOME=None))


@needs_root
def test_an_ordinary_user(directory, parent_directory):
    completed = run_spec_as("nobody", directory, parent_directory)
    assert "42" in completed.stdout, completed.stderr
    assert list(parent_directory.glob(".cache/pgtangle/cluster-*"))


@needs_root
def test_a_user_without_a_name(directory, parent_directory):
    completed = run_spec_as(987654, directory, parent_directory)
    assert completed.returncode == 2 and "user 987654 has no name" in completed.stderr


def create_fake_installation(directory, version, script="exit 1"):
    directory.mkdir()
    for name in ("initdb", "postgres"):
        (directory / name).write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && echo "{name} (PostgreSQL) {version}" && exit\n{script}\n')
        (directory / name).chmod(0o755)
    return directory


def test_the_newest_on_path_is_used_and_its_failure_shown(directory):
    old = create_fake_installation(directory / "old", "9.6.24")
    new = create_fake_installation(directory / "new", "99beta1", "echo 'initdb: test failure' >&2; exit 1")
    errors = run_spec(status=2, bindir=None, PATH=f"{old}:{new}:{os.environ['PATH']}").stderr
    assert f"{new}/initdb could not create" in errors and "test failure" in errors


def test_exit_statuses_are_read_when_sigchld_was_ignored(directory):
    bindir = create_fake_installation(directory / "old", "13.9")
    completed = run_pgtangle("spec", "--pg-bindir", bindir, "-", input=make_spec(""),
                             status=2, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert "contains PostgreSQL 13" in completed.stderr


def test_pg_config_is_consulted(directory):
    new = create_fake_installation(directory / "new", "99.1")
    (directory / "pg_config").write_text(f"#!/bin/sh\necho {new}\n")
    (directory / "pg_config").chmod(0o755)
    assert f"{new}/initdb" in run_spec(status=2, bindir=None, PATH=f"{directory}:{os.environ['PATH']}").stderr


def test_an_invalid_bindir(directory):
    assert "needs 14 or later" in run_spec(status=2, bindir=create_fake_installation(directory / "old", "13.9")).stderr
    assert "does not contain initdb and postgres" in run_spec(status=2, bindir=directory).stderr
    assert f"HINT: use --pg-bindir {BINDIR}" in run_spec(status=2, bindir=BINDIR.parent).stderr


@needs_root
def test_a_bindir_inaccessible_to_the_server_account(directory):
    bindir = create_fake_installation(directory / "bin", "17.2")
    directory.chmod(0o700)
    assert f"the user nobody may not enter {directory}\n" in run_spec(status=2, bindir=bindir).stderr


@needs_root
def test_no_server_programs(directory):
    """A private mount hides the installed servers."""
    if subprocess.run(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("needs a mount namespace")
    script = 'mount --bind "$1" /usr/lib/postgresql && PATH=$1 exec "$0" spec -'
    completed = subprocess.run(["unshare", "--mount", "sh", "-c", script, PGTANGLE, directory],
                               input=make_spec(""), capture_output=True, text=True)
    assert completed.returncode == 2
    assert "are not installed" in completed.stderr and "HINT: install the server" in completed.stderr


every_initial_database = pytest.mark.parametrize("template", ["template0", "template1", "postgres"])


@every_initial_database
def test_a_program_can_copy_a_template(workspace, template):
    copy = build_psql_command(f"create database other TEMPLATE {template}", "SELECT 1 / pg_database_size('other')")
    assert workspace.find_kinds(*build_actor_flags(copy, build_psql_command("SELECT 1"))) == []


@every_initial_database
def test_a_setup_can_copy_a_template(tmp_path, template):
    run_search(write_scenario(tmp_path, f"""
        CREATE DATABASE other TEMPLATE {template};
        -- @actor a
        -- @actor b
        SELECT 1 / pg_database_size('other');
    """), status=0)
