#include "command/logs/analyze/edge.h"

#include "command/locks/snapshot/lock_names.h"
#include "sql/mask.h"
#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

/* Returns true if the statement's target is the only table that it can be waiting for. */
static bool mentions_one_table(const WaitEdge *edge)
{
    g_autofree char *inner_statement = context_extract_statement(edge->context);
    g_autoptr(GArray) tokens = sql_tokenize(inner_statement       ? inner_statement
                                            : edge->waiter->query ? edge->waiter->query
                                                                  : "");
    bool is_in_table_list = false;
    int table_count = 0;

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        if (sql_token_in(token, "join cascade references using partition inherit") ||
            (is_in_table_list && sql_token_is(token, ",")) ||
            (i == 0 && sql_token_in(token, "drop refresh create")))
            return i == 0 && sql_token_is(token, "create") && sql_tokens_find(tokens, "index") > 0;
        table_count +=
            sql_token_in(token, "from into lock truncate") || (i == 0 && sql_token_in(token, "update alter"));
        if (sql_token_in(token, "from lock truncate where order group for in"))
            is_in_table_list = sql_token_in(token, "from lock truncate");
    }
    return table_count <= 1;
}

/* "while inserting index tuple" names the index, except under ON CONFLICT, where it names the table. Without
 * the statement, only the usual words in the names of indexes distinguish the two. */
static bool resembles_index_name(const char *name)
{
    return g_regex_match_simple(
        "(^|_)(pkey|key|pk|idx|index|ix|ux|uq|uk|unq|uniq|unique|uidx|uindex|constraint)\\d*(_|$)", name,
        G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static void describe_row(WaitEdge *edge, RelationNames *names)
{
    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    bool is_index_insertion = edge->context && g_str_has_prefix(edge->context, "while inserting index");
    bool is_write = requested.row_lock || requested.verb == VERB_INSERT;
    const char *table =
        is_index_insertion && edge->relation ? relation_names_find_by_index(names, edge->relation) : nullptr;
    g_autofree char *inner_statement = context_extract_statement(edge->context);

    if (!table && is_write && (!edge->relation || (is_index_insertion && (!edge->via || inner_statement))))
        table = requested.table;
    if (table) {
        g_free(edge->relation);
        edge->relation = g_strdup(table);
    } else if (is_index_insertion && edge->relation && resembles_index_name(edge->relation)) {
        edge->index = g_steal_pointer(&edge->relation);
    }
    /* The address of an index insertion is that of the waiter's own new row. */
    if (is_index_insertion)
        g_clear_pointer(&edge->address, g_free);
    if (requested.row_lock && !requested.has_multiple_statements &&
        g_strcmp0(requested.table, edge->relation) == 0)
        edge->object = g_strdup(requested.key);
}

static void describe_table(WaitEdge *edge, const LoggedLock *lock, RelationNames *names)
{
    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    const char *name =
        *lock->name ? lock->name : relation_names_find_by_oid(names, lock->numbers[0], lock->numbers[1]);

    g_free(edge->relation);
    g_clear_pointer(&edge->address, g_free);
    edge->relation = g_strdup(name ? name : mentions_one_table(edge) ? requested.table : nullptr);
    if (!edge->relation)
        edge->object = g_strdup_printf("relation %u", lock->numbers[0]);
}

void edge_describe(WaitEdge *edge, const LoggedLock *lock, Slice context, RelationNames *names)
{
    g_auto(LoggedContext) parsed = message_parse_context(context);
    const guint32 *numbers = lock->numbers;

    edge->kind = lock->kind;
    edge->mode = lock->mode;
    edge->context = g_steal_pointer(&parsed.english);
    edge->relation = g_steal_pointer(&parsed.relation);
    edge->address = g_steal_pointer(&parsed.address);
    if (context_is_foreign_key(edge->context))
        edge->via = g_strdup(WAIT_VIA_FOREIGN_KEY);
    else if (parsed.function)
        edge->via = g_strconcat("function ", parsed.function, nullptr);
    if (!lock->mode && edge->relation)
        edge->kind = WAIT_ON_TRANSACTION;

    if (edge->kind == WAIT_ON_TUPLE && !edge->relation) {
        edge->relation = g_strdup(relation_names_find_by_oid(names, numbers[2], numbers[3]));
        edge->address = g_strdup_printf("(%u,%u)", numbers[0], numbers[1]);
    }
    if (edge->kind == WAIT_ON_TUPLE || edge->kind == WAIT_ON_TRANSACTION)
        describe_row(edge, names);
    else if (edge->kind == WAIT_ON_RELATION)
        describe_table(edge, lock, names);
    else if (edge->kind == WAIT_ON_ADVISORY)
        edge->object = lock_format_advisory_key(
            &(Lock){.class_id = numbers[1], .object_id = numbers[2], .object_sub_id = numbers[3]});
    else if (*lock->name)
        edge->object = g_strdup(lock->name);
}

void edge_mask_sql(char **sql, MaskScope scope)
{
    g_autofree char *original = *sql;

    *sql = scope == MASK_ALL_VALUES ? sql_mask_values(original) : sql_redact_passwords(original);
}

/* Only the statement of a routine is displayed. That of a foreign key check has no values. */
static void mask_context(WaitEdge *edge, MaskScope scope)
{
    g_autofree char *statement = context_extract_user_statement(edge->context);

    if (!statement)
        return;

    g_autofree char *original = edge->context;
    edge_mask_sql(&statement, scope);
    edge->context =
        g_strdup_printf("%.*sSQL statement \"%s\"", (int)(strstr(original, "SQL statement \"") - original),
                        original, statement);
}

void edge_mask(WaitEdge *edge, MaskScope scope)
{
    /* An advisory lock in an unknown translation is recognizable only by the brackets around its key. */
    bool is_advisory = edge->kind == WAIT_ON_ADVISORY ||
                       (edge->kind == WAIT_ON_OTHER && edge->object && strchr(edge->object, '['));

    edge_mask_sql(&edge->acquired_by, scope);
    mask_context(edge, scope);
    if (is_advisory && scope == MASK_ALL_VALUES)
        g_clear_pointer(&edge->object, g_free);
    else if (edge->kind == WAIT_ON_TRANSACTION || edge->kind == WAIT_ON_TUPLE)
        edge_mask_sql(&edge->object, scope);
}
