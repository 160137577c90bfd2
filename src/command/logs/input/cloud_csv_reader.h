/* Converts a log service's CSV export, in which one column has the server's lines, to equivalent JSON
 * records. */
#pragma once

#include "command/logs/input/slice.h"

typedef struct CloudCsvReader CloudCsvReader;

/* Returns nullptr unless `start`, the beginning of the file, has a header with a text and a time column. */
[[nodiscard]] CloudCsvReader *cloud_csv_reader_new(Slice start);
void cloud_csv_reader_free(CloudCsvReader *reader);

/* Consumes the file's next `bytes`, up to the end of a row. If that completes a row with text, appends it to
 * `output` as a JSON object and returns true. */
bool cloud_csv_reader_consume_row(CloudCsvReader *reader, Slice *bytes, GString *output);

/* Returns true if the bytes so far end inside a quoted field. */
bool cloud_csv_reader_is_truncated(const CloudCsvReader *reader);
