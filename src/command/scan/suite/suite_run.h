/* One run of a test suite, on a temporary server of its own, through a relay that observes its statements. */
#pragma once

#include "command/scan/suite/invocation.h"
#include "command/scan/suite/upstream.h"
#include "engine/trace/call_stack.h"
#include "pg/server/server.h"

typedef struct {
    const char *command; /* for /bin/sh */
    const ServerOptions *server;
    const char *const *allowed_destinations; /* --allow-connect; may be nullptr */
    const GRegex *test_files; /* matches the relative path of a file that is not the application's */
} SuiteOptions;

/* What an observer may use of one of the suite's connections. */
typedef struct {
    Upstream *upstream;
    GBytes *parameters;     /* of its startup packet */
    bool accepts_query;     /* a callback may send a query of its own on `upstream` */
    const CallStack *stack; /* the application's frames below the test, or nullptr */
    char *call_key;         /* identifies the test's current call in every run; nullptr if there is none */
    SourceFrame call_site;  /* in the test; `file` is nullptr if it is unknown */
    bool is_callable;       /* the hook registers a Callable for the call */
    bool shares_process;    /* the hook repeats the call in the test's process, and not in a fork */
    Autocommit autocommit;
    bool has_hooks; /* it has sent a hook message */
    void *observer_data;
} SuiteConnection;

/* The callbacks run on the connection's own thread, and the connection waits for them. Each may be nullptr.
 */
typedef struct {
    /* Called before the first message of each request, with its first statement, which may have parameters.
     */
    void (*prepare_request)(void *context, SuiteConnection *connection, const char *sql);

    /* Called before a statement is executed, with its parameters' values in it. */
    void (*add_statement)(void *context, SuiteConnection *connection, const char *sql);
    void (*close_connection)(void *context, SuiteConnection *connection);

    /* Called once, from another thread, when suite_run_wait() no longer blocks. */
    void (*end_suite)(void *context);

    /* Called when the server reports an error to the connection. */
    void (*add_error)(void *context, SuiteConnection *connection);
    void *context;
} SuiteObserver;

typedef struct SuiteRun SuiteRun;

/* Starts the server and the suite, which is terminated at `deadline`. The hooks make the calls whose keys are
 * in `callable_keys`, one on each line, repeatable; it may be nullptr. `options` must outlive the result. */
[[nodiscard]] SuiteRun *suite_run_start(const SuiteOptions *options, SuiteObserver observer,
                                        const char *callable_keys, gint64 deadline, GError **error);

/* Waits until the suite has exited. Returns its process, which the run owns, or nullptr after a connection
 * that the confinement refused, or with TANGLE_ERROR_TIMEOUT. */
[[nodiscard]] const Process *suite_run_wait(SuiteRun *run, GError **error);

/* Terminates the suite, and waits for the callbacks, none of which may block any longer. */
void suite_run_stop(SuiteRun *run);

/* Stops the run and its server. */
void suite_run_free(SuiteRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SuiteRun, suite_run_free)

/* The remaining functions may be called from several threads at once. */

Server *suite_run_get_server(const SuiteRun *run);

/* Returns the number of logins, and of those with a wrong password. */
int suite_run_count_logins(const SuiteRun *run);
int suite_run_count_rejected_logins(const SuiteRun *run);

/* Opens another session like that of `connection`. The caller owns it. */
[[nodiscard]] Upstream *suite_run_connect(SuiteRun *run, const SuiteConnection *connection, GError **error);

/* Returns true if another connection to the database of `connection` is in a transaction or a request. */
bool suite_run_has_other_transaction(SuiteRun *run, const SuiteConnection *connection);

/* Waits briefly for the registration of the connection's current call, and returns it with its sessions set,
 * or nullptr. The caller owns the reference. */
[[nodiscard]] Callable *suite_run_take_callable(SuiteRun *run, const SuiteConnection *connection);

/* As invocation_table_start(). */
[[nodiscard]] Process *suite_run_invoke(SuiteRun *run, Callable *callable, int proxy_port,
                                        const char *proxy_password, GError **error);
