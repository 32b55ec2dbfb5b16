/**
 * @file
 * Compile-time proof that this compiler lays the ABI out as HCOMM does.
 *
 * Each public header ends by including its own section, so there is no include guard, and no reason to
 * include this file yourself. A failure means a target that is not LP64, or a flag such as -fshort-enums
 * or -fpack-struct.
 */
#include <stddef.h>

/** @cond */
#ifdef __cplusplus
#define HCOMM_NIC_ASSERT(test, what) static_assert(test, what " differs from the HCOMM ABI")
#else
#define HCOMM_NIC_ASSERT(test, what) _Static_assert(test, what " differs from the HCOMM ABI")
#endif
#define HCOMM_NIC_VALUE(name, value) HCOMM_NIC_ASSERT((name) == (value), #name)
#define HCOMM_NIC_SIZE(type, bytes) HCOMM_NIC_ASSERT(sizeof(type) == (bytes), #type)
#define HCOMM_NIC_FIELD(type, field, offset, bytes)                                              \
    HCOMM_NIC_ASSERT(offsetof(type, field) == (offset) && sizeof(((type *)0)->field) == (bytes), \
                     #type "." #field)

#ifdef HCOMM_NIC_LAYOUT_RES_DEFS
#undef HCOMM_NIC_LAYOUT_RES_DEFS
HCOMM_NIC_VALUE(COMM_ADDR_EID_LEN, 16);
HCOMM_NIC_VALUE(HCOMM_RES_TAG_MAX_LEN, 255);
HCOMM_NIC_VALUE(HCOMM_THREAD_CONFIG_MAGIC_WORD, 0x0f0f0f2f);
HCOMM_NIC_VALUE(HCOMM_THREAD_CONFIG_VERSION, 1);
HCOMM_NIC_VALUE(COMM_PROTOCOL_CUSTOM_BASE, 1000);
HCOMM_NIC_VALUE(THREAD_TYPE_INVALID, -1);
HCOMM_NIC_VALUE(THREAD_TYPE_TS, 0);
HCOMM_NIC_VALUE(THREAD_TYPE_CPU, 1);
HCOMM_NIC_VALUE(COMM_ENGINE_RESERVED, -1);
HCOMM_NIC_VALUE(COMM_ENGINE_CPU, 0);
HCOMM_NIC_VALUE(COMM_ENGINE_CPU_TS, 1);
HCOMM_NIC_VALUE(COMM_ENGINE_AICPU, 2);
HCOMM_NIC_VALUE(COMM_ENGINE_AICPU_TS, 3);
HCOMM_NIC_VALUE(COMM_ENGINE_AIV, 4);
HCOMM_NIC_VALUE(COMM_ENGINE_CCU, 5);
HCOMM_NIC_VALUE(COMM_PROTOCOL_RESERVED, -1);
HCOMM_NIC_VALUE(COMM_PROTOCOL_HCCS, 0);
HCOMM_NIC_VALUE(COMM_PROTOCOL_ROCE, 1);
HCOMM_NIC_VALUE(COMM_PROTOCOL_PCIE, 2);
HCOMM_NIC_VALUE(COMM_PROTOCOL_SIO, 3);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UB_CTP, 4);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UBC_CTP, 4);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UBC_TP, 5);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UB_MEM, 6);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UBOE, 7);
HCOMM_NIC_VALUE(COMM_PROTOCOL_HCCS_ONLY, 8);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UB_RTP, 9);
HCOMM_NIC_VALUE(COMM_PROTOCOL_UBG, 9);
HCOMM_NIC_VALUE(COMM_ADDR_TYPE_RESERVED, -1);
HCOMM_NIC_VALUE(COMM_ADDR_TYPE_IP_V4, 0);
HCOMM_NIC_VALUE(COMM_ADDR_TYPE_IP_V6, 1);
HCOMM_NIC_VALUE(COMM_ADDR_TYPE_ID, 2);
HCOMM_NIC_VALUE(COMM_ADDR_TYPE_EID, 3);
HCOMM_NIC_VALUE(ENDPOINT_LOC_TYPE_RESERVED, -1);
HCOMM_NIC_VALUE(ENDPOINT_LOC_TYPE_DEVICE, 0);
HCOMM_NIC_VALUE(ENDPOINT_LOC_TYPE_HOST, 1);
HCOMM_NIC_VALUE(COMM_MEM_TYPE_INVALID, -1);
HCOMM_NIC_VALUE(COMM_MEM_TYPE_DEVICE, 0);
HCOMM_NIC_VALUE(COMM_MEM_TYPE_HOST, 1);
HCOMM_NIC_VALUE(COMM_MEM_TYPE_CCU, 2);
HCOMM_NIC_VALUE(HCOMM_SOCKET_ROLE_RESERVED, -1);
HCOMM_NIC_VALUE(HCOMM_SOCKET_ROLE_CLIENT, 0);
HCOMM_NIC_VALUE(HCOMM_SOCKET_ROLE_SERVER, 1);
HCOMM_NIC_VALUE(HCOMM_ENDPOINT_FEATURE_INVALID, -1);
HCOMM_NIC_VALUE(HCOMM_ENDPOINT_FEATURE_NDA, 0);
HCOMM_NIC_VALUE(HCOMM_ENDPOINT_FEATURE_INLINE_REDUCE, 1);
HCOMM_NIC_VALUE(THREAD_RES_TYPE_INVALID, -1);
HCOMM_NIC_VALUE(THREAD_RES_TYPE_STREAM, 0);
HCOMM_NIC_VALUE(HCCL_SUCCESS, 0);
HCOMM_NIC_VALUE(HCCL_E_PARA, 1);
HCOMM_NIC_VALUE(HCCL_E_PTR, 2);
HCOMM_NIC_VALUE(HCCL_E_MEMORY, 3);
HCOMM_NIC_VALUE(HCCL_E_INTERNAL, 4);
HCOMM_NIC_VALUE(HCCL_E_NOT_SUPPORT, 5);
HCOMM_NIC_VALUE(HCCL_E_NOT_FOUND, 6);
HCOMM_NIC_VALUE(HCCL_E_UNAVAIL, 7);
HCOMM_NIC_VALUE(HCCL_E_SYSCALL, 8);
HCOMM_NIC_VALUE(HCCL_E_TIMEOUT, 9);
HCOMM_NIC_VALUE(HCCL_E_OPEN_FILE_FAILURE, 10);
HCOMM_NIC_VALUE(HCCL_E_TCP_CONNECT, 11);
HCOMM_NIC_VALUE(HCCL_E_ROCE_CONNECT, 12);
HCOMM_NIC_VALUE(HCCL_E_TCP_TRANSFER, 13);
HCOMM_NIC_VALUE(HCCL_E_ROCE_TRANSFER, 14);
HCOMM_NIC_VALUE(HCCL_E_RUNTIME, 15);
HCOMM_NIC_VALUE(HCCL_E_DRV, 16);
HCOMM_NIC_VALUE(HCCL_E_PROFILING, 17);
HCOMM_NIC_VALUE(HCCL_E_CCE, 18);
HCOMM_NIC_VALUE(HCCL_E_NETWORK, 19);
HCOMM_NIC_VALUE(HCCL_E_AGAIN, 20);
HCOMM_NIC_VALUE(HCCL_E_REMOTE, 21);
HCOMM_NIC_VALUE(HCCL_E_SUSPENDING, 22);
HCOMM_NIC_VALUE(HCCL_E_OPRETRY_FAIL, 23);
HCOMM_NIC_VALUE(HCCL_E_OOM, 24);
HCOMM_NIC_VALUE(HCCL_E_IN_STATUS, 1041);
HCOMM_NIC_VALUE(HCCL_E_RESERVED, 1042);
HCOMM_NIC_VALUE(HCOMM_SUCCESS, 0);
HCOMM_NIC_SIZE(HcommResultDef, 4);
HCOMM_NIC_VALUE(HCOMM_E_PARA, 1);
HCOMM_NIC_VALUE(HCOMM_E_PTR, 2);
HCOMM_NIC_VALUE(HCOMM_E_MEMORY, 3);
HCOMM_NIC_VALUE(HCOMM_E_INTERNAL, 4);
HCOMM_NIC_VALUE(HCOMM_E_NOT_SUPPORT, 5);
HCOMM_NIC_VALUE(HCOMM_E_NOT_FOUND, 6);
HCOMM_NIC_SIZE(HcommResult, 4);
HCOMM_NIC_SIZE(EndpointHandle, 8);
HCOMM_NIC_SIZE(HcommMemHandle, 8);
HCOMM_NIC_SIZE(HcommSocket, 8);
HCOMM_NIC_SIZE(ChannelHandle, 8);
HCOMM_NIC_SIZE(ThreadHandle, 8);
HCOMM_NIC_SIZE(ThreadType, 4);
HCOMM_NIC_SIZE(CommEngine, 4);
HCOMM_NIC_SIZE(CommProtocol, 4);
HCOMM_NIC_SIZE(CommAddrType, 4);
HCOMM_NIC_SIZE(EndpointLocType, 4);
HCOMM_NIC_SIZE(CommMemType, 4);
HCOMM_NIC_SIZE(HcommSocketRole, 4);
HCOMM_NIC_SIZE(HcommEndpointFeatureType, 4);
HCOMM_NIC_SIZE(ThreadResType, 4);
HCOMM_NIC_SIZE(HcclResult, 4);
HCOMM_NIC_SIZE(CommAbiHeader, 16);
HCOMM_NIC_SIZE(ThreadConfig, 32);
HCOMM_NIC_SIZE(CommAddr, 40);
HCOMM_NIC_SIZE(EndpointLoc, 64);
HCOMM_NIC_SIZE(EndpointDesc, 160);
HCOMM_NIC_SIZE(CommMem, 24);
HCOMM_NIC_FIELD(CommAbiHeader, version, 0, 4);
HCOMM_NIC_FIELD(CommAbiHeader, magicWord, 4, 4);
HCOMM_NIC_FIELD(CommAbiHeader, size, 8, 4);
HCOMM_NIC_FIELD(CommAbiHeader, reserved, 12, 4);
HCOMM_NIC_FIELD(ThreadConfig, header, 0, 16);
HCOMM_NIC_FIELD(ThreadConfig, notifyNumPerThread, 16, 2);
HCOMM_NIC_FIELD(ThreadConfig, reserved, 18, 14);
HCOMM_NIC_FIELD(CommAddr, type, 0, 4);
HCOMM_NIC_FIELD(CommAddr, raws, 4, 36);
HCOMM_NIC_FIELD(CommAddr, addr, 4, 4);
HCOMM_NIC_FIELD(CommAddr, addr6, 4, 16);
HCOMM_NIC_FIELD(CommAddr, id, 4, 4);
HCOMM_NIC_FIELD(CommAddr, eid, 4, 16);
HCOMM_NIC_FIELD(EndpointLoc, locType, 0, 4);
HCOMM_NIC_FIELD(EndpointLoc, raws, 4, 60);
HCOMM_NIC_FIELD(EndpointLoc, device, 4, 16);
HCOMM_NIC_FIELD(EndpointLoc, device.devPhyId, 4, 4);
HCOMM_NIC_FIELD(EndpointLoc, device.superDevId, 8, 4);
HCOMM_NIC_FIELD(EndpointLoc, device.serverIdx, 12, 4);
HCOMM_NIC_FIELD(EndpointLoc, device.superPodIdx, 16, 4);
HCOMM_NIC_FIELD(EndpointLoc, host, 4, 4);
HCOMM_NIC_FIELD(EndpointLoc, host.id, 4, 4);
HCOMM_NIC_FIELD(EndpointDesc, protocol, 0, 4);
HCOMM_NIC_FIELD(EndpointDesc, commAddr, 4, 40);
HCOMM_NIC_FIELD(EndpointDesc, loc, 44, 64);
HCOMM_NIC_FIELD(EndpointDesc, raws, 108, 52);
HCOMM_NIC_FIELD(CommMem, type, 0, 4);
HCOMM_NIC_FIELD(CommMem, addr, 8, 8);
HCOMM_NIC_FIELD(CommMem, size, 16, 8);
#endif

