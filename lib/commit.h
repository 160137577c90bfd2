/* Commits an attempt and classifies the outcome. */
#pragma once

#include "pgtangle.h"

/* Reads from the server what pgt_commit needs to classify a failed COMMIT. It may fail the attempt. */
void pgt_prepare_commit(PgtangleTx *tx);

/* Sends COMMIT. Call it after pgt_prepare_commit, if the attempt has not failed. The outcome is
 * PGTANGLE_FAILED or PGTANGLE_PAST_DEADLINE only if the transaction certainly had no effect. */
[[nodiscard]] PgtangleResult pgt_commit(PgtangleTx *tx);
