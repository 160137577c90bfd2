"""Programs that use libpgtangle, and the retry recipes for other languages."""
import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.library import (WRITE, FaultProxy, add_commit_trigger, add_foreign_table, build_fault_at_text,
                             count_waiters, count_writes, make_environment, query_scalar, reset_schema)
from support import BINDIR, BUILD, LONG_TIMEOUT, ROOT, Server, parse_json_lines, run_pgtangle, wait_until

EXAMPLES = ROOT / "examples/library"
RECIPES = ROOT / "examples/retry"


def get_manual_example(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S)[1]


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name, table, commands, expected_outputs", [
    ("transfer", "accounts", ["1 2 10", "2 1 30", "1 2 999", "1 7 1"],
     {"transferred": 2, "refused: the amount is not covered": 1,
      "refused: a transfer needs two accounts": 1}),
    ("oncall", "shifts", ["ana", "bo"], {"left": 1, "refused: nobody else is on call": 1}),
    ("tickets", "events", ["buy concert bo", "buy concert cy"], {"bought": 1, "refused: no seat is free": 1}),
    ("tickets", "tickets", ["cancel concert ana"] * 2,
     {"cancelled": 1, "refused: there is no such ticket": 1}),
    ("payment", "accounts", ["pay k 1 60"] * 3, {"paid": 1, "already paid": 2}),
    ("payment", "accounts", ["pay k 1 60", "pay l 1 60"],
     {"paid": 1, "refused: the amount is not covered": 1}),
    ("payment", "accounts", ["pay k 1 10", "pay k 1 20"],
     {"paid": 1, "refused: the key is another payment's": 1}),
])
def test_examples_under_concurrency(server, name, table, commands, expected_outputs):
    setup, invariant = (EXAMPLES / f"{name}.sql").read_text().split("-- @invariant")
    reset_schema(server).run_sql(setup)
    with server.connect() as blocker, blocker.transaction():
        blocker.execute(f"LOCK {table} IN EXCLUSIVE MODE")
        programs = [subprocess.Popen([BUILD / "examples/library" / name, *command.split()], text=True,
                                     env=make_environment(server), stdout=subprocess.PIPE) for command in commands]
        wait_until(lambda: count_waiters(server) == len(commands))
    assert Counter(program.communicate()[0].strip() for program in programs) == expected_outputs
    assert [program.returncode for program in programs] == [0] * len(commands)
    assert query_scalar(server, "--" + invariant)


def check_example(name, commands, *flags, status):
    program = shlex.quote(str(BUILD / "examples/library" / name))
    result = run_pgtangle("check", LONG_TIMEOUT, "--pg-bindir", BINDIR, "--format=json", EXAMPLES / f"{name}.sql",
                          *flags, *(f"--actor={program} {command}" for command in commands), status=status)
    return parse_json_lines(result.stdout)[0]


@pytest.mark.parametrize("name, commands", [
    ("transfer", ["1 2 60", "2 1 30"]),
    ("transfer", ["1 2 60", "1 2 60"]),
    ("oncall", ["ana", "bo"]),
    ("tickets", ["buy concert bo", "buy concert cy"]),
    ("tickets", ["cancel concert ana", "cancel concert ana", "buy concert bo"]),
    ("payment", ["pay k 1 60", "pay l 1 60"]),
    ("payment", ["pay k 1 60", "pay k 1 60"]),
    ("payment", ["pay k 1 60", "send"]),
])
def test_examples_pass_check(name, commands):
    report = check_example(name, commands, status=0)
    assert report["complete"] and report["runs"] > 1


def test_check_finds_write_skew_at_a_lower_isolation_level():
    report = check_example("oncall", ["ana", "bo"], "--isolation=repeatable-read", "--no-fixes", status=1)
    assert [(finding["kind"], finding["cause"]) for finding in report["findings"]] == [("invariant", "write_skew")]


def test_the_outbox_is_sent_once_and_an_error_is_reported(server):
    payment, env = BUILD / "examples/library/payment", make_environment(reset_schema(server))
    failed = subprocess.run([payment, "send"], env=env, capture_output=True, text=True)
    assert (failed.returncode, failed.stdout) == (1, "") and "42P01" in failed.stderr
    server.run_sql((EXAMPLES / "payment.sql").read_text())
    run_command(payment, "pay", "k", "1", "5", env=env)
    assert [run_command(payment, "send", env=env) for _ in range(2)] == ["charge 5, key k\n", "nothing to send\n"]


