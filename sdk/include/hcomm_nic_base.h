/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file
 * What our headers need and CANN's headers of the same names lack. Each of ours includes it, so it may follow
 * CANN's, whose guards then keep our copies out.
 */
#ifndef HCOMM_NIC_BASE_H
#define HCOMM_NIC_BASE_H

#include <stdbool.h>
#include <string.h>

/** Exports a plugin's entry point, even under -fvisibility=hidden. */
#define HCOMM_NIC_EXPORT __attribute__((visibility("default")))

/** Marks a function of the library. Define HCOMM_NIC_STATIC to link it in without exporting it. */
#ifdef HCOMM_NIC_STATIC
#define HCOMM_NIC_API
#else
#define HCOMM_NIC_API HCOMM_NIC_EXPORT
#endif

/* Where CANN's own result codes can be included, now or later, they are the ones. They are not valid C. */
#if defined(__cplusplus) && defined(__has_include)
#if __has_include(<hccl/hccl_types.h>)
#include <hccl/hccl_types.h>
#endif
#endif

#ifndef HCCL_TYPES_H_
/** Result codes. A plugin's code reaches the caller unchanged. */
typedef enum {
    HCCL_SUCCESS = 0,
    HCCL_E_PARA = 1,        /**< An argument has a bad value. */
    HCCL_E_PTR = 2,         /**< A required pointer or handle is NULL. */
    HCCL_E_MEMORY = 3,      /**< Memory could not be allocated, mapped or pinned. */
    HCCL_E_INTERNAL = 4,    /**< A failure with no better code. */
    HCCL_E_NOT_SUPPORT = 5, /**< The transport lacks the operation, type or address kind. */
    HCCL_E_NOT_FOUND = 6,   /**< No such handle, device or region. */
    HCCL_E_UNAVAIL = 7,     /**< A resource is missing, busy or not ready. */
    HCCL_E_SYSCALL = 8,     /**< A system call failed. */
    HCCL_E_TIMEOUT = 9,     /**< A wait reached its deadline. */
    HCCL_E_OPEN_FILE_FAILURE = 10,
    HCCL_E_TCP_CONNECT = 11,
    HCCL_E_ROCE_CONNECT = 12,
    HCCL_E_TCP_TRANSFER = 13,
    HCCL_E_ROCE_TRANSFER = 14,
    HCCL_E_RUNTIME = 15,
    HCCL_E_DRV = 16, /**< The device's driver or library refused. */
    HCCL_E_PROFILING = 17,
    HCCL_E_CCE = 18,
    HCCL_E_NETWORK = 19, /**< The link or the peer has failed. */
    HCCL_E_AGAIN = 20,   /**< Nothing was queued: fence, then repeat the call. */
    HCCL_E_REMOTE = 21,  /**< The peer refused the operation. */
    HCCL_E_SUSPENDING = 22,
    HCCL_E_OPRETRY_FAIL = 23,
    HCCL_E_OOM = 24,
    HCCL_E_IN_STATUS = 1041,
    HCCL_E_RESERVED = 1042
} HcclResult;
#endif

#endif
