#include "pg/server/process_tree.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns the next pid in `proc_directory`, or 0 at its end. */
static pid_t read_next_pid(GDir *proc_directory)
{
    for (const char *name; proc_directory && (name = g_dir_read_name(proc_directory));) {
        if (g_ascii_isdigit(*name))
            return (pid_t)strtol(name, nullptr, 10);
    }
    return 0;
}

pid_t process_tree_get_parent(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *line = nullptr;
    const char *name_end = g_file_get_contents(path, &line, nullptr, nullptr) ? strrchr(line, ')') : nullptr;

    /* The line reads "PID (NAME) STATE PARENT ...". */
    return name_end ? (pid_t)strtol(name_end + strlen(") S "), nullptr, 10) : 0;
}

void process_tree_kill_children(void)
{
    g_autoptr(GDir) proc_directory = g_dir_open("/proc", 0, nullptr);

    for (pid_t pid; (pid = read_next_pid(proc_directory));) {
        if (process_tree_get_parent(pid) == getpid())
            kill(pid, SIGKILL);
    }
}

bool process_tree_kill_tagged(const char *assignment)
{
    g_autoptr(GDir) proc_directory = g_dir_open("/proc", 0, nullptr);
    bool has_killed = false;

    for (pid_t pid; (pid = read_next_pid(proc_directory));) {
        g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid);
        g_autofree char *environment = nullptr;
        gsize size = 0;

        if (g_file_get_contents(path, &environment, &size, nullptr) &&
            memmem(environment, size, assignment, strlen(assignment) + 1))
            has_killed |= kill(pid, SIGKILL) == 0;
    }
    return has_killed;
}
