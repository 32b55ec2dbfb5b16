/* A fabric file's network is refused with a reason, or else its paths join up and its faults can be applied.
 */
#include <stdlib.h>

#include "fabric.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fabric_error error = {""};
    struct fabric *fabric = fabric_parse((const char *)data, size, &error);
    struct fabric_neighbour neighbour;
    struct fabric_path path;
    uint32_t hops[FABRIC_MAX_HOPS];

    if (fabric == NULL && error.text[0] == '\0')
        abort();
    for (uint16_t i = 0; fabric != NULL && i < 8; i++) {
        const uint32_t devices = fabric_device_count(fabric);
        const struct fabric_flow flow = {i % devices, (devices - 1) / (i + 1U), i, FABRIC_ROCE_PORT};
        const int64_t time_ns = (int64_t)i * 50000000000;

        fabric_route(fabric, flow, &path);
        for (uint32_t hop = 1; hop < path.length; hop++)
            if (fabric_link(fabric, path.links[hop - 1]).to_switch !=
                fabric_link(fabric, path.links[hop]).from_switch)
                abort();
        if (fabric_trace(fabric, flow, time_ns, hops) != path.length ||
            fabric_probe_ns(fabric, flow, time_ns, 1500, i) < -1)
            abort();
        fabric_counters(fabric, flow.source, time_ns);
        fabric_neighbour(fabric, flow.source, time_ns, &neighbour);
    }
    fabric_free(fabric);
    return 0;
}
