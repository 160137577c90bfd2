"""check -d copies the roles, settings and template of the user's server (the source) to a temporary server."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.check import (SCENARIOS, get_kinds, run_command, run_json_report, run_json_reports, run_search,
                           write_scenario)
from support.programs import build_actor_flags, build_psql_command
from support.scenario import create_database
from support import BINDIR, MAJOR_VERSION, Server, run_pgtangle, wait_until

PACKAGED_VERSIONS = [int(path.parent.parent.name) for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")]

ACCOUNTS = "CREATE TABLE accounts (id int PRIMARY KEY, balance int); INSERT INTO accounts VALUES (1, 100), (2, 100);\n"
TRANSFERS = """
-- @actor ana from=1 to=2
-- @actor bo from=2 to=1
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE id = :from;
UPDATE accounts SET balance = balance + 10 WHERE id = :to;
COMMIT;
"""
READERS = "-- @actor a\n-- @actor b\nSELECT 1;\n"
EXPECTED_KINDS = {
    "cases/opposite_row_order.bug.spec": ["deadlock"],
    "cases/opposite_row_order.fixed.spec": [],
    "cases/fk_insert_then_lock_parent.bug.spec": ["deadlock"],
    "traps/deferred_trigger_counts.sql": ["invariant"],
    "traps/generated_values.sql": [],
    "traps/version_check.sql": [],
    "verdicts/forgotten_unlock.sql": ["stuck"],
    "verdicts/concurrent_index.sql": [],
    "verdicts/function_reads_then_writes.sql": ["anomaly"],
    "verdicts/large_table_is_restored.sql": [],
    "inside/for_update_order.bug.sql": ["deadlock"],
}


@pytest.fixture(scope="module")
def source():
    """A server with a few roles, and settings that differ from the defaults."""
    settings = {"random_page_cost": "1.25", "timezone": "Asia/Tokyo", "max_pred_locks_per_page": 7,
                "app.region": "north", "log_connections": "on", "autovacuum": "off"}
    with pytest.MonkeyPatch.context() as patch, Server(**settings) as server:
        patch.setenv("PATH", f"{BINDIR}:{os.environ['PATH']}")
        server.run_sql("""
            CREATE ROLE app LOGIN; CREATE ROLE "table owner"; CREATE ROLE tenants; GRANT tenants TO app;
            CREATE ROLE auditor LOGIN BYPASSRLS IN ROLE pg_read_all_data;
            ALTER ROLE auditor SET default_transaction_read_only = on;
            CREATE ROLE guarded LOGIN PASSWORD 'it''s secret' IN ROLE pg_read_all_data""")
        hba_file = server.data / "pg_hba.conf"
        hba_file.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + hba_file.read_text())
        server.stop("fast")
        server.start()
        yield server


def create_template(server, sql, owner="postgres"):
    database = create_database(server, owner)
    server.run_sql(sql.replace("@DATABASE@", database), dbname=database)
    return database


def assert_in_actors(directory, condition, *flags, setup="", **options):
    """Fails unless the SQL `condition` is true in the actors' sessions."""
    text = f"{setup}\n-- @actor a\n-- @actor b\nDO $$ BEGIN ASSERT {condition}; END $$;\n"
    return run_command("check", *flags, write_scenario(directory, text), status=0, **options)


def find_kinds(directory, text, *flags):
    return get_kinds(run_search(*flags, write_scenario(directory, text)))


def get_error(directory, text, *flags, **options):
    errors = run_command("check", *flags, write_scenario(directory, text), status=2, **options).stderr
    assert "HINT:" in errors
    return errors


