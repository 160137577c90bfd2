#include "scenario/dump.h"

#include <stdint.h>
#include <string.h>

#include "sql/lexer.h"

#define INSUFFICIENT_PRIVILEGE "42501"
#define UNDEFINED_OBJECT "42704"
#define UNDEFINED_FUNCTION "42883"
#define INVALID_PARAMETER_VALUE "22023"
#define DUPLICATE_SCHEMA "42P06"

typedef enum : uint8_t {
    DEPENDENCY_NONE,
    DEPENDENCY_OWNER, /* the scenario behaves the same without the statement */
    DEPENDENCY_ROLE,  /* the statement is irrelevant if its role does not exist */
    DEPENDENCY_NEWER_SERVER,
    DEPENDENCY_TABLESPACE,
    DEPENDENCY_PUBLIC_SCHEMA, /* pg_dump --schema creates it, but a new database already has it */
} ServerDependency;

static ServerDependency classify_dependency(const char *sql)
{
    SqlToken verb = sql_scan_token(sql, sql + strlen(sql));

    if (!sql_token_in(&verb, "alter grant revoke create comment set select"))
        return DEPENDENCY_NONE;

    g_autoptr(GArray) tokens = sql_tokenize(sql);

    if ((sql_token_is(&verb, "alter") && sql_tokens_match(tokens, (int)tokens->len - 3, "owner to")) ||
        sql_tokens_match(tokens, 0, "alter default privileges") ||
        sql_tokens_match(tokens, 0, "comment on extension") ||
        sql_tokens_match(tokens, 0, "comment on schema") ||
        sql_tokens_match(tokens, 0, "set session authorization"))
        return DEPENDENCY_OWNER;
    if (sql_token_in(&verb, "grant revoke") || sql_tokens_match(tokens, 0, "create policy") ||
        sql_tokens_match(tokens, 0, "create user mapping"))
        return DEPENDENCY_ROLE;
    if (sql_tokens_match(tokens, 0, "set transaction_timeout =") ||
        sql_tokens_match(tokens, 0, "select * from pg_catalog . pg_restore_relation_stats") ||
        sql_tokens_match(tokens, 0, "select * from pg_catalog . pg_restore_attribute_stats"))
        return DEPENDENCY_NEWER_SERVER;
    if (sql_tokens_match(tokens, 0, "set default_tablespace ="))
        return DEPENDENCY_TABLESPACE;
    if (strcmp(sql, "CREATE SCHEMA public") == 0 || strcmp(sql, "CREATE SCHEMA \"public\"") == 0)
        return DEPENDENCY_PUBLIC_SCHEMA;
    return DEPENDENCY_NONE;
}

static bool has_sqlstate(const PGresult *failure, const char *sqlstate)
{
    return g_strcmp0(PQresultErrorField(failure, PG_DIAG_SQLSTATE), sqlstate) == 0;
}

bool dump_clears_search_path(const char *sql)
{
    return strcmp(sql, "SELECT pg_catalog.set_config('search_path', '', false)") == 0;
}

bool dump_depends_on_server(const char *sql)
{
    return classify_dependency(sql) != DEPENDENCY_NONE;
}

/* Tests the server function that raised the error, because the message may be in any language. */
static bool is_missing_role_error(const char *sql, const PGresult *failure)
{
    const char *source_function = PQresultErrorField(failure, PG_DIAG_SOURCE_FUNCTION);

    if (has_sqlstate(failure, INVALID_PARAMETER_VALUE))
        return g_ascii_strncasecmp(sql, "set", strlen("set")) == 0 &&
               classify_dependency(sql) == DEPENDENCY_OWNER;
    return has_sqlstate(failure, UNDEFINED_OBJECT) && source_function &&
           g_str_has_prefix(source_function, "get_role");
}

bool dump_is_ignorable_failure(const char *sql, const PGresult *failure)
{
    ServerDependency dependency = classify_dependency(sql);

    if (dependency == DEPENDENCY_NEWER_SERVER)
        return has_sqlstate(failure, UNDEFINED_OBJECT) || has_sqlstate(failure, UNDEFINED_FUNCTION);
    if (dependency == DEPENDENCY_TABLESPACE)
        return has_sqlstate(failure, INVALID_PARAMETER_VALUE);
    if (dependency == DEPENDENCY_PUBLIC_SCHEMA)
        return has_sqlstate(failure, DUPLICATE_SCHEMA);
    return is_missing_role_error(sql, failure) ||
           (dependency == DEPENDENCY_OWNER && has_sqlstate(failure, INSUFFICIENT_PRIVILEGE));
}

char *dump_get_missing_role(const char *sql, const PGresult *failure)
{
    const char *message = PQresultErrorField(failure, PG_DIAG_MESSAGE_PRIMARY);
    const char *opening_quote = is_missing_role_error(sql, failure) ? strchr(message, '"') : nullptr;
    const char *closing_quote = opening_quote ? strrchr(message, '"') : nullptr;

    return closing_quote > opening_quote ? g_strndup(opening_quote + 1, closing_quote - opening_quote - 1)
                                         : nullptr;
}
