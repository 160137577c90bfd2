/* A pool of the proxy's server connections. When a program disconnects, its server connection is reset and
 * kept for reuse. */
#pragma once

#include "engine/proxy/channel.h"
#include "engine/sandbox/sandbox.h"
#include "engine/trace/event.h"

typedef struct {
    PGconn *connection; /* libpq performs the login; all later I/O uses `channel` */
    Channel channel;
    char *settings_key;      /* its startup settings; it is reused only for equal ones */
    ObserverSlot *slot;      /* nullptr while the setup runs */
    int pending_reset_count; /* the statements of its reset whose responses have not been read */
} PooledConnection;

typedef enum : guint8 {
    BACKEND_IDLE,
    BACKEND_IDLE_IN_TRANSACTION,
    BACKEND_BUSY, /* it has not answered every request */
} BackendActivity;

typedef struct {
    const SandboxOptions *options;
    Sandbox *sandbox;     /* nullptr while the setup runs */
    const char *database; /* used only while `sandbox` is nullptr */
    GPtrArray *idle;      /* oldest first */
    /* The identities of the prepared statements that look like a driver's own queries, but used shared data.
     */
    GHashTable *application_queries;
    bool schedules_catalog_reads; /* one actor reads the catalog, and another changes it */
    ActorSet catalog_writers;     /* in any run */
} ServerPool;

/* Returns a connection with the `parameters` of a startup message, whose user and database are ignored, or
 * nullptr on failure. The caller must return it with server_pool_release(). */
[[nodiscard]] PooledConnection *server_pool_acquire(ServerPool *pool, Reader parameters, GError **error);

/* Takes ownership of the connection. Its transaction is rolled back, and a busy one is closed. */
void server_pool_release(ServerPool *pool, PooledConnection *pooled, BackendActivity activity);

/* Waits until the released connections have dropped their temporary tables and locks. */
[[nodiscard]] bool server_pool_wait_for_resets(ServerPool *pool, GError **error);

void server_pool_close_idle(ServerPool *pool);

/* Clears `application_queries`, `schedules_catalog_reads` and `catalog_writers`. Keeps the connections. */
void server_pool_clear_query_state(ServerPool *pool);

/* Writes pending output, then waits for input and reads it. Sets TANGLE_ERROR_TIMEOUT at `deadline`. */
bool pooled_connection_wait(PooledConnection *pooled, gint64 deadline, GError **error);

/* Cancels the running statement, as connection_cancel() does. */
void pooled_connection_cancel(const PooledConnection *pooled);
