#include "fw_validate.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_list.h"

#define ALLOW_PRE_RFC "HCOMM_NIC_ALLOW_PRE_RFC_SIZES"

enum {
    LEAST_INFO_BYTES = offsetof(HcommNicPluginInfo, protocols) + sizeof((HcommNicPluginInfo){0}.protocols),
    LEAST_TABLE_BYTES = offsetof(HcommNicChannelOps, getStatus), /* the header, init and destroy */
    PRE_RFC_ENDPOINT_BYTES = 72,
    PRE_RFC_CHANNEL_BYTES = 112,
};

bool fw_refuse(struct fw_reason *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason->text, sizeof reason->text, format, arguments);
    va_end(arguments);
    return false;
}

struct fw_reason fw_path_problem(const char *path, int error)
{
    struct fw_reason problem;
    char target[sizeof problem.text / 2] = "";

    if (error == ENOENT && readlink(path, target, sizeof target - 1) > 0)
        fw_refuse(&problem, "it is a symbolic link to %s, which does not exist", target);
    else
        fw_refuse(&problem, "%s", kit_strerror(error));
    return problem;
}

bool fw_is_host_failure(const char *text)
{
    static const int errors[] = {ENOMEM, EMFILE, ENFILE, EIO};

    for (size_t i = 0; i < KIT_COUNT(errors); i++) {
        if (strstr(text, kit_strerror(errors[i])) != NULL)
            return true;
    }
    return strstr(text, "out of memory") != NULL || strstr(text, "failed to map segment") != NULL;
}

static bool validate_header(const char *subject, const CommAbiHeader *header, uint32_t magic,
                            uint32_t version, struct fw_reason *reason)
{
    if (header->magicWord != magic)
        return fw_refuse(reason, "%s magicWord[0x%08x] mismatch, expected[0x%08x].", subject,
                         header->magicWord, magic);
    if (header->version != version)
        return fw_refuse(reason, "%s version[%u] mismatch, expected[%u].", subject, header->version, version);
    if (header->size < sizeof *header)
        return fw_refuse(reason, "%s size[%u] is smaller than ABI header[%zu].", subject, header->size,
                         sizeof *header);
    return true;
}

bool fw_validate_info(const char *path, const HcommNicPluginInfo *info, struct fw_reason *reason)
{
    if (info == NULL)
        return fw_refuse(reason, "%s exports null plugin info.", path);
    if (!validate_header("plugin info", &info->header, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD,
                         HCOMM_NIC_PLUGIN_INFO_VERSION, reason))
        return false;
    if (info->header.size < LEAST_INFO_BYTES)
        return fw_refuse(reason, "%s plugin info size[%u] is smaller than required[%d].", path,
                         info->header.size, LEAST_INFO_BYTES);
    if (info->protocolCount == 0 || info->protocolCount > HCOMM_NIC_PLUGIN_MAX_PROTOCOLS)
        return fw_refuse(reason, "%s invalid protocolCount[%u]. Expected 1 to %u.", path, info->protocolCount,
                         HCOMM_NIC_PLUGIN_MAX_PROTOCOLS);
    for (uint32_t i = 0; i < info->protocolCount; i++) {
        const int32_t protocol = (int32_t)info->protocols[i];
        if (protocol < 0 || (protocol > COMM_PROTOCOL_UB_RTP && protocol < COMM_PROTOCOL_CUSTOM_BASE))
            return fw_refuse(reason, "%s invalid protocol[%d]. Expected 0 to %d, or %d and up.", path,
                             protocol, COMM_PROTOCOL_UB_RTP, COMM_PROTOCOL_CUSTOM_BASE);
    }
    return true;
}

static bool is_pre_rfc(const CommAbiHeader *header, uint32_t pre_rfc_bytes)
{
    if (header->size != pre_rfc_bytes)
        return false;
    const char *allowed = secure_getenv(ALLOW_PRE_RFC);
    return allowed == NULL || strcmp(allowed, "1") != 0;
}

static bool validate_size(const char *subject, const CommAbiHeader *header, uint32_t pre_rfc_bytes,
                          struct fw_reason *reason)
{
    if (header->size < LEAST_TABLE_BYTES)
        return fw_refuse(reason, "%s size[%u] is smaller than required[%d].", subject, header->size,
                         LEAST_TABLE_BYTES);
    if (is_pre_rfc(header, pre_rfc_bytes))
        return fw_refuse(
            reason,
            "%s size[%u] is that of the pre-RFC layout, whose slots are in another order. Rebuild the "
            "plugin with current headers, or if it is a short current table set " ALLOW_PRE_RFC "=1.",
            subject, header->size);
    return true;
}

bool fw_validate_endpoint_ops(const HcommNicEndpointOps *ops, struct fw_reason *reason)
{
    if (ops == NULL)
        return fw_refuse(reason, "endpoint ops is null.");
    return validate_header("endpoint ops", &ops->header, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD,
                           HCOMM_NIC_ENDPOINT_OPS_VERSION, reason) &&
           validate_size("endpoint ops", &ops->header, PRE_RFC_ENDPOINT_BYTES, reason) &&
           (ops->destroy != NULL || fw_refuse(reason, "plugin endpoint destroy is not implemented."));
}

bool fw_validate_channel_ops(const HcommNicChannelOps *ops, struct fw_reason *reason)
{
    if (ops == NULL)
        return fw_refuse(reason, "channel ops is null.");
    return validate_header("channel ops", &ops->header, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD,
                           HCOMM_NIC_CHANNEL_OPS_VERSION, reason) &&
           validate_size("channel ops", &ops->header, PRE_RFC_CHANNEL_BYTES, reason) &&
           (ops->destroy != NULL || fw_refuse(reason, "channel destroy is not implemented."));
}

bool fw_is_pre_rfc_channel_ops(const HcommNicChannelOps *ops)
{
    return ops != NULL && is_pre_rfc(&ops->header, PRE_RFC_CHANNEL_BYTES);
}
