/*
 * Posts 8-byte writes, for callgrind to count what happens inside post_burst().
 * Arguments: WRITES REGIONS SPREAD. The writes go round SPREAD of the regions, a power of two.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "rdma_fixture.h"

/* Half a queue. The pause after each lets the mock catch up, so that no waiting is counted. */
enum {
    BURST = 128,
    PAUSE_US = 20000,
};

static size_t spread;

static size_t offset_of(size_t write)
{
    return write % spread * (REGION_BYTES / spread) + write / spread * 8;
}

int32_t post_burst(const struct pair *pair, size_t first);

__attribute__((noinline)) int32_t post_burst(const struct pair *pair, size_t first)
{
    for (size_t i = first; i < first + BURST; i++)
        TRY(HcommWriteNbi(pair->a.channel, pair->b.memory + offset_of(i), pair->a.memory + offset_of(i), 8));
    return 0;
}

static int32_t add_region(struct end *end, uint8_t *start, size_t bytes)
{
    const CommMem memory = {COMM_MEM_TYPE_HOST, start, bytes};
    return HcommMemReg(end->endpoint, "more", &memory, &end->handle);
}

static int32_t add_regions(struct pair *pair, struct end *end, size_t count)
{
    static uint8_t spare[10000][8];

    TRY(open_end(pair, end));
    TRY(HcommMemUnreg(end->endpoint, end->handle));
    for (size_t i = 0; i < spread; i++)
        TRY(add_region(end, end->memory + offset_of(i), REGION_BYTES / spread));
    for (size_t i = spread; i < count && i < sizeof spare / sizeof spare[0]; i++)
        TRY(add_region(end, spare[i], sizeof spare[i]));
    return 0;
}

static int32_t run(struct pair *pair, size_t writes, size_t regions)
{
    TRY(add_regions(pair, &pair->a, regions));
    TRY(add_regions(pair, &pair->b, regions));
    TRY(connect_pair(pair));
    for (size_t i = 0; i < writes; i++)
        fill(pair, pair->a.memory + offset_of(i), 8);
    for (size_t i = 0; i < writes; i += BURST) {
        TRY(post_burst(pair, i));
        usleep(PAUSE_US);
    }
    TRY(HcommChannelFence(pair->a.channel));
    return memcmp(pair->a.memory, pair->b.memory, REGION_BYTES) != 0;
}

int main(int argc, char **argv)
{
    const size_t writes = argc == 4 ? strtoul(argv[1], NULL, 10) : 0;
    void *pair = NULL;

    spread = writes != 0 ? strtoul(argv[3], NULL, 10) : 0;
    if (spread == 0 || spread > 4096 || (spread & (spread - 1)) != 0 || writes % BURST != 0 ||
        writes > REGION_BYTES / 8)
        return 2;
    setenv("HCOMM_NIC_LOG_LEVEL", "warning", 1);
    fixture_addresses[1] = fixture_addresses[0];
    fixture_setup(&pair);
    const int32_t result = run(pair, writes, strtoul(argv[2], NULL, 10));
    fixture_teardown(&pair);
    return result != 0;
}
