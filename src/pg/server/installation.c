#include "pg/server/installation.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "pg/server/account.h"

#define INSTALL_HINT                                                                                         \
    "install the server (apt-get install postgresql, dnf install postgresql-server), or name its bin "       \
    "directory with --pg-bindir"

/* The directories of Debian's and RHEL's packages. The asterisk is the major version. */
static const char *const package_patterns[] = {"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"};

static bool has_program(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);

    return g_file_test(path, G_FILE_TEST_IS_REGULAR) && g_file_test(path, G_FILE_TEST_IS_EXECUTABLE);
}

static bool has_server(const char *directory)
{
    return has_program(directory, "postgres") && has_program(directory, "initdb");
}

/* Runs `program` with `flag` and returns its output, or nullptr if it fails. */
static char *read_program_output(const char *program, const char *flag)
{
    g_autofree char *output = nullptr;
    int status;

    if (!g_spawn_sync(nullptr, (char *[]){(char *)program, (char *)flag, nullptr}, nullptr,
                      G_SPAWN_STDERR_TO_DEV_NULL, nullptr, nullptr, &output, nullptr, &status, nullptr) ||
        status != 0)
        return nullptr;
    return g_strchomp(g_steal_pointer(&output));
}

/* Returns the element of package_patterns that `bindir` matches, or nullptr. */
static const char *find_package_pattern(const char *bindir)
{
    for (size_t i = 0; i < G_N_ELEMENTS(package_patterns); i++) {
        if (g_pattern_match_simple(package_patterns[i], bindir))
            return package_patterns[i];
    }
    return nullptr;
}

/* Returns 0 if the version is unknown. A package's path gives it without the milliseconds that starting a
 * program takes. */
static int detect_major_version(const char *bindir)
{
    static const char label[] = "(PostgreSQL) ";
    const char *pattern = find_package_pattern(bindir);

    if (pattern)
        return (int)strtol(bindir + strcspn(pattern, "*"), nullptr, 10);

    g_autofree char *initdb = g_build_filename(bindir, "initdb", nullptr);
    g_autofree char *output = read_program_output(initdb, "--version");
    const char *match = output ? strstr(output, label) : nullptr;
    return match ? (int)strtol(match + strlen(label), nullptr, 10) : 0;
}

/* Returns the directory of the postgres executable after resolving symbolic links, because the server locates
 * its other files relative to it. Returns nullptr if `directory` has no server. */
static char *resolve_bindir(const char *directory)
{
    g_autofree char *program = g_build_filename(directory, "postgres", nullptr);
    g_autofree char *canonical_path = realpath(program, nullptr);
    g_autofree char *bindir = canonical_path ? g_path_get_dirname(canonical_path) : nullptr;

    if (bindir && has_server(bindir))
        return g_steal_pointer(&bindir);
    return has_server(directory) ? realpath(directory, nullptr) : nullptr;
}

static Installation *validate_installation(const char *bindir, GError **error)
{
    g_autofree char *inaccessible_directory = account_find_inaccessible_directory(bindir);
    int major_version = detect_major_version(bindir);

    if (major_version == 0) {
        error_set(error, TANGLE_ERROR_SERVER, "run it to see why, or name another directory with --pg-bindir",
                  "%s/initdb --version does not print a version of PostgreSQL", bindir);
    } else if (major_version < OLDEST_MAJOR_VERSION) {
        error_set(error, TANGLE_ERROR_SERVER,
                  "install a newer one, and name its bin directory with --pg-bindir",
                  "%s contains PostgreSQL %d, and pgtangle needs %d or later", bindir, major_version,
                  OLDEST_MAJOR_VERSION);
    } else if (inaccessible_directory) {
        error_set(error, TANGLE_ERROR_SERVER,
                  "run chmod o+x on that directory, or run pgtangle as an ordinary user",
                  "%s: PostgreSQL does not run as root, and the user nobody may not enter %s", bindir,
                  inaccessible_directory);
    } else {
        Installation *installation = g_new(Installation, 1);

        *installation =
            (Installation){g_strdup(bindir), major_version, find_package_pattern(bindir) != nullptr};
        return installation;
    }
    return nullptr;
}

