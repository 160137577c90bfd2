#include "engine/oracle/outcome_normalizer.h"

#include "base/hash.h"
#include "engine/oracle/number_spread.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/value_token.h"

/* The length of the longest chain of references that identifies a generated value. */
constexpr int REFINEMENT_COUNT = 3;

/* Two equal tokens count as references to each other from this length. Shorter ones collide by chance. */
constexpr gsize MIN_REFERENCE_LENGTH = 7;

/* Replaces MIN_REFERENCE_LENGTH for a column that shares a token with another cell in every execution. */
constexpr gsize MIN_SHARED_REFERENCE_LENGTH = 3;

/* The tokens of one column that differed between executions. */
typedef struct {
    gsize min_length;
    gsize max_length;
    bool follows_clock; /* each time has a constant offset from the clock */
    int sharing_count;  /* the executions in which one of its tokens also occurs elsewhere */
} GeneratedColumn;

struct OutcomeNormalizer {
    TimedRun first_run;
    int execution_count;
    GHashTable *columns;       /* column key -> GeneratedColumn */
    GHashTable *stable_tokens; /* the keys of those columns' tokens that every execution has */
    GHashTable *spreads;       /* a Placeholder's position -> NumberSpread */
    bool compares_references;
    GPtrArray *column_names;
    GPtrArray *unstable_tables;
};

/* The changed tables of a run, and its notifications as one more. */
typedef struct {
    GPtrArray *tables;
    DatabaseDiff *notifications;
} TableList;

static TableList list_tables(const Trace *trace)
{
    TableList list = {g_ptr_array_new(), outcome_tabulate_notifications(trace)};

    g_ptr_array_extend(list.tables, trace->diff->tables, nullptr, nullptr);
    g_ptr_array_extend(list.tables, list.notifications->tables, nullptr, nullptr);
    return list;
}

static void table_list_clear(TableList *list)
{
    g_ptr_array_unref(list->tables);
    database_diff_free(list->notifications);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TableList, table_list_clear)

static guint64 get_column_key(const TableDiff *table, guint column)
{
    return hash_mix(GPOINTER_TO_SIZE(table->name), GPOINTER_TO_SIZE(table->columns[column].name));
}

static gpointer get_token_key(guint64 column_key, const ValueToken *token)
{
    return HASH_KEY(hash_bytes(column_key, token->start, token->length));
}

static void add_to_sum(GHashTable *sums, gconstpointer key, guint64 value)
{
    g_hash_table_insert(sums, (gpointer)key,
                        HASH_KEY(GPOINTER_TO_SIZE(g_hash_table_lookup(sums, key)) + value));
}

/* Iterates over the cells that are not NULL. */
typedef struct {
    const TableList *list;
    guint table_index;
    gsize next_cell;
    const TableDiff *table;
    guint row;
    guint column;
    const char *text;
} CellIterator;

static bool cell_iterator_next(CellIterator *cell)
{
    for (; cell->table_index < cell->list->tables->len; cell->table_index++, cell->next_cell = 0) {
        const TableDiff *table = cell->table = cell->list->tables->pdata[cell->table_index];

        while (cell->next_cell < (gsize)table->row_count * table->column_count) {
            cell->row = cell->next_cell / table->column_count;
            cell->column = cell->next_cell++ % table->column_count;
            cell->text = table_diff_get_cell(table, cell->row, cell->column);
            if (cell->text)
                return true;
        }
    }
    return false;
}

/* Returns the keys of the columns whose multiset of cells differs between the first list and another. */
static GHashTable *find_varying_columns(const TableList *lists, int count)
{
    GHashTable *sums = g_hash_table_new(nullptr, nullptr);

    for (int i = 0; i < count; i++) {
        for (CellIterator cell = {.list = &lists[i]}; cell_iterator_next(&cell);)
            add_to_sum(sums, HASH_KEY(get_column_key(cell.table, cell.column)),
                       hash_text(0, cell.text) * (guint64)(i == 0 ? 1 - count : 1));
    }
    return sums;
}

