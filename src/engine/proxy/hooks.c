#include "engine/proxy/hooks.h"

#include <string.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/resource.h"
#include "hooks/hook_resources.h"
#include "hooks/snapshot/protocol.h"
#include "pg/server/cache_directory.h"

#define RESOURCE_PREFIX "/hooks/"
#define CACHE_HINT "set XDG_CACHE_HOME to a writable directory"

static GBytes *load_file(const char *name)
{
    g_autofree char *path = g_strconcat(RESOURCE_PREFIX, name, nullptr);

    return g_resource_lookup_data(hooks_get_resource(), path, 0, nullptr);
}

/* Each file appears atomically, so several processes may do this at once. */
static bool extract_file(const char *directory, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autoptr(GBytes) contents = load_file(name);
    g_autoptr(GError) write_error = nullptr;

    g_mkdir_with_parents(parent, 0700);
    if (g_file_test(path, G_FILE_TEST_EXISTS) ||
        g_file_set_contents(path, g_bytes_get_data(contents, nullptr), (gssize)g_bytes_get_size(contents),
                            &write_error))
        return true;
    return error_set(error, TANGLE_ERROR_SERVER, CACHE_HINT, "could not install the hooks for programs: %s",
                     write_error->message);
}

/* Returns the directory, whose name has a hash of the files. The caller owns the string. */
static char *extract_files(GError **error)
{
    g_autofree char *cache_directory = cache_directory_find();
    g_autoptr(GPtrArray) names = resource_list_files(hooks_get_resource(), RESOURCE_PREFIX);
    guint64 hash = 0;

    if (!cache_directory) {
        error_set(error, TANGLE_ERROR_SERVER, CACHE_HINT,
                  "no cache directory can hold the hooks for programs");
        return nullptr;
    }
    for (guint i = 0; i < names->len; i++) {
        g_autoptr(GBytes) contents = load_file(names->pdata[i]);

        hash = hash_bytes(hash_text(hash, names->pdata[i]), g_bytes_get_data(contents, nullptr),
                          g_bytes_get_size(contents));
    }

    g_autofree char *directory =
        g_strdup_printf("%s/hooks-%016" G_GINT64_MODIFIER "x", cache_directory, hash);

    for (guint i = 0; i < names->len; i++) {
        if (!extract_file(directory, names->pdata[i], error))
            return nullptr;
    }
    return g_steal_pointer(&directory);
}

static const char *get_directory(GError **error)
{
    static GMutex mutex;
    static char *directory;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

    if (!directory)
        directory = extract_files(error);
    return directory;
}

static void prepend_value(GStrv *environment, const char *name, const char *value, const char *separator)
{
    const char *old_value = g_environ_getenv(*environment, name);
    g_autofree char *new_value =
        g_strjoin(separator, value, old_value && *old_value ? old_value : nullptr, nullptr);

    *environment = g_environ_setenv(*environment, name, new_value, TRUE);
}

bool hooks_install(GStrv *environment, int proxy_port, GError **error)
{
    const char *directory = get_directory(error);

    if (!directory)
        return false;

    g_autofree char *port_text = g_strdup_printf("%d", proxy_port);
    g_autofree char *python_path = g_strconcat(directory, "/python", nullptr);
    g_autofree char *node_option = g_strconcat("--require \"", directory, "/node/preload.cjs\"", nullptr);
    g_autofree char *ruby_option = g_strconcat("-r", directory, "/ruby/pgtangle_hooks.rb", nullptr);

    *environment = g_environ_setenv(*environment, "PGTANGLE_PROXY_PORT", port_text, TRUE);
    /* A language has no hooks if its variable cannot hold the directory's path. */
    if (!strchr(directory, ':'))
        prepend_value(environment, "PYTHONPATH", python_path, ":");
    if (!strpbrk(directory, "\"\\"))
        prepend_value(environment, "NODE_OPTIONS", node_option, " ");
    if (!strpbrk(directory, " \t\r\n"))
        prepend_value(environment, "RUBYOPT", ruby_option, " ");
    return true;
}

void hooks_install_snapshot_library(GStrv *environment)
{
    g_autofree char *path = g_build_filename(get_directory(nullptr), SNAPSHOT_LIBRARY_NAME, nullptr);
    struct statvfs file_system;

    /* The loader would print an error in the program's output. */
    if (!strpbrk(path, ": ") && statvfs(path, &file_system) == 0 && !(file_system.f_flag & ST_NOEXEC))
        prepend_value(environment, "LD_PRELOAD", path, ":");
}
