#include "image_storage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/transam.h"
#include "catalog/pg_am_d.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/fsm_internals.h"
#include "storage/md.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/relmapper.h"

#include "image_backends.h"

/* A file that is derived from the catalogs and is not written through the storage manager. */
typedef struct {
    char *path;
    char *content; /* nullptr if the file did not exist */
    off_t size;
} CatalogFile;

struct StorageImage {
    MemoryContext context;
    HTAB *forks;         /* ForkImage */
    List *catalog_files; /* CatalogFile */
    List *database_oids; /* of all databases in the cluster */
    List *changed_forks; /* ForkImage */
    bool has_catalog_changes;
};

[[noreturn]] static void report_file_error(const char *operation, const char *path)
{
    ereport(ERROR, errcode_for_file_access(), errmsg("could not %s file \"%s\": %m", operation, path));
}

/* Returns -1 if the file does not exist. */
static off_t get_file_size(const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0)
        return status.st_size;
    if (errno != ENOENT)
        report_file_error("stat", path);
    return -1;
}

/* Does not use fd.c, whose calls would appear in the write log. */
static int open_file(const char *path, int flags)
{
    int descriptor = open(path, flags | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (descriptor < 0)
        report_file_error("open", path);
    return descriptor;
}

static void close_file(int descriptor, bool has_succeeded, const char *operation, const char *path)
{
    int saved_errno = errno;

    close(descriptor);
    errno = saved_errno;
    if (!has_succeeded)
        report_file_error(operation, path);
}

static void read_file(const char *path, char *content, off_t size)
{
    if (size > 0) {
        int descriptor = open_file(path, O_RDONLY);

        close_file(descriptor, read(descriptor, content, size) == size, "read", path);
    }
}

/* Returns false if the file did not exist. */
static bool remove_file(const char *path)
{
    if (unlink(path) == 0)
        return true;
    if (errno != ENOENT)
        report_file_error("remove", path);
    return false;
}

/* Returns the paths of the entries of `directory`. */
static List *list_directory(const char *directory)
{
    List *paths = NIL;
    DIR *stream = AllocateDir(directory);

    for (const struct dirent *entry; (entry = ReadDir(stream, directory));) {
        if (entry->d_name[0] != '.')
            paths = lappend(paths, psprintf("%s/%s", directory, entry->d_name));
    }
    FreeDir(stream);
    return paths;
}

static char *format_directory(Oid database)
{
    return OidIsValid(database) ? psprintf("base/%u", database) : pstrdup("global");
}

static char *format_segment_path(ForkKey key, BlockNumber segment_number)
{
    return psprintf("%s/%s%u%s%s%s", format_directory(key.database),
                    key.backend == INVALID_PROC_NUMBER ? "" : psprintf("t%d_", key.backend), key.file_number,
                    key.fork == MAIN_FORKNUM ? "" : "_", key.fork == MAIN_FORKNUM ? "" : forkNames[key.fork],
                    segment_number == 0 ? "" : psprintf(".%u", segment_number));
}

static ForkImage *ensure_fork(StorageImage *image, ForkKey key)
{
    bool is_found;
    ForkImage *fork = hash_search(image->forks, &key, HASH_ENTER, &is_found);

    if (!is_found)
        *fork = (ForkImage){.key = key};
    return fork;
}

/* Adds an entry without content for each fork on disk that has none. */
static void add_existing_forks(StorageImage *image)
{
    ListCell *cell;

    foreach (cell, list_concat(list_directory(format_directory(MyDatabaseId)), list_directory("global"))) {
        ForkKey key;

        if (parse_segment_path(lfirst(cell), &key, &(BlockNumber){}))
            ensure_fork(image, key);
    }
}

Page storage_get_page(const ForkImage *fork, BlockNumber block)
{
    return fork->content + (size_t)block * BLCKSZ;
}

/* Returns the number of the fork's blocks in the segment that starts at `first_block`. */
static BlockNumber count_segment_blocks(const ForkImage *fork, BlockNumber first_block)
{
    return Min(fork->block_count - first_block, RELSEG_SIZE);
}

static void read_fork(ForkImage *fork)
{
    for (off_t size = (off_t)RELSEG_SIZE * BLCKSZ; size == (off_t)RELSEG_SIZE * BLCKSZ;) {
        size = get_file_size(format_segment_path(fork->key, fork->block_count / RELSEG_SIZE));
        fork->block_count += Max(size, 0) / BLCKSZ;
    }
    fork->content = palloc_extended((size_t)fork->block_count * BLCKSZ, MCXT_ALLOC_HUGE);
    for (BlockNumber block = 0; block < fork->block_count; block += RELSEG_SIZE)
        read_file(format_segment_path(fork->key, block / RELSEG_SIZE), storage_get_page(fork, block),
                  (off_t)count_segment_blocks(fork, block) * BLCKSZ);
}

static CatalogFile *read_catalog_file(Oid database, const char *name)
{
    CatalogFile *file = palloc0(sizeof *file);

    file->path = psprintf("%s/%s", format_directory(database), name);
    file->size = get_file_size(file->path);
    if (file->size >= 0) {
        file->content = palloc(file->size);
        read_file(file->path, file->content, file->size);
    }
    return file;
}

static List *list_databases(void)
{
    List *oids = NIL;
    ListCell *cell;

    foreach (cell, list_directory("base")) {
        Oid oid = atooid(strrchr(lfirst(cell), '/') + 1);

        if (OidIsValid(oid))
            oids = lappend_oid(oids, oid);
    }
    return oids;
}

static void check_no_tablespaces(void)
{
    if (list_directory("pg_tblspc") != NIL)
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("pgtangle cannot restore a database cluster that has tablespaces"),
            errhint(
                "Remove CREATE TABLESPACE and the TABLESPACE clauses, as pg_dump --no-tablespaces does."));
}

