#include "waitgraph/advice.h"

#include <string.h>

#include "base/template.h"
#include "sql/lexer.h"
#include "sql/quote.h"
#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

/* The table rows that a cycle waits for, as SQL fragments. */
typedef struct {
    char *columns;   /* "id", or "a, b" */
    char *condition; /* "id IN (1, 2)" */
} RowPredicate;

static guint count_edges(const GPtrArray *cycle, WaitKind kind)
{
    guint count = 0;

    for (guint i = 0; i < cycle->len; i++)
        count += ((const WaitEdge *)cycle->pdata[i])->kind == kind;
    return count;
}

static bool has_existing_row_wait(const GPtrArray *cycle)
{
    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];
        g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);

        if (requested.row_lock && !requested.is_upsert && !cause_waits_for_key(edge))
            return true;
    }
    return false;
}

/* Returns the title for a cycle that the usual title of `cause` would misdescribe, or nullptr. */
static const char *find_specific_title(const GPtrArray *cycle, Cause cause)
{
    if (cause == CAUSE_BATCH_UPDATE && cause_are_batches_sorted(cycle))
        return "rows locked out of order, although the statement sorts them";
    if (cause == CAUSE_UNIQUE_INSERT && has_existing_row_wait(cycle))
        return "a unique key and a row locked in opposite order";
    if (cause == CAUSE_ADVISORY_LOCK && count_edges(cycle, WAIT_ON_ADVISORY) == 1)
        return "an advisory lock and another lock taken in opposite order";
    if (cause == CAUSE_TABLE_LOCK && count_edges(cycle, WAIT_ON_VIRTUAL_TRANSACTION))
        return "a CONCURRENTLY command and a transaction that needs its table wait for each other";
    return nullptr;
}

const char *advice_get_title(const GPtrArray *cycle, Cause cause)
{
    static const char *const titles[] = {
        [CAUSE_UNKNOWN] = "cause unknown",
        [CAUSE_ROW_ORDER] = "rows locked in opposite order",
        [CAUSE_LOCK_UPGRADE] = "a shared row lock upgraded",
        [CAUSE_FOREIGN_KEY] = "rows locked through a foreign key",
        [CAUSE_BATCH_UPDATE] = "one statement locks many rows in no fixed order",
        [CAUSE_TABLE_LOCK] = "table locks taken in conflicting order",
        [CAUSE_UNIQUE_INSERT] = "unique keys inserted in opposite order",
        [CAUSE_ADVISORY_LOCK] = "advisory locks taken in opposite order",
        [CAUSE_EXCLUSION_CONSTRAINT] = "conflicting rows written under an exclusion constraint",
        [CAUSE_CONCURRENT_INDEX] = "a concurrent index build waits for a transaction that it blocks",
    };
    const char *specific_title = find_specific_title(cycle, cause);

    return specific_title ? specific_title : titles[cause];
}

/* Returns true for the keywords that PostgreSQL 14 to 18 do not accept as a table or column name. */
static bool is_reserved_keyword(const SqlToken *token)
{
    return sql_token_in(
        token,
        "all analyse analyze and any array as asc asymmetric authorization binary both case cast check "
        "collate collation column concurrently constraint create cross current_catalog current_date "
        "current_role current_schema current_time current_timestamp current_user default deferrable desc "
        "distinct do else end except false fetch for foreign freeze from full grant group having ilike in "
        "initially inner intersect into is isnull join lateral leading left like limit localtime "
        "localtimestamp natural not notnull null offset on only or order outer overlaps placing primary "
        "references returning right select session_user similar some symmetric system_user table "
        "tablesample then to trailing true union unique user using variadic verbose when where window with");
}

