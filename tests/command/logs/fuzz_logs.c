/* Runs arbitrary bytes through the parser of `pgtangle logs` and its three report formats.
 *
 *   fuzz_logs ROUNDS SAMPLE...   seeded mutations of the samples; the last round is printed on stderr
 *
 * With -DWITH_LIBFUZZER it has no main(), for clang's -fsanitize=fuzzer. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/json.h"
#include "command/logs/log_scan.h"
#include "command/logs/report/logs_report.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size);

static void check_reports(const Summary *summary)
{
    g_autoptr(GString) text = g_string_new(nullptr), json = g_string_new(nullptr),
                       html = g_string_new(nullptr);

    logs_text_append(text, summary, 0, &(TextLayout){.columns = 80});
    logs_json_append(json, summary);
    logs_html_append(html, summary, 0);

    g_autoptr(json_object) parsed = json_tokener_parse(json->str);
    g_assert(parsed && g_utf8_validate(text->str, -1, nullptr) && !strchr(text->str, '\033'));
    g_assert(g_utf8_validate(html->str, -1, nullptr) && !strstr(html->str, "<script"));
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        g_autoptr(GPtrArray) groups = summary_list_groups(summary, kind);
        gint64 count = summary_get_counts(summary)->dropped_counts[kind] +
                       (kind == INCIDENT_WAIT ? summary_get_counts(summary)->waits_in_deadlocks : 0);

        for (guint i = 0; i < groups->len; i++)
            count += ((const Group *)groups->pdata[i])->count;
        g_assert_cmpint(count, ==, summary_get_counts(summary)->totals[kind]);
    }
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    int descriptor = memfd_create("log", 0);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", descriptor);
    g_autoptr(Summary) summary = summary_new(&(SummaryOptions){.is_masked = size % 2});
    g_autoptr(LogScan) scan = log_scan_new(summary, nullptr, nullptr);
    ssize_t written = write(descriptor, data, size);

    g_assert(written == (ssize_t)size);
    scan->analyzer.writes_scenarios = true;
    log_scan_read_file(scan, &(LogFile){.path = path});
    log_scan_finish(scan);
    check_reports(summary);
    close(descriptor);
    return 0;
}

#ifndef WITH_LIBFUZZER
constexpr int MAX_INPUT_LENGTH = 5000;

static gssize pick_random_index(GRand *random, gsize limit)
{
    return g_rand_int_range(random, 0, (gint32)MAX(limit, 1));
}

static void insert_excerpt(GString *input, GRand *random, const GPtrArray *samples, gsize max_length)
{
    gsize size;
    const char *sample = g_bytes_get_data(samples->pdata[pick_random_index(random, samples->len)], &size);
    gsize start = size <= max_length ? 0 : pick_random_index(random, size - max_length);

    g_string_insert_len(input, pick_random_index(random, input->len), sample + start,
                        (gssize)MIN(max_length, size));
}

static void mutate(GString *input, GRand *random, const GPtrArray *samples)
{
    static const char *const fragments[] = {"\n", "\t",  "\"",       "'",    "\\",        "{",          "[",
                                            ",",  ":  ", "#012",     "\xff", "\033",      "4294967296", "0",
                                            "$1", ";",   "<script>", "(",    "Process 1", "ERROR:  ",   "/*"};
    gssize offset = pick_random_index(random, input->len),
           length = pick_random_index(random, MIN(80, input->len - offset));

    switch (pick_random_index(random, 4)) {
    case 0:
        g_string_erase(input, offset, length);
        break;
    case 1:
        g_string_insert(input, offset, fragments[pick_random_index(random, G_N_ELEMENTS(fragments))]);
        break;
    case 2:
        g_string_insert_c(input, offset, (char)pick_random_index(random, 256));
        break;
    default:
        insert_excerpt(input, random, samples, pick_random_index(random, 300));
    }
}

int main(int argc, char **argv)
{
    g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

    for (int i = 2; i < argc; i++) {
        char *text;
        gsize size;

        if (!g_file_get_contents(argv[i], &text, &size, nullptr))
            return 2;
        g_ptr_array_add(samples, g_bytes_new_take(text, size));
    }
    for (long round = samples->len ? strtol(argv[1], nullptr, 10) : 0; round > 0; round--) {
        g_autoptr(GRand) random = g_rand_new_with_seed(round);
        g_autoptr(GString) input = g_string_new(nullptr);

        fprintf(stderr, "\rround %ld ", round);
        insert_excerpt(input, random, samples, MAX_INPUT_LENGTH);
        for (gssize remaining = pick_random_index(random, 12); remaining > 0; remaining--)
            mutate(input, random, samples);
        LLVMFuzzerTestOneInput((const guint8 *)input->str, input->len);
    }
    return samples->len ? 0 : 2;
}
#endif
