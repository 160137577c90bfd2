#include "command/logs/input/line_spool.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

/* After this many bytes have been read, the mapped pages are released, so that memory use stays bounded. */
constexpr size_t RELEASE_INTERVAL = (size_t)4 << 20;

struct LineSpool {
    FILE *file;
    size_t size;
    char last_byte;
    char *mapping; /* of the finished file, or nullptr */
    Slice unread;  /* the lines outside `record` that have not been returned */
    Slice record;  /* the rest of the lines that are being returned */
    size_t unreleased_size;
    bool is_reversed;
    ContinuationTest *is_continuation;
    const void *data;
};

LineSpool *line_spool_new(GError **error)
{
    g_autofree char *path = nullptr;
    int descriptor = g_file_open_tmp("pgtangle-XXXXXX", &path, error);

    if (descriptor < 0)
        return nullptr;
    unlink(path);

    LineSpool *spool = g_new(LineSpool, 1);
    *spool =
        (LineSpool){.file = fdopen(descriptor, "w+"), .last_byte = '\n', .unread = slice_from_string("")};
    return spool;
}

void line_spool_free(LineSpool *spool)
{
    if (spool->mapping)
        munmap(spool->mapping, spool->size);
    fclose(spool->file);
    g_free(spool);
}

void line_spool_append(LineSpool *spool, Slice bytes)
{
    g_assert(!spool->mapping);

    if (!slice_length(bytes))
        return;
    spool->size += fwrite(bytes.start, 1, slice_length(bytes), spool->file);
    spool->last_byte = bytes.end[-1];
}

bool line_spool_finish(LineSpool *spool, GError **error)
{
    if (spool->last_byte != '\n')
        line_spool_append(spool, slice_from_string("\n"));

    bool is_written = fflush(spool->file) == 0 && !ferror(spool->file);
    if (is_written && !spool->size)
        return true;

    char *mapping =
        is_written ? mmap(nullptr, spool->size, PROT_READ, MAP_SHARED, fileno(spool->file), 0) : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return error_set(error, TANGLE_ERROR_INPUT, "set TMPDIR to a directory with more free space",
                         "could not write its records to a temporary file: %s", g_strerror(errno));
    spool->mapping = mapping;
    spool->unread = (Slice){mapping, mapping + spool->size};
    return true;
}

Slice line_spool_get_lines(const LineSpool *spool)
{
    return spool->unread;
}

void line_spool_reverse(LineSpool *spool, ContinuationTest *is_continuation, const void *data)
{
    spool->is_reversed = true;
    spool->is_continuation = is_continuation;
    spool->data = data;
}

static void select_next_record(LineSpool *spool)
{
    Slice *unread = &spool->unread;

    spool->record = *unread;
    if (!spool->is_reversed) {
        unread->start = unread->end;
        return;
    }
    for (bool is_complete = false; !is_complete;) {
        const char *newline = memrchr(unread->start, '\n', slice_length(*unread) - 1);
        Slice line = {newline ? newline + 1 : unread->start, unread->end};

        spool->record.start = unread->end = line.start;
        is_complete = !newline || !spool->is_continuation ||
                      !spool->is_continuation(slice_consume_line(&line), spool->data);
    }
}

size_t line_spool_read(LineSpool *spool, char *buffer, size_t capacity)
{
    size_t written = 0;

    while (written < capacity && (slice_length(spool->record) || slice_length(spool->unread))) {
        if (!slice_length(spool->record))
            select_next_record(spool);

        Slice part = slice_head(spool->record, capacity - written);
        memcpy(buffer + written, part.start, slice_length(part));
        spool->record.start = part.end;
        written += slice_length(part);
    }
    spool->unreleased_size += written;
    if (spool->unreleased_size > RELEASE_INTERVAL) {
        madvise(spool->mapping, spool->size, MADV_DONTNEED);
        spool->unreleased_size = 0;
    }
    return written;
}
