/* The record of one run. A trace owns everything that it points to. */
#pragma once

#include "engine/trace/call_stack.h"
#include "engine/trace/database_diff.h"
#include "engine/trace/fault.h"
#include "engine/trace/operation.h"
#include "scenario/source_location.h"
#include "sql/control.h"

typedef enum : guint8 {
    STEP_STATEMENT,
    STEP_PREPARE, /* a statement is parsed, and not yet executed */
    STEP_SYNC,    /* the commit of a transaction that no BEGIN opened */
    STEP_DISCONNECT,
    STEP_START, /* a request to a service is started */
} StepKind;

typedef enum : guint8 {
    BLOCK_NONE,
    BLOCK_IMPLICIT, /* a transaction that ends in a STEP_SYNC */
    BLOCK_OPEN,
    BLOCK_FAILED,
} TransactionBlock;

typedef struct {
    char sqlstate[6]; /* "" for no failure */
    char *message;
    char *detail;
    char *context;
    char *constraint;
} Failure;

/* What the server module saw a step do. */
typedef enum : guint16 {
    EFFECT_READS = 1 << 0, /* it scanned a table that is not temporary */
    EFFECT_LOCKS = 1 << 1, /* it requested a row, key or advisory lock, or a table lock above RowExclusive */
    EFFECT_ATTEMPTS_WRITE = 1 << 2, /* it started a write query, which may have found no row */
    EFFECT_WRITES = 1 << 3,
    EFFECT_CHANGES_CATALOG = 1 << 4,
    EFFECT_USES_SEQUENCE = 1 << 5,
    EFFECT_NOTIFIES = 1 << 6,
    EFFECT_IS_OPAQUE = 1 << 7, /* it inspected other backends, or waited for them as concurrent DDL does */
    EFFECT_USES_CLOCK = 1 << 8,
    EFFECT_USES_RANDOM = 1 << 9,
    EFFECT_FAILS_TRY_LOCK = 1 << 10, /* NOWAIT, SKIP LOCKED or a try-lock found a lock held */
    EFFECT_COMMITS = 1 << 11,        /* a transaction committed in it, as in a COMMIT or a procedure */
    EFFECT_LOCKS_FOR_SESSION = 1 << 12,
    EFFECT_USES_SEQUENCE_STATE = 1 << 13, /* it called setval, or a function that reads last_value */
    EFFECT_OMITS_OPERATIONS = 1 << 14,    /* it had more than MAX_STEP_OPERATIONS */
} StepEffect;

struct Step {
    int actor;
    int pid;
    StepKind kind;
    char *sql; /* with its parameters' values */
    SourceLocation location;
    const CallStack *stack;   /* of the program that sent it, or nullptr */
    const SourceFrame *frame; /* the frame of `stack` that reports show, once the run has ended */
    int connection_number;    /* from 1 if its actor uses several connections at once, once the run has ended;
                                 else 0 */
    const char *name;         /* the .spec step that it is part of, or nullptr */
    StepId statement_id;      /* the same for each repetition of the statement by its actor */
    StepId id;
    guint64 identity; /* of the statement, whichever actor sends it */
    guint occurrence; /* how often its actor has sent the statement before */
    Control control;
    const Step *first_in_transaction;
    bool bypasses_scheduler; /* it was sent without a move of its own */
    bool is_auxiliary;       /* a client driver's own query, or the commit of a statement that held no lock */
    const char
        *injected_sqlstate;  /* it is replaced by this failure, or for "" rolled back without an error */
    int first_move;          /* -1 before the first move */
    int last_move;           /* G_MAXINT until it is completed */
    bool has_first_snapshot; /* it took the snapshot of its whole transaction */

    guint16 number; /* counts its actor's steps from 1; an auxiliary step repeats the previous number */
    guint8 possible_faults; /* FAULT_BIT() of each of the scenario's faults that it could have */
    FaultKind fault;        /* the one that is injected; see driver_resolve_fault() */

    /* The ActorDriver sets these. */
    bool is_completed; /* the server's response has arrived */
    TransactionBlock block_after;
    Failure failure;
    char *tag;
    gint64 row_count;
    guint64 rows_hash;  /* independent of the order of the rows */
    GString *rows_text; /* the first rows, for display; nullptr without RunOptions.records_details */
    GPtrArray *values;  /* those rows, each a GStrv with "" for NULL; nullptr if there are none */
    /* The settings with which a program has connected: a line for each name and for each value. It is
     * interned; nullptr for a script. */
    const char *startup_settings;
    GString *copy_data;   /* what a program sent to COPY FROM STDIN, with `records_details`; else nullptr */
    char *script_warning; /* an error that psql would print before it continues */
    bool is_row_count_tested; /* its script then tests whether it matched a row */
    guint64 result_bit;       /* these three track data flow: see Statement in script.h. 0 for a program */
    guint64 row_count_bit;
    guint64 input_bits;
    bool is_failure_handled; /* a retry or a ROLLBACK TO followed its failure */

