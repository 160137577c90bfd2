#include "command/logs/parse/log_time.h"

#include <time.h>

#include "base/error.h"

constexpr gint64 MINUTE_MS = 60000;
constexpr gint64 DAY_MS = 24 * 60 * MINUTE_MS;
constexpr int MAX_ZONE_OFFSET_MINUTES = 13 * 60; /* from UTC, among zones with an abbreviation */

/* The unambiguous abbreviations. Others, such as CST and IST, are resolved only if they match the local
 * time zone. */
static const struct {
    const char *name;
    int hours;
} zones[] = {
    {"UTC", 0},  {"GMT", 0},  {"Z", 0},     {"WET", 0},   {"WEST", 1},  {"BST", 1},   {"CET", 1},
    {"CEST", 2}, {"EET", 2},  {"EEST", 3},  {"MSK", 3},   {"SAST", 2},  {"HKT", 8},   {"JST", 9},
    {"KST", 9},  {"AWST", 8}, {"AEST", 10}, {"AEDT", 11}, {"NZST", 12}, {"NZDT", 13}, {"EST", -5},
    {"EDT", -4}, {"CDT", -5}, {"MST", -7},  {"MDT", -6},  {"PST", -8},  {"PDT", -7},  {"HST", -10},
};

static gint64 count_days_since_epoch(int year, int month, int day)
{
    int years = year - (month <= 2), months = (month + 9) % 12;

    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 719469;
}

static bool consume_digits(Slice *text, int count, int *value)
{
    *value = 0;
    for (int i = 0; i < count; i++, text->start++) {
        if (!g_ascii_isdigit(slice_peek(*text)))
            return false;
        *value = *value * 10 + (*text->start - '0');
    }
    return true;
}

static bool consume_date(Slice *text, LogTime *time)
{
    const char *separator = slice_length(*text) > 4 && text->start[4] == '/' ? "/" : "-";
    int year, month, day;

    if (!consume_digits(text, 4, &year) || !slice_skip(text, separator) || !consume_digits(text, 2, &month) ||
        !slice_skip(text, separator) || !consume_digits(text, 2, &day) || year < 1971 || year > 9000 ||
        !g_date_valid_dmy(day, month, year))
        return false;
    *time = (LogTime){.local_ms = count_days_since_epoch(year, month, day) * DAY_MS};
    return true;
}

static bool consume_time_of_day(Slice *text, LogTime *time)
{
    int hour, minute, second = 0;

    if (!consume_digits(text, 2, &hour) || !slice_skip(text, ":") || !consume_digits(text, 2, &minute) ||
        (slice_skip(text, ":") && !consume_digits(text, 2, &second)) || hour > 24 || minute > 59 ||
        second > 60)
        return false;
    time->local_ms += (hour * 60 + minute) * MINUTE_MS + second * 1000;
    if (slice_length(*text) > 1 && *text->start == '.' && g_ascii_isdigit(text->start[1])) {
        time->has_fraction = true;
        text->start++;
        for (int digit_ms = 100; g_ascii_isdigit(slice_peek(*text)); digit_ms /= 10)
            time->local_ms += digit_ms * (*text->start++ - '0');
    }
    return true;
}

static bool consume_offset(Slice *text, LogTime *time)
{
    int sign = slice_skip(text, "-") ? -1 : slice_skip(text, "+"), hours, minutes = 0;

    if (!sign || !consume_digits(text, 2, &hours))
        return false;

    Slice rest = *text;
    slice_skip(&rest, ":");
    if (consume_digits(&rest, 2, &minutes) && minutes % 15 == 0 && slice_peek(rest) != '.')
        *text = rest;
    else
        minutes = 0;
    time->offset_minutes = sign * (hours * 60 + minutes);
    return time->has_offset = true;
}

