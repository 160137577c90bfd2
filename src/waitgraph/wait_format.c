#include "waitgraph/wait_format.h"

#include "waitgraph/cause.h"

char *wait_format_node(const WaitNode *node)
{
    if (node->name)
        return g_strdup(node->name);
    return node->pid ? g_strdup_printf("process %d", node->pid) : g_strdup("another process");
}

static char *format_row(const WaitEdge *edge)
{
    const char *row = edge->object ? edge->object : edge->address;
    const char *noun = cause_waits_for_key(edge) ? "key" : "row";

    if (edge->index)
        return g_strdup_printf("a key in index %s", edge->index);
    if (!edge->relation)
        return g_strdup_printf("a %s", noun);
    if (!row)
        return g_strdup_printf("a %s of %s", noun, edge->relation);
    if (*row == '(')
        return g_strdup_printf("%s %s of %s", noun, row, edge->relation);
    return g_strdup_printf("%s %s(%s)", noun, edge->relation, row);
}

char *wait_format_lock(const WaitEdge *edge)
{
    const char *mode = lock_mode_get_name(edge->mode);

    switch (edge->kind) {
    case WAIT_ON_TRANSACTION:
    case WAIT_ON_TUPLE:
        return format_row(edge);
    case WAIT_ON_RELATION:
        if (edge->relation)
            return g_strdup_printf("%s on table %s", mode, edge->relation);
        return g_strdup_printf("%s on %s", mode, edge->object ? edge->object : "a table");
    case WAIT_ON_ADVISORY:
        return edge->object ? g_strconcat("advisory lock ", edge->object, nullptr)
                            : g_strdup("an advisory lock");
    case WAIT_ON_VIRTUAL_TRANSACTION:
        return g_strdup("the end of a transaction");
    default:
        if (!edge->mode && !edge->object)
            return g_strdup("a lock");
        return edge->object ? g_strdup_printf("%s on %s", mode, edge->object) : g_strdup(mode);
    }
}

const char *wait_get_holder_phrase(const WaitEdge *edge)
{
    if (edge->kind == WAIT_ON_VIRTUAL_TRANSACTION)
        return "kept open by";
    return edge->is_only_queued == TRISTATE_YES || edge->kind == WAIT_ON_TUPLE ? "queued behind" : "held by";
}

static const char *format_via(const char *via)
{
    return g_str_equal(via, WAIT_VIA_FOREIGN_KEY) ? "a " WAIT_VIA_FOREIGN_KEY : via;
}

char *wait_format_request(const WaitEdge *edge)
{
    g_autofree char *lock = wait_format_lock(edge);

    return g_strconcat(
        "waits for ", lock, edge->via ? ", through " : "", edge->via ? format_via(edge->via) : "",
        edge->waiter_holds_weaker == TRISTATE_YES ? ", on which it has a weaker lock" : "", nullptr);
}

char *wait_format_holder(const WaitEdge *edge)
{
    g_autofree char *holder = wait_format_node(edge->holder);
    GString *text = g_string_new(nullptr);

    g_string_printf(text, "%s %s", wait_get_holder_phrase(edge), holder);
    if (edge->acquired_via)
        g_string_append_printf(text, ", through %s,", format_via(edge->acquired_via));
    if (wait_get_acquiring_statement(edge))
        g_string_append(text, edge->is_acquisition_inferred ? " probably since" : " since");
    else if (edge->is_acquired_by_current == TRISTATE_YES)
        g_string_append(text, " since earlier in the statement that it still runs");
    return g_string_free(text, FALSE);
}

const char *wait_get_acquiring_statement(const WaitEdge *edge)
{
    return edge->is_acquired_by_current == TRISTATE_YES ? nullptr : edge->acquired_by;
}

const char *wait_get_kind_name(WaitKind kind)
{
    static const char *const names[] = {
        [WAIT_ON_OTHER] = "other",       [WAIT_ON_TRANSACTION] = "transaction",
        [WAIT_ON_TUPLE] = "tuple",       [WAIT_ON_RELATION] = "relation",
        [WAIT_ON_ADVISORY] = "advisory", [WAIT_ON_VIRTUAL_TRANSACTION] = "virtual_transaction",
    };

    return names[kind];
}

char *wait_format_advisory_key(guint64 key, guint argument_count)
{
    if (argument_count == 2)
        return g_strdup_printf("%d, %d", (gint32)(key >> 32), (gint32)key);
    return g_strdup_printf("%" G_GINT64_FORMAT, (gint64)key);
}
