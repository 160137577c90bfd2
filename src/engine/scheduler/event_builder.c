#include "engine/scheduler/event_builder.h"

#include "base/hash.h"

/* An EventFlag of this file alone: the event is a wait that will be dropped. */
constexpr guint8 EVENT_IS_DROPPED = 1 << 7;

/* Objects that are not in the database. */
constexpr guint64 WAIT_GRAPH_OBJECT = 1;
constexpr guint64 CONNECTION_POOL_OBJECT = 2;

typedef struct {
    StepId step_id;
    StepId canonical_step_id;
    PausePoint last_point; /* of that step */
    bool has_step_event;   /* the step has an event that is kept, at `last_index` */
    int last_index;
    int wait_index; /* of its wait that has not ended; else NO_EVENT */
    int enabler;    /* Event.enabler of its next event */
    Access wait_request;
} ActorEvents;

typedef struct {
    int event_index;
    LateAccess access;
} IndexedLateAccess;

struct EventBuilder {
    EventOptions options;
    Tracking tracking;
    EventSequence *sequence;
    GArray *late_accesses; /* IndexedLateAccess */
    GHashTable *condition_counts;
    GPtrArray *committed_rows; /* of the open event */
    ActorEvents actors[MAX_ACTORS];
    Event event;
    guint max_event_count;
    bool has_unknown_state;
    bool is_open;
    bool has_content; /* the open event does something that another could depend on */
};

EventBuilder *event_builder_new(EventOptions options, const Tracking *tracking)
{
    EventBuilder *builder = g_new(EventBuilder, 1);

    *builder = (EventBuilder){options,
                              *tracking,
                              event_sequence_new(),
                              g_array_new(FALSE, FALSE, sizeof(IndexedLateAccess)),
                              .condition_counts = g_hash_table_new(nullptr, nullptr),
                              .committed_rows = g_ptr_array_new(),
                              .max_event_count = G_MAXUINT};
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        builder->actors[actor] = (ActorEvents){.wait_index = NO_EVENT, .enabler = NO_EVENT};
    return builder;
}

void event_builder_free(EventBuilder *builder)
{
    g_clear_pointer(&builder->sequence, event_sequence_free);
    g_array_unref(builder->late_accesses);
    g_hash_table_unref(builder->condition_counts);
    g_ptr_array_unref(builder->committed_rows);
    g_free(builder);
}

static Event *get_event(const EventBuilder *builder, int index)
{
    return &g_array_index(builder->sequence->events, Event, index);
}

static const Symmetry *get_symmetry(const EventBuilder *builder)
{
    return builder->options.symmetry ? builder->options.symmetry : &NO_SYMMETRY;
}

const EventOptions *event_builder_get_options(const EventBuilder *builder)
{
    return &builder->options;
}

guint event_builder_get_count(const EventBuilder *builder)
{
    return builder->sequence->events->len;
}

int event_builder_get_actor(const EventBuilder *builder)
{
    return builder->is_open ? builder->event.actor : -1;
}

static bool has_kept_wait(const EventBuilder *builder, int actor)
{
    int index = builder->actors[actor].wait_index;

    return index != NO_EVENT && !(get_event(builder, index)->flags & EVENT_IS_DROPPED);
}

void event_builder_keep_waits(EventBuilder *builder)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (builder->actors[actor].wait_index != NO_EVENT)
            get_event(builder, builder->actors[actor].wait_index)->flags &= ~EVENT_IS_DROPPED;
    }
}

void event_builder_enable(EventBuilder *builder, int actor)
{
    builder->actors[actor].enabler = (int)event_builder_get_count(builder) - 1;
}

