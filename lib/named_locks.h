/* pgtangle_lock_names. At SERIALIZABLE, the statement that waits for a lock has already taken the snapshot,
 * which lacks the previous holder's writes. The transaction is therefore replaced by a new one that inherits
 * the locks. If the callback has already run a statement, it must then run again. */
#pragma once

#include "pgtangle.h"

/* Acquires the locks in `tx->locked_names`, rolls the transaction back, and starts another that holds them
 * before it takes its snapshot. It may fail the attempt. */
void pgt_renew_snapshot_under_locks(PgtangleTx *tx);

/* Frees `tx->locked_names`. The locks end with the transaction. */
void pgt_free_locked_names(PgtangleTx *tx);
