#include <fcntl.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "pg/connection/query.h"
#include "scenario/scenario.h"

#define ACTORS "-- @actor a\n-- @actor b\n"

static char *directory; /* shared by all tests, because the fuzzers load thousands of files */

static Scenario *load_text(const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    /* The file is overwritten in place, which is much faster than creating it. */
    int descriptor = open(path, O_WRONLY | O_CREAT, 0600);
    gssize length = (gssize)strlen(text);

    g_assert_cmpint(write(descriptor, text, length), ==, length);
    g_assert_no_errno(ftruncate(descriptor, length));
    close(descriptor);
    return scenario_load(path, nullptr, error);
}

static void remove_file(const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);

    g_remove(path);
}

static ScriptCursor *create_actor_cursor(const Scenario *scenario, int index)
{
    const ScenarioActor *actor = scenario->actors->pdata[index];

    return script_cursor_new(actor->script, nullptr, actor->variables);
}

static void report_row(ScriptCursor *cursor, const char *value)
{
    g_autoptr(PGresult) result = PQmakeEmptyPGresult(nullptr, PGRES_TUPLES_OK);

    PQsetResultAttrs(result, 1, &(PGresAttDesc){.name = "v"});
    PQsetvalue(result, 0, 0, (char *)value, (int)strlen(value));
    script_cursor_report_result(cursor, result);
}

static void report_failure(ScriptCursor *cursor)
{
    g_autoptr(PGresult) result = PQmakeEmptyPGresult(nullptr, PGRES_FATAL_ERROR);

    script_cursor_report_result(cursor, result);
}

static void test_cursor_copy_repeats_statements(void)
{
    g_autoptr(Scenario) scenario =
        load_text("s.sql", ACTORS "SELECT v \\gset\n\\if :v\nSELECT 1;\n\\else\nSELECT 2;\n\\endif", nullptr);
    g_autoptr(ScriptCursor) first = create_actor_cursor(scenario, 0);
    g_autoptr(ScriptCursor) copy = script_cursor_copy(first);

    g_assert_cmpint(script_cursor_next(first)->index, ==, 0);
    report_row(first, "t");
    g_assert_cmpstr(script_cursor_next(first)->sql, ==, "SELECT 1");
    g_assert_null(script_cursor_next(first));
    g_assert_null(g_hash_table_lookup(script_cursor_get_variables(copy), "v"));
    g_assert_cmpint(script_cursor_next(copy)->index, ==, 0);
    report_row(copy, "f");
    g_assert_cmpint(script_cursor_next(copy)->index, ==, 2);
}

static void test_failed_commit_undoes_gset(void)
{
    g_autoptr(Scenario) scenario =
        load_text("s.sql", ACTORS "\\set v 1\nSELECT v \\gset\nSELECT :v, :ERROR", nullptr);
    g_autoptr(ScriptCursor) cursor = create_actor_cursor(scenario, 0);

    script_cursor_next(cursor);
    report_row(cursor, "2");
    report_failure(cursor);
    g_assert_cmpstr(script_cursor_next(cursor)->sql, ==, "SELECT 1, true");
}

static void test_seek_step(void)
{
    g_autoptr(Scenario) scenario = load_text(
        "s.spec", "session a step one { a; b; c } step two { d } teardown { e } session b step x { x }",
        nullptr);
    g_autoptr(ScriptCursor) cursor = create_actor_cursor(scenario, 0);

    script_cursor_seek_step(cursor, "two");
    g_assert_cmpstr(script_cursor_next(cursor)->sql, ==, "d");
    script_cursor_seek_step(cursor, "one");
    g_assert_cmpstr(script_cursor_next(cursor)->sql, ==, "a");
    report_failure(cursor);
    g_assert_cmpstr(script_cursor_next(cursor)->sql, ==, "d");
    script_cursor_seek_step(cursor, nullptr);
    g_assert_cmpstr(script_cursor_next(cursor)->sql, ==, "e");
}

static void run_with_random_results(const Scenario *scenario, int actor, GRand *random)
{
    const Script *script = ((ScenarioActor *)scenario->actors->pdata[actor])->script;
    g_autoptr(ScriptCursor) cursor = create_actor_cursor(scenario, actor);
    int last_index = 0;

    for (const Statement *statement; (statement = script_cursor_next(cursor));) {
        g_assert_cmpint(statement->index, >=, last_index);
        g_assert_cmpint(statement->index, <, script_get_statement_count(script));
        g_assert_cmpint(statement->location.line, >, 0);
        g_assert_cmpstr(statement->sql, !=, "");
        last_index = statement->index;
        if (g_rand_boolean(random))
            report_row(cursor, g_rand_boolean(random) ? "t" : "a; :v '");
        else
            report_failure(cursor);
    }
}

