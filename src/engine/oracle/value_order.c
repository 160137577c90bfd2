#include "engine/oracle/value_order.h"

#include "base/hash.h"
#include "engine/oracle/history.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/replayed_values.h"
#include "engine/oracle/value_token.h"

/* Sequence values move by multiples of this, which keeps the remainders that sharding commonly uses. */
constexpr gint64 SEQUENCE_STRIDE = 1200;

/* Returns a number that grows with each value of a group. */
static gint64 get_rank(const GeneratedValue *value)
{
    return value->is_descending ? ~value->value : value->value;
}

static bool is_ascending(const GArray *values)
{
    g_autoptr(GHashTable) previous_values = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; values && i < values->len; i++) {
        GeneratedValue *value = &g_array_index(values, GeneratedValue, i);
        gpointer group = HASH_KEY(value_order_get_group(value));
        const GeneratedValue *previous = g_hash_table_lookup(previous_values, group);

        if (!group || !value->is_used)
            continue;
        if (previous && get_rank(previous) > get_rank(value))
            return false;
        g_hash_table_insert(previous_values, group, value);
    }
    return true;
}

static gint compare_values(gconstpointer a, gconstpointer b)
{
    gint64 first = get_rank(*(const GeneratedValue *const *)a);
    gint64 second = get_rank(*(const GeneratedValue *const *)b);

    return (first > second) - (first < second);
}

/* Returns ascending offsets. The first 20 have distinct differences (the Mian-Chowla sequence), so that no
 * two durations are equal by chance. */
static gint64 get_time_offset_us(guint index)
{
    static const gint64 offsets[] = {1,  2,   4,   8,   13,  21,  31,  45,  66,  81,
                                     97, 123, 148, 182, 204, 252, 290, 361, 401, 475};
    guint last = G_N_ELEMENTS(offsets) - 1;

    return offsets[MIN(index, last)] + index - MIN(index, last);
}

/* Returns a copy with new values, which either ascend or keep the order of the old ones. Times lie
 * microseconds apart, so that the two copies agree once they are rounded. */
static GArray *renumber_values(const GArray *values, bool ascends, bool keeps_times)
{
    GArray *copy = g_array_copy((GArray *)values);
    g_autoptr(GPtrArray) ordered_values = g_ptr_array_new();
    gint64 latest_time = G_MININT64;
    gint64 min_id = G_MAXINT64;
    gint64 max_id = G_MININT64;

    for (guint i = 0; i < copy->len; i++) {
        GeneratedValue *value = &g_array_index(copy, GeneratedValue, i);

        if (value->source == SOURCE_SEQUENCE) {
            min_id = MIN(min_id, value->value);
            max_id = MAX(max_id, value->value);
        } else if (value->source != SOURCE_RANDOM) {
            latest_time = MAX(latest_time, value->value);
        }
        if (value->source == SOURCE_SEQUENCE || (value->source != SOURCE_RANDOM && !keeps_times))
            g_ptr_array_add(ordered_values, value);
    }
    if (!ascends)
        g_ptr_array_sort(ordered_values, compare_values);

    guint time_count = 0;
    guint64 stride = SEQUENCE_STRIDE * (1 + MIN(((guint64)max_id - (guint64)min_id) / SEQUENCE_STRIDE, 100));

    for (guint i = 0; i < ordered_values->len; i++) {
        GeneratedValue *value = ordered_values->pdata[i];

        value->value =
            value->source == SOURCE_SEQUENCE
                ? (gint64)((guint64)value->value + (value->is_descending ? -stride : stride) * (i + 1))
                : latest_time + get_time_offset_us(time_count++);
    }
    return copy;
}

/* Returns each step's last committed change of each row, by a key that is the same in every run. */
static GHashTable *index_changes(const Trace *trace)
{
    GHashTable *changes = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind == OPERATION_WRITE && write->write.committed.position != MOMENT_NEVER.position)
            g_hash_table_insert(changes, HASH_KEY(hash_mix(write->step->id, write->object)),
                                (gpointer)write->write.change);
    }
    return changes;
}

