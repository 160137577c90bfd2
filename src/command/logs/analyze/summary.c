#include "command/logs/analyze/summary.h"

#include "base/text.h"

constexpr size_t MAX_GROUP_BYTES = (size_t)12 << 20;
constexpr int MAX_SIGNATURES = 20000;
constexpr int MAX_NAMES = 12;
constexpr int MAX_NAME_LENGTH = 127;
constexpr int MAX_NOTES = 50;

/* A Group, with the members that only this file uses. */
typedef struct {
    Group group; /* must be first: get_record() casts a Group pointer */
    guint64 fingerprint;
    guint creation_index;
    size_t size_bytes;
    Group *next_with_fingerprint; /* a group with another cause */
} GroupRecord;

struct Summary {
    SummaryOptions options;
    SummaryCounts counts;
    LogTime reference_time; /* the first time seen; the histograms use its zone */
    gint64 untimed_count;   /* incidents without a time, which --since and --until cannot filter */
    GPtrArray *notes;
    GPtrArray *groups;
    GHashTable *by_fingerprint, *by_signature;
    size_t size_bytes;
    guint next_creation_index;
};

static GroupRecord *get_record(const Group *group)
{
    return (GroupRecord *)group;
}

static void group_free(gpointer data)
{
    Group *group = data;

    g_ptr_array_unref(group->relations);
    g_ptr_array_unref(group->applications);
    g_ptr_array_unref(group->databases);
    sample_free(group->sample);
    g_free(group);
}

Summary *summary_new(const SummaryOptions *options)
{
    Summary *summary = g_new0(Summary, 1);

    summary->options = *options;
    summary->notes = g_ptr_array_new_with_free_func(g_free);
    summary->groups = g_ptr_array_new_with_free_func(group_free);
    summary->by_fingerprint = g_hash_table_new(g_int64_hash, g_int64_equal);
    summary->by_signature = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr);
    return summary;
}

void summary_free(Summary *summary)
{
    g_hash_table_unref(summary->by_fingerprint);
    g_hash_table_unref(summary->by_signature);
    g_ptr_array_unref(summary->groups);
    g_ptr_array_unref(summary->notes);
    g_free(summary);
}

const SummaryOptions *summary_get_options(const Summary *summary)
{
    return &summary->options;
}

const SummaryCounts *summary_get_counts(const Summary *summary)
{
    return &summary->counts;
}

const GPtrArray *summary_get_notes(const Summary *summary)
{
    return summary->notes;
}

const GPtrArray *summary_get_all_groups(const Summary *summary)
{
    return summary->groups;
}

static bool is_too_early(const Summary *summary, const LogTime *time)
{
    return summary->options.since.local_ms && log_time_subtract(time, &summary->options.since) <
                                                  -log_time_get_uncertainty_ms(time, &summary->options.since);
}

static bool is_too_late(const Summary *summary, const LogTime *time)
{
    return summary->options.until.local_ms && log_time_subtract(time, &summary->options.until) >=
                                                  log_time_get_uncertainty_ms(time, &summary->options.until);
}

bool summary_includes_time(const Summary *summary, const LogTime *time)
{
    return !time->local_ms || (!is_too_early(summary, time) && !is_too_late(summary, time));
}

void summary_add_time_range_notes(Summary *summary)
{
    const TimeSpan *span = &summary->counts.span;

    if (summary->untimed_count)
        summary_add_note(summary,
                         "%" G_GINT64_FORMAT " incident%s with no time in the log could not be filtered by "
                         "--since or --until; the counts include them.",
                         summary->untimed_count, text_get_plural_suffix(summary->untimed_count));
    if (span->first.local_ms && (is_too_early(summary, &span->last) || is_too_late(summary, &span->first)))
        summary_add_note(
            summary,
            "The log has no line in the range of --since and --until, so it says nothing about that time.");
    else if (log_time_get_uncertainty_ms(&span->last, &summary->options.since) ||
             log_time_get_uncertainty_ms(&span->last, &summary->options.until))
        summary_add_note(summary,
                         "The log's time zone, %s, is ambiguous, so every incident that may be in the range "
                         "of --since and --until was counted: "
                         "name the zone, as in TZ=America/Chicago pgtangle logs, or give a time without one.",
                         span->last.zone);
}

