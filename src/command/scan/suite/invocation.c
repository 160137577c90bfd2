#include "command/scan/suite/invocation.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

struct InvocationTable {
    GMutex mutex;
    GHashTable *invocations; /* id -> Invocation */
    guint last_id;
};

Callable *callable_new(int socket, pid_t pid)
{
    Callable *callable = g_atomic_rc_box_new0(Callable);

    callable->socket = socket;
    callable->pid = pid;
    return callable;
}

static void clear_callable(gpointer data)
{
    Callable *callable = data;

    close(callable->socket);
    g_clear_pointer(&callable->parameters, g_bytes_unref);
    g_clear_pointer(&callable->sessions, g_hash_table_unref);
    g_clear_pointer(&callable->recordings, recording_set_unref);
}

void callable_unref(Callable *callable)
{
    g_atomic_rc_box_release_full(callable, clear_callable);
}

void callable_resume_test(const Callable *callable)
{
    static const char line[] = "resume\n";

    send(callable->socket, line, strlen(line), MSG_NOSIGNAL);
}

bool callable_is_alive(const Callable *callable)
{
    /* The hook sends nothing after its registration, so only the end of the connection is readable. */
    return poll(&(struct pollfd){callable->socket, POLLIN, 0}, 1, 0) == 0;
}

bool invocation_is_abandoned(const Invocation *invocation, int timeout_ms)
{
    return invocation->outcome == OUTCOME_PENDING &&
           poll(&(struct pollfd){invocation->result_socket, POLLRDHUP, 0}, 1, timeout_ms) > 0;
}

static void clear_invocation(gpointer data)
{
    Invocation *invocation = data;

    callable_unref(invocation->callable);
    g_free(invocation->proxy_password);
    close(invocation->end_event);
    close(invocation->result_socket);
}

void invocation_unref(Invocation *invocation)
{
    g_atomic_rc_box_release_full(invocation, clear_invocation);
}

InvocationTable *invocation_table_new(void)
{
    InvocationTable *table = g_new0(InvocationTable, 1);

    g_mutex_init(&table->mutex);
    table->invocations =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)invocation_unref);
    return table;
}

void invocation_table_free(InvocationTable *table)
{
    g_hash_table_unref(table->invocations);
    g_mutex_clear(&table->mutex);
    g_free(table);
}

Process *invocation_table_start(InvocationTable *table, Callable *callable, int proxy_port,
                                const char *proxy_password, Confinement *confinement, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->mutex);
    int end_event = eventfd(0, EFD_CLOEXEC);
    int sockets[2];

    if (end_event < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        error_set(error, TANGLE_ERROR_SERVER, "see the limits that \"ulimit -a\" shows",
                  "could not start an operation: %s", g_strerror(errno));
        if (end_event >= 0)
            close(end_event);
        return nullptr;
    }

    Invocation *invocation = g_atomic_rc_box_new(Invocation);
    char *id = g_strdup_printf("%u", ++table->last_id);
    g_autofree char *line = g_strconcat(id, "\n", nullptr);

    *invocation = (Invocation){g_atomic_rc_box_acquire(callable),
                               proxy_port,
                               g_strdup(proxy_password),
                               end_event,
                               sockets[0],
                               OUTCOME_PENDING};
    g_hash_table_insert(table->invocations, id, invocation);
    if (callable_is_alive(callable) && send(callable->socket, line, strlen(line), MSG_NOSIGNAL) > 0)
        return process_attach(sockets[1], callable->pid, confinement);
    g_hash_table_remove(table->invocations, id);
    close(sockets[1]);
    error_set(error, TANGLE_ERROR_INPUT, nullptr, "the process of its test has ended");
    return nullptr;
}

Invocation *invocation_table_find(InvocationTable *table, const char *id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->mutex);
    Invocation *invocation = g_hash_table_lookup(table->invocations, id);

    return invocation ? g_atomic_rc_box_acquire(invocation) : nullptr;
}

void invocation_table_end(InvocationTable *table, const char *id, const char *outcome, const char *rejection)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->mutex);
    Invocation *invocation = g_hash_table_lookup(table->invocations, id);

    if (!invocation)
        return;
    invocation->outcome = strcmp(outcome, "returned") == 0 ? OUTCOME_RETURNED
                          : strcmp(outcome, "raised") == 0 ? OUTCOME_RAISED
                                                           : OUTCOME_FAILED;
    eventfd_write(invocation->end_event, 1);
    process_send_exit(invocation->result_socket, invocation->outcome == OUTCOME_FAILED, rejection);
    g_hash_table_remove(table->invocations, id);
}
