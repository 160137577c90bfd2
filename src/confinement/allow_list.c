#include "confinement/allow_list.h"

#include <netdb.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

typedef struct {
    char *name;
    uint16_t port;
} AllowedHost;

struct AllowList {
    GArray *hosts;     /* AllowedHost */
    GArray *addresses; /* InternetAddress */
    GPtrArray *paths;  /* absolute, or "@NAME" */
};

static void clear_host(void *host)
{
    g_free(((AllowedHost *)host)->name);
}

static bool has_address(const AllowList *list, const InternetAddress *address)
{
    for (guint i = 0; i < list->addresses->len; i++) {
        const InternetAddress *allowed = &g_array_index(list->addresses, InternetAddress, i);

        if (allowed->port == address->port && address_has_same_host(allowed, address))
            return true;
    }
    return false;
}

void allow_list_add_address(AllowList *list, InternetAddress address)
{
    address = address_normalize_destination(address);
    if (!has_address(list, &address))
        g_array_append_val(list->addresses, address);
}

/* Adds the current addresses of `host`, and returns the status of getaddrinfo. */
static int resolve_host(AllowList *list, const AllowedHost *host)
{
    struct addrinfo *results = nullptr;
    int status = getaddrinfo(host->name, nullptr, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &results);

    if (status != 0)
        return status;
    for (const struct addrinfo *result = results; result; result = result->ai_next) {
        InternetAddress address = address_from_sockaddr(result->ai_addr);

        address.port = host->port;
        allow_list_add_address(list, address);
    }
    freeaddrinfo(results);
    return 0;
}

static bool add_destination(AllowList *list, const char *destination, GError **error)
{
    const char *colon = strrchr(destination, ':');
    bool has_brackets = colon && destination[0] == '[' && colon[-1] == ']';
    guint64 port = 0;

    if (destination[0] == '@' || (strchr(destination, '/') && !strstr(destination, "://"))) {
        g_ptr_array_add(list->paths, destination[0] == '@' ? g_strdup(destination)
                                                           : g_canonicalize_filename(destination, nullptr));
        return true;
    }
    if (!colon || colon == destination || (!has_brackets && strchr(destination, ':') != colon) ||
        !g_ascii_string_to_unsigned(colon + 1, 10, 1, G_MAXUINT16, &port, nullptr))
        return error_set(
            error, TANGLE_ERROR_INPUT, "write it as localhost:6379, [::1]:6379 or /run/redis/redis.sock",
            "--allow-connect: \"%s\" is neither HOST:PORT nor the path of a Unix socket", destination);

    AllowedHost host = {g_strndup(destination + has_brackets, colon - destination - 2 * has_brackets), port};
    int status = resolve_host(list, &host);

    g_array_append_val(list->hosts, host);
    return status == 0 ||
           error_set(error, TANGLE_ERROR_INPUT, "correct the host name, or give its IP address",
                     "--allow-connect: could not resolve \"%s\": %s", host.name, gai_strerror(status));
}

AllowList *allow_list_new(const char *const *destinations, GError **error)
{
    g_autoptr(AllowList) list = g_new(AllowList, 1);

    *list = (AllowList){.hosts = g_array_new(false, false, sizeof(AllowedHost)),
                        .addresses = g_array_new(false, false, sizeof(InternetAddress)),
                        .paths = g_ptr_array_new_with_free_func(g_free)};
    g_array_set_clear_func(list->hosts, clear_host);
    for (; destinations && *destinations; destinations++) {
        if (!add_destination(list, *destinations, error))
            return nullptr;
    }
    return g_steal_pointer(&list);
}

void allow_list_free(AllowList *list)
{
    g_array_unref(list->hosts);
    g_array_unref(list->addresses);
    g_ptr_array_unref(list->paths);
    g_free(list);
}

bool allow_list_contains_address(AllowList *list, const InternetAddress *address)
{
    for (guint i = 0; i < list->hosts->len && !has_address(list, address); i++) {
        const AllowedHost *host = &g_array_index(list->hosts, AllowedHost, i);

        if (host->port == address->port)
            resolve_host(list, host);
    }
    return has_address(list, address);
}

bool allow_list_contains_path(const AllowList *list, const char *path)
{
    for (guint i = 0; i < list->paths->len; i++) {
        const char *allowed = list->paths->pdata[i];
        /* Resolved at each use, since the socket need not exist when the check starts. */
        g_autofree char *canonical = allowed[0] == '@' ? g_strdup(allowed) : realpath(allowed, nullptr);

        if (g_strcmp0(canonical, path) == 0)
            return true;
    }
    return false;
}

bool allow_list_is_name_server(const InternetAddress *address)
{
    struct __res_state resolver = {};
    bool is_name_server = false;

    if (address->port != NAMESERVER_PORT || res_ninit(&resolver) != 0)
        return false;
    for (int i = 0; i < resolver.nscount; i++) {
        /* glibc stores an IPv6 server in a second array. */
        const void *entry = resolver.nsaddr_list[i].sin_family == AF_INET
                                ? (const void *)&resolver.nsaddr_list[i]
                                : (const void *)resolver._u._ext.nsaddrs[i];

        if (entry) {
            InternetAddress server = address_normalize_destination(address_from_sockaddr(entry));

            is_name_server |= address_has_same_host(&server, address);
        }
    }
    res_nclose(&resolver);
    return is_name_server;
}

bool allow_list_is_system_socket(const char *path)
{
    static const char *const patterns[] = {
        "/run/nscd/socket",
        "/run/nslcd/socket",
        "/run/avahi-daemon/socket",
        "/run/samba/winbindd/pipe",
        "/run/systemd/resolve/io.systemd.Resolve",
        "/run/systemd/userdb/*",
        "/var/lib/sss/pipes/nss",
        "/dev/log",
        "/run/systemd/journal/*",
    };
    const char *without_var = g_str_has_prefix(path, "/var/run/") ? path + strlen("/var") : path;

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        if (g_pattern_match_simple(patterns[i], without_var))
            return true;
    }
    return false;
}