@pytest.mark.parametrize("user", ["postgres", "app"])
def test_a_batch_reads_the_source_once_and_writes_nothing(source, user):
    transaction_id_sql = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    next_transaction_id = source.run_sql(transaction_id_sql)
    log_size = source.log.stat().st_size
    reports = run_json_reports("--no-fixes", "-d", source.conninfo(user=user), *EXPECTED_KINDS, cwd=SCENARIOS, status=1)
    assert {report["scenario"]: get_kinds(report) for report in reports} == EXPECTED_KINDS
    assert all(report["complete"] for report in reports)
    assert source.log.read_bytes()[log_size:].count(b"connection authorized") == 1
    assert source.run_sql(transaction_id_sql) == next_transaction_id


@pytest.mark.parametrize("user", ["postgres", "app"])
def test_the_setup_may_create_roles_and_none_reaches_the_source(source, tmp_path, user):
    setup = """CREATE ROLE leftover;
               DO $$ BEGIN EXECUTE format('CREATE %s %I', 'ROLE', 'tenant_1'); END $$;"""
    assert_in_actors(tmp_path, "current_user = 'tenant_1'", "-d", source.conninfo(user=user), "--role", "tenant_1",
                     setup=setup)
    assert source.run_sql("SELECT FROM pg_roles WHERE rolname IN ('leftover', 'tenant_1')") == []


@pytest.mark.parametrize("user", ["postgres", "app", "auditor"])
def test_a_template_that_is_in_use_is_copied(source, tmp_path, user):
    template = create_template(source, "SET ROLE app; CREATE SCHEMA sales; SET search_path = sales;" + ACCOUNTS
                               + "ALTER DATABASE @DATABASE@ SET search_path = sales", owner="app")
    flags = ["-d", source.conninfo(user=user), "--template", template]
    with source.connect(template) as application:
        application.execute("BEGIN; UPDATE accounts SET balance = 0")
        report = run_json_report(*flags, write_scenario(tmp_path, TRANSFERS))
        assert get_kinds(report) == ["deadlock"]
        run_command("replay", *flags, tmp_path / "scenario.sql", "--schedule", "ana:2,bo:3,ana", status=1)
        application.execute("ROLLBACK")
    assert source.run_sql("TABLE accounts", dbname=template) == [(1, 100), (2, 100)]


def test_a_standby_is_a_source(source, tmp_path):
    template = create_template(source, ACCOUNTS)
    standby = Server()
    configuration = (standby.data / "postgresql.conf").read_text()
    shutil.rmtree(standby.data)
    standby.run_tool("pg_basebackup", "-d", source.conninfo(), "--write-recovery-conf", "--checkpoint=fast",
                     "--no-sync")
    (standby.data / "postgresql.conf").write_text(configuration)
    with standby:
        assert standby.run_sql("SELECT pg_is_in_recovery()") == [(True,)]
        assert find_kinds(tmp_path, TRANSFERS, "-d", standby.conninfo(user="auditor"), "--template",
                          template) == ["deadlock"]


def test_settings_are_copied(source, tmp_path):
    database = create_template(source, """
        ALTER DATABASE @DATABASE@ SET search_path = 'it''s, odd', public;
        ALTER DATABASE @DATABASE@ SET default_transaction_isolation = 'serializable';
        ALTER DATABASE @DATABASE@ SET default_transaction_read_only = on;
        ALTER DATABASE @DATABASE@ SET statement_timeout = '50s';
        ALTER DATABASE @DATABASE@ SET datestyle = 'SQL, DMY';
        ALTER DATABASE @DATABASE@ SET app.tenant = '1';
        ALTER ROLE app IN DATABASE @DATABASE@ SET app.tenant = '2';
        ALTER ROLE app IN DATABASE @DATABASE@ SET enable_seqscan = off""")
    common = {"search_path": "\"it''s, odd\", public", "transaction_isolation": "serializable",
              "transaction_read_only": "off", "statement_timeout": "50s", "datestyle": "SQL, DMY",
              "timezone": "Asia/Tokyo", "random_page_cost": "1.25", "max_pred_locks_per_page": "7",
              "work_mem": "5MB", "app.user": "ana"}
    app_settings = {"app.tenant": "2", "enable_seqscan": "off"}
    for user, flags, settings in [("postgres", [], {"app.tenant": "1", "enable_seqscan": "on", "app.region": "north"}),
                                  ("app", [], app_settings), ("postgres", ["--role", "app"], app_settings)]:
        condition = " AND ".join(f"current_setting('{name}') = '{value}'"
                                 for name, value in (common | settings).items())
        conninfo = source.conninfo(database, user) + " options='-c work_mem=5MB -c app.user=ana'"
        assert_in_actors(tmp_path, condition, "-d", conninfo, *flags)


