#include "waitgraph/statement_locks.h"

#include <string.h>

#include "sql/lexer.h"

/* Bounds the work on deeply nested text. */
constexpr int MAX_SUBQUERIES = 32;

/* The tokens [start, end) of one statement, or of one WITH query in it. */
typedef struct {
    const GArray *tokens;
    int start, end;
} TokenSpan;

static const SqlToken *get_token(TokenSpan span, int index)
{
    return sql_token_get(span.tokens, index < span.end ? index : -1);
}

static int find_phrase(TokenSpan span, int start, const char *phrase)
{
    return sql_tokens_find_top_level(span.tokens, start, span.end, phrase);
}

static bool has_phrase(TokenSpan span, const char *phrase)
{
    return find_phrase(span, span.start, phrase) < span.end;
}

/* Returns the index of the last part of a qualified name. */
static int skip_qualifiers(TokenSpan span, int index)
{
    while (sql_token_is(get_token(span, index + 1), ".") && sql_token_is_name(get_token(span, index + 2)))
        index += 2;
    return index;
}

static char *read_table_name(TokenSpan span, int index)
{
    while (sql_token_in(get_token(span, index),
                        "only table if not exists into from concurrently full verbose "
                        "analyze materialized view index"))
        index++;
    if (!sql_token_is_name(get_token(span, index)))
        return nullptr;
    return sql_token_get_value(get_token(span, skip_qualifiers(span, index)));
}

static bool is_value(const SqlToken *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER || token->kind == SQL_PARAMETER ||
           sql_token_is(token, "?");
}

/* Returns the lower-case last word of a column name in snake_case or camelCase. The caller owns it. */
static char *get_last_word(const SqlToken *column)
{
    bool is_quoted = column->kind == SQL_QUOTED_NAME && !column->is_unclosed;
    const char *start = column->start + is_quoted;
    const char *end = column->start + column->length - is_quoted;
    const char *word = end;

    while (word > start && !strchr("_ -", word[-1]) &&
           !(word < end && g_ascii_isupper(*word) && g_ascii_islower(word[-1])))
        word--;
    return g_ascii_strdown(word, end - word);
}

/* Returns true if the first `length` bytes of `stem` are the last word of `table`, its singular, or its
 * initial. */
static bool is_table_stem(const char *stem, size_t length, const char *table)
{
    const char *separator = strrchr(table, '_');
    const char *word = separator ? separator + 1 : table;

    if (g_ascii_strncasecmp(word, stem, length) != 0)
        return false;
    return length == 1 || !word[length] || g_ascii_strcasecmp(word + length, "s") == 0 ||
           g_ascii_strcasecmp(word + length, "es") == 0;
}

/* Guesses from its name whether a column is a key. The last word must be one of `key_names` (order_id,
 * orderId), or one joined to the name of `table` (orders.orderid, accounts.aid). A suffix alone, as in "paid"
 * or "casino", is not sufficient. `table` may be nullptr. */
static bool is_key_column(const SqlToken *column, const char *table)
{
    static const char *const key_names[] = {"id",   "uid",  "uuid",     "guid",   "ctid", "key", "sku",
                                            "code", "name", "username", "number", "no",   "pk",  "email"};
    g_autofree char *word = get_last_word(column);

    for (size_t i = 0; i < G_N_ELEMENTS(key_names); i++) {
        if (!g_str_has_suffix(word, key_names[i]))
            continue;

        size_t stem_length = strlen(word) - strlen(key_names[i]);

        if (!stem_length || (table && is_table_stem(word, stem_length, table)))
            return true;
    }
    return false;
}

static bool has_limit_one(TokenSpan span)
{
    const SqlToken *count = get_token(span, find_phrase(span, span.start, "limit") + 1);

    return count->length == 1 && *count->start == '1';
}

