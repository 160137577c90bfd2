#include "base/error.h"
#include "base/text.h"
#include "engine/proxy/programs.h"
#include "engine/proxy/proxy.h"
#include "pg/connection/deadline.h"
#include "pg/server/installation.h"

/* Statements that a command sent just before it exited must still be executed. */
static bool is_command_active(const Proxy *proxy, const Process *process)
{
    for (guint i = 0; i < proxy_get_clients(proxy)->len; i++) {
        if (client_has_backend(proxy_get_clients(proxy)->pdata[i]))
            return true;
    }
    return !process->has_exited;
}

/* Returns the exited process, which the proxy owns, or nullptr if it failed. `label` names it in messages. */
static Process *run_command(Proxy *proxy, const char *command, bool keeps_all_output, const char *label,
                            const char *hint, GError **error)
{
    Process *process = proxy_start_process(proxy, SHARED_LISTENER, command, error);

    if (!process)
        return nullptr;
    process->keeps_all_output = keeps_all_output;
    while (is_command_active(proxy, process) &&
           g_get_monotonic_time() < proxy_get_pool(proxy)->options->deadline) {
        if (!proxy_poll_unscheduled(proxy, proxy_get_pool(proxy)->options->deadline, error))
            return nullptr;
    }

    g_autofree char *output_tail = process_get_output_tail(process);

    if (is_command_active(proxy, process))
        error_set(error, TANGLE_ERROR_TIMEOUT, "if the command is only slow, raise --timeout",
                  "timed out after %g s (--timeout) during %s%s", deadline_get_timeout_flag(), label,
                  output_tail);
    else if (process->exit_status != 0)
        error_set(error, TANGLE_ERROR_INPUT, hint, "%s exited with status %d%s", label, process->exit_status,
                  output_tail);
    else
        return process;
    return nullptr;
}

static bool run_pg_dump(Proxy *proxy, const ProgramFlags *flags, GError **error)
{
    g_autoptr(Installation) installation = installation_find(flags->bindir, nullptr);
    g_autofree char *program = g_build_filename(installation ? installation->bindir : "", "pg_dump", nullptr);
    g_autofree char *quoted = g_shell_quote(program);
    g_autofree char *command = g_strconcat(quoted, " --no-owner --encoding=UTF8", nullptr);
    Process *process =
        run_command(proxy, command, true, "--save: pg_dump",
                    "install a pg_dump that is no older than the server, or leave out --save", error);

    if (process)
        g_string_assign(flags->dump, process->output->str);
    return process != nullptr;
}

bool programs_set_up(const SandboxOptions *options, const char *database, GError **error)
{
    const ProgramFlags *flags = options->context;
    g_autoptr(Proxy) proxy = proxy_new((ServerPool){options, .database = database}, error);

    for (char **command = flags->setup_commands; proxy && command && *command; command++) {
        g_autofree char *abbreviated = text_to_single_line(*command, 100);
        g_autofree char *label = g_strdup_printf("--setup-command '%s'", abbreviated);

        if (!run_command(proxy, *command, false, label,
                         "it runs before any --setup file, and finds the database through DATABASE_URL, "
                         "JDBC_DATABASE_URL or the PG variables",
                         error))
            return false;
    }
    return proxy && (!flags->dump || run_pg_dump(proxy, flags, error));
}
