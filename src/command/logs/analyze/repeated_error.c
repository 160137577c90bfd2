#include "command/logs/analyze/repeated_error.h"

#include "command/logs/analyze/fingerprint.h"

constexpr int MAX_TRACEBACK_LINES = 500;

/* The time that an error takes to pass through the layers of an application. */
constexpr int MAX_PROPAGATION_MS = 100;
constexpr int MAX_REPETITION_DELAY_MS = 1000;

struct RepeatedError {
    LogEntry *entry;
    MessageKind kind;                /* MESSAGE_NONE if there is no error */
    bool is_cause_of_next_exception; /* the latest repetition's traceback continues with the exception that it
                                        caused */
    bool has_cause;                  /* the latest repetition's backtrace ends with the line "Caused by:" */
    guint64 last_line;
};

/* The DETAIL and CONTEXT information that was found in an entry. */
typedef struct {
    bool has_wait, has_row;
    LoggedWait wait; /* the first of the cycle */
} ErrorDetails;

RepeatedError *repeated_error_new(void)
{
    RepeatedError *error = g_new(RepeatedError, 1);

    *error = (RepeatedError){.entry = entry_new(), .kind = MESSAGE_NONE};
    return error;
}

void repeated_error_free(RepeatedError *error)
{
    entry_free(error->entry);
    g_free(error);
}

static bool contains_text(const LogEntry *entry, const char *text)
{
    for (Field field = FIELD_MESSAGE; field <= FIELD_HINT; field++) {
        if (slice_find(entry_get_field(entry, field), text))
            return true;
    }
    return false;
}

static void record_repetition(RepeatedError *error, const LogEntry *entry)
{
    error->last_line = entry->position.line;
    error->is_cause_of_next_exception =
        contains_text(entry, "(ActiveRecord::") || contains_text(entry, "was the direct cause");
    error->has_cause = false;
    for (Field field = FIELD_MESSAGE; field <= FIELD_HINT; field++)
        error->has_cause |= g_str_has_suffix(entry->fields[field]->str, "Caused by:");
}

void repeated_error_start(RepeatedError *error, const LogEntry *entry, MessageKind kind)
{
    entry_copy(error->entry, entry);
    error->kind = kind;
    record_repetition(error, entry);
}

void repeated_error_reset(RepeatedError *error)
{
    error->kind = MESSAGE_NONE;
}

const LogEntry *repeated_error_get_entry(const RepeatedError *error, MessageKind *kind)
{
    *kind = error->kind;
    return error->entry;
}

static ErrorDetails find_details(const LogEntry *entry)
{
    g_autoptr(GString) buffer = g_string_new(nullptr);
    Slice text = entry_join_fields(entry, buffer), relation;
    ErrorDetails details = {0};
    guint64 address;

    message_find_row(text, &relation, &address);
    details.has_row = slice_length(relation);
    details.has_wait = message_consume_wait(&text, &details.wait);
    return details;
}

/* Returns true if `entry` is the next exception of a chain in Python, Java or Ruby. */
static bool is_chained(const RepeatedError *error, const LogEntry *entry)
{
    Slice prefix = entry_get_field(entry, FIELD_PREFIX);
    bool is_wrapper = slice_find(prefix, "ActiveRecord::") || contains_text(entry, "(ActiveRecord::");

    return slice_find(prefix, "Caused by") || slice_find(prefix, "nested exception") ||
           slice_find(prefix, "---> ") || error->has_cause ||
           (error->is_cause_of_next_exception && !is_wrapper) || entry->position.line == error->last_line;
}

/* Hashes the words of the text before the message, except those with a digit, such as times and request ids.
 * Errors with equal hashes were printed by the same line of code. */
static guint64 hash_logging_call_site(const LogEntry *entry)
{
    Slice rest = entry_get_field(entry, FIELD_PREFIX);
    guint64 hash = HASH_START;

    for (; rest.start < rest.end; rest.start += rest.start < rest.end) {
        Slice word = {rest.start, rest.start};
        bool has_digit = false;

        for (; word.end < rest.end && (g_ascii_isalnum(*word.end) || *word.end == '-'); word.end++)
            has_digit |= g_ascii_isdigit(*word.end);
        hash = has_digit ? hash : slice_hash(hash, word);
        rest.start = word.end;
    }
    return hash;
}

static bool is_within_ms(const LogEntry *a, const LogEntry *b, gint64 limit_ms)
{
    return a->time.local_ms && b->time.local_ms && ABS(log_time_subtract(&a->time, &b->time)) <= limit_ms;
}

static bool have_different_statements(const LogEntry *a, const LogEntry *b)
{
    Slice left = entry_get_statement(a), right = entry_get_statement(b);

    return slice_length(left) && slice_length(right) &&
           fingerprint_compute(left) != fingerprint_compute(right);
}

static bool is_repetition(const RepeatedError *error, const ErrorDetails *stored_details,
                          const LogEntry *entry, const ErrorDetails *details)
{
    const LogEntry *first = error->entry;
    bool may_be_same_time =
        !first->time.local_ms || !entry->time.local_ms || is_within_ms(first, entry, MAX_REPETITION_DELAY_MS);

    /* A transaction id is unique, but pooled processes can deadlock on the same tables again. */
    if (stored_details->has_wait && details->has_wait)
        return stored_details->wait.pid == details->wait.pid &&
               stored_details->wait.holder == details->wait.holder &&
               stored_details->wait.lock.identity == details->wait.lock.identity &&
               (stored_details->wait.lock.kind == WAIT_ON_TRANSACTION || may_be_same_time);
    if (is_chained(error, entry))
        return true;

    /* Errors other than deadlocks are too frequent for close timestamps to indicate a repetition. */
    if (error->kind != MESSAGE_DEADLOCK || hash_logging_call_site(first) == hash_logging_call_site(entry) ||
        have_different_statements(first, entry))
        return false;
    return stored_details->has_wait != details->has_wait ? may_be_same_time
                                                         : is_within_ms(first, entry, MAX_PROPAGATION_MS);
}

bool repeated_error_has_same_cycle(const RepeatedError *error, const LogEntry *entry)
{
    ErrorDetails stored_details = find_details(error->entry), details = find_details(entry);

    return stored_details.has_wait && details.has_wait &&
           is_repetition(error, &stored_details, entry, &details);
}

static void replace_field(LogEntry *target, const LogEntry *source, Field field)
{
    g_string_truncate(target->fields[field], 0);
    entry_append(target, field, entry_get_field(source, field));
}

bool repeated_error_merge(RepeatedError *error, const LogEntry *entry, MessageKind kind)
{
    if (kind == MESSAGE_NONE || kind != error->kind || entry->position.file != error->entry->position.file ||
        entry->position.line - error->last_line >= MAX_TRACEBACK_LINES)
        return false;

    ErrorDetails stored_details = find_details(error->entry), details = find_details(entry);
    if (!is_repetition(error, &stored_details, entry, &details))
        return false;
    if (2 * details.has_wait + details.has_row > 2 * stored_details.has_wait + stored_details.has_row) {
        for (Field field = FIELD_MESSAGE; field <= FIELD_HINT; field++)
            replace_field(error->entry, entry, field);
    }
    if (!entry_get_text(error->entry, FIELD_NEARBY_STATEMENT))
        replace_field(error->entry, entry, FIELD_NEARBY_STATEMENT);
    if (!error->entry->time.local_ms)
        error->entry->time = entry->time;
    record_repetition(error, entry);
    return true;
}
