#include "named_locks.h"

#include <assert.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "result.h"
#include "sql_builder.h"
#include "transaction.h"

/* Ordered by hash, not by name: two names with the same hash are the same lock. */
static const char lock_names_sql[] =
    "SELECT pg_catalog.pg_advisory_xact_lock(key) FROM (SELECT DISTINCT pg_catalog.hashtext(name) AS key "
    "FROM pg_catalog.unnest($1::text[]) AS name ORDER BY key) AS keys";

/* The usual form for one name, which people search for in logs and pg_stat_activity. */
static const char lock_one_name_sql[] = "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext($1))";

static const char add_session_locks_sql[] = "SELECT pg_catalog.pg_advisory_lock(pg_catalog.hashtext(name)) "
                                            "FROM pg_catalog.unnest($1::text[]) AS name";

static const char convert_session_locks_sql[] =
    "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext(name)), "
    "pg_catalog.pg_advisory_unlock(pg_catalog.hashtext(name)) FROM pg_catalog.unnest($1::text[]) AS name";

void pgt_renew_snapshot_under_locks(PgtangleTx *tx)
{
    const LockNameSet *set = &tx->locked_names;
    const char *const *names = (const char *const *)set->names;

    assert(set->count > 0);
    const char *array = pgt_build_array(tx, set->count, names, 1);
    /* Session locks carry the locks across the rollback. Only the first request can wait, and if it fails
     * there is no session lock yet. One pipeline keeps a transaction pooler on one backend. */
    Request requests[] = {
        {.sql = set->count == 1 ? lock_one_name_sql : lock_names_sql,
         .value_count = 1,
         .values = set->count == 1 ? names : &array},
        {.sql = add_session_locks_sql, .value_count = 1, .values = &array},
        {.sql = "ROLLBACK AND CHAIN"},
        {.sql = convert_session_locks_sql, .value_count = 1, .values = &array},
    };
    constexpr int request_count = sizeof requests / sizeof *requests;

    pgt_send_requests(tx, requests, request_count, false);
    if (pgt_is_success(requests[0].result) && !pgt_is_success(requests[request_count - 1].result))
        pgt_disconnect(tx->conn); /* otherwise session locks could stay held */
    for (int i = 0; i < request_count; i++)
        PQclear(requests[i].result);
}

void pgt_free_locked_names(PgtangleTx *tx)
{
    for (int i = 0; i < tx->locked_names.count; i++)
        free(tx->locked_names.names[i]);
    free(tx->locked_names.names);
    tx->locked_names = (LockNameSet){};
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* Adds `names` to `tx->locked_names`. Returns true if any of them was not there. */
static bool add_locked_names(PgtangleTx *tx, int count, const char *const *names)
{
    LockNameSet *set = &tx->locked_names;
    int previous_count = set->count;
    int capacity;
    char **resized = ckd_add(&capacity, previous_count, count)
                         ? nullptr
                         : reallocarray(set->names, capacity, sizeof *resized);

    if (!resized) {
        pgt_fail_out_of_memory(tx);
        return false;
    }
    set->names = resized;
    for (int i = 0; i < count && !tx->has_failed; i++) {
        if (bsearch(&names[i], set->names, previous_count, sizeof *set->names, compare_names))
            continue;
        set->names[set->count] = strdup(names[i]);
        if (set->names[set->count])
            set->count++;
        else
            pgt_fail_out_of_memory(tx);
    }
    qsort(set->names, set->count, sizeof *set->names, compare_names);
    return set->count > previous_count;
}

bool pgtangle_lock_names(PgtangleTx *tx, int count, const char *const *names)
{
    if (tx->options->isolation == PGTANGLE_REPEATABLE_READ)
        pgt_fail_attempt(tx, SQLSTATE_NOT_SUPPORTED,
                         "pgtangle_lock_names does not support REPEATABLE READ; use PGTANGLE_READ_COMMITTED "
                         "or PGTANGLE_SERIALIZABLE");
    if (count < 0)
        pgt_fail_attempt(tx, SQLSTATE_INVALID_PARAMETER, "pgtangle_lock_names: `count` is negative");
    const char *array = pgt_build_array(tx, count, names, 1); /* also rejects a NULL name */
    pgt_check_transaction_open(tx);
    if (tx->has_failed || count == 0)
        return !tx->has_failed;

    if (tx->options->isolation == PGTANGLE_SERIALIZABLE) {
        bool has_new_name = add_locked_names(tx, count, names);

        if (!tx->has_run_statement) {
            if (has_new_name)
                pgt_renew_snapshot_under_locks(tx);
            return !tx->has_failed;
        }
        /* The callback runs to its end first, so that one restart covers all its calls. */
        tx->needs_restart |= has_new_name;
    }
    return (count == 1 ? pgtangle_exec(tx, lock_one_name_sql, 1, names)
                       : pgtangle_exec(tx, lock_names_sql, 1, &array)) >= 0;
}
