#include "engine/search/written_values.h"

#include "base/hash.h"

/* A column with more holds tokens or amounts, and a search for each would take too long. */
constexpr guint MAX_VALUE_COUNT = 16;

/* The values that one statement writes into one column only with a seed. */
typedef struct {
    int actor;
    guint value_count; /* MAX_VALUE_COUNT + 1 for too many */
    struct {
        guint32 hash;
        guint32 first_seed;
        bool has_other_seed;
    } values[MAX_VALUE_COUNT];
} WrittenColumn;

struct WrittenValues {
    GPtrArray *columns; /* WrittenColumn, in the order of their first write */
    GHashTable *columns_by_key;
    GHashTable *unseeded_values; /* hashes of a column's key and a value */
};

WrittenValues *written_values_new(void)
{
    WrittenValues *values = g_new(WrittenValues, 1);

    *values = (WrittenValues){.columns = g_ptr_array_new_with_free_func(g_free),
                              .columns_by_key = g_hash_table_new(nullptr, nullptr),
                              .unseeded_values = g_hash_table_new(nullptr, nullptr)};
    return values;
}

void written_values_free(WrittenValues *values)
{
    g_ptr_array_unref(values->columns);
    g_hash_table_unref(values->columns_by_key);
    g_hash_table_unref(values->unseeded_values);
    g_free(values);
}

static void add_value(WrittenColumn *column, guint32 hash, guint32 seed)
{
    guint index = 0;

    if (column->value_count > MAX_VALUE_COUNT)
        return;
    while (index < column->value_count && column->values[index].hash != hash)
        index++;
    if (index < column->value_count) {
        column->values[index].has_other_seed |= column->values[index].first_seed != seed;
    } else if (column->value_count++ < MAX_VALUE_COUNT) {
        column->values[index].hash = hash;
        column->values[index].first_seed = seed;
    }
}

static void add_write(WrittenValues *values, const Operation *write, guint32 seed)
{
    const RowChange *change = write->write.change;
    RowVersion version = change->has_version[VERSION_NEW] ? VERSION_NEW : VERSION_OLD;
    guint64 statement_key = hash_mix(hash_mix(write->step->identity, write->step->actor), write->relation);

    /* The columns that an update leaves unchanged identify the row that it has chosen. */
    for (guint32 number = 1; number <= row_change_get_column_count(change); number++) {
        guint64 key = hash_mix(statement_key, number);
        guint32 hash = row_change_get_value_hash(change, version, number);

        if (seed == 0)
            g_hash_table_add(values->unseeded_values, HASH_KEY(hash_mix(key, hash)));
        if (g_hash_table_contains(values->unseeded_values, HASH_KEY(hash_mix(key, hash))))
            continue;

        WrittenColumn *column = g_hash_table_lookup(values->columns_by_key, HASH_KEY(key));

        if (!column) {
            column = g_new(WrittenColumn, 1);
            *column = (WrittenColumn){.actor = write->step->actor};
            g_ptr_array_add(values->columns, column);
            g_hash_table_insert(values->columns_by_key, HASH_KEY(key), column);
        }
        add_value(column, hash, seed);
    }
}

void written_values_add_run(WrittenValues *values, const Trace *trace, guint32 seed)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_WRITE)
            add_write(values, operation, seed);
    }
}

GArray *written_values_list_seeds(const WrittenValues *values)
{
    GArray *seeds = g_array_new(FALSE, FALSE, sizeof(ValueSeed));

    for (guint i = 0; i < values->columns->len; i++) {
        const WrittenColumn *column = values->columns->pdata[i];

        if (column->value_count > MAX_VALUE_COUNT)
            continue;
        for (guint j = 0; j < column->value_count; j++) {
            ValueSeed seed = {column->values[j].first_seed, column->actor, column->value_count};

            if (column->values[j].has_other_seed)
                g_array_append_val(seeds, seed);
        }
    }
    return seeds;
}