StorageImage *storage_save(void)
{
    StorageImage *image = palloc0(sizeof *image);
    HASHCTL options = {
        .keysize = sizeof(ForkKey), .entrysize = sizeof(ForkImage), .hcxt = CurrentMemoryContext};
    HASH_SEQ_STATUS iterator;

    check_no_tablespaces();
    image->context = CurrentMemoryContext;
    image->forks = hash_create("pgtangle forks", 1024, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    image->database_oids = list_databases();
    image->catalog_files = list_make4(read_catalog_file(MyDatabaseId, "pg_filenode.map"),
                                      read_catalog_file(InvalidOid, "pg_filenode.map"),
                                      read_catalog_file(MyDatabaseId, "pg_internal.init"),
                                      read_catalog_file(InvalidOid, "pg_internal.init"));
    add_existing_forks(image);
    hash_seq_init(&iterator, image->forks);
    for (ForkImage *fork; (fork = hash_seq_search(&iterator));)
        read_fork(fork);
    write_log_start();
    return image;
}

void storage_describe_relation(StorageImage *image, Form_pg_class row)
{
    if (!RELKIND_HAS_STORAGE(row->relkind))
        return;

    ForkKey key = {row->relisshared ? InvalidOid : MyDatabaseId, row->relfilenode, INVALID_PROC_NUMBER,
                   MAIN_FORKNUM};
    if (!OidIsValid(key.file_number))
        key.file_number = RelationMapOidToFilenumber(row->oid, row->relisshared);

    ForkImage *fork = ensure_fork(image, key);
    fork->relation = row->oid;
    fork->index_access_method = row->relkind == RELKIND_INDEX ? row->relam : InvalidOid;
}

static ForkKey make_fork_key(RelFileLocator locator, ForkNumber fork)
{
    return (ForkKey){locator.dbOid, locator.relNumber, INVALID_PROC_NUMBER, fork};
}

const ForkImage *storage_find_main_fork(StorageImage *image, RelFileLocator locator)
{
    ForkKey key = make_fork_key(locator, MAIN_FORKNUM);
    const ForkImage *fork = hash_search(image->forks, &key, HASH_FIND, nullptr);

    return fork && fork->content ? fork : nullptr;
}

static bool is_in_image_scope(ForkKey key)
{
    return key.database == MyDatabaseId || !OidIsValid(key.database);
}

static bool is_catalog(const ForkImage *fork)
{
    return OidIsValid(fork->relation) && fork->relation < FirstNormalObjectId;
}

static void mark_fork_changed(StorageImage *image, ForkImage *fork)
{
    if (!fork->is_changed)
        image->changed_forks = lappend(image->changed_forks, fork);
    fork->is_changed = true;
}

static void mark_blocks_written(StorageImage *image, ForkImage *fork, BlockNumber first_block,
                                BlockNumber end_block)
{
    mark_fork_changed(image, fork);
    fork->is_file_changed = true;
    image->has_catalog_changes |= is_catalog(fork);
    end_block = Min(end_block, fork->block_count);
    if (first_block < end_block) {
        fork->written_blocks = bms_add_range(fork->written_blocks, (int)first_block, (int)end_block - 1);
        fork->changed_blocks = bms_add_range(fork->changed_blocks, (int)first_block, (int)end_block - 1);
    }
}

static void collect_file_changes(StorageImage *image)
{
    int record_count;
    const WriteRecord *records = write_log_drain(&record_count);

    for (int i = 0; i < record_count; i++) {
        if (is_in_image_scope(records[i].key))
            mark_blocks_written(image, ensure_fork(image, records[i].key), records[i].first_block,
                                records[i].end_block);
    }
    if (record_count < 0) {
        MemoryContext previous_context = MemoryContextSwitchTo(CurTransactionContext);
        HASH_SEQ_STATUS iterator;

        add_existing_forks(image);
        MemoryContextSwitchTo(previous_context);
        hash_seq_init(&iterator, image->forks);
        for (ForkImage *fork; (fork = hash_seq_search(&iterator));)
            mark_blocks_written(image, fork, 0, InvalidBlockNumber);
    }
}

/* Records the change in a shared buffer, if it has one. */
static void collect_buffer_change(StorageImage *image, BufferDesc *buffer, bool is_dirty)
{
    ForkKey key = make_fork_key(BufTagGetRelFileLocator(&buffer->tag), buffer->tag.forkNum);
    BlockNumber block = buffer->tag.blockNum;

    if (!is_in_image_scope(key))
        return;

    /* A block beyond the image has extended the file, so the write log has it. */
    ForkImage *fork = hash_search(image->forks, &key, HASH_FIND, nullptr);
    if (!fork || block >= fork->block_count)
        return;

    Page page = BufferGetPage(BufferDescriptorGetBuffer(buffer));
    Page saved_page = storage_get_page(fork, block);
    if (!is_dirty &&
        memcmp(page, saved_page, MAXALIGN(SizeOfPageHeaderData) + offsetof(FSMPageData, fp_nodes)) == 0)
        return;
    mark_fork_changed(image, fork);
    fork->changed_blocks = bms_add_member(fork->changed_blocks, (int)block);
    /* Setting hint bits leaves the LSN as it is. */
    image->has_catalog_changes |= is_catalog(fork) && PageGetLSN(page) != PageGetLSN(saved_page);
}

const List *storage_collect_changes(StorageImage *image)
{
    MemoryContext previous_context = MemoryContextSwitchTo(image->context);

    collect_file_changes(image);
    for (int i = 0; i < NBuffers; i++) {
        BufferDesc *buffer = GetBufferDescriptor(i);
        uint32 state = pg_atomic_read_u32(&buffer->state);

        /* Two changes do not mark a buffer dirty: a search of the free space map advances fp_next_slot, and
         * a reader initializes the header of an all-zero page of either map. */
        if ((state & BM_VALID) && ((state & BM_DIRTY) || buffer->tag.forkNum != MAIN_FORKNUM))
            collect_buffer_change(image, buffer, state & BM_DIRTY);
    }
    MemoryContextSwitchTo(previous_context);
    return image->changed_forks;
}

bool storage_has_catalog_changes(const StorageImage *image)
{
    return image->has_catalog_changes;
}

static void restore_segment(const ForkImage *fork, BlockNumber first_block)
{
    char *path = format_segment_path(fork->key, first_block / RELSEG_SIZE);
    BlockNumber block_count = count_segment_blocks(fork, first_block);
    int descriptor = open_file(path, O_WRONLY | O_CREAT);
    bool is_written = ftruncate(descriptor, (off_t)block_count * BLCKSZ) == 0;

    for (int block = bms_next_member(fork->written_blocks, (int)first_block - 1);
         is_written && block >= 0 && block - first_block < block_count;
         block = bms_next_member(fork->written_blocks, block))
        is_written = pwrite(descriptor, storage_get_page(fork, block), BLCKSZ,
                            (off_t)(block - first_block) * BLCKSZ) == BLCKSZ;
    close_file(descriptor, is_written, "write", path);
}

static void restore_fork_files(ForkImage *fork)
{
    BlockNumber segment_count =
        fork->content ? Max(1, (fork->block_count + RELSEG_SIZE - 1) / RELSEG_SIZE) : 0;

    /* The owner of a temporary relation drops its local buffers itself. */
    if (fork->key.backend == INVALID_PROC_NUMBER)
        DropRelationBuffers(smgropen(get_fork_locator(fork->key), INVALID_PROC_NUMBER), &fork->key.fork, 1,
                            &fork->block_count);
    for (BlockNumber number = 0; number < segment_count; number++)
        restore_segment(fork, number * RELSEG_SIZE);
    for (BlockNumber number = segment_count; remove_file(format_segment_path(fork->key, number));)
        number++;
}

/* Returns nullptr if no shared buffer holds the block. */
static BufferDesc *find_buffer(ForkKey key, BlockNumber block)
{
    RelFileLocator locator = get_fork_locator(key);
    BufferTag tag;

    InitBufferTag(&tag, &locator, key.fork, block);

    uint32 hash = BufTableHashCode(&tag);
    LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
    int index = BufTableLookup(&tag, hash);
    LWLockRelease(BufMappingPartitionLock(hash));
    return index >= 0 ? GetBufferDescriptor(index) : nullptr;
}

static void restore_fork_buffers(const ForkImage *fork)
{
    for (int block = -1; (block = bms_next_member(fork->changed_blocks, block)) >= 0;) {
        BufferDesc *buffer = find_buffer(fork->key, block);

        if (buffer) {
            memcpy(BufferGetPage(BufferDescriptorGetBuffer(buffer)), storage_get_page(fork, block), BLCKSZ);

            uint32 state = LockBufHdr(buffer);
            UnlockBufHdr(buffer, state & ~(BM_DIRTY | BM_JUST_DIRTIED | BM_CHECKPOINT_NEEDED));
        }
    }
}

static void invalidate_fork_caches(const ForkImage *fork)
{
    /* Backends cache open segments, the sizes of the maps and the target block for insertions. */
    CacheInvalidateSmgr((RelFileLocatorBackend){get_fork_locator(fork->key), fork->key.backend});

    /* A B-tree's relation cache entry holds only its metapage, block 0. Other index types cache more. */
    if (OidIsValid(fork->index_access_method) &&
        (fork->index_access_method != BTREE_AM_OID || bms_is_member(0, fork->changed_blocks)))
        backends_invalidate_relation(fork->relation);
}

static void restore_catalog_file(const CatalogFile *file)
{
    if (!file->content) {
        remove_file(file->path);
        return;
    }

    int descriptor = open_file(file->path, O_WRONLY | O_CREAT | O_TRUNC);
    close_file(descriptor, write(descriptor, file->content, file->size) == file->size, "write", file->path);
}

static void remove_new_databases(const StorageImage *image)
{
    List *database_oids = list_databases();
    ListCell *cell;

    if (list_difference_oid(image->database_oids, database_oids) != NIL)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("pgtangle cannot undo DROP DATABASE of a database that existed before the run"));
    foreach (cell, list_difference_oid(database_oids, image->database_oids)) {
        DropDatabaseBuffers(lfirst_oid(cell));
        ForgetDatabaseSyncRequests(lfirst_oid(cell));
        if (!rmtree(format_directory(lfirst_oid(cell)), true))
            report_file_error("remove", format_directory(lfirst_oid(cell)));
    }
}

