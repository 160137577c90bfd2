/* An IPv4 or IPv6 address with a port, in one form that can be compared. */
#pragma once

#include <glib.h>
#include <netinet/in.h>

typedef struct {
    struct in6_addr host; /* an IPv4 address is stored IPv4-mapped */
    uint16_t port;        /* in host byte order */
} InternetAddress;

/* `family` is AF_INET or AF_INET6, and `host` points at a struct in_addr or in6_addr accordingly. */
InternetAddress address_from_host(int family, const void *host, uint16_t port);

/* `socket_address` must be a struct sockaddr_in or sockaddr_in6. */
InternetAddress address_from_sockaddr(const void *socket_address);

bool address_is_ipv4(const InternetAddress *address);

/* Returns true for 0.0.0.0 and ::. */
bool address_is_wildcard(const InternetAddress *address);

/* Returns the address that the kernel delivers to: it reads a wildcard destination as loopback. */
InternetAddress address_normalize_destination(InternetAddress address);

bool address_has_same_host(const InternetAddress *first, const InternetAddress *second);

/* Returns true if the host is a loopback address or belongs to an interface of this machine. */
bool address_is_local(const InternetAddress *address);

/* Returns "127.0.0.1:5432" or "[::1]:5432". The caller owns the string. */
[[nodiscard]] char *address_format(const InternetAddress *address);
