/* The state that a SuiteRun shares with the threads of its connections. Private to this directory. */
#pragma once

#include "command/scan/suite/suite_run.h"
#include "command/scan/suite/transaction_map.h"
#include "engine/proxy/portal.h"

struct SuiteRun {
    const SuiteOptions *options;
    SuiteObserver observer;
    gint64 deadline;
    Server *server;
    char *socket_path; /* of the server */
    char *password;
    int listener;
    int port;
    int stop_event; /* an eventfd that is readable once the connections must close */
    Watchdog *watchdog;
    Confinement *confinement;
    Process *process;
    GThread *thread; /* accepts connections, and reads the suite's output */
    GError *error;   /* why that thread ended before the suite did */
    InvocationTable *invocations;
    _Atomic int login_count;
    _Atomic int rejected_login_count;

    GMutex mutex; /* guards the rest, and each Relay's `statements` */
    GCond changed;
    GPtrArray *relays;     /* Relay: those whose threads have not ended */
    GHashTable *callables; /* call key -> Callable */
};

/* A named or unnamed statement of the extended protocol. It is reference-counted. */
typedef struct {
    GBytes *message; /* its Parse */
    PreparedStatement *prepared;
} ParsedStatement;

/* One connection from the suite. */
typedef struct {
    SuiteConnection connection; /* its `upstream` leads to the suite's server, or is nullptr */
    SuiteRun *run;
    Channel channel;
    int client_port;
    GHashTable *statements;                   /* name -> ParsedStatement */
    GByteArray *request;                      /* the messages that are not yet forwarded */
    GByteArray *stack_message;                /* the hook message for `connection.stack` */
    _Atomic bool is_in_transaction;           /* or in a request, on the suite's server */
    PreparedStatement *undescribed_statement; /* the last one of `statements`, until its types arrive */
    _Atomic bool is_logged_in;
    bool has_sent_sync; /* its last request ended in a Sync */

    /* While an invocation uses the connection: */
    Invocation *invocation;
    Upstream *proxy_upstream;
    bool is_abandoned;                     /* `proxy_upstream` leads to an empty database instead */
    const SessionState *inherited_session; /* of the connection that this one replaces, or nullptr */
    TransactionMap transaction_map;
} Relay;

/* relay.c */

/* Takes ownership of `socket`, and serves it on a new thread. */
void relay_start(SuiteRun *run, int socket, int client_port);

/* Polls once, and transfers what is possible. Returns false once the run has stopped. */
bool relay_wait(Relay *relay);

/* relay_login.c */

/* Returns true if the client is ready to send requests. A connection that only delivers a hook message or a
 * cancel request is complete afterwards. */
[[nodiscard]] bool relay_log_in(Relay *relay);

/* Returns a session on the suite's server, whose role and database are created if they are missing. The
 * server's responses are appended to `responses`. */
[[nodiscard]] Upstream *relay_open_session(SuiteRun *run, GBytes *parameters, GByteArray *responses);

/* Returns the strings of a hook message. The caller owns the array, which points into `message`. */
[[nodiscard]] GPtrArray *hook_message_read_fields(const Message *message);

/* relay_request.c */

/* Reports the messages in `relay->request` to the observer, or translates them for an invocation, and moves
 * them to the output of `upstream`. */
void relay_forward_request(Relay *relay, Upstream *upstream);

/* Returns an empty table of ParsedStatement by name, or a copy of `original` unless that is nullptr. */
[[nodiscard]] GHashTable *parsed_statements_new(GHashTable *original);
