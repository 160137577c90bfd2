#include "command/check/export/fixture.h"

#include "command/check/export/block.h"
#include "engine/sandbox/setup.h"
#include "sql/lexer.h"

#define DROPPED_KINDS "table view sequence type domain schema function procedure extension role user"

/* Settings that apply only to new connections. isolationtester opens all of its connections before the setup.
 */
#define CONNECTION_SETTING_PATTERN "\\balter\\s+(system|(database|role|user)\\s+\\S+)\\s+set\\b"

static char *copy_token_range(const GArray *tokens, int first, int last)
{
    const SqlToken *start = sql_token_get(tokens, first), *end = sql_token_get(tokens, last);

    return g_strndup(start->start, end->start + end->length - start->start);
}

/* Returns the index of the last token of the name at `first`. A routine's name includes its arguments, unless
 * they have defaults, which DROP does not accept. */
static int find_name_end(const GArray *tokens, int first, bool is_routine)
{
    int last = first;

    while (sql_token_is(sql_token_get(tokens, last + 1), "."))
        last += 2;

    int closing = is_routine ? sql_tokens_find_closing_bracket(tokens, last + 1) : last;

    for (int i = last + 1; i < closing; i++) {
        if (sql_token_in(sql_token_get(tokens, i), "default ="))
            return last;
    }
    return MIN(closing, (int)tokens->len - 1);
}

void fixture_record_creation(Fixture *fixture, const char *sql)
{
    if (g_ascii_strncasecmp(sql, "create", strlen("create")) != 0)
        return;

    g_autoptr(GArray) tokens = sql_tokenize(sql);
    int first = 1 + sql_token_is(sql_token_get(tokens, 1), "unlogged");
    int last = first + sql_token_in(sql_token_get(tokens, first), "materialized foreign");
    const SqlToken *kind = sql_token_get(tokens, last), *next = sql_token_get(tokens, last + 1);

    if (!sql_token_in(kind, DROPPED_KINDS) || !sql_token_is_name(next) ||
        sql_token_in(next, "if authorization mapping") ||
        (sql_token_is(kind, "schema") && sql_token_is(next, "public")))
        return;

    g_autofree char *object_type = copy_token_range(tokens, first, last),
                    *uppercase_type = g_ascii_strup(object_type, -1);
    g_autofree char *original_name = copy_token_range(
        tokens, last + 1, find_name_end(tokens, last + 1, sql_token_in(kind, "function procedure")));
    g_autofree char *name = block_escape_sql(original_name, true, (SourceLocation){"", 0}, nullptr);

    if (!name)
        return;

    g_ptr_array_add(fixture->drops,
                    sql_token_in(kind, "role user")
                        ? g_strdup_printf("DROP OWNED BY %s; DROP ROLE %s", name, name)
                        : g_strdup_printf("DROP %s IF EXISTS %s CASCADE", uppercase_type, name));
}

static bool add_statement(Fixture *fixture, const Statement *statement, GString *block, GError **error)
{
    g_autofree char *insert = nullptr;
    g_autofree char *sql = nullptr;

    if (g_regex_match_simple(CONNECTION_SETTING_PATTERN, statement->sql, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return error_set_at_location(
            error, statement->location, "SET it at the top of each actor",
            "isolationtester connects before the setup, so this setting would come too late");
    if (statement->copy_data) {
        insert =
            block_convert_copy_to_insert(statement->sql, statement->copy_data, statement->location, error);
        if (!insert)
            return false;
    }
    sql = block_escape_sql(insert ? insert : statement->sql, false, statement->location, error);
    if (!sql)
        return false;
    fixture_record_creation(fixture, statement->sql);
    if (*sql)
        g_string_append_printf(block, "%s%s;", block->len ? "\n  " : "", sql);
    if (!statement->shares_message_with_next && block->len > 0) {
        g_ptr_array_add(fixture->setups, g_strdup(block->str));
        g_string_truncate(block, 0);
    }
    return true;
}

static bool add_invariant(Fixture *fixture, const ScenarioInvariant *invariant, GHashTable *variables,
                          GError **error)
{
    g_autoptr(ScriptCursor) cursor = script_cursor_new(invariant->script, variables, nullptr);
    const Statement *statement = script_cursor_next(cursor);
    char *sql = block_escape_sql(statement ? statement->sql : "", true, invariant->location, error);

    g_ptr_array_add(fixture->invariants, sql);
    return sql != nullptr;
}

bool fixture_build(Fixture *fixture, const Scenario *scenario, const ServerOptions *server_options,
                   gint64 deadline, GError **error)
{
    g_autoptr(Server) server = server_open(server_options, error);
    g_autofree char *database = server ? server_create_database(server, nullptr, error) : nullptr;
    g_autoptr(PGconn) connection = database && setup_copy_source(scenario, server, database, deadline, error)
                                       ? server_connect(server, database, nullptr, error)
                                       : nullptr;
    g_autoptr(GArray) statements = nullptr;
    g_autoptr(GHashTable) variables =
        connection ? setup_run_recording(scenario, connection, deadline, &statements, error) : nullptr;
    g_autoptr(GString) block = g_string_new(nullptr);
    bool succeeded = variables != nullptr;

    *fixture = (Fixture){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
                         g_ptr_array_new_with_free_func(g_free)};
    for (guint i = 0; succeeded && i < statements->len; i++)
        succeeded = add_statement(fixture, &g_array_index(statements, Statement, i), block, error);
    for (guint i = 0; succeeded && i < scenario->invariants->len; i++)
        succeeded = add_invariant(fixture, scenario->invariants->pdata[i], variables, error);
    return succeeded;
}

void fixture_clear(Fixture *fixture)
{
    g_clear_pointer(&fixture->setups, g_ptr_array_unref);
    g_clear_pointer(&fixture->invariants, g_ptr_array_unref);
    g_clear_pointer(&fixture->drops, g_ptr_array_unref);
}
