/* The shared memory through which pgtangle (the controller) observes and pauses backends. See README.md.
 *
 * The module maps a file of the data directory in the postmaster, and the controller maps the same file. A
 * backend writes to its slot only while it executes, and the controller only while the backend is idle or
 * suspended, so the socket or `command` orders every access. This header must not depend on PostgreSQL or
 * GLib. */
#pragma once

#include <stdint.h>

#define OBSERVER_FILE_NAME "pgtangle.observer"

/* The SQLSTATE of the notice with which a backend tells the controller that it is suspended. */
#define OBSERVER_NOTICE_SQLSTATE "TANGL"

/* The message of the 40001 with which a rollback fault fails a commit. */
#define OBSERVER_FAULT_MESSAGE "could not serialize access due to an injected fault"

constexpr int OBSERVER_SLOT_COUNT = 1024;
constexpr int OBSERVER_MAX_BLOCKERS = 32;
constexpr uint32_t OBSERVER_LOG_SIZE = 128 * 1024;
constexpr uint32_t OBSERVER_MAX_REPLAYED_VALUES = 1 << 22;

/* A wait under a lock_timeout or statement_timeout of at most this length times out at once. */
constexpr int OBSERVER_SHORT_TIMEOUT_MS = 100;

/* The kinds of pause point. A point is named by its kind and its occurrence within a step. Schedules store
 * these names, so a change to where a kind is counted needs a migration. */
typedef enum : uint8_t {
    POINT_NONE,
    POINT_LOCK,        /* before an advisory lock is requested or released */
    POINT_TABLE,       /* before a lock on a table or another catalog object is requested */
    POINT_ROW,         /* before a row is locked, updated, deleted or inserted */
    POINT_KEY,         /* before a key of a unique index or an exclusion constraint is checked or inserted */
    POINT_QUERY,       /* after a query has taken its snapshot, before it reads */
    POINT_VALUE,       /* before a sequence value, a clock time or a transaction id is generated */
    POINT_AFTER,       /* after one of the operations above */
    POINT_ROUTINE,     /* before a statement of a PL/pgSQL routine */
    POINT_COMMIT,      /* before a commit, after its deferred triggers */
    POINT_RELEASE,     /* after a commit has become visible, before its heavyweight locks are released */
    POINT_TRANSACTION, /* after a routine's COMMIT statement; it is never logged */
    POINT_WAIT,        /* after a lock wait has ended; only the controller pauses a backend there */
    POINT_KIND_COUNT,
} PointKind;

/* Settings of one run. */
typedef enum : uint32_t {
    OBSERVE_POINTS = 1 << 0,          /* log the end of each segment: the execution between two points */
    OBSERVE_TRANSACTION_IDS = 1 << 1, /* log the assignment of transaction ids */
    OBSERVE_REPORT_TEXT = 1 << 2,     /* log text for reports: RECORD_LABEL and RECORD_ORIGIN */
    OBSERVE_REAL_CLOCK = 1 << 3,      /* the logical clock follows the system clock */
    OBSERVE_RESULT_ORDER = 1 << 4,    /* clients may depend on the order of the rows that they receive */
    OBSERVE_YIELDS = 1 << 5,       /* a backend that ends another's wait suspends itself at its next point */
    OBSERVE_LOCK_RELEASE = 1 << 6, /* log POINT_RELEASE */
    OBSERVE_MIGRATION = 1 << 8,    /* some actor is a migration */
    OBSERVE_CONCURRENT_DDL = 1 << 9, /* a migration's CONCURRENTLY commands are opaque, and have points */
} ObserverOption;

typedef enum : uint32_t {
    SLOT_EXECUTING, /* or idle */
    SLOT_PAUSED,    /* at the requested point */
    SLOT_YIELDED,   /* it has ended another backend's wait */
    SLOT_WAITING,   /* for a heavyweight lock */
    SLOT_POLLING,   /* in a loop that makes no progress */
    SLOT_LOG_FULL,
} SlotState;