#ifdef HCOMM_NIC_LAYOUT_CHANNEL
#undef HCOMM_NIC_LAYOUT_CHANNEL
HCOMM_NIC_VALUE(HCOMM_CHANNEL_MAGIC_WORD, 0x0fcf0f0f);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_VERSION_ONE, 1);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_VERSION, 4);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_NAME_MAX_LEN, 191);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_DESC_RAW_MAX_LEN, 128);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_DESC_ABI_V1_SIZE, 344);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_CONFIG_TYPE_INVALID, -1);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_CONFIG_TYPE_IS_SHARED_QUEUE, 0);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_READY, 0);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_CONNECTING, 1);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_FAILED, 2);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_FAILED_INTERNAL, 2);
HCOMM_NIC_SIZE(HcommChannelStatus, 4);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_TIMEOUT, 3);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL, 4);
HCOMM_NIC_VALUE(HCOMM_CHANNEL_STATUS_RES_RMT_UNAVAIL, 5);
HCOMM_NIC_SIZE(HcommChannelConfig, 8);
HCOMM_NIC_SIZE(HcommChannelConfigType, 4);
HCOMM_NIC_SIZE(HcommChannelLinkStatus, 4);
HCOMM_NIC_SIZE(HcommChannelDesc, 360);
HCOMM_NIC_FIELD(HcommChannelDesc, header, 0, 16);
HCOMM_NIC_FIELD(HcommChannelDesc, remoteEndpoint, 16, 160);
HCOMM_NIC_FIELD(HcommChannelDesc, notifyNum, 176, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, exchangeAllMems, 180, 1);
HCOMM_NIC_FIELD(HcommChannelDesc, memHandles, 184, 8);
HCOMM_NIC_FIELD(HcommChannelDesc, memHandleNum, 192, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, socket, 200, 8);
HCOMM_NIC_FIELD(HcommChannelDesc, role, 208, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, port, 212, 2);
HCOMM_NIC_FIELD(HcommChannelDesc, raws, 216, 128);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.queueNum, 216, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.retryCnt, 220, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.retryInterval, 224, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.tc, 228, 1);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.sl, 229, 1);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.qpThreshold, 232, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.cqAttrFlags, 236, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.srcPortList, 240, 8);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.sqDepth, 248, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, roceAttr.scqDepth, 252, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, hccsAttr.qos, 216, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, ubAttr.sqDepth, 216, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, ubAttr.scqDepth, 220, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, ubMemAttr.pathMode, 216, 1);
HCOMM_NIC_FIELD(HcommChannelDesc, qos, 344, 4);
HCOMM_NIC_FIELD(HcommChannelDesc, channelName, 352, 8);
#endif

