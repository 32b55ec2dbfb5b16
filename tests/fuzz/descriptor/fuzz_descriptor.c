/* Memory descriptors, through the built-in transport's import. */
#include "kit_base.h"
#include "kit_descriptor.h"
#include "shm_plugin.h"
#include "test.h"

static void import(const uint8_t *data, size_t size)
{
    static void *endpoint;
    static HcommNicEndpointOps *ops;
    CommMem mem;

    if (endpoint == NULL) {
        EndpointDesc desc = {.protocol = COMM_PROTOCOL_PCIE, .loc.locType = ENDPOINT_LOC_TYPE_HOST};
        setenv("HCOMM_NIC_LOG_LEVEL", "off", 1);
        if (shm_create_endpoint(&desc, &endpoint, &ops) != 0)
            abort();
    }
    const bool imported = ops->memoryImport(endpoint, data, (uint32_t)size, &mem) == 0;
    if (imported && (mem.size == 0 || (uintptr_t)mem.addr + mem.size < mem.size))
        abort();
    if (imported != (ops->memoryUnimport(endpoint, data, (uint32_t)size) == 0))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kit_descriptor descriptor = {.protocol = COMM_PROTOCOL_PCIE, .wire_version = 2};
    uint8_t sealed[KIT_DESCRIPTOR_MAX_BYTES];

    import(data, size);
    /* The same fields under a right checksum, to get past it. */
    if (size >= 56 && size <= sizeof sealed) {
        descriptor.region.start = kit_get64(data + 32);
        descriptor.region.bytes = kit_get64(data + 40);
        descriptor.region.rights = kit_get16(data + 48);
        descriptor.region.blob_bytes = (uint16_t)(size - 56);
        memcpy(descriptor.region.blob, data + 56, size - 56);
        import(sealed, kit_descriptor_encode(&descriptor, sealed));
    }
    return 0;
}
