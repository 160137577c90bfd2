#include "command/scan/saved_findings.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "command/check/report/saved_scenario.h"
#include "command/common/command.h"
#include "scenario/scenario_writer.h"

constexpr gint64 VERIFICATION_TIMEOUT_US = 60 * G_TIME_SPAN_SECOND;
constexpr int MAX_NAME_BYTES = 80;

bool saved_findings_prepare_directory(const char *directory, GError **error)
{
    return (g_mkdir_with_parents(directory, 0777) == 0 && access(directory, W_OK | X_OK) == 0) ||
           error_set(error, TANGLE_ERROR_INPUT, "name a directory that you may write to",
                     "--save-directory: cannot write to \"%s\": %s", directory, g_strerror(errno));
}

/* The name is the same in every scan. */
static char *choose_path(const char *directory, const ScanFinding *entry)
{
    g_autofree char *name =
        g_strdup_printf("%.*s-%.*s-%04x.sql", (int)strcspn(entry->id, " "), entry->id, MAX_NAME_BYTES,
                        entry->display_name, (unsigned)(hash_text(0, entry->id) & 0xffff));

    return g_build_filename(directory, g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.", '_'),
                            nullptr);
}

static bool write_finding(const char *path, const ServerOptions *server, const ScanFinding *entry,
                          GError **error)
{
    const PairSearch *pair = entry->pair;
    g_autofree char *rows = database_state_format_change(nullptr, pair->state);
    g_autofree char *dump = g_strconcat(pair->state->schema, "RESET ALL;\n", rows, nullptr);
    g_autoptr(GString) text = g_string_new(nullptr);

    if (!pair->runs_code && scenario_get_migration_actor(pair->scenario) >= 0)
        return error_set(error, TANGLE_ERROR_INPUT, nullptr,
                         "%s was not saved: a scenario in SQL cannot repeat its migration", entry->id);
    if (pair->runs_code)
        return saved_scenario_write(path,
                                    &(CheckInputs){.dump = dump,
                                                   .flags = &(ScenarioFlags){},
                                                   .server_options = server,
                                                   .timeout_us = VERIFICATION_TIMEOUT_US},
                                    search_get_verdict(pair->search), entry->finding, error);
    scenario_writer_append_comment(text, "Saved by pgtangle scan, which found:", entry->finding->title);
    g_string_append_printf(text, "%s%s", dump, pair->script);
    return scenario_writer_save(path, text->str, error);
}

void saved_findings_write(const char *directory, const ServerOptions *server, ScanResult *result)
{
    for (guint i = 0; i < result->findings->len; i++) {
        ScanFinding *entry = result->findings->pdata[i];
        g_autofree char *path = choose_path(directory, entry);
        g_autoptr(GError) error = nullptr;

        if (!entry->is_confirmed || entry->is_accepted)
            continue;
        if (command_check_save_path(path, &error) && write_finding(path, server, entry, &error)) {
            g_ptr_array_add(entry->finding->evidence, g_strconcat("Saved as ", path, nullptr));
            entry->saved_path = g_steal_pointer(&path);
        } else {
            scan_result_add_note(result, "not_saved", "%.*s", (int)strcspn(error->message, "\n"),
                                 error->message);
        }
    }
}
