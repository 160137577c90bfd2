#include "command/logs/analyze/transaction.h"

#include "sql/mask.h"
#include "sql/parameters.h"
#include "sql/split.h"

constexpr int MAX_STATEMENTS = 1000;
constexpr size_t MAX_TRANSACTION_BYTES = (size_t)256 * 1024;

static void statement_clear(gpointer data)
{
    g_free(((LoggedStatement *)data)->sql);
    g_free(((LoggedStatement *)data)->location);
}

void transaction_free(Transaction *transaction)
{
    g_array_unref(transaction->statements);
    g_free(transaction);
}

const Transaction *transaction_find(const GPtrArray *transactions, int pid)
{
    for (guint i = 0; transactions && i < transactions->len; i++) {
        if (((const Transaction *)transactions->pdata[i])->pid == pid)
            return transactions->pdata[i];
    }
    return nullptr;
}

/* `values` has the tokens of "$1 = 'a', $2 = NULL". */
static bool write_value(GString *out, guint64 number, const SqlToken *parameter G_GNUC_UNUSED,
                        gconstpointer values)
{
    const SqlToken *value = sql_token_get(values, number <= G_MAXUINT16 ? (int)number * 4 - 2 : -1);

    if ((value->kind != SQL_STRING || value->is_unclosed) && !sql_token_is(value, "null"))
        return false;
    g_string_append_len(out, value->start, (gssize)value->length);
    return true;
}

/* `detail` is "Parameters: $1 = ...", with its first word in any language. */
static char *bind_parameters(const char *sql, const char *detail)
{
    const char *list = detail ? strstr(detail, "$1 = ") : nullptr;
    g_autoptr(GArray) values = list ? sql_tokenize(list) : nullptr;

    return values ? sql_fill_parameters(sql, write_value, values) : g_strdup(sql);
}

StatementEntry statement_entry_parse(const LogEntry *entry, int pid)
{
    StatementEntry statement_entry = {pid, g_strdup(entry_get_text(entry, FIELD_TRANSACTION)),
                                      .position = entry->position};
    MessageMatch match;
    MessageKind kind = entry->is_error ? MESSAGE_NONE
                                       : catalog_match_prefix(MESSAGE_STILL_WAITING, MESSAGE_TIMED_BIND,
                                                              entry_get_field(entry, FIELD_MESSAGE), &match);

    statement_entry.is_lock_wait = kind == MESSAGE_STILL_WAITING || kind == MESSAGE_DETECTED;
    if (kind < MESSAGE_STATEMENT || kind == MESSAGE_NONE)
        return statement_entry;

    /* "execute fetch from" only continues a statement that was logged before. */
    Slice before = {match.text.start, match.arguments[match.argument_count - 1].start};
    if (catalog_search(MESSAGE_FETCH, MESSAGE_FETCH, before, &(MessageMatch){0}) != MESSAGE_NONE)
        return statement_entry;
    statement_entry.sql = slice_dup(slice_trim(match.arguments[match.argument_count - 1]));
    statement_entry.bound_sql = bind_parameters(statement_entry.sql, entry_get_text(entry, FIELD_DETAIL));
    statement_entry.is_completed = kind == MESSAGE_TIMED_STATEMENT || kind == MESSAGE_TIMED_EXECUTE;
    statement_entry.is_bind = kind == MESSAGE_TIMED_BIND;
    return statement_entry;
}

void statement_entry_clear(StatementEntry *statement_entry)
{
    g_free(statement_entry->virtual_id);
    g_free(statement_entry->sql);
    g_free(statement_entry->bound_sql);
}

TransactionBuilder transaction_builder_start(int pid, Slice current, Slice virtual_id)
{
    Transaction *transaction = g_new(Transaction, 1);

    *transaction =
        (Transaction){.pid = pid, .statements = g_array_new(FALSE, FALSE, sizeof(LoggedStatement))};
    g_array_set_clear_func(transaction->statements, statement_clear);
    return (TransactionBuilder){transaction, slice_length(current) ? slice_dup(current) : nullptr,
                                slice_length(virtual_id) ? slice_dup(virtual_id) : nullptr,
                                .is_id_confirmed = slice_length(virtual_id)};
}

static bool ends_transaction(const GArray *tokens)
{
    return (sql_token_in(sql_token_get(tokens, 0), "commit end abort rollback") &&
            sql_tokens_find(tokens, "to") < 0) ||
           sql_tokens_match(tokens, 0, "prepare transaction");
}

static void prepend_statement(TransactionBuilder *builder, Slice sql, const Position *position)
{
    bool is_numbered = position && !position->is_unnumbered;
    LoggedStatement statement = {
        slice_dup(sql), is_numbered ? g_strdup_printf("line %" G_GUINT64_FORMAT, position->line) : nullptr,
        false};

    g_array_prepend_val(builder->transaction->statements, statement);
    builder->size_bytes += slice_length(sql);
    builder->is_done = builder->transaction->statements->len >= MAX_STATEMENTS ||
                       builder->size_bytes > MAX_TRANSACTION_BYTES;
}

