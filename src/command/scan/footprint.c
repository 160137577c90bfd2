#include "command/scan/footprint.h"

#include "base/error.h"
#include "base/hash.h"
#include "command/scan/statement_class.h"
#include "engine/oracle/outcome.h"
#include "sql/normalize.h"

/* The check of a foreign key conflicts only with an operation that modifies the referenced table. */
static bool is_modification(const Operation *operation)
{
    if (operation->kind != OPERATION_LOCK)
        return operation->kind == OPERATION_WRITE;
    if (operation->lock.target == TARGET_RELATION)
        return operation->lock.mode > LOCK_ROW_EXCLUSIVE;
    return operation->lock.target == TARGET_ADVISORY ||
           (operation->lock.target == TARGET_ROW &&
            row_lock_mode_from_tuple_lock(operation->lock.mode) > ROW_LOCK_KEY_SHARE);
}

guint64 footprint_hash_query(const char *sql)
{
    g_autofree char *normalized_sql = sql_normalize(sql);

    return hash_text(0, normalized_sql);
}

/* Returns true for a SELECT that returns no row, or one whose only value is 0 or false. */
static bool has_found_nothing(const Step *step)
{
    g_autoptr(GArray) tokens = sql_tokenize(step->sql);

    return sql_token_is(sql_token_get(tokens, 0), "select") &&
           (step->row_count == 0 ||
            (step->rows_text && g_regex_match_simple("^[^=]*=[0f]$", step->rows_text->str, G_REGEX_RAW, 0)));
}

static guint64 find_absence_check(const Trace *trace)
{
    const Step *check = nullptr;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->kind != STEP_STATEMENT || !step->tag || step->operation_count == 0)
            continue;
        if (check && g_str_has_prefix(step->tag, "INSERT"))
            return footprint_hash_query(check->sql);
        check = has_found_nothing(step) ? step : check;
    }
    return 0;
}

Footprint *footprint_from_trace(const Trace *trace)
{
    Footprint footprint = {g_hash_table_new(nullptr, nullptr), g_hash_table_new(nullptr, nullptr),
                           .data_hash = outcome_hash_data(trace->diff),
                           .absence_check = find_absence_check(trace)};

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];
        const char *name = trace_get_relation_name(trace, operation->relation);
        gpointer table = (gpointer)g_intern_string(name ? name : "(advisory locks)");

        if (name || is_modification(operation))
            g_hash_table_add(footprint.accessed_tables, table);
        if (is_modification(operation))
            g_hash_table_add(footprint.modified_tables, table);
    }
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->kind == STEP_STATEMENT && step->control.kind == CONTROL_NONE && step->operation_count > 0) {
            footprint.tags_hash = hash_text(footprint.tags_hash, step->tag);
            footprint.statement_count++;
        }
    }
    return g_memdup2(&footprint, sizeof footprint);
}

static gboolean is_in_set(gpointer key, gpointer, gpointer set)
{
    return g_hash_table_contains(set, key);
}

static bool modifies_accessed_table(const Footprint *writer, const Footprint *other)
{
    return g_hash_table_find(writer->modified_tables, is_in_set, other->accessed_tables) != nullptr;
}

bool footprints_conflict(const Footprint *first, const Footprint *second)
{
    return modifies_accessed_table(first, second) || modifies_accessed_table(second, first);
}

bool footprints_conflict_mutually(const Footprint *first, const Footprint *second)
{
    return modifies_accessed_table(first, second) && modifies_accessed_table(second, first);
}

bool footprints_are_long(const Footprint *first, const Footprint *second)
{
    constexpr int MAX_SHORT_STATEMENT_COUNT = 12;

    return first->statement_count + second->statement_count > MAX_SHORT_STATEMENT_COUNT;
}

StateComparison footprint_compare_states(const Footprint *footprint, const DatabaseState *first,
                                         const DatabaseState *second)
{
    StateComparison comparison = first->schema == second->schema ? STATES_EQUAL : STATES_DIFFERENT;
    GHashTableIter iterator;
    gpointer name = nullptr;

    g_hash_table_iter_init(&iterator, footprint->accessed_tables);
    while (comparison != STATES_DIFFERENT && g_hash_table_iter_next(&iterator, &name, nullptr)) {
        const TableState *table = database_state_find_table(first, name);
        const TableState *other = database_state_find_table(second, name);

        if ((table ? table->row_count : 0) != (other ? other->row_count : 0))
            comparison = STATES_DIFFERENT;
        else if (table && table->insert_sql != other->insert_sql)
            comparison = STATES_SIMILAR;
    }
    return comparison;
}

bool trace_check_lone_run(const Trace *trace, const ScanOperation *operation, GError **error)
{
    const GArray *write_targets = operation->write_targets;
    g_autoptr(GArray) targets = g_array_new(FALSE, FALSE, sizeof(guint64));
    const char *rejection = trace->process_results[0].error_output;
    const Step *failed_step = nullptr;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        g_autoptr(GArray) tokens = sql_tokenize(step->kind == STEP_STATEMENT ? step->sql : "");

        if (statement_classify(tokens) == STATEMENT_WRITE)
            hash_set_add(targets, statement_hash_target(tokens));
        if (!failed_step && step_has_failed(step))
            failed_step = step;
    }
    if (trace->stuck_actors)
        return error_set(error, TANGLE_ERROR_INPUT, nullptr, "it does not end when it is repeated");

    bool has_same_writes = true;

    for (guint i = 0; i < write_targets->len; i++)
        has_same_writes &= !hash_set_add(targets, g_array_index(write_targets, guint64, i));
    if (failed_step && (!has_same_writes || !operation->has_error))
        return error_set(error, TANGLE_ERROR_INPUT, nullptr, "when it is repeated, it fails with %s (%s)",
                         failed_step->failure.sqlstate, failed_step->failure.message);
    return has_same_writes ||
           error_set(error, TANGLE_ERROR_INPUT, nullptr, "when it is repeated, it omits a write%s%s",
                     rejection && *rejection ? " and ends with " : "", rejection ? rejection : "");
}

bool trace_has_results_of_lone_run(const Trace *trace, int actor, int last_move, const Trace *lone_run)
{
    guint lone_index = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != actor)
            continue;
        if (step->last_move >= last_move)
            break;

        const Step *lone_step =
            lone_index < lone_run->steps->len ? lone_run->steps->pdata[lone_index++] : nullptr;

        /* What an INSERT returns is generated, and differs with the order of the actors. */
        if (!lone_step || g_strcmp0(step->tag, lone_step->tag) != 0 ||
            (step->rows_hash != lone_step->rows_hash &&
             !(step->tag && g_str_has_prefix(step->tag, "INSERT"))))
            return false;
    }
    return true;
}
