/* SPDX-License-Identifier: Apache-2.0 */
/* A libfabric provider named hcomm, which only says that it was asked. */
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <stdio.h>

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **info)
{
    (void)version, (void)node, (void)service, (void)flags, (void)hints, (void)info;
    fputs("the provider hcomm was asked\n", stderr);
    return -FI_ENODATA;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    (void)attr, (void)fabric, (void)context;
    return -FI_ENODATA;
}

FI_EXT_INI;
FI_EXT_INI
{
    static struct fi_provider provider = {.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                                          .name = "hcomm",
                                          .getinfo = get_info,
                                          .fabric = open_fabric};
    return &provider;
}
