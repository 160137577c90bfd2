/* libpq applies connect_timeout only in its blocking functions, which a deadline cannot interrupt, and its
 * polling functions have no call that advances to the next host. So when an address times out, pgt_reconnect
 * starts again from the first host and makes the attempt on that address fail at once, in a way after which
 * libpq tries the next one. */
#include "connect.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "round_trip.h"

constexpr Microseconds DEFAULT_ADDRESS_TIMEOUT = 5 * SECOND;
constexpr int MAX_SKIPPED_ADDRESSES = 32;
constexpr int MAX_CONNECTION_OPTIONS = 128; /* libpq 18 has 50 */

typedef struct {
    char text[384];
} Address;

typedef struct {
    PGconn *conn;
    Microseconds deadline;
    Microseconds address_timeout;
    int host_count;
    Address skipped[MAX_SKIPPED_ADDRESSES]; /* the addresses that have timed out */
    int skipped_count;
} Reconnect;

static bool is_in_progress(PostgresPollingStatusType status)
{
    return status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING;
}

static bool wait_until_pollable(const PGconn *conn, PostgresPollingStatusType status, Microseconds deadline)
{
    return pgt_wait_for_socket(PQsocket(conn), status == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline);
}

static int count_list_items(const char *list)
{
    int count = 1;

    for (; *list; list++)
        count += *list == ',';
    return count;
}

/* Sets `address_timeout` and `host_count` from the connection's options. */
static void read_connection_options(Reconnect *reconnect)
{
    PQconninfoOption *options = PQconninfo(reconnect->conn);

    reconnect->address_timeout = DEFAULT_ADDRESS_TIMEOUT;
    reconnect->host_count = 1;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (!option->val)
            continue;
        if (strcmp(option->keyword, "host") == 0 || strcmp(option->keyword, "hostaddr") == 0) {
            reconnect->host_count = MAX(reconnect->host_count, count_list_items(option->val));
        } else if (strcmp(option->keyword, "connect_timeout") == 0) {
            int seconds = (int)strtol(option->val, nullptr, 10);

            if (seconds > 0)
                reconnect->address_timeout = seconds * SECOND;
        }
    }
    PQconninfoFree(options);
}

static Address get_current_address(const PGconn *conn)
{
    Address address;

    snprintf(address.text, sizeof address.text, "%s %s %s", PQport(conn), PQhostaddr(conn), PQhost(conn));
    return address;
}

static bool is_skipped(const Reconnect *reconnect, const Address *address)
{
    for (int i = 0; i < reconnect->skipped_count; i++)
        if (strcmp(reconnect->skipped[i].text, address->text) == 0)
            return true;
    return false;
}

/* An address gets at most an equal share of the remaining time, so that every host is tried by the deadline.
 */
static Microseconds get_address_deadline(const Reconnect *reconnect)
{
    Microseconds now = pgt_get_time();
    Microseconds share =
        (reconnect->deadline - now) / MAX(reconnect->host_count - reconnect->skipped_count, 1);

    return now + MIN(share, reconnect->address_timeout);
}

/* Makes libpq abandon the address whose socket it has just opened, by replacing that socket with one end of a
 * socket pair. libpq tries the next address after two kinds of failure:
 * - CONNECTION_STARTED (TCP): a pending socket error, which closing a peer that has unread data causes.
 * - CONNECTION_MADE (a Unix socket, which connects synchronously and has no TLS): the error 57P03 in response
 * to the startup packet. */
static PostgresPollingStatusType skip_current_address(PGconn *conn)
{
    /* An ErrorResponse message. The string's terminator ends its field list. */
    static const char cannot_connect_now[] = "E\0\0\0\x24"
                                             "SFATAL\0"
                                             "C57P03\0"
                                             "Mtimeout expired\0";
    static_assert(sizeof cannot_connect_now == 1 + 0x24);
    bool is_tcp = PQstatus(conn) == CONNECTION_STARTED;
    int socket_pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, socket_pair) != 0)
        return PGRES_POLLING_FAILED;
    bool is_replaced =
        write(socket_pair[is_tcp ? 0 : 1], cannot_connect_now, sizeof cannot_connect_now) > 0 &&
        dup3(socket_pair[0], PQsocket(conn), O_CLOEXEC) >= 0;
    close(socket_pair[0]);
    if (is_tcp)
        close(socket_pair[1]);
    PostgresPollingStatusType status = is_replaced ? PQresetPoll(conn) : PGRES_POLLING_FAILED;
    if (!is_tcp)
        close(socket_pair[1]);
    return status;
}

/* Runs one pass over the addresses. Returns a status that is still in progress if an address timed out. */
static PostgresPollingStatusType try_addresses(Reconnect *reconnect)
{
    PGconn *conn = reconnect->conn;
    PostgresPollingStatusType status = PQresetStart(conn) ? PGRES_POLLING_WRITING : PGRES_POLLING_FAILED;
    Address previous_address = {};
    Microseconds address_deadline = 0;

    while (is_in_progress(status)) {
        Address address = get_current_address(conn);
        bool is_new_socket = PQstatus(conn) == CONNECTION_STARTED || PQstatus(conn) == CONNECTION_MADE;

        if (strcmp(address.text, previous_address.text) != 0)
            address_deadline = get_address_deadline(reconnect);
        previous_address = address;
        if (is_new_socket && is_skipped(reconnect, &address))
            status = skip_current_address(conn);
        else if (wait_until_pollable(conn, status, address_deadline))
            status = PQresetPoll(conn);
        else
            break;
    }
    return status;
}

bool pgt_reconnect(PGconn *conn, Microseconds deadline)
{
    Reconnect reconnect = {.conn = conn, .deadline = deadline};

    read_connection_options(&reconnect);
    for (;;) {
        PostgresPollingStatusType status = try_addresses(&reconnect);

        if (!is_in_progress(status) || pgt_get_time() >= deadline ||
            reconnect.skipped_count == MAX_SKIPPED_ADDRESSES)
            return status == PGRES_POLLING_OK;
        reconnect.skipped[reconnect.skipped_count++] = get_current_address(conn);
    }
}

PGconn *pgt_open_secondary_connection(PGconn *conn, Microseconds deadline)
{
    const char *keywords[MAX_CONNECTION_OPTIONS + 1] = {"host", "hostaddr", "port", "password"};
    const char *values[MAX_CONNECTION_OPTIONS + 1] = {PQhost(conn), PQhostaddr(conn), PQport(conn),
                                                      PQpass(conn)};
    int count = 4;
    PQconninfoOption *options = PQconninfo(conn);

    if (!options)
        return nullptr;
    for (const PQconninfoOption *option = options; option->keyword && count < MAX_CONNECTION_OPTIONS;
         option++) {
        /* These options may be lists. The item in use is set above. */
        if (strncmp(option->keyword, "host", 4) == 0 || strcmp(option->keyword, "port") == 0)
            continue;
        keywords[count] = option->keyword;
        values[count++] = option->val;
    }
    PGconn *secondary = PQconnectStartParams(keywords, values, false);
    PostgresPollingStatusType status =
        PQstatus(secondary) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;

    PQconninfoFree(options);
    while (is_in_progress(status) && wait_until_pollable(secondary, status, deadline))
        status = PQconnectPoll(secondary);
    if (status == PGRES_POLLING_OK)
        return secondary;
    PQfinish(secondary);
    return nullptr;
}
