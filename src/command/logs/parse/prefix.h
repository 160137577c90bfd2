/* Parses the output of log_line_prefix without knowing its format. Fields that are not recognized stay
 * empty. */
#pragma once

#include "command/logs/parse/entry.h"

/* Returns the pid in brackets, after "pid=" or in a session id; 0 if there is none. */
int prefix_find_pid(Slice prefix);

/* Returns the second number in brackets, which is the pid in "[%l] [%p]"; 0 if there is none. */
int prefix_find_second_pid(Slice prefix);

/* Returns true if `number` occurs on its own in `prefix`, as a bare "%p" would. */
bool prefix_has_number(Slice prefix, int number);

/* Sets the entry's time, application, database, user and virtual transaction from its FIELD_PREFIX. */
void prefix_parse_fields(LogEntry *entry);
