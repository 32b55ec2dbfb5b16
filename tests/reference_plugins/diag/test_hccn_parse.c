/* Every known form of hccn_tool's output. */
#include "test.h"

#include <stdio.h>
#include <string.h>

#include "diag_common.h"
#include "hccn_parse.h"
#include "rping_api.h"

#define COUNT(table) (sizeof(table) / sizeof((table)[0]))

static struct hccn_text text(const char *string)
{
    return (struct hccn_text){string, strlen(string)};
}

static void failures_are_known_by_status_or_by_text(void **state)
{
    (void)state;
    static const struct {
        const char *output;
        int status;
        enum hccn_verdict verdict;
    } cases[] = {
        {"hccn_tool is busy, please try again.\n", 11, HCCN_BUSY},
        {"Get invalid device id.\n", 4, HCCN_BAD_DEVICE},
        {"permission denied: no\n", 12, HCCN_NOT_PERMITTED},
        {"Get ipconf failed, because there is none\n", 13, HCCN_NO_ADDRESS},
        {"Execute failed: Link status is down.\n", 22, HCCN_LINK_DOWN},
        {"\nCmd execute failed!\n", 1, HCCN_FAILED},
    };
    for (size_t n = 0; n < COUNT(cases); n++) {
        assert_int_equal(hccn_judge(cases[n].status, text("")), cases[n].verdict);
        assert_int_equal(hccn_judge(0, text(cases[n].output)), cases[n].verdict);
    }
    assert_int_equal(hccn_judge(25, text("")), HCCN_BUSY);
    assert_int_equal(hccn_judge(0, text("Traceroute is running, so wait\nCmd execute failed!\n")),
                     HCCN_TRACE_RUNNING);
    assert_int_equal(hccn_judge(0, text("\n")), HCCN_GOOD);
    assert_int_equal(hccn_judge(0, text("System Description TLV\n\tx\nExecute failed\n")), HCCN_GOOD);
}

static void addresses(void **state)
{
    (void)state;
    static const struct {
        const char *output, *address;
    } cases[] = {
        {"ipaddr:203.0.113.5\nnetmask:255.255.0.0\n", "203.0.113.5"},
        {"\r\n  ipaddr: 203.0.113.6 \r\n\r\nnetmask:255.255.0.0", "203.0.113.6"},
        {"ipaddr:203.0.113.7\nnetmask:255.0.0.0\nipaddr:203.0.113.8\n", "203.0.113.7"},
        {"ipaddr:none\nipaddr:203.0.113.9", "203.0.113.9"},
        {"ipaddr:203.0.113.256\nnetmask:255.255.0.0\n", ""},
        {"ipv6_address:2001:db8::5\nprefix_length:48\n", ""},
        {"ipaddr:2001:db8::5\n", ""},
        {"", ""},
    };
    for (size_t n = 0; n < COUNT(cases); n++) {
        struct kit_address ip;
        const HcommNicDiagAddress found = hccn_parse_address(text(cases[n].output), &ip)
                                              ? kit_diag_address_text(&ip)
                                              : (HcommNicDiagAddress){""};
        assert_string_equal(found.text, cases[n].address);
    }
}

static void assert_neighbor(const char *output, const char *expected)
{
    HcommNicDiagNeighbor neighbor;
    char joined[1024];
    hccn_parse_neighbor(text(output), &neighbor);
    snprintf(joined, sizeof joined, "%s|%s|%s|%s", neighbor.management.text, neighbor.chassis, neighbor.port,
             neighbor.name);
    assert_string_equal(joined, expected);
}

static void neighbors(void **state)
{
    (void)state;
    assert_neighbor("Chassis ID TLV\n\tMAC: 02:aa:00:00:00:01\nPort ID TLV\n\tIfname: 200GE3/0/9:2\n"
                    "Port Description TLV\n\track 4\nSystem Name TLV\n\ttor: east\n"
                    "System Description TLV\n\tFirst line\r\nIPv4: 203.0.113.66\n\n"
                    "Management Address TLV\n\tIPv4: 203.0.113.1\n\tIfindex: 9\nEnd of LLDPDU TLV\n\n",
                    "203.0.113.1|02:aa:00:00:00:01|200GE3/0/9:2|tor: east");
    assert_neighbor(
        "Chassis ID TLV\n    IPv4: 203.0.113.200\nPort ID TLV\n    Local: 3\n"
        "Management Address TLV\n    IPv6: 2001:db8::2\nManagement Address TLV\n    IPv4: 203.0.113.2\n"
        "Management Address TLV\n    IPv4: 203.0.113.3\n",
        "203.0.113.2|203.0.113.200|3|");
    assert_neighbor("Chassis ID TLV\r\n\tIPv4: 203.0.113.200\r\nPort ID TLV\r\n\tMAC: 02:aa:00:00:00:02\r\n",
                    "|203.0.113.200|02:aa:00:00:00:02|");
    assert_neighbor("A title\nSystem Name TLV\n  a\x1b[2Jb TLV\n", "|||a [2Jb TLV");
    assert_neighbor("\n", "|||");

    char cut[2001];
    snprintf(cut, sizeof cut,
             "System Name TLV\n\ttor\nX TLV\n%*s\nManagement Address TLV\n\tIPv4: 203.0.113.1\n", 1930, "");
    assert_int_equal(strlen(cut), 2000);
    assert_neighbor(cut, "|||tor");
}