def test_variables_change_neither_the_server_nor_the_session(source, tmp_path):
    template = create_template(source, ACCOUNTS)
    variables = {"PGHOSTADDR": "no address", "PGSERVICE": "absent", "PGOPTIONS": "-c work_mem=1MB", "PGTZ": "no zone"}
    assert_in_actors(tmp_path, "current_setting('work_mem') = '4MB'", "-d", source.conninfo(), "--template", template,
                     env=os.environ | variables)


def test_variables_select_no_server_without_the_dbname_flag(source, tmp_path):
    assert_in_actors(tmp_path, "to_regrole('app') IS NULL",
                     env=os.environ | {"PGHOST": "127.0.0.1", "PGPORT": str(source.port), "PGUSER": "postgres"})


def test_passwords_are_found_as_psql_finds_them(source, tmp_path):
    flags = ["-d", source.conninfo(user="guarded"), "--template", create_template(source, ACCOUNTS)]
    passwords = tmp_path / "pgpass"
    passwords.write_text(f"127.0.0.1:{source.port}:postgres:guarded:it's secret\n")
    passwords.chmod(0o600)
    assert_in_actors(tmp_path, "true", *flags, env=os.environ | {"PGPASSFILE": str(passwords)})
    assert_in_actors(tmp_path, "true", *flags, env=os.environ | {"PGPASSWORD": "it's secret"})
    errors = get_error(tmp_path, READERS, *flags, env=os.environ | {"PGPASSWORD": "mistyped"})
    assert "PGPASSWORD" in errors and "mistyped" not in errors


def test_every_connection_uses_the_users_tls_settings(tmp_path):
    server = Server(ssl="on", log_connections="on")
    subprocess.run(["openssl", "req", "-new", "-x509", "-days", "1", "-nodes", "-subj", "/CN=localhost",
                    "-out", "server.crt", "-keyout", "server.key"], cwd=server.data, check=True, capture_output=True)
    shutil.chown(server.data / "server.key", server.data.stat().st_uid)
    with server:
        flags = ["-d", server.conninfo(), "--template", create_template(server, ACCOUNTS)]
        increment = build_psql_command("UPDATE accounts SET balance = balance + 1")
        variables = {"PGSSLMODE": "verify-ca", "PGSSLROOTCERT": str(server.data / "server.crt")}
        run_command("check", *flags, *build_actor_flags(increment, increment), status=0, env=os.environ | variables)
        assert "does not match" in get_error(tmp_path, READERS, *flags,
                                             env=os.environ | variables | {"PGSSLMODE": "verify-full"})
        logins = [line for line in server.log.read_text().splitlines() if "connection authorized" in line]
    assert any("application_name=pgtangle" in line for line in logins)
    assert all("SSL enabled" in line for line in logins)


@pytest.mark.parametrize("first_version, clauses, condition", [
    (14, "ENCODING 'UTF8' LOCALE 'C'", "lower('É') = 'É'"),
    (14, "ENCODING 'UTF8' LOCALE 'C.UTF-8'", "lower('É') = 'é' AND 'B' < 'a'"),
    (14, "ENCODING 'LATIN1' LOCALE 'C'", "octet_length('é') = 1"),
    (15, "LOCALE_PROVIDER icu ICU_LOCALE 'sv'", "'a' < 'B' AND 'z' < 'ä'"),
    (16, "LOCALE_PROVIDER icu ICU_LOCALE 'en' ICU_RULES '&z < b'", "'z' < 'b'"),
    (17, "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'", "lower('É') = 'é'"),
], ids=["c", "libc", "latin1", "icu", "icu-rules", "builtin"])
def test_encoding_and_locale_are_copied(source, tmp_path, request, first_version, clauses, condition):
    if MAJOR_VERSION < first_version:
        pytest.skip(f"needs PostgreSQL {first_version}")
    database = request.node.callspec.id
    source.run_sql(f'CREATE DATABASE "{database}" TEMPLATE template0 {clauses}')
    assert_in_actors(tmp_path, condition, "-d", source.conninfo(database))