    guint16 effects; /* StepEffect */
    /* The last step of an earlier transaction whose setting or temporary table it has read, or nullptr. */
    const Step *session_data_writer;
    int commit_count; /* several in a procedure */
    GArray
        *procedure_commits; /* the Moment of each commit after its first RECORD_PROCEDURE_QUERY; or nullptr */
    int operation_count;    /* of the trace's operations */
    GPtrArray *waits;       /* LockWait, in order; nullptr if it never waited */
    bool is_deadlock_victim; /* even if a handler caught the error */
    int deadlock_move;
    bool is_committed;
    bool is_aborted;
    bool are_results_discarded; /* its transaction failed, or rolled back after attempting a write */
    int transaction_end_move;   /* G_MAXINT if its transaction did not end */
};

typedef enum : guint8 {
    ENTRY_COMPLETED,
    ENTRY_WAITING,
    ENTRY_PAUSED,
} TimelineEntryKind;

/* The progress of a step in one move. */
typedef struct {
    Step *step;
    int move;
    TimelineEntryKind kind;
    bool is_continuation; /* an earlier entry began the step */
    ActorSet blockers;
    const LockWait *wait; /* for ENTRY_WAITING */
    PausePoint point;     /* for ENTRY_PAUSED */
    int position;         /* the step's operations up to this Moment.position have happened */
} TimelineEntry;

typedef struct {
    bool holds;
    char *error_message; /* why the query returned no boolean, or nullptr */
} InvariantResult;

/* Of the notes with one kind and key, the user sees one. */
typedef struct {
    const char *kind;
    guint64 key;
    char message[];
} TraceNote;

typedef struct {
    int status; /* as a shell reports it */
    char *output;
    char *error_output;
    bool has_connected;
    bool is_call; /* the actor is a call inside a process, and `error_output` is its rejection, or empty */
} ProcessResult;

/* Returns true if the status is not 0, or if the runtime has reported that a thread or a task ended with an
 * uncaught exception. */
bool process_result_has_crashed(const ProcessResult *result);

/* What a run did not control or vary. */
typedef enum : guint16 {
    GAP_TIMEOUTS = 1 << 0,
    GAP_INFERRED_REQUEST = 1 << 1,     /* which request sent a statement over a shared connection */
    GAP_PARALLEL_CONNECTIONS = 1 << 2, /* the order of one program's simultaneous statements */
    GAP_RECORDED = 1 << 3,             /* programs were played back from their recorded traffic */
    GAP_POLLING = 1 << 4,              /* further iterations of a polling loop */
    GAP_SERVICE = 1 << 5,              /* what a request does between two statements */
    GAP_WARM_UP = 1 << 6,              /* writes that a service makes only for its first requests */
    GAP_RANDOM = 1 << 7,               /* other values of random() */
    GAP_RANDOM_TEXT = 1 << 8,          /* equal ones, of which a short text is made */
    GAP_ROLLOVER_POSITIONS = 1 << 9,   /* the end of a period before a statement's later times */
    GAP_LONG_LOOP = 1 << 10,    /* further iterations of a loop that waits, whose queries still differ */
    GAP_BACKGROUND = 1 << 12,   /* a service's own statements, which ran between the runs */
    GAP_OUTSIDE_WAIT = 1 << 13, /* what programs exchange outside the database */
} CoverageGap;

/* What a stuck program waits for outside the server. */
typedef enum : guint8 {
    OUTSIDE_WAIT_NONE,
    OUTSIDE_WAIT_OTHER, /* as for a file or a queue */
    OUTSIDE_WAIT_NOTIFICATION,
    OUTSIDE_WAIT_POOL,
} OutsideWait;

/* Observations that most scenarios do not need, since they add events. A run that needs one sets it in
 * Trace.required_tracking, and the search then restarts with it. */
typedef struct {
    RelationSet relations; /* those on which some actor takes a lock above RowExclusiveLock */
    bool has_transaction_ids;
    bool has_connection_pool; /* the order of all responses matters, since requests wait for a pool */
    bool has_listener;        /* any step of a listener may depend on whether a notification has arrived */
    bool has_catalog_commit;  /* any query may notice another actor's DDL, even without a new snapshot */
    bool has_clock_ticks;     /* a result depends on the number of statements between two times */
    bool requires_all_waits;  /* no wait may be dropped, as when a waiter can make a holder's NOWAIT fail */
    bool has_heavyweight_try_lock; /* it can fail between a commit and the release of that commit's locks */
    bool has_contended_ddl;        /* another actor's lock may wait for a migration's CONCURRENTLY command */
    int driver_revision; /* how often the ActorDriver has changed the steps or events of earlier runs */
    bool has_persistent_caches; /* a run of a migration diverged, perhaps due to reused connections */
    bool has_asymmetry;         /* actors that seemed interchangeable are not */
    bool has_all_events;        /* the events of long steps must not be joined */
    RelationSet shared_locks;   /* hashes of the locks that two actors use in a run with a long step */
} Tracking;

/* Adds `other` to `tracking`. Returns true if that has changed it. */
bool tracking_merge(Tracking *tracking, const Tracking *other);

