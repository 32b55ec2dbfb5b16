/* The socket back end between real routers. socket_fabric.sh builds them; fabric.bash has the addresses. */
#include "diag_device.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/capability.h>

#include "child.h"
#include "scratch.h"

enum {
    SRC_PORT = 21000,
    PORT = 13886,
    FLOWS = 16,
    TIMEOUT_US = 200000
};

static struct device near, sibling, far; /* two ports of host0, and one of host1 */
static bool unprivileged;                /* SO_BINDTODEVICE is refused */

static void enter(const char *node)
{
    char path[64];
    snprintf(path, sizeof path, "/run/netns/%s", node);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(setns(fd, CLONE_NEWNET), 0);
    close(fd);
}

/* Runs a shell command on a node, and returns its output. */
__attribute__((format(printf, 2, 3))) static const char *on(const char *node, const char *format, ...)
{
    static char *output;
    char command[512], path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    snprintf(path, sizeof path, "%s/output", scratch_folder());
    scratch_write(path, "");
    assert_int_equal(child_run(ARGUMENTS("ip", "netns", "exec", node, "sh", "-ec", command), path, NULL), 0);
    free(output);
    output = scratch_read(path);
    return output;
}

/* Each hop with a space after it. */
static const char *trace(const struct device *from, HcommNicDiagFlow flow, uint32_t direction,
                         uint32_t timeout_ms)
{
    static char hops[1024];
    HcommNicDiagPath path;
    enter(from == &far ? "host1" : "host0");
    assert_ok(
        diag->trace(from->ctx, &flow, &(HcommNicDiagTraceParams){direction, 0, timeout_ms, {0}}, &path));
    enter("host0");
    hops[0] = '\0';
    for (uint32_t i = 0; i < path.hopCount; i++)
        snprintf(hops + strlen(hops), 64, "%s ", path.hops[i].text);
    return hops;
}

static int open_all(void **state)
{
    (void)state;
    enter("host1");
    far = open_device(1, NULL);
    assert_string_equal(far.address.text, "198.18.1.6");
    assert_ok(diag->startResponder(far.ctx, 0));
    enter("host0");
    near = open_device(0, "p0");
    sibling = open_device(0, "p1");
    assert_ok(diag->startResponder(near.ctx, 0));
    assert_ok(diag->startResponder(sibling.ctx, 0));
    return 0;
}

static int close_all(void **state)
{
    (void)state;
    close_device(&near);
    close_device(&sibling);
    close_device(&far);
    on("leaf0", "nft flush chain ip faults forward");
    on("leaf1", "nft flush chain ip faults forward");
    return 0;
}

static void hears_the_leaf_beside_the_hosts_own_lldpd(void **state)
{
    (void)state;
    HcommNicDiagNeighbor neighbor;
    assert_ok(diag->getNeighbor(sibling.ctx, 60000, &neighbor));
    assert_string_equal(neighbor.management.text, "203.0.113.1");
    assert_string_equal(neighbor.name, "leaf0");
    assert_string_equal(neighbor.port, "h0p1");
    on("host0", "for i in $(seq 300); do lldpcli -u /run/host0.socket show neighbors ports p1 | grep -q "
                "leaf0 && exit; sleep 0.2; done; false");
    assert_ok(diag->getNeighbor(sibling.ctx, 0, &neighbor));
    assert_string_equal(neighbor.name, "leaf0");
}

