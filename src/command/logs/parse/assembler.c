#include "command/logs/parse/assembler.h"

#include "command/logs/parse/client_statement.h"
#include "command/logs/parse/message.h"
#include "command/logs/parse/prefix.h"

/* Lines of several backends may be interleaved. An entry is closed after this many lines that are not its
 * own. */
constexpr int MAX_IDLE_LINES = 100;
constexpr int MAX_PENDING_ENTRIES = 32;

/* Limits the lines that are neither labelled nor indented. In pasted text they are the rest of an error,
 * then a backtrace. */
constexpr int MAX_UNLABELLED_LINES = 60;
constexpr int MAX_EXCEPTION_MEMBERS = 8;
constexpr size_t MAX_PRECEDING_LENGTH = (size_t)16 * 1024;

typedef struct {
    LogEntry *entry;
    guint64 stream;
    Field field;    /* to which a continuation line is appended */
    bool is_latest; /* no other entry has had a line in its stream since its last one */
    bool is_closed;
    bool is_indented; /* its continuation lines start with the server's tab, so other lines are not its own */
    bool is_logged_statement; /* closed as soon as another entry starts */
    int idle_line_count, unlabelled_line_count;
} PendingEntry;

struct Assembler {
    LogFormat *format;
    const Prefilter *prefilter;
    bool keeps_statements;
    EntryHandler *handler;
    void *data;
    PendingEntry pending[MAX_PENDING_ENTRIES]; /* oldest first; unused slots keep their LogEntry for reuse */
    int pending_count;
    bool has_seen_label;
    GString *preceding_lines; /* since the last error, unless the input is a server's log */
};

Assembler *assembler_new(LogFormat *format, const Prefilter *prefilter, bool keeps_statements,
                         EntryHandler *handler, void *data)
{
    Assembler *assembler = g_new(Assembler, 1);

    *assembler = (Assembler){format,
                             prefilter,
                             keeps_statements,
                             handler,
                             data,
                             .has_seen_label = format->is_recognized,
                             .preceding_lines = g_string_new(nullptr)};
    return assembler;
}

void assembler_free(Assembler *assembler)
{
    for (int i = 0; i < MAX_PENDING_ENTRIES; i++)
        g_clear_pointer(&assembler->pending[i].entry, entry_free);
    g_string_free(assembler->preceding_lines, TRUE);
    g_free(assembler);
}

bool assembler_is_idle(const Assembler *assembler)
{
    return assembler->pending_count == 0;
}

static void emit_oldest_entry(Assembler *assembler)
{
    PendingEntry oldest = assembler->pending[0];

    if (oldest.entry->is_error && !entry_get_text(oldest.entry, FIELD_STATEMENT) &&
        message_classify(oldest.entry, &(LoggedWait){0}) != MESSAGE_NONE)
        client_statement_attach(oldest.entry);
    prefix_parse_fields(oldest.entry);
    assembler->handler(oldest.entry, assembler->data);
    memmove(assembler->pending, assembler->pending + 1, --assembler->pending_count * sizeof(PendingEntry));
    assembler->pending[assembler->pending_count] = oldest;
}

void assembler_flush(Assembler *assembler)
{
    while (assembler->pending_count)
        emit_oldest_entry(assembler);
}

void assembler_skip(Assembler *assembler, Slice lines)
{
    GString *preceding = assembler->preceding_lines;

    if (assembler->format->is_server_log || assembler->format->is_csv || assembler->format->is_json)
        return;
    lines = slice_tail(lines, MAX_PRECEDING_LENGTH);
    if (preceding->len > 2 * MAX_PRECEDING_LENGTH)
        g_string_erase(preceding, 0, (gssize)(preceding->len - MAX_PRECEDING_LENGTH));
    g_string_append_len(preceding, lines.start, (gssize)slice_length(lines));
}

