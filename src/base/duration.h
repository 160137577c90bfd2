/* Formats and parses durations. */
#pragma once

/* Returned by value, so that it can be a printf argument without a free: duration_format(x).text */
typedef struct {
    char text[24];
} DurationText;

/* Returns text such as "0.4s", "12s", "4m02s", "3h05m" or "2d03h". */
DurationText duration_format(double seconds);

/* Parses text such as "1.5 min" and returns seconds, or a negative number if `text` is invalid. A number
 * without a unit is multiplied by `default_unit_seconds`. */
double duration_parse(const char *text, double default_unit_seconds);
