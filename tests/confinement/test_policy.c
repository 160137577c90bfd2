/* Decisions about other machines. The calls are only described: no socket is opened to these addresses. */
#include <arpa/inet.h>
#include <errno.h>

#include "confinement/policy.h"

static Decision decide_connect(Policy *policy, int protocol, const char *host, uint16_t port)
{
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    struct in6_addr bytes;
    g_auto(SocketCall) call = {.kind = SOCKET_CALL_CONNECT,
                               .protocol = protocol,
                               .addresses = g_array_new(false, false, sizeof(SocketAddress))};

    g_assert_cmpint(inet_pton(family, host, &bytes), ==, 1);

    SocketAddress address = {.family = AF_INET, .internet = address_from_host(family, &bytes, port)};

    g_array_append_val(call.addresses, address);
    return policy_decide(policy, &call);
}

static void test_remote_addresses(void)
{
    static const struct {
        int protocol;
        const char *host;
        uint16_t port;
        int error_number;
        const char *denied_destination;
    } cases[] = {
        {IPPROTO_TCP, "198.51.100.1", 5432, 0, nullptr},
        {IPPROTO_TCP, "::ffff:198.51.100.1", 5432, 0, nullptr},
        {IPPROTO_UDP, "2001:db8::1", 8125, 0, nullptr},
        {IPPROTO_TCP, "198.51.100.1", 5433, EACCES, "198.51.100.1:5433"},
        {IPPROTO_TCP, "198.51.100.2", 5432, EACCES, "198.51.100.2:5432"},
        {IPPROTO_UDP, "2001:db8::2", 8125, EACCES, "[2001:db8::2]:8125"},
        {IPPROTO_TCP, "198.51.100.2", 53, EACCES, "198.51.100.2:53"},
        /* A resolver's route probes. */
        {IPPROTO_UDP, "198.51.100.2", 0, 0, nullptr},
        {IPPROTO_UDP, "198.51.100.2", 65535, ENETUNREACH, nullptr},
    };
    g_autoptr(AllowList) allow_list =
        allow_list_new((const char *[]){"198.51.100.1:5432", "[2001:db8::1]:8125", nullptr}, nullptr);
    Policy *policy = policy_new(allow_list);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Decision) decision = decide_connect(policy, cases[i].protocol, cases[i].host, cases[i].port);

        g_assert_cmpint(decision.error_number, ==, cases[i].error_number);
        g_assert_cmpint(decision.is_denial, ==, cases[i].denied_destination != nullptr);
        g_assert_cmpstr(decision.destination, ==, cases[i].denied_destination);
    }
    policy_free(policy);
}

static void test_strict_mode_denies_name_resolution(void)
{
    g_autoptr(AllowList) allow_list = allow_list_new(nullptr, nullptr);
    Policy *policy = policy_new(allow_list);

    policy_set_strict_mode(policy, true);

    g_auto(Decision) decision = decide_connect(policy, IPPROTO_UDP, "198.51.100.2", 53);

    g_assert_true(decision.is_denial);
    policy_free(policy);
}

static void test_system_sockets(void)
{
    g_assert_true(allow_list_is_system_socket("/var/run/nscd/socket"));
    g_assert_true(allow_list_is_system_socket("/run/systemd/journal/dev-log"));
    g_assert_false(allow_list_is_system_socket("/run/postgresql/.s.PGSQL.5432"));
    g_assert_false(allow_list_is_system_socket("/run/docker.sock"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/policy/remote-addresses", test_remote_addresses);
    g_test_add_func("/policy/strict-mode-denies-name-resolution", test_strict_mode_denies_name_resolution);
    g_test_add_func("/policy/system-sockets", test_system_sockets);
    return g_test_run();
}