/* Returns the keys of the tokens in the varying columns. */
static GHashTable *collect_tokens(const TableList *list, GHashTable *varying_columns)
{
    GHashTable *tokens = g_hash_table_new(nullptr, nullptr);

    for (CellIterator cell = {.list = list}; cell_iterator_next(&cell);) {
        guint64 key = get_column_key(cell.table, cell.column);

        if (!g_hash_table_lookup(varying_columns, HASH_KEY(key)))
            continue;
        for (ValueToken token = {}; value_token_next(cell.text, &token);)
            g_hash_table_add(tokens, get_token_key(key, &token));
    }
    return tokens;
}

static gboolean is_absent_from(gpointer key, [[maybe_unused]] gpointer value, gpointer set)
{
    return !g_hash_table_contains(set, key);
}

static GeneratedColumn *add_generated_column(OutcomeNormalizer *normalizer, const CellIterator *cell)
{
    const TableColumn *definition = &cell->table->columns[cell->column];
    g_autofree char *name = g_strconcat(cell->table->name, ".", definition->name, nullptr);
    GeneratedColumn *column = g_new(GeneratedColumn, 1);

    *column = (GeneratedColumn){.min_length = G_MAXSIZE, .follows_clock = true};
    g_hash_table_insert(normalizer->columns, HASH_KEY(get_column_key(cell->table, cell->column)), column);
    if (!column_holds_transaction_ids(definition))
        g_ptr_array_add(normalizer->column_names, (gpointer)g_intern_string(name));
    return column;
}

static void measure_generated_tokens(OutcomeNormalizer *normalizer, const TableList *list,
                                     GHashTable *varying_columns)
{
    for (CellIterator cell = {.list = list}; cell_iterator_next(&cell);) {
        guint64 key = get_column_key(cell.table, cell.column);
        GeneratedColumn *column = g_hash_table_lookup(normalizer->columns, HASH_KEY(key));

        if (cell.table->signs[cell.row] != ROW_ADDED || !g_hash_table_lookup(varying_columns, HASH_KEY(key)))
            continue;
        for (ValueToken token = {}; value_token_next(cell.text, &token);) {
            if (token.kind == VALUE_TOKEN_SEPARATOR ||
                g_hash_table_contains(normalizer->stable_tokens, get_token_key(key, &token)))
                continue;
            column = column ? column : add_generated_column(normalizer, &cell);
            column->min_length = MIN(column->min_length, token.length);
            column->max_length = MAX(column->max_length, token.length);
        }
    }
}

/* One generated token in a row. */
typedef struct {
    guint row_index;
    guint64 column_key;
    guint64 position;        /* a hash of its column and its index in the cell */
    guint64 identity;        /* a hash of its text; 0 if equal tokens are not references to each other */
    guint64 embedded_number; /* 0 unless it is an integer inside a longer cell */
    bool is_time;
    gint64 min_offset_us; /* for a time, the bounds of its offset from the clock */
    gint64 max_offset_us;
    guint64 offset_class; /* equal for the times of one column whose bounds overlap */
} Placeholder;

typedef struct {
    const char *table_name;
    guint64 hash; /* of everything but the identities of its placeholders */
} NormalizedRow;

typedef struct {
    GArray *rows;
    GArray *placeholders; /* in the order of the rows */
} NormalizedOutcome;

static void normalized_outcome_clear(NormalizedOutcome *outcome)
{
    g_array_unref(outcome->rows);
    g_array_unref(outcome->placeholders);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NormalizedOutcome, normalized_outcome_clear)

/* A token that is not stable counts as generated only if its length is similar to that of the column's
 * generated tokens. */
static bool is_generated(const OutcomeNormalizer *normalizer, const GeneratedColumn *column,
                         guint64 column_key, const ValueToken *token)
{
    return token->kind != VALUE_TOKEN_SEPARATOR &&
           !g_hash_table_contains(normalizer->stable_tokens, get_token_key(column_key, token)) &&
           (token->length * 2 >= column->min_length || column->min_length < MIN_REFERENCE_LENGTH) &&
           token->length <= column->max_length * 2;
}

