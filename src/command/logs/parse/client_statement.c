#include "command/logs/parse/client_statement.h"

#include "command/logs/parse/embedded_sql.h"
#include "command/logs/parse/envelope.h"
#include "command/logs/parse/message.h"
#include "waitgraph/statement_locks.h"

/* Distances are in lines between the statement and the error. Stack frames do not count. */
constexpr int MAX_DISTANCE = 6;
constexpr int MAX_DISTANCE_WITH_SAME_TABLE = 40;
constexpr int MAX_LABEL_LENGTH = 64;

typedef struct {
    LoggedContext context;
    bool waits_for_row;
    char *sql; /* the best statement so far, or nullptr */
    int distance;
} StatementSearch;

/* A line with its own time is another record of the log, which may come from another thread. After the error,
 * such a line counts as more than MAX_DISTANCE. */
static int measure_distance(Slice text, bool is_after_error)
{
    int distance = 0;

    for (const char *newline; (newline = slice_find_byte(text, '\n'));) {
        text.start = newline + 1;

        Slice head = slice_head(text, MAX_LABEL_LENGTH);
        if (g_ascii_isspace(slice_peek(text)) || slice_starts_with(text, "at ") || slice_peek(text) == '#')
            continue;
        distance +=
            is_after_error && log_time_find(slice_consume_line(&head)).local_ms ? MAX_DISTANCE + 1 : 1;
    }
    return distance;
}

/* Returns true if the server's own text introduces the statement at `start`: as that of a routine in the
 * CONTEXT, or that of a process in the DETAIL. */
static bool is_quoted_by_server(Slice text, const char *start)
{
    Slice before = slice_trim((Slice){start - MIN(start - text.start, MAX_LABEL_LENGTH), start});
    MessageMatch match;

    if (catalog_search(MESSAGE_PROCESS_STATEMENT, MESSAGE_PROCESS_STATEMENT, before, &match) != MESSAGE_NONE)
        return true;
    for (const Translation *translation = catalog_get_translations(MESSAGE_INNER_STATEMENT);
         translation->format; translation++) {
        if (memmem(before.start, slice_length(before), translation->format,
                   strcspn(translation->format, "%")))
            return true;
    }
    return false;
}

/* Returns the maximum distance at which `sql` is accepted. It is greatest if `sql` names the table in the
 * error's CONTEXT, and 0 if the error contradicts it. */
static int get_max_distance(const StatementSearch *search, const char *sql)
{
    const LoggedContext *context = &search->context;
    g_auto(StatementLocks) locks = statement_locks_infer(sql, context->relation);

    if (search->waits_for_row && locks.verb == VERB_SELECT && locks.table && !locks.row_lock &&
        !context->function)
        return 0;
    if (!context->relation)
        return MAX_DISTANCE;

    /* The name of an index or a partition usually contains that of its table. */
    if (strcasestr(sql, context->relation) || (locks.table && strstr(context->relation, locks.table)))
        return MAX_DISTANCE_WITH_SAME_TABLE;
    return context->function || strstr(context->english, "SQL statement") ||
                   g_str_has_prefix(context->english, "while inserting index")
               ? MAX_DISTANCE
               : 0;
}

/* Takes ownership of `sql`. */
static void keep_nearest_statement(StatementSearch *search, char *sql, int distance, bool wins_tie)
{
    if (*sql && (!search->sql || distance < search->distance + wins_tie) &&
        distance <= get_max_distance(search, sql)) {
        g_free(search->sql);
        search->sql = sql;
        search->distance = distance;
    } else {
        g_free(sql);
    }
}

/* With `is_after_error`, `text` is one field of the error. Otherwise it is the text before the error. */
static void search_text(StatementSearch *search, Slice text, bool is_after_error)
{
    int distance = is_after_error ? 0 : measure_distance(text, false);

    for (const char *start; (start = embedded_sql_find_start(text));) {
        const char *previous_end = text.start;
        bool is_excluded = is_quoted_by_server(text, start);
        char *sql = embedded_sql_consume(&text, start);

        if (is_after_error)
            distance += measure_distance((Slice){previous_end, start}, true);
        else
            distance -= measure_distance((Slice){previous_end, text.start}, false);
        if (is_excluded)
            g_free(sql);
        else
            keep_nearest_statement(search, sql, MAX(distance, 0), !is_after_error);
    }
}

static void append_unwrapped_lines(GString *output, Slice lines)
{
    while (lines.start < lines.end) {
        Slice raw = slice_consume_line(&lines);
        g_autoptr(GString) plain = envelope_strip_colors(raw);
        Slice text = envelope_unwrap(plain ? slice_from_string(plain->str) : raw, (Position){0}).text;

        g_string_append_len(output, text.start, (gssize)slice_length(text));
        if (lines.start[-1] == '\n')
            g_string_append_c(output, '\n');
    }
}

void client_statement_attach(LogEntry *entry)
{
    g_autoptr(GString) before = g_string_new(nullptr), error_text = g_string_new(nullptr);
    Slice text = entry_join_fields(entry, error_text);
    StatementSearch search = {.context = message_parse_context(text)};

    search.waits_for_row = search.context.relation || slice_find(text, "ShareLock on transaction");
    append_unwrapped_lines(before, entry_get_field(entry, FIELD_PRECEDING_LINES));
    append_unwrapped_lines(before, entry_get_field(entry, FIELD_PREFIX));
    search_text(&search, slice_from_gstring(before), false);
    for (Field field = FIELD_MESSAGE; field <= FIELD_HINT; field++)
        search_text(&search, entry_get_field(entry, field), true);
    if (search.sql)
        entry_append(entry, FIELD_NEARBY_STATEMENT, slice_from_string(search.sql));
    g_free(search.sql);
    logged_context_clear(&search.context);
}