#ifdef HCOMM_NIC_LAYOUT_PRIMITIVES
#undef HCOMM_NIC_LAYOUT_PRIMITIVES
HCOMM_NIC_VALUE(HCOMM_REDUCE_SUM, 0);
HCOMM_NIC_VALUE(HCOMM_REDUCE_PROD, 1);
HCOMM_NIC_VALUE(HCOMM_REDUCE_MAX, 2);
HCOMM_NIC_VALUE(HCOMM_REDUCE_MIN, 3);
HCOMM_NIC_VALUE(HCOMM_REDUCE_RESERVED, 255);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_INT8, 0);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_INT16, 1);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_INT32, 2);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_FP16, 3);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_FP32, 4);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_INT64, 5);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_UINT64, 6);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_UINT8, 7);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_UINT16, 8);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_UINT32, 9);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_FP64, 10);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_BFP16, 11);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_INT128, 12);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_HIF8, 14);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_FP8E4M3, 15);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_FP8E5M2, 16);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_FP8E8M0, 17);
HCOMM_NIC_VALUE(HCOMM_DATA_TYPE_RESERVED, 255);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_INVALID, -1);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_WRITE, 0);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_WRITE_REDUCE, 1);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_WRITE_WITH_NOTIFY, 2);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY, 3);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_READ, 4);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_READ_REDUCE, 5);
HCOMM_NIC_VALUE(HCOMM_TRANSFER_TYPE_NOTIFY_RECORD, 6);
HCOMM_NIC_SIZE(HcommReduceOp, 4);
HCOMM_NIC_SIZE(HcommDataType, 4);
HCOMM_NIC_SIZE(HcommTransferType, 4);
HCOMM_NIC_SIZE(HcommBatchTransferDesc, 64);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transType, 0, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, reserved, 4, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo, 8, 56);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.raws, 8, 56);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.write, 8, 24);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.write.len, 8, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.write.dst, 16, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.write.src, 24, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.read, 8, 24);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.read.len, 8, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.read.dst, 16, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.read.src, 24, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.reduce, 8, 32);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.reduce.count, 8, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.reduce.dst, 16, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.reduce.src, 24, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.reduce.reduceOp, 32, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.reduce.dataType, 36, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.notifyRecord, 8, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.notifyRecord.notifyIdx, 8, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeWithNotify, 8, 32);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeWithNotify.len, 8, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeWithNotify.dst, 16, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeWithNotify.src, 24, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeWithNotify.notifyIdx, 32, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify, 8, 40);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify.count, 8, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify.dst, 16, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify.src, 24, 8);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify.reduceOp, 32, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify.dataType, 36, 4);
HCOMM_NIC_FIELD(HcommBatchTransferDesc, transferInfo.writeReduceWithNotify.notifyIdx, 40, 4);
#endif

