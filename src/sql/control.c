#include "sql/control.h"

#include <string.h>

#include "sql/lexer.h"

/* Assumed for a timeout whose value is an expression. It is long enough that the scheduler runs another
 * actor instead of waiting for it to expire. */
constexpr int ASSUMED_TIMEOUT_MS = 1000;

static const char *const level_names[] = {"", "read committed", "repeatable read", "serializable", "unknown"};

Isolation isolation_parse(const char *name)
{
    g_autofree char *spaced = g_strdelimit(g_ascii_strdown(name, -1), "-_", ' ');

    for (Isolation level = ISOLATION_READ_COMMITTED; level <= ISOLATION_SERIALIZABLE; level++) {
        if (strcmp(spaced, level_names[level]) == 0)
            return level;
    }
    return strcmp(spaced, "read uncommitted") == 0 ? ISOLATION_READ_COMMITTED : ISOLATION_UNKNOWN;
}

const char *isolation_get_name(Isolation isolation)
{
    return level_names[isolation];
}

int control_parse_duration(const char *value)
{
    char *unit = nullptr;
    double amount = g_ascii_strtod(value, &unit);

    if (unit == value)
        return ASSUMED_TIMEOUT_MS;
    unit += strspn(unit, " ");
    amount *= !*unit || g_str_has_prefix(unit, "ms") || *unit == 'u' ? 1 : *unit == 's' ? 1000 : 60000;
    return (int)MIN(amount, G_MAXINT);
}

/* Returns true if the token at `index` names `setting`, after SET or as the first argument of
 * set_config(). */
static bool assigns_setting(const GArray *tokens, int index, const char *setting)
{
    const SqlToken *token = sql_token_get(tokens, index);

    if (token->length > strlen(setting) + 2 || !sql_token_in(sql_token_get(tokens, index + 1), "= to ,") ||
        sql_token_is(sql_token_get(tokens, index - 2), "current_setting"))
        return false;

    g_autofree char *name = sql_token_get_value(token);
    return g_ascii_strcasecmp(name, setting) == 0;
}

/* Returns the index of the isolation level that the statement specifies, or -1. *count receives its number
 * of tokens. */
static int find_isolation_level(const GArray *tokens, int *count, bool *is_default)
{
    for (int i = 0; i < (int)tokens->len; i++) {
        *is_default = assigns_setting(tokens, i, "default_transaction_isolation");
        *count = 1;
        if (*is_default || assigns_setting(tokens, i, "transaction_isolation"))
            return i + 2;
        if (sql_tokens_match(tokens, i, "isolation level") &&
            sql_token_get(tokens, i + 2)->kind == SQL_WORD) {
            *is_default = sql_tokens_find(tokens, "session characteristics") >= 0;
            *count += !sql_token_is(sql_token_get(tokens, i + 2), "serializable");
            return i + 2;
        }
    }
    return -1;
}

void control_read_settings(Control *control, const GArray *tokens)
{
    int count = 0;
    bool is_default = false;
    int level = find_isolation_level(tokens, &count, &is_default);

    if (level >= 0) {
        g_autofree char *first = sql_token_get_value(sql_token_get(tokens, level));
        g_autofree char *last = sql_token_get_value(sql_token_get(tokens, level + count - 1));
        g_autofree char *name = g_strjoin(" ", first, count > 1 ? last : nullptr, nullptr);

        control->isolation = control->kind == CONTROL_NONE ? ISOLATION_UNKNOWN : isolation_parse(name);
        control->sets_default_isolation = is_default;
    }
    for (int i = 0; i < (int)tokens->len; i++) {
        if (assigns_setting(tokens, i, "lock_timeout") || assigns_setting(tokens, i, "statement_timeout") ||
            assigns_setting(tokens, i, "transaction_timeout")) {
            g_autofree char *value = sql_token_get_value(sql_token_get(tokens, i + 2));

            control->timeout_ms = strcmp(value, "default") == 0 ? 0 : control_parse_duration(value);
        }
    }
}

static ControlKind read_kind(const GArray *tokens)
{
    const SqlToken *first = sql_token_get(tokens, 0);

    if (sql_token_is(sql_token_get(tokens, 1), "prepared") ||
        sql_tokens_match(tokens, 0, "set transaction snapshot"))
        return CONTROL_NONE;
    if (sql_token_in(first, "begin start"))
        return CONTROL_BEGIN;
    if (sql_token_in(first, "commit end"))
        return CONTROL_COMMIT;
    if (sql_token_in(first, "rollback abort"))
        return sql_tokens_find(tokens, "to") >= 0 ? CONTROL_ROLLBACK_TO : CONTROL_ROLLBACK;
    if (sql_tokens_match(tokens, 0, "set constraints"))
        return CONTROL_SET_CONSTRAINTS;
    if (sql_token_is(first, "lock"))
        return CONTROL_LOCK;
    if (first->kind == SQL_END ||
        sql_token_in(first, "set reset show savepoint release listen unlisten notify"))
        return CONTROL_SESSION;
    return CONTROL_NONE;
}

Control control_read(const GArray *tokens)
{
    Control control = {.kind = read_kind(tokens)};

    control.resets_settings = sql_tokens_match(tokens, 0, "reset all") ||
                              sql_tokens_match(tokens, 0, "discard all") ||
                              sql_tokens_match(tokens, 0, "reset default_transaction_isolation");
    control_read_settings(&control, tokens);
    return control;
}

char *isolation_replace(const char *sql, Isolation isolation)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    int count = 0;
    bool is_default = false;
    int level = find_isolation_level(tokens, &count, &is_default);

    if (level < 0 || level + count > (int)tokens->len || sql_token_is(sql_token_get(tokens, 0), "show"))
        return g_strdup(sql);

    const SqlToken *last = sql_token_get(tokens, level + count - 1);
    const char *quote = sql_token_is(sql_token_get(tokens, level - 1), "level") ? "" : "'";
    g_autofree char *name = g_ascii_strup(isolation_get_name(isolation), -1);

    return g_strdup_printf("%.*s%s%s%s%s", (int)(sql_token_get(tokens, level)->start - sql), sql, quote, name,
                           quote, last->start + last->length);
}
