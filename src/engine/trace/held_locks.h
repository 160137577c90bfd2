/* The locks that the actors of a trace held, indexed by the locked object, and their descriptions. */
#pragma once

#include "engine/trace/trace.h"

/* Returns true for a table lock up to RowExclusiveLock, which every query takes. */
bool lock_is_weak(const Operation *lock);

/* Returns true if `operation` is a granted lock request that reports list: not a weak table lock, a lock on a
 * catalog object, or the key that an update or a deletion implies. */
bool lock_is_reportable(const Operation *operation);

/* Returns true if `lock` was granted by the Moment.position `position`, and not yet released. */
bool lock_is_held_at(const Operation *lock, int position);

/* Returns "row accounts(id=1)", "key accounts(id=3)", "table accounts" or "advisory lock 7". The caller owns
 * it. */
[[nodiscard]] char *lock_format_object(const Trace *trace, const Operation *lock);

/* Returns text such as "200 rows of accounts", for `count` locks like `lock`. The caller owns it. */
[[nodiscard]] char *lock_format_objects(const Trace *trace, const Operation *lock, int count);

/* Returns a static name such as "FOR UPDATE", "ShareLock" or "shared", or nullptr for a key or an exclusive
 * advisory lock. */
const char *lock_get_mode_name(const Operation *lock);

/* Returns the key of the advisory lock with `tag`, as the arguments of pg_advisory_lock(). The caller owns
 * it. */
[[nodiscard]] char *lock_tag_format_advisory_key(const guint64 tag[2]);

/* Returns the ctid of the row version that `lock` requests, such as "(0,3)". The caller owns it. */
[[nodiscard]] char *lock_format_row_address(const Operation *lock);

/* Return a value that identifies the locked object within one run. The second returns 0 if it is unknown. */
guint64 lock_get_object_id(const Operation *lock);
guint64 lock_wait_get_object_id(const LockWait *wait);

typedef struct HeldLocks HeldLocks;

/* Takes time linear in the number of operations. `trace` must outlive the result. */
[[nodiscard]] HeldLocks *held_locks_new(const Trace *trace);
void held_locks_free(HeldLocks *locks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeldLocks, held_locks_free)

/* Returns the granted lock operations in order, without those that repeat a lock of their connection. `locks`
 * owns the array. */
const GPtrArray *held_locks_get_all(const HeldLocks *locks);

/* Returns the earliest lock on `object_id` that `actor` holds at `position` and that conflicts with `mode`,
 * or nullptr. LOCK_ACCESS_EXCLUSIVE conflicts with every lock. `object_id` must be that of a wait in the
 * trace. */
const Operation *held_locks_find_conflict(const HeldLocks *locks, guint64 object_id, int actor, LockMode mode,
                                          int position);
