#include "command/stress/data_mask.h"

#include "base/hash.h"
#include "base/text.h"
#include "engine/oracle/outcome.h"

/* The number of foreign keys across which a masked key is identified by the rows that contain it. */
constexpr int KEY_REFINEMENT_COUNT = 3;

/* Bounds the search for a chain's first key, since foreign keys may form a cycle. */
constexpr int MAX_REFERENCE_DEPTH = 16;

/* Each level also masks what the previous ones do. */
typedef enum : guint8 {
    MASK_NONE,
    MASK_TIMES_AND_UUIDS,
    MASK_NUMBERS,
    MASK_VALUE, /* NULL is still distinct from a value */
    MASK_COLUMN,
} MaskLevel;

struct DataMask {
    GHashTable *column_levels;      /* column id -> MaskLevel */
    GHashTable *referenced_columns; /* column id -> the column id that it references; its own for a key */
    GHashTable *masked_tables;      /* interned names */
    GHashTable *masked_results;     /* statement ids */
    int version;
};

static guint64 get_column_id(const char *table, const char *column)
{
    return hash_text(hash_text(0, table), column);
}

static guint64 look_up_hash(GHashTable *table, guint64 key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table, HASH_KEY(key)));
}

DataMask *data_mask_new(const PGresult *key_references)
{
    DataMask *mask = g_new(DataMask, 1);

    *mask = (DataMask){.column_levels = g_hash_table_new(nullptr, nullptr),
                       .referenced_columns = g_hash_table_new(nullptr, nullptr),
                       .masked_tables = g_hash_table_new(nullptr, nullptr),
                       .masked_results = g_hash_table_new(nullptr, nullptr)};
    for (int row = 0; row < PQntuples(key_references); row++) {
        guint64 child = get_column_id(PQgetvalue(key_references, row, 0), PQgetvalue(key_references, row, 1));
        guint64 parent =
            get_column_id(PQgetvalue(key_references, row, 2), PQgetvalue(key_references, row, 3));

        g_hash_table_insert(mask->referenced_columns, HASH_KEY(child), HASH_KEY(parent));
        if (!g_hash_table_contains(mask->referenced_columns, HASH_KEY(parent)))
            g_hash_table_insert(mask->referenced_columns, HASH_KEY(parent), HASH_KEY(parent));
    }
    return mask;
}

void data_mask_free(DataMask *mask)
{
    g_hash_table_unref(mask->column_levels);
    g_hash_table_unref(mask->referenced_columns);
    g_hash_table_unref(mask->masked_tables);
    g_hash_table_unref(mask->masked_results);
    g_free(mask);
}

int data_mask_get_version(const DataMask *mask)
{
    return mask->version;
}

static MaskLevel get_level(const DataMask *mask, guint64 column_id)
{
    return (MaskLevel)look_up_hash(mask->column_levels, column_id);
}

/* Returns the length of what `level` masks at the start of `text`, or 0. */
static gsize match_masked_text(const char *text, MaskLevel level)
{
    gsize length = text_match_digit_pattern(text, "99:99:99");

    if (length > 0)
        return length + (text[length] == '.' ? 1 + strspn(text + length + 1, G_CSET_DIGITS) : 0);
    length = text_match_digit_pattern(text, "ffffffff-ffff-ffff-ffff-ffffffffffff");
    if (length > 0 || level < MASK_NUMBERS || !g_ascii_isdigit(text[*text == '-']))
        return length;
    length = 1 + strspn(text + 1, G_CSET_DIGITS ".");
    if (text_match_digit_pattern(text + length, "e-9") || text_match_digit_pattern(text + length, "e+9"))
        length += 2 + strspn(text + length + 2, G_CSET_DIGITS);
    return length;
}

static guint64 hash_cell(const char *text, MaskLevel level)
{
    if (level == MASK_NONE || !text || level == MASK_COLUMN)
        return hash_text(0, level == MASK_NONE ? text : nullptr);

    guint64 hash = 1;

    while (*text && level < MASK_VALUE) {
        gsize masked_length = match_masked_text(text, level);

        hash = hash_mix(hash, masked_length ? 0 : (guchar)*text);
        text += MAX(masked_length, 1);
    }
    return hash;
}

/* Returns the id of the key whose generated values the column holds, or 0. */
static guint64 find_masked_key(const DataMask *mask, guint64 column_id)
{
    guint64 key_id = column_id;

    for (int i = 0; key_id && i < MAX_REFERENCE_DEPTH; i++)
        key_id = look_up_hash(mask->referenced_columns, key_id);
    return key_id && get_level(mask, column_id) && get_level(mask, key_id) ? key_id : 0;
}

typedef struct {
    guint64 id;
    guint64 key_id;
    MaskLevel level;
} ColumnMask;

/* A masked key value is replaced by its signature: the sum of the hashes of the rows that contain it. Reads
 * the signatures of the previous pass from `signatures`, and adds to `next_signatures`. Both may be nullptr.
 * Each row's hash is multiplied by its sign (1 if added, -1 if removed), so two rows that differ only in
 * masked values sum to 0. */
