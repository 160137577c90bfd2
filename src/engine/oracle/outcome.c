#include "engine/oracle/outcome.h"

#include "base/hash.h"
#include "module/protocol.h"

/* The server's type OIDs, which are the same in every version. */
enum : guint32 {
    TYPE_TEXT = 25,
    TYPE_XID = 28,
    TYPE_TIME = 1083,
    TYPE_TIMESTAMP = 1114,
    TYPE_TIMESTAMPTZ = 1184,
    TYPE_TIMETZ = 1266,
    TYPE_TXID_SNAPSHOT = 2970,
    TYPE_TSRANGE = 3908,
    TYPE_TSTZRANGE = 3910,
    TYPE_PG_SNAPSHOT = 5038,
    TYPE_XID8 = 5069,
};

bool column_holds_times(const TableColumn *column)
{
    guint32 type = column->type_oid;

    return type == TYPE_TIME || type == TYPE_TIMETZ || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ ||
           type == TYPE_TSRANGE || type == TYPE_TSTZRANGE;
}

bool column_holds_transaction_ids(const TableColumn *column)
{
    guint32 type = column->type_oid;

    return type == TYPE_XID || type == TYPE_XID8 || type == TYPE_TXID_SNAPSHOT || type == TYPE_PG_SNAPSHOT;
}

/* The sum is signed, so that a removed and an added row cancel if they differ only in omitted columns. */
static guint64 hash_stable_columns(const TableDiff *table)
{
    guint64 table_hash = hash_text(0, table->name);
    guint64 sum = 0;

    for (guint row = 0; row < table->row_count; row++) {
        guint64 row_hash = 0;

        for (guint i = 0; i < table->column_count; i++) {
            const TableColumn *column = &table->columns[i];
            const char *cell = table_diff_get_cell(table, row, i);

            if (cell && !column_holds_times(column) && !column_holds_transaction_ids(column))
                row_hash += hash_text(hash_text(0, column->name), cell);
        }
        sum += hash_mix(table_hash, row_hash) * (guint64)table->signs[row];
    }
    return sum;
}

guint64 outcome_hash_data(const DatabaseDiff *diff)
{
    guint64 sum = 0;

    for (guint i = 0; i < diff->tables->len; i++) {
        const TableDiff *table = diff->tables->pdata[i];

        /* Only an observed run has this table. */
        if (strcmp(table->name, SEQUENCES_TABLE_NAME) != 0)
            sum += hash_stable_columns(table);
    }
    return sum;
}

static guint64 hash_notifications(const Trace *trace)
{
    guint64 sum = 0;

    for (guint i = 0; i < trace->notifications->len; i++) {
        const Notification *notification = &g_array_index(trace->notifications, Notification, i);

        sum += hash_text(hash_text(0, notification->channel), notification->message);
    }
    return sum;
}

guint64 outcome_hash(const Trace *trace, const Symmetry *symmetry)
{
    guint64 sum = hash_mix(outcome_hash_data(trace->diff), hash_notifications(trace));
    guint64 actor_sums[MAX_ACTORS] = {};

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        guint64 hash =
            hash_mix(hash_mix(step_get_canonical_id(step, 0), step->rows_hash), step->is_deadlock_victim);

        /* Only an observed run hides the commit of a statement that held no lock, and `stress` observes none.
         */
        if (step->kind == STEP_SYNC ? step_has_failed(step) : !step->is_auxiliary)
            actor_sums[step->actor] += hash_text(hash_text(hash, step->tag), step->failure.sqlstate);
    }
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        sum += hash_mix(actor_sums[actor],
                        2 * symmetry->representatives[actor] + (trace->stuck_actors >> actor & 1));
    return sum;
}

guint64 outcome_hash_effects(const Trace *trace)
{
    return hash_mix(database_diff_hash(trace->diff), hash_notifications(trace));
}

