/* A run as a sequence of events, which is all that the choice of schedules sees. See ../dpor/README.md.
 *
 * An event is what one actor does between two pause points. Its accesses name the shared objects that it
 * uses. */
#pragma once

#include "engine/trace/predicate.h"

constexpr int MAX_ACTORS = 8;
constexpr int NO_ACTOR = -1;

typedef guint8 ActorSet;
#define ACTOR_BIT(actor) ((ActorSet)(1U << (actor)))

/* Identifies a step in every run: its actor, its statement, and how often the actor sent that statement
 * before. */
typedef guint64 StepId;

/* A point inside a step, by its kind and its occurrence from 1. POINT_NONE is the end of the step. POINT_WAIT
 * has no occurrence, and is the end of the next lock wait. */
typedef struct {
    PointKind kind;
    guint32 occurrence;
} PausePoint;

/* One decision of a schedule: `actor` executes up to `stop`. Waiters that it wakes then continue up to their
 * own stops, in the order in which they began to wait, or in the permutation of that order that `variant`
 * numbers. */
typedef struct {
    guint8 actor;
    guint8 variant;
    PausePoint stop;
} Move;

/* The reasons for which two events depend on each other. */
typedef enum : guint8 {
    RULE_SNAPSHOT,
    RULE_LOCK,
    RULE_RELEASE,
    RULE_LOCK_CHECK, /* "probe": a request that leaves no new lock, such as a failed try-lock */
    RULE_CYCLE,      /* the order of waits, which decides the victim of a deadlock */
    RULE_SERIALIZABLE,
    RULE_SEQUENCE,
    RULE_CLOCK,
    RULE_TRANSACTION_ID,
    RULE_HEAP_ORDER,
    RULE_CATALOG,
    RULE_OPAQUE,

    /* These are conditions of the reductions, and have no accesses. */
    RULE_RECHECK,
    RULE_LATER_RACES,
    RULE_UNSEEN_CHANGES,
    RULE_SESSION_STATE,
    RULE_ASYMMETRY,
    RULE_COUNT,
} DependenceRule;

/* The names that --without-rule accepts; the list ends in nullptr. */
extern const char *const dependence_rule_names[];

typedef enum : guint8 {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_PUBLISH, /* a write that commutes with other such writes */

    /* These have a lock mode, and conflict only if the modes do. */
    ACCESS_ACQUIRE,
    ACCESS_CHECK, /* a request after which nothing is held */
    ACCESS_ENQUEUE,
    ACCESS_RELEASE,
} AccessType;

typedef struct {
    guint64 object;
    AccessType type;
    guint8 mode; /* LockMode */
    DependenceRule rule;
    bool is_blocking;   /* the event cannot happen while another actor holds a conflicting lock */
    bool ignores_queue; /* its wait is dropped even behind a holder for which lock_mode_covers() is false */
    guint8 padding[3];  /* 0, so that accesses can be hashed as bytes */
} Access;

bool accesses_conflict(Access a, Access b);
guint64 access_hash(guint64 seed, Access access);

/* Returns true if every lock mode that conflicts with `requested_mode` also conflicts with `held_mode`. A
 * request that waits behind such a holder delays no one whom the holder does not block anyway. */
bool lock_mode_covers(int held_mode, int requested_mode);

typedef enum : guint8 {
    EVENT_IS_OPAQUE = 1 << 0, /* it depends on every other event */
    EVENT_IS_DEADLOCK = 1 << 1,
    EVENT_ENDS_MOVE =
        1 << 2, /* the step pauses after it even without a stop: a commit follows deferred work */
    EVENT_HAS_UNKNOWN_STATE = 1 << 3, /* the hashes do not describe the state from this event on */
    EVENT_IS_COALESCED = 1 << 4,      /* it replaces several events of a long step */
} EventFlag;

/* A range of one of the arrays of EventSequence. */
typedef struct {
    guint32 start;
    guint32 count;
} Range;

typedef struct {
    guint64
        site; /* identifies the event's position in the steps of its actor's representative, in every run */
    StepId step_id;
    guint64 planned_site;     /* that of its planned scans, or 0; see "Planned scans" in ../dpor/README.md */
    StepId canonical_step_id; /* the same for the corresponding step of an interchangeable actor */

    /* Hashes of what it observes apart from its snapshots, and of what it commits. */
    guint64 input;
    guint64 data_change;
    guint64 summary; /* a hash of its actor's session state if it leaves no transaction open; else 0 */

    guint32 coalesced_count; /* the further events that long_steps_coalesce_events() has merged into it */
    PausePoint end;
    int enabler; /* the index of the event that ended the actor's wait before this event, or -1 */
    guint8 actor;
    guint8 flags; /* EventFlag */
    Range accesses;
    Range new_versions;   /* of `changes`: the row versions that it adds to a table */
    Range committed_rows; /* of `changes`: those that it makes visible */
} Event;

/* An access that takes effect at an earlier event than the one that reveals it: a scan reads as of its
 * snapshot, and now() returns the time at which the transaction began. */
typedef struct {
    guint64 site;
    ActorSet readers; /* that event's actor and those interchangeable with it; 0 for the scan of an invariant,
                         which has no site */
    const Predicate *predicate; /* nullptr if `access` describes it */
    StepId hidden_step_id; /* the scan's own step if it cannot see any row that this step writes, else 0 */
    Access access;
    const struct Step *planned_step; /* of a planned scan; else nullptr. Only the event builder uses it */
    guint64 condition;               /* unless this is 0, the access applies only once some run has met it */
} LateAccess;

typedef struct {
    GArray *events;
    GArray *accesses;
    GPtrArray *changes; /* RowChange; the trace owns them, as it does the predicates */
    GArray *late_accesses;
    GArray *met_conditions; /* guint64 */
} EventSequence;

[[nodiscard]] EventSequence *event_sequence_new(void);
void event_sequence_free(EventSequence *sequence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EventSequence, event_sequence_free)