#ifdef HCOMM_NIC_LAYOUT_PLUGIN
#undef HCOMM_NIC_LAYOUT_PLUGIN
HCOMM_NIC_VALUE(HCOMM_NIC_PLUGIN_MAX_PROTOCOLS, 4);
HCOMM_NIC_VALUE(HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, 0x0fcf0f1f);
HCOMM_NIC_VALUE(HCOMM_NIC_PLUGIN_INFO_VERSION, 1);
HCOMM_NIC_VALUE(HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, 0x0fcf0f2f);
HCOMM_NIC_VALUE(HCOMM_NIC_ENDPOINT_OPS_VERSION, 1);
HCOMM_NIC_VALUE(HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, 0x0fcf0f3f);
HCOMM_NIC_VALUE(HCOMM_NIC_CHANNEL_OPS_VERSION, 1);
HCOMM_NIC_SIZE(HcommNicPluginInfo, 112);
HCOMM_NIC_SIZE(HcommNicEndpointOps, 80);
HCOMM_NIC_SIZE(HcommNicChannelOps, 208);
HCOMM_NIC_FIELD(HcommNicPluginInfo, header, 0, 16);
HCOMM_NIC_FIELD(HcommNicPluginInfo, name, 16, 8);
HCOMM_NIC_FIELD(HcommNicPluginInfo, protocolCount, 24, 4);
HCOMM_NIC_FIELD(HcommNicPluginInfo, protocols, 28, 16);
HCOMM_NIC_FIELD(HcommNicPluginInfo, reserved, 48, 64);
HCOMM_NIC_FIELD(HcommNicEndpointOps, header, 0, 16);
HCOMM_NIC_FIELD(HcommNicEndpointOps, init, 16, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, destroy, 24, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, registerMemory, 32, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, unregisterMemory, 40, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, memoryExport, 48, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, memoryImport, 56, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, memoryUnimport, 64, 8);
HCOMM_NIC_FIELD(HcommNicEndpointOps, getListenPort, 72, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, header, 0, 16);
HCOMM_NIC_FIELD(HcommNicChannelOps, init, 16, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, destroy, 24, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, getStatus, 32, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeNbi, 40, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeNbiOnThread, 48, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeOnThread, 56, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeWithNotifyNbi, 64, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeWithNotifyNbiOnThread, 72, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeWithNotifyOnThread, 80, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeReduceOnThread, 88, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, writeReduceWithNotifyOnThread, 96, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, readNbi, 104, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, readNbiOnThread, 112, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, readOnThread, 120, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, readReduceOnThread, 128, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, notifyRecord, 136, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, notifyRecordOnThread, 144, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, notifyWait, 152, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, notifyWaitOnThread, 160, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, notifyWaitOnThreadWithDefaultTimeout, 168, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, batchTransferOnThread, 176, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, fence, 184, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, fenceOnThread, 192, 8);
HCOMM_NIC_FIELD(HcommNicChannelOps, drainOnThread, 200, 8);
#endif

#undef HCOMM_NIC_FIELD
#undef HCOMM_NIC_SIZE
#undef HCOMM_NIC_VALUE
#undef HCOMM_NIC_ASSERT
/** @endcond */
