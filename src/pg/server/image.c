#include "pg/server/image.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/error.h"
#include "pg/server/account.h"

/* An image is a GVariant followed by its checksum. The variant holds the cache key, the entries of the top
 * directory, and the file contents. An entry holds a name, and either its own entries or the index of its
 * content. */
#define ENTRIES_TYPE "a(sv)"
#define IMAGE_TYPE "(s" ENTRIES_TYPE "aay)"

#define DATABASES_DIRECTORY "base"

/* initdb creates template1, template0 and then postgres, so they have the lowest OIDs. */
constexpr int TEMPLATE_COUNT = 2;

typedef XXH64_hash_t Checksum;

typedef struct {
    GVariantBuilder contents;
    GHashTable *indexes; /* maps GBytes to its index in `contents` */
    bool has_failed;
} Packer;

static GVariant *pack_file(Packer *packer, const char *path)
{
    char *data = nullptr;
    gsize size = 0;

    packer->has_failed |= !g_file_get_contents(path, &data, &size, nullptr);

    g_autoptr(GBytes) content = g_bytes_new_take(data, size);
    void *index;
    if (!g_hash_table_lookup_extended(packer->indexes, content, nullptr, &index)) {
        index = GUINT_TO_POINTER(g_hash_table_size(packer->indexes));
        g_hash_table_insert(packer->indexes, g_bytes_ref(content), index);
        g_variant_builder_add_value(&packer->contents,
                                    g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, content, true));
    }
    return g_variant_new_uint32(GPOINTER_TO_UINT(index));
}

static GVariant *pack_directory(Packer *packer, const char *directory)
{
    g_autoptr(GDir) names = g_dir_open(directory, 0, nullptr);
    GVariantBuilder entries;

    packer->has_failed |= !names;
    g_variant_builder_init(&entries, G_VARIANT_TYPE(ENTRIES_TYPE));
    for (const char *name; names && (name = g_dir_read_name(names));) {
        g_autofree char *path = g_build_filename(directory, name, nullptr);

        g_variant_builder_add(&entries, "(sv)", name,
                              g_file_test(path, G_FILE_TEST_IS_DIR) ? pack_directory(packer, path)
                                                                    : pack_file(packer, path));
    }
    return g_variant_builder_end(&entries);
}

GBytes *image_pack(const char *directory, const char *cache_key)
{
    g_autoptr(GHashTable) indexes =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr);
    Packer packer = {.indexes = indexes};

    g_variant_builder_init(&packer.contents, G_VARIANT_TYPE("aay"));

    GVariant *entries = pack_directory(&packer, directory);
    g_autoptr(GVariant) variant =
        g_variant_new("(s@" ENTRIES_TYPE "aay)", cache_key, entries, &packer.contents);
    if (packer.has_failed)
        return nullptr;

    gsize size = g_variant_get_size(variant);
    guchar *data = g_malloc(size + sizeof(Checksum));
    g_variant_store(variant, data);
    memcpy(data + size, &(Checksum){XXH3_64bits(data, size)}, sizeof(Checksum));
    return g_bytes_new_take(data, size + sizeof(Checksum));
}

static GVariant *get_variant(GBytes *image)
{
    g_autoptr(GBytes) body = g_bytes_new_from_bytes(image, 0, g_bytes_get_size(image) - sizeof(Checksum));

    return g_variant_new_from_bytes(G_VARIANT_TYPE(IMAGE_TYPE), body, false);
}

bool image_is_valid(GBytes *image, const char *cache_key)
{
    gsize size;
    const guchar *data = g_bytes_get_data(image, &size);

    if (size <= sizeof(Checksum))
        return false;
    size -= sizeof(Checksum);
    if (memcmp(data + size, &(Checksum){XXH3_64bits(data, size)}, sizeof(Checksum)) != 0)
        return false;

    g_autoptr(GVariant) variant = get_variant(image);
    g_autoptr(GVariant) stored_key = g_variant_get_child_value(variant, 0);
    return strcmp(g_variant_get_string(stored_key, nullptr), cache_key) == 0;
}

