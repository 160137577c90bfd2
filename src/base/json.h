/* Additions to json-c: automatic cleanup, and strings that may be nullptr or invalid UTF-8. */
#pragma once

#include <glib.h>
#include <json-c/json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* Returns a new JSON string with invalid UTF-8 replaced, which the caller owns, or JSON null if `text` is
 * nullptr. */
[[nodiscard]] json_object *json_new_text(const char *text);
void json_set_text(json_object *object, const char *key, const char *text);
void json_set_int(json_object *object, const char *key, gint64 number);

/* Each returns a new, empty container, which its parent owns. */
json_object *json_add_array(json_object *object, const char *key);
json_object *json_append_object(json_object *array);

/* Returns the string value of `key`, which `object` owns, or nullptr if it is missing or null. */
const char *json_get_text(json_object *object, const char *key);

/* Appends `value` as compact JSON, followed by a newline. */
void json_append_line(GString *out, json_object *value);
