#include "command/logs/report/logs_format.h"

#include "base/duration.h"
#include "base/template.h"
#include "base/text.h"
#include "waitgraph/wait_format.h"

constexpr int MAX_ROOTS_SHOWN = 3;

const KindLabels *logs_get_kind_labels(IncidentKind kind)
{
    static const KindLabels labels[INCIDENT_KIND_COUNT] = {
        [INCIDENT_DEADLOCK] = {"deadlocks", "deadlock", "Deadlocks", "#"},
        [INCIDENT_CAUGHT_DEADLOCK] = {"caught_deadlocks", "caught deadlock", "Caught deadlocks", "C"},
        [INCIDENT_SERIALIZATION] = {"serialization_failures", "serialization failure",
                                    "Serialization failures", "S"},
        [INCIDENT_WAIT] = {"lock_waits", "lock wait", "Lock waits", "W"},
        [INCIDENT_TIMEOUT] = {"lock_timeouts", "lock timeout", "Lock timeouts", "T"},
    };

    return &labels[kind];
}

static char *format_paragraph(const char *part, const char *table)
{
    g_autofree char *text = template_get_part("advice/logs.txt", part);

    return template_fill(g_strdelimit(text, "\n", ' '), TEMPLATE_VALUES("table", table));
}

static void append_count(GString *out, const char *separator, gint64 count, const char *noun)
{
    g_string_append_printf(out, "%s%" G_GINT64_FORMAT " %s%s", out->len ? separator : "", count, noun,
                           text_get_plural_suffix(count));
}

char *logs_format_totals(const Summary *summary)
{
    GString *out = g_string_new(nullptr);

    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        if (kind != INCIDENT_CAUGHT_DEADLOCK || summary_get_counts(summary)->totals[kind])
            append_count(out, ", ", summary_get_counts(summary)->totals[kind],
                         logs_get_kind_labels(kind)->noun);
    }
    return g_string_free(out, FALSE);
}

static char *format_time_span(const TimeSpan *span)
{
    g_autofree char *first = log_time_format(&span->first), *last = log_time_format(&span->last);

    return g_strcmp0(first, last) == 0 ? g_steal_pointer(&first) : g_strconcat(first, " to ", last, nullptr);
}

char *logs_format_input_range(const Summary *summary)
{
    GString *out = g_string_new(nullptr);
    g_autofree char *span = format_time_span(&summary_get_counts(summary)->span);
    g_autofree char *since = log_time_format(&summary_get_options(summary)->since),
                    *until = log_time_format(&summary_get_options(summary)->until);

    append_count(out, "", summary_get_counts(summary)->file_count, "file");
    if (span)
        g_string_append_printf(out, ", %s", span);
    if (since || until)
        g_string_append_printf(out, "; counted%s%s%s%s", since ? " since " : "", since ? since : "",
                               until ? " until " : "", until ? until : "");
    if (summary_get_options(summary)->is_masked && summary_has_incidents(summary))
        g_string_append(out, ". Values are masked; --values shows them");
    return g_string_free(g_string_append_c(out, '.'), FALSE);
}

guint logs_count_shown_groups(const GPtrArray *groups, int max_groups)
{
    return max_groups ? MIN(groups->len, (guint)max_groups) : groups->len;
}

char *logs_format_kind_note(const Summary *summary, IncidentKind kind, const GPtrArray *groups,
                            guint shown_count)
{
    g_autofree char *caught =
        kind == INCIDENT_CAUGHT_DEADLOCK ? format_paragraph("caught", nullptr) : nullptr;
    GString *out = g_string_new(caught);
    gint64 omitted_count = 0;

    for (guint i = shown_count; i < groups->len; i++)
        omitted_count += ((const Group *)groups->pdata[i])->count;
    if (kind == INCIDENT_WAIT && summary_get_counts(summary)->waits_in_deadlocks) {
        append_count(out, " ", summary_get_counts(summary)->waits_in_deadlocks, "wait");
        g_string_append(out, " inside the deadlocks, not listed again.");
    }
    if (omitted_count) {
        append_count(out, " ", groups->len - shown_count, "rarer group");
        g_string_append_printf(
            out, " omitted, with %" G_GINT64_FORMAT " in total: --top 0 shows every group.", omitted_count);
    }
    if (summary_get_counts(summary)->dropped_counts[kind]) {
        append_count(out, " ", summary_get_counts(summary)->dropped_counts[kind],
                     logs_get_kind_labels(kind)->noun);
        g_string_append(out,
                        " counted only in the total: the rarest groups were dropped at the memory limit.");
    }
    return g_string_free(out, !out->len);
}