static bool have_same_keys(GHashTable *first, GHashTable *second)
{
    GHashTableIter iterator;
    gpointer key;

    for (g_hash_table_iter_init(&iterator, first); g_hash_table_iter_next(&iterator, &key, nullptr);) {
        if (!g_hash_table_contains(second, key))
            return false;
    }
    return g_hash_table_size(first) == g_hash_table_size(second);
}

/* The three runs that are compared: the control has new values in the old order. */
enum {
    RUN_ORIGINAL,
    RUN_ASCENDING,
    RUN_CONTROL,
    RUN_COUNT
};

/* The value hashes of the cells so far that depend on the values. A pair holds the hashes of the original and
 * of the control. */
typedef struct {
    GHashTable *pairs_by_ascending;
    GHashTable
        *ascending_by_pair; /* nullptr if a program's coarse clock may separate equal cells by chance */
} CellIndex;

/* The order is relevant if it changes a cell that does not depend on the values, or which cells are equal. */
static bool is_cell_affected(const CellIndex *cells, const guint32 hashes[RUN_COUNT])
{
    gpointer ascending = GUINT_TO_POINTER(hashes[RUN_ASCENDING]);
    guint64 pair = (guint64)hashes[RUN_ORIGINAL] << 32 | hashes[RUN_CONTROL];
    guint64 earlier_pair = GPOINTER_TO_SIZE(g_hash_table_lookup(cells->pairs_by_ascending, ascending));

    for (int run = 0; run < RUN_COUNT; run++) {
        if (hashes[run] == VALUE_HASH_UNKNOWN)
            return false;
    }
    if (hashes[RUN_ORIGINAL] == hashes[RUN_CONTROL])
        return hashes[RUN_ORIGINAL] != hashes[RUN_ASCENDING];
    g_hash_table_insert(cells->pairs_by_ascending, ascending, HASH_KEY(pair));
    if (cells->ascending_by_pair) {
        gpointer earlier_ascending = g_hash_table_lookup(cells->ascending_by_pair, HASH_KEY(pair));

        if (earlier_ascending && earlier_ascending != ascending)
            return true;
        g_hash_table_insert(cells->ascending_by_pair, HASH_KEY(pair), ascending);
    }
    return earlier_pair && earlier_pair >> 32 != hashes[RUN_ORIGINAL] &&
           (guint32)earlier_pair != hashes[RUN_CONTROL];
}

static bool are_changes_affected(GHashTable *const changes[RUN_COUNT], bool controls_times)
{
    g_autoptr(GHashTable) pairs_by_ascending = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) ascending_by_pair = controls_times ? g_hash_table_new(nullptr, nullptr) : nullptr;
    CellIndex cells = {pairs_by_ascending, ascending_by_pair};
    GHashTableIter iterator;
    gpointer key;

    if (!have_same_keys(changes[RUN_ORIGINAL], changes[RUN_ASCENDING]))
        return true;
    for (g_hash_table_iter_init(&iterator, changes[RUN_ORIGINAL]);
         g_hash_table_iter_next(&iterator, &key, nullptr);) {
        guint32 column_count = row_change_get_column_count(g_hash_table_lookup(changes[RUN_ORIGINAL], key));

        for (guint32 column = 1; column <= column_count; column++) {
            guint32 hashes[RUN_COUNT] = {};

            for (int run = 0; run < RUN_COUNT; run++) {
                const RowChange *change = g_hash_table_lookup(changes[run], key);

                if (change->has_version[VERSION_NEW])
                    hashes[run] = row_change_get_value_hash(change, VERSION_NEW, column);
            }
            if (is_cell_affected(&cells, hashes))
                return true;
        }
    }
    return false;
}

typedef guint64 CellHash(const char *cell);

static guint64 hash_cell_text(const char *cell)
{
    return hash_text(0, cell);
}

/* Shows a lost element of an array or a JSON document, even beside a generated value. */
static guint64 count_cell_tokens(const char *cell)
{
    guint64 count = 0;

    for (ValueToken token = {}; cell && value_token_next(cell, &token);)
        count += token.kind != VALUE_TOKEN_SEPARATOR;
    return count;
}

