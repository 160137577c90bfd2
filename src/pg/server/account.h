/* The account that a temporary server runs as: the user's own, or "nobody" for root, which PostgreSQL
 * refuses. */
#pragma once

#include <sys/types.h>

typedef struct {
    uid_t uid;
    gid_t gid;
    bool is_fallback_user; /* it differs from this process's account */
} Account;

/* Returns a static value. Thread-safe. */
const Account *account_get(void);

/* Returns false if the account has no passwd entry, as in a container that was started with a numeric uid. */
bool account_has_name(void);

/* Returns the first directory of the existing `path`, itself included, that the fallback user may not enter,
 * or nullptr if there is none. The caller owns the string. */
[[nodiscard]] char *account_find_inaccessible_directory(const char *path);

/* Makes the account the owner of the open file or directory. Sets errno on failure. */
[[nodiscard]] bool account_chown(int fd);
