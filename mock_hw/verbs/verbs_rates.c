/* InfiniBand's static rates, as multiples of 2.5 Gb/s and in Mb/s. */
#include "verbs_mock.h"

/* A multiple of -1 means that the rate has none. */
static const struct {
    enum ibv_rate rate;
    int multiple;
    int mbps;
} rates[] = {
    {IBV_RATE_2_5_GBPS, 1, 2500},    {IBV_RATE_5_GBPS, 2, 5000},       {IBV_RATE_10_GBPS, 4, 10000},
    {IBV_RATE_20_GBPS, 8, 20000},    {IBV_RATE_30_GBPS, 12, 30000},    {IBV_RATE_40_GBPS, 16, 40000},
    {IBV_RATE_60_GBPS, 24, 60000},   {IBV_RATE_80_GBPS, 32, 80000},    {IBV_RATE_120_GBPS, 48, 120000},
    {IBV_RATE_14_GBPS, -1, 14062},   {IBV_RATE_56_GBPS, -1, 56250},    {IBV_RATE_112_GBPS, -1, 112500},
    {IBV_RATE_168_GBPS, -1, 168750}, {IBV_RATE_25_GBPS, -1, 25781},    {IBV_RATE_100_GBPS, -1, 103125},
    {IBV_RATE_200_GBPS, -1, 206250}, {IBV_RATE_300_GBPS, -1, 309375},  {IBV_RATE_28_GBPS, 11, 28125},
    {IBV_RATE_50_GBPS, 20, 53125},   {IBV_RATE_400_GBPS, 160, 425000}, {IBV_RATE_600_GBPS, 240, 637500},
};

#define CONVERT(result, name, parameter, from, to, otherwise)         \
    result name(parameter from)                                       \
    {                                                                 \
        for (size_t i = 0; i < sizeof(rates) / sizeof(rates[0]); i++) \
            if (rates[i].from == (from) && (int)(from) > 0)           \
                return rates[i].to;                                   \
        return otherwise;                                             \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CONVERT(int, ibv_rate_to_mult, enum ibv_rate, rate, multiple, -1)
CONVERT(int, ibv_rate_to_mbps, enum ibv_rate, rate, mbps, -1)
CONVERT(enum ibv_rate, mult_to_ibv_rate, int, multiple, rate, IBV_RATE_MAX)
CONVERT(enum ibv_rate, mbps_to_ibv_rate, int, mbps, rate, IBV_RATE_MAX)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