def test_programs_build_against_the_installed_library(server, tmp_path):
    run_command("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "root")
    libdir = next(tmp_path.rglob("libpgtangle.a")).parent
    prefix = next(tmp_path.rglob("pgtangle.h")).parent.parent
    env = make_environment(reset_schema(server), PKG_CONFIG_PATH=str(libdir / "pkgconfig"), LD_LIBRARY_PATH=str(libdir))
    pc = libdir / "pkgconfig/pgtangle.pc"
    pc.write_text(f"prefix={prefix}\n" + pc.read_text().split("\n", 1)[1])
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror",
             *run_command("pkg-config", "--cflags", "--libs", "pgtangle", env=env).split()]
    dynamic_section = run_command("readelf", "--dynamic", libdir / "libpgtangle.so")
    if "__asan" in run_command("nm", libdir / "libpgtangle.a"):
        flags.append("-fsanitize=address,undefined")
    for source in EXAMPLES / "example.h", EXAMPLES / "oncall.c", ROOT / "tests/lib/consumer.cpp":
        shutil.copy(source, tmp_path)

    run_command("c++", "-std=c++11", "consumer.cpp", *flags, "-o", "shared", cwd=tmp_path)
    assert run_command(tmp_path / "shared", env=env) == "committed hello, C++!\n"
    server.run_sql((EXAMPLES / "oncall.sql").read_text())
    static = ["-l:libpgtangle.a" if flag == "-lpgtangle" else flag for flag in flags]
    run_command("cc", "-std=c99", "oncall.c", *static, "-pthread", "-o", "static", cwd=tmp_path)
    assert run_command(tmp_path / "static", "ana", env=make_environment(server)) == "left\n"

    server.run_sql("UPDATE shifts SET on_call = true")
    (tmp_path / "leave.c").write_text(get_manual_example("c"))
    run_command("cc", "leave.c", *flags, cwd=tmp_path)
    assert run_command(tmp_path / "a.out", env=env) == "committed \n"

    assert "libpq" in dynamic_section and "glib" not in dynamic_section
    exported = run_command("nm", "-D", "--defined-only", "--just-symbols", libdir / "libpgtangle.so").split()
    assert exported and all(symbol.startswith("pgtangle_") for symbol in exported)


def test_threads_have_no_data_race_and_a_slow_transaction_commits(server, tmp_path):
    run_command("cc", "-fsanitize=thread", "-g", "-D_GNU_SOURCE", f"-I{ROOT / 'lib'}", *ROOT.glob("lib/*.c"),
                ROOT / "tests/lib/threads.c", *run_command("pkg-config", "--cflags", "--libs", "libpq").split(),
                "-o", tmp_path / "threads")
    reset_schema(server).run_sql("CREATE TABLE counter AS SELECT 0 AS n")
    fields = run_command(tmp_path / "threads", env=make_environment(server)).split()
    applied = query_scalar(server, "SELECT n FROM counter")
    assert fields == ["past_deadline", "committed", str(applied), str(applied + 1)]


def run_python_recipe(target, statements, max_attempts=100, timeout_ms=30000):
    spec = importlib.util.spec_from_file_location("recipe", RECIPES / "retry.py")
    recipe = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(recipe)
    attempts = []

    def run_statements(conn):
        attempts.append(conn)
        for sql in statements:
            try:
                conn.execute(sql)
            except psycopg.Error:
                if "ignore_error" not in sql:
                    raise
        return "committed"

    with psycopg.connect(host="127.0.0.1", port=target.port, user="postgres", sslmode="disable",
                         gssencmode="disable", autocommit=True) as conn:
        try:
            outcome = recipe.run_transaction(conn, run_statements, max_attempts=max_attempts, timeout=timeout_ms / 1000)
        except recipe.OutcomeUnknown:
            outcome = "unknown"
        except (psycopg.Error, RuntimeError) as error:
            outcome = getattr(error, "sqlstate", None) or "error"
    return [outcome, len(attempts)]