static void traces_agree_with_traceroute(void **state)
{
    (void)state;
    if (unprivileged)
        skip(); /* traceroute itself needs it */
    on("host1", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask");
    for (int port = SRC_PORT; port < SRC_PORT + 6; port++) {
        const char *expected =
            on("host0",
               "traceroute -n -q1 -N1 -U -p %d --sport=%d -i p0 %s | awk 'NR > 1 { printf \"%%s \", $2 }'",
               PORT + 1, port, far.address.text);
        assert_string_equal(trace(&near, flow_to(&far, port, PORT + 1), HCOMM_NIC_DIAG_REQUEST, 0), expected);
    }
    on("host1", "echo 6168 >/proc/sys/net/ipv4/icmp_ratemask");
}

/* A cut in either direction takes exactly the flows whose trace of that direction crossed it. */
static void traces_show_where_requests_and_replies_go(void **state)
{
    (void)state;
    for (uint32_t direction = 0; direction < 2; direction++) {
        HcommNicDiagFlow flows[FLOWS];
        bool crosses[FLOWS];
        int crossing = 0;
        /* The kernel's hash has a random key, so look for ports until half of them cross. */
        for (int f = 0, port = SRC_PORT; f < FLOWS; port++) {
            assert_true(port < SRC_PORT + 400);
            flows[f] = flow_to(&far, port, 0);
            crosses[f] =
                direction == HCOMM_NIC_DIAG_REQUEST
                    ? strstr(trace(&near, flows[f], direction, 0), "198.19.0.5 ") != NULL
                    : strstr(trace(&far, flow_to(&near, port, 0), direction, 0), "198.19.1.5 ") != NULL;
            if (crosses[f] == (f % 2 == 0))
                crossing += crosses[f++];
        }
        assert_int_equal(crossing, FLOWS / 2);
        const char *leaf = direction == HCOMM_NIC_DIAG_REQUEST ? "leaf0" : "leaf1";
        on(leaf, "nft add rule ip faults forward oifname s1 ip dscp 33 drop");
        const struct outcome out = probe_flows(&near, flows, FLOWS, TIMEOUT_US);
        on(leaf, "nft flush chain ip faults forward");
        for (int f = 0; f < FLOWS; f++)
            assert_true(out.results[f].sent == TEST_COUNT &&
                        out.results[f].received + out.results[f].late == (crosses[f] ? 0 : TEST_COUNT));
    }
}

static void two_ports_of_a_host_meet_at_their_leaf(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&sibling, SRC_PORT, 0);
    assert_string_equal(trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 0), "198.18.0.1 198.18.0.6 ");
    assert_string_equal(trace(&sibling, flow_to(&near, SRC_PORT, 0), HCOMM_NIC_DIAG_REPLY, 0),
                        "198.18.0.5 198.18.0.2 ");
    on("leaf0", "nft add rule ip faults forward oifname h0p1 numgen inc mod 4 0 drop");
    struct outcome out = probe_flows(&near, &flow, 1, TIMEOUT_US);
    assert_int_equal(out.results[0].received + out.results[0].late, TEST_COUNT * 3 / 4);
    on("leaf0", "nft flush chain ip faults forward");

    on("host0", "echo 0 >/proc/sys/net/ipv4/conf/all/accept_local");
    out = probe_flows(&near, &flow, 1, 1000);
    on("host0", "echo 1 >/proc/sys/net/ipv4/conf/all/accept_local");
    assert_int_equal(out.results[0].status, HCCL_E_UNAVAIL);
    assert_says("accept_local=1");

    assert_ok(diag->stopResponder(sibling.ctx));
    assert_string_equal(trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 0), "198.18.0.1 198.18.0.6 ");
}

static void traces_outlast_rationed_icmp_and_loss(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&far, SRC_PORT, 0);
    char expected[256];
    snprintf(expected, sizeof expected, "%s", trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 0));
    on("leaf0", "echo 6168 >/proc/sys/net/ipv4/icmp_ratemask");
    for (int i = 0; i < 7; i++)
        assert_string_equal(trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 0), expected);
    /* These also ask the peer on a second port, which must not keep using up the leaf's ration. */
    for (int i = 0; i < 3; i++)
        assert_string_equal(trace(&near, flow_to(&sibling, SRC_PORT, 0), HCOMM_NIC_DIAG_REPLY, 0),
                            "198.18.0.1 198.18.0.6 ");
    on("leaf0", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask; nft add rule ip faults forward oifname h0p0 "
                "numgen inc mod 3 != 2 drop");
    assert_string_equal(trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 0), expected);
}

static void silent_hops_and_dead_ends(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&far, SRC_PORT, 0);
    on("leaf0", "nft add rule ip faults forward ip saddr 198.19.0.0/16 drop");
    assert_string_equal(trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 200), "198.18.0.1   198.18.1.6 ");
    on("leaf1", "nft add rule ip faults forward oifname h1p1 drop");
    assert_string_equal(trace(&near, flow, HCOMM_NIC_DIAG_REQUEST, 200), "198.18.0.1 ");
}

/* An answer would vouch for a cable that the probe did not cross. */
static void a_probe_that_arrives_by_another_port_is_not_answered(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&sibling, SRC_PORT, 0);
    on("leaf0", "ip route add 198.18.0.6/32 via 198.18.0.2");
    enter("host1");
    const struct outcome out = probe_flows(&far, &flow, 1, TIMEOUT_US);
    on("leaf0", "ip route delete 198.18.0.6/32");
    assert_int_equal(out.results[0].received + out.results[0].late, 0);
    assert_int_equal(probe_flows(&far, &flow, 1, 10000000).results[0].received, TEST_COUNT);
}

