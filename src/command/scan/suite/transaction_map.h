/* Translates the transaction control of an operation that a test has wrapped in a transaction into what the
 * operation sends in production: its outermost savepoint becomes a transaction. */
#pragma once

#include <glib.h>

/* What happens in production to a statement outside the operation's own savepoints. */
typedef enum : guint8 {
    AUTOCOMMIT_NEVER, /* it is in a transaction of the operation's caller */
    AUTOCOMMIT_ALWAYS,
    AUTOCOMMIT_UNLESS_LOCKING, /* the framework rejects FOR UPDATE outside a transaction, so the caller has
                                  one */
} Autocommit;

typedef struct {
    bool is_wrapped; /* the client is in a transaction that began before the operation */
    Autocommit autocommit;
    bool is_in_transaction; /* after the translation */
    GPtrArray *savepoints;  /* the names of those that remain savepoints */
} TransactionMap;

void transaction_map_init(TransactionMap *map, bool is_wrapped, Autocommit autocommit);
void transaction_map_clear(TransactionMap *map);

/* Processes the operation's next statement. Returns the static statement that replaces it, or nullptr to keep
 * it. Sets *needs_begin if a BEGIN must precede it. */
const char *transaction_map_translate(TransactionMap *map, const char *sql, bool *needs_begin);

/* The kind of a transaction control statement. */
typedef enum : guint8 {
    TRANSACTION_COMMAND_NONE,
    TRANSACTION_COMMAND_BEGIN,
    TRANSACTION_COMMAND_COMMIT,
    TRANSACTION_COMMAND_ROLLBACK,
    TRANSACTION_COMMAND_SAVEPOINT,
    TRANSACTION_COMMAND_RELEASE,
    TRANSACTION_COMMAND_ROLLBACK_TO,
} TransactionCommand;

/* Classifies a statement. For the last three kinds, *savepoint receives the name, which the caller owns. */
TransactionCommand transaction_command_classify(const char *sql, char **savepoint);
