#include "command/stress/stall_detector.h"

#include "command/common/stall.h"

constexpr int WORKER_IDLE = -1;

/* The time that a backend may need to react to its timeout. */
constexpr gint64 TIMEOUT_MARGIN_US = G_TIME_SPAN_SECOND;

int stall_detector_find_timeout_ms(const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new("\\b(?:lock|statement|transaction|idle_in_transaction_session)_"
                                          "timeout'*\\s*(?:=|,|to\\b)[\\s']*(?=(.{1,16}))",
                                          G_REGEX_CASELESS | G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    int timeout_ms = 0;

    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, nullptr)) {
        g_autofree char *value = g_match_info_fetch(match, 1);

        timeout_ms = MAX(timeout_ms, control_parse_duration(value));
    }
    return timeout_ms;
}

/* Returns the longest timeout that may apply to a step of the run. */
static int get_longest_timeout_ms(const StallDetector *detector, RoundState *state)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->trace_mutex);
    int timeout_ms = detector->configured_timeout_ms;

    for (guint i = 0; i < state->trace->steps->len; i++)
        timeout_ms = MAX(timeout_ms,
                         stall_detector_find_timeout_ms(((const Step *)state->trace->steps->pdata[i])->sql));
    return timeout_ms;
}

bool stall_detector_poll(StallDetector *detector, PGconn *connection, const StressWorker *workers,
                         int worker_count, bool *is_stalled, GError **error)
{
    StallDetector sample = {.configured_timeout_ms = detector->configured_timeout_ms};
    BackendActivity activities[MAX_ACTORS] = {};
    bool is_unchanged = true;
    bool has_busy_worker = false;
    gint64 now = g_get_monotonic_time();

    for (int actor = 0; actor < worker_count; actor++) {
        const StressWorker *worker = &workers[actor];
        int event =
            g_atomic_int_get(&worker->is_running) ? g_atomic_int_get(&worker->pending_event) : WORKER_IDLE;

        sample.waits[actor].pid = worker->script_actor->connection.pid;
        sample.pending_events[actor] = event;
        activities[actor].is_busy = event != WORKER_IDLE;
        has_busy_worker |= activities[actor].is_busy;
        is_unchanged &= event != 0 && event == detector->pending_events[actor];
    }
    if (is_unchanged && !waits_read(connection, sample.waits, worker_count, error))
        return false;
    for (int actor = 0; is_unchanged && actor < worker_count; actor++)
        is_unchanged = waits_are_same(&sample.waits[actor], &detector->waits[actor]);
    if (is_unchanged && has_busy_worker && stall_detect(sample.waits, activities, worker_count)) {
        sample.confirmation_time = detector->confirmation_time;
        if (!sample.confirmation_time) {
            gint64 timeout_us = get_longest_timeout_ms(detector, workers->state) * G_TIME_SPAN_MILLISECOND;

            sample.confirmation_time = now + (timeout_us ? timeout_us + TIMEOUT_MARGIN_US : 0);
        }
    }
    *is_stalled = sample.confirmation_time && now >= sample.confirmation_time;
    *detector = sample;
    return true;
}

static ActorSet get_blocking_actors(const StallDetector *detector, int worker_count, int actor)
{
    const Wait *wait = &detector->waits[actor];
    ActorSet blockers = 0;

    for (int i = 0; i < wait->blocker_count; i++) {
        int blocker = stall_find_backend(detector->waits, worker_count, wait->blockers[i]);

        blockers |= blocker < 0 ? 0 : ACTOR_BIT(blocker);
    }
    return blockers;
}

void stall_detector_record(const StallDetector *detector, const StressWorker *workers, int worker_count,
                           Trace *trace)
{
    for (int actor = 0; actor < worker_count; actor++) {
        if (detector->pending_events[actor] == WORKER_IDLE)
            continue;

        TimelineEntry entry = {.step = workers[actor].script_actor->step,
                               .kind = ENTRY_WAITING,
                               .blockers = get_blocking_actors(detector, worker_count, actor)};

        g_array_append_val(trace->timeline, entry);
        trace->stuck_actors |= ACTOR_BIT(actor);
    }
}
