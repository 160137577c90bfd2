/* A progress line that is rewritten in place, if stderr is a terminal. All functions are thread-safe. */
#pragma once

#include <glib.h>

/* Updates the line. Calls are rate-limited, so that it does not flicker or appear for a short job. `title`
 * is the scenario's title, or nullptr for programs without one. `detail` may be nullptr. */
void progress_show(const char *title, int run_count, int finding_count, const char *detail);

/* Clears the line and blocks updates until the same thread calls progress_resume. */
void progress_suspend(void);
void progress_resume(void);
