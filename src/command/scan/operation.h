/* An operation that the scan has selected: one call from a test into the application, or without hooks one
 * transaction. */
#pragma once

#include "command/scan/database_state.h"
#include "command/scan/suite/transaction_map.h"

/* What an operation did when it ran alone on its own state. */
typedef struct {
    GHashTable *accessed_tables; /* interned names */
    GHashTable *modified_tables; /* written or locked; advisory locks count as a table */
    guint64 tags_hash;           /* of its statements' command tags, which include the row counts */
    guint64 data_hash;           /* of the rows that it changed */
    guint64 absence_check; /* footprint_hash_query() of a query that found nothing before an INSERT, or 0 */
    int statement_count;   /* of those that use shared data */
} Footprint;

typedef struct ScanOperation {
    /* From the first run. */
    char *key;             /* see SuiteConnection.call_key */
    char *name;            /* of its function, or the first write of a transaction */
    SourceFrame function;  /* `file` is nullptr for a transaction */
    SourceFrame test;      /* `file` is nullptr if it is unknown */
    guint64 function_id;   /* equal for the operations that one function's code performs */
    guint64 fingerprint;   /* equal for the operations that send the same statements, with any values */
    GArray *write_targets; /* the set of the statement_hash_target() of its writes */
    bool has_error;        /* one of its statements failed */
    bool is_early_exit;    /* it returned before the writes that its function makes in other calls */
    const struct ScanOperation *original; /* for the result of scan_operation_copy(); else nullptr */

    /* From the second run. */
    bool is_reached;       /* the suite has begun it */
    DatabaseState *state;  /* before it; nullptr if it could not be read */
    SuiteRun *suite;       /* through which `callable` is invoked */
    pid_t shared_process;  /* the suite's process that repeats the call; 0 if the call has its own */
    Callable *callable;    /* nullptr if its code cannot be repeated */
    GPtrArray *statements; /* its SQL, with the transaction control of production */
    TransactionMap transaction_map;
    const void *connection;    /* identifies the connection of its latest statement */
    bool is_in_transaction;    /* after `statements` */
    bool overlaps_connections; /* it used another connection during a transaction, so one script cannot repeat
                                  it */

    /* From its search. */
    Footprint *footprint; /* nullptr until it has run alone */
    bool runs_code;       /* the footprint is that of its code, and not of its recorded SQL */
    bool is_deferred;     /* it is left out, since its function has a finding */
    char *failure_reason; /* why it could not be searched, or not with its code; else nullptr */
} ScanOperation;

/* Returns an operation for another run of the suite, with the footprint of `original` and its members from
 * the first run. The caller owns it. */
[[nodiscard]] ScanOperation *scan_operation_copy(const ScanOperation *original);
void scan_operation_free(ScanOperation *operation);

/* Returns true if its code can be repeated now. */
bool scan_operation_is_callable(const ScanOperation *operation);

/* Returns text such as "transfer (bank.py:12)". The caller owns it. */
[[nodiscard]] char *scan_operation_describe(const ScanOperation *operation);

void footprint_free(Footprint *footprint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Footprint, footprint_free)
