#include "command/common/stall.h"

int stall_find_backend(const Wait *waits, int backend_count, int pid)
{
    for (int i = 0; pid != PREPARED_TRANSACTION_PID && i < backend_count; i++) {
        if (waits[i].pid == pid)
            return i;
    }
    return -1;
}

/* Returns true if `wait` has blockers, and all are in the group or are prepared transactions. Any other
 * blocker, such as autovacuum, may finish. A full array may be missing blockers. */
static bool is_blocked_within_group(const Wait *wait, const Wait *waits, int backend_count)
{
    for (int i = 0; i < wait->blocker_count; i++) {
        int pid = wait->blockers[i];

        if (pid != PREPARED_TRANSACTION_PID && stall_find_backend(waits, backend_count, pid) < 0)
            return false;
    }
    return wait->blocker_count > 0 && wait->blocker_count < WAITS_MAX_BLOCKERS;
}

/* Returns true if a blocker of `wait` is a backend whose element of `is_selected` is true. */
static bool has_selected_blocker(const Wait *wait, const Wait *waits, const bool *is_selected,
                                 int backend_count)
{
    for (int i = 0; i < wait->blocker_count; i++) {
        int index = stall_find_backend(waits, backend_count, wait->blockers[i]);

        if (index >= 0 && is_selected[index])
            return true;
    }
    return false;
}

/* Returns true if the server's deadlock detector will break a cycle. It does not see a wait for a safe
 * snapshot, which has no lock. */
static bool has_lock_cycle(const Wait *waits, int backend_count)
{
    g_autofree bool *may_reach_cycle = g_new(bool, backend_count);
    int candidate_count = 0;

    for (int i = 0; i < backend_count; i++) {
        may_reach_cycle[i] = waits[i].lock[0] != '\0';
        candidate_count += may_reach_cycle[i];
    }
    /* Eliminate the waiters that have no candidate among their blockers, until none is eliminated. */
    for (int previous_count = -1; candidate_count != previous_count;) {
        previous_count = candidate_count;
        for (int i = 0; i < backend_count; i++) {
            if (may_reach_cycle[i] &&
                !has_selected_blocker(&waits[i], waits, may_reach_cycle, backend_count)) {
                may_reach_cycle[i] = false;
                candidate_count--;
            }
        }
    }
    return candidate_count > 0;
}

bool stall_detect(const Wait *waits, const BackendActivity *activities, int backend_count)
{
    g_assert(backend_count > 0);

    g_autofree bool *has_timeout = g_new(bool, backend_count);

    for (int i = 0; i < backend_count; i++)
        has_timeout[i] = activities[i].has_timeout;
    for (int i = 0; i < backend_count; i++) {
        if (!activities[i].is_busy)
            continue;
        /* An idle blocker's timeout matters too: it can end the session and release its locks. */
        if (has_timeout[i] || !is_blocked_within_group(&waits[i], waits, backend_count) ||
            has_selected_blocker(&waits[i], waits, has_timeout, backend_count))
            return false;
    }
    return !has_lock_cycle(waits, backend_count);
}