static void payloads_shrink_to_one_frame(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&far, SRC_PORT, 0);
    struct outcome out;
    assert_ok(diag->probe(near.ctx, &(HcommNicDiagProbeParams){1, 0, 10000000, 1500, {0}}, &flow, 1,
                          out.results, out.samples));
    assert_int_equal(out.results[0].received, 1);
}

static void ipv6_crosses_the_leaf_too(void **state)
{
    (void)state;
    on("leaf0", "echo 1 >/proc/sys/net/ipv6/conf/all/forwarding; for p in 0 1; do ip address add "
                "2001:db8:$p::1/64 dev h0p$p nodad; done");
    on("host0", "for p in 0 1; do ip address add 2001:db8:$p::2/64 dev p$p nodad; ip route add default via "
                "2001:db8:$p::1 metric 1$p; done");
    struct device a = open_device(0, "2001:db8::2"), b = open_device(0, "2001:db8:1::2");
    const HcommNicDiagFlow flow = flow_to(&b, SRC_PORT, 0);
    if (unprivileged) {
        assert_refused(diag->startResponder(b.ctx, 0), HCCL_E_UNAVAIL, "CAP_NET_RAW");
    } else {
        assert_ok(diag->startResponder(b.ctx, 0));
        assert_int_equal(probe_flows(&a, &flow, 1, 10000000).results[0].received, TEST_COUNT);
        assert_string_equal(trace(&a, flow, HCOMM_NIC_DIAG_REQUEST, 0), "2001:db8::1 2001:db8:1::2 ");
    }
    close_device(&a);
    close_device(&b);
}

static void make_near_port_again(void)
{
    on("leaf0", "ip link delete dev h0p0; ip link add name h0p0 up type veth peer name p0 netns host0; ip "
                "address add 198.18.0.1/30 dev h0p0");
    on("host0", "ip link set dev p0 up; ip address add 198.18.0.2/30 dev p0; ip route add default via "
                "198.18.0.1 metric 1");
}

static void a_port_that_is_made_again_answers_again(void **state)
{
    (void)state;
    const HcommNicDiagFlow out = flow_to(&far, SRC_PORT, 0), back = flow_to(&near, SRC_PORT, 0);
    make_near_port_again();
    assert_int_equal(probe_flows(&near, &out, 1, 10000000).results[0].received, TEST_COUNT);
    assert_int_equal(probe_flows(&sibling, &back, 1, 10000000).results[0].received, TEST_COUNT);
}

static void hold_net_raw(bool held)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective = sets[0].permitted & ~(held ? 0 : CAP_TO_MASK(CAP_NET_RAW));
    assert_int_equal(syscall(SYS_capset, &header, sets), 0);
}

static void a_responder_that_cannot_follow_its_port_says_why(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&far, SRC_PORT, 0);
    const int log = memfd_create("log", 0), saved = dup(STDERR_FILENO);
    char text[1024] = "";
    make_near_port_again();
    hold_net_raw(false);
    dup2(log, STDERR_FILENO);
    for (int i = 0; i < 2; i++)
        probe_flows(&near, &flow, 1, TIMEOUT_US);
    dup2(saved, STDERR_FILENO);
    hold_net_raw(true);
    assert_true(pread(log, text, sizeof text - 1, 0) >= 0);
    assert_int_equal(count_matches(text, "needs CAP_NET_RAW"), unprivileged ? 0 : 1);
    close(log);
    close(saved);
}

static void firewall(const char *node, const char *hook, const char *rules)
{
    on(node, "nft 'add table inet wall; add chain inet wall c { type filter hook %s priority 0; %s; }'", hook,
       rules);
}