void event_builder_open(EventBuilder *builder, int actor)
{
    ActorEvents *state = &builder->actors[actor];

    g_assert(!builder->is_open);
    /* A program may use another connection while one waits. */
    if (state->enabler == NO_EVENT && state->wait_index != NO_EVENT)
        event_builder_keep_waits(builder);

    bool follows_dropped_wait = state->wait_index != NO_EVENT && !has_kept_wait(builder, actor);

    builder->event = (Event){.enabler = follows_dropped_wait ? NO_EVENT : state->enabler,
                             .actor = actor,
                             .accesses.start = builder->sequence->accesses->len,
                             .new_versions.start = builder->sequence->changes->len};
    state->wait_index = state->enabler = NO_EVENT;
    builder->is_open = true;
    builder->has_content = false;
}

/* Until a pool is exhausted, acquisitions commute with each other, and so do releases. */
void event_builder_add_pool_use(EventBuilder *builder, unsigned use)
{
    if (use & POOL_ACQUIRE)
        event_builder_add_access(builder, (Access){CONNECTION_POOL_OBJECT, ACCESS_READ, .rule = RULE_OPAQUE});
    if (use & POOL_RELEASE)
        event_builder_add_access(builder,
                                 (Access){CONNECTION_POOL_OBJECT, ACCESS_PUBLISH, .rule = RULE_OPAQUE});
}

void event_builder_begin_step(EventBuilder *builder, const Step *step)
{
    int actor = step->actor;

    builder->actors[actor].step_id = step->id;
    builder->actors[actor].canonical_step_id =
        step_get_canonical_id(step, get_symmetry(builder)->representatives[actor]);
    builder->actors[actor].last_point = (PausePoint){};
    builder->actors[actor].has_step_event = false;
}

void event_builder_add_access(EventBuilder *builder, Access access)
{
    g_assert(builder->is_open);
    access.is_blocking &= builder->options.has_pauses && !builder->tracking.requires_all_waits;
    g_array_append_val(builder->sequence->accesses, access);
    builder->has_content = true;
    /* A waiter holds its lock from the moment of the grant. Its wait therefore cannot be dropped if another
     * actor requests that lock before the waiter continues. */
    for (int actor = 0; access.type >= ACCESS_ACQUIRE && access.type != ACCESS_RELEASE && actor < MAX_ACTORS;
         actor++) {
        const ActorEvents *state = &builder->actors[actor];

        if (state->wait_index != NO_EVENT && state->enabler != NO_EVENT &&
            accesses_conflict(access, state->wait_request))
            event_builder_keep_waits(builder);
    }
}

void event_builder_add_input(EventBuilder *builder, guint64 input)
{
    builder->event.input = hash_mix(builder->event.input, input);
}

void event_builder_add_data_change(EventBuilder *builder, guint64 change)
{
    builder->event.data_change += change;
}

void event_builder_set_summary(EventBuilder *builder, guint64 summary)
{
    builder->event.summary = summary;
}

void event_builder_mark_state_unknown(EventBuilder *builder)
{
    builder->has_unknown_state = true;
}

void event_builder_add_flags(EventBuilder *builder, EventFlag flags)
{
    builder->event.flags |= flags;
    builder->has_content = true;
}

void event_builder_add_new_version(EventBuilder *builder, const RowChange *change)
{
    g_ptr_array_add(builder->sequence->changes, (gpointer)change);
    builder->has_content = true;
}

void event_builder_add_committed_row(EventBuilder *builder, const RowChange *change)
{
    g_ptr_array_add(builder->committed_rows, (gpointer)change);
    builder->has_content = true;
}

int event_builder_reserve_late_access(EventBuilder *builder)
{
    builder->has_content = true;
    return (int)event_builder_get_count(builder);
}

void event_builder_add_late_access(EventBuilder *builder, int event_index, LateAccess access)
{
    g_array_append_vals(builder->late_accesses, &(IndexedLateAccess){event_index, access}, 1);
}