/* Updates the sharing_count of each column for one execution. */
static void count_shared_tokens(OutcomeNormalizer *normalizer, const TableList *list)
{
    g_autoptr(GHashTable) first_columns = g_hash_table_new(nullptr, nullptr); /* token -> GeneratedColumn */
    g_autoptr(GHashTable) sharing_columns = g_hash_table_new(nullptr, nullptr);

    for (CellIterator cell = {.list = list}; cell_iterator_next(&cell);) {
        guint64 key = get_column_key(cell.table, cell.column);
        GeneratedColumn *column = g_hash_table_lookup(normalizer->columns, HASH_KEY(key));

        for (ValueToken token = {}; column && value_token_next(cell.text, &token);) {
            gpointer token_key = get_token_key(0, &token);
            GeneratedColumn *first_column = g_hash_table_lookup(first_columns, token_key);

            if (token.kind != VALUE_TOKEN_WORD || token.length < MIN_SHARED_REFERENCE_LENGTH ||
                !is_generated(normalizer, column, key, &token))
                continue;
            if (!first_column) {
                g_hash_table_insert(first_columns, token_key, column);
                continue;
            }
            first_column->sharing_count += g_hash_table_add(sharing_columns, first_column);
            column->sharing_count += g_hash_table_add(sharing_columns, column);
        }
    }
}

/* Returns true if another token is unlikely to equal `token` by chance. */
static bool is_collision_unlikely(const OutcomeNormalizer *normalizer, const ValueToken *token,
                                  guint64 position)
{
    const NumberSpread *spread = g_hash_table_lookup(normalizer->spreads, HASH_KEY(position));

    return token->length >= MIN_REFERENCE_LENGTH && !(spread && number_spread_is_narrow(spread));
}

static guint64 normalize_cell(const OutcomeNormalizer *normalizer, const TimedRun *run,
                              const TableDiff *table, guint row, guint column_index,
                              NormalizedOutcome *outcome)
{
    const char *text = table_diff_get_cell(table, row, column_index);
    guint64 key = get_column_key(table, column_index);
    const GeneratedColumn *column = g_hash_table_lookup(normalizer->columns, HASH_KEY(key));
    guint64 hash = key;

    if (!text || !column || table->signs[row] == ROW_REMOVED)
        return text ? hash_text(key, text) : 0;
    for (ValueToken token = {}; value_token_next(text, &token);) {
        if (!is_generated(normalizer, column, key, &token)) {
            hash = hash_bytes(hash, token.start, token.length);
            continue;
        }

        Placeholder placeholder = {.row_index = outcome->rows->len,
                                   .column_key = key,
                                   .position = hash = hash_mix(hash, 0),
                                   .embedded_number = token.start != text || text[token.length]
                                                          ? value_token_parse_integer(&token)
                                                          : 0,
                                   .is_time = token.kind == VALUE_TOKEN_TIME && column->follows_clock,
                                   .min_offset_us = token.time_us - run->latest_us,
                                   .max_offset_us = token.time_us + token.resolution_us - run->earliest_us};

        /* The bound of a snapshot equals the id of whichever transaction is open. */
        if (token.kind == VALUE_TOKEN_WORD &&
            (is_collision_unlikely(normalizer, &token, placeholder.position) ||
             column->sharing_count == normalizer->execution_count ||
             (column_holds_transaction_ids(&table->columns[column_index]) &&
              !normalizer->first_run.trace->inspects_transaction_ids)))
            placeholder.identity = hash_bytes(0, token.start, token.length);
        g_array_append_val(outcome->placeholders, placeholder);
    }
    return hash;
}