static guint64 hash_table_diff(const DataMask *mask, const TableDiff *table, GHashTable *signatures,
                               GHashTable *next_signatures)
{
    if (!table || g_hash_table_contains(mask->masked_tables, table->name))
        return 0;

    g_autofree ColumnMask *columns = g_new(ColumnMask, table->column_count + 1);
    guint64 sum = 0;

    for (guint i = 0; i < table->column_count; i++) {
        guint64 id = get_column_id(table->name, table->columns[i].name);

        columns[i] = (ColumnMask){id, next_signatures ? find_masked_key(mask, id) : 0, get_level(mask, id)};
    }
    for (guint row = 0; row < table->row_count; row++) {
        guint64 row_hash = hash_text(0, table->name);

        for (guint i = 0; i < table->column_count; i++) {
            const char *cell = table_diff_get_cell(table, row, i);
            guint64 signature = cell && columns[i].key_id && signatures
                                    ? look_up_hash(signatures, hash_text(columns[i].key_id, cell))
                                    : 0;

            row_hash += hash_mix(columns[i].id + signature, hash_cell(cell, columns[i].level));
        }
        sum += hash_mix(0, row_hash) * (guint64)(gint64)table->signs[row];
        for (guint i = 0; i < table->column_count; i++) {
            const char *cell = table_diff_get_cell(table, row, i);

            if (!cell || !columns[i].key_id)
                continue;

            guint64 value = hash_text(columns[i].key_id, cell);
            guint64 addend = hash_mix(columns[i].id, row_hash) * (guint64)(gint64)table->signs[row];

            g_hash_table_insert(next_signatures, HASH_KEY(value),
                                HASH_KEY(look_up_hash(next_signatures, value) + addend));
        }
    }
    return sum;
}

guint64 data_mask_hash_data(const DataMask *mask, const DatabaseDiff *diff)
{
    g_autoptr(GHashTable) signatures = nullptr;

    for (int pass = 0;; pass++) {
        GHashTable *next_signatures = g_hash_table_new(nullptr, nullptr);
        guint64 sum = 0;

        for (guint i = 0; i < diff->tables->len; i++)
            sum += hash_table_diff(mask, diff->tables->pdata[i], signatures, next_signatures);
        g_clear_pointer(&signatures, g_hash_table_unref);
        signatures = next_signatures;
        if (pass == KEY_REFINEMENT_COUNT || g_hash_table_size(signatures) == 0)
            return sum;
    }
}

guint64 data_mask_hash_results(const DataMask *mask, const Trace *trace, ActorSet actors)
{
    return outcome_hash_results(trace, actors, mask->masked_results);
}

/* `table` may be nullptr, or lack the column. `name` is interned. */
static guint64 hash_column(const TableDiff *table, const char *name, MaskLevel level)
{
    guint64 sum = 0;

    for (guint i = 0; table && i < table->column_count; i++) {
        for (guint row = 0; table->columns[i].name == name && row < table->row_count; row++)
            sum += hash_mix(0, hash_cell(table_diff_get_cell(table, row, i), level)) *
                   (guint64)(gint64)table->signs[row];
    }
    return sum;
}

/* Returns the number of added rows minus the number of removed ones. `table` may be nullptr. */
static int count_net_rows(const TableDiff *table)
{
    int count = 0;

    for (guint row = 0; table && row < table->row_count; row++)
        count += table->signs[row];
    return count;
}

/* Masks the columns of `table` in which `other`, the same table in another execution, has other values. */
static void mask_columns(DataMask *mask, const TableDiff *table, const TableDiff *other)
{
    if (count_net_rows(table) != count_net_rows(other))
        return;
    for (guint i = 0; i < table->column_count; i++) {
        const char *name = table->columns[i].name;
        guint64 id = get_column_id(table->name, name);

        for (MaskLevel level = get_level(mask, id);
             level < MASK_COLUMN && hash_column(table, name, level) != hash_column(other, name, level);) {
            g_hash_table_insert(mask->column_levels, HASH_KEY(id), HASH_KEY(++level));
            mask->version++;
        }
    }
}

/* Masks a table that still differs with its columns masked: in its row count, or in which row has which
 * value. */
static void mask_table(DataMask *mask, const TableDiff *table, const TableDiff *other)
{
    if (hash_table_diff(mask, table, nullptr, nullptr) != hash_table_diff(mask, other, nullptr, nullptr))
        mask->version += g_hash_table_add(mask->masked_tables, (gpointer)table->name);
}

/* Calls `extend_mask` for each table that either execution changed. */
static void compare_tables(DataMask *mask, const Trace *first, const Trace *second,
                           void (*extend_mask)(DataMask *mask, const TableDiff *table,
                                               const TableDiff *other))
{
    const DatabaseDiff *diffs[] = {first->diff, second->diff};

    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < diffs[side]->tables->len; i++) {
            const TableDiff *table = diffs[side]->tables->pdata[i];

            extend_mask(mask, table, database_diff_find_table(diffs[!side], table->name));
        }
    }
}

void data_mask_add_column_differences(DataMask *mask, const Trace *first, const Trace *second)
{
    compare_tables(mask, first, second, mask_columns);
}

void data_mask_add_differences(DataMask *mask, const Trace *first, const Trace *second)
{
    compare_tables(mask, first, second, mask_columns);
    compare_tables(mask, first, second, mask_table);
    /* Only the references between masked keys can still differ. */
    if (data_mask_hash_data(mask, first->diff) != data_mask_hash_data(mask, second->diff)) {
        g_hash_table_remove_all(mask->referenced_columns);
        mask->version++;
    }

    guint masked_result_count = g_hash_table_size(mask->masked_results);

    outcome_find_unstable_statements(first, second, mask->masked_results);
    mask->version += g_hash_table_size(mask->masked_results) != masked_result_count;
}
