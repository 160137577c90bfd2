/* What the actors do, from the runs of the findings and some serial runs: their statements, with the
 * operations of each, and the tables on which they conflict. Fixes are derived from this alone. */
#pragma once

#include "engine/fix/catalog.h"
#include "engine/oracle/finding.h"

typedef struct ActorCode ActorCode;

/* A statement of an ActorCode. */
typedef struct {
    const ActorCode *code;
    const Step *step;      /* its first observed execution */
    const char *text;      /* of a script, with its variable references; of a program, with its values */
    gssize offset;         /* of `text` in the scenario file, or -1 if it is elsewhere */
    int position;          /* orders the statements; negative in a .spec session's setup */
    int transaction;       /* equal for the statements of one transaction */
    guint16 effects;       /* StepEffect, of all executions */
    GPtrArray *operations; /* Operation, of all executions; a long statement's first ones */
} CodeStatement;

/* The code of one program, or of all actors that share a script. */
struct ActorCode {
    ActorSet actors;
    bool is_program;
    GPtrArray *statements; /* CodeStatement, in order */
};

/* Consecutive statements that a fix treats as one transaction. */
typedef struct {
    const ActorCode *code;
    CodeStatement *const *statements;
    int statement_count;
    const CodeStatement *first_query; /* its first statement that is not transaction control or a setting */
    const CodeStatement *anchor;      /* the statement before which an added lock is inserted */
} TransactionUnit;

typedef struct {
    const Scenario *scenario;
    const char *text; /* of the scenario file; nullptr if it cannot be edited */
    GPtrArray *traces;
    Catalog *catalog;
    GPtrArray *actor_codes;
    GHashTable *causes;        /* the set of the findings' causes */
    GHashTable *sqlstates;     /* likewise */
    GArray *awaited_relations; /* guint32: the tables and partitions whose table locks some step waited for */
    bool has_advisory_conflict;      /* a step waited for an advisory lock, or has EFFECT_FAILS_TRY_LOCK */
    bool has_deadlock;               /* some finding is a deadlock or a stuck actor */
    bool has_race;                   /* some finding is of another kind */
    bool has_phantom_race;           /* a race is on a row that did not exist when it was searched for */
    bool has_multi_transaction_race; /* a race spans several transactions of one actor */
} Workload;

/* Takes a reference to `serial_traces`, and appends the traces of the failing `findings` to it. The other
 * arguments must outlive the result. */
[[nodiscard]] Workload *workload_new(Sandbox *sandbox, const Scenario *scenario, const char *text,
                                     const Findings *findings, GPtrArray *serial_traces, GError **error);
void workload_free(Workload *workload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workload, workload_free)

bool workload_has_cause(const Workload *workload, const char *cause);
bool workload_has_sqlstate(const Workload *workload, const char *sqlstate);

/* Returns true for a .spec file, which has no meta-commands and no directives. */
bool workload_is_spec(const Workload *workload);

/* Returns a TransactionUnit for each transaction that takes part in the conflict. With `merges_transactions`,
 * those of one ActorCode, and any between them, are one unit. The caller owns the array. */
[[nodiscard]] GArray *workload_list_units(const Workload *workload, bool merges_transactions);

/* Returns true if the operation writes its table, or locks it or one of its rows against writers. */
bool operation_modifies(const Operation *operation);

/* Returns true for a lock on a whole table, and for an operation that concerns no table. */
bool operation_is_rowless(const Operation *operation);

/* Returns the unit's operations on rows of `table`, in order. The caller owns the array. */
[[nodiscard]] GPtrArray *unit_list_operations(const TransactionUnit *unit, const Workload *workload,
                                              const Table *table);

/* Returns true if the unit attempts to write `table`, or any table if that is nullptr. */
bool unit_writes_table(const TransactionUnit *unit, const Workload *workload, const Table *table);