/* Returns a hash of a column's cells in the difference, which is 0 if there are none. */
static guint64 hash_column(const DatabaseDiff *diff, const char *table_name, const char *column_name,
                           CellHash *hash_cell)
{
    const TableDiff *table = database_diff_find_table(diff, table_name);
    guint64 sum = 0;

    for (guint column = 0; table && column < table->column_count; column++) {
        for (guint row = 0; table->columns[column].name == column_name && row < table->row_count; row++)
            sum += hash_cell(table_diff_get_cell(table, row, column)) * (guint64)table->signs[row];
    }
    return sum;
}

typedef bool ColumnTest(const guint64 hashes[static RUN_COUNT + 1]);

/* Each element of `diffs` after the first may be nullptr. */
static bool has_column(DatabaseDiff *const diffs[static RUN_COUNT + 1], CellHash *hash_cell,
                       ColumnTest *is_match)
{
    for (guint i = 0; i < diffs[RUN_ORIGINAL]->tables->len; i++) {
        const TableDiff *table = diffs[RUN_ORIGINAL]->tables->pdata[i];

        for (guint column = 0; column < table->column_count; column++) {
            guint64 hashes[RUN_COUNT + 1] = {};

            for (int run = 0; run <= RUN_COUNT; run++)
                hashes[run] =
                    diffs[run] ? hash_column(diffs[run], table->name, table->columns[column].name, hash_cell)
                               : 0;
            if (is_match(hashes))
                return true;
        }
    }
    return false;
}

/* Covers the cells that have no value hash, such as json and values in TOAST storage. */
static bool is_column_affected(const guint64 hashes[static RUN_COUNT + 1])
{
    return hashes[RUN_ORIGINAL] == hashes[RUN_CONTROL] && hashes[RUN_ORIGINAL] != hashes[RUN_ASCENDING];
}

/* A column that is equal in the two renumbered runs holds no id. If the original differs, it depends on a
 * particular one, as "ticket = 1" does. */
static bool depends_on_particular_id(const guint64 hashes[static RUN_COUNT + 1])
{
    return hashes[RUN_ASCENDING] == hashes[RUN_CONTROL] && hashes[RUN_ORIGINAL] != hashes[RUN_CONTROL];
}

/* The last hash is that of the order with its own values. */
static bool is_particular_id_relevant(const guint64 hashes[static RUN_COUNT + 1])
{
    return depends_on_particular_id(hashes) && hashes[RUN_ORIGINAL] != hashes[RUN_COUNT];
}

/* Tests the columns of the data and of the notifications. The last of `runs` may be nullptr. */
static bool has_outcome_column(const SerialRun *const runs[static RUN_COUNT + 1], CellHash *hash_cell,
                               ColumnTest *is_match)
{
    DatabaseDiff *diffs[RUN_COUNT + 1] = {};
    DatabaseDiff *notifications[RUN_COUNT + 1] = {};

    for (int i = 0; i <= RUN_COUNT && runs[i]; i++) {
        diffs[i] = runs[i]->trace->diff;
        notifications[i] = outcome_tabulate_notifications(runs[i]->trace);
    }

    bool has_match = has_column(diffs, hash_cell, is_match) || has_column(notifications, hash_cell, is_match);

    for (int i = 0; i <= RUN_COUNT; i++)
        g_clear_pointer(&notifications[i], database_diff_free);
    return has_match;
}

/* Covers the queries that write, and the number of rows that each step writes. */
static guint64 hash_write_queries(const Trace *trace)
{
    guint64 sum = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_WRITE_QUERY)
            sum += hash_mix(operation->step->id, operation->relation);
        else if (operation->kind == OPERATION_WRITE)
            sum += hash_mix(operation->step->id, 0);
    }
    return sum;
}

/* Sets the ascending run and the control of `runs`. The control runs last: if a program's coarse clock has
 * the same value in the first and the last run, it has that value in the run between them too. */
static bool run_renumbered(SerialRunCache *cache, const GArray *values, bool keeps_times,
                           const SerialRun *runs[static RUN_COUNT], GError **error)
{
    for (int i = RUN_ASCENDING; i < RUN_COUNT; i++) {
        g_autoptr(GArray) new_values = renumber_values(values, i == RUN_ASCENDING, keeps_times);
        SerialConditions conditions = runs[RUN_ORIGINAL]->conditions;

        conditions.replayed_values = new_values;
        runs[i] = serial_runs_get(cache, &runs[RUN_ORIGINAL]->order, &conditions, error);
        if (!runs[i])
            return false;
    }
    return true;
}

