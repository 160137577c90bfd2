/* PostgreSQL has no hook in its storage manager. So this file replaces the libc functions that change files,
 * in the global offset table of the server's executable. The module's own calls to libc are not affected. */
#include "image_write_log.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "catalog/pg_tablespace_d.h"
#include "miscadmin.h"
#include "observer.h"
#include "storage/fd.h"
#include "storage/smgr.h"

static_assert(sizeof(off_t) == 8, "a function and its variant with the suffix 64 must be the same");

constexpr unsigned LOG_CAPACITY = 65'536;
constexpr int DESCRIPTOR_CAPACITY = 4096;

typedef struct {
    atomic_bool is_enabled;
    atomic_bool has_lost_records;
    atomic_uint record_count;
    WriteRecord records[LOG_CAPACITY];
} WriteLog;

typedef struct {
    ForkKey key; /* file_number is InvalidOid if the file is not a segment of a relation */
    BlockNumber first_block;
} Segment;

static WriteLog *write_log;

/* Indexed by file descriptor. close() is not intercepted: a stale entry at worst logs an unchanged block. */
static Segment open_segments[DESCRIPTOR_CAPACITY];

static bool skip_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);

    if (strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

static bool parse_number(const char **text, uint32 *number)
{
    const char *start = *text;

    for (*number = 0; **text >= '0' && **text <= '9'; (*text)++)
        *number = *number * 10 + (**text - '0');
    return *text != start;
}

bool parse_segment_path(const char *path, ForkKey *key, BlockNumber *first_block)
{
    uint32 backend = INVALID_PROC_NUMBER;
    uint32 segment_number = 0;

    *key = (ForkKey){};
    if (!skip_prefix(&path, "global/") &&
        !(skip_prefix(&path, "base/") && parse_number(&path, &key->database) && skip_prefix(&path, "/")))
        return false;
    if (skip_prefix(&path, "t") && !(parse_number(&path, &backend) && skip_prefix(&path, "_")))
        return false;
    if (!parse_number(&path, &key->file_number))
        return false;
    if (skip_prefix(&path, "_"))
        path += forkname_chars(path, &key->fork);
    if (skip_prefix(&path, ".") && !parse_number(&path, &segment_number))
        return false;
    key->backend = (int)backend;
    *first_block = segment_number * RELSEG_SIZE;
    return *path == '\0' && key->fork != InvalidForkNumber;
}

RelFileLocator get_fork_locator(ForkKey key)
{
    Oid tablespace = OidIsValid(key.database) ? DEFAULTTABLESPACE_OID : GLOBALTABLESPACE_OID;

    return (RelFileLocator){tablespace, key.database, key.file_number};
}

static Segment parse_segment(const char *path)
{
    Segment segment;

    return parse_segment_path(path, &segment.key, &segment.first_block) ? segment : (Segment){};
}

/* As `size`, for a change that removes everything from `offset` on. */
constexpr off_t TO_END_OF_FORK = -1;

static void log_segment_change(Segment segment, off_t offset, off_t size)
{
    if (!OidIsValid(segment.key.file_number) || !write_log->is_enabled || write_log->has_lost_records)
        return;

    unsigned index = write_log->record_count++;
    if (index >= LOG_CAPACITY) {
        write_log->has_lost_records = true;
        return;
    }
    write_log->records[index] = (WriteRecord){
        .key = segment.key,
        .first_block = segment.first_block + offset / BLCKSZ,
        .end_block = size == TO_END_OF_FORK ? InvalidBlockNumber
                                            : segment.first_block + (offset + size + BLCKSZ - 1) / BLCKSZ,
    };
}

static void log_descriptor_change(int descriptor, off_t offset, off_t size)
{
    if (descriptor >= DESCRIPTOR_CAPACITY)
        write_log->has_lost_records = true;
    else if (descriptor >= 0)
        log_segment_change(open_segments[descriptor], offset, size);
}

static int intercept_open(const char *path, int flags, ...)
{
    mode_t mode = 0;

    if (flags & O_CREAT) {
        va_list arguments;

        va_start(arguments, flags);
        mode = va_arg(arguments, mode_t);
        va_end(arguments);
    }

    int descriptor = open(path, flags, mode);
    if (descriptor < 0)
        return descriptor;

    Segment segment = parse_segment(path);
    if (descriptor < DESCRIPTOR_CAPACITY)
        open_segments[descriptor] = segment;
    if (flags & O_CREAT)
        log_segment_change(segment, 0, 0);
    return descriptor;
}

static ssize_t intercept_pwrite(int descriptor, const void *data, size_t size, off_t offset)
{
    log_descriptor_change(descriptor, offset, (off_t)size);
    return pwrite(descriptor, data, size, offset);
}

static ssize_t intercept_pwritev(int descriptor, const struct iovec *vectors, int vector_count, off_t offset)
{
    off_t size = 0;

    for (int i = 0; i < vector_count; i++)
        size += (off_t)vectors[i].iov_len;
    log_descriptor_change(descriptor, offset, size);
    return pwritev(descriptor, vectors, vector_count, offset);
}

static int intercept_posix_fallocate(int descriptor, off_t offset, off_t size)
{
    log_descriptor_change(descriptor, offset, size);
    return posix_fallocate(descriptor, offset, size);
}

static int intercept_ftruncate(int descriptor, off_t size)
{
    log_descriptor_change(descriptor, size, TO_END_OF_FORK);
    return ftruncate(descriptor, size);
}

/* Dropping a relation tries forks and segments that do not exist, so the next two log only a success. */
static int intercept_truncate(const char *path, off_t size)
{
    int status = truncate(path, size);

    if (status == 0)
        log_segment_change(parse_segment(path), size, TO_END_OF_FORK);
    return status;
}

static int intercept_unlink(const char *path)
{
    int status = unlink(path);

    if (status == 0)
        log_segment_change(parse_segment(path), 0, TO_END_OF_FORK);
    return status;
}

void write_log_init(void)
{
    static const struct {
        const char *name;
        void *replacement;
    } functions[] = {
        {"ftruncate", (void *)intercept_ftruncate},
        {"open", (void *)intercept_open},
        {"posix_fallocate", (void *)intercept_posix_fallocate},
        {"pwrite", (void *)intercept_pwrite},
        {"pwritev", (void *)intercept_pwritev},
        {"truncate", (void *)intercept_truncate},
        {"unlink", (void *)intercept_unlink},
    };
    void *executable = dlopen(nullptr, RTLD_NOW);

    write_log = mmap(nullptr, sizeof *write_log, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (write_log == MAP_FAILED)
        ereport(ERROR, errmsg("could not map %zu bytes for the write log: %m", sizeof *write_log));
    for (size_t i = 0; i < lengthof(functions); i++) {
        replace_import(executable, functions[i].name, functions[i].replacement);
        replace_import(executable, psprintf("%s64", functions[i].name), functions[i].replacement);
    }
}

const WriteRecord *write_log_drain(int *record_count)
{
    unsigned count = atomic_exchange(&write_log->record_count, 0);

    *record_count = atomic_exchange(&write_log->has_lost_records, false) ? -1 : (int)count;
    return write_log->records;
}

static void check_logged(const char *operation, int minimum_record_count)
{
    int record_count;

    write_log_drain(&record_count);
    if (record_count < minimum_record_count)
        ereport(ERROR,
                errmsg("the pgtangle module cannot intercept %s in this build of PostgreSQL", operation));
}

void write_log_start(void)
{
    /* No relation has this file number: the catalogs' are higher. */
    ForkKey key = {MyDatabaseId, 1, INVALID_PROC_NUMBER, MAIN_FORKNUM};
    SMgrRelation storage = smgropen(get_fork_locator(key), key.backend);
    char *page = palloc0(BLCKSZ);

    write_log_drain(&(int){});
    write_log->is_enabled = true;
    smgrcreate(storage, key.fork, false);
    check_logged("smgrcreate", 1);
    smgrextend(storage, key.fork, 0, page, true);
    check_logged("smgrextend", 1);
    smgrwrite(storage, key.fork, 0, page, true);
    check_logged("smgrwrite", 1);
#if PG_VERSION_NUM >= 160000
    /* A small and a large extension use different system calls. */
    smgrzeroextend(storage, key.fork, 1, 2, true);
    check_logged("smgrzeroextend", 1);
    smgrzeroextend(storage, key.fork, 3, 16, true);
    check_logged("smgrzeroextend", 1);
#endif

    /* The signature of smgrtruncate() differs between minor versions; this is the function that it calls. */
    File file = PathNameOpenFile(psprintf("base/%u/%u", key.database, key.file_number), O_RDWR);
    if (file >= 0) {
        FileTruncate(file, 0, 0);
        FileClose(file);
    }
    check_logged("FileTruncate", 1);

    /* With isRedo, the file is truncated and then unlinked without waiting for a checkpoint. */
    smgrdounlinkall(&storage, 1, true);
    check_logged("smgrdounlinkall", 2);
}
