#include "pg/server/temporary_server.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/connection/connect.h"
#include "pg/server/cluster.h"
#include "pg/server/directory_copy.h"
#include "pg/server/image.h"
#include "pg/server/module_library.h"
#include "pg/server/temporary_directory.h"

#define PORT "5432" /* only part of the socket's name */
constexpr int START_POLL_INTERVAL_US = 500;
constexpr int START_TIMEOUT_US = 60 * G_USEC_PER_SEC;
constexpr int SHUTDOWN_TIMEOUT_US = 60 * G_USEC_PER_SEC;
constexpr int MIN_CONNECTIONS = 250;
constexpr int CONNECTIONS_PER_CORE = 24;

struct TemporaryServer {
    Watchdog *watchdog;
    char *directory;
    int directory_lock_fd;
    char *data_directory;
    char *log_path;
    char *conninfo;
    char *postgres_path;
    GStrv setting_arguments;
    GBytes *image; /* the serialized cluster (image.h); nullptr if initdb has written all databases */
    GMutex lock;   /* protects the member below */
    unsigned written_parts; /* a bit for each ImagePart of a database that is in the data directory */
};

/* None of these settings changes a query plan, which would change the order of locks. */
static const char *const settings[] = {
    "--listen_addresses=",
    ("--port=" PORT),
    "--max_prepared_transactions=50",
    "--restart_after_crash=off",

    /* Durability and replication are not needed. */
    "--fsync=off",
    "--full_page_writes=off",
    "--synchronous_commit=off",
    "--max_wal_senders=0",
    "--max_logical_replication_workers=0",
    "--wal_init_zero=off",
    "--checkpoint_flush_after=0",
    "--bgwriter_lru_maxpages=0",

    /* Each TRUNCATE leaves empty files until the next checkpoint, so checkpoints are frequent and immediate.
     */
    "--min_wal_size=4MB",
    "--max_wal_size=4MB",
    "--checkpoint_timeout=30s",
    "--checkpoint_completion_target=0",
    "--checkpoint_warning=0",
    "--log_checkpoints=off",

    /* Every TRUNCATE and checkpoint scans all shared buffers. */
    "--shared_buffers=32MB",
    /* The segments are then files in the data directory, and are removed with it. */
    "--dynamic_shared_memory_type=mmap",
    "--huge_pages=off",

    /* A schedule must behave the same in every run. */
    "--autovacuum=off",
    "--synchronize_seqscans=off",
    "--jit=off",

    "--log_line_prefix=",
    nullptr,
};

/* These replace the settings above on a server with the module. module/RESTORE.md gives the reasons. */
static const char *const module_settings[] = {
    "--synchronous_commit=on",   "--checkpoint_timeout=1d", "--max_wal_size=1TB", "--wal_recycle=off",
    "--bgwriter_lru_maxpages=0", "--autovacuum=off",        "--track_counts=off", nullptr,
};

static void add_setting(GStrvBuilder *builder, const char *name, const char *value)
{
    g_autofree char *argument = g_strdup_printf("--%s=%s", name, value);

    g_strv_builder_add(builder, argument);
}

/* `other_libraries` is the value that shared_preload_libraries has without the module. */
static void add_module_settings(GStrvBuilder *builder, const char *module_path, const char *other_libraries)
{
    g_autoptr(GString) quoted_path = g_string_new(module_path);

    g_string_replace(quoted_path, "\"", "\"\"", 0);

    g_autofree char *libraries =
        g_strdup_printf("%s%s\"%s\"", other_libraries, *other_libraries ? "," : "", quoted_path->str);
    g_strv_builder_addv(builder, (const char **)module_settings);
    add_setting(builder, "shared_preload_libraries", libraries);
    add_setting(builder, "pgtangle.library", module_path);
}

/* `module_path` is nullptr for a server without the module. Of two values for a setting, the later one holds.
 */
