/* Timestamps of log lines. They stay in the log's own time zone, so that reports match the log. */
#pragma once

#include "command/logs/input/slice.h"

typedef struct {
    gint64 local_ms;    /* since 1970 in that zone; 0 if there is no time */
    int offset_minutes; /* east of UTC, if `has_offset` */
    bool has_offset;    /* the zone was resolved */
    bool has_fraction;  /* the seconds had decimals */
    char zone[7];       /* as written */
} LogTime;

/* Consumes "2027-01-04 17:54:10.744 UTC" or "2027-01-04T17:54:10Z" at the start of `text`. Returns false,
 * and changes nothing, if there is none. */
bool log_time_consume(Slice *text, LogTime *time);

/* Returns the last such time in `prefix`, because an envelope's time precedes the server's. Otherwise
 * returns a Unix time or a syslog time, or a zeroed LogTime. */
LogTime log_time_find(Slice prefix);

/* Parses the Unix time, in milliseconds or a smaller unit, at the start of `text`. Returns a zeroed LogTime
 * if there is none. */
LogTime log_time_parse_unix(Slice text);

/* Parses the `value` of the flag `option`: a date, a time with or without a zone, or a duration before now
 * such as "2h". */
[[nodiscard]] bool log_time_parse_option(const char *option, const char *value, LogTime *time,
                                         GError **error);

/* Returns `a` minus `b` in milliseconds. If either has no offset, both are assumed to be in one zone. */
gint64 log_time_subtract(const LogTime *a, const LogTime *b);

/* Returns the maximum error of that difference. It is not 0 if `logged` has an ambiguous zone such as
 * CST. */
gint64 log_time_get_uncertainty_ms(const LogTime *logged, const LogTime *other);

/* Returns "2027-01-04 17:54:10 UTC", or nullptr if there is no time. The caller owns it. */
[[nodiscard]] char *log_time_format(const LogTime *time);

/* Returns "2027-01-04T17:54:10.744+00:00", without the offset if it is unknown, or nullptr if there is no
 * time. The caller owns it. */
[[nodiscard]] char *log_time_format_iso(const LogTime *time);

typedef struct {
    LogTime first, last;
} TimeSpan;

/* Extends `span` to include `time`, unless that is missing. */
void time_span_add(TimeSpan *span, const LogTime *time);
