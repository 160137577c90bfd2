#include <gio/gio.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/resource.h"
#include "command/commands.h"
#include "command/common/connection_flags.h"
#include "command/metrics/metrics_text.h"

#define DEFAULT_LISTEN "127.0.0.1:9467"
#define LISTEN_HINT "give --listen a free PORT, IP:PORT or [IPV6]:PORT"
constexpr unsigned MAX_CLIENTS = 64;
constexpr unsigned CLIENT_TIMEOUT_SECONDS = 120;

/* One thread handles all requests sequentially, so any number of scrapers share one database connection. */
typedef struct {
    MonitorConnection *connection;
    Metrics *metrics;
    GError *last_error;
    gint64 retry_time; /* monotonic; no query is attempted before it */
} Exporter;

static void exporter_clear(Exporter *exporter)
{
    monitor_connection_free(exporter->connection);
    metrics_free(exporter->metrics);
    g_clear_error(&exporter->last_error);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Exporter, exporter_clear)

/* Returns nullptr on failure, and logs the error unless it repeats the previous one. After a slow failure,
 * the requests that queued meanwhile fail without a new attempt. */
static LockAnalysis *try_lock_analysis(Exporter *exporter)
{
    gint64 start_time = g_get_monotonic_time();
    GError *error = nullptr;

    if (start_time < exporter->retry_time)
        return nullptr;

    LockAnalysis *analysis = lock_analysis_run(exporter->connection, false, &error);
    gint64 end_time = g_get_monotonic_time();

    if (error && (!exporter->last_error || strcmp(error->message, exporter->last_error->message) != 0))
        command_fail(error);
    if (!error && exporter->last_error)
        fputs("pgtangle: the server is reachable again\n", stderr);
    if (error && end_time - start_time >= G_TIME_SPAN_SECOND)
        exporter->retry_time = end_time + G_TIME_SPAN_SECOND;
    g_clear_error(&exporter->last_error);
    exporter->last_error = error;
    return analysis;
}

static GString *collect_metrics(Exporter *exporter)
{
    gint64 start_time = g_get_monotonic_time();
    g_autoptr(LockAnalysis) analysis = try_lock_analysis(exporter);
    GString *out = g_string_new(nullptr);

    metrics_append(out, exporter->metrics, analysis, (g_get_monotonic_time() - start_time) / 1e6);
    return out;
}

static enum MHD_Result send_response(struct MHD_Connection *client, unsigned status, const char *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), (char *)body, MHD_RESPMEM_MUST_COPY);

    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(client, status, response);

    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result handle_request(void *exporter, struct MHD_Connection *client, const char *path,
                                      const char *method, const char *version G_GNUC_UNUSED,
                                      const char *body G_GNUC_UNUSED, size_t *body_size G_GNUC_UNUSED,
                                      void **state G_GNUC_UNUSED)
{
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return send_response(client, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
    if (strcmp(path, "/metrics") != 0)
        return send_response(client, strcmp(path, "/") == 0 ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
                             "See /metrics.\n");

    g_autoptr(GString) text = collect_metrics(exporter);

    return send_response(client, MHD_HTTP_OK, text->str);
}

/* A port with no host is on loopback. */
static GSocketAddress *parse_address(const char *listen_address, GError **error)
{
    const char *colon = strrchr(listen_address, ':');
    g_autofree char *host_text = g_strndup(listen_address, colon ? colon - listen_address : 0);
    const char *host = g_strstrip(g_strdelimit(host_text, "[]", ' '));
    GSocketAddress *address = nullptr;
    guint64 port;

    if (g_ascii_string_to_unsigned(colon ? colon + 1 : listen_address, 10, 0, G_MAXUINT16, &port, nullptr))
        address = g_inet_socket_address_new_from_string(
            *host && strcmp(host, "localhost") != 0 ? host : "127.0.0.1", port);
    if (!address)
        error_set(error, TANGLE_ERROR_INPUT, LISTEN_HINT, "--listen: \"%s\" is not a valid address",
                  listen_address);
    return address;
}

static GSocket *open_listener(const char *listen_address, GError **error)
{
    g_autoptr(GSocketAddress) address = parse_address(listen_address, error);
    g_autoptr(GError) cause = nullptr;

    if (!address)
        return nullptr;

    g_autoptr(GSocket) socket =
        g_socket_new(g_socket_address_get_family(address), G_SOCKET_TYPE_STREAM, 0, &cause);

    if (socket && g_socket_bind(socket, address, TRUE, &cause) && g_socket_listen(socket, &cause))
        return g_steal_pointer(&socket);
    error_set(error, TANGLE_ERROR_INPUT, LISTEN_HINT, "--listen %s: %s", listen_address, cause->message);
    return nullptr;
}

static bool serve_metrics(Exporter *exporter, const char *listen_address, GError **error)
{
    g_autoptr(GSocket) socket = open_listener(listen_address, error);
    sigset_t stop_signals;
    int received_signal;

    if (!socket)
        return false;
    g_string_free(collect_metrics(exporter), TRUE); /* reports a wrong password or host at startup */
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

    g_autoptr(GSocketAddress) bound_address = g_socket_get_local_address(socket, nullptr);
    g_autofree char *address = g_socket_connectable_to_string(G_SOCKET_CONNECTABLE(bound_address));
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr, handle_request, exporter,
        MHD_OPTION_LISTEN_SOCKET, dup(g_socket_get_fd(socket)), MHD_OPTION_CONNECTION_LIMIT, MAX_CLIENTS,
        MHD_OPTION_CONNECTION_TIMEOUT, CLIENT_TIMEOUT_SECONDS, MHD_OPTION_END);

    if (!daemon)
        return error_set(error, TANGLE_ERROR_INPUT, LISTEN_HINT, "could not serve on %s", address);
    fprintf(stderr, "pgtangle: serving http://%s/metrics\n", address);
    sigwait(&stop_signals, &received_signal);
    MHD_stop_daemon(daemon);
    return true;
}

ExitStatus metrics_main(GStrv *arguments)
{
    g_auto(ConnectionParameters) connection_parameters = {0};
    g_autoptr(GError) error = nullptr;
    g_autofree char *listen_address = nullptr;
    gboolean print_once = FALSE;
    gboolean print_rules = FALSE;
    const GOptionEntry entries[] = {
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &listen_address, "Address to serve on (" DEFAULT_LISTEN ")",
         "[IP:]PORT"},
        {"once", 0, 0, G_OPTION_ARG_NONE, &print_once, "Print the metrics and exit", nullptr},
        {"rules", 0, 0, G_OPTION_ARG_NONE, &print_rules, "Print Prometheus alert rules and exit", nullptr},
        G_OPTION_ENTRY_NULL,
    };

    if (!connection_flags_parse("metrics", entries, &connection_parameters, arguments, &error))
        return command_fail(error);
    if (print_rules) {
        fputs(resource_get_text("live/alerts.yml"), stdout);
        return EXIT_NOTHING_FOUND;
    }

    g_auto(Exporter) exporter = {monitor_connection_new(&connection_parameters), metrics_new(), nullptr, 0};

    if (!print_once)
        return serve_metrics(&exporter, listen_address ? listen_address : DEFAULT_LISTEN, &error)
                   ? EXIT_NOTHING_FOUND
                   : command_fail(error);

    g_autoptr(GString) text = collect_metrics(&exporter);

    command_print(text);
    return exporter.last_error ? EXIT_BAD_INPUT : EXIT_NOTHING_FOUND;
}