/* Returns true if `name` is a valid, possibly qualified, SQL name that needs no further quoting. */
static bool is_valid_sql_name(const char *name)
{
    const char *end = name + strlen(name);

    for (const char *cursor = name;; cursor++) {
        SqlToken token = sql_scan_token(cursor, end);
        bool is_plain = token.kind == SQL_WORD &&
                        strspn(cursor, "abcdefghijklmnopqrstuvwxyz0123456789_") == token.length &&
                        (cursor > name || !is_reserved_keyword(&token));

        if (token.start != cursor || !(is_plain || (token.kind == SQL_QUOTED_NAME && !token.is_unclosed)))
            return false;
        cursor += token.length;
        if (*cursor != '.')
            return cursor == end;
    }
}

/* `name` is quoted if it comes from a regclass, and unquoted if it comes from a log message. */
static char *format_sql_name(const char *name)
{
    return is_valid_sql_name(name) ? g_strdup(name) : sql_quote_name(name);
}

static char *format_sql_value(const char *value)
{
    const char *end = value + strlen(value);
    SqlToken token = sql_scan_token(value + (*value == '-'), end);
    bool is_literal = token.kind == SQL_STRING || token.kind == SQL_PARAMETER || sql_token_is(&token, "?") ||
                      (token.kind == SQL_NUMBER && !value[strspn(value, "-.0123456789")]);

    if (is_literal && !token.is_unclosed && token.start + token.length == end)
        return g_strdup(value);
    return g_strchug(sql_quote_literal(value));
}

/* Splits "a=1, b=x" into "a, b" and "1, 'x'". */
static bool split_key(const char *key, GString *columns, GString *values)
{
    if (!key || *key == '(' || !strchr(key, '='))
        return false;

    g_auto(GStrv) pairs = g_regex_split_simple(", ?(?=[\\w\"]+=)", key, G_REGEX_RAW, 0);
    for (int i = 0; pairs[i]; i++) {
        g_auto(GStrv) sides = g_strsplit(pairs[i], "=", 2);

        if (!sides[0] || !sides[1])
            return false;

        g_autofree char *column = format_sql_name(sides[0]), *value = format_sql_value(sides[1]);
        g_string_append_printf(columns, "%s%s", i ? ", " : "", column);
        g_string_append_printf(values, "%s%s", i ? ", " : "", value);
    }
    return true;
}

/* Sorts numbers by length first, which gives numeric order; other text bytewise. */
static int compare_literals(gconstpointer a, gconstpointer b)
{
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    int length_difference = g_ascii_isdigit(*left) ? (int)strlen(left) - (int)strlen(right) : 0;

    return length_difference ? length_difference : strcmp(left, right);
}

static char *join_strings(GPtrArray *strings, const char *separator)
{
    GString *out = g_string_new(nullptr);

    for (guint i = 0; i < strings->len; i++)
        g_string_append_printf(out, "%s%s", i ? separator : "", (char *)strings->pdata[i]);
    return g_string_free(out, FALSE);
}

static void add_unique(GPtrArray *strings, const char *text)
{
    if (!g_ptr_array_find_with_equal_func(strings, text, g_str_equal, nullptr))
        g_ptr_array_add(strings, g_strdup(text));
}

static RowPredicate build_row_predicate(const GPtrArray *cycle, const char *relation)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    RowPredicate predicate = {0};
    bool are_values_known = true;

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];
        g_autoptr(GString) columns = g_string_new(nullptr), values = g_string_new(nullptr);

        if (g_strcmp0(edge->relation, relation) != 0 || !split_key(edge->object, columns, values) ||
            (predicate.columns && strcmp(predicate.columns, columns->str) != 0))
            continue;
        if (!predicate.columns)
            predicate.columns = g_strdup(columns->str);
        are_values_known &= !strchr(values->str, '?') && *values->str != '$';
        if (strchr(predicate.columns, ','))
            g_string_append_c(g_string_prepend_c(values, '('), ')');
        add_unique(keys, values->str);
    }
    if (!predicate.columns)
        return predicate;
    g_ptr_array_sort(keys, compare_literals);

    bool is_composite = strchr(predicate.columns, ',');
    bool is_same_row = cycle->len > 1 && cause_is_same_row(cycle->pdata[0], cycle->pdata[1]) == TRISTATE_YES;
    g_autofree char *list = join_strings(keys, ", ");
    g_autofree char *column_list = g_strdup_printf(is_composite ? "(%s)" : "%s", predicate.columns);
    if (keys->len == 1 && (are_values_known || is_same_row))
        predicate.condition = g_strdup_printf("%s = %s", column_list, list);
    else
        predicate.condition =
            g_strdup_printf("%s IN (%s%s)", column_list, list, keys->len == 1 ? ", ..." : "");
    return predicate;
}

