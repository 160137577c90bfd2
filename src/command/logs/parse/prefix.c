#include "command/logs/parse/prefix.h"

#include "command/logs/parse/embedded_sql.h"

static bool is_name_byte(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '-' || (c & 0x80);
}

/* Returns the value of the first "key=value" whose key is among `keys`, or an empty slice. `keys` has a
 * space before and after each key. */
static Slice find_value(Slice prefix, const char *keys)
{
    for (const char *equals = prefix.start; (equals = slice_find_byte((Slice){equals, prefix.end}, '='));
         equals++) {
        Slice key = slice_trim((Slice){prefix.start, equals}), value = {equals + 1, prefix.end};
        const char *key_start = key.end;
        char padded_key[32];

        while (key_start > key.start && is_name_byte(key_start[-1]) && key.end - key_start < 24)
            key_start--;
        g_snprintf(padded_key, sizeof padded_key, " %.*s ", (int)(key.end - key_start), key_start);
        if (!strstr(keys, padded_key))
            continue;
        if (key.end != equals)
            slice_skip(&value, " ");

        bool is_quoted = slice_skip(&value, "\"");
        const char *comma = slice_find_byte(value, ',');
        /* A value may have spaces if a comma ends it before the next key. */
        bool ends_at_comma = comma && !slice_find_byte((Slice){value.start, comma}, '=');
        const char *terminators = is_quoted ? "\"" : ends_at_comma ? "," : ", ";
        for (value.end = value.start; value.end < prefix.end && !strchr(terminators, *value.end);)
            value.end++;
        return slice_starts_with(value, "[unknown]") ? slice_from_string("") : value;
    }
    return slice_from_string("");
}

/* "%c" is the session's start time and its pid, both in hexadecimal. */
static int find_session_pid(Slice prefix)
{
    for (const char *dot = prefix.start; (dot = slice_find_byte((Slice){dot, prefix.end}, '.')); dot++) {
        int digit_count = 0, pid = 0;

        while (dot - digit_count > prefix.start && g_ascii_isxdigit(dot[-digit_count - 1]))
            digit_count++;
        for (int i = 1; digit_count == 8 && i <= 6 && dot + i < prefix.end && g_ascii_isxdigit(dot[i]); i++)
            pid = pid * 16 + g_ascii_xdigit_value(dot[i]);
        if (pid)
            return pid;
    }
    return 0;
}

/* Returns the first number alone in brackets, after skipping `skip_count` of them. With `has_line_number`,
 * it matches "[%p-%l]" instead, but not "[%l-1]". */
static int find_bracketed_pid(Slice prefix, int skip_count, bool has_line_number)
{
    for (Slice rest = prefix; (rest.start = slice_find_byte(rest, '['));) {
        rest.start++;
        slice_skip(&rest, "postgres.");

        Slice after = slice_trim(rest);
        int number = slice_parse_pid(after);
        slice_consume_number(&after);
        after = slice_trim(after);
        if (number &&
            (has_line_number ? slice_skip(&after, "-") && !slice_starts_with(after, "1]")
                             : slice_peek(after) == ']') &&
            skip_count-- == 0)
            return number;
    }
    return 0;
}

int prefix_find_pid(Slice prefix)
{
    int pid = find_bracketed_pid(prefix, 0, false);

    pid = pid ? pid : slice_parse_pid(find_value(prefix, " pid p process "));
    pid = pid ? pid : find_session_pid(prefix);
    return pid ? pid : find_bracketed_pid(prefix, 0, true);
}

int prefix_find_second_pid(Slice prefix)
{
    return find_bracketed_pid(prefix, 1, false);
}

bool prefix_has_number(Slice prefix, int number)
{
    for (Slice rest = prefix; rest.start < rest.end;) {
        const char *start = rest.start;
        gint64 found = slice_consume_number(&rest);

        if (found == number && (start == prefix.start || (start[-1] != '.' && start[-1] != '/')) &&
            slice_peek(rest) != '/')
            return true;
        rest.start += found < 0;
    }
    return false;
}

/* Finds the first `separator` that has bytes accepted by `is_allowed` on both sides, and returns those two
 * runs. */
static bool split_at(Slice prefix, char separator, bool (*is_allowed)(char), Slice *left, Slice *right)
{
    for (const char *cursor = prefix.start;
         (cursor = slice_find_byte((Slice){cursor, prefix.end}, separator)); cursor++) {
        *left = (Slice){cursor, cursor};
        *right = (Slice){cursor + 1, cursor + 1};
        while (left->start > prefix.start && is_allowed(left->start[-1]))
            left->start--;
        while (right->end < prefix.end && is_allowed(*right->end))
            right->end++;
        if (slice_length(*left) && slice_length(*right))
            return true;
    }
    return false;
}

static bool is_address_byte(char c)
{
    return is_name_byte(c) || c == '.';
}

/* Splits "%u@%d", where the user name may be an e-mail address. */
static bool split_user_and_database(Slice prefix, Slice *user, Slice *database)
{
    Slice domain, rest;

    if (!split_at(prefix, '@', is_name_byte, user, database))
        return false;
    prefix.start = database->start;
    if (split_at(prefix, '@', is_address_byte, &domain, &rest) && domain.start == prefix.start) {
        user->end = domain.end;
        *database = rest;
    }
    return true;
}

static bool is_digit(char c)
{
    return g_ascii_isdigit(c);
}

void prefix_parse_fields(LogEntry *entry)
{
    Slice prefix = entry_get_field(entry, FIELD_PREFIX), left, right;
    LogTime time = log_time_find(prefix);

    if (time.local_ms)
        entry->time = time;

    /* A client's own text has no log_line_prefix, and the values in it must not be reported as names. */
    if (entry->is_client_error || (entry_get_text(entry, FIELD_NEARBY_STATEMENT) && !entry->pid) ||
        (entry->is_error && !entry_get_text(entry, FIELD_STATEMENT) && embedded_sql_find_start(prefix)))
        return;
    entry_append(entry, FIELD_APPLICATION,
                 find_value(prefix, " app application application_name appname a "));

    /* In "user=ana@corp.example,db=shop", the "@" separates no database. */
    Slice database = find_value(prefix, " db database dbname d ");
    if ((!slice_length(database) || slice_find_byte(database, '@')) &&
        split_user_and_database(prefix, &left, &right)) {
        entry_append(entry, FIELD_USER, left);
        entry_append(entry, FIELD_DATABASE, right);
    } else {
        entry_append(entry, FIELD_USER, find_value(prefix, " user usr username user_name u "));
        entry_append(entry, FIELD_DATABASE, database);
    }
    if (split_at(prefix, '/', is_digit, &left, &right) &&
        (left.start == prefix.start || !is_name_byte(left.start[-1])))
        entry_append(entry, FIELD_TRANSACTION, (Slice){left.start, right.end});
}