static bool consume_abbreviation(Slice *text, LogTime *time)
{
    char name[6] = {0};
    size_t length = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(zones); i++) {
        Slice rest = *text;

        if (slice_skip(&rest, zones[i].name) && !g_ascii_islower(slice_peek(rest))) {
            *text = rest;
            time->offset_minutes = zones[i].hours * 60;
            return time->has_offset = true;
        }
    }
    while (length < sizeof name - 1 && g_ascii_isupper(slice_peek(*text)))
        name[length++] = *text->start++;
    if (length < 3 || length > 4 || (name[length - 1] != 'T' && *name != 'W'))
        return false;

    time_t approximate_time = time->local_ms / 1000;
    struct tm local;
    if (localtime_r(&approximate_time, &local) && strcmp(local.tm_zone, name) == 0) {
        time->offset_minutes = (int)(local.tm_gmtoff / 60);
        time->has_offset = true;
    }
    return true;
}

static void consume_zone(Slice *text, LogTime *time)
{
    Slice start = *text;

    slice_skip(&start, " ");

    Slice rest = start;
    if (!consume_offset(&rest, time)) {
        rest = start;
        if (!consume_abbreviation(&rest, time))
            return;
    }
    memcpy(time->zone, start.start, MIN((size_t)(rest.start - start.start), sizeof time->zone - 1));
    if (*time->zone == 'Z')
        g_strlcpy(time->zone, "UTC", sizeof time->zone);
    *text = rest;
}

bool log_time_consume(Slice *text, LogTime *time)
{
    Slice rest = *text;
    LogTime parsed;

    if (!consume_date(&rest, &parsed) || !(slice_skip(&rest, " ") || slice_skip(&rest, "T")) ||
        !consume_time_of_day(&rest, &parsed))
        return false;
    consume_zone(&rest, &parsed);
    *time = parsed;
    *text = rest;
    return true;
}

/* Finds the Unix time that "%n" writes in log_line_prefix. */
static LogTime find_epoch(Slice prefix)
{
    for (const char *dot = prefix.start; (dot = slice_find_byte((Slice){dot, prefix.end}, '.')); dot++) {
        Slice rest = {dot - MIN(10, dot - prefix.start), prefix.end};
        gint64 seconds = slice_consume_number(&rest);
        int milliseconds;

        if (seconds > 1000000000 && rest.start == dot && slice_skip(&rest, ".") &&
            consume_digits(&rest, 3, &milliseconds))
            return (LogTime){seconds * 1000 + milliseconds, .has_offset = true, .has_fraction = true,
                             .zone = "UTC"};
    }
    return (LogTime){0};
}

LogTime log_time_parse_unix(Slice text)
{
    constexpr int MILLISECOND_DIGITS = 13;
    gint64 milliseconds = 0;

    for (int i = 0; i < MILLISECOND_DIGITS; i++, text.start++) {
        if (!g_ascii_isdigit(slice_peek(text)))
            return (LogTime){0};
        milliseconds = milliseconds * 10 + (*text.start - '0');
    }
    return (LogTime){milliseconds, .has_offset = true, .has_fraction = true, .zone = "UTC"};
}

/* "Jan  4 17:54:10" has no year, so it is the most recent such date. */
static LogTime find_syslog_time(Slice prefix)
{
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    const char *month = slice_length(prefix) > 15 ? memmem(months, 36, prefix.start, 3) : nullptr;
    LogTime time = {0};

    if (!month || (month - months) % 3)
        return time;

    Slice rest = slice_trim((Slice){prefix.start + 3, prefix.end});
    gint64 day = slice_consume_number(&rest), tomorrow = g_get_real_time() / 1000 + DAY_MS;
    if (day < 1 || day > 31 || !slice_skip(&rest, " ") || !consume_time_of_day(&rest, &time))
        return (LogTime){0};
    for (int year = 1971 + (int)(tomorrow / DAY_MS / 365);; year--) {
        gint64 midnight = count_days_since_epoch(year, (int)(month - months) / 3 + 1, (int)day) * DAY_MS;

        if (midnight <= tomorrow) {
            time.local_ms += midnight;
            return time;
        }
    }
}

LogTime log_time_find(Slice prefix)
{
    LogTime time = {0};
    Slice rest = prefix;

    for (const char *dash; (dash = slice_find_byte(rest, '-'));) {
        Slice candidate = {dash - MIN(4, dash - rest.start), prefix.end};
        LogTime found;

        rest.start = dash + 1;
        if (!log_time_consume(&candidate, &found))
            continue;
        time = found;
        rest = candidate;
        /* Only the server separates date and time with a space. A later time in its prefix is the
         * session's start. */
        if (dash[6] == ' ')
            break;
    }
    /* Go's logger starts a line with "2027/01/04". */
    rest = prefix;
    if (!time.local_ms && !log_time_consume(&rest, &time))
        time = find_epoch(prefix);
    return time.local_ms ? time : find_syslog_time(prefix);
}