static LogEntry *open_entry(Assembler *assembler, const LogLine *line, const char *message,
                            const LogTime *time)
{
    if (assembler->pending_count == MAX_PENDING_ENTRIES)
        emit_oldest_entry(assembler);

    PendingEntry *pending = &assembler->pending[assembler->pending_count++];
    *pending = (PendingEntry){pending->entry ? pending->entry : entry_new(), line->stream, FIELD_MESSAGE,
                              .is_latest = true, .is_logged_statement = assembler->keeps_statements};
    entry_reset(pending->entry, line->position);
    entry_append(pending->entry, FIELD_MESSAGE, (Slice){message, line->text.end});
    entry_append(pending->entry, FIELD_PRECEDING_LINES,
                 slice_tail(slice_from_gstring(assembler->preceding_lines), MAX_PRECEDING_LENGTH));
    g_string_truncate(assembler->preceding_lines, 0);
    if (time)
        pending->entry->time = *time;
    return pending->entry;
}

/* Stream 0 matches every entry: text that only resembles an envelope, such as "SQLSTATE[40P01]: ", is
 * absent from continuation lines. */
static bool is_in_stream(const PendingEntry *pending, guint64 stream)
{
    return pending->stream == stream || !stream;
}

/* Called when another entry starts in `stream`. Closes the pending entries that can have no more lines. */
static void interrupt_stream(Assembler *assembler, guint64 stream, int pid)
{
    for (PendingEntry *pending = assembler->pending; pending < assembler->pending + assembler->pending_count;
         pending++) {
        if (!is_in_stream(pending, stream))
            continue;
        pending->is_latest = false;
        pending->is_closed |= pending->is_logged_statement || pending->field == FIELD_STATEMENT || !pid ||
                              !pending->entry->pid || pending->entry->pid == pid;
    }
}

static PendingEntry *find_latest_pending(Assembler *assembler, guint64 stream)
{
    for (int i = assembler->pending_count - 1; i >= 0; i--) {
        PendingEntry *pending = &assembler->pending[i];

        if (pending->is_latest && !pending->is_closed && is_in_stream(pending, stream))
            return pending;
    }
    return nullptr;
}

static void append_line(PendingEntry *pending, const char *separator, Slice text)
{
    entry_append(pending->entry, pending->field, slice_from_string(separator));
    entry_append(pending->entry, pending->field, text);
    pending->idle_line_count = 0;
}

/* A wrapping exception may print its cause on the last line of its own message. Adds `prefix`, the text
 * before that cause, to the pending error if it is the end of the DETAIL or CONTEXT. */
static void complete_wrapping_error(Assembler *assembler, const LogLine *line, Slice prefix)
{
    PendingEntry *pending =
        assembler->format->is_server_log ? nullptr : find_latest_pending(assembler, line->stream);
    MessageMatch match;

    if (pending &&
        (catalog_search(MESSAGE_TUPLE_CONTEXT, MESSAGE_TUPLE_CONTEXT, prefix, &match) != MESSAGE_NONE ||
         catalog_search(MESSAGE_WAITS_FOR, MESSAGE_WAITS_FOR, prefix, &match) != MESSAGE_NONE))
        append_line(pending, "\n", prefix);
}

static size_t measure_indent(Slice text)
{
    const char *start = text.start;

    while (g_ascii_isspace(slice_peek(text)))
        text.start++;
    return text.start - start;
}

static void update_format(Assembler *assembler, const LogLine *line, const LineParts *parts)
{
    LogFormat *format = assembler->format;
    Indentation *indentation = &format->indentation;
    size_t indent = line->text.start == line->raw.start ? measure_indent(line->text) : 0;
    bool is_from_server = parts->label == MESSAGE_LOG_LABEL || parts->label == MESSAGE_STATEMENT_LABEL;
    bool is_word_suffix = slice_length(parts->prefix) && g_ascii_isupper(parts->prefix.end[-1]) &&
                          !log_time_find(parts->prefix).local_ms;

    if (is_word_suffix || parts->label == MESSAGE_NOTICE_LABEL)
        return;
    if (!assembler->has_seen_label)
        *indentation = (Indentation){indent, slice_peek(line->text), false};
    indentation->is_padded |=
        parts->has_server_spacing && indent != indentation->indent && log_time_find(parts->prefix).local_ms;
    indentation->indent = MIN(indentation->indent, indent);
    assembler->has_seen_label = true;
    if (parts->has_server_spacing || (parts->label == MESSAGE_LOG_LABEL)) {
        format->is_recognized = true;
        format->is_server_log |= is_from_server;
    }
}

