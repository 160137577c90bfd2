#include "pg/server/cluster.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/server/account.h"
#include "pg/server/cache_directory.h"
#include "pg/server/image.h"

constexpr int LOG_TAIL_BYTES = 2048;
constexpr int LOG_TAIL_LINES = 6;
constexpr int CACHE_LOCK_TIMEOUT_US = 10 * G_USEC_PER_SEC;

/* Sessions fail and wait on purpose, thousands of times a second, so their logging is disabled. The
 * postmaster still logs. */
static const char post_initdb_sql[] = "ALTER ROLE ALL SET log_min_messages = panic\n"
                                      "CREATE DATABASE " CLUSTER_SPARE_DATABASE " TEMPLATE template0\n";

static const char *const initdb_flags[] = {
    ("--username=" CLUSTER_SUPERUSER),
    "--auth=trust",
    "--encoding=UTF8",
    "--wal-segsize=1",
    "--no-sync",
    "--no-instructions",
    nullptr,
};

char *cluster_read_log_tail(const char *log_path)
{
    char text[LOG_TAIL_BYTES + 1] = "";
    FILE *file = fopen(log_path, "re");

    if (file) {
        fseek(file, -LOG_TAIL_BYTES, SEEK_END);
        text[fread(text, 1, LOG_TAIL_BYTES, file)] = '\0';
        fclose(file);
    }

    g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", -1);
    int line_count = (int)g_strv_length(lines);
    return line_count ? g_strjoinv("\n", lines + MAX(line_count - LOG_TAIL_LINES, 0))
                      : g_strdup("its log is empty");
}

static bool run_tool(Watchdog *watchdog, const char *input_path, const char *log_path,
                     const char *const *argv, GError **error)
{
    bool has_succeeded;

    unlink(log_path);
    watchdog_launch(watchdog, LAUNCH_TOOL, input_path, log_path, argv);
    watchdog_wait(watchdog, -1, &has_succeeded);
    if (has_succeeded) {
        unlink(log_path);
        return true;
    }

    g_autofree char *tail = cluster_read_log_tail(log_path);
    return error_set(error, TANGLE_ERROR_SERVER, CLUSTER_FAILURE_HINT,
                     "%s could not create the temporary cluster:\n%s", argv[0], tail);
}

static bool is_locale_installed(const char *name)
{
    locale_t locale = newlocale(LC_COLLATE_MASK | LC_CTYPE_MASK, name, nullptr);

    if (locale)
        freelocale(locale);
    return locale != nullptr;
}

/* Returns initdb's locale flags, separated by spaces. */
static char *make_locale_flags(GError **error)
{
    static const char *const default_locales[] = {"C.UTF-8", "en_US.UTF-8"};

    /* With LC_CTYPE=C, lower(), ILIKE and regular expressions treat only ASCII characters as letters. */
    for (size_t i = 0; i < G_N_ELEMENTS(default_locales); i++) {
        if (is_locale_installed(default_locales[i]))
            return g_strdup_printf("--locale=C --lc-ctype=%s", default_locales[i]);
    }
    error_set(error, TANGLE_ERROR_SERVER, "apt-get install libc-bin, or dnf install glibc-common",
              "the temporary server needs the locale C.UTF-8 or en_US.UTF-8, and neither is installed");
    return nullptr;
}

static bool run_initdb(const Installation *installation, const char *locale_flags, Watchdog *watchdog,
                       const char *data_directory, const char *log_path, GError **error)
{
    g_autofree char *initdb = g_build_filename(installation->bindir, "initdb", nullptr);
    g_autofree char *postgres = g_build_filename(installation->bindir, "postgres", nullptr);
    g_autofree char *script_path = g_strconcat(data_directory, ".sql", nullptr);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_auto(GStrv) locale_arguments = g_strsplit(locale_flags, " ", -1);

    if (!account_has_name())
        return error_set(error, TANGLE_ERROR_SERVER, "add the user to /etc/passwd, or run as root",
                         "user %u has no name, which initdb requires to create the temporary cluster",
                         account_get()->uid);
    g_strv_builder_add_many(builder, initdb, "-D", data_directory, nullptr);
    g_strv_builder_addv(builder, (const char **)initdb_flags);
    g_strv_builder_addv(builder, (const char **)locale_arguments);
    if (installation->major_version >= 18)
        g_strv_builder_add(builder, "--no-data-checksums");

    g_auto(GStrv) initdb_argv = g_strv_builder_end(builder);
    /* The small WAL limits make the last checkpoint remove the WAL that CREATE DATABASE wrote. */
    const char *const post_initdb_argv[] = {postgres,
                                            "--single",
                                            "-F",
                                            "-D",
                                            data_directory,
                                            "--exit_on_error=on",
                                            "--min_wal_size=2MB",
                                            "--max_wal_size=2MB",
                                            "--wal_recycle=off",
                                            "postgres",
                                            nullptr};
    return run_tool(watchdog, "/dev/null", log_path, (const char *const *)initdb_argv, error) &&
           g_file_set_contents_full(script_path, post_initdb_sql, -1, G_FILE_SET_CONTENTS_NONE, 0600,
                                    error) &&
           run_tool(watchdog, script_path, log_path, post_initdb_argv, error);
}

