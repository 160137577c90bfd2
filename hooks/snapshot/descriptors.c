/* A forked process shares its parent's pipes, epoll instances and file offsets. A copy (a process that is
 * forked from the snapshot) needs its own. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "snapshot.h"

constexpr int MAX_DESCRIPTORS = 256;
constexpr int MAX_REGISTRATIONS = 256;
constexpr int MAX_PIPE_BYTES = 64;

typedef enum {
    DESCRIPTOR_FILE,
    DESCRIPTOR_STREAM, /* stdout or stderr */
    DESCRIPTOR_PIPE,
    DESCRIPTOR_EVENTFD,
    DESCRIPTOR_EPOLL,
    DESCRIPTOR_PROXY_SOCKET,
} DescriptorKind;

typedef struct {
    int number;
    DescriptorKind kind;
    int status_flags;
    int descriptor_flags;
    ino_t inode;
    long long value; /* a file's offset, a stream's index, the bytes in a pipe, a counter, or TCP_NODELAY */
    char pipe_bytes[MAX_PIPE_BYTES];
} SavedDescriptor;

typedef struct {
    int epoll;
    int target;
    struct epoll_event event;
} Registration;

static SavedDescriptor descriptors[MAX_DESCRIPTORS];
static int descriptor_count;
static Registration registrations[MAX_REGISTRATIONS];
static int registration_count;

/* Returns the hexadecimal or decimal number after the next `label` in `text`. */
static unsigned long long read_field(const char *text, const char *label, int base)
{
    const char *field = strstr(text, label);

    return field ? strtoull(field + strlen(label), nullptr, base) : 0;
}

static bool save_anonymous_inode(SavedDescriptor *saved)
{
    char path[64];
    char target[64] = "";

    snprintf(path, sizeof path, "/proc/self/fd/%d", saved->number);
    if (readlink(path, target, sizeof target - 1) < 0)
        return false;
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", saved->number);

    const char *text = proc_read_file(path);

    if (text && strcmp(target, "anon_inode:[eventfd]") == 0) {
        saved->kind = DESCRIPTOR_EVENTFD;
        saved->value = (long long)read_field(text, "eventfd-count:", 16);
        return read_field(text, "eventfd-semaphore:", 10) == 0;
    }
    if (!text || strcmp(target, "anon_inode:[eventpoll]") != 0)
        return false;
    saved->kind = DESCRIPTOR_EPOLL;
    for (; (text = strstr(text, "tfd:")) && registration_count < MAX_REGISTRATIONS; text++)
        registrations[registration_count++] = (Registration){
            saved->number,
            (int)read_field(text, "tfd:", 10),
            {(uint32_t)read_field(text, "events:", 16), {.u64 = read_field(text, "data:", 16)}}};
    return !text;
}

static bool is_reading_end(const SavedDescriptor *saved)
{
    return (saved->status_flags & O_ACCMODE) == O_RDONLY;
}

/* Returns the other end of a pipe, or nullptr unless the process has exactly one descriptor for each end. */
static const SavedDescriptor *find_other_end(const SavedDescriptor *end)
{
    const SavedDescriptor *other_end = nullptr;
    int count = 0;

    for (const SavedDescriptor *saved = descriptors; saved < descriptors + descriptor_count; saved++) {
        if (saved != end && saved->kind == DESCRIPTOR_PIPE && saved->inode == end->inode) {
            other_end = saved;
            count++;
        }
    }
    return count == 1 && is_reading_end(other_end) != is_reading_end(end) ? other_end : nullptr;
}

/* libuv keeps a byte in a pipe, as a lock. */
static bool save_pipe(SavedDescriptor *saved)
{
    const SavedDescriptor *other_end = find_other_end(saved);
    int size = 0;

    if (!other_end || !is_reading_end(saved))
        return other_end;
    if (ioctl(saved->number, FIONREAD, &size) != 0 || size > MAX_PIPE_BYTES)
        return false;
    saved->value = size;
    return size == 0 || (read(saved->number, saved->pipe_bytes, size) == size &&
                         write(other_end->number, saved->pipe_bytes, size) == size);
}

