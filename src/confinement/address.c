#include "confinement/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

/* The index at which an IPv4-mapped address holds its four IPv4 bytes. */
constexpr int IPV4_OFFSET = 12;

InternetAddress address_from_host(int family, const void *host, uint16_t port)
{
    InternetAddress address = {.port = port};

    g_assert(family == AF_INET || family == AF_INET6);
    if (family == AF_INET6) {
        memcpy(&address.host, host, sizeof address.host);
    } else {
        memset(address.host.s6_addr + IPV4_OFFSET - 2, 0xff, 2);
        memcpy(address.host.s6_addr + IPV4_OFFSET, host, sizeof(struct in_addr));
    }
    return address;
}

InternetAddress address_from_sockaddr(const void *socket_address)
{
    const struct sockaddr_in *ipv4 = socket_address;
    const struct sockaddr_in6 *ipv6 = socket_address;

    return ipv4->sin_family == AF_INET
               ? address_from_host(AF_INET, &ipv4->sin_addr, ntohs(ipv4->sin_port))
               : address_from_host(ipv6->sin6_family, &ipv6->sin6_addr, ntohs(ipv6->sin6_port));
}

bool address_is_ipv4(const InternetAddress *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->host);
}

bool address_is_wildcard(const InternetAddress *address)
{
    return address_is_ipv4(address) ? address->host.s6_addr32[3] == INADDR_ANY
                                    : IN6_IS_ADDR_UNSPECIFIED(&address->host);
}

InternetAddress address_normalize_destination(InternetAddress address)
{
    if (!address_is_wildcard(&address))
        return address;
    return address_is_ipv4(&address)
               ? address_from_host(AF_INET, &(struct in_addr){htonl(INADDR_LOOPBACK)}, address.port)
               : address_from_host(AF_INET6, &in6addr_loopback, address.port);
}

bool address_has_same_host(const InternetAddress *first, const InternetAddress *second)
{
    return IN6_ARE_ADDR_EQUAL(&first->host, &second->host);
}

bool address_is_local(const InternetAddress *address)
{
    struct ifaddrs *interfaces = nullptr;
    bool is_local = address_is_ipv4(address) ? address->host.s6_addr[IPV4_OFFSET] == IN_LOOPBACKNET
                                             : IN6_IS_ADDR_LOOPBACK(&address->host);

    if (is_local || getifaddrs(&interfaces) != 0)
        return is_local;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        int family = interface->ifa_addr ? interface->ifa_addr->sa_family : AF_UNSPEC;

        if (family == AF_INET || family == AF_INET6) {
            InternetAddress interface_address = address_from_sockaddr(interface->ifa_addr);

            is_local |= address_has_same_host(address, &interface_address);
        }
    }
    freeifaddrs(interfaces);
    return is_local;
}

char *address_format(const InternetAddress *address)
{
    char host[INET6_ADDRSTRLEN];

    if (address_is_ipv4(address))
        return g_strdup_printf("%s:%u",
                               inet_ntop(AF_INET, address->host.s6_addr + IPV4_OFFSET, host, sizeof host),
                               address->port);
    return g_strdup_printf("[%s]:%u", inet_ntop(AF_INET6, &address->host, host, sizeof host), address->port);
}
