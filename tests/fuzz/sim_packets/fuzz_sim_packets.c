/* A peer's bytes, through the frames, the credits stage and the flow. The first byte says whether to bypass.
 */
#include <stdlib.h>

#include "sim_nic.h"
#include "sim_wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void turn(struct sim_nic *nic, uint64_t now_ns)
{
    struct fabric_path path;
    struct sim_flow *flow = NULL;

    sim_nic_run(nic, now_ns);
    while (sim_nic_has_output(nic))
        kit_packet_free(sim_nic_depart(nic, now_ns, &flow, &path));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct fabric *fabric;
    static struct sim_wire wire;
    static uint8_t payload[2000];
    struct sim_settings settings = {.mtu_bytes = 256, .window = 8, .retransmit_ns = 1000};
    struct kit_stage_error refusal;
    struct fabric_error error;
    struct sim_nic nic;
    struct sim_flow flow;
    uint64_t now_ns = 0;

    if (size == 0 || size > sizeof wire.input)
        return 0;
    if (fabric == NULL)
        fabric = fabric_parse("{\"version\": 1}", 14, &error);
    settings.stage_count = data[0] & 1;
    if (fabric == NULL ||
        (settings.stage_count > 0 && !kit_stage_adopt(settings.stages, HcommNicStageGetOps(), &refusal)) ||
        !sim_nic_init(&nic, &settings, fabric, 0, now_ns, &error))
        abort();
    sim_flow_init(&flow, &settings, 15);
    sim_nic_open(&nic, &flow);
    sim_flow_write(&flow, &(struct iovec){payload, sizeof payload}, 1);
    turn(&nic, now_ns);

    wire.input_bytes = size - 1;
    memcpy(wire.input, data + 1, wire.input_bytes);
    sim_wire_parse(&wire);
    for (HcommNicPacket *packet; (packet = sim_wire_take(&wire, UINT64_MAX)) != NULL;) {
        now_ns += 300000;
        sim_nic_arrive(&nic, &flow, packet, now_ns);
        turn(&nic, now_ns);
        if (flow.oldest > flow.next || (flow.ready.head != NULL && flow.ready.tail->length == 0))
            abort();
    }
    sim_nic_close(&nic, &flow, now_ns);
    sim_flow_fini(&flow);
    sim_nic_fini(&nic);
    sim_settings_free(&settings);
    return 0;
}
