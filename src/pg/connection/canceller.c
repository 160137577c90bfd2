#include "pg/connection/canceller.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* One request is not enough: the server drops one that arrives between two statements, and PL/pgSQL can catch
 * the error. */
constexpr int MAX_CANCEL_ATTEMPTS = 20;
constexpr gint64 CANCEL_INTERVAL_US = 50 * G_TIME_SPAN_MILLISECOND;

/* A flag that one thread sets and another waits for. */
typedef struct {
    GMutex mutex;
    GCond changed;
    bool is_set;
} Latch;

/* Reference-counted, because a thread that is blocked in PQcancel() can outlive the caller. */
typedef struct {
    PGcancel *key;
} CancelTarget;

typedef struct {
    CancelTarget *target;
    Latch finished;
} CancelRequest;

struct Canceller {
    GThread *thread;
    Latch stopped;
    gint64 deadline;
    CancelTarget *target;
    int socket; /* a duplicate, because libpq may close its own descriptor at any time */
};

static void latch_init(Latch *latch)
{
    g_mutex_init(&latch->mutex);
    g_cond_init(&latch->changed);
}

static void latch_clear(Latch *latch)
{
    g_cond_clear(&latch->changed);
    g_mutex_clear(&latch->mutex);
}

static void latch_set(Latch *latch)
{
    g_mutex_lock(&latch->mutex);
    latch->is_set = true;
    g_cond_signal(&latch->changed);
    g_mutex_unlock(&latch->mutex);
}

/* Returns false if the latch is not set by `deadline`. */
static bool latch_wait_until(Latch *latch, gint64 deadline)
{
    g_mutex_lock(&latch->mutex);
    while (!latch->is_set && g_cond_wait_until(&latch->changed, &latch->mutex, deadline))
        ;

    bool is_set = latch->is_set;

    g_mutex_unlock(&latch->mutex);
    return is_set;
}

static CancelTarget *cancel_target_new(PGconn *connection)
{
    CancelTarget *target = g_atomic_rc_box_new(CancelTarget);

    target->key = PQgetCancel(connection);
    return target;
}

static void cancel_target_clear(void *target)
{
    PQfreeCancel(((CancelTarget *)target)->key);
}

static void cancel_request_clear(void *data)
{
    CancelRequest *request = data;

    g_atomic_rc_box_release_full(request->target, cancel_target_clear);
    latch_clear(&request->finished);
}

static void *run_cancel_request(void *data)
{
    CancelRequest *request = data;
    char error_message[256];

    PQcancel(request->target->key, error_message, sizeof error_message);
    latch_set(&request->finished);
    g_atomic_rc_box_release_full(request, cancel_request_clear);
    return nullptr;
}

/* Returns false on timeout. PQcancel() has no timeout, and libpq before version 17 has no asynchronous
 * alternative, so it runs in a thread. After a timeout that thread is detached, and exits when the server
 * responds or the connection fails. */
static bool send_cancel_request(CancelTarget *target, gint64 timeout_us)
{
    CancelRequest *request = g_atomic_rc_box_new0(CancelRequest);

    request->target = g_atomic_rc_box_acquire(target);
    latch_init(&request->finished);

    GThread *thread = g_thread_new("cancel", run_cancel_request, g_atomic_rc_box_acquire(request));
    bool is_finished = latch_wait_until(&request->finished, g_get_monotonic_time() + timeout_us);

    if (is_finished)
        g_thread_join(thread);
    else
        g_thread_unref(thread);
    g_atomic_rc_box_release_full(request, cancel_request_clear);
    return is_finished;
}

bool connection_cancel(PGconn *connection, gint64 timeout_us)
{
    CancelTarget *target = cancel_target_new(connection);
    bool is_finished = send_cancel_request(target, timeout_us);

    if (!is_finished)
        shutdown(PQsocket(connection), SHUT_RDWR);
    g_atomic_rc_box_release_full(target, cancel_target_clear);
    return is_finished;
}

static void *run_canceller(void *data)
{
    Canceller *canceller = data;
    gint64 next_attempt_time = canceller->deadline;

    for (int attempt = 0; !latch_wait_until(&canceller->stopped, next_attempt_time); attempt++) {
        if (attempt == MAX_CANCEL_ATTEMPTS ||
            !send_cancel_request(canceller->target, CANCEL_ON_CLOSE_TIMEOUT_US)) {
            shutdown(canceller->socket, SHUT_RDWR);
            break;
        }
        next_attempt_time = g_get_monotonic_time() + CANCEL_INTERVAL_US;
    }
    return nullptr;
}

Canceller *canceller_start(PGconn *connection, gint64 deadline)
{
    Canceller *canceller = g_new0(Canceller, 1);

    latch_init(&canceller->stopped);
    canceller->deadline = deadline;
    canceller->target = cancel_target_new(connection);
    canceller->socket = fcntl(PQsocket(connection), F_DUPFD_CLOEXEC, 0);
    canceller->thread = g_thread_new("canceller", run_canceller, canceller);
    return canceller;
}

void canceller_stop(Canceller *canceller)
{
    latch_set(&canceller->stopped);
    g_thread_join(canceller->thread);
    if (canceller->socket >= 0)
        close(canceller->socket);
    g_atomic_rc_box_release_full(canceller->target, cancel_target_clear);
    latch_clear(&canceller->stopped);
    g_free(canceller);
}
