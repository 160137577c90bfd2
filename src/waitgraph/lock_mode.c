#include "waitgraph/lock_mode.h"

#include <string.h>

/* `conflicts` has one character for each LockMode, in order: 'X' if the two modes conflict. */
static const struct {
    const char *name;
    const char *conflicts;
} modes[LOCK_MODE_COUNT] = {
    {"a lock", "........."},
    {"AccessShareLock", "........X"},
    {"RowShareLock", ".......XX"},
    {"RowExclusiveLock", ".....XXXX"},
    {"ShareUpdateExclusiveLock", "....XXXXX"},
    {"ShareLock", "...XX.XXX"},
    {"ShareRowExclusiveLock", "...XXXXXX"},
    {"ExclusiveLock", "..XXXXXXX"},
    {"AccessExclusiveLock", ".XXXXXXXX"},
};

/* The server maps each row lock to the tuple lock mode that has the same conflicts. */
static const struct {
    const char *clause;
    LockMode tuple_lock_mode;
} row_modes[ROW_LOCK_MODE_COUNT] = {
    [ROW_LOCK_KEY_SHARE] = {"FOR KEY SHARE", LOCK_ACCESS_SHARE},
    [ROW_LOCK_SHARE] = {"FOR SHARE", LOCK_ROW_SHARE},
    [ROW_LOCK_NO_KEY_UPDATE] = {"FOR NO KEY UPDATE", LOCK_EXCLUSIVE},
    [ROW_LOCK_UPDATE] = {"FOR UPDATE", LOCK_ACCESS_EXCLUSIVE},
};

LockMode lock_mode_parse(const char *name)
{
    for (LockMode mode = LOCK_ACCESS_SHARE; mode < LOCK_MODE_COUNT; mode++) {
        if (strcmp(name, modes[mode].name) == 0)
            return mode;
    }
    return LOCK_MODE_UNKNOWN;
}

const char *lock_mode_get_name(LockMode mode)
{
    return modes[mode].name;
}

bool lock_modes_conflict(LockMode a, LockMode b)
{
    return modes[a].conflicts[b] == 'X';
}

const char *row_lock_mode_get_clause(RowLockMode mode)
{
    return row_modes[mode].clause;
}

RowLockMode row_lock_mode_from_tuple_lock(LockMode mode)
{
    for (RowLockMode row_mode = ROW_LOCK_KEY_SHARE; row_mode < ROW_LOCK_MODE_COUNT; row_mode++) {
        if (row_modes[row_mode].tuple_lock_mode == mode)
            return row_mode;
    }
    return ROW_LOCK_NONE;
}

bool row_lock_modes_conflict(RowLockMode a, RowLockMode b)
{
    return lock_modes_conflict(row_modes[a].tuple_lock_mode, row_modes[b].tuple_lock_mode);
}