/* Returns the row lock to acquire first: one that no statement of the cycle has to upgrade. */
static RowLockMode get_strongest_row_lock(const GPtrArray *cycle)
{
    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];
        g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
        g_auto(StatementLocks) acquired = statement_locks_infer(edge->acquired_by, edge->relation);

        if (edge->row_mode == ROW_LOCK_UPDATE || requested.row_lock == ROW_LOCK_UPDATE ||
            acquired.row_lock == ROW_LOCK_UPDATE)
            return ROW_LOCK_UPDATE;
    }
    return ROW_LOCK_NO_KEY_UPDATE;
}

/* Returns the mode clause of a LOCK TABLE that covers every table lock of the cycle and conflicts with
 * itself, or nullptr for the default, ACCESS EXCLUSIVE. The weaker modes do not block plain reads or pg_dump.
 */
static const char *get_table_lock_clause(const GPtrArray *cycle)
{
    LockMode strongest = LOCK_MODE_UNKNOWN;

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];

        if (edge->kind == WAIT_ON_RELATION)
            strongest = MAX(strongest, edge->mode ? edge->mode : LOCK_ACCESS_EXCLUSIVE);
    }
    /* A wait in a weaker mode is caused by a stronger lock, whose mode the cycle does not record. */
    if (strongest < LOCK_ROW_EXCLUSIVE || strongest == LOCK_ACCESS_EXCLUSIVE)
        return nullptr;
    return strongest == LOCK_EXCLUSIVE ? "IN EXCLUSIVE MODE" : "IN SHARE ROW EXCLUSIVE MODE";
}

/* Returns "ana holds X and waits for Y; bo ...", or nullptr if a waiter has no name or the locks cannot be
 * distinguished. */
static char *format_cycle_summary(const GPtrArray *cycle)
{
    g_autoptr(GPtrArray) clauses = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i], *held = cycle->pdata[(i + cycle->len - 1) % cycle->len];
        g_autofree char *waiter = wait_format_node(edge->waiter);
        g_autofree char *held_lock = wait_format_lock(held), *requested_lock = wait_format_lock(edge);

        if (cause_is_queued_waiter(cycle, i))
            continue;
        if (!edge->waiter->name || !edge->object || strcmp(held_lock, requested_lock) == 0)
            return nullptr;
        g_ptr_array_add(clauses,
                        g_strdup_printf("%s holds %s and waits for %s", waiter, held_lock, requested_lock));
    }
    return join_strings(clauses, "; ");
}

static char *fill_section(const char *name, const char *section, const char *const *values)
{
    g_autofree char *resource = g_strdup_printf("advice/%s.txt", name);
    g_autofree char *text = template_get_part(resource, section);

    if (!text)
        return nullptr;
    if (strcmp(section, "example") != 0)
        g_strdelimit(text, "\n", ' ');

    g_autofree char *filled = g_strstrip(template_fill(text, values));
    return *filled ? g_steal_pointer(&filled) : nullptr;
}

Advice advice_fill(const char *name, const char *const *values)
{
    return (Advice){fill_section(name, "explanation", values), fill_section(name, "fix", values),
                    fill_section(name, "example", values)};
}

