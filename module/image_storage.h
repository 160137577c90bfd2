/* The saved files of the current database and of the shared catalogs, and what has changed in them. */
#pragma once

#include "image_write_log.h"

#include "catalog/pg_class.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

typedef struct {
    ForkKey key;
    char *content; /* nullptr if the fork did not exist when the image was saved */
    BlockNumber block_count;

    /* Set only for the main fork of a relation in the image. */
    Oid relation;
    Oid index_access_method; /* InvalidOid unless it is an index */

    /* The changes since the image was saved or last restored. The sets hold only blocks of the image. */
    bool is_changed;
    bool is_file_changed;
    Bitmapset *written_blocks; /* may differ in the file */
    Bitmapset *changed_blocks; /* may differ in the file or in a buffer */
} ForkImage;

typedef struct StorageImage StorageImage;

/* Reads the files into the current memory context. No buffer may be dirty. */
StorageImage *storage_save(void);

/* Records which relation owns a file. `row` is a row of pg_class. */
void storage_describe_relation(StorageImage *image, Form_pg_class row);

/* Returns the main fork at `locator` if it is in the image, and otherwise nullptr. */
const ForkImage *storage_find_main_fork(StorageImage *image, RelFileLocator locator);

/* Returns the saved content of `block`, which must be less than fork->block_count. */
Page storage_get_page(const ForkImage *fork, BlockNumber block);

/* Brings the changes of every fork up to date. Returns the changed forks; `image` owns the list. */
const List *storage_collect_changes(StorageImage *image);

/* Returns whether the collected changes may alter the rows of a system catalog. */
bool storage_has_catalog_changes(const StorageImage *image);

/* Undoes all changes in files and shared buffers, and sends the invalidation messages that this requires.
 * Returns whether a system catalog had changed. The other backends must be suspended. */
bool storage_restore(StorageImage *image);