static bool write_content(int fd, GVariant *contents, guint32 index)
{
    g_autoptr(GVariant) content = g_variant_get_child_value(contents, index);
    const char *data = g_variant_get_data(content);

    for (gsize remaining_bytes = g_variant_get_size(content); remaining_bytes > 0;) {
        ssize_t written = write(fd, data, remaining_bytes);

        if (written < 0)
            return false;
        data += written;
        remaining_bytes -= written;
    }
    return true;
}

/* This function and the next return 0 or an errno value. */
static int unpack_file(int parent_fd, const char *name, guint32 index, GVariant *contents)
{
    int fd = openat(parent_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno;

    int error_number = write_content(fd, contents, index) && account_chown(fd) ? 0 : errno;
    close(fd);
    return error_number;
}

static int unpack_directory(int parent_fd, const char *name, GVariant *entries, GVariant *contents)
{
    mkdirat(parent_fd, name, 0700);

    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno;

    int error_number = account_chown(fd) ? 0 : errno;
    for (gsize i = 0; !error_number && entries && i < g_variant_n_children(entries); i++) {
        g_autofree char *entry_name = nullptr;
        g_autoptr(GVariant) entry = nullptr;

        g_variant_get_child(entries, i, "(sv)", &entry_name, &entry);
        error_number =
            g_variant_is_container(entry)
                ? unpack_directory(fd, entry_name,
                                   strcmp(entry_name, DATABASES_DIRECTORY) == 0 ? nullptr : entry, contents)
                : unpack_file(fd, entry_name, g_variant_get_uint32(entry), contents);
    }
    close(fd);
    return error_number;
}

static GVariant *find_entry(GVariant *entries, const char *name)
{
    for (gsize i = 0; i < g_variant_n_children(entries); i++) {
        g_autofree char *entry_name = nullptr;
        g_autoptr(GVariant) entry = nullptr;

        g_variant_get_child(entries, i, "(sv)", &entry_name, &entry);
        if (strcmp(entry_name, name) == 0)
            return g_steal_pointer(&entry);
    }
    return nullptr;
}

static guint64 get_database_oid(GVariant *databases, gsize index)
{
    const char *name = nullptr;

    g_variant_get_child(databases, index, "(&sv)", &name, nullptr);
    return g_ascii_strtoull(name, nullptr, 10);
}

static ImagePart get_database_part(GVariant *databases, gsize index)
{
    int older_count = 0;

    for (gsize i = 0; i < g_variant_n_children(databases); i++)
        older_count += get_database_oid(databases, i) < get_database_oid(databases, index);
    if (older_count < TEMPLATE_COUNT)
        return IMAGE_TEMPLATE_DATABASES;
    return older_count == TEMPLATE_COUNT ? IMAGE_MAINTENANCE_DATABASE : IMAGE_SPARE_DATABASE;
}

/* Returns 0 or an errno value. The directories of the other parts are created too, but stay as they are. */
static int unpack_databases(int data_fd, GVariant *databases, ImagePart part, GVariant *contents)
{
    int error_number = 0;

    for (gsize i = 0; !error_number && i < g_variant_n_children(databases); i++) {
        g_autofree char *name = nullptr;
        g_autoptr(GVariant) files = nullptr;

        g_variant_get_child(databases, i, "(sv)", &name, &files);

        g_autofree char *path = g_build_filename(DATABASES_DIRECTORY, name, nullptr);
        bool is_selected = get_database_part(databases, i) == part;

        error_number = unpack_directory(data_fd, path, is_selected ? files : nullptr, contents);
    }
    return error_number;
}

bool image_unpack(GBytes *image, ImagePart part, const char *directory, GError **error)
{
    g_autoptr(GVariant) variant = get_variant(image);
    g_autoptr(GVariant) entries = g_variant_get_child_value(variant, 1);
    g_autoptr(GVariant) contents = g_variant_get_child_value(variant, 2);
    g_autoptr(GVariant) databases = find_entry(entries, DATABASES_DIRECTORY);
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int error_number = fd < 0                       ? errno
                       : part == IMAGE_SERVER_FILES ? unpack_directory(fd, ".", entries, contents)
                                                    : unpack_databases(fd, databases, part, contents);

    if (fd >= 0)
        close(fd);

    return !error_number ||
           error_set(error, TANGLE_ERROR_SERVER, "set PGTANGLE_TMPDIR to a directory with 128 MB free",
                     "could not write the temporary server's files in %s: %s", directory,
                     g_strerror(error_number));
}
