/* Turns a task into the moves of a run. */
#include "engine/dpor/run_tree.h"

void task_free(gpointer task)
{
    g_array_unref(((Task *)task)->moves);
    g_free(task);
}

void append_event_move(GArray *moves, const Transition *transition, bool *ends_inside_step)
{
    if (!*ends_inside_step || g_array_index(moves, Move, moves->len - 1).actor != transition->actor)
        g_array_append_vals(moves, &(Move){.actor = transition->actor}, 1);
    g_array_index(moves, Move, moves->len - 1).stop = transition->end;
    *ends_inside_step = transition_ends_inside_step(transition);
}

static const Transition *get_prefix_transition(const Task *task, int index)
{
    return dependence_facts_get_transition(task->facts, task->branch->run->events[index].transition);
}

void task_add_prefix(Task *task)
{
    g_autoptr(GArray) suffix = task->moves;
    bool ends_inside_step = false;

    task->moves = g_array_new(FALSE, FALSE, sizeof(Move));
    for (int i = 0; i < task->branch->depth; i++)
        append_event_move(task->moves, get_prefix_transition(task, i), &ends_inside_step);
    if (ends_inside_step && g_array_index(task->moves, Move, task->moves->len - 1).actor == task->actor)
        g_array_set_size(task->moves, task->moves->len - 1);
    g_array_append_vals(task->moves, suffix->data, suffix->len);
}

guint task_get_prescribed_event_count(const Task *task)
{
    guint count = task->branch != nullptr;

    for (int i = 0; task->branch && i < task->branch->depth; i++)
        count += 1 + get_prefix_transition(task, i)->coalesced_count;
    return count;
}

int task_get_preemption_count(const Task *task)
{
    return task->preemption_count;
}

void task_rewind(Task *task)
{
    task->move_index = 0;
    task->last_actor = -1;
}

Move task_choose_move(Task *task, ActorSet enabled)
{
    ActorSet awake = enabled & ~task->sleeping;

    while (task->move_index < task->moves->len) {
        Move move = g_array_index(task->moves, Move, task->move_index++);

        if (enabled & ACTOR_BIT(move.actor)) {
            task->last_actor = move.actor;
            return move;
        }
    }
    if (task->last_actor < 0 || !(enabled & ACTOR_BIT(task->last_actor)))
        task->last_actor = g_bit_nth_lsf(awake ? awake : enabled, -1);
    return (Move){.actor = task->last_actor};
}

bool task_was_followed(const Task *task, const EventSequence *sequence)
{
    if (!task->branch)
        return true;
    if ((int)sequence->events->len <= task->branch->depth)
        return false;
    for (int i = 0; i < task->branch->depth; i++) {
        const Event *event = &g_array_index(sequence->events, Event, i);
        const Transition *expected = get_prefix_transition(task, i);

        if (event->site != expected->site || event->actor != expected->actor ||
            event->end.kind != expected->end.kind)
            return false;
    }
    return g_array_index(sequence->events, Event, task->branch->depth).actor == task->actor;
}
