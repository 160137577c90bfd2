/* Decodes a system call that the filter has suspended, by reading the calling process through /proc. */
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include "confinement/address.h"

typedef enum : uint8_t {
    SOCKET_CALL_BIND, /* bind or listen */
    SOCKET_CALL_CONNECT,
    SOCKET_CALL_SEND,
} SocketCallKind;

typedef struct {
    int family;               /* AF_INET stands for IPv6 too */
    InternetAddress internet; /* for AF_INET */
    char *path;               /* for AF_UNIX: canonical if the file exists; "@NAME" for an abstract socket */
    int path_errno;           /* why `path` could not be resolved, or 0 */
} SocketAddress;

typedef struct {
    SocketCallKind kind;
    ino_t inode;       /* of the socket; 0 if unknown */
    int protocol;      /* IPPROTO_TCP, IPPROTO_UDP, or 0 for any other */
    GArray *addresses; /* SocketAddress: those that the call names */
    char *read_error;  /* why `addresses` may be incomplete, or nullptr */
} SocketCall;

/* The caller must clear the result. It describes the call only if the notification is still valid
 * afterwards, since the process may have exited. */
[[nodiscard]] SocketCall socket_call_read(const struct seccomp_notif *notification);

void socket_call_clear(SocketCall *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SocketCall, socket_call_clear)
