/* The template, altered by the environment:
 *   LOSES_LAST_BYTE   each write does
 *   SERVER_EXITS      with status 0, in creating a channel
 *   DESCRIPTOR_BYTES  memory descriptors are padded to this size
 *   NAME_OF_PLUGIN    the plugin's
 *   LAST_WORDS        are printed in creating an endpoint, and the process aborts */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hcomm_nic_plugin.h"

static HcommNicEndpointOps real_endpoint;
static HcommNicChannelOps real_channel;

#define REAL(name) ((name##Func)dlsym(dlopen(TEMPLATE, RTLD_NOW), #name))

/* A padded descriptor starts with the size of the real one. */
static int32_t export_padded(void *ctx, void *handle, void **desc, uint32_t *bytes)
{
    static uint64_t padded[1 << 14];
    const char *wanted = getenv("DESCRIPTOR_BYTES");
    const int32_t result = real_endpoint.memoryExport(ctx, handle, desc, bytes);

    if (result == 0 && wanted != NULL) {
        padded[0] = *bytes;
        memcpy(padded + 1, *desc, *bytes);
        *desc = padded;
        *bytes = (uint32_t)strtoul(wanted, NULL, 10);
    }
    return result;
}

static uint32_t real_bytes(const void *padded)
{
    uint64_t bytes;
    memcpy(&bytes, padded, sizeof bytes);
    return (uint32_t)bytes;
}

static int32_t import_padded(void *ctx, const void *desc, uint32_t bytes, CommMem *mem)
{
    (void)bytes;
    return real_endpoint.memoryImport(ctx, (const char *)desc + sizeof(uint64_t), real_bytes(desc), mem);
}

static int32_t unimport_padded(void *ctx, const void *desc, uint32_t bytes)
{
    (void)bytes;
    return real_endpoint.memoryUnimport(ctx, (const char *)desc + sizeof(uint64_t), real_bytes(desc));
}

static int32_t write_less(void *ctx, void *dst, const void *src, uint64_t len)
{
    return real_channel.writeNbi(ctx, dst, src, len - 1);
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static HcommNicPluginInfo info;

    info = *REAL(HcommNicPluginGetInfo)();
    if (getenv("NAME_OF_PLUGIN") != NULL)
        info.name = getenv("NAME_OF_PLUGIN");
    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static HcommNicEndpointOps altered;
    const char *last_words = getenv("LAST_WORDS");

    if (last_words != NULL) {
        fputs(last_words, stderr);
        abort();
    }
    const int32_t result = REAL(HcommNicPluginCreateEndpoint)(desc, outCtx, outOps);
    if (result == 0 && getenv("DESCRIPTOR_BYTES") != NULL) {
        altered = real_endpoint = **outOps;
        altered.memoryExport = export_padded;
        altered.memoryImport = import_padded;
        altered.memoryUnimport = unimport_padded;
        *outOps = &altered;
    }
    return result;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    static HcommNicChannelOps altered;

    if (desc->role == HCOMM_SOCKET_ROLE_SERVER && getenv("SERVER_EXITS") != NULL)
        _exit(0);
    const int32_t result = REAL(HcommNicPluginCreateChannel)(epCtx, desc, outCtx, outOps);
    if (result == 0 && getenv("LOSES_LAST_BYTE") != NULL) {
        altered = real_channel = **outOps;
        altered.writeNbi = write_less;
        *outOps = &altered;
    }
    return result;
}
