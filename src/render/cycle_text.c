#include "render/cycle_text.h"

#include <string.h>

#include "base/text.h"
#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

constexpr int MIN_STATEMENT_COLUMNS = 30;
constexpr int LOCATION_COLUMNS = 10;
constexpr int MAX_PARAGRAPH_COLUMNS = 110;

void cycle_text_append_line(GString *out, const TextLayout *layout, const char *prefix,
                            const char *description, const char *statement, const char *location)
{
    g_autofree char *description_line = text_to_single_line(description, 0);
    g_autofree char *location_line = text_to_single_line(location ? location : "", 0);

    g_string_append_printf(out, "%*s", layout->indent, "");
    text_append_styled(out, layout->use_color && *prefix, STYLE_RED, prefix);
    g_string_append(out, description_line);
    if (statement) {
        int available_columns = layout->columns - layout->indent - (int)strlen(prefix) -
                                text_get_width(description_line) - text_get_width(location_line) - 3;
        g_autofree char *truncated =
            text_to_single_line(statement, MAX(available_columns, MIN_STATEMENT_COLUMNS));

        g_string_append(out, *description_line ? " " : "");
        text_append_styled(out, layout->use_color, STYLE_BOLD, truncated);
    }
    if (location) {
        g_string_append(out, "  ");
        text_append_styled(out, layout->use_color, STYLE_DIM, location_line);
    }
    g_string_append_c(out, '\n');
}

static void append_edge(GString *out, const GPtrArray *cycle, guint index, const TextLayout *layout)
{
    const WaitEdge *edge = cycle->pdata[index];
    g_autofree char *waiter = wait_format_node(edge->waiter),
                    *inner_statement = context_extract_user_statement(edge->context);
    g_autofree char *wait = wait_format_request(edge), *holder_text = wait_format_holder(edge);
    g_autofree char *heading =
        g_strconcat(waiter, cause_is_queued_waiter(cycle, index) ? " (only queued for the row)" : "",
                    edge->waiter->query ? " runs" : "", nullptr);
    const char *acquiring_statement = wait_get_acquiring_statement(edge);

    cycle_text_append_line(out, layout, index ? "|   " : "+-> ", heading, edge->waiter->query,
                           edge->waiter->location);
    cycle_text_append_line(out, layout, "|     ", wait, nullptr, nullptr);
    if (inner_statement)
        cycle_text_append_line(out, layout, "|     ", "in", inner_statement, nullptr);
    /* The description of an indirect lock (`acquired_via`) can leave no room for the statement on the same
     * line.
     */
    char *last_clause = edge->acquired_via ? g_strrstr(holder_text, ", ") : nullptr;
    bool needs_two_lines =
        last_clause &&
        (int)strlen(holder_text) + (acquiring_statement ? MIN_STATEMENT_COLUMNS + LOCATION_COLUMNS : 0) >
            layout->columns - layout->indent - 6;

    if (needs_two_lines) {
        last_clause[1] = '\0';
        cycle_text_append_line(out, layout, "|     ", holder_text, nullptr, nullptr);
    }
    cycle_text_append_line(out, layout, index + 1 < cycle->len ? "|     " : "+---- ",
                           needs_two_lines ? last_clause + 2 : holder_text, acquiring_statement,
                           acquiring_statement ? edge->acquired_location : nullptr);
}

void cycle_text_append(GString *out, const GPtrArray *cycle, const TextLayout *layout)
{
    for (guint i = 0; i < cycle->len; i++)
        append_edge(out, cycle, i, layout);
}

void cycle_text_append_paragraph(GString *out, const char *label, const char *text, const TextLayout *layout)
{
    g_autofree char *line = text_to_single_line(text, 0);
    g_auto(GStrv) tokens = g_strsplit(line, " ", 0);
    int margin = layout->indent + text_get_width(label), column = margin;

    g_string_append_printf(out, "%*s", layout->indent, "");
    if (*label)
        text_append_styled(out, layout->use_color, STYLE_BOLD, label);
    for (int i = 0; tokens[i]; i++) {
        int width = text_get_width(tokens[i]);

        if (i && column + 1 + width > MIN(layout->columns, MAX_PARAGRAPH_COLUMNS)) {
            g_string_append_printf(out, "\n%*s", margin, "");
            column = margin;
        } else if (i) {
            g_string_append_c(out, ' ');
            column++;
        }
        g_string_append(out, tokens[i]);
        column += width;
    }
    g_string_append_c(out, '\n');
}

void cycle_text_append_advice(GString *out, const Advice *advice, const TextLayout *layout)
{
    cycle_text_append_paragraph(out, "", advice->explanation, layout);
    cycle_text_append_paragraph(out, "Fix: ", advice->fix, layout);
    cycle_text_append_example(out, advice->example, layout);
}

void cycle_text_append_example(GString *out, const char *sql, const TextLayout *layout)
{
    g_auto(GStrv) lines = g_strsplit(sql ? sql : "", "\n", 0);

    for (int i = 0; lines[i]; i++) {
        g_string_append_printf(out, "%*s", layout->indent + 7, "");
        text_append_styled(out, layout->use_color, STYLE_GREEN, lines[i]);
        g_string_append_c(out, '\n');
    }
}
