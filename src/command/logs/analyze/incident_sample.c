#include "command/logs/analyze/incident_sample.h"

#include "command/logs/analyze/edge.h"
#include "command/logs/analyze/lock_attribution.h"
#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

static IncidentSample *sample_new(const Position *position, GPtrArray *transactions)
{
    IncidentSample *sample = g_new(IncidentSample, 1);

    *sample = (IncidentSample){.graph = wait_graph_new(),
                               .edges = g_ptr_array_new(),
                               .transactions = transactions ? transactions : g_ptr_array_new(),
                               .location = position_format(position)};
    return sample;
}

void sample_free(IncidentSample *sample)
{
    wait_graph_free(sample->graph);
    g_ptr_array_unref(sample->edges);
    g_ptr_array_unref(sample->transactions);
    g_free(sample->location);
    g_free(sample->scenario);
    g_free(sample);
}

static WaitEdge *get_edge(const IncidentSample *sample, guint index)
{
    return sample->edges->pdata[index % sample->edges->len];
}

/* Prefers the logged statement to the one in the DETAIL: it is not truncated, and has its parameters. */
static void set_query(const IncidentSample *sample, WaitNode *node, Slice statement)
{
    const Transaction *transaction = transaction_find(sample->transactions, node->pid);
    const LoggedStatement *last =
        transaction ? transaction_get_statement(transaction, transaction->statements->len - 1) : nullptr;

    if (node->query)
        return;
    if (last && transaction->running_count == 1)
        node->query = g_strdup(last->sql);
    else if (last || slice_length(statement))
        node->query = slice_length(statement) ? slice_dup(statement) : g_strdup(last->sql);
}

static WaitEdge *add_edge(IncidentSample *sample, const LoggedWait *wait, Slice statement, Slice context,
                          RelationNames *names)
{
    /* An unknown pid is 0. The waiter gets -1 instead, so that it is distinct from an unknown holder. */
    WaitEdge *edge = wait_graph_add_edge(sample->graph, wait->pid ? wait->pid : -1, wait->holder);

    if (!wait->pid)
        edge->waiter->name = g_strdup("the victim");
    set_query(sample, edge->waiter, statement);
    edge_describe(edge, &wait->lock, context, names);
    if (edge->kind == WAIT_ON_RELATION && !edge->relation && !names)
        sample->missing_evidence |= MISSING_NAMES;
    g_ptr_array_add(sample->edges, edge);
    return edge;
}

static void attribute_lock(const IncidentSample *sample, WaitEdge *edge, const WaitEdge *holder_wait)
{
    lock_attribution_apply(edge, holder_wait, transaction_find(sample->transactions, edge->holder->pid),
                           transaction_find(sample->transactions, edge->waiter->pid));
}

static void add_members(IncidentSample *sample, const Deadlock *deadlock, RelationNames *names)
{
    const CycleMember *victim = deadlock_get_member(deadlock, 0);

    for (guint i = 0; i < deadlock->members->len; i++) {
        const CycleMember *member = deadlock_get_member(deadlock, i);
        bool is_wait_unlogged = i && !member->logged_wait && member->wait.lock.kind == WAIT_ON_TRANSACTION;
        /* If the victim waits inside a function or foreign key check, so does another member with the same
         * statement. */
        bool uses_victim_context = is_wait_unlogged && slice_length(member->statement) &&
                                   member->fingerprint == victim->fingerprint &&
                                   (get_edge(sample, 0)->via || cause_waits_for_key(get_edge(sample, 0)));
        WaitEdge *edge = add_edge(sample, &member->wait, member->statement,
                                  (uses_victim_context ? victim : member)->context, names);

        if (uses_victim_context)
            g_clear_pointer(&edge->address, g_free);
        if (is_wait_unlogged && !deadlock->is_from_client)
            sample->missing_evidence |= MISSING_WAIT_LINES;
    }
    if (!deadlock->is_closed) {
        WaitEdge *last = get_edge(sample, sample->edges->len - 1);

        g_ptr_array_add(sample->edges, wait_graph_add_edge(sample->graph, last->holder->pid,
                                                           get_edge(sample, 0)->waiter->pid));
    }
}