/* The pid in a journal header may be the postmaster's, so log_line_prefix takes precedence. */
static int find_line_pid(const LogLine *line, const LineParts *parts)
{
    int pid = prefix_find_pid(parts->prefix);

    return pid ? pid : prefix_find_pid((Slice){line->raw.start, line->text.start});
}

static void start_entry(Assembler *assembler, const LogLine *line, const LineParts *parts,
                        const LogTime *time)
{
    Slice prefix = {line->raw.start, parts->prefix.end};
    MessageMatch match;
    bool is_relevant =
        parts->label != MESSAGE_NOTICE_LABEL && prefilter_find(assembler->prefilter, line->raw);

    if (is_relevant && !assembler->keeps_statements && parts->label == MESSAGE_LOG_LABEL)
        is_relevant =
            catalog_match_prefix(MESSAGE_STATEMENT, MESSAGE_FETCH, parts->message, &match) == MESSAGE_NONE;
    if (!is_relevant && !assembler->pending_count)
        return;

    int pid = find_line_pid(line, parts);
    complete_wrapping_error(assembler, line, parts->prefix);
    interrupt_stream(assembler, line->stream, pid);
    if (!is_relevant)
        return;

    LogEntry *entry = open_entry(assembler, line, parts->message.start, time);
    entry_append(entry, FIELD_PREFIX, prefix);
    entry_append(entry, FIELD_SQLSTATE, parts->sqlstate);
    entry->is_error = parts->label == MESSAGE_ERROR_LABEL;
    entry->pid = pid;
}

/* In "[%l] [%p]" the first number changes from line to line, which shows that the second is the pid. */
static void correct_pid(PendingEntry *pending, const LineParts *parts, int *pid)
{
    int second = pending && pending->entry->pid != *pid ? prefix_find_second_pid(parts->prefix) : 0;

    if (second && second == prefix_find_second_pid(entry_get_field(pending->entry, FIELD_PREFIX)))
        *pid = pending->entry->pid = second;
}

static bool add_field(Assembler *assembler, const LogLine *line, const LineParts *parts)
{
    Field field = parts->label == MESSAGE_DETAIL_LABEL      ? FIELD_DETAIL
                  : parts->label == MESSAGE_CONTEXT_LABEL   ? FIELD_CONTEXT
                  : parts->label == MESSAGE_STATEMENT_LABEL ? FIELD_STATEMENT
                                                            : FIELD_HINT;
    int pid = assembler->pending_count ? find_line_pid(line, parts) : 0;
    PendingEntry *owner = nullptr;

    correct_pid(find_latest_pending(assembler, line->stream), parts, &pid);
    for (PendingEntry *pending = assembler->pending; pending < assembler->pending + assembler->pending_count;
         pending++) {
        if (!is_in_stream(pending, line->stream))
            continue;
        if (!pending->is_closed &&
            (pid && pending->entry->pid ? pending->entry->pid == pid : pending->is_latest))
            owner = pending;
        pending->is_latest = false;
    }
    if (!owner || (field != FIELD_HINT && entry_get_text(owner->entry, field)))
        return owner;
    owner->is_latest = true;
    owner->field = field;
    append_line(owner, "", parts->message);
    return true;
}

/* Starts an entry for an error as a driver prints it, or for a deadlock's DETAIL that was pasted without
 * its first line. Returns false if the line is neither. */
static bool start_client_error(Assembler *assembler, const LogLine *line, const LogTime *time)
{
    const char *message = assembler->keeps_statements ? nullptr : line_parts_find_error(line->text);
    MessageMatch match;

    if (!message && !assembler->pending_count && !assembler->format->is_server_log &&
        !assembler->keeps_statements &&
        catalog_search(MESSAGE_WAITS_FOR, MESSAGE_WAITS_FOR, line->text, &match) != MESSAGE_NONE)
        message = match.text.start;
    if (!message)
        return false;
    complete_wrapping_error(assembler, line, (Slice){line->text.start, message});
    interrupt_stream(assembler, line->stream, 0);

    LogEntry *entry = open_entry(assembler, line, message, time);
    entry_append(entry, FIELD_PREFIX, (Slice){line->raw.start, message});
    entry->is_error = entry->is_client_error = true;
    return true;
}