static const SerialRun *run_without_replayed_values(SerialRunCache *cache, const SerialRun *run,
                                                    GError **error)
{
    SerialConditions conditions = run->conditions;

    conditions.replayed_values = nullptr;
    return serial_runs_get(cache, &run->order, &conditions, error);
}

/* A condition that did not see a generated value (DEPENDENCE_UNSEEN_VALUE) may expect consecutive ids, which
 * no renumbered run has. So this compares the rows that `run` writes, `changes`, with those that its order
 * writes with its own values. For a branch on a value, it compares the queries that write. */
static bool test_without_replayed_values(SerialRunCache *cache, const SerialRun *run, GHashTable *changes,
                                         bool *is_relevant, GError **error)
{
    bool has_unseen_value = has_value_dependence(run->trace, DEPENDENCE_UNSEEN_VALUE);

    if (!has_unseen_value && !has_value_dependence(run->trace, DEPENDENCE_BRANCH))
        return true;

    const SerialRun *unreplayed_run = run_without_replayed_values(cache, run, error);
    g_autoptr(GHashTable) unreplayed_changes =
        unreplayed_run ? index_changes(unreplayed_run->trace) : nullptr;

    *is_relevant =
        unreplayed_run && ((has_unseen_value && !have_same_keys(changes, unreplayed_changes)) ||
                           hash_write_queries(run->trace) != hash_write_queries(unreplayed_run->trace));
    return unreplayed_run != nullptr;
}

/* A column of times is equal in the two renumbered runs too, so this replaces those by runs with the original
 * times. */
static bool test_particular_ids(SerialRunCache *cache, const GArray *values,
                                const SerialRun *runs[static RUN_COUNT + 1], bool *is_relevant,
                                GError **error)
{
    if (!has_outcome_column(runs, hash_cell_text, depends_on_particular_id))
        return true;
    if (!run_renumbered(cache, values, true, runs, error))
        return false;
    if (!has_outcome_column(runs, hash_cell_text, depends_on_particular_id))
        return true;
    runs[RUN_COUNT] = run_without_replayed_values(cache, runs[RUN_ORIGINAL], error);
    *is_relevant = runs[RUN_COUNT] && has_outcome_column(runs, hash_cell_text, is_particular_id_relevant);
    return runs[RUN_COUNT] != nullptr;
}

static bool is_used_time(const GeneratedValue *value)
{
    return value->is_used && generated_value_is_time(value);
}

static gint compare_times(gconstpointer a, gconstpointer b)
{
    return (*(const gint64 *)a > *(const gint64 *)b) - (*(const gint64 *)a < *(const gint64 *)b);
}

/* Returns the used times, as gint64. */
static GArray *list_times(const GArray *values)
{
    GArray *times = g_array_new(FALSE, FALSE, sizeof(gint64));

    for (guint i = 0; i < values->len; i++) {
        if (is_used_time(&g_array_index(values, GeneratedValue, i)))
            g_array_append_val(times, g_array_index(values, GeneratedValue, i).value);
    }
    return times;
}

/* Covers the number of committed writes, and with `includes_columns` the columns that they change. It does
 * not cover the table, since a time may select a partition. */
static guint64 hash_writes(const Trace *trace, bool includes_columns)
{
    guint64 sum = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind == OPERATION_WRITE && write_is_committed(write))
            sum += hash_mix(1, includes_columns ? row_change_get_modified_columns(write->write.change) : 0);
    }
    return sum;
}

/* Compares the cells of each column that `run` has changed, in any order of the rows. */
static bool has_differing_column(const SerialRun *run, const SerialRun *other)
{
    const SerialRun *runs[RUN_COUNT + 1] = {
        [RUN_ORIGINAL] = run, [RUN_ASCENDING] = other, [RUN_CONTROL] = run};

    return has_outcome_column(runs, hash_cell_text, is_column_affected);
}

/* Sets *differs if the order of `run` makes other writes with `times` in place of the used ones of `values`.
 */
