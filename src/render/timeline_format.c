#include "render/timeline_format.h"

#include "base/text.h"
#include "sql/lexer.h"

constexpr int MIN_COLUMNS = 16;
#define CLAUSE_KEYWORDS "from where set values returning order group for on join"

char *timeline_shorten_location(const char *location, const Scenario *scenario)
{
    const char *colon = location ? strrchr(location, ':') : nullptr;
    g_autofree char *file = colon ? g_strndup(location, colon - location) : nullptr;

    if (file && g_strcmp0(file, scenario->path) == 0)
        return g_strconcat("line ", colon + 1, nullptr);
    return location ? g_path_get_basename(location) : nullptr;
}

GPtrArray *timeline_copy_cycle_for_display(WaitGraph *graph, const GPtrArray *cycle, const Scenario *scenario)
{
    GPtrArray *copies = g_ptr_array_new();

    for (guint i = 0; i < cycle->len; i++) {
        const WaitEdge *edge = cycle->pdata[i];
        WaitEdge *copy = wait_graph_add_edge(graph, edge->waiter->pid, edge->holder->pid);
        WaitNode *waiter = copy->waiter, *holder = copy->holder;
        char **string_fields[] = {&copy->relation, &copy->object,      &copy->address,     &copy->context,
                                  &copy->via,      &copy->acquired_by, &copy->acquired_via};

        *copy = *edge;
        copy->waiter = waiter;
        copy->holder = holder;
        for (guint j = 0; j < G_N_ELEMENTS(string_fields); j++)
            *string_fields[j] = g_strdup(*string_fields[j]);
        copy->acquired_location = timeline_shorten_location(edge->acquired_location, scenario);
        waiter->name = g_strdup(edge->waiter->name);
        waiter->query = g_strdup(edge->waiter->query);
        waiter->location = timeline_shorten_location(edge->waiter->location, scenario);
        g_ptr_array_add(copies, copy);
    }
    return copies;
}

static bool starts_clause(const char *text)
{
    SqlToken token = sql_scan_token(text, text + strcspn(text, " "));

    return g_ascii_isupper(*text) && sql_token_in(&token, CLAUSE_KEYWORDS);
}

/* Returns where to break `text`: before a SQL clause if the line is then more than half full, else at a
 * space, else at the last character that fits. */
static const char *find_line_break(const char *text, int columns)
{
    const char *clause = nullptr, *space = nullptr;
    const char *position = text;

    for (int width = 0; *position; position = g_utf8_next_char(position)) {
        char character[8] = {};

        space = *position == ' ' && width > columns / 4 ? position : space;
        clause = *position == ' ' && width > columns / 2 && starts_clause(position + 1) ? position : clause;
        width += text_get_width(g_utf8_strncpy(character, position, 1));
        if (width > columns)
            return clause ? clause : space ? space : position;
    }
    return position;
}

GStrv timeline_wrap_text(const char *text, int columns, int max_lines)
{
    g_autofree char *single_line = text_to_single_line(text, 0);
    GPtrArray *lines = g_ptr_array_new();

    columns = MAX(columns, MIN_COLUMNS);
    for (const char *position = single_line; *position || lines->len == 0; position += *position == ' ') {
        const char *end = find_line_break(position, columns);

        if ((int)lines->len + 1 == max_lines) {
            g_ptr_array_add(lines, text_to_single_line(position, columns));
            break;
        }
        g_ptr_array_add(lines, g_strndup(position, end - position));
        position = end;
    }
    g_ptr_array_add(lines, nullptr);
    return (GStrv)g_ptr_array_free(lines, FALSE);
}