void event_builder_count_condition(EventBuilder *builder, guint64 condition, int change)
{
    gsize count =
        GPOINTER_TO_SIZE(g_hash_table_lookup(builder->condition_counts, HASH_KEY(condition))) + change;

    if (count > 0)
        g_hash_table_insert(builder->condition_counts, HASH_KEY(condition), GSIZE_TO_POINTER(count));
    else
        g_hash_table_remove(builder->condition_counts, HASH_KEY(condition));
}

static void append_met_condition(gpointer condition, gpointer, gpointer met_conditions)
{
    g_array_append_vals(met_conditions, &(guint64){GPOINTER_TO_SIZE(condition)}, 1);
}

static void append_event(EventBuilder *builder, PausePoint end)
{
    Event *event = &builder->event;
    ActorEvents *state = &builder->actors[event->actor];
    GPtrArray *changes = builder->sequence->changes;
    bool is_point = end.kind != POINT_NONE && end.kind != POINT_WAIT;

    state->last_point = is_point ? end : state->last_point;
    event->step_id = state->step_id;
    event->canonical_step_id = state->canonical_step_id;
    event->flags |= builder->has_unknown_state ? EVENT_HAS_UNKNOWN_STATE : 0;
    event->end = end;
    event->site = hash_mix(hash_mix(state->canonical_step_id, end.kind),
                           (guint64)state->last_point.kind << 32 | state->last_point.occurrence);
    event->accesses.count = builder->sequence->accesses->len - event->accesses.start;
    event->new_versions.count = changes->len - event->new_versions.start;
    event->committed_rows = (Range){changes->len, builder->committed_rows->len};
    g_ptr_array_extend(changes, builder->committed_rows, nullptr, nullptr);
    g_ptr_array_set_size(builder->committed_rows, 0);
    g_array_append_val(builder->sequence->events, *event);
    state->has_step_event = is_point;
    state->last_index = (int)event_builder_get_count(builder) - 1;
    builder->is_open = false;
}

void event_builder_close(EventBuilder *builder, PausePoint end)
{
    ActorEvents *state = &builder->actors[builder->event.actor];

    g_assert(builder->is_open);
    /* A service executes, and so uses its pool, only when it receives the response to a step. */
    if (end.kind == POINT_NONE && builder->tracking.has_connection_pool)
        event_builder_add_access(builder,
                                 (Access){CONNECTION_POOL_OBJECT, ACCESS_WRITE, .rule = RULE_OPAQUE});
    /* A statement looks up its objects when it begins, and so does each query and each statement of a
     * routine. */
    if (builder->tracking.has_catalog_commit &&
        (state->last_point.kind == POINT_NONE || state->last_point.kind == POINT_QUERY ||
         state->last_point.kind == POINT_ROUTINE))
        event_builder_add_access(builder,
                                 (Access){hash_mix(RULE_CATALOG, 0), ACCESS_READ, .rule = RULE_CATALOG});
    if (builder->has_content || end.kind != POINT_NONE || !state->has_step_event ||
        get_event(builder, state->last_index)->flags & EVENT_ENDS_MOVE) {
        append_event(builder, end);
        return;
    }
    /* The rest of the step concerns no other actor, so it joins the step's last event. */
    Event *last = get_event(builder, state->last_index);

    last->end = end;
    last->input = hash_mix(last->input, builder->event.input);
    last->summary = builder->event.summary;
    last->flags |= builder->has_unknown_state ? EVENT_HAS_UNKNOWN_STATE : 0;
    state->has_step_event = builder->is_open = false;
}

void event_builder_discard(EventBuilder *builder, int actor)
{
    if (event_builder_get_actor(builder) == actor)
        builder->is_open = false;
}

void event_builder_add_notification(EventBuilder *builder)
{
    if (builder->tracking.has_listener)
        event_builder_add_flags(builder, EVENT_IS_OPAQUE);
}

void event_builder_add_clock_tick(EventBuilder *builder, Access access)
{
    if (builder->tracking.has_clock_ticks)
        event_builder_add_access(builder, access);
}

