#include "command/check/report/check_format.h"
#include "command/scan/report/scan_report.h"

static void set_frame(json_object *object, const SourceFrame *frame)
{
    json_set_text(object, "file", frame->file);
    json_set_int(object, "line", frame->line);
    json_set_text(object, "function", frame->function && *frame->function ? frame->function : nullptr);
}

static void append_operation(json_object *array, const PairSearch *pair, int actor)
{
    const ScanOperation *operation = pair->operations[actor];
    json_object *object = json_append_object(array);
    json_object *test = operation->test.file ? json_object_new_object() : nullptr;

    json_set_text(object, "actor", scenario_get_actor_name(pair->scenario, actor));
    json_set_text(object, "name", operation->name);
    set_frame(object, &operation->function);
    if (test)
        set_frame(test, &operation->test);
    json_object_object_add(object, "test", test);
}

static json_object *build_finding(const ScanFinding *entry)
{
    json_object *object = check_json_build_finding(
        &(CheckReport){.verdict = search_get_verdict(entry->pair->search)}, entry->finding);
    g_autoptr(GArray) frames = scan_list_locations(entry);
    json_object *locations = json_add_array(object, "locations");
    json_object *operations = json_add_array(object, "operations");

    for (guint i = 0; i < frames->len; i++)
        set_frame(json_append_object(locations), &g_array_index(frames, SourceFrame, i));
    append_operation(operations, entry->pair, 0);
    if (scenario_get_migration_actor(entry->pair->scenario) < 0)
        append_operation(operations, entry->pair, 1);
    json_set_text(object, "id", entry->id);
    json_set_text(object, "subject", entry->display_name);
    json_set_text(object, "ran", entry->pair->runs_code ? "code" : "recorded_sql");
    json_set_text(object, "saved", entry->saved_path);
    json_object_object_add(object, "confirmed", json_object_new_boolean(entry->is_confirmed));
    json_object_object_add(object, "allowed", json_object_new_boolean(entry->is_accepted));
    return object;
}

void scan_json_append(GString *out, const ScanResult *result)
{
    g_autoptr(json_object) object = json_object_new_object();
    const Inventory *inventory = result->inventory;

    json_set_text(object, "verdict", check_format_result(scan_result_get_verdict(result)));
    json_object_object_add(object, "complete", json_object_new_boolean(scan_result_is_complete(result)));
    json_set_text(object, "interruption", result->interruption);
    json_set_int(object, "statements", inventory ? inventory->statement_count : 0);
    json_set_int(object, "calls", inventory ? inventory->call_count : 0);
    json_set_int(object, "operations", result->operation_count);
    json_set_int(object, "recorded_operations", result->recorded_count);
    json_set_int(object, "unsearched_operations", result->unsearched_count);
    json_set_int(object, "pairs", result->pair_count);
    json_set_int(object, "incomplete_pairs", result->interrupted_count);
    json_set_int(object, "runs", result->run_count);
    json_set_int(object, "milliseconds", result->duration_us / 1000);
    json_object_object_add(object, "suite_status",
                           inventory ? json_object_new_int(inventory->exit_status) : nullptr);

    json_object *findings = json_add_array(object, "findings");
    json_object *unconfirmed = json_add_array(object, "unconfirmed");
    json_object *accepted = json_add_array(object, "accepted");
    json_object *notes = json_add_array(object, "notes");

    for (guint i = 0; i < result->findings->len; i++) {
        const ScanFinding *entry = result->findings->pdata[i];

        json_object_array_add(entry->is_accepted    ? accepted
                              : entry->is_confirmed ? findings
                                                    : unconfirmed,
                              build_finding(entry));
    }
    for (guint i = 0; i < result->notes->len; i++) {
        json_object *note = json_append_object(notes);

        json_set_text(note, "kind", ((const Note *)result->notes->pdata[i])->kind);
        json_set_text(note, "message", ((const Note *)result->notes->pdata[i])->message);
    }
    json_append_line(out, object);
}