static GStrv make_setting_arguments(const Installation *installation, const char *const *extra_settings,
                                    const char *module_path)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *max_connections =
        g_strdup_printf("%u", MAX(MIN_CONNECTIONS, CONNECTIONS_PER_CORE * g_get_num_processors()));
    const char *other_libraries = "";

    add_setting(builder, "max_connections", max_connections);
    g_strv_builder_addv(builder, (const char **)settings);
    for (const char *const *setting = extra_settings; setting && setting[0]; setting += 2) {
        add_setting(builder, setting[0], setting[1]);
        if (g_ascii_strcasecmp(setting[0], "shared_preload_libraries") == 0)
            other_libraries = setting[1];
    }
    if (module_path)
        add_module_settings(builder, module_path, other_libraries);
    /* From 18 on, CREATE INDEX records a table's size only while autovacuum is on, and plans depend on that.
     * So it is enabled there, with an interval that never elapses. */
    if (installation->major_version >= 18)
        g_strv_builder_add_many(builder, "--autovacuum=on", "--track_counts=on", "--autovacuum_naptime=20d",
                                "--io_method=sync", nullptr);
    return g_strv_builder_end(builder);
}

static void launch_postmaster(const TemporaryServer *server)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    /* The socket is in the data directory, which other users cannot enter. */
    g_strv_builder_add_many(builder, server->postgres_path, "-D", server->data_directory, "-k",
                            server->data_directory, nullptr);
    g_strv_builder_addv(builder, (const char **)server->setting_arguments);

    g_auto(GStrv) argv = g_strv_builder_end(builder);
    watchdog_launch(server->watchdog, LAUNCH_SERVER, "/dev/null", server->log_path,
                    (const char *const *)argv);
}

/* Returns nullptr if the file does not exist. */
static char *read_pid_file(const TemporaryServer *server)
{
    g_autofree char *path = g_build_filename(server->data_directory, "postmaster.pid", nullptr);
    char *text = nullptr;

    g_file_get_contents(path, &text, nullptr, nullptr);
    return text;
}

/* Reads the pid file as pg_ctl does. Connection attempts would make the starting server fork for each. */
static bool is_ready(const TemporaryServer *server)
{
    g_autofree char *text = read_pid_file(server);

    return text && strstr(text, "\nready");
}

static bool wait_until_ready(TemporaryServer *server, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + START_TIMEOUT_US;

    while (!temporary_server_wait_for_exit(server, START_POLL_INTERVAL_US) &&
           g_get_monotonic_time() < deadline) {
        if (is_ready(server))
            return true;
    }

    g_autofree char *tail = temporary_server_read_log_tail(server);
    return error_set(error, TANGLE_ERROR_SERVER, CLUSTER_FAILURE_HINT,
                     "the temporary server did not start:\n%s", tail);
}

static char *make_conninfo(const char *socket_directory)
{
    GString *conninfo = g_string_new("port=" PORT " user=" CLUSTER_SUPERUSER " dbname=postgres");

    conninfo_append(conninfo, "host", socket_directory);
    /* libpq would warn of a password file that others can read, though none is needed. */
    conninfo_append(conninfo, "password", "unused");
    return g_string_free(conninfo, false);
}

typedef struct {
    Watchdog **watchdog;
    GError **error;
} WatchdogRequest;

static void start_watchdog(void *context)
{
    const WatchdogRequest *request = context;

    *request->watchdog = watchdog_start(request->error);
}

/* Returns a server that has a watchdog and an empty data directory. */
static TemporaryServer *create_server(Confinement *confinement, GError **error)
{
    g_autoptr(TemporaryServer) server = g_new0(TemporaryServer, 1);

    server->directory_lock_fd = -1;
    g_mutex_init(&server->lock);
    /* The watchdog launches initdb and the server, which inherit its confinement. */
    confinement_run(confinement, start_watchdog, &(WatchdogRequest){&server->watchdog, error});
    if (!server->watchdog)
        return nullptr;
    server->directory = temporary_directory_choose_path(error);
    if (!server->directory)
        return nullptr;
    server->data_directory = g_build_filename(server->directory, "data", nullptr);
    server->log_path = g_build_filename(server->directory, "log", nullptr);
    server->conninfo = make_conninfo(server->data_directory);
    watchdog_register_path(server->watchdog, server->directory);
    server->directory_lock_fd = temporary_directory_create(server->directory, error);
    return server->directory_lock_fd >= 0 ? g_steal_pointer(&server) : nullptr;
}

static bool write_part_once(TemporaryServer *server, ImagePart part, GError **error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&server->lock);
    bool is_written = !server->image || server->written_parts & 1U << part;

    server->written_parts |= 1U << part;
    return is_written || image_unpack(server->image, part, server->data_directory, error);
}

bool temporary_server_add_maintenance_database(TemporaryServer *server, GError **error)
{
    return write_part_once(server, IMAGE_MAINTENANCE_DATABASE, error);
}

