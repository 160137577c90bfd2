#include "pg/server/account.h"

#include <glib.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int DEFAULT_NOBODY_ID = 65534;
constexpr int PASSWD_BUFFER_BYTES = 4096;

/* The account "postgres" is not used because it owns the machine's real databases. */
static Account find_nobody_account(void)
{
    struct passwd entry;
    struct passwd *result = nullptr;
    char buffer[PASSWD_BUFFER_BYTES];

    getpwnam_r("nobody", &entry, buffer, sizeof buffer, &result);
    return result ? (Account){result->pw_uid, result->pw_gid, true}
                  : (Account){DEFAULT_NOBODY_ID, DEFAULT_NOBODY_ID, true};
}

const Account *account_get(void)
{
    static Account account;
    static GMutex lock;
    static bool is_initialized;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);

    if (!is_initialized)
        account = geteuid() == 0 ? find_nobody_account() : (Account){geteuid(), getegid(), false};
    is_initialized = true;
    return &account;
}

bool account_has_name(void)
{
    struct passwd entry;
    struct passwd *result = nullptr;
    char buffer[PASSWD_BUFFER_BYTES];

    getpwuid_r(account_get()->uid, &entry, buffer, sizeof buffer, &result);
    return result != nullptr;
}

static bool can_enter_directory(const Account *account, const char *directory)
{
    struct stat status;

    if (stat(directory, &status) != 0)
        return false;
    if (status.st_uid == account->uid)
        return status.st_mode & S_IXUSR;
    return status.st_mode & (status.st_gid == account->gid ? S_IXGRP : S_IXOTH);
}

char *account_find_inaccessible_directory(const char *path)
{
    const Account *account = account_get();
    g_autofree char *canonical_path = account->is_fallback_user ? realpath(path, nullptr) : nullptr;

    for (const char *end = canonical_path; end && *end;) {
        end = strchrnul(end + 1, '/');

        g_autofree char *directory = g_strndup(canonical_path, end - canonical_path);
        if (!can_enter_directory(account, directory))
            return g_steal_pointer(&directory);
    }
    return nullptr;
}

bool account_chown(int fd)
{
    const Account *account = account_get();

    return !account->is_fallback_user || fchown(fd, account->uid, account->gid) == 0;
}
