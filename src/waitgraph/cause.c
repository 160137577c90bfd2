#include "waitgraph/cause.h"

#include <string.h>

#include "waitgraph/statement_locks.h"

/* Tests edge `index` for one cause. Returns NO_MATCH if it does not apply. */
typedef Diagnosis CauseRule(const GPtrArray *cycle, guint index);

static const Diagnosis NO_MATCH = {.cause = CAUSE_UNKNOWN};

static Diagnosis make_diagnosis(Cause cause, Confidence confidence, const char *evidence)
{
    return (Diagnosis){.cause = cause, .confidence = confidence, .evidence = evidence};
}

static const WaitEdge *get_edge(const GPtrArray *cycle, guint index)
{
    return cycle->pdata[index % cycle->len];
}

static bool is_foreign_key(const char *via)
{
    return via && g_str_has_prefix(via, "foreign key");
}

/* Returns the confidence that `edge->acquired_by` is the statement that acquired the lock. */
static Confidence get_attribution_confidence(const WaitEdge *edge)
{
    return edge->is_acquisition_inferred ? CONFIDENCE_MEDIUM : CONFIDENCE_HIGH;
}

bool cause_is_queued_waiter(const GPtrArray *cycle, guint index)
{
    return cycle->len > 2 && get_edge(cycle, index + cycle->len - 1)->kind == WAIT_ON_TUPLE;
}

bool cause_waits_for_key(const WaitEdge *edge)
{
    if (edge->kind != WAIT_ON_TRANSACTION)
        return false;
    if (edge->is_new_row == TRISTATE_YES)
        return true;

    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    const char *context = edge->context ? edge->context : "";

    if (!g_str_has_prefix(context, "while inserting index tuple") &&
        !g_str_has_prefix(context, "while checking"))
        return !edge->context && !edge->via && requested.verb == VERB_INSERT && edge->relation &&
               g_strcmp0(requested.table, edge->relation) == 0 && !requested.is_upsert;
    if (!requested.is_upsert)
        return true;

    /* An upsert has the same CONTEXT when it waits for a row that was only updated. */
    g_auto(StatementLocks) acquired = statement_locks_infer(edge->acquired_by, edge->relation);
    return edge->is_new_row != TRISTATE_NO &&
           (edge->acquired_via || !acquired.row_lock || acquired.is_upsert);
}

static bool has_known_value(const char *object)
{
    return object && !strchr(object, '?') && !strstr(object, "=$");
}

Tristate cause_is_same_row(const WaitEdge *a, const WaitEdge *b)
{
    if (!a->relation || !b->relation)
        return TRISTATE_UNKNOWN;
    if (strcmp(a->relation, b->relation) != 0)
        return TRISTATE_NO;
    if (a->address && b->address)
        return strcmp(a->address, b->address) == 0 ? TRISTATE_YES : TRISTATE_NO;
    if (!has_known_value(a->object) || !has_known_value(b->object) ||
        strncmp(a->object, b->object, strcspn(a->object, "=(") + 1) != 0)
        return TRISTATE_UNKNOWN;
    return strcmp(a->object, b->object) == 0 ? TRISTATE_YES : TRISTATE_NO;
}

/* Tuple lock edges are skipped: they concern the same row as the next edge. */
Tristate cause_is_single_row(const GPtrArray *cycle)
{
    const WaitEdge *first = nullptr;
    Tristate result = TRISTATE_YES;

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = get_edge(cycle, i);

        if (edge->kind == WAIT_ON_TUPLE)
            continue;

        Tristate is_same_row = first ? cause_is_same_row(first, edge) : TRISTATE_YES;
        if (is_same_row == TRISTATE_NO)
            return TRISTATE_NO;
        result = is_same_row == TRISTATE_UNKNOWN ? TRISTATE_UNKNOWN : result;
        first = first ? first : edge;
    }
    return result;
}

/* A cycle that also has a wait for a table lock is left to match_table_lock(). */
static Diagnosis match_concurrent_index(const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = get_edge(cycle, index);

    if (edge->kind != WAIT_ON_VIRTUAL_TRANSACTION)
        return NO_MATCH;
    for (guint i = 0; i < cycle->len; i++) {
        if (get_edge(cycle, i)->kind == WAIT_ON_RELATION)
            return NO_MATCH;
    }
    if (!edge->waiter->query)
        return make_diagnosis(
            CAUSE_CONCURRENT_INDEX, CONFIDENCE_MEDIUM,
            "a command waits for an older transaction to end, as a concurrent index build does");
    if (!strcasestr(edge->waiter->query, "index"))
        return NO_MATCH;
    return make_diagnosis(CAUSE_CONCURRENT_INDEX, CONFIDENCE_HIGH,
                          "a concurrent index command waits for an older transaction to end");
}

static Diagnosis match_advisory_lock(const GPtrArray *cycle, guint index)
{
    if (get_edge(cycle, index)->kind != WAIT_ON_ADVISORY)
        return NO_MATCH;
    return make_diagnosis(CAUSE_ADVISORY_LOCK, CONFIDENCE_HIGH,
                          "a wait in the cycle is for an advisory lock");
}

