/* psql's variables, in SQL and in the arguments of meta-commands. */
#pragma once

#include <glib.h>

/* Returns an empty table of variable names and values. The caller owns it. */
[[nodiscard]] GHashTable *variables_new(void);

/* Copies both strings; a nullptr value unsets the name. */
void variables_set(GHashTable *variables, const char *name, const char *value);

/* Copies every variable of `source`, which may be nullptr. */
void variables_copy_into(GHashTable *variables, GHashTable *source);

bool variables_name_is_valid(const char *name);

/* Returns the length of the :name, :'name', :"name" or :{?name} at `position`, or 0 if there is none. */
size_t variables_get_reference_length(const char *position);

/* Appends `sql` with its variable references expanded. As in psql, a reference to an unset variable stays,
 * and the value of a plain :name is expanded recursively. Returns false if a nesting or size limit is
 * exceeded. */
bool variables_expand(GHashTable *variables, const char *sql, GString *out);

typedef struct {
    GPtrArray *values; /* char * */
    const char *end;   /* the line's end, or the backslash that follows the arguments */
    bool has_reference;
    bool has_backtick;
    bool is_unclosed; /* the line ended inside quotes */
} Arguments;

/* Reads a meta-command's arguments from `position`. `variables` may be nullptr. */
Arguments variables_read_arguments(GHashTable *variables, const char *position);
void arguments_clear(Arguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)

/* Parses a boolean as psql does: true, yes, on, 1, their opposites, and their prefixes. Returns false, and
 * leaves `value` unchanged, for any other text. */
bool variables_parse_boolean(const char *text, bool *value);
