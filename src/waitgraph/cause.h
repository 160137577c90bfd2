/* Classifies the cause of a deadlock from its cycle. A cycle is a GPtrArray of WaitEdge in which each edge's
 * holder is the next edge's waiter. */
#pragma once

#include "waitgraph/wait_graph.h"

typedef enum {
    CAUSE_UNKNOWN,
    CAUSE_ROW_ORDER,
    CAUSE_LOCK_UPGRADE,
    CAUSE_FOREIGN_KEY,
    CAUSE_BATCH_UPDATE, /* a batch is one statement that locks many rows */
    CAUSE_TABLE_LOCK,
    CAUSE_UNIQUE_INSERT,
    CAUSE_ADVISORY_LOCK,
    CAUSE_EXCLUSION_CONSTRAINT,
    CAUSE_CONCURRENT_INDEX,
} Cause;

typedef enum {
    CONFIDENCE_LOW,    /* the most common of several causes that fit */
    CONFIDENCE_MEDIUM, /* the evidence indicates this cause, but does not exclude all others */
    CONFIDENCE_HIGH,   /* the server's own data shows it */
} Confidence;

typedef struct {
    Cause cause;
    Confidence confidence;
    const char *evidence; /* a static string, so it never contains user data */
    int edge_index;       /* index of the edge that gave the evidence */
} Diagnosis;

/* `cycle` may be empty, which gives CAUSE_UNKNOWN. */
Diagnosis cause_classify(const GPtrArray *cycle);

/* These return the static names used in JSON, such as "row_order" and "high". */
const char *cause_get_name(Cause cause);
const char *cause_get_confidence_name(Confidence confidence);

/* Returns true if the waiter of edge `index` is in the cycle only because it is first in the queue for a row.
 * Its JSON key is "bystander". */
bool cause_is_queued_waiter(const GPtrArray *cycle, guint index);

/* Returns true if `edge` waits for an uncommitted unique key rather than for an existing row. */
bool cause_waits_for_key(const WaitEdge *edge);

/* Returns true if some statement of `cycle` locks many rows, and every such statement has an ORDER BY for
 * them. */
bool cause_are_batches_sorted(const GPtrArray *cycle);

/* Returns whether both edges wait for the same row. */
Tristate cause_is_same_row(const WaitEdge *a, const WaitEdge *b);

/* Returns whether every edge of `cycle` waits for the same row. */
Tristate cause_is_single_row(const GPtrArray *cycle);
