#include "confinement/policy.h"

#include <errno.h>

#include "confinement/socket_table.h"

struct Policy {
    AllowList *allow_list;
    GHashTable *own_inodes; /* of the sockets that confined processes have bound */
    GHashTable *own_paths;  /* of the socket files that they have created */
    bool is_strict;
};

/* The socket that is bound to a destination address. */
typedef enum : uint8_t {
    RECEIVER_NONE,
    RECEIVER_OWN,     /* a confined process bound it */
    RECEIVER_FOREIGN, /* another process did */
} Receiver;

constexpr Decision PROCEED = {};

void decision_clear(Decision *decision)
{
    g_clear_pointer(&decision->destination, g_free);
    g_clear_pointer(&decision->cause, g_free);
}

Policy *policy_new(AllowList *allow_list)
{
    Policy *policy = g_new(Policy, 1);

    *policy = (Policy){.allow_list = allow_list,
                       .own_inodes = g_hash_table_new(nullptr, nullptr),
                       .own_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
    return policy;
}

void policy_free(Policy *policy)
{
    g_hash_table_unref(policy->own_inodes);
    g_hash_table_unref(policy->own_paths);
    g_free(policy);
}

void policy_set_strict_mode(Policy *policy, bool is_strict)
{
    policy->is_strict = is_strict;
}

/* Takes ownership of both strings. */
static Decision make_denial(char *destination, char *cause)
{
    return (Decision){.error_number = EACCES, .is_denial = true, .destination = destination, .cause = cause};
}

static Decision deny_after_lookup_failure(char *destination, int error_number)
{
    return make_denial(destination,
                       g_strdup_printf("the kernel does not list its sockets: %s", g_strerror(error_number)));
}

/* With SO_REUSEPORT several sockets share an address, and any of them may get the connection. */
static Receiver classify_receivers(const Policy *policy, const GArray *inodes)
{
    for (guint i = 0; i < inodes->len; i++) {
        if (!g_hash_table_contains(policy->own_inodes, GSIZE_TO_POINTER(g_array_index(inodes, ino_t, i))))
            return RECEIVER_FOREIGN;
    }
    return inodes->len > 0 ? RECEIVER_OWN : RECEIVER_NONE;
}

/* `absent_errno` is the result of the call if nothing receives it. */
static Decision decide_by_receiver(const Policy *policy, Receiver receiver, const char *destination,
                                   int absent_errno)
{
    if (receiver == RECEIVER_OWN)
        return PROCEED;
    if (receiver == RECEIVER_NONE && !policy->is_strict)
        return (Decision){.error_number = absent_errno};

    Decision denial = make_denial(g_strdup(destination), nullptr);

    denial.has_listener = receiver == RECEIVER_FOREIGN;
    return denial;
}

/* To sort a host's addresses, a resolver connects a UDP socket to each, and sends nothing. glibc uses port 0
 * if no service was given, Go uses 9 or 53, and musl uses 65535. */
static bool is_route_probe(const SocketCall *call, uint16_t port)
{
    return call->kind == SOCKET_CALL_CONNECT && call->protocol == IPPROTO_UDP &&
           (port == 0 || port == 9 || port == 53 || port == G_MAXUINT16);
}

static Decision decide_internet(Policy *policy, const SocketCall *call, const InternetAddress *address)
{
    if (allow_list_contains_address(policy->allow_list, address) ||
        (!policy->is_strict && allow_list_is_name_server(address)))
        return PROCEED;
    if (!policy->is_strict && is_route_probe(call, address->port))
        return address->port == 0 ? PROCEED : (Decision){.error_number = ENETUNREACH};

    g_autofree char *destination = address_format(address);

    if (call->protocol == 0 || !address_is_local(address))
        return make_denial(g_steal_pointer(&destination), nullptr);

    g_autoptr(GArray) inodes = socket_table_find_internet(call->protocol, address);

    if (!inodes)
        return deny_after_lookup_failure(g_steal_pointer(&destination), errno);
    /* The kernel must not try a TCP port without a listener: NAT may forward it, as to a container. */
    return decide_by_receiver(policy, classify_receivers(policy, inodes), destination,
                              call->protocol == IPPROTO_TCP ? ECONNREFUSED : 0);
}

static Decision decide_unix(const Policy *policy, const SocketAddress *address)
{
    const char *path = address->path;

    if (allow_list_contains_path(policy->allow_list, path))
        return PROCEED;
    if (path[0] == '@') {
        g_autoptr(GArray) inodes = socket_table_find_abstract(path);

        if (!inodes)
            return deny_after_lookup_failure(g_strdup(path), ENOENT);
        return decide_by_receiver(policy, classify_receivers(policy, inodes), path, ECONNREFUSED);
    }
    /* In strict mode the C library then falls back to DNS, where the lookup becomes a denial. */
    if (allow_list_is_system_socket(path))
        return policy->is_strict ? (Decision){.error_number = ENOENT} : PROCEED;
    if (address->path_errno != 0)
        return decide_by_receiver(policy, RECEIVER_NONE, path, address->path_errno);
    if (g_hash_table_contains(policy->own_paths, path))
        return PROCEED;
    return decide_by_receiver(policy, socket_table_is_path_bound(path) ? RECEIVER_FOREIGN : RECEIVER_NONE,
                              path, ECONNREFUSED);
}

static Decision decide_address(Policy *policy, const SocketCall *call, const SocketAddress *address)
{
    switch (address->family) {
    case AF_INET:
        return decide_internet(policy, call, &address->internet);
    case AF_UNIX:
        return decide_unix(policy, address);
    case AF_UNSPEC:
    case AF_NETLINK:
        return PROCEED;
    default:
        return make_denial(nullptr, g_strdup_printf("address family %d is not supported", address->family));
    }
}

static void record_bound_socket(Policy *policy, const SocketCall *call)
{
    /* A UDP socket is bound implicitly by its first use, and then receives replies. */
    if (call->inode != 0 && (call->kind == SOCKET_CALL_BIND || call->protocol == IPPROTO_UDP))
        g_hash_table_add(policy->own_inodes, GSIZE_TO_POINTER(call->inode));
    if (call->kind != SOCKET_CALL_BIND || call->addresses->len == 0)
        return;

    const SocketAddress *address = &g_array_index(call->addresses, SocketAddress, 0);

    /* bind() fails if the file exists, and the file then remains another process's socket. */
    if (address->path_errno == ENOENT)
        g_hash_table_add(policy->own_paths, g_strdup(address->path));
}

Decision policy_decide(Policy *policy, const SocketCall *call)
{
    record_bound_socket(policy, call);
    if (call->kind == SOCKET_CALL_BIND)
        return PROCEED;
    if (call->read_error)
        return make_denial(nullptr, g_strdup(call->read_error));

    Decision decision = PROCEED;

    for (guint i = 0; i < call->addresses->len && decision.error_number == 0; i++)
        decision = decide_address(policy, call, &g_array_index(call->addresses, SocketAddress, i));
    return decision;
}
