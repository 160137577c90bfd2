/* What the server module observed a step do. The trace owns everything declared here. */
#pragma once

#include "engine/trace/event.h"
#include "waitgraph/lock_mode.h"

typedef struct Step Step;

/* A moment of a run. */
typedef struct {
    int move;     /* -1 before the first move */
    int position; /* orders all observations of the run, also within one move */
} Moment;

constexpr Moment MOMENT_NEVER = {G_MAXINT, G_MAXINT};

typedef enum : guint8 {
    OPERATION_READ,  /* a scan, including that of an UPDATE or a FOR UPDATE */
    OPERATION_LOCK,  /* a request for a row, a key, a table or an advisory lock */
    OPERATION_WRITE, /* one row is inserted, updated or deleted; an update or a delete follows its lock */
    OPERATION_WRITE_QUERY,    /* a query that may write `relation` starts, whether or not it finds a row */
    OPERATION_ROW_COUNT_TEST, /* a PL/pgSQL routine tests the FOUND or ROW_COUNT of a write */
} OperationKind;

/* Temporary tables have no operations. Without RunOptions.records_details, a step has at most
 * MAX_STEP_OPERATIONS, and table locks up to RowExclusiveLock are present only if some actor takes a stronger
 * one. */
typedef struct {
    OperationKind kind;
    guint32
        relation; /* the table (a partition, not its root); 0 for an advisory lock or a COPY's write query */
    const Step *step;
    Moment moment;

    /* For a lock and a write, the row, key or lock. A row keeps its value through updates, within one run. */
    guint64 object;

    /* With RunOptions.records_details, and else nullptr. */
    const char
        *origin; /* "foreign key NAME", "trigger NAME" or "function NAME"; nullptr for the statement itself */
    const char *label; /* a lock's or an insertion's key, as "id=1"; a read's condition, as "id IN (1, 2)" */

    union {
        struct {
            const Predicate *predicate;
            Moment snapshot;         /* it sees the writes that committed before */
            guint64 procedure_query; /* the hash of RECORD_PROCEDURE_QUERY, or 0 */
        } read;
        struct {
            LockTarget target;
            LockMode mode; /* of a row: see row_lock_mode_from_tuple_lock() */
            RequestFlag flags;
            RequestResult result; /* RESULT_CHECKED also while it waits, and if it raised an error */
            guint64 tag[2];       /* Record.first and Record.second of the request */
            Moment granted;       /* MOMENT_NEVER unless the result is RESULT_GRANTED */
            Moment released;      /* MOMENT_NEVER too if the transaction held the lock already */
        } lock;
        struct {
            const RowChange *change;
            Moment committed; /* MOMENT_NEVER if it was rolled back, also to a savepoint */
        } write;
        struct {
            guint64 nested_text_hash; /* without literals; 0 for the statement's own query */
        } write_query;
    };
} Operation;

constexpr int MAX_STEP_OPERATIONS = 2000;

/* After this many, a step of a run with `records_details` has no further writes among its operations. */
constexpr int MAX_DETAILED_STEP_OPERATIONS = 50'000;

/* The server's LockTagType, for the locks that a statement can wait for. */
typedef enum : guint8 {
    LOCK_TAG_RELATION = 0,
    LOCK_TAG_TUPLE = 4,
    LOCK_TAG_TRANSACTION = 5,
    LOCK_TAG_VIRTUAL_TRANSACTION = 6,
    LOCK_TAG_SPECULATIVE_TOKEN = 7,
    LOCK_TAG_OBJECT = 8,
    LOCK_TAG_ADVISORY = 10,
    LOCK_TAG_SAFE_SNAPSHOT = 100, /* no lock: SERIALIZABLE READ ONLY DEFERRABLE waits for a snapshot */
    LOCK_TAG_POLLING,             /* no lock: a routine's loop makes no progress */
} LockTagType;

/* One wait of a step, as the lock manager saw it. */
typedef struct {
    LockTagType type;
    LockMode mode;
    guint32 relation; /* for LOCK_TAG_RELATION and LOCK_TAG_TUPLE */
    guint64
        tag[2]; /* field2 << 32 | field3, and field4 << 32 | the transaction id, of the server's LOCKTAG */
    const char *context; /* the server's CONTEXT, or nullptr */
    Moment moment;
    bool is_deadlock;  /* the step was the victim */
    ActorSet blockers; /* the actors that hold the lock or are ahead in its queue, as last seen */
    int blocker_count;
    int blocker_pids[OBSERVER_MAX_BLOCKERS];
    const Operation *request; /* the lock operation that waits; nullptr for a wait that none explains */
} LockWait;

/* A step has scanned, rewritten or indexed a whole existing table. Only a migration's queries are examined,
 * but every actor's utility statements. */
typedef struct {
    TableWork work;
    guint32 relation;
    const Step *step;
    Moment moment;         /* the locks held at this moment are held during the work */
    const char *statement; /* the innermost one, which may be inside a routine */
} WholeTableOperation;

/* A sequence value, time or random value that an actor generated. */
typedef struct {
    guint8 actor;
    ValueSource source;
    bool is_used;       /* false for a start time that no statement read */
    bool is_discarded;  /* its transaction was rolled back, or its row was evaluated again after a concurrent
                           update */
    bool is_descending; /* its sequence has a negative increment */
    guint32 sequence;
    guint32 hash;        /* as row_change_get_value_hash() returns it for an integer or a timestamp */
    guint32 tick_number; /* of a time; see ClockRollover */
    StepId statement_id;
    gint64 value; /* a time is a TimestampTz */
} GeneratedValue;

static inline bool generated_value_is_time(const GeneratedValue *value)
{
    return value->source != SOURCE_SEQUENCE && value->source != SOURCE_RANDOM;
}

typedef struct {
    guint8 actor;
    const char *channel;
    const char *message;
} Notification;