static void a_firewall_is_named_and_is_no_loss(void **state)
{
    (void)state;
    static const struct {
        const char *node, *hook, *rules;
        int32_t status;
    } cases[] = {
        {"host1", "input", "udp dport 13886 reject with icmpx admin-prohibited",
         HCOMM_NIC_DIAG_PEER_FIREWALL},
        {"host1", "input", "ct state established accept; udp dport 13886 drop", HCOMM_NIC_DIAG_PEER_FIREWALL},
        {"host0", "output", "udp dport 13886 drop", HCOMM_NIC_DIAG_OWN_FIREWALL},
        {"host0", "input",
         "udp sport 13886 udp dport 13886 accept; ip protocol udp ip ttl 1 reject with icmpx "
         "admin-prohibited",
         HCCL_SUCCESS},
    };
    on("host1", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const HcommNicDiagFlow flow = flow_to(&far, SRC_PORT, 0);
        firewall(cases[i].node, cases[i].hook, cases[i].rules);
        /* This opens a stateful firewall to the flow. */
        const char *back = trace(&far, flow_to(&near, SRC_PORT, 0), HCOMM_NIC_DIAG_REPLY, 200);
        assert_true(cases[i].status != HCCL_SUCCESS || strstr(back, near.address.text) != NULL);
        const struct outcome out = probe_flows(&near, &flow, 1, TIMEOUT_US);
        on(cases[i].node, "nft delete table inet wall");
        assert_int_equal(out.results[0].status, cases[i].status);
    }
    on("host1", "echo 6168 >/proc/sys/net/ipv4/icmp_ratemask");
}

static void a_port_is_found_by_any_name_at_its_live_address(void **state)
{
    (void)state;
    static const char *const names[] = {"old0", "enp9s0", "a-name-too-long-for-an-ioctl"};
    enter("host0");
    on("host0",
       "ip link add old0 up type veth peer name old1; ip link set old1 up;"
       "ip link property add dev old0 altname %s altname %s; ip address add 2001:db8:9::1/64 dev old0 nodad;"
       "ip address add 2001:db8:9::2/64 dev old0 nodad preferred_lft 0",
       names[1], names[2]);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct device device = open_device(0, names[i]);
        assert_string_equal(device.address.text, "2001:db8:9::1");
        close_device(&device);
    }
    on("host0", "ip link delete old0");
}

static void a_port_that_is_down_loses_its_probes(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = flow_to(&far, SRC_PORT, 0);
    HcommNicDiagCounters before, after;
    assert_ok(diag->getCounters(sibling.ctx, &before));
    probe_flows(&sibling, &flow, 1, TIMEOUT_US);
    assert_ok(diag->getCounters(sibling.ctx, &after));
    assert_true(after.values[HCOMM_NIC_DIAG_TX_PACKETS] >=
                before.values[HCOMM_NIC_DIAG_TX_PACKETS] + TEST_COUNT);
    static const char *const ends[][2] = {{"leaf0", "h0p1"}, {"host0", "p1"}};
    for (int end = 0; end < 2; end++) {
        on(ends[end][0], "ip link set dev %s down", ends[end][1]);
        const struct outcome out = probe_flows(&sibling, &flow, 1, 1000);
        assert_true(out.results[0].sent == TEST_COUNT && out.results[0].received + out.results[0].late == 0);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(hears_the_leaf_beside_the_hosts_own_lldpd, open_all, close_all),
        cmocka_unit_test_setup_teardown(traces_agree_with_traceroute, open_all, close_all),
        cmocka_unit_test_setup_teardown(traces_show_where_requests_and_replies_go, open_all, close_all),
        cmocka_unit_test_setup_teardown(two_ports_of_a_host_meet_at_their_leaf, open_all, close_all),
        cmocka_unit_test_setup_teardown(traces_outlast_rationed_icmp_and_loss, open_all, close_all),
        cmocka_unit_test_setup_teardown(silent_hops_and_dead_ends, open_all, close_all),
        cmocka_unit_test_setup_teardown(a_probe_that_arrives_by_another_port_is_not_answered, open_all,
                                        close_all),
        cmocka_unit_test_setup_teardown(payloads_shrink_to_one_frame, open_all, close_all),
        cmocka_unit_test_setup_teardown(a_firewall_is_named_and_is_no_loss, open_all, close_all),
        cmocka_unit_test(a_port_is_found_by_any_name_at_its_live_address),
        cmocka_unit_test(ipv6_crosses_the_leaf_too),
        cmocka_unit_test_setup_teardown(a_port_that_is_made_again_answers_again, open_all, close_all),
        cmocka_unit_test_setup_teardown(a_responder_that_cannot_follow_its_port_says_why, open_all,
                                        close_all),
        cmocka_unit_test_setup_teardown(a_port_that_is_down_loses_its_probes, open_all, close_all),
    };
    load_plugin("socket");
    unprivileged = argc > 1 && strcmp(argv[1], "--unprivileged") == 0;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