/* Returns true if an error message on this line would only repeat the pending error. A program that prints
 * an exception's members indents them, and may print the DETAIL before the message. */
static bool is_exception_member(const PendingEntry *pending, const LogLine *line)
{
    const LogEntry *entry = pending->entry;
    MessageMatch match;

    return entry->is_client_error &&
           (entry->position.line == line->position.line ||
            measure_indent(line->text) > measure_indent(entry_get_field(entry, FIELD_PREFIX)) ||
            (pending->unlabelled_line_count < MAX_EXCEPTION_MEMBERS &&
             catalog_match_prefix(MESSAGE_WAITS_FOR, MESSAGE_WAITS_FOR, entry_get_field(entry, FIELD_MESSAGE),
                                  &match) != MESSAGE_NONE));
}

static void add_unlabelled_line(Assembler *assembler, const LogLine *line, const LogTime *time)
{
    PendingEntry *pending = find_latest_pending(assembler, line->stream);

    if (line->is_continuation) {
        if (pending)
            append_line(pending, "", line->text);
        return;
    }
    if (pending && slice_starts_with(slice_trim(line->text), "```"))
        pending->is_closed = true;
    if (!slice_length(slice_trim(line->text)) || (pending && pending->is_closed) ||
        (!(pending && is_exception_member(pending, line)) && start_client_error(assembler, line, time)))
        return;

    const char *unknown_label = slice_find(line->text, ASSEMBLER_NEEDLE);
    if (pending &&
        (pending->is_indented || (assembler->format->is_server_log && pending->field == FIELD_STATEMENT)))
        pending = nullptr;
    if (pending && (pending->entry->is_error || !assembler->format->is_server_log || !unknown_label)) {
        append_line(pending, "\n", line->text);
        pending->is_closed = ++pending->unlabelled_line_count > MAX_UNLABELLED_LINES;
    } else if (unknown_label && !assembler->format->unknown_message_line &&
               message_resembles_wait((Slice){unknown_label, line->text.end})) {
        assembler->format->unknown_message_line = line->position.line;
    }
}

static void add_line(Assembler *assembler, const LogLine *line, const LogTime *time)
{
    const LogFormat *format = assembler->format;
    PendingEntry *pending = find_latest_pending(assembler, line->stream);
    const char *continuation = line_parts_find_continuation(line->text, &format->indentation);

    /* A program may indent an error, such as the cause of an exception. A server never does. */
    if (continuation &&
        (format->is_server_log || (pending && pending->field != FIELD_MESSAGE &&
                                   !pending->unlabelled_line_count && !pending->entry->is_client_error))) {
        if (pending) {
            append_line(pending, "\n", (Slice){continuation, line->text.end});
            pending->is_indented = format->is_server_log || pending->entry->pid;
        }
        return;
    }

    LineParts parts = line_parts_split(line->text);
    if (parts.label == MESSAGE_NONE || (line->is_continuation && line_parts_is_entry_start(&parts))) {
        add_unlabelled_line(assembler, line, time);
        return;
    }
    if (!format->is_server_log || format->indentation.indent || slice_peek(line->text) == ' ')
        update_format(assembler, line, &parts);

    if (line_parts_is_entry_start(&parts))
        start_entry(assembler, line, &parts, time);
    else if (!add_field(assembler, line, &parts) && !format->is_server_log &&
             parts.label == MESSAGE_DETAIL_LABEL)
        start_client_error(assembler, line, time);
}

void assembler_add(Assembler *assembler, const LogLine *line, const LogTime *time)
{
    int previous_pending_count = assembler->pending_count;

    add_line(assembler, line, time);
    if (assembler->pending_count == previous_pending_count) {
        assembler_skip(assembler, line->text);
        assembler_skip(assembler, slice_from_string("\n"));
    }
    for (PendingEntry *pending = assembler->pending; pending < assembler->pending + assembler->pending_count;
         pending++)
        pending->is_closed |= ++pending->idle_line_count > MAX_IDLE_LINES;
    while (assembler->pending_count && assembler->pending[0].is_closed)
        emit_oldest_entry(assembler);
}
