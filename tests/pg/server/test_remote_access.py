"""No statement reaches another server, from the temporary server or from a scratch database."""
import subprocess

import pytest

from support.check import run_command, write_scenario
from support.programs import build_actor_flags, build_psql_command
from support.scenario import create_database
from support import BINDIR, find_free_port, parse_json_lines

LOCAL_ACTORS = "-- @actor a\n-- @actor b\nUPDATE orders SET quantity = quantity + 1;\n"
CATCH_ALL = "DO $$ BEGIN {}; EXCEPTION WHEN OTHERS OR query_canceled THEN NULL; END $$"


class RemoteFixture:
    """A remote table, an application database that refers to it, and the application's dump."""

    def __init__(self, server, directory):
        self.server = server
        self.database = create_database(server)
        self.conninfo = server.conninfo(self.database)
        server.run_sql("CREATE TABLE stock AS SELECT 1 AS id", dbname=self.database)
        self.application = create_database(server)
        server.run_sql(f"""
            CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink;
            CREATE SERVER warehouse FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '127.0.0.1', port '{server.port}', dbname '{self.database}');
            CREATE USER MAPPING FOR PUBLIC SERVER warehouse OPTIONS (user 'postgres');
            CREATE FOREIGN TABLE stock (id int) SERVER warehouse;
            CREATE TABLE orders AS SELECT 1 AS quantity;
            CREATE TABLE history (id int) PARTITION BY LIST (id);
            CREATE FOREIGN TABLE archive PARTITION OF history DEFAULT SERVER warehouse;
        """, dbname=self.application)
        self.dump = directory / "dump.sql"
        subprocess.run([BINDIR / "pg_dump", "-d", server.conninfo(self.application), "-f", self.dump], check=True)

    def get_flags(self, location):
        return {"temporary": ["--setup", self.dump],
                "scratch": ["-d", self.server.conninfo(), "--setup", self.dump],
                "template": ["-d", self.server.conninfo(), "--template", self.application]}[location]

    def assert_refused(self, command, *arguments, statement):
        stderr = run_command(command, *arguments, status=2).stderr
        assert "refused a connection to" in stderr and statement in stderr
        assert self.server.run_sql("TABLE stock", dbname=self.database) == [(1,)]
        return stderr


@pytest.fixture(scope="module")
def remote(server, tmp_path_factory):
    return RemoteFixture(server, tmp_path_factory.mktemp("remote"))


every_location = pytest.mark.parametrize("location", ["temporary", "scratch", "template"])
# With -d, stress runs on the user's server, and check on a temporary one.
every_command = pytest.mark.parametrize("command", [["check"], ["stress", "--rounds=3"]], ids=["check", "stress"])


def write_actor(directory, statement, name="scenario.sql"):
    return write_scenario(directory, f"-- @allow error\n-- @actor a\n{statement};\n-- @actor b\nSELECT 1;\n", name)


@every_location
@every_command
def test_a_dump_with_foreign_tables_loads(remote, tmp_path, location, command):
    run_command(*command, *remote.get_flags(location), write_scenario(tmp_path, LOCAL_ACTORS), status=0)


@every_location
@pytest.mark.parametrize("command", [["check"], ["replay", "--schedule=a,b"], ["stress", "--rounds=3"]],
                         ids=lambda command: command[0])
def test_a_foreign_table_is_not_written(remote, tmp_path, location, command):
    stderr = remote.assert_refused(*command, *remote.get_flags(location), write_actor(tmp_path, "DELETE FROM stock"),
                                   statement="DELETE FROM stock")
    assert (f"127.0.0.1:{remote.server.port}" in stderr) == (location == "temporary" or command[0] != "stress")


@every_location
@every_command
@pytest.mark.parametrize("statement", [
    "DELETE FROM stock", "PERFORM dblink_exec('{}', 'DELETE FROM stock')", "PERFORM dblink_connect_u('{}')",
    "PERFORM * FROM dblink('{}', 'DELETE FROM stock RETURNING id') AS deleted (id int)"])
def test_a_handled_error_is_not_a_pass(remote, tmp_path, location, command, statement):
    path = write_actor(tmp_path, CATCH_ALL.format(statement.format(remote.conninfo)))
    remote.assert_refused(*command, *remote.get_flags(location), path, statement=statement[:16])


