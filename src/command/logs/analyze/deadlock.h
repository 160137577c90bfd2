/* A parsed deadlock: the cycle from the error's DETAIL, completed from its members' earlier lock wait
 * entries. */
#pragma once

#include "command/logs/analyze/lock_waits.h"

/* One process of the cycle. The slices are borrowed, and are empty if the log lacks that text. */
typedef struct {
    LoggedWait wait;
    Slice detail_statement; /* as listed in the DETAIL, possibly truncated */
    Slice statement;        /* the most complete version available */
    Slice context;
    LockWait *logged_wait; /* its "still waiting" entry, or nullptr */
    guint64 fingerprint;   /* of `statement` */
    guint64 address;       /* of the tuple that `context` names, or 0 */
} CycleMember;

typedef struct {
    GArray *members;     /* CycleMember, the victim first; each waits for the next */
    GString *text;       /* storage for the slices of a client's error */
    bool is_closed;      /* the last member waits for the first; otherwise part of the cycle is unknown */
    bool is_from_client; /* the error is from a client's output, not from the server's log */
    bool is_terse;       /* the server logged no DETAIL, as with log_error_verbosity = terse */

    guint64 fingerprint; /* independent of the victim, and of how many members run the same statement */
    guint64 signature;   /* equal for deadlocks whose entries lead to the same diagnosis */
    guint64 identity;    /* identifies this occurrence; 0 if the cycle is incomplete */
} Deadlock;

/* One Deadlock is reused for successive errors. Each read invalidates the previous contents. */
void deadlock_init(Deadlock *deadlock);
void deadlock_clear(Deadlock *deadlock);

/* Parses the error `entry`. `detected` is the victim's preceding "detected deadlock" entry, or nullptr. The
 * result borrows from all three arguments. */
void deadlock_read(Deadlock *deadlock, const LogEntry *entry, LockWait *detected, const LockWaits *waits);

/* Builds a deadlock that has no error in the log. `chain` has the victim's LockWait, then that of each
 * holder. */
void deadlock_read_waits(Deadlock *deadlock, const GPtrArray *chain);

static inline CycleMember *deadlock_get_member(const Deadlock *deadlock, guint index)
{
    return &g_array_index(deadlock->members, CycleMember, index % deadlock->members->len);
}
