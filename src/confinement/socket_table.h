/* Asks the kernel which sockets of this machine receive what is sent to an address. */
#pragma once

#include "confinement/address.h"

/* Returns the inodes (ino_t) of the listening TCP sockets, or the bound UDP sockets, that match the local
 * address `destination`. Returns nullptr and sets errno on failure. The caller owns the array. */
[[nodiscard]] GArray *socket_table_find_internet(int protocol, const InternetAddress *destination);

/* The same for the abstract Unix socket `name`, which starts with "@". */
[[nodiscard]] GArray *socket_table_find_abstract(const char *name);

/* Returns false if no socket is bound to the file `path`, as after its server has exited. The test sends
 * nothing to a socket that is bound to it. */
bool socket_table_is_path_bound(const char *path);
