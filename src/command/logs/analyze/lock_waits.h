/* Tracks the lock waits that have a "still waiting" entry and have not ended. */
#pragma once

#include "command/logs/parse/message.h"

/* Reference-counted. */
typedef struct LockWait {
    LoggedWait logged;
    LogTime time;      /* of its first entry */
    double initial_ms; /* its duration at that time */
    Position position;
    const char *statement, *context, *application, *database; /* any may be nullptr */
    bool is_in_deadlock;
    bool is_reported; /* --follow has displayed it */

    /* Computed from the other waits that were open when this one was logged. */
    int root_pid;               /* of the root blocker, which was not waiting; or 0 */
    int intermediate_count;     /* waiting processes between this one and the root */
    struct LockWait *root_wait; /* the wait of the last of those, which waits for the root */
    GList link;                 /* in LockWaits.by_age */
} LockWait;

[[nodiscard]] LockWait *lock_wait_new(const LogEntry *entry, const LoggedWait *logged);
LockWait *lock_wait_ref(LockWait *wait);
void lock_wait_unref(LockWait *wait);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LockWait, lock_wait_unref)

/* Returns true if a later "still waiting" entry, logged at `time`, describes the same wait. */
bool lock_wait_is_repeated(const LockWait *wait, const LoggedWait *logged, const LogTime *time);

typedef struct {
    GHashTable *by_pid;
    GQueue by_age; /* LockWait, oldest first */
} LockWaits;

void lock_waits_init(LockWaits *waits);

/* All waits must have been removed. */
void lock_waits_clear(LockWaits *waits);

/* Takes ownership of the reference, and finds the wait's root blocker. Its pid must have no open wait. */
void lock_waits_add(LockWaits *waits, LockWait *wait, const LogEntry *entry);

/* Removes the wait. The caller becomes the owner of its reference. */
void lock_waits_remove(LockWaits *waits, LockWait *wait);

LockWait *lock_waits_find(const LockWaits *waits, int pid);

/* Returns the wait of the process that logged `entry`, or nullptr. If the entry has no recognizable pid, it
 * matches by statement. */
LockWait *lock_waits_find_for_entry(const LockWaits *waits, const LogEntry *entry);
