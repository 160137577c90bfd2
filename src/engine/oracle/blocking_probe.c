#include "engine/oracle/blocking_probe.h"

#include "engine/trace/held_locks.h"

/* A goal is a stop condition: its actor executes until the condition is true, or it waits or finishes. */
typedef enum : guint8 {
    GOAL_END,
    GOAL_TRANSACTION_START, /* it is about to begin the transaction of `operation` */
    GOAL_REQUEST,           /* it has also released the table locks that it had released before `operation` */
    GOAL_LOCK,              /* it holds a lock like `operation` */
    GOAL_WORK,              /* it has executed the hazard's whole-table operation, and not committed yet */
} GoalKind;

typedef struct {
    GoalKind kind;
    int actor;
    const Operation *operation;
} Goal;

/* The state of a schedule that tries to cause the wait of `hazard`, by reaching `goals` in order. */
typedef struct {
    const Trace *trace; /* that has the hazard */
    const Hazard *hazard;
    GArray *goals;
    guint goal_index;
} Probe;

static int count_released_table_locks(const Trace *trace, int actor, int position)
{
    int count = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *lock = trace->operations->pdata[i];

        count += lock->kind == OPERATION_LOCK && lock->step->actor == actor &&
                 lock->lock.target == TARGET_RELATION && !lock_is_weak(lock) &&
                 lock->lock.released.position < position;
    }
    return count;
}

static bool holds_similar_lock(const Trace *trace, const Operation *original)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *lock = trace->operations->pdata[i];

        if (lock->kind == OPERATION_LOCK && lock->step->statement_id == original->step->statement_id &&
            lock->relation == original->relation && lock->lock.target == original->lock.target &&
            lock->lock.mode == original->lock.mode && lock_is_held_at(lock, G_MAXINT - 1))
            return true;
    }
    return false;
}

/* A program may send one statement several times, and hold the lock during only one of them. */
static bool has_done_work(const Trace *trace, const Hazard *hazard)
{
    for (guint i = trace->whole_table_operations->len; i-- > 0;) {
        const WholeTableOperation *work =
            &g_array_index(trace->whole_table_operations, WholeTableOperation, i);

        if (work->step->id == hazard->work->step->id && work->relation == hazard->work->relation &&
            work->work == hazard->work->work)
            return holds_similar_lock(trace, hazard->lock);
    }
    return false;
}

static bool is_next_step(const SchedulingPoint *point, const Step *step)
{
    return point->paused & ACTOR_BIT(step->actor)
               ? trace_has_statement(point->trace, step->statement_id)
               : driver_get_statement_id(step->actor, &point->requests[step->actor]) == step->statement_id;
}

static bool has_reached_transaction(const SchedulingPoint *point, const Operation *operation)
{
    const Step *first = operation->step->first_in_transaction;

    return is_next_step(point, first) || is_next_step(point, operation->step) ||
           trace_has_statement(point->trace, operation->step->statement_id);
}

static bool is_reached(const Probe *probe, const Goal *goal, const SchedulingPoint *point)
{
    switch (goal->kind) {
    case GOAL_TRANSACTION_START:
        return has_reached_transaction(point, goal->operation);
    case GOAL_REQUEST:
        return has_reached_transaction(point, goal->operation) &&
               count_released_table_locks(point->trace, goal->actor, G_MAXINT) >=
                   count_released_table_locks(probe->trace, goal->actor, goal->operation->moment.position);
    case GOAL_LOCK:
        return holds_similar_lock(point->trace, goal->operation);
    case GOAL_WORK:
        return has_done_work(point->trace, probe->hazard);
    default:
        return false;
    }
}

/* Returns the occurrence of the point at which `actor` is paused, if that has this kind; else 0. */
static guint32 get_pause_occurrence(const SchedulingPoint *point, int actor, PointKind kind)
{
    const GArray *timeline = point->trace->timeline;

    for (guint i = timeline->len; point->paused & ACTOR_BIT(actor) && i-- > 0;) {
        const TimelineEntry *entry = &g_array_index(timeline, TimelineEntry, i);

        if (entry->step->actor == actor)
            return entry->point.kind == kind ? entry->point.occurrence : 0;
    }
    return 0;
}

/* A statement may commit by itself, even several times, so the goal is tested inside it too. The statement
 * that a prepare belongs to is not known. */
static PausePoint choose_stop(const Probe *probe, const Goal *goal, const SchedulingPoint *point)
{
    if (goal->kind == GOAL_END || goal->kind == GOAL_TRANSACTION_START)
        return (PausePoint){};

    const Step *step = goal->kind == GOAL_WORK ? probe->hazard->work->step : goal->operation->step;
    PointKind kind = goal->kind == GOAL_REQUEST ? POINT_ROUTINE : POINT_COMMIT;

    return step->kind != STEP_STATEMENT || is_next_step(point, step)
               ? (PausePoint){kind, get_pause_occurrence(point, goal->actor, kind) + 1}
               : (PausePoint){};
}

static Move choose_probe_move(void *context, const SchedulingPoint *point)
{
    Probe *probe = context;

    probe->goal_index = point->trace->moves->len > 0 ? probe->goal_index : 0;
    for (; probe->goal_index < probe->goals->len; probe->goal_index++) {
        const Goal *goal = &g_array_index(probe->goals, Goal, probe->goal_index);

        if (point->enabled & ACTOR_BIT(goal->actor) && !is_reached(probe, goal, point))
            return (Move){.actor = goal->actor, .stop = choose_stop(probe, goal, point)};
    }
    return (Move){.actor = g_bit_nth_lsf(point->enabled, -1)};
}

static void add_goal(GArray *goals, GoalKind kind, int actor, const Operation *operation)
{
    g_array_append_vals(goals, &(Goal){kind, actor, operation}, 1);
}

static void finish_actors(GArray *goals, ActorSet actors)
{
    for (int actor = -1; (actor = g_bit_nth_lsf(actors, actor)) >= 0;)
        add_goal(goals, GOAL_END, actor, nullptr);
}

Trace *blocking_probe_run(Runner *runner, const Trace *trace, const Hazard *hazard, int attempt,
                          GError **error)
{
    g_autoptr(GArray) goals = g_array_new(FALSE, FALSE, sizeof(Goal));
    int migration = hazard->lock->step->actor;
    int conflicting_actor = hazard->other_lock->step->actor;
    ActorSet other_actors = (ACTOR_BIT(migration) - 1) & ~ACTOR_BIT(conflicting_actor);

    g_assert(migration == scenario_get_migration_actor(runner_get_sandbox(runner)->options.scenario));
    if (attempt > 0) {
        finish_actors(goals, other_actors);
        add_goal(goals, GOAL_TRANSACTION_START, conflicting_actor, hazard->other_lock);
    }
    if (hazard->work) {
        add_goal(goals, GOAL_WORK, migration, nullptr);
        add_goal(goals, GOAL_END, conflicting_actor, nullptr);
    } else {
        add_goal(goals, GOAL_REQUEST, migration, hazard->lock);
        add_goal(goals, GOAL_LOCK, conflicting_actor, hazard->other_lock);
        add_goal(goals, GOAL_END, migration, nullptr);
    }
    finish_actors(goals, other_actors);
    return runner_run(runner,
                      &(RunOptions){.records_details = true,
                                    .choose = choose_probe_move,
                                    .context = &(Probe){trace, hazard, .goals = goals}},
                      error);
}
