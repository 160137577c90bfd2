/* Reports the rows that a run removed and added, by reading only the pages that it changed. */
#pragma once

#include "image_storage.h"

#include "lib/stringinfo.h"

typedef struct TableCatalog TableCatalog;

/* Returns whether the rows of the relation count as data. `row` is its row of pg_class. */
bool is_data_table(Form_pg_class row);

/* Records the definitions of the tables in `oids`, in the current memory context. */
TableCatalog *diff_save_tables(const List *oids);

/* Appends the added rows to `output`, in the format of protocol.h. Call it before storage_restore(), with an
 * active snapshot. Returns the argument for diff_write_removed_rows(). */
List *diff_write_added_rows(const TableCatalog *catalog, StorageImage *storage, StringInfo output);

/* Appends the removed rows to `output`. Call it after storage_restore(). */
void diff_write_removed_rows(const List *comparisons, StringInfo output);
