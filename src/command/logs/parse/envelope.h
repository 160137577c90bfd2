/* Strips the envelope that Docker Compose, Kubernetes, syslog or Heroku puts around a server's line. */
#pragma once

#include "command/logs/parse/entry.h"

typedef struct {
    Slice raw;      /* including the envelope, which may have a time and a pid */
    Slice text;     /* as the server wrote it */
    guint64 stream; /* a hash of the container or process that the envelope names, or 0. Lines of different
                       streams may be interleaved */
    bool is_continuation; /* syslog numbers the parts of one message, and this is not the first */
    bool is_partial;      /* the container runtime split it; the stream's next line continues it */
    Position position;
} LogLine;

LogLine envelope_unwrap(Slice raw, Position position);

/* Returns `line` without the color escape sequences of grep or Docker Compose, or nullptr if it has no escape
 * character. The caller owns it. */
[[nodiscard]] GString *envelope_strip_colors(Slice line);

/* Prefilter needles that match the partial lines of a container runtime. */
#define ENVELOPE_NEEDLES "err P ", "out P "
