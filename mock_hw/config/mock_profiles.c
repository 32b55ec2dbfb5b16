/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Read from the providers in rdma-core and the drivers in Linux. Where a driver's chips differ, its row has
 * the habit that a program is least likely to be ready for.
 */
#include "mock_devices.h"

enum {
    NO_VENDOR = 0xffffff
};

const struct mock_profile mock_profiles[MOCK_PROFILE_COUNT] = {
    {.name = "soft_roce",
     .vendor_id = NO_VENDOR,
     /* Programs that register again expect a reset to remove completions, as on all drivers that can. */
     .features = MOCK_HAS_ALL & ~MOCK_HAS_REREGISTRATION,
     .max_inline_bytes = 512,
     .max_sge = MOCK_MAX_SGE,
     .soft_roce = true},
    {.name = "specification",
     .vendor_id = NO_VENDOR,
     .features = MOCK_HAS_ALL,
     .max_inline_bytes = 512,
     .max_sge = MOCK_MAX_SGE},
    {.name = "mlx5",
     .vendor_id = 0x02c9,
     .part_id = 4123, /* ConnectX-6 */
     .features = MOCK_HAS_ALL & ~MOCK_HAS_SRQ_RESIZE,
     .max_inline_bytes = 828,
     .max_sge = MOCK_MAX_SGE,
     .counters = {"np_cnp_sent", "rp_cnp_handled", "np_ecn_marked_roce_packets"}},
    {.name = "bnxt_re",
     .vendor_id = 0x14e4,
     .part_id = 0x1750, /* BCM57508 */
     .features = MOCK_HAS_UD | MOCK_HAS_ATOMICS | MOCK_HAS_BUILDER | MOCK_HAS_RESIZE | MOCK_HAS_SRQ,
     .max_inline_bytes = 96,
     .max_sge = 6,
     .inline_excess = MOCK_INLINE_REFUSED_WITHOUT_ERRNO,
     .counters = {"tx_cnp_pkts", "rx_cnp_pkts", "rx_ecn_marked_pkts"}},
    {.name = "hns",
     .vendor_id = 0x19e5,
     .part_id = 0xa222, /* HIP08, though only later chips have the counters */
     .features = MOCK_HAS_ATOMICS | MOCK_HAS_BUILDER | MOCK_HAS_EXTENDED_CQ | MOCK_HAS_REREGISTRATION |
                 MOCK_HAS_PARENT_DOMAINS | MOCK_HAS_SRQ,
     .max_inline_bytes = 32,
     .max_sge = MOCK_MAX_SGE,
     .inline_excess = MOCK_INLINE_LOWERED,
     .counters = {"tx_cnp_pkt", "rx_cnp_pkt"}},
    {.name = "irdma",
     .vendor_id = 0x8086,
     .part_id = 0x1592, /* E810 */
     .features = MOCK_HAS_UD | MOCK_HAS_WINDOWS | MOCK_HAS_EXTENDED_CQ | MOCK_HAS_TIMESTAMPS |
                 MOCK_HAS_RESIZE | MOCK_HAS_REREGISTRATION,
     .max_inline_bytes = 101,
     .max_sge = 13,
     .fixed_ud_port = true,
     .counters = {"cnpSent", "cnpHandled", "cnpIgnored"}},
    {.name = "rxe",
     .vendor_id = NO_VENDOR,
     .features = MOCK_HAS_UD | MOCK_HAS_UC | MOCK_HAS_ATOMICS | MOCK_HAS_WINDOWS | MOCK_HAS_BUILDER |
                 MOCK_HAS_EXTENDED_CQ | MOCK_HAS_RESIZE | MOCK_HAS_SRQ | MOCK_HAS_SRQ_RESIZE,
     .max_inline_bytes = 512,
     .max_sge = MOCK_MAX_SGE,
     .soft_roce = true,
     .fixed_ud_port = true},
};
