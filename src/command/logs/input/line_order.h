/* Detects a log that is newest first, as "journalctl -r" and the consoles of log services write it, and which
 * of its lines were kept together when it was reversed. */
#pragma once

#include "command/logs/input/slice.h"

typedef struct {
    bool is_csv;
    bool keeps_continuations; /* the continuation lines of a message still follow its first line */
    bool keeps_fields;        /* DETAIL, STATEMENT and the like still follow their message */
} LineGrouping;

/* Returns true if the times of `lines`, the start of a log, mostly decrease. */
bool line_order_is_newest_first(Slice lines);

/* `lines` is a whole log that is newest first. */
LineGrouping line_order_detect_grouping(Slice lines);

/* A ContinuationTest, whose `data` is a LineGrouping. */
bool line_order_is_continuation(Slice line, const void *data);
