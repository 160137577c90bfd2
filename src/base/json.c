#include "base/json.h"

json_object *json_new_text(const char *text)
{
    if (!text)
        return nullptr;
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_object_new_string(valid);
}

void json_set_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, json_new_text(text));
}

void json_set_int(json_object *object, const char *key, gint64 number)
{
    json_object_object_add(object, key, json_object_new_int64(number));
}

const char *json_get_text(json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

void json_append_line(GString *out, json_object *value)
{
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;

    g_string_append(out, json_object_to_json_string_ext(value, flags));
    g_string_append_c(out, '\n');
}

json_object *json_add_array(json_object *object, const char *key)
{
    json_object *array = json_object_new_array();

    json_object_object_add(object, key, array);
    return array;
}

json_object *json_append_object(json_object *array)
{
    json_object *object = json_object_new_object();

    json_object_array_add(array, object);
    return object;
}
