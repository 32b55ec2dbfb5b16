/* What the mock hccn_tool, runtime and RPing share: one host of the fabric model, and the "hccn" section. */
#ifndef NPU_HOST_H
#define NPU_HOST_H

#include <sys/socket.h>
#include <sys/un.h>

#include "fabric.h"
#include "kit_base.h"

#define NPU_HOST_ENV "HCOMM_MOCK_HOST"
#define NPU_EXPORT __attribute__((visibility("default")))

/* How RPing's payload buffer names the two ends. */
enum npu_payload {
    NPU_PAYLOAD_MIXED, /* text in the first slots, a raw IP header in the rest */
    NPU_PAYLOAD_TEXT,
    NPU_PAYLOAD_UNKNOWN, /* neither: a version that nobody has described */
};

struct npu_settings {
    uint32_t first_physical_id; /* of port 0, which is logical device 0 */
    uint32_t query_ms, trace_ms;
    enum npu_payload payload;
};

struct npu_host {
    struct fabric *fabric;
    uint32_t index;
    struct npu_settings settings;
};

/* Errors go to `config`. */
void npu_settings_read(struct mock_config *config, struct npu_settings *settings);

/* From the environment. On failure it says why on stderr. */
bool npu_host_open(struct npu_host *host);
void npu_host_close(struct npu_host *host);

/* The model's device, or FABRIC_NONE. */
uint32_t npu_device(const struct npu_host *host, uint32_t logical_id);

/* A name for something that one run's processes share. */
void npu_shared_name(char *name, size_t size, const char *kind, uint32_t device, uint32_t port);
/* The same as an abstract socket address, which goes when its holder does. */
socklen_t npu_shared_address(struct sockaddr_un *address, const char *kind, uint32_t device, uint32_t port);

void npu_sleep_ms(uint32_t ms);

/* In the mock runtime: the logical device that this thread has set, or -1. */
NPU_EXPORT int32_t npu_runtime_device(void);

#endif