/* Returns a string that changes with the server executable, with the options that create the cluster, and
 * with the installed locales, for which initdb creates collations. */
static char *build_cache_key(const Installation *installation)
{
    g_autofree char *postgres = g_build_filename(installation->bindir, "postgres", nullptr);
    g_autofree char *flags = g_strjoinv(" ", (char **)initdb_flags);
    const char *const paths[] = {postgres, "/usr/lib/locale", "/usr/lib/locale/locale-archive"};
    GString *cache_key = g_string_new(PGTANGLE_VERSION);

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        struct stat status = {};

        stat(paths[i], &status);
        g_string_append_printf(cache_key, " %lld %lld", (long long)status.st_size,
                               (long long)status.st_mtime);
    }
    g_string_append_printf(cache_key, " %s %s", flags, post_initdb_sql);
    return g_string_free(cache_key, false);
}

/* Returns true if `path` is a FIFO, a symbolic link or another special file. Such a file is the user's: it is
 * neither read nor replaced. */
static bool is_special_file(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* Returns nullptr if the image is missing, damaged or outdated. */
static GBytes *load_image(const char *path, const char *cache_key)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, nullptr);
    g_autoptr(GBytes) image = file ? g_mapped_file_get_bytes(file) : nullptr;

    return image && image_is_valid(image, cache_key) ? g_steal_pointer(&image) : nullptr;
}

/* A failure is ignored: the next start runs initdb again. */
static void store_image(Watchdog *watchdog, const char *path, const char *data_directory,
                        const char *cache_key)
{
    g_autofree char *temporary_path = g_strdup_printf("%s.%08x", path, g_random_int());
    g_autoptr(GBytes) image = image_pack(data_directory, cache_key);

    watchdog_register_path(watchdog, temporary_path);
    if (image &&
        g_file_set_contents_full(temporary_path, g_bytes_get_data(image, nullptr),
                                 (gssize)g_bytes_get_size(image), G_FILE_SET_CONTENTS_NONE, 0600, nullptr) &&
        !is_special_file(path))
        rename(temporary_path, path);
}

bool cluster_create(const Installation *installation, Watchdog *watchdog, const char *data_directory,
                    const char *log_path, GBytes **image, GError **error)
{
    g_autofree char *locale_flags = make_locale_flags(error);

    if (!locale_flags)
        return false;

    g_autofree char *cache_directory = cache_directory_find();
    if (!cache_directory)
        return run_initdb(installation, locale_flags, watchdog, data_directory, log_path, error);

    g_autofree char *cache_key = build_cache_key(installation);
    g_autofree char *key = g_strjoin("\n", installation->bindir, locale_flags, nullptr);
    g_autofree char *key_hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    g_autofree char *path =
        g_strdup_printf("%s/cluster-%d-%.12s", cache_directory, installation->major_version, key_hash);

    if (is_special_file(path))
        return run_initdb(installation, locale_flags, watchdog, data_directory, log_path, error);

    *image = load_image(path, cache_key);
    if (*image)
        return image_unpack(*image, IMAGE_SERVER_FILES, data_directory, error);

    int lock_fd = cache_directory_lock(cache_directory, CACHE_LOCK_TIMEOUT_US);
    *image = load_image(path, cache_key);

    bool is_built =
        !*image && run_initdb(installation, locale_flags, watchdog, data_directory, log_path, error);
    if (is_built)
        store_image(watchdog, path, data_directory, cache_key);
    close(lock_fd);
    return *image ? image_unpack(*image, IMAGE_SERVER_FILES, data_directory, error) : is_built;
}
