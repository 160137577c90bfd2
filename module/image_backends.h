/* Suspends the other backends while an image is saved or restored, and resets their private state afterwards.
 */
#pragma once

#include "postgres.h"

/* Registers the callbacks. Call it in the postmaster. */
void backends_init(void);

/* Waits until no other backend is in a transaction, and keeps them from starting one. Raises an error after
 * a timeout. The caller must call backends_resume(), after an error too. */
void backends_suspend(void);
void backends_resume(void);

/* Makes every backend of the current database discard its cached sequence values and temporary relations
 * before its next transaction. Call it while they are suspended. */
void backends_request_reset(void);

/* Makes every backend discard all its catalog caches and cached plans before its next transaction. */
void backends_invalidate_catalogs(void);

/* Makes every backend rebuild the relation cache entry of `relation`, or all entries for InvalidOid. */
void backends_invalidate_relation(Oid relation);

/* Returns whether a transaction may have been prepared since the last call. */
bool backends_take_prepared_flag(void);