static void restore_catalog_dependents(const StorageImage *image)
{
    ListCell *cell;

    /* DROP and TRUNCATE leave an unlink request, with which the next checkpoint would delete a restored file.
     */
    ForgetDatabaseSyncRequests(MyDatabaseId);
    ForgetDatabaseSyncRequests(InvalidOid);
    foreach (cell, image->catalog_files)
        restore_catalog_file(lfirst(cell));
    backends_invalidate_catalogs();
}

static void clear_changes(StorageImage *image)
{
    ListCell *cell;

    foreach (cell, image->changed_forks) {
        ForkImage *fork = lfirst(cell);

        bms_free(fork->written_blocks);
        bms_free(fork->changed_blocks);
        fork->written_blocks = fork->changed_blocks = nullptr;
        fork->is_changed = fork->is_file_changed = false;
        if (!fork->content)
            hash_search(image->forks, &fork->key, HASH_REMOVE, nullptr);
    }
    list_free(image->changed_forks);
    image->changed_forks = NIL;
    image->has_catalog_changes = false;
}

bool storage_restore(StorageImage *image)
{
    const List *changed_forks = storage_collect_changes(image);
    bool has_catalog_changes = image->has_catalog_changes;
    ListCell *cell;

    if (has_catalog_changes) {
        check_no_tablespaces();
        remove_new_databases(image);
    }
    foreach (cell, changed_forks) {
        ForkImage *fork = lfirst(cell);

        if (fork->is_file_changed)
            restore_fork_files(fork);
        restore_fork_buffers(fork);
        if (!has_catalog_changes)
            invalidate_fork_caches(fork);
    }
    if (has_catalog_changes)
        restore_catalog_dependents(image);
    clear_changes(image);
    return has_catalog_changes;
}
