#include "command/logs/parse/envelope.h"

constexpr int MAX_HEADER_LENGTH = 160;

static void add_stream(LogLine *line, Slice name, Slice rest)
{
    line->stream = slice_hash(line->stream ? line->stream : HASH_START, name);
    line->text = rest;
}

/* "db-1  | " */
static void unwrap_compose(LogLine *line)
{
    Slice rest = line->text, name = {rest.start, rest.start};

    while (name.end < rest.end && (g_ascii_isalnum(*name.end) || (*name.end && strchr("_-.@", *name.end))))
        name.end++;
    for (rest.start = name.end; slice_skip(&rest, " ");)
        continue;
    if (!g_ascii_isalpha(slice_peek(name)) || rest.start == name.end || !slice_skip(&rest, "|"))
        return;
    slice_skip(&rest, " ");
    add_stream(line, name, rest);
}

/* "    12\t", as cat -n numbers lines */
static void unwrap_line_number(LogLine *line)
{
    Slice rest = line->text;

    while (slice_skip(&rest, " "))
        continue;
    if (slice_consume_number(&rest) > 0 && rest.start - line->text.start >= 6 && slice_skip(&rest, "\t"))
        line->text = rest;
}

/* "[pod/db-0/postgres] " */
static void unwrap_kubectl(LogLine *line)
{
    const char *end = slice_starts_with(line->text, "[pod/") ? slice_find(line->text, "] ") : nullptr;

    if (end)
        add_stream(line, (Slice){line->text.start, end}, (Slice){end + 2, line->text.end});
}

/* "2027-01-04T17:54:10.744Z ", and after it a container runtime's "stderr F " */
static void unwrap_timestamp(LogLine *line)
{
    Slice rest = line->text;
    LogTime time;

    if (slice_length(rest) < 20 || rest.start[10] != 'T' || !log_time_consume(&rest, &time) ||
        !(slice_skip(&rest, " ") || slice_skip(&rest, "\t")))
        return;
    line->text = rest;

    Slice name = slice_head(rest, strlen("stderr"));
    if (!slice_skip(&rest, "stderr ") && !slice_skip(&rest, "stdout "))
        return;
    line->is_partial = slice_skip(&rest, "P");
    slice_skip(&rest, "F");
    slice_skip(&rest, " ");
    add_stream(line, name, rest);
}

/* Consumes "[7-2] ", or "[2] " from a server without sequence numbers. Returns the part number, or 0. */
static gint64 consume_part_number(Slice *text)
{
    Slice rest = *text;
    gint64 part = slice_skip(&rest, "[") ? slice_consume_number(&rest) : -1;

    if (part >= 0 && slice_skip(&rest, "-"))
        part = slice_consume_number(&rest);
    else if (part > 99)
        return 0;
    if (part < 0 || !slice_skip(&rest, "]"))
        return 0;
    slice_skip(&rest, " ");
    *text = rest;
    return part;
}

/* "... db1 postgres[4711]: [7-2] ", "app[postgres.4711]: [DATABASE] [7-2] ", or the same with no part. */
static void unwrap_syslog(LogLine *line)
{
    Slice header = slice_head(line->text, MAX_HEADER_LENGTH);
    const char *opening = slice_find_byte(header, '[');
    const char *closing = opening ? slice_find_byte((Slice){opening, header.end}, ']') : nullptr;

    if (!closing || opening == header.start || !g_ascii_isalnum(opening[-1]) ||
        g_ascii_isspace(*header.start) || slice_find((Slice){header.start, opening}, ":  "))
        return;

    Slice rest = {closing, line->text.end};
    if (!slice_skip(&rest, "]: "))
        return;

    const char *tag_end = slice_find(slice_head(rest, 64), "] [");
    if (tag_end && *rest.start == '[' && g_ascii_isalpha(rest.start[1]))
        rest.start = tag_end + 2;

    Slice message = rest;
    gint64 part = consume_part_number(&message);
    /* After a journal header, "[87] " is the server's own log_line_prefix, and a severity label follows
     * it. */
    bool is_server_prefix = !slice_find_byte((Slice){rest.start, message.start}, '-') && part > 1 &&
                            !slice_starts_with(message, "#011") && slice_peek(message) != '\t';
    line->is_continuation = part > 1 && !is_server_prefix;
    add_stream(line, (Slice){opening, closing}, is_server_prefix ? rest : message);
}

LogLine envelope_unwrap(Slice raw, Position position)
{
    slice_skip(&raw, "\xef\xbb\xbf");
    while (raw.start < raw.end && !*raw.start)
        raw.start++;

    LogLine line = {.raw = raw, .text = raw, .position = position};

    unwrap_line_number(&line);
    unwrap_compose(&line);
    unwrap_kubectl(&line);
    unwrap_timestamp(&line);
    if (slice_peek(line.text) != '{')
        unwrap_syslog(&line);
    return line;
}

GString *envelope_strip_colors(Slice line)
{
    GString *plain = slice_find_byte(line, '\033') ? g_string_sized_new(slice_length(line)) : nullptr;

    while (plain && line.start < line.end) {
        Slice rest = line;
        bool is_escape = slice_skip(&rest, "\033[");

        while (is_escape && (g_ascii_isdigit(slice_peek(rest)) || slice_peek(rest) == ';'))
            rest.start++;
        if (is_escape && (slice_skip(&rest, "m") || slice_skip(&rest, "K")))
            line = rest;
        else
            g_string_append_c(plain, *line.start++);
    }
    return plain;
}
