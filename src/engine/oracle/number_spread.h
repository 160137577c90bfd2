/* Estimates how many values a generated number can take. A measurement such as a process's memory size has
 * many digits and few values, so two of them are often equal by chance. */
#pragma once

#include <glib.h>

/* The samples of one generated number. Initialize it with {}. */
typedef struct {
    guint64 minimum;
    guint64 maximum;
    guint64 common_divisor;
    bool has_non_numeric_sample; /* some sample is not a number */
} NumberSpread;

/* `number` is 0 for a sample that is not a number. */
void number_spread_add(NumberSpread *spread, guint64 number);

/* Returns true if the samples are numbers with fewer than 100,000 multiples of their greatest common divisor
 * between them. There must be at least one sample. */
bool number_spread_is_narrow(const NumberSpread *spread);