typedef struct {
    GPtrArray *steps;
    GArray *timeline;
    GArray *moves;                  /* a schedule that repeats the run */
    EventSequence *events;          /* nullptr once the search has consumed them */
    GPtrArray *operations;          /* Operation, in order */
    GArray *whole_table_operations; /* WholeTableOperation, in order */
    GArray *generated_values;       /* GeneratedValue, in order */
    GArray *notifications;          /* Notification: those delivered, in order */
    GPtrArray *notes;               /* TraceNote */
    GHashTable *relation_names;     /* see trace_get_relation_name() */
    guint32 first_new_oid;          /* the run has created the objects from this OID on; 0 if it ran no DDL */

    ActorSet stuck_actors; /* had not finished when no actor could continue */
    OutsideWait outside_waits[MAX_ACTORS];
    ActorSet writing_actors;        /* committed a row, a catalog change or a notification */
    ActorSet retrying_actors;       /* repeated a transaction for @retry */
    ActorSet actors_in_transaction; /* ended inside a transaction */
    ActorSet faulted_actors;        /* had one of `faults` */
    ActorSet new_hash_seed_actors;  /* programs that ran in a new process, and so may have a new hash seed */
    FaultSet faults;                /* those that were injected */
    unsigned coverage_gaps;         /* CoverageGap */
    bool has_snapshot_copy;         /* a program was continued from a snapshot of its process */
    bool has_details;               /* see RunOptions.records_details */
    bool uses_durations;            /* see RECORD_DURATION_USED */
    bool inspects_transaction_ids;  /* a step reads xmin, a snapshot, or the status of a transaction */
    GArray *rounded_periods; /* a ClockRollover without a position for each RECORD_TIME_ROUNDED; or nullptr */
    const RandomUses *random_uses; /* nullptr unless a step has EFFECT_USES_RANDOM */
    Tracking required_tracking;
    ProcessResult process_results[MAX_ACTORS];
    DatabaseDiff *diff;
    GArray *invariants; /* InvariantResult, in the scenario's order */

    GPtrArray *blocks;     /* memory that is freed with the trace */
    GStringChunk *strings; /* likewise */
} Trace;

[[nodiscard]] Trace *trace_new(void);
Trace *trace_ref(Trace *trace);
void trace_unref(Trace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trace, trace_unref)

/* Takes ownership of memory from g_malloc(), and returns it. */
void *trace_adopt(Trace *trace, void *block);

/* Returns true if some step has `effect`. */
bool trace_has_effect(const Trace *trace, StepEffect effect);

/* Returns an id that the corresponding steps of interchangeable actors share. `representative` is
 * the first of those actors, which have the same script and variables. */
StepId step_get_canonical_id(const Step *step, int representative);

bool step_has_failed(const Step *step);

/* Returns true for a COMMIT, and for the commit of a transaction that no BEGIN opened. */
bool step_is_commit(const Step *step);

/* Returns true if the step wrote, tried to write or sent a notification. */
bool step_may_write(const Step *step);

/* Returns true if the step used nothing that another connection can see or change. */
bool step_is_session_local(const Step *step);

/* Returns true for an UPDATE or a DELETE that matched no row. */
bool step_changed_no_row(const Step *step);

/* Keeps the step's first failure. `get_field` returns one of libpq's PG_DIAG fields of `source`, or nullptr.
 */
void step_set_failure(Step *step, const char *(*get_field)(const void *source, char code),
                      const void *source);

/* Adds a result row to the step's hash and text. A nullptr value is SQL's NULL. */
void step_add_row(Step *step, int column_count, const char *const *names, const char *const *values);

void trace_add_note(Trace *trace, const char *kind, guint64 key, const char *message);

/* Returns the name of a table, of a partition's root or of an index's table; nullptr if it is unknown. Every
 * relation of an operation or a wait has a name in a run that has `records_details` or a deadlock, unless it
 * no longer exists. */
const char *trace_get_relation_name(const Trace *trace, guint32 relation);

bool trace_has_statement(const Trace *trace, StepId statement_id);

/* Returns the started requests whose statements may all have been attributed to another request. */
ActorSet trace_get_unattributed_requests(const Trace *trace);

/* Returns nullptr if every step was completed. */
const Step *trace_find_first_incomplete_step(const Trace *trace);

/* Returns the step's last entry up to and including `move`, or nullptr if it has none. */
const TimelineEntry *trace_find_last_entry(const Trace *trace, const Step *step, int move);

/* Returns the step's last wait that began up to `position`, or nullptr. */
const LockWait *step_find_last_wait(const Step *step, int position);

/* Returns the wait in which the step was first chosen as a deadlock's victim, or nullptr. */
const LockWait *step_find_deadlock_wait(const Step *step);

/* Returns the steps that waited for each other when `victim` was chosen: the victim first, and each followed
 * by the one that it waited for. The caller owns the array. */
[[nodiscard]] GPtrArray *trace_get_deadlock_members(const Trace *trace, const Step *victim);
