/* Saves the current database and the shared catalogs in memory, and restores them exactly. See RESTORE.md. */
#pragma once

#include "postgres.h"

#include "lib/stringinfo.h"

/* Installs the hooks. Call it in the postmaster. */
void image_init(void);

/* The commands of protocol.h. The image is in the memory of the backend that saved it. */
void image_save(StringInfo argument, StringInfo result);
void image_restore(StringInfo argument, StringInfo result);
