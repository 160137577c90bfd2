/* Runs one given schedule. */
#include "engine/search/search_state.h"

/* The pause points that are tried in place of each @rN or @cN. */
constexpr guint MAX_CANDIDATES = 200;

static Trace *run_schedule(Search *search, const Schedule *schedule, bool records_details, GError **error)
{
    g_auto(ScheduleReplayer) replayer = {};
    RunOptions options = schedule_replayer_init(&replayer, schedule, search->verdict.scenario);

    options.records_details = records_details;

    Trace *trace =
        search_count_remaining_runs(search, error) ? runner_run(search->runner, &options, error) : nullptr;

    if (trace && records_details && (replayer.first_deferred_index >= 0 || replayer.remaining_moves->len > 0))
        findings_add_note(
            search->verdict.findings, "schedule", 0,
            g_strdup_printf(
                "the schedule could not be followed at its step %d: that actor was waiting, or had finished",
                (replayer.first_deferred_index >= 0 ? replayer.first_deferred_index
                                                    : replayer.executed_count) +
                    1));
    if (trace && records_details && trace->faults.count < schedule->faults.count)
        findings_add_note(search->verdict.findings, "schedule", 1,
                          g_strdup("a fault of the schedule was not injected: its actor has no step of that "
                                   "number, or that step cannot have that kind of fault"));
    return trace;
}

static bool has_stop(const Trace *trace, int actor, PausePoint stop)
{
    for (guint i = 0; i < trace->moves->len; i++) {
        Move move = g_array_index(trace->moves, Move, i);

        if (move.actor == actor && move.stop.kind == stop.kind && move.stop.occurrence == stop.occurrence)
            return true;
    }
    return false;
}

/* The attempts to resolve the pauses of one schedule. */
typedef struct {
    Search *search;
    Oracle *oracle;
    Schedule *schedule;
    guint attempt_count;
    bool has_violation;
} Resolution;

static bool resolve_from(Resolution *resolution, guint start, ActorSet *unpaused_actors, GError **error);

/* Tries the points of one kind in turn, outward from `center`, as long as the step reaches them. */
static bool try_points(Resolution *resolution, guint index, PointKind kind, guint32 center, GError **error)
{
    Move *move = &g_array_index(resolution->schedule->moves, Move, index);
    guint32 limit = G_MAXUINT32; /* the lowest occurrence that the step is known not to reach */

    for (guint32 distance = 0; distance < center || center + distance < limit; distance++) {
        for (int sign = 1; sign >= -1 + 2 * (distance == 0); sign -= 2) {
            gint64 occurrence = (gint64)center + sign * (gint64)distance;
            ActorSet unpaused_actors = 0;

            if (occurrence < 1 || occurrence >= limit)
                continue;
            move->stop = (PausePoint){kind, (guint32)occurrence};
            if (!resolve_from(resolution, index + 1, &unpaused_actors, error))
                return false;
            if (resolution->has_violation || resolution->attempt_count >= MAX_CANDIDATES)
                return true;
            limit = unpaused_actors & ACTOR_BIT(move->actor) ? (guint32)occurrence : limit;
        }
    }
    return true;
}

/* Adds the actors that did not reach one of their stops to *unpaused_actors. */
static bool try_schedule(Resolution *resolution, ActorSet *unpaused_actors, GError **error)
{
    g_autoptr(Trace) trace = run_schedule(resolution->search, resolution->schedule, false, error);

    resolution->attempt_count++;
    for (guint i = 0; trace && i < resolution->schedule->moves->len; i++) {
        Move move = g_array_index(resolution->schedule->moves, Move, i);

        *unpaused_actors |= move.stop.kind != POINT_NONE && !has_stop(trace, move.actor, move.stop)
                                ? ACTOR_BIT(move.actor)
                                : 0;
    }
    return trace && oracle_has_violations(resolution->oracle, trace, &resolution->has_violation, error);
}

/* Replaces each unresolved stop from `start` on by a point with which the run has a violation. Without one,
 * the stops are left unresolved. */
static bool resolve_from(Resolution *resolution, guint start, ActorSet *unpaused_actors, GError **error)
{
    static const PointKind kinds[] = {POINT_ROW, POINT_LOCK, POINT_ROUTINE, POINT_QUERY, POINT_AFTER};
    GArray *moves = resolution->schedule->moves;
    guint index = start;

    while (index < moves->len && g_array_index(moves, Move, index).stop.kind != POINT_UNRESOLVED)
        index++;
    if (index == moves->len)
        return try_schedule(resolution, unpaused_actors, error);

    PausePoint unresolved = g_array_index(moves, Move, index).stop;
    guint first_attempt = resolution->attempt_count;

    for (guint i = 0; i < G_N_ELEMENTS(kinds) && !resolution->has_violation; i++) {
        resolution->attempt_count = first_attempt;
        if (!try_points(resolution, index, kinds[i], unresolved.occurrence, error))
            return false;
    }
    if (!resolution->has_violation)
        g_array_index(moves, Move, index).stop = unresolved;
    resolution->attempt_count = first_attempt + (start > 0 ? MAX_CANDIDATES / 10 : 0);
    return true;
}

static bool resolve_pauses(Search *search, Oracle *oracle, Schedule *schedule, GError **error)
{
    Resolution resolution = {search, oracle, .schedule = schedule};
    bool has_unresolved = false;
    ActorSet unpaused_actors = 0;

    for (guint i = 0; i < schedule->moves->len; i++)
        has_unresolved |= g_array_index(schedule->moves, Move, i).stop.kind == POINT_UNRESOLVED;
    if (has_unresolved && !resolve_from(&resolution, 0, &unpaused_actors, error))
        return false;
    for (guint i = 0; i < schedule->moves->len; i++) {
        PausePoint *stop = &g_array_index(schedule->moves, Move, i).stop;

        stop->kind = stop->kind == POINT_UNRESOLVED ? POINT_ROW : stop->kind;
    }
    return true;
}

bool search_replay(Search *search, const TraceChecker *checker, const Schedule *schedule, GError **error)
{
    g_auto(Schedule)
        resolved = {g_array_copy(schedule->moves), schedule->permutation, .faults = schedule->faults};

    if (!resolve_pauses(search, checker->oracle, &resolved, error))
        return false;

    g_autoptr(Trace) trace = run_schedule(search, &resolved, search->options.schedule != nullptr, error);

    if (trace && search->options.schedule)
        search->verdict.replayed = trace_ref(trace);
    return trace && search_check_trace(search, checker, trace, error);
}
