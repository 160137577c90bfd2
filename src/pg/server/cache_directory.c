#include "pg/server/cache_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "pg/server/account.h"

constexpr int LOCK_POLL_INTERVAL_US = 1000;

/* Creates `path` if necessary, and returns true if it is a real directory that only this user can write to.
 */
static bool prepare_private_directory(const char *path)
{
    struct stat status;

    return g_path_is_absolute(path) && g_mkdir_with_parents(path, 0700) == 0 && lstat(path, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
           access(path, W_OK) == 0;
}

/* Under sudo, HOME may belong to another user, and root must not create files there. */
static bool has_own_ancestor(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    struct stat status;

    if (stat(path, &status) != 0)
        return strcmp(parent, path) != 0 && has_own_ancestor(parent);
    return strcmp(path, "/") != 0 && (status.st_uid == geteuid() || geteuid() != 0);
}

char *cache_directory_find(void)
{
    g_autofree char *default_path = g_build_filename(g_get_user_cache_dir(), "pgtangle", nullptr);
    g_autofree char *fallback_path = g_strdup_printf("/var/tmp/pgtangle-cache-%u", geteuid());

    if (has_own_ancestor(default_path) && prepare_private_directory(default_path))
        return g_steal_pointer(&default_path);
    return prepare_private_directory(fallback_path) ? g_steal_pointer(&fallback_path) : nullptr;
}

static bool can_hold_libraries(const char *directory)
{
    g_autofree char *inaccessible_directory = account_find_inaccessible_directory(directory);
    struct statvfs status;

    return !inaccessible_directory && statvfs(directory, &status) == 0 && !(status.f_flag & ST_NOEXEC);
}

char *cache_directory_find_for_libraries(void)
{
    const char *const parents[] = {"/var/tmp", g_get_tmp_dir()};
    g_autofree char *private_path = cache_directory_find();

    if (private_path && can_hold_libraries(private_path))
        return g_steal_pointer(&private_path);
    for (size_t i = 0; i < G_N_ELEMENTS(parents); i++) {
        g_autofree char *path = g_strdup_printf("%s/pgtangle-modules-%u", parents[i], geteuid());

        if (prepare_private_directory(path) && chmod(path, 0711) == 0 && can_hold_libraries(path))
            return g_steal_pointer(&path);
    }
    return nullptr;
}

int cache_directory_lock(const char *directory, gint64 timeout_us)
{
    gint64 deadline = g_get_monotonic_time() + timeout_us;
    int fd = open(directory, O_RDONLY | O_CLOEXEC);

    while (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && g_get_monotonic_time() < deadline)
        g_usleep(LOCK_POLL_INTERVAL_US);
    return fd;
}
