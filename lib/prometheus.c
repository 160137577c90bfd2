/* Formats counters in the Prometheus text exposition format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "clock.h"
#include "counters.h"
#include "result.h"

typedef struct {
    FILE *stream;
    const char *family;
    const CountersSnapshot *totals;
} FamilyWriter;

typedef struct {
    char text[32];
} FormattedNumber;

static FormattedNumber format_integer(uint64_t value)
{
    FormattedNumber number;

    snprintf(number.text, sizeof number.text, "%" PRIu64, value);
    return number;
}

/* Avoids %f, which writes a decimal comma in some locales. */
static FormattedNumber format_seconds(uint64_t duration_us)
{
    FormattedNumber number;
    int length = snprintf(number.text, sizeof number.text, "%" PRIu64 ".%06" PRIu64, duration_us / SECOND,
                          duration_us % SECOND);

    while (number.text[length - 1] == '0' && number.text[length - 2] != '.')
        number.text[--length] = '\0';
    return number;
}

static void write_sample(const FamilyWriter *writer, const char *suffix, const char *label,
                         const char *label_value, FormattedNumber value)
{
    fprintf(writer->stream, "%s%s{name=\"", writer->family, suffix);
    for (const char *cursor = writer->totals->name; *cursor; cursor++) {
        if (strchr("\\\"\n", *cursor))
            fputc('\\', writer->stream);
        fputc(*cursor == '\n' ? 'n' : *cursor, writer->stream);
    }
    if (label)
        fprintf(writer->stream, "\",%s=\"%s", label, label_value);
    fprintf(writer->stream, "\"} %s\n", value.text);
}

static void write_sum_and_count(const FamilyWriter *writer, FormattedNumber sum)
{
    write_sample(writer, "_sum", nullptr, nullptr, sum);
    write_sample(writer, "_count", nullptr, nullptr, format_integer(writer->totals->stats.transactions));
}

static void write_histogram(const FamilyWriter *writer, const Histogram *histogram, const uint64_t *bounds,
                            FormattedNumber (*format)(uint64_t))
{
    for (int i = 0; i < BUCKET_COUNT; i++)
        write_sample(writer, "_bucket", "le", format(bounds[i]).text,
                     format_integer(histogram->cumulative_counts[i]));
    write_sample(writer, "_bucket", "le", "+Inf", format_integer(writer->totals->stats.transactions));
    write_sum_and_count(writer, format(histogram->sum));
}

static void write_outcomes(const FamilyWriter *writer)
{
    for (int outcome = 0; outcome < PGTANGLE_OUTCOME_COUNT; outcome++)
        write_sample(writer, "", "outcome", pgtangle_outcome_name(outcome),
                     format_integer(writer->totals->stats.outcomes[outcome]));
}

static void write_conflicts(const FamilyWriter *writer)
{
    const PgtangleStats *stats = &writer->totals->stats;

    write_sample(writer, "", "sqlstate", SQLSTATE_SERIALIZATION_FAILURE,
                 format_integer(stats->serialization_failures));
    write_sample(writer, "", "sqlstate", SQLSTATE_DEADLOCK, format_integer(stats->deadlocks));
}

static void write_retry_lock_count(const FamilyWriter *writer)
{
    write_sample(writer, "", nullptr, nullptr, format_integer(writer->totals->stats.turns));
}

static void write_attempts(const FamilyWriter *writer)
{
    write_histogram(writer, &writer->totals->attempts, pgt_attempt_bounds, format_integer);
}

static void write_durations(const FamilyWriter *writer)
{
    write_histogram(writer, &writer->totals->durations, pgt_duration_bounds, format_seconds);
}

static void write_percentiles(const FamilyWriter *writer)
{
    const PgtangleStats *stats = &writer->totals->stats;

    write_sample(writer, "", "quantile", "0.5", format_seconds(pgt_seconds_to_us(stats->p50_seconds)));
    write_sample(writer, "", "quantile", "0.9", format_seconds(pgt_seconds_to_us(stats->p90_seconds)));
    write_sample(writer, "", "quantile", "0.99", format_seconds(pgt_seconds_to_us(stats->p99_seconds)));
    write_sample(writer, "", "quantile", "1", format_seconds(pgt_seconds_to_us(stats->max_seconds)));
    write_sum_and_count(writer, format_seconds(writer->totals->durations.sum));
}

static const struct {
    const char *name, *type, *help;
    void (*write)(const FamilyWriter *writer);
} families[] = {
    {"pgtangle_transactions_total", "counter", "Finished transactions.", write_outcomes},
    {"pgtangle_transaction_conflicts_total", "counter", "Attempts that failed with a conflict.",
     write_conflicts},
    {"pgtangle_transaction_turns_total", "counter", "Transactions that acquired the retry lock.",
     write_retry_lock_count},
    {"pgtangle_transaction_attempts", "histogram", "Attempts of each transaction.", write_attempts},
    {"pgtangle_transaction_duration_seconds", "histogram", "Duration, including retries and waits.",
     write_durations},
    {"pgtangle_transaction_latency_seconds", "summary", "Percentiles of the duration.", write_percentiles},
};

char *pgtangle_prometheus(int count, PgtangleCounters *const *counters)
{
    char *text = nullptr;
    size_t size;
    CountersSnapshot *totals = calloc(MAX(count, 1), sizeof *totals);
    FILE *stream = totals ? open_memstream(&text, &size) : nullptr;

    if (!stream) {
        free(totals);
        return nullptr;
    }
    for (int i = 0; i < count; i++)
        totals[i] = pgt_get_counters_snapshot(counters[i]);
    for (size_t family_index = 0; family_index < sizeof families / sizeof *families; family_index++) {
        const char *name = families[family_index].name;

        fprintf(stream, "# HELP %s %s\n# TYPE %s %s\n", name, families[family_index].help, name,
                families[family_index].type);
        for (int i = 0; i < count; i++)
            families[family_index].write(
                &(FamilyWriter){.stream = stream, .family = name, .totals = &totals[i]});
    }
    free(totals);
    if (ferror(stream) | fclose(stream)) {
        free(text);
        return nullptr;
    }
    return text;
}
