/* Counts events over time in constant memory: the buckets widen as the time range grows. */
#pragma once

#include <glib.h>

constexpr int HISTOGRAM_MAX_BUCKETS = 60;

/* A zeroed Histogram is empty. */
typedef struct {
    gint64 start_ms;  /* of the first bucket */
    gint64 width_ms;  /* of each bucket */
    int bucket_count; /* buckets in use */
    guint32 counts[HISTOGRAM_MAX_BUCKETS];
} Histogram;

void histogram_add(Histogram *histogram, gint64 time_ms, guint32 count);

/* Returns the counts of `histogram` in the buckets of `axis`, which must cover its time range. */
Histogram histogram_rebucket(const Histogram *histogram, const Histogram *axis);

guint32 histogram_get_peak(const Histogram *histogram);

/* Returns the bucket width as "5 minutes" or "hour". The caller owns it. */
[[nodiscard]] char *histogram_format_width(const Histogram *histogram);
