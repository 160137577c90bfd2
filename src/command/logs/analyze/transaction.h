/* The statements of a process's open transaction, as far as the log has them. */
#pragma once

#include "command/logs/parse/message.h"

typedef struct {
    char *sql;           /* with the values of its parameters, if they were logged */
    char *location;      /* "line 12", in the file of its incident; or nullptr */
    bool is_rolled_back; /* by ROLLBACK TO, which also released its locks */
} LoggedStatement;

typedef struct {
    int pid;
    GArray *statements;  /* LoggedStatement, oldest first */
    guint running_count; /* how many of the last statements arrived in the message that is running */
    bool is_complete;    /* its first statement was found */
    bool has_begin;      /* the log has its BEGIN */
} Transaction;

void transaction_free(Transaction *transaction);

/* Returns the transaction of `pid`, or nullptr. `transactions` may be NULL. */
const Transaction *transaction_find(const GPtrArray *transactions, int pid);

static inline LoggedStatement *transaction_get_statement(const Transaction *transaction, guint index)
{
    return &g_array_index(transaction->statements, LoggedStatement, index);
}

/* Reconstructs a transaction from its process's log entries, which are added from newest to oldest. */
typedef struct {
    Transaction *transaction;
    char *
        current_statement; /* the running statement or a prefix of it; nullptr to use the latest one logged */
    char *virtual_id;      /* the virtual transaction id, or nullptr */
    bool is_id_confirmed;  /* `virtual_id` is known to be that of the open transaction */
    bool has_current;      /* the running statement has been added to `transaction` */
    bool is_current_logged; /* the running statement has its own log entry */
    bool is_done;           /* no earlier entry is needed */
    size_t size_bytes;
} TransactionBuilder;

/* Copies `current` (the running statement) and `virtual_id`, which may be empty. */
TransactionBuilder transaction_builder_start(int pid, Slice current, Slice virtual_id);

/* The parts of a log entry that a TransactionBuilder needs. */
typedef struct {
    int pid;
    char *virtual_id;
    char *sql;         /* nullptr if the entry logs no statement */
    char *bound_sql;   /* `sql` with its parameters filled in */
    bool is_completed; /* it was logged on completion, with its duration */
    bool is_bind;      /* its parameters were bound, but it had not started */
    bool is_lock_wait; /* the entry reports a lock wait */
    Position position;
} StatementEntry;

StatementEntry statement_entry_parse(const LogEntry *entry, int pid);
void statement_entry_clear(StatementEntry *statement_entry);

void transaction_builder_add(TransactionBuilder *builder, const StatementEntry *statement_entry);

/* Releases the builder's resources. Returns the transaction, which the caller owns, or nullptr if the log has
 * none of its statements. */
[[nodiscard]] Transaction *transaction_builder_finish(TransactionBuilder *builder);
