#include "pg/server/client_program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/connection/canceller.h"
#include "pg/connection/deadline.h"

constexpr int MAX_MESSAGE_BYTES = 1000;

static GStrv build_environment(const ClientProgram *program)
{
    GStrv environment = g_get_environ();
    g_auto(GStrv) names = g_listenv();

    for (char **name = names; program->is_isolated && *name; name++) {
        if (g_str_has_prefix(*name, "PG"))
            environment = g_environ_unsetenv(environment, *name);
    }
    return program->password ? g_environ_setenv(environment, "PGPASSWORD", program->password, true)
                             : environment;
}

static void request_signal_at_parent_exit(void *)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

/* Returns a descriptor that has its own offset, so that several programs can read one file at once. */
static int reopen_for_reading(int fd)
{
    g_autofree char *path = fd < 0 ? g_strdup("/dev/null") : g_strdup_printf("/proc/self/fd/%d", fd);

    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Reaps the process. Returns false if it had to be terminated at `deadline`. */
static bool wait_for_exit(pid_t pid, gint64 deadline, int *wait_status)
{
    int process_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    bool has_exited = process_fd < 0 || socket_wait_for_events(process_fd, POLLIN, deadline);

    if (!has_exited) {
        /* On SIGTERM pg_dump cancels its statement, which may be waiting for a lock on the user's server. */
        kill(pid, SIGTERM);
        if (!socket_wait_for_events(process_fd, POLLIN, g_get_monotonic_time() + CANCEL_ON_CLOSE_TIMEOUT_US))
            kill(pid, SIGKILL);
    }
    while (waitpid(pid, wait_status, 0) < 0 && errno == EINTR)
        continue;
    if (process_fd >= 0)
        close(process_fd);
    return has_exited;
}

/* `fds` are the standard input, output and error. */
static bool run_with_files(const ClientProgram *program, const int fds[3], const char *hint, GError **error)
{
    g_auto(GStrv) environment = build_environment(program);
    g_autoptr(GError) spawn_error = nullptr;
    char message[MAX_MESSAGE_BYTES + 1] = "";
    int wait_status = -1;
    struct sigaction action;
    GPid pid;

    if (fds[0] < 0 || fds[1] < 0 || fds[2] < 0)
        return error_set(error, TANGLE_ERROR_SERVER, "raise the limit on open files, or lower --jobs",
                         "could not create the files of %s: %s", program->argv[0], g_strerror(errno));
    /* An inherited SIG_IGN would discard the exit status. */
    if (sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);
    if (!g_spawn_async_with_fds(nullptr, (char **)program->argv, environment, G_SPAWN_DO_NOT_REAP_CHILD,
                                request_signal_at_parent_exit, nullptr, &pid, fds[0], fds[1], fds[2],
                                &spawn_error))
        return error_set(error, TANGLE_ERROR_SERVER, "install PostgreSQL's client programs", "%s",
                         spawn_error->message);
    if (!wait_for_exit(pid, program->deadline, &wait_status))
        return error_set(error, TANGLE_ERROR_TIMEOUT, "raise --timeout, or use a smaller database",
                         "timed out after %g s (--timeout) during %s", deadline_get_timeout_flag(),
                         program->argv[0]);
    if (wait_status == 0)
        return true;
    if (pread(fds[2], message, MAX_MESSAGE_BYTES, 0) <= 0)
        g_snprintf(message, sizeof message, "%s ended with wait status %d", program->argv[0], wait_status);
    return error_set(error, TANGLE_ERROR_SERVER, hint, "%s", g_strchomp(message));
}

int client_program_run(const ClientProgram *program, const char *hint, GError **error)
{
    int fds[] = {reopen_for_reading(program->input_fd), memfd_create("output", MFD_CLOEXEC),
                 memfd_create("errors", MFD_CLOEXEC)};
    int output_fd = run_with_files(program, fds, hint, error) ? fds[1] : -1;

    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        if (fds[i] >= 0 && fds[i] != output_fd)
            close(fds[i]);
    }
    return output_fd;
}
