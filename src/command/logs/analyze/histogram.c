#include "command/logs/analyze/histogram.h"

#include <string.h>

constexpr gint64 SECOND_MS = 1000;
constexpr gint64 MINUTE_MS = 60 * SECOND_MS;
constexpr gint64 HOUR_MS = 60 * MINUTE_MS;
constexpr gint64 DAY_MS = 24 * HOUR_MS;

/* Each width is a multiple of the previous one, so rebucketing never splits a bucket. */
static gint64 get_next_width(gint64 width)
{
    static const gint64 widths[] = {SECOND_MS, 5 * SECOND_MS, 15 * SECOND_MS, 30 * SECOND_MS,
                                    MINUTE_MS, 5 * MINUTE_MS, 15 * MINUTE_MS, 30 * MINUTE_MS,
                                    HOUR_MS,   3 * HOUR_MS,   6 * HOUR_MS};

    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++) {
        if (widths[i] > width)
            return widths[i];
    }
    return 2 * width;
}

Histogram histogram_rebucket(const Histogram *histogram, const Histogram *axis)
{
    Histogram result = {
        .start_ms = axis->start_ms, .width_ms = axis->width_ms, .bucket_count = axis->bucket_count};

    for (int i = 0; i < histogram->bucket_count; i++)
        result.counts[(histogram->start_ms + i * histogram->width_ms - result.start_ms) / result.width_ms] +=
            histogram->counts[i];
    return result;
}

void histogram_add(Histogram *histogram, gint64 time_ms, guint32 count)
{
    gint64 end = histogram->start_ms + histogram->bucket_count * histogram->width_ms;

    if (time_ms < histogram->start_ms || time_ms >= end) {
        gint64 first = histogram->bucket_count ? MIN(time_ms, histogram->start_ms) : time_ms,
               last = MAX(time_ms, end - 1);
        Histogram axis = {.width_ms = MAX(histogram->width_ms, SECOND_MS)};

        while (last / axis.width_ms - first / axis.width_ms >= HISTOGRAM_MAX_BUCKETS)
            axis.width_ms = get_next_width(axis.width_ms);
        axis.start_ms = first - first % axis.width_ms;
        axis.bucket_count = (int)((last - axis.start_ms) / axis.width_ms) + 1;
        *histogram = histogram_rebucket(histogram, &axis);
    }
    histogram->counts[(time_ms - histogram->start_ms) / histogram->width_ms] += count;
}

guint32 histogram_get_peak(const Histogram *histogram)
{
    guint32 peak = 0;

    for (int i = 0; i < histogram->bucket_count; i++)
        peak = MAX(peak, histogram->counts[i]);
    return peak;
}

char *histogram_format_width(const Histogram *histogram)
{
    static const struct {
        gint64 length;
        const char *name;
    } units[] = {{DAY_MS, "day"}, {HOUR_MS, "hour"}, {MINUTE_MS, "minute"}, {SECOND_MS, "second"}};
    size_t unit = 0;

    while (unit + 1 < G_N_ELEMENTS(units) && histogram->width_ms < units[unit].length)
        unit++;

    int count = (int)(histogram->width_ms / units[unit].length);
    return count <= 1 ? g_strdup(units[unit].name) : g_strdup_printf("%d %ss", count, units[unit].name);
}
