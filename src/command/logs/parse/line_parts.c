#include "command/logs/parse/line_parts.h"

#include "command/logs/parse/prefix.h"

constexpr int MAX_PREFIX_LENGTH = 1024;
constexpr int MAX_ENVELOPE_LENGTH = 256;

/* The number of spaces to which an editor and a terminal expand a tab. */
constexpr int EDITOR_TAB_WIDTH = 4;
constexpr int TERMINAL_TAB_WIDTH = 8;

static bool contains_any(Slice text, const char *const *needles)
{
    g_autofree char *lower = g_ascii_strdown(text.start, (gssize)slice_length(text));

    for (; *needles; needles++) {
        if (strstr(lower, *needles))
            return true;
    }
    return false;
}

/* Returns true if the text `before` ends inside a string literal of an SQL statement. */
static bool ends_inside_sql(Slice before)
{
    static const char *const verbs[] = {"insert into ", "update ", "select ",
                                        "delete from ", "values",  nullptr};
    const char *first_quote = slice_find_byte(before, '\'');
    bool is_in_literal = false;

    /* An apostrophe, as in "user's", opens no literal. */
    for (const char *cursor = first_quote; cursor && cursor < before.end; cursor++)
        is_in_literal ^= *cursor == '\'' && (is_in_literal || cursor - before.start < 2 ||
                                             !g_ascii_isalpha(cursor[-1]) || !g_ascii_isalpha(cursor[-2]));
    return is_in_literal && contains_any((Slice){before.start, first_quote}, verbs);
}

static Slice consume_sqlstate(Slice *message)
{
    Slice sqlstate = slice_head(*message, 5);

    if (slice_length(*message) == 5 && slice_starts_with(sqlstate, "40P01"))
        return sqlstate; /* all that psql prints with VERBOSITY sqlstate */
    if (slice_length(*message) < 7 || memcmp(sqlstate.end, ": ", 2) != 0 ||
        !g_ascii_isalnum(sqlstate.start[0]) || !g_ascii_isdigit(sqlstate.start[4]))
        return slice_from_string("");
    message->start += 7;
    return sqlstate;
}

/* A single space after the label means pasted text that lost the second one, or another program's log.
 * A known message distinguishes them, or the label LOG after a time and a pid. */
static bool is_server_message(const LineParts *parts)
{
    MessageMatch match;

    return parts->has_server_spacing || !line_parts_is_entry_start(parts) ||
           catalog_match_prefix(MESSAGE_DEADLOCK, MESSAGE_TIMED_BIND, parts->message, &match) !=
               MESSAGE_NONE ||
           (parts->label == MESSAGE_LOG_LABEL && prefix_find_pid(parts->prefix) &&
            log_time_find(parts->prefix).local_ms);
}

LineParts line_parts_split(Slice text)
{
    Slice head = slice_head(text, MAX_PREFIX_LENGTH);

    for (const char *colon; (colon = slice_find_byte(head, ':')); head.start = colon + 1) {
        Slice rest = {colon + 1, text.end};
        const Translation *label = slice_peek(rest) == ' ' || slice_peek(rest) == '\xc2'
                                       ? catalog_match_label_suffix((Slice){text.start, colon})
                                       : nullptr;
        int spaces = 0;

        if (!label)
            continue;
        while (slice_skip(&rest, " ") || slice_skip(&rest, "\xc2\xa0"))
            spaces++;

        LineParts parts = {label->kind, spaces == 2, {text.start, colon - strlen(label->format)}, {0}, rest};
        if (label->kind == MESSAGE_STATEMENT_LABEL || label->kind == MESSAGE_CONTEXT_LABEL)
            parts.sqlstate = slice_from_string("");
        else
            parts.sqlstate = consume_sqlstate(&parts.message);
        if (ends_inside_sql(parts.prefix))
            break;
        if (is_server_message(&parts))
            return parts;
    }
    return (LineParts){MESSAGE_NONE, false, slice_from_string(""), slice_from_string(""), text};
}

const char *line_parts_find_error(Slice text)
{
    static const char *const markers[] = {"error",   "exception", "psycopg", "pq:",   "pg",
                                          "postgre", "40p01",     "40001",   "55p03", "sqlstate",
                                          "message", "deadlock",  nullptr};
    MessageMatch match;

    if (catalog_search(MESSAGE_DEADLOCK, MESSAGE_LOCK_TIMEOUT, text, &match) == MESSAGE_NONE)
        return nullptr;

    Slice before = slice_trim((Slice){text.start, match.text.start});
    if (!slice_length(before))
        return match.text.start;
    if (!before.end[-1] || !strchr(":)]\"'`=(>-", before.end[-1]) || ends_inside_sql(before) ||
        slice_find(before, "ThreadError"))
        return nullptr;
    /* Other software also reports "deadlock detected", so the line needs a further marker. */
    return match.translation->kind != MESSAGE_DEADLOCK || *match.text.start != 'd' ||
                   contains_any(before, markers) || slice_find(text, "ShareLock")
               ? match.text.start
               : nullptr;
}

/* Returns true if the leading spaces are the padding of a prefix such as "%10u", and not an expanded
 * tab. */
static bool is_padding(Slice rest, size_t spaces, const Indentation *indentation)
{
    if (!indentation->is_padded && (spaces == EDITOR_TAB_WIDTH || spaces == TERMINAL_TAB_WIDTH))
        return false;

    LineParts parts = line_parts_split(rest);
    return parts.has_server_spacing && slice_length(parts.prefix);
}

static const char *find_match_end(Slice text, const char *needle)
{
    const char *start = slice_find(text, needle);

    return start ? start + strlen(needle) : nullptr;
}

/* Returns the text of a continuation line behind an unknown envelope, or nullptr. Such an envelope has no
 * label, and ends with a space or with grep's "-" or ":". */
static const char *skip_unknown_envelope(Slice text)
{
    Slice head = slice_head(text, MAX_ENVELOPE_LENGTH);
    const char *tab = slice_find_byte(head, '\t');
    const char *start = tab && (tab[-1] == '-' || tab[-1] == ':') ? tab + 1 : nullptr;

    if (!start && tab)
        start = find_match_end(head, " \t");
    if (!start && slice_find_byte(head, '#'))
        start = find_match_end(head, " #011");
    return start && !slice_find((Slice){text.start, start}, ":  ") ? start : nullptr;
}

const char *line_parts_find_continuation(Slice text, const Indentation *indentation)
{
    size_t spaces = 0;

    for (size_t remaining = indentation->indent;
         remaining && slice_peek(text) == indentation->indent_character; remaining--)
        text.start++;
    while (text.start + spaces < text.end && text.start[spaces] == ' ')
        spaces++;

    Slice rest = {text.start + spaces, text.end};
    if (slice_skip(&rest, "\t") || slice_skip(&rest, "#011"))
        return rest.start;
    if (spaces >= EDITOR_TAB_WIDTH)
        return is_padding(rest, spaces, indentation) ? nullptr : rest.start;
    return skip_unknown_envelope(text);
}