/* A sleep may make a wait time out. */
void event_builder_add_sleep(EventBuilder *builder)
{
    if (builder->tracking.requires_all_waits)
        event_builder_add_access(builder, (Access){WAIT_GRAPH_OBJECT, ACCESS_READ, .rule = RULE_CYCLE});
}

void event_builder_add_failed_wait(EventBuilder *builder, const Access *request, bool is_deadlock)
{
    if (request)
        event_builder_add_access(builder, *request);
    else
        event_builder_add_flags(builder, EVENT_IS_OPAQUE);
    event_builder_add_access(builder, (Access){WAIT_GRAPH_OBJECT, ACCESS_WRITE, .rule = RULE_CYCLE});
    if (is_deadlock) {
        event_builder_add_flags(builder, EVENT_IS_DEADLOCK);
        event_builder_keep_waits(builder);
    }
}

void event_builder_close_at_wait(EventBuilder *builder, const Access *request, bool is_covered)
{
    ActorEvents *state = &builder->actors[builder->event.actor];
    bool is_dropped = is_covered && !builder->has_content && builder->event.enabler == NO_EVENT &&
                      builder->options.has_pauses && !builder->options.keeps_all_waits &&
                      !builder->tracking.requires_all_waits &&
                      event_builder_get_count(builder) >= builder->options.prescribed_event_count;

    for (int actor = 0; actor < MAX_ACTORS; actor++)
        is_dropped &= !has_kept_wait(builder, actor);
    event_builder_add_failed_wait(builder, request, false);
    builder->event.flags |= is_dropped ? EVENT_IS_DROPPED : 0;
    append_event(builder, (PausePoint){.kind = POINT_WAIT});
    state->wait_index = state->last_index;
    state->wait_request = request ? *request : (Access){};
    if (!is_dropped)
        event_builder_keep_waits(builder);
}

void event_builder_expect_new_request(EventBuilder *builder, int actor)
{
    builder->actors[actor].wait_request = (Access){};
}

void event_builder_end_sequence(EventBuilder *builder)
{
    builder->max_event_count = MIN(builder->max_event_count, builder->sequence->events->len);
}

/* Returns the site of a late access of `event`. `planned_step` may be nullptr. */
static guint64 assign_site(Event *event, const Step *planned_step)
{
    if (!planned_step || planned_step->id != event->step_id)
        return event->site;
    return event->planned_site = hash_text(event->site, planned_step->sql);
}

EventSequence *event_builder_finish(EventBuilder *builder)
{
    GArray *events = builder->sequence->events;
    g_autofree int *new_indexes = g_new(int, events->len + 1);
    int kept_count = 0;

    event_builder_keep_waits(builder);
    g_hash_table_foreach(builder->condition_counts, append_met_condition, builder->sequence->met_conditions);
    for (guint i = 0; i < builder->late_accesses->len; i++) {
        IndexedLateAccess *late = &g_array_index(builder->late_accesses, IndexedLateAccess, i);

        if (late->event_index != NO_EVENT) {
            late->access.site = assign_site(get_event(builder, late->event_index),
                                            g_steal_pointer(&late->access.planned_step));
            late->access.readers =
                symmetry_get_peers(get_symmetry(builder), get_event(builder, late->event_index)->actor);
        }
        g_array_append_val(builder->sequence->late_accesses, late->access);
    }
    for (int i = 0; i < (int)MIN(events->len, builder->max_event_count); i++) {
        Event event = *get_event(builder, i);

        if (!(event.flags & EVENT_IS_DROPPED)) {
            event.enabler = event.enabler == NO_EVENT ? NO_EVENT : new_indexes[event.enabler];
            *get_event(builder, kept_count++) = event;
        }
        new_indexes[i] = kept_count - 1;
    }
    g_array_set_size(events, kept_count);
    return g_steal_pointer(&builder->sequence);
}