static bool save_descriptor(SavedDescriptor *saved, const struct stat *status, int proxy_socket)
{
    for (int index = 0; index < SNAPSHOT_STREAM_COUNT && S_ISFIFO(status->st_mode); index++) {
        struct stat stream;

        if (fstat(STDOUT_FILENO + index, &stream) == 0 && stream.st_ino == status->st_ino) {
            saved->kind = DESCRIPTOR_STREAM;
            saved->value = index;
            return true;
        }
    }
    if (saved->number == proxy_socket) {
        int has_no_delay = 0;

        getsockopt(proxy_socket, IPPROTO_TCP, TCP_NODELAY, &has_no_delay, &(socklen_t){sizeof(int)});
        saved->kind = DESCRIPTOR_PROXY_SOCKET;
        saved->value = has_no_delay;
        return true;
    }
    if (S_ISFIFO(status->st_mode)) {
        saved->kind = DESCRIPTOR_PIPE;
        return true;
    }
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode) && !S_ISCHR(status->st_mode))
        return !S_ISSOCK(status->st_mode) && save_anonymous_inode(saved);
    saved->kind = DESCRIPTOR_FILE;
    saved->value = lseek(saved->number, 0, SEEK_CUR);
    /* Copies may share a log, but no file that they overwrite. */
    return S_ISCHR(status->st_mode) || is_reading_end(saved) || saved->status_flags & O_APPEND;
}

bool descriptors_save(int proxy_socket)
{
    int numbers[MAX_DESCRIPTORS];
    int count = proc_list_numbers("/proc/self/fd", numbers, MAX_DESCRIPTORS);

    for (int i = 0; i < count; i++) {
        struct stat status;

        /* The list includes the descriptor of the directory itself. */
        if (numbers[i] == SNAPSHOT_SOCKET || fstat(numbers[i], &status) != 0)
            continue;

        SavedDescriptor *saved = &descriptors[descriptor_count++];

        *saved = (SavedDescriptor){numbers[i], .status_flags = fcntl(numbers[i], F_GETFL),
                                   .descriptor_flags = fcntl(numbers[i], F_GETFD), .inode = status.st_ino};
        if (!save_descriptor(saved, &status, proxy_socket))
            return false;
    }
    for (int i = 0; i < descriptor_count; i++) {
        if (descriptors[i].kind == DESCRIPTOR_PIPE && !save_pipe(&descriptors[i]))
            return false;
    }
    return count >= 0;
}

/* The numbers stay in use, so that no new descriptor gets one of them. */
void descriptors_release(void)
{
    for (int i = 0; i < descriptor_count; i++) {
        if (descriptors[i].kind != DESCRIPTOR_FILE)
            dup2(SNAPSHOT_SOCKET, descriptors[i].number);
    }
}

/* Moves the descriptor `source` to the saved number. */
static bool install_descriptor(const SavedDescriptor *saved, int source)
{
    return source >= 0 && dup2(source, saved->number) >= 0 && close(source) == 0 &&
           fcntl(saved->number, F_SETFD, saved->descriptor_flags) == 0 &&
           (saved->status_flags & O_PATH || fcntl(saved->number, F_SETFL, saved->status_flags) == 0);
}

static bool recreate_descriptor(const SavedDescriptor *saved, const int streams[SNAPSHOT_STREAM_COUNT])
{
    char path[64];
    int ends[2];

    switch (saved->kind) {
    case DESCRIPTOR_FILE:
        snprintf(path, sizeof path, "/proc/self/fd/%d", saved->number);
        return install_descriptor(saved, open(path, saved->status_flags & ~O_NOFOLLOW)) &&
               (saved->value <= 0 || lseek(saved->number, saved->value, SEEK_SET) >= 0);
    case DESCRIPTOR_STREAM:
        return install_descriptor(saved, dup(streams[saved->value]));
    case DESCRIPTOR_PIPE:
        return !is_reading_end(saved) ||
               (pipe(ends) == 0 && write(ends[1], saved->pipe_bytes, saved->value) == saved->value &&
                install_descriptor(saved, ends[0]) && install_descriptor(find_other_end(saved), ends[1]));
    case DESCRIPTOR_EVENTFD:
        return install_descriptor(saved, eventfd((unsigned)saved->value, 0));
    case DESCRIPTOR_EPOLL:
        return install_descriptor(saved, epoll_create1(0));
    case DESCRIPTOR_PROXY_SOCKET:
        return install_descriptor(saved, socket(AF_INET, SOCK_STREAM, 0)) &&
               setsockopt(saved->number, IPPROTO_TCP, TCP_NODELAY, &(int){(int)saved->value}, sizeof(int)) ==
                   0;
    }
    return false;
}

bool descriptors_recreate(const int streams[SNAPSHOT_STREAM_COUNT])
{
    for (int i = 0; i < descriptor_count; i++) {
        if (!recreate_descriptor(&descriptors[i], streams))
            return false;
    }
    for (Registration *entry = registrations; entry < registrations + registration_count; entry++) {
        if (epoll_ctl(entry->epoll, EPOLL_CTL_ADD, entry->target, &entry->event) != 0)
            return false;
    }
    return true;
}
