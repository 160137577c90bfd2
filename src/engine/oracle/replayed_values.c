#include "engine/oracle/replayed_values.h"

#include "base/hash.h"
#include "engine/oracle/history.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/value_token.h"

/* Matching ids by their rows takes quadratic time. */
constexpr guint MAX_MATCHED_IDS = 64;

static gpointer get_statement_key(const GeneratedValue *value)
{
    return HASH_KEY(observer_get_replay_key(value->statement_id, value->source, value->sequence));
}

/* Every time zone differs from UTC by whole minutes. */
static gpointer get_time_key(gint64 time_us)
{
    return HASH_KEY((guint64)(time_us % G_TIME_SPAN_MINUTE));
}

/* Returns the keys of the times in the added rows. A function of a C extension may read the start time
 * of its transaction unobserved. */
static GHashTable *collect_stored_times(const Trace *trace)
{
    GHashTable *times = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->diff->tables->len; i++) {
        const TableDiff *table = trace->diff->tables->pdata[i];

        for (guint column = 0; column < table->column_count; column++) {
            for (guint row = 0; column_holds_times(&table->columns[column]) && row < table->row_count;
                 row++) {
                const char *cell = table_diff_get_cell(table, row, column);
                ValueToken token = {};

                if (cell && table->signs[row] == ROW_ADDED && value_token_next(cell, &token) &&
                    token.kind == VALUE_TOKEN_TIME)
                    g_hash_table_add(times, get_time_key(token.time_us));
            }
        }
    }
    return times;
}

/* Returns the values of `trace` that can be replayed, with is_used set for each time that a row holds. */
static GArray *list_values(const Trace *trace, bool includes_times)
{
    g_autoptr(GHashTable) stored_times = includes_times ? collect_stored_times(trace) : nullptr;
    GArray *values = g_array_new(FALSE, FALSE, sizeof(GeneratedValue));
    /* A replayed transaction id is not the one that the server knows the transaction by. */
    bool needs_real_ids = trace->inspects_transaction_ids || trace_has_effect(trace, EFFECT_IS_OPAQUE);

    for (guint i = 0; i < trace->generated_values->len; i++) {
        GeneratedValue value = g_array_index(trace->generated_values, GeneratedValue, i);

        if ((generated_value_is_time(&value) && !includes_times) ||
            (value.sequence == TRANSACTION_ID_SEQUENCE && needs_real_ids))
            continue;
        value.is_used |= !generated_value_is_time(&value) ||
                         (value.source == SOURCE_TRANSACTION_TIME &&
                          g_hash_table_contains(stored_times, get_time_key(value.value)));
        g_array_append_val(values, value);
    }
    return values;
}

/* An unused time stays if its statement used another, so that each execution receives its own. */
static GArray *select_used_statements(const GArray *values, bool includes_discarded)
{
    g_autoptr(GHashTable) used_keys = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GArray) selected = g_array_new(FALSE, FALSE, sizeof(GeneratedValue));

    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < values->len; i++) {
            const GeneratedValue *value = &g_array_index(values, GeneratedValue, i);

            if (value->is_discarded && !includes_discarded)
                continue;
            if (pass == 0 && value->is_used)
                g_hash_table_add(used_keys, get_statement_key(value));
            else if (pass == 1 && g_hash_table_contains(used_keys, get_statement_key(value)))
                g_array_append_vals(selected, value, 1);
        }
    }
    return selected->len > 0 ? g_steal_pointer(&selected) : nullptr;
}

GArray *replayed_values_select(const Trace *trace, ReplaySelection selection, bool includes_times)
{
    g_autoptr(GArray) values = list_values(trace, includes_times);

    return select_used_statements(values, selection == REPLAY_ALL);
}

static bool is_kept(const GeneratedValue *value)
{
    return value->is_used && !value->is_discarded;
}

/* Marks as discarded the ids of the statements that have tried to write and inserted no row, as ON CONFLICT
 * may. */
static void discard_unstored_ids(GArray *values, const Trace *trace)
{
    g_autoptr(GHashTable) statements = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->effects & EFFECT_ATTEMPTS_WRITE && !(step->effects & EFFECT_OMITS_OPERATIONS))
            g_hash_table_add(statements, HASH_KEY(step->statement_id));
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        /* A speculative insertion that is withdrawn is a write too. */
        if (operation->kind == OPERATION_WRITE && !operation->write.change->has_version[VERSION_OLD] &&
            g_strcmp0(operation->step->tag, "INSERT 0 0") != 0)
            g_hash_table_remove(statements, HASH_KEY(operation->step->statement_id));
    }
    for (guint i = 0; i < values->len; i++) {
        GeneratedValue *value = &g_array_index(values, GeneratedValue, i);

        value->is_discarded |= value->source == SOURCE_SEQUENCE &&
                               g_hash_table_contains(statements, HASH_KEY(value->statement_id));
    }
}

static gpointer get_actor_key(const GeneratedValue *value)
{
    return HASH_KEY(observer_get_replay_key(value->actor, value->source, value->sequence));
}

