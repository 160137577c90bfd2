#include "confinement/socket_table.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

constexpr size_t NETLINK_BUFFER_BYTES = 32'768;

static bool is_ipv6_only(const struct nlmsghdr *header)
{
    int remaining_bytes = (int)(header->nlmsg_len - NLMSG_SPACE(sizeof(struct inet_diag_msg)));
    const struct rtattr *attribute =
        (const void *)((const char *)header + NLMSG_SPACE(sizeof(struct inet_diag_msg)));

    for (; RTA_OK(attribute, remaining_bytes); attribute = RTA_NEXT(attribute, remaining_bytes)) {
        if (attribute->rta_type == INET_DIAG_SKV6ONLY)
            return *(const uint8_t *)RTA_DATA(attribute);
    }
    return false;
}

static void add_if_receiver(const struct nlmsghdr *header, const InternetAddress *destination, GArray *inodes)
{
    const struct inet_diag_msg *entry = NLMSG_DATA(header);
    InternetAddress bound = address_from_host(entry->idiag_family, entry->id.idiag_src, 0);
    bool accepts_family = address_is_ipv4(&bound) ? address_is_ipv4(destination)
                                                  : !address_is_ipv4(destination) || !is_ipv6_only(header);
    ino_t inode = entry->idiag_inode;

    /* A socket that is being closed has inode 0. */
    if (inode != 0 && ntohs(entry->id.idiag_sport) == destination->port &&
        (address_is_wildcard(&bound) ? accepts_family : address_has_same_host(&bound, destination)))
        g_array_append_val(inodes, inode);
}

/* Returns 0 or an errno value. sock_diag is used because /proc/net/tcp takes milliseconds to read. */
static int query_sockets(int netlink_fd, int family, int protocol, const InternetAddress *destination,
                         GArray *inodes)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = family,
         .sdiag_protocol = protocol,
         .idiag_states = protocol == IPPROTO_TCP ? 1U << TCP_LISTEN : ~0U,
         .id.idiag_sport = htons(destination->port)},
    };
    alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER_BYTES];

    if (TEMP_FAILURE_RETRY(send(netlink_fd, &request, sizeof request, 0)) < 0)
        return errno;
    for (;;) {
        ssize_t size = TEMP_FAILURE_RETRY(recv(netlink_fd, buffer, sizeof buffer, 0));

        if (size < 0)
            return errno;
        for (struct nlmsghdr *header = (void *)buffer; NLMSG_OK(header, size);
             header = NLMSG_NEXT(header, size)) {
            /* Both messages start with a negated errno value. */
            if (header->nlmsg_type == NLMSG_DONE || header->nlmsg_type == NLMSG_ERROR)
                return -*(const int *)NLMSG_DATA(header);
            add_if_receiver(header, destination, inodes);
        }
    }
}

GArray *socket_table_find_internet(int protocol, const InternetAddress *destination)
{
    int netlink_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (netlink_fd < 0)
        return nullptr;

    GArray *inodes = g_array_new(false, false, sizeof(ino_t));
    /* An IPv6 socket can receive IPv4 traffic too. */
    int error_number = query_sockets(netlink_fd, AF_INET6, protocol, destination, inodes);

    if (error_number == 0 && address_is_ipv4(destination))
        error_number = query_sockets(netlink_fd, AF_INET, protocol, destination, inodes);
    close(netlink_fd);
    if (error_number != 0)
        g_clear_pointer(&inodes, g_array_unref);
    errno = error_number;
    return inodes;
}

GArray *socket_table_find_abstract(const char *name)
{
    /* The columns are Num, RefCount, Protocol, Flags, Type, St, Inode and Path. An accepted connection shows
     * its listener's name too, so this matches the flag of a listener, or the type of a datagram socket. */
    static const char pattern[] = "^\\S+ \\S+ \\S+ (?:00010000 \\S+|\\S+ 0002) \\S+ +(\\d+) (@.*)$";
    g_autofree char *table = nullptr;

    if (!g_file_get_contents("/proc/net/unix", &table, nullptr, nullptr))
        return nullptr;

    GArray *inodes = g_array_new(false, false, sizeof(ino_t));
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;

    for (g_regex_match(regex, table, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, nullptr)) {
        g_auto(GStrv) groups = g_match_info_fetch_all(match);
        ino_t inode = g_ascii_strtoull(groups[1], nullptr, 10);

        if (strcmp(groups[2], name) == 0)
            g_array_append_val(inodes, inode);
    }
    return inodes;
}

bool socket_table_is_path_bound(const char *path)
{
    /* Unlike the kernel's tables, this finds a socket of another network namespace, such as a container's.
     * Connecting a datagram socket sends nothing, and fails with EPROTOTYPE at a stream socket. The file is
     * named through a descriptor because its canonical path may be too long for sun_path. */
    int file_fd = open(path, O_PATH | O_CLOEXEC);
    int probe_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file_fd);

    bool is_bound = connect(probe_fd, (struct sockaddr *)&address, sizeof address) == 0 ||
                    (errno != ECONNREFUSED && errno != ENOENT);

    close(probe_fd);
    close(file_fd);
    return is_bound;
}
