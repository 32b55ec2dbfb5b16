/* SPDX-License-Identifier: Apache-2.0 */
/* The text of a device's files in sysfs. */
#include "mock_host.h"
#include "verbs_mock.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What follows the prefix, or NULL. */
static const char *after(const char *path, const char *prefix)
{
    return path != NULL && strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

static bool gid_at(const struct engine_device *device, const char *number, struct ibv_gid_entry *entry)
{
    char *end;

    if (number == NULL)
        return false;
    const unsigned long index = strtoul(number, &end, 10);
    verbs_find_gid(device, index < VERBS_GID_TABLE_LENGTH ? (uint32_t)index : 0, entry);
    return end != number && *end == '\0' && index < VERBS_GID_TABLE_LENGTH;
}

static const char *port_file(const struct engine_device *device, const char *path, char *made, size_t size)
{
    const char *const *counters = device->config->profile->counters;
    const char *counter = after(path, "hw_counters/");
    struct ibv_gid_entry entry;

    for (size_t i = 0; counter != NULL && i < MOCK_MAX_COUNTERS && counters[i] != NULL; i++)
        if (strcmp(counter, counters[i]) == 0)
            return "0"; /* nothing here is ever congested */
    if (gid_at(device, after(path, "gids/"), &entry)) {
        for (size_t i = 0, at = 0; i < sizeof(entry.gid.raw); i += 2)
            at += (size_t)snprintf(made + at, size - at, "%s%04x", i > 0 ? ":" : "",
                                   kit_get16(entry.gid.raw + i));
        return made;
    }
    if (gid_at(device, after(path, "gid_attrs/types/"), &entry) && entry.ndev_ifindex != 0)
        return entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1";
    if (gid_at(device, after(path, "gid_attrs/ndevs/"), &entry) && entry.ndev_ifindex != 0)
        return "lo";
    if (strcmp(path, "state") == 0)
        return device->port_up ? "4: ACTIVE" : "1: DOWN";
    if (strcmp(path, "phys_state") == 0)
        return device->port_up ? "5: LinkUp" : "3: Disabled";
    if (strcmp(path, "rate") == 0)
        return "100 Gb/sec (4X EDR)";
    return strcmp(path, "link_layer") == 0 ? "Ethernet" : NULL;
}

static enum mock_file read_file(const char *path, char *text, size_t size)
{
    ENGINE_LOCKED();
    const struct engine_device *device;
    char made[64];

    for (uint32_t i = 0; (device = engine_device_at(i)) != NULL; i++) {
        const char *own = after(after(path, device->config->name), "/");
        if (own == NULL || device->config->kind != MOCK_VERBS)
            continue;
        const char *of_port = after(own, "ports/1/");
        const char *found = of_port != NULL                 ? port_file(device, of_port, made, sizeof(made))
                            : strcmp(own, "node_type") == 0 ? "1: CA"
                            : strcmp(own, "fw_ver") == 0    ? HCOMM_NIC_VERSION_STRING
                                                            : NULL;
        if (found == NULL)
            return MOCK_FILE_MISSING;
        snprintf(text, size, "%s\n", found);
        return MOCK_FILE_FOUND;
    }
    return MOCK_FILE_OF_THE_HOST;
}

void verbs_show_sysfs(void)
{
    if (&hcomm_mock_host != NULL)
        hcomm_mock_host.read_file = read_file;
}

int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size)
{
    char path[PATH_MAX];
    ssize_t length;
    int fd;

    snprintf(path, sizeof(path), "%s/%s", dir, file);
    fd = size > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return -1;
    length = read(fd, buf, size - 1);
    close(fd);
    if (length < 0)
        return -1;
    length -= length > 0 && buf[length - 1] == '\n';
    buf[length] = '\0';
    return (int)length;
}

const char *ibv_get_sysfs_path(void)
{
    return "/sys";
}