static void count_kept_ids(GHashTable *differences, const GArray *values, int increment)
{
    for (guint i = 0; i < values->len; i++) {
        const GeneratedValue *value = &g_array_index(values, GeneratedValue, i);
        int difference = GPOINTER_TO_INT(g_hash_table_lookup(differences, get_actor_key(value)));

        if (value->source == SOURCE_SEQUENCE && is_kept(value))
            g_hash_table_insert(differences, get_actor_key(value), GINT_TO_POINTER(difference + increment));
    }
}

/* Returns the sequences of which a serial run keeps more values for some actor, as when another actor has
 * inserted a row that either might have. The caller owns the set. */
static GHashTable *find_shared_sequences(const GArray *values, const GArray *serial_values)
{
    g_autoptr(GHashTable) differences = g_hash_table_new(nullptr, nullptr);
    GHashTable *sequences = g_hash_table_new(nullptr, nullptr);

    count_kept_ids(differences, serial_values, 1);
    count_kept_ids(differences, values, -1);
    for (guint i = 0; i < serial_values->len; i++) {
        const GeneratedValue *value = &g_array_index(serial_values, GeneratedValue, i);

        if (GPOINTER_TO_INT(g_hash_table_lookup(differences, get_actor_key(value))) > 0)
            g_hash_table_add(sequences, GUINT_TO_POINTER(value->sequence));
    }
    return sequences;
}

/* Returns the key of the LIFO stack that supplies a replacement for `value`: one for all actors if its
 * sequence is in `shared_sequences`, else one for each actor. */
static gpointer get_stack_key(const GeneratedValue *value, GHashTable *shared_sequences)
{
    return value->source == SOURCE_SEQUENCE &&
                   g_hash_table_contains(shared_sequences, GUINT_TO_POINTER(value->sequence))
               ? HASH_KEY(observer_get_replay_key(MAX_ACTORS, value->source, value->sequence))
               : get_actor_key(value);
}

/* An id of a shared sequence in a serial run, and the id of the other trace that replaces it. */
typedef struct {
    GeneratedValue *value;
    const GeneratedValue *replacement;
    const RowChange *replacement_row; /* nullptr if no row was inserted with it */
} IdAssignment;

/* Returns the committed row that was inserted with `id`, or nullptr. Sets *id_column if it is not nullptr. */
static const RowChange *find_inserted_row(const Trace *trace, const GeneratedValue *id, guint32 *id_column)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind != OPERATION_WRITE || write->step->statement_id != id->statement_id ||
            !write_is_committed(write) || write->write.change->has_version[VERSION_OLD] ||
            !write->write.change->has_version[VERSION_NEW])
            continue;
        for (guint32 column = 1; column <= row_change_get_column_count(write->write.change); column++) {
            if (row_change_get_value_hash(write->write.change, VERSION_NEW, column) != id->hash)
                continue;
            if (id_column)
                *id_column = column;
            return write->write.change;
        }
    }
    return nullptr;
}

/* Counts the columns other than `id_column` that are equal, or that hold a pair of `matched_ids`. The pair
 * counts double, since different rows may have equal ids in two runs. */
static int score_similarity(const RowChange *row, guint32 id_column, const RowChange *other,
                            GHashTable *matched_ids)
{
    guint32 column_count =
        other ? MIN(row_change_get_column_count(row), row_change_get_column_count(other)) : 0;
    int score = 0;

    for (guint32 column = 1; column <= column_count; column++) {
        guint32 hash = row_change_get_value_hash(row, VERSION_NEW, column);
        guint32 other_hash = row_change_get_value_hash(other, VERSION_NEW, column);

        if (column != id_column)
            score += g_hash_table_contains(matched_ids, HASH_KEY(hash_mix(hash, other_hash)))
                         ? 2
                         : hash == other_hash;
    }
    return score;
}

/* Two actors may insert the same rows in different orders. Exchanges the replacements within each sequence,
 * so that a row gets the id of the most similar row. `assignments` is in the order of the serial run. */
static void match_ids_by_rows(GArray *assignments, const Trace *trace, const Trace *serial_trace)
{
    g_autoptr(GHashTable) matched_ids = g_hash_table_new(nullptr, nullptr);
    IdAssignment *entries = (IdAssignment *)assignments->data;

    for (guint i = 0; i < assignments->len; i++)
        entries[i].replacement_row = find_inserted_row(trace, entries[i].replacement, nullptr);
    for (guint i = 0; i < assignments->len; i++) {
        guint32 id_column = 0;
        const RowChange *row = find_inserted_row(serial_trace, entries[i].value, &id_column);
        guint best_index = i;
        int best_score = 0;

        for (guint j = i; row && j < assignments->len; j++) {
            int score = entries[j].value->sequence == entries[i].value->sequence
                            ? score_similarity(row, id_column, entries[j].replacement_row, matched_ids)
                            : 0;

            best_index = score > best_score ? j : best_index;
            best_score = MAX(score, best_score);
        }

        IdAssignment best = entries[best_index];

        entries[best_index] = (IdAssignment){best.value, entries[i].replacement, entries[i].replacement_row};
        entries[i] = (IdAssignment){entries[i].value, best.replacement, best.replacement_row};
        g_hash_table_add(matched_ids, HASH_KEY(hash_mix(entries[i].value->hash, best.replacement->hash)));
    }
}

