/* SARIF 2.1.0, which code scanning services read. */
#include "command/check/report/check_format.h"
#include "command/scan/report/scan_report.h"

static json_object *add_object(json_object *parent, const char *key)
{
    json_object *object = json_object_new_object();

    json_object_object_add(parent, key, object);
    return object;
}

static void add_message(json_object *parent, const char *key, const char *text)
{
    json_set_text(add_object(parent, key), "text", text);
}

static void append_location(json_object *locations, const SourceFrame *frame)
{
    json_object *location = json_append_object(locations);
    json_object *physical_location = add_object(location, "physicalLocation");
    g_autofree char *path = g_uri_escape_string(frame->file, "/", FALSE);
    g_autofree char *uri = g_strconcat(g_path_is_absolute(frame->file) ? "file://" : "", path, nullptr);

    json_set_text(add_object(physical_location, "artifactLocation"), "uri", uri);
    json_set_int(add_object(physical_location, "region"), "startLine", MAX(frame->line, 1));
    if (frame->function)
        add_message(location, "message", frame->function);
}

static char *format_message(const ScanFinding *entry)
{
    const Finding *finding = entry->finding;
    g_autofree char *headline = scan_format_headline(entry);
    GString *text = g_string_new(headline);
    const char *paragraphs[] = {entry->is_confirmed ? nullptr : scan_get_unconfirmed_reason(entry),
                                finding->advice.explanation, entry->operations_description,
                                finding->advice.fix, check_format_fix_status(finding)};

    for (guint i = 0; i < G_N_ELEMENTS(paragraphs); i++) {
        if (paragraphs[i])
            g_string_append_printf(text, "\n\n%s%s", paragraphs[i] == finding->advice.fix ? "Fix: " : "",
                                   paragraphs[i]);
    }
    /* Brackets would start a link. */
    g_string_replace(text, "[", "\\[", 0);
    g_string_replace(text, "]", "\\]", 0);
    return g_string_free(text, FALSE);
}

static void append_result(json_object *results, const ScanFinding *entry, const char *rule_id)
{
    json_object *result = json_append_object(results);
    g_autofree char *message = format_message(entry);
    g_autoptr(GArray) frames = scan_list_locations(entry);
    json_object *locations = json_add_array(result, "locations");
    json_object *related_locations = json_add_array(result, "relatedLocations");

    json_set_text(result, "ruleId", rule_id);
    json_set_text(result, "level", entry->is_confirmed ? "error" : "warning");
    add_message(result, "message", message);
    json_set_text(add_object(result, "partialFingerprints"), "pgtangleId/v1", entry->id);
    if (entry->location.file)
        append_location(locations, &entry->location);
    for (guint i = 0; i < frames->len; i++)
        append_location(related_locations, &g_array_index(frames, SourceFrame, i));
    if (entry->is_accepted)
        json_set_text(json_append_object(json_add_array(result, "suppressions")), "kind", "external");
}

static void add_invocation(json_object *run, const ScanResult *result)
{
    json_object *invocation = json_append_object(json_add_array(run, "invocations"));
    json_object *notifications = json_add_array(invocation, "toolExecutionNotifications");
    g_autofree char *summary = scan_format_summary(result);

    json_object_object_add(invocation, "executionSuccessful",
                           json_object_new_boolean(scan_result_is_complete(result)));
    for (guint i = 0; i <= result->notes->len; i++) {
        json_object *notification = json_append_object(notifications);

        json_set_text(notification, "level", "note");
        add_message(notification, "message",
                    i == 0 ? summary : ((const Note *)result->notes->pdata[i - 1])->message);
    }
}

void scan_sarif_append(GString *out, const ScanResult *result)
{
    g_autoptr(json_object) document = json_object_new_object();
    g_autoptr(GHashTable) rule_ids = g_hash_table_new(nullptr, nullptr);

    json_set_text(document, "$schema", "https://json.schemastore.org/sarif-2.1.0.json");
    json_set_text(document, "version", "2.1.0");

    json_object *run = json_append_object(json_add_array(document, "runs"));
    json_object *driver = add_object(add_object(run, "tool"), "driver");
    json_object *rules = json_add_array(driver, "rules");
    json_object *results = json_add_array(run, "results");

    json_set_text(driver, "name", "pgtangle");
    json_set_text(driver, "version", PGTANGLE_VERSION);
    add_invocation(run, result);
    for (guint i = 0; i < result->findings->len; i++) {
        const ScanFinding *entry = result->findings->pdata[i];
        g_autofree char *rule_id = g_strconcat(finding_get_kind_name(entry->finding->violation.kind), "/",
                                               entry->finding->cause, nullptr);

        if (g_hash_table_add(rule_ids, (gpointer)g_intern_string(rule_id))) {
            json_object *rule = json_append_object(rules);
            g_autofree char *description = g_strdelimit(g_strdup(rule_id), "_", ' ');

            json_set_text(rule, "id", rule_id);
            add_message(rule, "shortDescription", description);
        }
        append_result(results, entry, rule_id);
    }
    json_append_line(out, document);
}