static Diagnosis match_table_lock(const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = get_edge(cycle, index);

    if (edge->kind == WAIT_ON_RELATION)
        return make_diagnosis(CAUSE_TABLE_LOCK, CONFIDENCE_HIGH,
                              "a wait in the cycle is for a lock on a whole table");
    if (edge->kind == WAIT_ON_VIRTUAL_TRANSACTION)
        return make_diagnosis(CAUSE_TABLE_LOCK, CONFIDENCE_HIGH,
                              "a concurrent schema change waits for an older transaction to end");

    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    if (requested.verb == VERB_TABLE_COMMAND && edge->kind == WAIT_ON_OTHER)
        return make_diagnosis(CAUSE_TABLE_LOCK, CONFIDENCE_MEDIUM, "a waiting statement changes the schema");
    return NO_MATCH;
}

/* Returns true if `edge` requests FOR UPDATE, and its waiter blocks an INSERT into another table. Without
 * that INSERT's CONTEXT, a foreign key check is more likely than a duplicate key. */
static bool blocks_insert_into_other_table(const WaitEdge *edge, const WaitEdge *blocked)
{
    if (blocked->kind != WAIT_ON_TRANSACTION || blocked->context || blocked->acquired_by ||
        blocked->is_new_row != TRISTATE_UNKNOWN || !cause_waits_for_key(blocked))
        return false;

    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    return requested.row_lock == ROW_LOCK_UPDATE && requested.table &&
           strcmp(requested.table, blocked->relation) != 0;
}

static Diagnosis match_foreign_key(const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = get_edge(cycle, index);

    if (!cause_is_queued_waiter(cycle, index) &&
        (is_foreign_key(edge->via) || context_is_foreign_key(edge->context)))
        return make_diagnosis(CAUSE_FOREIGN_KEY, CONFIDENCE_HIGH,
                              "a statement waits inside a foreign key's own query");
    if (edge->kind != WAIT_ON_TUPLE && is_foreign_key(edge->acquired_via))
        return make_diagnosis(CAUSE_FOREIGN_KEY, get_attribution_confidence(edge),
                              "a row was locked by a write to another table that refers to it");
    if (blocks_insert_into_other_table(edge, get_edge(cycle, index + cycle->len - 1)))
        return make_diagnosis(
            CAUSE_FOREIGN_KEY, CONFIDENCE_LOW,
            "an INSERT waits for a transaction that locks or deletes rows of another table");
    return NO_MATCH;
}

static Diagnosis match_exclusion_constraint(const GPtrArray *cycle, guint index)
{
    const char *context = get_edge(cycle, index)->context;

    if (!context || !g_str_has_prefix(context, "while checking exclusion constraint"))
        return NO_MATCH;
    return make_diagnosis(CAUSE_EXCLUSION_CONSTRAINT, CONFIDENCE_HIGH,
                          "a statement waits in the check of an exclusion constraint");
}

static Diagnosis match_lock_upgrade(const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = get_edge(cycle, index);

    if (edge->waiter_holds_weaker == TRISTATE_YES)
        return make_diagnosis(CAUSE_LOCK_UPGRADE, get_attribution_confidence(edge),
                              "a transaction waits for a row on which it already has a weaker lock");
    if (edge->kind != WAIT_ON_TRANSACTION || edge->waiter_holds_weaker == TRISTATE_NO ||
        cause_waits_for_key(edge) || cause_is_single_row(cycle) != TRISTATE_YES)
        return NO_MATCH;

    /* Only FOR UPDATE conflicts with the FOR KEY SHARE lock of a foreign key check. */
    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    if (requested.row_lock == ROW_LOCK_UPDATE)
        return make_diagnosis(
            CAUSE_LOCK_UPGRADE, CONFIDENCE_LOW,
            "all wait for one row, so a weaker lock on it came first: FOR SHARE, or a foreign key's");
    return make_diagnosis(CAUSE_LOCK_UPGRADE, CONFIDENCE_MEDIUM,
                          "all wait for one row, so a weaker lock on it came first");
}

bool cause_are_batches_sorted(const GPtrArray *cycle)
{
    bool has_sorted_batch = false;

    for (guint i = 0; i < cycle->len; i++) {
        g_auto(StatementLocks) requested = statement_locks_infer_for_edge(get_edge(cycle, i));

        if (!requested.row_lock || requested.locks_many_rows == TRISTATE_NO)
            continue;
        if (!requested.is_sorted)
            return false;
        has_sorted_batch = true;
    }
    return has_sorted_batch;
}

