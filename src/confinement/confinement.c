#include "confinement/confinement.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "confinement/filter.h"
#include "confinement/policy.h"

/* A function to call on the confined thread; nullptr ends the thread. */
typedef struct {
    void (*function)(void *context);
    void *context;
} Task;

struct Confinement {
    GThread *confined_thread;
    GMutex task_lock; /* admits one task at a time */
    GAsyncQueue *tasks;
    GAsyncQueue *finished_tasks;

    GThread *supervisor_thread;
    int listener_fd;              /* receives the suspended calls; else a negated errno value */
    int stop_fd;                  /* an eventfd that ends the supervisor */
    int denial_fd;                /* an eventfd, signalled when `first_denial` is set */
    atomic_uint activity_counter; /* odd while the supervisor handles a call */
    GError *_Atomic first_denial;

    GMutex policy_lock; /* protects the members below */
    AllowList *allow_list;
    Policy *policy;
    DenialHandler *denial_handler;
    void *denial_context;
};

static char *get_program_name(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", pid);
    g_autofree char *arguments = nullptr;

    /* Only the first word: the arguments may hold a password. */
    if (!g_file_get_contents(path, &arguments, nullptr, nullptr) || !*arguments)
        return g_strdup_printf("process %d", pid);
    return g_path_get_basename(g_strdelimit(arguments, " ", '\0'));
}

static GError *describe_denial(pid_t pid, const Decision *decision)
{
    g_autofree char *program = get_program_name(pid);
    GError *error = nullptr;

    if (!decision->destination) {
        error_set(&error, TANGLE_ERROR_INPUT,
                  "pgtangle must be able to read a program's memory to confine it; see \"Confinement\" in "
                  "docs/programs.md",
                  "refused a socket operation of %s, whose destination is unknown: %s", program,
                  decision->cause);
        return error;
    }

    g_autofree char *hint = g_strdup_printf(
        "for the database, make the program use DATABASE_URL or the PG variables; %sto let programs reach "
        "it in every run, add --allow-connect %s",
        decision->has_listener ? "for --service, stop that process or choose another port; " : "",
        decision->destination);
    const char *cause = decision->cause          ? decision->cause
                        : decision->has_listener ? "the address is in use by a process that this check did "
                                                   "not start"
                                                 : "the address is outside this check";

    error_set(&error, TANGLE_ERROR_INPUT, hint, "refused a connection from %s to %s: %s", program,
              decision->destination, cause);
    return error;
}

static void report_denial(Confinement *confinement, pid_t pid, const Decision *decision)
{
    if (confinement->denial_handler) {
        confinement->denial_handler(confinement->denial_context, pid, decision->destination);
    } else if (!confinement->first_denial) {
        confinement->first_denial = describe_denial(pid, decision);
        eventfd_write(confinement->denial_fd, 1);
    }
}

static void handle_call(Confinement *confinement)
{
    struct seccomp_notif notification = {};

    if (ioctl(confinement->listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &notification) != 0)
        return;

    g_auto(SocketCall) call = socket_call_read(&notification);

    /* The process may have been killed while it was read. */
    if (TEMP_FAILURE_RETRY(ioctl(confinement->listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &notification.id)))
        return;

    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&confinement->policy_lock);
    g_auto(Decision) decision = policy_decide(confinement->policy, &call);
    struct seccomp_notif_resp response = {.id = notification.id,
                                          .error = -decision.error_number,
                                          .flags =
                                              decision.error_number ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};

    if (decision.is_denial)
        report_denial(confinement, (pid_t)notification.pid, &decision);
    TEMP_FAILURE_RETRY(ioctl(confinement->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static void *run_supervisor(void *data)
{
    Confinement *confinement = data;
    struct pollfd events[] = {{.fd = confinement->stop_fd, .events = POLLIN},
                              {.fd = confinement->listener_fd, .events = POLLIN}};

    while (!events[0].revents) {
        if (poll(events, G_N_ELEMENTS(events), -1) > 0 && events[1].revents & POLLIN) {
            confinement->activity_counter++;
            handle_call(confinement);
            confinement->activity_counter++;
        }
    }
    return nullptr;
}

static void *run_tasks(void *data)
{
    Confinement *confinement = data;

    for (Task *task; (task = g_async_queue_pop(confinement->tasks))->function;) {
        task->function(task->context);
        g_async_queue_push(confinement->finished_tasks, task);
    }
    return nullptr;
}

void confinement_run(Confinement *confinement, void (*spawn)(void *context), void *context)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&confinement->task_lock);
    Task task = {spawn, context};

    g_assert(spawn);
    g_async_queue_push(confinement->tasks, &task);
    g_async_queue_pop(confinement->finished_tasks);
}

