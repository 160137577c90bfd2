#include "engine/trace/event.h"

#include "base/hash.h"
#include "waitgraph/lock_mode.h"

const char *const dependence_rule_names[] = {
    [RULE_SNAPSHOT] = "snapshot",
    [RULE_LOCK] = "lock",
    [RULE_RELEASE] = "release",
    [RULE_LOCK_CHECK] = "probe",
    [RULE_CYCLE] = "cycle",
    [RULE_SERIALIZABLE] = "serializable",
    [RULE_SEQUENCE] = "sequence",
    [RULE_CLOCK] = "clock",
    [RULE_TRANSACTION_ID] = "transaction-id",
    [RULE_HEAP_ORDER] = "heap-order",
    [RULE_CATALOG] = "catalog",
    [RULE_OPAQUE] = "opaque",
    [RULE_RECHECK] = "recheck",
    [RULE_LATER_RACES] = "later-races",
    [RULE_UNSEEN_CHANGES] = "unseen-changes",
    [RULE_SESSION_STATE] = "session-state",
    [RULE_ASYMMETRY] = "asymmetry",
    [RULE_COUNT] = nullptr,
};

bool accesses_conflict(Access a, Access b)
{
    if (a.object != b.object)
        return false;
    if (a.type < ACCESS_ACQUIRE)
        return a.type != b.type || a.type == ACCESS_WRITE;
    return (a.type != b.type || a.type == ACCESS_ACQUIRE || a.type == ACCESS_ENQUEUE) &&
           lock_modes_conflict(a.mode, b.mode);
}

guint64 access_hash(guint64 seed, Access access)
{
    return hash_mix(hash_mix(seed, access.object), access.type << 16 | access.mode << 8 | access.is_blocking);
}

bool lock_mode_covers(int held_mode, int requested_mode)
{
    for (LockMode mode = LOCK_ACCESS_SHARE; mode < LOCK_MODE_COUNT; mode++) {
        if (lock_modes_conflict(requested_mode, mode) && !lock_modes_conflict(held_mode, mode))
            return false;
    }
    return true;
}

EventSequence *event_sequence_new(void)
{
    EventSequence *sequence = g_new(EventSequence, 1);

    *sequence =
        (EventSequence){g_array_new(FALSE, FALSE, sizeof(Event)), g_array_new(FALSE, FALSE, sizeof(Access)),
                        g_ptr_array_new(), g_array_new(FALSE, FALSE, sizeof(LateAccess)),
                        g_array_new(FALSE, FALSE, sizeof(guint64))};
    return sequence;
}

void event_sequence_free(EventSequence *sequence)
{
    g_array_unref(sequence->events);
    g_array_unref(sequence->accesses);
    g_ptr_array_unref(sequence->changes);
    g_array_unref(sequence->late_accesses);
    g_array_unref(sequence->met_conditions);
    g_free(sequence);
}
