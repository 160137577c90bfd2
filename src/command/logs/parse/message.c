#include "command/logs/parse/message.h"

constexpr int MAX_WAIT_LINE_LENGTH = 300;

static LockMode read_mode(Slice text)
{
    char name[32] = {0};

    text = slice_head(slice_trim(text), sizeof name - 1);
    memcpy(name, text.start, slice_length(text));
    return lock_mode_parse(name);
}

/* Returns the word of ASCII letters that ends in "Lock". */
static Slice find_mode(Slice text)
{
    const char *ending = slice_find(text, "Lock");
    Slice word = ending ? (Slice){ending, ending + strlen("Lock")} : (Slice){text.end, text.end};

    while (ending && word.start > text.start && g_ascii_isalpha(word.start[-1]))
        word.start--;
    return word;
}

static int read_numbers(Slice text, guint32 *numbers, int max_count)
{
    int count = 0;

    while (text.start < text.end && count < max_count) {
        gint64 number = slice_consume_number(&text);

        if (number < 0)
            text.start++;
        else
            numbers[count++] = (guint32)number;
    }
    return count;
}

static void set_name(LoggedLock *lock, Slice name)
{
    name = slice_head(name, sizeof lock->name - 1);
    memcpy(lock->name, name.start, slice_length(name));
}

static void set_identity(LoggedLock *lock)
{
    lock->identity = hash_mix(HASH_START, lock->kind);
    for (size_t i = 0; i < G_N_ELEMENTS(lock->numbers); i++)
        lock->identity = hash_mix(lock->identity, lock->numbers[i]);
}

static LoggedLock read_lock(Slice mode, Slice description)
{
    static const WaitKind kinds[] = {WAIT_ON_TRANSACTION, WAIT_ON_VIRTUAL_TRANSACTION, WAIT_ON_TUPLE,
                                     WAIT_ON_RELATION, WAIT_ON_ADVISORY};
    LoggedLock lock = {.mode = read_mode(mode)};
    MessageMatch match;
    MessageKind kind =
        catalog_match_prefix(MESSAGE_TRANSACTION, MESSAGE_ADVISORY, slice_trim(description), &match);
    const char *opening = slice_find_byte(description, '('), *closing = slice_find_byte(description, ')');

    if (kind != MESSAGE_NONE) {
        lock.kind = kinds[kind - MESSAGE_TRANSACTION];
        for (int i = 0; i < match.argument_count; i++)
            lock.numbers[i] = (guint32)slice_parse_number(match.arguments[i]);
    } else if (slice_starts_with(description, "relation ") && opening && closing > opening) {
        lock.kind = WAIT_ON_RELATION;
        set_name(&lock, (Slice){opening + 1, closing});
        read_numbers(description, lock.numbers, 1);
    } else {
        /* In an unknown translation, a lock with exactly one number is a transaction lock. */
        lock.kind = read_numbers(description, lock.numbers, 4) == 1 ? WAIT_ON_TRANSACTION : WAIT_ON_OTHER;
        if (lock.kind == WAIT_ON_OTHER)
            set_name(&lock, description);
    }
    set_identity(&lock);
    return lock;
}

bool message_resembles_wait(Slice text)
{
    Slice line = slice_consume_line(&text), mode = find_mode(line);
    guint32 numbers[3];

    return slice_length(line) < MAX_WAIT_LINE_LENGTH && read_mode(mode) && !slice_find_byte(line, '=') &&
           read_numbers((Slice){line.start, mode.start}, numbers, 1) && read_numbers(line, numbers, 3) == 3;
}

bool message_has_invalid_utf8(const LogEntry *entry)
{
    const char *message = entry_get_field(entry, FIELD_MESSAGE).start;

    /* Names and values follow a quote or colon, and may be in their database's encoding, so they are not
     * validated. */
    return !g_utf8_validate_len(message, strcspn(message, "\"':\n"), nullptr);
}

/* Parses a line of a deadlock's DETAIL in an unknown translation: its first number is the waiter, and its
 * last the holder. */