static gint64 convert_to_reference_ms(Summary *summary, const LogTime *time)
{
    if (!summary->reference_time.local_ms)
        summary->reference_time = *time;
    return MAX(summary->reference_time.local_ms + log_time_subtract(time, &summary->reference_time), 0);
}

void summary_extend_span(Summary *summary, const LogTime *time)
{
    if (!time->local_ms)
        return;
    time_span_add(&summary->counts.span, time);
    if (summary_includes_time(summary, time))
        histogram_add(&summary->counts.axis, convert_to_reference_ms(summary, time), 0);
}

LogTime summary_get_bucket_time(const Summary *summary, int bucket)
{
    LogTime time = summary->reference_time;

    time.local_ms = summary->counts.axis.start_ms + bucket * summary->counts.axis.width_ms;
    return time;
}

void summary_count_incident(Summary *summary, IncidentKind kind, const LogTime *time)
{
    summary->counts.totals[kind]++;
    summary->counts.change_count++;
    summary_extend_span(summary, time);
    if (time->local_ms)
        histogram_add(&summary->counts.histograms[kind], convert_to_reference_ms(summary, time), 1);
    else if (summary->options.since.local_ms || summary->options.until.local_ms)
        summary->untimed_count++;
}

void summary_count_wait_in_deadlock(Summary *summary)
{
    summary->counts.waits_in_deadlocks++;
}

void summary_count_file(Summary *summary)
{
    summary->counts.file_count++;
}

Group *summary_find_by_signature(const Summary *summary, guint64 signature)
{
    return g_hash_table_lookup(summary->by_signature, &signature);
}

static gint compare_groups(gconstpointer a, gconstpointer b)
{
    const Group *left = *(Group *const *)a, *right = *(Group *const *)b;

    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return get_record(left)->creation_index < get_record(right)->creation_index ? -1 : 1;
}

static void index_group(Summary *summary, Group *group)
{
    get_record(group)->next_with_fingerprint =
        g_hash_table_lookup(summary->by_fingerprint, &get_record(group)->fingerprint);
    g_hash_table_replace(summary->by_fingerprint, &get_record(group)->fingerprint, group);
}

/* Drops the rarest groups until half of the memory limit is free, so that a frequent fingerprint gets a
 * group however late it first appears. */
static void drop_rare_groups(Summary *summary)
{
    GPtrArray *groups = summary->groups;

    g_hash_table_remove_all(summary->by_fingerprint);
    g_hash_table_remove_all(summary->by_signature);
    g_ptr_array_sort(groups, compare_groups);
    while (summary->size_bytes > MAX_GROUP_BYTES / 2) {
        const Group *rarest = groups->pdata[groups->len - 1];

        summary->counts.dropped_counts[rarest->kind] += rarest->count;
        summary->size_bytes -= get_record(rarest)->size_bytes;
        g_ptr_array_remove_index(groups, groups->len - 1);
    }
    for (guint i = 0; i < groups->len; i++)
        index_group(summary, groups->pdata[i]);
}

static Group *find_group(const Summary *summary, guint64 fingerprint, const IncidentSample *sample)
{
    Group *best = nullptr;

    for (Group *group = g_hash_table_lookup(summary->by_fingerprint, &fingerprint); group;
         group = get_record(group)->next_with_fingerprint) {
        if (group->sample->diagnosis.cause == sample->diagnosis.cause)
            return group;
        if (sample_is_compatible(group->sample, sample) && (!best || group->count > best->count))
            best = group;
    }
    return best;
}

