#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "snapshot.h"

char *proc_read_file(const char *path)
{
    static char text[1 << 20];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    ssize_t byte_count = -1;

    while (file >= 0 && (byte_count = read(file, text + length, sizeof text - 1 - length)) > 0)
        length += byte_count;
    close(file);
    text[length] = '\0';
    return byte_count == 0 && length < sizeof text - 1 ? text : nullptr;
}

int proc_list_numbers(const char *path, int *numbers, int capacity)
{
    alignas(struct dirent64) char entries[4096];
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ssize_t size = -1;
    int count = 0;

    while (directory >= 0 && (size = getdents64(directory, entries, sizeof entries)) > 0) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(entries + offset);

            if (entry->d_name[0] != '.' && count++ < capacity)
                numbers[count - 1] = (int)strtol(entry->d_name, nullptr, 10);
            offset += entry->d_reclen;
        }
    }
    close(directory);
    return size == 0 && count <= capacity ? count : -1;
}