static bool guess_wait(Slice line, LoggedWait *wait)
{
    guint32 numbers[7];
    int count = read_numbers(line, numbers, G_N_ELEMENTS(numbers));

    if (!message_resembles_wait(line) || numbers[0] > G_MAXINT || numbers[count - 1] > G_MAXINT)
        return false;
    *wait = (LoggedWait){(int)numbers[0], (int)numbers[count - 1], {.mode = read_mode(find_mode(line))}, 0};
    wait->lock.kind = count == 3 ? WAIT_ON_TRANSACTION : WAIT_ON_OTHER;
    memcpy(wait->lock.numbers, numbers + 1, MIN(count - 2, 4) * sizeof *numbers);
    set_identity(&wait->lock);
    return true;
}

bool message_consume_wait(Slice *text, LoggedWait *wait)
{
    MessageMatch match;
    Slice rest = slice_trim(*text);

    if (catalog_search(MESSAGE_WAITS_FOR, MESSAGE_WAITS_FOR, rest, &match) != MESSAGE_NONE) {
        *wait = (LoggedWait){slice_parse_pid(match.arguments[0]), slice_parse_pid(match.arguments[3]),
                             read_lock(match.arguments[1], match.arguments[2]), 0};
        rest.start = match.text.end;
    } else if (!guess_wait(slice_consume_line(&rest), wait)) {
        return false;
    }
    *text = rest;
    return wait->pid && wait->holder && wait->pid != wait->holder;
}

/* An application's own error may begin like the server's, as "deadlock detected in the scheduler" does. */
static bool is_sentence_continued(Slice rest)
{
    Slice line = slice_consume_line(&rest);
    guint32 position;

    if (g_ascii_isalnum(slice_peek(line)))
        return true;
    line = slice_trim(line);
    return (g_ascii_islower(slice_peek(line)) && !read_numbers(line, &position, 1)) ||
           slice_starts_with(line, "(fatal)") || slice_starts_with(line, "by ");
}

static bool is_raised_by_function(const LogEntry *entry)
{
    Slice context = entry_get_field(entry, FIELD_CONTEXT), innermost = slice_consume_line(&context);

    return slice_find(innermost, "PL/pgSQL") && slice_find(innermost, "RAISE");
}

static MessageKind classify_error(const LogEntry *entry)
{
    Slice message = entry_get_field(entry, FIELD_MESSAGE), detail = entry_get_field(entry, FIELD_DETAIL);
    const char *sqlstate = entry_get_text(entry, FIELD_SQLSTATE);
    MessageMatch match;
    MessageKind kind = catalog_match_prefix(MESSAGE_DEADLOCK, MESSAGE_RECOVERY_CONFLICT, message, &match);
    LoggedWait first, second;

    /* A function may raise an error with the same text. It counts only if it also has the server's
     * SQLSTATE. */
    bool is_user_error =
        sqlstate ? strcmp(sqlstate, "P0001") == 0 : !slice_length(detail) && is_raised_by_function(entry);
    if (kind == MESSAGE_RECOVERY_CONFLICT || is_user_error)
        return MESSAGE_NONE;
    if (kind != MESSAGE_NONE && !is_sentence_continued((Slice){match.text.end, message.end}))
        return kind;
    if (g_strcmp0(sqlstate, "40P01") == 0)
        return MESSAGE_DEADLOCK;
    if (g_strcmp0(sqlstate, "40001") == 0)
        return slice_length(detail) ? MESSAGE_DEPENDENCIES : MESSAGE_CONCURRENT_UPDATE;

    /* An error that lists a chain of waits is a deadlock, whatever its first line. */
    Slice waits = entry->is_client_error ? message : detail;
    if (entry->is_client_error &&
        catalog_match_prefix(MESSAGE_WAITS_FOR, MESSAGE_WAITS_FOR, waits, &match) != MESSAGE_NONE)
        return MESSAGE_DEADLOCK;
    return message_resembles_wait(waits) && message_consume_wait(&waits, &first) &&
                   message_consume_wait(&waits, &second) && first.holder == second.pid &&
                   !slice_find_byte(detail, '=')
               ? MESSAGE_DEADLOCK
               : MESSAGE_NONE;
}