def test_a_missing_locale_is_an_error(tmp_path):
    """The source finds its locale through LOCPATH, which the temporary server does not have."""
    with pytest.MonkeyPatch.context() as patch:
        server = Server()
        shutil.copytree("/usr/lib/locale/C.utf8", server.directory / "xx_XX.utf8")
        patch.setenv("LOCPATH", str(server.directory))
        server.start()
    try:
        server.run_sql("CREATE DATABASE localized TEMPLATE template0 LOCALE 'xx_XX.utf8'")
        server.run_sql("ALTER DATABASE postgres SET lc_monetary = 'xx_XX.utf8'")
        errors = get_error(tmp_path, READERS, "-d", server.conninfo("localized"), "--pg-bindir", BINDIR)
        assert "xx_XX.utf8" in errors and "locales-all" in errors
        assert "options=-clc_monetary=" in get_error(tmp_path, READERS, "-d", server.conninfo(), "--pg-bindir", BINDIR)
    finally:
        server.__exit__()


POLICIES = """
    CREATE TABLE notes (tenant name); INSERT INTO notes VALUES ('app'), ('other');
    CREATE TABLE secrets ();
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY own_rows ON notes TO tenants USING (tenant = current_user);
    GRANT SELECT ON notes TO tenants;
"""


def test_actors_run_as_the_user_of_the_dbname_flag(source, tmp_path):
    condition = "session_user = 'app' AND (SELECT count(*) FROM notes) = 1"
    flags = ["-d", source.conninfo(user="app")]
    assert_in_actors(tmp_path, condition, *flags, setup=POLICIES)
    program = build_psql_command(f"DO $$ BEGIN ASSERT {condition}; END $$")
    run_command("check", *flags, "--setup", write_scenario(tmp_path, POLICIES), *build_actor_flags(program, program),
                status=0)


def test_invariants_see_the_schema_of_the_role(source, tmp_path):
    setup = f"CREATE SCHEMA app; {ACCOUNTS}-- @invariant total\nSELECT sum(balance) = 200 FROM accounts;"
    assert_in_actors(tmp_path, "current_schema = 'app'", "-d", source.conninfo(user="app"), setup=setup)


@pytest.mark.parametrize("user", ["postgres", "auditor"])
def test_owners_grants_and_policies_apply_to_the_role_flag(source, tmp_path, user):
    template = create_template(source, POLICIES + 'ALTER TABLE secrets OWNER TO "table owner"')
    flags = ["-d", source.conninfo(user=user), "--template", template]
    assert_in_actors(tmp_path, "(SELECT count(*) FROM notes) = 1 AND NOT has_table_privilege('secrets', 'SELECT')",
                     *flags, "--role", "app")
    assert_in_actors(tmp_path, "has_table_privilege('secrets', 'TRUNCATE')", *flags, "--role", "table owner")


def test_rows_that_a_policy_hides_from_the_dump_are_an_error(source, tmp_path):
    template = create_template(source, POLICIES + "DROP TABLE secrets")
    errors = get_error(tmp_path, READERS, "-d", source.conninfo(user="app"), "--template", template)
    assert "row-level security" in errors and "BYPASSRLS" in errors