static bool is_uncertain(const IncidentSample *sample)
{
    return sample->diagnosis.cause <= CAUSE_ROW_ORDER || sample->diagnosis.confidence == CONFIDENCE_LOW;
}

IncidentSample *sample_new_for_deadlock(const Deadlock *deadlock, const Position *position,
                                        GPtrArray *transactions, RelationNames *names)
{
    IncidentSample *sample = sample_new(position, transactions);
    int complete_count = 0;

    add_members(sample, deadlock, names);
    for (guint i = 0; i < sample->edges->len; i++) {
        WaitEdge *edge = get_edge(sample, i);
        const Transaction *transaction = transaction_find(sample->transactions, edge->waiter->pid);

        attribute_lock(sample, edge, get_edge(sample, i + 1));
        complete_count += transaction && transaction->is_complete;
        if (!transaction)
            sample->missing_evidence |= MISSING_STATEMENTS;
    }
    if (deadlock->is_from_client)
        sample->missing_evidence |= MISSING_SERVER_LOG;
    if (deadlock->is_terse)
        sample->missing_evidence |= MISSING_VERBOSITY;
    sample->diagnosis = cause_classify(sample->edges);
    sample->is_single_row = cause_is_single_row(sample->edges);

    /* In order of weight: a cause with direct evidence, complete transactions for --save, and a short
     * cycle. */
    sample->score = 8 * !is_uncertain(sample) + 4 * (complete_count == (int)sample->edges->len) +
                    sample->diagnosis.confidence + 0.5 * !(sample->missing_evidence & MISSING_WAIT_LINES) +
                    0.5 / sample->edges->len;
    return sample;
}

static Slice slice_from_nullable(const char *text)
{
    return slice_from_string(text ? text : "");
}

static WaitEdge *add_wait(IncidentSample *sample, const LockWait *wait, RelationNames *names)
{
    return add_edge(sample, &wait->logged, slice_from_nullable(wait->statement),
                    slice_from_nullable(wait->context), names);
}

static const char *get_advice_section(const WaitEdge *edge)
{
    switch (edge->kind) {
    case WAIT_ON_TRANSACTION:
    case WAIT_ON_TUPLE:
        return cause_waits_for_key(edge) ? "key_wait" : "row_wait";
    case WAIT_ON_RELATION:
        return edge->mode > LOCK_ROW_EXCLUSIVE ? "schema_change_wait" : "table_wait";
    case WAIT_ON_ADVISORY:
        return "advisory_wait";
    case WAIT_ON_VIRTUAL_TRANSACTION:
        return "transaction_wait";
    default:
        return "other_wait";
    }
}

IncidentSample *sample_new_for_wait(const LockWait *wait, GPtrArray *transactions, RelationNames *names)
{
    IncidentSample *sample = sample_new(&wait->position, transactions);
    WaitEdge *edge = add_wait(sample, wait, names);

    sample->advice_section = get_advice_section(edge);
    sample->intermediate_count = wait->intermediate_count;
    sample->root = wait->root_pid ? wait_graph_ensure_node(sample->graph, wait->root_pid) : nullptr;
    sample->score = wait->logged.duration_ms;
    if (wait->root_wait)
        edge = add_wait(sample, wait->root_wait, names);
    if (!sample->root)
        return sample;
    set_query(sample, sample->root, slice_from_string(""));
    if (!sample->root->query)
        sample->missing_evidence |= MISSING_STATEMENTS;
    attribute_lock(sample, edge, nullptr);
    return sample;
}