Group *summary_find_or_add_group(Summary *summary, IncidentKind kind, guint64 fingerprint, guint64 signature,
                                 const IncidentSample *sample)
{
    if (summary->size_bytes > MAX_GROUP_BYTES)
        drop_rare_groups(summary);
    if (g_hash_table_size(summary->by_signature) >= MAX_SIGNATURES)
        g_hash_table_remove_all(summary->by_signature);
    fingerprint = hash_mix(fingerprint, kind);

    Group *group = find_group(summary, fingerprint, sample);
    if (!group) {
        GroupRecord *record = g_new(GroupRecord, 1);

        *record = (GroupRecord){.fingerprint = fingerprint, .creation_index = summary->next_creation_index++};
        group = &record->group;
        *group = (Group){.kind = kind,
                         .relations = g_ptr_array_new_with_free_func(g_free),
                         .applications = g_ptr_array_new_with_free_func(g_free),
                         .databases = g_ptr_array_new_with_free_func(g_free)};
        g_ptr_array_add(summary->groups, group);
        index_group(summary, group);
    }
    g_hash_table_insert(summary->by_signature, g_memdup2(&signature, sizeof signature), group);
    return group;
}

void summary_set_sample(Summary *summary, Group *group, IncidentSample *sample)
{
    g_assert(sample && sample != group->sample);

    g_clear_pointer(&group->sample, sample_free);
    group->sample = sample;
    summary->size_bytes -= get_record(group)->size_bytes;
    get_record(group)->size_bytes = sizeof(GroupRecord) + 512 + sample_estimate_size(sample);
    summary->size_bytes += get_record(group)->size_bytes;
}

void summary_count_in_group(Summary *summary, Group *group, const LogTime *time)
{
    group->count++;
    summary->counts.change_count++;
    time_span_add(&group->span, time);
    if (time->local_ms)
        histogram_add(&group->histogram, convert_to_reference_ms(summary, time), 1);
}

void group_add_name(GPtrArray *names, const char *name)
{
    guint index = 0;

    if (!name || names->len == MAX_NAMES)
        return;
    for (int order; index < names->len && (order = strncmp(names->pdata[index], name, MAX_NAME_LENGTH)) <= 0;
         index++) {
        if (order == 0)
            return;
    }
    g_ptr_array_insert(names, (gint)index, g_strndup(name, MIN(strlen(name), MAX_NAME_LENGTH)));
}

static void add_root(Group *group, int pid)
{
    int index = 0;

    while (index < GROUP_MAX_ROOTS - 1 && group->roots[index].pid && group->roots[index].pid != pid)
        index++;

    gint64 wait_count = group->roots[index].pid == pid ? group->roots[index].wait_count + 1 : 1;
    for (; index > 0 && group->roots[index - 1].wait_count <= wait_count; index--)
        group->roots[index] = group->roots[index - 1];
    group->roots[index].pid = pid;
    group->roots[index].wait_count = wait_count;
}

void group_add_wait(Group *group, const LockWait *wait, WaitOutcome outcome)
{
    if (wait->root_pid)
        add_root(group, wait->root_pid);
    group->total_ms += wait->logged.duration_ms;
    group->longest_ms = MAX(group->longest_ms, wait->logged.duration_ms);
    group->cancelled_count += outcome == WAIT_CANCELLED;
    group->unended_count += outcome == WAIT_UNENDED;
}

void group_mark_reported(Group *group)
{
    group->reported_count = group->count;
}

GPtrArray *summary_list_groups(const Summary *summary, IncidentKind kind)
{
    GPtrArray *groups = g_ptr_array_new();

    for (guint i = 0; i < summary->groups->len; i++) {
        if (((const Group *)summary->groups->pdata[i])->kind == kind)
            g_ptr_array_add(groups, summary->groups->pdata[i]);
    }
    g_ptr_array_sort(groups, compare_groups);
    return groups;
}

void summary_add_note(Summary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (summary->notes->len < MAX_NOTES &&
        !g_ptr_array_find_with_equal_func(summary->notes, note, g_str_equal, nullptr))
        g_ptr_array_add(summary->notes, g_steal_pointer(&note));
}

bool summary_has_incidents(const Summary *summary)
{
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        if (summary->counts.totals[kind])
            return true;
    }
    return false;
}