static NormalizedOutcome normalize_outcome(const OutcomeNormalizer *normalizer, const TimedRun *run)
{
    g_auto(TableList) list = list_tables(run->trace);
    NormalizedOutcome outcome = {g_array_new(FALSE, FALSE, sizeof(NormalizedRow)),
                                 g_array_new(FALSE, FALSE, sizeof(Placeholder))};

    for (guint i = 0; i < list.tables->len; i++) {
        const TableDiff *table = list.tables->pdata[i];

        for (guint row = 0; row < table->row_count; row++) {
            NormalizedRow normalized_row = {table->name, (guint64)table->signs[row]};

            for (guint column = 0; column < table->column_count; column++)
                normalized_row.hash += normalize_cell(normalizer, run, table, row, column, &outcome);
            g_array_append_val(outcome.rows, normalized_row);
        }
    }
    return outcome;
}

static void measure_spreads(OutcomeNormalizer *normalizer, const TimedRun *execution)
{
    g_auto(NormalizedOutcome) outcome = normalize_outcome(normalizer, execution);

    for (guint i = 0; i < outcome.placeholders->len; i++) {
        const Placeholder *placeholder = &g_array_index(outcome.placeholders, Placeholder, i);
        gpointer key = HASH_KEY(placeholder->position);

        if (!g_hash_table_contains(normalizer->spreads, key))
            g_hash_table_insert(normalizer->spreads, key, g_new0(NumberSpread, 1));
        number_spread_add(g_hash_table_lookup(normalizer->spreads, key), placeholder->embedded_number);
    }
}

static gint compare_offsets(gconstpointer a, gconstpointer b)
{
    const Placeholder *first = *(const Placeholder *const *)a;
    const Placeholder *second = *(const Placeholder *const *)b;

    if (first->column_key != second->column_key)
        return first->column_key < second->column_key ? -1 : 1;
    return (first->min_offset_us > second->min_offset_us) - (first->min_offset_us < second->min_offset_us);
}

static void classify_offsets(NormalizedOutcome *first, NormalizedOutcome *second)
{
    g_autoptr(GPtrArray) times = g_ptr_array_new();
    guint64 offset_class = 0;
    gint64 class_end_us = 0;

    for (int side = 0; side < 2; side++) {
        GArray *placeholders = (side ? second : first)->placeholders;

        for (guint i = 0; i < placeholders->len; i++) {
            if (g_array_index(placeholders, Placeholder, i).is_time)
                g_ptr_array_add(times, &g_array_index(placeholders, Placeholder, i));
        }
    }
    g_ptr_array_sort(times, compare_offsets);
    for (guint i = 0; i < times->len; i++) {
        Placeholder *time = times->pdata[i];

        if (i == 0 || time->column_key != ((const Placeholder *)times->pdata[i - 1])->column_key ||
            time->min_offset_us > class_end_us) {
            offset_class++;
            class_end_us = time->max_offset_us;
        }
        class_end_us = MAX(class_end_us, time->max_offset_us);
        time->offset_class = offset_class;
    }
    for (int side = 0; side < 2; side++) {
        NormalizedOutcome *outcome = side ? second : first;

        for (guint i = 0; i < outcome->placeholders->len; i++) {
            const Placeholder *placeholder = &g_array_index(outcome->placeholders, Placeholder, i);

            g_array_index(outcome->rows, NormalizedRow, placeholder->row_index).hash +=
                hash_mix(placeholder->position, placeholder->offset_class);
        }
    }
}

/* One round of color refinement: a generated value's color is a hash of the rows that it occurs in, and each
 * row's hash then includes the colors of its values. */
static void refine_references(NormalizedOutcome *outcome)
{
    g_autoptr(GHashTable) colors = g_hash_table_new(nullptr, nullptr);

    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < outcome->placeholders->len; i++) {
            const Placeholder *placeholder = &g_array_index(outcome->placeholders, Placeholder, i);
            NormalizedRow *row = &g_array_index(outcome->rows, NormalizedRow, placeholder->row_index);
            gpointer key = HASH_KEY(placeholder->identity);

            if (key && pass == 0)
                add_to_sum(colors, key, hash_mix(placeholder->position, row->hash));
            else if (key)
                row->hash +=
                    hash_mix(placeholder->position, GPOINTER_TO_SIZE(g_hash_table_lookup(colors, key)));
        }
    }
}

