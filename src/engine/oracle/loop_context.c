#include "engine/oracle/loop_context.h"

#include "base/hash.h"
#include "engine/oracle/history.h"

static bool is_temporary_ddl(const Step *step)
{
    return step->tag && g_str_has_prefix(step->tag, "CREATE") &&
           g_regex_match_simple("\\b(temp|temporary|pg_temp)\\b", step->sql, G_REGEX_CASELESS | G_REGEX_RAW,
                                0);
}

static bool changes_shared_catalog(const Step *step)
{
    return step->effects & EFFECT_CHANGES_CATALOG && !is_temporary_ddl(step);
}

/* Returns true if the actor read, before `head`, a table that another actor wrote. Any iteration may depend
 * on that read, so they are not independent of each other. */
static bool reads_contended_table_before(const Trace *trace, const Step *head)
{
    g_autoptr(GHashTable) relations = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_WRITE && operation->step->actor != head->actor)
            g_hash_table_add(relations, GUINT_TO_POINTER(operation->relation));
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];
        const Step *step = operation->step;

        if (step == head)
            break;
        if (step->actor == head->actor && operation->kind == OPERATION_READ &&
            (step->row_count > 0 || step->is_row_count_tested || !(step->effects & EFFECT_ATTEMPTS_WRITE)) &&
            !step->are_results_discarded &&
            g_hash_table_contains(relations, GUINT_TO_POINTER(operation->relation)))
            return true;
    }
    return false;
}

/* Returns true if the script has stored a result before `head`, and another actor changes what no scan shows:
 * the catalog, or the state of a sequence. */
static bool may_have_stale_untraced_input(const Trace *trace, const Step *head)
{
    bool is_before_head = true;
    bool has_result = false;
    bool has_untraced_change = false;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        is_before_head &= step != head;
        has_result |= is_before_head && step->actor == head->actor && step->result_bit;
        has_untraced_change |= step->actor != head->actor &&
                               (changes_shared_catalog(step) || step->effects & EFFECT_USES_SEQUENCE_STATE);
    }
    return has_result && has_untraced_change;
}

/* Returns true if a script changes a setting, prepares a statement or creates a temporary object between
 * `head` and `last_head`, in a way that it had not done before. Equal statements can then differ in their
 * meaning. */
static bool redefines_session(const Trace *trace, const Step *head, const Step *last_head)
{
    g_autoptr(GHashTable) earlier_texts = g_hash_table_new(g_str_hash, g_str_equal);
    bool is_in_loop = false;

    for (guint i = 0; !head->startup_settings && trace->steps->pdata[i] != last_head; i++) {
        const Step *step = trace->steps->pdata[i];

        is_in_loop |= step == head;
        if (step->actor == head->actor && step->block_after != BLOCK_OPEN &&
            (g_strcmp0(step->tag, "SET") == 0 || g_strcmp0(step->tag, "RESET") == 0 ||
             g_strcmp0(step->tag, "DISCARD ALL") == 0 || g_strcmp0(step->tag, "PREPARE") == 0 ||
             is_temporary_ddl(step) ||
             (step_is_session_local(step) && step->sql && strcasestr(step->sql, "set_config"))) &&
            g_hash_table_add(earlier_texts, step->sql) && is_in_loop)
            return true;
    }
    return false;
}

/* Returns the actors that use shared data, and never send the loop's first statement. */
static ActorSet find_outside_actors(const Trace *trace, LoopHead head)
{
    ActorSet actors = 0;
    ActorSet looping_actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step_is_session_local(step) || looping_actors & ACTOR_BIT(step->actor))
            continue;
        actors |= ACTOR_BIT(step->actor);
        looping_actors |= loop_head_matches(head, step->sql) ? ACTOR_BIT(step->actor) : 0;
    }
    return actors & ~looping_actors;
}

/* Returns true if the actor changes the catalog both before `head` and after `last_head`. */
static bool is_enclosed_by_ddl(const Trace *trace, const Step *head, const Step *last_head)
{
    bool has_earlier_ddl = false;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != head->actor || !changes_shared_catalog(step))
            continue;
        if (step->first_move > last_head->first_move)
            return has_earlier_ddl;
        has_earlier_ddl |= step->first_move < head->first_move;
    }
    return false;
}