/* Tests whether the edge's holder locked the row in the statement in which it now waits. */
static Diagnosis match_batch_update(const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = get_edge(cycle, index), *holder_edge = get_edge(cycle, index + 1);

    if (edge->kind == WAIT_ON_TUPLE || edge->is_acquired_by_current == TRISTATE_NO)
        return NO_MATCH;

    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(holder_edge);
    g_autofree char *inner_statement = context_extract_statement(holder_edge->context);
    bool is_indirect = inner_statement || holder_edge->via || edge->acquired_via;

    /* A plain INSERT locks no existing row, so it waits for keys, however many rows it inserts. */
    if (requested.has_multiple_statements ||
        (requested.verb == VERB_INSERT && !requested.is_upsert && requested.row_lock == ROW_LOCK_NONE &&
         cause_waits_for_key(holder_edge)))
        return NO_MATCH;
    if (edge->is_acquired_by_current == TRISTATE_YES && !is_indirect)
        return make_diagnosis(CAUSE_BATCH_UPDATE, get_attribution_confidence(edge),
                              "one statement holds a row of the cycle and waits for another");

    bool is_other_table =
        edge->relation && holder_edge->relation && strcmp(edge->relation, holder_edge->relation) != 0;
    if (requested.locks_many_rows != TRISTATE_YES || !requested.row_lock || is_other_table ||
        (is_indirect && !inner_statement))
        return NO_MATCH;
    if (requested.is_sorted)
        return make_diagnosis(CAUSE_BATCH_UPDATE, CONFIDENCE_LOW,
                              "a waiting statement locks many rows of the table, but it sorts them");
    return make_diagnosis(CAUSE_BATCH_UPDATE, CONFIDENCE_MEDIUM,
                          "a waiting statement locks many rows of the table");
}

static Diagnosis match_unique_insert(const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = get_edge(cycle, index);

    if (!cause_waits_for_key(edge))
        return NO_MATCH;

    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    if (edge->is_new_row != TRISTATE_YES && (requested.is_upsert || !edge->waiter->query))
        return make_diagnosis(
            CAUSE_UNIQUE_INSERT, CONFIDENCE_MEDIUM,
            "a write waits at a unique index for a key that another transaction has inserted or updated");
    if (edge->is_new_row != TRISTATE_YES && !edge->context)
        return make_diagnosis(
            CAUSE_UNIQUE_INSERT, CONFIDENCE_LOW,
            "an INSERT waits for a transaction: for a unique key, or else in a foreign key or trigger");
    return make_diagnosis(CAUSE_UNIQUE_INSERT, CONFIDENCE_HIGH,
                          "a write waits at a unique index for another transaction's uncommitted key");
}

static Diagnosis classify_row_order(const GPtrArray *cycle)
{
    bool are_acquiring_statements_known = true, is_inferred = false, has_row_wait = false,
         has_foreign_key_wait = false;

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = get_edge(cycle, i);

        has_foreign_key_wait |= context_is_foreign_key(edge->context);
        if (edge->kind == WAIT_ON_TUPLE)
            continue;
        are_acquiring_statements_known &= edge->kind == WAIT_ON_TRANSACTION && edge->acquired_by;
        is_inferred |= edge->is_acquisition_inferred;
        has_row_wait |= edge->kind == WAIT_ON_TRANSACTION && (edge->context || edge->relation);
    }
    if (cycle->len && are_acquiring_statements_known)
        return make_diagnosis(
            CAUSE_ROW_ORDER, is_inferred ? CONFIDENCE_MEDIUM : CONFIDENCE_HIGH,
            "each transaction locked one row and then requested a row that the next had locked");
    if (!has_row_wait && has_foreign_key_wait)
        return make_diagnosis(CAUSE_FOREIGN_KEY, CONFIDENCE_LOW,
                              "a statement is queued inside a foreign key's own query");
    if (!has_row_wait)
        return make_diagnosis(CAUSE_UNKNOWN, CONFIDENCE_LOW,
                              "the evidence does not show which rows or tables were locked");
    if (cause_is_single_row(cycle) == TRISTATE_NO)
        return make_diagnosis(CAUSE_ROW_ORDER, CONFIDENCE_MEDIUM, "the transactions wait for different rows");
    return make_diagnosis(CAUSE_ROW_ORDER, CONFIDENCE_LOW,
                          "the waits are for rows, but the evidence does not show whether the rows differ");
}

Diagnosis cause_classify(const GPtrArray *cycle)
{
    /* In order of decreasing specificity. */
    static CauseRule *const rules[] = {match_concurrent_index, match_advisory_lock,        match_table_lock,
                                       match_foreign_key,      match_exclusion_constraint, match_lock_upgrade,
                                       match_batch_update,     match_unique_insert};

    for (size_t rule = 0; rule < G_N_ELEMENTS(rules); rule++) {
        Diagnosis best = NO_MATCH;

        for (guint i = 0; i < cycle->len; i++) {
            Diagnosis diagnosis = rules[rule](cycle, i);

            diagnosis.edge_index = (int)i;
            if (diagnosis.cause && (!best.cause || diagnosis.confidence > best.confidence))
                best = diagnosis;
        }
        if (best.cause)
            return best;
    }
    return classify_row_order(cycle);
}

const char *cause_get_name(Cause cause)
{
    static const char *const names[] = {
        "unknown",    "row_order",     "lock_upgrade",  "foreign_key",          "batch_update",
        "table_lock", "unique_insert", "advisory_lock", "exclusion_constraint", "concurrent_index"};

    return names[cause];
}

const char *cause_get_confidence_name(Confidence confidence)
{
    static const char *const names[] = {"low", "medium", "high"};

    return names[confidence];
}
