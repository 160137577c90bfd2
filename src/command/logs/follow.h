/* Implements --follow: keeps reading files as they grow, are renamed, truncated or replaced, and as new
 * files appear in a directory. */
#pragma once

#include "command/logs/log_scan.h"

typedef struct Follower Follower;

/* `scan` and `operands` must outlive the result. */
[[nodiscard]] Follower *follower_new(LogScan *scan, char **operands);

/* Also processes the entries that are still buffered. */
void follower_free(Follower *follower);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Follower, follower_free)

typedef enum : guint8 {
    FOLLOW_IDLE,
    FOLLOW_BUSY,  /* a pipe already has more data */
    FOLLOW_ENDED, /* no more data can arrive: every input is a closed pipe */
} FollowState;

/* Reads the data that arrived since the last call; the first call reads all existing data. It never blocks
 * to wait for more. */
FollowState follower_poll(Follower *follower);
