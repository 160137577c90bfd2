#include "command/scan/statement_class.h"

#include "base/hash.h"
#include "sql/control.h"

/* The keywords that precede a parenthesis, and the common functions that neither write nor lock. */
static const char READ_ONLY_KEYWORDS[] =
    "select from where and or not in exists any all as on using join values over filter by when then else "
    "case union intersect except lateral having between like ilike is distinct limit offset array row cast "
    "with materialized group count sum min max avg coalesce nullif greatest least lower upper length "
    "substring substr trim concat abs round now extract date_trunc to_char array_agg string_agg json_agg "
    "jsonb_agg bool_and bool_or json_build_object jsonb_build_object json_build_array row_to_json to_json "
    "unnest row_number rank version current_schema current_schemas current_database current_setting "
    "set_config format_type currval varchar numeric timestamp";

static bool may_write_in_query(const GArray *tokens)
{
    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);
        bool is_call = sql_token_is_name(token) && sql_token_is(sql_token_get(tokens, i + 1), "(");
        bool is_catalog_function = is_call && g_ascii_strncasecmp(token->start, "pg_", strlen("pg_")) == 0 &&
                                   !g_strstr_len(token->start, (gssize)token->length, "_lock");

        if (sql_token_in(token, "insert update delete share") ||
            (is_call && !is_catalog_function && !sql_token_in(token, READ_ONLY_KEYWORDS)))
            return true;
    }
    return false;
}

/* A library sends such a query in whichever call first needs its result. */
static bool reads_catalog(const GArray *tokens)
{
    for (int i = 0; i < (int)tokens->len; i++) {
        if (sql_token_in(
                sql_token_get(tokens, i),
                "information_schema pg_attribute pg_class pg_constraint pg_index pg_namespace pg_type"))
            return true;
    }
    return false;
}

StatementClass statement_classify(const GArray *tokens)
{
    const SqlToken *first = sql_token_get(tokens, 0);

    if (sql_token_in(first, "create drop alter truncate") && sql_tokens_find(tokens, "temporary") < 0 &&
        sql_tokens_find(tokens, "temp") < 0 && sql_tokens_find(tokens, "pg_temp") < 0)
        return STATEMENT_RESET;
    if (sql_token_is(first, "delete") && sql_tokens_find(tokens, "where") < 0)
        return STATEMENT_RESET;
    if (sql_token_in(first, "insert update delete merge call do lock copy execute"))
        return STATEMENT_WRITE;
    if (sql_token_in(first, "select with declare ("))
        return reads_catalog(tokens)        ? STATEMENT_CONTROL
               : may_write_in_query(tokens) ? STATEMENT_WRITE
                                            : STATEMENT_READ;
    return control_read(tokens).kind == CONTROL_NONE ? STATEMENT_READ : STATEMENT_CONTROL;
}

guint64 statement_hash_target(const GArray *tokens)
{
    constexpr int MAX_TOKEN_COUNT = 5; /* as in DELETE FROM schema.table */
    guint64 hash = 0;

    /* The name of a cursor is generated. */
    for (int i = 0; i < MAX_TOKEN_COUNT && !sql_token_is(sql_token_get(tokens, i), "declare"); i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        if (!sql_token_is_name(token) && !sql_token_is(token, "."))
            break;
        hash = hash_bytes(hash, token->start, token->length);
    }
    return hash;
}

bool hash_set_add(GArray *set, guint64 hash)
{
    for (guint i = 0; i < set->len; i++) {
        if (g_array_index(set, guint64, i) == hash)
            return false;
    }
    g_array_append_val(set, hash);
    return true;
}

guint64 hash_set_sum(const GArray *set)
{
    guint64 sum = 0;

    for (guint i = 0; i < set->len; i++)
        sum += hash_mix(0, g_array_index(set, guint64, i));
    return sum;
}
