#include "render/cycle_html.h"

#include "base/text.h"
#include "render/html.h"
#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

/* These must match the coordinates in data/html/cycle.html. */
constexpr int EDGE_HEIGHT = 116;
constexpr int LINE_COLUMNS = 92;

/* Draws edge `index` of `cycle`. The template calls that part of the drawing a "step". */
static void append_edge_drawing(GString *out, const GPtrArray *cycle, guint index)
{
    const WaitEdge *edge = cycle->pdata[index];
    g_autofree char *waiter = wait_format_node(edge->waiter);
    g_autofree char *wait = wait_format_request(edge), *holder_text = wait_format_holder(edge);
    g_autofree char *holder_line = g_strjoin(" ", holder_text, wait_get_acquiring_statement(edge), nullptr);
    g_autofree char *short_waiter = text_to_single_line(waiter, LINE_COLUMNS / 2);
    g_autofree char *short_query =
        text_to_single_line(edge->waiter->query ? edge->waiter->query : "", LINE_COLUMNS);
    g_autofree char *short_wait = text_to_single_line(wait, LINE_COLUMNS);
    g_autofree char *short_holder_line = text_to_single_line(holder_line, LINE_COLUMNS);

    html_append(out, "cycle", "step",
                TEMPLATE_VALUES("y", HTML_NUMBER(index * EDGE_HEIGHT), "waiter", short_waiter, "bystander",
                                cause_is_queued_waiter(cycle, index) ? "yes" : nullptr, "query", short_query,
                                "wait", short_wait, "held", short_holder_line, "more",
                                index + 1 < cycle->len ? "yes" : nullptr));
}

static void append_wait(GString *out, const WaitEdge *edge)
{
    g_autofree char *waiter = wait_format_node(edge->waiter),
                    *inner_statement = context_extract_user_statement(edge->context);
    g_autofree char *wait = wait_format_request(edge), *holder_text = wait_format_holder(edge);
    const char *acquiring_statement = wait_get_acquiring_statement(edge);

    html_append(out, "cycle", "wait",
                TEMPLATE_VALUES("waiter", waiter, "query", edge->waiter->query, "location",
                                edge->waiter->location, "wait", wait, "inner", inner_statement, "hold",
                                holder_text, "taken_by", acquiring_statement, "taken_at",
                                acquiring_statement ? edge->acquired_location : nullptr));
}

void cycle_html_append(GString *out, const GPtrArray *cycle)
{
    g_autoptr(GString) steps = g_string_new(nullptr), waits = g_string_new(nullptr);

    if (!cycle->len)
        return;
    for (guint i = 0; i < cycle->len; i++) {
        append_edge_drawing(steps, cycle, i);
        append_wait(waits, cycle->pdata[i]);
    }
    html_append(out, "cycle", "cycle",
                TEMPLATE_VALUES("count", HTML_NUMBER(cycle->len), "bottom",
                                HTML_NUMBER(cycle->len * EDGE_HEIGHT - 4), "height",
                                HTML_NUMBER(cycle->len * EDGE_HEIGHT + 2), "steps", steps->str, "waits",
                                waits->str));
}

void cycle_html_append_advice(GString *out, const Advice *advice)
{
    html_append(
        out, "cycle", "advice",
        TEMPLATE_VALUES("explanation", advice->explanation, "fix", advice->fix, "example", advice->example));
}
