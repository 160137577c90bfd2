"""--migration-command with real migration tools. "Traffic" is the application's actors, which run concurrently."""
import sys

import pytest

from support.programs import build_actor_flags, build_psql_command

TRAFFIC = """
    CREATE TABLE items (id serial PRIMARY KEY, name text NOT NULL, stock int NOT NULL);
    INSERT INTO items (name, stock) VALUES ('pen', 5), ('ink', 2);
    -- @actor sale
    UPDATE items SET stock = stock - 1 WHERE id = 1;
"""


def check_command(workspace, command):
    workspace.write("traffic.sql", TRAFFIC)
    report = workspace.run_json("traffic.sql", "--migration-command", command, setup=())
    assert report["complete"], report
    return report


def get_causes(report):
    return sorted(finding["cause"] for finding in report["findings"])


def get_files(finding):
    return {location["file"] for location in finding["locations"]}


def write_django_project(workspace):
    (workspace.directory / "shop/migrations").mkdir(parents=True)
    workspace.write("shop/migrations/__init__.py", "")
    workspace.write("settings.py", """
        import os
        SECRET_KEY = "test"
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"],
                                 "OPTIONS": {"options": "-c lock_timeout=2s"}}}
    """)
    workspace.write("shop/migrations/0001_index.py", """
        from django.db import migrations, models

        class Migration(migrations.Migration):
            operations = [
                migrations.SeparateDatabaseAndState(state_operations=[migrations.CreateModel(
                    "Item", [("id", models.AutoField(primary_key=True)), ("name", models.TextField())],
                    options={"db_table": "items"})]),
                migrations.AddIndex("Item", models.Index(fields=["name"], name="items_name")),
            ]
    """)
    return f"{sys.executable} -m django migrate --settings settings --skip-checks"


def test_django_index(workspace):
    [finding] = check_command(workspace, write_django_project(workspace))["findings"]
    assert finding["cause"] == "long_lock"
    assert {"file": "shop/migrations/0001_index.py", "line": 4, "function": "Migration"} in finding["locations"]


def test_rails_backfill_in_the_transaction_of_its_column(workspace):
    (workspace.directory / "migrate").mkdir()
    workspace.write("migrate/1_add_price.rb", """
        class AddPrice < ActiveRecord::Migration[6.1]
          class Item < ActiveRecord::Base; end

          def change
            execute "SET lock_timeout = '2s'"
            add_column :items, :price, :integer
            Item.in_batches.update_all(price: 0)
          end
        end
    """)
    workspace.write("migrate.rb", """
        require "active_record"
        ActiveRecord::Base.establish_connection(ENV["DATABASE_URL"])
        ActiveRecord::MigrationContext.new("migrate", ActiveRecord::SchemaMigration).migrate
    """)
    [finding] = check_command(workspace, "ruby migrate.rb")["findings"]
    assert finding["cause"] == "long_lock"
    assert {"migrate/1_add_price.rb", "traffic.sql"} <= get_files(finding)


def test_alembic_column_without_a_timeout(workspace):
    (workspace.directory / "versions").mkdir()
    workspace.write("alembic.ini", "[alembic]\nscript_location = .\n")
    workspace.write("env.py", """
        import sqlalchemy
        from alembic import context
        with sqlalchemy.create_engine("postgresql://").connect() as connection:
            context.configure(connection=connection)
            with context.begin_transaction():
                context.run_migrations()
    """)
    workspace.write("versions/add_price.py", """
        import sqlalchemy
        from alembic import op
        revision = "1"
        down_revision = None

        def upgrade():
            op.add_column("items", sqlalchemy.Column("price", sqlalchemy.Integer))
    """)
    [finding] = check_command(workspace, f"{sys.executable} -m alembic upgrade head")["findings"]
    assert finding["cause"] == "lock_queue"
    assert "versions/add_price.py" in get_files(finding)


def test_knex_scans_only_its_own_tables(workspace):
    (workspace.directory / "migrations").mkdir()
    workspace.write("migrations/1_add_price.js", """
        exports.up = async knex => {
          await knex.raw("SET LOCAL lock_timeout = '2s'");
          await knex.schema.alterTable('items', table => table.integer('price'));
        };
        exports.down = async () => {};
    """)
    command = workspace.write_node("""
        const knex = require('knex')({client: 'pg', connection: process.env.DATABASE_URL});
        knex.migrate.latest().finally(() => knex.destroy());
    """)
    assert check_command(workspace, command)["verdict"] == "pass"


def test_statements_of_one_query_share_their_locks(workspace):
    command = build_psql_command(
        "SET lock_timeout = '2s'; ALTER TABLE items ADD CONSTRAINT known CHECK (name <> '') NOT VALID;"
        "ALTER TABLE items VALIDATE CONSTRAINT known")
    assert get_causes(check_command(workspace, command)) == ["long_lock"]


def test_program_as_traffic(workspace):
    workspace.write("migration.sql", "ALTER TABLE accounts RENAME COLUMN balance TO cents;")
    report = workspace.run_json("--migration", "migration.sql",
                                *build_actor_flags(build_psql_command("SELECT balance FROM accounts")))
    assert get_causes(report) == ["lock_queue", "schema_change"]


@pytest.mark.parametrize("command, message", [("true", "never connects to the database"),
                                              (build_psql_command("SELECT 1"), "changes nothing"),
                                              (build_psql_command("DROP TABLE missing"), "fails without any traffic")])
def test_command_that_migrates_nothing_is_refused(workspace, command, message):
    workspace.write("traffic.sql", TRAFFIC)
    assert message in workspace.expect_error("traffic.sql", "--migration-command", command, setup=())