static char *format_advice_section(const Group *group, const char *part)
{
    g_autofree char *name = g_strconcat(group->sample->advice_section, " ", part, nullptr);

    return format_paragraph(name, group->relations->len == 1 ? group->relations->pdata[0] : nullptr);
}

char *logs_format_title(const Group *group)
{
    return group->sample->advice_section
               ? format_advice_section(group, "title")
               : g_strdup(advice_get_title(group->sample->edges, group->sample->diagnosis.cause));
}

Advice logs_get_advice(const Group *group)
{
    if (group->sample->advice_section)
        return (Advice){format_advice_section(group, "explanation"), format_advice_section(group, "fix"),
                        nullptr};
    return advice_build_for_cycle(group->sample->edges, &group->sample->diagnosis);
}

/* Takes ownership of `value`, and adds nothing if it is nullptr. */
static void add_attribute(GStrvBuilder *attributes, const char *label, char *value)
{
    if (value)
        g_strv_builder_add_many(attributes, label, value, nullptr);
    g_free(value);
}

static char *join_names(const GPtrArray *names)
{
    GString *out = g_string_new(nullptr);

    for (guint i = 0; i < names->len; i++)
        g_string_append_printf(out, "%s%s", i ? ", " : "", (const char *)names->pdata[i]);
    return g_string_free(out, !out->len);
}

static char *format_durations(const Group *group)
{
    GString *out = g_string_new(duration_format(group->total_ms / 1000).text);

    if (group->count > 1)
        g_string_append_printf(out, " in total, %s on average, %s at most",
                               duration_format(group->total_ms / 1000 / (double)group->count).text,
                               duration_format(group->longest_ms / 1000).text);
    if (group->cancelled_count)
        g_string_append_printf(out, "; %" G_GINT64_FORMAT " ended in an error", group->cancelled_count);
    if (group->unended_count)
        g_string_append_printf(
            out, "; %" G_GINT64_FORMAT " with no end in the log, so the duration is a lower bound",
            group->unended_count);
    return g_string_free(out, FALSE);
}

static char *format_root_blockers(const Group *group)
{
    GString *out = g_string_new(nullptr);

    for (int i = 0; i < MAX_ROOTS_SHOWN && group->roots[i].wait_count > 1; i++)
        g_string_append_printf(out, "%sprocess %d of %" G_GINT64_FORMAT " waits", i ? ", " : "",
                               group->roots[i].pid, group->roots[i].wait_count);
    return g_string_free(out, !out->len);
}

GStrv logs_list_attributes(const Group *group)
{
    g_autoptr(GStrvBuilder) attributes = g_strv_builder_new();
    const Diagnosis *diagnosis = &group->sample->diagnosis;

    if (!group->sample->advice_section)
        add_attribute(attributes, "Cause",
                      g_strdup_printf("%s, with %s confidence: %s", cause_get_name(diagnosis->cause),
                                      cause_get_confidence_name(diagnosis->confidence), diagnosis->evidence));
    add_attribute(attributes, "When", format_time_span(&group->span));
    add_attribute(attributes, "Waited", group->kind == INCIDENT_WAIT ? format_durations(group) : nullptr);
    add_attribute(attributes, "Root blockers", format_root_blockers(group));
    add_attribute(attributes, "Tables", join_names(group->relations));
    add_attribute(attributes, "Applications", join_names(group->applications));
    add_attribute(attributes, "Databases", join_names(group->databases));
    add_attribute(attributes, group->count > 1 ? "Example" : "Entry", g_strdup(group->sample->location));
    return g_strv_builder_end(attributes);
}

