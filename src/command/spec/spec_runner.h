/* The connections that a spec runs on. Input is queued rather than printed, so that any connection can be
 * read at any time without changing the order of the output. */
#pragma once

#include "command/spec/spec_run.h"
#include "pg/connection/session.h"

/* Flags for the ways in which a wait could end without another step, judged from names in the SQL text. */
typedef enum : guint8 {
    HINT_TIMEOUT = 1, /* a setting that matches TIMEOUT_SETTING_PATTERN */
    HINT_DEADLOCK_TIMEOUT = 2,
    HINT_SIGNAL = 4, /* pg_cancel_backend, pg_terminate_backend */
} TimeoutHints;

#define TIMEOUT_SETTING_PATTERN                                                                              \
    "(lock|statement|transaction|idle_session|idle_in_transaction_session)_timeout"

typedef struct {
    guint preceding_result_count; /* the number of the request's results that arrived before the notice */
    char text[];
} Notice;

typedef struct {
    const char *name;
    Session *session;
    int pid;
    GQueue notices; /* Notice, not yet printed */
    gint64 printed_notice_count;
    char *disconnect_message;   /* libpq's error once the connection is lost; else nullptr */
    TimeoutHints timeout_hints; /* from all SQL sent on this connection */

    /* The last request. */
    const char *step_name; /* nullptr for a setup or teardown */
    int line;
    bool is_teardown;
} SpecConnection;

typedef struct {
    const SpecFile *spec;
    const SpecOptions *options;
    int session_count;
    SpecConnection *connections; /* the sessions in the file's order, then the control connection */
    SpecConnection *control;     /* runs the global setup and teardown, and checks for blocked sessions */
    TimeoutHints timeout_hints;  /* from all connections and from the server's settings */
    bool server_has_timeouts;
    PGconn *observer; /* reads the lock waits for stall detection, which opens it on first use */
    SpecRunCounts counts;
} SpecRunner;

/* Opens all connections. Returns nullptr on failure. `spec` and `options` must outlive the runner. */
[[nodiscard]] SpecRunner *spec_runner_open(const SpecFile *spec, const SpecOptions *options, GError **error);
void spec_runner_close(SpecRunner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SpecRunner, spec_runner_close)

/* Sends `block` on the idle `connection`. `step_name` is nullptr for a setup or teardown. */
[[nodiscard]] bool spec_runner_send(SpecRunner *runner, SpecConnection *connection, SpecBlock block,
                                    const char *step_name, GError **error);

/* Reads the available input of every busy connection, without blocking. */
void spec_runner_receive(SpecRunner *runner);

/* Blocks until a busy connection has input. Returns false if `deadline` comes first. */
bool spec_runner_poll(const SpecRunner *runner, gint64 deadline);

/* Sets *is_blocked if `connection` waits for one of the spec's sessions, and *are_all_blocked if every busy
 * session does. */
[[nodiscard]] bool spec_runner_check_blocked(SpecRunner *runner, const SpecConnection *connection,
                                             bool *is_blocked, bool *are_all_blocked, GError **error);

/* Returns the timeout in seconds for the runner's own queries: --timeout, but at least 10. */
int spec_runner_get_query_timeout(const SpecRunner *runner);

/* Returns true if the connection is open and has a request in progress. */
bool spec_connection_is_busy(const SpecConnection *connection);

/* Returns a description such as "step s1a" or "the teardown of session s1". The caller owns it. */
[[nodiscard]] char *spec_runner_describe_request(const SpecRunner *runner, const SpecConnection *connection);

/* Sets *error for a lost connection. Returns false. */
bool spec_runner_fail_connection_lost(const SpecRunner *runner, const SpecConnection *connection,
                                      GError **error);
