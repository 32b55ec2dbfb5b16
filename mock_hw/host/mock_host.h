/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Programs learn some things about a device from the host, at fixed paths. hcomm-mock preloads a library
 * that shows them those. It changes nothing until a mock library that the program uses sets one of its hooks.
 */
#ifndef MOCK_HOST_H
#define MOCK_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOCK_SYSFS "/sys/class/infiniband/"
#define MOCK_NODE_NAME "uverbs_mock"
#define MOCK_INTERFACE_NAME "mock"

enum mock_file {
    MOCK_FILE_OF_THE_HOST,
    MOCK_FILE_MISSING,
    MOCK_FILE_FOUND,
};

struct mock_address {
    uint8_t bytes[16];
    uint32_t device;
};

struct mock_host {
    /* Gives the text of a file, whose path follows MOCK_SYSFS. */
    enum mock_file (*_Atomic read_file)(const char *path, char *text, size_t size);
    /* Gives the number of the devices' addresses, and a list for free(). */
    size_t (*_Atomic list_addresses)(struct mock_address **addresses);
};

/* Its address is NULL where the library is not preloaded. */
extern struct mock_host hcomm_mock_host __attribute__((weak, visibility("default")));

#endif
