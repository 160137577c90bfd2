#include "round_trip.h"

#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "result.h"

/* The server ignores a cancel request that arrives between two messages, so it is repeated. */
constexpr int MAX_CANCEL_COUNT = 4;
constexpr Microseconds CANCEL_INTERVAL = 250 * MILLISECOND;

bool pgt_wait_for_socket(int fd, short events, Microseconds deadline)
{
    for (Microseconds remaining; (remaining = deadline - pgt_get_time()) > 0;)
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, MIN(remaining / MILLISECOND + 1, 60000)) >
            0)
            return true;
    return false;
}

typedef struct {
    PGcancel *cancel;
    int completion_fd; /* closed when PQcancel has returned */
} CancelJob;

static void cancel_job_free(CancelJob *job)
{
    PQfreeCancel(job->cancel);
    close(job->completion_fd);
    free(job);
}

static void *send_cancel(void *data)
{
    CancelJob *job = data;
    char error_buffer[256];

    PQcancel(job->cancel, error_buffer, sizeof error_buffer);
    cancel_job_free(job);
    return nullptr;
}

/* PQcancel has no timeout, so it runs in a thread. Returns false if the cancel request may still be in
 * transit, in which case it could cancel a later statement. */
static bool cancel_statement(PGconn *conn)
{
    CancelJob *job = malloc(sizeof *job);
    int socket_pair[2];
    sigset_t all_signals, previous_mask;
    pthread_t thread;

    if (!job || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket_pair) != 0) {
        free(job);
        return false;
    }
    *job = (CancelJob){.cancel = PQgetCancel(conn), .completion_fd = socket_pair[1]};
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    bool is_started = pthread_create(&thread, nullptr, send_cancel, job) == 0;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);

    bool is_sent = is_started && pgt_wait_for_socket(socket_pair[0], POLLIN, pgt_get_time() + SECOND);
    if (is_sent)
        pthread_join(thread, nullptr);
    else if (is_started)
        pthread_detach(thread);
    else
        cancel_job_free(job);
    close(socket_pair[0]);
    return is_sent;
}

typedef struct {
    PGconn *conn;
    Microseconds cancel_time;
    int cancel_count;
} ResultWait;

/* Returns true once PQgetResult will not block, or false if the connection must be closed. */
static bool wait_for_result(ResultWait *wait)
{
    while (PQisBusy(wait->conn)) {
        int flush_status = PQflush(wait->conn);

        if (flush_status < 0 || PQstatus(wait->conn) != CONNECTION_OK)
            return false;
        if (!PQisBusy(wait->conn)) /* PQflush also reads input */
            break;
        if (pgt_get_time() >= wait->cancel_time) {
            if (wait->cancel_count++ == MAX_CANCEL_COUNT || !cancel_statement(wait->conn))
                return false;
            wait->cancel_time = pgt_get_time() + CANCEL_INTERVAL;
        }
        pgt_wait_for_socket(PQsocket(wait->conn), flush_status ? POLLIN | POLLOUT : POLLIN,
                            wait->cancel_time);
        if (!PQconsumeInput(wait->conn))
            return false;
    }
    return true;
}

/* Reads all results of one request, and stores the first error, or else the last result, in `*stored`.
 * Returns false if the connection must be closed. */
static bool receive_results(ResultWait *wait, PGresult **stored)
{
    while (wait_for_result(wait)) {
        PGresult *result = PQgetResult(wait->conn);

        if (!result)
            return true;
        if (*stored && !pgt_is_success(*stored)) {
            PQclear(result);
        } else {
            PQclear(*stored);
            *stored = result;
        }
        if (PQstatus(wait->conn) != CONNECTION_OK)
            break;
    }
    return false;
}

static bool send_request(PGconn *conn, const Request *request)
{
    if (request->statement_name)
        return request->sql
                   ? PQsendPrepare(conn, request->statement_name, request->sql, 0, nullptr)
                   : PQsendQueryPrepared(conn, request->statement_name, 0, nullptr, nullptr, nullptr, 0);
    return request->is_simple && PQpipelineStatus(conn) == PQ_PIPELINE_OFF
               ? PQsendQuery(conn, request->sql)
               : PQsendQueryParams(conn, request->sql, request->value_count, nullptr, request->values,
                                   nullptr, nullptr, 0);
}

bool pgt_queue_request(PGconn *conn, Request *request)
{
    if (PQstatus(conn) != CONNECTION_OK)
        return false;
    request->was_nonblocking = PQisnonblocking(conn);
    PQsetnonblocking(conn, 1); /* this flushes the buffer, so it must precede the request */
    request->is_queued = PQenterPipelineMode(conn) && send_request(conn, request);
    if (!request->is_queued)
        pgt_disconnect(conn);
    return request->is_queued;
}

static bool run_pipeline(ResultWait *wait, Request *requests, int count)
{
    bool is_usable = PQenterPipelineMode(wait->conn);
    PGresult *sync = nullptr;

    for (int i = 0; is_usable && i < count; i++)
        is_usable = requests[i].is_queued || send_request(wait->conn, &requests[i]);
    is_usable = is_usable && PQpipelineSync(wait->conn);
    for (int i = 0; is_usable && i < count; i++)
        is_usable = receive_results(wait, &requests[i].result);
    is_usable = is_usable && receive_results(wait, &sync) && PQexitPipelineMode(wait->conn);
    PQclear(sync);
    return is_usable;
}

bool pgt_run_round_trip(PGconn *conn, Request *requests, int count, Microseconds deadline)
{
    assert(count > 0);
    ResultWait wait = {.conn = conn, .cancel_time = deadline};
    bool was_nonblocking = requests->is_queued ? requests->was_nonblocking : PQisnonblocking(conn);

    if (PQstatus(conn) != CONNECTION_OK)
        return true;
    PQsetnonblocking(conn, 1);
    bool is_usable = count > 1 || requests->is_queued
                         ? run_pipeline(&wait, requests, count)
                         : send_request(conn, requests) && receive_results(&wait, &requests->result);
    if (is_usable)
        PQsetnonblocking(conn, was_nonblocking);
    else
        pgt_disconnect(conn);
    return wait.cancel_count == 0;
}

PGresult *pgt_run_command(PGconn *conn, const char *sql, Microseconds deadline)
{
    Request request = {.sql = sql, .is_simple = true};

    pgt_run_round_trip(conn, &request, 1, deadline);
    return request.result;
}

void pgt_disconnect(PGconn *conn)
{
    if (PQstatus(conn) != CONNECTION_OK)
        return;
    /* libpq can close a connection only by freeing it, but it marks the connection bad at end of file. */
    shutdown(PQsocket(conn), SHUT_RDWR);
    while (PQconsumeInput(conn))
        continue;
}
