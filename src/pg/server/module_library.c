#include "pg/server/module_library.h"

#include <errno.h>
#include <gio/gio.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/resource.h"
#include "module/module_config.h"
#include "module/module_resources.h"
#include "pg/server/account.h"
#include "pg/server/cache_directory.h"
#include "pg/server/temporary_directory.h"

#define SOURCE_PREFIX "/module/"
#define COMPILER_FLAGS                                                                                       \
    "-std=gnu23 -O2 -fPIC -shared -Wl,-Bsymbolic -D_GNU_SOURCE -idirafter compat " MODULE_FLAGS

constexpr gint64 COMPILE_LOCK_TIMEOUT_US = 120 * G_TIME_SPAN_SECOND;
constexpr mode_t LIBRARY_MODE = 0644;

/* Returns the library that was built with this executable, or nullptr if there is none for `installation`. */
static char *find_prebuilt_library(const Installation *installation)
{
    g_autofree char *executable = g_file_read_link("/proc/self/exe", nullptr);

    if (!installation->is_packaged || !executable)
        return nullptr;

    g_autofree char *bin_directory = g_path_get_dirname(executable);
    g_autofree char *prefix = g_path_get_dirname(bin_directory);
    g_autofree char *path =
        g_str_has_prefix(executable, MODULE_BUILD_ROOT "/")
            ? g_strdup_printf("%s/module/pgtangle-%d.so", MODULE_BUILD_ROOT, installation->major_version)
            : g_strdup_printf("%s/" MODULE_INSTALL_DIRECTORY "/pgtangle-%d.so", prefix,
                              installation->major_version);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_steal_pointer(&path) : nullptr;
}

static bool is_readable_by_server(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *inaccessible_directory = account_find_inaccessible_directory(directory);
    struct stat status;

    return !inaccessible_directory && stat(path, &status) == 0 &&
           (!account_get()->is_fallback_user || (status.st_mode & S_IROTH));
}

static GBytes *load_source(const char *name)
{
    g_autofree char *path = g_strconcat(SOURCE_PREFIX, name, nullptr);

    return g_resource_lookup_data(module_get_resource(), path, 0, nullptr);
}

/* Adds a value that changes when the file at `path` is replaced. */
static void checksum_file_identity(GChecksum *checksum, const char *path)
{
    struct stat status = {};

    stat(path, &status);

    g_autofree char *identity = g_strdup_printf("%s %lld %lld.%ld\n", path, (long long)status.st_size,
                                                (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    g_checksum_update(checksum, (const guchar *)identity, -1);
}

static void checksum_sources(GChecksum *checksum)
{
    g_autoptr(GPtrArray) names = resource_list_files(module_get_resource(), SOURCE_PREFIX);

    g_checksum_update(checksum, (const guchar *)COMPILER_FLAGS, -1);
    for (guint i = 0; i < names->len; i++) {
        g_autoptr(GBytes) source = load_source(names->pdata[i]);

        g_checksum_update(checksum, g_bytes_get_data(source, nullptr), (gssize)g_bytes_get_size(source));
    }
}

/* Returns the name of the cached library. `prebuilt_path` is nullptr for one that is compiled here. */
static char *make_cache_name(const Installation *installation, const char *prebuilt_path)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autofree char *postgres = g_build_filename(installation->bindir, "postgres", nullptr);

    checksum_file_identity(checksum, postgres);
    if (prebuilt_path)
        checksum_file_identity(checksum, prebuilt_path);
    else
        checksum_sources(checksum);
    return g_strdup_printf("module-%d-%.24s.so", installation->major_version,
                           g_checksum_get_string(checksum));
}

/* Returns the directory that pg_config prints for `flag`, or nullptr if it does not exist. */
static char *find_include_directory(const Installation *installation, const char *flag)
{
    g_autofree char *directory = installation_query_pg_config(installation, flag);

    return directory && g_file_test(directory, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&directory) : nullptr;
}

static bool add_include_flags(GStrvBuilder *command, const Installation *installation, GError **error)
{
    g_autofree char *server_headers = find_include_directory(installation, "--includedir-server");
    g_autofree char *main_header =
        server_headers ? g_build_filename(server_headers, "postgres.h", nullptr) : nullptr;

    if (!main_header || !g_file_test(main_header, G_FILE_TEST_IS_REGULAR)) {
        g_autofree char *hint =
            g_strdup_printf("apt-get install postgresql-server-dev-%d, or dnf install postgresql%d-devel",
                            installation->major_version, installation->major_version);

        return error_set(error, TANGLE_ERROR_SERVER, hint,
                         "pgtangle must compile its server module for PostgreSQL %d, and %s/pg_config or the "
                         "server's header files are not installed",
                         installation->major_version, installation->bindir);
    }
    g_strv_builder_add_many(command, "-isystem", server_headers, nullptr);

    /* A self-contained installation has the headers of its dependencies, such as ICU, there. */
    g_autofree char *other_headers = find_include_directory(installation, "--includedir");
    if (other_headers && strcmp(other_headers, "/usr/include") != 0)
        g_strv_builder_add_many(command, "-isystem", other_headers, nullptr);
    return true;
}

#define COMPILER_HINT "install GCC 16 (apt-get install gcc-16 libc6-dev), or name it in CC"

/* Adds $CC, which may have arguments, or else the first compiler on PATH. */
static bool add_compiler(GStrvBuilder *command, const Installation *installation, GError **error)
{
    const char *const candidates[] = {g_getenv("CC"), "gcc-16", "gcc", "cc"};

    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        g_auto(GStrv) arguments = nullptr;

        if (!candidates[i] || !g_shell_parse_argv(candidates[i], nullptr, &arguments, nullptr))
            continue;

        g_autofree char *program = g_find_program_in_path(arguments[0]);
        if (program) {
            g_strv_builder_add(command, program);
            g_strv_builder_addv(command, (const char **)arguments + 1);
            return true;
        }
    }
    return error_set(error, TANGLE_ERROR_SERVER, COMPILER_HINT,
                     "pgtangle must compile its server module for PostgreSQL %d, and found no C compiler",
                     installation->major_version);
}