typedef enum : uint32_t {
    COMMAND_NONE,
    COMMAND_RESUME,
    COMMAND_TIME_OUT, /* end the wait with its lock_timeout or statement_timeout */
} SlotCommand;

typedef enum : uint32_t {
    STEP_HAS_NO_POINTS = 1 << 0,
    STEP_PAUSES_AFTER_DEFERRED_WORK =
        1 << 1,                 /* pause at POINT_COMMIT if the step has read, locked or written */
    STEP_IS_INVARIANT = 1 << 2, /* it never suspends itself, and logs only what the search needs */
    STEP_IS_MIGRATION = 1 << 7,
} StepOption;

typedef struct {
    _Atomic int32_t pid; /* 0 for a free slot */
    uint32_t process_number;

    /* Written by the controller. */
    _Atomic uint32_t command; /* SlotCommand; the futex on which a suspended backend sleeps */
    _Atomic uint32_t is_observed;
    uint32_t step_number; /* a new value restarts the counting of points */
    uint32_t step_options;
    uint32_t actor;        /* its index */
    uint64_t statement_id; /* selects replayed values */
    uint64_t step_id;      /* seeds random values */
    /* The mask of the columns into which the step inserts an actor label: a value that only identifies its
     * actor. The tuple images of its writes omit them. Unrelated to RECORD_LABEL. */
    uint64_t actor_label_columns;
    uint32_t stop_occurrence; /* with stop_kind, the point at which the backend must pause */
    PointKind stop_kind;
    uint32_t
        commits_until_failure; /* each commit inside a statement decrements it, and fails if it reaches 0 */

    /* Written by backends. */
    _Atomic uint32_t state;  /* SlotState */
    uint32_t log_size;       /* the controller resets it after reading */
    bool is_granted;         /* in SLOT_WAITING: the wait is over, and the backend may be resumed */
    bool has_custom_setting; /* DISCARD ALL does not restore the session's initial state */
    bool has_snapshot;       /* this and the next two describe the transaction after the latest response */
    bool holds_locks;        /* other than AccessShareLock on tables */
    uint8_t isolation;       /* the server's XactIsoLevel */
    uint32_t database;       /* its oid */
    uint32_t session_state_run_number; /* the latest run that may have changed the session's state */
    uint32_t pid_read_run_number;      /* the latest run in which the backend has called pg_backend_pid() */
    int64_t remaining_timeout_us;      /* in SLOT_WAITING: how long its blockers may still sleep */
    bool is_expired; /* in SLOT_WAITING: they have slept longer, and the wait must time out */
    uint32_t blocker_count;
    int32_t blockers[OBSERVER_MAX_BLOCKERS]; /* pids; 0 for a prepared transaction */
} ObserverSlot;

/* The sources of generated values. */
typedef enum : uint8_t {
    SOURCE_SEQUENCE,
    SOURCE_TRANSACTION_TIME,
    SOURCE_STATEMENT_TIME,
    SOURCE_CLOCK_TIME,
    SOURCE_RANDOM,
} ValueSource;

/* How the results of random() of different actors relate. */
typedef enum : uint8_t {
    RANDOM_INDEPENDENT,
    RANDOM_CLOSE,    /* the actors' Nth values differ by less than 0.001 */
    RANDOM_OPPOSITE, /* likewise, but every second actor has 1 minus that value */
    RANDOM_LOW,      /* each step's first values are below 0.001 */
    RANDOM_HIGH,     /* they are above 0.999 */
    RANDOM_EQUAL,    /* the actors' Nth numbers are equal */
    RANDOM_MODE_COUNT,
} RandomMode;

/* Each seed selects one series of all its actor's random values. The default is 0. */
typedef struct {
    uint32_t by_actor[8];
} RandomSeeds;

constexpr uint32_t MAX_RANDOM_DRAWS = 32;
constexpr uint32_t MAX_RANDOM_TESTS = 128;
constexpr uint32_t MAX_DERIVED_NUMBERS = 96;

/* If a rounded random number has at most this many possible values, they are too common to be recognized by
 * value. The controller runs one search for each. */
constexpr double MAX_ENUMERATED_VALUE_COUNT = 16;