MessageKind message_classify(const LogEntry *entry, LoggedWait *wait)
{
    MessageMatch match;

    if (entry->is_error)
        return classify_error(entry);

    MessageKind kind = catalog_match_prefix(MESSAGE_STILL_WAITING, MESSAGE_OTHER_WAIT,
                                            entry_get_field(entry, FIELD_MESSAGE), &match);
    if (kind == MESSAGE_NONE)
        return kind;

    /* "Process holding the lock: 2. Wait queue: 1.", where the holders may be missing. */
    Slice holders = entry_get_field(entry, FIELD_DETAIL);
    const char *colon = slice_find_byte(holders, ':');
    *wait = (LoggedWait){
        .pid = slice_parse_pid(match.arguments[0]),
        .holder = colon ? slice_parse_pid(slice_trim((Slice){colon + 1, holders.end})) : 0,
        .lock = read_lock(match.arguments[1], match.arguments[2]),
        .duration_ms = (double)slice_parse_number(match.arguments[3]) +
                       (double)slice_parse_number(match.arguments[4]) / 1000,
    };
    return kind;
}

void message_find_row(Slice context, Slice *relation, guint64 *address)
{
    MessageMatch match;
    bool is_found =
        catalog_search(MESSAGE_TUPLE_CONTEXT, MESSAGE_TUPLE_CONTEXT, context, &match) != MESSAGE_NONE;

    *relation = is_found ? match.arguments[2] : slice_from_string("");
    *address = is_found ? (guint64)slice_parse_number(match.arguments[0]) << 32 |
                              slice_parse_number(match.arguments[1])
                        : 0;
}

/* Quotes in the statement are not escaped, so it ends at the last closing quote before the next stack
 * frame. */
static bool find_inner_statement(Slice text, Slice *statement)
{
    for (const Translation *translation = catalog_get_translations(MESSAGE_INNER_STATEMENT);
         translation->format; translation++) {
        const char *specifier = strstr(translation->format, "%s"), *closing = specifier + strlen("%s");
        const char *start =
            memmem(text.start, slice_length(text), translation->format, specifier - translation->format);

        if (!start)
            continue;
        *statement = (Slice){start + (specifier - translation->format), text.end};

        Slice rest = *statement;
        const char *next_frame = slice_find(rest, "PL/pgSQL");
        const char *outer =
            memmem(rest.start, slice_length(rest), translation->format, specifier - translation->format);
        rest.end = MIN(next_frame ? next_frame : text.end, outer ? outer : text.end);
        for (const char *end; (end = slice_find(rest, closing)); rest.start = end + strlen(closing))
            statement->end = end;
        return true;
    }
    return false;
}

static char *find_function(Slice text)
{
    Slice rest = {slice_find(text, "PL/pgSQL"), text.end};

    if (!rest.start)
        return nullptr;

    /* Some languages put the name first. */
    while (rest.start > text.start && rest.start[-1] != '\n')
        rest.start--;

    Slice line = slice_consume_line(&rest);
    Slice name = {slice_find_byte(line, '('), slice_find_byte(line, '(')};
    if (!name.start)
        return nullptr;
    while (name.start > line.start &&
           (g_ascii_isalnum(name.start[-1]) || name.start[-1] == '_' || name.start[-1] == '.'))
        name.start--;
    return slice_length(name) ? slice_dup(name) : nullptr;
}

LoggedContext message_parse_context(Slice text)
{
    LoggedContext context = {0};
    g_autoptr(GString) english = g_string_new(nullptr);
    MessageMatch match;
    Slice statement;

    if (catalog_search(MESSAGE_TUPLE_CONTEXT, MESSAGE_TUPLE_CONTEXT, text, &match) != MESSAGE_NONE) {
        unsigned block = slice_parse_number(match.arguments[0]),
                 offset = slice_parse_number(match.arguments[1]);

        context.relation = slice_dup(match.arguments[2]);
        context.address = g_strdup_printf("(%u,%u)", block, offset);
        g_string_printf(english, match.translation->english, block, offset, context.relation);
        text.start = match.text.end;
    }
    if (find_inner_statement(text, &statement)) {
        g_string_append_printf(english, "%sSQL statement \"%.*s\"", english->len ? "\n" : "",
                               (int)slice_length(statement), statement.start);
        text.start = statement.end;
    }
    context.function = find_function(text);
    context.english = english->len ? g_strdup(english->str) : nullptr;
    return context;
}

void logged_context_clear(LoggedContext *context)
{
    g_free(context->english);
    g_free(context->relation);
    g_free(context->address);
    g_free(context->function);
}