static void install_filter(void *confinement)
{
    ((Confinement *)confinement)->listener_fd = filter_install();
}

Confinement *confinement_new(const char *const *allowed_destinations, GError **error)
{
    AllowList *allow_list = allow_list_new(allowed_destinations, error);

    if (!allow_list)
        return nullptr;

    g_autoptr(Confinement) confinement = g_new0(Confinement, 1);

    confinement->allow_list = allow_list;
    confinement->policy = policy_new(allow_list);
    g_mutex_init(&confinement->task_lock);
    g_mutex_init(&confinement->policy_lock);
    confinement->tasks = g_async_queue_new();
    confinement->finished_tasks = g_async_queue_new();
    confinement->confined_thread = g_thread_new("confined", run_tasks, confinement);
    confinement->listener_fd = -EBADF;
    confinement->stop_fd = eventfd(0, EFD_CLOEXEC);
    confinement->denial_fd = eventfd(0, EFD_CLOEXEC);
    if (confinement->stop_fd < 0 || confinement->denial_fd < 0) {
        error_set(error, TANGLE_ERROR_SERVER, "see the limits that \"ulimit -a\" shows",
                  "could not create an eventfd: %s", g_strerror(errno));
        return nullptr;
    }
    confinement_run(confinement, install_filter, confinement);
    if (confinement->listener_fd < 0) {
        error_set(error, TANGLE_ERROR_SERVER,
                  "this needs seccomp user notification: Linux 5.5 or later, outside any sandbox that blocks "
                  "it or uses it already",
                  "refusing to start processes that could reach other servers: could not install a seccomp "
                  "filter: %s",
                  g_strerror(-confinement->listener_fd));
        return nullptr;
    }
    confinement->supervisor_thread = g_thread_new("supervisor", run_supervisor, confinement);
    return g_steal_pointer(&confinement);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

void confinement_free(Confinement *confinement)
{
    Task stop_task = {};

    if (!confinement)
        return;
    if (confinement->supervisor_thread) {
        eventfd_write(confinement->stop_fd, 1);
        g_thread_join(confinement->supervisor_thread);
    }
    close_if_open(confinement->listener_fd);
    close_if_open(confinement->stop_fd);
    close_if_open(confinement->denial_fd);
    g_async_queue_push(confinement->tasks, &stop_task);
    g_thread_join(confinement->confined_thread);
    g_async_queue_unref(confinement->tasks);
    g_async_queue_unref(confinement->finished_tasks);
    g_mutex_clear(&confinement->task_lock);
    g_mutex_clear(&confinement->policy_lock);
    policy_free(confinement->policy);
    allow_list_free(confinement->allow_list);
    if (confinement->first_denial)
        g_error_free(confinement->first_denial);
    g_free(confinement);
}

void confinement_allow_loopback_port(Confinement *confinement, int port)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&confinement->policy_lock);

    allow_list_add_address(confinement->allow_list,
                           address_from_host(AF_INET, &(struct in_addr){htonl(INADDR_LOOPBACK)}, port));
}

bool confinement_check(Confinement *confinement, GError **error)
{
    const GError *denial = confinement->first_denial;

    if (denial)
        g_propagate_error(error, g_error_copy(denial));
    return !denial;
}

int confinement_get_denial_fd(const Confinement *confinement)
{
    return confinement->denial_fd;
}

unsigned confinement_get_activity_counter(const Confinement *confinement)
{
    return confinement->activity_counter;
}

bool confinement_is_idle_since(const Confinement *confinement, unsigned activity_counter)
{
    struct pollfd pending_call = {.fd = confinement->listener_fd, .events = POLLIN};

    return activity_counter % 2 == 0 && poll(&pending_call, 1, 0) == 0 &&
           confinement->activity_counter == activity_counter;
}

void confinement_disable_strict_mode(Confinement *confinement)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&confinement->policy_lock);

    policy_set_strict_mode(confinement->policy, false);
}

void confinement_enable_strict_mode(Confinement *confinement, DenialHandler *handler, void *context)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&confinement->policy_lock);

    policy_set_strict_mode(confinement->policy, true);
    confinement->denial_handler = handler;
    confinement->denial_context = context;
}