static bool parse_relative_time(Slice text, LogTime *time)
{
    static const struct {
        const char *name;
        gint64 length;
    } units[] = {{"seconds", 1000},
                 {"minutes", MINUTE_MS},
                 {"hours", 60 * MINUTE_MS},
                 {"days", DAY_MS},
                 {"weeks", 7 * DAY_MS}};
    gint64 count = slice_consume_number(&text);

    if (slice_length(text) > 4 && slice_starts_with((Slice){text.end - 4, text.end}, " AGO"))
        text.end -= 4;
    text = slice_trim(text);
    for (size_t i = 0; i < G_N_ELEMENTS(units) && count >= 0 && slice_length(text); i++) {
        if (g_ascii_strncasecmp(text.start, units[i].name, slice_length(text)) == 0) {
            g_autoptr(GDateTime) now = g_date_time_new_now_local();
            int offset = (int)(g_date_time_get_utc_offset(now) / G_TIME_SPAN_MINUTE);
            gint64 local = g_date_time_to_unix(now) * 1000 + offset * MINUTE_MS - count * units[i].length;

            *time = (LogTime){MAX(local, 1), offset, .has_offset = true};
            g_strlcpy(time->zone, g_date_time_get_timezone_abbreviation(now), sizeof time->zone);
            return true;
        }
    }
    return false;
}

bool log_time_parse_option(const char *option, const char *value, LogTime *time, GError **error)
{
    g_autofree char *upper = g_strstrip(g_ascii_strup(value, -1));
    Slice text = slice_from_string(upper);

    if (parse_relative_time(text, time) ||
        ((log_time_consume(&text, time) || consume_date(&text, time)) && !*text.start))
        return true;
    return error_set(
        error, TANGLE_ERROR_INPUT,
        "write 2027-01-04, \"2027-01-04 17:30\", 2027-01-04T17:30:00+01:00, or a duration such as 2h",
        "%s: \"%s\" is not a time", option, value);
}

gint64 log_time_subtract(const LogTime *a, const LogTime *b)
{
    return a->local_ms - b->local_ms -
           (a->has_offset && b->has_offset ? (a->offset_minutes - b->offset_minutes) * MINUTE_MS : 0);
}

gint64 log_time_get_uncertainty_ms(const LogTime *logged, const LogTime *other)
{
    return *logged->zone && !logged->has_offset && other->has_offset
               ? (MAX_ZONE_OFFSET_MINUTES + ABS(other->offset_minutes)) * MINUTE_MS
               : 0;
}

char *log_time_format(const LogTime *time)
{
    g_autoptr(GDateTime) local =
        time->local_ms ? g_date_time_new_from_unix_utc(time->local_ms / 1000) : nullptr;
    g_autofree char *text = local ? g_date_time_format(local, "%F %T") : nullptr;

    return text ? g_strconcat(text, *time->zone ? " " : "", time->zone, nullptr) : nullptr;
}

char *log_time_format_iso(const LogTime *time)
{
    g_autofree char *text = log_time_format(&(LogTime){.local_ms = time->local_ms});
    g_autofree char *offset = g_strdup_printf("%c%02d:%02d", time->offset_minutes < 0 ? '-' : '+',
                                              ABS(time->offset_minutes) / 60, ABS(time->offset_minutes) % 60);

    return text ? g_strdup_printf("%s.%03d%s", g_strdelimit(text, " ", 'T'), (int)(time->local_ms % 1000),
                                  time->has_offset ? offset : "")
                : nullptr;
}

void time_span_add(TimeSpan *span, const LogTime *time)
{
    if (!time->local_ms)
        return;
    if (!span->first.local_ms || log_time_subtract(time, &span->first) < 0)
        span->first = *time;
    if (!span->last.local_ms || log_time_subtract(time, &span->last) > 0)
        span->last = *time;
}