DatabaseDiff *outcome_tabulate_notifications(const Trace *trace)
{
    static const TableColumn columns[] = {{"channel", TYPE_TEXT}, {"payload", TYPE_TEXT}};
    DatabaseDiffBuilder *builder = database_diff_builder_new();

    database_diff_builder_select_table(builder, NOTIFICATION_TABLE_NAME, 0, columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < trace->notifications->len; i++) {
        const Notification *notification = &g_array_index(trace->notifications, Notification, i);

        database_diff_builder_add_row(builder, ROW_ADDED,
                                      (const char *[]){notification->channel, notification->message});
    }
    return database_diff_builder_finish(builder);
}

static bool has_comparable_result(const Step *step, ActorSet actors)
{
    return actors & ACTOR_BIT(step->actor) && step->kind == STEP_STATEMENT && step->is_completed &&
           !step->is_auxiliary && !step->are_results_discarded && !step_is_session_local(step);
}

static guint64 hash_result(const Step *step, GHashTable *nondeterministic_statements)
{
    bool is_unstable = g_hash_table_contains(nondeterministic_statements, HASH_KEY(step->statement_id));

    return hash_text(hash_text(hash_mix(step->statement_id, is_unstable ? 0 : step->rows_hash), step->tag),
                     step->failure.sqlstate);
}

guint64 outcome_hash_results(const Trace *trace, ActorSet actors, GHashTable *nondeterministic_statements)
{
    guint64 sum = 0;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (actors & ACTOR_BIT(actor) && trace->process_results[actor].is_call) {
            sum += hash_text(actor + 1, trace->process_results[actor].error_output);
            actors &= ~ACTOR_BIT(actor);
        }
    }
    for (guint i = 0; actors && i < trace->steps->len; i++) {
        if (has_comparable_result(trace->steps->pdata[i], actors))
            sum += hash_result(trace->steps->pdata[i], nondeterministic_statements);
    }
    return sum;
}

const Step *outcome_find_differing_result(const Trace *trace, const Trace *other, ActorSet actors,
                                          GHashTable *nondeterministic_statements)
{
    g_autoptr(GHashTable) results = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < other->steps->len; i++)
        g_hash_table_add(results, HASH_KEY(hash_result(other->steps->pdata[i], nondeterministic_statements)));
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (has_comparable_result(step, actors) &&
            !g_hash_table_contains(results, HASH_KEY(hash_result(step, nondeterministic_statements))))
            return step;
    }
    return nullptr;
}

void outcome_find_unstable_statements(const Trace *trace, const Trace *repetition,
                                      GHashTable *nondeterministic_statements)
{
    g_autoptr(GHashTable) steps = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++)
        g_hash_table_insert(steps, HASH_KEY(((const Step *)trace->steps->pdata[i])->id),
                            trace->steps->pdata[i]);
    for (guint i = 0; i < repetition->steps->len; i++) {
        const Step *step = repetition->steps->pdata[i];
        const Step *original = g_hash_table_lookup(steps, HASH_KEY(step->id));

        if (original && original->rows_hash != step->rows_hash)
            g_hash_table_add(nondeterministic_statements, HASH_KEY(step->statement_id));
    }
}

guint64 outcome_hash_message(const char *text)
{
    g_auto(GStrv) parts = g_regex_split_simple("[[:xdigit:]-]{10,}|(?<![[:alnum:]])-?[[:digit:].]+",
                                               text ? text : "", G_REGEX_RAW, 0);
    guint64 hash = 0;

    for (char **part = parts; *part; part++)
        hash = hash_text(hash, *part);
    return hash;
}

/* Only its message distinguishes one RAISE, or one NOT NULL violation, from another. */
guint64 failure_hash_kind(const Failure *failure)
{
    guint64 hash = hash_text(hash_text(0, failure->sqlstate), failure->constraint);
    bool is_raised = g_str_has_prefix(failure->sqlstate, "P0") ||
                     (failure->context && strstr(failure->context, " at RAISE"));

    if (g_str_has_prefix(failure->sqlstate, "40") || !(is_raised || strcmp(failure->sqlstate, "23502") == 0))
        return hash;
    return hash_mix(hash, outcome_hash_message(failure->message));
}
