/*
 * make_run DIR LEAVES LEAF_DEVICES TURNS: a run in which, from a third of the way on, device 1 loses probes,
 * the third device from the end is slow, an uplink of leaf 1 loses probes, and later host 2 falls silent.
 */
#include "cluster.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    struct cluster cluster;
    uint64_t turns = strtoull(argv[4], NULL, 10);
    cluster_open(&cluster, argv[1], (uint32_t)strtoul(argv[2], NULL, 10),
                 (uint32_t)strtoul(argv[3], NULL, 10));
    while (cluster.turn < turns) {
        if (cluster.turn == turns / 3) {
            cluster.lossy_device = 1;
            cluster.slow_device = cluster.topo->device_count - 3;
            cluster.lossy_uplink = 1;
        }
        if (cluster.turn == turns - turns / 4)
            cluster.silent_host = 2;
        cluster_turn(&cluster);
    }
    cluster_close(&cluster);
    return 0;
}