def test_postgres_may_be_an_ordinary_role(tmp_path):
    with Server() as server:
        server.run_sql("UPDATE pg_authid SET rolname = 'host admin' WHERE oid = 10")
        server.run_sql("CREATE ROLE postgres LOGIN", user="'host admin'")
        flags = ["-d", server.conninfo(), "--pg-bindir", BINDIR]
        assert_in_actors(tmp_path, "current_user = 'postgres' AND current_setting('is_superuser') = 'off'", *flags)
        assert find_kinds(tmp_path, ACCOUNTS + TRANSFERS, *flags, "--jobs=2") == ["deadlock"]


def test_query_plans_match_the_template(source, tmp_path):
    tables = {"analyzed": 2, "never_analyzed": 2, "skewed": 5000, "bloated": 5000}
    template = create_template(source, "".join(f"""
        CREATE TABLE {name} (id int PRIMARY KEY, state int); CREATE INDEX ON {name} (state);
        INSERT INTO {name} SELECT id, (id = 1)::int FROM generate_series(1, {row_count}) AS id;
    """ for name, row_count in tables.items()) + """
        DELETE FROM bloated WHERE id % 2 = 0;
        ANALYZE analyzed, skewed, bloated;
        CREATE FUNCTION describe_plan(query text) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE plan json;
        BEGIN
            EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
            RETURN concat(plan->0->'Plan'->>'Node Type', ' of ', plan->0->'Plan'->>'Plan Rows');
        END $$""")
    calls = [f"describe_plan('SELECT * FROM {name} WHERE state = {state}')" for name in tables for state in (0, 1)]
    [plans] = source.run_sql(f"SELECT {', '.join(calls)}", dbname=template)
    assert plans[0] == "Seq Scan of 1" and plans[2].startswith("Bitmap")
    assert_in_actors(tmp_path, " AND ".join(f"{call} = '{plan}'" for call, plan in zip(calls, plans)),
                     "-d", source.conninfo(), "--template", template)


def test_event_triggers_of_a_template_see_only_the_scenario(source, tmp_path):
    template = create_template(source, """
        CREATE TABLE ddl_log (tag text);
        CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.ddl_log VALUES (tg_tag); END';
        CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl()""")
    assert_in_actors(tmp_path, "ARRAY(TABLE ddl_log) = '{CREATE TABLE}'", "-d", source.conninfo(),
                     "--template", template, setup="CREATE TABLE t ();")


@pytest.mark.parametrize("setup", ["", "CREATE EXTENSION IF NOT EXISTS citext;", "CREATE EXTENSION citext;"])
def test_extensions_are_created(source, tmp_path, setup):
    database = create_template(source, "CREATE EXTENSION citext; CREATE SCHEMA tools;"
                                       "CREATE EXTENSION ltree SCHEMA tools")
    assert_in_actors(tmp_path, "'A'::citext = 'a' AND tools.nlevel('a.b') = 2", "-d", source.conninfo(database, "app"),
                     setup=setup)


def test_a_finding_that_needs_an_extension_is_exported(source, tmp_path):
    database = create_template(source, "CREATE EXTENSION citext")
    path = write_scenario(tmp_path, "CREATE TABLE names (name citext);\n" + ACCOUNTS + TRANSFERS)
    completed = run_command("check", "-d", source.conninfo(database), "--export=spec", path, status=1)
    assert "permutation" in completed.stdout


def create_template_with_missing_extension(server, sql=""):
    return create_template(server, f"""
        CREATE EXTENSION ltree; {ACCOUNTS} {sql};
        UPDATE pg_extension SET extname = 'absent' WHERE extname = 'ltree'""")


@pytest.mark.parametrize("uses_template", [False, True])
def test_a_missing_extension_is_an_error_only_if_the_scenario_needs_it(source, tmp_path, uses_template):
    database = create_template_with_missing_extension(source)
    flags = ["-d", source.conninfo(database), *(["--template", database] if uses_template else [])]
    assert 'warning: the temporary server lacks these extensions of -d: "absent"' in assert_in_actors(
        tmp_path, "true", *flags).stderr
    for text in ["CREATE TABLE paths (path ltree);\n" + READERS, READERS + "SELECT nlevel('a.b');"]:
        assert "has extensions that are not installed" in get_error(tmp_path, text, *flags)


