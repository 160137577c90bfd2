#include "engine/scheduler/spin_detection.h"

constexpr int MAX_LOCK_ATTEMPTS = 3;

/* A program may repeat a read-only query for reasons other than polling, so its limit is higher. */
constexpr int MAX_READ_ONLY_ATTEMPTS = 10;

static bool repeats_without_effect(const Step *step, const Step *latest)
{
    return step->rows_hash == latest->rows_hash &&
           strcmp(step->failure.sqlstate, latest->failure.sqlstate) == 0 &&
           (!(step->effects & EFFECT_WRITES) || step_has_failed(step));
}

bool actor_is_spinning(const Trace *trace, int actor, const Request *request)
{
    const Step *latest = nullptr;
    int attempt_count = 0;

    for (guint i = trace->steps->len; i-- > 0 && attempt_count < MAX_READ_ONLY_ATTEMPTS;) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != actor || step->kind != STEP_STATEMENT || step_is_session_local(step))
            continue;
        latest = latest ? latest : step;
        if (strcmp(step->sql, request->sql) != 0 || !repeats_without_effect(step, latest))
            break;
        attempt_count++;
    }
    return attempt_count >= MAX_LOCK_ATTEMPTS &&
           (attempt_count == MAX_READ_ONLY_ATTEMPTS || step_has_failed(latest) ||
            latest->effects & (EFFECT_FAILS_TRY_LOCK | EFFECT_ATTEMPTS_WRITE));
}