static void report_line_clear(gpointer data)
{
    g_free(((ReportLine *)data)->text);
}

static GArray *create_lines(void)
{
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(ReportLine));

    g_array_set_clear_func(lines, report_line_clear);
    return lines;
}

static void add_line(GArray *lines, char *text, const char *sql, const char *location)
{
    ReportLine report_line = {text, sql, location};

    g_array_append_val(lines, report_line);
}

static void describe_wait(GArray *description, const WaitEdge *edge, const char *prefix, bool includes_holder)
{
    g_autofree char *waiter = wait_format_node(edge->waiter);
    g_autofree char *wait = wait_format_request(edge), *holder_text = wait_format_holder(edge);

    if (edge->waiter->query)
        add_line(description, g_strconcat(prefix, waiter, " runs", nullptr), edge->waiter->query, nullptr);
    if (edge->mode)
        add_line(description, g_strconcat(edge->waiter->query ? " " : waiter, " ", wait, nullptr), nullptr,
                 nullptr);
    if (edge->holder->pid && includes_holder)
        add_line(description, g_strconcat("  ", holder_text, nullptr), wait_get_acquiring_statement(edge),
                 edge->acquired_location);
}

GArray *logs_describe_sample(const IncidentSample *sample)
{
    GArray *description = create_lines();
    g_autofree char *prefix =
        sample->intermediate_count > 1
            ? g_strdup_printf("%d wait ahead of it; at the front, ", sample->intermediate_count)
            : g_strdup("ahead of it, ");

    describe_wait(description, sample->edges->pdata[0], "", sample->edges->len == 1);
    if (sample->edges->len > 1)
        describe_wait(description, sample->edges->pdata[1], prefix, true);
    if (sample->root)
        add_line(description,
                 g_strdup_printf("the root blocker is process %d%s", sample->root->pid,
                                 sample->root->query ? ", which last ran" : ""),
                 sample->root->query, nullptr);
    return description;
}

GArray *logs_describe_transaction(const Transaction *transaction, guint max_count)
{
    GArray *statements = create_lines();
    guint count = transaction->statements->len, skipped_count = count > max_count ? count - max_count + 1 : 0;

    if (!transaction->is_complete)
        add_line(statements, g_strdup("(its start is not in the log)"), nullptr, nullptr);
    for (guint i = 0; i < count; i++) {
        const LoggedStatement *statement = transaction_get_statement(transaction, i);

        if (skipped_count && i == max_count / 2) {
            add_line(statements, g_strdup_printf("(%u more statements)", skipped_count), nullptr, nullptr);
            i += skipped_count - 1;
        } else {
            add_line(statements, g_strdup(statement->is_rolled_back ? "(rolled back)" : ""), statement->sql,
                     statement->location);
        }
    }
    return statements;
}

GStrv logs_list_hints(const Summary *summary)
{
    static const char *const parts[] = {"missing server_log", "missing verbosity", "missing wait_lines",
                                        "missing statements", "missing names"};
    g_autoptr(GStrvBuilder) hints = g_strv_builder_new();
    unsigned missing_evidence = 0;

    for (guint i = 0; i < summary_get_all_groups(summary)->len; i++)
        missing_evidence |=
            ((const Group *)summary_get_all_groups(summary)->pdata[i])->sample->missing_evidence;
    for (size_t bit = 0; bit < G_N_ELEMENTS(parts); bit++) {
        g_autofree char *hint =
            missing_evidence & 1U << bit ? format_paragraph(parts[bit], nullptr) : nullptr;

        if (hint)
            g_strv_builder_add(hints, hint);
    }
    return g_strv_builder_end(hints);
}