static void mutate_text(GString *text, GStrv fragments, GRand *random)
{
    int position = g_rand_int_range(random, 0, (int)text->len + 1);
    int erase_length = g_rand_int_range(random, 0, 12);

    if (g_rand_int_range(random, 0, 4) == 0)
        g_string_erase(text, position, MIN(erase_length, (int)text->len - position));
    else if (g_rand_int_range(random, 0, 12) == 0)
        g_string_truncate(text, position);
    else
        g_string_insert(text, position,
                        fragments[g_rand_int_range(random, 0, (int)g_strv_length(fragments))]);
}

/* Every mutation of `original` must either load and run to its end, or fail with a location and a hint. */
static void fuzz_parser(const char *name, const char *original)
{
    g_auto(GStrv) fragments = g_strsplit(
        "\n|\r|;|'|\"|$$|/*|--|(|)|{|}|#|:|\\|\\\\|\\;|\\:|\xff|\xc2|\xc2\xa0|:v|:'v'|:{?|`|=|*|,|@| notices "
        "1|"
        " step s {}| session | permutation |\\g\n|\\gset\n|\\q\n|\n\\if :v\n|\n\\else\n|\n\\endif\n|"
        "\n\\if :v\n;\\endif\n|\\set v '\\|\\set v ;:v\n|\\copy |\\copy t from stdin\n|\n\\.\n|\n-- @actor "
        "c\n|"
        "\n-- @invariant\n|\\ir s.sql\n| begin atomic | end | program |\n#:\n",
        "|", -1);
    GRand *random = g_rand_new_with_seed(20);
    int round_count = g_test_thorough() ? 500000 : 4000, loaded_count = 0;

    for (int round = 0; round < round_count; round++) {
        g_autoptr(GString) text = g_string_new(original);
        g_autoptr(GError) error = nullptr;
        SourceLocation location;
        const char *change;

        for (int count = g_rand_int_range(random, 1, 5); count > 0; count--)
            mutate_text(text, fragments, random);

        g_autoptr(Scenario) scenario = load_text(name, text->str, &error);

        if (!scenario) {
            g_assert_nonnull(strstr(error->message, name));
            g_assert_nonnull(strstr(error->message, "\nHINT: "));
            continue;
        }
        loaded_count++;
        scenario_find_cluster_change(scenario, &location, &change);
        for (unsigned actor = 0; actor < scenario->actors->len; actor++)
            run_with_random_results(scenario, (int)actor, random);
    }
    g_assert_cmpint(loaded_count, >, round_count / 10);
    g_rand_free(random);
}

static void test_fuzz_sql(void)
{
    fuzz_parser(
        "s.sql",
        "COPY t FROM stdin;\n1\n\\.\nDO $$BEGIN EXECUTE 'x'; END$$;\n-- @retry 2\n-- @allow stuck\n"
        "-- @invariant i\nSELECT true;\n-- @actor a v='t'\n-- @actor b\n\\set w :v 'x\\n'\n"
        "SELECT (v) \\gset\n\\if :v\nSELECT :'w' \\; SELECT :v;\n\\elif :w\nSELECT 2 /* c */;\n\\else\n"
        "SELECT\n\\unset v\n3;\n\\endif\nSELECT 4");
}

static void test_fuzz_spec(void)
{
    fuzz_parser("s.spec",
                "# invariant: SELECT true\nsetup { SELECT 1; SELECT $$;$$ }\nteardown { SELECT 2 }\n"
                "session \"a\" setup { BEGIN }\nstep a1 { SELECT 'x'; SELECT (3) }\nteardown { COMMIT }\n"
                "session b step b1 { SELECT 4; }\npermutation a1(*) b1(a1 notices 1, a1)\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/scenario/cursor-copy", test_cursor_copy_repeats_statements);
    g_test_add_func("/scenario/failed-commit", test_failed_commit_undoes_gset);
    g_test_add_func("/scenario/seek-step", test_seek_step);
    g_test_add_func("/scenario/fuzz-sql", test_fuzz_sql);
    g_test_add_func("/scenario/fuzz-spec", test_fuzz_spec);
    directory = g_dir_make_tmp("test-scenario-XXXXXX", nullptr);

    int status = g_test_run();
    remove_file("s.sql");
    remove_file("s.spec");
    g_remove(directory);
    g_free(directory);
    return status;
}