/* One call of random(). */
typedef struct {
    uint64_t key; /* for observer_get_random_bits() */
    double fraction;
    double value_count;   /* the most results that a rounding of it can have; 0 if it is not rounded */
    double rounded_value; /* the result of that rounding */
    uint8_t actor;
    bool is_compared;
    bool has_single_use; /* the expression that calls random() also rounds or compares the result */
    bool is_delay;       /* it scales an interval or a sleep */
} RandomDraw;

/* A comparison of a number that is derived from a draw. Its result depends only on whether the draw's
 * fraction is in [start, end). */
typedef struct {
    uint64_t site; /* identifies the comparison in every run */
    double start;
    double end;
    uint8_t draw_index;
    bool result;
} RandomTest;

/* `value` is scale * fraction + offset. If `is_rounded`, that is rounded down, and then multiplied by
 * outer_scale and increased by outer_offset. Only the module uses it. */
typedef struct {
    double value;
    double scale;
    double offset;
    double outer_scale;
    double outer_offset;
    uint8_t draw_index;
    bool is_rounded;
    bool is_absolute; /* `value` is the absolute value of that number, which is not rounded */
} DerivedNumber;

/* How one run has used its first results of random(). */
typedef struct {
    uint32_t draw_count; /* it may exceed MAX_RANDOM_DRAWS */
    uint32_t test_count;
    uint32_t max_modulus;       /* of the remainders that were computed after a random value; 0 for none */
    bool has_untracked_numbers; /* a random number has another source, such as the hash of a UUID */
    bool has_tokens;            /* a UUID or random bytes were generated */
    RandomDraw draws[MAX_RANDOM_DRAWS];
    RandomTest tests[MAX_RANDOM_TESTS];
} RandomUses;

/* The units to which statements round times. */
typedef enum : uint8_t {
    PERIOD_NONE,
    PERIOD_MILLISECOND,
    PERIOD_SECOND,
    PERIOD_MINUTE,
    PERIOD_HOUR,
    PERIOD_DAY,
    PERIOD_WEEK,
    PERIOD_MONTH,
    PERIOD_YEAR,
    PERIOD_SETUP_EXPIRY, /* it ends at one of the SetupExpiryTimes, whose index is ClockRollover.offset_ms */
    PERIOD_COUNT,
} Period;

constexpr int MAX_SETUP_EXPIRY_TIMES = 8;

/* `times` are the first timestamps that the setup has computed by adding between 100 ms and 1 s to the
 * current time, such as a lease's expiry. The index `count` denotes every other timestamp in that range after
 * `last_clock_time`. */
typedef struct {
    int count;
    int64_t times[MAX_SETUP_EXPIRY_TIMES]; /* TimestampTz */
    int64_t last_clock_time;               /* when the setup last used the clock; 0 if it did not */
    bool has_fractional_shift; /* it has shifted a time by a fraction of a second, for none of `times` */
} SetupExpiryTimes;

/* Makes a run start just before the next end of `period`, and pass it before one tick of `actor`. Ticks then
 * last 1 microsecond. A millisecond does not end, so all times of the run lie in one. */
typedef struct {
    Period period;
    uint8_t actor;
    uint32_t tick_number; /* from 1 */
    int64_t offset_ms;    /* from the end of that period in UTC */
} ClockRollover;

/* The ids that pg_current_xact_id() returns count as the values of a sequence with this oid. */
constexpr uint32_t TRANSACTION_ID_SEQUENCE = 1;

/* A value that a backend must return in place of a new one. Entries are sorted by `key`; those with one key
 * are consumed in order. */
typedef struct {
    uint64_t key;
    int64_t value;
    uint32_t sequence;
    uint32_t consumed_count; /* kept in the first entry of each key */
} ReplayedValue;

static inline uint64_t observer_hash(uint64_t seed, uint64_t value)
{
    uint64_t hash = (seed ^ (seed >> 31)) * 0xBF58476D1CE4E5B9U + value + 0x9E3779B97F4A7C15U;

    hash = (hash ^ (hash >> 30)) * 0xBF58476D1CE4E5B9U;
    hash = (hash ^ (hash >> 27)) * 0x94D049BB133111EBU;
    return hash ^ (hash >> 31);
}

