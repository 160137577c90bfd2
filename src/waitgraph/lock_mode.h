/* PostgreSQL's table-level and row-level lock modes, with their names and conflict tables. */
#pragma once

/* The lock manager's modes, numbered as in the server. */
typedef enum {
    LOCK_MODE_UNKNOWN,
    LOCK_ACCESS_SHARE,
    LOCK_ROW_SHARE,
    LOCK_ROW_EXCLUSIVE,
    LOCK_SHARE_UPDATE_EXCLUSIVE,
    LOCK_SHARE,
    LOCK_SHARE_ROW_EXCLUSIVE,
    LOCK_EXCLUSIVE,
    LOCK_ACCESS_EXCLUSIVE,
    LOCK_MODE_COUNT,
} LockMode;

/* Row-level lock modes, from weakest to strongest. */
typedef enum {
    ROW_LOCK_NONE,
    ROW_LOCK_KEY_SHARE,
    ROW_LOCK_SHARE,
    ROW_LOCK_NO_KEY_UPDATE,
    ROW_LOCK_UPDATE,
    ROW_LOCK_MODE_COUNT,
} RowLockMode;

/* Parses a name from pg_locks or the log, such as "RowExclusiveLock". Returns LOCK_MODE_UNKNOWN for any
 * other. */
LockMode lock_mode_parse(const char *name);

/* Returns the static name used in pg_locks, or "a lock" for LOCK_MODE_UNKNOWN. */
const char *lock_mode_get_name(LockMode mode);

bool lock_modes_conflict(LockMode a, LockMode b);

/* Returns the static locking clause, such as "FOR SHARE", or nullptr for ROW_LOCK_NONE. */
const char *row_lock_mode_get_clause(RowLockMode mode);

/* Returns the row lock that a backend requests when it takes a tuple lock in `mode`, or ROW_LOCK_NONE if the
 * server never uses `mode` for tuple locks. */
RowLockMode row_lock_mode_from_tuple_lock(LockMode mode);

bool row_lock_modes_conflict(RowLockMode a, RowLockMode b);
