/* The state that observation.c and its parts, observed_*.c, share. README.md defines the terms. */
#pragma once

#include "base/hash.h"
#include "engine/scheduler/observation.h"

typedef struct ObservedBackend ObservedBackend;

/* A lock that a backend holds. */
typedef struct HeldLock {
    guint64 object;
    ObservedBackend *backend;
    Operation *operation;  /* may be nullptr */
    struct HeldLock *next; /* another lock on the same object */
    LockMode mode;
    bool is_for_session;
    bool is_report_only; /* from REQUEST_IS_UNTRACKED: events have no access for it */
} HeldLock;

typedef struct {
    const RowChange *change;
    Operation *operation; /* may be nullptr */
    guint64 object;
    guint64 state_hash_delta;
} PendingWrite;

/* The lengths of a backend's lists when a subtransaction or a speculative insertion began. */
typedef struct {
    guint lock_count;
    guint write_count;
    guint notification_count;
    guint value_count;
} UndoMark;

/* The segment in which a snapshot was taken or a start time assigned. */
typedef struct {
    int event_index; /* NO_EVENT if it is no part of an event */
    Moment moment;
} Origin;

/* A scan of the current step for which the module may yet show that the order of its rows is unused. */
typedef struct {
    LateAccess access;
    Origin snapshot;
    guint8 counter_number;
    guint operation_index; /* of the first operation after it */
} CountedScan;

struct ObservedBackend {
    ConnectionState *connection; /* valid only during a call that is given it */
    Step *step;                  /* its latest */
    const char *routine_text;    /* names the trigger, function or foreign key that is executing */
    const char *label;           /* for the next operation */
    guint64 procedure_query;     /* the hash of the step's latest RECORD_PROCEDURE_QUERY, or 0 */
    GHashTable *snapshots;       /* the number of a RECORD_SNAPSHOT -> Origin */

    /* The request whose result is not known yet. */
    bool has_request;
    Operation request;
    Operation *request_operation; /* its copy in the trace; may be nullptr */

    /* The open transaction. */
    int transaction_number;
    GPtrArray *row_locks; /* HeldLock: rows and keys */
    GArray *writes;       /* PendingWrite */
    GArray *notifications;
    GArray *value_indexes;   /* into the trace's generated_values */
    GArray *savepoints;      /* UndoMark */
    UndoMark speculation;    /* from before the latest speculative insertion of ON CONFLICT */
    guint row_value_count;   /* the length of value_indexes when the current row began */
    Origin time_origins[2];  /* of the transaction's and the statement's start time */
    int time_indexes[2];     /* of those in generated_values, or -1 */
    bool is_time_exposed[2]; /* it has had a use that is not internal */
    bool is_serializable;
    bool has_overlapped_commit; /* a serializable transaction has committed since its snapshot */
    bool has_catalog_write;
    bool has_confined_write; /* DDL that ../dpor/README.md defines as confined */
    bool has_transaction_id;
    GArray *serializable_reads; /* the relations that the current step reads */
    GArray *counted_scans;
    int release_count;
};

struct Observation {
    Trace *trace;
    EventBuilder *builder;
    Observer *observer;
    int migration_actor; /* or -1 */
    bool has_programs;
    bool records_details;
    Moment now;
    GHashTable *backends;        /* pid -> ObservedBackend */
    GHashTable *locks;           /* object -> its first HeldLock */
    GHashTable *row_ids;         /* a new row version -> its row's object */
    GHashTable *replacers;       /* a row version -> the number of the transaction that replaced it */
    GHashTable *last_lockers;    /* a row's object -> the number of the last transaction that locked it */
    GHashTable *interned_values; /* id -> Predicate or RowChange, which the trace owns */
    int insertion_counts[MAX_ACTORS];
    int transaction_count;
    int release_count;

    /* For the hashes of the state. The first two are those of the EventOptions. */
    const Symmetry *symmetry;
    unsigned disabled_rules;
    bool has_unknown_state;
    GHashTable
        *committed_changes;    /* a row's object, or a relation -> the sum of its state_hash_delta values */
    GHashTable *unlocked_rows; /* the object of an inserted row that no one has locked -> its values */
    guint64 history_hashes[MAX_ACTORS]; /* the running hash that becomes Event.summary */
};

/* Each of these rules has one object of its own, or one for each relation. */
static inline Access make_access(DependenceRule rule, guint32 relation, AccessType type)
{
    return (Access){hash_mix(rule, relation), type, .rule = rule};
}

/* observed_conditions.c */

