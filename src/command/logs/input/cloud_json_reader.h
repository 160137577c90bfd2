/* Converts a JSON or CSV export from a cloud log service to one JSON record per line. A JSON export may be an
 * array, and may be indented. */
#pragma once

#include "command/logs/input/line_spool.h"

typedef struct CloudExport CloudExport;

/* Returns nullptr unless a file that begins with `start` is such an export. */
[[nodiscard]] CloudExport *cloud_export_new(Slice start);
void cloud_export_free(CloudExport *cloud_export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CloudExport, cloud_export_free)

/* Processes the next bytes of the file, beginning with those that were passed to cloud_export_new(), and
 * appends the complete records to `spool`. */
void cloud_export_convert(CloudExport *cloud_export, Slice bytes, LineSpool *spool);

/* Call this after the last bytes. Returns false and sets `error` if the file is truncated. */
bool cloud_export_finish(CloudExport *cloud_export, LineSpool *spool, GError **error);

/* Returns true if most records so far are older than the one before them. */
bool cloud_export_is_newest_first(const CloudExport *cloud_export);
