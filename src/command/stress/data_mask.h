/* Hashes a run's data and results without the parts that differ between two executions of one serial order:
 * sequence values, times and random values. The server module does not record them in a round, so they are
 * found by comparing two executions. */
#pragma once

#include <libpq-fe.h>

#include "engine/trace/trace.h"

typedef struct DataMask DataMask;

/* `key_references` is the result of key_references.sql. The caller owns the mask, which is empty. */
[[nodiscard]] DataMask *data_mask_new(const PGresult *key_references);
void data_mask_free(DataMask *mask);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DataMask, data_mask_free)

/* Returns a number that increases whenever the mask is extended, which invalidates earlier hashes. */
int data_mask_get_version(const DataMask *mask);

/* Extends the mask until two executions of one serial order have equal hashes. */
void data_mask_add_differences(DataMask *mask, const Trace *first, const Trace *second);

/* Extends the mask only for the tables to which both executions added the same number of rows. Use it for
 * executions whose control flow differed. */
void data_mask_add_column_differences(DataMask *mask, const Trace *first, const Trace *second);

/* Masked keys still determine which rows reference which, if a foreign key is declared. */
guint64 data_mask_hash_data(const DataMask *mask, const DatabaseDiff *diff);

/* As outcome_hash_results(), without the masked rows. */
guint64 data_mask_hash_results(const DataMask *mask, const Trace *trace, ActorSet actors);
