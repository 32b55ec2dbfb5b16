/* A routing string is refused with a reason, or else every route that it gives a packet is possible. */
#include <stdlib.h>

#include "sim_nic.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void send_to(struct sim_nic *nic, const struct sim_settings *settings, uint32_t peer)
{
    struct sim_flow flow;
    struct sim_flow *sender = NULL;
    struct fabric_path path;

    sim_flow_init(&flow, settings, peer);
    sim_nic_open(nic, &flow);
    sim_flow_write(&flow, &(struct iovec){"abcd", 4}, 1);
    sim_nic_run(nic, 0);
    while (sim_nic_has_output(nic))
        kit_packet_free(sim_nic_depart(nic, 0, &sender, &path));
    sim_nic_close(nic, &flow, 0);
    sim_flow_fini(&flow);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct fabric *fabric;
    struct sim_settings settings = {.mtu_bytes = 1, .window = 4, .retransmit_ns = 1000, .stage_count = 1};
    char *text = size > 0 ? strndup((const char *)data, size) : strdup("");
    struct kit_stage_error refusal;
    struct fabric_error error;
    struct sim_nic nic;

    if (fabric == NULL)
        fabric = fabric_parse("{\"version\": 1}", 14, &error);
    if (fabric == NULL || text == NULL ||
        !kit_stage_adopt(settings.stages, HcommNicStageGetOps(), &refusal) ||
        !kit_stage_set(settings.stages, "routing_string", text, &refusal) ||
        !kit_stage_set(settings.stages, "path_selection_algorithm",
                       size % 2 ? "round_robin" : "random_weighted", &refusal))
        abort();
    free(text);
    if (sim_nic_init(&nic, &settings, fabric, 0, 0, &error)) {
        for (uint32_t peer = 0; peer < fabric_device_count(fabric); peer++)
            send_to(&nic, &settings, peer);
        if (nic.tx_refused != 0)
            abort();
        sim_nic_fini(&nic);
    } else if (strstr(error.text, "routing_string, route ") == NULL) {
        abort();
    }
    sim_settings_free(&settings);
    return 0;
}