/* The seeds below this are stratified. */
constexpr uint32_t STRATIFIED_SEED_LIMIT = 4096;

/* Returns the bits of a random number. For a power of two N, the stratified seeds from N to 2N - 1 give each
 * key N equidistant numbers, in an order that depends on the key. */
static inline uint64_t observer_get_random_bits(uint64_t key, uint32_t seed)
{
    if (seed < 2 || seed >= STRATIFIED_SEED_LIMIT)
        return observer_hash(key, seed);

    int bit_count = 31 - __builtin_clz(seed);
    uint64_t index = seed;

    for (int round = 0; round < 4; round++) {
        uint64_t hash = observer_hash(~key, round);

        index = (index * (hash | 1) + (hash >> 32)) & ((1U << bit_count) - 1);
        index ^= index >> (bit_count + 1) / 2;
    }
    return observer_hash(key, 1U << bit_count) + (index << (64 - bit_count));
}

/* Returns the result of random() that has these bits. */
static inline double observer_get_fraction(uint64_t bits)
{
    return (double)(bits >> 11) * 0x1p-53;
}

static inline uint64_t observer_get_replay_key(uint64_t statement_id, ValueSource source, uint32_t sequence)
{
    return observer_hash(statement_id, (uint64_t)source << 32 | sequence);
}

/* A set of relations that may also contain others than those added. */
typedef struct {
    uint64_t bits[16];
} RelationSet;

static inline void relation_set_add(RelationSet *set, uint32_t relation)
{
    set->bits[relation / 64 % 16] |= (uint64_t)1 << relation % 64;
}

static inline bool relation_set_contains(const RelationSet *set, uint32_t relation)
{
    return set->bits[relation / 64 % 16] >> relation % 64 & 1;
}

/* What one run has done with a sequence. Only the module uses it. */
typedef struct {
    uint32_t sequence;
    bool has_returned_value;
    bool is_set;
    int64_t max_returned_value;
    int64_t set_value; /* the latest setval() has made the sequence continue after this value */
    bool is_rewound;   /* that setval() set it below max_returned_value */
} SequenceUse;

constexpr uint32_t OBSERVER_MAX_SEQUENCE_USES = 4096;

typedef struct {
    uint32_t run_number; /* a new value resets each backend's state */
    uint32_t options;    /* ObserverOption */
    int64_t clock;       /* the logical clock, as a TimestampTz */
    int64_t clock_tick_us;
    ClockRollover rollover;
    int64_t rollover_time;         /* 0 until the run's first tick */
    int64_t slept_us;              /* the sum of the sleeps that count against timeouts */
    int64_t min_timeout_us;        /* of the lock requests that would wait; or 0 */
    RelationSet tracked_relations; /* those whose locks up to RowExclusiveLock are logged too */
    uint32_t replayed_count;
    RandomMode random_mode;
    RandomSeeds random_seeds;
    RandomUses random_uses;
    uint32_t derived_count; /* the oldest of derived_numbers are overwritten */
    DerivedNumber derived_numbers[MAX_DERIVED_NUMBERS];
    SetupExpiryTimes setup_expiry_times;
    uint32_t first_new_oid;      /* of this run; 0 before its first utility statement */
    bool is_catalog_modified;    /* in this run; tuple images are then no longer comparable */
    _Atomic uint32_t slot_limit; /* no slot at or above this index has been used */
    uint32_t sequence_use_count;
    SequenceUse sequence_uses[OBSERVER_MAX_SEQUENCE_USES];
    ObserverSlot slots[OBSERVER_SLOT_COUNT];
    alignas(8) uint8_t logs[OBSERVER_SLOT_COUNT][OBSERVER_LOG_SIZE];
    ReplayedValue replayed[OBSERVER_MAX_REPLAYED_VALUES];
} ObserverMemory;