/* Returns true if another actor reads a write of this one that precedes `head`, and that is incomplete until
 * after `last_head`. For `observers`, the actors that do not run the loop, that is so if the actor then
 * writes the same row, or any table that the loop does not write. Workers that run the same loop may take
 * turns, unless one has a plain read of a row that the other writes at both ends, as it would a flag that
 * marks the whole loop as running. */
static bool is_enclosed_by_writes(const Trace *trace, const Step *head, const Step *last_head,
                                  ActorSet observers)
{
    g_autoptr(GPtrArray) earlier_writes = g_ptr_array_new();
    g_autoptr(GHashTable) loop_relations = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) loop_rows = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) later_rows = g_hash_table_new(nullptr, nullptr);
    bool has_later_relation = false;

    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *write = trace->operations->pdata[i];
        gpointer relation = GUINT_TO_POINTER(write->relation);
        bool is_in_loop = write->step->first_move < last_head->first_move;

        if ((write->kind != OPERATION_WRITE && write->kind != OPERATION_WRITE_QUERY) ||
            write->step->actor != head->actor)
            continue;
        if (write->kind == OPERATION_WRITE && write->step->transaction_end_move < head->first_move)
            g_ptr_array_add(earlier_writes, write);
        else if (write->kind == OPERATION_WRITE)
            g_hash_table_add(is_in_loop ? loop_rows : later_rows, HASH_KEY(write->object));
        if (!is_in_loop)
            has_later_relation |= !g_hash_table_contains(loop_relations, relation);
        else if (write->step->first_move >= head->first_move)
            g_hash_table_add(loop_relations, relation);
    }
    for (guint i = 0; i < earlier_writes->len; i++) {
        const Operation *write = earlier_writes->pdata[i];
        bool is_rewritten = g_hash_table_contains(later_rows, HASH_KEY(write->object)) &&
                            !g_hash_table_contains(loop_rows, HASH_KEY(write->object));

        for (guint j = 0; (is_rewritten || (observers && has_later_relation)) && j < trace->operations->len;
             j++) {
            const Operation *read = trace->operations->pdata[j];

            if (read->kind == OPERATION_READ && read->step->actor != head->actor &&
                (observers & ACTOR_BIT(read->step->actor) ||
                 (is_rewritten && !(read->read.predicate->flags & READ_LOCKS_ROWS))) &&
                read_overlaps_write(read, write))
                return true;
        }
    }
    return false;
}

/* Returns true if the work before and after the loop is one operation, whose intermediate state another actor
 * can see. */
static bool is_enclosed(const Trace *trace, LoopHead loop, const Step *head, const Step *last_head)
{
    ActorSet observers = find_outside_actors(trace, loop);

    return is_enclosed_by_writes(trace, head, last_head, observers) ||
           (observers && is_enclosed_by_ddl(trace, head, last_head));
}

bool loop_context_joins_iterations(const Trace *trace, LoopHead loop, const Step *head, const Step *last_head)
{
    return reads_contended_table_before(trace, head) || may_have_stale_untraced_input(trace, head) ||
           redefines_session(trace, head, last_head) || is_enclosed(trace, loop, head, last_head);
}

bool loop_context_has_outside_conflict(const Trace *trace, LoopHead loop, const Step *step)
{
    ActorSet observers = find_outside_actors(trace, loop);

    for (guint i = 0; observers && i < trace->operations->len; i++) {
        const Operation *own = trace->operations->pdata[i];

        for (guint j = 0; own->step == step && j < trace->operations->len; j++) {
            const Operation *other = trace->operations->pdata[j];
            const Operation *read = own->kind == OPERATION_READ ? own : other;
            const Operation *write = own->kind == OPERATION_READ ? other : own;

            if (observers & ACTOR_BIT(other->step->actor) && read->kind == OPERATION_READ &&
                write->kind == OPERATION_WRITE && read_overlaps_write(read, write))
                return true;
        }
    }
    return false;
}