def run_node(target, *arguments, **options):
    modules = BUILD / "tests/lib/node_modules"
    if not (modules / "pg").is_dir():
        if not shutil.which("npm"):
            pytest.skip("there is no npm to install node-postgres with")
        shutil.copy(ROOT / "tests/lib/package.json", modules.parent)
        run_command("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", cwd=modules.parent)
    return run_command("node", *arguments, env=make_environment(target, NODE_PATH=str(modules)), **options)


def run_node_recipe(target, statements, max_attempts=100, timeout_ms=30000):
    options = json.dumps({"maxAttempts": max_attempts, "timeoutMs": timeout_ms})
    return json.loads(run_node(target, ROOT / "tests/lib/recipe.js", options, *statements))


def test_the_recipe_examples_in_the_manual(server):
    reset_schema(server).run_sql((EXAMPLES / "oncall.sql").read_text())
    program = f"import psycopg\nconn = psycopg.connect(autocommit=True)\n{get_manual_example('python')}print(left)"
    assert run_command(sys.executable, "-Bc", program, env=make_environment(server), cwd=RECIPES) == "True\n"
    server.run_sql("UPDATE shifts SET on_call = NOT on_call")
    program = f"const pool = new (require('pg').Pool)();{get_manual_example('js')}console.log(left); pool.end();"
    assert run_node(server, "-e", f"(async () => {{ {program} }})()", cwd=RECIPES) == "false\n"


for_each_recipe = pytest.mark.parametrize("recipe", [run_python_recipe, run_node_recipe])


@for_each_recipe
@pytest.mark.parametrize("statement, options, expected", [
    ("SELECT fail_first(2)", {}, ["committed", 3]),
    ("SELECT fail_first(1, '40P01')", {}, ["committed", 2]),
    ("SELECT fail_first(1, '23505')", {}, ["23505", 1]),
    ("SELECT fail_first(9)", {"max_attempts": 3}, ["40001", 3]),
    ("SELECT pg_sleep(60)", {"timeout_ms": 300}, ["57014", 1]),
    ("SELECT 1 / 0 AS ignore_error", {}, ["error", 1]),
    ("SELECT 1 / (current_setting('transaction_isolation') = 'serializable')::int", {}, ["committed", 1]),
])
def test_recipe(server, recipe, statement, options, expected):
    assert recipe(reset_schema(server), [WRITE, statement], **options) == expected
    assert count_writes(server) == (expected[0] == "committed")


@for_each_recipe
def test_recipe_at_commit(server, recipe):
    add_commit_trigger(reset_schema(server), "PERFORM fail_first(1)")
    assert recipe(server, [WRITE]) == ["committed", 2]
    with FaultProxy(server, build_fault_at_text("server", b"COMMIT\0", FaultProxy.DISCONNECT)) as proxy:
        assert recipe(proxy, [WRITE]) == ["unknown", 1]
    with FaultProxy(server, build_fault_at_text("client", b"INSERT", FaultProxy.DISCONNECT)) as proxy:
        assert recipe(proxy, [WRITE]) == ["error", 1]
    assert count_writes(server) == 2


@for_each_recipe
@pytest.mark.parametrize("statement, expected", [
    ("INSERT INTO remote_writes VALUES (1)", ["unknown", 1]),
    ("SELECT * FROM remote_writes", ["committed", 1]),
])
def test_recipe_does_not_retry_a_failed_commit_with_foreign_writes(server, recipe, statement, expected):
    add_foreign_table(reset_schema(server)).run_sql("""
        CREATE FUNCTION remote.fail() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'injected' USING ERRCODE = '40001'; END $$;
        CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON remote.writes INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION remote.fail()""")
    assert recipe(server, [WRITE, statement]) == expected
    assert query_scalar(server, "SELECT count(*) FROM remote.writes") == 0


@for_each_recipe
def test_recipe_reports_an_interrupted_standby_wait_as_unknown(recipe):
    statements = ["SET LOCAL synchronous_commit = on", "SET LOCAL client_min_messages = error", WRITE]
    with ThreadPoolExecutor() as executor, Server(synchronous_standby_names="absent",
                                                  synchronous_commit="local") as server:
        for function in "pg_cancel_backend", "pg_terminate_backend":
            outcome = executor.submit(recipe, reset_schema(server), statements)
            wait_until(lambda: server.run_sql(
                f"SELECT {function}(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
            assert (outcome.result(), count_writes(server)) == (["unknown", 1], 1)
