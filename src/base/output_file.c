#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"

constexpr int FIFO_OPEN_TIMEOUT_S = 3;
constexpr int FIFO_OPEN_RETRY_INTERVAL_US = 20'000;
constexpr int WRITE_TIMEOUT_S = 30;
constexpr char ACL_ATTRIBUTE[] = "system.posix_acl_access";

typedef struct {
    const char *path;
    const char *data;
    size_t length;
    mode_t mode;
} WriteRequest;

typedef enum : uint8_t {
    REPLACE_DONE,
    REPLACE_FAILED,      /* the error is set, and the old file is intact */
    REPLACE_UNSUPPORTED, /* the file can only be written in place */
} ReplaceResult;

static const char *get_write_error_hint(int error_number)
{
    switch (error_number) {
    case ENOENT:
    case ENOTDIR:
        return "name a file in a directory that exists";
    case EISDIR:
        return "name a file, not a directory";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return "free some space, or name a file on another file system";
    case EPIPE:
        return "the reader exited early; let it read to the end, or name a regular file";
    default:
        return "name a file that you may write to, in a directory that you may write to";
    }
}

static bool set_write_error(GError **error, const char *path, int error_number)
{
    return error_set(error, TANGLE_ERROR_INPUT, get_write_error_hint(error_number), "cannot write \"%s\": %s",
                     path, g_strerror(error_number));
}

static bool is_same_file(const struct stat *first, const struct stat *second)
{
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

static bool write_with_timeout(int fd, const WriteRequest *request, GError **error)
{
    for (size_t offset = 0; offset < request->length;) {
        ssize_t written = write(fd, request->data + offset, request->length - offset);

        if (written >= 0)
            offset += (size_t)written;
        else if (errno != EAGAIN && errno != EINTR)
            return set_write_error(error, request->path, errno);
        else if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, WRITE_TIMEOUT_S * 1000) == 0)
            return error_set(error, TANGLE_ERROR_TIMEOUT, "let the reader read, or name a regular file",
                             "cannot write \"%s\": its reader accepted no data for %d s", request->path,
                             WRITE_TIMEOUT_S);
    }
    return true;
}

/* Blocks SIGPIPE during the write, so that a reader that exits causes an error and not a silent exit. */
static bool write_data(int fd, const WriteRequest *request, GError **error)
{
    sigset_t pipe_signal;
    sigset_t previous_mask;

    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &previous_mask);

    bool is_written = write_with_timeout(fd, request, error);

    sigtimedwait(&pipe_signal, nullptr, &(struct timespec){});
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return is_written;
}

/* Closes `fd`. Some file systems report a failed write only on close. */
static bool write_and_close(int fd, const WriteRequest *request, GError **error)
{
    bool is_written = write_data(fd, request, error);
    bool is_closed = close(fd) == 0;

    return is_written && (is_closed || set_write_error(error, request->path, errno));
}

/* Returns stdout or stderr if it is open on the file that `status` describes, else nullptr. */
static FILE *find_standard_stream(const struct stat *status)
{
    FILE *streams[] = {stdout, stderr};

    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
        struct stat stream_status;

        if (fstat(fileno(streams[i]), &stream_status) == 0 && is_same_file(status, &stream_status))
            return streams[i];
    }
    return nullptr;
}

bool output_file_is_stdout(const char *path)
{
    struct stat status;

    return path && stat(path, &status) == 0 && find_standard_stream(&status) == stdout;
}

/* Returns a non-blocking descriptor, or -1 with `error` set. */
static int open_in_place(const WriteRequest *request, bool is_fifo, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + FIFO_OPEN_TIMEOUT_S * G_TIME_SPAN_SECOND;

    while (true) {
        int fd = open(request->path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, request->mode);

        if (fd >= 0)
            return fd;
        if (!is_fifo || errno != ENXIO) {
            set_write_error(error, request->path, errno);
            return -1;
        }
        if (g_get_monotonic_time() >= deadline) {
            error_set(error, TANGLE_ERROR_TIMEOUT, "start the reader first, or name a regular file",
                      "cannot write \"%s\": no process opened this FIFO for reading within %d s",
                      request->path, FIFO_OPEN_TIMEOUT_S);
            return -1;
        }
        g_usleep(FIFO_OPEN_RETRY_INTERVAL_US);
    }
}

/* Removes the permissions that `mode` lacks, then the contents. Does nothing unless `fd` is a regular file.
 */
static bool reset_regular_file(int fd, mode_t mode)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode))
        return true;
    if ((status.st_mode & DEFFILEMODE & ~mode) && fchmod(fd, status.st_mode & mode) != 0)
        return false;
    return ftruncate(fd, 0) == 0;
}

