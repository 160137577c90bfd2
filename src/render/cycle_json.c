#include "render/cycle_json.h"

#include "waitgraph/wait_format.h"

static void set_tristate(json_object *object, const char *key, Tristate value)
{
    json_object_object_add(object, key, value ? json_object_new_boolean(value == TRISTATE_YES) : nullptr);
}

static void set_pid(json_object *object, const char *key, int pid)
{
    json_object_object_add(object, key, pid > 0 ? json_object_new_int(pid) : nullptr);
}

static json_object *edge_to_json(const WaitEdge *edge, bool is_queued_waiter)
{
    json_object *object = json_object_new_object();
    g_autofree char *waiter = wait_format_node(edge->waiter), *holder = wait_format_node(edge->holder);
    g_autofree char *lock = wait_format_lock(edge);

    json_set_text(object, "waiter", waiter);
    set_pid(object, "waiter_pid", edge->waiter->pid);
    json_set_text(object, "query", edge->waiter->query);
    json_set_text(object, "place", edge->waiter->location);
    json_set_text(object, "waits_for", lock);
    json_set_text(object, "lock_type", wait_get_kind_name(edge->kind));
    json_set_text(object, "mode", edge->mode ? lock_mode_get_name(edge->mode) : nullptr);
    json_set_text(object, "relation", edge->relation);
    json_set_text(object, "object", edge->object ? edge->object : edge->address);
    json_set_text(object, "via", edge->via);
    set_tristate(object, "holds_weaker", edge->waiter_holds_weaker);
    set_tristate(object, "bystander", is_queued_waiter ? TRISTATE_YES : TRISTATE_NO);
    json_set_text(object, "holder", holder);
    set_pid(object, "holder_pid", edge->holder->pid);
    set_tristate(object, "only_queued", edge->is_only_queued);
    json_set_text(object, "taken_by", edge->acquired_by);
    json_set_text(object, "taken_at", edge->acquired_location);
    json_set_text(object, "taken_via", edge->acquired_via);
    set_tristate(object, "taken_by_current", edge->is_acquired_by_current);
    return object;
}

json_object *cycle_to_json(const GPtrArray *cycle)
{
    json_object *edges = json_object_new_array();

    for (guint i = 0; i < cycle->len; i++)
        json_object_array_add(edges, edge_to_json(cycle->pdata[i], cause_is_queued_waiter(cycle, i)));
    return edges;
}

void cycle_json_set_advice(json_object *object, const Advice *advice)
{
    json_set_text(object, "explanation", advice->explanation);
    json_set_text(object, "fix", advice->fix);
    json_set_text(object, "fix_sql", advice->example);
}

void cycle_json_set_diagnosis(json_object *object, const GPtrArray *cycle, const Diagnosis *diagnosis)
{
    g_auto(Advice) advice = advice_build_for_cycle(cycle, diagnosis);

    json_set_text(object, "cause", cause_get_name(diagnosis->cause));
    json_set_text(object, "confidence", cause_get_confidence_name(diagnosis->confidence));
    json_set_text(object, "evidence", diagnosis->evidence);
    json_set_text(object, "title", advice_get_title(cycle, diagnosis->cause));
    cycle_json_set_advice(object, &advice);
    json_object_object_add(object, "cycle", cycle_to_json(cycle));
}