/* Each line names the members of Record that the kind uses. A snapshot's stamp is a number that identifies
 * the segment which took it. */
typedef enum : uint8_t {
    RECORD_POINT,    /* the segment ends at point (mode, number); flags: 1 after deferred triggers */
    RECORD_SNAPSHOT, /* the segment has taken the snapshots stamped `number` */
    /* relation; number: the snapshot's stamp or 0; first: the mask of the scanned columns; second: that of
     * the columns that the query names; mode: the number of its row counter or 0; ReadFlag; ReadPayload */
    RECORD_READ,
    RECORD_ROW_ORDER_UNUSED, /* mode: the number of a row counter that has counted at most one row */
    RECORD_COLUMNS_USED, /* relation, or 0 for any; first: the mask of the columns whose values are used */
    RECORD_SERIALIZABLE_READ, /* relation */
    RECORD_REQUEST, /* a lock request: relation, mode, number: LockTarget; first, second; RequestFlag */
    RECORD_RESULT,  /* of the latest request: mode, number: RequestResult; first: the row version locked */
    RECORD_RELEASE, /* a heavyweight lock: as in its request */
    RECORD_WAIT, /* relation, first, second, number: the lock tag and its type; mode; WaitFlag; WaitPayload */
    RECORD_WRITE,           /* relation; first, second: the old and new tid or 0; WriteFlag; WritePayload */
    RECORD_SPECULATION_END, /* mode: 1 if the latest speculative insertion stays, 0 if it is undone */
    RECORD_RECHECK,         /* the values generated for the current row are discarded */
    /* mode: ValueSource; relation: the sequence; number: the backend's ticks so far; first, second: value,
     * hash; flags: 1 if it descends */
    RECORD_VALUE,
    RECORD_TIME_ROUNDED, /* a time of the clock is rounded; mode, first: as `period` and `offset_ms` in
                            ClockRollover */
    RECORD_TIME_USED,    /* mode: SOURCE_TRANSACTION_TIME or SOURCE_STATEMENT_TIME; TimeUseFlag */
    RECORD_RANDOM_USED, /* a random value is used as a number, not as a UUID or a token; mode: 1 if as a short
                           text */
    RECORD_SEQUENCE_STATE, /* relation; mode: 1 if the state was set, 0 if it was read */
    RECORD_TRANSACTION_ID, /* mode: TransactionIdUse; number: the snapshot's stamp */
    RECORD_CATALOG_WRITE,  /* mode: 1 in confined DDL; see "Migrations" in src/engine/dpor/README.md */
    RECORD_CATALOG_READ, /* a query reads a catalog alongside a migration; or with mode 1, one that is updated
                            in place */
    RECORD_TABLE_WORK,   /* relation; mode: TableWork; payload: the innermost statement */
    RECORD_OPAQUE,       /* the segment may depend on anything; mode: 1 if all table locks must be tracked */
    RECORD_NOTIFICATION, /* payload: the channel and the message, each terminated by NUL */
    RECORD_LISTEN,
    RECORD_DURATION_USED,     /* two times are subtracted, or a time is shifted by less than a second */
    RECORD_SESSION_DATA_READ, /* of a setting or a temporary table; first: the id of the step that wrote it */
    RECORD_SLEEP,             /* the logical clock has advanced by a pg_sleep() */
    RECORD_WRITE_QUERY, /* an INSERT, UPDATE, DELETE or MERGE of `relation` starts; second: a hash of its text
                           without literals, or 0 unless it is nested */
    RECORD_ROW_COUNT_USE,  /* mode: RowCountUse */
    RECORD_SUBTRANSACTION, /* mode: TransactionEvent; number: 1 if it has a transaction id */
    RECORD_TRANSACTION,    /* mode: TransactionEvent */
    RECORD_POLLING, /* further iterations of a loop have no points; mode: 1 if their queries still differ */
    RECORD_PROCEDURE_QUERY, /* a query starts in a routine that may commit; first: a hash of its text, its
 parameters' values and hash_procedure_state() */
    RECORD_RELATION_NAME,   /* relation; payload: the name of the table, or of its partitioned root */
    RECORD_LABEL,  /* payload: the row, key or condition of the next request, write or read, as text */
    RECORD_ORIGIN, /* payload: the foreign key, trigger or function that now executes; empty for none */
    RECORD_KIND_COUNT,
} RecordKind;

