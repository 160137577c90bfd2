#include "scenario/guard.h"

#include <string.h>

#include "sql/lexer.h"

/* Limits recursion into nested strings. Real code goes no deeper than a function that creates a function that
 * executes a string. */
constexpr int MAX_STRING_DEPTH = 6;

/* Returns a static description if the statement in tokens [first, end) matches, else nullptr. */
typedef const char *Matcher(const GArray *tokens, int first, int end);

static const char *search_sql(const char *sql, Matcher *match, int depth);

static const char *match_shell(const GArray *tokens, int first, int end)
{
    static const char *const shell = "a shell command";
    const SqlToken *verb = sql_token_get(tokens, first);

    if (sql_token_is(verb, "copy") && (sql_tokens_find_top_level(tokens, first, end, "from program") < end ||
                                       sql_tokens_find_top_level(tokens, first, end, "to program") < end))
        return shell;
    if (sql_tokens_match(tokens, first, "alter system set")) {
        g_autofree char *setting = sql_token_get_value(sql_token_get(tokens, first + 3));

        return g_str_has_suffix(setting, "_command") ? shell : nullptr;
    }
    if (sql_token_in(verb, "create alter") && sql_tokens_match(tokens, first + 1, "foreign table")) {
        for (int i = first; i < end; i++) {
            g_autofree char *name = sql_token_get_value(sql_token_get(tokens, i));

            if (strcmp(name, "program") == 0 && sql_token_get(tokens, i + 1)->kind == SQL_STRING)
                return shell;
        }
    }
    return nullptr;
}

static const char *match_shared_object(const GArray *tokens, int index)
{
    static const struct {
        const char *keywords, *description;
    } objects[] = {
        {"role user group", "a change to a role"},
        {"database", "a change to a database"},
        {"tablespace", "a change to a tablespace"},
        {"subscription", "a change to a subscription"},
        {"system parameter", "a change to the server's settings"},
        {"owned", "a change to all that a role owns"},
    };

    if (sql_tokens_match(tokens, index, "user mapping"))
        return nullptr;
    for (size_t i = 0; i < G_N_ELEMENTS(objects); i++) {
        if (sql_token_in(sql_token_get(tokens, index), objects[i].keywords))
            return objects[i].description;
    }
    return nullptr;
}

static const char *match_privilege_or_label(const GArray *tokens, int first, int end)
{
    int on_index = sql_tokens_find_top_level(tokens, first, end, "on");

    if (on_index == end)
        return "a change to a role";
    /* "ON role TO x" names a table. */
    if (sql_token_in(sql_token_get(tokens, on_index + 2), "to from . ,"))
        return nullptr;
    return match_shared_object(tokens, on_index + 1);
}

static const char *match_cluster_change(const GArray *tokens, int first, int end)
{
    const SqlToken *verb = sql_token_get(tokens, first);

    if (sql_token_in(verb, "create alter drop reassign"))
        return match_shared_object(tokens, first + 1);
    if (sql_token_in(verb, "grant revoke") || sql_tokens_match(tokens, first, "comment on") ||
        sql_tokens_match(tokens, first, "security label"))
        return match_privilege_or_label(tokens, first, end);
    if (sql_token_is(verb, "copy")) {
        int to_index = sql_tokens_find_top_level(tokens, first, end, "to");

        return to_index < end && !sql_token_in(sql_token_get(tokens, to_index + 1), "stdout stdin")
                   ? "COPY to a file on the server"
                   : nullptr;
    }
    for (int i = first; i < end; i++) {
        if (!sql_token_is(sql_token_get(tokens, i + 1), "("))
            continue;
        if (sql_token_in(sql_token_get(tokens, i), "lo_export pg_file_write"))
            return "writing a file on the server";
        if (sql_token_in(sql_token_get(tokens, i),
                         "pg_create_physical_replication_slot pg_create_logical_replication_slot "
                         "pg_drop_replication_slot pg_replication_origin_create"))
            return "a change to replication";
    }
    return nullptr;
}

/* Returns true if the statement may execute its string literals. In other statements they are data. */
static bool strings_may_be_code(const GArray *tokens, int first, int depth)
{
    const SqlToken *verb = sql_token_get(tokens, first);
    int object = first + (sql_tokens_match(tokens, first + 1, "or replace") ? 3 : 1);

    if (depth > 0)
        return !sql_token_in(verb, "raise insert update delete comment");
    return sql_token_is(verb, "do") || (sql_token_is(verb, "create") &&
                                        sql_token_in(sql_token_get(tokens, object), "function procedure"));
}

static const char *search_statement(const GArray *tokens, int first, int end, Matcher *match, int depth)
{
    const char *match_description = match(tokens, first, end);

    if (depth == MAX_STRING_DEPTH || !strings_may_be_code(tokens, first, depth))
        return match_description;
    for (int i = first; i < end && !match_description; i++) {
        if (sql_token_get(tokens, i)->kind == SQL_STRING) {
            g_autofree char *nested_sql = sql_token_get_value(sql_token_get(tokens, i));

            match_description = search_sql(nested_sql, match, depth + 1);
        }
    }
    return match_description;
}

static const char *search_sql(const char *sql, Matcher *match, int depth)
{
    /* Fast path: most of a dump is INSERT statements, which never match. */
    if (depth == 0 && g_ascii_strncasecmp(sql, "insert", strlen("insert")) == 0)
        return nullptr;

    g_autoptr(GArray) tokens = sql_tokenize(sql);
    const char *match_description = nullptr;

    for (int i = 0, first = 0, parentheses = 0; i <= (int)tokens->len && !match_description; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        parentheses += sql_token_is(token, "(") - sql_token_is(token, ")");
        if (token->kind == SQL_END || sql_token_is(token, ";") ||
            (depth > 0 && parentheses == 0 && sql_token_in(token, "begin then else loop"))) {
            match_description = search_statement(tokens, first, i, match, depth);
            first = i + 1;
        }
    }
    return match_description;
}

bool guard_starts_shell(const char *sql)
{
    return (strcasestr(sql, "program") || strcasestr(sql, "_command")) && search_sql(sql, match_shell, 0);
}

const char *guard_find_cluster_change(const char *sql)
{
    return search_sql(sql, match_cluster_change, 0);
}
