/* Parses psql's meta-commands (backslash commands). */
#pragma once

#include "scenario/script_reader.h"

/* Parses the meta-command whose backslash precedes source->position, and advances past it. `location` is that
 * of the backslash. Returns false and sets `error` if the command is invalid or unsupported. */
[[nodiscard]] bool meta_command_read(SourceReader *source, SourceLocation location, GError **error);
