#include <locale.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/resource.h"
#include "command/commands.h"

constexpr int MMAP_THRESHOLD_BYTES = 1024 * 1024;

static const struct {
    const char *name;
    CommandMain *run;
    const char *summary;
} commands[] = {
    {"scan", scan_main, "Run a test suite; report the deadlocks and races of the application"},
    {"check", check_main, "Search the schedules of a scenario; report deadlocks and races"},
    {"fix", fix_main, "Print a scenario with the narrowest change that makes it pass"},
    {"replay", replay_main, "Run one schedule and show it step by step"},
    {"spec", spec_main, "Run a .spec file and print what isolationtester prints"},
    {"stress", stress_main, "Run the actors under load; count aborts, retries and latency"},
    {"logs", logs_main, "Group and explain the deadlocks and lock waits in logs or pasted text"},
    {"locks", locks_main, "Show who blocks whom now, and what to do"},
    {"metrics", metrics_main, "Serve lock waits and deadlock counts to Prometheus"},
    {"doctor", doctor_main, "Review a server's lock settings and counters"},
    {nullptr, nullptr, nullptr},
};

static void print_usage(FILE *stream)
{
    fputs("pgtangle finds, explains and prevents PostgreSQL deadlocks and races.\n\n"
          "Usage: pgtangle COMMAND [OPTION...]\n\n",
          stream);
    for (int i = 0; commands[i].name; i++)
        fprintf(stream, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fprintf(stream, "\n%s", resource_get_text("help/main.txt"));
}

static ExitStatus run_command(char **argv)
{
    g_autoptr(GError) error = nullptr;

    if (!argv[0]) {
        print_usage(stderr);
        return EXIT_BAD_INPUT;
    }
    if (g_strv_contains((const char *const[]){"--help", "-h", "help", nullptr}, argv[0])) {
        print_usage(stdout);
        return EXIT_NOTHING_FOUND;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("pgtangle " PGTANGLE_VERSION);
        return EXIT_NOTHING_FOUND;
    }
    for (int i = 0; commands[i].name; i++) {
        if (strcmp(argv[0], commands[i].name) == 0) {
            g_auto(GStrv) arguments = g_strdupv(argv);

            return commands[i].run(&arguments);
        }
    }
    error_set(&error, TANGLE_ERROR_INPUT, "see \"pgtangle --help\"", "unknown command \"%s\"", argv[0]);
    return command_fail(error);
}

int main([[maybe_unused]] int argc, char **argv)
{
    /* Only LC_CTYPE: numbers and messages must not depend on the locale. */
    setlocale(LC_CTYPE, "");
    /* By default this threshold rises with each large block that is freed, and such blocks then stay
     * resident. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);

    ExitStatus status = run_command(argv + 1);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("pgtangle: could not write the output to stdout\nHINT: is the disk full?\n", stderr);
        return EXIT_BAD_INPUT;
    }
    return status;
}