static bool write_in_place(const WriteRequest *request, bool is_fifo, GError **error)
{
    int fd = open_in_place(request, is_fifo, error);

    if (fd < 0)
        return false;
    if (!reset_regular_file(fd, request->mode)) {
        set_write_error(error, request->path, errno);
        close(fd);
        return false;
    }
    return write_and_close(fd, request, error);
}

static bool copy_permissions(int fd, const struct stat *old_status, mode_t mode)
{
    /* An ACL inherited from the directory could grant access that the old file did not. */
    fremovexattr(fd, ACL_ATTRIBUTE);
    return fchown(fd, old_status->st_uid, old_status->st_gid) == 0 &&
           fchmod(fd, old_status->st_mode & mode) == 0;
}

/* Writes a temporary file and renames it. `old_status` is nullptr if the path does not exist yet. */
static ReplaceResult replace_atomically(const WriteRequest *request, const struct stat *old_status,
                                        GError **error)
{
    g_autofree char *directory = g_path_get_dirname(request->path);
    g_autofree char *temporary_path = g_build_filename(directory, ".pgtangle-XXXXXX", nullptr);
    /* O_SYNC: after a crash, the rename must not have reached the disk without the data. */
    int fd = g_mkstemp_full(temporary_path, O_WRONLY | O_SYNC | O_CLOEXEC,
                            (int)(old_status ? S_IRUSR | S_IWUSR : request->mode));
    ReplaceResult result = REPLACE_UNSUPPORTED;

    if (fd < 0 && (errno == ENOSPC || errno == EDQUOT)) {
        set_write_error(error, request->path, errno);
        return REPLACE_FAILED;
    }
    if (fd < 0)
        return REPLACE_UNSUPPORTED;
    if (old_status && !copy_permissions(fd, old_status, request->mode))
        close(fd);
    else if (!write_and_close(fd, request, error))
        result = REPLACE_FAILED;
    else if (rename(temporary_path, request->path) == 0) /* fails if the file is a mount point */
        return REPLACE_DONE;
    unlink(temporary_path);
    return result;
}

bool output_file_write(const char *path, const char *data, size_t length, mode_t mode, GError **error)
{
    g_assert(path && (data || length == 0));

    WriteRequest request = {.path = path, .data = data, .length = length, .mode = mode};
    struct stat entry_status;
    struct stat target_status;
    bool has_entry = lstat(path, &entry_status) == 0;
    bool has_target = stat(path, &target_status) == 0;
    FILE *stream = has_target ? find_standard_stream(&target_status) : nullptr;

    if (stream) {
        fflush(stream);
        return write_data(fileno(stream), &request, error);
    }
    if (!output_file_check_writable(path, error))
        return false;
    if (!has_entry || (S_ISREG(entry_status.st_mode) && entry_status.st_nlink == 1 &&
                       getxattr(path, ACL_ATTRIBUTE, nullptr, 0) < 0)) {
        ReplaceResult result = replace_atomically(&request, has_entry ? &entry_status : nullptr, error);

        if (result != REPLACE_UNSUPPORTED)
            return result == REPLACE_DONE;
    }
    return write_in_place(&request, has_target && S_ISFIFO(target_status.st_mode), error);
}

bool output_file_check_writable(const char *path, GError **error)
{
    struct stat status;

    if (stat(path, &status) == 0) {
        if (S_ISDIR(status.st_mode))
            return set_write_error(error, path, EISDIR);
        return find_standard_stream(&status) || access(path, W_OK) == 0 ||
               set_write_error(error, path, errno);
    }
    if (errno != ENOENT || !*path)
        return set_write_error(error, path, errno);

    /* A dangling symlink is written through, so the directory that matters is its target's. */
    g_autofree char *link_target = g_file_read_link(path, nullptr);
    g_autofree char *directory = g_path_get_dirname(path);

    if (link_target) {
        g_autofree char *target_path = g_path_is_absolute(link_target)
                                           ? g_strdup(link_target)
                                           : g_build_filename(directory, link_target, nullptr);

        return output_file_check_writable(target_path, error);
    }
    return access(directory, W_OK | X_OK) == 0 || set_write_error(error, path, errno);
}

bool output_file_check_not_input(const char *path, const char *input_path, GError **error)
{
    struct stat output_status;
    struct stat input_status;

    if (!input_path || stat(path, &output_status) != 0 || stat(input_path, &input_status) != 0 ||
        !S_ISREG(output_status.st_mode) || !is_same_file(&output_status, &input_status))
        return true;
    return error_set(error, TANGLE_ERROR_INPUT, "name a new file for the output",
                     "cannot write \"%s\": it is also the input file \"%s\"", path, input_path);
}
