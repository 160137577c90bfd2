#include "engine/proxy/outside_wait.h"

#include "base/hash.h"

constexpr gint64 SAMPLE_INTERVAL_US = 10'000;

/* The timeouts count only the time during which all idle programs sleep. */
constexpr gint64 INITIAL_TIMEOUT_US = 400'000;

/* Replaces the timeout at the start of a wait that an earlier run has had in the same state. */
constexpr gint64 KNOWN_WAIT_TIMEOUT_US = 20'000;

/* These apply when no actor can continue: the first if the program is blocked without a timer, the second if
 * a timer can wake it, and the third if nothing shows that it waits for another actor. */
constexpr gint64 STUCK_TIMEOUT_US = G_USEC_PER_SEC;
constexpr gint64 STUCK_WITH_TIMER_TIMEOUT_US = 10 * G_TIME_SPAN_SECOND;
constexpr gint64 STUCK_WITHOUT_EVIDENCE_TIMEOUT_US = 20 * G_TIME_SPAN_SECOND;

/* What is known about the waits at one site: the position after one step of one actor. */
typedef struct {
    gint64 timeout_us;
    int revision;     /* how often the timeout has proved too short */
    bool is_verified; /* a test has shown that elapsed time alone does not end the wait */
    guint64 tested_state;
    gint64 test_timeout_us; /* replaces timeout_us in `tested_state` */
} WaitSite;

/* An interval in which an actor is idle. */
typedef struct {
    WaitSite *site;    /* nullptr until the actor has been idle for one sample interval */
    gint64 start_time; /* 0 while the actor is not idle */
    guint move_count;  /* at its start */
    guint notification_count;
    guint64 history; /* a hash of the actor's steps */
    bool is_listening;
    guint64 state;           /* a hash of the history, and of what may end the wait */
    guint64 waiting_state;   /* the latest in which the timeout expired; 0 if there is none */
    gint64 asleep_us;        /* in `state`, since the last activity of any program */
    gint64 stuck_timeout_us; /* replaces the site's timeout unless it is 0 */
    bool is_waiting;
} IdlePeriod;

struct OutsideWaits {
    GHashTable *sites;           /* the id of the preceding step -> WaitSite */
    GHashTable *waiting_states;  /* the states in which a timeout has expired */
    GHashTable *stuck_histories; /* those after which a stuck timeout has expired */
    Trace *trace;
    IdlePeriod idle_periods[MAX_ACTORS];
    gint64 sample_time;
    bool needs_restart;
};

OutsideWaits *outside_waits_new(void)
{
    OutsideWaits *waits = g_new0(OutsideWaits, 1);

    waits->sites = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    waits->waiting_states = g_hash_table_new(nullptr, nullptr);
    waits->stuck_histories = g_hash_table_new(nullptr, nullptr);
    return waits;
}

void outside_waits_free(OutsideWaits *waits)
{
    g_hash_table_unref(waits->sites);
    g_hash_table_unref(waits->waiting_states);
    g_hash_table_unref(waits->stuck_histories);
    g_free(waits);
}

void outside_waits_begin_run(OutsideWaits *waits, Trace *trace)
{
    *waits = (OutsideWaits){waits->sites, waits->waiting_states, waits->stuck_histories, .trace = trace};
}

static guint64 hash_step(guint64 seed, const Step *step)
{
    return hash_text(hash_mix(hash_mix(seed, step->id), step->row_count), step->tag);
}

static void identify_site(OutsideWaits *waits, int actor)
{
    IdlePeriod *period = &waits->idle_periods[actor];
    guint64 site_key = period->history = actor;

    for (guint i = 0; i < waits->trace->steps->len; i++) {
        const Step *step = waits->trace->steps->pdata[i];

        if (step->actor != actor)
            continue;
        site_key = step->id;
        period->history = hash_step(period->history, step);
        period->is_listening |= g_strcmp0(step->tag, "LISTEN") == 0;
    }
    period->site = g_hash_table_lookup(waits->sites, HASH_KEY(site_key));
    if (!period->site) {
        period->site = g_memdup2(&(WaitSite){.timeout_us = INITIAL_TIMEOUT_US}, sizeof(WaitSite));
        g_hash_table_insert(waits->sites, HASH_KEY(site_key), period->site);
    }
}

/* An actor that has run LISTEN is assumed to depend on notifications alone, until it continues without one.
 */
static guint64 hash_state(const OutsideWaits *waits, const IdlePeriod *period)
{
    const Trace *trace = waits->trace;
    guint64 state = hash_mix(period->history, period->site->revision);

    if (period->is_listening && period->site->revision == 0) {
        for (guint i = period->notification_count; i < trace->notifications->len; i++) {
            const Notification *notification = &g_array_index(trace->notifications, Notification, i);

            state = hash_text(hash_text(state, notification->channel), notification->message);
        }
        return state;
    }
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        state += step->is_completed && !step->is_auxiliary ? hash_step(0, step) : 0;
    }
    return state;
}

/* Updates the site of an idle period that has just ended, either because of the latest move or because of
 * elapsed time. */
