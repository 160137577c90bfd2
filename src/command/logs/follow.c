#include "command/logs/follow.h"

#include <poll.h>
#include <unistd.h>

#include "command/logs/input/input_stream.h"

/* Besides its inode, a file is identified by its first bytes, which a copy preserves and a truncation
 * changes. */
constexpr int HEAD_LENGTH = 256;
constexpr int MAX_OPEN_FILES = 32;

/* A server writes to a renamed file until it is told to reopen its log. */
constexpr int POLLS_AFTER_RENAME = 600;

/* The error directly follows its "detected deadlock" line, but a log shipper may delay it. */
constexpr int POLLS_FOR_ERROR = 20;

/* Limits the reads from a pipe, which may always have more data. */
constexpr int MAX_READS_PER_POLL = 256;

typedef struct {
    LogFile file;
    int descriptor; /* -1 while the file is closed */
    Input *input;
    off_t offset;
    guint64 line_number;
    char head[HEAD_LENGTH];
    ssize_t head_length;
    bool is_listed; /* the operands still expand to this file */
    bool has_ended;
    bool is_in_file_count;     /* summary_count_file() has been called for it */
    bool is_copy;              /* made by rotation; it may be shorter than what was read of the original */
    bool has_active_duplicate; /* the same log is being written in another format */
    int idle_poll_count;
} FollowedFile;

struct Follower {
    LogScan *scan;
    char **operands;
    GPtrArray *files;           /* FollowedFile, oldest first */
    GPtrArray *truncated_files; /* FollowedFile, as each was before it was truncated */
    bool has_started;           /* the first poll, which reads the existing data, has completed */
};

static void followed_file_free(gpointer data)
{
    g_free(((FollowedFile *)data)->file.path);
    g_free(data);
}

Follower *follower_new(LogScan *scan, char **operands)
{
    Follower *follower = g_new(Follower, 1);

    *follower = (Follower){scan, operands, g_ptr_array_new_with_free_func(followed_file_free),
                           g_ptr_array_new_with_free_func(g_free), false};
    scan->input_context.is_following = true;
    return follower;
}

static void close_file(Follower *follower, FollowedFile *tracked)
{
    if (!tracked->input)
        return;
    tracked->line_number = input_get_line_number(tracked->input);
    log_scan_end_input(follower->scan, g_steal_pointer(&tracked->input), &tracked->file, tracked->has_ended);
    close(tracked->descriptor);
    tracked->descriptor = -1;
}

void follower_free(Follower *follower)
{
    for (guint i = 0; i < follower->files->len; i++)
        close_file(follower, follower->files->pdata[i]);
    g_ptr_array_unref(follower->files);
    g_ptr_array_unref(follower->truncated_files);
    g_free(follower);
}

static bool is_pipe(const FollowedFile *tracked)
{
    return !S_ISREG(tracked->file.status.st_mode);
}

static const FollowedFile *find_original(const GPtrArray *candidates, const FollowedFile *copy)
{
    for (guint i = 0; i < candidates->len; i++) {
        const FollowedFile *other = candidates->pdata[i];

        if (other != copy && other->head_length > 0 && other->head_length <= copy->head_length &&
            memcmp(other->head, copy->head, other->head_length) == 0)
            return other;
    }
    return nullptr;
}

/* Rotation creates compressed or plain copies of data that was already read. A plain copy may have a few
 * more lines. */
static void skip_copied_part(Follower *follower, FollowedFile *tracked)
{
    const FollowedFile *original = find_original(follower->truncated_files, tracked);

    original = original ? original : find_original(follower->files, tracked);
    if (original) {
        tracked->offset = original->offset;
        tracked->is_copy = true;
        tracked->line_number =
            original->input ? input_get_line_number(original->input) : original->line_number;
    }
    tracked->has_ended =
        input_stream_is_compressed((Slice){tracked->head, tracked->head + MAX(tracked->head_length, 0)});
}

static void open_file(Follower *follower, FollowedFile *tracked)
{
    tracked->descriptor = log_scan_open_file(follower->scan, &tracked->file);
    tracked->has_ended = tracked->descriptor < 0;
    if (tracked->has_ended)
        return;
    if (!is_pipe(tracked) && !tracked->offset) {
        tracked->head_length = pread(tracked->descriptor, tracked->head, HEAD_LENGTH, 0);
        if (follower->has_started && tracked->file.is_in_directory)
            skip_copied_part(follower, tracked);
    }
    if (tracked->offset)
        lseek(tracked->descriptor, tracked->offset, SEEK_SET);
    tracked->input =
        log_scan_start_input(follower->scan, &tracked->file, tracked->descriptor, tracked->line_number);
}

static bool was_truncated(FollowedFile *tracked)
{
    char head[HEAD_LENGTH];
    struct stat status;
    ssize_t length = pread(tracked->descriptor, head, HEAD_LENGTH, 0);

    if (length < tracked->head_length || memcmp(head, tracked->head, MAX(tracked->head_length, 0)) != 0)
        return true;
    memcpy(tracked->head, head, MAX(length, 0));
    tracked->head_length = length;
    return !tracked->is_copy && fstat(tracked->descriptor, &status) == 0 && status.st_size < tracked->offset;
}

