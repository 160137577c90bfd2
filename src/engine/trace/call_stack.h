/* The application's frames at a statement of a program, as the hooks report them. */
#pragma once

#include <glib.h>

/* The strings are interned, and safe to print. */
typedef struct {
    const char *file; /* relative to the working directory, if it is inside it */
    int line;
    const char *function;
} SourceFrame;

typedef struct {
    int frame_count;      /* at least 1 */
    SourceFrame frames[]; /* innermost first */
} CallStack;

/* Returns the stack for `size` bytes of NUL-terminated strings, three for each frame: the file's absolute
 * path, the line and the function. Returns nullptr if there is no frame. Equal bytes give the same pointer,
 * which is valid until the process ends. May be called from several threads. */
const CallStack *call_stack_intern(const char *fields, gsize size);

bool source_frame_equal(const SourceFrame *frame, const SourceFrame *other);