static void read_condition(TokenSpan span, StatementLocks *locks)
{
    int where = find_phrase(span, span.start, "where");
    g_autoptr(GString) key = g_string_new(nullptr);
    bool has_key_equality = false, has_id_equality = false, has_list = false, has_range = false;
    bool has_disjunction = false, has_outer_key_equality = false;
    int depth = 0;

    for (int i = where + 1; i < span.end; i++) {
        const SqlToken *token = get_token(span, i), *value = get_token(span, i + 2);

        depth += sql_token_is(token, "(") - sql_token_is(token, ")");
        if (sql_token_in(token, "returning order for limit group"))
            break;
        if (sql_token_is(token, "in") && is_value(value) && sql_token_is(get_token(span, i + 3), ")"))
            continue;
        has_list |= sql_token_in(token, "in any") || (sql_token_is(token, "or") && !depth);
        has_disjunction |= sql_token_is(token, "or");
        has_range |= sql_token_in(token, "< > <= >= between like ilike is");
        if (sql_token_is(token, "(") && sql_token_is(get_token(span, i + 1), "select"))
            i = sql_tokens_find_closing_bracket(span.tokens, i) - 1;
        if (!sql_token_is_name(token) || !sql_token_is(get_token(span, i + 1), "="))
            continue;

        g_autofree char *column = sql_token_get_value(token);
        bool is_join_condition = sql_token_is_name(value) && sql_token_is(get_token(span, i + 3), ".") &&
                                 !sql_token_in(value, "new old");
        bool is_key = !is_join_condition && !sql_token_is(value, "any") && is_key_column(token, locks->table);

        has_key_equality |= is_key;
        has_outer_key_equality |= is_key && !depth;
        /* Next to an equality on `id`, other equalities are version checks and do not identify the row. */
        if (is_value(value) && !has_id_equality) {
            has_id_equality = strcmp(column, "id") == 0;
            if (has_id_equality)
                g_string_truncate(key, 0);
            g_string_append_printf(key, "%s%s=%.*s", key->len ? ", " : "", column, (int)value->length,
                                   value->start);
        }
    }

    bool has_join = has_phrase(span, locks->verb == VERB_UPDATE ? "from" : "using");
    const SqlToken *last = get_token(span, span.end - 1);
    /* Drivers and log collectors end a shortened statement with "...". */
    bool is_truncated = where == span.end && (last->is_unclosed || sql_token_is(last, "."));

    if (is_truncated)
        return;
    /* An OR in brackets only narrows an equality on a key outside them. */
    has_list |= has_disjunction && !has_outer_key_equality;
    if (has_limit_one(span) || (has_id_equality && !has_phrase(span, "or")) ||
        (has_key_equality && !has_list))
        locks->locks_many_rows = TRISTATE_NO;
    else if (where == span.end || has_list || has_range || has_join)
        locks->locks_many_rows = TRISTATE_YES;
    if (key->len && locks->locks_many_rows != TRISTATE_YES)
        locks->key = g_strdup(key->str);
}

static void read_insert(TokenSpan span, StatementLocks *locks)
{
    int values = find_phrase(span, span.start, "values");

    locks->is_upsert = has_phrase(span, "do update");
    locks->row_lock = locks->is_upsert ? ROW_LOCK_NO_KEY_UPDATE : ROW_LOCK_NONE;
    if (values < span.end) {
        bool has_more_rows =
            sql_token_is(get_token(span, sql_tokens_find_closing_bracket(span.tokens, values + 1) + 1), ",");

        locks->locks_many_rows = has_more_rows ? TRISTATE_YES : TRISTATE_NO;
    } else if (has_phrase(span, "from") || sql_tokens_find(span.tokens, "unnest (") >= 0) {
        locks->locks_many_rows = TRISTATE_YES;
    }
}

static RowLockMode read_locking_clause(TokenSpan span)
{
    for (RowLockMode mode = ROW_LOCK_UPDATE; mode > ROW_LOCK_NONE; mode--) {
        g_autofree char *phrase = g_ascii_strdown(row_lock_mode_get_clause(mode), -1);

        if (has_phrase(span, phrase))
            return mode;
    }
    return ROW_LOCK_NONE;
}

static StatementLocks read_span(TokenSpan span)
{
    const SqlToken *verb = get_token(span, span.start);
    StatementLocks locks = {0};
    int table = span.start + 1;

    if (sql_token_is(verb, "select")) {
        locks = (StatementLocks){.verb = VERB_SELECT, .row_lock = read_locking_clause(span)};
        table = find_phrase(span, span.start, "from");
    } else if (sql_token_is(verb, "update")) {
        locks = (StatementLocks){.verb = VERB_UPDATE, .row_lock = ROW_LOCK_NO_KEY_UPDATE};
    } else if (sql_token_is(verb, "delete")) {
        locks = (StatementLocks){.verb = VERB_DELETE, .row_lock = ROW_LOCK_UPDATE};
    } else if (sql_token_is(verb, "merge")) {
        locks = (StatementLocks){.verb = VERB_MERGE, .row_lock = ROW_LOCK_NO_KEY_UPDATE};
    } else if (sql_token_in(verb, "insert copy")) {
        locks.verb = VERB_INSERT;
        read_insert(span, &locks);
    } else if (sql_token_in(verb, "alter drop create lock truncate vacuum analyze cluster reindex refresh")) {
        locks.verb = VERB_TABLE_COMMAND;
        if (has_phrase(span, "index") || has_phrase(span, "trigger") || has_phrase(span, "policy"))
            table = has_phrase(span, "using index") ? table : find_phrase(span, table, "on") + 1;
        else if (sql_token_in(verb, "alter drop create")) /* a function, type or schema has no table */
            table = MIN(find_phrase(span, table, "table"), find_phrase(span, table, "view"));
    } else {
        return locks;
    }
    locks.table = read_table_name(span, table);
    locks.is_sorted = has_phrase(span, "order by");
    if (locks.verb == VERB_SELECT || locks.verb == VERB_UPDATE || locks.verb == VERB_DELETE)
        read_condition(span, &locks);
    return locks;
}

