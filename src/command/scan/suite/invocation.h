/* Repeats a call of the application in the suite's own process. README.md describes the messages.
 * All functions may be called from several threads at once. */
#pragma once

#include "command/scan/suite/transaction_map.h"
#include "engine/proxy/process.h"
#include "engine/proxy/recording_set.h"

/* What a connection's client expects of its session. */
typedef struct {
    bool is_in_transaction;
    GHashTable *statements; /* name -> ParsedStatement */
} SessionState;

/* A call that its process can repeat. */
typedef struct {
    int socket; /* to the hook, which serves the call until this is closed */
    pid_t pid;
    Autocommit autocommit;
    GBytes *parameters;       /* the startup parameters of its sessions */
    GHashTable *sessions;     /* client port -> SessionState, at the call's first statement */
    RecordingSet *recordings; /* of all its invocations if they are forks; else nullptr */
} Callable;

/* Takes ownership of `socket`. The caller must set `parameters` and `sessions` before it starts an
 * invocation. */
[[nodiscard]] Callable *callable_new(int socket, pid_t pid);
void callable_unref(Callable *callable);

/* Tells the hook that the test's own call continues. */
void callable_resume_test(const Callable *callable);

/* Returns false once its process has ended. */
bool callable_is_alive(const Callable *callable);

typedef enum : guint8 {
    OUTCOME_PENDING,
    OUTCOME_RETURNED,
    OUTCOME_RAISED, /* an exception that is not the database's: the application has refused the call */
    OUTCOME_FAILED, /* an error of the database has reached the caller, or the HTTP status is at least 500 */
} InvocationOutcome;

/* One repetition of a call, as an actor of a search. */
typedef struct {
    Callable *callable;
    int proxy_port;
    char *proxy_password;
    int end_event;     /* an eventfd that is readable once `outcome` is set */
    int result_socket; /* to the actor's Process */
    _Atomic InvocationOutcome outcome;
} Invocation;

/* Returns true if the search has ended the invocation's run before its result, as it does to restart the run.
 * Waits up to `timeout_ms` for that. */
bool invocation_is_abandoned(const Invocation *invocation, int timeout_ms);

void invocation_unref(Invocation *invocation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invocation, invocation_unref)

typedef struct InvocationTable InvocationTable;

[[nodiscard]] InvocationTable *invocation_table_new(void);
void invocation_table_free(InvocationTable *table);

/* Starts an invocation whose statements go to a search's proxy, and returns the actor's process. */
[[nodiscard]] Process *invocation_table_start(InvocationTable *table, Callable *callable, int proxy_port,
                                              const char *proxy_password, Confinement *confinement,
                                              GError **error);

/* Returns a new reference to the invocation, or nullptr if it has ended. */
[[nodiscard]] Invocation *invocation_table_find(InvocationTable *table, const char *id);

/* Ends an invocation with the `outcome` and the `rejection` that its hook reports, which becomes its error
 * output. */
void invocation_table_end(InvocationTable *table, const char *id, const char *outcome, const char *rejection);