IncidentSample *sample_new_for_failure(const LogEntry *entry, const char *advice_section,
                                       const LockWait *wait, GPtrArray *transactions, RelationNames *names)
{
    IncidentSample *sample = sample_new(&entry->position, transactions);
    LoggedWait logged = wait ? wait->logged : (LoggedWait){.pid = entry->pid};
    WaitEdge *edge =
        add_edge(sample, &logged, entry_get_statement(entry), entry_get_field(entry, FIELD_CONTEXT), names);

    sample->advice_section = advice_section;
    sample->score = 2 * sample->transactions->len + (wait != nullptr);
    if (!edge->waiter->query)
        sample->missing_evidence |= MISSING_SERVER_LOG;
    return sample;
}

static bool is_superseded_by(const IncidentSample *weak, const IncidentSample *strong)
{
    unsigned missing_evidence = (weak->missing_evidence & ~strong->missing_evidence & MISSING_STATEMENTS) |
                                (weak->missing_evidence & MISSING_WAIT_LINES);

    return is_uncertain(weak) && (missing_evidence || weak->diagnosis.confidence == CONFIDENCE_LOW) &&
           (!weak->is_single_row || !strong->is_single_row || weak->is_single_row == strong->is_single_row);
}

bool sample_is_compatible(const IncidentSample *a, const IncidentSample *b)
{
    return a->diagnosis.cause == b->diagnosis.cause || is_superseded_by(a, b) || is_superseded_by(b, a);
}

static void add_target(GStrvBuilder *relations, const char *sql)
{
    g_auto(StatementLocks) locks = statement_locks_infer(sql, nullptr);

    if (locks.table)
        g_strv_builder_add(relations, locks.table);
}

GStrv sample_list_relations(const IncidentSample *sample)
{
    g_autoptr(GStrvBuilder) relations = g_strv_builder_new();

    for (guint i = 0; i < sample->edges->len; i++) {
        const WaitEdge *edge = get_edge(sample, i);

        if (edge->relation)
            g_strv_builder_add(relations, edge->relation);
        if (edge->kind != WAIT_ON_ADVISORY &&
            (!edge->relation || g_strcmp0(edge->via, WAIT_VIA_FOREIGN_KEY) == 0))
            add_target(relations, edge->waiter->query);
        if (g_strcmp0(edge->acquired_via, WAIT_VIA_FOREIGN_KEY) == 0)
            add_target(relations, edge->acquired_by);
    }
    return g_strv_builder_end(relations);
}

void sample_mask(IncidentSample *sample, MaskScope scope)
{
    for (guint i = 0; i < sample->graph->nodes->len; i++)
        edge_mask_sql(&((WaitNode *)sample->graph->nodes->pdata[i])->query, scope);
    for (guint i = 0; i < sample->edges->len; i++)
        edge_mask(get_edge(sample, i), scope);
    for (guint i = 0; i < sample->transactions->len; i++) {
        const Transaction *transaction = sample->transactions->pdata[i];

        for (guint index = 0; index < transaction->statements->len; index++)
            edge_mask_sql(&transaction_get_statement(transaction, index)->sql, scope);
    }
}

static size_t estimate_text_size(const char *text)
{
    return text ? strlen(text) + 32 : 0;
}

size_t sample_estimate_size(const IncidentSample *sample)
{
    size_t size = 1024 + estimate_text_size(sample->scenario);

    for (guint i = 0; i < sample->edges->len; i++) {
        const WaitEdge *edge = get_edge(sample, i);

        size += 512 + estimate_text_size(edge->waiter->query) + estimate_text_size(edge->context) +
                estimate_text_size(edge->acquired_by) + estimate_text_size(edge->object) +
                estimate_text_size(edge->relation);
    }
    for (guint i = 0; i < sample->transactions->len; i++) {
        const Transaction *transaction = sample->transactions->pdata[i];

        for (guint index = 0; index < transaction->statements->len; index++)
            size += estimate_text_size(transaction_get_statement(transaction, index)->sql) +
                    estimate_text_size(transaction_get_statement(transaction, index)->location);
    }
    return size;
}
