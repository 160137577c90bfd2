#include "confinement/socket_call.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

typedef struct {
    SocketCall *call;
    const char *proc_directory; /* "/proc/PID" */
    int memory_fd;
} CallReader;

typedef union {
    struct sockaddr_storage storage;
    struct sockaddr_un unix_address;
} RawAddress;

static bool read_memory(const CallReader *reader, uint64_t pointer, void *buffer, size_t size)
{
    if (pread(reader->memory_fd, buffer, size, (off_t)pointer) == (ssize_t)size)
        return true;
    if (!reader->call->read_error)
        reader->call->read_error = g_strdup("the address of its system call is not readable");
    return false;
}

/* Spells the name as /proc/net/unix does, with "@" for each zero byte. */
static char *format_abstract_name(const char *bytes, size_t length)
{
    char *name = g_malloc0(length + 1);

    for (size_t i = 0; i < length; i++)
        name[i] = bytes[i] ? bytes[i] : '@';
    return name;
}

static void resolve_path(const CallReader *reader, const char *path, SocketAddress *address)
{
    g_autofree char *absolute = g_path_is_absolute(path)
                                    ? g_strdup(path)
                                    : g_build_filename(reader->proc_directory, "cwd", path, nullptr);

    address->path = realpath(absolute, nullptr);
    if (address->path)
        return;
    address->path_errno = errno;

    /* This is the canonical path that the socket has once bind() has created it. */
    g_autofree char *directory = g_path_get_dirname(absolute);
    g_autofree char *canonical_directory = realpath(directory, nullptr);
    g_autofree char *name = g_path_get_basename(absolute);

    address->path =
        canonical_directory ? g_build_filename(canonical_directory, name, nullptr) : g_strdup(path);
}

static void read_address(const CallReader *reader, uint64_t pointer, socklen_t size)
{
    RawAddress raw = {};

    size = MIN(size, sizeof raw);
    /* The kernel rejects a shorter address, or takes it as a request to choose one. */
    if (!pointer || size <= sizeof(sa_family_t) || !read_memory(reader, pointer, &raw, size))
        return;
    /* AF_UNSPEC disconnects in connect(), but an IPv4 datagram socket sends to it as to AF_INET. */
    if (raw.storage.ss_family == AF_UNSPEC && reader->call->kind == SOCKET_CALL_SEND)
        raw.storage.ss_family = AF_INET;

    SocketAddress address = {.family = raw.storage.ss_family};

    if (address.family == AF_INET || address.family == AF_INET6) {
        address.family = AF_INET;
        address.internet = address_normalize_destination(address_from_sockaddr(&raw));
    } else if (address.family == AF_UNIX) {
        const char *bytes = raw.unix_address.sun_path;
        size_t length = MIN(size - sizeof(sa_family_t), sizeof raw.unix_address.sun_path);
        g_autofree char *path = g_strndup(bytes, length);

        if (*path)
            resolve_path(reader, path, &address);
        else
            address.path = format_abstract_name(bytes, length);
    }
    g_array_append_val(reader->call->addresses, address);
}

/* A struct mmsghdr starts with a struct msghdr, so this serves sendmsg() and sendmmsg(). */
static void read_messages(const CallReader *reader, uint64_t pointer, unsigned count)
{
    struct msghdr header;

    for (unsigned i = 0; i < MIN(count, UIO_MAXIOV); i++) {
        if (!read_memory(reader, pointer + i * sizeof(struct mmsghdr), &header, sizeof header))
            return;
        read_address(reader, (uintptr_t)header.msg_name, header.msg_namelen);
    }
}

static void read_arguments(const CallReader *reader, const struct seccomp_data *data)
{
    switch (data->nr) {
    case SCMP_SYS(bind):
    case SCMP_SYS(connect):
        read_address(reader, data->args[1], data->args[2]);
        break;
    case SCMP_SYS(sendto):
        read_address(reader, data->args[4], data->args[5]);
        break;
    case SCMP_SYS(sendmsg):
        read_messages(reader, data->args[1], 1);
        break;
    case SCMP_SYS(sendmmsg):
        read_messages(reader, data->args[1], data->args[2]);
        break;
    case SCMP_SYS(listen):
        break;
    default:
        reader->call->read_error = g_strdup_printf("its system call %d is not supported", data->nr);
    }
}

static void identify_socket(const CallReader *reader, int fd)
{
    g_autofree char *path = g_strdup_printf("%s/fd/%d", reader->proc_directory, fd);
    char protocol_name[32] = "";
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    reader->call->inode = status.st_ino;
    getxattr(path, "system.sockprotoname", protocol_name, sizeof protocol_name - 1);
    if (g_str_has_prefix(protocol_name, "TCP") || g_str_has_prefix(protocol_name, "MPTCP"))
        reader->call->protocol = IPPROTO_TCP;
    else if (strcmp(protocol_name, "UDP") == 0 || strcmp(protocol_name, "UDPv6") == 0)
        reader->call->protocol = IPPROTO_UDP;
}

/* In a container, root usually lacks CAP_SYS_PTRACE, and can then read another user's process only under that
 * user's file system ids. They apply to the calling thread alone. Returns true if they were changed. */
static bool assume_process_owner(const char *proc_directory)
{
    struct stat status;

    if (geteuid() != 0 || stat(proc_directory, &status) != 0)
        return false;
    setfsgid(status.st_gid);
    setfsuid(status.st_uid);
    return true;
}

static void clear_address(void *address)
{
    g_free(((SocketAddress *)address)->path);
}

SocketCall socket_call_read(const struct seccomp_notif *notification)
{
    const struct seccomp_data *data = &notification->data;
    SocketCall call = {.kind = SOCKET_CALL_SEND,
                       .addresses = g_array_new(false, false, sizeof(SocketAddress))};

    g_array_set_clear_func(call.addresses, clear_address);
    if (data->arch != seccomp_arch_native()) {
        call.read_error = g_strdup("it was built for another architecture");
        return call;
    }
    if (data->nr == SCMP_SYS(bind) || data->nr == SCMP_SYS(listen))
        call.kind = SOCKET_CALL_BIND;
    else if (data->nr == SCMP_SYS(connect))
        call.kind = SOCKET_CALL_CONNECT;

    g_autofree char *proc_directory = g_strdup_printf("/proc/%u", notification->pid);
    g_autofree char *memory_path = g_build_filename(proc_directory, "mem", nullptr);
    CallReader reader = {&call, proc_directory, open(memory_path, O_RDONLY | O_CLOEXEC)};
    bool has_changed_ids = reader.memory_fd < 0 && assume_process_owner(proc_directory);

    if (has_changed_ids)
        reader.memory_fd = open(memory_path, O_RDONLY | O_CLOEXEC);
    if (reader.memory_fd < 0) {
        call.read_error = g_strdup_printf("could not open %s: %s", memory_path, g_strerror(errno));
    } else {
        read_arguments(&reader, data);
        close(reader.memory_fd);
    }
    identify_socket(&reader, (int)data->args[0]);
    if (has_changed_ids) {
        setfsuid(geteuid());
        setfsgid(getegid());
    }
    return call;
}

void socket_call_clear(SocketCall *call)
{
    g_clear_pointer(&call->addresses, g_array_unref);
    g_clear_pointer(&call->read_error, g_free);
}