static void add_candidate(GPtrArray *bindirs, const char *directory)
{
    g_autofree char *bindir =
        directory && g_path_is_absolute(directory) ? resolve_bindir(directory) : nullptr;

    if (bindir && !g_ptr_array_find_with_equal_func(bindirs, bindir, g_str_equal, nullptr))
        g_ptr_array_add(bindirs, g_steal_pointer(&bindir));
}

static GPtrArray *find_candidates(void)
{
    GPtrArray *bindirs = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) path = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", -1);
    g_autofree char *pg_config = g_find_program_in_path("pg_config");

    for (int i = 0; path[i]; i++)
        add_candidate(bindirs, path[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(package_patterns); i++) {
        glob_t match = {0};

        glob(package_patterns[i], 0, nullptr, &match);
        for (size_t j = 0; j < match.gl_pathc; j++)
            add_candidate(bindirs, match.gl_pathv[j]);
        globfree(&match);
    }
    /* The system's pg_config is slow, and adds nothing if a package directory was found. */
    if (pg_config && (bindirs->len == 0 || strcmp(pg_config, "/usr/bin/pg_config") != 0)) {
        g_autofree char *bindir = read_program_output(pg_config, "--bindir");

        add_candidate(bindirs, bindir);
    }
    return bindirs;
}

static Installation *find_newest(GError **error)
{
    g_autoptr(GPtrArray) bindirs = find_candidates();
    g_autoptr(GError) first_error = nullptr;
    Installation *newest = nullptr;

    for (guint i = 0; i < bindirs->len; i++) {
        g_autoptr(Installation) match =
            validate_installation(bindirs->pdata[i], first_error ? nullptr : &first_error);

        if (match && (!newest || match->major_version > newest->major_version)) {
            installation_free(newest);
            newest = g_steal_pointer(&match);
        }
    }
    if (!newest && first_error)
        g_propagate_error(error, g_steal_pointer(&first_error));
    else if (!newest)
        error_set(error, TANGLE_ERROR_SERVER, INSTALL_HINT,
                  "PostgreSQL's server programs (initdb and postgres) are not installed, or not on PATH");
    return newest;
}

Installation *installation_find_version(int major_version)
{
    g_autoptr(GPtrArray) bindirs = find_candidates();

    for (guint i = 0; i < bindirs->len; i++) {
        g_autoptr(Installation) match = validate_installation(bindirs->pdata[i], nullptr);

        if (match && match->major_version == major_version)
            return g_steal_pointer(&match);
    }
    return nullptr;
}

Installation *installation_find(const char *bindir, GError **error)
{
    if (!bindir)
        return find_newest(error);

    g_autofree char *canonical_path = resolve_bindir(bindir);
    if (canonical_path)
        return validate_installation(canonical_path, error);

    g_autofree char *subdirectory = g_build_filename(bindir, "bin", nullptr);
    g_autofree char *hint = has_server(subdirectory)
                                ? g_strdup_printf("use --pg-bindir %s", subdirectory)
                                : g_strdup("name the directory that \"pg_config --bindir\" prints, "
                                           "and check that the server's package is installed");
    error_set(error, TANGLE_ERROR_SERVER, hint, "--pg-bindir: %s does not contain initdb and postgres",
              bindir);
    return nullptr;
}

char *installation_query_pg_config(const Installation *installation, const char *flag)
{
    g_autofree char *program = g_build_filename(installation->bindir, "pg_config", nullptr);

    return read_program_output(program, flag);
}

void installation_free(Installation *installation)
{
    if (installation)
        g_free(installation->bindir);
    g_free(installation);
}
