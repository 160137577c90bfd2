#include "pg/connection/deadline.h"

#include <errno.h>
#include <poll.h>

#include "base/error.h"

static double timeout_flag_seconds;

void deadline_set_timeout_flag(double seconds)
{
    timeout_flag_seconds = seconds;
}

double deadline_get_timeout_flag(void)
{
    return timeout_flag_seconds;
}

bool deadline_fail_timeout(GError **error)
{
    return deadline_fail_after(timeout_flag_seconds, error);
}

bool deadline_fail_after(double timeout_seconds, GError **error)
{
    bool is_flag_value = timeout_seconds == timeout_flag_seconds;

    return error_set(error, TANGLE_ERROR_TIMEOUT,
                     is_flag_value ? "raise --timeout"
                                   : "check whether the server is overloaded or unreachable",
                     "timed out after %g s%s while waiting for the server", timeout_seconds,
                     is_flag_value ? " (--timeout)" : "");
}

/* Returns the result of ppoll(). */
static int poll_until(struct pollfd *descriptors, int descriptor_count, gint64 deadline)
{
    gint64 remaining_us = MAX(0, deadline - g_get_monotonic_time());
    struct timespec timeout = {remaining_us / G_USEC_PER_SEC, remaining_us % G_USEC_PER_SEC * 1000};

    return ppoll(descriptors, descriptor_count, &timeout, nullptr);
}

bool sockets_wait_for_input(const int *sockets, int socket_count, gint64 deadline)
{
    g_assert(socket_count >= 0);

    struct pollfd *descriptors = g_newa(struct pollfd, socket_count + 1);

    for (int i = 0; i < socket_count; i++)
        descriptors[i] = (struct pollfd){.fd = sockets[i], .events = POLLIN};
    return poll_until(descriptors, socket_count, deadline) != 0;
}

bool socket_wait_for_events(int socket, short events, gint64 deadline)
{
    struct pollfd descriptor = {.fd = socket, .events = events};
    int ready_count;

    do {
        ready_count = poll_until(&descriptor, 1, deadline);
    } while (ready_count < 0 && errno == EINTR);
    return ready_count != 0;
}

InputStatus connection_wait_for_input(PGconn *connection, gint64 deadline)
{
    while (PQisBusy(connection)) {
        if (PQstatus(connection) == CONNECTION_BAD)
            return INPUT_CONNECTION_LOST;
        /* The clock is checked too, because an endless stream of notices keeps the socket readable. */
        if (g_get_monotonic_time() > deadline ||
            !socket_wait_for_events(PQsocket(connection), POLLIN, deadline))
            return INPUT_TIMED_OUT;
        if (!PQconsumeInput(connection))
            return INPUT_CONNECTION_LOST;
    }
    return INPUT_READY;
}
