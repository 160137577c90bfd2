"""The hooks report the application's frame for each statement, and do not change what a program does."""
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.programs import build_actor_flags, build_psql_command, install_node_modules

PROGRAMS = Path(__file__).parent / "programs"
# Matches 'FUNCTION:NAME', the SQL literal that identifies each statement in the files of programs/.
MARKER = re.compile(r"'(?!node:)(\w+):(\w+)")


def run_to_finding(workspace, command):
    """Returns a finding whose timeline has a whole run of `command`."""
    workspace.write_schema("CREATE TABLE markers (name text); CREATE TABLE others (id int);")
    report = workspace.run_json(*build_actor_flags(command, build_psql_command("INSERT INTO others VALUES (1)")),
                                "--invariant", "SELECT count(*) = 0 FROM markers")
    [finding] = report["findings"]
    return finding


@pytest.mark.parametrize("interpreter, name", [
    (sys.executable, "python_drivers.py"), ("node", "node_drivers.mjs"), ("ruby", "ruby_drivers.rb")])
def test_each_statement_has_its_line(workspace, interpreter, name):
    shutil.copy(PROGRAMS / name, workspace.directory)
    if interpreter == "node":
        (workspace.directory / "node_modules").symlink_to(install_node_modules())
    lines = (PROGRAMS / name).read_text().splitlines()
    expected = {(match[0], f"{name}:{number}") for number, line in enumerate(lines[1:], 2)
                if (match := MARKER.search(line))}

    finding = run_to_finding(workspace, f"{interpreter} {name}")

    assert {(match[0], row["place"]) for row in finding["timeline"] if (match := MARKER.search(row["sql"]))} == expected


def list_marker_functions(finding):
    return [row["function"] for row in finding["timeline"] if "markers" in row["sql"]]


def test_django_reports_the_caller_of_an_async_query(workspace):
    command = workspace.write_python("""\
        import asyncio
        import django, psycopg2
        from asgiref.sync import sync_to_async
        from django.conf import settings
        from django.db import models
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "any"}})
        django.setup()

        class Marker(models.Model):
            name = models.TextField(primary_key=True)

            class Meta:
                app_label, db_table = "shop", "markers"

        def create_marker():
            Marker.objects.create(name="sync")

        async def create_marker_later():
            await sync_to_async(Marker.objects.create)(name="async")

        create_marker()
        asyncio.run(create_marker_later())
    """)

    assert list_marker_functions(run_to_finding(workspace, command)) == ["create_marker", "create_marker_later"]


@pytest.mark.parametrize("compile_module", [
    "vm.compileFunction(source, ['module', 'exports', 'require'], { filename })",
    "new vm.Script(`({run:function(module,exports,require){${source}\\n}});`, { filename }).runInThisContext().run",
], ids=["function", "wrapper"])
def test_a_driver_may_be_loaded_as_jest_does(workspace, compile_module):
    command = workspace.write_node(f"""\
        const vm = require('node:vm');
        const filename = require.resolve('pg/lib/client.js');
        const source = require('node:fs').readFileSync(filename, 'utf8');
        const loaded = {{}};
        {compile_module}(loaded, {{}}, require('node:module').createRequire(filename));
        async function addMarker(client) {{
          await client.connect();
          await client.query("INSERT INTO markers VALUES ('jest')");
          await client.end();
        }}
        addMarker(new loaded.exports());
    """)

    assert list_marker_functions(run_to_finding(workspace, command)) == ["addMarker"]


def test_existing_startup_options_keep_their_effect(workspace):
    (workspace.directory / "site").mkdir()
    workspace.write("site/sitecustomize.py", "origin = 'python'")
    workspace.write("own.cjs", "globalThis.origin = 'node';")
    workspace.write("own.rb", "ORIGIN = 'ruby'")
    workspace.variables |= {"PYTHONPATH": "site", "NODE_OPTIONS": "--require ./own.cjs", "RUBYOPT": "-r./own.rb"}
    python = "import sys, sitecustomize; print(sitecustomize.origin, any('hooks-' in entry for entry in sys.path))"
    command = f"""{sys.executable} -c "{python}"; node -p origin; ruby -e 'puts ORIGIN'; exit 1"""

    errors = workspace.expect_error(*build_actor_flags("true", "true"), "--setup-command", command)

    assert ":\npython False\nnode\nruby\nHINT" in errors


def test_another_server_receives_no_hook_message(workspace, server):
    python = workspace.write_python("""\
        import asyncio, sys, asyncpg, psycopg, psycopg2
        async def query():
            await (await asyncpg.connect(sys.argv[1])).execute("SELECT 1")
        psycopg2.connect(sys.argv[1]).cursor().execute("SELECT 1")
        psycopg.connect(sys.argv[1]).execute("SELECT 1")
        asyncio.run(query())
    """)
    node = workspace.write_node("""\
        const pool = new (require('pg').Pool)({ connectionString: process.argv[2] });
        const sql = require('postgres').default(process.argv[2]);
        Promise.all([pool.query('SELECT 1'), sql`SELECT 1`]).then(() => process.exit(0));
    """)
    ruby = """ruby -rpg -e 'PG.connect(ARGV[0]).exec("SELECT 1")'"""
    url = f"postgresql://postgres@127.0.0.1:{server.port}/postgres"

    workspace.run(*build_actor_flags(build_psql_command("SELECT 1"), build_psql_command("SELECT 1")), "--allow-connect",
                  f"127.0.0.1:{server.port}",
                  "--setup-command", " && ".join(f"{command} {url}" for command in (python, node, ruby)), status=0)