def test_a_template_that_uses_a_missing_extension_is_an_error(source, tmp_path):
    template = create_template_with_missing_extension(source, "CREATE TABLE paths (path ltree)")
    errors = get_error(tmp_path, READERS, "-d", source.conninfo(), "--template", template)
    assert "--template: could not load" in errors and "has extensions that are not installed" in errors


def test_a_template_that_does_not_exist(source, tmp_path):
    assert '"sh op" does not exist' in get_error(tmp_path, READERS, "-d", source.conninfo(), "--template", "sh op")


def test_a_locked_template_times_out_and_leaves_no_waiter(source, tmp_path):
    template = create_template(source, ACCOUNTS)
    with source.connect(template) as migration:
        migration.execute("BEGIN; LOCK accounts")
        assert "timed out after 3 s (--timeout)" in get_error(tmp_path, READERS, "-d", source.conninfo(), "--template",
                                                              template, "--timeout=3")
        wait_until(lambda: not source.run_sql("SELECT FROM pg_locks WHERE NOT granted"))


@pytest.mark.skipif(MAJOR_VERSION in PACKAGED_VERSIONS,
                    reason="needs a PGTANGLE_TEST_BINDIR of a version without a package")
def test_a_missing_version_names_the_packages(source, tmp_path):
    path = write_scenario(tmp_path, ACCOUNTS + TRANSFERS)
    environment = os.environ | {"PATH": "/usr/bin:/bin"}
    errors = run_pgtangle("check", "-d", source.conninfo(), path, status=2, env=environment).stderr
    assert f"apt-get install postgresql-{MAJOR_VERSION}" in errors and "--pg-bindir" in errors
    other_version = ["--pg-bindir", f"/usr/lib/postgresql/{max(PACKAGED_VERSIONS)}/bin"]
    run_pgtangle("check", "-d", source.conninfo(), *other_version, path, status=1, env=environment)
    assert find_kinds(tmp_path, TRANSFERS, "-d", source.conninfo(), *other_version, "--template",
                      create_template(source, ACCOUNTS)) == ["deadlock"]


def test_a_finding_of_programs_is_saved_with_the_template(source, tmp_path):
    template = create_template(source, ACCOUNTS)
    update = "UPDATE accounts SET balance = 0 WHERE id = {}".format
    programs = build_actor_flags(build_psql_command("BEGIN", update(1), update(2), "COMMIT"),
                                 build_psql_command("BEGIN", update(2), update(1), "COMMIT"))
    saved_path = tmp_path / "saved.sql"
    run_command("check", "-d", source.conninfo(), "--template", template, *programs, "--save", saved_path, status=1)
    assert get_kinds(run_json_report(saved_path)) == ["deadlock"]


def test_findings_in_another_encoding_are_utf8(source, tmp_path):
    source.run_sql("CREATE DATABASE latin2 TEMPLATE template0 ENCODING 'LATIN2' LOCALE 'C'")
    setup = "CREATE TABLE účty (id text PRIMARY KEY, balance int); INSERT INTO účty VALUES ('č1', 1), ('č2', 1);"
    path = write_scenario(tmp_path, setup + TRANSFERS.replace("accounts", "účty").replace("id = ", "id = 'č' || "))
    assert "\"účty\"(id='č1')" in run_command("check", "-d", source.conninfo("latin2"), path, status=1).stdout


def test_the_replay_command_names_the_source_without_its_connection_string(source, tmp_path):
    [finding] = run_json_report("-d", source.conninfo(), write_scenario(tmp_path, ACCOUNTS + TRANSFERS))["findings"]
    assert " -d CONNINFO " in finding["replay"] and str(source.port) not in finding["replay"].replace(str(tmp_path), "")
