/* Writes a statement so that it still runs, but with placeholders for the application's values. */
#pragma once

#include "command/logs/report/placeholders.h"

/* Appends `sql` as a statement of a scenario, with single spaces between its tokens. `placeholders` replaces
 * its values, or is nullptr to keep them. Constants that are not application data are kept: booleans, row
 * limits, column positions, type modifiers, object names and the values of the server's own settings. */
void masked_statement_append(GString *output, const char *sql, Placeholders *placeholders);
