/* A log in shared memory of the changes that any server process makes to relation files. */
#pragma once

#include "image_versions.h"

/* Identifies a fork of a relation, with all its segment files. It has no padding, so it can be a hash key. */
typedef struct {
    Oid database; /* InvalidOid for a shared catalog */
    Oid file_number;
    int backend; /* the owner of a temporary relation, or INVALID_PROC_NUMBER */
    ForkNumber fork;
} ForkKey;

/* The blocks from `first_block` to before `end_block` were written, or removed if `end_block` is
 * InvalidBlockNumber. The range is empty for a file that was created. */
typedef struct {
    ForkKey key;
    BlockNumber first_block;
    BlockNumber end_block;
} WriteRecord;

/* Intercepts the server's file operations. Call it in the postmaster. */
void write_log_init(void);

/* Starts logging with an empty log. Raises an error if an operation of the storage manager is not logged. */
void write_log_start(void);

/* Empties the log and returns its records, which are valid until the next change to a file. Sets
 * *record_count to -1 if records were lost. No other process may be changing files. */
const WriteRecord *write_log_drain(int *record_count);

/* Parses the path of a segment file, relative to the data directory. Returns false for any other path. */
bool parse_segment_path(const char *path, ForkKey *key, BlockNumber *first_block);

RelFileLocator get_fork_locator(ForkKey key);