static int rank_relevance(const StatementLocks *locks, const char *table)
{
    if (locks->verb == VERB_OTHER || (locks->verb == VERB_SELECT && !locks->row_lock))
        return locks->table != nullptr;
    return table && g_strcmp0(locks->table, table) == 0 ? 3 : 2;
}

/* Replaces `*best` if `span` is at least as relevant. */
static void keep_most_relevant(TokenSpan span, const char *table, StatementLocks *best)
{
    StatementLocks locks = read_span(span);

    if (rank_relevance(&locks, table) >= rank_relevance(best, table)) {
        statement_locks_clear(best);
        *best = locks;
    } else {
        statement_locks_clear(&locks);
    }
}

/* Completes `*best` from the subqueries that have a locking clause, which lock their rows before the
 * enclosing statement sees them. */
static void read_locking_subqueries(TokenSpan text, const char *table, StatementLocks *best)
{
    for (int i = text.start, subquery_count = 0; i < text.end && subquery_count < MAX_SUBQUERIES; i++) {
        if (!sql_tokens_match(text.tokens, i, "( select"))
            continue;
        subquery_count++;

        TokenSpan span = {text.tokens, i + 1, sql_tokens_find_closing_bracket(text.tokens, i)};
        if (!read_locking_clause(span))
            continue;

        g_auto(StatementLocks) locks = read_span(span);
        if (rank_relevance(&locks, table) > rank_relevance(best, table))
            keep_most_relevant(span, table, best);
        else if (g_strcmp0(locks.table, best->table) == 0)
            best->is_sorted |= locks.is_sorted;
    }
}

StatementLocks statement_locks_infer(const char *sql, const char *table)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql ? sql : "");
    TokenSpan whole_text = {tokens, 0, (int)tokens->len};
    StatementLocks best = {0};
    int locking_statement_count = 0;

    for (int start = 0, end; start < whole_text.end; start = end + 1) {
        end = find_phrase(whole_text, start, ";");
        locking_statement_count +=
            sql_token_in(get_token(whole_text, start), "select insert update delete merge with");
        if (sql_token_is(get_token(whole_text, start), "with")) {
            while (start < end &&
                   !sql_token_in(get_token(whole_text, start), "select insert update delete merge")) {
                int closing = sql_tokens_find_closing_bracket(tokens, start);

                if (closing > start)
                    keep_most_relevant((TokenSpan){tokens, start + 1, MIN(closing, end)}, table, &best);
                start = closing + 1;
            }
        }
        keep_most_relevant((TokenSpan){tokens, start, end}, table, &best);
    }
    read_locking_subqueries(whole_text, table, &best);
    best.has_multiple_statements = locking_statement_count > 1;
    return best;
}

void statement_locks_clear(StatementLocks *locks)
{
    g_clear_pointer(&locks->table, g_free);
    g_clear_pointer(&locks->key, g_free);
}

char *context_extract_statement(const char *context)
{
    static const char opening[] = "SQL statement \"";
    const char *start = context ? strstr(context, opening) : nullptr;

    if (!start)
        return nullptr;
    start += strlen(opening);

    /* Quotes inside the statement are not escaped, so the closing quote is identified by the text that
     * follows it. */
    const char *end = strstr(start, "\"\nPL/");
    const char *next = strstr(start, "\"\nSQL ");
    if (!end || (next && next < end))
        end = next ? next : strrchr(start, '"');
    return end ? g_strndup(start, end - start) : g_strdup(start);
}

bool context_is_foreign_key(const char *context)
{
    g_autofree char *inner_statement = context_extract_statement(context);

    return inner_statement && strstr(inner_statement, " OPERATOR(") &&
           (strstr(inner_statement, " SHARE OF x") || strstr(inner_statement, "$1 OPERATOR(") ||
            strstr(inner_statement, "UPDATE ONLY \""));
}

char *context_extract_user_statement(const char *context)
{
    return context_is_foreign_key(context) ? nullptr : context_extract_statement(context);
}

StatementLocks statement_locks_infer_for_edge(const WaitEdge *edge)
{
    g_autofree char *inner_statement = context_extract_statement(edge->context);

    return statement_locks_infer(inner_statement ? inner_statement : edge->waiter->query, edge->relation);
}
