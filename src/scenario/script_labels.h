/* Compares the scripts of actors, and finds actor labels: variables that a script uses only as inserted
 * values. */
#pragma once

#include "scenario/script.h"

/* Returns true if the scripts have the same statements and meta-commands. Either may be nullptr. */
bool script_equals(const Script *first, const Script *second);

/* One use of an actor label: the variable is one whole value of INSERT INTO table [(columns)] VALUES (values)
 * [RETURNING names]. */
typedef struct {
    int statement_index;
    char *table;          /* as written */
    char *column;         /* nullptr without a list of columns */
    int position;         /* among the values, from 1 */
    char *returned_names; /* separated by commas */
    bool is_quoted;       /* :'name', as opposed to :name */
} ActorLabelUse;

/* Returns each ActorLabelUse of `variable`, or nullptr if the script may use it in any other way. The caller
 * owns the array. */
[[nodiscard]] GArray *script_find_actor_label_uses(const Script *script, const char *variable);
