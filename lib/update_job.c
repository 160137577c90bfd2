#include "update_job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "result.h"
#include "sql_builder.h"
#include "transaction.h"

enum {
    COLUMN_IS_SAME_UPDATE,
    COLUMN_IS_COMPLETE,
    COLUMN_ROW_COUNT,
    COLUMN_LAST_KEY,
};

/* Returns the quoted name of the progress table, which it creates if necessary, or nullptr on failure. The
 * name does not depend on search_path, so every session finds the same table. */
static const char *ensure_progress_table(PgtangleTx *tx, const PgtangleTable *updated_table)
{
    const PGresult *table = pgtangle_query(
        tx,
        "SELECT name, pg_catalog.to_regclass(name) IS NULL FROM pg_catalog.pg_class, "
        "pg_catalog.format('%s.pgtangle_update_jobs', relnamespace::pg_catalog.regnamespace) AS name "
        "WHERE oid = $1::pg_catalog.regclass",
        PGTANGLE_VALUES(pgt_build_table_name(tx, updated_table)));

    if (PQntuples(table) != 1) {
        pgt_fail_attempt(tx, SQLSTATE_SERIALIZATION_FAILURE,
                         "the table was created after the snapshot was taken");
        return nullptr;
    }
    const char *name = PQgetvalue(table, 0, 0);
    if (pgt_is_true(table, 1)) {
        SqlBuilder sql = {.tx = tx};

        /* Concurrent CREATE TABLE IF NOT EXISTS statements can fail with a unique violation. */
        pgtangle_exec(tx, "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext($1))", 1, &name);
        pgt_sql_append(&sql,
                       "CREATE TABLE IF NOT EXISTS %s (name text PRIMARY KEY, definition text NOT NULL, "
                       "last_key text[], row_count bigint NOT NULL DEFAULT 0, is_complete boolean NOT NULL "
                       "DEFAULT false)",
                       name);
        pgtangle_exec(tx, pgt_sql_finish(&sql), 0, nullptr);
    }
    return name;
}

static void append_definition_item(SqlBuilder *definition, const char *value)
{
    pgt_sql_append(definition, " ");
    if (value)
        pgt_sql_append_array_element(definition, value);
    else
        pgt_sql_append(definition, "NULL");
}

/* Returns a text that differs for different updates. `chunk_rows` may change between the calls of a job. */
static const char *build_definition(PgtangleTx *tx, const PgtangleUpdate *update)
{
    SqlBuilder definition = {.tx = tx};

    pgt_sql_append_identifier(&definition, update->table.name);
    pgt_sql_append(&definition, " (");
    pgt_sql_append_key(&definition, &update->table);
    pgt_sql_append(&definition, ")");
    append_definition_item(&definition, update->set);
    append_definition_item(&definition, update->where);
    for (int i = 0; i < update->count; i++)
        append_definition_item(&definition, update->values[i]);
    return pgt_sql_finish(&definition);
}

bool pgt_lock_job(PgtangleTx *tx, const char *job_name, const PgtangleUpdate *update, JobProgress *progress)
{
    int key_count = pgt_count_key_columns(&update->table);
    SqlBuilder sql = {.tx = tx};

    tx->forbids_foreign_writes = true;
    *progress = (JobProgress){.table_name = ensure_progress_table(tx, &update->table)};
    if (!progress->table_name)
        return false;
    /* DO UPDATE locks an existing row and returns its latest version, or fails with 40001. */
    pgt_sql_append(
        &sql,
        "INSERT INTO %s AS job (name, definition) VALUES ($1, $2) ON CONFLICT (name) "
        "DO UPDATE SET row_count = job.row_count RETURNING definition = $2, is_complete, row_count",
        progress->table_name);
    for (int i = 0; i < key_count; i++)
        pgt_sql_append(&sql, ", last_key[%d]", i + 1);
    const PGresult *row =
        pgtangle_query(tx, pgt_sql_finish(&sql), PGTANGLE_VALUES(job_name, build_definition(tx, update)));
    if (!pgt_is_true(row, COLUMN_IS_SAME_UPDATE)) {
        pgt_fail_attempt(tx, SQLSTATE_INVALID_PARAMETER,
                         "`job_name` belongs to an update with a different table, key, `set`, `where` or "
                         "`values`; use a new name");
        return false;
    }
    progress->is_complete = pgt_is_true(row, COLUMN_IS_COMPLETE);
    progress->row_count = strtoll(PQgetvalue(row, 0, COLUMN_ROW_COUNT), nullptr, 10);
    for (int i = 0; i < key_count && !PQgetisnull(row, 0, COLUMN_LAST_KEY + i); i++)
        progress->last_key[i] = PQgetvalue(row, 0, COLUMN_LAST_KEY + i);
    return true;
}

void pgt_save_job(PgtangleTx *tx, const char *job_name, int key_count, const JobProgress *progress)
{
    const char *last_key =
        progress->last_key[0] ? pgt_build_array(tx, key_count, progress->last_key, 1) : nullptr;
    SqlBuilder sql = {.tx = tx};
    char row_count[24];

    snprintf(row_count, sizeof row_count, "%" PRId64, progress->row_count);
    pgt_sql_append(&sql, "UPDATE %s SET last_key = $2, row_count = $3, is_complete = $4 WHERE name = $1",
                   progress->table_name);
    pgtangle_exec(tx, pgt_sql_finish(&sql),
                  PGTANGLE_VALUES(job_name, last_key, row_count, progress->is_complete ? "t" : "f"));
}