static void counters(void **state)
{
    (void)state;
    HcommNicDiagCounters read;
    hccn_parse_counters(text("packet statistics:\nmac_tx_pfc_pkt_num:1\nmac_tx_pfc_pri4_pkt_num:99\n"
                             " mac_rx_pfc_pkt_num : 18446744073709551615\r\n...\nroce_rx_cnp_pkt_num:4\n"
                             "roce_tx_cnp_pkt_num:8\nroce_tx_cnp_pkt_num:0"),
                        &read);
    assert_int_equal(read.present, HCOMM_NIC_DIAG_CONGESTION_COUNTERS);
    assert_memory_equal(read.values, ((uint64_t[]){1, UINT64_MAX, 0, 4}), 4 * sizeof(uint64_t));
    hccn_parse_counters(
        text("mac_tx_pfc_pkt_num:18446744073709551616\nmac_rx_pfc_pkt_num:-1\nroce_rx_cnp_pkt_num:5k\n"
             "roce_tx_cnp_pkt_num:\nroce_tx_cnp_pkt_num\nmac_rx_bad_pkt_num:2\n"),
        &read);
    assert_int_equal(read.present, 1U << HCOMM_NIC_DIAG_RX_ERRORS);
}

static void paths(void **state)
{
    (void)state;
    static const struct {
        const char *output, *hops;
        bool reached;
    } cases[] = {
        {" 1  203.0.113.9 (203.0.113.9)  1.5 ms\n 2  203.0.113.1\n", "203.0.113.9,", true},
        {"1 203.0.113.1 2 ms\r\n2\ttor.example [203.0.113.2], 203.0.113.3\r\n3 203.0.113.9",
         "203.0.113.1,203.0.113.2,203.0.113.9,", true},
        {" 1  * * *\n 3  * * 203.0.113.3 (203.0.113.3) 1 ms\n 4  203.0.113.9\n", ",,203.0.113.3,203.0.113.9,",
         true},
        {" 1  203.0.113.1\n 2  * * *\n 3  * * *\n", "203.0.113.1,", false},
        {"traceroute to 203.0.113.9 (203.0.113.9), 4 hops max\n 1  * * *\n", "", false},
        {"0 203.0.113.1\n17 203.0.113.1\n4294967297 203.0.113.1\n", "", false},
    };
    for (size_t n = 0; n < COUNT(cases); n++) {
        HcommNicDiagPath path;
        char joined[1024] = "";
        hccn_parse_path(text(cases[n].output), &path);
        diag_finish_path(&path, &(HcommNicDiagAddress){"203.0.113.9"});
        for (uint32_t i = 0; i < path.hopCount; i++)
            snprintf(joined + strlen(joined), 64, "%s,", path.hops[i].text);
        assert_string_equal(joined, cases[n].hops);
        assert_int_equal(path.reached, cases[n].reached);
    }
}

static void slots(void **state)
{
    (void)state;
    struct kit_address own;
    struct hccn_reply reply;
    assert_true(kit_diag_parse_address("203.0.113.1", 11, &own));
    struct rping_slot slot = {"203.0.113.2",  "203.0.113.1",  .t1 = {9, 999990},
                              .t2 = {500, 0}, .t3 = {500, 8}, .t4 = {10, 20}};
    for (int raw = 0; raw < 2; raw++) {
        assert_true(hccn_parse_slot(&slot, &own, &reply));
        assert_true(reply.timed && reply.rtt_ns == 22000 && reply.delay_ns == 8000 &&
                    reply.peer.bytes[15] == 2);
        memset(&slot, 0, 128);
        memcpy(slot.src_address + 32, (uint8_t[]){203, 0, 113, 2, 203, 0, 113, 1}, 8);
    }
    slot.t4.s = 8;
    assert_true(hccn_parse_slot(&slot, &own, &reply) && !reply.timed);
    slot.t4 = (struct rping_time){0};
    assert_false(hccn_parse_slot(&slot, &own, &reply));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failures_are_known_by_status_or_by_text),
        cmocka_unit_test(addresses),
        cmocka_unit_test(neighbors),
        cmocka_unit_test(counters),
        cmocka_unit_test(paths),
        cmocka_unit_test(slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
