#include "engine/oracle/finding_locations.h"

#include "engine/oracle/deadlock.h"
#include "engine/oracle/race_cause.h"

constexpr guint MAX_STEP_COUNT = 32;
constexpr guint MAX_SHOWN_STACKS = 6;
constexpr int MAX_SHOWN_FRAMES = 3;

static void add_wait_steps(GHashTable *steps, const Trace *trace, const GArray *waits)
{
    g_autoptr(HeldLocks) locks = held_locks_new(trace);
    g_autoptr(WaitGraph) graph = wait_graph_new();

    for (guint i = 0; i < waits->len; i++) {
        const ObservedWait *wait = &g_array_index(waits, ObservedWait, i);
        const Operation *held = deadlock_describe_wait(wait_graph_add_edge(graph, 1, 2), wait, trace, locks);

        g_hash_table_add(steps, (gpointer)wait->waiter);
        if (held)
            g_hash_table_add(steps, (gpointer)held->step);
    }
}

/* Adds the statement that has taken the lock for which `waiter` waits. */
static void add_holder_step(GHashTable *steps, const Trace *trace, const Step *waiter)
{
    const LockWait *wait = step_find_last_wait(waiter, G_MAXINT);
    g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(ObservedWait));

    for (int holder = -1; wait && (holder = g_bit_nth_lsf(wait->blockers, holder)) >= 0;)
        g_array_append_vals(waits, (ObservedWait[]){{waiter, wait, holder, wait->moment.position, nullptr}},
                            1);
    add_wait_steps(steps, trace, waits);
}

/* Returns false if the race has no known pattern. */
static bool add_race_steps(GHashTable *steps, const Finding *finding)
{
    if (finding->violation.occurs_serially)
        return false;

    Race race = race_classify(finding->trace, &finding->violation);

    race_refine_cause(&race, finding->trace, &finding->violation, false);

    const Operation *operations[] = {race.read, race.write, race.dependent_operation, race.read_after_wait};

    for (size_t i = 0; i < G_N_ELEMENTS(operations); i++) {
        if (operations[i])
            g_hash_table_add(steps, (gpointer)operations[i]->step);
    }
    g_hash_table_add(steps, (gpointer)race.first_step);
    g_hash_table_add(steps, (gpointer)race.second_step);
    return race.read != nullptr;
}

GPtrArray *finding_list_steps(const Finding *finding)
{
    if (finding->involved_steps)
        return g_ptr_array_ref(finding->involved_steps);

    const Trace *trace = finding->trace;
    const Step *failed_step = finding->violation.step;
    g_autoptr(GHashTable) selected_steps = g_hash_table_new(nullptr, nullptr);
    GPtrArray *steps = g_ptr_array_new();
    guint effects = 0;

    if (finding->violation.kind == FINDING_DEADLOCK) {
        g_autoptr(GArray) waits = deadlock_get_waits(trace, failed_step);

        add_wait_steps(selected_steps, trace, waits);
    } else if (failed_step && failed_step->waits && finding->violation.kind != FINDING_ERROR) {
        add_holder_step(selected_steps, trace, failed_step);
    } else if (!add_race_steps(selected_steps, finding)) {
        effects = EFFECT_ATTEMPTS_WRITE | EFFECT_LOCKS | EFFECT_CHANGES_CATALOG | EFFECT_NOTIFIES;
    }
    for (guint i = 0; i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];

        if (step == failed_step || g_hash_table_contains(selected_steps, step) ||
            (step->effects & effects && step->first_move <= finding->last_move &&
             steps->len < MAX_STEP_COUNT))
            g_ptr_array_add(steps, step);
    }
    return steps;
}

static void add_frame(GArray *frames, const SourceFrame *frame)
{
    for (guint i = 0; i < frames->len; i++) {
        if (source_frame_equal(&g_array_index(frames, SourceFrame, i), frame))
            return;
    }
    g_array_append_vals(frames, frame, 1);
}

GArray *finding_list_locations(const Finding *finding)
{
    g_autoptr(GPtrArray) steps = finding_list_steps(finding);
    GArray *frames = g_array_new(FALSE, FALSE, sizeof(SourceFrame));

    for (guint i = 0; i < steps->len; i++) {
        const Step *step = steps->pdata[i];

        if (step->frame)
            add_frame(frames, step->frame);
        else if (step->location.line > 0)
            add_frame(frames, &(SourceFrame){step->location.file, step->location.line, nullptr});
    }
    for (guint i = 0; i < steps->len; i++) {
        const CallStack *stack = ((const Step *)steps->pdata[i])->stack;

        for (int depth = 0; stack && depth < stack->frame_count; depth++)
            add_frame(frames, &stack->frames[depth]);
    }
    return frames;
}

static char *format_stack(const Step *step, const Scenario *scenario)
{
    const SourceFrame *end = step->stack->frames + step->stack->frame_count;
    GString *text = g_string_new(nullptr);

    g_string_printf(text, "  %s: ", scenario_get_actor_name(scenario, step->actor));
    for (const SourceFrame *frame = step->frame; frame < end && frame - step->frame < MAX_SHOWN_FRAMES;
         frame++)
        g_string_append_printf(text, "%s%s:%d in %s", frame > step->frame ? ", from " : "", frame->file,
                               frame->line, frame->function);
    return g_string_free(text, FALSE);
}

void finding_add_call_stacks(Finding *finding, const Scenario *scenario)
{
    g_autoptr(GPtrArray) steps = finding_list_steps(finding);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < steps->len && lines->len < MAX_SHOWN_STACKS; i++) {
        const Step *step = steps->pdata[i];
        g_autofree char *line = step->frame ? format_stack(step, scenario) : nullptr;

        if (line && !g_ptr_array_find_with_equal_func(lines, line, g_str_equal, nullptr))
            g_ptr_array_add(lines, g_steal_pointer(&line));
    }
    if (lines->len > 0)
        g_ptr_array_add(finding->evidence, g_strdup("The statements involved come from:"));
    g_ptr_array_extend_and_steal(finding->evidence, g_steal_pointer(&lines));
}