static gint compare_names(gconstpointer a, gconstpointer b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Returns the sorted names whose sum is not 0. */
static GPtrArray *list_differing_tables(GHashTable *sums)
{
    GPtrArray *names = g_ptr_array_new();
    GHashTableIter iterator;
    gpointer name, sum;

    for (g_hash_table_iter_init(&iterator, sums); g_hash_table_iter_next(&iterator, &name, &sum);) {
        if (sum)
            g_ptr_array_add(names, name);
    }
    g_ptr_array_sort(names, compare_names);
    return names;
}

static GPtrArray *compare_rows(const NormalizedOutcome *first, const NormalizedOutcome *second)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(nullptr, nullptr);

    for (int side = 0; side < 2; side++) {
        const GArray *rows = (side ? second : first)->rows;

        for (guint i = 0; i < rows->len; i++) {
            const NormalizedRow *row = &g_array_index(rows, NormalizedRow, i);

            add_to_sum(sums, row->table_name, hash_mix(0, row->hash) * (guint64)(side ? -1 : 1));
        }
    }
    return list_differing_tables(sums);
}

GPtrArray *outcome_normalizer_compare(const OutcomeNormalizer *normalizer, const TimedRun *run)
{
    g_auto(NormalizedOutcome) expected = normalize_outcome(normalizer, &normalizer->first_run);
    g_auto(NormalizedOutcome) actual = normalize_outcome(normalizer, run);

    classify_offsets(&expected, &actual);

    GPtrArray *tables = compare_rows(&expected, &actual);

    /* Each round spreads a difference along references, so the first that shows one locates it best. */
    for (int round = 0; normalizer->compares_references && tables->len == 0 && round < REFINEMENT_COUNT;
         round++) {
        refine_references(&expected);
        refine_references(&actual);
        g_ptr_array_unref(tables);
        tables = compare_rows(&expected, &actual);
    }
    return tables;
}

/* Clears follows_clock for each column whose times have other offsets in `repetition`. */
static void verify_offsets(OutcomeNormalizer *normalizer, const TimedRun *repetition)
{
    g_auto(NormalizedOutcome) expected = normalize_outcome(normalizer, &normalizer->first_run);
    g_auto(NormalizedOutcome) actual = normalize_outcome(normalizer, repetition);
    g_autoptr(GHashTable) sums = g_hash_table_new(nullptr, nullptr);
    GHashTableIter iterator;
    gpointer key, column;

    classify_offsets(&expected, &actual);
    for (int side = 0; side < 2; side++) {
        const GArray *placeholders = (side ? &actual : &expected)->placeholders;

        for (guint i = 0; i < placeholders->len; i++) {
            const Placeholder *placeholder = &g_array_index(placeholders, Placeholder, i);

            add_to_sum(sums, HASH_KEY(placeholder->column_key),
                       hash_mix(0, placeholder->offset_class) * (guint64)(side ? -1 : 1));
        }
    }
    for (g_hash_table_iter_init(&iterator, normalizer->columns);
         g_hash_table_iter_next(&iterator, &key, &column);)
        ((GeneratedColumn *)column)->follows_clock &= !g_hash_table_lookup(sums, key);
}

/* The executions must equal each other, so the comparison of offsets or references is disabled if
 * `repetition` fails it. */
static void verify_repetition(OutcomeNormalizer *normalizer, const TimedRun *repetition)
{
    verify_offsets(normalizer, repetition);

    g_autoptr(GPtrArray) tables = outcome_normalizer_compare(normalizer, repetition);

    if (tables->len == 0)
        return;
    normalizer->compares_references = false;
    g_ptr_array_extend_and_steal(normalizer->unstable_tables,
                                 outcome_normalizer_compare(normalizer, repetition));
}