typedef enum : uint8_t {
    TARGET_ROW,      /* first: the tid */
    TARGET_KEY,      /* first: the hash of the index and the key */
    TARGET_RELATION, /* this and the others: first and second are the lock tag */
    TARGET_ADVISORY,
    TARGET_OBJECT,
} LockTarget;

typedef enum : uint16_t {
    REQUEST_NO_FLAGS = 0,
    REQUEST_MAY_NOT_WAIT = 1 << 0, /* a conflicting holder does not always block it */
    REQUEST_IS_TRY_LOCK = 1 << 1,  /* non-blocking: NOWAIT, SKIP LOCKED or a try-lock */
    REQUEST_IS_IMPLIED = 1 << 2,   /* the key of a row that is updated or deleted; it has no result */
    REQUEST_IS_FOR_SESSION = 1 << 3,
    /* A lock up to RowExclusiveLock on a table outside tracked_relations, or its release. It is logged only
     * for reports. */
    REQUEST_IS_UNTRACKED = 1 << 7,
    REQUEST_HAS_NO_TIMEOUT = 1 << 8,            /* no lock_timeout, and no short statement_timeout */
    REQUEST_TIMES_OUT_BEFORE_DEADLOCK = 1 << 9, /* a migration's lock_timeout is below deadlock_timeout */
    REQUEST_IS_IN_CONCURRENT_DDL = 1 << 10,     /* of a migration, and not opaque */
} RequestFlag;

/* Work whose duration grows with the size of an existing table. */
typedef enum : uint8_t {
    WORK_SCAN,
    WORK_REWRITE,
    WORK_INDEX,
    WORK_WRITE, /* a query that writes rows scans the table */
    WORK_LOOP,  /* one transaction processes the table in several statements */
    WORK_BATCH, /* a bounded write, which a program may repeat over the whole table */
} TableWork;

/* A heavyweight request without a result was granted. A request for a row or key without one raised an error.
 */
typedef enum : uint8_t {
    RESULT_GRANTED,
    RESULT_NOT_AVAILABLE, /* a non-blocking request (REQUEST_IS_TRY_LOCK) found the lock held */
    RESULT_CHECKED,       /* nothing is held afterwards */
    RESULT_OUTDATED,      /* a committed transaction has replaced this row version */
} RequestResult;

typedef enum : uint16_t {
    READ_IGNORES_OTHER_COLUMNS = 1 << 0, /* an update of columns outside the mask cannot affect it */
    READ_DEPENDS_ON_ROW_ORDER = 1 << 1,
    READ_LOCKS_ROWS = 1 << 2,
    READ_IS_WRITE_TARGET = 1 << 3,
    READ_IS_SINGLE_ROW = 1 << 4,
    READ_TESTS_ROW_VERSION = 1 << 5, /* its condition uses xmin */
    READ_IS_NESTED = 1 << 6,         /* in a routine or a foreign key's check */
    /* If a version of its one row satisfies the lock condition, the scan locks the row's latest version and
     * uses only that. */
    READ_IS_RECHECKED = 1 << 7,
    READ_IS_BY_ADDRESS = 1 << 8,    /* it selects rows by ctid, or by their pages */
    READ_IS_PLANNED = 1 << 9,       /* a node of the statement's own plan, logged before that executes */
    READ_HAS_ROW_EFFECTS = 1 << 10, /* its query calls a volatile function */
    READ_TESTS_ASSIGNED_COLUMN = 1 << 11, /* its condition uses a column that its UPDATE sets */
} ReadFlag;

typedef enum : uint16_t {
    /* The time is only tested, or only stored in `relation`, in the column whose mask is `first`. */
    TIME_USE_IS_INTERNAL = 1 << 0,
} TimeUseFlag;

