#include "command/scan/baseline.h"

#include "base/error.h"
#include "base/output_file.h"
#include "scenario/source_file.h"
#include "scenario/source_location.h"

static bool is_finding_id(const char *line)
{
    return g_regex_match_simple("^(race|deadlock|stuck|blocking) \\S", line, 0, 0);
}

GHashTable *baseline_read(const char *path, bool may_be_missing, GError **error)
{
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        if (!may_be_missing)
            error_set(error, TANGLE_ERROR_INPUT, "add --update-baseline to create it",
                      "--baseline: %s does not exist", path);
        return may_be_missing ? g_steal_pointer(&ids) : nullptr;
    }

    g_autofree char *text = source_file_read(path, error);
    g_auto(GStrv) lines = text ? g_strsplit(text, "\n", -1) : nullptr;

    for (int i = 0; lines && lines[i]; i++) {
        char *line = g_strstrip(lines[i]);

        if (!*line || *line == '#')
            continue;
        for (char *cursor = line; g_ascii_isalpha(*cursor); cursor++)
            *cursor = g_ascii_tolower(*cursor);
        if (!is_finding_id(line)) {
            error_set_at_location(
                error, (SourceLocation){path, i + 1},
                "a baseline has lines such as \"race shop/cart.py:check_out\", and comments after #",
                "this line is not the id of a finding");
            return nullptr;
        }
        g_hash_table_add(ids, g_strdup(line));
    }
    return text ? g_steal_pointer(&ids) : nullptr;
}

static GList *list_sorted_ids(GHashTable *ids)
{
    return g_list_sort(g_hash_table_get_keys(ids), (GCompareFunc)strcmp);
}

bool baseline_update(const char *path, ScanResult *result, GError **error)
{
    g_autoptr(GString) text =
        g_string_new("# The accepted findings of pgtangle scan. --update-baseline rewrites this file.\n");

    if (scan_result_is_complete(result))
        g_hash_table_remove_all(result->baseline);
    for (guint i = 0; i < result->findings->len; i++) {
        ScanFinding *entry = result->findings->pdata[i];

        entry->is_accepted = true;
        g_hash_table_add(result->baseline, g_strdup(entry->id));
    }

    g_autoptr(GList) ids = list_sorted_ids(result->baseline);

    for (const GList *link = ids; link; link = link->next)
        g_string_append_printf(text, "%s\n", (const char *)link->data);
    return output_file_write(path, text->str, text->len, 0666, error);
}

static gboolean has_id(gconstpointer entry, gconstpointer id)
{
    return strcmp(((const ScanFinding *)entry)->id, id) == 0;
}

void baseline_report_unused_ids(ScanResult *result)
{
    g_autoptr(GList) ids = list_sorted_ids(result->baseline);

    for (const GList *link = ids; link && scan_result_is_complete(result); link = link->next) {
        if (!g_ptr_array_find_with_equal_func(result->findings, link->data, has_id, nullptr))
            scan_result_add_note(result, "unused_baseline",
                                 "the baseline accepts \"%s\", which was not found",
                                 (const char *)link->data);
    }
}
