#include "engine/oracle/shrink.h"

#include "base/hash.h"

/* The most moves of other actors that replace_pause_with_wait() puts before a step. */
constexpr guint MAX_STEP_DELAY = 8;

/* Limits the runs of a statement with very many rows, so that its finding is not delayed by seconds. */
constexpr int MAX_REPLAYED_RECORDS = 500'000;

typedef struct {
    Finding *finding;
    int remaining_runs;
    ShrinkTest *test;
    void *context;
    GHashTable *tested_schedules;
    int improvement_count;
    GError *error;
} Shrinker;

/* Consecutive moves of one actor. */
typedef struct {
    guint start;
    guint end;
} MoveRange;

/* Which of its two moves a step runs in once the pause between them is removed. */
typedef enum : guint8 {
    RUN_IN_FIRST_MOVE,
    RUN_IN_SECOND_MOVE,
    MERGE_TARGET_COUNT
} MergeTarget;

int shrink_get_last_move(const Trace *trace, const Violation *violation)
{
    if (violation->kind == FINDING_DEADLOCK)
        return violation->step->deadlock_move;
    if (violation->kind == FINDING_ERROR && violation->step)
        return violation->step->last_move;
    return (int)trace->moves->len - 1;
}

static Move get_move(const GArray *moves, guint index)
{
    return g_array_index(moves, Move, index);
}

static bool has_pause(const GArray *moves, guint index)
{
    return get_move(moves, index).stop.kind != POINT_NONE;
}

static gint64 compute_cost(const Trace *trace, const Violation *violation)
{
    int last_move = shrink_get_last_move(trace, violation);
    gint64 pause_count = 0;
    gint64 switch_count = 0;

    /* A deadlock's schedule ends with the deadlock; any other is printed whole. */
    for (guint i = 0; i < trace->moves->len; i++) {
        pause_count +=
            has_pause(trace->moves, i) && ((int)i <= last_move || violation->kind != FINDING_DEADLOCK);
        switch_count += i > 0 && (int)i <= last_move &&
                        get_move(trace->moves, i).actor != get_move(trace->moves, i - 1).actor;
    }
    return (pause_count << 40) + (switch_count << 20) + last_move;
}

static bool can_continue(const Shrinker *shrinker)
{
    return shrinker->remaining_runs > 0 && !shrinker->error;
}

/* Takes ownership of `candidate`. Returns true if it replaced the finding's trace. */
static bool try_moves(Shrinker *shrinker, GArray *candidate)
{
    g_autoptr(GArray) moves = candidate;
    g_autoptr(Trace) trace = nullptr;
    Finding *finding = shrinker->finding;
    Violation violation = {};
    guint64 hash = 0;

    for (guint i = 0; i < moves->len; i++) {
        Move move = get_move(moves, i);

        hash = hash_mix(hash_mix(hash, move.actor << 16 | move.variant << 8 | move.stop.kind),
                        move.stop.occurrence);
    }
    if (!can_continue(shrinker) || !g_hash_table_add(shrinker->tested_schedules, HASH_KEY(hash)))
        return false;
    shrinker->remaining_runs--;
    if (!shrinker->test(shrinker->context, moves, &trace, &violation, &shrinker->error) || !trace ||
        compute_cost(trace, &violation) >= compute_cost(finding->trace, &finding->violation))
        return false;
    trace_unref(finding->trace);
    finding->trace = g_steal_pointer(&trace);
    finding->violation = violation;
    shrinker->improvement_count++;
    return true;
}

/* Returns a copy of the moves that matter to the violation. After them, a replay finishes each actor. */
static GArray *copy_moves(const Shrinker *shrinker)
{
    const Finding *finding = shrinker->finding;

    return g_array_set_size(g_array_copy(finding->trace->moves),
                            shrink_get_last_move(finding->trace, &finding->violation) + 1);
}

static MoveRange find_range(const GArray *moves, guint start, int actor)
{
    MoveRange range = {start, start};

    while (range.start < moves->len && get_move(moves, range.start).actor != actor)
        range.start++;
    for (range.end = range.start; range.end < moves->len && get_move(moves, range.end).actor == actor;)
        range.end++;
    return range;
}

/* Joins the move at `index`, which ends in a pause, with its actor's next move. Returns `moves`. */
static GArray *remove_pause(GArray *moves, guint index, MergeTarget merge_target)
{
    guint next = find_range(moves, index + 1, get_move(moves, index).actor).start;

    if (merge_target == RUN_IN_SECOND_MOVE)
        return g_array_remove_index(moves, index);
    g_array_index(moves, Move, index).stop = next < moves->len ? get_move(moves, next).stop : (PausePoint){};
    return next < moves->len ? g_array_remove_index(moves, next) : moves;
}

/* Tries to remove all pauses of the kinds in the bit mask `kinds` at once. */
static void remove_all_pauses(Shrinker *shrinker, unsigned kinds, MergeTarget merge_target)
{
    g_autoptr(GArray) moves = copy_moves(shrinker);
    bool has_removed = moves->len < shrinker->finding->trace->moves->len &&
                       shrinker->finding->violation.kind != FINDING_DEADLOCK &&
                       schedule_has_pauses(&(Schedule){shrinker->finding->trace->moves, .permutation = -1});

    for (guint i = 0; i < moves->len;) {
        if (has_pause(moves, i) && kinds >> get_move(moves, i).stop.kind & 1) {
            remove_pause(moves, i, merge_target);
            has_removed = true;
        } else {
            i++;
        }
    }
    if (has_removed)
        try_moves(shrinker, g_steal_pointer(&moves));
}

