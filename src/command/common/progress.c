#include "command/common/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

constexpr int UPDATE_INTERVAL_US = (G_USEC_PER_SEC / 5);
constexpr int DEFAULT_COLUMNS = 80;
#define CLEAR_LINE "\r\033[K"

/* Global, because a process has only one stderr. */
static GMutex progress_mutex;
static gint64 next_update_time;
static bool is_shown;

void progress_show(const char *title, int run_count, int finding_count, const char *detail)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&progress_mutex);
    gint64 now = g_get_monotonic_time();
    bool is_first = next_update_time == 0;

    if (now < next_update_time)
        return;
    next_update_time = now + UPDATE_INTERVAL_US;
    if (is_first || !isatty(STDERR_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return;

    g_autofree char *name = g_path_get_basename(title ? title : "programs");
    g_autofree char *message = g_strdup_printf(
        "%d run%s, %d finding%s%s%s: %s", run_count, text_get_plural_suffix(run_count), finding_count,
        text_get_plural_suffix(finding_count), detail ? ", " : "", detail ? detail : "", name);
    struct winsize size = {};

    /* A line that wraps cannot be rewritten. */
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);

    g_autofree char *line =
        text_to_single_line(message, (size.ws_col > 1 ? size.ws_col : DEFAULT_COLUMNS) - 1);

    fprintf(stderr, CLEAR_LINE "%s", line);
    is_shown = true;
}

void progress_suspend(void)
{
    g_mutex_lock(&progress_mutex);
    fputs(is_shown ? CLEAR_LINE : "", stderr);
    is_shown = false;
}

void progress_resume(void)
{
    g_mutex_unlock(&progress_mutex);
}
