#include "render/timeline_pause.h"

#include "engine/trace/held_locks.h"

/* The operations of a paused step that are nearest to the pause. Each may be nullptr. */
typedef struct {
    const Operation *held_lock;      /* the step's latest held lock for which lock_is_reportable() is true */
    const Operation *held_weak_lock; /* likewise, of the weak table locks */
    const Operation *previous_read;
    const Operation *next;         /* the first after the pause */
    const Operation *next_notable; /* the first after the pause for which is_notable() is true */
} PauseContext;

/* Returns true if the description of a pause may name `operation` as the next action. */
static bool is_notable(const Operation *operation)
{
    switch (operation->kind) {
    case OPERATION_READ:
        return !(operation->read.predicate->flags & READ_LOCKS_ROWS);
    case OPERATION_LOCK:
        return !lock_is_weak(operation) && !(operation->lock.flags & REQUEST_IS_IMPLIED);
    default:
        return operation->kind == OPERATION_WRITE;
    }
}

static void record_earlier_operation(PauseContext *context, const Operation *operation, int position)
{
    if (operation->kind == OPERATION_READ)
        context->previous_read = operation;
    if (operation->kind != OPERATION_LOCK || !lock_is_held_at(operation, position))
        return;
    if (lock_is_reportable(operation))
        context->held_lock = operation;
    else if (lock_is_weak(operation))
        context->held_weak_lock = operation;
}

static PauseContext find_pause_context(const Trace *trace, const TimelineEntry *entry)
{
    PauseContext context = {};

    for (guint i = 0; i < trace->operations->len && !context.next_notable; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step != entry->step)
            continue;
        if (operation->moment.position <= entry->position) {
            record_earlier_operation(&context, operation, entry->position);
            continue;
        }
        context.next = context.next ? context.next : operation;
        context.next_notable = is_notable(operation) ? operation : nullptr;
    }
    return context;
}

static char *format_operation(const Trace *trace, const Operation *operation)
{
    const char *name = trace_get_relation_name(trace, operation->relation);
    const char *table = name ? name : "a table";

    if (operation->kind == OPERATION_LOCK) {
        g_autofree char *object = lock_format_object(trace, operation);

        return g_strconcat(operation->lock.target == TARGET_KEY        ? "check "
                           : operation->lock.target == TARGET_ADVISORY ? "take "
                                                                       : "lock ",
                           object, nullptr);
    }
    if (operation->kind == OPERATION_READ)
        return g_strconcat("read ", table, nullptr);
    if (operation->write.change->has_version[VERSION_OLD])
        return g_strconcat("write a row of ", table, nullptr);
    return operation->label ? g_strdup_printf("insert row %s(%s)", table, operation->label)
                            : g_strconcat("insert a row into ", table, nullptr);
}

/* `request` is for the same object as `held_lock`. */
static char *format_repeated_request(const Operation *held_lock, const Operation *request)
{
    const char *mode = lock_get_mode_name(request);

    if (request->lock.target == TARGET_KEY)
        return g_strdup("check it for conflicts");
    if (request->lock.mode > held_lock->lock.mode)
        return g_strconcat("upgrade that lock", mode ? " to " : nullptr, mode, nullptr);
    return g_strdup(request->lock.target == TARGET_ROW ? "write or lock it again" : "lock it again");
}

static bool is_before_heavyweight_lock(const TimelineEntry *entry, const PauseContext *context)
{
    return entry->point.kind == POINT_LOCK && context->next && context->next->kind == OPERATION_LOCK &&
           context->next->lock.target >= TARGET_RELATION;
}

static char *format_next_action(const Trace *trace, const TimelineEntry *entry, const PauseContext *context)
{
    const Operation *next = context->next_notable;

    if (entry->point.kind == POINT_COMMIT)
        return g_strdup("about to commit");
    if (entry->point.kind == POINT_RELEASE)
        return g_strdup("has committed, about to release its locks");
    if (entry->point.kind == POINT_VALUE)
        return g_strdup("about to obtain a sequence value, a time or a transaction id");
    if (is_before_heavyweight_lock(entry, context))
        next = context->next;
    if (!next)
        return g_strdup(entry->point.kind == POINT_WAIT      ? "its wait has ended"
                        : entry->point.kind == POINT_ROUTINE ? "before a statement of a routine"
                                                             : "before the end of the statement");

    g_autofree char *action =
        context->held_lock && next->kind == OPERATION_LOCK && next->object == context->held_lock->object
            ? format_repeated_request(context->held_lock, next)
            : format_operation(trace, next);

    return g_strconcat("about to ", action, next->origin ? " in " : nullptr, next->origin, nullptr);
}

/* Returns what the step has done that matters to other actors, or nullptr. */
static char *format_state(const Trace *trace, const TimelineEntry *entry, const PauseContext *context)
{
    const Operation *lock = context->held_lock;

    if (!lock && is_before_heavyweight_lock(entry, context))
        lock = context->held_weak_lock;
    if (lock) {
        g_autofree char *object = lock_format_object(trace, lock);

        return lock->lock.target == TARGET_RELATION
                   ? g_strdup_printf("holds %s on %s", lock_get_mode_name(lock), object)
                   : g_strconcat("holds ", object, nullptr);
    }
    return entry->point.kind == POINT_QUERY || context->previous_read ? g_strdup("has its snapshot")
                                                                      : nullptr;
}

char *timeline_format_pause(const Trace *trace, const TimelineEntry *entry)
{
    g_assert(entry->kind == ENTRY_PAUSED);

    PauseContext context = find_pause_context(trace, entry);
    g_autofree char *state = format_state(trace, entry, &context);
    g_autofree char *next_action = format_next_action(trace, entry, &context);

    return g_strconcat("paused: ", state ? state : "", state ? ", " : "", next_action, nullptr);
}
