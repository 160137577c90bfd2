/* Stores the progress of a chunked update in the transaction of each chunk, so that the two commit together.
 * The table pgtangle_update_jobs, in the schema of the updated table, has one row for each job. */
#pragma once

#include "pgtangle.h"

/* The attempt owns the strings. */
typedef struct {
    const char *table_name; /* of the progress table, quoted */
    bool is_complete;
    int64_t row_count;
    const char *last_key[PGTANGLE_MAX_KEY_COLUMNS]; /* all nullptr before the first chunk */
} JobProgress;

/* Locks and reads the job's row, creating the row and its table if necessary. The lock waits for an earlier
 * chunk whose COMMIT is still in progress. Returns false if the attempt has failed. */
[[nodiscard]] bool pgt_lock_job(PgtangleTx *tx, const char *job_name, const PgtangleUpdate *update,
                                JobProgress *progress);

/* Writes `progress` to the row that pgt_lock_job locked in this attempt. It may fail the attempt. */
void pgt_save_job(PgtangleTx *tx, const char *job_name, int key_count, const JobProgress *progress);