GArray *replayed_values_align(const Trace *trace, const Trace *serial_trace, bool includes_times)
{
    g_autoptr(GArray) values = list_values(trace, includes_times);
    g_autoptr(GArray) serial_values = list_values(serial_trace, includes_times);
    g_autoptr(GHashTable) stacks =
        g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GArray) assignments = g_array_new(FALSE, FALSE, sizeof(IdAssignment));
    bool has_changed = false;

    discard_unstored_ids(values, trace);
    discard_unstored_ids(serial_values, serial_trace);

    g_autoptr(GHashTable) shared_sequences = find_shared_sequences(values, serial_values);

    for (guint i = 0; i < values->len; i++) {
        GeneratedValue *value = &g_array_index(values, GeneratedValue, i);
        GPtrArray *stack = g_hash_table_lookup(stacks, get_stack_key(value, shared_sequences));

        if (!stack)
            g_hash_table_insert(stacks, get_stack_key(value, shared_sequences), stack = g_ptr_array_new());
        if (is_kept(value))
            g_ptr_array_add(stack, value);
    }
    for (guint i = serial_values->len; i-- > 0;) {
        GeneratedValue *value = &g_array_index(serial_values, GeneratedValue, i);
        GPtrArray *stack = g_hash_table_lookup(stacks, get_stack_key(value, shared_sequences));

        if (!is_kept(value) || !stack || stack->len == 0)
            continue;

        const GeneratedValue *replacement = g_ptr_array_steal_index(stack, stack->len - 1);

        if (get_stack_key(value, shared_sequences) != get_actor_key(value) &&
            assignments->len < MAX_MATCHED_IDS) {
            g_array_prepend_vals(assignments, &(IdAssignment){value, .replacement = replacement}, 1);
            continue;
        }
        has_changed |= value->value != replacement->value;
        value->value = replacement->value;
    }
    match_ids_by_rows(assignments, trace, serial_trace);
    for (guint i = 0; i < assignments->len; i++) {
        const IdAssignment *assignment = &g_array_index(assignments, IdAssignment, i);

        has_changed |= assignment->value->value != assignment->replacement->value;
        assignment->value->value = assignment->replacement->value;
    }
    return has_changed ? select_used_statements(serial_values, true) : nullptr;
}

/* Returns the random values of `values` that the statement has generated. */
static GArray *list_random_values(const GArray *values, StepId statement_id)
{
    GArray *selected = g_array_new(FALSE, FALSE, sizeof(GeneratedValue));

    for (guint i = 0; i < values->len; i++) {
        const GeneratedValue *value = &g_array_index(values, GeneratedValue, i);

        if (value->source == SOURCE_RANDOM && value->statement_id == statement_id)
            g_array_append_vals(selected, value, 1);
    }
    return selected;
}

GArray *replayed_values_rotate(const GArray *values, const Trace *serial_trace, guint variant)
{
    constexpr guint MAX_ROTATIONS_PER_STATEMENT = 7;
    g_autoptr(GArray) result = g_array_new(FALSE, FALSE, sizeof(GeneratedValue));
    g_autoptr(GHashTable) statements = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < values->len; i++) {
        GeneratedValue value = g_array_index(values, GeneratedValue, i);

        if (value.source != SOURCE_RANDOM)
            g_array_append_val(result, value);
        if (value.source != SOURCE_RANDOM || !g_hash_table_add(statements, HASH_KEY(value.statement_id)))
            continue;

        g_autoptr(GArray) own = list_random_values(values, value.statement_id);
        g_autoptr(GArray) serial = list_random_values(serial_trace->generated_values, value.statement_id);
        guint count = MAX(own->len, serial->len);
        guint radix = MIN(count, MAX_ROTATIONS_PER_STATEMENT);
        guint digit = variant % radix;
        /* The distances are 0, 1, -1, 2, -2 and so on. */
        guint distance = digit % 2 == 1 ? (digit + 1) / 2 : count - digit / 2;

        variant /= radix;
        for (guint j = 0; j < count; j++) {
            guint index = (j + distance) % count;

            /* The padding has all bits set, and so sorts last. */
            value.value = index < own->len ? g_array_index(own, GeneratedValue, index).value : -1;
            g_array_append_val(result, value);
        }
    }
    return variant == 0 ? g_steal_pointer(&result) : nullptr;
}

guint64 replayed_values_hash(const GArray *values)
{
    g_autoptr(GHashTable) hashes = g_hash_table_new(nullptr, nullptr);
    guint64 sum = 0;

    for (guint i = 0; values && i < values->len; i++) {
        const GeneratedValue *value = &g_array_index(values, GeneratedValue, i);
        gpointer key = get_statement_key(value);
        guint64 hash = hash_mix(GPOINTER_TO_SIZE(g_hash_table_lookup(hashes, key)) + GPOINTER_TO_SIZE(key),
                                (guint64)value->value);

        g_hash_table_insert(hashes, key, HASH_KEY(hash));
        sum += hash;
    }
    return sum;
}
