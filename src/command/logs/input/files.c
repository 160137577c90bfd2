#include "command/logs/input/files.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static LogFile *get_file(const GArray *files, guint index)
{
    return &g_array_index(files, LogFile, index);
}

static void file_clear(gpointer data)
{
    g_free(((LogFile *)data)->path);
}

static bool add_path(GArray *files, const char *path, bool is_in_directory, GError **error);

static bool add_directory(GArray *files, const char *path, GError **error)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, error);

    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        g_autofree char *entry_path = g_build_filename(path, name, nullptr);

        if (*name != '.' && !add_path(files, entry_path, true, error) && error)
            return false;
    }
    return directory;
}

static bool add_path(GArray *files, const char *path, bool is_in_directory, GError **error)
{
    LogFile file = {.is_in_directory = is_in_directory};
    bool is_stdin = strcmp(path, "-") == 0;

    if ((is_stdin ? fstat(STDIN_FILENO, &file.status) : stat(path, &file.status)) != 0)
        return is_in_directory ||
               error_set(error, TANGLE_ERROR_INPUT,
                         "in psql, SELECT pg_current_logfile() returns the path of the server's log",
                         "%s: %s", path, g_strerror(errno));
    if (S_ISDIR(file.status.st_mode) && !is_stdin)
        return (is_in_directory && g_file_test(path, G_FILE_TEST_IS_SYMLINK)) ||
               add_directory(files, path, error);
    if (!is_in_directory || S_ISREG(file.status.st_mode)) {
        file.path = g_strdup(path);
        g_array_append_val(files, file);
    }
    return true;
}

/* Returns the length of `path` without the extension of a log_destination. *rank receives the index of
 * that extension. */
static size_t get_stem_length(const char *path, int *rank)
{
    static const char *const extensions[] = {".csv", ".json", ".log"};
    size_t length = strlen(path);

    length -= g_str_has_suffix(path, ".gz")    ? strlen(".gz")
              : g_str_has_suffix(path, ".zst") ? strlen(".zst")
                                               : 0;
    for (*rank = 0; *rank < (int)G_N_ELEMENTS(extensions); ++*rank) {
        size_t extension_length = strlen(extensions[*rank]);

        if (length > extension_length &&
            memcmp(path + length - extension_length, extensions[*rank], extension_length) == 0)
            return length - extension_length;
    }
    return strlen(path);
}

static gint compare_names(gconstpointer a, gconstpointer b)
{
    const char *left = ((const LogFile *)a)->path, *right = ((const LogFile *)b)->path;
    int left_rank, right_rank;
    size_t left_length = get_stem_length(left, &left_rank),
           right_length = get_stem_length(right, &right_rank);
    int order = strncmp(left, right, MIN(left_length, right_length));

    return order                         ? order
           : left_length != right_length ? (left_length < right_length ? -1 : 1)
                                         : left_rank - right_rank;
}

static gint compare_sort_times(gconstpointer a, gconstpointer b)
{
    const struct timespec *left = &((const LogFile *)a)->sort_time, *right = &((const LogFile *)b)->sort_time;

    if (left->tv_sec != right->tv_sec)
        return left->tv_sec < right->tv_sec ? -1 : 1;
    return (left->tv_nsec > right->tv_nsec) - (left->tv_nsec < right->tv_nsec);
}

static bool is_same_log(const char *first, const char *second)
{
    int first_rank, second_rank;
    size_t length = get_stem_length(first, &first_rank);

    return length == get_stem_length(second, &second_rank) && strncmp(first, second, length) == 0 &&
           first_rank != second_rank;
}

static void remove_repeated_files(GArray *files)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (guint i = 0; i < files->len;) {
        const struct stat *status = &get_file(files, i)->status;

        if (g_hash_table_add(
                seen, g_strdup_printf("%ju %ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino)))
            i++;
        else
            g_array_remove_index(files, i);
    }
}

GArray *files_list(char **operands, GError **error)
{
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(LogFile));

    g_array_set_clear_func(files, file_clear);
    for (; *operands; operands++) {
        if (!add_path(files, *operands, false, error) && error)
            return nullptr;
    }
    remove_repeated_files(files);
    g_array_sort(files, compare_names);
    for (guint i = 0; i < files->len; i++) {
        LogFile *file = get_file(files, i);

        file->is_duplicate = i && is_same_log(get_file(files, i - 1)->path, file->path);
        file->sort_time = file->is_duplicate ? get_file(files, i - 1)->sort_time : file->status.st_mtim;
    }
    /* The sort is stable, so the formats of one log stay adjacent. */
    g_array_sort(files, compare_sort_times);
    return g_steal_pointer(&files);
}
