#include "engine/oracle/deadlock.h"

#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

static Tristate make_tristate(bool value)
{
    return value ? TRISTATE_YES : TRISTATE_NO;
}

static char *format_step_location(const Step *step)
{
    return step->location.file ? source_location_format(step->location) : nullptr;
}

static WaitKind get_wait_kind(LockTagType type)
{
    switch (type) {
    case LOCK_TAG_RELATION:
        return WAIT_ON_RELATION;
    case LOCK_TAG_TUPLE:
        return WAIT_ON_TUPLE;
    case LOCK_TAG_TRANSACTION:
    case LOCK_TAG_SPECULATIVE_TOKEN:
        return WAIT_ON_TRANSACTION;
    case LOCK_TAG_VIRTUAL_TRANSACTION:
    case LOCK_TAG_SAFE_SNAPSHOT:
        return WAIT_ON_VIRTUAL_TRANSACTION;
    case LOCK_TAG_ADVISORY:
        return WAIT_ON_ADVISORY;
    default:
        return WAIT_ON_OTHER;
    }
}

/* The module observes no request for a catalog's row, or for the row that an index build checks. */
static void read_relation_from_context(WaitEdge *edge)
{
    g_autoptr(GRegex) regex = g_regex_new(" in relation \"(.*)\"", G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;

    if (!edge->relation && edge->context && g_regex_match(regex, edge->context, 0, &match))
        edge->relation = g_match_info_fetch(match, 1);
}

static void describe_row_request(WaitEdge *edge, const Operation *request, const Trace *trace)
{
    g_free(edge->relation);
    edge->relation = g_strdup(trace_get_relation_name(trace, request->relation));
    edge->object = g_strdup(request->label);
    if (request->lock.target != TARGET_ROW)
        return;
    edge->address = request->label ? nullptr : lock_format_row_address(request);
    edge->row_mode = row_lock_mode_from_tuple_lock(request->lock.mode);
}

static void describe_request(WaitEdge *edge, const LockWait *wait, const Trace *trace)
{
    edge->kind = get_wait_kind(wait->type);
    edge->mode = wait->mode;
    edge->context = wait->context && *wait->context ? g_strdup(wait->context) : nullptr;
    edge->relation = g_strdup(trace_get_relation_name(trace, wait->relation));
    edge->via = wait->request ? g_strdup(wait->request->origin) : nullptr;
    if (!edge->via && context_is_foreign_key(edge->context))
        edge->via = g_strdup(WAIT_VIA_FOREIGN_KEY);
    if (wait->type == LOCK_TAG_ADVISORY)
        edge->object = lock_tag_format_advisory_key(wait->tag);
    else if (wait->type == LOCK_TAG_OBJECT)
        edge->object =
            g_strdup_printf("object %u of class %u", (guint32)wait->tag[0], (guint32)(wait->tag[0] >> 32));
    else if (wait->type != LOCK_TAG_RELATION && lock_wait_get_object_id(wait) != 0)
        describe_row_request(edge, wait->request, trace);
    else
        read_relation_from_context(edge);
}

static void set_acquiring_step(WaitEdge *edge, const Step *step, const ObservedWait *observed)
{
    edge->acquired_by = g_strdup(step->sql);
    edge->acquired_location = format_step_location(step);
    edge->is_acquired_by_current = make_tristate(step == observed->waiting_holder);
}

static bool waiter_holds_object(const ObservedWait *observed, const HeldLocks *locks)
{
    const Operation *own_lock =
        held_locks_find_conflict(locks, lock_wait_get_object_id(observed->wait), observed->waiter->actor,
                                 LOCK_ACCESS_EXCLUSIVE, observed->wait->moment.position);

    return own_lock && own_lock != observed->wait->request && own_lock->step->pid == observed->waiter->pid;
}

static void describe_row_holder(WaitEdge *edge, const ObservedWait *observed, const Operation *held,
                                const HeldLocks *locks)
{
    bool is_row = held->lock.target == TARGET_ROW;
    RowLockMode held_mode = is_row ? row_lock_mode_from_tuple_lock(held->lock.mode) : ROW_LOCK_NONE;

    edge->row_mode = MAX(edge->row_mode, held_mode);
    edge->is_new_row = make_tristate(!is_row && !(held->lock.flags & REQUEST_IS_IMPLIED));
    /* The waiter's own weak lock is irrelevant if the holder's lock is exclusive. */
    edge->waiter_holds_weaker =
        make_tristate(is_row && held_mode <= ROW_LOCK_SHARE && waiter_holds_object(observed, locks));
}

static bool is_holder_queued(const ObservedWait *observed)
{
    const LockWait *holder_wait = observed->waiting_holder
                                      ? step_find_last_wait(observed->waiting_holder, observed->position)
                                      : nullptr;

    return holder_wait && lock_wait_get_object_id(holder_wait) == lock_wait_get_object_id(observed->wait);
}

const Operation *deadlock_describe_wait(WaitEdge *edge, const ObservedWait *observed, const Trace *trace,
                                        const HeldLocks *locks)
{
    const LockWait *wait = observed->wait;
    guint64 object_id = lock_wait_get_object_id(wait);

    describe_request(edge, wait, trace);
    /* A tuple lock is held by the first waiter for the row, and only while it waits. */
    if (edge->kind == WAIT_ON_TUPLE && observed->waiting_holder)
        set_acquiring_step(edge, observed->waiting_holder, observed);
    if (edge->kind == WAIT_ON_TUPLE || object_id == 0)
        return nullptr;

    bool is_for_row = edge->kind == WAIT_ON_TRANSACTION;
    const Operation *held =
        held_locks_find_conflict(locks, object_id, observed->holder,
                                 is_for_row ? wait->request->lock.mode : wait->mode, observed->position);

    if (!is_for_row) {
        edge->waiter_holds_weaker = make_tristate(waiter_holds_object(observed, locks));
        edge->is_only_queued = held                         ? TRISTATE_NO
                               : is_holder_queued(observed) ? TRISTATE_YES
                                                            : TRISTATE_UNKNOWN;
    }
    if (!held)
        return nullptr;
    if (is_for_row)
        describe_row_holder(edge, observed, held, locks);
    set_acquiring_step(edge, held->step, observed);
    edge->acquired_via = g_strdup(held->origin);
    return held;
}

GArray *deadlock_get_waits(const Trace *trace, const Step *victim)
{
    g_autoptr(GPtrArray) members = trace_get_deadlock_members(trace, victim);
    GArray *waits = g_array_new(FALSE, FALSE, sizeof(ObservedWait));
    int position = step_find_deadlock_wait(victim)->moment.position;

    for (guint i = 0; i < members->len; i++) {
        const Step *waiter = members->pdata[i];
        const Step *holder = members->pdata[(i + 1) % members->len];
        ObservedWait observed = {waiter, step_find_last_wait(waiter, position), holder->actor, position,
                                 holder};

        g_array_append_val(waits, observed);
    }
    return waits;
}

void deadlock_build_cycle(Finding *finding, const Scenario *scenario)
{
    g_assert(finding->violation.kind == FINDING_DEADLOCK && !finding->graph);

    g_autoptr(GArray) waits = deadlock_get_waits(finding->trace, finding->violation.step);
    g_autoptr(HeldLocks) locks = held_locks_new(finding->trace);

    finding->graph = wait_graph_new();
    finding->cycle = g_ptr_array_new();
    for (guint i = 0; i < waits->len; i++) {
        const ObservedWait *observed = &g_array_index(waits, ObservedWait, i);
        const Step *waiter = observed->waiter;
        WaitEdge *edge = wait_graph_add_edge(finding->graph, waiter->pid, observed->waiting_holder->pid);
        const char *actor_name = scenario_get_actor_name(scenario, waiter->actor);

        edge->waiter->name = waiter->connection_number ? g_strdup_printf("%s (connection %d)", actor_name,
                                                                         waiter->connection_number)
                                                       : g_strdup(actor_name);
        edge->waiter->query = g_strdup(waiter->sql);
        edge->waiter->location = format_step_location(waiter);
        deadlock_describe_wait(edge, observed, finding->trace, locks);
        g_ptr_array_add(finding->cycle, edge);
    }
}