/* Returns the table whose DELETE waits, through a foreign key, for a row of another table; or nullptr. */
static char *find_cascading_parent(const GPtrArray *cycle)
{
    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];
        g_auto(StatementLocks) statement = statement_locks_infer(edge->waiter->query, nullptr);

        if (statement.verb == VERB_DELETE && statement.table && edge->relation &&
            strcmp(statement.table, edge->relation) != 0 && context_is_foreign_key(edge->context))
            return format_sql_name(statement.table);
    }
    return nullptr;
}

static bool is_refresh(const char *sql)
{
    SqlToken first = sql ? sql_scan_token(sql, sql + strlen(sql)) : (SqlToken){0};

    return sql_token_is(&first, "refresh");
}

Advice advice_build_for_cycle(const GPtrArray *cycle, const Diagnosis *diagnosis)
{
    static const WaitNode empty_node = {0};
    static const WaitEdge empty_edge = {.waiter = (WaitNode *)&empty_node, .holder = (WaitNode *)&empty_node};
    const WaitEdge *evidence_edge = cycle->len ? cycle->pdata[diagnosis->edge_index] : &empty_edge;
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(g_free);
    const char *via = evidence_edge->via ? evidence_edge->via : evidence_edge->acquired_via,
               *relation = evidence_edge->relation;
    bool is_batch_upsert = false, has_refresh = false, is_single_object = cycle->len > 1;

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];
        g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
        g_autofree char *name = edge->relation ? format_sql_name(edge->relation) : nullptr;

        if (name)
            add_unique(tables, name);
        via = via ? via : edge->via ? edge->via : edge->acquired_via;
        relation = relation ? relation : edge->relation;
        has_refresh |= is_refresh(edge->waiter->query);
        is_batch_upsert |= requested.is_upsert && requested.locks_many_rows == TRISTATE_YES;
        is_single_object &= edge->kind == evidence_edge->kind && (edge->relation || edge->object) &&
                            g_strcmp0(edge->relation, evidence_edge->relation) == 0 &&
                            g_strcmp0(edge->object, evidence_edge->object) == 0;
    }
    g_ptr_array_sort(tables, compare_literals);
    /* A lock upgrade on one table, as when a backfill and its ALTER TABLE share a transaction. */
    is_single_object |= tables->len == 1 && evidence_edge->kind == WAIT_ON_RELATION &&
                        evidence_edge->waiter_holds_weaker == TRISTATE_YES;

    if (g_strcmp0(via, WAIT_VIA_FOREIGN_KEY) == 0)
        via = nullptr;

    RowPredicate predicate = build_row_predicate(cycle, relation);
    g_autofree char *columns = predicate.columns, *condition = predicate.condition,
                    *summary = format_cycle_summary(cycle), *parent = find_cascading_parent(cycle);
    g_autofree char *table = relation ? format_sql_name(relation) : nullptr;
    g_autofree char *ordered_tables = tables->len > 1 ? join_strings(tables, ", then ") : nullptr,
                    *list = join_strings(tables, ", ");
    const char *const *values = TEMPLATE_VALUES(
        "cycle_summary", summary, "table", table, "tables", list, "tables_in_order", ordered_tables, "key",
        columns ? columns : "<key>", "match", condition, "lock",
        row_lock_mode_get_clause(get_strongest_row_lock(cycle)), "table_mode", get_table_lock_clause(cycle),
        "via", via, "concurrent", template_format_flag(count_edges(cycle, WAIT_ON_VIRTUAL_TRANSACTION)),
        "advisory", template_format_flag(count_edges(cycle, WAIT_ON_ADVISORY)), "sorted",
        template_format_flag(cause_are_batches_sorted(cycle)), "upsert",
        template_format_flag(is_batch_upsert), "one_object", template_format_flag(is_single_object),
        "refresh", template_format_flag(has_refresh), "parent", parent);

    return advice_fill(cause_get_name(diagnosis->cause), values);
}

void advice_clear(Advice *advice)
{
    g_clear_pointer(&advice->explanation, g_free);
    g_clear_pointer(&advice->fix, g_free);
    g_clear_pointer(&advice->example, g_free);
}
