/* Recovers operations from SQL alone, for a connection without hooks. An operation is a committed
 * transaction, a statement outside a transaction, or a released savepoint in a transaction that a test rolls
 * back. */
#pragma once

#include "command/scan/suite/suite_run.h"

typedef struct {
    /* Called before the first statement of each block that may turn out to be an operation. May be nullptr.
     */
    void (*begin_block)(void *context, SuiteConnection *connection, const char *key, const char *sql);

    /* Called for each operation, with its statements from BEGIN to COMMIT. */
    void (*add_operation)(void *context, const char *key, const GPtrArray *statements);
    void *context;
} TransactionListener;

typedef struct TransactionFinder TransactionFinder;

[[nodiscard]] TransactionFinder *transaction_finder_new(TransactionListener listener);
void transaction_finder_free(TransactionFinder *finder);

/* These two use `connection->observer_data`, and may be called for several connections at once. */
void transaction_finder_add_statement(TransactionFinder *finder, SuiteConnection *connection,
                                      const char *sql);
void transaction_finder_close_connection(TransactionFinder *finder, SuiteConnection *connection);
