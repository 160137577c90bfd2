/* The destinations that confined processes may reach although they did not create them. */
#pragma once

#include "confinement/address.h"

typedef struct AllowList AllowList;

/* Parses the values of --allow-connect: HOST:PORT, [IPV6]:PORT, the path of a Unix socket, or @NAME for an
 * abstract one. `destinations` may be nullptr. Fails for a malformed value and for a host that does not
 * resolve. */
[[nodiscard]] AllowList *allow_list_new(const char *const *destinations, GError **error);
void allow_list_free(AllowList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AllowList, allow_list_free)

void allow_list_add_address(AllowList *list, InternetAddress address);

/* May block: before it returns false, it resolves the host names with that port again, because their
 * addresses can change. */
bool allow_list_contains_address(AllowList *list, const InternetAddress *address);

/* `path` must be canonical, or "@NAME". */
bool allow_list_contains_path(const AllowList *list, const char *path);

/* Returns true for port 53 of a name server in /etc/resolv.conf. */
bool allow_list_is_name_server(const InternetAddress *address);

/* Returns true if the canonical `path` is a socket through which the C library looks up users and hosts, or
 * writes to the system log. */
bool allow_list_is_system_socket(const char *path);
