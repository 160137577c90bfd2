/* Reads a statement's source location from the tags in its comments: sqlcommenter's key='value', and the
 * key:value of Rails and marginalia. */
#pragma once

#include "scenario/source_location.h"

/* Returns the tagged file and line. Without those, the file is "controller#action" or the route, with line 0,
 * or else nullptr. The file is an interned string. */
SourceLocation comment_tags_get_location(const char *sql);
