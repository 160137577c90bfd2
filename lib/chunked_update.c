/* pgtangle_update_in_chunks and pgtangle_run_update_job: keyset pagination, one transaction for each chunk.
 */
#include <stdlib.h>
#include <string.h>

#include "result.h"
#include "sql_builder.h"
#include "transaction.h"
#include "update_job.h"

constexpr int DEFAULT_CHUNK_ROWS = 1'000;

/* The last key of a chunk is sent and returned as text. With these settings, the server's output for it is
 * exact, and parses to the same value under any settings. Other date styles print ambiguous time zone
 * abbreviations. */
static const struct {
    const char *name, *value;
} key_output_settings[] = {{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"}};
constexpr int SETTING_COUNT = sizeof key_output_settings / sizeof *key_output_settings;

/* The columns of the chunk statement. It returns no row if no rows remain. */
enum {
    COLUMN_ROW_COUNT,
    COLUMN_IS_KEY_CHANGED,
    COLUMN_LAST_KEY = COLUMN_IS_KEY_CHANGED + 1 + SETTING_COUNT,
};

typedef struct {
    const PgtangleUpdate *update;
    const char *job_name; /* nullptr if the progress is not stored in the database */
    int key_count;
    const char **values; /* the caller's values, then the key that the next chunk starts after */
    bool is_key_checked;
    const char
        *last_key[PGTANGLE_MAX_KEY_COLUMNS]; /* of the committed chunks; all nullptr at the table's start */
    int64_t row_count;                       /* of the committed chunks */
    PGresult *pending_chunk;                 /* the chunk statement's result in the latest attempt */
} ChunkedUpdate;

/* No comparison matches a NULL key, so chunks would silently skip such a row. */
static void reject_null_keys(PgtangleTx *tx, const ChunkedUpdate *state)
{
    /* Returns whether a key column is nullable, and whether its NOT NULL may not hold for all rows: it is NOT
     * VALID, missing in a child table, or unenforced in a foreign table. */
    static const char catalog_sql[] =
        "WITH RECURSIVE tree (relid) AS (SELECT $1::pg_catalog.regclass::pg_catalog.oid "
        "UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN tree ON inhparent = relid) "
        "SELECT pg_catalog.bool_or(NOT attnotnull AND relid = $1::pg_catalog.regclass), "
        "pg_catalog.bool_or(NOT attnotnull OR relkind = 'f' OR EXISTS (SELECT FROM pg_catalog.pg_constraint "
        "WHERE conrelid = relid AND contype = 'n' AND NOT convalidated AND attnum = ANY (conkey))) "
        "FROM tree JOIN pg_catalog.pg_class ON oid = relid JOIN pg_catalog.pg_attribute ON attrelid = relid "
        "WHERE attname = ANY ($2)";
    const PgtangleTable *table = &state->update->table;
    const PGresult *catalog =
        pgtangle_query(tx, catalog_sql,
                       PGTANGLE_VALUES(pgt_build_table_name(tx, table),
                                       pgt_build_array(tx, state->key_count, table->key, 1)));

    if (pgt_is_true(catalog, 0)) {
        pgt_fail_attempt(
            tx, SQLSTATE_INVALID_PARAMETER,
            "a key column is nullable, and chunks would skip rows with a NULL key; use the primary key");
    } else if (pgt_is_true(catalog, 1)) {
        SqlBuilder sql = {.tx = tx};

        pgt_sql_append(&sql, "SELECT FROM ");
        pgt_sql_append_table(&sql, table);
        /* From version 17, the planner reduces IS NULL on a NOT NULL column to false. */
        pgt_sql_append(&sql, " WHERE pg_catalog.num_nulls(");
        pgt_sql_append_key(&sql, table);
        pgt_sql_append(&sql, ") > 0 LIMIT 1");
        if (pgtangle_exec(tx, pgt_sql_finish(&sql), 0, nullptr) > 0)
            pgt_fail_attempt(tx, SQLSTATE_INVALID_PARAMETER,
                             "a key column contains NULL although it is declared NOT NULL, and chunks would "
                             "skip those rows; give them a key first");
    }
}

static void append_select_keys(SqlBuilder *sql, const PgtangleTable *table)
{
    pgt_sql_append(sql, "SELECT ");
    pgt_sql_append_key(sql, table);
    pgt_sql_append(sql, " FROM ");
    pgt_sql_append_table(sql, table);
}

/* The line breaks end a trailing comment in the caller's `set` or `where`. */
static void append_where(SqlBuilder *sql, const PgtangleUpdate *update)
{
    pgt_sql_append(sql, "\nWHERE (%s\n)", update->where ? update->where : "true");
}

static void append_where_key_in(SqlBuilder *sql, const PgtangleUpdate *update, const char *cte_name)
{
    append_where(sql, update);
    pgt_sql_append(sql, " AND (");
    pgt_sql_append_key(sql, &update->table);
    pgt_sql_append(sql, ") IN (TABLE %s)", cte_name);
}

/* Selecting and locking are separate steps because a locking read returns a row's latest key. A concurrent
 * change of a key could then advance the position past rows that were never read. */
static void append_update_ctes(SqlBuilder *sql, const ChunkedUpdate *state, bool has_position)
{
    const PgtangleUpdate *update = state->update;
    const PgtangleTable *table = &update->table;

    pgt_sql_append(sql, "WITH pgtangle_selected AS MATERIALIZED (");
    append_select_keys(sql, table);
    append_where(sql, update);
    if (has_position) {
        pgt_sql_append(sql, " AND (");
        pgt_sql_append_key(sql, table);
        for (int i = 0; i < state->key_count; i++)
            pgt_sql_append(sql, "%s$%d", i ? ", " : ") > (", update->count + i + 1);
        pgt_sql_append(sql, ")");
    }
    pgt_sql_append(sql, " ORDER BY ");
    pgt_sql_append_key(sql, table);
    pgt_sql_append(sql, " LIMIT %d), pgtangle_locked AS MATERIALIZED (",
                   update->chunk_rows > 0 ? update->chunk_rows : DEFAULT_CHUNK_ROWS);
    append_select_keys(sql, table);
    append_where_key_in(sql, update, "pgtangle_selected");
    pgt_sql_append(sql, " ORDER BY ");
    pgt_sql_append_key(sql, table);
    pgt_sql_append(sql, " FOR NO KEY UPDATE), pgtangle_updated AS (UPDATE ");
    pgt_sql_append_table(sql, table);
    pgt_sql_append(sql, " SET %s", update->set);
    append_where_key_in(sql, update, "pgtangle_locked");
    pgt_sql_append(sql, " RETURNING ");
    pgt_sql_append_key(sql, table);
    pgt_sql_append(sql, ")");
}

/* `set`, `where` and triggers must run with the session's settings. pgtangle_summary completes the update and
 * saves those settings. The final select list, evaluated from left to right, then applies
 * key_output_settings, formats the key and restores them. */
static const char *build_chunk_sql(PgtangleTx *tx, const ChunkedUpdate *state, bool has_position)
{
    const PgtangleTable *table = &state->update->table;
    SqlBuilder sql = {.tx = tx};

    append_update_ctes(&sql, state, has_position);
    pgt_sql_append(&sql,
                   ", pgtangle_summary AS MATERIALIZED (SELECT pg_catalog.count(*) AS pgtangle_row_count, "
                   "EXISTS (TABLE pgtangle_updated EXCEPT TABLE pgtangle_locked) AS pgtangle_is_key_changed");
    for (int i = 0; i < SETTING_COUNT; i++)
        pgt_sql_append(&sql, ", pg_catalog.current_setting('%s') AS pgtangle_setting_%d",
                       key_output_settings[i].name, i);
    pgt_sql_append(&sql, " FROM pgtangle_updated) SELECT pgtangle_row_count, pgtangle_is_key_changed, ");
    for (int i = 0; i < SETTING_COUNT; i++)
        pgt_sql_append(&sql, "pg_catalog.set_config('%s', '%s', true), ", key_output_settings[i].name,
                       key_output_settings[i].value);
    pgt_sql_append_each_key(&sql, table, "pg_catalog.format('%s', ", ")");
    for (int i = 0; i < SETTING_COUNT; i++)
        pgt_sql_append(&sql, ", pg_catalog.set_config('%s', pgtangle_setting_%d, true)",
                       key_output_settings[i].name, i);
    pgt_sql_append(&sql, " FROM pgtangle_summary, (TABLE pgtangle_selected ORDER BY ");
    pgt_sql_append_each_key(&sql, table, "", " DESC");
    pgt_sql_append(&sql, " LIMIT 1) AS pgtangle_last");
    return pgt_sql_finish(&sql);
}

/* Updates the chunk after `position`. Returns the chunk statement's result, or nullptr on failure. */
static const PGresult *update_chunk(PgtangleTx *tx, ChunkedUpdate *state, const char *const *position)
{
    int value_count = state->update->count;
    bool has_position = position[0] != nullptr;

    if (!state->is_key_checked)
        reject_null_keys(tx, state);
    memcpy(state->values + value_count, position, state->key_count * sizeof *position);
    const PGresult *chunk =
        pgtangle_query(tx, build_chunk_sql(tx, state, has_position),
                       value_count + (has_position ? state->key_count : 0), state->values);
    if (pgt_is_true(chunk, COLUMN_IS_KEY_CHANGED))
        pgt_fail_attempt(
            tx, SQLSTATE_NOT_SUPPORTED,
            "the update changes a key column, so chunks would update rows twice; use another key");
    if (tx->has_failed)
        return nullptr;
    state->pending_chunk = PQcopyResult(chunk, PG_COPYRES_TUPLES);
    if (!state->pending_chunk)
        pgt_fail_out_of_memory(tx);
    return chunk;
}

/* Adds the chunk's rows to `*row_count`, and points `last_key` into `chunk`. */
static void advance_position(const PGresult *chunk, int key_count, const char **last_key, int64_t *row_count)
{
    for (int i = 0; i < key_count; i++)
        last_key[i] = PQgetvalue(chunk, 0, COLUMN_LAST_KEY + i);
    *row_count += strtoll(PQgetvalue(chunk, 0, COLUMN_ROW_COUNT), nullptr, 10);
}

/* The stored progress overrides this call's, because another call may have advanced the job. */
static void update_job_chunk(PgtangleTx *tx, ChunkedUpdate *state)
{
    JobProgress progress;

    if (!pgt_lock_job(tx, state->job_name, state->update, &progress))
        return;
    state->row_count = progress.row_count;
    if (progress.is_complete)
        return;
    const PGresult *chunk =
        update_chunk(tx, state, progress.last_key[0] ? progress.last_key : state->last_key);
    progress.is_complete = PQntuples(chunk) == 0;
    if (!progress.is_complete)
        advance_position(chunk, state->key_count, progress.last_key, &progress.row_count);
    pgt_save_job(tx, state->job_name, state->key_count, &progress);
}

static PgtangleDecision run_chunk_transaction(PgtangleTx *tx, void *data)
{
    ChunkedUpdate *state = data;

    PQclear(state->pending_chunk);
    state->pending_chunk = nullptr;
    if (state->job_name)
        update_job_chunk(tx, state);
    else
        update_chunk(tx, state, state->last_key);
    return PGTANGLE_COMMIT;
}

static PgtangleResult run_chunks(PGconn *conn, const PgtangleOptions *options, ChunkedUpdate *state)
{
    const PgtangleUpdate *update = state->update;
    PGresult *committed_chunk = nullptr; /* owns the strings of `last_key` */
    PgtangleResult result;

    for (;;) {
        result = pgtangle_run(conn, options, run_chunk_transaction, state);
        if (result.outcome != PGTANGLE_COMMITTED || PQntuples(state->pending_chunk) == 0)
            break;
        PQclear(committed_chunk);
        committed_chunk = state->pending_chunk;
        state->pending_chunk = nullptr;
        state->is_key_checked = true;
        advance_position(committed_chunk, state->key_count, state->last_key, &state->row_count);
        if (update->on_chunk && !update->on_chunk(state->row_count, state->last_key, update->hook_data)) {
            result.outcome = PGTANGLE_ROLLED_BACK;
            break;
        }
    }
    PQclear(committed_chunk);
    PQclear(state->pending_chunk);
    return result;
}

static PgtangleResult run_update(PGconn *conn, const PgtangleOptions *options, const PgtangleUpdate *update,
                                 const char *job_name, int64_t *rows)
{
    ChunkedUpdate state = {.update = update,
                           .job_name = job_name,
                           .key_count = update ? pgt_count_key_columns(&update->table) : 0};

    if (rows)
        *rows = 0;
    if (state.key_count == 0 || !update->set || update->count < 0 || (update->count > 0 && !update->values))
        return pgt_make_result(PGTANGLE_FAILED, SQLSTATE_INVALID_PARAMETER,
                               "a PgtangleUpdate needs a table with a key, `set`, and `count` values");
    state.values = calloc((size_t)update->count + state.key_count, sizeof *state.values);
    if (!state.values)
        return pgt_make_result(PGTANGLE_FAILED, SQLSTATE_OUT_OF_MEMORY, "out of memory");
    for (int i = 0; i < update->count; i++)
        state.values[i] = update->values[i];
    if (update->after && update->after[0])
        memcpy(state.last_key, update->after, state.key_count * sizeof *state.last_key);

    PgtangleResult result = run_chunks(conn, options, &state);
    if (rows)
        *rows = state.row_count;
    free(state.values);
    return result;
}

PgtangleResult pgtangle_update_in_chunks(PGconn *conn, const PgtangleOptions *options,
                                         const PgtangleUpdate *update, int64_t *rows)
{
    return run_update(conn, options, update, nullptr, rows);
}

PgtangleResult pgtangle_run_update_job(PGconn *conn, const PgtangleOptions *options,
                                       const PgtangleUpdate *update, const char *job_name, int64_t *rows)
{
    if (job_name)
        return run_update(conn, options, update, job_name, rows);
    if (rows)
        *rows = 0;
    return pgt_make_result(PGTANGLE_FAILED, SQLSTATE_INVALID_PARAMETER,
                           "pgtangle_run_update_job: `job_name` is NULL");
}
