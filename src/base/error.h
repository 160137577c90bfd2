/* Errors for the user. The message is "location: cause", then a line "HINT: next step". */
#pragma once

#include <glib.h>
#include <stdint.h>

#define TANGLE_ERROR (tangle_error_quark())
GQuark tangle_error_quark(void);

typedef enum : uint8_t {
    TANGLE_ERROR_INPUT,   /* invalid usage or an invalid file */
    TANGLE_ERROR_SERVER,  /* the server is unavailable, or the connection was lost */
    TANGLE_ERROR_TIMEOUT, /* a deadline passed */
} TangleErrorCode;

/* Sets `error` to the formatted cause, followed by `hint` unless that is nullptr. Always returns false, so
 * that a caller can write "return error_set(...)". */
bool error_set(GError **error, TangleErrorCode code, const char *hint, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