static void restart_file(Follower *follower, FollowedFile *tracked)
{
    close_file(follower, tracked);
    if (follower->truncated_files->len == MAX_OPEN_FILES)
        g_ptr_array_remove_index(follower->truncated_files, 0);
    g_ptr_array_add(follower->truncated_files, g_memdup2(tracked, sizeof *tracked));
    tracked->offset = tracked->head_length = 0;
    tracked->line_number = 1;
    if (tracked->is_listed)
        open_file(follower, tracked);
}

static bool can_read(const FollowedFile *tracked, int read_count)
{
    struct pollfd pipe = {.fd = tracked->descriptor, .events = POLLIN};

    return !is_pipe(tracked) || (read_count < MAX_READS_PER_POLL && poll(&pipe, 1, 0) > 0);
}

static void read_file(Follower *follower, FollowedFile *tracked)
{
    LogScan *scan = follower->scan;
    gssize count = 1;
    int read_count = 0;

    if (follower->has_started)
        scan->duplicate_span =
            (TimeSpan){.first.local_ms = tracked->has_active_duplicate, .last.local_ms = G_MAXINT64 / 2};
    while (can_read(tracked, read_count) &&
           (count = log_scan_read_chunk(scan, tracked->input, &tracked->file)) > 0)
        read_count++;
    tracked->offset = is_pipe(tracked) ? 0 : lseek(tracked->descriptor, 0, SEEK_CUR);
    tracked->idle_poll_count = read_count ? 0 : tracked->idle_poll_count + 1;
    if (!read_count || (!follower->has_started && !is_pipe(tracked)))
        input_flush_complete_entries(tracked->input);
    log_scan_record_time_span(scan, tracked->input);
    if (!tracked->is_in_file_count && input_get_format(tracked->input)->is_recognized) {
        tracked->is_in_file_count = true;
        summary_count_file(scan->analyzer.summary);
    }
    if (count < 0 || (count == 0 && is_pipe(tracked))) {
        tracked->has_ended = count < 0;
        close_file(follower, tracked);
        tracked->has_ended = true;
    }
}

static FollowedFile *find_file(const Follower *follower, const LogFile *file)
{
    for (guint i = follower->files->len; i-- > 0;) {
        FollowedFile *tracked = follower->files->pdata[i];

        if (tracked->file.status.st_ino == file->status.st_ino &&
            tracked->file.status.st_dev == file->status.st_dev)
            return tracked;
    }
    return nullptr;
}

static void list_files(Follower *follower)
{
    g_autoptr(GArray) files = files_list(follower->operands, nullptr);

    for (guint i = 0; i < follower->files->len; i++)
        ((FollowedFile *)follower->files->pdata[i])->is_listed = false;
    for (guint i = 0; i < files->len; i++) {
        LogFile *file = &g_array_index(files, LogFile, i);
        FollowedFile *tracked = find_file(follower, file);

        if (!tracked) {
            tracked = g_new(FollowedFile, 1);
            *tracked = (FollowedFile){.descriptor = -1, .line_number = 1};
            g_ptr_array_add(follower->files, tracked);
        }
        g_free(tracked->file.path);
        tracked->file = *file;
        tracked->is_listed = true;
        tracked->has_active_duplicate =
            file->is_duplicate && g_array_index(files, LogFile, i - 1).status.st_size > 0;
        file->path = nullptr;
    }
}

static void poll_file(Follower *follower, FollowedFile *tracked, bool may_stay_open)
{
    bool has_changed = is_pipe(tracked) || tracked->file.status.st_size != tracked->offset;

    if (!tracked->has_ended && !tracked->input && tracked->is_listed && has_changed)
        open_file(follower, tracked);
    if (!tracked->has_ended && tracked->input && !is_pipe(tracked) && was_truncated(tracked))
        restart_file(follower, tracked);
    if (!tracked->has_ended && tracked->input)
        read_file(follower, tracked);
    if (tracked->has_ended || (!tracked->is_listed && tracked->idle_poll_count > POLLS_AFTER_RENAME) ||
        (!may_stay_open && (tracked->idle_poll_count || !follower->has_started)))
        close_file(follower, tracked);
}

FollowState follower_poll(Follower *follower)
{
    bool may_grow = false, is_busy = false, is_idle = true;

    list_files(follower);
    for (guint i = 0; i < follower->files->len;) {
        FollowedFile *tracked = follower->files->pdata[i];

        poll_file(follower, tracked, follower->files->len - i <= MAX_OPEN_FILES);
        may_grow |= !tracked->has_ended || !is_pipe(tracked);
        is_busy |= tracked->input && is_pipe(tracked) && can_read(tracked, 0);
        is_idle &= !tracked->input || tracked->idle_poll_count >= POLLS_FOR_ERROR ||
                   (!follower->has_started && !is_pipe(tracked));
        if (tracked->is_listed || tracked->input)
            i++;
        else
            g_ptr_array_remove_index(follower->files, i);
    }
    if (is_idle)
        correlator_flush_detections(follower->scan->correlator);
    follower->has_started = true;
    return is_busy ? FOLLOW_BUSY : may_grow || !follower->files->len ? FOLLOW_IDLE : FOLLOW_ENDED;
}
