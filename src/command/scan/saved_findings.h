/* --save-directory: writes each finding as a scenario that reproduces it without the application. */
#pragma once

#include "command/scan/scan_result.h"

/* Creates `directory` if it is missing, and fails if no file can be written there. */
[[nodiscard]] bool saved_findings_prepare_directory(const char *directory, GError **error);

/* Writes the confirmed findings that are not accepted, and sets their `saved_path`. A finding that cannot be
 * saved gets a note. */
void saved_findings_write(const char *directory, const ServerOptions *server, ScanResult *result);
