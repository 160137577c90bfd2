/* pgtangle_lock_rows. */
#include "result.h"
#include "sql_builder.h"
#include "transaction.h"

static const char *build_lock_rows_sql(PgtangleTx *tx, const PgtangleTable *table, int key_count,
                                       PgtangleRowLock mode)
{
    static const char *const modes[] = {
        [PGTANGLE_FOR_NO_KEY_UPDATE] = "NO KEY UPDATE",
        [PGTANGLE_FOR_UPDATE] = "UPDATE",
        [PGTANGLE_FOR_SHARE] = "SHARE",
        [PGTANGLE_FOR_KEY_SHARE] = "KEY SHARE",
    };
    SqlBuilder sql = {.tx = tx};

    pgt_sql_append(&sql, "SELECT FROM ");
    pgt_sql_append_table(&sql, table);
    for (int i = 0; i < key_count; i++) {
        pgt_sql_append(&sql, i ? " AND " : " WHERE ");
        pgt_sql_append_identifier(&sql, table->key[i]);
        pgt_sql_append(&sql, " = ANY ($%d)", i + 1);
    }
    /* The conditions above let the server infer the array types. This one matches the arrays' elements by
     * index. */
    if (key_count > 1) {
        pgt_sql_append(&sql, " AND (");
        pgt_sql_append_key(&sql, table);
        for (int i = 0; i < key_count; i++)
            pgt_sql_append(&sql, "%spg_catalog.unnest($%d)", i ? ", " : ") IN (SELECT * FROM ROWS FROM (",
                           i + 1);
        pgt_sql_append(&sql, "))");
    }
    pgt_sql_append(&sql, " ORDER BY ");
    pgt_sql_append_key(&sql, table);
    pgt_sql_append(&sql, " FOR %s", modes[mode]);
    return pgt_sql_finish(&sql);
}

int64_t pgtangle_lock_rows(PgtangleTx *tx, const PgtangleTable *table, PgtangleRowLock mode, int count,
                           const char *const *values)
{
    int key_count = pgt_count_key_columns(table);
    const char *key_arrays[PGTANGLE_MAX_KEY_COLUMNS];

    if (key_count == 0 || count < 0 || count % key_count != 0 || (count > 0 && !values) ||
        (unsigned)mode > PGTANGLE_FOR_KEY_SHARE)
        pgt_fail_attempt(
            tx, SQLSTATE_INVALID_PARAMETER,
            "pgtangle_lock_rows needs a table with a key, a mode, and a value for each key column of "
            "each row");
    if (tx->has_failed)
        return -1;
    if (count == 0)
        return 0;
    for (int i = 0; i < key_count; i++)
        key_arrays[i] = pgt_build_array(tx, count - i, values + i, key_count);
    return pgtangle_exec(tx, build_lock_rows_sql(tx, table, key_count, mode), key_count, key_arrays);
}