OutcomeNormalizer *outcome_normalizer_new(const TimedRun *runs, int run_count)
{
    OutcomeNormalizer *normalizer = g_new(OutcomeNormalizer, 1);
    g_autofree TableList *lists = g_new(TableList, run_count);

    g_assert(run_count >= 2);
    for (int i = 0; i < run_count; i++)
        lists[i] = list_tables(runs[i].trace);

    g_autoptr(GHashTable) varying_columns = find_varying_columns(lists, run_count);

    *normalizer = (OutcomeNormalizer){.first_run = runs[0],
                                      .execution_count = run_count,
                                      .columns = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                                      .stable_tokens = collect_tokens(&lists[0], varying_columns),
                                      .spreads = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                                      .compares_references = true,
                                      .column_names = g_ptr_array_new(),
                                      .unstable_tables = g_ptr_array_new()};
    for (int i = 1; i < run_count; i++) {
        g_autoptr(GHashTable) tokens = collect_tokens(&lists[i], varying_columns);

        g_hash_table_foreach_remove(normalizer->stable_tokens, is_absent_from, tokens);
    }
    for (int i = 0; i < run_count; i++)
        measure_generated_tokens(normalizer, &lists[i], varying_columns);
    for (int i = 0; i < run_count; i++) {
        count_shared_tokens(normalizer, &lists[i]);
        measure_spreads(normalizer, &runs[i]);
        table_list_clear(&lists[i]);
    }
    for (int i = 1; i < run_count; i++)
        verify_repetition(normalizer, &runs[i]);
    return normalizer;
}

void outcome_normalizer_free(OutcomeNormalizer *normalizer)
{
    g_hash_table_unref(normalizer->columns);
    g_hash_table_unref(normalizer->stable_tokens);
    g_hash_table_unref(normalizer->spreads);
    g_ptr_array_unref(normalizer->column_names);
    g_ptr_array_unref(normalizer->unstable_tables);
    g_free(normalizer);
}

bool outcome_normalizer_has_generated_values(const OutcomeNormalizer *normalizer)
{
    return g_hash_table_size(normalizer->columns) > 0 || normalizer->unstable_tables->len > 0;
}

const GPtrArray *outcome_normalizer_get_columns(const OutcomeNormalizer *normalizer)
{
    return normalizer->column_names;
}

const GPtrArray *outcome_normalizer_get_unstable_tables(const OutcomeNormalizer *normalizer)
{
    return normalizer->unstable_tables;
}

static GPtrArray *compare_tables(const Trace *trace, const Trace *other, bool compares_cells)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(nullptr, nullptr);

    for (int side = 0; side < 2; side++) {
        g_auto(TableList) list = list_tables(side ? other : trace);

        for (guint i = 0; i < list.tables->len; i++) {
            const TableDiff *table = list.tables->pdata[i];

            add_to_sum(sums, table->name,
                       (compares_cells ? table->digest : table->row_count) * (guint64)(side ? -1 : 1));
        }
    }
    return list_differing_tables(sums);
}

GPtrArray *outcome_compare_exactly(const Trace *trace, const Trace *other)
{
    return compare_tables(trace, other, true);
}

bool outcome_has_same_row_counts(const Trace *trace, const Trace *other)
{
    g_autoptr(GPtrArray) tables = compare_tables(trace, other, false);

    return tables->len == 0;
}

bool outcome_has_coarse_time(const Trace *trace)
{
    g_auto(TableList) list = list_tables(trace);

    for (CellIterator cell = {.list = &list}; cell_iterator_next(&cell);) {
        for (ValueToken token = {};
             cell.table->signs[cell.row] == ROW_ADDED && value_token_next(cell.text, &token);) {
            if (token.kind == VALUE_TOKEN_TIME && token.resolution_us == G_USEC_PER_SEC)
                return true;
        }
    }
    return false;
}
