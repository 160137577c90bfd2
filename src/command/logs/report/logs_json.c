#include "command/logs/report/logs_report.h"

#include "command/logs/report/logs_format.h"
#include "render/cycle_json.h"
#include "render/json_stream.h"

static void set_time(json_object *object, const char *key, const LogTime *time)
{
    g_autofree char *text = log_time_format_iso(time);

    json_set_text(object, key, text);
}

static void set_texts(json_object *object, const char *key, char *const *texts, guint count)
{
    json_object *array = json_object_new_array();

    for (guint i = 0; i < count; i++)
        json_object_array_add(array, json_new_text(texts[i]));
    json_object_object_add(object, key, array);
}

static void set_list(json_object *object, const char *key, const GPtrArray *texts)
{
    set_texts(object, key, (char *const *)texts->pdata, texts->len);
}

static json_object *counts_to_json(const Summary *summary, const Histogram *counts)
{
    Histogram histogram = histogram_rebucket(counts, &summary_get_counts(summary)->axis);
    json_object *array = json_object_new_array();

    for (int i = 0; i < histogram.bucket_count; i++)
        json_object_array_add(array, json_object_new_int64(histogram.counts[i]));
    return array;
}

static json_object *transactions_to_json(const IncidentSample *sample)
{
    json_object *array = json_object_new_array();

    for (guint i = 0; i < sample->transactions->len; i++) {
        const Transaction *transaction = sample->transactions->pdata[i];
        json_object *object = json_append_object(array), *statements = json_object_new_array();

        json_set_int(object, "pid", transaction->pid);
        json_object_object_add(object, "whole", json_object_new_boolean(transaction->is_complete));
        json_object_object_add(object, "statements", statements);
        for (guint index = 0; index < transaction->statements->len; index++) {
            const LoggedStatement *statement = transaction_get_statement(transaction, index);
            json_object *statement_object = json_append_object(statements);

            json_set_text(statement_object, "sql", statement->sql);
            json_set_text(statement_object, "place", statement->location);
            json_object_object_add(statement_object, "rolled_back",
                                   json_object_new_boolean(statement->is_rolled_back));
        }
    }
    return array;
}

static void set_wait(json_object *object, const Group *group)
{
    const WaitNode *root = group->sample->root;
    json_object *roots = json_object_new_array(), *blocker = root ? json_object_new_object() : nullptr;

    json_set_int(object, "total_ms", (gint64)(group->total_ms + 0.5));
    json_set_int(object, "longest_ms", (gint64)(group->longest_ms + 0.5));
    json_set_int(object, "cancelled", group->cancelled_count);
    json_set_int(object, "unended", group->unended_count);
    json_object_object_add(object, "chain", cycle_to_json(group->sample->edges));
    json_object_object_add(object, "root_blocker", blocker);
    if (root) {
        json_set_int(blocker, "pid", root->pid);
        json_set_text(blocker, "query", root->query);
    }
    json_object_object_add(object, "roots", roots);
    for (int i = 0; i < GROUP_MAX_ROOTS && group->roots[i].pid; i++) {
        json_object *item = json_append_object(roots);

        json_set_int(item, "pid", group->roots[i].pid);
        json_set_int(item, "waits", group->roots[i].wait_count);
    }
}

static void set_group(json_object *object, const Summary *summary, const Group *group)
{
    const IncidentSample *sample = group->sample;

    json_set_int(object, "count", group->count);
    set_list(object, "relations", group->relations);
    set_list(object, "applications", group->applications);
    set_list(object, "databases", group->databases);
    set_time(object, "first", &group->span.first);
    set_time(object, "last", &group->span.last);
    json_object_object_add(object, "timeline", counts_to_json(summary, &group->histogram));
    json_set_text(object, "place", sample->location);
    if (sample->advice_section) {
        g_auto(Advice) advice = logs_get_advice(group);
        g_autofree char *title = logs_format_title(group);

        json_set_text(object, "cause", sample->advice_section);
        json_set_text(object, "title", title);
        json_set_text(object, "query", ((const WaitEdge *)sample->edges->pdata[0])->waiter->query);
        cycle_json_set_advice(object, &advice);
    } else {
        cycle_json_set_diagnosis(object, sample->edges, &sample->diagnosis);
    }
    if (group->kind == INCIDENT_WAIT)
        set_wait(object, group);
    json_object_object_add(object, "transactions", transactions_to_json(sample));
}

/* Builds the JSON tree of one group at a time, because those of thousands would dominate the memory
 * use. */
static void write_groups(JsonStream *stream, const Summary *summary, IncidentKind kind)
{
    static const char *const keys[INCIDENT_KIND_COUNT] = {"groups", "caught_groups", "serialization_groups",
                                                          "wait_groups", "timeout_groups"};
    g_autoptr(GPtrArray) groups = summary_list_groups(summary, kind);

    json_stream_open(stream, keys[kind], '[');
    for (guint i = 0; i < groups->len; i++) {
        g_autoptr(json_object) object = json_object_new_object();

        set_group(object, summary, groups->pdata[i]);
        json_stream_write_value(stream, nullptr, object);
    }
    json_stream_close(stream, ']');
}

static void set_counts(json_object *top_level_object, const Summary *summary)
{
    json_object *totals = json_object_new_object(), *ungrouped = json_object_new_object();

    json_object_object_add(top_level_object, "totals", totals);
    json_object_object_add(top_level_object, "ungrouped", ungrouped);
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        const char *key = logs_get_kind_labels(kind)->key;

        json_set_int(kind == INCIDENT_CAUGHT_DEADLOCK ? top_level_object : totals, key,
                     summary_get_counts(summary)->totals[kind]);
        json_set_int(ungrouped, key,
                     summary_get_counts(summary)->dropped_counts[kind] +
                         (kind == INCIDENT_WAIT ? summary_get_counts(summary)->waits_in_deadlocks : 0));
    }
}

void logs_json_append(GString *out, const Summary *summary)
{
    g_autoptr(json_object) top_level_object = json_object_new_object();
    g_auto(JsonStream) stream = json_stream_new(out);
    g_auto(GStrv) hints = logs_list_hints(summary);
    LogTime start = summary_get_bucket_time(summary, 0);

    set_counts(top_level_object, summary);
    json_set_int(top_level_object, "files", summary_get_counts(summary)->file_count);
    set_time(top_level_object, "first", &summary_get_counts(summary)->span.first);
    set_time(top_level_object, "last", &summary_get_counts(summary)->span.last);
    set_time(top_level_object, "timeline_start", &start);
    json_set_int(top_level_object, "timeline_step_seconds",
                 summary_get_counts(summary)->axis.width_ms / 1000);
    set_list(top_level_object, "notes", summary_get_notes(summary));
    set_texts(top_level_object, "hints", hints, g_strv_length(hints));

    json_stream_open(&stream, nullptr, '{');
    for (struct lh_entry *member = lh_table_head(json_object_get_object(top_level_object)); member;
         member = lh_entry_next(member))
        json_stream_write_value(&stream, lh_entry_k(member), lh_entry_v(member));
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        write_groups(&stream, summary, kind);
    json_stream_close(&stream, '}');
    g_string_append_c(out, '\n');
}
