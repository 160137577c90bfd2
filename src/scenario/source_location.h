/* A file and line in a scenario. */
#pragma once

#include <glib.h>

typedef struct {
    const char *file; /* lives as long as the scenario */
    int line;         /* 0 for text from the command line */
} SourceLocation;

/* Returns "file:line", or only the file for line 0. The caller owns the result. */
[[nodiscard]] char *source_location_format(SourceLocation location);

/* Sets `error` to an input error at `location`, sanitized for a terminal. Always returns false. */
bool error_set_at_location(GError **error, SourceLocation location, const char *hint, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Returns the location of `to`, given the `location` of `from`, which precedes it in the same text. */
SourceLocation source_location_advance(SourceLocation location, const char *from, const char *to);
