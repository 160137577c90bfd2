#include "statement_kind.h"

#include <string.h>

/* Skips whitespace, semicolons and comments. Block comments nest. */
static const char *skip_separators(const char *sql)
{
    for (int depth = 0; *sql;) {
        if (strncmp(sql, "/*", 2) == 0 || (depth > 0 && strncmp(sql, "*/", 2) == 0)) {
            depth += *sql == '/' ? 1 : -1;
            sql += 2;
        } else if (depth > 0 || strchr(" \t\n\r\f\v;", *sql)) {
            sql++;
        } else if (strncmp(sql, "--", 2) == 0) {
            sql += strcspn(sql, "\r\n");
        } else {
            break;
        }
    }
    return sql;
}

/* Folds ASCII letters only, so that the result does not depend on the program's locale. */
static char fold_case(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool is_identifier_byte(char byte)
{
    return byte && (strchr("abcdefghijklmnopqrstuvwxyz0123456789_$", fold_case(byte)) || byte & 0x80);
}

/* If `*sql` starts with the lower-case `keyword`, advances it to the next token and returns true. */
static bool accept_keyword(const char **sql, const char *keyword)
{
    const char *cursor = *sql;

    for (; *keyword; keyword++, cursor++)
        if (fold_case(*cursor) != *keyword)
            return false;
    if (is_identifier_byte(*cursor))
        return false;
    *sql = skip_separators(cursor);
    return true;
}

/* `sql` points to a savepoint name, or to the optional SAVEPOINT before it. */
static StatementClass parse_savepoint(StatementKind kind, const char *sql)
{
    StatementClass statement = {.kind = kind};
    const char *after_keyword = sql;

    if (accept_keyword(&after_keyword, "savepoint") && *after_keyword)
        sql = after_keyword;
    bool is_quoted = *sql == '"';
    sql += is_quoted;
    for (size_t length = 0; *sql && length < sizeof statement.savepoint - 1; sql++) {
        if (is_quoted && strncmp(sql, "\"\"", 2) == 0)
            sql++; /* an escaped quote */
        else if (is_quoted ? *sql == '"' : !is_identifier_byte(*sql))
            break;
        statement.savepoint[length++] = is_quoted ? *sql : fold_case(*sql);
    }
    return statement;
}

StatementClass pgt_classify_statement(const char *sql)
{
    StatementKind kind = KIND_OTHER;

    sql = skip_separators(sql);
    if (accept_keyword(&sql, "savepoint"))
        return parse_savepoint(KIND_SAVEPOINT, sql);
    if (accept_keyword(&sql, "release"))
        return parse_savepoint(KIND_RELEASE, sql);
    if (accept_keyword(&sql, "rollback")) {
        (void)(accept_keyword(&sql, "work") || accept_keyword(&sql, "transaction"));
        if (accept_keyword(&sql, "to"))
            return parse_savepoint(KIND_ROLLBACK_TO, sql);
        kind = KIND_END;
    } else if (accept_keyword(&sql, "insert") || accept_keyword(&sql, "update") ||
               accept_keyword(&sql, "delete") || accept_keyword(&sql, "merge")) {
        kind = KIND_WRITE;
    } else if (accept_keyword(&sql, "copy")) {
        kind = KIND_COPY;
    } else if (accept_keyword(&sql, "commit") || accept_keyword(&sql, "end") ||
               accept_keyword(&sql, "abort") ||
               (accept_keyword(&sql, "prepare") && accept_keyword(&sql, "transaction"))) {
        kind = KIND_END;
    }
    return (StatementClass){.kind = kind};
}