/* Writes the embedded files into `directory`, and adds those that are compiled to `command`. */
static bool extract_sources(const char *directory, GStrvBuilder *command, GError **error)
{
    g_autoptr(GPtrArray) names = resource_list_files(module_get_resource(), SOURCE_PREFIX);

    for (guint i = 0; i < names->len; i++) {
        g_autoptr(GBytes) source = load_source(names->pdata[i]);
        g_autofree char *path = g_build_filename(directory, names->pdata[i], nullptr);
        g_autofree char *parent = g_path_get_dirname(path);

        g_mkdir_with_parents(parent, 0700);
        if (!g_file_set_contents_full(path, g_bytes_get_data(source, nullptr),
                                      (gssize)g_bytes_get_size(source), G_FILE_SET_CONTENTS_NONE, 0600,
                                      error))
            return false;
        if (g_str_has_suffix(path, ".c"))
            g_strv_builder_add(command, names->pdata[i]);
    }
    return true;
}

static bool run_compiler(char **argv, const char *directory, Watchdog *watchdog, GError **error)
{
    g_autoptr(GSubprocessLauncher) launcher =
        g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE);
    g_autofree char *output = nullptr;

    g_subprocess_launcher_set_cwd(launcher, directory);
    g_subprocess_launcher_setenv(launcher, "TMPDIR", directory, true);
    g_subprocess_launcher_set_child_setup(launcher, watchdog_enter_registered_group, watchdog, nullptr);

    g_autoptr(GSubprocess) process = g_subprocess_launcher_spawnv(launcher, (const char *const *)argv, error);
    if (!process)
        return false;

    const char *identifier = g_subprocess_get_identifier(process);
    pid_t group_id = identifier ? (pid_t)g_ascii_strtoll(identifier, nullptr, 10) : 0;
    bool has_exited = g_subprocess_communicate_utf8(process, nullptr, nullptr, &output, nullptr, error);
    watchdog_unregister_group(watchdog, group_id);
    return has_exited &&
           (g_subprocess_get_successful(process) ||
            error_set(error, TANGLE_ERROR_SERVER, COMPILER_HINT,
                      "%s could not compile the server module:\n%.1000s", argv[0], g_strchomp(output)));
}

static bool compile_library(const Installation *installation, Watchdog *watchdog, const char *directory,
                            const char *output_path, GError **error)
{
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_auto(GStrv) flags = g_strsplit(COMPILER_FLAGS, " ", -1);

    if (!add_compiler(command, installation, error) || !add_include_flags(command, installation, error) ||
        !extract_sources(directory, command, error))
        return false;
    g_strv_builder_addv(command, (const char **)flags);
    g_strv_builder_add_many(command, "-o", output_path, nullptr);

    g_auto(GStrv) argv = g_strv_builder_end(command);
    return run_compiler(argv, directory, watchdog, error);
}

static bool copy_library(const char *source_path, const char *output_path, GError **error)
{
    g_autofree char *content = nullptr;
    gsize size;

    return g_file_get_contents(source_path, &content, &size, error) &&
           g_file_set_contents_full(output_path, content, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600,
                                    error);
}

static bool fail_to_create(const char *path, GError **error)
{
    return error_set(error, TANGLE_ERROR_SERVER, "free some space there", "could not create %s: %s", path,
                     g_strerror(errno));
}

/* Creates the library at `path` atomically, from `prebuilt_path` or, if that is nullptr, from the source. */
static bool create_library(const Installation *installation, Watchdog *watchdog, const char *prebuilt_path,
                           const char *path, GError **error)
{
    g_autofree char *directory = g_strdup_printf("%s.%08x", path, g_random_int());
    g_autofree char *output_path = g_build_filename(directory, "pgtangle.so", nullptr);

    watchdog_register_path(watchdog, directory);
    if (mkdir(directory, 0700) != 0)
        return fail_to_create(directory, error);

    bool is_created = prebuilt_path ? copy_library(prebuilt_path, output_path, error)
                                    : compile_library(installation, watchdog, directory, output_path, error);
    if (is_created && (chmod(output_path, LIBRARY_MODE) != 0 || rename(output_path, path) != 0))
        is_created = fail_to_create(path, error);
    temporary_directory_remove(directory);
    return is_created;
}

char *module_library_find(const Installation *installation, Watchdog *watchdog, GError **error)
{
    g_autofree char *prebuilt_path = find_prebuilt_library(installation);

    if (prebuilt_path && is_readable_by_server(prebuilt_path))
        return g_steal_pointer(&prebuilt_path);

    g_autofree char *directory = cache_directory_find_for_libraries();
    if (!directory) {
        error_set(error, TANGLE_ERROR_SERVER,
                  "set TMPDIR to a directory that all users can enter, on a file system without noexec",
                  "no cache directory can hold the server module");
        return nullptr;
    }

    g_autofree char *name = make_cache_name(installation, prebuilt_path);
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);

    int lock_fd = prebuilt_path ? -1 : cache_directory_lock(directory, COMPILE_LOCK_TIMEOUT_US);
    bool exists = g_file_test(path, G_FILE_TEST_EXISTS) ||
                  create_library(installation, watchdog, prebuilt_path, path, error);
    if (lock_fd >= 0)
        close(lock_fd);
    return exists ? g_steal_pointer(&path) : nullptr;
}
