/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The roce driver with every habit that kit_rdma.h allows: it connects late, takes few requests, completes
 * them out of order, has no fence, and addresses a region by offset. Its DEVICE memory is any range that the
 * processor may not touch: the bytes are AWKWARD_DEVICE_SHIFT further on.
 */
#include <errno.h>
#include <stdlib.h>

#include "awkward_plugin.h"
#include "roce.h"

struct awkward_channel {
    struct roce_channel roce;
    uint32_t connects;
    unsigned seed;
};

struct awkward_key {
    struct kit_region backing;
    uint64_t shift;
};

const HcommNicOptionInfo roce_options[ROCE_OPTION_COUNT] = {
    KIT_OPTION_TEXT("HCOMM_NIC_AWKWARD_DEVICE", "", "As for roce."),
    KIT_OPTION_INT("HCOMM_NIC_AWKWARD_GID_INDEX", "-1", -1, 255, "As for roce."),
};

static uint32_t dice(struct kit_channel *base, uint32_t sides)
{
    return (uint32_t)rand_r(&((struct awkward_channel *)base)->seed) % sides;
}

static int32_t make_key(struct kit_endpoint *endpoint, struct kit_region *region,
                        int32_t (*hook)(struct kit_endpoint *, struct kit_region *))
{
    struct awkward_key *key = malloc(sizeof *key);

    if (key == NULL)
        return HCCL_E_MEMORY;
    *key = (struct awkward_key){*region, (region->rights & KIT_MAY_TOUCH) != 0 ? 0 : AWKWARD_DEVICE_SHIFT};
    key->backing.start += key->shift;
    const int32_t result = hook(endpoint, &key->backing);
    region->key = (uintptr_t)key;
    region->blob_bytes = key->backing.blob_bytes;
    memcpy(region->blob, key->backing.blob, sizeof region->blob);
    if (result != HCCL_SUCCESS)
        free(key);
    return result;
}

static struct awkward_key *key_of(uint64_t key)
{
    return (struct awkward_key *)(uintptr_t)key;
}

static int32_t region_register(struct kit_endpoint *endpoint, struct kit_region *region)
{
    return make_key(endpoint, region, roce_region_register);
}

static int32_t region_import(struct kit_endpoint *endpoint, struct kit_region *region)
{
    return make_key(endpoint, region, roce_region_import);
}

static int region_unregister(struct kit_endpoint *endpoint, struct kit_region *region)
{
    const int result = roce_region_unregister(endpoint, &key_of(region->key)->backing);
    free(key_of(region->key));
    return result;
}

static void region_unimport(struct kit_endpoint *endpoint, struct kit_region *region)
{
    (void)endpoint;
    free(key_of(region->key));
}

/* The client is the slower, so that the server's DONE comes first. */
static int32_t connect_late(struct kit_channel *base, const struct kit_blob *theirs)
{
    struct awkward_channel *channel = (struct awkward_channel *)base;
    const int32_t result = channel->connects++ == 0 ? roce_connect(base, theirs) : HCCL_SUCCESS;

    return result == HCCL_SUCCESS && channel->connects < (base->is_server ? 2U : 5U) ? HCCL_E_AGAIN : result;
}

static int submit_few(struct kit_channel *base, uint32_t queue, const struct kit_rdma_request *requests,
                      uint32_t count)
{
    struct kit_rdma_request taken[KIT_RDMA_DOORBELL];

    count = dice(base, 3) != 0 ? count : dice(base, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct awkward_key *local = key_of(requests[i].local_key),
                                 *remote = key_of(requests[i].remote_key);
        if ((requests[i].flags & (KIT_RDMA_SIGNAL | KIT_RDMA_AFTER_READS)) != KIT_RDMA_SIGNAL)
            return -EINVAL;
        taken[i] = requests[i];
        /* Inline data is copied by the processor, from where the kit said. */
        taken[i].local += (requests[i].flags & KIT_RDMA_INLINE) != 0 ? 0 : local->shift;
        taken[i].local_key = local->backing.key;
        taken[i].remote = remote->backing.start + requests[i].remote_offset;
        taken[i].remote_key = remote->backing.key;
    }
    return count != 0 ? roce_driver.submit(base, queue, taken, count) : -EAGAIN;
}

static int poll_shuffled(struct kit_channel *base, struct kit_rdma_completion *done, uint32_t capacity)
{
    const int count = roce_driver.poll(base, done, capacity);

    for (int i = 1; i < count; i++) {
        const uint32_t other = dice(base, (uint32_t)i);
        if (((done[i].id | done[other].id) & KIT_RDMA_RECEIVE_ID(0)) == 0 && done[i].error == 0 &&
            done[other].error == 0) {
            const struct kit_rdma_completion swapped = done[i];
            done[i] = done[other];
            done[other] = swapped;
        }
    }
    return count;
}

static int request_event_reluctantly(struct kit_channel *base, enum kit_rdma_events events)
{
    return dice(base, 4) == 0 ? -EAGAIN : roce_driver.request_event(base, events);
}

static struct kit_rdma_driver driver;

__attribute__((constructor)) static void wrap_driver(void)
{
    driver = roce_driver;
    driver.flags = KIT_RDMA_ANY_ORDER | KIT_RDMA_NO_FENCE;
    driver.connect = connect_late;
    driver.submit = submit_few;
    driver.poll = poll_shuffled;
    driver.request_event = request_event_reluctantly;
    driver.write_inline = NULL;
}

static const struct kit_plugin plugin = {
    .name = "awkward",
    .protocols = {(CommProtocol)AWKWARD_PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_CROSS_HOST | HCOMM_NIC_CAP_DEVICE_MEMORY,
    .options = roce_options,
    .option_count = ROCE_OPTION_COUNT,
    .endpoint_bytes = sizeof(struct roce_endpoint),
    .channel_bytes = sizeof(struct awkward_channel),
    .endpoint_init = roce_endpoint_init,
    .endpoint_fini = roce_endpoint_fini,
    .region_register = region_register,
    .region_unregister = region_unregister,
    .region_import = region_import,
    .region_unimport = region_unimport,
    .rdma = &driver,
};

KIT_EXPORT_PLUGIN(plugin);