static void end_idle_period(OutsideWaits *waits, const IdlePeriod *period, gint64 now)
{
    WaitSite *site = period->site;
    gint64 longer_timeout_us = (now - period->start_time) * 3 / 2;
    guint64 state = hash_state(waits, period);

    if (state == site->tested_state || state == period->waiting_state) {
        *site = (WaitSite){.timeout_us = MAX(2 * site->timeout_us, longer_timeout_us),
                           .revision = site->revision + 1,
                           .is_verified = site->is_verified};
        waits->needs_restart |= period->waiting_state && waits->trace->moves->len > period->move_count;
    } else if (period->waiting_state && !site->is_verified && site->revision == 0) {
        site->tested_state = period->waiting_state;
        site->test_timeout_us = longer_timeout_us;
        g_hash_table_remove(waits->waiting_states, HASH_KEY(period->waiting_state));
        waits->needs_restart = true;
    }
}

static void update_idle_period(OutsideWaits *waits, IdlePeriod *period, bool is_move_complete)
{
    WaitSite *site = period->site;
    guint64 state = hash_state(waits, period);

    if (state != period->state)
        period->asleep_us = period->stuck_timeout_us = 0;
    period->state = state;
    /* A program that has yet to receive its response cannot have woken this one. */
    if (!is_move_complete) {
        period->is_waiting = period->waiting_state != 0;
        return;
    }

    bool is_known = g_hash_table_contains(waits->waiting_states, HASH_KEY(state));
    gint64 timeout_us = period->stuck_timeout_us      ? period->stuck_timeout_us
                        : is_known                    ? period->waiting_state ? 0 : KNOWN_WAIT_TIMEOUT_US
                        : state == site->tested_state ? site->test_timeout_us
                                                      : site->timeout_us;

    period->is_waiting = period->asleep_us >= timeout_us;
    if (!period->is_waiting)
        return;
    period->waiting_state = state;
    g_hash_table_add(waits->waiting_states, HASH_KEY(state));
    if (period->stuck_timeout_us)
        g_hash_table_add(waits->stuck_histories, HASH_KEY(period->history));
    if (state == site->tested_state) {
        site->is_verified = true;
        site->tested_state = 0;
    }
    period->stuck_timeout_us = 0;
}

static void sample_processes(OutsideWaits *waits, const ProgramStates *states, gint64 now)
{
    bool has_activity = states->last_activity_time > waits->sample_time || !states->is_move_complete;
    bool are_asleep = !has_activity;

    for (int actor = 0; actor < MAX_ACTORS && are_asleep; actor++)
        are_asleep = !states->idle_processes[actor] || process_is_asleep(states->idle_processes[actor]);
    for (IdlePeriod *period = waits->idle_periods; period < waits->idle_periods + MAX_ACTORS; period++)
        period->asleep_us = has_activity ? 0 : period->asleep_us + are_asleep * SAMPLE_INTERVAL_US;
    waits->sample_time = now;
}

void outside_waits_update(OutsideWaits *waits, const ProgramStates *states, gint64 *next_poll_time)
{
    gint64 now = g_get_monotonic_time();

    if (now >= waits->sample_time + SAMPLE_INTERVAL_US)
        sample_processes(waits, states, now);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        IdlePeriod *period = &waits->idle_periods[actor];

        if (!states->idle_processes[actor]) {
            if (period->site)
                end_idle_period(waits, period, now);
            *period = (IdlePeriod){};
            continue;
        }
        if (!period->start_time)
            *period = (IdlePeriod){.start_time = now,
                                   .move_count = waits->trace->moves->len,
                                   .notification_count = waits->trace->notifications->len};
        if (!period->site && period->asleep_us > 0)
            identify_site(waits, actor);
        if (period->site)
            update_idle_period(waits, period, states->is_move_complete);
        if (period->is_waiting && waits->trace->moves->len > period->move_count)
            waits->trace->coverage_gaps |= GAP_OUTSIDE_WAIT;
        *next_poll_time = MIN(*next_poll_time, waits->sample_time + SAMPLE_INTERVAL_US);
    }
}

bool outside_waits_is_waiting(const OutsideWaits *waits, int actor)
{
    return waits->idle_periods[actor].is_waiting;
}

/* The last unfinished actor gets no timeout unless something shows that it waits for another, so it runs
 * until --timeout. */
static gint64 choose_stuck_timeout(const IdlePeriod *period, const ProgramStates *states, int actor)
{
    bool has_wait_evidence = period->is_listening || period->site->is_verified;

    if (!has_wait_evidence)
        return states->unfinished_actors & ~ACTOR_BIT(actor) ? STUCK_WITHOUT_EVIDENCE_TIMEOUT_US : G_MAXINT64;
    return 2 * period->site->timeout_us + (process_is_blocked_indefinitely(states->idle_processes[actor])
                                               ? STUCK_TIMEOUT_US
                                               : STUCK_WITH_TIMER_TIMEOUT_US);
}

bool outside_waits_extend(OutsideWaits *waits, const ProgramStates *states)
{
    bool is_extended = false;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        IdlePeriod *period = &waits->idle_periods[actor];

        if (period->is_waiting && !g_hash_table_contains(waits->stuck_histories, HASH_KEY(period->history))) {
            period->stuck_timeout_us = choose_stuck_timeout(period, states, actor);
            period->is_waiting = false;
            is_extended = true;
        }
    }
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        const IdlePeriod *period = &waits->idle_periods[actor];

        waits->trace->outside_waits[actor] = is_extended || !period->is_waiting ? OUTSIDE_WAIT_NONE
                                             : period->is_listening             ? OUTSIDE_WAIT_NOTIFICATION
                                                                                : OUTSIDE_WAIT_OTHER;
    }
    return is_extended;
}

bool outside_waits_need_restart(const OutsideWaits *waits)
{
    return waits->needs_restart;
}
