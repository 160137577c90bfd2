#include "engine/search/retry_deferral.h"

void retry_deferral_learn(RetryDeferral *deferral, const Trace *trace)
{
    int commit_counts[MAX_ACTORS] = {};
    const Step *counted_transactions[MAX_ACTORS] = {};

    deferral->has_retry |= trace->retrying_actors != 0;
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        bool commits_inside = step->effects & EFFECT_COMMITS && step->kind == STEP_STATEMENT &&
                              step->control.kind == CONTROL_NONE;

        deferral->has_persistent_effect |=
            step->is_deadlock_victim || commits_inside || step->possible_faults ||
            step->effects & (EFFECT_IS_OPAQUE | EFFECT_LOCKS_FOR_SESSION | EFFECT_USES_SEQUENCE_STATE);
        if (!step->is_committed || step_is_session_local(step) ||
            counted_transactions[step->actor] == step->first_in_transaction)
            continue;
        counted_transactions[step->actor] = step->first_in_transaction;
        commit_counts[step->actor]++;
        deferral->commit_counts[step->actor] =
            MAX(deferral->commit_counts[step->actor], commit_counts[step->actor]);
    }
}

bool retry_deferral_is_safe(const RetryDeferral *deferral, int actor_count, int max_attempts)
{
    int total_count = 0;
    int min_count = G_MAXINT;

    for (int actor = 0; actor < actor_count; actor++) {
        total_count += deferral->commit_counts[actor];
        min_count = MIN(min_count, deferral->commit_counts[actor]);
    }
    return deferral->has_retry && !deferral->has_persistent_effect && max_attempts > total_count - min_count;
}
