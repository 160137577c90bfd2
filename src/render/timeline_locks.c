#include "render/timeline_locks.h"

#include "base/hash.h"
#include "engine/oracle/deadlock.h"
#include "waitgraph/wait_format.h"

/* If one timeline row acquires more locks than this on one table in one mode, only their count is shown. */
constexpr int MAX_NAMED_LOCKS = 3;

typedef struct {
    const GArray *timeline;
    const Trace *trace;
    const Scenario *scenario;
    HeldLocks *held_locks;
    GHashTable *awaited_locks;      /* the set of Operation that a wait refers to */
    GArray *actor_rows[MAX_ACTORS]; /* int: the indexes of each actor's timeline rows */
    TimelineLockState state;
} LockStateBuilder;

/* Locks with the same `start_row`, `end_row`, table, kind and mode. */
typedef struct {
    TimelineLock common; /* without `object` */
    int lock_count;
    const Operation *first_locks[MAX_NAMED_LOCKS];
} LockGroup;

static void clear_lock(gpointer lock)
{
    g_free(((TimelineLock *)lock)->object);
}

static void clear_wait(gpointer wait)
{
    g_free(((TimelineWait *)wait)->lock);
    g_free(((TimelineWait *)wait)->description);
}

/* Returns the number of the rows of `actor` that end before `position`. */
static int count_rows_before(const LockStateBuilder *builder, int actor, int position)
{
    const GArray *rows = builder->actor_rows[actor];
    int low = 0;

    for (int high = (int)rows->len; low < high;) {
        int middle = low + (high - low) / 2;

        if (timeline_get_entry(builder->timeline, g_array_index(rows, int, middle))->position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns the row in which `actor` reaches `moment`. If the timeline omits that step, returns the first row
 * of a later move, or the timeline's length. */
static int find_moment_row(const LockStateBuilder *builder, int actor, Moment moment)
{
    const GArray *rows = builder->actor_rows[actor];
    int index = count_rows_before(builder, actor, moment.position);
    int low = 0;
    int high = index < (int)rows->len ? g_array_index(rows, int, index) : (int)builder->timeline->len;

    while (low < high) {
        int middle = low + (high - low) / 2;

        if (timeline_get_entry(builder->timeline, middle)->move <= moment.move)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int find_resuming_row(const GArray *timeline, int start_row)
{
    const TimelineEntry *entry = timeline_get_entry(timeline, start_row);
    int row = start_row + (entry->kind == ENTRY_WAITING);

    while (row < (int)timeline->len && timeline_get_entry(timeline, row)->step != entry->step)
        row++;
    return row;
}

static int find_latest_row(const LockStateBuilder *builder, int actor, int position)
{
    int row_count = count_rows_before(builder, actor, position);

    return row_count > 0 ? g_array_index(builder->actor_rows[actor], int, row_count - 1) : -1;
}

static void add_wait(LockStateBuilder *builder, const ObservedWait *observed, int row, bool is_in_cycle)
{
    g_autoptr(WaitGraph) graph = wait_graph_new();
    WaitEdge *edge = wait_graph_add_edge(graph, observed->waiter->pid, 0);
    const Operation *held = deadlock_describe_wait(edge, observed, builder->trace, builder->held_locks);
    g_autofree char *request = wait_format_request(edge);
    TimelineWait wait = {
        .actor = observed->waiter->actor,
        .start_row = row,
        .end_row = find_resuming_row(builder->timeline, row),
        .holder = observed->holder,
        .acquired_row = held ? find_moment_row(builder, observed->holder, held->lock.granted)
                             : find_latest_row(builder, observed->holder, observed->position),
        .lock = wait_format_lock(edge),
        .description = g_strdup_printf("%s, %s %s", request, wait_get_holder_phrase(edge),
                                       scenario_get_actor_name(builder->scenario, observed->holder)),
        .is_in_cycle = is_in_cycle};

    wait.acquired_row = MIN(wait.acquired_row, (int)builder->timeline->len - 1);
    if (held)
        g_hash_table_add(builder->awaited_locks, (gpointer)held);
    if (builder->state.first_wait_indexes[row] < 0)
        builder->state.first_wait_indexes[row] = (int)builder->state.waits->len;
    g_array_append_val(builder->state.waits, wait);
}

static void add_cycle_waits(LockStateBuilder *builder, const Step *victim)
{
    g_autoptr(GArray) waits = deadlock_get_waits(builder->trace, victim);

    for (guint i = 0; i < waits->len; i++) {
        const ObservedWait *observed = &g_array_index(waits, ObservedWait, i);
        int row = find_moment_row(builder, observed->waiter->actor, observed->wait->moment);

        if (row < (int)builder->timeline->len)
            add_wait(builder, observed, row, true);
    }
}

/* Returns the last step of `actor` before `position` if it is waiting, else nullptr. */
static const Step *find_waiting_step(const LockStateBuilder *builder, int actor, int position)
{
    int row = find_latest_row(builder, actor, position);
    const TimelineEntry *entry = row >= 0 ? timeline_get_entry(builder->timeline, row) : nullptr;

    return entry && entry->kind == ENTRY_WAITING ? entry->step : nullptr;
}

static void add_row_waits(LockStateBuilder *builder, int row)
{
    const TimelineEntry *entry = timeline_get_entry(builder->timeline, row);
    const TimelineWait *cycle_wait = timeline_lock_state_get_wait(&builder->state, row);
    ActorSet holders = entry->blockers & ~(cycle_wait ? ACTOR_BIT(cycle_wait->holder) : 0);

    if (entry->kind != ENTRY_WAITING || !entry->wait || entry->wait->type == LOCK_TAG_POLLING)
        return;
    for (int holder = -1; (holder = g_bit_nth_lsf(holders, holder)) >= 0;) {
        ObservedWait observed = {entry->step, entry->wait, holder, entry->position,
                                 find_waiting_step(builder, holder, entry->position)};

        add_wait(builder, &observed, row, false);
    }
}

static gpointer make_group_key(const TimelineLock *common, const Operation *lock, const char *table)
{
    guint64 hash = hash_mix(hash_mix(hash_mix(common->actor, common->start_row), common->end_row),
                            hash_mix(lock->lock.target, lock->lock.mode));

    return HASH_KEY(hash_mix(hash_text(hash, table), common->is_awaited ? GPOINTER_TO_SIZE(lock) : 0));
}

static GPtrArray *group_locks(const LockStateBuilder *builder)
{
    const GPtrArray *locks = held_locks_get_all(builder->held_locks);
    g_autoptr(GHashTable) groups_by_key = g_hash_table_new(nullptr, nullptr);
    GPtrArray *groups = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < locks->len; i++) {
        const Operation *lock = locks->pdata[i];
        const char *table = trace_get_relation_name(builder->trace, lock->relation);
        TimelineLock common = {.actor = lock->step->actor,
                               .mode = lock_get_mode_name(lock),
                               .is_awaited = g_hash_table_contains(builder->awaited_locks, lock)};

        /* A relation without a name is one that DDL has created or dropped. */
        if (!common.is_awaited &&
            (!lock_is_reportable(lock) || (!table && lock->lock.target == TARGET_RELATION)))
            continue;
        common.start_row = find_moment_row(builder, common.actor, lock->lock.granted);
        common.end_row = find_moment_row(builder, common.actor, lock->lock.released);
        if (common.start_row == (int)builder->timeline->len)
            continue;

        gpointer key = make_group_key(&common, lock, table);
        LockGroup *group = g_hash_table_lookup(groups_by_key, key);

        if (!group) {
            group = g_memdup2(&(LockGroup){.common = common}, sizeof *group);
            g_hash_table_insert(groups_by_key, key, group);
            g_ptr_array_add(groups, group);
        }
        if (group->lock_count++ < MAX_NAMED_LOCKS)
            group->first_locks[group->lock_count - 1] = lock;
    }
    return groups;
}

static gint compare_locks(gconstpointer a, gconstpointer b)
{
    const TimelineLock *first = a;
    const TimelineLock *second = b;

    return first->start_row != second->start_row ? first->start_row - second->start_row
                                                 : second->is_awaited - first->is_awaited;
}

static void add_locks(LockStateBuilder *builder)
{
    g_autoptr(GPtrArray) groups = group_locks(builder);
    GArray *locks = builder->state.locks;
    g_autoptr(GHashTable) descriptions = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < groups->len; i++) {
        const LockGroup *group = groups->pdata[i];
        bool is_summarized = group->lock_count > MAX_NAMED_LOCKS;

        for (int j = 0; j < (is_summarized ? 1 : group->lock_count); j++) {
            TimelineLock lock = group->common;

            lock.object = lock_format_objects(builder->trace, group->first_locks[j],
                                              is_summarized ? group->lock_count : 1);
            /* The locks on a table and on its indexes have one description. */
            if (g_hash_table_add(descriptions,
                                 HASH_KEY(hash_text(hash_text(lock.start_row, lock.object), lock.mode))))
                g_array_append_val(locks, lock);
            else
                g_free(lock.object);
        }
    }
    g_array_sort(locks, compare_locks);
    for (int row = 0, index = 0; row <= (int)builder->timeline->len; row++) {
        while (index < (int)locks->len && g_array_index(locks, TimelineLock, index).start_row < row)
            index++;
        builder->state.first_lock_indexes[row] = index;
    }
}

/* Appends to `state->listed_locks`, until it is full, the locks of `held` that are still held after `row`.
 * Removes the released locks that it visits from `held`. */
static void list_held_locks(TimelineActorState *state, GQueue *held, int row)
{
    for (GList *link = held->head; link && state->listed_count < MAX_LISTED_HELD_LOCKS;) {
        GList *next = link->next;

        if (((const TimelineLock *)link->data)->end_row <= row)
            g_queue_delete_link(held, link);
        else
            state->listed_locks[state->listed_count++] = link->data;
        link = next;
    }
}

static void add_actor_states(LockStateBuilder *builder, int actor)
{
    int row_count = (int)builder->timeline->len;
    g_autofree int *release_counts = g_new0(int, row_count + 1);
    g_autoptr(GQueue) awaited_locks = g_queue_new();
    g_autoptr(GQueue) other_locks = g_queue_new();
    int held_count = 0;

    for (int row = 0; row < row_count; row++) {
        TimelineActorState *state = &builder->state.actor_states[row][actor];
        bool is_failure = timeline_get_row(builder->timeline, row)->is_failure;
        int acquired_count = 0;
        const TimelineLock *acquired =
            timeline_lock_state_get_acquired(&builder->state, row, &acquired_count);

        for (int i = 0; i < acquired_count; i++) {
            if (acquired[i].actor != actor)
                continue;
            g_queue_push_head(acquired[i].is_awaited ? awaited_locks : other_locks, (gpointer)&acquired[i]);
            release_counts[MAX(acquired[i].end_row, row)]++;
            held_count++;
        }
        held_count -= release_counts[row];
        state->lock_count = held_count + (is_failure ? release_counts[row] : 0);
        list_held_locks(state, awaited_locks, row - is_failure);
        list_held_locks(state, other_locks, row - is_failure);
    }
}

TimelineLockState timeline_lock_state_build(const GArray *timeline, const Trace *trace,
                                            const Scenario *scenario, const Finding *finding)
{
    int row_count = (int)timeline->len;
    g_autoptr(HeldLocks) held_locks = held_locks_new(trace);
    g_autoptr(GHashTable) awaited_locks = g_hash_table_new(nullptr, nullptr);
    LockStateBuilder builder = {
        timeline,
        trace,
        scenario,
        held_locks,
        awaited_locks,
        .state = {.waits = g_array_new(FALSE, FALSE, sizeof(TimelineWait)),
                  .locks = g_array_new(FALSE, FALSE, sizeof(TimelineLock)),
                  .first_lock_indexes = g_new(int, row_count + 1),
                  .first_wait_indexes = g_new(int, row_count),
                  .actor_states = g_malloc0_n(row_count, sizeof *builder.state.actor_states)}};

    g_array_set_clear_func(builder.state.waits, clear_wait);
    g_array_set_clear_func(builder.state.locks, clear_lock);
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        builder.actor_rows[actor] = g_array_new(FALSE, FALSE, sizeof(int));
    for (int row = 0; row < row_count; row++) {
        g_array_append_val(builder.actor_rows[timeline_get_entry(timeline, row)->step->actor], row);
        builder.state.first_wait_indexes[row] = -1;
    }
    if (finding && finding->cycle)
        add_cycle_waits(&builder, finding->violation.step);
    for (int row = 0; row < row_count; row++)
        add_row_waits(&builder, row);
    add_locks(&builder);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        add_actor_states(&builder, actor);
        g_array_unref(builder.actor_rows[actor]);
    }
    return builder.state;
}

void timeline_lock_state_clear(TimelineLockState *state)
{
    g_clear_pointer(&state->waits, g_array_unref);
    g_clear_pointer(&state->locks, g_array_unref);
    g_clear_pointer(&state->first_lock_indexes, g_free);
    g_clear_pointer(&state->first_wait_indexes, g_free);
    g_clear_pointer(&state->actor_states, g_free);
}

const TimelineLock *timeline_lock_state_get_acquired(const TimelineLockState *state, int row, int *lock_count)
{
    int index = state->first_lock_indexes[row];

    *lock_count = state->first_lock_indexes[row + 1] - index;
    return *lock_count > 0 ? &g_array_index(state->locks, TimelineLock, index) : nullptr;
}

const TimelineWait *timeline_lock_state_get_wait(const TimelineLockState *state, int row)
{
    int index = state->first_wait_indexes[row];

    return index >= 0 ? &g_array_index(state->waits, TimelineWait, index) : nullptr;
}

const TimelineActorState *timeline_lock_state_get_actor(const TimelineLockState *state, int row, int actor)
{
    return &state->actor_states[row][actor];
}