/* `relation` is 0 for every table. */
void observe_used_columns(Observation *observation, guint32 relation, guint64 columns);

/* `origin` is where the time was assigned. */
void observe_internal_time_use(Observation *observation, Origin origin, const Record *record);

void observe_counted_scan(Observation *observation, ObservedBackend *backend, CountedScan scan);
void observe_unused_row_order(Observation *observation, ObservedBackend *backend, guint8 counter_number);
void observe_committed_version(Observation *observation, const ObservedBackend *backend,
                               const PendingWrite *write);

/* observed_state.c */

void observe_state_record(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_state_request(Observation *observation, ObservedBackend *backend, RequestResult result,
                           bool has_other_holder);

/* Returns what the write adds to the state's hash, which takes effect with observe_state_commit(). */
guint64 observe_state_write(Observation *observation, ObservedBackend *backend, const RowChange *change,
                            guint64 object);
void observe_state_commit(Observation *observation, ObservedBackend *backend, const PendingWrite *write);
void observe_state_step_end(Observation *observation, ObservedBackend *backend);

/* observed_symmetry.c */

bool has_session_state(const Observation *observation, const ObservedBackend *backend);

/* Returns the mask of the columns into which the step inserts a label. */
guint64 get_actor_label_columns(const Observation *observation, const Step *step);

/* Call this before the record has any effect on its step. */
void observe_symmetry_record(Observation *observation, const ObservedBackend *backend, const Record *record);
void observe_actor_label_read(Observation *observation, const Record *record);
void observe_symmetry_step_end(Observation *observation, const ObservedBackend *backend);

static inline bool is_migration_backend(const Observation *observation, const ObservedBackend *backend)
{
    return backend->step->actor == observation->migration_actor;
}

/* observation.c */

/* Returns true if the backend's records belong to the open event. */
bool is_event_open(const Observation *observation, const ObservedBackend *backend);

/* Does nothing unless the backend's records belong to the open event. */
void add_access(Observation *observation, const ObservedBackend *backend, Access access);

/* Completes `operation` and adds a copy to the trace. Returns nullptr if the step has too many. */
Operation *add_operation(Observation *observation, ObservedBackend *backend, Operation operation);

ActorSet get_actors(const Observation *observation, const int *pids, int count);

/* observed_locks.c */

guint64 get_version_key(guint32 relation, guint64 tid);
guint64 get_row_object(const Observation *observation, guint32 relation, guint64 tid);
void observe_request(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_result(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_release(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_wait(Observation *observation, ObservedBackend *backend, const Record *record);

/* Completes a request that has no result record. */
void complete_request(Observation *observation, ObservedBackend *backend);

/* Completes a request that was not granted. */
void fail_request(Observation *observation, ObservedBackend *backend);

/* Releases the rows and keys that the transaction locked after its first `kept_count`. */
void release_row_locks(Observation *observation, ObservedBackend *backend, guint kept_count);

bool holds_lock(const Observation *observation, const ObservedBackend *backend, guint64 object,
                LockMode mode);
LockWait *add_wait(Observation *observation, ObservedBackend *backend, LockWait wait);
void free_held_locks(Observation *observation);

/* observed_data.c */

void observe_snapshot(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_read(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_write(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_value(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_time_use(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_transaction_id(Observation *observation, ObservedBackend *backend, const Record *record);
void observe_sleep(Observation *observation, ObservedBackend *backend);
void observe_catalog_read(Observation *observation, const ObservedBackend *backend,
                          bool sees_uncommitted_writes);
void observe_catalog_write(Observation *observation, ObservedBackend *backend, bool is_confined);
void observe_serializable_read(Observation *observation, ObservedBackend *backend, guint32 relation);
void observe_transaction_end(Observation *observation, ObservedBackend *backend, TransactionEvent outcome);

/* Adds the reads of the catalog and of serializable tables that any operation of the step may imply. */
void add_catalog_read(Observation *observation, const ObservedBackend *backend);
void add_serializable_reads(Observation *observation, const ObservedBackend *backend);

/* Makes the open event depend on the commits of a migration's confined DDL. See ../dpor/README.md. */
void add_confined_catalog_read(Observation *observation, const ObservedBackend *backend);

/* Does nothing if `origin` is no part of an event. */
void add_late_access(Observation *observation, Origin origin, LateAccess access);

const Predicate *intern_predicate(Observation *observation, const Record *record);
UndoMark get_undo_mark(const ObservedBackend *backend);
void undo_to_mark(Observation *observation, ObservedBackend *backend, UndoMark mark);
void discard_values(Observation *observation, ObservedBackend *backend, guint kept_count);
