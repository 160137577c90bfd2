#include "pg/server/directory_copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/server/account.h"

constexpr int OPEN_FLAGS = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

/* Each of these functions returns 0 or an errno value. */
static int copy_entry(int source_parent, int destination_parent, const char *name);

static int copy_content(int source, int destination, off_t size)
{
    for (off_t offset = 0; offset < size;) {
        ssize_t copied_size = sendfile(destination, source, &offset, size - offset);

        if (copied_size <= 0)
            return copied_size < 0 ? errno : EIO;
    }
    return 0;
}

static int copy_entries(int source, int destination)
{
    struct dirent **entries;
    int entry_count = scandirat(source, ".", &entries, nullptr, nullptr);
    int error_number = 0;

    if (entry_count < 0)
        return errno;
    for (int i = 0; i < entry_count; i++) {
        const char *name = entries[i]->d_name;

        if (error_number == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            error_number = copy_entry(source, destination, name);
        free(entries[i]);
    }
    free(entries);
    return error_number;
}

static int copy_open_entry(int source, int destination_parent, const char *name)
{
    struct stat status;

    if (fstat(source, &status) != 0)
        return errno;

    bool is_directory = S_ISDIR(status.st_mode);
    if (!is_directory && !S_ISREG(status.st_mode))
        return ENOTSUP;
    if (is_directory && mkdirat(destination_parent, name, 0700) != 0)
        return errno;

    int flags = is_directory ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL;
    int destination = openat(destination_parent, name, flags | OPEN_FLAGS, 0600);
    if (destination < 0)
        return errno;

    int error_number =
        is_directory ? copy_entries(source, destination) : copy_content(source, destination, status.st_size);
    if (error_number == 0 && !account_chown(destination))
        error_number = errno;
    close(destination);
    return error_number;
}

static int copy_entry(int source_parent, int destination_parent, const char *name)
{
    int source = openat(source_parent, name, O_RDONLY | OPEN_FLAGS);

    if (source < 0)
        return errno;

    int error_number = copy_open_entry(source, destination_parent, name);
    close(source);
    return error_number;
}

bool directory_copy(const char *source, const char *destination, GError **error)
{
    int source_fd = open(source, O_RDONLY | O_DIRECTORY | OPEN_FLAGS);
    int destination_fd = source_fd < 0 ? -1 : open(destination, O_RDONLY | O_DIRECTORY | OPEN_FLAGS);
    int error_number = destination_fd < 0 ? errno : copy_entries(source_fd, destination_fd);

    if (source_fd >= 0)
        close(source_fd);
    if (destination_fd >= 0)
        close(destination_fd);
    return error_number == 0 ||
           error_set(error, TANGLE_ERROR_SERVER,
                     "lower --jobs, or set PGTANGLE_TMPDIR to a larger file system",
                     "could not copy %s to %s: %s", source, destination, g_strerror(error_number));
}