bool temporary_server_add_databases(TemporaryServer *server, GError **error)
{
    return temporary_server_add_maintenance_database(server, error) &&
           write_part_once(server, IMAGE_TEMPLATE_DATABASES, error);
}

TemporaryServer *temporary_server_start(const TemporaryServerOptions *options, Confinement *confinement,
                                        GError **error)
{
    g_autoptr(TemporaryServer) server = create_server(confinement, error);
    g_autoptr(Installation) installation = server ? installation_find(options->bindir, error) : nullptr;

    if (!installation)
        return nullptr;

    g_autofree char *module_path =
        options->has_module ? module_library_find(installation, server->watchdog, error) : nullptr;

    if ((options->has_module && !module_path) ||
        !cluster_create(installation, server->watchdog, server->data_directory, server->log_path,
                        &server->image, error))
        return nullptr;
    server->postgres_path = g_build_filename(installation->bindir, "postgres", nullptr);
    server->setting_arguments = make_setting_arguments(installation, options->settings, module_path);

    /* The databases are written while the server starts, unless a preloaded library may connect at once. */
    bool starts_early = !options->settings || !g_strv_contains(options->settings, "shared_preload_libraries");

    if (starts_early)
        launch_postmaster(server);
    if (!write_part_once(server, IMAGE_SPARE_DATABASE, error) ||
        (!(options->defers_databases && starts_early) && !temporary_server_add_databases(server, error)))
        return nullptr;
    if (!starts_early)
        launch_postmaster(server);
    return wait_until_ready(server, error) ? g_steal_pointer(&server) : nullptr;
}

/* A fast shutdown writes the unlogged tables and the exact next OID, which a crash recovery would lose. */
static bool shut_down_cleanly(TemporaryServer *server, GError **error)
{
    g_autofree char *text = read_pid_file(server);
    pid_t pid = text ? (pid_t)g_ascii_strtoll(text, nullptr, 10) : 0;
    bool has_succeeded = false;

    if (!temporary_server_wait_for_exit(server, 0) && pid > 1 && kill(pid, SIGINT) == 0)
        watchdog_wait(server->watchdog, SHUTDOWN_TIMEOUT_US, &has_succeeded);
    if (has_succeeded)
        return true;

    g_autofree char *tail = temporary_server_read_log_tail(server);
    return error_set(error, TANGLE_ERROR_SERVER, "use --jobs 1",
                     "the temporary server did not shut down cleanly:\n%s", tail);
}

TemporaryServer *temporary_server_clone(TemporaryServer *source, Confinement *confinement, GError **error)
{
    g_autoptr(TemporaryServer) server = create_server(confinement, error);

    if (!server || !shut_down_cleanly(source, error) ||
        !directory_copy(source->data_directory, server->data_directory, error))
        return nullptr;
    server->postgres_path = g_strdup(source->postgres_path);
    server->setting_arguments = g_strdupv(source->setting_arguments);
    server->image = source->image ? g_bytes_ref(source->image) : nullptr;
    server->written_parts = source->written_parts;
    launch_postmaster(source);
    launch_postmaster(server);
    return wait_until_ready(source, error) && wait_until_ready(server, error) ? g_steal_pointer(&server)
                                                                              : nullptr;
}

void temporary_server_kill(TemporaryServer *server)
{
    if (server)
        g_clear_pointer(&server->watchdog, watchdog_finish);
}

void temporary_server_stop(TemporaryServer *server)
{
    if (!server)
        return;
    temporary_server_kill(server);
    if (server->directory_lock_fd >= 0) {
        temporary_directory_remove(server->directory); /* in case the watchdog was killed */
        close(server->directory_lock_fd);
    }
    g_free(server->directory);
    g_free(server->data_directory);
    g_free(server->log_path);
    g_free(server->conninfo);
    g_free(server->postgres_path);
    g_strfreev(server->setting_arguments);
    g_bytes_unref(server->image);
    g_mutex_clear(&server->lock);
    g_free(server);
}

const char *temporary_server_get_conninfo(const TemporaryServer *server)
{
    return server->conninfo;
}

const char *temporary_server_get_data_directory(const TemporaryServer *server)
{
    return server->data_directory;
}

bool temporary_server_wait_for_exit(TemporaryServer *server, int timeout_us)
{
    return watchdog_wait(server->watchdog, timeout_us, nullptr);
}

char *temporary_server_read_log_tail(const TemporaryServer *server)
{
    return cluster_read_log_tail(server->log_path);
}
