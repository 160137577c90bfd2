#include "base/resource.h"

#include "resources.h"

const char *resource_get_text(const char *name)
{
    g_autofree char *path = g_strconcat("/", name, nullptr);
    g_autoptr(GBytes) bytes = g_resource_lookup_data(pgtangle_get_resource(), path, 0, nullptr);

    g_assert(bytes);
    /* Uncompressed resources point into the executable, and end in a NUL. */
    return g_bytes_get_data(bytes, nullptr);
}

/* Appends the names of the files in `directory`, which is empty or ends in a slash. */
static void collect_file_names(GPtrArray *names, GResource *resource, const char *prefix,
                               const char *directory)
{
    g_autofree char *path = g_strconcat(prefix, directory, nullptr);
    g_auto(GStrv) children = g_resource_enumerate_children(resource, path, 0, nullptr);

    for (int i = 0; children[i]; i++) {
        g_autofree char *name = g_strconcat(directory, children[i], nullptr);

        if (g_str_has_suffix(name, "/"))
            collect_file_names(names, resource, prefix, name);
        else
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
}

static int compare_names(gconstpointer name, gconstpointer other)
{
    return strcmp(*(char *const *)name, *(char *const *)other);
}

GPtrArray *resource_list_files(GResource *resource, const char *prefix)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    collect_file_names(names, resource, prefix, "");
    g_ptr_array_sort(names, compare_names);
    return names;
}