typedef enum : uint16_t {
    WRITE_IS_SPECULATIVE = 1 << 0,
    WRITE_IS_SERIALIZABLE = 1 << 1,
} WriteFlag;

typedef enum : uint16_t {
    WAIT_IS_DEADLOCK = 1 << 0, /* the backend is the victim, and does not suspend itself */
    WAIT_HAS_TIMEOUT = 1 << 1,
    WAIT_TIMES_OUT = 1 << 2,       /* at once; the backend does not suspend itself */
    WAIT_IS_FOR_REQUEST = 1 << 3,  /* the latest RECORD_REQUEST causes it */
    WAIT_DELAYS_NO_ACTOR = 1 << 8, /* a migration's CONCURRENTLY command waits for a transaction to end */
} WaitFlag;

typedef enum : uint16_t {
    SNAPSHOT_IS_SERIALIZABLE = 1 << 0,
    SNAPSHOT_IS_FOR_TRANSACTION = 1 << 1,
} SnapshotFlag;

/* What a routine does with the FOUND or ROW_COUNT of a write. */
typedef enum : uint8_t {
    ROW_COUNT_TESTED,
    ROW_COUNT_KEPT,      /* it is stored or returned */
    ROW_COUNT_DISCARDED, /* a write starts whose rows reach neither the client nor a variable */
} RowCountUse;

typedef enum : uint8_t {
    TRANSACTION_ID_ASSIGNED,
    TRANSACTION_ID_OBTAINED, /* a transaction asks for its own */
    TRANSACTION_ID_USED,     /* that of a row version is read */
    TRANSACTION_IDS_LISTED,
    TRANSACTION_STATUS_READ
} TransactionIdUse;
typedef enum : uint8_t {
    TRANSACTION_BEGAN,
    TRANSACTION_COMMITTED,
    TRANSACTION_ABORTED,
    TRANSACTION_PREPARED
} TransactionEvent;

/* The payload follows the record, and is padded to a multiple of 8 bytes. */
typedef struct {
    RecordKind kind;
    uint8_t mode; /* for locks, the server's LOCKMODE; a row lock has the mode of its tuple lock */
    uint16_t flags;
    uint32_t payload_size;
    uint32_t relation;
    uint32_t number;
    uint64_t first;
    uint64_t second;
} Record;

static inline uint32_t record_get_size(const Record *record)
{
    return sizeof *record + ((record->payload_size + 7) & ~7U);
}

/* Returns the bit of a column in a column mask. Columns that are 64 apart share a bit. */
static inline uint64_t observer_get_column_bit(int column_number)
{
    return (uint64_t)1 << (column_number - 1) % 64;
}

constexpr uint32_t VALUE_HASH_UNKNOWN = 0; /* the value may equal any other */
constexpr uint32_t VALUE_HASH_NULL = 1;

/* `data` has `condition_size` elements, and then the lock condition and the residual condition, as serialized
 * expressions without NUL. An equality condition is a column number, a count and that many sorted value
 * hashes. */
typedef struct {
    uint64_t condition_columns; /* the mask of all columns that the condition uses */
    uint64_t compared_columns;  /* those of them that it tests for one value, as opposed to a range */
    uint32_t condition_size;
    uint32_t lock_condition_size; /* in bytes */
    uint32_t data[];
} ReadPayload;

/* `data` has `column_count` value hashes for each version that exists, old before new, and then each
 * version's tuple image, padded to a multiple of 4 bytes. A write without a payload may have changed any
 * value. */
typedef struct {
    uint64_t changed_columns;
    uint32_t column_count;
    uint16_t image_sizes[2]; /* 0 where there is no image */
    uint32_t data[];
} WritePayload;

typedef struct {
    uint8_t request_mode; /* the final mode of the row request, which an update knows only now; or 0 */
    char context[];       /* the server's CONTEXT, terminated by NUL */
} WaitPayload;

/* The argument of the command match_predicate. `data` is the tuple image, then the residual condition. The
 * result is one byte, 1 for a match. */
typedef struct {
    uint32_t relation;
    uint32_t image_size;
    char data[];
} MatchRequest;
