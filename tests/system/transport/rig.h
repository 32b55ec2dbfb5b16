/* SPDX-License-Identifier: Apache-2.0 */
/* Any number of endpoints in this one process, of any protocols. rig_close() ends whatever is left. */
#ifndef RIG_H
#define RIG_H

#include "side.h"

struct rig_pair {
    EndpointHandle owner, peer;
    ChannelHandle at_owner, at_peer;
};

struct rig_descriptor {
    uint32_t bytes;
    uint8_t data[256];
};

enum rig_memory {
    RIG_HEAP,
    RIG_SHARED, /* from HcommNicMemAlloc */
    RIG_MEMORY_KINDS
};

EndpointHandle rig_endpoint(CommProtocol protocol);
struct rig_pair rig_connect(CommProtocol protocol, EndpointHandle owner, EndpointHandle peer); /* NULL: new */
uint8_t *rig_memory(enum rig_memory kind, size_t bytes);
HcommMemHandle rig_register(EndpointHandle endpoint, void *start, size_t bytes);
struct rig_descriptor rig_import(EndpointHandle importer, EndpointHandle owner, HcommMemHandle handle);
/* Registers at the owner and imports at the peer. */
HcommMemHandle rig_lend(const struct rig_pair *pair, void *start, size_t bytes);
int32_t rig_write(const struct rig_pair *pair, void *to, const void *from, size_t bytes); /* and a fence */
int32_t rig_read(const struct rig_pair *pair, void *to, const void *from, size_t bytes);
bool rig_is_all(const uint8_t *memory, size_t bytes, uint8_t value);
void rig_destroy(EndpointHandle endpoint, int32_t expected);
int rig_close(void **state);

#define RIG_TEST(test) cmocka_unit_test_teardown(test, rig_close)

#endif