static bool test_with_times(SerialRunCache *cache, const SerialRun *run, const GArray *values,
                            const GArray *times, bool includes_columns, bool *differs, GError **error)
{
    g_autoptr(GArray) new_values = g_array_copy((GArray *)values);
    SerialConditions conditions = run->conditions;

    for (guint i = 0, index = 0; i < new_values->len; i++) {
        if (is_used_time(&g_array_index(new_values, GeneratedValue, i)))
            g_array_index(new_values, GeneratedValue, i).value = g_array_index(times, gint64, index++);
    }
    conditions.replayed_values = new_values;

    const SerialRun *other = serial_runs_get(cache, &run->order, &conditions, error);

    /* One insertion may replace an insertion and an update, so some column must differ too. */
    *differs = other &&
               hash_writes(run->trace, includes_columns) != hash_writes(other->trace, includes_columns) &&
               (has_differing_column(run, other) || has_differing_column(other, run));
    return other != nullptr;
}

/* Renumbered times are equal once they are rounded, or compared with a tolerance. So this runs the order with
 * the same times, sorted. A real serial order may have a rollover at any position, which also decides which
 * write changes a rounded time. */
static bool test_sorted_times(SerialRunCache *cache, const SerialRun *run, const GArray *values,
                              bool has_rollover, bool *is_relevant, GError **error)
{
    g_autoptr(GArray) original_times = list_times(values);
    g_autoptr(GArray) times = g_array_copy(original_times);

    g_array_sort(times, compare_times);
    if (times->len == 0 || memcmp(times->data, original_times->data, times->len * sizeof(gint64)) == 0)
        return true;

    gint64 first_time = g_array_index(times, gint64, 0);
    gint64 last_time = g_array_index(times, gint64, times->len - 1);
    bool is_tested = test_with_times(cache, run, values, times, !has_rollover, is_relevant, error);

    for (guint position = 1; is_tested && *is_relevant && has_rollover && position < times->len; position++) {
        for (guint i = 0; i < times->len; i++)
            g_array_index(times, gint64, i) = (i < position ? first_time : last_time) + i;
        is_tested = test_with_times(cache, run, values, times, false, is_relevant, error);
    }
    return is_tested;
}

bool value_order_test_run(SerialRunCache *cache, const SerialRun *run, bool includes_times, bool has_rollover,
                          bool *is_relevant, GError **error)
{
    g_autoptr(GArray) values = run->conditions.replayed_values
                                   ? replayed_values_select(run->trace, REPLAY_ALL, includes_times)
                                   : nullptr;
    const SerialRun *runs[RUN_COUNT + 1] = {run};
    GHashTable *changes[RUN_COUNT];

    *is_relevant = false;
    if (is_ascending(values) || !value_order_may_select_rows(run->trace))
        return true;
    *is_relevant = !has_rollover && has_value_dependence(run->trace, DEPENDENCE_INVISIBLE_ID);
    if (!*is_relevant && !test_sorted_times(cache, run, values, has_rollover, is_relevant, error))
        return false;
    /* Renumbered times lie in one period, and the search with the usual clock has tested those. */
    if (*is_relevant || has_rollover)
        return true;
    if (!run_renumbered(cache, values, false, runs, error))
        return false;
    for (int i = 0; i < RUN_COUNT; i++)
        changes[i] = index_changes(runs[i]->trace);

    bool is_control_valid = have_same_keys(changes[RUN_ORIGINAL], changes[RUN_CONTROL]);

    *is_relevant = is_control_valid && (are_changes_affected(changes, includes_times) ||
                                        has_outcome_column(runs, hash_cell_text, is_column_affected) ||
                                        has_outcome_column(runs, count_cell_tokens, is_column_affected));

    bool is_tested =
        *is_relevant || test_without_replayed_values(cache, run, changes[RUN_ORIGINAL], is_relevant, error);

    for (int i = 0; i < RUN_COUNT; i++)
        g_hash_table_unref(changes[i]);
    /* A program's own times differ between runs, or agree by chance. */
    return is_tested &&
           (*is_relevant || !includes_times || test_particular_ids(cache, values, runs, is_relevant, error));
}
