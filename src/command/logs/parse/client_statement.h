/* Determines which statement a client's error belongs to. The server sends none with the error, but the
 * surrounding text often contains it. */
#pragma once

#include "command/logs/parse/entry.h"

/* Sets FIELD_NEARBY_STATEMENT to the nearest statement, before or after the error, that its CONTEXT does not
 * contradict, if there is one. */
void client_statement_attach(LogEntry *entry);
