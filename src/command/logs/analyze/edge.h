/* Converts a logged lock wait to an edge of the wait graph, and masks its values. */
#pragma once

#include "command/logs/analyze/names.h"
#include "command/logs/parse/message.h"

/* Fills in `edge` from the lock, its CONTEXT and the waiter's query, which must already be set. `names`
 * may be nullptr. */
void edge_describe(WaitEdge *edge, const LoggedLock *lock, Slice context, RelationNames *names);

typedef enum : guint8 {
    MASK_ALL_VALUES,
    MASK_PASSWORDS, /* for --values */
} MaskScope;

/* Masks the application's values in the edge's own members, but not in its nodes. */
void edge_mask(WaitEdge *edge, MaskScope scope);

/* Replaces *sql, which may be nullptr, with its masked form. */
void edge_mask_sql(char **sql, MaskScope scope);