/* Returns a copy in which the moves [start, middle) follow the moves [middle, end). */
static GArray *rotate_moves(const GArray *moves, guint start, guint middle, guint end)
{
    GArray *result = g_array_remove_range(g_array_copy((GArray *)moves), start, middle - start);

    return g_array_insert_vals(result, start + end - middle, &g_array_index(moves, Move, start),
                               middle - start);
}

/* Tries to run the whole step between two of the other actors' moves that ran during its pause. If it waits
 * there, the wait replaces the pause. */
static bool replace_pause_with_wait(Shrinker *shrinker, guint index)
{
    g_autoptr(GArray) original = copy_moves(shrinker);
    guint next = find_range(original, index + 1, get_move(original, index).actor).start;

    for (guint position = index + 1; position + 1 < next && position <= index + MAX_STEP_DELAY; position++) {
        g_autoptr(GArray) moves = remove_pause(g_array_copy(original), index, RUN_IN_FIRST_MOVE);

        if (try_moves(shrinker, rotate_moves(moves, index, index + 1, position + 1)))
            return true;
    }
    return false;
}

static void remove_each_pause(Shrinker *shrinker)
{
    for (guint i = 0; can_continue(shrinker);) {
        const Finding *finding = shrinker->finding;

        if ((int)i > shrink_get_last_move(finding->trace, &finding->violation))
            return;
        if (!has_pause(finding->trace->moves, i) ||
            !(try_moves(shrinker, remove_pause(copy_moves(shrinker), i, RUN_IN_FIRST_MOVE)) ||
              try_moves(shrinker, remove_pause(copy_moves(shrinker), i, RUN_IN_SECOND_MOVE)) ||
              (finding->violation.kind == FINDING_DEADLOCK && replace_pause_with_wait(shrinker, i))))
            i++;
    }
}

static int count_actors(const GArray *moves)
{
    unsigned actors = 0;

    for (guint i = 0; i < moves->len; i++)
        actors |= ACTOR_BIT(get_move(moves, i).actor);
    return __builtin_popcount(actors);
}

/* An actor that has no moves runs after all others. */
static void defer_each_actor(Shrinker *shrinker)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        g_autoptr(GArray) moves = copy_moves(shrinker);
        g_autoptr(GArray) other_moves = g_array_new(FALSE, FALSE, sizeof(Move));

        for (guint i = 0; i < moves->len; i++) {
            if (get_move(moves, i).actor != actor)
                g_array_append_vals(other_moves, &g_array_index(moves, Move, i), 1);
        }
        if (count_actors(moves) > 2 && other_moves->len < moves->len)
            try_moves(shrinker, g_steal_pointer(&other_moves));
    }
}

static int count_switches(const GArray *moves)
{
    int count = 0;

    for (guint i = 1; i < moves->len; i++)
        count += get_move(moves, i).actor != get_move(moves, i - 1).actor;
    return count;
}

/* Tries to join each range of moves with its actor's next range. */
static void merge_each_range(Shrinker *shrinker)
{
    for (guint start = 0; can_continue(shrinker);) {
        g_autoptr(GArray) moves = copy_moves(shrinker);

        /* With fewer switches, each actor would run whole. */
        if (start >= moves->len || count_switches(moves) <= count_actors(moves))
            return;

        MoveRange first = find_range(moves, start, get_move(moves, start).actor);
        MoveRange second = find_range(moves, first.end, get_move(moves, start).actor);

        if (second.start == moves->len ||
            !(try_moves(shrinker, rotate_moves(moves, first.end, second.start, second.end)) ||
              try_moves(shrinker, rotate_moves(moves, first.start, first.end, second.start))))
            start = first.end;
    }
}

bool shrink_finding(Finding *finding, int max_runs, ShrinkTest *test, void *context, GError **error)
{
    g_autoptr(GHashTable) tested_schedules = g_hash_table_new(nullptr, nullptr);
    const GArray *timeline = finding->trace->timeline;
    int record_count =
        timeline->len > 0 ? g_array_index(timeline, TimelineEntry, timeline->len - 1).position : 0;
    Shrinker shrinker = {finding, MIN(max_runs, MAX_REPLAYED_RECORDS / MAX(record_count, 1)), test, context,
                         .tested_schedules = tested_schedules};

    for (int previous_count = -1; shrinker.improvement_count > previous_count && can_continue(&shrinker);) {
        previous_count = shrinker.improvement_count;
        for (MergeTarget merge_target = 0; merge_target < MERGE_TARGET_COUNT; merge_target++)
            remove_all_pauses(&shrinker, G_MAXUINT, merge_target);
        remove_all_pauses(&shrinker, 1U << POINT_WAIT, RUN_IN_FIRST_MOVE);
        defer_each_actor(&shrinker);
        remove_each_pause(&shrinker);
        merge_each_range(&shrinker);
    }
    if (shrinker.error)
        g_propagate_error(error, shrinker.error);
    return !shrinker.error;
}