/* Returns a SqlSpan for each statement. Text with ambiguous quoting is not split: a semicolon in it may be
 * inside a literal, whose remainder would then be displayed as a statement. */
static GArray *split_statements(const char *sql)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(SqlSpan));
    const char *end = sql + strlen(sql);
    const char *ambiguous = strchr(sql, ';') ? sql_find_ambiguous_quoting(sql) : nullptr;

    for (SqlSpan span = sql_split_next(sql, end); span.start; span = sql_split_next(span.end, end)) {
        if (ambiguous && span.end > ambiguous)
            span.end = end;
        g_array_append_val(spans, span);
    }
    return spans;
}

/* Prepends the statements of one log message, last first, up to the one that starts the transaction. */
static void prepend_statements(TransactionBuilder *builder, const char *sql, const Position *position)
{
    g_autoptr(GArray) spans = split_statements(sql);
    Transaction *transaction = builder->transaction;

    for (guint i = spans->len; i-- > 0 && !builder->is_done;) {
        Slice text = {g_array_index(spans, SqlSpan, i).start, g_array_index(spans, SqlSpan, i).end};
        g_autofree char *start = slice_dup(slice_head(text, 64));
        g_autoptr(GArray) tokens = sql_tokenize(start);

        if (transaction->statements->len && ends_transaction(tokens)) {
            transaction->has_begin = sql_tokens_find(tokens, "and chain") >= 0;
            builder->is_done = transaction->is_complete = true;
            break;
        }
        prepend_statement(builder, text, position);
        if (sql_token_in(sql_token_get(tokens, 0), "begin start"))
            builder->is_done = transaction->is_complete = transaction->has_begin = true;
    }
    if (!builder->has_current)
        transaction->running_count = transaction->statements->len;
    builder->has_current = true;
}

void transaction_builder_add(TransactionBuilder *builder, const StatementEntry *statement_entry)
{
    bool is_current =
        !builder->has_current && statement_entry->sql &&
        (!builder->current_statement || (!statement_entry->is_completed &&
                                         g_str_has_prefix(statement_entry->sql, builder->current_statement)));

    if (builder->is_done)
        return;
    if (!builder->virtual_id && statement_entry->virtual_id) {
        builder->virtual_id = g_strdup(statement_entry->virtual_id);
        builder->is_id_confirmed = is_current || statement_entry->is_lock_wait;
    }
    /* A virtual id such as "3/0" means that the backend is between transactions. */
    if (statement_entry->virtual_id && (strcmp(statement_entry->virtual_id, builder->virtual_id) != 0 ||
                                        g_str_has_suffix(statement_entry->virtual_id, "/0"))) {
        builder->is_done = builder->transaction->is_complete = true;
        return;
    }
    /* Only a statement that is still running has a bind entry and no execute entry. */
    if (!statement_entry->sql || (statement_entry->is_bind && !is_current))
        return;
    if (!builder->has_current && !is_current)
        prepend_statements(builder, builder->current_statement, nullptr);
    builder->is_current_logged |= is_current;
    prepend_statements(builder, statement_entry->bound_sql, &statement_entry->position);
}

static char *get_last_name(const GArray *tokens)
{
    return sql_token_get_value(sql_token_get(tokens, (int)tokens->len - 1));
}

static void mark_rolled_back(Transaction *transaction)
{
    g_autofree char *savepoint = nullptr;

    for (guint i = transaction->statements->len; i-- > 0;) {
        LoggedStatement *statement = transaction_get_statement(transaction, i);
        g_autoptr(GArray) tokens = sql_tokenize(statement->sql);
        g_autofree char *name = get_last_name(tokens);

        if (sql_tokens_match(tokens, 0, "savepoint") && g_strcmp0(name, savepoint) == 0)
            g_clear_pointer(&savepoint, g_free);
        statement->is_rolled_back = savepoint;
        if (!savepoint && sql_tokens_match(tokens, 0, "rollback") && !ends_transaction(tokens))
            savepoint = g_steal_pointer(&name);
    }
}

Transaction *transaction_builder_finish(TransactionBuilder *builder)
{
    Transaction *transaction = builder->transaction;
    GArray *statements = transaction->statements;

    /* Without a BEGIN or a virtual id that links them, earlier statements were separate transactions. */
    if (!transaction->has_begin && !builder->is_id_confirmed)
        g_array_remove_range(statements, 0, statements->len - transaction->running_count);
    g_free(builder->current_statement);
    g_free(builder->virtual_id);
    if (!statements->len || (!builder->is_current_logged && statements->len == transaction->running_count)) {
        transaction_free(transaction);
        return nullptr;
    }
    mark_rolled_back(transaction);
    return transaction;
}