@every_location
def test_a_program_that_ignores_the_error_does_not_pass(remote, location):
    actor = build_psql_command("DELETE FROM stock") + "; true"
    remote.assert_refused("check", *remote.get_flags(location), *build_actor_flags(actor, actor),
                          statement="DELETE FROM stock")


@every_command
@pytest.mark.parametrize("uses_existing_server", [False, True])
def test_a_setup_cannot_install_and_use_dblink(remote, tmp_path, command, uses_existing_server):
    setup = CATCH_ALL.format(f"CREATE EXTENSION dblink; PERFORM dblink_exec('{remote.conninfo} password=hunter2', "
                             "'DELETE FROM stock')")
    flags = ["-d", remote.server.conninfo()] if uses_existing_server else []
    path = write_scenario(tmp_path, f"{setup};\n-- @actor a\n-- @actor b\nSELECT 1;\n")
    assert "hunter2" not in remote.assert_refused(*command, *flags, path, statement="dblink_exec")


def test_unix_sockets_and_closed_ports_are_refused(remote, tmp_path):
    port = find_free_port()
    for conninfo, destination in [(f"host={remote.server.directory} port={remote.server.port}", ".s.PGSQL."),
                                  (f"host=127.0.0.1 port={port}", f"127.0.0.1:{port}")]:
        path = write_actor(tmp_path, f"SELECT dblink_connect('{conninfo}')")
        assert destination in remote.assert_refused("check", "--setup", remote.dump, path, statement="dblink_connect")


def test_copy_program_is_confined(remote):
    actor = build_psql_command(
        f"COPY orders TO PROGRAM $${BINDIR}/psql '{remote.conninfo}' -c 'DELETE FROM stock'; true$$")
    remote.assert_refused("check", "--setup", remote.dump, *build_actor_flags(actor, actor),
                          statement="COPY orders TO PROGRAM")


def test_a_subscription_loads_and_does_not_connect(remote, tmp_path):
    subscription = f"CREATE SUBSCRIPTION feed CONNECTION '{remote.conninfo}' PUBLICATION changes"
    source = create_database(remote.server)
    remote.server.run_sql(f"{subscription} WITH (connect = false)", dbname=source)
    dump = tmp_path / "dump.sql"
    subprocess.run([BINDIR / "pg_dump", "-d", remote.server.conninfo(source), "-f", dump], check=True)
    assert "CREATE SUBSCRIPTION" in dump.read_text()
    scenario_path = write_actor(tmp_path, "SELECT 1")
    run_command("check", "--setup", dump, scenario_path, status=0)
    remote.assert_refused("check", "--setup", write_scenario(tmp_path, subscription, "setup.sql"), scenario_path,
                          statement="CREATE SUBSCRIPTION feed")


def test_other_scenarios_keep_their_verdict(remote, tmp_path):
    paths = [write_actor(tmp_path, "DELETE FROM stock", "first.sql"),
             write_scenario(tmp_path, LOCAL_ACTORS, "second.sql")]
    output = run_command("check", "--format=json", "--setup", remote.dump, *paths, status=2).stdout
    assert parse_json_lines(output)[-1]["verdict"] == "pass"


def test_an_ordinary_role_cannot_disable_remote_access(remote, tmp_path):
    server = remote.server
    server.run_sql("CREATE ROLE remote_tester LOGIN CREATEDB")
    with_dblink, with_installer = (create_database(server, owner="remote_tester") for _ in range(2))
    server.run_sql("CREATE EXTENSION dblink", dbname=with_dblink)
    server.run_sql("CREATE PROCEDURE install_extension() SECURITY DEFINER LANGUAGE sql AS 'CREATE EXTENSION dblink'",
                   dbname=with_installer)
    for template, setup in [(with_dblink, ""), (with_installer, "CALL install_extension();\n")]:
        path = write_scenario(tmp_path, setup + "-- @actor a\n-- @actor b\nSELECT 1;\n")
        stderr = run_command("stress", "-d", server.conninfo(user="remote_tester"), "--template", template, path,
                             status=2).stderr
        assert '"dblink' in stderr and "only a superuser can disable it" in stderr
