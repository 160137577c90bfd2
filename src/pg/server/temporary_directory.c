#include "pg/server/temporary_directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/server/account.h"

#define NAME_PREFIX "pgtangle-server-"
#define NAME_PATTERN "^" NAME_PREFIX "[0-9a-f]{12}$"
#define DIRECTORY_VARIABLE "PGTANGLE_TMPDIR"
#define OPEN_DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
constexpr int MEGABYTE = 1024 * 1024;

/* The longest parent directory that keeps the socket's path within 107 bytes. */
constexpr int MAX_PARENT_PATH_LENGTH = 60;

/* Uses descriptors, so that the server's account cannot redirect root by substituting a symbolic link. */
static void remove_recursively(int parent_fd, const char *name)
{
    if (unlinkat(parent_fd, name, 0) == 0)
        return;

    DIR *directory = fdopendir(openat(parent_fd, name, OPEN_DIRECTORY_FLAGS));
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_recursively(dirfd(directory), entry->d_name);
    }
    closedir(directory);
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

void temporary_directory_remove(const char *path)
{
    remove_recursively(AT_FDCWD, path);
}

/* "data" is created after the lock is taken, so a directory that is being created does not qualify. */
static bool is_abandoned(const char *path)
{
    int fd = open(path, OPEN_DIRECTORY_FLAGS);
    struct stat status;

    if (fd < 0)
        return false;

    bool is_unlocked = fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                       faccessat(fd, "data", F_OK, 0) == 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
    close(fd);
    return is_unlocked;
}

static void remove_abandoned(const char *parent_path)
{
    g_autoptr(GDir) entries = g_dir_open(parent_path, 0, nullptr);

    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path =
            g_str_has_prefix(name, NAME_PREFIX) && g_regex_match_simple(NAME_PATTERN, name, 0, 0)
                ? g_build_filename(parent_path, name, nullptr)
                : nullptr;

        if (path && is_abandoned(path))
            temporary_directory_remove(path);
    }
}

/* Returns why `parent_path` is unusable, or nullptr if it is usable. */
static const char *get_rejection_reason(const char *parent_path, guint64 required_megabytes)
{
    struct statvfs space;

    if (!parent_path || !g_file_test(parent_path, G_FILE_TEST_IS_DIR) ||
        access(parent_path, W_OK | X_OK) != 0)
        return "is not a writable directory";
    if (strlen(parent_path) > MAX_PARENT_PATH_LENGTH)
        return "has too long a path for a socket";
    if (strpbrk(parent_path, ",\"\\$`\r\n"))
        return "has a character in its path that PostgreSQL's programs do not accept";
    if (statvfs(parent_path, &space) != 0 || space.f_bavail * space.f_frsize < required_megabytes * MEGABYTE)
        return "has too little free space";

    g_autofree char *inaccessible_directory = account_find_inaccessible_directory(parent_path);
    return inaccessible_directory ? "is inaccessible to the user nobody, who runs the server for root"
                                  : nullptr;
}

static char *choose_parent_path(GError **error)
{
    const char *requested_path = g_getenv(DIRECTORY_VARIABLE);
    /* Memory is the fastest, but a container's 64 MB of it would not hold a large setup. */
    const struct {
        const char *path;
        guint64 required_megabytes;
    } candidates[] = {
        {"/dev/shm", 1024}, {g_get_tmp_dir(), 128}, {"/tmp", 128}, {"/var/tmp", 128}, {"/dev/shm", 48}};

    if (requested_path && *requested_path) {
        g_autofree char *parent_path = realpath(requested_path, nullptr);
        const char *reason = get_rejection_reason(parent_path, 0);

        if (!reason)
            return g_steal_pointer(&parent_path);
        error_set(error, TANGLE_ERROR_SERVER, "name another directory, or unset it",
                  DIRECTORY_VARIABLE ": %s %s", requested_path, reason);
        return nullptr;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        g_autofree char *parent_path = realpath(candidates[i].path, nullptr);

        if (!get_rejection_reason(parent_path, candidates[i].required_megabytes))
            return g_steal_pointer(&parent_path);
    }
    error_set(
        error, TANGLE_ERROR_SERVER, "set " DIRECTORY_VARIABLE " to a directory with 128 MB free",
        "could not create the temporary server's directory: none of /dev/shm, $TMPDIR, /tmp and /var/tmp "
        "is writable with 128 MB free");
    return nullptr;
}

char *temporary_directory_choose_path(GError **error)
{
    g_autofree char *parent_path = choose_parent_path(error);

    if (!parent_path)
        return nullptr;
    remove_abandoned(parent_path);
    return g_strdup_printf("%s/" NAME_PREFIX "%08x%04x", parent_path, g_random_int(), g_random_int() >> 16);
}

static bool create_data_directory(int parent_fd)
{
    int fd = mkdirat(parent_fd, "data", 0700) == 0 ? openat(parent_fd, "data", OPEN_DIRECTORY_FLAGS) : -1;
    bool is_created = fd >= 0 && account_chown(fd);

    if (fd >= 0)
        close(fd);
    return is_created;
}

int temporary_directory_create(const char *path, GError **error)
{
    int fd = mkdir(path, 0700) == 0 ? open(path, OPEN_DIRECTORY_FLAGS) : -1;

    if (fd >= 0 && flock(fd, LOCK_EX) == 0 && fchmod(fd, 0711) == 0 && create_data_directory(fd))
        return fd;
    error_set(error, TANGLE_ERROR_SERVER,
              "set " DIRECTORY_VARIABLE " to another directory, or use a server with -d",
              "could not create %s for the server's account: %s", path, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}
